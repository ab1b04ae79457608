//! Single faults that take too long to wait for on a real control plane. Every promise is checked meanwhile.

use fastrand::Rng;
use itertools::Itertools;
use jiff::SignedDuration;
use kube::ResourceExt;
use tenon::model::keys::EXCLUDE_FROM_LOAD_BALANCERS;

use crate::day::Day;
use crate::script::{Delays, Event, MIDNIGHT, Script, Setup};
use crate::world::volumes::Volume;
use crate::world::workloads::{App, Controller};
use crate::world::{FOREIGN, Fault, HAND_WRITTEN, World, nodes};
use crate::{mins, secs};

pub const CALM: Setup = Setup::CALM;
pub const FOR_GOOD: SignedDuration = mins(600);

/// Its pods are too large for the foreign node, and for any with 2 CPUs.
pub fn app(name: &'static str, controller: Controller, wanted: usize, millicpus: i64) -> App {
    assert!(millicpus >= 2000);
    App { wanted, ..App::new(name, controller, wanted, millicpus, 128, secs(10)) }
}

/// Each event comes at its minute.
pub fn day(setup: Setup, apps: Vec<App>, events: &[(i64, Event)]) -> Day {
    let events = events.iter().map(|(minute, event)| (MIDNIGHT + mins(*minute), *event)).collect();
    Day::new(Script { seed: 0, end: MIDNIGHT + FOR_GOOD, rng: Rng::with_seed(0), setup, apps, events })
}

/// The instance types of the pool's machines.
pub fn fleet(world: &World) -> Vec<&str> {
    let own =
        world.cloud.machines.values().map(|it| &it.instance).filter(|it| it.id != FOREIGN && it.claim != HAND_WRITTEN);
    own.map(|instance| instance.offering.instance_type.as_str()).sorted().collect()
}

pub fn serving(world: &World, app: usize) -> usize {
    world.api.pods.values().filter(|pod| pod.app == app && pod.is_serving()).count()
}

fn out_of_load_balancers(world: &World) -> usize {
    world.api.nodes.values().filter(|node| node.labels().contains_key(EXCLUDE_FROM_LOAD_BALANCERS)).count()
}

/// The first app shares a node of 8 CPUs with a second, which leaves after five minutes.
fn shrinking(first: App, more: Vec<App>, events: &[(i64, Event)]) -> Day {
    let apps = [first, app("ballast", Controller::Deployment, 1, 5000)].into_iter().chain(more).collect();
    day(CALM, apps, &[events, &[(5, Event::Scale { app: 1, replicas: 0 })]].concat())
}

#[test]
fn a_slow_scheduler_buys_nothing_twice() {
    for (scheduler_calls_extender, passes_bindings) in [(true, false), (false, false), (false, true)] {
        let slow = [(0, Event::Begin(Fault::SlowScheduler, FOR_GOOD))];
        let mut day = day(
            Setup { scheduler_calls_extender, passes_bindings, ..CALM },
            vec![app("burst", Controller::Deployment, 42, 2500)],
            &slow,
        );
        let (world, tally) = day.until(mins(15));
        assert_eq!((serving(world, 0), tally.launches), (42, 14));
    }
}

#[test]
fn a_consolidated_node_waits_for_a_job_that_a_slow_scheduler_has_sent_to_it() {
    let one_per_node = |it: App| App { is_one_per_node: true, ..it };
    let apps = vec![
        one_per_node(app("ballast", Controller::Deployment, 2, 5000)),
        one_per_node(app("web", Controller::Deployment, 2, 2000)),
        App { wanted: 0, priority: 1, ..App::new("ahead", Controller::Deployment, 1, 1, 1, secs(10)) },
        one_per_node(App { wanted: 0, runs_for: 1800..1801, ..app("job", Controller::Job, 2, 2000) }),
    ];
    let events = [
        (4, Event::Begin(Fault::SlowScheduler, FOR_GOOD)),
        (5, Event::Scale { app: 0, replicas: 0 }),
        (6, Event::Scale { app: 2, replicas: 10 }),
        (6, Event::Scale { app: 3, replicas: 2 }),
    ];
    let mut day = day(CALM, apps, &events);
    let (world, tally) = day.until(mins(7));
    assert!(tally.evictions > 0 && serving(world, 3) == 0, "a node is drained before the Job's pods are bound");
    assert_eq!(fleet(world), ["c4", "c4", "c8", "c8"]);
    let (world, _) = day.until(mins(15));
    // The small node has a pod that has just been moved.
    assert_eq!((fleet(world), serving(world, 3)), (vec!["c4", "c8", "c8"], 2));
}

