//! Rules between a pod and its node, and the use of nodes that exist.

use std::sync::Arc;

use tenon::model::keys::{CPU, HOSTNAME, INSTANCE_TYPE, MEMORY, ZONE};
use tenon::model::{Access, ClaimId, Effect, Host, HostId, NodeTerm, Requirement, Snapshot, Spec, Volume, Volumes};

use crate::cluster::{GPU, cluster, host, instance_type, labels, planned, pool, standard_types};
use crate::pods::{node_term, pods};

fn volumes(claims: &[&str], zone: Option<&str>) -> Arc<Volumes> {
    let node_terms: Vec<_> = zone.iter().map(|zone| node_term(ZONE, Requirement::one_of([*zone]))).collect();
    let volume = Volume::Usable { node_terms, driver: Some("disk".into()), access: Access::OneNode };
    Arc::new(claims.iter().map(|claim| (("default".into(), (*claim).into()), volume.clone())).collect())
}

#[test]
fn each_reason_names_its_constraint() {
    let web = || pods("web", 1, 500);
    let named = |it: &mut Spec| {
        it.node_terms.push(NodeTerm { name: Some(Requirement::one_of(["n1"])), ..Default::default() });
    };
    let cases = [
        (pool("p").taint("gpu", Effect::NoSchedule), web(), "pool p: it does not tolerate the taint gpu:NoSchedule"),
        (pool("p").zones(&["a"]), web().on(ZONE, &["b"]), "zone In [b], which the pool rules out"),
        (pool("p"), web().on("team", &["x"]).on(ZONE, &["z"]), "team In [x], or topology.kubernetes.io/zone In [z]"),
        (pool("p"), web().with(named), "the node name In [n1]"),
        (pool("p").zones(&["z"]), web(), "no offering meets the requirement topology.kubernetes.io/zone In [z]"),
        (pool("p").types([]), web(), "the provider can launch no instance type"),
        (pool("p"), web().request(CPU, 20_000), "room for 20 cpu (the most, after DaemonSets, is 16 cpu)"),
        (pool("p"), web().request(GPU, 1), "the provider can launch here has room for 1 nvidia.com/gpu"),
        (
            pool("p").types([instance_type("c", 8, 8, 1.0), instance_type("r", 2, 32, 1.0)]),
            web().request(CPU, 4000).request(MEMORY, 16 << 30),
            "room for 4 cpu and 16Gi memory together",
        ),
        (pool("p"), web().spread("rack"), "would lack the topology key rack"),
        (pool("p"), web().near(ZONE, "db"), "satisfies pod affinity on topology.kubernetes.io/zone"),
        (pool("p"), web().near(HOSTNAME, "db"), "satisfies pod affinity on kubernetes.io/hostname"),
        (
            pool("p").zones(&["a"]),
            web().volume("data"),
            "volume claim data requires topology.kubernetes.io/zone In [c]",
        ),
        (pool("p"), web().volume("lost"), "its volume claim lost does not exist"),
        (pool("p").limit(CPU, 0, 0), web(), "would exceed the limit of 0 cpu"),
    ];
    for (pool, pods, expected) in cases {
        let outcome = planned(&Snapshot { volumes: volumes(&["data"], Some("c")), ..cluster([pool], [pods]) });
        assert!(outcome.reason().contains(expected), "{}", outcome.reason());
        assert_eq!(outcome.0.launches, []);
    }
    assert_eq!(planned(&cluster([], [web()])).reason(), "there is no pool that can launch a node");
}

#[test]
fn only_the_daemons_that_run_on_a_type_count_against_it() {
    let daemons = vec![
        pods("light", 1, 200).on(INSTANCE_TYPE, &["small"]).daemon(),
        pods("heavy", 1, 2000).on(INSTANCE_TYPE, &["medium", "large"]).daemon(),
    ];
    let outcome = planned(&Snapshot { daemons, ..cluster([pool("p")], [pods("web", 1, 1800)]) });
    assert_eq!(outcome.types(), ["small"]);
    assert_eq!(outcome.0.launches[0].requests.cpu, 2000);
}

