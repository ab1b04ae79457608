//! What plans cost and how long they take, on generated workloads and the built-in catalog: `cargo bench --bench plan`.

use std::sync::Arc;
use std::time::Instant;

use fastrand::Rng;
use jiff::Timestamp;
use serde_json::json;
use tenon::api::device::Kind;
use tenon::model::{
    AffinityTerm, Labels, Plan, PodSet, Pool, PoolState, Requirement, Requirements, ResourceClaimRef, Resources, Shape,
    Snapshot, Spec, Spread, keys,
};
use tenon::plan::{self, WorkLimit};
use tenon::sim::catalog;
use tenon::store::{Event, Store};

fn main() -> anyhow::Result<()> {
    let mut rng = Rng::with_seed(1);
    let cases = [
        ("60 services", services(60, 1, &mut rng)),
        ("300 services", services(300, 2, &mut rng)),
        ("1,500 services", services(1500, 6, &mut rng)),
        ("5,000 jobs, no two alike", jobs(5000, &mut rng)),
        ("nvidia.com/gpu", with_gpu(|spec| spec.requests.set("nvidia.com/gpu", 1))),
        ("GPUs by ResourceClaim", with_gpu(|spec| spec.resource_claims.push(ResourceClaimRef::Template("gpu".into())))),
    ];
    let store = store_with_template()?;
    let mut pool = Pool::default();
    pool.template.requirements.add(keys::CAPACITY_TYPE, Requirement::one_of([keys::ON_DEMAND]));
    let pool = PoolState { pool: Arc::new(pool), catalog: Arc::new(catalog::built_in()), ..PoolState::default() };

    println!("{:<26}{:>8}{:>7}{:>12}{:>12}{:>9}", "workload", "pods", "nodes", "first fit", "planned", "seconds");
    for (name, pending) in cases {
        let pods: u32 = pending.iter().map(|pods| pods.count).sum();
        let dynamic_resources = Arc::new(store.devices.resolve(pending.iter().map(|pods| &*pods.shape)));
        let snapshot = Snapshot { pools: vec![pool.clone()], pending, dynamic_resources, ..Snapshot::default() };
        let first_fit = plan::provision(&snapshot, WorkLimit { steps: 0 });
        let start = Instant::now();
        let plan = plan::provision(&snapshot, WorkLimit::default());
        let seconds = start.elapsed().as_secs_f64();
        assert_eq!(plan.unplaced, []);
        let [before, after] = [&first_fit, &plan].map(|plan: &Plan| plan.price().hourly());
        println!("{name:<26}{pods:>8}{:>7}{before:>12.2}{after:>12.2}{seconds:>9.2}", plan.launches.len());
    }
    Ok(())
}

/// 10,000 pods that each want a GPU, in the way that `ask` adds.
fn with_gpu(ask: impl FnOnce(&mut Spec)) -> Vec<PodSet> {
    let mut spec = app(0, 3000, 12 << 10);
    ask(&mut spec);
    vec![PodSet { shape: Arc::new(Shape::new(spec)), count: 10_000 }]
}

/// Has a ResourceClaimTemplate `gpu`, for any one of NVIDIA's.
fn store_with_template() -> anyhow::Result<Store> {
    let class = json!({"selectors": [{"cel": {"expression": "device.driver == 'gpu.nvidia.com'"}}]});
    let template = json!({"spec": {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}}});
    let mut store = Store::default();
    for (kind, key, spec) in [(Kind::Class, "gpu", class), (Kind::Template, "default/gpu", template)] {
        if let Some(object) = kind.read(&serde_json::from_value(json!({"metadata": {}, "spec": spec}))?)? {
            store.apply(Event::Device(key.into(), Box::new(object)), Timestamp::UNIX_EPOCH);
        }
    }
    Ok(store)
}

/// Round sizes and many replicas. A third are spread over zones, and a fifth of the small ones keep one pod a node.
fn services(count: usize, scale: u32, rng: &mut Rng) -> Vec<PodSet> {
    let service = |index| {
        let cpu = 125 << rng.u32(0..6);
        let mut spec = app(index, cpu, cpu << rng.u32(0..4));
        let replicas = (1 << rng.u32(0..7)) * scale;
        let selector = Some(Requirements::from(&spec.labels));
        if rng.u32(..3) == 0 {
            spec.spread.push(Spread {
                topology_key: keys::ZONE.into(),
                max_skew: 1,
                min_domains: 1,
                required: true,
                selector,
                honors_node_affinity: true,
                honors_taints: false,
            });
        } else if replicas <= 8 && rng.u32(..5) == 0 {
            let (topology_key, namespaces) = (keys::HOSTNAME.into(), [spec.namespace.clone()].into());
            spec.anti_affinity.push(AffinityTerm { topology_key, selector, namespaces, namespace_selector: None });
        }
        PodSet { shape: Arc::new(Shape::new(spec)), count: replicas }
    };
    (0..count).map(service).collect()
}

/// Sizes as a vertical autoscaler sets them.
fn jobs(count: usize, rng: &mut Rng) -> Vec<PodSet> {
    let job = |index| {
        let cpu = 50.0 * (8.0 * rng.f64()).exp2();
        let spec = app(index, cpu as i64, (cpu * (3.0 * rng.f64()).exp2()) as i64);
        PodSet { shape: Arc::new(Shape::new(spec)), count: 1 }
    };
    (0..count).map(job).collect()
}

fn app(index: usize, milli_cpus: i64, mib: i64) -> Spec {
    Spec {
        namespace: "default".into(),
        labels: Labels::from([("app".into(), index.to_string().into())]),
        requests: Resources::from_iter([(keys::CPU, milli_cpus), (keys::MEMORY, mib << 20), (keys::PODS, 1)]),
        ..Spec::default()
    }
}
