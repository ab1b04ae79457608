use std::sync::Arc;

use super::*;
use crate::api::learned::Learned;
use crate::model::fixtures::{instance_type, pod, replica};
use crate::model::{
    Claim, ClaimId, Condition, Node, NodeTerm, OfferingId, Pod, Pool, PoolId, Requirement, Role, Scheduling, Shape,
    Spec,
};
use crate::store::{Event, Kind, Seen, Store, StoredPool, WatchState};

const DRIVER: &str = "disk.example.com";

/// One pool, whose catalog lists `small` with 2 CPUs and `large` with 8, each for 25 volumes.
struct Fixture {
    store: Store,
    now: Timestamp,
    nodes: u32,
}

fn catalog() -> Catalog {
    let with_limit = |it| InstanceType { attach_limits: [(DRIVER.into(), 25)].into(), ..it };
    Catalog::from([instance_type("small", 2, 4, 0.1), instance_type("large", 8, 16, 0.4)].map(with_limit).to_vec())
}

fn seen<T>(object: T) -> Seen<T> {
    Seen { object: Box::new(object), resource_version: 0, is_answer: false }
}

impl Fixture {
    fn new(catalog: Catalog) -> Self {
        let mut fixture = Self { store: Store::default(), now: Timestamp::constant(1_000_000, 0), nodes: 0 };
        fixture.apply(Event::Watch(Kind::Node, WatchState::Current));
        fixture.apply(Event::Pool(StoredPool { pool: Arc::new(Pool::default()), status: Default::default() }));
        fixture.list(catalog);
        fixture
    }

    fn apply(&mut self, event: Event) {
        self.now += SignedDuration::from_secs(2);
        self.store.apply(event, self.now);
    }

    fn list(&mut self, catalog: Catalog) {
        self.apply(Event::Catalog(Box::default(), Ok(catalog)));
    }

    /// Returns the name of the claim and of its node.
    fn launch(&mut self, instance_type: &str) -> Name {
        self.nodes += 1;
        let name = format_smolstr!("node-{}", self.nodes);
        let (id, pool) = (ClaimId { name: name.clone(), ..ClaimId::default() }, Some(PoolId::default()));
        let mut claim = Claim { id, pool, uid: name.clone(), created_at: self.now, ..Claim::default() };
        claim.template.labels = OfferingId { instance_type: instance_type.into(), ..OfferingId::default() }.labels();
        claim.status.provider_id = Some(name.clone());
        (claim.status.launched, claim.status.initialized) = (Condition::Done(self.now), Condition::Done(self.now));
        self.apply(Event::Claim(seen(claim)));
        name
    }

    fn register(&mut self, name: &Name, millicpus: i64) {
        let (provider_id, allocatable) = (Some(name.clone()), Resources::from_iter([(keys::CPU, millicpus)]));
        self.apply(Event::Node(seen(Node {
            name: name.clone(),
            provider_id,
            allocatable,
            ready: true,
            ..Node::default()
        })));
    }

    fn boot(&mut self, instance_type: &str, millicpus: i64) -> Name {
        let name = self.launch(instance_type);
        self.register(&name, millicpus);
        name
    }

    fn run(&mut self, node: &Name, spec: Spec) {
        let pod = pod(&format!("{}-on-{node}", spec.labels["app"]), &Arc::new(Shape::new(spec)));
        self.apply(Event::Pod(Pod { scheduling: Scheduling::Bound(node.clone()), ..pod }));
    }

    fn show_pod(&mut self, scheduling: Scheduling) {
        self.apply(Event::Pod(Pod { scheduling, ..pod("web", &Arc::new(Shape::new(replica("web", 1, 1500, 0)))) }));
    }

    fn pass(&mut self, time: SignedDuration) {
        self.now += time;
        self.apply(Event::Tick);
        self.list(catalog());
    }

    fn types(&self) -> &[InstanceType] {
        &self.store.catalogs.get(&Settings::default()).unwrap().types
    }

