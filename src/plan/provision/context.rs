//! What stays fixed while a plan is made.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;

use super::Strategy;
use super::offers::Offers;
use crate::model::{CpuCredits, Host, Name, PodSet, Snapshot, keys};
use crate::rules::{Amounts, Dimensions, PodData, Preference, Topology, TopologyGroupId};

pub struct Context<'a> {
    pub snapshot: &'a Snapshot,
    pub dimensions: &'a Dimensions<'a>,
    pub topology: &'a Topology<'a>,
    pub offers: &'a Offers<'a>,
    /// The pending shapes, in the order in which they are placed. Other stages refer to a shape by its index here.
    pub pending: Vec<Pending<'a>>,
    /// Pods that no node can help, and why.
    pub unschedulable: Vec<(&'a PodSet, String)>,
    /// The index and the free room of each host that takes pods, in the order in which they are filled.
    pub open_hosts: Vec<(usize, Amounts)>,
    /// For each topology group that pending pods must be near, the indexes of their shapes.
    pub wanting: BTreeMap<TopologyGroupId, Vec<usize>>,
    /// By the name of a burstable instance type.
    cpu_credits: BTreeMap<&'a Name, CpuCredits>,
}

pub struct Pending<'a> {
    pub pods: &'a PodSet,
    pub pod_data: PodData<'a>,
}

impl<'a> Context<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        dimensions: &'a Dimensions<'a>,
        topology: &'a Topology<'a>,
        offers: &'a Offers<'a>,
        strategy: Strategy,
    ) -> Self {
        let look_up = |pods: &'a PodSet| match PodData::new(&pods.shape, snapshot, dimensions, topology) {
            Ok(pod_data) => Ok(Pending { pods, pod_data }),
            Err(reason) => Err((pods, reason)),
        };
        let wanted = snapshot.pending.iter().filter(|pods| pods.count > 0).sorted_by_key(|pods| pods.shape.key);
        let (mut pending, unschedulable): (Vec<Pending>, _) = wanted.map(look_up).partition_result();
        if !strategy.heeds_preferences {
            pending.iter_mut().for_each(|it| it.pod_data.preferences.retain(|it| *it == Preference::RoomForFollowers));
        }
        pending.sort_by_cached_key(|it| serving_order(&it.pod_data));

        let wants =
            pending.iter().enumerate().flat_map(|(index, it)| it.pod_data.wants.iter().map(move |it| (*it, index)));
        let wanting = wants.into_group_map().into_iter().collect();
        let types = snapshot.pools.iter().flat_map(|state| &state.catalog.types);
        let cpu_credits = types.filter_map(|it| Some((&it.name, it.extra_costs.cpu_credits?))).collect();
        let open_hosts = Vec::new();
        let mut context =
            Self { snapshot, dimensions, topology, offers, pending, unschedulable, open_hosts, wanting, cpu_credits };

        // Room on a burstable node costs credits, so such nodes come last. Nodes that have registered come before those
        // in flight. Deletion candidates come after other nodes, and emptier nodes after fuller ones, so that
        // they can go.
        let open = snapshot.hosts.iter().enumerate().filter(|(_, host)| host.open);
        let open_hosts =
            open.map(|(index, host)| (index, dimensions.room_on(host))).sorted_by_cached_key(|(index, room)| {
                let host = &snapshot.hosts[*index];
                let is_burstable = context.cpu_credits(host).is_some();
                (is_burstable, host.node_name.is_none(), host.is_deletion_candidate, room.clone(), &host.id)
            });
        context.open_hosts = open_hosts.collect();
        context
    }

    /// How the host is charged for its CPU, if it is burstable.
    pub fn cpu_credits(&self, host: &Host) -> Option<CpuCredits> {
        self.cpu_credits.get(host.labels.get(keys::INSTANCE_TYPE)?).copied()
    }
}

/// The order in which shapes are placed: by priority, then the targets of an affinity or a spread before the pods that
/// depend on them, then the largest first.
fn serving_order(pod_data: &PodData) -> impl Ord + use<> {
    let turn = match (pod_data.is_affinity_target, pod_data.has_affinity) {
        (true, false) => 0,
        (true, true) => 1,
        (false, true) => 2,
        (false, false) => 3,
    };
    let requests = &pod_data.shape.requests;
    let resources_wanted = requests.iter().count() + pod_data.device_claims.len();
    (
        Reverse(pod_data.shape.priority),
        turn,
        !pod_data.counts_in_others_spread,
        Reverse((resources_wanted, requests.cpu, requests.memory)),
    )
}
