//! How the records of real nodes change a provider's catalog.

use std::collections::BTreeMap;

use itertools::{Itertools, chain};
use jiff::{SignedDuration, Timestamp};

use super::{Records, devices};
use crate::api::learned::{Figures, NodeRecord, Overhead, TypeRecord};
use crate::model::{Catalog, DeviceSet, InstanceType, Name, Resources};
use crate::store::Daemons;

/// A single node may have been odd, and its figures may keep its type from ever being launched again. So they are
/// dropped once they are this old and a node is needed. A cluster at rest would otherwise try the type again.
const LONE_NODE_COUNTS_FOR: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Corrections {
    /// By instance type. A type that is just as listed, and has no overhead that others have, is left out.
    by_type: BTreeMap<Name, Correction>,
    /// What all types that have been seen have in common, which is expected of the others too. Otherwise each type in
    /// the catalog would cost a wrong launch of its own.
    common: Correction,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Correction {
    allocatable: Figures,
    attach_limits: Figures,
    overhead: Resources,
    /// By driver. The catalog's devices of other drivers stay.
    devices: BTreeMap<Name, Vec<DeviceSet>>,
}

impl Corrections {
    /// `needed_at` is when a new node was last needed.
    pub fn of(records: &Records, prefix: &str, catalog: &Catalog, daemons: &Daemons, needed_at: Timestamp) -> Self {
        let seen = records.under(prefix).filter(|(_, record)| !record.nodes.is_empty());
        let seen = seen.filter_map(|(name, record)| Some((catalog.types.iter().find(|it| it.name == name)?, record)));
        let seen = seen.collect_vec();
        let overhead_of = |record: &TypeRecord| {
            Some(requests(record.overhead.as_ref().filter(|_| counts(record, needed_at))?, daemons))
        };
        let overheads = seen.iter().filter_map(|(_, record)| overhead_of(record));
        let overhead = overheads.reduce(|a, b| a.lower(&b)).unwrap_or_default();
        let of_type = |(listed, record): &(&InstanceType, &TypeRecord)| Correction {
            allocatable: usual(record, |node| &node.allocatable, |name| Some(listed.allocatable.get(name)), needed_at),
            attach_limits: usual(record, |node| &node.attach_limits, |driver| attach_limit(listed, driver), needed_at),
            overhead: overhead_of(record).unwrap_or_else(|| overhead.clone()),
            devices: devices::usual(record.nodes.iter().filter(|_| counts(record, needed_at))),
        };
        let corrected = seen.iter().map(|it| (it.0, of_type(it))).collect_vec();
        let common = Correction { attach_limits: lowered_limits(&corrected), overhead, ..Correction::default() };
        let differing =
            corrected.into_iter().filter(|(listed, own)| own.applied(listed) != **listed || common.is_some());
        Self { by_type: differing.map(|(listed, own)| (listed.name.clone(), own)).collect(), common }
    }

    /// `None` if the catalog is right as it is.
    pub fn apply(&self, listed: &Catalog) -> Option<Catalog> {
        let correct = |it: &InstanceType| {
            let mut correction = self.by_type.get(&it.name).unwrap_or(&self.common).clone();
            let is_own = self.by_type.contains_key(&it.name);
            correction.attach_limits.retain(|driver, limit| is_own || is_below_listed(it, driver, *limit));
            correction.applied(it)
        };
        let Catalog { types, most_instances, class_revision, paused } = listed;
        (*self != Self::default()).then(|| Catalog {
            types: types.iter().map(correct).collect(),
            most_instances: *most_instances,
            class_revision: class_revision.clone(),
            paused: paused.clone(),
        })
    }
}

impl Correction {
    fn is_some(&self) -> bool {
        *self != Self::default()
    }

    fn applied(&self, listed: &InstanceType) -> InstanceType {
        let mut it = listed.clone();
        self.allocatable.iter().for_each(|(name, amount)| it.allocatable.set(name, *amount));
        it.allocatable -= &self.overhead.lower(&it.allocatable);
        let limits =
            self.attach_limits.iter().filter_map(|(driver, it)| Some((driver.clone(), (*it).try_into().ok()?)));
        it.attach_limits.extend(limits);
        it.devices.retain(|listed| !self.devices.contains_key(&listed.device.driver));
        it.devices.extend(self.devices.values().flatten().cloned());
        it
    }
}

fn counts(record: &TypeRecord, needed_at: Timestamp) -> bool {
    record.nodes.len() > 1 || needed_at.duration_since(record.updated_at) < LONE_NODE_COUNTS_FOR
}

/// The median of each figure, so that one odd node spoils nothing. The catalog decides between two nodes.
fn usual(
    record: &TypeRecord,
    figures: impl Fn(&NodeRecord) -> &Figures,
    listed: impl Fn(&str) -> Option<i64>,
    needed_at: Timestamp,
) -> Figures {
    let reported = record
        .nodes
        .iter()
        .filter(|_| counts(record, needed_at))
        .flat_map(|node| figures(node).clone())
        .into_group_map();
    let median = |(name, amounts): (Name, Vec<i64>)| {
        let tie_break = listed(&name).filter(|_| amounts.len() == 2);
        let sorted = chain(amounts, tie_break).sorted().collect_vec();
        (name, sorted[(sorted.len() - 1) / 2])
    };
    reported.into_iter().map(median).collect()
}

/// For each driver that every type has reported as lower than listed: the highest of those reports. Such a driver has
/// been set to fewer volumes than the machines could take.
fn lowered_limits(corrected: &[(&InstanceType, Correction)]) -> Figures {
    let reports = corrected.iter().flat_map(|(listed, own)| {
        own.attach_limits
            .iter()
            .map(move |(driver, limit)| (driver, is_below_listed(listed, driver, *limit).then_some(*limit)))
    });
    let highest = reports.into_grouping_map().reduce(|a, _, b| Some(a?.max(b?)));
    highest.into_iter().filter_map(|(driver, limit)| Some((driver.clone(), limit?))).collect()
}

/// A driver that the catalog does not list has no limit there.
fn is_below_listed(listed: &InstanceType, driver: &str, limit: i64) -> bool {
    attach_limit(listed, driver).is_none_or(|listed| limit < listed)
}

fn attach_limit(listed: &InstanceType, driver: &str) -> Option<i64> {
    listed.attach_limits.get(driver).map(|limit| (*limit).into())
}

fn requests(overhead: &Overhead, daemons: &Daemons) -> Resources {
    let daemons = overhead.daemon_sets.iter().filter_map(|uid| Some(daemons.get(uid)?.requests.clone()));
    chain([Resources::from_iter(overhead.static_pods.clone())], daemons).sum()
}
