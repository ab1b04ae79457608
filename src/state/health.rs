//! What is wrong with a node: drift, age, or having been launched for nothing.

use std::collections::{BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};

use super::{Cluster, Machine, Repair};
use crate::api;
use crate::model::{ClaimId, ClaimStatus, HostId, Name, ShapeKey, Taint};
use crate::plan::disrupt::{Cause, Pace};

/// A new type may be missing from a catalog that is only behind.
const UNLISTED_AFTER: SignedDuration = SignedDuration::from_hours(1);
/// How long a drain without a deadline waits for run-once pods. The node is closed by then, so no new ones come.
const RUN_ONCE_DRAIN_WAIT: SignedDuration = SignedDuration::from_hours(1);
/// A node that has worked for longer was not launched for the pods that now fail to come.
const NEW_FOR: SignedDuration = SignedDuration::from_mins(10);

/// The operator's say in disruption.
#[derive(Clone, Copy, Debug, Default)]
pub struct Upkeep {
    /// Whether drifted nodes are replaced also in pools whose API leaves that off.
    pub replaces_all_drifted: bool,
    /// How long a node may be unhealthy. `None` leaves it.
    pub repair_after: Option<SignedDuration>,
    /// How much longer PodDisruptionBudgets and annotations can keep such a node.
    pub repair_hold: SignedDuration,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Health {
    /// For the claims that the provider has reported on.
    provider_drift: HashMap<ClaimId, Option<Name>>,
    futile: HashMap<ClaimId, Futility>,
}

impl Health {
    pub fn forget(&mut self, id: &ClaimId) {
        self.provider_drift.remove(id);
        self.futile.remove(id);
    }
}

/// Why the pods that a node was launched for never came.
#[derive(Clone, Debug)]
pub enum Futility {
    /// The pool's next node would probably be no better.
    Node(String),
    /// The node works, so the scheduler objects to these pods for a reason that the planner does not know.
    Pods(BTreeSet<ShapeKey>),
}

impl Cluster {
    pub fn set_provider_drift(&mut self, id: &ClaimId, reason: Option<Name>) {
        if self.fleet.claims.contains_key(id)
            && self.health.provider_drift.insert(id.clone(), reason.clone()) != Some(reason)
        {
            self.touch(HostId::Claim(id.clone()));
        }
    }

    /// The reason of the claim's drift condition. A pool's policy covers only the claims that it owns.
    pub fn drift(&self, Machine { claim, pool, .. }: &Machine, now: Timestamp) -> Option<Name> {
        let pool = pool.as_ref().filter(|pool| pool.disruption.replaces_drifted || self.upkeep.replaces_all_drifted)?;
        let catalog = self.catalog(&pool.template.settings).filter(|catalog| !catalog.types.is_empty());
        let is_unlisted = now.duration_since(claim.created_at) > UNLISTED_AFTER
            && catalog
                .zip(claim.offering())
                .is_some_and(|(catalog, launched)| catalog.types.iter().all(|it| it.name != launched.instance_type));
        api::claim::drift(claim, pool)
            .map(Name::from)
            .or_else(|| is_unlisted.then(|| "InstanceTypeNotFound".into()))
            .or_else(|| self.health.provider_drift.get(&claim.id)?.clone())
    }

    /// Why the node is to be replaced whatever that costs, if it is initialized.
    pub(super) fn outdated(&self, machine: &Machine, now: Timestamp) -> Option<Cause> {
        let has_passed = |at: Option<Timestamp>| at.is_some_and(|at| at <= now);
        let cause = if self.repair(machine, now) == Repair::Due {
            return Some(Cause::Unhealthy);
        } else if machine.pool.is_some() && has_passed(machine.forced_expiry()) {
            Cause::ExpiredByForce
        } else if has_passed(machine.graceful_expiry()) {
            Cause::Expired
        } else {
            self.drift(machine, now).map(|_| Cause::Drifted)?
        };
        self.why_kept_unhealthy(machine, now).is_none().then_some(cause)
    }

