use itertools::iproduct;

use super::*;
use crate::model::fixtures::{instance_type, replica};
use crate::model::{Catalog, Condition, InstanceType, Offering, PodSet, Pool, Price, ReservedPods, Shape};
use crate::store::{Event, Seen, StoredPool};

const TYPES: [(&str, &str); 3] = [("a1", "arm64"), ("a2", "arm64"), ("x1", "amd64")];
const ZONES: [&str; 2] = ["east", "west"];

struct Fixture {
    backoff: LaunchBackoff,
    store: Store,
    now: Timestamp,
}

fn catalog() -> Catalog {
    let in_zones = |(name, arch): (&str, &str)| {
        let it = instance_type(name, 2, 4, 0.1);
        let offerings = ZONES.map(|zone| Offering { zone: zone.into(), ..it.offerings[0].clone() }).into();
        InstanceType { offerings, labels: [(keys::ARCH.into(), arch.into())].into(), ..it }
    };
    Catalog::from(TYPES.map(in_zones).to_vec())
}

/// From `type/zone`, with spaces between.
fn offerings(names: &str) -> Vec<OfferingId> {
    let id = |(it, zone): (&str, &str)| OfferingId::new(it, zone, keys::ON_DEMAND);
    names.split(' ').map(|name| id(name.split_once('/').unwrap())).collect()
}

fn shape(app: &str) -> Arc<Shape> {
    Arc::new(Shape::new(replica(app, 1, 1, 1)))
}

impl Fixture {
    fn new() -> Self {
        let (mut store, now) = (Store::default(), Timestamp::constant(1_000_000, 0));
        store.apply(Event::Pool(StoredPool { pool: Arc::new(Pool::default()), status: Default::default() }), now);
        store.apply(Event::Catalog(Box::default(), Ok(catalog())), now);
        Self { backoff: LaunchBackoff::default(), store, now }
    }

    fn plan(&mut self, app: &str) -> Claim {
        self.now += jiff::SignedDuration::from_secs(1);
        let reservations = Some(ReservedPods { since: self.now, targets: [(shape(app).key, 1)].into() });
        Claim { pool: Some(PoolId::default()), created_at: self.now, reservations, ..Claim::default() }
    }

    fn fail(&mut self, claim: &Claim, mishap: Mishap, asked: &str) {
        self.backoff.note_failure(&self.store, claim, (mishap, &offerings(asked)), "it failed", self.now);
    }

    fn try_and_fail(&mut self, app: &str, mishap: Mishap, asked: &str) {
        let claim = self.plan(app);
        self.fail(&claim, mishap, asked);
    }

    fn come_up(&mut self, offering: &str) {
        let (old, catalog) = (self.plan("other"), catalog());
        let (instance_type, offering) = catalog.find(&offerings(offering)[0]).unwrap();
        let mut new = old.clone();
        (new.template.labels, new.status.initialized) =
            (instance_type.node_labels(offering), Condition::Done(self.now));
        self.backoff.note_progress(&old, &new);
        self.store.apply(Event::Claim(Seen { object: Box::new(new), resource_version: 0, is_answer: false }), self.now);
    }

    fn avoided(&self) -> String {
        let (catalog, pool) = (catalog(), PoolId::default());
        let all = iproduct!(&catalog.types, 0..ZONES.len()).map(|(it, zone)| (it, &it.offerings[zone]));
        let avoided =
            all.filter(|(it, of)| self.backoff.suspects.avoided(&pool, self.now).any(|suspect| suspect.covers(it, of)));
        avoided.map(|(it, offering)| format!("{}/{}", it.name, offering.zone)).join(" ")
    }
}

#[test]
fn duds_are_blamed_on_what_they_have_in_common() {
    for (duds, avoided) in [
        ("a1/east", "a1/east"),
        ("a1/east x1/east", "a1/east a2/east x1/east"),
        ("a1/east a1/west", "a1/east a1/west"),
        ("a1/east a2/west", "a1/east a1/west a2/east a2/west"),
        ("a1/east x1/west", "a1/east a1/west a2/east a2/west x1/east x1/west"),
    ] {
        let mut fixture = Fixture::new();
        duds.split(' ').for_each(|dud| fixture.try_and_fail("web", Mishap::Dud, dud));
        assert_eq!(fixture.avoided(), avoided, "{duds}");
    }
}

#[test]
fn a_node_that_came_up_while_the_duds_did_not_clears_its_like() {
    for (duds, good, avoided) in [("a1/east", "a1/east", ""), ("a1/east x1/west", "a2/east", "a1/east x1/west")] {
        let mut fixture = Fixture::new();
        let claim = fixture.plan("web");
        fixture.come_up(good);
        duds.split(' ').for_each(|dud| fixture.fail(&claim, Mishap::Dud, dud));
        assert_eq!(fixture.avoided(), avoided, "{duds} beside {good}");
    }
}

#[test]
fn the_zone_of_a_dud_is_tried_last_until_any_node_comes_up_there() {
    let mut fixture = Fixture::new();
    fixture.try_and_fail("web", Mishap::Dud, "a1/east");
    for (good, last) in [("a1/west", "east"), ("x1/east", "")] {
        fixture.come_up(good);
        assert_eq!(fixture.backoff.failing_zones(&fixture.store, fixture.now).iter().join(" "), last);
    }
}

#[test]
fn shortages_of_pods_that_are_pinned_to_different_things_leave_the_rest_of_the_pool_alone() {
    let mut fixture = Fixture::new();
    for zonal in ["a1/east", "a2/east", "x1/east"] {
        assert_eq!(fixture.avoided(), "");
        fixture.try_and_fail("typed", Mishap::Shortage, "a1/east a1/west");
        fixture.try_and_fail("zonal", Mishap::Shortage, zonal);
    }
    assert_eq!(fixture.avoided(), "a1/east a1/west a2/east x1/east");
    fixture.come_up("x1/east");
    assert_eq!(fixture.avoided(), "a1/east a1/west");
}

#[test]
fn only_a_far_dearer_fallback_waits_and_only_once() {
    let launch = |app, hourly| Launch {
        candidates: offerings("x1/west"),
        price: Price::from_hourly(hourly).unwrap(),
        pods: vec![PodSet::one(&shape(app))],
        ..Launch::default()
    };
    let mut fixture = Fixture::new();
    fixture.try_and_fail("web", Mishap::Shortage, "a1/east");
    let Fixture { backoff, now, .. } = &mut fixture;
    assert_eq!([launch("web", 0.25), launch("other", 5.0)].map(|it| backoff.hold_back(&it, *now)), [None, None]);
    assert!(!backoff.unavailable_offerings(*now + fallbacks::RETRY).is_empty());
    assert!(backoff.hold_back(&launch("web", 5.0), *now).unwrap().contains("up to 1m for on-demand a1 in east"));
    assert!(backoff.unavailable_offerings(*now + fallbacks::RETRY).is_empty());

    *now += fallbacks::WAIT;
    fixture.try_and_fail("web", Mishap::Shortage, "a1/east");
    assert_eq!(fixture.backoff.hold_back(&launch("web", 5.0), fixture.now), None);
}
