//! ProvisioningRequests, with this file in the part of Kueue's admission check.

use itertools::Itertools;
use serde_json::{Value, json};
use tenon::model::keys;

use crate::support::catalog::GPU;
use crate::support::manifest::{Manifest, object, pod, provisioner};
use crate::support::resources::{condition, node_pool};
use crate::support::{Options, PodExt, World, labels};

const ATOMIC: &str = "best-effort-atomic-scale-up.autoscaling.x-k8s.io";
const CHECK: &str = "check-capacity.autoscaling.x-k8s.io";
const REQUESTS: &str = "provisioningrequests";

/// A pool that would keep an empty node for an hour.
fn patient_pool() -> Manifest {
    node_pool("default").spec(json!({"disruption": {"consolidateAfter": "1h"}}))
}

/// The request, and after it a PodTemplate for each of the pods.
fn request(name: &str, class: &str, pod_sets: &[(Manifest, u32)]) -> Vec<Manifest> {
    let template_name = |index: usize| format!("ppt-{name}-{index}");
    let sets = pod_sets.iter().enumerate();
    let refs: Value =
        sets.clone().map(|(at, it)| json!({"count": it.1, "podTemplateRef": {"name": template_name(at)}})).collect();
    let templates = sets.map(|(index, (pod, _))| {
        let template = json!({"metadata": {"labels": pod.0["metadata"]["labels"]}, "spec": pod.0["spec"]});
        object("v1", "PodTemplate", &template_name(index)).with(json!({"template": template}))
    });
    let request = object("autoscaling.x-k8s.io/v1", "ProvisioningRequest", name);
    [request.spec(json!({"provisioningClassName": class, "podSets": refs}))].into_iter().chain(templates).collect()
}

/// A suspended Job's Workload, for which quota has been reserved.
struct Workload<'a> {
    world: &'a World,
    pod_sets: &'a [(Manifest, u32)],
    attempt: u32,
}

#[derive(Debug, PartialEq)]
enum CheckState {
    /// With the message that Kueue shows.
    Pending(String),
    Ready,
    Retry(String),
    Rejected,
}

impl Workload<'_> {
    fn request_name(&self) -> String {
        format!("train-capacity-{}", self.attempt)
    }

    /// Creates the request of the next attempt, and deletes that of the last.
    async fn ask(&mut self) {
        self.world.kubectl(&["delete", REQUESTS, "--ignore-not-found", &self.request_name()]).await;
        self.attempt += 1;
        self.world.apply(request(&self.request_name(), ATOMIC, self.pod_sets)).await;
    }

    /// The first of these conditions that is true decides.
    async fn state(&self, is_admitted: bool) -> CheckState {
        let request = self.world.object_that(REQUESTS, &self.request_name(), "exists", |_| true).await;
        let message = |name| condition(&request, name)["message"].as_str().unwrap_or_default().to_owned();
        let order = ["Failed", "CapacityRevoked", "BookingExpired", "Provisioned"];
        match order.into_iter().find(|name| condition(&request, name)["status"] == "True") {
            Some("CapacityRevoked") => CheckState::Rejected,
            Some("BookingExpired") if is_admitted => CheckState::Ready,
            Some("Provisioned") => CheckState::Ready,
            Some(name) => CheckState::Retry(message(name)),
            None if condition(&request, "Accepted")["status"] == "True" => CheckState::Pending(message("Provisioned")),
            None => CheckState::Pending(String::new()),
        }
    }

    async fn state_that(&self, test: impl Fn(&CheckState) -> bool) -> CheckState {
        self.world.eventually("the check changes its state", async || Some(self.state(false).await).filter(&test)).await
    }

    /// Lets the Jobs start, with the annotations that name the request.
    async fn admit(&self) {
        let annotations = json!({
            "autoscaling.x-k8s.io/consume-provisioning-request": self.request_name(),
            "autoscaling.x-k8s.io/provisioning-class-name": ATOMIC,
        });
        let job = |(pod, count): &(Manifest, u32)| {
            pod.clone()
                .with(json!({"metadata": {"annotations": annotations}}))
                .once()
                .spec(json!({"parallelism": count}))
        };
        self.world.apply(self.pod_sets.iter().map(job)).await;
    }
}

