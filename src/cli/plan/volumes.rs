//! Volume claims as they will be once the input is applied.

use std::collections::{BTreeMap, BTreeSet};

use super::inventory::Key;
use super::notes::Notes;
use crate::api::volume::{ClaimObject, ClaimSummary, ClassObject, ClassSummary, VolumeSummary, resolve};
use crate::model::{Access, Name, Volume, Volumes};

#[derive(Default)]
pub struct Storage {
    claims: BTreeMap<Key, Claim>,
    volumes: BTreeMap<Name, VolumeSummary>,
    classes: BTreeMap<Name, ClassSummary>,
    default_classes: BTreeSet<Name>,
}

struct Claim {
    summary: ClaimSummary,
    takes_default_class: bool,
}

impl From<&ClaimObject> for Claim {
    fn from(claim: &ClaimObject) -> Self {
        Self { summary: claim.to_summary(), takes_default_class: claim.takes_default_class() }
    }
}

impl Storage {
    pub fn add_claim(&mut self, key: Key, claim: &ClaimObject) {
        self.claims.insert(key, claim.into());
    }

    /// A controller creates a claim from its template only if there is none of that name.
    pub fn ensure_claim(&mut self, key: Key, template: &ClaimObject) {
        self.claims.entry(key).or_insert_with(|| template.into());
    }

    pub fn add_volume(&mut self, name: Name, volume: VolumeSummary) {
        self.volumes.insert(name, volume);
    }

    pub fn add_class(&mut self, name: Name, class: &ClassObject) {
        self.default_classes.remove(&name);
        self.default_classes.extend(class.is_default().then(|| name.clone()));
        self.classes.insert(name, class.to_summary());
    }

    /// Manifests seldom come with the cluster's storage objects, so one that is missing does not hold a pod back.
    pub fn resolve(&self, used: impl Iterator<Item = Key>, notes: &mut Notes) -> Volumes {
        let volumes = used.map(|key| {
            let volume = self.volume(&key).unwrap_or_else(|missing| {
                notes.about(missing, "not in the input, so volumes that depend on them are taken to attach anywhere");
                let is_exclusive =
                    self.claims.get(&key).is_some_and(|it| it.summary.exclusive && !it.summary.ephemeral);
                let access = if is_exclusive { Access::OnePod } else { Access::ManyNodes };
                Volume::Usable { node_terms: Vec::new(), driver: None, access }
            });
            ((key.namespace, key.name), volume)
        });
        volumes.collect()
    }

    /// Fails with the object that is missing.
    fn volume(&self, key: &Key) -> Result<Volume, String> {
        let claim = self.claims.get(key).ok_or_else(|| format!("PersistentVolumeClaim {key}"))?;
        // The volume controller will have bound a claim that names a volume, if it can have that.
        let id = (key.namespace.clone(), key.name.clone());
        let mut summary = ClaimSummary { id, awaits_binding: false, ..claim.summary.clone() };
        if summary.is_lost {
            return Ok(resolve(&summary, None, None));
        }
        if let Some(name) = &summary.volume {
            let volume = self.volumes.get(name).ok_or_else(|| format!("PersistentVolume {name}"))?;
            if claim.summary.awaits_binding
                && volume.is_free
                && !claim.takes_default_class
                && summary.class != volume.class
            {
                return Ok(Volume::Unusable(format!("names volume {name}, which is of another storage class")));
            }
            // A manifest without a namespace is read as in `default`, but may be applied to any.
            if let Some((namespace, _)) = &volume.claim
                && (namespace.is_empty() || key.namespace == "default" && claim.summary.awaits_binding)
            {
                summary.id.0 = namespace.clone();
            }
            return Ok(resolve(&summary, Some(volume), None));
        }
        if claim.takes_default_class {
            summary.class = Some(self.default_classes.first().ok_or("a default StorageClass")?.clone());
        }
        let name = summary.class.as_ref().ok_or_else(|| format!("the PersistentVolume of claim {key}"))?;
        let class = self.classes.get(name).ok_or_else(|| format!("StorageClass {name}"))?;
        if class.driver.is_none() {
            return Err(format!("the volumes of StorageClass {name}"));
        }
        // A class that binds at once will have done so, in one of its topologies, by the time the pod needs a node.
        Ok(resolve(&summary, None, Some(&ClassSummary { waits_for_pod: true, ..class.clone() })))
    }
}
