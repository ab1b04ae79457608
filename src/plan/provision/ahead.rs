//! Buys for the curve: in a pool whose load moves, the cheapest nodes for today's pods are not the cheapest to keep.
//!
//! While the load rises, new nodes get room for the pods that are likely to follow, since a small node for each step
//! would later be consolidated at the price of evictions. Otherwise nothing will fill the room of pods that end by
//! themselves, so they get other new nodes than pods that stay, and their nodes run empty.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use super::provision;
use super::stand_in::stand_in;
use crate::model::{
    Host, Launch, Outlook, Owner, Plan, PodSet, Pool, PoolId, Requirement, Resources, Shape, ShapeKey, Snapshot, Spec,
};
use crate::plan::WorkLimit;

/// A node label that exists only while the plan is made. The planner packs pods apart that ask for different values.
const LIFETIME: &str = "tenon.sh/lifetime";
const LASTING: &str = "lasting";
const TRANSIENT: &str = "transient";
/// In a large pool, a share of the pool would be far more than the next few steps of the load.
const MOST_TIMES_LAUNCHED: f64 = 8.0;
/// How many times as much a plan may cost for what it holds, to keep pods apart or for the mix of the expected ones.
const MOST_COST_FACTOR: f64 = 1.5;
/// Transient pods that are less than this share of their pool leave a gap that is cheaper than a node of their own.
const LEAST_SHARE_APART: f64 = 0.05;

/// As [`provision`], but with an eye to what these pools' loads will do next.
pub fn provision_ahead(snapshot: &Snapshot, outlooks: &BTreeMap<PoolId, Outlook>, work_limit: WorkLimit) -> Plan {
    let plain = provision(snapshot, work_limit);
    let Some(mut ahead) = with_expected_pods(snapshot, outlooks, &plain) else { return plain };
    let (expected, mut real_shapes) = (PodSet::requests(&ahead.pending), BTreeMap::new());
    for PodSet { shape, count } in &snapshot.pending {
        let stand_in = Arc::new(kept_apart(shape));
        for host in ahead.hosts.iter_mut().filter(|host| host.barred.contains(&shape.key)) {
            host.barred.insert(stand_in.key);
        }
        real_shapes.insert(stand_in.key, shape.clone());
        ahead.pending.push(PodSet { shape: stand_in, count: *count });
    }
    let plan = provision(&ahead, work_limit);
    // An expected pod without a place shows that a limit is near, and what that has left is for real pods.
    let is_near_limit = plan.unplaced.iter().any(|it| !real_shapes.contains_key(&it.pods.shape.key));
    let plan = with_real_pods_only(plan, &real_shapes);
    let left_out = |plan: &Plan| PodSet::merged(plan.unplaced.iter().map(|it| it.pods.clone()));
    let is_sound =
        !is_near_limit && left_out(&plan) == left_out(&plain) && costs_in_proportion(&plan, &plain, &expected);
    if is_sound { Plan { unplaced: plain.unplaced, failed_groups: plain.failed_groups, ..plan } } else { plain }
}

/// Whether the plan launches in no further pool, and costs not much more than the plain one would with the `expected`
/// requests added.
fn costs_in_proportion(plan: &Plan, plain: &Plan, expected: &Resources) -> bool {
    let launched = PodSet::requests(plain.launches.iter().flat_map(|launch| &launch.pods));
    let in_proportion = plain.cost().0 as f64 * (1.0 + expected.share_of(&launched));
    plan.launches.iter().all(|launch| plain.launches.iter().any(|other| other.pool == launch.pool))
        && plan.cost().0 as f64 <= in_proportion * MOST_COST_FACTOR
}

