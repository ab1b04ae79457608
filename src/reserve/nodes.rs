//! Every host's [`NodeInfo`], with the indexes over them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem;
use std::sync::Arc;

use super::node_info::BoundPods;
use super::replicas::ReplicasByNode;
use super::summary::{NodeKey, NodeSummary, Summaries};
use super::{ExpectedNode, NodeInfo, PodCounts};
use crate::model::{CopyOnWrite, Host, HostId, Name, Pod, Shape, ShapeKey, ShardedMap};

/// The hash maps serve lookups alone. Whatever is iterated is ordered, so that decisions do not depend on hashing.
#[derive(Clone, Debug, Default)]
pub struct Nodes {
    infos: ShardedMap<HostId, CopyOnWrite<NodeInfo>>,
    ids: CopyOnWrite<BTreeSet<HostId>>,
    by_name: ShardedMap<Name, HostId>,
    summaries: CopyOnWrite<Summaries>,
    /// Pods on nodes that are not known, since the watches run apart.
    on_unknown_nodes: CopyOnWrite<HashMap<Name, BoundPods>>,
    /// Hosts that have a reservation, or bar a shape.
    reserved: CopyOnWrite<BTreeSet<HostId>>,
    with_headroom: CopyOnWrite<BTreeSet<HostId>>,
    disrupting: CopyOnWrite<BTreeSet<HostId>>,
    /// How many pods of each shape are bound, and not terminating.
    pods_per_shape: ShardedMap<ShapeKey, u32>,
    replicas: ReplicasByNode,
    /// Where the pods that keep a share off spot are bound, so that no call has to search every node for them.
    with_spot_share: CopyOnWrite<BTreeMap<ShapeKey, PodsByNode>>,
}

#[derive(Clone, Debug)]
struct PodsByNode {
    shape: Arc<Shape>,
    counts: CopyOnWrite<BTreeMap<Name, u32>>,
}

impl Nodes {
    pub fn get(&self, id: &HostId) -> Option<&NodeInfo> {
        self.infos.get(id).map(|info| &**info)
    }

    pub fn host_of(&self, node: &str) -> Option<&HostId> {
        self.by_name.get(node)
    }

    pub fn named(&self, node: &str) -> Option<(&HostId, &NodeInfo)> {
        self.entry(self.host_of(node)?)
    }

    pub fn summary(&self, node: NodeKey) -> Option<&NodeSummary> {
        self.summaries.get(&node)
    }

    /// All nodes as the planner sees them.
    pub fn hosts(&self) -> impl Iterator<Item = Host> {
        self.all().map(|(id, info)| info.to_host(id))
    }

    pub fn all(&self) -> impl Iterator<Item = (&HostId, &NodeInfo)> {
        self.among(&self.ids)
    }

    /// The hosts that have a reservation, or bar a shape.
    pub fn reserved(&self) -> impl Iterator<Item = (&HostId, &NodeInfo)> {
        self.among(&self.reserved)
    }

    pub fn with_slots_for(&self, key: ShapeKey) -> impl Iterator<Item = (&HostId, &NodeInfo)> {
        self.reserved().filter(move |(_, info)| info.open_slots.count(key) > 0)
    }

    pub fn with_headroom(&self) -> impl Iterator<Item = (&HostId, &NodeInfo)> {
        self.among(&self.with_headroom)
    }

    /// The hosts that a move has chosen, or that are being drained.
    pub fn disrupting(&self) -> impl Iterator<Item = (&HostId, &NodeInfo)> {
        self.among(&self.disrupting)
    }

    /// Whether any pod of this shape is bound, and not terminating.
    pub fn has_pods_of(&self, shape: ShapeKey) -> bool {
        self.pods_per_shape.contains_key(&shape)
    }

    /// The nodes that have pods of this shape's workload, sorted, each with their number.
    pub fn replicas_of(&self, shape: &Shape) -> &[(NodeKey, u32)] {
        self.replicas.of(shape)
    }

    /// Each node with its count of the pods that keep a share off spot and whose shape is among those asked for.
    pub fn with_spot_share(&self, is_asked_for: impl Fn(&Shape) -> bool) -> impl Iterator<Item = (&NodeInfo, u32)> {
        let counts = self.with_spot_share.values().filter(move |it| is_asked_for(&it.shape));
        counts.flat_map(|it| it.counts.iter()).filter_map(|(node, count)| Some((self.named(node)?.1, *count)))
    }

