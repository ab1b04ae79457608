//! The status page's figures. The template escapes every text that it prints.

use std::cmp::Reverse;

use askama::Template;
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use super::filter::{CHOICES, Filter};
use crate::api::report::{Explanation, Node, Presence, Role, Status, Usage, Workload};
use crate::api::spending::Spending;
use crate::model::Price;

/// More would make the page too heavy to reload. `tenon status` lists all.
const MOST_NODES: usize = 300;
const MOST_SPENDERS: usize = 8;
const MOST_IN_LEGEND: usize = 12;
/// The side of the square in which the chart is drawn, before it is stretched.
const CHART: f64 = 1000.0;
const HEADROOM: f64 = 1.1;
const FIRST_HUE: usize = 255;
/// The golden angle, which keeps any run of neighbours far apart.
const HUE_STEP: usize = 137;

#[derive(Template)]
#[template(path = "page.html")]
pub(super) struct Page<'a> {
    pub status: &'a Status,
    pub spending: &'a Spending,
    pub filter: &'a Filter,
    pub now: Timestamp,
    /// The nodes that pass the filter, those that need attention first.
    pub matching: Vec<&'a Node>,
    /// Of the one node that passes the filter.
    pub explanation: Option<Explanation>,
    /// Sorted, so that a workload keeps its colour while pods come and go.
    pub workloads: Vec<&'a str>,
}

/// The part of a bar that one workload's pods take.
struct Segment<'a> {
    workload: &'a Workload,
    percent: f64,
}

struct Chart {
    /// An SVG path.
    line: String,
    peak: f64,
    span: String,
}

impl<'a> Page<'a> {
    pub fn new(status: &'a Status, spending: &'a Spending, filter: &'a Filter, now: Timestamp) -> Self {
        let workloads =
            status.nodes.iter().flat_map(|node| &node.workloads).filter(|it| it.presence != Presence::Daemon);
        let workloads = workloads.map(|it| it.name.as_str()).unique().sorted().collect();
        let matching = status.nodes.iter().filter(|node| filter.passes(node));
        let matching = matching.sorted_by_key(|node| (node.drain.is_none(), node.drift.is_none())).collect();
        Self { status, spending, filter, now, matching, explanation: None, workloads }
    }

    /// The node that the search is for, if it names one or leaves only one.
    pub fn only_node(&self) -> Option<&'a str> {
        let named = self.matching.iter().find(|node| node.name == self.filter.search.trim());
        let alone = self.matching.iter().exactly_one().ok().filter(|_| !self.filter.search.is_empty());
        named.or(alone).map(|node| node.name.as_str())
    }

    /// The dearest namespaces or workloads with their cost, and what the rest of the fleet's cost goes to.
    fn spenders(&self, by_workload: &bool) -> Vec<(String, f64)> {
        let Spending { fleet, namespaces, workloads, .. } = self.spending;
        let all = if *by_workload { workloads } else { namespaces };
        let (dearest, others) = all.split_at(all.len().min(MOST_SPENDERS));
        let named = dearest
            .iter()
            .map(|it| ([it.namespace.as_str()].into_iter().chain(it.workload.as_deref()).join(" "), it.cost_per_hour));
        let others = (!others.is_empty())
            .then(|| (format!("{} others", others.len()), others.iter().map(|it| it.cost_per_hour).sum()));
        let rest = [("DaemonSets".into(), fleet.daemon_sets_per_hour), ("Idle room".into(), fleet.idle_per_hour)];
        named.chain(others).chain(rest).collect()
    }

    fn share(&self, cost: &f64) -> f64 {
        100.0 * cost / self.spending.fleet.cost_per_hour.max(f64::MIN_POSITIVE)
    }

    fn role(&self) -> &'static str {
        match self.status.role {
            Role::Leader => "This replica leads",
            Role::Standby => "This replica stands by: the reasons for pods and nodes are on the leader's page",
            Role::Observer => "Observing: nothing is changed",
        }
    }

    fn per_month(&self) -> f64 {
        self.status.cost_per_hour * Price::HOURS_PER_MONTH
    }

    fn pods(&self) -> u32 {
        self.status.nodes.iter().map(|node| node.pods).sum()
    }

    fn pending(&self) -> usize {
        self.status.pending.iter().map(|pending| pending.pods).sum()
    }

    fn cpu(&self) -> Usage {
        self.status.nodes.iter().map(|node| node.cpu).sum()
    }

    fn memory(&self) -> Usage {
        self.status.nodes.iter().map(|node| node.memory).sum()
    }

    fn nodes(&self) -> &[&'a Node] {
        &self.matching[..self.matching.len().min(MOST_NODES)]
    }

    /// CPU, then memory.
    fn bars(&self, node: &'a Node) -> [(f64, Vec<Segment<'a>>); 2] {
        let bar = |usage: Usage, amount: fn(&Workload) -> f64| {
            let segment = |workload| Segment { workload, percent: usage.percent_of(amount(workload)) };
            (usage.percent(), node.workloads.iter().map(segment).filter(|it| it.percent > 0.0).collect())
        };
        [bar(node.cpu, |workload| workload.cpu), bar(node.memory, |workload| workload.memory)]
    }

    /// The workloads with the most pods.
    fn legend(&self) -> Vec<&str> {
        let shown = self.nodes().iter().flat_map(|node| &node.workloads).filter(|it| it.presence != Presence::Daemon);
        let pods = shown.map(|it| (it.name.as_str(), it.pods)).into_grouping_map().sum();
        pods.into_iter()
            .k_smallest_by_key(MOST_IN_LEGEND, |(name, pods)| (Reverse(*pods), *name))
            .map(|it| it.0)
            .collect()
    }

    fn hue(&self, workload: &str) -> usize {
        (FIRST_HUE + HUE_STEP * self.workloads.partition_point(|other| *other < workload)) % 360
    }

    fn ago(&self, time: &Timestamp) -> String {
        rough(self.now.duration_since(*time))
    }

    fn chart(&self) -> Option<Chart> {
        let costs = &self.status.cost_history;
        let start = costs.first()?.time.max(self.now - SignedDuration::from_hours(24));
        let span = self.now.duration_since(start);
        let peak = costs.iter().map(|cost| cost.cost_per_hour).fold(0.0, f64::max);
        let steps = costs.iter().map(|cost| {
            let across = cost.time.duration_since(start).as_secs_f64().max(0.0) / span.as_secs_f64().max(1.0);
            let up = if peak > 0.0 { cost.cost_per_hour / (peak * HEADROOM) } else { 0.0 };
            format!("H{:.1}V{:.1}", CHART * across, CHART * (1.0 - up))
        });
        Some(Chart { line: format!("M0 {CHART}{}H{CHART}", steps.format("")), peak, span: rough(span) })
    }
}

impl Segment<'_> {
    fn class(&self) -> &'static str {
        match self.workload.presence {
            Presence::Daemon => "daemon",
            Presence::Bound => "bound",
            Presence::Reserved => "reserved",
        }
    }
}

fn rough(duration: SignedDuration) -> String {
    match duration.as_secs().max(0) {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} d", seconds / 86_400),
    }
}
