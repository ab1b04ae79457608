//! Pods that name one ResourceClaim share its devices, and so have to run where those are.
//!
//! If the claim is allocated, or one of its pods has room, the others are planned for that place. Otherwise one pod is
//! planned with the claim, and the others without it and with an affinity to that pod.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use smol_str::format_smolstr;

use super::stand_in::{StandIns, stand_in};
use crate::model::{
    AffinityTerm, Host, Name, Plan, PodSet, Requirement, Requirements, ResourceClaim, ResourceClaimRef, Shape,
    Snapshot, Spec, keys,
};

/// Pod labels that exist only while the plan is made. The first keeps two shapes from becoming one.
const STANDS_FOR: &str = "tenon.sh/stands-for";
const HOLDS: &str = "holds.tenon.sh/";

/// By namespace and claim name.
type ByClaim<'a, T> = BTreeMap<(&'a Name, &'a Name), T>;

/// Has `place` plan the pods so that each is on the node of the claims that it shares.
pub fn keep_sharers_together(snapshot: &Snapshot, place: impl FnOnce(&Snapshot) -> Plan) -> Plan {
    let (sharing, mut pending): (Vec<_>, Vec<_>) =
        snapshot.pending.iter().cloned().partition(|pods| pods.count > 0 && shared(&pods.shape).next().is_some());
    if sharing.is_empty() {
        return place(snapshot);
    }
    let with_claims = snapshot.hosts.iter().flat_map(|host| host.pods.iter().map(move |pods| (&pods.shape, host)));
    let hosts = with_claims.flat_map(|(shape, host)| shared(shape).map(move |claim| (claim, host))).collect();
    let (mut claims, mut stand_ins) = (SharedClaims { snapshot, hosts, held: BTreeMap::new() }, StandIns::default());
    for PodSet { shape, count } in sharing.iter().sorted_by_key(|it| (Reverse(it.shape.priority), it.shape.key)) {
        for count in [1, count - 1].into_iter().filter(|count| *count > 0) {
            let (spec, rule) = claims.next_stand_in(shape);
            pending.push(PodSet { shape: stand_ins.add(shape, spec, &rule), count });
        }
    }
    stand_ins.plan(snapshot, pending, place)
}

fn shared(shape: &Shape) -> impl Iterator<Item = (&Name, &Name)> {
    shape.resource_claims.iter().filter_map(|claim| Some((&shape.namespace, claim.shared()?)))
}

struct SharedClaims<'a> {
    snapshot: &'a Snapshot,
    /// The host on which a pod with the claim runs or has room.
    hosts: ByClaim<'a, &'a Host>,
    /// The label of the pending pod that is planned with the claim.
    held: ByClaim<'a, Name>,
}

impl<'a> SharedClaims<'a> {
    /// What to plan in place of the next such pod, and the rule that ties it to other pods, if any does.
    fn next_stand_in(&mut self, shape: &'a Shape) -> (Spec, String) {
        let (mut spec, mut ties) = (stand_in(shape), Vec::new());
        spec.labels.insert(STANDS_FOR.into(), format_smolstr!("{}", shape.key));
        for key @ (namespace, name) in shared(shape) {
            let reference = ResourceClaimRef::Claim(name.clone());
            let claim = self.snapshot.dynamic_resources.claims.get(&(namespace.clone(), reference.clone()));
            let Some(Ok(ResourceClaim { devices, node_terms })) = claim else { continue };
            if devices.is_none() {
                spec = spec.requiring_any(node_terms);
            } else if let Some(host) = self.hosts.get(&key) {
                spec = spec.requiring(keys::HOSTNAME, Requirement::one_of(host.labels.get(keys::HOSTNAME).cloned()));
            } else if let Some(label) = self.held.get(&key) {
                spec.affinity.push(beside_pod_with(label, namespace));
            } else {
                let label = self.held.entry(key).or_insert(format_smolstr!("{HOLDS}{name}"));
                spec.labels.insert(label.clone(), Name::default());
                continue;
            }
            spec.resource_claims.retain(|claim| *claim != reference);
            ties.push(format!("it has to run where the devices of its {reference} are"));
        }
        (spec, ties.join("; "))
    }
}

fn beside_pod_with(label: &Name, namespace: &Name) -> AffinityTerm {
    AffinityTerm {
        topology_key: keys::HOSTNAME.into(),
        selector: Some(Requirements::from_iter([(label.clone(), Requirement::exists())])),
        namespaces: [namespace.clone()].into(),
        namespace_selector: None,
    }
}
