//! Reads single pages of a bbolt file, etcd's db format.
//!
//! The crates for it map and lock the whole file. A start must cost a few reads whatever the size,
//! and this must turn any damage into an error.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;

const MAGIC: u64 = 0xED0C_DAED;
const HEADER: usize = 16;
const ELEMENT: usize = 16;
const META_SUMMED: usize = 56;
const BRANCH: u64 = 1;
const LEAF: u64 = 2;
/// Bounds on what a damaged file can make us read.
const MAX_PAGE_BYTES: u64 = 64 << 20;
const MAX_PAGES_LISTED: usize = 4096;
const MAX_PAGES_PENDING: usize = 1 << 16;

#[derive(Debug)]
pub struct Pair {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
}

pub struct Bolt {
    file: File,
    page_size: u64,
    root: u64,
    pages: u64,
}

enum Node {
    Branch(Vec<u64>),
    Leaf(Vec<Pair>),
}

impl Bolt {
    pub fn new(file: File) -> io::Result<Self> {
        // A read that fails is not damage, and must not pass for a bad meta page.
        file.read_at(&mut [0], 0)?;
        let first = Meta::read(&file, 0);
        let second = Meta::read(&file, first.as_ref().map_or(4096, |meta| meta.page_size));
        let newest = [first, second].into_iter().flatten().max_by_key(|meta| meta.transaction).ok_or_else(damaged)?;
        Ok(Self { file, page_size: newest.page_size, root: newest.root, pages: newest.pages })
    }

    pub fn has_bucket(&self, name: &str) -> io::Result<bool> {
        Ok(self.bucket(name)?.is_some())
    }

    /// Reads every page that is in use.
    pub fn check(&self) -> io::Result<()> {
        if self.file.metadata()?.len() < self.pages.saturating_mul(self.page_size) {
            return Err(damaged());
        }
        for Pair { key: name, .. } in self.collect(self.page(self.root)?)? {
            self.find_last(&String::from_utf8_lossy(&name), |_| None::<()>)?;
        }
        Ok(())
    }

    /// Goes through a bucket from its end, and so may read all of it.
    pub fn find_last<T>(&self, bucket: &str, pick: impl Fn(Pair) -> Option<T>) -> io::Result<Option<T>> {
        let Some(mut node) = self.bucket(bucket)? else { return Ok(None) };
        let mut pending = Vec::new();
        for _ in 0..=self.file.metadata()?.len() / self.page_size {
            match node {
                Node::Leaf(pairs) => match pairs.into_iter().rev().find_map(&pick) {
                    None => {}
                    picked => return Ok(picked),
                },
                Node::Branch(_) if pending.len() > MAX_PAGES_PENDING => break,
                Node::Branch(pages) => pending.extend(pages),
            }
            match pending.pop() {
                Some(page) => node = self.page(page)?,
                None => return Ok(None),
            }
        }
        Err(damaged())
    }

    /// Every pair of a small bucket; none if there is no such bucket.
    pub fn pairs(&self, bucket: &str) -> io::Result<Vec<Pair>> {
        self.bucket(bucket)?.map_or(Ok(Vec::new()), |node| self.collect(node))
    }

    pub fn get(&self, bucket: &str, key: &str) -> io::Result<Option<Vec<u8>>> {
        Ok(find(self.pairs(bucket)?, key))
    }

    pub fn last_key(&self, bucket: &str) -> io::Result<Option<Vec<u8>>> {
        self.find_last(bucket, |pair| Some(pair.key))
    }

    fn bucket(&self, name: &str) -> io::Result<Option<Node>> {
        let Some(header) = find(self.collect(self.page(self.root)?)?, name) else { return Ok(None) };
        match number(&header, 0, 8)? {
            // A small bucket's only page follows its header.
            0 => parse_node(header.get(16..).ok_or_else(damaged)?).map(Some),
            page => self.page(page).map(Some),
        }
    }

