//! The decisions and costs of one day in UTC, and the ConfigMap that stores them.
//!
//! There are as many ConfigMaps as days to keep, and each day takes over the one of the oldest. So the history has a
//! fixed size, and a role can name all of it.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use anyhow::Context;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use itertools::{Itertools, chain};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::report::Decision;
use crate::model::{Name, Price};

/// Today and the 30 days before it.
pub const DAYS: u32 = 31;
pub const KEPT_FOR: SignedDuration = SignedDuration::from_hours(24 * (DAYS as i64 - 1));

/// The reason of the warning that names a pod which holds a drain up.
pub const FAILED_DRAINING: &str = "FailedDraining";

const DATE_KEY: &str = "date";
const DAY_KEY: &str = "day.json.gz";
const MOST_DECISIONS: usize = 10_000;
/// One for every five minutes.
const MOST_COSTS: usize = 288;
const MOST_STORED_BYTES: usize = 256 << 10;
const MOST_DECODED_BYTES: usize = 32 << 20;

/// Stored, so fields may only be added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Day {
    /// Oldest first, like the costs.
    pub decisions: Vec<Decision>,
    pub costs: Vec<CostStep>,
    pub savings: Savings,
    /// How many decisions were dropped for lack of room.
    pub omitted: u64,
    /// Identifies the last addition, so that one whose answer was lost is not made twice.
    pub last_write: u64,
}

/// What the nodes cost by the hour from this time until the next step, which may be days later.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CostStep {
    pub time: Timestamp,
    /// The empty name has the nodes of no pool.
    pub by_pool: BTreeMap<Name, f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Savings {
    pub consolidation: Saving,
    pub empty_nodes: Saving,
}

/// So many nodes were removed, and the hourly cost fell by so much in all, net of their replacements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Saving {
    pub nodes: u64,
    pub per_hour: f64,
}

pub fn date_of(time: Timestamp) -> Date {
    time.to_zoned(TimeZone::UTC).date()
}

pub fn config_map_name(date: Date) -> String {
    let days = date.duration_since(Date::constant(1970, 1, 1)).as_hours() / 24;
    format!("tenon-history-{}", days.rem_euclid(DAYS.into()))
}

fn pack(json: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut out = GzEncoder::new(Vec::new(), Compression::default());
    out.write_all(json)?;
    out.finish()
}

impl Saving {
    pub fn add(&mut self, other: Self) {
        // Rounded, or sums would show as 0.30000000000000004.
        let sum = Price::from_hourly(self.per_hour + other.per_hour).unwrap_or_default();
        *self = Self { nodes: self.nodes.saturating_add(other.nodes), per_hour: sum.hourly() };
    }
}

impl Savings {
    pub fn add(&mut self, other: Self) {
        self.consolidation.add(other.consolidation);
        self.empty_nodes.add(other.empty_nodes);
    }
}

impl CostStep {
    pub fn total(&self) -> f64 {
        self.by_pool.values().filter_map(|cost| Price::from_hourly(*cost)).sum::<Price>().hourly()
    }
}

impl Day {
    /// `None` if the ConfigMap holds another day.
    pub fn read(stored: &ConfigMap, date: Date) -> anyhow::Result<Option<Self>> {
        if stored.data.as_ref().and_then(|data| data.get(DATE_KEY)) != Some(&date.to_string()) {
            return Ok(None);
        }
        let packed = stored.binary_data.as_ref().and_then(|data| data.get(DAY_KEY)).context("it has no data")?;
        let mut json = Vec::new();
        GzDecoder::new(&*packed.0).take(MOST_DECODED_BYTES as u64).read_to_end(&mut json)?;
        Ok(Some(serde_json::from_slice(&json)?))
    }

    /// Drops decisions until the day fits.
    pub fn into_config_map(mut self, date: Date, resource_version: Option<String>) -> anyhow::Result<ConfigMap> {
        let packed = loop {
            let json = serde_json::to_vec(&self)?;
            let packed = pack(&json)?;
            // Decisions that repeat themselves can fit when packed, and still be too long to be read again.
            let fullness = (100 * packed.len() / MOST_STORED_BYTES).max(100 * json.len() / MOST_DECODED_BYTES);
            if fullness < 100 || self.decisions.is_empty() {
                break packed;
            }
            self.keep_decisions(self.decisions.len() * 90 / fullness);
        };
        Ok(ConfigMap {
            metadata: ObjectMeta { name: Some(config_map_name(date)), resource_version, ..ObjectMeta::default() },
            data: Some([(DATE_KEY.into(), date.to_string())].into()),
            binary_data: Some([(DAY_KEY.into(), ByteString(packed))].into()),
            immutable: None,
        })
    }

    /// Takes in what has happened since.
    pub fn append(&mut self, later: Self) {
        for decision in later.decisions {
            // A stuck drain warns of each of its pods again and again, which would bury the reason for the drain.
            let is_alike = |it: &Decision| it.reason == decision.reason && it.object == decision.object;
            if decision.reason != FAILED_DRAINING || !self.decisions.iter().rev().any(is_alike) {
                // A replica that leads again may bring decisions from before the last leader's.
                self.decisions.insert(self.decisions.partition_point(|it| it.time <= decision.time), decision);
            }
        }
        if self.decisions.len() > MOST_DECISIONS {
            self.keep_decisions(MOST_DECISIONS * 9 / 10);
        }
        for step in later.costs {
            if self.costs.last().is_none_or(|last| last.by_pool != step.by_pool && last.time <= step.time) {
                self.costs.push(step);
            }
            if self.costs.len() > MOST_COSTS {
                self.join_shortest_costs();
            }
        }
        self.savings.add(later.savings);
        self.omitted = self.omitted.saturating_add(later.omitted);
    }