    fn entry(&self, id: &HostId) -> Option<(&HostId, &NodeInfo)> {
        self.infos.get_key_value(id).map(|(id, info)| (id, &**info))
    }

    fn among<'a>(&'a self, ids: &'a BTreeSet<HostId>) -> impl Iterator<Item = (&'a HostId, &'a NodeInfo)> {
        ids.iter().filter_map(|id| self.entry(id))
    }

    /// The only way to change a [`NodeInfo`], so that no index falls behind it.
    pub(super) fn edit<T>(&mut self, id: &HostId, change: impl FnOnce(&mut NodeInfo) -> T) -> Option<T> {
        let info = &mut **self.infos.get_mut(id)?;
        let outcome = change(info);
        if let Some(name) = &info.node.node_name {
            self.summaries.insert(NodeKey::of(name), NodeSummary::of(info));
        }
        self.reserved.include(id, info.reservation.is_some() || !info.barred.is_empty());
        self.with_headroom.include(id, !info.headroom.is_empty());
        self.disrupting.include(id, info.node.is_disrupting());
        Some(outcome)
    }

    /// Makes sure that the host exists, and gives it the node's name with the pods that are bound there.
    pub(super) fn link(&mut self, id: &HostId, node: &ExpectedNode) {
        self.unlink(id);
        if let Some(previous) = node.node_name.as_ref().and_then(|name| self.by_name.get(name)).cloned() {
            self.unlink(&previous);
        }
        self.ids.include(id, true);
        let info = self.infos.entry(id.clone()).or_default();
        if let Some(name) = &node.node_name {
            info.bound = self.on_unknown_nodes.remove(name).unwrap_or_default();
            self.by_name.insert(name.clone(), id.clone());
        }
    }

    pub(super) fn remove(&mut self, id: &HostId) {
        if self.infos.contains_key(id) {
            self.unlink(id);
            self.infos.remove(id);
            for index in [&mut self.ids, &mut self.reserved, &mut self.with_headroom, &mut self.disrupting] {
                index.include(id, false);
            }
        }
    }

    fn unlink(&mut self, id: &HostId) {
        let Some(info) = self.infos.get_mut(id) else { return };
        let Some(name) = info.node.node_name.take() else { return };
        self.by_name.remove(&name);
        self.summaries.remove(&NodeKey::of(&name));
        let bound = mem::take(&mut info.bound);
        if !bound.is_empty() {
            self.on_unknown_nodes.insert(name, bound);
        }
    }

    /// Counts a bound pod in the indexes by shape. Returns its host, whose [`BoundPods`] must count it too.
    pub(super) fn count_bound(&mut self, pod: &Pod, node: &Name, is_present: bool) -> Option<HostId> {
        if pod.deleted_at.is_none() {
            let before = self.pods_per_shape.get(&pod.shape.key).copied().unwrap_or(0);
            let pods = before.saturating_add_signed(if is_present { 1 } else { -1 });
            self.pods_per_shape.put(&pod.shape.key, (pods > 0).then_some(pods));
            self.replicas.count(&pod.shape, NodeKey::of(node), is_present);
            if pod.shape.split.is_some() {
                self.count_spot_share(&pod.shape, node, is_present);
            }
        }
        let host = self.by_name.get(node).cloned();
        if host.is_none() {
            let bound = self.on_unknown_nodes.entry(node.clone()).or_default();
            bound.count(pod, is_present);
            if bound.is_empty() {
                self.on_unknown_nodes.remove(node);
            }
        }
        host
    }

    fn count_spot_share(&mut self, shape: &Arc<Shape>, node: &Name, is_present: bool) {
        let new = || PodsByNode { shape: shape.clone(), counts: CopyOnWrite::default() };
        let counts = &mut self.with_spot_share.entry(shape.key).or_insert_with(new).counts;
        let pods = counts.remove(node).unwrap_or(0).saturating_add_signed(if is_present { 1 } else { -1 });
        if pods > 0 {
            counts.insert(node.clone(), pods);
        } else if counts.is_empty() {
            self.with_spot_share.remove(&shape.key);
        }
    }
}

impl BoundPods {
    pub(super) fn count(&mut self, pod: &Pod, is_present: bool) {
        let counts: &mut PodCounts = if pod.deleted_at.is_some() { &mut self.terminating } else { &mut self.staying };
        if is_present {
            counts.add(&pod.shape, 1);
        } else {
            counts.remove(&pod.shape, 1);
        }
        if pod.pins_its_node() {
            self.pinning = self.pinning.saturating_add_signed(if is_present { 1 } else { -1 });
        }
    }
}
