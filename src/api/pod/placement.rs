//! A pod's node selector, affinity and spread, in the model's terms.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{NodeAffinity, PodAffinityTerm, TopologySpreadConstraint, WeightedPodAffinityTerm};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::PodSpec;
use crate::api::{Error, Within, each, ensure, selector};
use crate::model::{
    AffinityTerm, Name, NodeTerm, PodSelector, Requirement, Requirements, Role, Spec, Spread, Weighted, keys,
};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
/// Each term of the required node affinity gets a copy of the node selector, so their sizes multiply.
const MAX_SELECTOR_COPIES: usize = 50_000;

impl PodSpec {
    /// Fills in the rules of a `spec` that has its namespace, role and labels.
    pub(super) fn add_placement(&self, spec: &mut Spec) -> Result<(), Error> {
        let affinity = self.affinity.as_deref();
        if let Some(nodes) = affinity.and_then(|affinity| affinity.node_affinity.as_ref()) {
            add_node_affinity(nodes, spec).within("affinity.nodeAffinity")?;
        }
        self.add_node_selector(spec)?;
        if let Some(pods) = affinity.and_then(|affinity| affinity.pod_affinity.as_ref()) {
            let required = &pods.required_during_scheduling_ignored_during_execution;
            let preferred = &pods.preferred_during_scheduling_ignored_during_execution;
            (spec.affinity, spec.preferred_affinity) =
                pod_terms(required, preferred, spec).within("affinity.podAffinity")?;
        }
        if let Some(pods) = affinity.and_then(|affinity| affinity.pod_anti_affinity.as_ref()) {
            let required = &pods.required_during_scheduling_ignored_during_execution;
            let preferred = &pods.preferred_during_scheduling_ignored_during_execution;
            (spec.anti_affinity, spec.preferred_anti_affinity) =
                pod_terms(required, preferred, spec).within("affinity.podAntiAffinity")?;
        }
        spec.spread = each(&self.topology_spread_constraints, |constraint| spread(constraint, spec))
            .within("topologySpreadConstraints")?;
        Ok(())
    }

    /// The node that the DaemonSet controller has tied the pod to.
    pub(super) fn only_node(&self) -> Option<Name> {
        let nodes = self.affinity.as_ref()?.node_affinity.as_ref()?;
        let term = nodes.required_during_scheduling_ignored_during_execution.as_ref()?.node_selector_terms.first()?;
        let by_name = term.match_fields.iter().flatten().find(|it| it.key == "metadata.name" && it.operator == "In")?;
        by_name.values.as_ref()?.first().map(Name::from)
    }

    fn add_node_selector(&self, spec: &mut Spec) -> Result<(), Error> {
        let pairs = self.node_selector.iter().flatten();
        ensure(
            pairs.clone().count().saturating_mul(spec.node_terms.len().max(1)) <= MAX_SELECTOR_COPIES,
            "nodeSelector",
            format_args!("its labels times the terms of the node affinity are over the limit of {MAX_SELECTOR_COPIES}"),
        )?;
        let selected: Requirements =
            pairs.map(|(key, value)| (keys::canonical(key), Requirement::one_of([value]))).collect();
        if spec.node_terms.is_empty() && !selected.is_empty() {
            spec.node_terms.push(NodeTerm::default());
        }
        for term in &mut spec.node_terms {
            term.labels = term.labels.and(&selected);
        }
        Ok(())
    }
}

fn add_node_affinity(affinity: &NodeAffinity, spec: &mut Spec) -> Result<(), Error> {
    // The DaemonSet controller replaces this with the name of one node, which would make a shape for every node.
    let required = affinity.required_during_scheduling_ignored_during_execution.as_ref();
    if let Some(required) = required.filter(|_| spec.role != Role::Daemon) {
        spec.node_terms = selector::node_selector(required).within(REQUIRED)?;
    }
    let preferred = each(&affinity.preferred_during_scheduling_ignored_during_execution, |preferred| {
        let term = selector::node_term(&preferred.preference).within("preference")?;
        Ok(term.map(|term| Weighted { weight: preferred.weight, term }))
    });
    spec.preferred_nodes = preferred.within(PREFERRED)?.into_iter().flatten().collect();
    Ok(())
}

fn pod_terms(
    required: &Option<Vec<PodAffinityTerm>>,
    preferred: &Option<Vec<WeightedPodAffinityTerm>>,
    pod: &Spec,
) -> Result<(Vec<AffinityTerm>, Vec<Weighted<AffinityTerm>>), Error> {
    let preferred = each(preferred, |preferred| {
        let term = pod_term(&preferred.pod_affinity_term, pod).within("podAffinityTerm")?;
        Ok(Weighted { weight: preferred.weight, term })
    });
    Ok((each(required, |term| pod_term(term, pod)).within(REQUIRED)?, preferred.within(PREFERRED)?))
}

fn pod_term(term: &PodAffinityTerm, pod: &Spec) -> Result<AffinityTerm, Error> {
    let namespace_selector = term.namespace_selector.as_ref().map(selector::label_selector).transpose();
    let namespace_selector = namespace_selector.within("namespaceSelector")?;
    let mut namespaces: BTreeSet<_> = term.namespaces.iter().flatten().map(Name::from).collect();
    if namespaces.is_empty() && namespace_selector.is_none() {
        namespaces.insert(pod.namespace.clone());
    }
    Ok(AffinityTerm {
        topology_key: keys::canonical(&term.topology_key).into(),
        selector: pod_selector(&term.label_selector, &term.match_label_keys, &term.mismatch_label_keys, pod)?,
        namespaces,
        namespace_selector,
    })
}

pub(in crate::api) fn spread(constraint: &TopologySpreadConstraint, pod: &Spec) -> Result<Spread, Error> {
    let positive = |field, number: i32| {
        u32::try_from(number).ok().filter(|number| *number > 0).ok_or_else(|| Error::new(field, "must be at least 1"))
    };
    Ok(Spread {
        topology_key: keys::canonical(&constraint.topology_key).into(),
        max_skew: positive("maxSkew", constraint.max_skew)?,
        min_domains: positive("minDomains", constraint.min_domains.unwrap_or(1))?,
        required: constraint.when_unsatisfiable != "ScheduleAnyway",
        selector: pod_selector(&constraint.label_selector, &constraint.match_label_keys, &None, pod)?,
        honors_node_affinity: constraint.node_affinity_policy.as_deref() != Some("Ignore"),
        honors_taints: constraint.node_taints_policy.as_deref() == Some("Honor"),
    })
}

fn pod_selector(
    labels: &Option<LabelSelector>,
    same: &Option<Vec<String>>,
    different: &Option<Vec<String>>,
    pod: &Spec,
) -> Result<PodSelector, Error> {
    let Some(labels) = labels else { return Ok(None) };
    let stated = selector::label_selector(labels).within("labelSelector")?;
    // The API server merges these keys into the selector when it stores a pod, and its result stands.
    let own_value = |key: &str| pod.labels.get(key).filter(|_| stated.get(key).is_none()).cloned();
    let same = same.iter().flatten().filter_map(|key| Some((key, Requirement::one_of([own_value(key)?]))));
    let different = different.iter().flatten().filter_map(|key| Some((key, Requirement::none_of([own_value(key)?]))));
    Ok(Some(stated.and(&same.chain(different).collect())))
}
