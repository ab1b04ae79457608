//! What owners say about their pods: how many replicas each controller wants, and the PodDisruptionBudgets.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use itertools::Either;

use super::{Kind, namespaced};
use crate::api::availability;
use crate::model::{CopyOnWrite, Name, Pod, PodBudget, Replicas, Shape, ShardedMap};

#[derive(Clone, Debug, Default)]
pub struct Workloads {
    /// By [`namespaced`] name.
    deployments: ShardedMap<Name, Replicas>,
    /// The controllers that own pods, by UID. Those that neither have nor want any are left out.
    pod_owners: ShardedMap<Name, PodOwner>,
    /// The UIDs of ReplicaSets, by the UID of the Deployment or other controller that rolls them out.
    revisions: CopyOnWrite<HashMap<Name, BTreeSet<Name>>>,
    /// By namespace, then by name.
    budgets: CopyOnWrite<HashMap<Name, BTreeMap<Name, PodBudget>>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodOwner {
    pub kind: Kind,
    pub replicas: Replicas,
    /// For a ReplicaSet, the UID of its controller. The StatefulSets of one operator serve different ends, so each
    /// is a workload by itself.
    pub revision_of: Option<Name>,
}

impl Workloads {
    /// The UIDs of the controllers whose pods make up one workload with those of this one.
    pub fn revisions<'a>(&'a self, owner: &'a Name) -> impl Iterator<Item = &'a Name> {
        let top = self.pod_owners.get(owner).and_then(|it| it.revision_of.as_ref());
        match top.and_then(|top| self.revisions.get(top)) {
            Some(revisions) => Either::Left(revisions.iter()),
            None => Either::Right(std::iter::once(owner)),
        }
    }

    /// What the top owner of such pods wants. `None` if Tenon does not watch its kind.
    pub fn replicas(&self, shape: &Shape) -> Option<Replicas> {
        let stated = availability::deployment_of(shape).and_then(|name| self.deployment(&shape.namespace, &name));
        stated.cloned().or_else(|| {
            let owner = &shape.owner.as_ref()?.uid;
            let wanted = self.revisions(owner).filter_map(|uid| self.pod_owners.get(uid)).map(|it| it.replicas.wanted);
            Some(Replicas { wanted: wanted.fold(0, u32::saturating_add), ..self.pod_owners.get(owner)?.replicas })
        })
    }

    pub fn deployment(&self, namespace: &str, name: &str) -> Option<&Replicas> {
        self.deployments.get(&namespaced(namespace, name))
    }

    pub fn pod_owner(&self, uid: &str) -> Option<&Replicas> {
        self.pod_owners.get(uid).map(|owner| &owner.replicas)
    }

    pub fn budgets_over(&self, pod: &Pod) -> Vec<&PodBudget> {
        let budgets = self.budgets.get(&pod.shape.namespace).into_iter().flat_map(BTreeMap::values);
        budgets.filter(|budget| budget.selector.as_ref().is_some_and(|it| it.matches(pod))).collect()
    }

    pub(super) fn keys(&self, kind: Kind) -> HashSet<Name> {
        match kind {
            Kind::Deployment => self.deployments.keys().cloned().collect(),
            Kind::PodBudget => {
                let by_namespace = self.budgets.iter();
                by_namespace.flat_map(|(namespace, all)| all.keys().map(|name| namespaced(namespace, name))).collect()
            }
            _ => self.pod_owners.iter().filter(|(_, owner)| owner.kind == kind).map(|(uid, _)| uid.clone()).collect(),
        }
    }

    /// Returns whether that changed anything, as do the next two methods.
    pub(super) fn set_deployment(&mut self, key: &Name, replicas: Option<Replicas>) -> bool {
        self.deployments.put(key, replicas)
    }

    pub(super) fn set_pod_owner(&mut self, uid: &Name, new: Option<PodOwner>) -> bool {
        if self.pod_owners.get(uid) == new.as_ref() {
            return false;
        }
        if let Some(top) = self.pod_owners.get(uid).and_then(|old| old.revision_of.as_ref())
            && self.revisions.get_mut(top).is_some_and(|revisions| revisions.remove(uid) && revisions.is_empty())
        {
            self.revisions.remove(top);
        }
        if let Some(top) = new.as_ref().and_then(|new| new.revision_of.clone()) {
            self.revisions.entry(top).or_default().insert(uid.clone());
        }
        self.pod_owners.put(uid, new)
    }

    pub(super) fn set_budget(&mut self, key: &Name, budget: Option<PodBudget>) -> bool {
        let Some((namespace, name)) = key.split_once('/') else { return false };
        let in_namespace = self.budgets.entry(namespace.into()).or_default();
        let is_change = in_namespace.get(name) != budget.as_ref();
        match budget {
            Some(budget) => in_namespace.insert(name.into(), budget),
            None => in_namespace.remove(name),
        };
        if in_namespace.is_empty() {
            self.budgets.remove(namespace);
        }
        is_change
    }
}
