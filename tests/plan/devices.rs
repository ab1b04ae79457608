//! Pods with ResourceClaims. The claims are written as users write them, and read by a Store.

use std::sync::Arc;

use fastrand::Rng;
use itertools::Itertools;
use jiff::Timestamp;
use serde_json::{Value, json};
use tenon::api::decode;
use tenon::api::device::{DeviceDocument, Kind};
use tenon::model::{DeviceRequest, DeviceSet, HostDevices, InstanceType, PodSet, ResourceClaimRef, Snapshot, keys};
use tenon::store::{Event, Store};

use crate::cluster::{GPU, Outcome, cluster, host, instance_type, planned, pool};
use crate::pods::{Pods, pods};

fn cards(count: u32, gib: u32, numa: u32) -> DeviceSet {
    let (attributes, capacity) = (json!({"numa": {"int": numa}}), json!({"memory": {"value": format!("{gib}Gi")}}));
    let written = json!({"driver": "gpu.example.com", "count": count, "attributes": attributes, "capacity": capacity});
    decode::<DeviceDocument>(&written).unwrap().to_model().unwrap()
}

fn with_cards(name: &str, hourly: f64, devices: &[DeviceSet]) -> InstanceType {
    InstanceType { devices: devices.to_vec(), ..instance_type(name, 16, 64, hourly) }
}

fn types() -> Vec<InstanceType> {
    vec![
        instance_type("plain", 16, 64, 0.5),
        with_cards("one-small", 1.0, &[cards(1, 24, 0)]),
        with_cards("two-large", 5.0, &[cards(1, 80, 0), cards(1, 80, 1)]),
        with_cards("six-large", 12.0, &[cards(3, 80, 0), cards(3, 80, 1)]),
    ]
}

/// So many cards of at least this size. No cards stands for all.
fn wanting(count: u32, gib: u32) -> Value {
    let expression = format!("device.capacity['gpu.example.com'].memory.compareTo(quantity('{gib}Gi')) >= 0");
    let mode = if count == 0 { "All" } else { "ExactCount" };
    json!({"deviceClassName": "gpu", "allocationMode": mode, "count": count, "selectors": [{"cel": {"expression": expression}}]})
}

fn exactly(request: Value) -> Value {
    json!({"requests": [{"name": "gpu", "exactly": request}]})
}

fn merged(mut value: Value, more: Value) -> Value {
    json_patch::merge(&mut value, &more);
    value
}

fn claiming(app: &str, count: u32) -> Pods {
    pods(app, count, 500).with(|spec| spec.resource_claims.push(ResourceClaimRef::Template(app.into())))
}

fn sharing(app: &str, count: u32, milli_cpus: i64, claim: &str) -> Pods {
    pods(app, count, milli_cpus).with(|spec| spec.resource_claims.push(ResourceClaimRef::Claim(claim.into())))
}

fn template(name: &str, devices: Value) -> (Kind, String, Value) {
    (Kind::Template, format!("default/{name}"), json!({"spec": {"spec": {"devices": devices}}}))
}

fn claim(name: &str, status: Value) -> (Kind, String, Value) {
    (Kind::Claim, format!("default/{name}"), json!({"spec": {"devices": exactly(wanting(1, 1))}, "status": status}))
}

/// Resolves the snapshot's claims against these objects and a class `gpu`.
fn resolved(mut snapshot: Snapshot, objects: impl IntoIterator<Item = (Kind, String, Value)>) -> Snapshot {
    let selectors = json!([{"cel": {"expression": "device.driver == 'gpu.example.com'"}}]);
    let class = (Kind::Class, "gpu".into(), json!({"spec": {"selectors": selectors, "extendedResourceName": GPU}}));
    let mut store = Store::default();
    for (kind, key, object) in objects.into_iter().chain([class]) {
        let object = kind.read(&decode(&merged(object, json!({"metadata": {}}))).unwrap()).unwrap().unwrap();
        store.apply(Event::Device(key.into(), Box::new(object)), Timestamp::UNIX_EPOCH);
    }
    let pods = snapshot.pending.iter().chain(snapshot.hosts.iter().flat_map(|host| &host.pods));
    let shapes = pods.map(|pods| &pods.shape).chain(&snapshot.daemons).map(AsRef::as_ref);
    snapshot.dynamic_resources = Arc::new(store.devices.resolve(shapes));
    snapshot
}