    fn millicpus(&self) -> [i64; 2] {
        [0, 1].map(|index| self.types()[index].allocatable.cpu)
    }

    /// Another replica, which has no nodes and has read what this one would store.
    fn successor(&self, catalog: Catalog) -> Self {
        let stored = serde_json::from_value(crate::api::learned::config_map(&self.store.learned())).unwrap();
        let mut next = Self { now: self.now, ..Self::new(catalog) };
        for daemon in self.store.daemons.uids() {
            next.apply(Event::DaemonSet(daemon.clone(), Arc::new(Shape::new(agent(0)))));
        }
        next.apply(Event::Learned(crate::api::learned::read(&stored).unwrap()));
        next
    }
}

fn agent(millicpus: i64) -> Spec {
    Spec { role: Role::Daemon, ..replica("agent", 1, millicpus, 0) }
}

#[test]
fn allocatable_follows_the_nodes_both_ways_and_no_odd_one_decides() {
    for (reported, expected) in [
        (&[1900][..], 1900),
        (&[1900, 1000], 1900),
        (&[1000, 1900], 1900),
        (&[1900, 1900, 1000], 1900),
        (&[1900, 1900, 3000], 1900),
        (&[1900, 1900, 1500, 1500], 1500),
        (&[1500, 1500, 1500, 1900, 1900], 1900),
    ] {
        let mut fixture = Fixture::new(catalog());
        reported.iter().for_each(|millicpus| drop(fixture.boot("small", *millicpus)));
        assert_eq!(fixture.millicpus(), [expected, 8000], "{reported:?}");
        assert_eq!(fixture.successor(catalog()).millicpus(), [expected, 8000], "{reported:?}");
    }
}

#[test]
fn a_single_node_counts_until_a_pod_is_pending_a_day_later_and_two_count_for_good() {
    for (nodes, hours, expected) in [(1, 23, 1000), (1, 25, 2000), (2, 25, 1000)] {
        let mut fixture = Fixture::new(catalog());
        (0..nodes).for_each(|_| drop(fixture.boot("small", 1000)));
        fixture.pass(SignedDuration::from_hours(hours));
        assert_eq!(fixture.millicpus()[0], 1000);

        for scheduling in [Scheduling::Unschedulable, Scheduling::Finished] {
            fixture.show_pod(scheduling);
            fixture.pass(SignedDuration::from_mins(1));
            assert_eq!(fixture.millicpus()[0], expected, "{nodes} node(s), {hours} h ago");
        }
    }
}

#[test]
fn a_change_of_the_catalog_or_the_class_voids_a_figure_and_the_nodes_launched_before() {
    let mut raised = catalog();
    raised.types[0].allocatable.cpu = 3000;
    for (changed, listed) in [(raised, 3000), (Catalog { class_revision: Some("2".into()), ..catalog() }, 2000)] {
        let mut fixture = Fixture::new(catalog());
        let (old, in_flight) = (fixture.boot("small", 1900), fixture.launch("small"));
        assert_eq!(fixture.successor(changed.clone()).millicpus()[0], listed);

        fixture.list(changed);
        fixture.register(&in_flight, 1900);
        fixture.register(&old, 1800);
        assert_eq!(fixture.millicpus()[0], listed);
        fixture.boot("small", 1950);
        assert_eq!(fixture.millicpus()[0], 1950);
    }
}

#[test]
fn an_instance_that_has_drifted_from_its_class_teaches_nothing() {
    let mut fixture = Fixture::new(catalog());
    fixture.boot("large", 7000);
    let name = fixture.boot("small", 1900);
    fixture.apply(Event::InstanceDrifted(ClaimId { name, ..ClaimId::default() }));
    assert_eq!(fixture.millicpus(), [2000, 8000]);
}

