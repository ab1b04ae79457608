//! Tenon's idea of which pods a PodDisruptionBudget lets go, against the eviction API's.

use itertools::{Itertools, iproduct};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tenon::api::pod::PodObject;
use tenon::api::{availability, decode};
use tenon::decide::disruption::evictions::eviction_objection;
use tenon::model::keys::{NODE_POOL, POD_INDEX};
use tenon::store::{Event, Store, namespaced};

use crate::support::manifest::{object, pod};
use crate::support::{Options, World};

const COMPLETION_INDEX: &str = "batch.kubernetes.io/job-completion-index";
/// A phase, and whether the pod is Ready.
const STATES: [(&str, &str); 5] =
    [("Pending", "False"), ("Running", "False"), ("Running", "True"), ("Succeeded", "False"), ("Unknown", "False")];

/// The budgets of each namespace, which has one pod in each state and so one that is healthy.
fn budgets() -> Vec<Vec<Value>> {
    let by = |labels: Value, least: u32| json!({"minAvailable": least, "selector": {"matchLabels": labels}});
    let of_all = |least| by(json!({}), least);
    vec![
        vec![of_all(0)],
        vec![of_all(1)],
        vec![of_all(2)],
        vec![of_all(0), of_all(0)],
        vec![json!({"minAvailable": 2})],
        vec![json!({"minAvailable": 2, "selector": {}, "unhealthyPodEvictionPolicy": "AlwaysAllow"})],
        vec![json!({"maxUnavailable": 1, "selector": {}})],
        vec![by(json!({COMPLETION_INDEX: "0"}), 2)],
        vec![by(json!({COMPLETION_INDEX: "1"}), 2)],
        vec![by(json!({POD_INDEX: "0"}), 2)],
        vec![by(json!({NODE_POOL: "default"}), 2)],
    ]
}

async fn create_pod(world: &World, namespace: &str, (index, (phase, ready)): (usize, (&str, &str))) {
    let (pods, name) = (Api::<Pod>::namespaced(world.client(), namespace), format!("pod-{index}"));
    let labels = json!({COMPLETION_INDEX: "0", POD_INDEX: "0", NODE_POOL: "default"});
    let manifest = pod(&name, "1").with(json!({"metadata": {"labels": labels}, "spec": {"schedulerName": "none"}}));
    let manifest = serde_json::from_value(manifest.0).unwrap();
    let create = async || pods.create(&PostParams::default(), &manifest).await.is_ok();
    world.eventually("the namespace takes pods", create).await;
    let status = json!({"status": {"phase": phase, "conditions": [{"type": "Ready", "status": ready}]}});
    pods.patch_status(&name, &PatchParams::default(), &Patch::Merge(status)).await.unwrap();
}

async fn is_let_go(world: &World, pod: &Pod) -> bool {
    let pods = Api::<Pod>::namespaced(world.client(), &pod.namespace().unwrap());
    let (eviction, params) =
        (object("policy/v1", "Eviction", &pod.name_any()).0, PostParams { dry_run: true, field_manager: None });
    match pods.create_subresource::<Value, Value>("eviction", &pod.name_any(), &params, &eviction).await {
        Ok(_) => true,
        Err(kube::Error::Api(status)) if matches!(status.code, 429 | 500) => false,
        Err(error) => panic!("{error}"),
    }
}

#[tokio::test]
async fn tenon_objects_to_just_the_evictions_that_the_api_server_refuses() {
    let world = World::without_tenon(Options { extender: false, webhooks: false, ..Options::default() }).await;
    let namespaces = (0..budgets().len()).map(|index| format!("case-{index}")).collect_vec();
    world.apply(namespaces.iter().map(|name| object("v1", "Namespace", name))).await;
    for (namespace, state) in iproduct!(&namespaces, STATES.into_iter().enumerate()) {
        create_pod(&world, namespace, state).await;
    }
    let manifests = namespaces.iter().zip(budgets()).flat_map(|(namespace, specs)| {
        specs.into_iter().enumerate().map(move |(index, spec)| {
            let budget = object("policy/v1", "PodDisruptionBudget", &format!("budget-{index}")).spec(spec);
            budget.with(json!({"metadata": {"namespace": namespace}}))
        })
    });
    world.apply(manifests).await;
    let is_counted = |it: &PodDisruptionBudget| it.status.as_ref().is_some_and(|it| it.observed_generation == Some(1));
    let counted = async || Some(world.list::<PodDisruptionBudget>().await).filter(|all| all.iter().all(is_counted));

    let mut store = Store::default();
    for budget in world.eventually("the budgets have a status", counted).await {
        let key = namespaced(&budget.namespace().unwrap(), &budget.name_any());
        store.apply(Event::PodBudget(key, availability::read_budget(&budget).unwrap()), Timestamp::now());
    }
    let mut refused = 0;
    for pod in world.list::<Pod>().await {
        let objection = eviction_objection(&store, &decode::<PodObject>(&json!(pod)).unwrap().to_model().unwrap());
        let subject = format!("{}/{}", pod.namespace().unwrap(), pod.name_any());
        assert_eq!(objection.is_none(), is_let_go(&world, &pod).await, "{subject}: {objection:?}");
        refused += u32::from(objection.is_some());
    }
    assert!((15..40).contains(&refused), "{refused} of the evictions were refused");
}
