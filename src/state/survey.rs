//! The disruption planner's view of one pool.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;

use super::{Cluster, Machine};
use crate::model::{DisruptionReason, HostId, Name, Pool, Price};
use crate::plan::disrupt::{self, Availability, Candidate, DisruptionInput};
use crate::steer::Fate;

impl Cluster {
    /// Whether a survey could lead to a move.
    pub fn may_disrupt(&self, pool: &Pool, now: Timestamp) -> bool {
        let mut own = self
            .claims()
            .filter(|claim| claim.pool.as_ref() == Some(&pool.id))
            .filter_map(|claim| self.machine(&claim.id));
        !pool.deleting
            && !self.moves.is_moving(&pool.id)
            && own.any(|machine| pool.disruption.consolidation.is_some() || self.outdated(&machine, now).is_some())
    }

    pub fn survey(&mut self, pool: &Arc<Pool>, now: Timestamp) -> DisruptionInput {
        let mut snapshot = self.snapshot(now);
        let machines: Vec<_> = self.claims().filter_map(|claim| self.machine(&claim.id)).collect();
        let host = |machine: &Machine| HostId::Claim(machine.claim.id.clone());

        let is_broken =
            |it: &Machine| it.claim.status.initialized.is_done() && it.node.as_ref().is_none_or(|node| !node.ready);
        let unfit: BTreeSet<_> =
            machines.iter().filter(|it| is_broken(it) || self.outdated(it, now).is_some()).map(host).collect();
        for host in &mut snapshot.hosts {
            host.open &= !unfit.contains(&host.id);
        }
        let is_reaped = |it: &&Machine| it.pool.as_ref().is_some_and(|pool| pool.empty_ttl.is_some());
        let idle = machines.iter().filter(is_reaped).filter(|it| !self.board.is_in_use(&host(it)));
        let mut workloads = HashMap::new();
        let own = machines.iter().filter(|machine| machine.claim.pool.as_ref() == Some(&pool.id));
        let is_in_flux = self.why_idle(pool, now).is_some() || self.is_in_flux(pool);
        let reasons = [DisruptionReason::Underutilized, DisruptionReason::Drifted, DisruptionReason::Unhealthy];
        DisruptionInput {
            members: own.filter_map(|machine| self.member(machine, &mut workloads, now)).collect(),
            allowed: reasons.into_iter().map(|reason| (reason, self.allowance(pool, reason, now))).collect(),
            idle: idle.filter_map(|it| Some((host(it), self.listed_price(it)?))).collect(),
            pool: pool.clone(),
            is_in_flux,
            why_irreplaceable: self.why_irreplaceable(pool, now),
            snapshot,
            now,
        }
    }

    fn member(
        &self,
        machine: &Machine,
        workloads: &mut HashMap<Name, Availability>,
        now: Timestamp,
    ) -> Option<Candidate> {
        let host = HostId::Claim(machine.claim.id.clone());
        let node = machine.node.clone().filter(|_| machine.claim.status.initialized.is_done())?;
        // A claim of Karpenter's whose instance has not been found could not be removed.
        (machine.claim.instance_id.is_some() || self.observes).then_some(())?;
        self.board.site(&host).filter(|site| site.open && site.fate == Fate::Stays)?;
        let pods = self.pods.on_node(&node.name).filter(|pod| pod.deleted_at.is_none());
        Some(Candidate {
            claim: machine.claim.clone(),
            price: self.listed_price(machine),
            pods: pods.map(|pod| self.resident(pod, workloads)).collect(),
            headroom: self.board.headroom_on(&host),
            awaited: self.board.is_awaited(&host),
            quiet_since: machine.quiet_since()?,
            outdated: self.outdated(machine, now),
            node,
        })
    }

    fn listed_price(&self, Machine { claim, pool, .. }: &Machine) -> Option<Price> {
        let catalog = self.pool_catalog(pool.as_ref()?)?;
        catalog.find(&claim.likely_offering()?).map(|(_, offering)| offering.price)
    }

    /// How many more of the pool's nodes its budgets let go now.
    pub(super) fn allowance(&self, pool: &Pool, reason: DisruptionReason, now: Timestamp) -> u32 {
        let (nodes, counted) = self.roster.headcounts().get(&pool.id).map_or((0, 0), |it| {
            (it.initialized, if reason == DisruptionReason::Unhealthy { it.repairing } else { it.disrupted })
        });
        disrupt::allowance(&pool.disruption.budgets, reason, nodes, counted, now)
    }

    /// Whether any of the pool's nodes boots or drains.
    pub(super) fn is_in_flux(&self, pool: &Pool) -> bool {
        let mut own = self.unsettled_claims().filter(|claim| claim.pool.as_ref() == Some(&pool.id));
        own.any(|claim| claim.deleted_at.is_some() || !claim.status.initialized.is_done())
    }
}
