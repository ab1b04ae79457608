//! Everything that nodes are launched for, and how each is put to the planner.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{requests, snapshot, static_nodes};
use crate::decide::disruption::repeats::Baseline;
use crate::decide::{Inputs, disruption};
use crate::model::{Name, Outlook, Plan, PodGroup, PodSet, Pool, PoolId, Snapshot};
use crate::plan::disrupt::{self, Command, DisruptionInput};
use crate::plan::{self, WorkLimit};

#[derive(Clone, Debug)]
pub enum Demand {
    /// The pods that have no room when the plan is made.
    PendingPods,
    /// Room for pods that do not exist.
    Headroom { pods: Vec<PodSet>, may_launch: bool },
    /// The nodes that a static pool lacks when the plan is made.
    StaticNodes(Arc<Pool>),
    /// Room for the pods of the nodes that a search has chosen, if that choice still stands.
    Move { pool: Arc<Pool>, command: Box<Command> },
}

impl Demand {
    pub(super) fn may_launch(&self) -> bool {
        !matches!(self, Self::Headroom { may_launch: false, .. })
    }
}

/// A demand with all that the planner needs to know of the cluster.
pub enum Problem {
    /// With the outlooks of the pools in which to buy ahead, and the ProvisioningRequests that may turn out hopeless.
    Pods(Snapshot, BTreeMap<PoolId, Outlook>, BTreeSet<PodGroup>),
    /// `why_idle` says why the pool can launch nothing, if that is known without planning.
    Nodes {
        snapshot: Snapshot,
        pool: Arc<Pool>,
        count: u32,
        why_idle: Option<String>,
    },
    Move(Box<DisruptionInput>, Box<Command>, Option<Baseline>),
}

#[derive(Debug, Default)]
pub struct Planned {
    pub plan: Plan,
    /// The pools as the planner saw them.
    pub(super) pools: Vec<Arc<Pool>>,
    pub(super) unsteered: BTreeSet<Name>,
    /// For pods: the ProvisioningRequests that these pools could never meet, and why.
    pub(super) hopeless: BTreeMap<PodGroup, String>,
    /// For a move: the command as it was planned again.
    pub(super) command: Option<Command>,
    /// For a move: what its pool cost and ran before.
    pub(super) baseline: Option<Baseline>,
    /// For static nodes: why the pool gets fewer than it lacks.
    pub(super) obstacle: Option<String>,
}

impl Problem {
    /// `None` if the demand no longer stands.
    pub fn of(demand: Demand, inputs: Inputs) -> Option<Self> {
        Some(match demand {
            Demand::PendingPods => {
                let mut snapshot = snapshot::snapshot(inputs);
                // Real pods may take the room of headroom.
                snapshot.hosts.iter_mut().for_each(|host| host.pods.retain(|pods| !pods.shape.is_headroom()));
                Self::Pods(snapshot, inputs.memory.loads.outlooks(inputs.now).collect(), requests::to_judge(inputs))
            }
            Demand::Headroom { pods, may_launch } => {
                let mut snapshot = snapshot::snapshot_for(inputs, pods);
                snapshot.pools.retain(|_| may_launch);
                Self::Pods(snapshot, BTreeMap::new(), BTreeSet::new())
            }
            Demand::StaticNodes(pool) => {
                let count =
                    Some(static_nodes::to_launch(inputs, inputs.store.pools.get(&pool.id)?)).filter(|it| *it > 0)?;
                let why_idle = snapshot::why_idle(inputs, &pool).map(|why| format!("the pool {why}"));
                Self::Nodes { snapshot: snapshot::snapshot(inputs), pool, count, why_idle }
            }
            Demand::Move { pool, command } => {
                let unchanged = inputs.store.pools.get(&pool.id).filter(|current| **current == pool)?;
                Self::Move(disruption::input(inputs, unchanged)?.into(), command, Baseline::of(inputs, unchanged))
            }
        })
    }

    /// `None` if a move no longer stands.
    pub fn solve(self) -> Option<Planned> {
        let (snapshot, planned) = match self {
            Self::Pods(snapshot, outlooks, judged) => {
                let plan = plan::provision_ahead(&snapshot, &outlooks, WorkLimit::default());
                let hopeless = requests::hopeless(&snapshot, &plan, &judged);
                (snapshot, Planned { plan, hopeless, ..Planned::default() })
            }
            Self::Nodes { snapshot, pool, count, why_idle } => {
                let (launches, obstacle) = plan::replenish(&snapshot, &pool.id, count);
                let plan = Plan { launches, ..Plan::default() };
                (snapshot, Planned { plan, obstacle: why_idle.or(obstacle), ..Planned::default() })
            }
            Self::Move(input, chosen, baseline) => {
                let mut command = disrupt::confirm(&input, &chosen)?;
                let plan = std::mem::take(&mut command.plan);
                (input.snapshot, Planned { plan, command: Some(command), baseline, ..Planned::default() })
            }
        };
        let pools = snapshot.pools.into_iter().map(|state| state.pool).collect();
        Some(Planned { pools, unsteered: snapshot.unsteered, ..planned })
    }
}
