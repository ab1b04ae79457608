//! The items of a list whose kind comes after them. They wait as text, and past a few MiB in a temporary file.

use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};

use itertools::Itertools;
use serde_json::Value;
use tempfile::SpooledTempFile;

use super::lines::Lines;
use super::yaml::Tree;

const IN_MEMORY_BYTES: usize = 4 << 20;

/// Empty until the first item, since every object may turn out to be a list.
#[derive(Default)]
pub struct Spool(Option<BufWriter<SpooledTempFile>>);

impl Spool {
    pub fn push(&mut self, value: &Value, lines: &Lines) -> io::Result<()> {
        let out = self.0.get_or_insert_with(|| BufWriter::new(SpooledTempFile::new(IN_MEMORY_BYTES)));
        let mut numbers = Vec::new();
        flatten(lines, &mut numbers);
        serde_json::to_writer(&mut *out, &(value, numbers))?;
        out.write_all(b"\n")
    }

    pub fn into_trees(self) -> io::Result<impl Iterator<Item = io::Result<Tree>>> {
        let mut file = self.0.map(BufWriter::into_inner).transpose()?;
        file.iter_mut().try_for_each(Seek::rewind)?;
        Ok(file.into_iter().flat_map(|file| BufReader::new(file).lines()).map(|text| {
            let (value, numbers): (Value, Vec<usize>) = serde_json::from_str(&text?)?;
            Ok(Tree { lines: unflatten(&value, &mut numbers.into_iter()), value })
        }))
    }
}

/// Each value's line before those of its parts, with fields in the order of their keys.
fn flatten(lines: &Lines, numbers: &mut Vec<usize>) {
    numbers.push(lines.line);
    let fields = lines.fields.iter().sorted_by_key(|(key, _)| key).map(|(_, inner)| inner);
    fields.chain(&lines.items).for_each(|inner| flatten(inner, numbers));
}

fn unflatten(value: &Value, numbers: &mut impl Iterator<Item = usize>) -> Lines {
    let line = numbers.next().unwrap_or_default();
    let fields = value.as_object().into_iter().flatten().sorted_by_key(|(key, _)| *key);
    let fields = fields.map(|(key, inner)| (key.into(), unflatten(inner, numbers))).collect();
    let items = value.as_array().into_iter().flatten().map(|inner| unflatten(inner, numbers)).collect();
    Lines { line, fields, items }
}
