//! Turns device claims into amounts that must fit in a node's room, so that pods with claims are packed like any others.
//!
//! The scheduler allocates for one pod at a time and never takes a device back. So for each set of a node's devices
//! that some request accepts, the limit counts every device that any pod may take from that set. Where a node's devices
//! are all alike, that is exact. Otherwise it errs on the side of room to spare.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::allocator::{Allocator, Share, Stock};
use super::{Claims, MOST_COPIES, claims_of, unserved};
use crate::model::{
    Attribute, DeviceClaim, DeviceSet, DynamicResources, Host, HostId, Name, Selector, Shape, Snapshot,
};

/// The amount that stands for one device. A pod whose constraints strand devices takes a part of those too.
pub const DEVICE: i64 = 1 << 20;
const UNLIMITED: i64 = DEVICE * u32::MAX as i64;

/// The dimensions that devices add to a plan. There are none unless a pending pod needs a device.
#[derive(Debug)]
pub struct DeviceLimits<'a> {
    resources: &'a DynamicResources,
    /// The distinct sets of claims that pods have, sorted. Amounts are in this order.
    demands: Vec<Claims<'a>>,
    /// For each dimension, the amount of each demand.
    dimensions: Vec<Vec<i64>>,
    /// One for each set of devices that the demands can tell from the others.
    nodes: Vec<NodeLimits>,
    /// Indexes into `nodes`, as in the next field.
    by_instance_type: BTreeMap<&'a [DeviceSet], usize>,
    by_host: BTreeMap<&'a HostId, usize>,
}

/// What one node's devices allow.
#[derive(Debug)]
struct NodeLimits {
    /// For each demand, whether one such pod could have its devices.
    serves: Vec<bool>,
    /// The amount of each demand, and the room for them all.
    limits: Vec<(Vec<i64>, i64)>,
}

impl<'a> DeviceLimits<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let resources = &*snapshot.dynamic_resources;
        let (demands, dimensions, nodes, by_instance_type, by_host) = Default::default();
        let mut limits = Self { resources, demands, dimensions, nodes, by_instance_type, by_host };
        let claims = |shape: &Shape| claims_of(shape, resources).ok().filter(|claims| !claims.is_empty());
        let mut demands: BTreeSet<_> = snapshot.pending.iter().filter_map(|pods| claims(&pods.shape)).collect();
        if demands.is_empty() {
            return limits;
        }
        let open_hosts = || snapshot.hosts.iter().filter(|host| host.open);
        demands.extend(snapshot.daemons.iter().filter_map(|daemon| claims(daemon)));
        demands.extend(open_hosts().flat_map(|host| limits.unserved_on(host)).map(|(claims, _)| claims));
        limits.demands = demands.into_iter().collect();

        let (traits, mut known) = (Traits::of(&limits.demands), BTreeMap::new());
        let mut index_of = |devices: Allocator<'a>| {
            let (key, devices) = traits.merge(devices);
            *known.entry(key).or_insert_with(|| {
                limits.nodes.push(NodeLimits::new(&devices, &limits.demands));
                limits.nodes.len() - 1
            })
        };
        for it in snapshot.pools.iter().flat_map(|state| &state.catalog.types) {
            limits.by_instance_type.entry(&it.devices).or_insert_with(|| index_of(Allocator::new(&it.devices, &[])));
        }
        for host in open_hosts() {
            let devices = resources.hosts.get(&host.id).map(|it| Allocator::new(&it.free, &it.taken));
            limits.by_host.insert(&host.id, index_of(devices.unwrap_or_default()));
        }
        limits.dimensions = dimensions_for(&limits.nodes);
        limits
    }

    pub fn size(&self, pod: &Shape) -> impl Iterator<Item = i64> {
        let demand = claims_of(pod, self.resources).ok().and_then(|claims| self.demands.binary_search(&claims).ok());
        self.dimensions.iter().map(move |amounts| demand.map_or(0, |demand| amounts[demand]))
    }

    /// The room on a new node with these devices, once its DaemonSets' pods have theirs.
    pub fn room(&self, devices: &[DeviceSet], daemons: &[&Shape]) -> Vec<i64> {
        let Some(node) = self.by_instance_type.get(devices) else { return Vec::new() };
        let claims = daemons.iter().filter_map(|daemon| claims_of(daemon, self.resources).ok());
        self.room_beside(*node, claims.map(|claims| (claims, 1)))
    }

    pub fn room_on(&self, host: &Host) -> Vec<i64> {
        self.by_host.get(&host.id).map_or_else(Vec::new, |node| self.room_beside(*node, self.unserved_on(host)))
    }

    fn unserved_on(&self, host: &Host) -> Vec<(Claims<'a>, u32)> {
        self.resources.hosts.get(&host.id).map_or_else(Vec::new, |it| unserved(&host.pods, &it.served, self.resources))
    }

    fn room_beside(&self, node: usize, load: impl IntoIterator<Item = (Claims<'a>, u32)>) -> Vec<i64> {
        let node = &self.nodes[node];
        let load =
            load.into_iter().filter_map(|(claims, count)| Some((self.demands.binary_search(&claims).ok()?, count)));
        let load = load.filter(|(demand, _)| node.serves[*demand]).collect_vec();
        let left = |amounts: &Vec<i64>| {
            let used = load.iter().map(|(demand, count)| amounts[*demand].saturating_mul((*count).into()));
            used.fold(node.room(amounts), i64::saturating_sub)
        };
        self.dimensions.iter().map(left).collect()
    }
}

