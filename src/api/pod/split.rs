//! The annotation by which a workload keeps some of its pods off spot nodes.

use super::PodObject;
use crate::api::{Error, keys, meta};
use crate::model::Split;

impl PodObject {
    pub(super) fn split(&self) -> Result<Option<Split>, Error> {
        let Some(text) = meta::annotation(&self.metadata, keys::MIN_ON_DEMAND) else { return Ok(None) };
        let split = match text.trim().strip_suffix('%') {
            Some(percent) => percent.parse().ok().filter(|percent| *percent <= 100).map(Split::Percent),
            None => text.trim().parse().ok().map(Split::Count),
        };
        split.map(Some).ok_or_else(|| {
            let cause = format!("{text:?} is neither a number of pods nor a whole percentage up to 100%");
            Error::new(keys::MIN_ON_DEMAND, cause).within("metadata.annotations")
        })
    }
}
