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
/// bbolt takes its page size from the machine.
const MAX_PAGE_SIZE: u64 = 16 << 20;
/// A page overflows to any length, with values as large as a request. So much is read of it at once, which is more than
/// its table of elements.
const PAGE_HEAD_BYTES: u64 = 4 << 20;
/// Past the head of a page, a key or a value is cut to this. No large one is ever needed whole.
const MAX_ITEM_BYTES: u64 = 256 << 10;
/// Bounds on what a damaged file can make us hold.
const MAX_PAGES_LISTED: u64 = 4096;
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
        let second = match &first {
            Some(first) => Meta::read(&file, first.page_size),
            None => (9..=MAX_PAGE_SIZE.ilog2()).find_map(|power| Meta::read(&file, 1 << power)),
        };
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
            0 => {
                let head = header.get(16..).ok_or_else(damaged)?;
                Page { head, length: head.len() as u64, file: &self.file, offset: 0 }.node().map(Some)
            }
            page => self.page(page).map(Some),
        }
    }

    fn collect(&self, mut node: Node) -> io::Result<Vec<Pair>> {
        let mut pairs = Vec::new();
        let mut pending = Vec::new();
        let pages_in_file = self.file.metadata()?.len() / self.page_size;
        for _ in 0..pages_in_file.min(MAX_PAGES_LISTED) {
            match node {
                Node::Leaf(leaf) => pairs.extend(leaf),
                Node::Branch(pages) => pending.extend(pages.into_iter().rev()),
            }
            match pending.pop() {
                Some(page) => node = self.page(page)?,
                None => return Ok(pairs),
            }
        }
        // Only a walk that is longer than the file shows a loop.
        if pages_in_file > MAX_PAGES_LISTED {
            return Err(io::Error::other(format!("etcd-init reads at most {MAX_PAGES_LISTED} pages of one bucket")));
        }
        Err(damaged())
    }

    fn page(&self, id: u64) -> io::Result<Node> {
        let offset = id.checked_mul(self.page_size).filter(|offset| offset >> 60 == 0).ok_or_else(damaged)?;
        let mut head = vec![0; self.page_size as usize];
        self.file.read_exact_at(&mut head, offset)?;
        let length = (number(&head, 12, 4)? + 1) * self.page_size;
        if number(&head, 0, 8)? != id {
            return Err(damaged());
        }
        if length > self.page_size {
            if offset + length > self.file.metadata()?.len() {
                return Err(damaged());
            }
            head.resize(length.min(PAGE_HEAD_BYTES).max(self.page_size) as usize, 0);
            self.file.read_exact_at(&mut head[self.page_size as usize..], offset + self.page_size)?;
        }
        Page { head: &head, length, file: &self.file, offset }.node()
    }
}

/// A page with its overflow, which lies at `offset` in the file.
struct Page<'a> {
    head: &'a [u8],
    length: u64,
    file: &'a File,
    offset: u64,
}

impl Page<'_> {
    fn node(&self) -> io::Result<Node> {
        let elements = (0..number(self.head, 10, 2)? as usize).map(|index| HEADER + index * ELEMENT);
        match number(self.head, 8, 2)? {
            BRANCH => elements.map(|at| number(self.head, at + 8, 8)).collect::<Result<_, _>>().map(Node::Branch),
            LEAF => self.pairs(elements).map(Node::Leaf),
            _ => Err(damaged()),
        }
    }

    fn pairs(&self, elements: impl Iterator<Item = usize>) -> io::Result<Vec<Pair>> {
        let mut pairs = Vec::new();
        // Pairs never overlap, so together they fit in the page.
        let mut bytes_left = self.length;
        for at in elements {
            let start = at as u64 + number(self.head, at + 4, 4)?;
            let key_length = number(self.head, at + 8, 4)?;
            let value_length = number(self.head, at + 12, 4)?;
            bytes_left = bytes_left.checked_sub(key_length + value_length).ok_or_else(damaged)?;
            pairs
                .push(Pair { key: self.item(start, key_length)?, value: self.item(start + key_length, value_length)? });
        }
        Ok(pairs)
    }

    fn item(&self, start: u64, length: u64) -> io::Result<Vec<u8>> {
        if let Some(bytes) = self.head.get(start as usize..(start + length) as usize) {
            return Ok(bytes.to_vec());
        }
        if start + length > self.length {
            return Err(damaged());
        }
        let mut bytes = vec![0; length.min(MAX_ITEM_BYTES) as usize];
        self.file.read_exact_at(&mut bytes, self.offset + start)?;
        Ok(bytes)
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
        let mut page = [0; HEADER + META_SUMMED + 8];
        file.read_exact_at(&mut page, offset).ok()?;
        Self::parse(&page)
    }

    fn parse(page: &[u8]) -> Option<Self> {
        let meta = page.get(HEADER..HEADER + META_SUMMED + 8)?;
        let field = |at, width| number(meta, at, width).ok();
        let fnv = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
        let sum = meta[..META_SUMMED].iter().fold(0xcbf2_9ce4_8422_2325, fnv);
        let parsed =
            Self { page_size: field(8, 4)?, root: field(16, 8)?, pages: field(40, 8)?, transaction: field(48, 8)? };
        (field(0, 4)? == MAGIC && (512..=MAX_PAGE_SIZE).contains(&parsed.page_size) && field(META_SUMMED, 8)? == sum)
            .then_some(parsed)
    }
}

/// How many bytes of the file are in use, if `page` begins with a sound meta page.
pub fn size_in_meta_page(page: &[u8]) -> Option<u64> {
    Meta::parse(page).map(|meta| meta.pages.saturating_mul(meta.page_size))
}

/// Whether these could be the first bytes of such a file.
pub fn has_magic(start: &[u8]) -> bool {
    number(start, HEADER, 4).is_ok_and(|magic| magic == MAGIC)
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
