//! ProvisioningRequests, and the PodTemplates that they name.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Change, namespaced};
use crate::api::provisioning_request::StoredRequest;
use crate::api::{Error, pool};
use crate::model::{
    CopyOnWrite, Name, Namespaces, PodSet, ProvisioningRequest, RequestProgress, Requirement, Shape, ShardedMap,
};

/// Both are kept by [`namespaced`].
#[derive(Clone, Debug, Default)]
pub struct Requests {
    pub(super) by_key: CopyOnWrite<BTreeMap<Name, Arc<StoredRequest>>>,
    pub(super) templates: ShardedMap<Name, Result<Arc<Shape>, Error>>,
}

/// Why a request's pods are not known.
#[derive(Debug)]
pub enum UnknownPods {
    MissingTemplate(Name),
    Invalid(String),
}

impl Requests {
    pub fn get(&self, key: &str) -> Option<&StoredRequest> {
        self.by_key.get(key).map(AsRef::as_ref)
    }

    /// The requests for which room is to be found or kept.
    pub fn active(&self) -> impl Iterator<Item = &StoredRequest> {
        self.by_key.values().map(AsRef::as_ref).filter(|it| it.request.is_active())
    }

    /// Whether the request with this UID has failed or is gone.
    pub fn is_abandoned(&self, uid: &str) -> bool {
        self.by_key.values().all(|it| it.request.uid != uid || it.request.progress == RequestProgress::Failed)
    }

    /// The pods that stand for the request's consumers. Tenon's webhook will give those their namespace's pool.
    pub fn pods(&self, stored: &StoredRequest, namespaces: &Namespaces) -> Result<Vec<PodSet>, UnknownPods> {
        let request @ ProvisioningRequest { namespace, pod_sets, .. } = &stored.request;
        stored.error.iter().try_for_each(|error| Err(UnknownPods::Invalid(error.to_string())))?;
        let pod_set = |(name, count): &(Name, u32)| {
            let template = self.templates.get(&namespaced(namespace, name));
            let template = template.ok_or_else(|| UnknownPods::MissingTemplate(name.clone()))?.as_ref();
            let template = template.map_err(|error| UnknownPods::Invalid(format!("PodTemplate {name}: {error}")))?;
            let pools = pool::name_labels().filter_map(|label| namespaces.get(namespace)?.get_key_value(label));
            let spec = pools.fold(template.spec().clone(), |spec, (label, pool)| {
                spec.requiring(label, Requirement::one_of([pool.clone()]))
            });
            Ok(PodSet { shape: Arc::new(request.shape(spec)), count: *count })
        };
        pod_sets.iter().map(pod_set).collect::<Result<Vec<_>, _>>().map(PodSet::merged)
    }

    pub(super) fn set(&mut self, key: &Name, new: Option<Arc<StoredRequest>>, changes: &mut Vec<Change>) {
        if self.by_key.get(key) != new.as_ref() {
            self.by_key.remove(key);
            self.by_key.extend(new.map(|request| (key.clone(), request)));
            changes.push(Change::Request(key.clone()));
        }
    }

    pub(super) fn set_template(
        &mut self,
        key: &Name,
        new: Option<Result<Arc<Shape>, Error>>,
        changes: &mut Vec<Change>,
    ) {
        if let (true, Some((namespace, name))) = (self.templates.put(key, new), key.split_once('/')) {
            self.note_change(|it| it.namespace == namespace && it.pod_sets.iter().any(|set| set.0 == name), changes);
        }
    }

    /// Something has changed that the pods of such requests depend on.
    pub(super) fn note_change(&self, is_such: impl Fn(&ProvisioningRequest) -> bool, changes: &mut Vec<Change>) {
        let affected = self.by_key.iter().filter(|(_, it)| it.request.is_active() && is_such(&it.request));
        changes.extend(affected.map(|(key, _)| Change::Request(key.clone())));
    }
}