    /// Warnings go first, since they repeat. Then those on single pods go, since a node's removal implies them.
    fn keep_decisions(&mut self, count: usize) {
        let surplus = self.decisions.len().saturating_sub(count);
        let by_worth = self.decisions.iter().enumerate().map(|(at, it)| (!it.warning, !it.is_about_pod(), at));
        let dropped = by_worth.k_smallest(surplus).map(|(.., at)| at).sorted().collect_vec();
        let mut places = 0..;
        self.decisions.retain(|_| places.next().is_some_and(|at| dropped.binary_search(&at).is_err()));
        self.omitted = self.omitted.saturating_add(surplus as u64);
    }

    /// Puts their mean in the place of two steps, so that the day costs the same.
    fn join_shortest_costs(&mut self) {
        let spans = self.costs.iter().tuple_windows().map(|(first, _, next)| next.time.duration_since(first.time));
        let Some((span, at)) = spans.zip(0..).min() else { return };
        let (second, first) = (self.costs.remove(at + 1), &mut self.costs[at]);
        let share = second.time.duration_since(first.time).as_secs_f64() / span.as_secs_f64().max(f64::MIN_POSITIVE);
        let weighted =
            |costs: BTreeMap<Name, f64>, weight: f64| costs.into_iter().map(move |(pool, it)| (pool, it * weight));
        let both = chain(weighted(std::mem::take(&mut first.by_pool), share), weighted(second.by_pool, 1.0 - share));
        first.by_pool = both.into_grouping_map().sum().into_iter().collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DATE: Date = Date::constant(2027, 1, 1);

    #[test]
    fn a_busy_day_keeps_its_removals_and_its_cost_within_its_room() {
        let (mut day, mut rng, mut spent) = (Day::default(), fastrand::Rng::with_seed(1), 0.0);
        for second in 0..12_000 {
            let (time, cost) = (Timestamp::constant(second, 0), f64::from(rng.u8(..)) + second as f64);
            let object = format!("{}/{:x}", if second % 10 == 0 { "NodeClaim" } else { "Pod" }, rng.u128(..));
            let decision = Decision { time, object, message: format!("{:x}", rng.u128(..)), ..Decision::default() };
            let costs =
                Vec::from_iter((second % 20 == 0).then(|| CostStep { time, by_pool: [("a".into(), cost)].into() }));
            spent += costs.iter().map(|it| 20.0 * it.total()).sum::<f64>();
            day.append(Day { decisions: vec![decision], costs, ..Day::default() });
        }
        let stored = day.into_config_map(DATE, None).unwrap();
        assert!(stored.binary_data.as_ref().unwrap()[DAY_KEY].0.len() <= MOST_STORED_BYTES);
        let day = Day::read(&stored, DATE).unwrap().unwrap();
        assert_eq!(day.decisions.iter().filter(|it| !it.is_about_pod()).count(), 1200);
        assert_eq!((day.decisions.len() as u64 + day.omitted, day.costs.len()), (12_000, MOST_COSTS));
        let ends = day.costs.iter().skip(1).map(|it| it.time.as_second()).chain([12_000]);
        let kept: f64 =
            day.costs.iter().zip(ends).map(|(it, end)| it.total() * (end - it.time.as_second()) as f64).sum();
        assert!((kept - spent).abs() < 1.0, "{kept} {spent}");
    }

    #[test]
    fn a_day_that_packs_well_can_still_be_read() {
        let decisions = vec![Decision { message: "a".repeat(1 << 20), ..Decision::default() }; 33];
        let stored = Day { decisions, ..Day::default() }.into_config_map(DATE, None).unwrap();
        let day = Day::read(&stored, DATE).unwrap().unwrap();
        assert_eq!((day.decisions.len(), day.omitted), (28, 5));
    }

    #[test]
    fn decisions_are_in_order_and_a_stuck_drain_has_one() {
        let mut day = Day::default();
        let stuck = FAILED_DRAINING;
        for (second, object, reason) in [(2, "a", stuck), (3, "a", stuck), (4, "b", stuck), (1, "a", "Removing")] {
            let (time, object, reason) = (Timestamp::constant(second, 0), object.into(), reason.into());
            day.append(Day {
                decisions: vec![Decision { time, object, reason, ..Decision::default() }],
                ..Day::default()
            });
        }
        assert_eq!(day.decisions.iter().map(|it| it.time.as_second()).collect_vec(), [1, 2, 4]);
    }

    #[test]
    fn a_day_takes_over_the_config_map_of_one_that_is_too_old() {
        let dates = DATE.series(jiff::Span::new().days(1)).take(DAYS as usize + 1).collect_vec();
        assert_eq!(dates.iter().map(|date| config_map_name(*date)).unique().count(), DAYS as usize);
        let stored = Day::default().into_config_map(DATE, None).unwrap();
        assert_eq!(stored.metadata.name, Some(config_map_name(dates[DAYS as usize])));
        assert_eq!(Day::read(&stored, dates[DAYS as usize]).unwrap(), None);
    }
}