#[tokio::test]
async fn a_workload_is_retried_after_a_failure_admitted_onto_its_room_and_finished() {
    let mut world = World::start().await;
    let launcher = pod("launcher", "1500m").selecting(keys::INSTANCE_TYPE, "small");
    let pod_sets = [(launcher, 1), (pod("worker", "3").needing(GPU, "1"), 2)];
    world.cloud().adjust(|cloud| cloud.sold_out = vec![labels([(keys::INSTANCE_TYPE, "gpu")])]);
    world.apply([patient_pool()]).await;
    let mut workload = Workload { world: &world, pod_sets: &pod_sets, attempt: 0 };
    workload.ask().await;
    let state = workload.state_that(|it| !matches!(it, CheckState::Pending(_))).await;
    assert!(matches!(&state, CheckState::Retry(why) if why.contains("out of capacity")), "{state:?}");
    world.instance_count(0).await;
    assert_eq!(world.launches(), 1);

    // A new leader has forgotten the shortage, which spares the wait for that.
    world.cloud().adjust(|cloud| (cloud.sold_out, cloud.hold_boot) = (vec![], true));
    world.start_tenon().await;
    let mut workload = Workload { world: &world, pod_sets: &pod_sets, attempt: 1 };
    workload.ask().await;
    workload.state_that(|it| *it == CheckState::Pending("its nodes are starting".into())).await;
    world.cloud().adjust(|cloud| cloud.hold_boot = false);
    assert_eq!(workload.state_that(|it| !matches!(it, CheckState::Pending(_))).await, CheckState::Ready);
    let booked = world.cloud().instances().into_iter().map(|it| it.id.to_string()).collect_vec();
    assert!(world.stored("nodeclaims").await.iter().all(|it| condition(it, "Initialized")["status"] == "True"));

    world.start_tenon().await;
    let urgent = object("scheduling.k8s.io/v1", "PriorityClass", "urgent").with(json!({"value": 1000}));
    world.apply([urgent, pod("other", "1500m").spec(json!({"priorityClassName": "urgent"}))]).await;
    assert!(!booked.contains(&world.host_of("other").await));
    let workload = Workload { world: &world, pod_sets: &pod_sets, attempt: 2 };
    workload.admit().await;
    let pods = [world.running("launcher", 1).await, world.running("worker", 2).await].concat();
    assert_eq!(pods.iter().filter_map(PodExt::node).sorted().collect_vec(), booked);
    world.condition(REQUESTS, &workload.request_name(), "BookingExpired", "CapacityBookingConsumed").await;
    assert_eq!(workload.state(true).await, CheckState::Ready);

    world.kubectl(&["delete", "jobs,pods,provisioningrequests", "--all"]).await;
    world
        .apply([node_pool("default")
            .spec(json!({"disruption": {"consolidateAfter": "0s", "budgets": [{"nodes": "100%"}]}}))])
        .await;
    world.instance_count(0).await;
    assert_eq!(world.launches(), 5);
}

#[tokio::test]
async fn requests_that_cannot_be_met_say_why_and_buy_nothing() {
    let world = World::with(Options { extender: false, ..Options::default() }).await;
    world.apply([patient_pool().spec(json!({"limits": {"cpu": 8}})), pod("base", "5")]).await;
    world.host_of("base").await;
    let with = |mut objects: Vec<Manifest>, parameters: Value| {
        objects[0] = objects[0].clone().spec(json!({"parameters": parameters}));
        objects
    };
    let pods = |cpu, count| [(pod("train", cpu), count)];
    let requests = [
        request("too-large", ATOMIC, &pods("9", 1)),
        request("over-limit", ATOMIC, &pods("2", 5)),
        request("later", ATOMIC, &pods("4", 2)),
        with(request("impatient", ATOMIC, &pods("4", 2)), json!({"ValidUntilSeconds": "2"})),
        with(request("wrong", ATOMIC, &pods("1", 1)), json!({"ValidUntilSeconds": "soon"})),
        request("absent", CHECK, &pods("2", 2)),
        with(request("once", CHECK, &pods("2", 2)), json!({"noRetry": "true"})),
        request("foreign", "queued-provisioning.gke.io", &pods("1", 1)),
    ];
    world.apply(requests.concat()).await;
    for (name, kind, reason, words) in [
        ("too-large", "Failed", "CapacityIsNotFound", "no pool could ever meet it"),
        ("over-limit", "Failed", "CapacityIsNotFound", "would exceed the limit of 8 cpu"),
        ("impatient", "Failed", "Expired", "not met within 2s"),
        ("wrong", "Failed", "FailedToCreatePods", "spec.parameters.ValidUntilSeconds"),
        ("once", "Failed", "CapacityIsNotFound", "too little room"),
        ("later", "Provisioned", "CapacityIsNotFound", "would exceed the limit of 8 cpu"),
        ("absent", "Provisioned", "CapacityIsNotFound", "too little room"),
    ] {
        let says =
            |it: &Value| condition(it, kind)["reason"] == reason && condition(it, kind).to_string().contains(words);
        let stored = world.object_that(REQUESTS, name, words, says).await;
        assert_eq!(condition(&stored, "Failed").is_null(), kind != "Failed", "{stored}");
    }

    world.kubectl(&["delete", "provreq/later", "pod/base"]).await;
    world.condition(REQUESTS, "absent", "Provisioned", "CapacityIsFound").await;
    world.assert_launches(1).await;
    assert!(world.object_that(REQUESTS, "foreign", "exists", |_| true).await["status"].is_null());
}

#[tokio::test]
async fn a_request_is_not_failed_for_good_while_a_pool_may_yet_serve_it() {
    let world = World::with(Options { webhooks: false, ..Options::default() }).await;
    let invalid = json!({"requirements": [{"key": "size", "operator": "Gt", "values": ["big"]}]});
    let short_of_nodes = json!({"replicas": 1, "limits": {"nodes": 0}});
    for (kind, pool) in
        [("provisioner", provisioner("other").spec(invalid)), ("nodepool", node_pool("other").spec(short_of_nodes))]
    {
        world.apply([patient_pool().spec(json!({"limits": {"cpu": 2}})), pool]).await;
        world.replanned().await;
        world.apply(request(kind, ATOMIC, &[(pod("train", "3"), 1)])).await;
        let is_judged = |it: &Value| ["Provisioned", "Failed"].iter().any(|name| !condition(it, name).is_null());
        let stored = world.object_that(REQUESTS, kind, "is judged", is_judged).await;
        assert!(condition(&stored, "Failed").is_null(), "{stored}");
        world.kubectl(&["delete", kind, "other"]).await;
        world.condition(REQUESTS, kind, "Failed", "CapacityIsNotFound").await;
    }
}
