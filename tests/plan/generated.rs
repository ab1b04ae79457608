//! Seeded clusters that mix every rule. `TENON_TEST_CASES` sets how many.

use std::sync::Arc;

use fastrand::Rng;
use tenon::model::keys::{CAPACITY_TYPE, HOSTNAME, ZONE};
use tenon::model::{
    Access, AffinityTerm, Effect, Host, InstanceType, Offering, Plan, Price, Requirement, Requirements, Shape,
    Snapshot, Taint, Volume, Volumes, Weighted, keys,
};
use tenon::plan::{self, WorkLimit};

use crate::ahead::RISING;
use crate::cluster::{GPU, PoolBuilder, ZONES, cluster, host, instance_type, labels, pool};
use crate::pods::{Pods, node_term, pod_term, pods, selector};
use crate::verifier::{self, Cluster};

const APPS: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];
const RACKS: [&str; 2] = ["1", "2"];
const BUDGET: WorkLimit = WorkLimit { steps: 100_000 };

fn cases() -> impl Iterator<Item = (u64, Snapshot)> {
    let count = std::env::var("TENON_TEST_CASES").map_or(300, |count| count.parse().unwrap());
    (0..count).map(|seed| (seed, Generator(Rng::with_seed(seed)).snapshot()))
}

#[test]
fn every_planned_pod_binds_whichever_candidates_are_launched() {
    let mut launches = 0;
    for (seed, snapshot) in cases() {
        for budget in [BUDGET, WorkLimit { steps: 0 }] {
            let plan = plan::provision(&snapshot, budget);
            assert_eq!(verifier::verify(&snapshot, &plan, seed), Ok(()), "seed {seed}");
            launches += plan.launches.len();
        }
    }
    assert!(launches > 1000, "the generator gives the planner too little to do");
}

#[test]
fn buying_ahead_breaks_no_rule_and_leaves_out_no_further_pod() {
    let mut changed = 0;
    for (seed, mut snapshot) in cases() {
        let Some(first) = snapshot.pools.first().map(|state| state.pool.id.clone()) else { continue };
        let mut full = host("full", ZONES[0], 100, [pods("resident", 100, 1000)]);
        Arc::make_mut(&mut full.labels).insert(keys::PROVISIONER_NAME.into(), first.name.clone());
        snapshot.hosts.push(full);
        let plain = plan::provision(&snapshot, BUDGET);
        let ahead = plan::provision_ahead(&snapshot, &[(first, RISING)].into(), BUDGET);
        assert_eq!(verifier::verify(&snapshot, &ahead, seed), Ok(()), "seed {seed}");
        assert_eq!(ahead.unplaced, plain.unplaced, "seed {seed}");
        changed += u32::from(ahead != plain);
    }
    assert!(changed > 10, "too few plans buy ahead");
}

#[test]
fn no_pod_is_given_up_on_that_one_more_node_would_help() {
    let mut unplaced = 0;
    for (seed, snapshot) in cases() {
        let mut plan = plan::provision(&snapshot, BUDGET);
        plan.launches.iter_mut().for_each(|launch| launch.candidates.truncate(1));
        let after = verifier::carry_out(&snapshot, &plan, seed).unwrap();
        for left in &plan.unplaced {
            assert!(!could_be_helped(&left.pods.shape, &snapshot, &plan, &after), "seed {seed}: {}", left.reason);
            unplaced += 1;
        }
    }
    assert!(unplaced > 100, "the generator makes too few hard cases");
}

#[test]
fn the_order_of_the_input_does_not_change_the_plan() {
    for (seed, mut snapshot) in cases().take(60) {
        let plan = plan::provision(&snapshot, BUDGET);
        snapshot.pending.reverse();
        snapshot.hosts.reverse();
        assert_eq!(plan::provision(&snapshot, BUDGET), plan, "seed {seed}");
    }
}

