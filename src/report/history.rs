//! Decisions as the history records them, and searches through the days that it keeps.

use std::collections::HashSet;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::spending::workload_name;
use crate::api;
use crate::api::history::{CostStep, Day, Savings};
use crate::api::report::{Cost, Decision, History};
use crate::decide::{Subject, View};
use crate::model::{Claim, HostId, Name, Owner, Price, Shape};

/// The reasons of the events on pods that go into the history. A burst would fill it with the others.
const ON_PODS: [&str; 4] = ["Evicted", "Replacing", "Deleted", "SurgeUndone"];
/// The reason of the events that say why a node is not removed, which is no decision.
pub const STAYING: &str = "Staying";
const MOST_MESSAGE_BYTES: usize = 1024;
const MOST_WORKLOADS: usize = 20;
const HOUR: SignedDuration = SignedDuration::from_hours(1);

/// Which decisions and hours are wanted. What is not given does not narrow the search.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Query {
    pub since: Timestamp,
    pub until: Option<Timestamp>,
    pub pool: Option<Name>,
    /// The name of a node or of its claim.
    pub node: Option<Name>,
    /// A workload's name, or its namespace and name with a slash between them.
    pub workload: Option<String>,
    /// Such as `Pod/default/web-0`.
    pub object: Option<String>,
    pub without_pods: bool,
    /// The most decisions.
    pub limit: usize,
}

/// Takes in days, newest first.
pub struct Search {
    query: Query,
    /// The names of the node that is searched for, and of its claim. A launch is decided before the node has a name.
    node_names: HashSet<Name>,
    found: History,
    /// Newest first.
    costs: Vec<CostStep>,
    pub savings: Savings,
}

/// `None` for an event that the history does not keep.
pub fn decision(
    view: &View,
    subject: &Subject,
    reason: &str,
    note: &str,
    warning: bool,
    now: Timestamp,
) -> Option<Decision> {
    let fleet = &view.store.fleet;
    let on_node = |node: &Name| (Some(node.clone()), fleet.node(node).and_then(|node| fleet.claim_of(node)));
    let (kind, (node, claim), workloads) = match subject {
        _ if reason == STAYING => return None,
        Subject::Pod(_) if !ON_PODS.contains(&reason) => return None,
        Subject::Pod(pod) => {
            let owner = pod.eviction.detached_from.as_ref().or(pod.shape.owner.as_ref());
            let workloads = Vec::from_iter(qualified_workload(&pod.shape, owner));
            (format!("Pod/{}", pod.shape.namespace), on_node(pod.node()?), workloads)
        }
        Subject::Node(node) => ("Node".to_owned(), on_node(&node.name), Vec::new()),
        Subject::Claim(claim) => {
            let place = (claim.status.node_name.clone(), Some(claim));
            (api::claim::resource(claim.id.generation).kind, place, workloads_of(view, claim))
        }
        Subject::Pool(pool) => (api::pool::resource(pool.id.generation).kind, (None, None), Vec::new()),
    };
    let own_pool = if let Subject::Pool(pool) = subject { Some(&pool.id) } else { None };
    Some(Decision {
        time: now,
        object: format!("{kind}/{}", subject.name()),
        reason: reason.into(),
        message: note[..note.floor_char_boundary(MOST_MESSAGE_BYTES)].into(),
        warning,
        pool: own_pool.or(claim.and_then(|claim| claim.pool.as_ref())).map(|pool| pool.name.clone()),
        node,
        claim: claim.map(|claim| claim.id.name.clone()),
        workloads,
    })
}

/// Those that have pods on the claim's node, or room kept there.
fn workloads_of(view: &View, claim: &Claim) -> Vec<String> {
    let pods = view
        .reservations
        .nodes
        .get(&HostId::Claim(claim.id.clone()))
        .into_iter()
        .flat_map(|it| it.present_and_awaited());
    let shapes = pods.map(|pods| &pods.shape).filter(|shape| shape.is_recreated());
    shapes.filter_map(|shape| qualified_workload(shape, shape.owner.as_ref())).unique().take(MOST_WORKLOADS).collect()
}

fn qualified_workload(shape: &Shape, owner: Option<&Owner>) -> Option<String> {
    Some(format!("{}/{}", shape.namespace, workload_name(shape, owner?).1))
}

impl Search {
    pub fn new(query: Query) -> Self {
        let node_names = query.node.iter().cloned().collect();
        Self { query, node_names, found: History::default(), costs: Vec::new(), savings: Savings::default() }
    }

    /// Whether an earlier day could add anything. The cost at the start may have been noted long before it.
    pub fn needs_more(&self) -> bool {
        self.costs.last().is_none_or(|oldest| oldest.time > self.query.since)
    }

    pub fn take_in(&mut self, day: Day) {
        let (since, until) = (self.query.since, self.query.until.unwrap_or(Timestamp::MAX));
        let times = || day.decisions.iter().map(|it| it.time).chain(day.costs.iter().map(|it| it.time));
        if times().any(|time| time >= since) && times().any(|time| time <= until) {
            self.savings.add(day.savings);
            self.found.omitted += day.omitted;
        }
        for decision in day.decisions.into_iter().rev() {
            if self.matches(&decision) && (since..=until).contains(&decision.time) {
                if self.found.decisions.len() < self.query.limit {
                    self.found.decisions.push(decision);
                } else {
                    self.found.beyond_limit += 1;
                }
            }
        }
        self.costs.extend(day.costs.into_iter().rev());
    }

