//! A pod that other pending pods must be near decides where they can go. So it goes where they can follow it: to a zone
//! that their volumes are in, or to a node that holds them too.

use std::collections::BTreeSet;
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use itertools::Itertools;

use super::buckets::{DomainBucket, DomainBuckets, Places};
use crate::plan::provision::draft::Draft;
use crate::rules::{Amounts, NodeCounts, Occupancy, TopologyGroupId};

/// No node holds more pods than this, so no more shapes can follow one pod to its node. It bounds the recursion too.
const MOST_FOLLOWERS: usize = 256;

/// The shapes that wait for the next pod of another shape.
pub struct Followers {
    pub pending: Vec<usize>,
    /// What those that must share the pod's node need, with their own followers.
    size: Amounts,
    /// Their rules among the pods of one node.
    node_counts: Vec<NodeCounts>,
}

impl Followers {
    /// Narrows the pod's buckets to the places that its followers can use. `None` if no pod waits for it.
    pub fn make_room<'a>(draft: &Draft<'a>, pending: usize, own: &mut DomainBuckets<'a>) -> Option<Self> {
        Some(Self::gather(draft, pending, own, &mut BTreeSet::new())).filter(|it| !it.pending.is_empty())
    }

    /// What a pod of this size needs together with so many quarters of the followers that share its node.
    pub fn size_with(&self, own: &Amounts, quarters: i64) -> Amounts {
        own.iter()
            .zip(self.size.iter())
            .map(|(own, theirs)| own.saturating_add(theirs / 4 * quarters + theirs % 4))
            .collect()
    }

    /// Whether the rules among pods let each of them onto a node with these counts.
    pub fn may_join(&self, occupancy: &Occupancy) -> bool {
        self.node_counts.iter().all(|node_counts| occupancy.room_for(node_counts, 1) > 0)
    }

    /// `seen` has the shapes for which room is made already.
    fn gather<'a>(draft: &Draft<'a>, pending: usize, own: &mut DomainBuckets<'a>, seen: &mut BTreeSet<usize>) -> Self {
        let pod_data = &draft.context.pending[pending].pod_data;
        let waiting = |follower: usize| draft.waiting[follower] - u32::from(follower == pending);
        // Once some of a group's pods have a place, only a follower that could not go there needs another.
        let needs_pod = |group, follower: usize| {
            waiting(follower) > 0 && (draft.topology_counts.count(group, None) == 0 || draft.was_left_over[follower])
        };
        let waits = pod_data.wanted_in.iter().flat_map(|group| {
            draft
                .context
                .wanting
                .get(group)
                .into_iter()
                .flatten()
                .copied()
                .filter(move |follower| needs_pod(*group, *follower))
        });
        let direct = waits.filter(|follower| seen.len() < MOST_FOLLOWERS && seen.insert(*follower)).collect_vec();
        seen.insert(pending);

        let mut followers = Self { pending: Vec::new(), size: pod_data.size.zeroed(), node_counts: Vec::new() };
        for follower in direct {
            let mut theirs = DomainBuckets::new(draft, follower, &[]);
            let indirect = Self::gather(draft, follower, &mut theirs, seen);
            let groups =
                theirs.pod_filter.required_affinities().filter(|(group, _)| pod_data.wanted_in.contains(group));
            let (mut is_waiting, mut shares_node) = (false, false);
            for (group, position) in groups {
                let can_follow = match position {
                    Some(position) => narrow_to_domains(draft, own, &theirs, group, position),
                    None => narrow_to_nodes(own, &theirs),
                };
                is_waiting |= can_follow;
                shares_node |= can_follow && position.is_none();
            }
            followers.pending.extend(is_waiting.then_some(follower));
            if shares_node {
                let their_data = &draft.context.pending[follower].pod_data;
                // Pods that want one another all go to one node. Others are dealt out to the pods that they want.
                let wants_own_kind = their_data.wants.iter().any(|group| their_data.wanted_in.contains(group));
                let share = waiting(follower).div_ceil(if wants_own_kind { 1 } else { draft.waiting[pending] });
                let count = Occupancy::default().room_for(&theirs.pod_filter.node_counts, share);
                followers.size.add(&their_data.size, count.into());
                followers.size.add(&indirect.size, 1);
                followers.node_counts.push(theirs.pod_filter.node_counts);
            }
        }
        followers
    }
}

/// Keeps the buckets in the domains that the follower can use, unless it has a pod to be near in one of them already.
fn narrow_to_domains<'a>(
    Draft { topology_counts: counts, .. }: &Draft<'a>,
    own: &mut DomainBuckets<'a>,
    theirs: &DomainBuckets<'a>,
    group: TopologyGroupId,
    their_position: usize,
) -> bool {
    let other_rules = theirs.pod_filter.clone().without_required_affinity();
    let minimums = counts.global_minimums(&other_rules, &theirs.launchable_domains);
    let open =
        theirs.buckets.iter().filter(|it| counts.violated_constraint(&other_rules, &it.domains, &minimums).is_none());
    let usable: BTreeSet<_> = open.filter_map(|bucket| bucket.domains[their_position]).collect();
    let Some(position) = own.pod_filter.position_of(group) else { return false };
    let suits = |bucket: &DomainBucket| bucket.domains[position].is_some_and(|domain| usable.contains(domain));
    let is_served = usable.iter().any(|domain| counts.count(group, Some(domain)) > 0);
    let can_follow = !is_served && own.buckets.iter().any(suits);
    own.buckets.retain(|bucket| !can_follow || suits(bucket));
    can_follow
}

/// Keeps the existing nodes and the offers that the follower can use, if there are any.
fn narrow_to_nodes<'a>(own: &mut DomainBuckets<'a>, theirs: &DomainBuckets<'a>) -> bool {
    let (mut hosts, mut offers) = (BTreeSet::new(), FixedBitSet::new());
    for bucket in &theirs.buckets {
        match &bucket.places {
            Places::Hosts(existing_nodes) => hosts.extend(existing_nodes.iter().copied()),
            Places::NewNodes { .. } => offers.union_with(&bucket.resolved.places),
        }
    }
    let narrowed = own.buckets.iter().cloned().filter_map(|mut bucket| {
        let is_left = match &mut bucket.places {
            Places::Hosts(existing_nodes) => {
                existing_nodes.retain(|existing| hosts.contains(existing));
                !existing_nodes.is_empty()
            }
            Places::NewNodes { .. } => {
                Rc::make_mut(&mut Rc::make_mut(&mut bucket.resolved).places).intersect_with(&offers);
                !bucket.resolved.places.is_clear()
            }
        };
        is_left.then_some(bucket)
    });
    let narrowed = narrowed.collect_vec();
    let can_follow = !narrowed.is_empty();
    if can_follow {
        own.buckets = narrowed;
    }
    can_follow
}
