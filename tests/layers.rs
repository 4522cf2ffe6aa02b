//! Keeps the source in the layers that `docs/architecture.md` describes. Its table of layers is the one list of them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

const ARCHITECTURE: &str = include_str!("../docs/architecture.md");

struct SourceFile {
    path: PathBuf,
    /// The folder directly under `src/`.
    folder: String,
    /// How many modules lie between the file's own and the crate's root.
    depth: usize,
    /// With no comments.
    code: String,
}

/// From the rows that look like ``| 7 | `tasks/` | ...``.
fn layers() -> BTreeMap<&'static str, u8> {
    let parse_row = |line: &'static str| {
        let cells: Vec<_> = line.split('|').map(str::trim).collect();
        Some((cells.get(2)?.strip_prefix('`')?.strip_suffix("/`")?, cells[1].parse().ok()?))
    };
    ARCHITECTURE.lines().filter_map(parse_row).collect()
}

fn source_files() -> Vec<SourceFile> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut files = Vec::new();
    let mut pending = vec![root.clone()];
    while let Some(path) = pending.pop() {
        let relative = path.strip_prefix(&root).unwrap();
        if path.is_dir() {
            pending.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
        } else if relative != Path::new("lib.rs") && relative != Path::new("main.rs") {
            let text = fs::read_to_string(&path).unwrap();
            let code: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
            files.push(SourceFile {
                folder: relative.iter().next().unwrap().to_str().unwrap().to_owned(),
                depth: relative.iter().count() - usize::from(relative.ends_with("mod.rs")),
                code: code.join("\n"),
                path,
            });
        }
    }
    files
}

#[test]
fn a_folder_imports_only_lower_layers() {
    let layers = layers();
    for SourceFile { path, folder, depth, code } in source_files() {
        let path = path.display();
        let own_layer = layers.get(folder.as_str()).unwrap_or_else(|| panic!("{path} is in no layer"));
        let (product_code, _tests) = code.split_once("#[cfg(test)]\nmod tests {").unwrap_or((&code, ""));
        assert!(!product_code.contains(&"super::".repeat(depth)), "{path} leaves its folder through `super`");
        for rest in code.split("crate::").skip(1) {
            let imported: String = rest.chars().take_while(char::is_ascii_lowercase).collect();
            let layer =
                layers.get(imported.as_str()).unwrap_or_else(|| panic!("{path}: name one folder after `crate::`"));
            assert!(imported == folder || layer < own_layer, "{path} imports {imported}, which is not below it");
        }
    }
}

#[test]
fn the_protocol_does_no_io_and_reads_no_clock() {
    let files: Vec<_> = source_files().into_iter().filter(|file| file.folder == "protocol").collect();
    assert!(!files.is_empty());
    for file in files {
        for line in file.code.lines().filter(|line| line.starts_with("use ")) {
            assert!(
                line.starts_with("use super::") || line.starts_with("use std::"),
                "{}: {line}",
                file.path.display()
            );
        }
        for word in ["async ", "Instant", "SystemTime", "std::env", "std::fs", "std::io", "println!", "tracing::"] {
            assert!(!file.code.contains(word), "{} uses {word}", file.path.display());
        }
    }
}

#[test]
fn only_the_etcd_folder_knows_the_clients_types() {
    for file in source_files().iter().filter(|file| file.folder != "etcd") {
        for library in ["etcd_client::", "tonic::", "prost::"] {
            assert!(!file.code.contains(library), "{} uses {library}", file.path.display());
        }
    }
}

#[test]
fn only_the_protocol_makes_a_change_of_members() {
    // These two take one apart: to send it, and to name it in the log.
    let readers = ["etcd/members.rs", "supervisor/plan_logger.rs"];
    for file in source_files().iter().filter(|file| file.folder != "protocol") {
        let is_reader = readers.iter().any(|reader| file.path.ends_with(reader));
        let makes_one = file.code.lines().any(|line| line.contains("MemberChange::") && !line.contains("{ .. }"));
        assert!(is_reader || !makes_one, "{} makes a MemberChange", file.path.display());
    }
}