    /// The changes of the whole cost after this time, and the last one before it. Oldest first.
    pub fn costs_since(&self, since: Timestamp) -> Vec<Cost> {
        let steps = self.costs.iter().take_while_inclusive(|step| step.time > since).collect_vec();
        steps.into_iter().rev().map(|step| Cost { time: step.time, cost_per_hour: step.total() }).collect()
    }

    pub fn finish(self, now: Timestamp) -> History {
        let Query { node, workload, object, .. } = &self.query;
        let has_costs = node.is_none() && workload.is_none() && object.is_none();
        History { hours: if has_costs { self.hours(now) } else { Vec::new() }, ..self.found }
    }

    fn matches(&mut self, decision: &Decision) -> bool {
        let Query { pool, node, workload, object, without_pods, .. } = &self.query;
        let names = || decision.node.iter().chain(&decision.claim);
        let is_on_node = names().any(|name| self.node_names.contains(name));
        self.node_names.extend(names().filter(|_| is_on_node).cloned());
        let is_named =
            |wanted: &String, it: &String| it == wanted || it.split_once('/').is_some_and(|it| it.1 == wanted);
        (node.is_none() || is_on_node)
            && (pool.is_none() || *pool == decision.pool)
            && workload.as_ref().is_none_or(|wanted| decision.workloads.iter().any(|it| is_named(wanted, it)))
            && object.as_ref().is_none_or(|object| *object == decision.object)
            && !(*without_pods && decision.is_about_pod())
    }

    /// Each hour's mean. The present cost is taken to hold until its hour ends, so that all replicas say the same.
    fn hours(&self, now: Timestamp) -> Vec<Cost> {
        let Some(oldest) = self.costs.last() else { return Vec::new() };
        let rate = |step: &CostStep| match &self.query.pool {
            Some(pool) => step.by_pool.get(pool).copied().unwrap_or(0.0),
            None => step.total(),
        };
        let first = self.query.since.max(oldest.time).max(now - api::history::KEPT_FOR).as_second();
        let starts =
            (first - first.rem_euclid(3600)..=self.query.until.unwrap_or(now).min(now).as_second()).step_by(3600);
        let mean = |start: Timestamp| {
            let (mut end, mut spent) = (start + HOUR, 0.0);
            let earlier = &self.costs[self.costs.partition_point(|step| step.time >= end)..];
            for step in earlier.iter().take_while_inclusive(|step| step.time > start) {
                let from = step.time.max(start);
                (end, spent) = (from, spent + rate(step) * end.duration_since(from).as_secs_f64());
            }
            let mean = spent / (start + HOUR).duration_since(end).as_secs_f64();
            Cost { time: start, cost_per_hour: Price::from_hourly(mean).unwrap_or_default().hourly() }
        };
        starts.filter_map(|second| Timestamp::from_second(second).ok()).map(mean).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(minute: i64) -> Timestamp {
        Timestamp::constant(60 * minute, 0)
    }

    #[test]
    fn an_hour_has_the_mean_of_its_costs_however_long_ago_they_were_noted() {
        let step = |minute, a, b| CostStep { time: at(minute), by_pool: [("a".into(), a), ("b".into(), b)].into() };
        for (pool, expected) in [(None, [3.0, 6.0, 7.0]), (Some("a".into()), [2.0, 5.0, 6.0])] {
            let mut search = Search::new(Query { since: at(6000), pool, ..Query::default() });
            search.take_in(Day { costs: vec![step(6075, 6.0, 1.0)], ..Day::default() });
            assert!(search.needs_more());
            search.take_in(Day { costs: vec![step(0, 9.0, 9.0), step(30, 2.0, 1.0)], ..Day::default() });
            assert!(!search.needs_more());
            assert_eq!(search.finish(at(6121)).hours.iter().map(|it| it.cost_per_hour).collect_vec(), expected);
        }
    }

    #[test]
    fn a_node_is_found_also_from_before_it_had_a_name() {
        let decision = |minute, node: Option<&str>, claim: &str| Decision {
            time: at(minute),
            node: node.map(Name::from),
            claim: Some(claim.into()),
            workloads: vec![format!("shop/{claim}-app")],
            ..Decision::default()
        };
        let decisions = vec![decision(1, None, "a"), decision(2, None, "b"), decision(3, Some("node"), "a")];
        let of = |query: Query| {
            let mut search = Search::new(Query { limit: 9, ..query });
            search.take_in(Day { decisions: decisions.clone(), ..Day::default() });
            search.finish(at(9)).decisions.iter().map(|it| it.time.as_second() / 60).collect_vec()
        };
        assert_eq!(of(Query { node: Some("node".into()), ..Query::default() }), [3, 1]);
        assert_eq!(of(Query { node: Some("node".into()), until: Some(at(2)), ..Query::default() }), [1]);
        for (workload, expected) in [("b-app", &[2][..]), ("shop/b-app", &[2]), ("other/b-app", &[]), ("app", &[])] {
            assert_eq!(of(Query { workload: Some(workload.into()), ..Query::default() }), expected);
        }
    }
}