#[test]
fn without_steering_a_consolidation_has_ended_only_once_its_pods_are_back() {
    let pair = |name, zone, millicpus| App {
        is_one_per_node: true,
        zone: Some(zone),
        ..app(name, Controller::Deployment, 2, millicpus)
    };
    let apps = vec![pair("web", 0, 2000), pair("ballast", 0, 5000), pair("api", 1, 2000), pair("filler", 1, 5000)];
    let events = [
        (4, Event::Begin(Fault::NoNewPods(0), mins(10))),
        (5, Event::Scale { app: 1, replicas: 1 }),
        (9, Event::Scale { app: 3, replicas: 1 }),
    ];
    let mut day = day(Setup { scheduler_calls_extender: false, ..CALM }, apps, &events);
    let (world, tally) = day.until(mins(13));
    assert_eq!((serving(world, 0), tally.moves), (1, 1));
    assert_eq!(fleet(day.until(mins(30)).0), ["c4", "c4", "c8", "c8"]);
}

#[test]
fn duds_in_one_zone_keep_no_pod_from_the_others() {
    let apps = vec![
        App { zone: Some(0), ..app("pinned", Controller::Deployment, 1, 7000) },
        app("free", Controller::Deployment, 0, 7000),
    ];
    let events = [(0, Event::Begin(Fault::SilentZone(0), FOR_GOOD)), (17, Event::Scale { app: 1, replicas: 1 })];
    assert_eq!(serving(day(CALM, apps, &events).until(mins(19)).0, 1), 1);
}

#[test]
fn a_consolidation_whose_successor_never_turns_ready_holds_up_no_empty_node_and_is_undone() {
    let events = [
        (4, Event::Begin(Fault::NeverReady(0), FOR_GOOD)),
        (7, Event::Scale { app: 2, replicas: 3 }),
        (9, Event::Scale { app: 2, replicas: 0 }),
    ];
    let burst = app("burst", Controller::Deployment, 0, 7000);
    let mut day = shrinking(app("solo", Controller::Deployment, 1, 2000), vec![burst], &events);
    let (world, _) = day.until(mins(13));
    assert_eq!((fleet(world), out_of_load_balancers(world)), (vec!["c4", "c8"], 1));

    let (world, tally) = day.until(mins(40));
    assert_eq!((fleet(world), tally.surges, tally.evictions), (vec!["c8"], 1, 0));
    let pod = world.api.pods.values().exactly_one().ok().unwrap();
    assert!(pod.is_serving() && pod.detached_at.is_none());
    assert!(nodes::is_open(&world.api.nodes[pod.node().unwrap()]));
    assert_eq!(out_of_load_balancers(world), 0);
}

#[test]
fn under_a_full_quota_a_single_replica_is_moved_only_if_its_budget_allows_downtime() {
    for (has_budget, expected) in [(true, "c4"), (false, "c8")] {
        let solo = App { has_budget, ..app("solo", Controller::Deployment, 1, 2000) };
        let mut day = shrinking(solo, vec![], &[(4, Event::Begin(Fault::FullQuota(0), FOR_GOOD))]);
        let (world, tally) = day.until(mins(12));
        assert_eq!((fleet(world), serving(world, 0), tally.launches), (vec![expected], 1, 2));
        assert!(world.api.pods.values().all(|pod| pod.detached_at.is_none()));
    }
}

