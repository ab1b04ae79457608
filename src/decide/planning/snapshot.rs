//! The planner's view of the cluster. The server, the observer and `tenon plan` all take it here.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::{Itertools, chain};

use super::{costs, local_volumes, pod_groups};
use crate::decide::disruption::evictions::Workloads;
use crate::decide::{Inputs, Steering, binding, devices};
use crate::model::{
    Catalog, Claim, Host, Plan, PodSet, Pool, PoolId, PoolState, Price, Resources, Shape, Snapshot, Unplaced, keys,
};
use crate::plan::{self, disrupt::Exit};
use crate::store::Store;

pub fn snapshot(inputs: Inputs) -> Snapshot {
    snapshot_for(inputs, pending(inputs))
}

/// The snapshot in which these are the pods that need room.
pub fn snapshot_for(inputs: Inputs, pending: Vec<PodSet>) -> Snapshot {
    let Inputs { config, store, reservations, memory, now, .. } = inputs;
    let (hosts, pools) = (hosts(inputs), pools(inputs));
    let all_pods = || pending.iter().chain(hosts.iter().flat_map(|host| host.pods.iter().chain(&host.leaving)));
    let is_bound = |shape: &Shape| reservations.nodes.has_pods_of(shape.key);
    let daemons = store.daemons.all().cloned().collect_vec();
    let shapes = chain(all_pods().map(|pods| &pods.shape), &daemons).map(AsRef::as_ref);
    let mut snapshot = Snapshot {
        dynamic_resources: Arc::new(devices::dynamic_resources(inputs, shapes, &hosts)),
        offering_usage: crate::decide::claim::offering_usage(inputs, pools.iter().map(|state| &*state.catalog)),
        pools,
        daemons,
        namespaces: store.namespaces.clone(),
        volumes: Arc::new(store.storage.resolve(all_pods().map(|pods| &*pods.shape), is_bound)),
        exhausted: memory.backoff.unavailable_offerings(now),
        unsteered: match config.steering {
            // No scheduler calls an observer, but they would call Tenon.
            _ if config.observes => Default::default(),
            Steering::Auto => binding::unsteered(inputs),
            Steering::On => Default::default(),
            Steering::Off => all_pods().map(|pods| pods.shape.scheduler.clone()).collect(),
        },
        policy: config.policy.clone(),
        most_useful_cost: None,
        usage: total_usage(inputs),
        group_minimums: pod_groups::minimums(store, &pending),
        hosts,
        pending,
    };
    local_volumes::set_limits(inputs, &mut snapshot);
    snapshot
}

/// The pods that need room, less those for which a node was lately bought in vain.
pub fn pending(Inputs { reservations, memory, now, .. }: Inputs) -> Vec<PodSet> {
    let mut pending = reservations.pending();
    pending.retain(|pods| !memory.backoff.unused_by.is_paused(&pods.shape.key, now));
    pending
}

/// The summed capacity of each pool's claims, those in flight included. `counts` is asked about unsettled claims.
pub fn usage(store: &Store, counts: impl Fn(&Claim) -> bool) -> BTreeMap<PoolId, Resources> {
    let settled = store.totals.by_pool().iter().map(|(pool, total)| (pool.clone(), total.capacity.clone()));
    let mut usage: BTreeMap<_, _> = settled.collect();
    for claim in store.totals.unsettled().filter(|claim| counts(claim)) {
        if let Some(pool) = &claim.pool {
            *usage.entry(pool.clone()).or_default() += &store.catalogs.capacity(claim, &store.pools);
        }
    }
    usage
}

/// Why the pool launches nothing at present, as the end of a sentence.
pub fn why_idle(Inputs { store, memory, now, .. }: Inputs, pool: &Pool) -> Option<String> {
    if pool.deleting {
        Some("is being deleted".to_owned())
    } else if let Some(cause) = store.catalogs.failure(&pool.template.settings) {
        Some(format!("has no instance types: {cause}"))
    } else if let Some(cause) = store.catalogs.pause(pool) {
        Some(format!("launches nothing while {cause}"))
    } else {
        let avoided = memory.backoff.suspects.avoided(&pool.id, now);
        let cause = &avoided.clone().last()?.cause;
        let mut offerings = plan::allowed_offerings(pool, store.catalogs.of_pool(pool)?).into_iter();
        let is_all_avoided =
            offerings.all(|(it, offering)| avoided.clone().any(|suspect| suspect.covers(it, offering)));
        is_all_avoided.then(|| format!("is paused after failed launches: {cause}"))
    }
}

