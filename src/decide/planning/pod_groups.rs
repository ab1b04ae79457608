//! What a gang still needs, and what becomes of the nodes of a group that cannot have it.

use std::collections::{BTreeMap, BTreeSet};

use super::local_volumes;
use crate::decide::{Inputs, Pass, claim};
use crate::model::{HostId, Phase, Plan, PodGroup, PodSet, Role, Shape};
use crate::store::Store;

/// For the gangs among these pods: how many of their pods must have room. A pod that has succeeded needs none and will
/// not come again, so it lowers that number. It may be left from the last run of a CronJob, though, so it counts only if
/// the group is running, or its controller has pods among these.
pub(super) fn minimums(store: &Store, pending: &[PodSet]) -> BTreeMap<PodGroup, u32> {
    let (mut minimums, mut owners) = (BTreeMap::<_, u32>::new(), BTreeSet::new());
    let owner = |shape: &Shape| shape.owner.as_ref().map(|owner| owner.uid.clone());
    for PodSet { shape, .. } in pending {
        if let Some((group, stated)) = PodGroup::of(shape).zip(store.pod_groups.minimum(shape)) {
            minimums.entry(group).and_modify(|it| *it = stated.max(*it)).or_insert(stated);
            owners.insert(owner(shape));
        }
    }
    if minimums.is_empty() {
        return minimums;
    }
    let members = store.pods.all().filter_map(|pod| Some((PodGroup::of(&pod.shape)?, pod)));
    let members: Vec<_> = members.filter(|(group, _)| minimums.contains_key(group)).collect();
    let running: BTreeSet<_> = members.iter().filter(|(_, pod)| pod.phase == Phase::Running).map(|it| &it.0).collect();
    for (group, pod) in members.iter().filter(|(_, pod)| pod.phase == Phase::Succeeded) {
        if running.contains(group) || owners.contains(&owner(&pod.shape)) {
            minimums.entry(group.clone()).and_modify(|it| *it = it.saturating_sub(1));
        }
    }
    minimums
}

/// The groups for which the plan has found too little room. One that waits to see whether its first node brings a local
/// volume has not failed yet.
pub(super) fn failed(inputs: Inputs, plan: &Plan) -> BTreeSet<PodGroup> {
    let mut failed = plan.failed_groups.clone();
    for shape in plan.unplaced.iter().map(|it| &it.pods.shape) {
        if let Some(group) = PodGroup::of(shape).filter(|_| local_volumes::awaits_trial(inputs, shape)) {
            failed.remove(&group);
        }
    }
    failed
}

/// Removes the booting nodes that were launched for a group of pods, once the rest of the group turns out not to fit.
/// A node stays if a pod runs on it, or if pods of no such group count on it.
pub(super) fn give_back_nodes(pass: &mut Pass, failed: &BTreeSet<PodGroup>) {
    let unsettled = pass.store.totals.unsettled().take_while(|_| !failed.is_empty());
    for claim in unsettled.filter(|it| it.is_stored() && it.deleted_at.is_none() && !it.status.initialized.is_done()) {
        let Some(info) = pass.reservations.nodes.get(&HostId::Claim(claim.id.clone())) else { continue };
        let is_workload = |pods: &&PodSet| pods.shape.role == Role::Workload;
        let mut awaited = info.present_and_awaited().chain(info.headroom.iter()).filter(is_workload).peekable();
        if pass.store.pools.of(claim).is_some_and(|pool| pool.replicas.is_none())
            && !info.bound.staying.iter().any(|pods| is_workload(&pods))
            && awaited.peek().is_some()
            && awaited.all(|pods| PodGroup::of(&pods.shape).is_some_and(|group| failed.contains(&group)))
        {
            claim::remove_unwanted(pass, claim, "the rest of its pods' group cannot get a node");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use jiff::Timestamp;

    use super::*;
    use crate::model::{GroupKind, Pod, Scheduling, Spec, fixtures, keys};
    use crate::store::Event;

    #[test]
    fn only_the_succeeded_pods_of_the_same_run_lower_a_minimum() {
        let run = |number| {
            let mut spec = Spec { group_size: Some(4), ..fixtures::replica("train", number, 100, 100) };
            spec.labels.insert(keys::GROUP.into(), "train".into());
            Arc::new(Shape::new(spec))
        };
        let mut store = Store::default();
        for (name, number, phase) in [("a", 1, Phase::Succeeded), ("b", 2, Phase::Succeeded), ("c", 2, Phase::Failed)] {
            let pod = Pod { phase, scheduling: Scheduling::Finished, ..fixtures::pod(name, &run(number)) };
            store.apply(Event::Pod(pod), Timestamp::UNIX_EPOCH);
        }
        let needed = |store: &Store| Vec::from_iter(minimums(store, &[PodSet::one(&run(2))]).into_values());
        assert_eq!(needed(&store), [3]);
        store.apply(Event::Pod(Pod { phase: Phase::Running, ..fixtures::pod("d", &run(3)) }), Timestamp::UNIX_EPOCH);
        assert_eq!(needed(&store), [2]);
    }

    #[test]
    fn tenons_label_does_not_hide_the_minimum_of_a_pod_group() {
        let mut spec = fixtures::replica("train", 1, 100, 100);
        spec.labels.insert(keys::GROUP.into(), "ours".into());
        spec.pod_group = Some((GroupKind::Volcano, "theirs".into()));
        let mut store = Store::default();
        store.apply(Event::PodGroup("default/theirs".into(), GroupKind::Volcano, 5), Timestamp::UNIX_EPOCH);
        assert_eq!(Vec::from_iter(minimums(&store, &[PodSet::one(&Arc::new(Shape::new(spec)))]).into_values()), [5]);
    }
}
