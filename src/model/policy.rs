//! What the operator decides for the whole cluster, and what a workload asks beyond its pods' specs.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::{Labels, Name, Objective, Owner, Shape, ShapeKey, Spread, keys};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    pub objective: Objective,
    /// Caps on all claims together: as a pool's limits, and under [`keys::COST`] in the units of `Price`.
    pub limits: BTreeMap<Name, i64>,
    /// Launch with fewer candidates than `minValues` asks for, rather than not at all.
    pub relaxes_min_values: bool,
    /// Plan as if pods had no preferred affinity and no soft spread.
    pub ignores_preferences: bool,
    /// The scheduler's default topology spread constraints, without selectors.
    pub default_spread: Vec<Spread>,
    /// Caps the work that goes into making any one plan cheaper, for a simulation that makes millions.
    pub most_steps: Option<u64>,
}

impl Policy {
    /// Gives the shape the scheduler's default spread, if that applies to it.
    pub fn add_default_spread(&self, shape: &mut Arc<Shape>) {
        if let Some(with_spread) = shape.with_default_spread(&self.default_spread) {
            *shape = Arc::new(with_spread);
        }
    }
}

/// How many of a workload's pods must not be on spot nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Split {
    Count(u32),
    /// Rounded up.
    Percent(u8),
}

impl Split {
    /// How many of these replicas may be on spot nodes.
    pub fn most_on_spot(self, replicas: u32) -> u32 {
        match self {
            Self::Count(count) => replicas.saturating_sub(count),
            Self::Percent(percent) => (u64::from(replicas) * u64::from(100 - percent.min(100)) / 100) as u32,
        }
    }

    pub fn is_spot(node_labels: &Labels) -> bool {
        node_labels.get(keys::CAPACITY_TYPE).is_some_and(|capacity_type| capacity_type == keys::SPOT)
    }
}

/// One workload's replicas, counted against its [`Split`].
#[derive(Clone, Copy, Debug)]
pub struct SpotShare {
    split: Split,
    replicas: u32,
    on_spot: u32,
    off_spot: u32,
}

impl SpotShare {
    pub fn new(split: Split) -> Self {
        Self { split, replicas: 0, on_spot: 0, off_spot: 0 }
    }

    pub fn add_unplaced(&mut self, pods: u32) {
        self.replicas += pods;
    }

    pub fn add_placed(&mut self, pods: u32, is_on_spot: bool) {
        self.replicas += pods;
        *(if is_on_spot { &mut self.on_spot } else { &mut self.off_spot }) += pods;
    }

    /// How many more pods may go to spot nodes.
    pub fn room_on_spot(self) -> u32 {
        self.split.most_on_spot(self.replicas).saturating_sub(self.on_spot)
    }

    /// How many more pods must go to nodes that are not spot.
    pub fn owed_off_spot(self) -> u32 {
        (self.replicas - self.split.most_on_spot(self.replicas)).saturating_sub(self.off_spot)
    }
}

/// The pods of one controller, or else the bare pods of one shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WorkloadId<'a> {
    Owned { namespace: &'a Name, kind: &'a Name, name: &'a Name },
    Bare(ShapeKey),
}

impl<'a> WorkloadId<'a> {
    pub fn of(shape: &'a Shape) -> Self {
        let owned = |Owner { kind, name, .. }: &'a Owner| Self::Owned { namespace: &shape.namespace, kind, name };
        shape.owner.as_ref().map_or(Self::Bare(shape.key), owned)
    }
}

impl fmt::Display for WorkloadId<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Owned { namespace, kind, name } => write!(f, "{kind} {namespace}/{name}"),
            Self::Bare(_) => f.write_str("some pods without a controller"),
        }
    }
}
