//! Decoding JSON within a limit on the memory that the result takes.
//!
//! A limit on the text is not enough: two bytes of it, `{}`, can stand for a struct of hundreds.

mod meter;
#[cfg(test)]
mod tests;

use std::io;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::meter::{Budget, Meter};
use super::Error;

/// An error may quote the value that is at fault, however long that is.
const MAX_MESSAGE_CHARS: usize = 1000;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    /// With the field, if one is at fault.
    #[error("{0}")]
    Malformed(String),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("over the limit of {mib} MiB once decoded")]
pub struct TooLarge {
    mib: usize,
}

/// Stops as soon as the result passes `mib`. What `T` skips or keeps as a borrowed `RawValue` does not count.
pub fn from_str<'a, T: Deserialize<'a>>(text: &'a str, mib: usize) -> Result<T, Failure> {
    let (budget, mut json) = (Budget::new(mib << 20), serde_json::Deserializer::from_str(text));
    let error = match T::deserialize(Meter::new(&mut json, &budget)).and_then(|value| json.end().map(|()| value)) {
        Ok(value) => return Ok(value),
        Err(_) if budget.is_exceeded() => return Err(TooLarge { mib }.into()),
        Err(error) => abridged(&error.to_string()),
    };
    // Keeping track of the field would slow down every call, so a second pass finds it.
    let (budget, mut json) = (Budget::new(mib << 20), serde_json::Deserializer::from_str(text));
    let traced = serde_path_to_error::deserialize::<_, T>(Meter::new(&mut json, &budget));
    Err(Failure::Malformed(traced.err().map_or(error, |traced| abridged(&traced.to_string()))))
}

/// As [`super::decode`], with about how many bytes the result takes.
pub fn decode_and_measure<'a, T: Deserialize<'a>>(value: &'a Value) -> Result<(T, usize), Error> {
    let budget = Budget::new(usize::MAX);
    let decoded = T::deserialize(Meter::new(value, &budget)).or_else(|_| super::decode(value))?;
    Ok((decoded, size_of::<T>() + budget.spent()))
}

/// The length of a value as compact JSON, which is not written anywhere.
pub fn json_len(value: &impl Serialize) -> usize {
    struct Count(usize);
    impl io::Write for Count {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut count = Count(0);
    serde_json::to_writer(&mut count, value).ok();
    count.0
}

pub fn abridged(message: &str) -> String {
    match message.char_indices().nth(MAX_MESSAGE_CHARS) {
        Some((end, _)) => format!("{}...", &message[..end]),
        None => message.to_owned(),
    }
}
