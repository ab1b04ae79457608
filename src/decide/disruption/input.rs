//! The disruption planner's view of one pool.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;

use super::booked_room::BookedRoom;
use super::evictions::Workloads;
use super::{budgets, health, moved_pods};
use crate::decide::Inputs;
use crate::decide::planning::{costs, snapshot};
use crate::model::{DisruptionReason, HostId, Pool};
use crate::plan::disrupt::{Candidate, DisruptionInput};
use crate::reserve::ExpectedNode;
use crate::store::{ClaimWithNode, Store};

/// `None` if no move could come of searching the pool.
pub fn input(inputs: Inputs, pool: &Arc<Pool>) -> Option<DisruptionInput> {
    let Inputs { store, reservations, memory, now, .. } = inputs;
    let own = || store.fleet.claims_of(&pool.id).filter_map(|claim| store.claim_with_node(&claim.id));
    let may_go = |it| pool.disruption.consolidation.is_some() || health::outdated(inputs, &it).is_some();
    if pool.deleting || memory.moves.is_moving(&pool.id) || !own().any(may_go) {
        return None;
    }
    let all = store.fleet.claims().filter_map(|claim| store.claim_with_node(&claim.id)).collect_vec();
    let is_broken =
        |it: &ClaimWithNode| it.claim.status.initialized.is_done() && it.node.as_ref().is_none_or(|node| !node.ready);
    let unfit: BTreeSet<_> =
        all.iter().filter(|it| is_broken(it) || health::outdated(inputs, it).is_some()).map(host).collect();
    let mut snapshot = snapshot::snapshot(inputs);
    for host in &mut snapshot.hosts {
        host.open &= !unfit.contains(&host.id);
    }
    let goes_when_empty = |it: &&ClaimWithNode| it.pool.as_ref().is_some_and(|pool| pool.empty_ttl.is_some());
    let idle = all.iter().filter(goes_when_empty).filter(|it| !reservations.is_in_use(&host(it)));
    let reasons = [DisruptionReason::Underutilized, DisruptionReason::Drifted, DisruptionReason::Unhealthy];
    let mut workloads = Workloads::new(inputs);
    let expected = |it: &ClaimWithNode| reservations.nodes.get(&host(it)).map(|info| &info.node);
    let is_held = |it: &ClaimWithNode| it.claim.is_leaving() && expected(it).is_some_and(|node| !node.is_disrupting());
    let held_drains = own().filter(is_held).filter_map(|it| candidate(inputs, &it, &mut workloads)).collect();
    let staying = own().filter(|it| expected(it).is_some_and(ExpectedNode::stays));
    let candidates = staying.filter_map(|it| candidate(inputs, &it, &mut workloads));
    let why_futile = memory.repeats.why_pool_is_futile(inputs, pool, snapshot.unsteered.is_empty());
    let booked_room = BookedRoom::of(&snapshot);
    let candidates = candidates.map(|mut it| {
        it.why_futile = why_futile.clone().or(it.why_futile.take()).or_else(|| booked_room.objection(&it));
        it
    });
    let most_drifted = memory.moves.failed.most_drifted(pool, now);
    let most = |reason| if reason == DisruptionReason::Drifted { most_drifted } else { u32::MAX };
    Some(DisruptionInput {
        candidates: candidates.collect(),
        held_drains,
        allowed: reasons
            .into_iter()
            .map(|reason| (reason, budgets::allowance(inputs, pool, reason).min(most(reason))))
            .collect(),
        idle: idle.filter_map(|it| Some((host(it), costs::cost(inputs, &it.claim)?))).collect(),
        pool: pool.clone(),
        is_in_flux: snapshot::why_idle(inputs, pool).is_some() || is_in_flux(store, pool),
        why_irreplaceable: snapshot::why_irreplaceable(inputs, pool),
        outlook: memory.loads.outlook(&pool.id, now),
        snapshot,
        now,
    })
}

/// Whether any of the pool's nodes boots or drains.
pub(super) fn is_in_flux(store: &Store, pool: &Pool) -> bool {
    let mut own = store.totals.unsettled().filter(|claim| claim.pool.as_ref() == Some(&pool.id));
    own.any(|claim| claim.is_leaving() || !claim.status.initialized.is_done())
}

fn host(it: &ClaimWithNode) -> HostId {
    HostId::Claim(it.claim.id.clone())
}

fn candidate(inputs: Inputs, it: &ClaimWithNode, workloads: &mut Workloads) -> Option<Candidate> {
    let Inputs { config, store, reservations, .. } = inputs;
    let node = it.node.clone().filter(|_| it.claim.status.initialized.is_done())?;
    // A claim of Karpenter's whose instance has not been found could not be removed.
    let is_removable = it.claim.instance_id.is_some() || config.observes;
    let info = reservations.nodes.get(&host(it)).filter(|_| is_removable)?;
    let pods = store.pods.on_node(&node.name).filter(|pod| pod.deleted_at.is_none());
    Some(Candidate {
        claim: it.claim.clone(),
        price: store.price(&it.claim),
        extra_cost: costs::extra_cost(inputs, &it.claim),
        spread_premium: costs::spread_premium(&it.claim),
        pods: pods.map(|pod| workloads.judge(pod)).collect(),
        headroom: info.headroom.to_vec(),
        awaited: reservations.is_awaited(&host(it)) || store.pods.has_nominee(&node.name),
        quiet_since: health::quiet_since(it)?,
        outdated: health::outdated(inputs, it),
        why_futile: inputs
            .memory
            .repeats
            .why_node_is_futile(&it.claim.id, inputs.now)
            .or_else(|| moved_pods::objection(inputs, it.claim.pool.as_ref()?, &node)),
        node,
    })
}
