//! From the YAML parser's events to JSON values, with the meaning that kubectl gives them.
//!
//! serde-saphyr applies merge keys and its `Budget` only in its serde layer, which cannot hand over a List's items one
//! by one from a file of several documents, and which counts for a whole document where the limits here are per item.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::Read;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow};
use serde_json::map::Entry;
use serde_json::{Map, Number, Value};
use serde_saphyr::granit_parser::{ErrorKind, Event, FallibleBufferedInput, Parser, ScalarStyle, options};

use super::lines::Lines;
use super::spool::Spool;
use super::text::Text;
use super::{Object, memory};
use crate::model::Name;

const MAX_DEPTH: usize = 100;
/// For the copies that the anchors and aliases of one file make.
const MAX_COPIED_MIB: usize = 128;
/// For one object once it is decoded, with the anchors of its document.
const MAX_DECODED_MIB: usize = 128;
/// The same for a file that is read whole, as a catalog is.
const MAX_DECODED_DOCUMENT_MIB: usize = 256;
const MERGE_KEY: &str = "<<";

type Visit<'a> = dyn FnMut(Object) -> Result<()> + 'a;

#[derive(Clone, Default)]
pub struct Tree {
    pub value: Value,
    pub lines: Lines,
}

pub struct Reader<R: Read> {
    file: String,
    parser: Parser<'static, FallibleBufferedInput<Text<R>>>,
    /// Of the last event.
    line: usize,
    object_bytes: Rc<Cell<usize>>,
    anchors: BTreeMap<usize, Tree>,
    copied_bytes: usize,
    /// In memory now: the object that is being read and the lists around it.
    decoded_bytes: usize,
    /// In memory until the document ends.
    anchor_bytes: usize,
    max_decoded_mib: usize,
}

impl<R: Read> Reader<R> {
    pub fn new(file: String, input: R) -> Self {
        let object_bytes = Rc::default();
        let text = Text::new(input, Rc::clone(&object_bytes));
        let parser = Parser::new_from_fallible_iter_with_options(text, options! { emit_comments: false });
        Self {
            file,
            parser,
            line: 1,
            object_bytes,
            anchors: BTreeMap::new(),
            copied_bytes: 0,
            decoded_bytes: 0,
            anchor_bytes: 0,
            max_decoded_mib: MAX_DECODED_MIB,
        }
    }

    pub fn for_each_object(mut self, visit: &mut Visit) -> Result<()> {
        while let Some(start) = self.next_document()? {
            self.objects(start, 0, visit)?;
        }
        Ok(())
    }

    pub fn only_document(mut self) -> Result<Object> {
        self.max_decoded_mib = MAX_DECODED_DOCUMENT_MIB;
        let mut found = None;
        while let Some(start) = self.next_document()? {
            let tree = self.tree(start, 0)?;
            let line = tree.lines.line;
            if !tree.value.is_null() && found.replace(tree).is_some() {
                return Err(self.fault(line, "expected one document, but here is a second"));
            }
        }
        Ok(Object::new(found.ok_or_else(|| anyhow!("{}: the file is empty", self.file))?, &self.file))
    }

