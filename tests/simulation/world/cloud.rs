//! A provider with three zones.

use std::collections::BTreeMap;

use itertools::iproduct;
use jiff::Timestamp;
use tenon::cloud::{Error, LaunchRequest};
use tenon::model::keys::RESERVED;
use tenon::model::{
    Catalog, Instance, InstanceState, InstanceType, Labels, Name, Offering, OfferingId, Price, Resources, Taint,
};
use tenon::sim::catalog;

use super::volumes::{DRIVER, LISTED_ATTACH_LIMIT};
use super::{FOREIGN, Fault, World, ZONES, devices};
use crate::script::{MIDNIGHT, Setup};
use crate::{mins, secs};

/// Each with its GiB and its price for one CPU.
const FAMILIES: [(&str, i64, f64); 4] = [("c", 2, 0.042), ("g", 3, 0.046), ("m", 4, 0.048), ("r", 8, 0.063)];

/// The capacity reservations of a pool that allows any: an instance type, its zone and a count.
pub const RESERVATIONS: [(&str, usize, u32); 2] = [("m4", 0, 3), ("c8", 1, 2)];

/// Which instance types the provider has.
#[derive(Clone, Copy, Debug)]
pub enum Types {
    /// A dozen of up to 8 CPUs, so that a few pods need many nodes.
    Small,
    /// EC2's types with these names, at their on-demand prices.
    Ec2(fn(&str) -> bool),
}

pub struct Cloud {
    /// By instance ID, which is also the name of the node.
    pub machines: BTreeMap<Name, Machine>,
    /// When the first and the last of the latest series of instances were launched that would never work.
    pub duds: Option<(Timestamp, Timestamp)>,
    catalog: Catalog,
    /// How many instances there have been.
    pub launches: u32,
}

#[derive(Clone)]
pub struct Machine {
    pub instance: Instance,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub zone: usize,
    pub price: Price,
    pub capacity: Resources,
    pub allocatable: Resources,
    pub gpus: u32,
    /// When its kubelet registers the node. `None` once it has, or if it never will.
    pub registers_at: Option<Timestamp>,
    /// The time in which its kubelet last did not run.
    pub down: Option<(Timestamp, Timestamp)>,
    pub ends_at: Option<Timestamp>,
    /// Whether somebody other than Tenon has decided that the machine goes.
    pub is_doomed: bool,
    /// Whether a DaemonSet's pod has ever found no room on it.
    pub has_lacked_room: bool,
}

impl Machine {
    pub fn is_up(&self, now: Timestamp) -> bool {
        self.down.is_none_or(|(from, until)| !(from..until).contains(&now))
    }

    pub fn go_down(&mut self, until: Timestamp, now: Timestamp) {
        let (from, earlier) = self.down.filter(|_| !self.is_up(now)).unwrap_or((now, now));
        self.down = Some((from, until.max(earlier)));
    }
}

fn small_types() -> Vec<InstanceType> {
    let instance_type = |((family, gib, price), cpus): ((&str, i64, f64), i64)| {
        let offering = |((index, zone), (capacity_type, share)): ((usize, &str), (&str, f64))| Offering {
            zone: zone.into(),
            capacity_type: capacity_type.into(),
            price: Price::from_hourly((price * cpus as f64 + 0.004) * (share + 0.01 * index as f64)).unwrap(),
            available: true,
            ..Offering::default()
        };
        let amounts = |less_cpu, less_mib: i64| {
            [("cpu", 1000 * cpus - less_cpu), ("memory", ((cpus * gib) << 30) - (less_mib << 20)), ("pods", 30)]
        };
        InstanceType {
            name: format!("{family}{cpus}").into(),
            capacity: amounts(0, 0).into_iter().collect(),
            allocatable: amounts(80, 400).into_iter().collect(),
            attach_limits: [(DRIVER.into(), LISTED_ATTACH_LIMIT)].into(),
            offerings: iproduct!(ZONES.into_iter().enumerate(), [("on-demand", 1.0), ("spot", 0.4)])
                .map(offering)
                .collect(),
            ..InstanceType::default()
        }
    };
    iproduct!(FAMILIES, [2, 4, 8]).map(instance_type).collect()
}

