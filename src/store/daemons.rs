//! The pod that each DaemonSet runs.
//!
//! A real pod may request more than its template says, by a LimitRange's defaults, a RuntimeClass or a webhook. So the
//! newest pod of each DaemonSet corrects the template.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::api::learned::Figures;
use crate::model::{CopyOnWrite, Name, Resources, Shape, Spec};

/// Both maps are by the DaemonSet's UID. The watches run apart, so a pod may come before its DaemonSet.
#[derive(Clone, Debug, Default)]
pub struct Daemons {
    known: CopyOnWrite<BTreeMap<Name, Daemon>>,
    newest_requests: CopyOnWrite<BTreeMap<Name, Resources>>,
}

#[derive(Clone, Debug)]
struct Daemon {
    template: Arc<Shape>,
    corrected: Arc<Shape>,
}

impl Daemons {
    pub fn get(&self, uid: &str) -> Option<&Arc<Shape>> {
        self.known.get(uid).map(|daemon| &daemon.corrected)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Shape>> {
        self.known.values().map(|daemon| &daemon.corrected)
    }

    pub(super) fn uids(&self) -> impl Iterator<Item = &Name> {
        self.known.keys()
    }

    pub(super) fn learned(&self) -> BTreeMap<Name, Figures> {
        let figures = |it: &Shape| it.requests.iter().map(|(name, amount)| (name.into(), amount)).collect();
        let corrected = self.known.iter().filter(|(_, daemon)| daemon.corrected != daemon.template);
        corrected.map(|(uid, daemon)| (uid.clone(), figures(&daemon.corrected))).collect()
    }

    /// Takes in what earlier leaders have stored, for the DaemonSets of which no pod has been seen.
    pub(super) fn merge(&mut self, stored: BTreeMap<Name, Figures>) {
        for (uid, figures) in stored {
            if self.known.contains_key(&uid) && !self.newest_requests.contains_key(&uid) {
                self.note_new_pod(&uid, &figures.into_iter().collect());
            }
        }
    }

    /// `None` removes the DaemonSet. Returns whether its pod has changed, as does the next method.
    pub(super) fn set(&mut self, uid: &Name, template: Option<Arc<Shape>>) -> bool {
        let old = self.known.get(uid).map(|daemon| &daemon.template);
        if old == template.as_ref() {
            return false;
        }
        if old.is_some() {
            self.newest_requests.remove(uid);
        }
        match template {
            Some(template) => self.correct(uid, template),
            None => self.known.remove(uid).is_some(),
        }
    }

    /// A list shows the pods in no order of age, so the one that requests most stands for the newest.
    pub(super) fn note_listed_pod(&mut self, uid: &Name, requests: &Resources) -> bool {
        let most = self.newest_requests.get(uid).map_or_else(|| requests.clone(), |known| known.upper(requests));
        self.note_new_pod(uid, &most)
    }

    pub(super) fn note_new_pod(&mut self, uid: &Name, requests: &Resources) -> bool {
        if self.newest_requests.get(uid) == Some(requests) {
            return false;
        }
        self.newest_requests.insert(uid.clone(), requests.clone());
        self.known.get(uid).cloned().is_some_and(|daemon| self.correct(uid, daemon.template))
    }

    fn correct(&mut self, uid: &Name, template: Arc<Shape>) -> bool {
        let corrected = match self.newest_requests.get(uid).filter(|real| !real.fits_in(&template.requests)) {
            Some(real) => {
                Arc::new(Shape::new(Spec { requests: template.requests.upper(real), ..template.spec().clone() }))
            }
            None => template.clone(),
        };
        let old = self.known.insert(uid.clone(), Daemon { template, corrected: corrected.clone() });
        old.is_none_or(|old| old.corrected != corrected)
    }
}
