//! Gangs, device claims and ProvisioningRequests, over times that are too long for a real control plane.

use crate::cases::{CALM, FOR_GOOD, app, day, fleet, serving};
use crate::mins;
use crate::script::{Event, Setup};
use crate::world::Fault;
use crate::world::volumes::Volume;
use crate::world::workloads::{App, Controller};

const BATCH: Setup = Setup { has_batch_work: true, ..CALM };
/// By the extender, and by binding.
const STEERED: [Setup; 2] = [BATCH, Setup { scheduler_calls_extender: false, passes_bindings: true, ..BATCH }];

/// A Job that starts so many minutes after its request is met. Each pod needs a node of 8 CPUs.
fn queued(starts_after: i64) -> App {
    App { queued: Some(mins(starts_after)), runs_for: 600..601, ..app("training", Controller::Job, 0, 7000) }
}

#[test]
fn a_gang_keeps_the_node_that_is_to_show_whether_its_pool_has_local_disks() {
    let member =
        |name| App { volume: Some(Volume::Local), group_size: Some(2), ..app(name, Controller::StatefulSet, 1, 7000) };
    let mut day = day(CALM, vec![member("first"), member("second")], &[]);
    let (world, tally) = day.until(mins(4));
    assert_eq!((fleet(world).len(), tally.launches), (1, 1));
}

#[test]
fn a_gang_is_bought_for_only_when_it_is_whole() {
    let gang = App { group_size: Some(4), ..app("gang", Controller::Deployment, 3, 2000) };
    let mut day = day(CALM, vec![gang], &[(5, Event::Scale { app: 0, replicas: 4 })]);
    assert_eq!(day.until(mins(4)).1.launches, 0);
    assert_eq!(serving(day.until(mins(10)).0, 0), 4);
}

#[test]
fn a_gang_is_not_consolidated_where_other_pods_are() {
    for group_size in [None, Some(2)] {
        let small = App { group_size, ..app("small", Controller::Deployment, 2, 2000) };
        let apps = vec![small, app("large", Controller::Deployment, 2, 5000)];
        let mut day = day(CALM, apps, &[(10, Event::Scale { app: 1, replicas: 0 })]);
        let (world, tally) = day.until(mins(60));
        assert_eq!((serving(world, 0), tally.moves > 0), (2, group_size.is_none()));
    }
}

#[test]
fn pods_with_gpus_are_bought_for_once_replaced_on_drift_and_consolidated() {
    for setup in STEERED {
        let inference = App { claims_gpu: true, ..app("inference", Controller::Deployment, 4, 2000) };
        let events = [(10, Event::EditPool), (40, Event::Scale { app: 0, replicas: 1 })];
        let mut day = day(setup, vec![inference], &events);
        let (world, tally) = day.until(mins(9));
        assert_eq!((fleet(world), serving(world, 0), tally.launches), (vec!["p8"; 2], 4, 2));
        let (world, tally) = day.until(mins(39));
        let gpus: u32 = fleet(world).iter().map(|name| if *name == "p8" { 2 } else { 1 }).sum();
        assert_eq!((gpus, serving(world, 0), tally.launches), (4, 4, 2 + fleet(world).len() as u64));
        let (world, _) = day.until(mins(150));
        assert_eq!((fleet(world), serving(world, 0)), (vec!["p4"], 1));
    }
}

#[test]
fn booked_room_is_kept_from_urgent_pods_and_across_leaders_until_its_job_starts() {
    for setup in STEERED {
        let urgent = App { priority: 1000, ..app("urgent", Controller::Deployment, 0, 7000) };
        let events = [
            (0, Event::Scale { app: 0, replicas: 3 }),
            (3, Event::RestartBoth),
            (4, Event::Scale { app: 1, replicas: 2 }),
        ];
        let mut day = day(setup, vec![queued(8), urgent], &events);
        let (world, tally) = day.until(mins(8));
        assert_eq!(([0, 1].map(|app| serving(world, app)), tally.launches), ([0, 2], 5));
        let (world, tally) = day.until(mins(11));
        assert_eq!((serving(world, 0), tally.launches), (3, 5));
        assert_eq!(world.queue.history, ["CapacityIsProvisioned", "CapacityBookingConsumed"]);
        assert_eq!(fleet(day.until(mins(30)).0).len(), 2);
    }
}

