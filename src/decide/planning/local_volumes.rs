//! Pods whose storage class makes no volumes, and that need a node which publishes its own disks.
//!
//! Nothing says beforehand whether a pool's nodes do that. So a pool gets one launch as a trial for each such class,
//! launches freely once one of its nodes has a volume, and backs off if none appears.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;

use crate::decide::Inputs;
use crate::model::{HostId, Name, Plan, PodSet, PoolId, Shape, Snapshot, Volume, keys, local_class};
use crate::store::{ClassVolumes, Store, is_young};

/// Gives each host and each instance type its number of such volumes, as the attach limit of the
/// [`local_driver`](crate::model::local_driver).
pub(super) fn set_limits(inputs @ Inputs { store, now, .. }: Inputs, snapshot: &mut Snapshot) {
    let drivers = snapshot.volumes.values().filter_map(|volume| match volume {
        Volume::Usable { driver, .. } => driver.clone().filter(|driver| local_class(driver).is_some()),
        Volume::Unusable(_) => None,
    });
    for driver in drivers.collect::<BTreeSet<_>>() {
        let class = Name::from(local_class(&driver).unwrap_or_default());
        let volumes = store.storage.volumes_of(&class);
        if relies_on_remote(inputs, &volumes, &class) {
            continue;
        }
        let claims_of = |pods: &PodSet| store.storage.local_classes(&pods.shape).filter(|it| **it == class).count();
        let most_for_one_pod = snapshot.pending.iter().map(claims_of).max().unwrap_or(0).max(1) as u32;
        let mut expected_in = BTreeMap::new();
        for state in &mut snapshot.pools {
            let (id, seen) = (&state.pool.id, seen_in(store, &volumes, &state.pool.id));
            let least = seen.values().min().copied();
            let is_paused = why_paused(inputs, id, &class, least.is_some()).is_some();
            // After a node without volumes, only the types that are known to have some are worth a launch.
            let has_failed = inputs.memory.backoff.without_volumes.has_failed_lately(&(id.clone(), class.clone()), now);
            let is_untried_allowed = least.is_none() || !has_failed;
            let of_untried = if is_untried_allowed { least.unwrap_or(0).max(most_for_one_pod) } else { 0 };
            for it in &mut Arc::make_mut(&mut state.catalog).types {
                let limit = seen.get(&it.name).copied().unwrap_or(of_untried);
                it.attach_limits.insert(driver.clone(), if is_paused { 0 } else { limit });
            }
            expected_in.extend(least.map(|least| (id.clone(), least)));
        }
        for host in &mut snapshot.hosts {
            let count = store.fleet.node_at(&host.id).map(|node| volumes.on(node)).unwrap_or_default();
            let claim = if let HostId::Claim(id) = &host.id { store.fleet.claim(id) } else { None };
            let expected = claim.filter(|claim| count.all == 0 && is_young(claim, now));
            let expected = expected.and_then(|claim| expected_in.get(claim.pool.as_ref()?));
            host.attach_limits.insert(driver.clone(), expected.copied().unwrap_or(count.free));
        }
    }
}

/// Leaves the plan one launch for each class and pool of which it is not known that they go together. The pods of the
/// others stay pending.
pub(super) fn keep_one_trial(inputs @ Inputs { store, .. }: Inputs, plan: &mut Plan) {
    let mut may_launch = BTreeMap::new();
    plan.launches.retain(|launch| {
        let mut classes = launch.pods.iter().flat_map(|pods| store.storage.local_classes(&pods.shape)).unique();
        classes.all(|class| {
            let is_known = || is_known_to_serve(inputs, &launch.pool, class);
            let is_first = !may_launch.contains_key(&(launch.pool.clone(), class.clone()));
            *may_launch.entry((launch.pool.clone(), class.clone())).or_insert_with(is_known) || is_first
        })
    });
}

/// Sentences on the pools that launch no node at present for a class that the pod needs.
pub(super) fn why_no_launch(inputs @ Inputs { store, .. }: Inputs, shape: &Shape) -> Vec<String> {
    let classes = store.storage.local_classes(shape).unique().collect_vec();
    let why = |(pool, class): (&PoolId, &Name)| {
        let why = why_paused(inputs, pool, class, is_known_to_serve(inputs, pool, class))?;
        Some(format!("pool {pool} {why} volume of storage class {class}"))
    };
    store.pools.valid().map(|pool| &pool.id).cartesian_product(classes).filter_map(why).collect()
}

/// The classes that pods of these shapes need, and of which the host has no volume.
pub fn lacking_on<'a>(store: &'a Store, host: &HostId, shapes: impl Iterator<Item = &'a Shape>) -> Vec<Name> {
    let lacks =
        |class: &&Name| store.fleet.node_at(host).is_some_and(|it| store.storage.volumes_of(class).on(it).all == 0);
    shapes.flat_map(|shape| store.storage.local_classes(shape)).unique().filter(lacks).cloned().collect()
}

/// Whether such pods wait to see if a new node brings a volume of a class that they need.
pub(super) fn awaits_trial(inputs @ Inputs { store, .. }: Inputs, shape: &Shape) -> bool {
    let is_awaited = |pool, class| is_on_trial(inputs, pool, class) && !is_known_to_serve(inputs, pool, class);
    store.storage.local_classes(shape).any(|class| store.pools.valid().any(|pool| is_awaited(&pool.id, class)))
}

fn why_paused(inputs: Inputs, pool: &PoolId, class: &Name, is_known_to_serve: bool) -> Option<&'static str> {
    if inputs.memory.backoff.without_volumes.is_paused(&(pool.clone(), class.clone()), inputs.now) {
        Some("backs off, since its last node brought no")
    } else {
        (!is_known_to_serve && is_on_trial(inputs, pool, class)).then_some("waits to see whether its new node brings a")
    }
}

fn is_on_trial(Inputs { store, reservations, .. }: Inputs, pool: &PoolId, class: &Name) -> bool {
    let hosts = store.fleet.claims_of(pool).filter_map(|it| reservations.nodes.get(&HostId::Claim(it.id.clone())));
    let mut slots = hosts.flat_map(|info| info.open_slots.iter());
    slots.any(|slots| store.storage.local_classes(&slots.shape).contains(class))
}

fn is_known_to_serve(inputs @ Inputs { store, .. }: Inputs, pool: &PoolId, class: &Name) -> bool {
    let volumes = store.storage.volumes_of(class);
    relies_on_remote(inputs, &volumes, class) || !seen_in(store, &volumes, pool).is_empty()
}

/// Whether any node will do, since a volume is free that is tied to none. It may yet be too small or in another zone,
/// which only a node that has stayed unused shows.
fn relies_on_remote(Inputs { store, memory, now, .. }: Inputs, volumes: &ClassVolumes, class: &Name) -> bool {
    let has_failed =
        |pool: &PoolId| memory.backoff.without_volumes.has_failed_lately(&(pool.clone(), class.clone()), now);
    volumes.has_free_remote && !store.pools.valid().any(|pool| has_failed(&pool.id))
}

/// By instance type: the most volumes that one of the pool's nodes has, if any has one.
fn seen_in(store: &Store, volumes: &ClassVolumes, pool: &PoolId) -> BTreeMap<Name, u32> {
    let counts = store.fleet.claims_of(pool).filter_map(|claim| {
        Some((claim.template.labels.get(keys::INSTANCE_TYPE)?.clone(), volumes.on(store.fleet.node_of(claim)?).all))
    });
    counts.filter(|(_, count)| *count > 0).into_grouping_map().max().into_iter().collect()
}
