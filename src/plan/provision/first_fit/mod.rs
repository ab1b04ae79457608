//! Gives each pod the first place that the rules allow.

pub mod buckets;
pub mod filter_cache;

use std::collections::VecDeque;
use std::rc::Rc;

use self::buckets::{DomainBuckets, Places};
use super::draft::{Draft, Fit, ResolvedShape};
use crate::rules::{PodFilter, Preference};

/// Places as many of the waiting pods as it can. Returns whether any found a place.
pub fn place_all(draft: &mut Draft) -> bool {
    let mut any = false;
    // One pod can open the way for another, by affinity or by evening out a spread.
    while (0..draft.waiting.len()).fold(false, |progress, pending| place_shape(draft, pending) | progress) {
        any = true;
    }
    any
}

/// Whether some pod is left that a new node would have suited, but for other pods or a limit.
pub fn has_crowded_out(draft: &Draft) -> bool {
    let mut left = (0..draft.waiting.len()).filter(|pending| draft.waiting[*pending] > 0);
    left.any(|it| {
        DomainBuckets::new(draft, it, &[]).buckets.iter().any(|bucket| matches!(bucket.places, Places::NewNodes { .. }))
    })
}

fn place_shape(draft: &mut Draft, pending: usize) -> bool {
    let before = draft.waiting[pending];
    while draft.waiting[pending] > 0
        && let Some((mut attempt, first)) = Attempt::most_preferred(draft, pending)
    {
        // Spread moves on to other domains, where a preference that was dropped may hold again.
        let waiting = draft.waiting[pending];
        let stop_at =
            if attempt.is_relaxed && attempt.has_topology_domains() { waiting - waiting.div_ceil(16) } else { 0 };
        attempt.take(draft, first);
        while draft.waiting[pending] > stop_at
            && let Some(choice) = attempt.find(draft)
        {
            attempt.take(draft, choice);
        }
    }
    draft.waiting[pending] < before
}

/// Places the pods of one shape under one set of preferences.
struct Attempt<'a> {
    pending: usize,
    buckets: DomainBuckets<'a>,
    /// Whether the pods must all go to one node.
    at_once: bool,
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
    NewNode { node: Option<usize>, resolved: Rc<ResolvedShape>, fit: Fit },
}

/// How many pods may be put in one place at a time.
#[derive(Clone, Copy)]
struct PodsPerPlace {
    least: u32,
    most: u32,
}

impl<'a> Attempt<'a> {
    /// Starts an attempt that keeps each preference, most important first, that still leaves the next pod a place.
    fn most_preferred(draft: &mut Draft<'a>, pending: usize) -> Option<(Self, Choice)> {
        let preferences = &draft.context.pending[pending].pod_data.preferences;
        let mut start = |kept: &[Preference<'a>]| {
            let mut attempt = Self {
                pending,
                buckets: DomainBuckets::new(draft, pending, kept),
                at_once: kept.contains(&Preference::RoomForAll),
                is_relaxed: kept.len() < preferences.len(),
            };
            attempt.find(draft).map(|choice| (attempt, choice))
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

    fn find(&mut self, draft: &mut Draft<'a>) -> Option<Choice> {
        let waiting = draft.waiting[self.pending];
        let per_place = match (self.at_once, self.has_topology_domains()) {
            (true, false) => PodsPerPlace { least: waiting, most: waiting },
            (false, false) => PodsPerPlace { least: 1, most: waiting },
            (_, true) => PodsPerPlace { least: 1, most: 1 },
        };
        let DomainBuckets { pod_filter, buckets, launchable_domains } = &mut self.buckets;
        let global_minimums = draft.topology_counts.global_minimums(pod_filter, launchable_domains);
        loop {
            let open = buckets.iter().enumerate();
            let open = open.filter(|(_, bucket)| {
                draft.topology_counts.violated_constraint(pod_filter, &bucket.domains, &global_minimums).is_none()
            });
            let (bucket, _) = open.min_by_key(|(_, bucket)| {
                let (tier, price) = bucket.places.rank();
                (tier, draft.topology_counts.spread_count(pod_filter, &bucket.domains), price)
            })?;
            let place = match &mut buckets[bucket].places {
                Places::Hosts(existing_nodes) => on_host(draft, self.pending, pod_filter, existing_nodes, per_place),
                Places::NewNodes { resolved, next, .. } => on_new_node(draft, pod_filter, resolved, next, per_place),
            };
            match place {
                Some(place) => return Some(Choice { bucket, place }),
                None => drop(buckets.remove(bucket)),
            }
        }
    }

    fn take(&self, draft: &mut Draft<'a>, choice: Choice) {
        let pod_filter = &self.buckets.pod_filter;
        let count = match choice.place {
            Place::Host { existing, count } => {
                let existing = &mut draft.existing_nodes[existing];
                existing.load.add(&draft.context.pending[self.pending].pod_data.size, count.into());
                existing.occupancy.add(&pod_filter.node_counts, count);
                *existing.pods.entry(self.pending).or_default() += count;
                count
            }
            Place::NewNode { node, resolved, fit } => {
                draft.add(node, &resolved, fit);
                fit.count
            }
        };
        draft.topology_counts.record(pod_filter, &self.buckets.buckets[choice.bucket].domains, count);
        draft.waiting[self.pending] -= count;
    }
}

fn on_host<'a>(
    draft: &Draft<'a>,
    pending: usize,
    pod_filter: &PodFilter<'a>,
    existing_nodes: &mut VecDeque<usize>,
    per_place: PodsPerPlace,
) -> Option<Place> {
    let (pod_data, replicas) = (&draft.context.pending[pending].pod_data, draft.context.pending[pending].pods.count);
    while let Some(&index) = existing_nodes.front() {
        let (existing, (_, room)) = (&draft.existing_nodes[index], &draft.context.open_hosts[index]);
        let count = existing
            .occupancy
            .room_for(&pod_filter.node_counts, pod_data.size.copies_beside(&existing.load, room, per_place.most));
        if count < per_place.least
            || draft.topology_counts.unmet_hostname_affinity(pod_filter, &existing.occupancy).is_some()
        {
            existing_nodes.pop_front();
        } else if count == replicas && count > per_place.least {
            // Offer the last replica to the other hosts first, so that one failure does not take them all.
            existing_nodes.rotate_left(1);
            return Some(Place::Host { existing: index, count: count - 1 });
        } else {
            return Some(Place::Host { existing: index, count });
        }
    }
    None
}

fn on_new_node<'a>(
    draft: &mut Draft<'a>,
    pod_filter: &PodFilter<'a>,
    resolved: &Rc<ResolvedShape>,
    next: &mut usize,
    per_place: PodsPerPlace,
) -> Option<Place> {
    let place = |node, fit: Fit| {
        (fit.count >= per_place.least).then(|| Place::NewNode { node, resolved: resolved.clone(), fit })
    };
    while *next < draft.nodes.len() {
        if draft.topology_counts.unmet_hostname_affinity(pod_filter, &draft.nodes[*next].occupancy).is_none()
            && let Some(place) = draft.fit_on(*next, resolved, per_place.most).and_then(|fit| place(Some(*next), fit))
        {
            return Some(place);
        }
        *next += 1;
    }
    if draft.topology_counts.unmet_hostname_affinity(pod_filter, &Default::default()).is_some() {
        return None;
    }
    place(None, draft.fit_alone(resolved, per_place.most)?)
}
