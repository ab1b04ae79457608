//! Which of a pool's workloads are scaled up and down, and so will give up pods without an eviction.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::api::availability;
use crate::api::controller::REPLICA_SET;
use crate::model::{Name, Shape};

/// So that a workload which follows the working day still counts after a weekend.
const REMEMBERED_FOR: SignedDuration = SignedDuration::from_hours(4 * 24);
/// A scale-down says less about the next one as time passes, by this share of the pool's turnover.
const FADES_IN: f64 = 0.25;
/// The steepest one is remembered this many times as long, so that it still counts at the same hour of the next day.
const STEEPEST_FADES_SLOWER: f64 = 40.0;
/// Any workload that is scaled may soon give up this share of its replicas.
const USUAL_SHRINK: f64 = 0.1;

/// The namespace and the name of a Deployment, or of a ReplicaSet that has none.
pub(super) type Key = (Name, Name);

#[derive(Clone, Debug, Default)]
pub struct Scaling {
    workloads: BTreeMap<Key, Scaled>,
    noted_at: Timestamp,
}

/// How one workload has been scaled.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scaled {
    replicas: u32,
    at: Option<Timestamp>,
    /// By how many replicas it has lately shrunk.
    shrunk_by: f64,
    /// The largest share of its replicas that it has lately given up at once.
    pub steepest_shrink: f64,
    /// How often it has grown since it last shrank.
    times_grown: u32,
}

/// `None` for a pod of any other controller than a ReplicaSet.
pub(super) fn key(shape: &Shape) -> Option<Key> {
    let owner = shape.owner.as_ref().filter(|owner| owner.kind == REPLICA_SET)?;
    Some((shape.namespace.clone(), availability::deployment_of(shape).unwrap_or_else(|| owner.name.clone())))
}

impl Scaling {
    /// `None` if the workload of such pods has not lately been scaled.
    pub fn of(&self, shape: &Shape) -> Option<Scaled> {
        self.workloads.get(&key(shape)?).copied().filter(|it| it.at.is_some())
    }

    pub(super) fn note(&mut self, wanted: &BTreeMap<Key, u32>, turnover: Option<SignedDuration>, now: Timestamp) {
        let passed = now.duration_since(std::mem::replace(&mut self.noted_at, now)).as_secs_f64().max(0.0);
        let faded = turnover.map_or(1.0, |turnover| (-passed / (FADES_IN * turnover.as_secs_f64()).max(1.0)).exp());
        self.workloads.retain(|key, it| {
            it.shrunk_by *= faded;
            it.steepest_shrink *= faded.powf(STEEPEST_FADES_SLOWER.recip());
            it.at.take_if(|at| now.duration_since(*at) >= REMEMBERED_FOR).is_none()
                && (it.at.is_some() || wanted.contains_key(key))
        });
        for (key, &replicas) in wanted {
            self.workloads.entry(key.clone()).or_insert(Scaled { replicas, ..Scaled::default() }).note(replicas, now);
        }
    }
}

impl Scaled {
    /// How many of its pods are likely to go soon without an eviction.
    pub fn expected_to_go(&self) -> f64 {
        self.shrunk_by + USUAL_SHRINK * f64::from(self.replicas)
    }

    /// One step up may be a spike that is about to end. A second shows that the next scale-down is some way off.
    pub fn is_growing(&self) -> bool {
        self.times_grown > 1
    }

    fn note(&mut self, replicas: u32, now: Timestamp) {
        let shrunk_by = f64::from(self.replicas) - f64::from(replicas);
        if replicas != self.replicas {
            *self = Self {
                replicas,
                at: Some(now),
                shrunk_by: (self.shrunk_by + shrunk_by).max(0.0),
                steepest_shrink: self.steepest_shrink.max(shrunk_by / f64::from(self.replicas.max(1))),
                times_grown: if replicas > self.replicas { self.times_grown.saturating_add(1) } else { 0 },
            };
        }
    }
}