/// The snapshot with the expected pods as its only pending ones, and with the label for lifetimes on each pool whose
/// new nodes are worth keeping apart. `None` if there is neither.
fn with_expected_pods(snapshot: &Snapshot, outlooks: &BTreeMap<PoolId, Outlook>, plain: &Plan) -> Option<Snapshot> {
    let (mut pools, mut pending, mut is_any_apart) = (snapshot.pools.clone(), Vec::new(), false);
    for pool in pools.iter_mut().map(|state| &mut state.pool) {
        let launched = plain.launches.iter().filter(|launch| launch.pool == pool.id).flat_map(|launch| &launch.pods);
        let (transient, lasting): (Vec<_>, Vec<_>) = launched.cloned().partition(|pods| pods.shape.is_transient());
        let Some(outlook) = outlooks.get(&pool.id).filter(|_| !lasting.is_empty()) else { continue };
        let running = lasting_pods(pool, &snapshot.hosts);
        let load = PodSet::requests(&running);
        let share = |pods: &[PodSet]| PodSet::requests(pods).share_of(&load);
        if outlook.fills_room_in.is_some() {
            let growth = Outlook::ROOM_FOR_GROWTH.min(MOST_TIMES_LAUNCHED * share(&lasting));
            // No device is bought for pods that want none, and no pod is expected that is far larger than the growth.
            let wanted = PodSet::requests(&lasting);
            let is_ordinary = |pods: &&PodSet| {
                pods.shape.resource_claims.is_empty()
                    && pods.shape.requests.iter().all(|(name, _)| wanted.get(name) > 0)
                    && share(&[PodSet::one(&pods.shape)]) <= 2.0 * growth
            };
            pending.extend(more_like(running.iter().filter(is_ordinary), growth, pool));
        } else if share(&transient) >= LEAST_SHARE_APART {
            Arc::make_mut(pool).template.requirements.add(LIFETIME, Requirement::one_of([LASTING, TRANSIENT]));
            is_any_apart = true;
        }
    }
    (is_any_apart || !pending.is_empty()).then(|| Snapshot { pools, pending, ..snapshot.clone() })
}

fn lasting_pods(pool: &Pool, hosts: &[Host]) -> Vec<PodSet> {
    let own = hosts.iter().filter(|host| host.labels.get(&pool.name_label) == Some(&pool.id.name));
    PodSet::merged(
        own.flat_map(|host| &host.pods).filter(|it| it.shape.is_recreated() && !it.shape.is_transient()).cloned(),
    )
}

/// This share more of the running pods, as pods that only take room in the pool, and after all real ones have.
fn more_like<'a>(running: impl Iterator<Item = &'a PodSet>, share: f64, pool: &Pool) -> Vec<PodSet> {
    let mut owed = 0.0;
    let like = |PodSet { shape, count }: &PodSet| {
        owed += share * f64::from(*count);
        let count = Some(owed as u32).filter(|count| *count > 0)?;
        owed -= f64::from(count);
        let spec = Spec {
            owner: Some(Owner::of_expected_pods()),
            scheduler: shape.scheduler.clone(),
            priority: i32::MIN,
            requests: shape.requests.clone(),
            node_terms: shape.node_terms.clone(),
            tolerations: shape.tolerations.clone(),
            ..Spec::default()
        };
        let spec = spec.requiring(&pool.name_label, Requirement::one_of([pool.id.name.clone()]));
        Some(PodSet { shape: Arc::new(Shape::new(spec.requiring(LIFETIME, Requirement::none_of([TRANSIENT])))), count })
    };
    PodSet::merged(running.sorted_by_key(|pods| (pods.shape.requests.cpu, pods.shape.requests.memory)).filter_map(like))
}

/// The shape, with a rule against new nodes that are for pods of the other lifetime. Any other node meets that rule.
fn kept_apart(shape: &Shape) -> Shape {
    let other = if shape.is_transient() { LASTING } else { TRANSIENT };
    Shape::new(stand_in(shape).requiring(LIFETIME, Requirement::none_of([other])))
}

/// Puts the real shapes back, and drops the expected pods and the nodes that were for them alone.
fn with_real_pods_only(mut plan: Plan, real_shapes: &BTreeMap<ShapeKey, Arc<Shape>>) -> Plan {
    let restore = |pods: &mut PodSet| real_shapes.get(&pods.shape.key).map(|real| pods.shape = real.clone()).is_some();
    plan.launches.retain_mut(|Launch { pods, labels, .. }| {
        labels.remove(LIFETIME);
        pods.retain_mut(restore);
        !pods.is_empty()
    });
    plan.placements.retain_mut(|placement| {
        placement.pods.retain_mut(restore);
        !placement.pods.is_empty()
    });
    plan.unplaced.retain_mut(|unplaced| restore(&mut unplaced.pods));
    plan
}