/// The same size with one GPU for every 4 CPUs, at four times the price.
fn with_gpus(plain: &InstanceType) -> InstanceType {
    let cpus = plain.capacity.cpu as u32 / 1000;
    let mut it = InstanceType { name: format!("p{cpus}").into(), devices: devices::gpus(cpus / 4), ..plain.clone() };
    it.offerings.iter_mut().for_each(|offering| offering.price.0 *= 4);
    it
}

fn ec2_types(is_listed: fn(&str) -> bool) -> Vec<InstanceType> {
    let instance_type = |InstanceType { name, capacity, allocatable, offerings, .. }| {
        let price = Vec::into_iter(offerings).map(|it: Offering| it.price).max().unwrap();
        let offering = |zone: &str| Offering {
            zone: zone.into(),
            capacity_type: "on-demand".into(),
            price,
            available: true,
            ..Offering::default()
        };
        InstanceType { name, capacity, allocatable, offerings: ZONES.map(offering).into(), ..InstanceType::default() }
    };
    catalog::load(None).unwrap().types.into_iter().filter(|it| is_listed(&it.name)).map(instance_type).collect()
}

impl Cloud {
    pub fn new(setup: &Setup) -> Self {
        let mut types = match setup.types {
            Types::Small => small_types(),
            Types::Ec2(is_listed) => ec2_types(is_listed),
        };
        let gpu_types =
            types.iter().filter(|it| setup.has_batch_work && ["m4", "m8"].contains(&&*it.name)).map(with_gpus);
        types.extend(Vec::from_iter(gpu_types));
        for (name, zone, count) in RESERVATIONS.into_iter().filter(|_| setup.capacity_types.contains(&RESERVED)) {
            types.iter_mut().find(|it| it.name == name).unwrap().offerings.push(Offering {
                zone: ZONES[zone].into(),
                capacity_type: RESERVED.into(),
                available: true,
                count: Some(count),
                ..Offering::default()
            });
        }
        Self { machines: BTreeMap::new(), duds: None, catalog: Catalog::from(types), launches: 0 }
    }

    pub fn note_dud(&mut self, now: Timestamp) {
        let first = self.duds.filter(|(_, last)| now < *last + mins(120)).map_or(now, |(first, _)| first);
        self.duds = Some((first, now));
    }

    /// Changes what the catalog lists, and what machines have from now on.
    pub fn reserve_memory(&mut self, mib: i64) {
        self.catalog.types.iter_mut().for_each(|it| it.allocatable.memory = it.capacity.memory - (mib << 20));
    }

    /// An offering that has more machines than its count. A real cloud would have refused the last of them.
    pub fn overbooked(&self) -> Option<OfferingId> {
        let machines = |id: &OfferingId| self.machines.values().filter(|it| it.instance.offering == *id).count();
        self.catalog.counted().find(|(id, count)| machines(id) > *count as usize).map(|(id, _)| id)
    }

    pub fn price(&self, offering: &OfferingId) -> Price {
        self.catalog.find(offering).unwrap().1.price
    }
}

/// Makes a call, which may be throttled or lose its answer.
pub fn call<T>(world: &mut World, call: impl FnOnce(&mut World) -> Result<T, Error>) -> Result<T, Error> {
    if world.has(Fault::Throttling) && world.rng.u32(..4) > 0 {
        return Err(Error::Busy("throttled".into()));
    }
    let answer = call(world);
    if world.has(Fault::LostAnswers) && world.rng.bool() { Err(Error::Unavailable("timed out".into())) } else { answer }
}

