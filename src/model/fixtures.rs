//! Small catalogs, shapes and pods for unit tests.

use std::sync::Arc;

use super::{InstanceType, Labels, Offering, Owner, Pod, Price, Resources, Shape, Spec, keys};

/// On demand in one zone, with all of its capacity allocatable.
pub fn instance_type(name: &str, cpus: i64, gib: i64, hourly: f64) -> InstanceType {
    let capacity = Resources::from_iter([(keys::CPU, cpus * 1000), (keys::MEMORY, gib << 30), (keys::PODS, 110)]);
    let offering = Offering {
        zone: "a".into(),
        capacity_type: keys::ON_DEMAND.into(),
        price: Price::from_hourly(hourly).unwrap(),
        available: true,
        ..Offering::default()
    };
    let allocatable = capacity.clone();
    InstanceType { name: name.into(), allocatable, capacity, offerings: vec![offering], ..InstanceType::default() }
}

/// The pods of one revision of a Deployment.
pub fn replica(app: &str, revision: u32, millicpus: i64, mib: i64) -> Spec {
    let name = format!("{app}-{revision}");
    let labels = [("app", app.to_owned()), ("pod-template-hash", revision.to_string())];
    Spec {
        namespace: "default".into(),
        owner: Some(Owner { kind: "ReplicaSet".into(), uid: name.as_str().into(), name: name.into() }),
        labels: Labels::from(labels.map(|(key, value)| (key.into(), value.into()))),
        requests: Resources::from_iter([(keys::CPU, millicpus), (keys::MEMORY, mib << 20), (keys::PODS, 1)]),
        ..Spec::default()
    }
}

/// Just created.
pub fn pod(name: &str, shape: &Arc<Shape>) -> Pod {
    Pod::new(name.into(), name.into(), shape.clone(), Default::default())
}
