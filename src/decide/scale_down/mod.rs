//! Lets nodes run empty by themselves while a pool's load moves, which saves money without an eviction.
//!
//! `nodes` says how soon each node should go, and chooses the deletion candidates, which new pods avoid. `pods` orders
//! the pods of each ReplicaSet that shrinks now and then, as far as `balance` allows, and `costs` writes that order as
//! deletion costs. All of it is worked out afresh from what is on the objects, so a new leader goes on from there, and
//! takes back what no longer applies.

mod balance;
mod costs;
mod nodes;
mod pods;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use itertools::{Itertools, chain, izip};
use jiff::{SignedDuration, Timestamp};

use super::computation::Work;
use super::load::Scaling;
use super::{Computed, Flow, Inputs, NodeEdit, Pass, Requeue, Write};
use crate::model::{CopyOnWrite, Name, Node, Pod};

/// So that the writes hold up no launch for long. Each of them brings another search, and with it the next few.
const WRITES_AT_ONCE: usize = 200;
/// A write that has had no effect, as under an admission policy, must neither be repeated at once nor crowd others out.
const TRY_AGAIN_AFTER: SignedDuration = SignedDuration::from_mins(10);

/// By pod UID: the deletion cost that was last written, and when.
#[derive(Clone, Debug, Default)]
pub(super) struct SentCosts(CopyOnWrite<HashMap<Name, (Option<i32>, Timestamp)>>);

#[derive(Debug, Default)]
pub struct Edits {
    /// The nodes that are to become deletion candidates, or to stop being one.
    nodes: Vec<Arc<Node>>,
    /// The most urgent first.
    costs: Vec<(Arc<Pod>, Option<i32>)>,
}

/// What it takes to empty each node whose scale-down is steered, by the node's name.
type Efforts<'a> = HashMap<&'a Name, f64>;
/// By their UIDs, the ReplicaSets whose pods are ordered, each with the share that it may soon give up at once.
type Shrinking<'a> = BTreeMap<&'a Name, Option<f64>>;

pub(super) fn decide(pass: &mut Pass) -> Flow {
    let Some(Computed::ScaleDown(Edits { nodes, costs })) = pass.take_computed() else {
        return pass.compute(Work::ScaleDown);
    };
    for node in nodes.into_iter().take(WRITES_AT_ONCE) {
        pass.independently(|pass| pass.edit_node(&node, NodeEdit::SetDeletionCandidate(!node.is_deletion_candidate)));
    }
    let (mut sent, now) = (std::mem::take(&mut pass.memory.sent_deletion_costs), pass.now);
    sent.0.retain(|_, (_, at)| now.duration_since(*at) < TRY_AGAIN_AFTER);
    let is_new = |(pod, cost): &(Arc<Pod>, _)| sent.0.get(&pod.uid).is_none_or(|(before, _)| before != cost);
    for (pod, cost) in costs.into_iter().filter(is_new).take(WRITES_AT_ONCE).collect_vec() {
        sent.0.insert(pod.uid.clone(), (cost, now));
        pass.independently(|pass| pass.write(Write::SetDeletionCost(Pod::clone(&pod), cost)));
    }
    pass.memory.sent_deletion_costs = sent;
    Ok(Requeue::ON_CHANGE)
}

pub(super) fn edits(inputs @ Inputs { store, memory, now, .. }: Inputs) -> Edits {
    let (mut efforts, mut candidates, mut shrinking) = (Efforts::new(), BTreeSet::new(), Shrinking::new());
    for (id, outlook) in memory.loads.outlooks(now) {
        let pool = store.pools.get(&id).filter(|it| it.empty_ttl.is_some() && !it.disruption.leaves_scale_down_alone);
        let Some((pool, scaling)) = pool.zip(memory.loads.scaling(&id)) else { continue };
        let ranked = nodes::rank(inputs, pool, &outlook, scaling);
        candidates.extend(nodes::deletion_candidates(&ranked).map(|node| &node.name));
        // A node that is being drained keeps its mark while the load moves, which spares a write for most nodes.
        let leaving = store.fleet.claims_of(&id).filter(|it| it.is_leaving()).filter_map(|it| store.fleet.node_of(it));
        candidates.extend(leaving.filter(|node| node.is_deletion_candidate).map(|node| &node.name));
        efforts.extend(ranked.iter().map(|it| (&it.node.name, it.effort)));
        add_shrinking(&mut shrinking, ranked.iter().flat_map(|it| store.pods.on_node(&it.node.name)), scaling);
    }
    let nodes = store.fleet.claims().filter_map(|claim| store.fleet.node_of(claim));
    Edits {
        nodes: nodes.filter(|node| node.is_deletion_candidate != candidates.contains(&node.name)).cloned().collect(),
        costs: changed_costs(inputs, &shrinking, &efforts),
    }
}

fn add_shrinking<'a>(shrinking: &mut Shrinking<'a>, pods: impl Iterator<Item = &'a Arc<Pod>>, scaling: &Scaling) {
    let has_cost = |pod: &Pod| pod.deletion_cost.tenons().is_some();
    for pod in pods.filter(|pod| pod.shape.is_recreated()).unique_by(|pod| (pod.shape.key, has_cost(pod))) {
        let scaled = scaling.of(&pod.shape).filter(|it| it.steepest_shrink > 0.0);
        // A cost that is there already is the last leader's word that the workload shrinks.
        if let Some(replica_set) = pod.controller().filter(|_| scaled.is_some() || has_cost(pod)) {
            let share = scaled.filter(|it| !it.is_growing()).map(|it| it.steepest_shrink);
            let most = shrinking.entry(replica_set).or_default();
            *most = chain(*most, share).reduce(f64::max);
        }
    }
}

/// The costs to take back, and then those to set, with the first turns of all ReplicaSets before their later ones.
fn changed_costs(inputs: Inputs, shrinking: &Shrinking, efforts: &Efforts) -> Vec<(Arc<Pod>, Option<i32>)> {
    let mut wanted = BTreeMap::new();
    for (replica_set, share) in shrinking {
        let order = pods::deletion_order(inputs, replica_set, *share, efforts);
        let costs = costs::in_order(&order.iter().map(|pod| pod.deletion_cost.tenons()).collect_vec());
        wanted.extend(izip!(0.., order, costs).map(|(turn, pod, cost)| (&pod.uid, (turn, pod, cost))));
    }
    let marked = inputs.store.pods.all().filter(|pod| pod.deletion_cost.tenons().is_some() && pod.is_live_workload());
    let taken_back = marked.filter(|pod| !wanted.contains_key(&pod.uid)).sorted_by_key(|pod| &pod.uid);
    let set = wanted.values().filter(|(_, pod, cost)| pod.deletion_cost.tenons() != Some(*cost));
    let set = set.sorted_by_key(|(turn, ..)| turn).map(|(_, pod, cost)| (Arc::clone(pod), Some(*cost)));
    taken_back.map(|pod| (pod.clone(), None)).chain(set).collect()
}
