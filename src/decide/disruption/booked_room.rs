//! Keeps consolidation from spoiling the room that ProvisioningRequests have booked.
//!
//! A scheduler that is not steered prefers the emptiest node, and a booked node looks empty to it. It would put the
//! successors of evicted pods there, and the request would have to wait for another node.

use crate::model::{Host, Pod, Snapshot};
use crate::plan::disrupt::Candidate;
use crate::rules;

pub(super) struct BookedRoom<'a> {
    snapshot: &'a Snapshot,
    hosts: Vec<&'a Host>,
}

impl<'a> BookedRoom<'a> {
    pub fn of(snapshot: &'a Snapshot) -> Self {
        let is_booked = |host: &&Host| host.pods.iter().any(|pods| pods.shape.is_booked());
        Self { snapshot, hosts: snapshot.hosts.iter().filter(is_booked).collect() }
    }

    /// Why the node is not to be consolidated until the bookings have ended, if it is not.
    pub fn objection(&self, candidate: &Candidate) -> Option<String> {
        let pod = candidate.pods.iter().map(|it| &it.pod).find(|pod| self.could_be_taken_by(pod))?;
        Some(format!(
            "pod {} is not steered, and could take room that a ProvisioningRequest has booked",
            pod.reference()
        ))
    }

    fn could_be_taken_by(&self, pod: &Pod) -> bool {
        let suits = |host: &&Host| rules::runs_on(&pod.shape, &*host.labels, host.node_name.as_deref(), &host.taints);
        pod.is_live_workload() && self.snapshot.unsteered.contains(&pod.shape.scheduler) && self.hosts.iter().any(suits)
    }
}