#[test]
fn a_drift_that_is_stuck_keeps_no_idle_replacement_and_goes_on_when_it_can() {
    let events = [(4, Event::Begin(Fault::NoNewPods(0), mins(16))), (5, Event::EditPool)];
    let mut day = day(CALM, vec![app("web", Controller::Deployment, 3, 2500)], &events);
    let (world, _) = day.until(mins(12));
    assert_eq!((fleet(world), serving(world, 0)), (vec!["c8"], 2));
    let (world, _) = day.until(mins(30));
    assert_eq!(serving(world, 0), 3);
    assert!(world.api.pods.values().all(|pod| pod.created_at > MIDNIGHT + mins(19)));
}

#[test]
fn an_operators_pods_are_moved_once() {
    let events = [(0, Event::Begin(Fault::SlowStop(0), FOR_GOOD)), (5, Event::Scale { app: 1, replicas: 0 })];
    let apps = vec![
        app("operated", Controller::Operator, 3, 2000),
        App { is_one_per_node: true, ..app("ballast", Controller::Deployment, 3, 5000) },
    ];
    let mut day = day(CALM, apps, &events);
    let (world, tally) = day.until(mins(30));
    assert_eq!((fleet(world), tally.moves, tally.evictions), (vec!["c8"], 1, 2));
}

#[test]
fn a_late_daemon_set_gets_room_on_full_nodes() {
    let scanner = App::new("scanner", Controller::LateDaemonSet, 1, 200, 64, secs(3));
    let apps = vec![app("full", Controller::Deployment, 4, 3900), scanner];
    let mut day = day(CALM, apps, &[(5, Event::Scale { app: 1, replicas: 1 })]);
    let (world, _) = day.until(mins(25));
    assert_eq!([0, 1].map(|app| serving(world, app)), [4, fleet(world).len()]);
}

#[test]
fn a_workload_that_grows_and_shrinks_again_is_consolidated_each_time() {
    let scale = |replicas| Event::Scale { app: 1, replicas };
    let apps = vec![app("solo", Controller::Deployment, 1, 2000), app("ballast", Controller::Deployment, 1, 5000)];
    let mut day = day(CALM, apps, &[(5, scale(0)), (12, scale(1)), (25, scale(0))]);
    assert_eq!(fleet(day.until(mins(24)).0), ["c8"]);
    assert_eq!(fleet(day.until(mins(32)).0), ["c4"]);
}

#[test]
fn a_pool_whose_nodes_bring_no_local_disk_is_tried_ever_more_rarely() {
    let apps = ["first", "second"]
        .map(|name| App { volume: Some(Volume::Local), ..app(name, Controller::StatefulSet, 1, 7000) });
    let mut day = day(CALM, apps.into(), &[]);
    assert_eq!(day.until(mins(4)).1.launches, 1);
    let (world, tally) = day.until(mins(60));
    assert_eq!((fleet(world).len(), tally.launches), (0, 5));
}

#[test]
fn a_driver_that_attaches_fewer_volumes_than_listed_costs_no_node_and_no_eviction() {
    let cache = App { volume: Some(Volume::Ephemeral), ..app("cache", Controller::Deployment, 3, 2000) };
    let mut day = day(Setup { attach_limit: 2, ..CALM }, vec![cache], &[]);
    let (world, tally) = day.until(mins(4));
    assert_eq!((serving(world, 0), tally.launches), (3, 2));
    assert_eq!(day.until(mins(30)).1.evictions, 0);
}

#[test]
fn a_free_volume_that_suits_no_claim_does_not_lift_the_backoff() {
    let database = App { volume: Some(Volume::Local), ..app("database", Controller::StatefulSet, 1, 7000) };
    assert_eq!(day(CALM, vec![database], &[(0, Event::AddUnusableVolume)]).until(mins(60)).1.launches, 5);
}

#[test]
fn a_surge_that_keeps_failing_is_tried_ever_more_rarely() {
    let events = [(4, Event::Begin(Fault::NoNewPods(0), FOR_GOOD)), (5, Event::EditPool)];
    let mut day = day(CALM, vec![app("solo", Controller::Deployment, 1, 2000)], &events);
    let (world, tally) = day.until(mins(120));
    assert_eq!((serving(world, 0), tally.surges), (1, 3));
}