#[test]
fn booked_room_is_kept_from_a_pod_whose_volume_was_just_made_for_that_node() {
    for setup in STEERED {
        let database = App { volume: Some(Volume::Persistent), ..app("database", Controller::StatefulSet, 1, 7000) };
        let events = [(3, Event::Scale { app: 0, replicas: 1 }), (6, Event::Scale { app: 1, replicas: 2 })];
        let mut day = day(setup, vec![queued(8), database], &events);
        let (world, _) = day.until(mins(6));
        let booked = world.cloud.machines.keys().next_back().unwrap().clone();
        let (world, tally) = day.until(mins(14));
        let pod = world.api.pods.values().find(|pod| pod.app == 0).unwrap();
        assert_eq!((pod.node(), serving(world, 1), tally.launches), (Some(&booked), 2, 3));
    }
}

#[test]
fn a_booking_that_nobody_consumes_ends_after_ten_minutes_and_frees_its_nodes() {
    let mut day =
        day(Setup { budget: "100%", ..BATCH }, vec![queued(60)], &[(0, Event::Scale { app: 0, replicas: 2 })]);
    let (world, tally) = day.until(mins(11));
    assert_eq!((fleet(world).len(), tally.launches, world.queue.history.len()), (2, 2, 1));
    let (world, _) = day.until(mins(13));
    assert_eq!(world.queue.history[..2], ["CapacityIsProvisioned", "CapacityReservationTimeExpired"]);
    assert!(fleet(day.until(mins(90)).0).is_empty());
}

#[test]
fn a_request_that_fails_halfway_leaves_no_node_running() {
    let dry = |zone| (2, Event::Begin(Fault::DryZone(zone), FOR_GOOD));
    let duds = (0, Event::Begin(Fault::Duds, mins(2)));
    let events = [duds, (0, Event::Scale { app: 0, replicas: 6 }), dry(0), dry(1), dry(2)];
    let mut day = day(Setup { consolidate_after: "Never", ..BATCH }, vec![queued(0)], &events);
    let (world, _) = day.until(mins(10));
    assert!(world.queue.history.is_empty() && fleet(world).len() == 6);
    let (world, _) = day.until(mins(25));
    assert_eq!((fleet(world).len(), world.queue.history[0].as_str()), (0, "CapacityIsNotFound"));
}

#[test]
fn consolidation_sends_no_pod_that_is_not_steered_into_booked_room() {
    let apps =
        vec![queued(8), app("web", Controller::Deployment, 1, 2000), app("ballast", Controller::Deployment, 1, 5000)];
    let events = [(5, Event::Scale { app: 0, replicas: 1 }), (8, Event::Scale { app: 2, replicas: 0 })];
    let mut day = day(Setup { scheduler_calls_extender: false, ..BATCH }, apps, &events);
    let (world, tally) = day.until(mins(13));
    let web = world.api.pods.values().find_map(|pod| pod.node().filter(|_| pod.app == 1)).unwrap().clone();
    assert_eq!((tally.launches, tally.moves), (2, 0));
    assert!(day.explain(&web).contains("a ProvisioningRequest has booked"), "{}", day.explain(&web));

    let (world, tally) = day.until(mins(15));
    assert_eq!(world.queue.history, ["CapacityIsProvisioned", "CapacityBookingConsumed"]);
    assert_eq!((serving(world, 0), tally.launches), (1, 2));
    let (world, tally) = day.until(mins(90));
    assert_eq!((fleet(world), tally.moves), (vec!["c4"], 1));
}