#[test]
fn a_daemon_that_wants_a_device_does_not_make_every_node_have_one() {
    let daemons = vec![pods("exporter", 1, 100).request(GPU, 1).daemon()];
    let outcome = planned(&Snapshot { daemons, ..cluster([pool("p")], [pods("web", 1, 500)]) });
    assert_eq!(outcome.types(), ["small"]);
    assert_eq!(outcome.0.launches[0].requests.get(GPU), 0);
}

#[test]
fn a_host_port_that_a_daemon_holds_causes_no_launch() {
    let daemons = vec![pods("proxy", 1, 100).port(None, 8080).daemon()];
    let outcome = planned(&Snapshot { daemons, ..cluster([pool("p")], [pods("web", 1, 100).port(None, 8080)]) });
    assert_eq!(outcome.reason(), "pool p: host port 8080/TCP clashes with DaemonSet default/proxy");
    assert_eq!(outcome.0.launches, []);
}

#[test]
fn a_port_is_shared_only_between_different_addresses() {
    let listener = |app, address| pods(app, 1, 100).port(address, 80);
    let nodes =
        |second| planned(&cluster([pool("p")], [listener("a", Some("10.0.0.1")), listener("b", second)])).types().len();
    assert_eq!([nodes(Some("10.0.0.2")), nodes(Some("10.0.0.1")), nodes(None)], [1, 2, 2]);
}

#[test]
fn volumes_pin_the_zone_and_respect_the_attach_limit() {
    let mut types = standard_types();
    types.iter_mut().for_each(|it| it.attach_limits = [("disk".into(), 2)].into());
    let claims = ["v0", "v1", "v2", "v3", "v4"];
    let snapshot = cluster([pool("p").types(types)], claims.map(|claim| pods("db", 1, 100).volume(claim)));
    let outcome = planned(&Snapshot { volumes: volumes(&claims, Some("b")), ..snapshot });
    assert_eq!(outcome.by_zone("db"), [0, 5, 0]);
    assert_eq!(outcome.types(), ["small"; 3]);
}

#[test]
fn room_that_exists_or_is_in_flight_is_used_before_any_launch() {
    let booting = Host { node_name: None, ..host("booting", "a", 2, []) };
    let closed = Host { open: false, ..host("closed", "a", 8, []) };
    let draining = Host { leaving: vec![pods("old", 1, 1000).build()], ..host("ready", "a", 2, []) };
    let snapshot = Snapshot { hosts: vec![booting, closed, draining], ..cluster([pool("p")], [pods("web", 4, 1000)]) };
    let outcome = planned(&snapshot);
    assert_eq!(["ready", "booting", "closed"].map(|host| outcome.on_host(host, "web")), [1, 2, 0]);
    assert_eq!(outcome.by_node("web"), [1]);
}

#[test]
fn a_claim_that_may_yet_land_in_any_zone_takes_no_pod_that_minds_the_zone() {
    let undecided = Host {
        id: HostId::Claim(ClaimId { name: "claim".into(), ..ClaimId::default() }),
        node_name: None,
        labels: Arc::new(labels(&[(HOSTNAME, "claim")])),
        ..host("", "", 8, [])
    };
    let picky = pods("picky", 1, 100).with(|it| it.node_terms.push(node_term(ZONE, Requirement::none_of(["a"]))));
    let outcome = planned(&Snapshot { hosts: vec![undecided], ..cluster([pool("p")], [picky, pods("easy", 1, 100)]) });
    assert_eq!(["easy", "picky"].map(|app| outcome.on_host("claim", app)), [1, 0]);
}

#[test]
fn replicas_are_parted_over_hosts_when_there_are_several() {
    let hosts = vec![host("n1", "a", 8, []), host("n2", "a", 8, [])];
    let outcome = planned(&Snapshot { hosts, ..cluster([pool("p")], [pods("web", 3, 100)]) });
    assert_eq!(["n1", "n2"].map(|host| outcome.on_host(host, "web")), [2, 1]);
}