fn plan_for(count: u32, devices: Value) -> Outcome {
    planned(&resolved(cluster([pool("p").types(types())], [claiming("app", count)]), [template("app", devices)]))
}

fn give_cards(snapshot: &mut Snapshot, host: usize, devices: HostDevices) {
    Arc::make_mut(&mut snapshot.dynamic_resources).hosts.insert(snapshot.hosts[host].id.clone(), devices);
}

#[test]
fn each_kind_of_request_gets_the_cheapest_nodes_that_serve_it() {
    let named = |name, request| merged(request, json!({"name": name}));
    let first_available = |first, second| json!({"requests": [{"name": "gpu", "firstAvailable": [named("a", first), named("b", second)]}]});
    let same_numa = json!({"constraints": [{"matchAttribute": "gpu.example.com/numa"}]});
    let overlapping =
        json!({"requests": [{"name": "a", "exactly": wanting(1, 1)}, {"name": "b", "exactly": wanting(1, 40)}]});
    for (count, devices, expected) in [
        (2, exactly(wanting(1, 1)), &["one-small", "one-small"][..]),
        (8, exactly(wanting(1, 40)), &["six-large", "two-large"]),
        (3, exactly(wanting(2, 1)), &["six-large"]),
        (2, exactly(wanting(0, 40)), &["two-large", "two-large"]),
        (3, exactly(merged(wanting(1, 1), json!({"adminAccess": true}))), &["one-small"]),
        (1, first_available(wanting(1, 100), wanting(1, 1)), &["one-small"]),
        // The scheduler gives each pod its first choice where it can, so six cards do not hold six pods.
        (6, first_available(wanting(3, 40), wanting(1, 40)), &["two-large"; 3]),
        (3, merged(exactly(wanting(2, 1)), same_numa), &["six-large", "six-large"]),
        (1, overlapping, &["two-large"]),
    ] {
        let outcome = plan_for(count, devices.clone());
        assert_eq!(outcome.types(), expected, "{devices}");
        assert!(outcome.0.launches.iter().all(|it| it.device_drivers.iter().eq(["gpu.example.com"])));
    }
}

#[test]
fn a_claim_that_no_node_can_serve_gets_a_reason_and_harms_no_other_pod() {
    let selecting = |expression| merged(wanting(1, 1), json!({"selectors": [{"cel": {"expression": expression}}]}));
    for (devices, expected) in [
        (exactly(wanting(1, 100)), "has a device for its request gpu of DeviceClass gpu"),
        (exactly(wanting(7, 1)), "has enough devices"),
        (exactly(selecting("device.attributes['gpu.example.com'].colour == 1")), "fails: No such key: colour"),
        (exactly(selecting("lists.range(99).all(a, lists.range(99).all(b, true))")), "costs too much"),
        (exactly(json!({"deviceClassName": "fpga"})), "names DeviceClass fpga, which does not exist"),
        (
            json!({"constraints": [{"distinctAttribute": "a.io/b"}]}),
            "uses distinctAttribute, which Tenon does not model",
        ),
    ] {
        let snapshot = cluster([pool("p").types(types())], [claiming("app", 2), pods("web", 1, 500)]);
        let outcome = planned(&resolved(snapshot, [template("app", devices)]));
        assert_eq!((outcome.types(), outcome.unplaced("app")), (vec!["plain"], 2), "{expected}");
        assert!(outcome.reason().contains(expected), "{}", outcome.reason());
    }
    let missing = planned(&resolved(cluster([pool("p").types(types())], [claiming("app", 1)]), []));
    assert_eq!(missing.reason(), "its ResourceClaimTemplate app does not exist");
}

