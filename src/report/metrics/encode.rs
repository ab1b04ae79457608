//! Writes series that are read off the cluster at each scrape.

use std::collections::BTreeMap;
use std::fmt;

use itertools::chain;
use jiff::Timestamp;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

use crate::cluster::lifecycles::{BUCKET_BOUNDS, Durations};
use crate::model::{Name, keys};

const QUANTILES: [&str; 5] = ["0", "0.5", "0.9", "0.99", "1"];

pub type Tags = Vec<(&'static str, Name)>;

pub fn of_pool(name: &Name) -> Tags {
    vec![("nodepool", name.clone())]
}

/// CPU is in cores.
pub fn by_resource(
    tags: Tags,
    amounts: impl Iterator<Item = (impl Into<Name>, i64)>,
) -> impl Iterator<Item = (Tags, f64)> {
    amounts.map(move |(name, amount)| {
        let name: Name = name.into();
        let unit = if name == keys::CPU { 1000.0 } else { 1.0 };
        (chain(tags.clone(), [("resource_type", name)]).collect(), amount as f64 / unit)
    })
}

/// A Provisioner and a NodePool may share a name, and a series may appear only once.
pub fn summed(series: impl Iterator<Item = (Tags, f64)>) -> BTreeMap<Tags, f64> {
    let mut sums = BTreeMap::new();
    series.for_each(|(tags, value)| *sums.entry(tags).or_default() += value);
    sums
}

pub fn gauges(
    out: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    series: impl IntoIterator<Item = (Tags, f64)>,
) -> fmt::Result {
    let mut family = out.encode_descriptor(name, help, None, MetricType::Gauge)?;
    series.into_iter().try_for_each(|(tags, value)| tagged(&mut family, &tags, |mut one| one.encode_gauge(&value)))
}

pub fn counters(
    out: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    counts: &BTreeMap<(Name, Name), u64>,
) -> fmt::Result {
    let mut family = out.encode_descriptor(name, help, None, MetricType::Counter)?;
    counts.iter().try_for_each(|((pool, zone), count)| {
        let tags = vec![("nodepool", pool.clone()), ("zone", zone.clone())];
        tagged(&mut family, &tags, |mut one| one.encode_counter::<NoLabelSet, _, f64>(count, None))
    })
}

/// The library has no summaries, so these are gauges with a summary's names, which queries cannot tell from one.
pub fn summary(
    out: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    series: &[(Tags, &Durations)],
    now: Timestamp,
) -> fmt::Result {
    let quantiles = itertools::iproduct!(series, QUANTILES).filter_map(|((tags, durations), share)| {
        let seconds = durations.quantile(share.parse().ok()?, now)?;
        Some((chain(tags.clone(), [("quantile", share.into())]).collect(), seconds))
    });
    gauges(out, name, help, quantiles)?;
    gauges(out, &format!("{name}_sum"), help, series.iter().map(|(tags, it)| (tags.clone(), it.seconds)))?;
    gauges(out, &format!("{name}_count"), help, series.iter().map(|(tags, it)| (tags.clone(), it.count as f64)))
}

pub fn histogram(out: &mut DescriptorEncoder, name: &str, help: &str, durations: &Durations) -> fmt::Result {
    let buckets: Vec<_> = BUCKET_BOUNDS.into_iter().zip(durations.buckets).collect();
    let mut series = out.encode_descriptor(name, help, None, MetricType::Histogram)?;
    series.encode_histogram::<NoLabelSet>(durations.seconds, durations.count, &buckets, None)
}

fn tagged(family: &mut MetricEncoder, tags: &Tags, encode: impl FnOnce(MetricEncoder) -> fmt::Result) -> fmt::Result {
    let tags: Vec<_> = tags.iter().map(|(key, value)| (*key, value.as_str())).collect();
    encode(family.encode_family(&tags)?)
}