#[test]
fn an_impossible_preference_does_not_cost_the_others() {
    let web = pods("web", 1, 500).rather_on(90, ZONE, "z").rather_on(50, ZONE, "c").rather_on(10, ZONE, "b");
    let outcome = planned(&cluster([pool("p")], [web.rather_on(5, INSTANCE_TYPE, "medium")]));
    assert_eq!((outcome.by_zone("web"), outcome.types()), ([0, 0, 1], vec!["medium"]));
}

#[test]
fn a_volume_for_one_pod_gets_no_node_while_another_pod_has_it() {
    let volume = Volume::Usable { node_terms: Vec::new(), driver: None, access: Access::OnePod };
    let volumes = Arc::new(Volumes::from([(("default".into(), "data".into()), volume)]));
    let mut snapshot = Snapshot { volumes, ..cluster([pool("p")], [pods("new", 1, 2000).volume("data")]) };
    assert_eq!(planned(&snapshot).types(), ["small"]);
    snapshot.hosts.push(host("full", "a", 2, [pods("old", 1, 2000).volume("data")]));
    assert!(planned(&snapshot).reason().contains("data is ReadWriteOncePod"));
}

#[test]
fn of_the_pods_that_wait_for_a_volume_for_one_pod_only_the_most_important_gets_a_node() {
    let volume = Volume::Usable { node_terms: Vec::new(), driver: None, access: Access::OnePod };
    let volumes = Arc::new(Volumes::from([(("default".into(), "data".into()), volume)]));
    let pending = [pods("low", 1, 2000).volume("data"), pods("high", 2, 2000).volume("data").priority(1)];
    let outcome = planned(&Snapshot { volumes, ..cluster([pool("p")], pending) });
    assert_eq!((outcome.by_node("high"), outcome.unplaced("high"), outcome.unplaced("low")), (vec![1], 1, 1));
}

#[test]
fn pods_that_share_a_volume_for_one_node_share_that_node() {
    let sharers = [pods("web", 3, 1000).volume("data"), pods("backup", 1, 1000).volume("data")];
    let mut snapshot = Snapshot { volumes: volumes(&["data"], None), ..cluster([pool("p")], sharers) };
    snapshot.hosts.push(host("too-small", "a", 2, []));
    assert_eq!(planned(&snapshot).types(), ["medium"]);

    snapshot.hosts.push(host("holder", "a", 4, [pods("old", 1, 1000).volume("data")]));
    let outcome = planned(&snapshot);
    assert_eq!((outcome.types().len(), outcome.unplaced("web") + outcome.unplaced("backup")), (0, 1));
    assert!(outcome.reason().contains("data"), "{}", outcome.reason());
}

#[test]
fn a_pod_does_not_take_the_only_node_that_another_could_use() {
    let pending = [pods("web", 1, 3000), pods("db", 1, 2000).on(HOSTNAME, &["only"])];
    let outcome = planned(&Snapshot { hosts: vec![host("only", "a", 4, [])], ..cluster([pool("p")], pending) });
    assert_eq!((outcome.on_host("only", "db"), outcome.by_node("web")), (1, vec![1]));
}

#[test]
fn pods_that_need_the_nodes_that_exist_get_them_although_all_nodes_suit_them() {
    let hosts = vec![host("n1", "z", 4, []), host("n2", "z", 4, [])];
    let pending = [pods("web", 1, 3000), pods("db", 1, 2500).on(ZONE, &["z"]), pods("log", 1, 2200).on(ZONE, &["z"])];
    assert_eq!(planned(&Snapshot { hosts, ..cluster([pool("p")], pending) }).by_node("web"), [1]);
}

#[test]
fn a_volume_for_one_pod_does_not_go_to_a_pod_that_cannot_run() {
    let volume = Volume::Usable { node_terms: Vec::new(), driver: None, access: Access::OnePod };
    let volumes = Arc::new(Volumes::from([(("default".into(), "data".into()), volume)]));
    let pending =
        [pods("broken", 1, 100).volume("data").on(ZONE, &["z"]).priority(1), pods("sound", 1, 100).volume("data")];
    assert_eq!(planned(&Snapshot { volumes, ..cluster([pool("p")], pending) }).by_node("sound"), [1]);
}
