//! Builds snapshots in a few lines, and reads plans.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon::model::{
    Catalog, Effect, Host, HostId, InstanceType, Labels, Offering, OfferingId, Plan, PodSet, Pool, PoolId, PoolState,
    Price, Requirement, Resources, Snapshot, Taint, keys,
};
use tenon::plan::{self, WorkLimit};

use crate::pods::Pods;
use crate::verifier;

pub const ZONES: [&str; 3] = ["a", "b", "c"];
pub const GPU: &str = "nvidia.com/gpu";

pub fn labels(pairs: &[(&str, &str)]) -> Labels {
    pairs.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect()
}

/// On demand in every zone.
pub fn instance_type(name: &str, cpus: i64, gib: i64, hourly: f64) -> InstanceType {
    let capacity = Resources::from_iter([(keys::CPU, cpus * 1000), (keys::MEMORY, gib << 30), (keys::PODS, 110)]);
    let offering = |zone: &str| Offering {
        zone: zone.into(),
        capacity_type: keys::ON_DEMAND.into(),
        price: Price::from_hourly(hourly).unwrap(),
        available: true,
        ..Offering::default()
    };
    let offerings = ZONES.map(offering).into();
    InstanceType { name: name.into(), allocatable: capacity.clone(), capacity, offerings, ..InstanceType::default() }
}

/// Larger types are a little cheaper for their size.
pub fn standard_types() -> Vec<InstanceType> {
    vec![instance_type("small", 2, 8, 0.10), instance_type("medium", 4, 16, 0.19), instance_type("large", 16, 64, 0.72)]
}

/// Also offered as spot, for a third of the price and with the taint `spot`.
pub fn with_tainted_spot(mut it: InstanceType) -> InstanceType {
    let spot = |on_demand: Offering| Offering {
        capacity_type: keys::SPOT.into(),
        price: Price(on_demand.price.0 / 3),
        taints: vec![Taint::new("spot", Effect::NoSchedule)],
        ..on_demand
    };
    it.offerings.extend(it.offerings.clone().into_iter().map(spot));
    it
}

pub struct PoolBuilder {
    pub pool: Pool,
    pub types: Vec<InstanceType>,
    pub usage: Resources,
}

pub fn pool(name: &str) -> PoolBuilder {
    let id = PoolId { name: name.into(), ..PoolId::default() };
    let pool = Pool { id, name_label: keys::PROVISIONER_NAME.into(), ..Pool::default() };
    PoolBuilder { pool, types: standard_types(), usage: Resources::default() }.label(keys::PROVISIONER_NAME, name)
}

impl PoolBuilder {
    pub fn types(self, types: impl Into<Vec<InstanceType>>) -> Self {
        Self { types: types.into(), ..self }
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.pool.template.labels.insert(key.into(), value.into());
        self
    }

    pub fn require(mut self, key: &str, requirement: Requirement) -> Self {
        self.pool.template.requirements.add(key, requirement);
        self
    }

    pub fn zones(self, zones: &[&str]) -> Self {
        self.require(keys::ZONE, Requirement::one_of(zones.iter().copied()))
    }

    pub fn taint(mut self, key: &str, effect: Effect) -> Self {
        self.pool.template.taints.push(Taint::new(key, effect));
        self
    }

    pub fn weight(mut self, weight: i32) -> Self {
        self.pool.weight = weight;
        self
    }

    pub fn limit(mut self, resource: &str, most: i64, used: i64) -> Self {
        self.pool.limits.insert(resource.into(), most);
        self.usage.set(resource, used);
        self
    }

    pub fn build(self) -> PoolState {
        let catalog = Arc::new(Catalog::from(self.types));
        PoolState { pool: Arc::new(self.pool), catalog, usage: self.usage, spread_budget_left: 0 }
    }
}

pub fn host(name: &str, zone: &str, cpus: i64, pods: impl IntoIterator<Item = Pods>) -> Host {
    Host {
        id: HostId::Node(name.into()),
        node_name: Some(name.into()),
        labels: Arc::new(labels(&[(keys::HOSTNAME, name), (keys::ZONE, zone)])),
        taints: Vec::new(),
        allocatable: instance_type(name, cpus, cpus * 4, 0.0).allocatable,
        attach_limits: BTreeMap::new(),
        pods: pods.into_iter().map(Pods::build).collect(),
        leaving: Vec::new(),
        open: true,
        is_deletion_candidate: false,
        barred: Default::default(),
    }
}

pub fn cluster(pools: impl IntoIterator<Item = PoolBuilder>, pending: impl IntoIterator<Item = Pods>) -> Snapshot {
    Snapshot {
        pools: pools.into_iter().map(PoolBuilder::build).collect(),
        pending: pending.into_iter().map(Pods::build).collect(),
        ..Snapshot::default()
    }
}

pub fn planned(snapshot: &Snapshot) -> Outcome {
    let plan = plan::provision(snapshot, WorkLimit::default());
    assert_eq!(verifier::verify(snapshot, &plan, 0), Ok(()), "{plan:#?}");
    Outcome(plan)
}

pub struct Outcome(pub Plan);

impl Outcome {
    /// Of each launch, sorted.
    pub fn types(&self) -> Vec<&str> {
        let mut types: Vec<_> = self.0.launches.iter().map(|it| it.candidates[0].instance_type.as_str()).collect();
        types.sort_unstable();
        types
    }

    /// The app's pods on new nodes in each zone.
    pub fn by_zone(&self, app: &str) -> [u32; 3] {
        ZONES.map(|zone| self.on_offerings(app, |offering| offering.zone == zone))
    }

    pub fn on_offerings(&self, app: &str, wanted: impl Fn(&OfferingId) -> bool) -> u32 {
        self.0.launches.iter().filter(|it| wanted(&it.candidates[0])).map(|it| count(&it.pods, app)).sum()
    }

    pub fn in_pool(&self, pool: &str, app: &str) -> u32 {
        self.0.launches.iter().filter(|it| it.pool.name == pool).map(|it| count(&it.pods, app)).sum()
    }

    /// The app's pods on each new node that has any, sorted.
    pub fn by_node(&self, app: &str) -> Vec<u32> {
        let mut counts: Vec<_> = self.0.launches.iter().map(|it| count(&it.pods, app)).filter(|it| *it > 0).collect();
        counts.sort_unstable();
        counts
    }

    pub fn on_host(&self, host: &str, app: &str) -> u32 {
        self.0.placements.iter().filter(|it| it.host.to_string() == host).map(|it| count(&it.pods, app)).sum()
    }

    pub fn unplaced(&self, app: &str) -> u32 {
        self.0.unplaced.iter().map(|it| count(std::slice::from_ref(&it.pods), app)).sum()
    }

    /// Why the one shape that has no place has none.
    pub fn reason(&self) -> &str {
        let [unplaced] = self.0.unplaced.as_slice() else { panic!("not one shape: {:?}", self.0.unplaced) };
        &unplaced.reason
    }
}

fn count(pods: &[PodSet], app: &str) -> u32 {
    pods.iter().filter(|it| it.shape.labels["app"] == app).map(|it| it.count).sum()
}