    /// The first event inside the next document.
    fn next_document(&mut self) -> Result<Option<Event<'static>>> {
        self.anchors.clear();
        (self.decoded_bytes, self.anchor_bytes) = (0, 0);
        loop {
            match self.next()? {
                Event::StreamEnd => return Ok(None),
                event if event.is_node() => return Ok(Some(event)),
                _ => {}
            }
        }
    }

    /// Visits the object that starts here or, if it is a list, each of its items as soon as that is read.
    fn objects(&mut self, start: Event, depth: usize, visit: &mut Visit) -> Result<()> {
        self.check_depth(depth)?;
        let tree = match start {
            Event::SequenceStart(..) => return self.items(depth, visit),
            Event::MappingStart(_, anchor, _) => match self.object_or_list(depth, visit)? {
                Some(tree) => self.remember(anchor, tree)?,
                None => return Ok(()),
            },
            _ => self.tree(start, depth)?,
        };
        self.object_bytes.set(0);
        match tree.value {
            Value::Null => Ok(()),
            Value::Object(_) => visit(Object::new(tree, &self.file)),
            other => {
                let start: String =
                    other.as_str().map_or_else(|| other.to_string(), str::to_owned).chars().take(40).collect();
                Err(self.fault(tree.lines.line, format!("expected an object, but found text that starts {start:?}")))
            }
        }
    }

    fn items(&mut self, depth: usize, visit: &mut Visit) -> Result<()> {
        let around = self.decoded_bytes;
        while let Some(start) = self.next_inside()? {
            self.objects(start, depth + 1, visit)?;
            self.decoded_bytes = around;
        }
        Ok(())
    }

    /// `None` for a list. kubectl prints a list's kind after its items, so it is the items that tell.
    fn object_or_list(&mut self, depth: usize, visit: &mut Visit) -> Result<Option<Tree>> {
        let mut mapping = Mapping::at(self.line);
        let (mut is_list, mut untyped) = (false, Spool::default());
        let file = self.file.clone();
        let cannot_wait =
            || format!("{file}: cannot keep the items of a list in a temporary file until its kind is read");
        while let Some((key, line)) = self.key()? {
            let start = self.next()?;
            if key == "items" && matches!(start, Event::SequenceStart(..)) {
                is_list = true;
                self.items(depth + 1, &mut |mut item| {
                    if mapping.lend_type(&mut item) {
                        return visit(item);
                    }
                    untyped.push(&item.value, &item.lines).with_context(cannot_wait)
                })?;
            } else {
                let tree = self.tree(start, depth + 1)?;
                mapping.insert(key, line, tree).map_err(|cause| self.fault(line, cause))?;
            }
        }
        for tree in untyped.into_trees().with_context(cannot_wait)? {
            let mut item = Object::new(tree.with_context(cannot_wait)?, &file);
            mapping.lend_type(&mut item);
            visit(item)?;
        }
        Ok((!is_list).then(|| mapping.finish()))
    }

    fn tree(&mut self, start: Event, depth: usize) -> Result<Tree> {
        self.check_depth(depth)?;
        let mut lines = Lines::at(self.line);
        let anchor = start.anchor_id().unwrap_or_default();
        let tree = match start {
            Event::Scalar(text, ScalarStyle::Plain, _, tag)
                if !tag.as_ref().is_some_and(|tag| tag.is_yaml_core_schema_tag("str")) =>
            {
                Tree { value: plain(&text).unwrap_or_else(|| text.into()), lines }
            }
            Event::Scalar(text, ..) => Tree { value: text.into(), lines },
            Event::SequenceStart(..) => {
                let mut values = Vec::new();
                while let Some(start) = self.next_inside()? {
                    let item = self.tree(start, depth + 1)?;
                    values.push(item.value);
                    lines.items.push(item.lines);
                }
                Tree { value: values.into(), lines }
            }
            Event::MappingStart(..) => {
                let mut mapping = Mapping::at(self.line);
                while let Some((key, line)) = self.key()? {
                    let start = self.next()?;
                    let tree = self.tree(start, depth + 1)?;
                    mapping.insert(key, line, tree).map_err(|cause| self.fault(line, cause))?;
                }
                mapping.finish()
            }
            _ => {
                let entry = start.alias_id().and_then(|anchor| self.anchors.remove_entry(&anchor));
                let (anchor, tree) =
                    entry.ok_or_else(|| self.fault(self.line, "an alias cannot stand for what contains it"))?;
                self.decoded_bytes += self.count_copy(&tree.value, depth)?;
                self.check_decoded("aliases expand")?;
                return Ok(self.anchors.entry(anchor).or_insert(tree).clone());
            }
        };
        self.count(memory::of(&tree.value))?;
        self.remember(anchor, tree)
    }

    fn key(&mut self) -> Result<Option<(String, usize)>> {
        match self.next_inside()? {
            None => Ok(None),
            Some(Event::Scalar(key, _, anchor, _)) => {
                if anchor != 0 {
                    self.remember(anchor, Tree { value: key.as_ref().into(), lines: Lines::at(self.line) })?;
                }
                self.count(memory::of_key(&key))?;
                Ok(Some((key.into_owned(), self.line)))
            }
            Some(_) => Err(self.fault(self.line, "a key must be text; if this is a template, render it first")),
        }
    }

    /// The parser numbers anchors from 1.
    fn remember(&mut self, anchor: usize, tree: Tree) -> Result<Tree> {
        if anchor != 0 {
            self.anchor_bytes += self.count_copy(&tree.value, 0)?;
            self.check_decoded("aliases expand")?;
            self.anchors.insert(anchor, tree.clone());
        }
        Ok(tree)
    }

    /// Returns the memory that the copy takes.
    fn count_copy(&mut self, value: &Value, depth: usize) -> Result<usize> {
        self.check_depth(depth)?;
        let mut bytes = memory::of(value);
        self.copied_bytes += size_of::<Tree>() + value.as_str().map_or(0, str::len);
        for (key, inner) in value.as_object().into_iter().flatten() {
            self.copied_bytes += key.len();
            bytes += memory::of_key(key) + self.count_copy(inner, depth + 1)?;
        }
        for inner in value.as_array().into_iter().flatten() {
            bytes += self.count_copy(inner, depth + 1)?;
        }
        if self.copied_bytes > MAX_COPIED_MIB << 20 {
            return Err(self.fault(self.line, format!("aliases expand past the limit of {MAX_COPIED_MIB} MiB")));
        }
        Ok(bytes)
    }

    fn count(&mut self, bytes: usize) -> Result<()> {
        self.decoded_bytes += bytes;
        self.check_decoded("the object grows")
    }

    fn check_decoded(&self, cause: &str) -> Result<()> {
        let mib = self.max_decoded_mib;
        if self.decoded_bytes + self.anchor_bytes > mib << 20 {
            return Err(self.fault(self.line, format!("{cause} past the limit of {mib} MiB once decoded")));
        }
        Ok(())
    }

    fn check_depth(&self, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(self.fault(self.line, format!("values nest past the limit of {MAX_DEPTH} levels")));
        }
        Ok(())
    }

    /// `None` at the end of the sequence or mapping.
    fn next_inside(&mut self) -> Result<Option<Event<'static>>> {
        Ok(Some(self.next()?).filter(Event::is_node))
    }

    fn next(&mut self) -> Result<Event<'static>> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                self.line = span.start.line();
                // The parser keeps the name of every anchor, also of one on a list whose items are not kept.
                if event.anchor_id().is_some_and(|anchor| anchor != 0) {
                    self.anchor_bytes += memory::of(&Value::Null);
                    self.check_decoded("aliases expand")?;
                }
                Ok(event)
            }
            Some(Err(error)) => Err(match error.kind() {
                ErrorKind::InputIo { error: cause } => self.fault(error.marker().line(), cause),
                _ => self.fault(error.marker().line(), format!("not valid YAML or JSON: {}", error.info())),
            }),
            None => Ok(Event::StreamEnd),
        }
    }

    fn fault(&self, line: usize, cause: impl Display) -> anyhow::Error {
        anyhow!("{}:{line}: {cause}", self.file)
    }
}