#[test]
fn a_single_replica_that_is_scaled_up_in_the_middle_of_a_surge_is_put_back() {
    let events = [(4, Event::Begin(Fault::NeverReady(0), FOR_GOOD)), (9, Event::Scale { app: 0, replicas: 8 })];
    let mut day = shrinking(app("solo", Controller::Deployment, 1, 2000), vec![], &events);
    let detached = |world: &World| world.api.pods.values().filter(|pod| pod.detached_at.is_some()).count();
    assert_eq!([8, 10].map(|minute| detached(day.until(mins(minute)).0)), [1, 0]);
}

#[test]
fn after_replacements_that_never_came_up_a_single_one_is_tried_in_another_zone() {
    let events = [(4, Event::Begin(Fault::SilentZone(0), FOR_GOOD)), (5, Event::EditPool)];
    let mut day = day(Setup { budget: "100%", ..CALM }, vec![app("web", Controller::Deployment, 4, 7000)], &events);
    assert_eq!([14, 16].map(|minute| day.until(mins(minute) - secs(15)).1.launches), [8, 9]);
    let (world, _) = day.until(mins(30));
    assert!(world.api.pods.values().all(|pod| pod.is_serving() && pod.created_at > MIDNIGHT + mins(15)));
}

#[test]
fn a_drifted_node_that_is_tied_to_a_full_zone_wastes_few_replacements_of_the_others() {
    let pinned = App { zone: Some(0), ..app("pinned", Controller::Deployment, 1, 7000) };
    let apps = vec![pinned, app("web", Controller::Deployment, 0, 7000)];
    let full = Event::Begin(Fault::DryZone(0), FOR_GOOD);
    let events = [(1, Event::Scale { app: 1, replicas: 12 }), (9, full), (10, Event::EditPool)];
    // The shortage is forgotten while a node boots.
    let delays = Delays { boot: 200..201, ..CALM.delays };
    let mut day = day(Setup { budget: "100%", delays, ..CALM }, apps, &events);
    let at_first = day.until(mins(9)).0.cloud.launches;
    let (world, _) = day.until(mins(100));
    let replaced = world.api.pods.values().filter(|pod| pod.is_serving() && pod.created_at > MIDNIGHT + mins(10));
    assert_eq!(replaced.count(), 12);
    // The first move wastes an instance for each node, and the later ones no more than they replace.
    assert!(world.cloud.launches - at_first <= 3 * 12, "{} instances", world.cloud.launches - at_first);
}

#[test]
fn a_pool_at_its_limit_closes_no_more_expired_nodes_than_it_can_empty() {
    for (cpu_limit, replaced) in [(32, 0), (40, 8)] {
        let web = App { has_budget: true, ..app("web", Controller::Deployment, 8, 3500) };
        let setup = Setup { cpu_limit, expire_after_hours: Some(1), ..CALM };
        let mut day = day(setup, vec![web], &[(55, Event::Begin(Fault::ZeroBudget, mins(20)))]);
        let (world, _) = day.until(mins(115));
        let new = world.api.pods.values().filter(|pod| pod.created_at > MIDNIGHT + mins(60)).count();
        assert_eq!((serving(world, 0), new), (8, replaced), "with a limit of {cpu_limit}");
    }
}

#[test]
fn an_operator_that_has_lost_a_pod_and_can_create_none_gives_up_no_other() {
    for loss in [Event::KillNode, Event::Interrupt] {
        let operated = App { is_one_per_node: true, ..app("operated", Controller::Operator, 5, 2500) };
        let blocked = Event::Begin(Fault::NoNewPods(0), FOR_GOOD);
        let mut day =
            day(CALM, vec![operated], &[(5, blocked), (6, loss), (30, Event::LoseLease), (35, Event::EditPool)]);
        assert_eq!(serving(day.until(mins(60)).0, 0), 4, "{loss:?}");
    }
}

