//! What real nodes teach about their instance type: its allocatable, attach limits and devices, and what else runs on it.

mod corrections;
mod devices;
mod sighting;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Bound;

use itertools::{Itertools, chain};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use smol_str::format_smolstr;
use xxhash_rust::xxh3::xxh3_64;

pub(super) use self::corrections::Corrections;
pub(super) use self::sighting::Sighting;
use crate::api::learned::{Figures, Overhead, TypeRecord};
use crate::model::{Catalog, CopyOnWrite, InstanceType, Name, Resources, Settings, keys};

/// Extended resources are left out, since they show late and one that is missing is a fault of that node.
const LEARNED: [&str; 4] = [keys::CPU, keys::MEMORY, keys::PODS, keys::EPHEMERAL_STORAGE];
/// The fewest nodes of which one can be outvoted.
const NODES_KEPT: usize = 3;
/// So many records fit in a ConfigMap.
const MOST_RECORDS: usize = 600;
/// A claim's creation is stored in whole seconds.
const STORED_PRECISION: SignedDuration = SignedDuration::from_secs(1);

/// The records of all instance types, keyed as [`Learned::types`](crate::api::learned::Learned::types) is.
#[derive(Clone, Debug, Default)]
pub(super) struct Records(CopyOnWrite<BTreeMap<Name, TypeRecord>>);

fn figures(resources: &Resources) -> Figures {
    LEARNED.iter().map(|name| ((*name).into(), resources.get(name))).filter(|(_, amount)| *amount > 0).collect()
}

/// Starts the keys of the records for these settings.
pub(super) fn key_prefix(settings: &Settings) -> Name {
    format_smolstr!("{:016x}/", xxh3_64(json!(settings).to_string().as_bytes()))
}

fn listing(catalog: &Catalog, it: &InstanceType) -> Name {
    let mut listed = vec![json!(figures(&it.allocatable)), json!(it.attach_limits), json!(catalog.class_revision)];
    listed.extend((!it.devices.is_empty()).then(|| json!(it.devices)));
    format_smolstr!("{:016x}", xxh3_64(json!(listed).to_string().as_bytes()))
}

impl Records {
    pub fn all(&self) -> &BTreeMap<Name, TypeRecord> {
        &self.0
    }

    /// Each record for one set of settings, with the name of its instance type.
    fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a TypeRecord)> {
        let from_prefix = self.0.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from_prefix.map_while(move |(key, record)| Some((key.strip_prefix(prefix)?, record)))
    }

    /// Takes in a claim that has been launched as this type. Its record begins before its node comes, so that an edit
    /// of the class meanwhile is noticed. Returns whether anything has changed, as do the next two methods.
    pub fn learn(&mut self, prefix: &str, instance_type: &str, seen: Option<Sighting>, now: Timestamp) -> bool {
        let key = format_smolstr!("{prefix}{instance_type}");
        let old = self.0.get(&key);
        let mut record = old.cloned().unwrap_or_else(|| TypeRecord { updated_at: now, ..TypeRecord::default() });
        if let Some(seen) = seen {
            take_in(&mut record, seen, now);
        }
        if old == Some(&record) {
            return false;
        }
        self.0.insert(key, record);
        devices::keep_within_limit(&mut self.0);
        if self.0.len() > MOST_RECORDS {
            let oldest = self.0.iter().min_by_key(|(_, record)| record.updated_at).map(|(key, _)| key.clone());
            oldest.and_then(|key| self.0.remove(&key));
        }
        true
    }

    /// Voids the records of the types that the catalog now lists otherwise.
    pub fn check_against(&mut self, prefix: &str, catalog: &Catalog, now: Timestamp) -> bool {
        let checked = |(name, record): (&str, &TypeRecord)| {
            let listed = Some(listing(catalog, catalog.types.iter().find(|it| it.name == name)?));
            let record = match record.listed {
                None => record.clone(),
                _ if record.listed == listed => return None,
                _ => TypeRecord { since: now - STORED_PRECISION, updated_at: now, ..TypeRecord::default() },
            };
            Some((format_smolstr!("{prefix}{name}"), TypeRecord { listed, ..record }))
        };
        let changed = self.under(prefix).filter_map(checked).collect_vec();
        self.replace(changed)
    }

    /// The class has changed since a node was launched at this time, so that node and all older ones teach nothing.
    pub fn void_up_to(&mut self, prefix: &str, launched_at: Timestamp) -> bool {
        let since = launched_at + STORED_PRECISION;
        let voided = self.under(prefix).filter(|(_, record)| record.since < since).map(|(name, record)| {
            (format_smolstr!("{prefix}{name}"), keeping_newest(TypeRecord { since, ..record.clone() }))
        });
        self.replace(voided.collect())
    }

    /// Takes in what earlier leaders have stored.
    pub fn merge(&mut self, stored: BTreeMap<Name, TypeRecord>, now: Timestamp) {
        for (key, mut stored) in stored {
            // The first format has no times.
            stored.updated_at = if stored.listed.is_some() { stored.updated_at } else { now };
            let merged = match self.0.remove(&key) {
                None => stored,
                Some(own) if stored.listed.is_none() || stored.listed == own.listed => {
                    let nodes = chain(own.nodes, stored.nodes).unique_by(|node| node.claim.clone()).collect();
                    let (since, overhead) = (own.since.max(stored.since), own.overhead.or(stored.overhead));
                    keeping_newest(TypeRecord { listed: own.listed, since, nodes, overhead, ..stored })
                }
                // This replica has seen the listing change, and so knows which nodes came after that.
                Some(own) if own.since > stored.since => own,
                // The next check against the catalog voids it.
                Some(_) => stored,
            };
            self.0.insert(key, merged);
        }
    }

    fn replace(&mut self, records: Vec<(Name, TypeRecord)>) -> bool {
        let has_any = !records.is_empty();
        if has_any {
            self.0.extend(records);
        }
        has_any
    }
}

fn take_in(record: &mut TypeRecord, Sighting { node, overhead, is_complete }: Sighting, now: Timestamp) {
    let claim = node.claim.clone();
    let is_new = record.nodes.extract_if(.., |known| known.claim == claim).count() == 0;
    record.nodes.push(node);
    *record = keeping_newest(std::mem::take(record));
    let Some(age) = record.nodes.iter().rev().position(|known| known.claim == claim) else { return };
    record.updated_at = if is_new { now } else { record.updated_at };
    if is_complete && age == 0 {
        record.overhead = Some(overhead);
    } else if !is_complete && overhead != Overhead::default() {
        let known = record.overhead.get_or_insert_default();
        known.static_pods = chain(known.static_pods.clone(), overhead.static_pods).sorted().collect();
        known.daemon_sets.extend(overhead.daemon_sets);
    }
}

fn keeping_newest(mut record: TypeRecord) -> TypeRecord {
    let valid = record.nodes.into_iter().filter(|node| node.launched_at >= record.since);
    record.nodes = valid.sorted().tail(NODES_KEPT).collect();
    record.overhead = record.overhead.filter(|_| !record.nodes.is_empty());
    record
}
