//! Applies users' corrections to each pool's catalog.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use crate::model::{Catalog, Labels, Name, Overlay, PoolState, Resources};
use crate::plan::provision::offers::candidate_node::CandidateNode;

/// An instance type or one of its offerings, by position: in the pools, the catalog and the type.
type CatalogPosition = (usize, usize, Option<usize>);

/// What an overlay sets: an offering's price, or a resource of an instance type.
type Target<'a> = (CatalogPosition, Option<&'a str>);

/// Changes the pools' catalogs as the overlays say. Returns the overlays that were left out, each with the overlay of
/// the same weight that it conflicts with.
pub fn apply_overlays<'a>(
    overlays: impl IntoIterator<Item = &'a Overlay>,
    pools: &mut [PoolState],
) -> BTreeMap<Name, Name> {
    let mut conflicts = BTreeMap::new();
    // The overlays that set each target, heaviest first.
    let mut setters = BTreeMap::<Target, Vec<&Overlay>>::new();
    for overlay in overlays.into_iter().sorted_by_key(|it| Reverse((it.weight, &it.name))) {
        let targets = targets(overlay, pools);
        let conflicting =
            targets.iter().filter_map(|it| setters.get(it)?.last()).find(|it| it.weight == overlay.weight);
        match conflicting {
            Some(conflicting) => drop(conflicts.insert(overlay.name.clone(), conflicting.name.clone())),
            None => targets.into_iter().for_each(|target| setters.entry(target).or_default().push(overlay)),
        }
    }
    for (((pool, instance_type, offering), resource), overlays) in setters {
        let Catalog { types, .. } = Arc::make_mut(&mut pools[pool].catalog);
        let (instance_type, heaviest) = (&mut types[instance_type], overlays[0]);
        if let Some((offering, change)) = offering.zip(heaviest.price) {
            let price = &mut instance_type.offerings[offering].price;
            *price = change.apply(*price);
        } else if let Some(resource) = resource {
            let set = |resources: &mut Resources| resources.set(resource, heaviest.capacity.get(resource));
            set(&mut instance_type.capacity);
            set(&mut instance_type.allocatable);
        }
    }
    conflicts
}

fn targets<'a>(overlay: &'a Overlay, pools: &[PoolState]) -> Vec<Target<'a>> {
    let (mut targets, chosen) = (Vec::new(), &Labels::new());
    for (pool, state) in pools.iter().enumerate() {
        let template = &state.pool.template;
        for (index, instance_type) in state.catalog.types.iter().enumerate() {
            let is_selected =
                |offering| overlay.requirements.matches(&CandidateNode { template, chosen, instance_type, offering });
            let selected = instance_type.offerings.iter().positions(is_selected).collect_vec();
            if overlay.price.is_some() {
                targets.extend(selected.iter().map(|offering| ((pool, index, Some(*offering)), None)));
            }
            if !selected.is_empty() {
                targets.extend(overlay.capacity.iter().map(|(resource, _)| ((pool, index, None), Some(resource))));
            }
        }
    }
    targets
}
