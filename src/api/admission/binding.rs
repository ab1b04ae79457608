//! The AdmissionReview of a Binding.

use json_patch::Patch;
use k8s_openapi::api::core::v1 as core;
use serde_json::json;

use super::{Answer, Review, parse};
use crate::api::bounded::TooLarge;
use crate::model::Name;

/// The API server names the webhook in a denial, and the scheduler copies that into the pod's condition.
pub const WEBHOOK: &str = "bindings.tenon.sh";
pub const PATH: &str = "/mutate-binding";
/// A Binding has little more than two names.
const BINDING_MIB: usize = 1;
/// No UID or node's name is longer.
const MAX_NAME_BYTES: usize = 253;

pub struct Binding {
    /// The pod's.
    pub uid: Name,
    pub node: Name,
}

impl Review<'_> {
    /// `None` for a dry run, for any other kind, and for a Binding that does not name its pod by UID.
    pub fn binding(&self) -> Result<Option<Binding>, TooLarge> {
        if self.request.kind.kind != "Binding" || self.request.dry_run {
            return Ok(None);
        }
        let Ok(core::Binding { metadata, target }) = parse(self.request.object, BINDING_MIB)? else { return Ok(None) };
        let name = |text: Option<String>| text.filter(|it| (1..=MAX_NAME_BYTES).contains(&it.len())).map(Name::from);
        Ok(name(metadata.uid).zip(name(target.name)).map(|(uid, node)| Binding { uid, node }))
    }
}

pub fn redirect(Review { request }: Review, node: &str) -> Answer {
    let replace = json!([{"op": "replace", "path": "/target/name", "value": node}]);
    request.allow_with(&serde_json::from_value::<Patch>(replace).expect("it is a JSON patch"))
}

pub fn deny(Review { request }: Review, why: &str) -> Answer {
    request.answer(json!({"allowed": false, "status": {"code": 409, "message": why}}))
}
