//! What a consolidation is worth: its saving, less charges for evictions, for new nodes and for a larger blast radius.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use super::fair_price::FairPrices;
use super::payback::Payback;
use super::trial::{Trials, Unschedulable};
use super::{Candidate, CandidatePod, DisruptionInput, Exit};
use crate::model::{HostId, InstanceType, Launch, Name, Offering, Plan, PodSet, Price, Split, WorkloadId, keys};
use crate::plan::WorkLimit;
use crate::plan::blast_radius::{self, ByWorkload, ReplicaCounts};
use crate::plan::provision::SPOT_TYPES;

/// A new node must save this share of its own cost, so that like is never swapped for like.
const LAUNCH_SHARE: f64 = 0.03;
/// A pod whose workload goes down while it moves counts as this many.
const DOWNTIME_WEIGHT: f64 = 4.0;

/// All amounts are in the unit of [`Price`].
pub(super) struct Gain {
    /// The saving, less the charges for evictions, for the overlap and for new nodes.
    pub before_spread: f64,
    /// If replicas would be more crowded on the whole: one workload that would be, and the charge for all.
    pub crowded: Option<(String, f64)>,
}

impl Gain {
    pub fn net(&self) -> f64 {
        self.before_spread - self.crowded.as_ref().map_or(0.0, |(_, charge)| *charge)
    }
}

/// Puts savings and evictions in the same unit, that of [`Price`].
pub(super) struct CostModel<'a> {
    pub fair_prices: FairPrices<'a>,
    pub payback: Payback,
    /// What the pool may spend on a smaller blast radius.
    spread_budget: f64,
    replicas: ByWorkload<'a>,
    host_indexes: HashMap<&'a HostId, usize>,
}

impl<'a> CostModel<'a> {
    pub fn new(input: &'a DisruptionInput) -> Self {
        let candidates = input.candidates.iter().collect_vec();
        let (hosts, pods) = (&input.snapshot.hosts, input.candidates.iter().flat_map(Candidate::reschedulable_pods));
        let fair_prices = FairPrices::new(input);
        Self {
            payback: Payback::new(input, &fair_prices),
            fair_prices,
            spread_budget: input.snapshot.policy.objective.spread_budget(cost_of(&candidates)).0 as f64,
            replicas: blast_radius::count(pods.map(|it| &*it.pod.shape), hosts, |_| true),
            host_indexes: hosts.iter().enumerate().map(|(index, host)| (&host.id, index)).collect(),
        }
    }