#[test]
fn a_pod_that_consolidation_would_not_evict_is_spared_if_it_lands_on_a_node_which_was_removed_as_empty() {
    let operated = |name| app(name, Controller::Operator, 0, 2000);
    let (bare, gang) = (App { is_bare: true, ..operated("bare") }, App { group_size: Some(2), ..operated("gang") });
    for late in [app("batch", Controller::Job, 0, 2000), bare, gang] {
        let (name, ends_by_itself) = (late.name, late.controller == Controller::Job);
        let agent = App { wanted: 1, ..App::new("agent", Controller::DaemonSet, 1, 100, 64, secs(3)) };
        let apps = vec![late, app("ballast", Controller::Deployment, 1, 5000), agent];
        let (slow, leaves) = (Event::Begin(Fault::SlowStop(2), FOR_GOOD), Event::Scale { app: 1, replicas: 0 });
        let mut events = vec![(4, slow), (5, leaves), (6, Event::BindLate { app: 0 })];
        events.extend((!ends_by_itself).then_some((11, Event::Scale { app: 0, replicas: 0 })));
        let mut day = day(CALM, apps, &events);
        let (world, tally) = day.until(mins(10));
        assert_eq!((serving(world, 0), fleet(world), tally.launches), (1, vec!["c8"], 1), "{name}");
        assert!(fleet(day.until(mins(70)).0).is_empty(), "{name}");
    }
}

#[test]
fn a_job_is_spared_if_it_lands_on_the_unused_replacement_of_a_move_that_was_called_off() {
    let agent = App { wanted: 1, ..App::new("agent", Controller::DaemonSet, 1, 100, 64, secs(3)) };
    let zonal = |name, zone| App { zone: Some(zone), ..app(name, Controller::Deployment, 2, 2500) };
    let apps = vec![app("batch", Controller::Job, 0, 2000), agent, zonal("silent", 0), zonal("sound", 1)];
    let [silent, slow] = [Fault::SilentZone(0), Fault::SlowStop(1)].map(|fault| Event::Begin(fault, FOR_GOOD));
    let events = [(5, silent), (5, slow), (6, Event::EditPool), (17, Event::BindLate { app: 0 })];
    let mut day = day(Setup { budget: "100%", ..CALM }, apps, &events);
    assert_eq!(serving(day.until(mins(19)).0, 0), 1);
}

/// They fill 12 nodes of 8 CPUs. By itself the scheduler would put small pods on each, and strand the big ones.
fn tight_burst() -> Vec<App> {
    vec![app("small", Controller::Deployment, 18, 2500), app("big", Controller::Deployment, 6, 7000)]
}

#[test]
fn a_scheduler_without_the_extender_follows_the_plan_by_binding() {
    for speed in [&[][..], &[(0, Event::Begin(Fault::SlowScheduler, FOR_GOOD))]] {
        let mut day =
            day(Setup { scheduler_calls_extender: false, passes_bindings: true, ..CALM }, tight_burst(), speed);
        let (world, tally) = day.until(mins(4));
        assert_eq!(([0, 1].map(|app| serving(world, app)), tally.launches), ([18, 6], 12), "{speed:?}");
        assert!(world.bindings.by_tenon + world.bindings.redirected > 0);
    }
}

#[test]
fn tenon_binds_no_pod_into_room_that_no_template_shows_to_be_taken_while_its_watch_is_late() {
    let one = |name, controller, millicpus| App { wanted: 1, ..App::new(name, controller, 1, millicpus, 64, secs(3)) };
    let with_static_pod = vec![one("agent", Controller::DaemonSet, 10), one("static", Controller::Kubelet, 500)];
    let with_default_requests = vec![App { has_default_requests: true, ..one("agent", Controller::DaemonSet, 500) }];
    for mut apps in [with_static_pod, with_default_requests] {
        // Tenon binds nothing until its webhook has seen a binding, such as that of this pod to the foreign node.
        apps.insert(0, one("early", Controller::Deployment, 100));
        // Three of these fit on a node only without the 500 millicores.
        apps.insert(0, app("burst", Controller::Deployment, 60, 2500));
        let setup = Setup { scheduler_calls_extender: false, passes_bindings: true, ..CALM };
        let mut day = day(setup, apps, &[(0, Event::Begin(Fault::WatchLag, FOR_GOOD))]);
        let (world, _) = day.until(mins(10));
        assert_eq!((serving(world, 0), world.bindings.overfilled.len()), (60, 0));
    }
}

