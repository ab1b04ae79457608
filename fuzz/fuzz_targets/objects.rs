//! Objects through their readers, and whatever can be read through the planner.

#![no_main]

use std::sync::Arc;

use jiff::Timestamp;
use kube::api::DynamicObject;
use libfuzzer_sys::arbitrary::Unstructured;
use serde_json::{Value, json};
use tenon::api::node::NodeObject;
use tenon::api::pod::PodObject;
use tenon::api::{self, decode, ec2};
use tenon::cloud::aws::user_data;
use tenon::cloud::http::CatalogDocument;
use tenon::cloud::kubelet::KubeletSettings;
use tenon::model::{Catalog, DisruptionReason, Generation, Labels, PodSet, PoolState, Snapshot};
use tenon::plan::{self, WorkLimit, disrupt};
use tenon_fuzz::{SAMPLES, varied};

const REPLICAS: u32 = 7;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(objects) = varied(&SAMPLES, &mut Unstructured::new(bytes)) else { return };
    drop(decode::<NodeObject>(&objects["nodes"]).map(|node| node.to_model()));
    render_user_data(&objects);
    keep_headroom(&objects);
    plan(&objects);
});

fn object(value: &Value) -> Option<DynamicObject> {
    decode(value).ok()
}

fn render_user_data(objects: &Value) -> Option<String> {
    let class = ec2::Kind::NodeClass.read(&object(&objects["ec2nodeclasses"])?).ok()?;
    let (endpoint, service_range) = ("https://cluster.example".into(), Some("10.0.0.0/16".into()));
    let cluster = user_data::Cluster { name: "a".into(), endpoint, service_range, ..Default::default() };
    user_data::render(&user_data::Node {
        cluster: &cluster,
        class: &class,
        labels: &Labels::new(),
        taints: &[],
        max_pods: 9,
    })
    .ok()
}

fn keep_headroom(objects: &Value) -> Option<PodSet> {
    let buffer = api::buffer::read(&object(&objects["capacitybuffers"])?).ok()??;
    let source = object(&json!({"metadata": {}, "spec": {"replicas": i32::MAX, "template": objects["pods"]}}))?;
    api::buffer::headroom(&buffer, &source, &Labels::new()).ok()
}

fn pool(generation: Generation, value: &Value, listed: &Catalog) -> Option<PoolState> {
    let object = object(value)?;
    drop(api::convert::to_node_pool(&object, None));
    let pool = api::pool::read(generation, &object).ok()?;
    disrupt::allowance(&pool.disruption.budgets, DisruptionReason::Drifted, 5000, 1, Timestamp::constant(1 << 31, 0));
    let kubelet = KubeletSettings::read(pool.template.settings.kubelet.as_ref()).ok()?;
    let types = listed.types.iter().map(|it| kubelet.apply(it).ok()).collect::<Option<_>>()?;
    Some(PoolState {
        pool: Arc::new(pool),
        catalog: Arc::new(Catalog { types, ..Catalog::default() }),
        ..PoolState::default()
    })
}

fn plan(objects: &Value) -> Option<()> {
    let catalog = decode::<CatalogDocument>(&objects["catalog"]).ok()?.to_model().ok()?;
    if let Some(claim) = object(&objects["nodeclaims"]).and_then(|it| api::claim::read(Generation::V1, &it).ok()) {
        drop(plan::fulfil(&claim.template, &claim.requests, &catalog, &Default::default()));
    }
    let written = [(Generation::V1, "nodepools"), (Generation::V1Alpha5, "provisioners")];
    let mut pools: Vec<_> =
        written.iter().filter_map(|(generation, key)| pool(*generation, &objects[key], &catalog)).collect();
    let overlay = object(&objects["nodeoverlays"]).and_then(|it| api::overlay::read(&it).ok());
    plan::apply_overlays(&overlay, &mut pools);

    let shape = decode::<PodObject>(&objects["pods"]).ok()?.to_model().ok()?.shape;
    let snapshot = Snapshot { pools, pending: vec![PodSet { shape, count: REPLICAS }], ..Snapshot::default() };
    let plan = plan::provision(&snapshot, WorkLimit { steps: 2000 });
    let placed = plan.launches.iter().flat_map(|launch| &launch.pods);
    assert_eq!(placed.chain(plan.unplaced.iter().map(|it| &it.pods)).map(|pods| pods.count).sum::<u32>(), REPLICAS);
    Some(())
}
