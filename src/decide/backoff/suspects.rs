//! Which of a pool's offerings are to blame for its failed launches.
//!
//! The blame falls on the node labels that the failed offerings have in common, such as a zone, an architecture or a
//! capacity type. Each further failure may widen it, up to the whole pool, and a node that comes to work clears it.

use std::collections::BTreeSet;
use std::fmt;

use itertools::Itertools;
use jiff::Timestamp;

use super::failures::{self, Failures, Rule};
use crate::model::{Claim, InstanceType, Labels, Name, Offering, OfferingId, PoolId, ShapeKey, keys};
use crate::store::Store;

#[derive(Clone, Debug, Default)]
pub struct Suspects(Vec<Suspect>);

/// What has gone wrong with a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// The provider had no capacity.
    Shortage,
    /// The provider or the API server refused the launch, or never answered.
    Refusal,
    /// The instance never became an initialized node.
    Dud,
    /// The node had not initialized when its move was called off. It may only have been slow, so nothing is paused.
    Late,
    /// The node initialized, and then took no pod or died. So another that initializes proves nothing.
    UselessNode,
}

impl Mishap {
    fn is_boot_failure(self) -> bool {
        matches!(self, Self::Dud | Self::Late)
    }
}

/// Those of one pool's offerings whose nodes would have all of some labels.
#[derive(Clone, Debug)]
pub struct Suspect {
    pool: PoolId,
    mishap: Mishap,
    labels: Labels,
    /// The pods that every one of the failed launches was for.
    pods: BTreeSet<ShapeKey>,
    first_launch: Timestamp,
    failures: Failures,
    /// Whether any node has come up in the offerings' zone since the last failure.
    has_zone_worked: bool,
    pub cause: String,
}

impl Suspects {
    /// The pool's offerings that should not be launched now.
    pub fn avoided<'a>(&'a self, pool: &'a PoolId, now: Timestamp) -> impl Iterator<Item = &'a Suspect> + Clone {
        self.0.iter().filter(move |it| it.pool == *pool && it.failures.is_paused(now))
    }

    /// The zones in which a node has lately failed to come up, and none has come up since.
    pub fn zones_with_duds(&self, now: Timestamp) -> impl Iterator<Item = &Name> {
        let duds = self.0.iter().filter(move |it| it.mishap.is_boot_failure() && !it.is_forgotten(now));
        duds.filter(|it| !it.has_zone_worked).filter_map(|it| it.labels.get(keys::ZONE))
    }

    /// Blames the offerings of the claim's pool that have these labels.
    pub fn blame(&mut self, store: &Store, claim: &Claim, mishap: Mishap, labels: Labels, cause: &str, now: Timestamp) {
        let Some(pool) = claim.pool.clone() else { return };
        let pods = claim.reservations.iter().flat_map(|it| it.targets.keys()).copied().collect();
        let (first_launch, failures, cause) = (claim.created_at, Failures::default(), cause.to_owned());
        let mut suspect = Suspect { pool, mishap, labels, pods, first_launch, failures, has_zone_worked: false, cause };
        if suspect.is_refuted(store) {
            return;
        }
        self.0.retain(|it| !it.is_forgotten(now));
        let merged = self.0.iter().enumerate().filter_map(|(index, known)| Some((index, known.merged(&suspect)?)));
        let narrowest = merged.filter(|(_, it)| !it.is_refuted(store)).max_by_key(|(_, it)| it.labels.len());
        if let Some((index, merged)) = narrowest {
            self.0.remove(index);
            suspect = merged;
        }
        suspect.failures.add(suspect.rule(), claim.created_at, now);
        self.0.push(suspect);
    }

    pub(super) fn note_initialized(&mut self, claim: &Claim) {
        self.0.retain(|it| it.mishap == Mishap::UselessNode || !it.includes(claim));
        let zone = claim.template.labels.get(keys::ZONE);
        self.0.iter_mut().for_each(|it| it.has_zone_worked |= it.labels.get(keys::ZONE) == zone);
    }

    pub(super) fn forget(&mut self, pool: &PoolId) {
        self.0.retain(|it| it.pool != *pool);
    }
}

impl Suspect {
    pub fn covers(&self, instance_type: &InstanceType, offering: &Offering) -> bool {
        self.labels.iter().all(|(key, value)| instance_type.node_label(offering, key) == Some(value))
    }

    fn includes(&self, claim: &Claim) -> bool {
        claim.pool.as_ref() == Some(&self.pool)
            && self.labels.iter().all(|(key, value)| claim.template.labels.get(key) == Some(value))
    }

    /// Whether such a node has come up while the duds did not.
    fn is_refuted(&self, store: &Store) -> bool {
        let has_come_up = |claim: &Claim| claim.status.initialized.done_at().is_some_and(|at| at > self.first_launch);
        self.mishap.is_boot_failure() && store.fleet.claims().any(|claim| has_come_up(claim) && self.includes(claim))
    }

    /// The suspect that would explain both this one's failures and a later one's, if they may have one cause.
    fn merged(&self, later: &Self) -> Option<Self> {
        let pods: BTreeSet<_> = self.pods.intersection(&later.pods).copied().collect();
        let is_related = match self.mishap {
            // Pods that are each pinned to something else say nothing about the rest of the pool.
            Mishap::Shortage | Mishap::Refusal => !pods.is_empty() || self.pods.is_empty() && later.pods.is_empty(),
            Mishap::Dud => true,
            Mishap::Late | Mishap::UselessNode => self.labels == later.labels,
        };
        let labels = || in_common(self.labels.clone(), &later.labels);
        (self.pool == later.pool && self.mishap == later.mishap && is_related).then(|| Self {
            labels: labels(),
            pods,
            has_zone_worked: false,
            cause: later.cause.clone(),
            ..self.clone()
        })
    }

    fn rule(&self) -> Rule {
        match self.mishap {
            Mishap::Shortage => failures::SHORTAGE,
            Mishap::Refusal => failures::REFUSAL,
            Mishap::Late => failures::LATE,
            Mishap::Dud | Mishap::UselessNode => failures::USELESS,
        }
    }

    fn is_forgotten(&self, now: Timestamp) -> bool {
        self.failures.is_forgotten(self.rule(), now)
    }
}

/// Names the offerings. An instance type implies the other labels that the provider sets.
impl fmt::Display for Suspect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_one_type = self.labels.contains_key(keys::INSTANCE_TYPE);
        let named = [keys::INSTANCE_TYPE, keys::ZONE, keys::CAPACITY_TYPE];
        let labels = self.labels.iter().filter(|(key, _)| !is_one_type || named.contains(&key.as_str()));
        write!(f, "the offerings with {}", labels.map(|(key, value)| format!("{key}={value}")).join(", "))
    }
}

/// The labels that the nodes of all these offerings would have.
pub fn shared_labels(store: &Store, claim: &Claim, offerings: &[OfferingId]) -> Labels {
    let catalog = store.catalogs.of_claim(claim, &store.pools);
    let labels = |id| catalog.and_then(|it| it.find(id)).map_or_else(|| id.labels(), |(it, of)| it.node_labels(of));
    offerings.iter().map(labels).reduce(|shared, other| in_common(shared, &other)).unwrap_or_default()
}

fn in_common(mut labels: Labels, other: &Labels) -> Labels {
    labels.retain(|key, value| other.get(key) == Some(value));
    labels
}
