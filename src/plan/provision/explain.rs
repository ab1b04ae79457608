//! Says what stopped a pod in each pool. No sentence holds a figure that changes while its cause stays, so that one
//! cause is not reported again and again.

use std::cmp::Reverse;

use fixedbitset::FixedBitSet;
use itertools::{Itertools, chain};

use super::draft::Draft;
use super::first_fit::buckets::{DomainBuckets, Places};
use super::offers::Offer;
use super::offers::candidate_node::{self, CandidateNode};
use crate::model::{NodeTerm, PodSet, PoolState, Shape, Unplaced};
use crate::plan::ledger::Charges;
use crate::rules::devices::{Allocator, Shortfall};
use crate::rules::{self, NodeFilter, Occupancy, PodData, daemons};

const OUT_OF_CAPACITY: &str = "every offering that suits it is out of capacity";

pub fn all(draft: &Draft) -> Vec<Unplaced> {
    let context = draft.context;
    let unschedulable =
        context.unschedulable.iter().map(|(pods, reason)| Unplaced { pods: (*pods).clone(), reason: reason.clone() });
    let left = draft.waiting.iter().enumerate().filter(|(_, count)| **count > 0).map(|(pending, count)| Unplaced {
        pods: PodSet { shape: context.pending[pending].pods.shape.clone(), count: *count },
        reason: reason(draft, pending),
    });
    unschedulable.chain(left).collect()
}

fn reason(draft: &Draft, pending: usize) -> String {
    let pools = &draft.context.snapshot.pools;
    if pools.is_empty() {
        return "there is no pool that can launch a node".to_owned();
    }
    let buckets = DomainBuckets::new(draft, pending, &[]);
    let in_pool = |(index, state): (usize, &PoolState)| {
        let diagnosis = PoolDiagnosis { draft, pod_data: &draft.context.pending[pending].pod_data, state, pool: index };
        let obstacle =
            diagnosis.suitable().map_or_else(|obstacle| obstacle, |offers| diagnosis.crowded_out(&offers, &buckets));
        format!("pool {}: {obstacle}", state.pool.id)
    };
    pools.iter().enumerate().sorted_by_key(|(_, it)| (Reverse(it.pool.weight), &it.pool.id)).map(in_pool).join("; ")
}

/// Finds out why one pool gives one pod no node.
struct PoolDiagnosis<'d, 'a> {
    draft: &'d Draft<'a>,
    pod_data: &'a PodData<'a>,
    state: &'d PoolState,
    pool: usize,
}