    /// By the findings on their claims.
    pub(super) fn eligible_nodes(&self) -> [(Cause, usize); 4] {
        let count = |is_eligible: fn(&ClaimStatus) -> bool| {
            self.claims().filter(|claim| claim.deleted_at.is_none() && is_eligible(&claim.status)).count()
        };
        [
            (Cause::Empty, count(|it| it.empty_since.is_some())),
            (Cause::Underutilized, count(|it| it.consolidatable.is_some() && it.empty_since.is_none())),
            (Cause::Drifted, count(|it| it.drifted.is_some())),
            (Cause::Expired, count(|it| it.expired.is_some())),
        ]
    }

    /// The slots on this host expired. If it is new and no pod ever came, its launch was futile.
    pub fn note_unused(&mut self, host: &HostId, now: Timestamp) {
        let HostId::Claim(id) = host else { return };
        let Some(Machine { claim, pool: Some(_), pods_changed_at: None, .. }) = self.machine(id) else { return };
        let is_new = claim.status.initialized.done_at().is_none_or(|at| now.duration_since(at) < NEW_FOR);
        let Some(site) = self.board.site(host).filter(|_| is_new && !self.board.is_in_use(host)) else { return };
        let listed = self.claim_catalog(&claim).zip(claim.offering()).and_then(|(catalog, id)| catalog.find(&id));
        let is_expected = |taint: &Taint| {
            claim.template.taints.contains(taint) || listed.is_some_and(|(_, offering)| offering.taints.contains(taint))
        };
        let why = match site.taints.iter().find(|taint| !is_expected(taint)) {
            Some(taint) => Futility::Node(format!("its node kept taint {taint}, which the pool does not declare")),
            None if !claim.status.initialized.is_done() => Futility::Node("its node never initialized".to_owned()),
            None => Futility::Pods(self.board.host(host).map(|host| host.barred).unwrap_or_default()),
        };
        self.health.futile.insert(id.clone(), why);
    }

    /// The finding may be old, if this replica did not lead at the time.
    pub fn take_futility(&mut self, id: &ClaimId) -> Option<Futility> {
        self.health.futile.remove(id).filter(|_| !self.board.is_in_use(&HostId::Claim(id.clone())))
    }
}

impl Machine {
    /// When it expires in the way that neither budgets nor pods can object to.
    pub fn forced_expiry(&self) -> Option<Timestamp> {
        let is_graceful = self.pool.as_ref().is_some_and(|pool| pool.disruption.expires_gracefully);
        self.claim.created_at.checked_add(self.claim.template.termination.expire_after.filter(|_| !is_graceful)?).ok()
    }

    /// When it expires in either way.
    pub fn expiry(&self) -> Option<Timestamp> {
        self.forced_expiry().into_iter().chain(self.graceful_expiry()).min()
    }

    /// When it expires in the way that is guarded as drift is.
    fn graceful_expiry(&self) -> Option<Timestamp> {
        let terms = &self.pool.as_ref()?.disruption;
        let graceful = self.claim.template.termination.expire_after.filter(|_| terms.expires_gracefully);
        self.claim.created_at.checked_add(terms.replace_after.or(graceful)?).ok()
    }

    /// Only a drain that Tenon chose can take its time, and only if the node need not go to make way.
    pub fn pace(&self) -> Pace {
        let Some(since) = self.claim.deleted_at.filter(|_| self.claim.status.disrupted.is_some()) else {
            return Pace::Prompt;
        };
        if Cause::Underutilized.has_chosen(&self.claim) {
            Pace::Consolidating
        } else if self.is_repairing_dead_node()
            || self.pool.as_ref().is_some_and(|pool| pool.disruption.terminates_first)
        {
            Pace::Prompt
        } else {
            let wait = self.claim.template.termination.grace_period.unwrap_or(RUN_ONCE_DRAIN_WAIT);
            Pace::Replacing { spares_run_once_pods_until: since.checked_add(wait).unwrap_or(Timestamp::MAX) }
        }
    }

    /// Whether repair has chosen the node, and the node is still not Ready.
    pub fn is_repairing_dead_node(&self) -> bool {
        Cause::Unhealthy.has_chosen(&self.claim) && self.node.as_ref().is_some_and(|node| !node.ready)
    }

    /// Since when no workload pod has come or gone.
    pub fn quiet_since(&self) -> Option<Timestamp> {
        let status = &self.claim.status;
        status.initialized.done_at().max(status.last_pod_event).max(self.pods_changed_at)
    }
}
