//! Manifest files, read one object at a time so that a dump of a whole cluster never sits in memory.
//!
//! JSON is read as the YAML that it is. Every value keeps its line, so that a fault found later can be placed.

mod lines;
mod memory;
mod spool;
#[cfg(test)]
mod tests;
mod text;
mod yaml;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use serde_json::Value;
use walkdir::WalkDir;

use self::lines::Lines;
use self::yaml::{Reader, Tree};
use super::Error;

const STANDARD_INPUT: &str = "-";
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// One mapping from a file: a document, or an item of a list.
#[derive(Debug)]
pub struct Object {
    pub value: Value,
    file: String,
    lines: Lines,
}

impl Object {
    fn new(tree: Tree, file: &str) -> Self {
        Self { value: tree.value, file: file.to_owned(), lines: tree.lines }
    }

    /// Reads as `web.yaml:12: Deployment web: spec.replicas: must not be negative`.
    pub fn locate(&self, error: &Error) -> anyhow::Error {
        let place = format!("{}:{}", self.file, self.lines.of(&error.field));
        match (self.value["kind"].as_str(), self.value["metadata"]["name"].as_str()) {
            (Some(kind), Some(name)) => anyhow!("{place}: {kind} {name}: {error}"),
            _ => anyhow!("{place}: {error}"),
        }
    }
}

/// Visits each object in a file, in the YAML and JSON files below a folder, or for `-` on standard input.
/// Lists are taken apart and empty documents are left out.
pub fn for_each_object(path: &Path, mut visit: impl FnMut(Object) -> anyhow::Result<()>) -> anyhow::Result<()> {
    files_in(path)?.iter().try_for_each(|file| open(file)?.for_each_object(&mut visit))
}

/// The one document of a file, whole.
pub fn document(path: &Path) -> anyhow::Result<Object> {
    open(path)?.only_document()
}

fn files_in(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    if path == STANDARD_INPUT || !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    let mut files = Vec::new();
    for entry in entries.filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.path())) {
        match entry {
            Ok(entry) if entry.file_type().is_file() && is_manifest(entry.path()) => files.push(entry.into_path()),
            Ok(_) => {}
            // An editor's lock file is a hidden link to nowhere.
            Err(error) if error.depth() > 0 && error.path().is_some_and(is_hidden) => {}
            Err(error) => return Err(anyhow!("{error}")),
        }
    }
    ensure!(!files.is_empty(), "{}: the folder has no .yaml, .yml or .json file", path.display());
    Ok(files)
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

fn open(path: &Path) -> anyhow::Result<Reader<Box<dyn Read>>> {
    if path == STANDARD_INPUT {
        return Ok(Reader::new("standard input".into(), Box::new(io::stdin().lock())));
    }
    let name = path.display().to_string();
    let file = File::open(path).with_context(|| name.clone())?;
    text::check_file_size(file.metadata()?.len()).with_context(|| name.clone())?;
    Ok(Reader::new(name, Box::new(file)))
}