impl<'a> PoolDiagnosis<'_, 'a> {
    /// The offers that would do if there were no other pods and no limits, or the first rule that leaves none.
    fn suitable(&self) -> Result<Vec<usize>, String> {
        let (context, shape, template) = (self.draft.context, self.pod_data.shape, &self.state.pool.template);
        if self.state.pool.replicas.is_some() {
            return Err("it keeps a fixed number of nodes".to_owned());
        }
        if let Some(taint) = rules::untolerated(shape, &template.taints) {
            return Err(format!("it does not tolerate the taint {taint}"));
        }
        if !candidate_node::could_serve(template, shape) {
            let unmet = |term: &NodeTerm| {
                let mut requirements = term.labels.iter();
                let (key, wanted) =
                    requirements.find(|(key, wanted)| !candidate_node::could_have(template, key, wanted))?;
                Some(format!("{key} {wanted}"))
            };
            let unmet = shape.node_terms.iter().filter_map(unmet).unique().join(", or ");
            return Err(format!("it requires {unmet}, which the pool rules out"));
        }
        let mut offers = context.offers.all.iter().positions(|offer| offer.pool == self.pool).collect_vec();
        if offers.is_empty() {
            return Err(CandidateNode::why_none(template, &self.state.catalog));
        }

        let any_daemonsets: FixedBitSet = (0..context.offers.daemonset_lists.len()).collect();
        let admitted = |filter: NodeFilter<'a>| {
            let admitted = self.draft.filter_cache.offers(&filter, &any_daemonsets);
            move |offer: usize| admitted.contains(offer)
        };
        let matching =
            |terms: &'a [NodeTerm]| admitted(NodeFilter { affinities: vec![terms], ..NodeFilter::default() });
        narrow(&mut offers, matching(&shape.node_terms), |left| {
            format!("it requires {}", self.unmet(&shape.node_terms, left))
        })?;
        for (claim, terms) in &self.pod_data.volumes {
            narrow(&mut offers, matching(terms), |left| {
                format!("its volume claim {claim} requires {}", self.unmet(terms, left))
            })?;
        }
        for key in self.pod_data.node_filter(&[]).keys {
            let labelled = admitted(NodeFilter { keys: vec![key], ..NodeFilter::default() });
            narrow(&mut offers, labelled, |_| format!("its nodes would lack the topology key {key}"))?;
        }
        let barring = |offer: usize| rules::untolerated(shape, &self.offer(offer).node.offering.taints);
        narrow(
            &mut offers,
            |offer| barring(offer).is_none(),
            |left| {
                let taints = left.iter().filter_map(|offer| barring(*offer)).unique().join(" or ");
                format!(
                    "it does not tolerate the taint {taints}, which the provider puts on the nodes that would suit it"
                )
            },
        )?;
        let compatible = self.draft.filter_cache.compatible_daemonsets(shape);
        narrow(&mut offers, |offer| compatible.contains(self.offer(offer).daemonsets), |left| self.clashes(left[0]))?;
        narrow(&mut offers, |offer| self.device_shortfall(offer).is_none(), |left| self.lack_of_devices(left))?;
        narrow(
            &mut offers,
            |offer| self.pod_data.size.fits_in(&self.offer(offer).room),
            |left| self.lack_of_room(left),
        )?;
        narrow(&mut offers, |offer| self.offer(offer).available, |left| self.shortage(left))?;
        Ok(offers)
    }

    /// Why the pod cannot have any of the offers that suit it, given the other pods and the limits.
    fn crowded_out(&self, suitable: &[usize], buckets: &DomainBuckets<'a>) -> String {
        let Draft { topology_counts, ledger, context, .. } = self.draft;
        let global_minimums = topology_counts.global_minimums(&buckets.pod_filter, &buckets.launchable_domains);
        let unmet_affinity = topology_counts.unmet_hostname_affinity(&buckets.pod_filter, &Occupancy::default());
        let (mut limit, mut constraint, mut unmet_min_values) = (None, None, None);
        for bucket in &buckets.buckets {
            let (Places::NewNodes { .. }, resolved) = (&bucket.places, &bucket.resolved) else { continue };
            let Some(offer) = suitable.iter().find(|offer| resolved.places.contains(**offer)) else { continue };
            unmet_min_values = unmet_min_values.or(context.offers.unmet_min_values(
                *offer,
                resolved.places.ones(),
                &self.pod_data.size,
            ));
            match topology_counts
                .violated_constraint(&buckets.pod_filter, &bucket.domains, &global_minimums)
                .or(unmet_affinity)
            {
                Some(violated) => constraint = constraint.or(Some(violated)),
                None => limit = limit.or(ledger.overdrawn(&self.offer(*offer).charges, &Charges::new())),
            }
        }
        match (limit, unmet_min_values, constraint) {
            (Some(account), ..) => format!("a node for it would exceed {}", context.offers.limits[account]),
            (_, Some((key, least)), _) => {
                format!("the offerings that suit it have fewer than {least} values of {key} (minValues)")
            }
            (.., Some(constraint)) => format!("no node that could be launched satisfies {constraint}"),
            _ => "its nodes do not run the DaemonSet that the pod has affinity to".to_owned(),
        }
    }

    fn unmet(&self, terms: &[NodeTerm], offers: &[usize]) -> String {
        let nodes = offers.iter().map(|offer| self.offer(*offer).node).collect_vec();
        let unmet = |term: &NodeTerm| match (candidate_node::first_unmet(&term.labels, nodes.clone()), &term.name) {
            (Some((key, wanted)), _) => Some(format!("{key} {wanted}")),
            (None, name) => Some(format!("the node name {}", name.as_ref()?)),
        };
        let unmet = terms.iter().filter_map(unmet).unique().join(", or ");
        format!("{unmet}, which no node that the provider can launch here has")
    }

    fn clashes(&self, offer: usize) -> String {
        let context = self.draft.context;
        let clash = |daemon: &&Shape| {
            let clash = daemons::clash(self.pod_data.shape, daemon, &context.snapshot.namespaces)?;
            let name = daemon.owner.as_ref().map_or("", |owner| &owner.name);
            Some(format!("{clash} clashes with DaemonSet {}/{name}", daemon.namespace))
        };
        context.offers.daemonset_lists[self.offer(offer).daemonsets].iter().filter_map(clash).sorted().join(" and ")
    }

    fn device_shortfall(&self, offer: usize) -> Option<Shortfall> {
        Allocator::new(&self.offer(offer).node.instance_type.devices, &[]).allocate(&self.pod_data.device_claims).err()
    }

    fn lack_of_devices(&self, offers: &[usize]) -> String {
        let listed = offers.iter().flat_map(|offer| &self.offer(*offer).node.instance_type.devices);
        let devices = chain(listed.map(|it| &it.device), &self.draft.context.snapshot.dynamic_resources.unmodelled);
        let requests = || self.pod_data.device_claims.iter().flat_map(|claim| claim.requests());
        let wanted =
            devices.filter(|it| it.unmodelled.is_some() && requests().any(|ours| ours.selects(it) == Ok(true)));
        match wanted.filter_map(|device| device.unmodelled).min() {
            Some(feature) => format!("it asks for {feature}, which Tenon does not model"),
            None => offers.iter().filter_map(|offer| self.device_shortfall(*offer)).max().iter().join(""),
        }
    }

    fn lack_of_room(&self, offers: &[usize]) -> String {
        let (size, dimensions) = (&self.pod_data.size, self.draft.context.dimensions);
        let most = offers.iter().fold(size.zeroed(), |most, offer| most.upper(&self.offer(*offer).room));
        let wanted = |dimension: usize| dimensions.describe(dimension, size[dimension]);
        let subject = "no instance type that the provider can launch here has";
        match (0..size.len()).find(|dimension| size[*dimension] > most[*dimension]) {
            Some(short) if most[short] == 0 => format!("{subject} room for {}", wanted(short)),
            Some(short) => {
                let most = dimensions.describe(short, most[short]);
                format!("{subject} room for {} (the most, after DaemonSets, is {most})", wanted(short))
            }
            None => {
                let scarce =
                    |dimension: &usize| offers.iter().any(|it| size[*dimension] > self.offer(*it).room[*dimension]);
                format!("{subject} room for {} together", (0..size.len()).filter(scarce).map(wanted).join(" and "))
            }
        }
    }

    /// Says that the offers are out of capacity, with the provider's words about the cheapest that it refused.
    fn shortage(&self, offers: &[usize]) -> String {
        let exhausted = &self.draft.context.snapshot.exhausted;
        match offers.iter().find_map(|offer| exhausted.get(&self.offer(*offer).node.id())) {
            Some(cause) => format!("{OUT_OF_CAPACITY} ({cause})"),
            None => OUT_OF_CAPACITY.to_owned(),
        }
    }

    fn offer(&self, offer: usize) -> &'a Offer<'a> {
        &self.draft.context.offers[offer]
    }
}

/// Keeps the offers that pass, or fails with what `obstacle` says of them if none does.
fn narrow(
    offers: &mut Vec<usize>,
    passes: impl Fn(usize) -> bool,
    obstacle: impl FnOnce(&[usize]) -> String,
) -> Result<(), String> {
    if !offers.iter().any(|offer| passes(*offer)) {
        return Err(obstacle(offers));
    }
    offers.retain(|offer| passes(*offer));
    Ok(())
}
