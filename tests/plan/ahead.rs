//! What is bought for a load that moves.

use std::sync::Arc;

use jiff::SignedDuration;
use tenon::model::keys::{CPU, MEMORY, PROVISIONER_NAME};
use tenon::model::{Outlook, Snapshot};
use tenon::plan::{self, WorkLimit};

use crate::cluster::{GPU, Outcome, PoolBuilder, cluster, host, instance_type, planned, pool};
use crate::pods::{Pods, pods};
use crate::verifier;

pub const STEADY: Outlook = Outlook {
    turnover: SignedDuration::from_hours(8),
    savings_held_for: None,
    fills_room_in: None,
    drain_time: SignedDuration::ZERO,
};
pub const RISING: Outlook = Outlook { fills_room_in: Some(SignedDuration::from_mins(20)), ..STEADY };

/// The pool has one full node of this many CPUs.
fn running(pool: PoolBuilder, cpus: u32, pending: impl IntoIterator<Item = Pods>) -> Snapshot {
    let mut full = host("full", "a", cpus.into(), [pods("web", cpus / 2, 2000)]);
    Arc::make_mut(&mut full.labels).insert(PROVISIONER_NAME.into(), "default".into());
    Snapshot { hosts: vec![full], ..cluster([pool], pending) }
}

fn planned_ahead(snapshot: &Snapshot, outlook: Outlook) -> Outcome {
    let plan =
        plan::provision_ahead(snapshot, &[(snapshot.pools[0].pool.id.clone(), outlook)].into(), WorkLimit::default());
    assert_eq!(verifier::verify(snapshot, &plan, 0), Ok(()), "{plan:#?}");
    Outcome(plan)
}

#[test]
fn a_rising_load_gets_a_node_with_room_for_its_next_pods() {
    let snapshot = running(pool("default"), 200, [pods("api", 6, 2000)]);
    assert_eq!(planned_ahead(&snapshot, STEADY).types(), ["medium"; 3]);
    let ahead = planned_ahead(&snapshot, RISING);
    assert_eq!((ahead.types(), ahead.by_node("api")), (vec!["large"], vec![6]));
}

#[test]
fn no_device_is_bought_ahead_for_pods_that_want_none() {
    let mut with_gpu = instance_type("gpu", 4, 16, 0.26);
    with_gpu.allocatable.set(GPU, 1);
    let mut snapshot =
        running(pool("default").types([instance_type("small", 2, 8, 0.10), with_gpu]), 100, [pods("api", 1, 2000)]);
    snapshot.hosts[0].pods =
        vec![pods("web", 49, 2000).build(), pods("model", 1, 2000).request(GPU, 1).request(MEMORY, 4 << 30).build()];
    assert_eq!(planned_ahead(&snapshot, RISING).types(), ["small"]);
}

#[test]
fn what_a_limit_has_left_is_not_bought_ahead() {
    let snapshot = running(pool("default").limit(CPU, 214_000, 200_000), 200, [pods("api", 6, 2000)]);
    assert_eq!(planned_ahead(&snapshot, RISING).types(), ["medium"; 3]);
}

#[test]
fn a_large_job_gets_nodes_of_its_own_and_a_small_one_does_not() {
    let job = pods("job", 4, 2000).with(|spec| spec.owner.iter_mut().for_each(|owner| owner.kind = "Job".into()));
    for (pool_cpus, expected) in [(100, &["medium"; 4][..]), (200, &["large"])] {
        let snapshot = running(pool("default"), pool_cpus, [job.clone(), pods("api", 4, 2000)]);
        assert_eq!(planned(&snapshot).types(), ["large"]);
        let ahead = planned_ahead(&snapshot, STEADY);
        assert_eq!(ahead.types(), expected);
        assert!(ahead.0.launches.iter().all(|it| it.labels == snapshot.pools[0].pool.template.labels));
        assert_eq!(ahead.0.launches.iter().all(|it| it.pods.len() == 1), pool_cpus == 100);
    }
}
