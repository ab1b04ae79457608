//! A settled cluster: full nodes of three kinds, with 30 pods on each.

use std::iter;

use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value, json};
use tenon::model::{Catalog, InstanceType, keys};

use crate::api_server::ApiServer;
use crate::nodes::{self, Machine};
use crate::workloads::{NAMESPACES, Workload};

const INSTANCE_TYPES: [&str; 3] = ["c6a.4xlarge", "m6a.4xlarge", "r6a.4xlarge"];
const CANDIDATE_TYPES: usize = 20;
const DIFFERENT_PODS: usize = 200;
const DAEMON_SETS: usize = 5;
const DAEMON_MILLI_CPUS: i64 = 50;
const DAEMON_MIB: i64 = 64;
/// How many pods of each size, in thousandths of a CPU, fill a node.
const MIX: [(usize, i64); 4] = [(2, 2000), (5, 1000), (8, 500), (10, 250)];

pub struct Cluster {
    pub provider: axum::Router,
    pub node_names: Vec<String>,
    pub deployments: Vec<Workload>,
    /// Of the Deployments' pods.
    pub pod_names: Vec<String>,
}

impl Cluster {
    pub fn generate(nodes: usize, catalog: &Catalog, api: &ApiServer, rng: &mut Rng) -> Self {
        let put = |plural, object: &Value| {
            api.put(plural, object["metadata"]["name"].as_str().expect("it has a name"), object.to_string());
        };
        put("nodepools", &nodes::pool("0s"));
        for name in (0..NAMESPACES).map(|index| format!("team-{index}")) {
            put("namespaces", &json!({"metadata": {"name": name, "labels": {"kubernetes.io/metadata.name": name}}}));
        }

        let candidates = catalog.types.iter().map(|it| it.name.as_str()).take(CANDIDATE_TYPES).collect_vec();
        let machines = (0..nodes).map(|index| machine(index, nodes, catalog, &candidates)).collect_vec();
        for machine in &machines {
            put("nodes", &machine.node());
            put("nodeclaims", &machine.claim());
            put("csinodes", &machine.csi_node());
        }

        let run = |workload: &Workload, hosts: &mut dyn Iterator<Item = &Machine>| {
            let pods = hosts.enumerate().map(|(replica, host)| {
                let name = workload.pod_name(replica);
                api.put("pods", &name, workload.running_pod(&name, &host.node_name()));
                name
            });
            pods.collect_vec()
        };
        for daemon in (0..DAEMON_SETS).map(|index| Workload::daemon_set(index, DAEMON_MILLI_CPUS, DAEMON_MIB)) {
            put("daemonsets", &daemon.controller);
            run(&daemon, &mut machines.iter());
        }

        let (mut deployments, mut pod_names) = (Vec::new(), Vec::new());
        let kinds = machines.chunk_by(|a, b| a.instance_type.name == b.instance_type.name);
        for (alike, (copies, milli_cpus)) in kinds.cartesian_product(MIX) {
            // Neighbours are in different zones, so each workload's rules hold.
            let mut hosts = iter::repeat_n(alike, copies).flatten().peekable();
            while hosts.peek().is_some() {
                let mib = share_of_memory(alike[0].instance_type, milli_cpus);
                let mut deployment = Workload::deployment(deployments.len(), milli_cpus, mib);
                let pods = run(&deployment, &mut hosts.by_ref().take(1 << rng.u32(0..8)));
                deployment.controller["spec"]["replicas"] = json!(pods.len());
                pod_names.extend(pods);
                put("deployments", &deployment.controller);
                if rng.u32(..4) == 0 {
                    put("poddisruptionbudgets", &deployment.disruption_budget());
                }
                deployments.push(deployment);
            }
        }
        let node_names = machines.iter().map(Machine::node_name).collect();
        Self { provider: crate::provider::router(catalog, &machines), node_names, deployments, pod_names }
    }

    /// Scales the Deployments down by about a third. One that only lost its pods could spare no more of them.
    pub fn shrink(&mut self, api: &ApiServer, rng: &mut Rng) {
        for deployment in &mut self.deployments {
            let replicas = deployment.controller["spec"]["replicas"].as_u64().unwrap_or_default() as usize;
            let gone = (0..replicas).filter(|_| rng.u32(..3) == 0).collect_vec();
            deployment.controller["spec"]["replicas"] = json!(replicas - gone.len());
            api.put("deployments", &deployment.name, deployment.controller.to_string());
            gone.into_iter().for_each(|replica| api.delete("pods", &deployment.pod_name(replica)));
        }
    }

    /// One more pod for each of some Deployments.
    pub fn new_pods(&self) -> Vec<String> {
        self.deployments.iter().take(DIFFERENT_PODS).map(|it| it.new_pod(&format!("{}-new", it.name))).collect()
    }
}

fn machine<'a>(index: usize, nodes: usize, catalog: &'a Catalog, candidates: &'a [&'a str]) -> Machine<'a> {
    let name = INSTANCE_TYPES[index * INSTANCE_TYPES.len() / nodes];
    let instance_type = catalog.types.iter().find(|it| it.name == name).expect("the catalog has it");
    let offerings = instance_type.offerings.iter().filter(|it| it.capacity_type == keys::ON_DEMAND).collect_vec();
    Machine {
        index,
        instance_type,
        offering: instance_type.offering_id(offerings[index % offerings.len()]),
        candidates,
    }
}

/// In mebibytes, so that a node's memory is as full as its CPUs.
fn share_of_memory(instance_type: &InstanceType, milli_cpus: i64) -> i64 {
    let room = &instance_type.allocatable;
    ((room.memory >> 20) - DAEMON_SETS as i64 * DAEMON_MIB) * milli_cpus / room.cpu
}
