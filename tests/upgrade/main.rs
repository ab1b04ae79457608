//! What a released Tenon has stored opens whole, and an upgrade replaces no node.
//!
//! A failure here is a broken promise to users. Fix the code, and leave the recordings as they are.

#![allow(clippy::unwrap_used, reason = "a panic fails the test, also in a helper")]

mod leader;
mod recording;

use std::collections::BTreeMap;

use itertools::Itertools;
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};
use tenon::api;
use tenon::certs::{Credentials, Current, Keyring};
use tenon::model::{Pod, Scheduling};
use tenon::store::{Event, Store};

use self::leader::{Leader, Step};
use self::recording::{Recording, event, read_file};

/// Longer than the waits of a minute for a successor and for an idle slot.
const A_WHILE: i64 = 90;

fn leader_of(recording: &str) -> Leader {
    Leader::of(Recording::open(recording))
}

fn pods(leader: &Leader, is_wanted: impl Fn(&Pod) -> bool) -> Vec<Pod> {
    leader.store().pods.all().filter(|pod| is_wanted(pod)).map(|pod| Pod::clone(pod)).collect()
}

/// Each condition's status and reason, by its type.
fn conditions(claim: &Value) -> BTreeMap<&str, [&Value; 2]> {
    let all = claim["status"]["conditions"].as_array().unwrap().iter();
    all.map(|it| (it["type"].as_str().unwrap(), [&it["status"], &it["reason"]])).collect()
}

/// A reader skips what it does not understand, so only writing a claim again shows that nothing was lost.
#[test]
fn every_object_reads_and_a_claim_is_written_again_as_it_was_stored() {
    for name in Recording::ALL {
        let (leader, mut claims) = (leader_of(name), 0);
        for stored in Recording::open(name).objects {
            let Event::Claim(seen) = event(&stored) else { continue };
            let claim = *seen.object;
            let mut written = json!(api::claim::create(&claim, leader.store().pools.of(&claim).unwrap()));
            let mut blank = claim.clone();
            blank.status = Default::default();
            written["metadata"]["uid"] = json!(claim.uid);
            json_patch::patch(&mut written, &api::claim::status_patch(&blank, &claim).unwrap()).unwrap();

            let subject = format!("{} in {name}", claim.id);
            for field in ["annotations", "labels", "finalizers", "ownerReferences"] {
                assert_eq!(written["metadata"][field], stored["metadata"][field], "{subject}");
            }
            for field in stored["status"].as_object().unwrap().keys().filter(|field| *field != "conditions") {
                assert_eq!(written["status"][field], stored["status"][field], "{field} of {subject}");
            }
            assert_eq!(conditions(&written), conditions(&stored), "{subject}");
            claims += 1;
        }
        assert_eq!(claims, 4, "{name}");
    }
}

#[test]
fn every_node_is_known_as_tenons_and_belongs_to_its_claim() {
    for (name, nodes, closed) in [("launch", 2, 0), ("move-chosen", 2, 0), ("move-closed", 4, 2), ("surge", 4, 2)] {
        let leader = leader_of(name);
        let fleet = &leader.store().fleet;
        assert_eq!(
            (fleet.nodes().len(), fleet.nodes().filter(|it| it.closed_for_removal).count()),
            (nodes, closed),
            "{name}"
        );
        for node in fleet.nodes() {
            let claim = fleet.claim_of(node).unwrap();
            assert!(node.finalized && node.instance_id.is_some(), "{} in {name}", node.name);
            assert_eq!((&node.instance_id, node.claim_generation), (&claim.instance_id, Some(claim.id.generation)));
        }
    }
}

#[test]
fn reservations_name_the_shapes_of_the_pods_that_they_are_for() {
    let is_unschedulable: fn(&Pod) -> bool = |pod| pod.scheduling == Scheduling::Unschedulable;
    for (name, is_awaited, count) in [("launch", is_unschedulable, 4), ("move-chosen", Pod::is_live_workload, 2)] {
        let leader = leader_of(name);
        let reservations = leader.store().fleet.claims().filter_map(|claim| claim.reservations.as_ref());
        let slots = reservations.flat_map(|it| &it.targets).flat_map(|(key, count)| vec![*key; *count as usize]);
        let shapes = pods(&leader, is_awaited).iter().map(|pod| pod.shape.key).sorted().collect_vec();
        assert_eq!(shapes.len(), count, "{name}");
        assert_eq!(slots.sorted().collect_vec(), shapes, "{name}");
    }
}

#[test]
fn no_claim_has_drifted() {
    for name in Recording::ALL {
        let leader = leader_of(name);
        for claim in leader.store().fleet.claims() {
            let pool = leader.store().pools.of(claim).unwrap();
            // A fingerprint that cannot be read is no drift either, but would hide the next edit of the pool.
            assert!(claim.template.fingerprint.is_some(), "{} in {name}", claim.id);
            assert_eq!(claim.template.fingerprint, pool.template.fingerprint, "{} in {name}", claim.id);
            assert_eq!(api::claim::drift(claim, pool), None, "{} in {name}", claim.id);
        }
    }
}

