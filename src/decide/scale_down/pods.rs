//! The order in which a ReplicaSet should delete its pods: from the nodes that are to go first.

use std::sync::Arc;

use itertools::Itertools;

use super::Efforts;
use super::balance::Balance;
use super::nodes::CLEARLY_LESS;
use crate::decide::Inputs;
use crate::model::{Name, Node, Objective, Pod};

/// So many times the pods of a ReplicaSet's steepest scale-down get their turn, in case two come before the next look.
const SCALE_DOWNS_AHEAD: f64 = 1.5;
/// Bounds the work for one ReplicaSet. More pods get their turn as these go.
const MOST_ORDERED: usize = 500;

struct Replica<'a> {
    pod: &'a Arc<Pod>,
    node: &'a Node,
    /// That of its node. It is infinite if Tenon does not steer the scale-down there.
    effort: f64,
}

/// The pods that the ReplicaSet should delete first, in that order.
///
/// `shrinks_by` is the share of its pods that the ReplicaSet may give up at once. If it is `None`, no scale-down is
/// near, and the pods that have a turn keep it unless that does harm.
pub(super) fn deletion_order<'a>(
    Inputs { config, store, .. }: Inputs<'a>,
    replica_set: &Name,
    shrinks_by: Option<f64>,
    efforts: &Efforts,
) -> Vec<&'a Arc<Pod>> {
    let pods = || store.pods.of_owner(replica_set).filter(|pod| pod.is_live_workload());
    // Any cost of Tenon's would change the order that the workload's owner has asked for.
    let Some(first) = pods().next().filter(|_| pods().all(|pod| pod.deletion_cost.users().is_none())) else {
        return Vec::new();
    };
    // A rollout is about to replace the old pods, and is still adding new ones.
    let shrinks_by = shrinks_by.filter(|_| store.workloads.replicas(&first.shape).is_none_or(|it| !it.is_rolling_out));
    let replicas = pods().filter_map(|pod| {
        let node = store.fleet.node(pod.node()?)?;
        Some(Replica { pod, node, effort: efforts.get(&node.name).copied().unwrap_or(f64::INFINITY) })
    });
    order(replicas.collect(), shrinks_by, &config.policy.objective)
}