#[test]
fn a_pod_is_planned_again_at_once_if_its_volume_was_made_for_a_binding_that_is_denied() {
    for caches in 3..=6 {
        let cache = App { volume: Some(Volume::Ephemeral), ..app("cache", Controller::Deployment, caches, 2000) };
        let early = App { wanted: 1, ..App::new("early", Controller::Deployment, 1, 100, 64, secs(3)) };
        let apps = vec![cache, app("web", Controller::Deployment, 12, 2500), early];
        let mut day = day(Setup { scheduler_calls_extender: false, passes_bindings: true, ..CALM }, apps, &[]);
        assert_eq!(serving(day.until(mins(4)).0, 0), caches);
    }
}

#[test]
fn tenon_places_no_pod_while_bindings_get_past_the_webhook() {
    let setup = Setup { scheduler_calls_extender: false, passes_bindings: true, ..CALM };
    let grow = [0, 1].map(|app| (21, Event::Scale { app, replicas: 24 }));
    let mut day =
        day(setup, tight_burst(), &[(0, Event::Begin(Fault::WebhookUnreachable, mins(20))), grow[0], grow[1]]);
    let placed = |world: &World| world.bindings.by_tenon + world.bindings.redirected;
    let (world, _) = day.until(mins(20));
    assert_eq!((serving(world, 0) + serving(world, 1), placed(world)), (24, 0));
    assert!(placed(day.until(mins(30)).0) > 0);
}

#[test]
fn a_quota_that_was_full_during_one_drain_costs_no_downtime_in_the_next() {
    let events = [(4, Event::Begin(Fault::FullQuota(0), mins(6))), (5, Event::EditPool), (12, Event::EditPool)];
    let mut day = day(CALM, vec![app("solo", Controller::Deployment, 1, 2000)], &events);
    let (world, tally) = day.until(mins(20));
    assert_eq!((serving(world, 0), tally.surges, tally.evictions), (1, 2, 2));
}

/// The capacity types of the pool's machines.
fn capacity_types(world: &World) -> Vec<&str> {
    let own =
        world.cloud.machines.values().map(|it| &it.instance).filter(|it| it.id != FOREIGN && it.claim != HAND_WRITTEN);
    own.map(|instance| instance.offering.capacity_type.as_str()).sorted().collect()
}

#[test]
fn pods_move_onto_a_reservation_once_it_stands_idle() {
    let apps = vec![app("first", Controller::Deployment, 2, 7000), app("second", Controller::Deployment, 0, 7000)];
    let events = [(5, Event::Scale { app: 1, replicas: 2 }), (15, Event::Scale { app: 0, replicas: 0 })];
    let mut day = day(Setup { capacity_types: &["on-demand", "reserved"], ..CALM }, apps, &events);
    assert_eq!(capacity_types(day.until(mins(14)).0), ["on-demand", "on-demand", "reserved", "reserved"]);
    let (world, _) = day.until(mins(180));
    assert_eq!((capacity_types(world), serving(world, 1)), (vec!["reserved"; 2], 2));
}

#[test]
fn drift_in_a_full_reservation_replaces_one_node_after_another() {
    let apps = vec![app("web", Controller::Deployment, 2, 7000)];
    let setup = Setup { capacity_types: &["reserved"], has_strangers: false, ..CALM };
    let mut day = day(setup, apps, &[(10, Event::EditPool)]);
    let (world, tally) = day.until(mins(60));
    assert_eq!((fleet(world), serving(world, 0), tally.launches), (vec!["c8"; 2], 2, 4));
}

#[test]
fn a_long_spell_of_throttling_costs_no_claim() {
    let events = [(0, Event::Begin(Fault::Throttling, mins(6))), (1, Event::Scale { app: 0, replicas: 20 })];
    let mut day = day(CALM, vec![app("web", Controller::Deployment, 0, 7000)], &events);
    let claims = |world: &World| world.api.claims.keys().cloned().collect_vec();
    let first = claims(day.until(mins(3)).0);
    let (world, _) = day.until(mins(12));
    assert_eq!((claims(world), serving(world, 0)), (first, 20));
}
