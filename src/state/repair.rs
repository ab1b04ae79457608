//! When an unhealthy node is replaced, and what keeps it.

use jiff::Timestamp;

use super::{Cluster, Machine};
use crate::api::keys::DO_NOT_REPAIR;
use crate::model::{Claim, DisruptionReason, Node, Pod, Pool};
use crate::plan::disrupt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Repair {
    /// The node is healthy, or is none that Tenon repairs.
    NotNeeded,
    /// The node has until then to recover.
    DueAt(Timestamp),
    Due,
    /// Repair is due, and this sentence says what keeps the node.
    Withheld(String),
}

impl Cluster {
    pub fn repair(&self, machine: &Machine, now: Timestamp) -> Repair {
        let (Machine { claim, node: Some(node), pool: Some(pool), .. }, Some(due)) =
            (machine, self.repair_due(&machine.claim))
        else {
            return Repair::NotNeeded;
        };
        if due > now {
            return Repair::DueAt(due);
        }
        let held = || {
            let until = self.repair_deadline(claim).filter(|until| now < *until)?;
            Some(format!("{}, which holds its repair until {until:.0}", self.repair_objection(claim, node, now)?))
        };
        let widespread = || {
            self.is_widely_unhealthy(pool, now).then(|| "over 20 percent of its pool's nodes are unhealthy".to_owned())
        };
        self.why_kept_unhealthy(machine, now).or_else(widespread).or_else(held).map_or(Repair::Due, Repair::Withheld)
    }

    /// What keeps an unhealthy node for good. It holds from the first moment and against every cause of removal, since
    /// such a node soon looks empty: Kubernetes evicts its pods.
    pub fn why_kept_unhealthy(&self, Machine { claim, node, pool, .. }: &Machine, now: Timestamp) -> Option<String> {
        self.unhealthy_since(claim)?;
        let (node, pool) = (node.as_ref()?, pool.as_ref()?);
        // As for every reason, budgets are about initialized nodes.
        let is_frozen = || {
            claim.status.initialized.is_done()
                && disrupt::allowance(&pool.disruption.budgets, DisruptionReason::Unhealthy, 1, 0, now) == 0
        };
        if node.do_not_repair {
            Some(format!("the node is unhealthy, and annotated {DO_NOT_REPAIR}"))
        } else if is_frozen() {
            Some("the node is unhealthy, and its pool's disruption budget for Unhealthy nodes is 0".to_owned())
        } else {
            let volume = self.storage.local_volume(node)?;
            Some(format!("the node is unhealthy, and the data of local volume {volume} would be lost with it"))
        }
    }

    /// When PodDisruptionBudgets and annotations stop holding up the node's repair.
    pub fn repair_deadline(&self, claim: &Claim) -> Option<Timestamp> {
        self.repair_due(claim).or(claim.deleted_at)?.saturating_add(self.upkeep.repair_hold).ok()
    }

    fn repair_objection(&self, claim: &Claim, node: &Node, now: Timestamp) -> Option<String> {
        let pods = || self.pods_on(&node.name);
        let under_budget = |pod: &Pod| Some(format!("pod {} {}", pod.reference(), self.eviction_objection(pod)?));
        disrupt::annotated(claim, node, pods(), now)
            .or_else(|| pods().filter(|pod| pod.is_live_workload()).find_map(under_budget))
    }

    fn is_widely_unhealthy(&self, pool: &Pool, now: Timestamp) -> bool {
        let initialized = self.roster.headcounts().get(&pool.id).cloned().unwrap_or_default();
        let (mut nodes, mut unhealthy) = (initialized.initialized, initialized.unready);
        let own = self.unsettled_claims().filter(|claim| claim.pool.as_ref() == Some(&pool.id));
        for booting in own.filter(|claim| !claim.status.initialized.is_done()) {
            nodes += 1;
            // A node that is merely booting is no sign of trouble.
            unhealthy += u32::from(self.repair_due(booting).is_some_and(|due| due <= now));
        }
        !disrupt::may_repair(nodes, unhealthy)
    }

    /// `None` while the claim's node is healthy, or repair is off.
    fn repair_due(&self, claim: &Claim) -> Option<Timestamp> {
        self.unhealthy_since(claim)?.checked_add(self.upkeep.repair_after?).ok()
    }

    fn unhealthy_since(&self, claim: &Claim) -> Option<Timestamp> {
        let node = self.fleet.node_of(claim)?;
        if node.ready {
            let is_stuck = !claim.status.initialized.is_done() && !self.pods_on(&node.name).any(Pod::is_live_workload);
            claim.status.registered.done_at().filter(|_| is_stuck)
        } else {
            Some(node.ready_changed_at.map_or(node.created_at, |changed| changed.max(node.created_at)))
        }
    }
}