/// Few dimensions that together express every node's limits, and keep each demand off the nodes that cannot serve it.
fn dimensions_for(nodes: &[NodeLimits]) -> Vec<Vec<i64>> {
    let mut dimensions = Vec::<Vec<i64>>::new();
    // A node that serves fewer demands can often use the dimension of one that serves more.
    for node in nodes.iter().sorted_by_key(|node| node.serves.iter().filter(|serves| !**serves).count()) {
        for (amounts, _) in &node.limits {
            if !dimensions.iter().any(|known| node.agrees(known, amounts)) {
                dimensions.push(amounts.clone());
            }
        }
    }
    for node in nodes {
        let rooms = dimensions.iter().map(|amounts| (amounts, node.room(amounts))).collect_vec();
        let slips_in = |demand: usize| !node.serves[demand] && rooms.iter().all(|(it, room)| it[demand] <= *room);
        let amounts = (0..node.serves.len()).map(|demand| if slips_in(demand) { DEVICE } else { 0 }).collect_vec();
        dimensions.extend(amounts.contains(&DEVICE).then_some(amounts));
    }
    dimensions
}

impl NodeLimits {
    fn new(devices: &Allocator, demands: &[Claims]) -> Self {
        let shares = demands.iter().map(|claims| devices.clone().allocate(claims).ok()).collect_vec();
        let copies = |claims: &Claims| {
            let mut requests = claims.iter().flat_map(|claim| claim.requests());
            let is_constrained = requests.any(|request| !request.match_attributes.is_empty());
            if is_constrained { devices.clone().allocate_copies(claims, MOST_COPIES) } else { MOST_COPIES }
        };
        let copies = demands.iter().map(copies).collect_vec();
        let limit = |set: &Vec<usize>| {
            let free_in = |stocks: &[usize]| -> i64 {
                stocks.iter().filter(|it| set.contains(it)).map(|it| i64::from(devices.stocks[*it].free)).sum()
            };
            let room = free_in(set) * DEVICE;
            let amount = |(shares, copies): (&Option<Vec<Share>>, &u32)| {
                let shares = || shares.iter().flatten();
                let most_taken: i64 = shares().map(|it| free_in(&it.matching).min(it.count.into())).sum();
                let strands = *copies < MOST_COPIES && shares().any(|it| it.matching == *set);
                (most_taken * DEVICE).clamp(if strands { room / i64::from(*copies) } else { 0 }, room)
            };
            (shares.iter().zip(&copies).map(amount).collect(), room)
        };
        let sets = shares.iter().flatten().flatten().map(|share| &share.matching).unique();
        Self { limits: sets.map(limit).collect(), serves: shares.iter().map(Option::is_some).collect() }
    }

    /// Whether the amounts are the same for all demands that the node serves.
    fn agrees(&self, a: &[i64], b: &[i64]) -> bool {
        self.serves.iter().positions(|serves| *serves).all(|demand| a[demand] == b[demand])
    }

    /// The node's room in the dimension that has these amounts.
    fn room(&self, amounts: &[i64]) -> i64 {
        let is_needed = self.serves.iter().zip(amounts).any(|(serves, amount)| *serves && *amount > 0);
        let own = self.limits.iter().filter(|(own, _)| self.agrees(own, amounts)).map(|(_, room)| *room);
        if is_needed { own.min().unwrap_or(UNLIMITED) } else { 0 }
    }
}

/// All by which some demands can tell devices apart.
struct Traits<'a> {
    selectors: BTreeSet<&'a [Selector]>,
    attributes: BTreeSet<&'a Name>,
}

/// A device's verdict for each of [`Traits::selectors`], and its value of each of [`Traits::attributes`].
type Looks<'a> = (Vec<Result<bool, Name>>, Vec<Option<&'a Attribute>>);

impl<'a> Traits<'a> {
    fn of(demands: &[Claims<'a>]) -> Self {
        let requests = || demands.iter().flatten().copied().flat_map(DeviceClaim::requests);
        Self {
            selectors: requests().map(|request| request.selectors.as_slice()).collect(),
            attributes: requests().flat_map(|request| &request.match_attributes).map(|(_, name)| name).collect(),
        }
    }

    /// Merges the devices that look the same. Nodes that get the same key have the same limits.
    fn merge(&self, devices: Allocator<'a>) -> (Vec<(Looks<'a>, u32, u32)>, Allocator<'a>) {
        let mut merged = BTreeMap::<Looks, Stock>::new();
        for stock @ Stock { device, free, taken } in devices.stocks {
            let verdicts = self.selectors.iter().map(|selectors| Selector::all_pass(selectors, device)).collect_vec();
            if verdicts.iter().any(|verdict| *verdict != Ok(false)) {
                let looks = (verdicts, self.attributes.iter().map(|name| device.attribute(name)).collect());
                let add = |it: &mut Stock| (it.free, it.taken) = (it.free + free, it.taken + taken);
                merged.entry(looks).and_modify(add).or_insert(stock);
            }
        }
        let stocks = merged.values().copied().collect();
        (merged.into_iter().map(|(looks, it)| (looks, it.free, it.taken)).collect(), Allocator { stocks })
    }
}