#[test]
fn devices_that_are_taken_or_that_other_pods_wait_for_are_not_given_again() {
    let hosts = vec![host("n", "a", 16, [claiming("old", 3)])];
    let snapshot = Snapshot { hosts, ..cluster([pool("p").types(types())], [claiming("new", 4)]) };
    let mut snapshot = resolved(snapshot, ["old", "new"].map(|name| template(name, exactly(wanting(1, 1)))));
    let served = [(snapshot.hosts[0].pods[0].shape.key, 2)].into();
    give_cards(&mut snapshot, 0, HostDevices { free: vec![cards(4, 24, 0)], taken: vec![cards(2, 24, 0)], served });
    let outcome = planned(&snapshot);
    assert_eq!((outcome.on_host("n", "new"), outcome.types()), (3, vec!["one-small"]));
}

#[test]
fn a_daemon_set_and_an_extended_resource_take_devices_too() {
    let mut two = with_cards("two", 1.0, &[cards(2, 24, 0)]);
    two.allocatable.set(GPU, 2);
    let templates = || ["app", "agent"].map(|name| template(name, exactly(wanting(1, 1))));
    let one_pool = |pending| cluster([pool("p").types([two.clone()])], pending);
    let with_daemon = Snapshot { daemons: vec![claiming("agent", 1).daemon()], ..one_pool(vec![claiming("app", 2)]) };
    assert_eq!(planned(&resolved(with_daemon, templates())).by_node("app"), [1, 1]);
    let mixed = one_pool(vec![claiming("app", 2), pods("classic", 2, 500).request(GPU, 1)]);
    assert_eq!(planned(&resolved(mixed, templates())).types(), ["two", "two"]);
}

#[test]
fn pods_that_share_a_claim_share_one_node_and_no_two_claims_share_a_device() {
    let claims = || ["a", "b"].map(|name| claim(name, Value::Null));
    let plan = |pending: Vec<Pods>| planned(&resolved(cluster([pool("p").types(types())], pending), claims()));
    let outcome = plan(vec![sharing("server", 1, 500, "a"), sharing("client", 4, 500, "a")]);
    assert_eq!((outcome.types(), outcome.by_node("client")), (vec!["one-small"], vec![4]));

    let outcome = plan(vec![sharing("a", 9, 6000, "a"), sharing("b", 1, 1000, "b")]);
    assert_eq!((outcome.types(), outcome.by_node("a")), (vec!["one-small"; 2], vec![2]));
    assert!(outcome.reason().starts_with("it has to run where the devices of its ResourceClaim a are"));
}

#[test]
fn an_allocated_claim_ties_its_pods_to_its_node_unless_its_only_pod_has_left() {
    for (consumers, is_running, on_host, launches) in
        [(2, true, 1, 0), (1, true, 1, 0), (2, false, 1, 0), (1, false, 0, 1)]
    {
        let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n"]}]});
        let reserved_for = vec![json!({"resource": "pods", "name": "p", "uid": "u"}); consumers];
        let status =
            json!({"allocation": {"nodeSelector": {"nodeSelectorTerms": [term]}}, "reservedFor": reserved_for});
        let running = is_running.then(|| sharing("app", 1, 1000, "a"));
        let hosts = vec![host("n", "a", 1 + i64::from(is_running), running)];
        let pending = [sharing("app", if launches == 0 { 3 } else { 1 }, 1000, "a")];
        let snapshot = Snapshot { hosts, ..cluster([pool("p").types(types())], pending) };
        let outcome = planned(&resolved(snapshot, [claim("a", status)]));
        assert_eq!(
            (outcome.on_host("n", "app"), outcome.types().len()),
            (on_host, launches),
            "{consumers} {is_running}"
        );
    }
}

