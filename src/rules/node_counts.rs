//! Rules among the pods of one node, reduced to counting.
//!
//! Host ports, and anti-affinity and spread by hostname, all say "at most so many of those pods beside me".
//! In this form they hold whatever order the scheduler binds the pods in.

/// Identifies a topology group: one set of pods that some constraint counts.
pub type TopologyGroupId = usize;

/// For each topology group, how many pods one pod or several add to a node, and the most that they allow there.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeCounts(Vec<Entry>);

/// The [`NodeCounts`] of all the pods on one node.
pub type Occupancy = NodeCounts;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    group: TopologyGroupId,
    count: u32,
    most: u32,
}

impl NodeCounts {
    pub fn join(&mut self, group: TopologyGroupId) {
        self.entry(group).count += 1;
    }

    /// Allows at most `most` pods of the group on the node, including this pod if it is in the group.
    pub fn limit(&mut self, group: TopologyGroupId, most: u32) {
        let entry = self.entry(group);
        entry.most = entry.most.min(most);
    }

    pub fn count(&self, group: TopologyGroupId) -> u32 {
        self.find(group).map_or(0, |at| self.0[at].count)
    }

    pub fn add(&mut self, pod: &Self, copies: u32) {
        for Entry { group, count, most } in &pod.0 {
            let entry = self.entry(*group);
            entry.count = entry.count.saturating_add(count.saturating_mul(copies));
            entry.most = entry.most.min(*most);
        }
    }

    /// How many copies of `pod` can join, up to `wanted`.
    pub fn room_for(&self, pod: &Self, wanted: u32) -> u32 {
        pod.0.iter().fold(wanted, |copies, entry| {
            let (count, most) = self.find(entry.group).map_or((0, u32::MAX), |at| (self.0[at].count, self.0[at].most));
            match entry.count {
                0 if count > entry.most => 0,
                0 => copies,
                each => copies.min(most.min(entry.most).saturating_sub(count) / each),
            }
        })
    }

    /// A lower bound on the nodes that `all_pods` need, given this pod's limits.
    pub fn nodes_needed(&self, all_pods: &Self) -> f64 {
        let limited = self.0.iter().filter(|entry| entry.count > 0 && entry.most < u32::MAX);
        limited.map(|entry| f64::from(all_pods.count(entry.group)) / f64::from(entry.most.max(1))).fold(0.0, f64::max)
    }

    fn find(&self, group: TopologyGroupId) -> Result<usize, usize> {
        self.0.binary_search_by_key(&group, |entry| entry.group)
    }

    fn entry(&mut self, group: TopologyGroupId) -> &mut Entry {
        let at = self.find(group).unwrap_or_else(|at| {
            self.0.insert(at, Entry { group, count: 0, most: u32::MAX });
            at
        });
        &mut self.0[at]
    }
}
