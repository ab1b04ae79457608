//! What is wrong with a node: drift, age, unreadiness, or having been launched for nothing.

use std::collections::{BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};

use super::{Cluster, Machine};
use crate::api;
use crate::model::{Claim, ClaimId, ClaimStatus, HostId, Name, Node, Pod, ShapeKey, Taint};
use crate::plan::disrupt::{self, Cause, Pace};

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

pub enum Repair {
    Healthy,
    Due(Timestamp),
    /// It is due, but too much of its pool is unhealthy.
    Withheld,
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

    /// When it expires in the way that asks nobody. A pool that cannot be read may have ruled that out.
    pub fn forced_expiry(&self, Machine { claim, pool, .. }: &Machine) -> Option<Timestamp> {
        let is_ruled_out = pool.as_ref().is_some_and(|pool| pool.disruption.expires_gracefully)
            || claim.pool.as_ref().is_some_and(|id| self.invalid_pools.contains_key(id));
        claim.created_at.checked_add(claim.template.retirement.expire_after.filter(|_| !is_ruled_out)?).ok()
    }

    pub(super) fn outdated(&self, machine: &Machine, now: Timestamp) -> Option<Cause> {
        if machine.replaced_at().is_some_and(|at| at <= now) {
            Some(Cause::Expired)
        } else {
            self.drift(machine, now).map(|_| Cause::Drifted)
        }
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

    pub fn repair(&self, machine: &Machine, now: Timestamp) -> Repair {
        let due = |claim: &Claim| {
            let since = self.unhealthy_since(claim, self.fleet.node_of(claim)?)?;
            since.checked_add(self.upkeep.repair_after?).ok()
        };
        let Some(at) = due(&machine.claim).filter(|_| machine.pool.is_some()) else { return Repair::Healthy };
        let siblings = || self.claims().filter(|claim| claim.pool == machine.claim.pool);
        // A node that is merely booting is no sign of trouble.
        let unhealthy =
            siblings().filter(|claim| due(claim).is_some_and(|at| at <= now || claim.status.initialized.is_done()));
        if at > now || disrupt::may_repair(siblings().count() as u32, unhealthy.count() as u32) {
            Repair::Due(at)
        } else {
            Repair::Withheld
        }
    }

    fn unhealthy_since(&self, claim: &Claim, node: &Node) -> Option<Timestamp> {
        if !node.ready {
            return Some(node.ready_changed_at.map_or(node.created_at, |changed| changed.max(node.created_at)));
        }
        let is_stuck = !claim.status.initialized.is_done() && !self.pods_on(&node.name).any(Pod::is_live_workload);
        claim.status.registered.done_at().filter(|_| is_stuck)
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
    /// When it expires in the way that launches a replacement first.
    pub fn replaced_at(&self) -> Option<Timestamp> {
        let terms = &self.pool.as_ref()?.disruption;
        let graceful = self.claim.template.retirement.expire_after.filter(|_| terms.expires_gracefully);
        self.claim.created_at.checked_add(terms.replace_after.or(graceful)?).ok()
    }

    /// Only a drain that Tenon chose can take its time, and only if the node need not go to make way.
    pub fn pace(&self) -> Pace {
        let Some((since, chosen)) = self.claim.deleted_at.zip(self.claim.status.disrupted.as_ref()) else {
            return Pace::Prompt;
        };
        if chosen.reason == Cause::Underutilized.as_str() {
            Pace::Consolidating
        } else if self.pool.as_ref().is_some_and(|pool| pool.disruption.terminates_first) {
            Pace::Prompt
        } else {
            let wait = self.claim.template.retirement.grace_period.unwrap_or(RUN_ONCE_DRAIN_WAIT);
            Pace::Replacing { spares_run_once_pods_until: since.checked_add(wait).unwrap_or(Timestamp::MAX) }
        }
    }

    /// Since when no workload pod has come or gone.
    pub fn quiet_since(&self) -> Option<Timestamp> {
        let status = &self.claim.status;
        status.initialized.done_at().max(status.last_pod_event).max(self.pods_changed_at)
    }
}