#[test]
fn overhead_is_expected_of_every_type_until_one_has_shown_that_it_has_none() {
    let on_labelled = NodeTerm { labels: [("late", Requirement::one_of(["true"]))].into_iter().collect(), name: None };
    let selective = Spec { node_terms: vec![on_labelled], ..agent(500) };
    for extra in [Spec { role: Role::Mirror, ..agent(500) }, selective.clone()] {
        let mut fixture = Fixture::new(catalog());
        fixture.apply(Event::DaemonSet("agent-1".into(), Arc::new(Shape::new(selective.clone()))));
        let node = fixture.boot("small", 2000);
        fixture.run(&node, extra);
        assert_eq!(fixture.millicpus(), [1500, 7500]);

        fixture.boot("large", 8000);
        assert_eq!(fixture.millicpus(), [1500, 7500], "its pods may be on their way");
        fixture.pass(SignedDuration::from_mins(6));
        assert_eq!(fixture.millicpus(), [1500, 8000]);
    }
}

#[test]
fn the_overhead_of_a_single_node_counts_for_a_day() {
    let mut fixture = Fixture::new(catalog());
    let node = fixture.boot("small", 2000);
    fixture.run(&node, Spec { role: Role::Mirror, ..agent(500) });
    fixture.show_pod(Scheduling::Unschedulable);
    fixture.pass(SignedDuration::from_hours(25));
    assert_eq!(fixture.millicpus(), [2000, 8000]);
}

#[test]
fn an_old_pod_that_is_listed_last_does_not_lower_what_its_daemon_set_requests() {
    let mut fixture = Fixture::new(catalog());
    fixture.apply(Event::Watch(Kind::Pod, WatchState::Behind));
    fixture.apply(Event::DaemonSet("agent-1".into(), Arc::new(Shape::new(agent(0)))));
    fixture.run(&"new".into(), agent(500));
    fixture.run(&"old".into(), agent(0));
    assert_eq!(fixture.store.daemons.get("agent-1").unwrap().requests.cpu, 500);
}

#[test]
fn a_daemon_sets_pods_correct_its_template_until_that_is_edited() {
    let mut fixture = Fixture::new(catalog());
    let requested = |fixture: &Fixture| fixture.store.daemons.get("agent-1").unwrap().requests.cpu;
    fixture.run(&"any".into(), agent(500));
    fixture.apply(Event::DaemonSet("agent-1".into(), Arc::new(Shape::new(agent(0)))));
    assert_eq!([requested(&fixture), requested(&fixture.successor(catalog()))], [500, 500]);
    fixture.apply(Event::DaemonSet("agent-1".into(), Arc::new(Shape::new(agent(100)))));
    assert_eq!(requested(&fixture), 100);
}

#[test]
fn a_driver_that_is_set_below_the_catalogs_limit_is_taken_to_be_so_on_other_types() {
    for (driver, reported, expected) in [(DRIVER, 5, [5, 5]), (DRIVER, 30, [30, 25]), ("unlisted", 30, [30, 30])] {
        let mut fixture = Fixture::new(catalog());
        let node = fixture.boot("small", 2000);
        fixture.apply(Event::CsiNode(node, [(driver.into(), reported)].into()));
        assert_eq!([0, 1].map(|index| fixture.types()[index].attach_limits[driver]), expected);
    }
}

#[test]
fn the_most_that_is_kept_fits_in_a_config_map() {
    let mut fixture = Fixture::new(catalog());
    for _ in 0..NODES_KEPT {
        let node = fixture.boot("small", 1900);
        fixture.apply(Event::CsiNode(node, [(DRIVER.into(), 5), ("efs.csi.aws.com".into(), 5)].into()));
    }
    let mut record = fixture.store.learned().types.into_values().next().unwrap();
    for node in &mut record.nodes {
        (node.claim, node.allocatable) = ("n".repeat(63).into(), LEARNED.map(|name| (name.into(), 1 << 40)).into());
    }
    let types = (0..MOST_RECORDS).map(|n| (format_smolstr!("{n:040}"), record.clone())).collect();
    assert!(json!(Learned { types, ..Learned::default() }).to_string().len() < 800 << 10);
}