fn could_be_helped<'a>(pod: &Shape, snapshot: &'a Snapshot, plan: &Plan, after: &Cluster<'a>) -> bool {
    snapshot.pools.iter().any(|state| {
        let headroom = verifier::headroom(state, plan);
        let types = state.catalog.types.iter();
        let affordable = types.filter(|it| headroom.iter().all(|(name, left)| verifier::charge(it, name) <= *left));
        let mut offerings = affordable.flat_map(|it| it.offerings.iter().map(move |offering| (it, offering)));
        offerings.any(|(instance_type, offering)| {
            RACKS.iter().any(|rack| {
                let mut own = state.pool.template.labels.clone();
                own.extend(state.pool.template.requirements.get("rack").map(|_| ("rack".into(), (*rack).into())));
                let Some(node) = after.offered(state, instance_type, offering, &own) else { return false };
                let mut grown = after.clone();
                grown.nodes.push(node);
                grown.filter(pod, after.nodes.len()).is_ok()
            })
        })
    })
}

struct Generator(Rng);

impl Generator {
    fn snapshot(&mut self) -> Snapshot {
        let types: Vec<_> = (0..self.0.usize(2..7)).map(|index| self.instance_type(index)).collect();
        let pools: Vec<_> = (0..self.0.usize(1..4)).map(|index| self.pool(index).types(types.clone())).collect();
        let apps: Vec<_> = APPS[..self.0.usize(1..=APPS.len())].iter().map(|app| self.app(app)).collect();
        let hosts = (0..self.0.usize(..5)).map(|index| self.host(index, &apps)).collect();
        let daemons = [
            pods("logs", 1, 100).tolerate("dedicated").port(None, 9100),
            pods("agent", 1, 400).on(ZONE, &[self.pick(&ZONES)]).port(None, 8080),
        ];
        let daemons = daemons.into_iter().filter(|_| self.0.bool()).map(Pods::daemon).collect();
        let offerings = types.iter().flat_map(|it| it.offerings.iter().map(|offering| it.offering_id(offering)));
        Snapshot {
            hosts,
            daemons,
            exhausted: offerings.filter(|_| self.one_in(12)).map(|id| (id, "sold out".into())).collect(),
            namespaces: Arc::new([("other".into(), labels(&[("team", "x")]))].into()),
            volumes: Arc::new(self.volumes()),
            unsteered: self.one_in(4).then(|| "default-scheduler".into()).into_iter().collect(),
            ..cluster(pools, apps)
        }
    }

    fn instance_type(&mut self, index: usize) -> InstanceType {
        let (cpus, ratio) = (self.pick(&[2, 4, 8, 16]), self.pick(&[2, 4, 8]));
        let hourly = (cpus * (8 + ratio) + self.0.i64(0..10)) as f64 / 200.0;
        let mut it = instance_type(&format!("type-{index}"), cpus, cpus * ratio, hourly);
        it.labels = labels(&[(keys::ARCH, self.pick(&["amd64", "amd64", "arm64"]))]);
        it.capacity.set(GPU, self.pick(&[0, 0, 1, 4]));
        it.capacity.pods = self.pick(&[6, 110]);
        it.allocatable = it.capacity.clone();
        it.attach_limits.insert("disk".into(), self.0.u32(1..4));
        let taints = Vec::from_iter((index % 3 == 1).then(|| Taint::new("dedicated", Effect::NoSchedule)));
        let spot = |it: Offering| Offering {
            capacity_type: keys::SPOT.into(),
            price: Price(it.price.0 / 3),
            taints: taints.clone(),
            ..it
        };
        it.offerings.extend(it.offerings.clone().into_iter().map(spot));
        it.offerings.retain(|_| !self.one_in(5));
        it.offerings.iter_mut().for_each(|offering| offering.available = !self.one_in(12));
        it
    }

    fn pool(&mut self, index: usize) -> PoolBuilder {
        let mut it = pool(&format!("pool-{index}")).weight(self.pick(&[0, 0, 10]));
        for _ in 0..self.0.usize(..4) {
            it = match self.0.usize(..7) {
                0 => it.taint("dedicated", Effect::NoSchedule),
                1 => it.taint("spare", Effect::PreferNoSchedule),
                2 => it.zones(&ZONES[self.0.usize(1..3)..]),
                3 => it.require("rack", Requirement::one_of(RACKS)),
                4 => it.require(CAPACITY_TYPE, Requirement::one_of([keys::ON_DEMAND])),
                5 => it.limit(keys::CPU, self.0.i64(0..60) * 1000, self.pick(&[0, 8000])),
                _ => it.limit(keys::NODES, self.0.i64(1..8), self.pick(&[0, 1])),
            };
        }
        it
    }

