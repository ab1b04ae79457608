//! Gives each pod the first place that the rules allow.

pub mod buckets;
pub mod filter_cache;
mod followers;
mod order;

use std::collections::VecDeque;

use itertools::Itertools;

use self::buckets::{DomainBucket, DomainBuckets, Places};
use self::followers::Followers;
use super::context::Context;
use super::draft::{Draft, Fit, ResolvedShape};
use crate::plan::ledger::Ledger;
use crate::rules::{Amounts, Occupancy, PodFilter, Preference};

/// The longest chain of pods that are each placed straight after the one that they must be near.
const LONGEST_CHAIN: u32 = 8;

/// A draft in which every pod has been tried. The other arguments are those of [`Draft::new`].
pub fn draft<'a>(context: &'a Context<'a>, expected: &[usize], ledger: &Ledger) -> Draft<'a> {
    let mut draft = Draft::new(context, expected, ledger.clone());
    place_all(&mut draft);
    let Some(order) = order::fewest_places_first(&draft) else { return draft };
    let mut other = Draft::new(context, expected, ledger.clone());
    other.order = order;
    place_all(&mut other);
    if order::is_better(&other, &draft) { other } else { draft }
}

/// Places as many of the waiting pods as it can. Returns whether any found a place.
pub fn place_all(draft: &mut Draft) -> bool {
    let (order, mut any) = (draft.order.clone(), false);
    // One pod can open the way for another, by affinity or by evening out a spread.
    while order.iter().fold(false, |progress, pending| place_shape(draft, *pending, LONGEST_CHAIN) | progress) {
        any = true;
    }
    any
}

/// Whether some pod is left that a new node would have suited, but for other pods or a limit.
pub fn has_crowded_out(draft: &Draft) -> bool {
    let mut left = (0..draft.waiting.len()).filter(|pending| draft.waiting[*pending] > 0);
    left.any(|pending| DomainBuckets::new(draft, pending, &[]).has_new_nodes())
}

fn place_shape(draft: &mut Draft, pending: usize, chain_left: u32) -> bool {
    let (before, shapes) = (draft.waiting[pending], &draft.context.pending);
    while draft.waiting[pending] > 0
        && let Some((mut attempt, first)) = Attempt::most_preferred(draft, pending)
    {
        // Spread moves on to other domains, where a preference that was dropped may hold again.
        let waiting = draft.waiting[pending];
        let stop_at =
            if attempt.is_relaxed && attempt.has_topology_domains() { waiting - waiting.div_ceil(16) } else { 0 };
        attempt.take(draft, first);
        if let Some(followers) = attempt.followers {
            // They take the room that was made for them before other pods can, but not before any of a higher priority.
            let may_go_now =
                |it: &usize| *it != pending && shapes[*it].pods.shape.priority >= shapes[pending].pods.shape.priority;
            for follower in followers.pending.into_iter().filter(may_go_now).take_while(|_| chain_left > 0) {
                place_shape(draft, follower, chain_left - 1);
            }
            continue;
        }
        while draft.waiting[pending] > stop_at
            && let Some(choice) = attempt.find(draft)
        {
            attempt.take(draft, choice);
        }
    }
    draft.was_left_over[pending] = draft.waiting[pending] > 0;
    draft.waiting[pending] < before
}

/// Places the pods of one shape under one set of preferences.
struct Attempt<'a> {
    pending: usize,
    buckets: DomainBuckets<'a>,
    /// The pods that wait for the next one. With any, the attempt is for that one pod.
    followers: Option<Followers>,
    /// The room that each pod needs, with its followers.
    size: Amounts,
    /// Whether some of the shape's preferences have been dropped.
    is_relaxed: bool,
}

/// A place for the next pods, and the index of the bucket that it is in.
struct Choice {
    bucket: usize,
    place: Place,
}

enum Place {
    Host { existing: usize, count: u32 },
    NewNode { node: Option<usize>, fit: Fit },
}

/// What is sought in a bucket: room for up to `most` pods, each of which needs `size`.
#[derive(Clone, Copy)]
struct Wanted<'w, 'a> {
    pod_filter: &'w PodFilter<'a>,
    resolved: &'w ResolvedShape,
    size: &'w Amounts,
    most: u32,
    followers: Option<&'w Followers>,
}

impl<'a> Wanted<'_, 'a> {
    /// Whether a node with these counts has the pods that these must be near, and none that bar their followers.
    fn suits(&self, draft: &Draft<'a>, occupancy: &Occupancy) -> bool {
        draft.topology_counts.unmet_hostname_affinity(self.pod_filter, occupancy).is_none()
            && self.followers.is_none_or(|followers| followers.may_join(occupancy))
    }
}

