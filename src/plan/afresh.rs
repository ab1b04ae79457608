//! What today's nodes cost, and what their pods would cost on nodes chosen afresh.

use std::collections::{BTreeMap, BTreeSet};

use super::{WorkLimit, provision};
use crate::model::{
    Catalog, HostId, LabelSource, Node, OfferingId, Plan, PodSet, PoolId, Price, Resources, Role, Snapshot, keys,
};

/// How managed node groups mark a spot node: on EKS, GKE and AKS.
const SPOT_LABELS: [(&str, &str); 3] = [
    ("eks.amazonaws.com/capacityType", "SPOT"),
    ("cloud.google.com/gke-spot", "true"),
    ("kubernetes.azure.com/scalesetpriority", "spot"),
];

/// A host that could be given up.
#[derive(Clone, Debug)]
pub struct Replaceable {
    pub price: Price,
    /// What it counts against a pool's limits.
    pub charge: Option<(PoolId, Resources)>,
    pub offering: Option<OfferingId>,
}

/// Which pods a repacking plans.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repacked {
    /// Those that a controller would create again once their hosts had gone.
    RecreatedPods,
    /// Also the hosts' pods that have no controller, and the pending ones.
    AllPods,
}

pub fn capacity_type(node: &Node) -> &str {
    let is_spot = SPOT_LABELS.iter().any(|(key, value)| node.labels.label(key) == Some(value));
    node.labels.label(keys::CAPACITY_TYPE).unwrap_or(if is_spot { keys::SPOT } else { keys::ON_DEMAND })
}

/// For a node of any origin. In a zone that the catalog lacks, another zone's price stands in.
pub fn price(node: &Node, catalog: &Catalog) -> Option<Price> {
    let (wanted, zone) = (node.labels.label(keys::INSTANCE_TYPE)?, node.labels.label(keys::ZONE));
    let instance_type = catalog.types.iter().find(|it| it.name == wanted)?;
    let offerings = instance_type.offerings.iter().filter(|offering| offering.capacity_type == capacity_type(node));
    offerings.map(|it| (zone != Some(&it.zone), it.price)).min().map(|(_, price)| price)
}

/// Plans these hosts' pods elsewhere. A host whose pods would find no place is taken out of `going`, so that the plan's
/// price and theirs are for the same running pods.
pub fn replace(snapshot: &Snapshot, going: &mut BTreeMap<HostId, Replaceable>, repacked: Repacked) -> Plan {
    loop {
        let plan = plan_without(snapshot, going, repacked);
        let stranded: BTreeSet<_> = plan.unplaced.iter().map(|it| it.pods.shape.key).collect();
        let before = going.len();
        for host in snapshot.hosts.iter().filter(|host| host.pods.iter().any(|it| stranded.contains(&it.shape.key))) {
            going.remove(&host.id);
        }
        // A pending pod may be left over with no host to keep for it.
        if going.len() == before {
            return plan;
        }
    }
}

/// Plans these hosts' pods elsewhere, whether or not all of them find a place.
pub fn plan_without(snapshot: &Snapshot, going: &BTreeMap<HostId, Replaceable>, repacked: Repacked) -> Plan {
    let mut rest = snapshot.clone();
    let gone = rest.hosts.extract_if(.., |host| going.contains_key(&host.id)).flat_map(|host| host.pods);
    rest.pending = match repacked {
        Repacked::RecreatedPods => PodSet::merged(gone.filter(|it| it.shape.is_recreated())),
        Repacked::AllPods => PodSet::merged(gone.filter(|it| it.shape.role == Role::Workload).chain(rest.pending)),
    };
    rest.unsteered.clear();
    rest.pools.iter_mut().for_each(|state| state.spread_budget_left = 0);
    for (price, (pool, charge)) in going.values().filter_map(|it| Some((it.price, it.charge.as_ref()?))) {
        rest.pools.iter_mut().filter(|state| state.pool.id == *pool).for_each(|state| state.usage -= charge);
        rest.usage -= &(charge.clone() + &Resources::from_iter([(keys::COST, price.amount())]));
    }
    going.values().filter_map(|it| it.offering.as_ref()).for_each(|offering| rest.release(offering));
    provision(&rest, WorkLimit::default())
}