struct Mapping {
    fields: Map<String, Value>,
    lines: Lines,
    /// What `<<` brought in. The mapping's own fields win, and then the earlier of these.
    merged: Vec<Tree>,
}

impl Mapping {
    fn at(line: usize) -> Self {
        Self { fields: Map::new(), lines: Lines::at(line), merged: Vec::new() }
    }

    fn insert(&mut self, key: String, line: usize, tree: Tree) -> Result<(), String> {
        if key == MERGE_KEY {
            return self.merge(tree);
        }
        match self.fields.entry(key) {
            Entry::Vacant(entry) => {
                self.lines.fields.push((Name::new(entry.key()), Lines { line, ..tree.lines }));
                entry.insert(tree.value);
                Ok(())
            }
            // Helm charts often repeat a label.
            Entry::Occupied(entry) if *entry.get() == tree.value => Ok(()),
            Entry::Occupied(entry) => Err(format!(
                "{} has another value on line {}; remove one, or put --- between two objects",
                entry.key(),
                self.lines.of(entry.key()),
            )),
        }
    }

    fn merge(&mut self, tree: Tree) -> Result<(), String> {
        match tree.value {
            Value::Object(_) => self.merged.push(tree),
            Value::Array(values) if values.iter().all(Value::is_object) => {
                self.merged
                    .extend(values.into_iter().zip(tree.lines.items).map(|(value, lines)| Tree { value, lines }));
            }
            _ => return Err(format!("{MERGE_KEY} takes a mapping or a list of mappings")),
        }
        Ok(())
    }

    /// The items of a typed list, such as a PodList, state no type of their own. False if the item still has none.
    fn lend_type(&self, item: &mut Object) -> bool {
        if item.value.get("kind").is_some() {
            return true;
        }
        let kind = self.fields.get("kind").and_then(|kind| kind.as_str()?.strip_suffix("List"));
        let (Some(kind), Some(version)) = (kind.filter(|kind| !kind.is_empty()), self.fields.get("apiVersion")) else {
            return false;
        };
        item.value["kind"] = kind.into();
        item.value["apiVersion"] = version.clone();
        true
    }

    fn finish(mut self) -> Tree {
        for mut tree in self.merged {
            for (key, lines) in tree.lines.fields {
                if let Entry::Vacant(entry) = self.fields.entry(key.as_str()) {
                    entry.insert(tree.value[key.as_str()].take());
                    self.lines.fields.push((key, lines));
                }
            }
        }
        Tree { value: self.fields.into(), lines: self.lines }
    }
}

/// What an unquoted scalar stands for, unless that is text. Kubernetes follows YAML 1.1.
fn plain(text: &str) -> Option<Value> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "true" | "True" | "TRUE" | "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Some(true.into()),
        "false" | "False" | "FALSE" | "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Some(false.into()),
        _ if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => number(text).map(Value::Number),
        _ => None,
    }
}

fn number(text: &str) -> Option<Number> {
    let digits = text.replace('_', "");
    let mut radixes = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)].into_iter();
    let integer = radixes.find_map(|(prefix, radix)| {
        i64::from_str_radix(digits.strip_prefix(prefix)?, radix)
            .ok()
            .filter(|_| radix == 10 || !digits.contains(['+', '-']))
    });
    if let Some(integer) = integer {
        return Some(integer.into());
    }
    // On its way to JSON, 3.0 becomes 3.
    let float: f64 = digits.parse().ok()?;
    if (float as i64) as f64 == float { Some((float as i64).into()) } else { Number::from_f64(float) }
}
