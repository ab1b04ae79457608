//! Hands the pods of the draft's new nodes to the packer, and takes its answer only if the rules agree.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::context::Context;
use super::draft::{Draft, NewNode, ResolvedShape};
use super::offers::min_values;
use crate::model::{Objective, Price};
use crate::plan::WorkLimit;
use crate::plan::ledger::Ledger;
use crate::plan::pack::spread::NO_ZONE;
use crate::plan::pack::{self, Bin, BinType, Item, Problem};

/// What one of the packer's items stands for: a pod, or pods that affinity binds to one node.
pub type PodBundle = Vec<(Rc<ResolvedShape>, u32)>;

/// Pods of the draft as the packer sees them.
pub struct Packing {
    pub problem: Problem,
    /// What each item stands for.
    pub bundles: Vec<PodBundle>,
}

/// Whether affinity binds these pods to one another or to their node.
pub fn is_bound(bundle: &PodBundle) -> bool {
    bundle.iter().any(|(resolved, _)| resolved.has_hostname_affinity)
}

pub fn repack(draft: &mut Draft, work_limit: &mut WorkLimit) {
    if !draft.nodes.is_empty() {
        let (packing, bins) = Packing::of_new_nodes(draft);
        let bins = pack::improve(&packing.problem, bins, draft.ledger.clone(), work_limit);
        packing.adopt(draft, &bins);
    }
}

/// For a draft that was made as if there were no limits. Returns whether it is within them now.
pub fn within_limits(draft: &mut Draft, work_limit: WorkLimit) -> bool {
    let (packing, bins) = Packing::of_new_nodes(draft);
    let bins = pack::within_limits(&packing.problem, &bins, draft.context.offers.ledger.clone(), work_limit);
    bins.is_some_and(|bins| packing.adopt(draft, &bins))
}

impl Packing {
    /// The pods on the draft's new nodes, and those nodes as bins.
    pub fn of_new_nodes(draft: &Draft) -> (Self, Vec<Bin>) {
        let offers = draft.context.offers.all.iter().zip(min_values::packable_rooms(draft));
        let bin_types = offers.map(|(it, room)| BinType {
            weight: Objective::weight(it.cost),
            // Machines without a price must not be wasted either.
            cost: it.cost.max(Price(1)),
            zone: NO_ZONE,
            pool: it.pool,
            room,
            charges: it.charges.clone(),
        });
        Self::new(draft.context, bin_types.collect(), draft.nodes.iter().map(|node| (node.offer, &node.pods)))
    }

    /// Each of `nodes` is a bin type with the pods in it.
    pub fn new<'p>(
        context: &Context,
        bin_types: Vec<BinType>,
        nodes: impl Iterator<Item = (usize, &'p PodBundle)>,
    ) -> (Self, Vec<Bin>) {
        let (mut ids, mut bundles) = (BTreeMap::new(), Vec::new());
        let mut id = |bundle: PodBundle| {
            *ids.entry(bundle).or_insert_with_key(|bundle| {
                bundles.push(bundle.clone());
                bundles.len() - 1
            })
        };
        let to_bin = |(bin_type, pods): (usize, &PodBundle)| {
            let has_followers = pods.iter().any(|(resolved, _)| resolved.has_hostname_affinity);
            let (mut bin, mut bound) = (Bin::empty(bin_type), PodBundle::new());
            for (resolved, count) in pods {
                // One pod of a shape is enough for those that want it to stay with.
                let is_wanted = has_followers && context.pending[resolved.pending].pod_data.is_wanted_on_node;
                let staying = if resolved.has_hostname_affinity { *count } else { is_wanted.into() };
                bound.extend((staying > 0).then(|| (resolved.clone(), staying)));
                if *count > staying {
                    bin.add(id(vec![(resolved.clone(), 1)]), count - staying);
                }
            }
            if !bound.is_empty() {
                bin.add(id(bound), 1);
            }
            bin
        };
        let bins: Vec<_> = nodes.map(to_bin).collect();
        let mut items: Vec<_> = bundles.iter().map(|bundle| item(context, bundle)).collect();
        bins.iter().flat_map(|bin| &bin.contents).for_each(|(item, count)| items[*item].count += count);
        (Self { problem: Problem { bin_types, items }, bundles }, bins)
    }

    pub fn pods_in<'s>(&'s self, bin: &'s Bin) -> impl Iterator<Item = (&'s Rc<ResolvedShape>, u32)> {
        let bundles = bin.contents.iter().map(|(item, copies)| (&self.bundles[*item], copies));
        bundles.flat_map(|(bundle, copies)| bundle.iter().map(move |(resolved, each)| (resolved, each * copies)))
    }

    /// Makes these bins the draft's new nodes, unless they miss a pool's `minValues`. Returns whether it did.
    pub fn adopt(&self, draft: &mut Draft, bins: &[Bin]) -> bool {
        let checked = self.check(draft, bins);
        debug_assert!(checked.is_some(), "the packer broke a rule");
        let meets_min_values =
            |it: &NewNode| draft.context.offers.unmet_min_values(it.offer, it.offers.ones(), &it.load).is_none();
        let checked = checked.filter(|(nodes, _)| nodes.iter().all(meets_min_values));
        checked.map(|(nodes, ledger)| draft.set_nodes(nodes, ledger)).is_some()
    }

    /// Builds new nodes from the packer's bins. Returns `None` if they break a rule or a limit, or lose or add a pod.
    fn check(&self, draft: &Draft, bins: &[Bin]) -> Option<(Vec<NewNode>, Ledger)> {
        let Context { offers, pending, .. } = draft.context;
        let (mut ledger, mut unpacked) = (offers.ledger.clone(), vec![0; pending.len()]);
        for (resolved, count) in draft.nodes.iter().flat_map(|node| &node.pods) {
            unpacked[resolved.pending] += count;
        }
        let mut nodes = Vec::new();
        for bin in bins {
            let (offer, mut node) = (&offers[bin.bin_type], NewNode::new(bin.bin_type, offers));
            for (resolved, count) in self.pods_in(bin) {
                (node.occupancy.room_for(&resolved.node_counts, count) == count).then_some(())?;
                unpacked[resolved.pending] = unpacked[resolved.pending].checked_sub(count)?;
                node.add(resolved, &pending[resolved.pending].pod_data.size, count);
            }
            (node.offers.contains(bin.bin_type) && node.load.fits_in(&offer.room) && ledger.affords(&offer.charges))
                .then_some(())?;
            ledger.pay(&offer.charges);
            nodes.push(node);
        }
        unpacked.iter().all(|count| *count == 0).then_some((nodes, ledger))
    }
}

fn item(context: &Context, bundle: &PodBundle) -> Item {
    let (first, _) = &bundle[0];
    let size = context.pending[first.pending].pod_data.size.zeroed();
    let mut item =
        Item { size, count: 0, bin_types: first.places.clone(), node_counts: Default::default(), group: None };
    for (resolved, count) in bundle {
        item.size.add(&context.pending[resolved.pending].pod_data.size, (*count).into());
        item.node_counts.add(&resolved.node_counts, *count);
        if !Rc::ptr_eq(&resolved.places, &item.bin_types) && resolved.places != item.bin_types {
            Rc::make_mut(&mut item.bin_types).intersect_with(&resolved.places);
        }
    }
    item
}