    fn app(&mut self, name: &str) -> Pods {
        let mut it = pods(name, self.pick(&[1, 2, 3, 5, 9]), self.pick(&[100, 500, 900, 1500, 3000]));
        it.spec.labels.insert("tier".into(), self.pick(&["front", "back"]).into());
        it.spec.namespace = self.pick(&["default", "default", "default", "other"]).into();
        for _ in 0..self.0.usize(..4) {
            let key = self.pick(&[ZONE, ZONE, HOSTNAME, HOSTNAME, CAPACITY_TYPE, "rack"]);
            let term = self.pod_term(key, name);
            it = match self.0.usize(..18) {
                0 => it.tolerate("dedicated"),
                1 => it.on(ZONE, &ZONES[self.0.usize(1..3)..]),
                2 => it.on(keys::ARCH, &["arm64"]),
                3 => it.on("rack", &[self.pick(&RACKS)]),
                4 => it.request(GPU, 1),
                5 => it.port(self.pick(&[None, Some("10.0.0.1"), Some("10.0.0.2")]), self.pick(&[80, 8080])),
                6 => it.volume(name),
                7 => it.priority(self.0.i32(1..3)),
                8 => it.rather_on(self.0.i32(1..100), ZONE, self.pick(&ZONES)),
                9 => it.with(|spec| spec.affinity.push(term)),
                10 | 11 => it.with(|spec| spec.anti_affinity.push(term)),
                12 => it.with(|spec| spec.preferred_affinity.push(Weighted { weight: 10, term })),
                13 => it.with(|spec| spec.preferred_anti_affinity.push(Weighted { weight: 20, term })),
                _ => it.spread_with(key, |spread| {
                    (spread.max_skew, spread.min_domains) = (self.0.u32(1..3), self.pick(&[1, 1, 3]));
                    (spread.honors_node_affinity, spread.honors_taints) = (!self.one_in(4), self.0.bool());
                    spread.required = !self.one_in(4);
                    if self.one_in(5) {
                        spread.selector = selector("tier", "front");
                    }
                }),
            };
        }
        it
    }

    fn pod_term(&mut self, key: &str, own_app: &str) -> AffinityTerm {
        let other_app = self.pick(&APPS[..3]);
        let term = pod_term(key, self.pick(&[own_app, own_app, other_app]));
        let by_team = self.0.bool().then(|| Requirements::from(&labels(&[("team", "x")])));
        AffinityTerm { namespace_selector: by_team, ..term }
    }

    fn host(&mut self, index: usize, apps: &[Pods]) -> Host {
        let resident = |it: &mut Self| Pods { count: 1, ..apps[it.0.usize(..apps.len())].clone() };
        let residents: Vec<_> = (0..self.0.usize(..3)).map(|_| resident(self)).collect();
        let mut host = host(&format!("host-{index}"), self.pick(&ZONES), self.pick(&[2, 4, 8]), residents);
        Arc::make_mut(&mut host.labels)
            .extend(labels(&[(CAPACITY_TYPE, keys::ON_DEMAND), ("rack", self.pick(&RACKS))]));
        host.taints.extend(self.one_in(4).then(|| Taint::new("dedicated", Effect::NoExecute)));
        host.leaving.extend(self.one_in(4).then(|| resident(self).build()));
        host.barred.extend(self.one_in(6).then(|| resident(self).build().shape.key));
        host.attach_limits.insert("disk".into(), 1);
        Host { open: !self.one_in(6), ..host }
    }

    fn volumes(&mut self) -> Volumes {
        let volume = |(namespace, claim): (&str, &str)| {
            let zone = self.0.bool().then(|| node_term(ZONE, Requirement::one_of([self.pick(&ZONES)])));
            let volume = Volume::Usable {
                node_terms: zone.into_iter().collect(),
                driver: Some("disk".into()),
                access: self.pick(&[Access::ManyNodes, Access::ManyNodes, Access::OneNode, Access::OnePod]),
            };
            ((namespace.into(), claim.into()), volume)
        };
        itertools::iproduct!(["default", "other"], APPS).map(volume).collect()
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }

    fn one_in(&mut self, times: u32) -> bool {
        self.0.u32(..times) == 0
    }
}
