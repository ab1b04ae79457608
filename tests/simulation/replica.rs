//! One Tenon process: the real [`Cluster`], and watches that lag, break and list again.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use jiff::Timestamp;
use std::sync::Arc;
use tenon::api::device;
use tenon::cluster::Cluster;
use tenon::decide::{Batching, Config};
use tenon::model::{Generation, Name, Policy, Pool};
use tenon::report::{self, Journal};
use tenon::reserve::Notice;
use tenon::store::{Event, Kind, WatchState};

use crate::world::api_server::CLAIMS;
use crate::world::{Fault, World, cloud};
use crate::{mins, secs};

const KINDS: [Kind; 13] = [
    Kind::Pod,
    Kind::Node,
    CLAIMS,
    Kind::Pool(Generation::V1),
    Kind::DaemonSet,
    Kind::Deployment,
    Kind::ReplicaSet,
    Kind::StatefulSet,
    Kind::PodBudget,
    Kind::VolumeClaim,
    Kind::Volume,
    Kind::StorageClass,
    Kind::CsiNode,
];
pub const LONGEST_LAG: jiff::SignedDuration = secs(8);

/// The kinds that the API server serves.
pub fn kinds(world: &World) -> Vec<Kind> {
    let for_batch =
        device::Kind::ALL.map(Kind::Device).into_iter().chain([Kind::ProvisioningRequest, Kind::PodTemplate]);
    KINDS.into_iter().chain(for_batch.filter(|_| world.setup.has_batch_work)).collect()
}

pub struct Replica {
    pub cluster: Cluster,
    pub journal: Journal,
    /// The kinds whose watch is broken, each with the time at which it will list again.
    broken: BTreeMap<Kind, Timestamp>,
    /// For each kind: when the last message that has been sent will arrive. Later ones cannot overtake it.
    last_arrival: BTreeMap<Kind, Timestamp>,
    catalogs_due: Timestamp,
}

/// What a watch delivers.
pub enum Message {
    Event(Event),
    List(Kind, BTreeMap<Name, Event>),
}

impl Replica {
    /// A process with the default settings, which has yet to list anything.
    pub fn start(world: &mut World) -> Self {
        let batching = Batching { idle: secs(1), max: secs(10) };
        let mut cluster = Cluster::new(Config {
            batching,
            policy: Policy { most_steps: Some(world.setup.planning_steps), ..Policy::default() },
            repair_after: Some(mins(15)),
            repair_hold: mins(60),
            ..Config::default()
        });
        let kinds = kinds(world);
        kinds.iter().for_each(|kind| drop(cluster.apply(Event::Watch(*kind, WatchState::Behind), world.now)));
        let broken = kinds.into_iter().map(|kind| (kind, world.now + secs(world.rng.i64(0..3)))).collect();
        Self { cluster, journal: Journal::default(), broken, last_arrival: BTreeMap::new(), catalogs_due: world.now }
    }

    /// The event as a message with its time of arrival, unless the watch is broken.
    pub fn send(&mut self, world: &mut World, kind: Kind, event: &Event) -> Option<(Timestamp, Message)> {
        (!self.broken.contains_key(&kind)).then(|| (self.arrival(world, kind), Message::Event(event.clone())))
    }

    pub fn break_watch(&mut self, world: &mut World, kind: Kind, until: Timestamp) -> (Timestamp, Message) {
        self.broken.insert(kind, until);
        (self.arrival(world, kind), Message::Event(Event::Watch(kind, WatchState::Behind)))
    }

    /// Lists the kinds whose watch is to begin again.
    pub fn list(&mut self, world: &mut World) -> Vec<(Timestamp, Message)> {
        let due: Vec<_> = self.broken.extract_if(.., |_, at| *at <= world.now).map(|(kind, _)| kind).collect();
        let list = |kind| {
            if kind == CLAIMS && world.has(Fault::ClaimsUnserved) {
                self.broken.insert(kind, world.now + secs(5));
                return (self.arrival(world, kind), Message::Event(Event::Watch(kind, WatchState::Unlisted)));
            }
            (self.arrival(world, kind), Message::List(kind, world.api.list(kind)))
        };
        due.into_iter().map(list).collect()
    }

    pub fn receive(&mut self, message: Message, now: Timestamp) {
        match message {
            Message::Event(event) => drop(self.cluster.apply(event, now)),
            Message::List(kind, objects) => {
                let stale: BTreeSet<_> =
                    self.cluster.view().store.keys(kind).into_iter().filter(|key| !objects.contains_key(key)).collect();
                let deletions = stale.into_iter().map(|key| Event::Deleted(kind, key));
                for event in objects.into_values().chain(deletions).chain([Event::Watch(kind, WatchState::Current)]) {
                    self.cluster.apply(event, now);
                }
            }
        }
    }

    /// What `tenon explain` says of those of the names that are a pod's, a node's or a claim's.
    pub fn explain(&self, names: &[Name], now: Timestamp) -> String {
        let (cluster, journal) = (&self.cluster.copy(now), &self.journal);
        let explain = |name: &Name| {
            report::explain_pod(cluster, journal, "default", name)
                .or_else(|| report::explain_node(cluster, journal, name))
        };
        names.iter().filter_map(explain).map(|it| it.reason).dedup().join("; ")
    }

    /// What the replica does by itself as time passes.
    pub fn tick(&mut self, world: &mut World) {
        self.fetch_catalogs(world);
        for notice in self.cluster.tick(world.now) {
            if let (Notice::Expired(host, slots), true) = (notice, self.cluster.is_leading()) {
                world.note(format!("slots for {} on {host} expire", slots[0].shape.labels["app"]));
            }
        }
        let view = self.cluster.view();
        for (shape, pod) in view.extender.pods_to_wake(&view.reservations, &view.store.namespaces, world.now) {
            self.cluster.note_woken(shape, &pod);
            world.scheduler.retry(&pod.uid);
        }
    }

    /// Fetches catalogs each minute, and each second while one is missing.
    fn fetch_catalogs(&mut self, world: &mut World) {
        let store = &self.cluster.view().store;
        let is_missing = |pool: &Arc<Pool>| store.catalogs.get(&pool.template.settings).is_none();
        if world.now < self.catalogs_due && !store.pools.valid().any(is_missing) {
            return;
        }
        self.catalogs_due = world.now + mins(1);
        for settings in store.wanted_catalogs() {
            let fetched = cloud::call(world, |world| Ok(cloud::catalog(world))).map_err(|error| error.to_string());
            self.cluster.apply(Event::Catalog(Box::new(settings), fetched), world.now);
        }
    }

    fn arrival(&mut self, world: &mut World, kind: Kind) -> Timestamp {
        let longest = if world.has(Fault::WatchLag) { LONGEST_LAG.as_millis() as i64 } else { 60 };
        let last = self.last_arrival.entry(kind).or_default();
        *last = (world.now + jiff::SignedDuration::from_millis(world.rng.i64(1..longest))).max(*last);
        *last
    }
}
