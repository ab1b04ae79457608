//! Decisions that plan, or walk the whole cluster. They run on a copy, so that no call of the scheduler's waits.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::collect::{self, Comparison};
use super::disruption::repeats::Baseline;
use super::load::Sample;
use super::planning::{Demand, Planned, Problem, static_nodes};
use super::pod_labels::{self, PoolLabels};
use super::{Memory, StatusOf, View, disruption, scale_down, status};
use crate::model::{Instance, Pod, Pool, PoolId};
use crate::plan::disrupt;

#[derive(Debug)]
pub struct Computation {
    work: Work,
    view: View,
    memory: Memory,
    now: Timestamp,
}

#[derive(Debug)]
pub(super) enum Work {
    Plan(Demand),
    Loads,
    Search(Arc<Pool>),
    ScaleDown,
    /// Compares the provider's list of instances with the claims.
    Compare(Arc<[Instance]>),
    StaticNodes,
    Statuses,
    PodLabels,
}

#[derive(Debug)]
pub enum Computed {
    /// `None` if the demand no longer stands.
    Plan(Option<Planned>),
    /// There is no decision if no move could come of searching the pool.
    Search(Option<disrupt::Decision>, Option<Baseline>),
    Loads(BTreeMap<PoolId, Sample>),
    ScaleDown(scale_down::Edits),
    Compare(Comparison),
    StaticNodes(Vec<static_nodes::Difference>),
    Statuses(Vec<(StatusOf, Value)>),
    PodLabels(Vec<(Pod, PoolLabels)>),
}

impl Computation {
    pub(super) fn new(work: Work, view: View, memory: Memory, now: Timestamp) -> Self {
        Self { work, view, memory, now }
    }

    /// The copy is dropped before the planner runs, since changes to the original copy whatever the two still share.
    pub fn run(self) -> Computed {
        let Self { work, view, memory, now } = self;
        let inputs = view.inputs(&memory, now);
        match work {
            Work::Plan(demand) => {
                let problem = Problem::of(demand, inputs);
                drop((view, memory));
                Computed::Plan(problem.and_then(Problem::solve))
            }
            Work::Search(pool) => {
                let (input, baseline) = (disruption::input(inputs, &pool), Baseline::of(inputs, &pool));
                drop((view, memory));
                Computed::Search(input.as_ref().map(disrupt::decide), baseline)
            }
            Work::Loads => Computed::Loads(Sample::of_pools(inputs)),
            Work::ScaleDown => Computed::ScaleDown(scale_down::edits(inputs)),
            Work::Compare(instances) => Computed::Compare(collect::compare(inputs, &instances)),
            Work::StaticNodes => Computed::StaticNodes(static_nodes::compare(inputs)),
            Work::PodLabels => Computed::PodLabels(pod_labels::mislabelled(inputs.store)),
            Work::Statuses => Computed::Statuses(status::patches(inputs)),
        }
    }
}