#[test]
fn claims_cost_no_more_than_the_same_requests_for_an_extended_resource() {
    let sized = [("g1", 1, 4, 1.0), ("g4", 4, 48, 4.6), ("g8", 8, 192, 13.0)].map(|(name, count, cpus, hourly)| {
        let mut it = InstanceType { devices: vec![cards(count, 24, 0)], ..instance_type(name, cpus, 4 * cpus, hourly) };
        it.allocatable.set("example.com/gpu", count.into());
        it
    });
    let apps = [("a", 41, 1, 3000), ("b", 17, 2, 20_000), ("c", 5, 4, 9000), ("d", 9, 1, 14_000)];
    let price = |pending: [Pods; 4]| {
        let pending = pending.into_iter().chain([pods("web", 30, 1000)]);
        let types = sized.iter().cloned().chain([instance_type("plain", 16, 64, 0.5)]).collect_vec();
        let templates = apps.map(|(app, _, gpus, _)| template(app, exactly(wanting(gpus, 1))));
        planned(&resolved(cluster([pool("p").types(types)], pending), templates)).0.price()
    };
    let by_claim = price(apps.map(|(app, count, _, cpu)| claiming(app, count).request(keys::CPU, cpu)));
    let by_resource = price(apps.map(|(app, count, gpus, cpu)| {
        pods(app, count, 500).request(keys::CPU, cpu).request("example.com/gpu", gpus.into())
    }));
    assert!(by_claim.0 as f64 <= by_resource.0 as f64 * 1.01, "{by_claim} against {by_resource}");
}

/// Gives each pod the first devices that it accepts, and takes none back, as the scheduler does.
fn all_get_devices(pods: &[&DeviceRequest], devices: &[DeviceSet]) -> bool {
    let mut free = devices.iter().flat_map(|it| vec![&it.device; it.count as usize]).collect_vec();
    pods.iter().all(|request| {
        let accepts = |device| request.selects(device) == Ok(true);
        let all = devices.iter().filter(|it| accepts(&it.device)).map(|it| it.count).sum::<u32>();
        let wanted = request.count.unwrap_or(all).max(1) as usize;
        free.extract_if(.., |device| accepts(device)).take(wanted).count() == wanted
    })
}

#[test]
fn on_nodes_with_mixed_devices_every_planned_pod_gets_its_own_in_any_order() {
    let mut placed = 0;
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let size = |rng: &mut Rng| rng.choice([16, 40, 80]).unwrap();
        let mixed = |name: &str, rng: &mut Rng| {
            let devices = (0..rng.u32(1..4)).map(|_| cards(rng.u32(1..4), size(rng), 0)).collect_vec();
            with_cards(name, 1.0 + rng.f64(), &devices)
        };
        let types = ["x", "y", "z"].map(|name| mixed(name, rng));
        let apps = ["a", "b", "c", "d"];
        let snapshot = cluster([pool("p").types(types.clone())], apps.map(|app| claiming(app, rng.u32(1..6))));
        let snapshot = resolved(snapshot, apps.map(|app| template(app, exactly(wanting(rng.u32(..4), size(rng))))));
        let request = |pods: &PodSet| {
            let claim = &snapshot.dynamic_resources.claims[&("default".into(), pods.shape.resource_claims[0].clone())];
            &claim.as_ref().unwrap().devices.as_ref().unwrap().0[0][0]
        };
        let plan = planned(&snapshot).0;
        for launch in &plan.launches {
            let mut pods = launch.pods.iter().flat_map(|pods| vec![request(pods); pods.count as usize]).collect_vec();
            placed += pods.len();
            for it in types.iter().filter(|it| launch.candidates.iter().any(|id| id.instance_type == it.name)) {
                rng.shuffle(&mut pods);
                assert!(all_get_devices(&pods, &it.devices), "seed {seed}: {pods:?} on {:?}", it.devices);
            }
        }
        for left in plan.unplaced.iter().map(|it| request(&it.pods)) {
            assert!(types.iter().all(|it| !all_get_devices(&[left], &it.devices)), "seed {seed}: {left:?} is left out");
        }
    }
    assert!(placed > 1000, "only {placed} pods were placed");
}
