//! `minValues`: a node's candidates must offer so many distinct values of a label.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::candidate_node::CandidateNode;
use super::{Offer, Offers};
use crate::model::{LabelSource, Name};
use crate::plan::provision::draft::Draft;
use crate::rules::Amounts;

/// The labels in which this node's candidates must vary, each with the least number of values. A label that Tenon
/// chooses is left out, as the provider has no choice there.
pub fn required<'a>(node: CandidateNode<'a>) -> impl Iterator<Item = (&'a Name, usize)> {
    let open = node.template.min_values.iter().filter(move |(key, _)| !node.chosen.contains_key(*key));
    open.map(|(key, least)| (key, *least as usize))
}

/// The first of the labels [`required`] for `node` of which the candidates have too few values.
pub fn unmet<'a>(node: CandidateNode<'a>, candidates: &[CandidateNode]) -> Option<(&'a Name, usize)> {
    required(node).find(|(key, least)| {
        candidates.iter().filter_map(|candidate| candidate.label(key)).unique().take(*least).count() < *least
    })
}

/// Moves from `others` to `picked`, in order, the candidates that it takes to meet `minValues`.
pub fn pick<'a, T: Copy>(
    picked: &mut Vec<T>,
    others: &mut Vec<T>,
    node: impl Fn(T) -> CandidateNode<'a>,
    mut accept: impl FnMut(T) -> bool,
) {
    for (key, least) in required(node(picked[0])) {
        let value = |it: T| node(it).label(key).map(Name::from);
        let mut values: BTreeSet<_> = picked.iter().filter_map(|it| value(*it)).collect();
        picked.extend(others.extract_if(.., |it| {
            values.len() < least
                && value(*it).is_some_and(|new| !values.contains(&new) && accept(*it) && values.insert(new))
        }));
    }
}

impl<'a> Offers<'a> {
    /// Whether the offer may be launched only with candidates that meet `minValues`.
    pub fn has_min_values(&self, offer: usize) -> bool {
        self.enforces_min_values && required(self[offer].node).next().is_some()
    }

    /// The `minValues` that a launch of `offer` would miss, if its candidates are those of `accepted` that hold `load`.
    pub fn unmet_min_values(
        &self,
        offer: usize,
        accepted: impl Iterator<Item = usize>,
        load: &Amounts,
    ) -> Option<(&'a Name, usize)> {
        self.has_min_values(offer).then_some(())?;
        let holding = self.alternatives(offer, accepted).filter(|other| load.fits_in(&other.room));
        unmet(self[offer].node, &holding.map(|other| other.node).collect_vec())
    }

    /// The most pods that a node of `offer` can take and still meet `minValues`, given how many each of `accepted`
    /// holds.
    pub fn most_within_min_values(
        &self,
        offer: usize,
        accepted: impl Iterator<Item = usize>,
        holds: impl Fn(&Offer) -> u32,
    ) -> u32 {
        let counts = self.alternatives(offer, accepted).map(|other| (other, holds(other))).collect_vec();
        let most = |(key, least): (&Name, usize)| {
            let by_value = counts.iter().filter_map(|(other, count)| Some((other.node.label(key)?, *count)));
            by_value.into_grouping_map().max().into_values().sorted().nth_back(least.saturating_sub(1)).unwrap_or(0)
        };
        required(self[offer].node).map(most).min().unwrap_or(u32::MAX)
    }

    fn alternatives(&self, offer: usize, accepted: impl Iterator<Item = usize>) -> impl Iterator<Item = &Offer<'a>> {
        accepted.map(|other| &self[other]).filter(move |other| other.available && other.is_like(&self[offer]))
    }
}

/// The room that the packer may use on each offer. The packer knows nothing of `minValues`, so an offer that would have
/// too few alternatives when full gets only as much room as the draft uses on it.
pub fn packable_rooms(draft: &Draft) -> Vec<Amounts> {
    let offers = draft.context.offers;
    let mut verdicts = BTreeMap::new();
    let rooms = offers.all.iter().enumerate().map(|(index, offer)| {
        let lacks = || offers.unmet_min_values(index, 0..offers.all.len(), &offer.room).is_some();
        let lacks_alternatives = offers.has_min_values(index)
            && *verdicts.entry((offer.pool, offer.node.chosen, &offer.room)).or_insert_with(lacks);
        if lacks_alternatives { offer.room.zeroed() } else { offer.room.clone() }
    });
    let mut rooms = rooms.collect_vec();
    for node in &draft.nodes {
        rooms[node.offer] = rooms[node.offer].clone().upper(&node.load);
    }
    rooms
}
