//! Which Leases of Karpenter's name make Tenon stand by, and for how long.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::manifest::{Manifest, object, pod, provisioner};
use crate::support::{Options, World};
use crate::takeover::karpenters_lease;

const RBAC: &str = "rbac.authorization.k8s.io";

fn lease_in(namespace: &str, holder: &str) -> Manifest {
    karpenters_lease(holder).with(json!({"metadata": {"namespace": namespace}}))
}

fn released_long_ago(namespace: &str) -> Manifest {
    lease_in(namespace, "").spec(json!({"renewTime": "2024-01-01T00:00:00.000000Z"}))
}

fn namespace(name: &str) -> Manifest {
    object("v1", "Namespace", name)
}

/// A ClusterRole and its binding.
fn grant(name: &str, verb: &str, resource: &str, subject: Value) -> [Manifest; 2] {
    let rules = json!([{"apiGroups": ["karpenter.sh"], "resources": [resource], "verbs": [verb]}]);
    let binding = json!({"roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name}, "subjects": [subject]});
    let version = format!("{RBAC}/v1");
    [
        object(&version, "ClusterRole", name).with(json!({"rules": rules})),
        object(&version, "ClusterRoleBinding", name).with(binding),
    ]
}

fn account(namespace: &str, name: &str) -> Value {
    json!({"kind": "ServiceAccount", "namespace": namespace, "name": name})
}

#[tokio::test]
async fn a_tenants_lease_stops_nothing_whether_held_or_released() {
    let mut world = World::without_tenon(Options::default()).await;
    let for_ever = json!({"leaseDurationSeconds": i32::MAX});
    world.apply(["holds", "released", "late"].map(namespace)).await;
    world.apply(grant("reader", "list", "nodeclaims", account("holds", "dashboard"))).await;
    world.apply([lease_in("holds", "anyone").spec(for_ever.clone()), lease_in("released", "")]).await;
    // A role in the tenant's own namespace gives no right to claims, which have none.
    world
        .kubectl(&[
            "create",
            "rolebinding",
            "own",
            "-nholds",
            "--clusterrole=cluster-admin",
            "--serviceaccount=holds:a",
        ])
        .await;
    world.start_tenon().await;
    world.apply([provisioner("default"), pod("first", "2")]).await;
    world.host_of("first").await;

    world.apply([lease_in("late", "anyone").spec(for_ever), lease_in("holds", ""), pod("second", "8")]).await;
    world.host_of("second").await;
    assert!(!world.log().contains("Karpenter"), "{}", world.log());
    let uninstall = world.command(&["uninstall", "--provider=http", "--nodes=release"]).await;
    assert!(uninstall.stdout.contains("Add --yes"), "{}", uninstall.stderr);
}

#[tokio::test]
async fn a_lease_counts_in_any_namespace_whose_account_may_write_claims() {
    let mut world = World::without_tenon(Options::default()).await;
    let cases = [
        ("by-name", "create", "nodeclaims", account("by-name", "odd-name")),
        (
            "by-group",
            "*",
            "machines",
            json!({"apiGroup": RBAC, "kind": "Group", "name": "system:serviceaccounts:by-group"}),
        ),
        ("as-user", "patch", "*", json!({"apiGroup": RBAC, "kind": "User", "name": "system:serviceaccount:as-user:a"})),
    ];
    for (name, verb, resource, subject) in cases.clone() {
        world.apply([namespace(name)].into_iter().chain(grant(name, verb, resource, subject))).await;
    }
    world.apply([lease_in("by-name", "karpenter-0"), provisioner("default"), pod("web", "1")]).await;
    world.unschedulable("web").await;
    world.start_tenon().await;
    for ((name, ..), (next, ..)) in cases.iter().zip(&cases[1..]) {
        world.event("default", &format!("holds the Lease {name}/")).await;
        world.apply([lease_in(next, "karpenter-0")]).await;
        // The message names the first namespace in the alphabet whose Lease counts.
        world.event("default", &format!("holds the Lease {next}/")).await;
    }
    assert_eq!((world.launches(), world.machines().await.len()), (0, 0));
    let uninstall = world.command(&["uninstall", "--provider=http", "--nodes=release"]).await;
    assert!(uninstall.stderr.contains("Karpenter is running"), "{}", uninstall.stdout);

    world.apply(cases.map(|(name, ..)| released_long_ago(name))).await;
    world.host_of("web").await;
}

#[tokio::test]
async fn without_the_right_to_check_every_lease_counts_and_the_doctor_says_so() {
    let mut world = World::without_tenon(Options::default()).await;
    world.revoke("subjectaccessreviews").await;
    world.apply([namespace("team"), lease_in("team", "anyone"), provisioner("default"), pod("web", "1")]).await;
    world.start_tenon().await;
    world.event("default", "cannot check whether that Lease is a tenant's").await;
    let rbac = world.diagnosed("rbac", "failed").await;
    assert_eq!(rbac["message"], "Tenon may not: create subjectaccessreviews.authorization.k8s.io");
    assert_eq!(world.launches(), 0);

    world.apply([released_long_ago("team")]).await;
    world.host_of("web").await;
    world.excuse_forbidden_calls();
}

#[tokio::test]
async fn a_tenon_that_starts_after_a_release_waits_out_the_minute() {
    let mut world = World::without_tenon(Options::default()).await;
    world.apply([provisioner("default"), pod("web", "1")]).await;
    let released = Timestamp::now() - SignedDuration::from_secs(40);
    world.apply([karpenters_lease("").spec(json!({"renewTime": format!("{released:.6}")}))]).await;
    world.start_tenon().await;
    world.instance(0).await;
    assert!(Timestamp::now().duration_since(released) >= SignedDuration::from_mins(1));
}
