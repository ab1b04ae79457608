//! A limit on what `tenon plan` keeps of all its input together. Each object alone is limited as it is read.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::api::{Error, bounded};
use crate::model::Shape;

const BASE_MIB: usize = 256;
/// Real objects keep less than this many times their text, so a dump fits however large its cluster is.
const TIMES_THE_INPUT: usize = 4;
/// A shape takes about this many times its JSON.
const SHAPE_FACTOR: usize = 4;
/// Each claim that a shape names is kept too.
const BYTES_PER_CLAIM: usize = 256;
/// A StatefulSet's replicas have claims of their own, and so a shape each, for which the input has no text.
const BYTES_PER_REPLICA: usize = 4 << 10;
/// A DaemonSet has a pod on each node, for which the input may have no text either.
const BYTES_PER_DAEMON_POD: usize = 256;

#[derive(Default)]
pub struct Memory {
    /// Beyond the base.
    allowed: usize,
    kept: usize,
}

impl Memory {
    pub fn allow_for(&mut self, object: &Value) {
        self.allowed += TIMES_THE_INPUT * bounded::json_len(object);
    }

    /// Keeps a replica's own shape, whose first bytes do not count.
    pub fn keep_replica(&mut self, shape: &Shape) -> Result<(), Error> {
        self.keep(size_of_shape(shape).saturating_sub(BYTES_PER_REPLICA))
    }

    pub fn keep_daemon_pod(&mut self) -> Result<(), Error> {
        self.keep(BYTES_PER_DAEMON_POD)
    }

    pub fn keep_shape(&mut self, shape: &Shape) -> Result<(), Error> {
        self.keep(size_of_shape(shape))
    }

    /// Decodes something that is kept.
    pub fn decode<T: DeserializeOwned>(&mut self, value: &Value) -> Result<T, Error> {
        let (decoded, bytes) = bounded::decode_and_measure(value)?;
        self.keep(bytes).map(|()| decoded)
    }

    pub fn keep(&mut self, bytes: usize) -> Result<(), Error> {
        self.kept += bytes;
        if self.kept > (BASE_MIB << 20) + self.allowed {
            let limit = format!("{BASE_MIB} MiB and {TIMES_THE_INPUT} times its size");
            return Err(Error::invalid(format!("brings the decoded input past the limit of {limit}")));
        }
        Ok(())
    }
}

fn size_of_shape(shape: &Shape) -> usize {
    SHAPE_FACTOR * bounded::json_len(&**shape) + BYTES_PER_CLAIM * shape.volume_claims.len()
}
