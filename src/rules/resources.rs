//! Requests must fit in what a node has left. Volume attachments and devices are used up in the same way, so they
//! count here too.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

use itertools::{Itertools, chain};

use super::devices::{DEVICE, DeviceLimits};
use super::volumes::{self, SharedClaims};
use crate::model::{Host, InstanceType, Name, Resources, Shape, Snapshot, Volumes};

/// Stands for an attach limit that is not known.
const UNLIMITED: i64 = u32::MAX as i64;
/// The amount that stands for one attached volume. Pods that share a volume on one node each take a part of it.
const ATTACHMENT: i64 = 1 << 20;

/// The resources, CSI drivers and devices that some pending pod asks for. No other can keep a pod off a node.
#[derive(Debug)]
pub struct Dimensions<'a> {
    resources: Vec<&'a str>,
    drivers: Vec<&'a Name>,
    volumes: &'a Volumes,
    shared_claims: SharedClaims<'a>,
    devices: DeviceLimits<'a>,
}

impl<'a> Dimensions<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let (pending, volumes) = (snapshot.pending.iter().map(|pods| &*pods.shape), &*snapshot.volumes);
        let resources: BTreeSet<_> =
            pending.clone().flat_map(|pod| pod.requests.iter()).map(|(name, _)| name).collect();
        let drivers = volumes::attachments(pending, volumes).into_keys().collect();
        let (shared_claims, devices) = (volumes::shared_claims(snapshot), DeviceLimits::new(snapshot));
        Self { resources: resources.into_iter().collect(), drivers, volumes, shared_claims, devices }
    }

    pub fn size(&self, pod: &Shape) -> Amounts {
        let part = |claim: &Name| match self.shared_claims.get(&(&pod.namespace, claim)) {
            Some(sharers) if sharers.placed > 0 => 0,
            Some(sharers) => ATTACHMENT / i64::from(sharers.pending),
            None => ATTACHMENT,
        };
        self.amounts(&pod.requests, self.devices.size(pod), |driver| {
            // A pod may mount one claim several times.
            let claims = pod.volume_claims.iter().unique();
            claims.filter(|claim| volumes::driver(pod, claim, self.volumes) == Some(driver)).map(part).sum()
        })
    }

    /// How much of this resource the amounts have.
    pub fn amount(&self, resource: &str, amounts: &Amounts) -> i64 {
        self.resources.iter().position(|name| *name == resource).map_or(0, |dimension| amounts[dimension])
    }

    /// The room on a new node of this type, on which the `daemons` leave `free` resources.
    pub fn room(&self, free: &Resources, instance_type: &InstanceType, daemons: &[&Shape]) -> Amounts {
        let devices = self.devices.room(&instance_type.devices, daemons);
        self.amounts(free, devices, |driver| ATTACHMENT * attach_limit(&instance_type.attach_limits, driver))
    }

    pub fn room_on(&self, host: &Host) -> Amounts {
        let pods = || host.pods.iter().chain(&host.leaving);
        let free = pods().fold(host.allocatable.clone(), |free, pods| free - &pods.shape.requests.times(pods.count));
        let attached = volumes::attachments(pods().map(|pods| &*pods.shape), self.volumes);
        self.amounts(&free, self.devices.room_on(host), |driver| {
            let attached = attached.get(driver).map_or(0, |count| i64::from(*count));
            ATTACHMENT * (attach_limit(&host.attach_limits, driver) - attached)
        })
    }

    /// An amount of one dimension, in words.
    pub fn describe(&self, dimension: usize, amount: i64) -> String {
        if let Some(name) = self.resources.get(dimension) {
            return format!("{} {name}", Resources::format(name, amount));
        }
        match self.drivers.get(dimension - self.resources.len()) {
            Some(driver) => format!("{} {driver} volumes", (amount + ATTACHMENT - 1) / ATTACHMENT),
            None => format!("{} of the devices that it asks for", (amount + DEVICE - 1) / DEVICE),
        }
    }

    fn amounts(
        &self,
        resources: &Resources,
        devices: impl IntoIterator<Item = i64>,
        of_driver: impl Fn(&Name) -> i64,
    ) -> Amounts {
        let resources = self.resources.iter().map(|name| resources.get(name));
        let attachments = self.drivers.iter().map(|driver| of_driver(driver));
        chain!(resources, attachments, devices).map(|amount| amount.max(0)).collect()
    }
}

fn attach_limit(limits: &BTreeMap<Name, u32>, driver: &Name) -> i64 {
    limits.get(driver).map_or(UNLIMITED, |limit| (*limit).into())
}

/// One amount for each of the [`Dimensions`], none negative.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Amounts(Box<[i64]>);

impl Amounts {
    /// Zero in each of the same dimensions.
    pub fn zeroed(&self) -> Self {
        self.iter().map(|_| 0).collect()
    }

    #[inline]
    pub fn fits_in(&self, room: &Self) -> bool {
        self.iter().zip(room.iter()).all(|(amount, room)| amount <= room)
    }

    /// Whether this fits in what `load` leaves of `room`.
    #[inline]
    pub fn fits_beside(&self, load: &Self, room: &Self) -> bool {
        self.iter().zip(load.iter().zip(room.iter())).all(|(amount, (load, room))| *amount <= room - load)
    }

    /// How many copies fit in what `load` leaves of `room`, up to `wanted`.
    #[inline]
    pub fn copies_beside(&self, load: &Self, room: &Self, wanted: u32) -> u32 {
        if !self.fits_beside(load, room) {
            return 0;
        }
        let limits = self.iter().zip(load.iter().zip(room.iter()));
        limits.fold(wanted, |copies, (amount, (load, room))| {
            if amount.saturating_mul(copies.into()) <= room - load { copies } else { ((room - load) / amount) as u32 }
        })
    }

    /// Adds `copies` of `size`, or takes them away if that is negative.
    pub fn add(&mut self, size: &Self, copies: i64) {
        for (total, amount) in self.0.iter_mut().zip(size.iter()) {
            *total = total.saturating_add(amount.saturating_mul(copies));
        }
    }

    /// The larger of the two amounts in each dimension.
    pub fn upper(mut self, other: &Self) -> Self {
        self.0.iter_mut().zip(other.iter()).for_each(|(ours, theirs)| *ours = (*ours).max(*theirs));
        self
    }
}

impl Deref for Amounts {
    type Target = [i64];

    fn deref(&self) -> &[i64] {
        &self.0
    }
}

impl FromIterator<i64> for Amounts {
    fn from_iter<I: IntoIterator<Item = i64>>(amounts: I) -> Self {
        Self(amounts.into_iter().collect())
    }
}
