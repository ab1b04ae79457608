use fastrand::Rng;
use itertools::Itertools;

use super::*;
use crate::model::{Condition, HostId, Labels, PoolId, Resources, keys};

const NOW: Timestamp = Timestamp::constant(1_000_000, 0);
const CLAIMS: Kind = Kind::Claim(Generation::V1);

fn id(name: &str) -> ClaimId {
    ClaimId { name: name.into(), generation: Generation::V1 }
}

fn claim(name: &str) -> Claim {
    let mut claim = Claim { id: id(name), uid: name.into(), pool: Some(PoolId::default()), ..Claim::default() };
    (claim.status.provider_id, claim.status.initialized) = (Some(name.into()), Condition::Done(Timestamp::UNIX_EPOCH));
    claim.status.capacity = Resources::from_iter([(keys::CPU, 1000)]);
    claim
}

fn seen<T>(object: T, resource_version: u64) -> Seen<T> {
    Seen { object: Box::new(object), resource_version, is_answer: false }
}

fn after(events: impl IntoIterator<Item = Event>) -> Store {
    let mut store = Store::new(SignedDuration::from_mins(2));
    events.into_iter().for_each(|event| drop(store.apply(event, NOW)));
    store
}

#[test]
fn the_newest_version_of_a_claim_stands_whether_the_watch_or_an_answer_comes_first() {
    let watched = |version| Event::Claim(seen(Claim { finalized: version == 2, ..claim("a") }, version));
    let answered = |version| Event::Claim(seen(Claim { finalized: version == 2, ..claim("a") }, version).in_answer());
    let (deleted, gone) = (|| Event::Deleted(CLAIMS, "a".into()), || Event::ClaimGone(id("a"), "a".into()));
    let cases = [
        (vec![watched(1), answered(2), watched(1)], Some(true)),
        (vec![watched(2), answered(1)], Some(true)),
        (vec![watched(1), deleted(), answered(2)], None),
        (vec![watched(1), gone(), watched(2)], None),
        (vec![watched(1), gone(), deleted(), watched(3)], Some(false)),
        // A write is answered with 404 also while the kind is not served.
        (vec![watched(1), gone(), Event::Watch(CLAIMS, WatchState::Unlisted), watched(1)], Some(false)),
        // Versions go back when etcd is restored.
        (vec![watched(2), Event::Watch(CLAIMS, WatchState::Behind), watched(1)], Some(false)),
    ];
    for (index, (events, is_finalized)) in cases.into_iter().enumerate() {
        assert_eq!(after(events).fleet.claim(&id("a")).map(|claim| claim.finalized), is_finalized, "case {index}");
    }
}

#[test]
fn claims_that_are_not_served_stop_all_action_only_if_something_shows_that_they_exist() {
    let owned = Node { name: "a".into(), claim_generation: Some(Generation::V1), ..Node::default() };
    for (evidence, can_act) in
        [(Event::Tick, true), (Event::Claim(seen(claim("a"), 1)), false), (Event::Node(seen(owned, 1)), false)]
    {
        let mut store = after([evidence, Event::Watch(CLAIMS, WatchState::Unlisted)]);
        assert_eq!(store.can_be_acted_on(), can_act);
        let changes = store.apply(Event::Watch(CLAIMS, WatchState::Current), NOW);
        assert_eq!(changes.iter().any(|change| matches!(change, Change::Resumed)), !can_act);
    }
}

#[test]
fn indexes_depend_on_what_exists_and_not_on_how_it_came_about() {
    let names = ["a", "b", "c", "d"];
    for seed in 0..200 {
        let (mut rng, mut history, mut last) = (Rng::with_seed(seed), Vec::new(), BTreeMap::new());
        for version in 0..40 {
            let (name, is_claim) = (rng.choice(names).unwrap(), rng.bool());
            let node = Node { name: name.into(), provider_id: Some(name.into()), ready: rng.bool(), ..Node::default() };
            let event = match (is_claim, rng.u32(..4)) {
                (true, 0) => Event::Deleted(CLAIMS, name.into()),
                (false, 0) => Event::Deleted(Kind::Node, name.into()),
                (true, chance) => {
                    Event::Claim(seen(Claim { deleted_at: (chance == 1).then_some(NOW), ..claim(name) }, version))
                }
                (false, _) => Event::Node(seen(node, version)),
            };
            history.push(event.clone());
            last.insert((is_claim, name), event);
        }
        let derived = |store: Store| {
            let hosts: [HostId; 4] = names.map(|name| store.fleet.host_of(&name.into()));
            let unsettled = store.totals.unsettled().map(|claim| claim.id.clone()).collect_vec();
            (store.totals.by_pool().clone(), unsettled, hosts, names.map(|name| store.unready.since(&id(name))))
        };
        assert_eq!(derived(after(history)), derived(after(last.into_values())), "seed {seed}");
    }
}

#[test]
fn an_unready_node_stops_counting_soon_if_it_has_worked_and_in_the_end_if_it_never_has() {
    let cases = [(Condition::Done(NOW), false, 2), (Condition::Unknown, true, 2), (Condition::Unknown, false, 15)];
    for (initialized, is_labelled, minutes) in cases {
        let mut claim = claim("a");
        claim.status.initialized = initialized;
        let labels = Labels::from_iter(is_labelled.then(|| (keys::INITIALIZED.into(), "true".into())));
        let node = Node { name: "a".into(), provider_id: Some("a".into()), labels: labels.into(), ..Node::default() };
        let mut store = after([Event::Claim(seen(claim, 1)), Event::Node(seen(node, 1))]);
        let first_dead = (0..60).find(|minute| {
            store.apply(Event::Tick, NOW + SignedDuration::from_mins(*minute));
            store.unready.is_dead(&id("a"))
        });
        assert_eq!(first_dead, Some(minutes));
    }
}