impl<'a> Attempt<'a> {
    /// Starts an attempt that keeps each preference, most important first, that still leaves the next pod a place.
    fn most_preferred(draft: &mut Draft<'a>, pending: usize) -> Option<(Self, Choice)> {
        let preferences = &draft.context.pending[pending].pod_data.preferences;
        let mut start = |kept: &[Preference<'a>]| {
            let (mut buckets, own) =
                (DomainBuckets::new(draft, pending, kept), &draft.context.pending[pending].pod_data.size);
            buckets.drop_exhausted(draft, own);
            let makes_room = kept.contains(&Preference::RoomForFollowers);
            let followers = makes_room.then(|| Followers::make_room(draft, pending, &mut buckets)).flatten();
            let is_relaxed = kept.len() < preferences.len();
            let mut attempt = Self { pending, buckets, followers, size: own.clone(), is_relaxed };
            attempt.find_first(draft).map(|choice| (attempt, choice))
        };
        let ideal = start(preferences);
        if ideal.is_some() || preferences.is_empty() {
            return ideal;
        }
        let (mut best, mut kept) = (start(&[])?, Vec::new());
        for preference in preferences {
            kept.push(*preference);
            match start(&kept) {
                Some(better) => best = better,
                None => drop(kept.pop()),
            }
        }
        Some(best)
    }

    fn has_topology_domains(&self) -> bool {
        !self.buckets.pod_filter.domains_ids.is_empty()
    }

    /// If no node holds the pod with all its followers, it takes one that holds as many of them as can be.
    fn find_first(&mut self, draft: &mut Draft<'a>) -> Option<Choice> {
        let Some(followers) = &self.followers else { return self.find(draft) };
        let sizes = [4, 3, 2, 1].map(|quarters| followers.size_with(&self.size, quarters));
        let buckets = self.buckets.buckets.clone();
        sizes.into_iter().dedup().find_map(|size| {
            (self.size, self.buckets.buckets) = (size, buckets.clone());
            self.find(draft)
        })
    }

    fn find(&mut self, draft: &mut Draft<'a>) -> Option<Choice> {
        let one_by_one = self.followers.is_some() || self.has_topology_domains();
        let most = if one_by_one { 1 } else { draft.waiting[self.pending] };
        let DomainBuckets { pod_filter, buckets, launchable_domains } = &mut self.buckets;
        let global_minimums = draft.topology_counts.global_minimums(pod_filter, launchable_domains);
        loop {
            let open = buckets.iter().enumerate();
            let open = open.filter(|(_, bucket)| {
                draft.topology_counts.violated_constraint(pod_filter, &bucket.domains, &global_minimums).is_none()
            });
            let (bucket, _) = open.min_by_key(|(_, bucket)| {
                let (tier, cost) = bucket.places.rank();
                (tier, draft.topology_counts.spread_count(pod_filter, &bucket.domains), cost)
            })?;
            let DomainBucket { resolved, places, .. } = &mut buckets[bucket];
            let wanted = Wanted { pod_filter, resolved, size: &self.size, most, followers: self.followers.as_ref() };
            let place = match places {
                Places::Hosts(existing_nodes) => on_host(draft, wanted, existing_nodes),
                Places::NewNodes { weight, may_launch, next, .. } => {
                    on_new_node(draft, wanted, *weight, next).or_else(|| may_launch.then(|| alone(draft, wanted))?)
                }
            };
            match place {
                Some(place) => return Some(Choice { bucket, place }),
                None => drop(buckets.remove(bucket)),
            }
        }
    }

    fn take(&self, draft: &mut Draft<'a>, choice: Choice) {
        let DomainBucket { domains, resolved, .. } = &self.buckets.buckets[choice.bucket];
        let count = match choice.place {
            Place::Host { existing, count } => {
                draft.existing_nodes[existing].add(resolved, &draft.context.pending[self.pending].pod_data.size, count);
                count
            }
            Place::NewNode { node, fit } => {
                draft.add(node, resolved, fit);
                fit.count
            }
        };
        draft.topology_counts.record(&self.buckets.pod_filter, domains, count);
        draft.waiting[self.pending] -= count;
    }
}

fn on_host<'a>(draft: &Draft<'a>, wanted: Wanted<'_, 'a>, existing_nodes: &mut VecDeque<usize>) -> Option<Place> {
    let Wanted { pod_filter, size, most, .. } = wanted;
    while let Some(&index) = existing_nodes.front() {
        let (existing, (_, room)) = (&draft.existing_nodes[index], &draft.context.open_hosts[index]);
        let count =
            existing.occupancy.room_for(&pod_filter.node_counts, size.copies_beside(&existing.load, room, most));
        if count > 0 && wanted.suits(draft, &existing.occupancy) {
            return Some(Place::Host { existing: index, count });
        }
        existing_nodes.pop_front();
    }
    None
}

fn on_new_node<'a>(draft: &mut Draft<'a>, wanted: Wanted<'_, 'a>, weight: i32, next: &mut usize) -> Option<Place> {
    let Wanted { resolved, size, most, .. } = wanted;
    while let Some(&node) = draft.nodes_of_weight(weight).get(*next) {
        if wanted.suits(draft, &draft.nodes[node].occupancy)
            && let Some(fit) = draft.fit_on(node, resolved, size, most)
        {
            return Some(Place::NewNode { node: Some(node), fit });
        }
        *next += 1;
    }
    None
}

/// A place on a further node.
fn alone<'a>(draft: &Draft<'a>, wanted @ Wanted { resolved, size, most, .. }: Wanted<'_, 'a>) -> Option<Place> {
    let fit = wanted.suits(draft, &Occupancy::default()).then(|| draft.fit_alone(resolved, size, most))??;
    Some(Place::NewNode { node: None, fit })
}