pub fn catalog(world: &World) -> Catalog {
    let mut catalog = world.cloud.catalog.clone();
    let offerings = catalog.types.iter_mut().flat_map(|it| &mut it.offerings);
    offerings.for_each(|offering| offering.available = !world.has(Fault::NoOfferings));
    catalog
}

/// A second launch with the same token gives the same instance.
pub fn launch(world: &mut World, request: &LaunchRequest) -> Result<Instance, Error> {
    if let Some(machine) = world.cloud.machines.values().find(|it| it.instance.token == request.token) {
        return Ok(machine.instance.clone());
    }
    let has_room = |it: &&OfferingId| world.launches_in(zone_of(it)) && !world.has(Fault::NoOfferings);
    let offering =
        request.candidates.iter().find(has_room).ok_or_else(|| Error::InsufficientCapacity("none left".into()))?;
    world.cloud.launches += 1;
    let mut machine = machine(world, format!("node{:04}", world.cloud.launches).into(), offering);
    (machine.instance.token, machine.instance.claim) = (request.token.clone(), request.claim.clone());
    machine.labels.extend(request.labels.clone());
    machine.taints = request.all_taints().cloned().collect();
    if world.has(Fault::SilentZone(machine.zone)) || world.has(Fault::Duds) && world.rng.bool() {
        // Some never register, and some never turn ready.
        machine.registers_at = machine.registers_at.filter(|_| world.rng.bool());
        machine.go_down(Timestamp::MAX, world.now);
        world.cloud.note_dud(world.now);
    }
    if world.has(Fault::OddNodes) && world.rng.u32(..3) == 0 {
        machine.allocatable.memory -= machine.allocatable.memory / 5;
    }
    let (instance, dud) = (machine.instance.clone(), if machine.down.is_some() { ", a dud" } else { "" });
    world.note(format!("the cloud launches {} ({offering}{dud}) for {}", instance.id, request.claim));
    world.cloud.machines.insert(instance.id.clone(), machine);
    Ok(instance)
}

pub fn terminate(world: &mut World, id: &str) {
    let (now, takes) = (world.now, secs(world.rng.i64(world.setup.delays.termination.clone())));
    if let Some(machine) = world.cloud.machines.get_mut(id).filter(|it| it.instance.state != InstanceState::Terminating)
    {
        (machine.instance.state, machine.ends_at, machine.registers_at) =
            (InstanceState::Terminating, Some(now + takes), None);
        machine.go_down(Timestamp::MAX, now);
    }
}

pub fn add_foreign_instance(world: &mut World) {
    let offering = OfferingId::new("m2", ZONES[1], "on-demand");
    let machine = Machine { registers_at: Some(MIDNIGHT), ..machine(world, FOREIGN.into(), &offering) };
    world.cloud.machines.insert(FOREIGN.into(), machine);
}

fn machine(world: &mut World, id: Name, offering: &OfferingId) -> Machine {
    let (listed, &Offering { price, .. }) = world.cloud.catalog.find(offering).unwrap();
    let mut labels = offering.labels();
    labels.insert("kubernetes.io/hostname".into(), id.clone());
    let mut allocatable = listed.allocatable.clone();
    allocatable.memory = allocatable.memory / 100 * world.setup.delivered_percent;
    Machine {
        instance: Instance {
            provider_id: Some(format!("sim://{id}").into()),
            state: InstanceState::Running,
            launched_at: world.now,
            offering: offering.clone(),
            id,
            ..Instance::default()
        },
        labels,
        taints: Vec::new(),
        zone: zone_of(offering),
        price,
        capacity: listed.capacity.clone(),
        allocatable,
        gpus: listed.devices.iter().map(|it| it.count).sum(),
        registers_at: Some(world.now + secs(world.rng.i64(world.setup.delays.boot.clone()))),
        down: None,
        ends_at: None,
        is_doomed: false,
        has_lacked_room: false,
    }
}

fn zone_of(offering: &OfferingId) -> usize {
    ZONES.iter().position(|zone| *zone == offering.zone).unwrap()
}
