//! What a gang still needs, and what becomes of the nodes of a group that cannot have it.

use std::collections::{BTreeMap, BTreeSet};

use crate::decide::{Inputs, Pass};
use crate::model::{HostId, Phase, PodGroup, PodSet, Role, Shape, Unplaced};
use crate::store::Store;

/// For the gangs among these pods: how many of their pods must have room. A pod that has succeeded needs none and will
/// not come again, so it lowers that number, unless it is of another controller, such as the last run of a CronJob.
pub(super) fn minimums<'a>(store: &Store, pods: impl IntoIterator<Item = &'a PodSet>) -> BTreeMap<PodGroup, u32> {
    let (mut minimums, mut owners) = (BTreeMap::<_, u32>::new(), BTreeSet::new());
    let owner = |shape: &Shape| shape.owner.as_ref().map(|owner| owner.uid.clone());
    for PodSet { shape, .. } in pods {
        if let Some((group, stated)) = PodGroup::of(shape).zip(store.pod_groups.minimum(shape)) {
            minimums.entry(group).and_modify(|it| *it = stated.max(*it)).or_insert(stated);
            owners.insert(owner(shape));
        }
    }
    if !minimums.is_empty() {
        let succeeded =
            store.pods.all().filter(|it| it.phase == Phase::Succeeded && owners.contains(&owner(&it.shape)));
        for group in succeeded.filter_map(|pod| PodGroup::of(&pod.shape)) {
            minimums.entry(group).and_modify(|it| *it = it.saturating_sub(1));
        }
    }
    minimums
}

/// Removes the booting nodes that were launched for a group of pods, once the rest of the group turns out not to fit.
/// A node stays if a pod runs on it, or if pods of no such group count on it.
pub(super) fn give_back_nodes_of_failed_groups(pass: &mut Pass, unplaced: &[Unplaced]) {
    let failed = failed_groups(pass.inputs(), unplaced);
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
            pass.independently(|pass| pass.remove(claim, "the rest of its pods' group cannot get a node"));
        }
    }
}

/// The groups that cannot do without these pods.
fn failed_groups(Inputs { store, reservations, .. }: Inputs, unplaced: &[Unplaced]) -> BTreeSet<PodGroup> {
    let minimums = minimums(store, unplaced.iter().map(|it| &it.pods));
    let mut with_room: BTreeMap<_, _> =
        unplaced.iter().filter_map(|it| Some((PodGroup::of(&it.pods.shape)?, 0))).collect();
    for pods in reservations.nodes.hosts().take_while(|_| !minimums.is_empty()).flat_map(|host| host.pods) {
        if let Some(count) = PodGroup::of(&pods.shape).and_then(|group| with_room.get_mut(&group)) {
            *count += pods.count;
        }
    }
    with_room.retain(|group, count| group.falls_short(minimums.get(group).copied(), *count));
    with_room.into_keys().collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use jiff::Timestamp;

    use super::*;
    use crate::model::{Pod, Scheduling, Spec, fixtures, keys};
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
        assert_eq!(Vec::from_iter(minimums(&store, &[PodSet::one(&run(2))]).into_values()), [3]);
    }
}
