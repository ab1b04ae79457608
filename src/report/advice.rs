//! What an observer says: it plans as the leader would, and does nothing.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::assets::Asset;
use crate::api::report::{Advice, Fleet};
use crate::decide::planning::{snapshot, what_if};
use crate::decide::{Inputs, disruption};
use crate::model::{ClaimId, Plan, PoolId, Price, ShapeKey};
use crate::plan::{self, WorkLimit, afresh, disrupt};

/// The advice, and what the [`Journal`](super::Journal) needs to explain single pods and nodes.
pub struct Observation {
    pub advice: Advice,
    pub refusals: BTreeMap<ShapeKey, String>,
    pub stays: BTreeMap<PoolId, BTreeMap<ClaimId, String>>,
}

pub fn observe(inputs: Inputs) -> Observation {
    let (store, snapshot) = (inputs.store, snapshot::snapshot(inputs));
    let for_pending = plan::provision(&snapshot, WorkLimit::default());
    let (mut actions, mut stays) = (launches(&for_pending), BTreeMap::new());
    for (pool, input) in store.pools.valid().filter_map(|pool| Some((pool, disruption::input(inputs, pool)?))) {
        let mut decision = disrupt::decide(&input);
        if let Some(next) = decision.next {
            actions.push(format!("remove {} from pool {}: {}", next.victims.iter().join(", "), pool.id, next.summary));
            let why = format!("Tenon only observes; otherwise it would go: {}", next.summary);
            decision.stays.extend(next.victims.into_iter().map(|victim| (victim, why.clone())));
        }
        stays.insert(pool.id.clone(), decision.stays);
    }

    let nodes = what_if::managed_nodes(store).filter(|node| what_if::may_be_emptied(store, node));
    let priced =
        nodes.filter_map(|node| Some((node, Asset::at(store, &store.fleet.host_of(&node.name))?.price(store)?)));
    let mut going = what_if::replaceable(store, priced);
    let repacked = afresh::replace(&snapshot, &mut going, afresh::Repacked::RecreatedPods);
    let today: Price = going.values().map(|host| host.price).sum();
    Observation {
        advice: Advice {
            actions,
            today: Fleet { nodes: going.len(), cost_per_hour: today.hourly() },
            repacked: Fleet { nodes: repacked.launches.len(), cost_per_hour: repacked.price().hourly() },
            saving_per_hour: Price(today.0.saturating_sub(repacked.price().0)).hourly(),
        },
        refusals: snapshot::why_unplaced(inputs, &for_pending)
            .into_iter()
            .map(|(pods, why)| (pods.shape.key, why))
            .collect(),
        stays,
    }
}

fn launches(plan: &Plan) -> Vec<String> {
    let alike = plan.launches.iter().into_group_map_by(|launch| (&launch.pool, &launch.candidates[0]));
    let sentences = alike.into_iter().map(|((pool, offering), launches)| {
        let pods: u32 = launches.iter().flat_map(|launch| &launch.pods).map(|pods| pods.count).sum();
        let price: Price = launches.iter().map(|launch| launch.price).sum();
        format!("launch {} {offering} from pool {pool} for {pods} pending pod(s), at {price}", launches.len())
    });
    sentences.sorted().collect()
}