fn order<'a>(mut left: Vec<Replica<'a>>, shrinks_by: Option<f64>, objective: &Objective) -> Vec<&'a Arc<Pod>> {
    let Some(shape) = left.first().map(|it| &it.pod.shape) else { return Vec::new() };
    left.sort_by(|a, b| a.effort.total_cmp(&b.effort).then(a.node.name.cmp(&b.node.name)));
    let (mut balance, mut order) =
        (Balance::new(shape, objective, &left.iter().map(|it| it.node).collect_vec()), Vec::new());
    let least = (shrinks_by.unwrap_or(0.0) * SCALE_DOWNS_AHEAD * left.len() as f64).ceil() as usize;
    // The last pod has none to go before.
    while order.len() < MOST_ORDERED && left.len() > 1 {
        let harms = left.iter().map(|it| it.node).map(balance.harm_of_deleting()).collect_vec();
        let Some(best) = harms.iter().position_min().filter(|best| left[*best].effort.is_finite()) else { break };
        let is_urgent = order.len() < least;
        let is_good_enough = |at: &usize| {
            let effort = left[*at].effort;
            harms[*at] == harms[best]
                && if is_urgent { effort * CLEARLY_LESS <= left[best].effort } else { effort.is_finite() }
        };
        let had_turns =
            (best..left.len()).filter(is_good_enough).filter_map(|at| Some((left[at].pod.deletion_cost.tenons()?, at)));
        let Some(next) = had_turns.min().map(|(_, at)| at).or(is_urgent.then_some(best)) else { break };
        let replica = left.remove(next);
        balance.delete(replica.node);
        order.push(replica.pod);
    }
    order
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::super::costs;
    use super::*;
    use crate::model::fixtures::{pod, replica};
    use crate::model::{DeletionCost, Labels, Shape, Spec, Split, Spread, keys};

    const NO_PREMIUM: Objective = Objective { node_cost: crate::model::Price(0), spread_premium: 0 };

    /// Nodes `0` to `5` are in three zones by turns, and the last three are spot.
    fn nodes() -> Vec<Node> {
        let node = |index: usize| {
            let (name, capacity_type) = (index.to_string(), if index < 3 { keys::ON_DEMAND } else { keys::SPOT });
            let labels = [
                (keys::HOSTNAME, &*name),
                (keys::ZONE, ["a", "b", "c"][index % 3]),
                (keys::CAPACITY_TYPE, capacity_type),
            ];
            let labels = Labels::from(labels.map(|(key, value)| (key.into(), value.into())));
            Node { name: name.into(), labels: labels.into(), ..Node::default() }
        };
        (0..6).map(node).collect()
    }

    fn spread_over_zones() -> Spec {
        let spread = Spread {
            topology_key: keys::ZONE.into(),
            max_skew: 1,
            min_domains: 1,
            required: true,
            selector: None,
            honors_node_affinity: true,
            honors_taints: false,
        };
        Spec { spread: vec![spread], ..replica("web", 1, 1, 1) }
    }

    /// Two pods on each node, which is the first character of their names.
    fn pods(spec: Spec) -> Vec<Arc<Pod>> {
        let shape = Arc::new(Shape::new(spec));
        (0..12).map(|nth| Arc::new(pod(&format!("{}-{nth}", nth / 2), &shape))).collect()
    }

    fn ordered(pods: &[Arc<Pod>], efforts: [f64; 6], shrinks_by: Option<f64>, objective: &Objective) -> Vec<Arc<Pod>> {
        let nodes = nodes();
        let replicas =
            pods.iter().enumerate().map(|(nth, pod)| Replica { pod, node: &nodes[nth / 2], effort: efforts[nth / 2] });
        order(replicas.collect(), shrinks_by, objective).into_iter().cloned().collect()
    }

    fn on_nodes(order: &[Arc<Pod>]) -> String {
        order.iter().map(|pod| &pod.name[..1]).collect()
    }

    #[test]
    fn pods_go_from_the_first_nodes_as_far_as_their_rules_allow() {
        let (plain, efforts) = (replica("web", 1, 1, 1), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
        let cases = [
            ("no rule", plain.clone(), NO_PREMIUM, "001122334"),
            ("a hard spread", spread_over_zones(), NO_PREMIUM, "012012345"),
            ("an on-demand share", Spec { split: Some(Split::Count(4)), ..plain }, NO_PREMIUM, "003344551"),
        ];
        for (name, spec, objective, expected) in cases {
            assert_eq!(on_nodes(&ordered(&pods(spec), efforts, Some(0.5), &objective)), expected, "{name}");
        }
    }

    #[test]
    fn a_workload_is_not_left_in_one_zone_unless_nothing_is_spent_on_spread() {
        // Nodes `2` and `5`, which are to go last, are both in the third zone.
        let (pods, efforts) = (pods(replica("web", 1, 1, 1)), [1.0, 2.0, 5.0, 3.0, 4.0, 6.0]);
        let first_eight = |objective| on_nodes(&ordered(&pods, efforts, Some(0.5), &objective)[..8]);
        assert_eq!(first_eight(NO_PREMIUM), "00113344");
        assert!(first_eight(Objective::default()).contains('2'));
    }

    #[test]
    fn no_pod_gets_a_turn_on_a_node_that_is_not_steered_nor_after_one_that_has_to_come_from_there() {
        let efforts = [1.0, 2.0, f64::INFINITY, 4.0, 5.0, f64::INFINITY];
        assert_eq!(on_nodes(&ordered(&pods(spread_over_zones()), efforts, Some(1.0), &NO_PREMIUM)), "01");
    }

    #[test]
    fn an_order_that_has_been_written_stands() {
        for seed in 0..200 {
            let mut rng = Rng::with_seed(seed);
            let mut pods = pods(if rng.bool() { spread_over_zones() } else { replica("web", 1, 1, 1) });
            for _ in 0..4 {
                let (efforts, shrinks_by) = ([(); 6].map(|()| rng.f64()), rng.bool().then(|| rng.f64()));
                let mut write = || {
                    let order = ordered(&pods, efforts, shrinks_by, &Objective::default());
                    let costs = costs::in_order(&order.iter().map(|pod| pod.deletion_cost.tenons()).collect_vec());
                    for pod in &mut pods {
                        let cost = order.iter().position(|it| it.uid == pod.uid).map(|turn| costs[turn]);
                        Arc::make_mut(pod).deletion_cost = cost.map_or(DeletionCost::Unset, DeletionCost::Tenons);
                    }
                    pods.iter().map(|pod| pod.deletion_cost).collect_vec()
                };
                assert_eq!(write(), write(), "seed {seed}");
            }
        }
    }
}
