//! A file's characters, as the YAML parser takes them, within limits on size.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};
use std::rc::Rc;

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use serde_saphyr::granit_parser::{ErrorKind, InputIoError};

const MAX_FILE_GIB: u64 = 8;
const MAX_OBJECT_MIB: usize = 32;
/// A longer line is read in parts.
const PART_BYTES: u64 = 1 << 16;

pub fn check_file_size(bytes: u64) -> io::Result<()> {
    if bytes > MAX_FILE_GIB << 30 {
        return Err(io::Error::other(format!("the file is larger than the limit of {MAX_FILE_GIB} GiB")));
    }
    Ok(())
}

pub struct Text<R> {
    input: BufReader<DecodeReaderBytes<R, Vec<u8>>>,
    line: String,
    position: usize,
    file_bytes: u64,
    /// The reader sets this back to zero after each object.
    object_bytes: Rc<Cell<usize>>,
    /// The last line with content closed a JSON object at the left margin.
    after_json: bool,
}

impl<R: Read> Text<R> {
    pub fn new(input: R, object_bytes: Rc<Cell<usize>>) -> Self {
        let input = BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input));
        Self { input, line: String::new(), position: 0, file_bytes: 0, object_bytes, after_json: false }
    }

    fn read_line(&mut self) -> io::Result<()> {
        let starts_line = self.line.is_empty() || self.line.ends_with('\n');
        let mut bytes = std::mem::take(&mut self.line).into_bytes();
        bytes.clear();
        self.position = 0;
        if self.input.by_ref().take(PART_BYTES).read_until(b'\n', &mut bytes)? as u64 == PART_BYTES {
            self.finish_character(&mut bytes)?;
        }
        self.count(bytes.len())?;
        self.line = String::from_utf8(bytes).map_err(|_| io::Error::other("the text is not UTF-8"))?;
        self.separate_json(starts_line);
        Ok(())
    }

    fn finish_character(&mut self, bytes: &mut Vec<u8>) -> io::Result<()> {
        while str::from_utf8(bytes).is_err_and(|error| error.error_len().is_none()) {
            if self.input.by_ref().take(1).read_to_end(bytes)? == 0 {
                break;
            }
        }
        Ok(())
    }

    fn count(&mut self, bytes: usize) -> io::Result<()> {
        self.object_bytes.update(|sum| sum + bytes);
        if self.object_bytes.get() > MAX_OBJECT_MIB << 20 {
            return Err(io::Error::other(format!("the object is larger than the limit of {MAX_OBJECT_MIB} MiB")));
        }
        self.file_bytes += bytes as u64;
        check_file_size(self.file_bytes)
    }

    /// Puts a document marker between JSON objects that follow one another, as kubectl and jq print them.
    /// `serde_json::StreamDeserializer` would find the boundary only after reading the whole value, and one value may
    /// be a List of several GiB.
    fn separate_json(&mut self, starts_line: bool) {
        let content = self.line.trim_end();
        if content.is_empty() {
            return;
        }
        let follows_json = self.after_json && starts_line && content.starts_with('{');
        self.after_json = (!starts_line || content.starts_with(['{', '}'])) && content.ends_with('}');
        if follows_json {
            self.line.insert_str(0, "--- ");
        }
    }
}

impl<R: Read> Iterator for Text<R> {
    type Item = Result<char, ErrorKind>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.position == self.line.len()
            && let Err(error) = self.read_line()
        {
            return Some(Err(ErrorKind::InputIo { error: InputIoError::from_io(error) }));
        }
        let character = self.line[self.position..].chars().next()?;
        self.position += character.len_utf8();
        Some(Ok(character))
    }
}