    /// What removing these nodes saves, net of the evictions, with the plan for their pods.
    pub fn gain(
        &self,
        trials: &Trials<'a>,
        victims: &[&'a Candidate],
        work_limit: WorkLimit,
    ) -> Result<(Gain, Plan), Unschedulable> {
        let before = cost_of(victims).0 as f64;
        let most_saved = self.payback.of_removing(victims, true);
        let mut plan = trials.plan(victims, work_limit, Some(Price((most_saved / (1.0 + LAUNCH_SHARE)) as u64)))?;
        let margin = self.payback.of_removing(victims, !plan.launches.is_empty())
            - trials.cost(&plan).0 as f64 * (1.0 + LAUNCH_SHARE);
        // Whichever offerings the provider picks, the command must still be worth it.
        let leeway = 1.0 + margin.max(0.0) / (plan.cost().0 as f64).max(1.0);
        let swaps_spot = plan.launches.len() >= victims.len()
            && victims.iter().any(|candidate| Split::is_spot(&candidate.node.labels));
        let is_sound = plan.launches.iter_mut().all(|launch| narrow(trials.input, launch, leeway, swaps_spot));
        // Keeping a workload spread is worth one of these nodes, as long as the pool's budget lasts.
        let crowded = (is_sound && margin > 0.0).then(|| self.crowded(trials.input, victims, &plan)).flatten();
        let charge = |count: usize| self.spread_budget.min(count as f64 * before / victims.len() as f64);
        let crowded = crowded.map(|(workload, count)| (workload, charge(count)));
        Ok((Gain { before_spread: if is_sound { margin } else { f64::MIN }, crowded }, plan))
    }

    /// If the plan leaves blast radii larger on the whole: one workload whose grows, and how many such there are.
    fn crowded(&self, input: &DisruptionInput, victims: &[&Candidate], plan: &Plan) -> Option<(String, usize)> {
        let hosts = &input.snapshot.hosts;
        let on_host =
            |id: &HostId| self.host_indexes.get(id).map(|index| (*index, hosts[*index].labels.get(keys::ZONE)));
        let going = victims.iter().filter_map(|it| on_host(&it.host())).map(|node| (node, &hosts[node.0].pods, -1));
        let placed = plan.placements.iter().filter_map(|it| Some((on_host(&it.host)?, &it.pods, 1)));
        let launched = plan.launches.iter().zip(hosts.len()..);
        let launched = launched.map(|(it, node)| ((node, it.candidates.first().map(|it| &it.zone)), &it.pods, 1));
        let mut after = BTreeMap::new();
        for ((node, zone), pods, sign) in going.chain(placed).chain(launched) {
            for PodSet { shape, count } in pods {
                if let Some((workload, before)) = self.replicas.get_key_value(&WorkloadId::of(shape)) {
                    let (_, counts) = after.entry(*workload).or_insert_with(|| (before.excess(), before.clone()));
                    counts.add(node, zone, sign * count.cast_signed());
                }
            }
        }
        let growth = |(before, counts): &(u32, ReplicaCounts)| {
            (f64::from(counts.excess()) - f64::from(*before)) / f64::from(counts.total.max(1))
        };
        let worse = after.iter().filter(|(_, it)| growth(it) > 0.0).collect_vec();
        let is_worse_overall = after.values().map(growth).sum::<f64>() > 0.0;
        worse.first().filter(|_| is_worse_overall).map(|(workload, _)| (workload.to_string(), worse.len()))
    }
}

/// Drops the launch's offerings that cost more than `leeway` times the planned cost, and returns whether enough are
/// left.
fn narrow(input: &DisruptionInput, launch: &mut Launch, leeway: f64, swaps_spot: bool) -> bool {
    let Some(pool) = input.snapshot.pools.iter().find(|state| state.pool.id == launch.pool) else { return false };
    let listed = launch.candidates.iter().filter_map(|offering| pool.catalog.find(offering));
    let cost = |(instance_type, offering): &(&InstanceType, &Offering)| {
        input.snapshot.policy.objective.cost(offering.price, &instance_type.extra_costs, launch.requests.cpu)
    };
    let kept = listed.filter(|it| cost(it).0 as f64 <= launch.cost.0 as f64 * leeway).collect_vec();
    launch.candidates = kept.iter().map(|(instance_type, offering)| instance_type.offering_id(offering)).collect();

    // With few types to fall back on, swapping spot for cheaper spot ends on the one most often reclaimed.
    let spot_types = launch.candidates.iter().filter(|it| it.capacity_type == keys::SPOT).map(|it| &it.instance_type);
    let starts_with_spot = launch.candidates.first().is_some_and(|first| first.capacity_type == keys::SPOT);
    let offers_enough = |(key, least): (&Name, &u32)| {
        let values =
            kept.iter().filter_map(|(instance_type, offering)| instance_type.node_labels(offering).remove(key));
        // The provider has no choice in a label that Tenon sets, so `minValues` does not apply to it.
        launch.labels.contains_key(key) || values.unique().count() >= *least as usize
    };
    !kept.is_empty()
        && (!swaps_spot || !starts_with_spot || spot_types.unique().count() >= SPOT_TYPES)
        && (launch.lacks_variety && input.snapshot.policy.relaxes_min_values
            || pool.pool.template.min_values.iter().all(offers_enough))
}

pub(super) fn cost_of(candidates: &[&Candidate]) -> Price {
    candidates.iter().map(|candidate| candidate.cost()).sum()
}

/// The disruption cost of evicting these nodes' pods, where an ordinary pod counts as one.
pub(super) fn disruption_cost(candidates: &[&Candidate]) -> f64 {
    let of = |CandidatePod { pod, exit, .. }: &CandidatePod| {
        let stated = f64::from(pod.eviction.disruption_cost.or(pod.deletion_cost.users()).unwrap_or(0)) / 2f64.powi(27)
            + f64::from(pod.shape.priority) / 2f64.powi(25);
        (1.0 + stated).clamp(0.0, 10.0) * if *exit == Exit::Downtime { DOWNTIME_WEIGHT } else { 1.0 }
    };
    candidates.iter().flat_map(|candidate| candidate.reschedulable_pods()).map(of).sum()
}
