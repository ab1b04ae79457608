//! Hands the pods of the draft's new nodes to the packer, and takes its answer only if the rules agree.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::context::Context;
use super::draft::{Draft, NewNode, ResolvedShape};
use super::offers::min_values;
use crate::model::WorkloadId;
use crate::plan::WorkLimit;
use crate::plan::ledger::Ledger;
use crate::plan::pack::{self, Bin, BinType, Item, Problem, ReplicaGroup};

/// What one of the packer's items stands for: a pod, or pods that affinity binds to one node.
type PodBundle = Vec<(Rc<ResolvedShape>, u32)>;

pub fn repack(draft: &mut Draft, work_limit: &mut WorkLimit) {
    let (bundles, bins) = bundles(draft);
    let offers = draft.context.offers.all.iter().zip(min_values::packable_rooms(draft));
    // Every node costs something, so that of two plans at one price the one with fewer nodes wins.
    let bin_types = offers.map(|(it, room)| BinType { cost: it.price().0 + 1, room, charges: it.charges.clone() });
    let groups = workloads_only_on_new_nodes(draft);
    let mut items: Vec<_> = bundles.iter().map(|bundle| item(draft.context, bundle, &groups)).collect();
    bins.iter().flat_map(|bin| &bin.contents).for_each(|(item, count)| items[*item].count += count);

    let bins =
        pack::improve(&Problem { bin_types: bin_types.collect(), items }, bins, draft.ledger.clone(), work_limit);
    let checked = check(draft, &bundles, &bins);
    debug_assert!(checked.is_some(), "the packer broke a rule");
    let meets_min_values =
        |it: &NewNode| draft.context.offers.unmet_min_values(it.offer, it.offers.ones(), &it.load).is_none();
    if let Some((nodes, ledger)) = checked.filter(|(nodes, _)| nodes.iter().all(meets_min_values)) {
        (draft.nodes, draft.ledger) = (nodes, ledger);
    }
}

/// The distinct pod bundles, and the draft's new nodes as bins that hold them.
fn bundles(draft: &Draft) -> (Vec<PodBundle>, Vec<Bin>) {
    let (mut ids, mut bundles) = (BTreeMap::new(), Vec::new());
    let mut id = |bundle: PodBundle| {
        *ids.entry(bundle).or_insert_with_key(|bundle| {
            bundles.push(bundle.clone());
            bundles.len() - 1
        })
    };
    let to_bin = |node: &NewNode| {
        let has_hostname_affinity = |(resolved, _): &(Rc<ResolvedShape>, u32)| {
            draft.context.pending[resolved.pending].pod_data.has_hostname_affinity
        };
        let (bound, free): (PodBundle, PodBundle) = node.pods.iter().cloned().partition(has_hostname_affinity);
        let mut bin = Bin::empty(node.offer);
        free.into_iter().for_each(|(resolved, count)| bin.add(id(vec![(resolved, 1)]), count));
        if !bound.is_empty() {
            bin.add(id(bound), 1);
        }
        bin
    };
    let bins = draft.nodes.iter().map(to_bin).collect();
    (bundles, bins)
}

fn item(context: &Context, bundle: &PodBundle, groups: &BTreeMap<WorkloadId, ReplicaGroup>) -> Item {
    let (first, _) = &bundle[0];
    let pod_data = &context.pending[first.pending].pod_data;
    let mut item = Item {
        size: pod_data.size.zeroed(),
        count: 0,
        bin_types: first.offers.clone(),
        node_counts: Default::default(),
        replica_group: groups.get(&WorkloadId::of(pod_data.shape)).copied().filter(|_| !pod_data.has_hostname_affinity),
    };
    for (resolved, count) in bundle {
        item.size.add(&context.pending[resolved.pending].pod_data.size, (*count).into());
        item.node_counts.add(&resolved.node_counts, *count);
        if resolved.offers != item.bin_types {
            Rc::make_mut(&mut item.bin_types).intersect_with(&resolved.offers);
        }
    }
    item
}

/// The workloads that have several replicas, all on new nodes. One of those nodes could take such a workload down.
fn workloads_only_on_new_nodes<'a>(draft: &Draft<'a>) -> BTreeMap<WorkloadId<'a>, ReplicaGroup> {
    let context = draft.context;
    let workload = |pending: usize| WorkloadId::of(context.pending[pending].pod_data.shape);
    let mut replicas = BTreeMap::<_, u32>::new();
    for (pending, waiting) in draft.waiting.iter().enumerate() {
        *replicas.entry(workload(pending)).or_default() += context.pending[pending].pods.count - waiting;
    }
    let running = context.snapshot.hosts.iter().filter(|host| host.open).flat_map(|host| &host.pods);
    let placed =
        draft.existing_nodes.iter().flat_map(|existing| existing.pods.keys()).map(|pending| workload(*pending));
    for elsewhere in running.map(|pods| WorkloadId::of(&pods.shape)).chain(placed) {
        replicas.remove(&elsewhere);
    }
    let several = replicas.into_iter().filter(|(_, replicas)| *replicas > 1).zip(context.topology.unused_group_id()..);
    several.map(|((workload, size), topology_group)| (workload, ReplicaGroup { topology_group, size })).collect()
}

/// Builds new nodes from the packer's bins. Returns `None` if they break a rule or a limit, or lose or add a pod.
fn check(draft: &Draft, bundles: &[PodBundle], bins: &[Bin]) -> Option<(Vec<NewNode>, Ledger)> {
    let Context { offers, pending, .. } = draft.context;
    let mut ledger = offers.ledger.clone();
    let mut unpacked: Vec<_> =
        pending.iter().zip(&draft.waiting).map(|(it, waiting)| it.pods.count - waiting).collect();
    draft
        .existing_nodes
        .iter()
        .flat_map(|existing| &existing.pods)
        .for_each(|(pending, count)| unpacked[*pending] -= count);

    let mut nodes = Vec::new();
    for bin in bins {
        let (offer, mut node) = (&offers[bin.bin_type], NewNode::new(bin.bin_type, offers));
        for (bundle, copies) in &bin.contents {
            for (resolved, each) in &bundles[*bundle] {
                let count = each * copies;
                (node.occupancy.room_for(&resolved.node_counts, count) == count).then_some(())?;
                unpacked[resolved.pending] = unpacked[resolved.pending].checked_sub(count)?;
                node.add(resolved, &pending[resolved.pending].pod_data.size, count);
            }
        }
        (node.offers.contains(bin.bin_type) && node.load.fits_in(&offer.room) && ledger.affords(&offer.charges))
            .then_some(())?;
        ledger.pay(&offer.charges);
        nodes.push(node);
    }
    unpacked.iter().all(|count| *count == 0).then_some((nodes, ledger))
}