#[test]
fn the_learned_figures_correct_the_catalog_of_each_pool() {
    let mut recording = Recording::open("launch");
    // The nodes would teach the same figures again.
    recording.objects.retain(|it| ["NodePool", "Provisioner", "ConfigMap"].iter().any(|kind| it["kind"] == *kind));
    let mut leader = Leader::of(recording);
    leader.lead_for(1);
    let store = leader.store();
    let figures = |pool: &str, instance_type: &str| {
        let catalog = store.catalogs.of_pool(store.pools.valid().find(|it| it.id.name == pool).unwrap()).unwrap();
        let allocatable = &catalog.types.iter().find(|it| it.name == instance_type).unwrap().allocatable;
        (allocatable.get("memory") >> 20, allocatable.get("pods"))
    };
    assert_eq!([figures("current", "small"), figures("legacy", "small")], [(4006, 30), (4006, 20)]);
    assert_eq!(figures("current", "large"), (16384, 30));
}

#[test]
fn the_secret_serves_as_it_is_and_its_authority_can_still_sign() {
    let secret: Secret = read_file("secret");
    let (now, hosts) = (secret.metadata.creation_timestamp.unwrap().0, ["tenon.tenon.svc".to_owned()]);
    let data = secret.data.unwrap().into_iter().map(|(key, bytes)| (key, bytes.0)).collect();
    let keyring = Keyring::read(&data).unwrap();
    assert!(keyring.is_valid_for(&hosts).unwrap());
    assert!(keyring.refreshed(&hosts, now).unwrap().data() == data, "the Secret would be rewritten");
    let client_authorities = Some(keyring.authorities.cert.clone());
    assert!(Current::default().set(Credentials { server: keyring.server.clone(), client_authorities }).unwrap());

    let renewed = keyring.refreshed(&hosts, now + SignedDuration::from_hours(60 * 24)).unwrap();
    assert!(renewed.server != keyring.server && renewed.authorities == keyring.authorities);
}

#[test]
fn a_launch_is_waited_for_and_not_repeated() {
    let mut leader = leader_of("launch");
    assert_eq!(leader.unbound_and_pending(), (4, 0));
    leader.lead_for(A_WHILE);
    assert_eq!(leader.unbound_and_pending(), (4, 0));
    assert_eq!(leader.steps, []);
    assert!(leader.store().fleet.claims().all(|claim| claim.status.drifted.is_none()));
}

/// Shows that the other tests would notice a purchase.
#[test]
fn a_pod_whose_shape_has_changed_is_bought_a_node() {
    let mut recording = Recording::open("launch");
    let pod = recording.objects.iter_mut().find(|object| object["metadata"]["name"] == "report").unwrap();
    pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = json!("4");
    let mut leader = Leader::of(recording);
    leader.lead_for(A_WHILE);
    assert!(matches!(&leader.steps[..], [Step::CreateClaim(name), ..] if name.starts_with("legacy-")));
}

#[test]
fn a_move_whose_replacements_are_booting_takes_nothing_away() {
    let mut leader = leader_of("move-chosen");
    assert_eq!(leader.store().fleet.claims().filter(|claim| claim.status.disrupted.is_some()).count(), 2);
    leader.lead_for(A_WHILE);
    assert_eq!(leader.steps, []);
    assert!(leader.store().fleet.nodes().all(|node| !node.closed_for_removal && node.taints.is_empty()));
}

#[test]
fn a_move_that_has_closed_its_nodes_stops_no_pod_and_leaves_no_node_closed_for_nothing() {
    let mut leader = leader_of("move-closed");
    let serving = pods(&leader, |pod| pod.ready);
    assert_eq!(serving.len(), 2);
    leader.lead_for(A_WHILE);
    let Store { pods, fleet, .. } = leader.store();
    for pod in serving {
        let node = fleet.node(pod.node().unwrap()).unwrap();
        let claim = fleet.claim_of(node).unwrap();
        assert!(pods.get(&pod.uid).is_some(), "{:?}", leader.steps);
        assert!(!leader.steps.contains(&Step::DeleteInstance(claim.instance_id.clone().unwrap().into())));
        let is_open = !node.closed_for_removal && node.taints.is_empty() && claim.status.disrupted.is_none();
        assert!(is_open || claim.is_leaving(), "{} is neither open nor being drained", node.name);
    }
}

#[test]
fn a_move_that_has_closed_its_nodes_goes_on_with_the_same_replacements() {
    let mut leader = leader_of("move-closed");
    let expected =
        pods(&leader, Pod::is_live_workload).iter().map(|it| Step::DetachPod(it.name.to_string())).collect_vec();
    // No scheduler binds the successors, so their slots would expire in a longer run.
    leader.lead_for(30);
    assert_eq!(leader.steps.iter().sorted().collect_vec(), expected.iter().sorted().collect_vec());
}

#[test]
fn a_detached_pod_is_evicted_once_its_successor_is_ready_and_no_sooner() {
    let mut leader = leader_of("surge");
    let detached = pods(&leader, |pod| pod.eviction.detached_from.is_some());
    assert_eq!(detached.len(), 2);
    leader.lead_for(A_WHILE);
    assert_eq!(leader.steps, []);

    for pod in detached {
        let successor = pods(&leader, |it| !it.ready && it.controller() == pod.controller()).remove(0);
        leader.start_pod(&successor);
        leader.lead_for(15);
        // A simulated node has the name of its instance.
        let node = pod.node().unwrap().to_string();
        let expected =
            [Step::RemovePod(pod.name.to_string()), Step::DeleteInstance(node.clone()), Step::RemoveNode(node)];
        assert_eq!(std::mem::take(&mut leader.steps), expected);
    }
    assert_eq!(leader.store().fleet.claims().len(), 2);
}