/// The pool's catalog, in which the offerings that it avoids are unavailable.
fn catalog_for_launches(Inputs { store, memory, now, .. }: Inputs, pool: &Pool) -> Option<Arc<Catalog>> {
    let mut catalog = store.catalogs.of_pool(pool)?.clone();
    for suspect in memory.backoff.suspects.avoided(&pool.id, now) {
        for it in &mut Arc::make_mut(&mut catalog).types {
            let covered = it.offerings.iter().map(|offering| suspect.covers(it, offering)).collect_vec();
            it.offerings.iter_mut().zip(covered).for_each(|(offering, is_covered)| offering.available &= !is_covered);
        }
    }
    Some(catalog)
}

/// Why the pool could launch no node of any size in place of one that goes, as the end of a sentence.
pub fn why_irreplaceable(inputs: Inputs, pool: &Pool) -> Option<String> {
    why_idle(inputs, pool).or_else(|| match catalog_for_launches(inputs, pool) {
        Some(catalog) => Some(format!("has no offering: {}", plan::why_no_offering(pool, &catalog)?)),
        None => Some("has no instance types yet".to_owned()),
    })
}

/// Why each of the plan's unplaced pods gets no node, with the pools and offerings that the planner never saw.
pub fn why_unplaced(inputs: Inputs, plan: &Plan) -> Vec<(PodSet, String)> {
    let unseen = |pool: &Arc<Pool>| -> String {
        let avoided = inputs.memory.backoff.suspects.avoided(&pool.id, inputs.now);
        let avoided = avoided.map(|suspect| format!("avoids {suspect} for now: {}", suspect.cause));
        let why = why_idle(inputs, pool).map_or_else(|| avoided.unique().collect(), |why| vec![why]);
        why.into_iter().map(|why| format!("; pool {} {why}", pool.id)).collect()
    };
    let unseen: String = inputs.store.pools.valid().map(unseen).collect();
    let reason = |it: &Unplaced| {
        chain([it.reason.clone() + &unseen], local_volumes::why_no_launch(inputs, &it.pods.shape)).join("; ")
    };
    plan.unplaced.iter().map(|it| (it.pods.clone(), reason(it))).collect()
}

/// The pools that may launch now.
fn pools(inputs @ Inputs { store, .. }: Inputs) -> Vec<PoolState> {
    let (mut usage, budgets) = (usage(store, |_| true), costs::spread_budgets_left(inputs));
    let states = store.pools.valid().filter(|pool| why_idle(inputs, pool).is_none()).filter_map(|pool| {
        let catalog = catalog_for_launches(inputs, pool)?;
        let (usage, spread_budget_left) = (usage.remove(&pool.id), budgets.get(&pool.id).copied().unwrap_or(0));
        Some(PoolState { pool: pool.clone(), catalog, usage: usage.unwrap_or_default(), spread_budget_left })
    });
    states.collect()
}

fn hosts(inputs @ Inputs { store, reservations, .. }: Inputs) -> Vec<Host> {
    let (mut hosts, mut workloads) = (Vec::from_iter(reservations.nodes.hosts()), Workloads::new(inputs));
    // The scheduler counts a zone in a spread only if it has a node, which a failed claim will never bring.
    hosts.retain(|host| host.open || host.node_name.is_some());
    hosts.retain_mut(|host| {
        if reservations.nodes.get(&host.id).is_none_or(|info| !info.node.is_disrupting()) {
            return true;
        }
        let pods = host.node_name.iter().flat_map(|node| store.pods.on_node(node));
        let surging: Vec<_> =
            pods.filter(|pod| workloads.judge(pod).exit == Exit::Surge).map(|pod| pod.shape.key).collect();
        host.vacate(|shape| surging.contains(&shape.key))
    });
    for (pod, node) in store.pods.nominated().filter(|(pod, _)| !reservations.assumed.contains(&pod.uid)) {
        if let Some(host) = hosts.iter_mut().find(|host| host.node_name.as_ref() == Some(node)) {
            host.pods.push(PodSet::one(&pod.shape));
        }
    }
    hosts
}

/// What all claims together count against the cluster's limits, and their number, which a provider may limit.
pub fn total_usage(Inputs { config, store, .. }: Inputs) -> Resources {
    let claims = store.fleet.claims().take_while(|_| !config.policy.limits.is_empty());
    let mut usage: Resources = claims.map(|claim| store.catalogs.capacity(claim, &store.pools)).sum();
    usage.set(keys::NODES, store.fleet.claims().len() as i64);
    if config.policy.limits.contains_key(keys::COST) {
        usage.set(keys::COST, store.fleet.claims().filter_map(|claim| store.price(claim)).sum::<Price>().amount());
    }
    usage
}