    fn collect(&self, mut node: Node) -> io::Result<Vec<Pair>> {
        let mut pairs = Vec::new();
        let mut pending = Vec::new();
        for _ in 0..MAX_PAGES_LISTED {
            match node {
                Node::Leaf(leaf) => pairs.extend(leaf),
                Node::Branch(pages) => pending.extend(pages.into_iter().rev()),
            }
            match pending.pop() {
                Some(page) => node = self.page(page)?,
                None => return Ok(pairs),
            }
        }
        Err(damaged())
    }

    fn page(&self, id: u64) -> io::Result<Node> {
        let offset = id.checked_mul(self.page_size).filter(|offset| offset >> 60 == 0).ok_or_else(damaged)?;
        let mut page = vec![0; self.page_size.min(MAX_PAGE_BYTES) as usize];
        self.file.read_exact_at(&mut page, offset)?;
        let length = (number(&page, 12, 4)? + 1).saturating_mul(self.page_size);
        if number(&page, 0, 8)? != id || length > MAX_PAGE_BYTES {
            return Err(damaged());
        }
        page.resize(length as usize, 0);
        self.file.read_exact_at(&mut page[self.page_size as usize..], offset + self.page_size)?;
        parse_node(&page)
    }
}

struct Meta {
    page_size: u64,
    root: u64,
    pages: u64,
    transaction: u64,
}

impl Meta {
    fn read(file: &File, offset: u64) -> Option<Self> {
        let mut meta = [0; META_SUMMED + 8];
        file.read_exact_at(&mut meta, offset + HEADER as u64).ok()?;
        let field = |at, width| number(&meta, at, width).ok();
        let fnv = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
        let sum = meta[..META_SUMMED].iter().fold(0xcbf2_9ce4_8422_2325, fnv);
        let parsed =
            Self { page_size: field(8, 4)?, root: field(16, 8)?, pages: field(40, 8)?, transaction: field(48, 8)? };
        (field(0, 4)? == MAGIC && parsed.page_size >= 512 && field(META_SUMMED, 8)? == sum).then_some(parsed)
    }
}

/// Whether these could be the first bytes of such a file.
pub fn has_magic(start: &[u8]) -> bool {
    number(start, HEADER, 4).is_ok_and(|magic| magic == MAGIC)
}

fn parse_node(page: &[u8]) -> io::Result<Node> {
    let elements = (0..number(page, 10, 2)? as usize).map(|index| HEADER + index * ELEMENT);
    match number(page, 8, 2)? {
        BRANCH => elements.map(|at| number(page, at + 8, 8)).collect::<Result<_, _>>().map(Node::Branch),
        LEAF => parse_pairs(page, elements).map(Node::Leaf),
        _ => Err(damaged()),
    }
}

fn parse_pairs(page: &[u8], elements: impl Iterator<Item = usize>) -> io::Result<Vec<Pair>> {
    let mut pairs = Vec::new();
    // Pairs never overlap, so together they fit in the page.
    let mut bytes_left = page.len();
    for at in elements {
        let start = at + number(page, at + 4, 4)? as usize;
        let key_length = number(page, at + 8, 4)? as usize;
        let length = key_length + number(page, at + 12, 4)? as usize;
        bytes_left = bytes_left.checked_sub(length).ok_or_else(damaged)?;
        let (key, value) = page.get(start..start + length).ok_or_else(damaged)?.split_at(key_length);
        pairs.push(Pair { key: key.to_vec(), value: value.to_vec() });
    }
    Ok(pairs)
}

fn find(pairs: Vec<Pair>, key: &str) -> Option<Vec<u8>> {
    pairs.into_iter().find(|pair| pair.key == key.as_bytes()).map(|pair| pair.value)
}

fn number(bytes: &[u8], at: usize, width: usize) -> io::Result<u64> {
    let bytes = bytes.get(at..at + width).ok_or_else(damaged)?;
    Ok(bytes.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
}

fn damaged() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "not a whole etcd database")
}
