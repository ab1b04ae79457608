//! How many replicas each Deployment, ReplicaSet, StatefulSet and ReplicationController wants.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use itertools::Either;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::ReplicationController;
use kube::api::ApiResource;
use kube::{Api, Client, ResourceExt};

use super::mirror::put;
use super::storage::namespaced;
use super::watch::{Mirror, Watch};
use super::{Cluster, State};
use crate::api::replicas::ReplicasObject;
use crate::api::{Error, availability};
use crate::model::{CopyOnWrite, Name, Pod, Replicas, Shape};

#[derive(Clone, Debug, Default)]
pub(super) struct Controllers {
    /// By [`namespaced`] name.
    pub deployments: CopyOnWrite<HashMap<Name, Replicas>>,
    /// The controllers that own pods, by UID. Those that neither have nor want any are left out.
    pod_owners: CopyOnWrite<HashMap<Name, PodOwner>>,
    /// The UIDs of ReplicaSets, by the UID of the Deployment or other controller that rolls them out.
    revisions: CopyOnWrite<HashMap<Name, BTreeSet<Name>>>,
    /// The kinds of pod owner that Tenon's role does not let it list.
    forbidden: BTreeSet<Kind>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct PodOwner {
    pub kind: Kind,
    pub replicas: Replicas,
    /// For a ReplicaSet, the UID of its controller. The StatefulSets of one operator serve different ends, so each
    /// is a workload by itself.
    pub revision_of: Option<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    ReplicaSet,
    StatefulSet,
    ReplicationController,
}

impl Controllers {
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
        let deployment = availability::deployment_of(shape);
        let stated = deployment.and_then(|name| self.deployments.get(&namespaced(&shape.namespace, &name)));
        stated.cloned().or_else(|| {
            let owner = &shape.owner.as_ref()?.uid;
            let wanted = self.revisions(owner).filter_map(|uid| self.pod_owners.get(uid)).map(|it| it.replicas.wanted);
            Some(Replicas { wanted: wanted.fold(0, u32::saturating_add), ..self.pod_owners.get(owner)?.replicas })
        })
    }

    /// Whether the ReplicaSet that this pod was taken out of still wants a pod. Where Tenon may not list ReplicaSets,
    /// the pod's Deployment answers: its pods are named `<deployment>-<hash>-<suffix>`, cut to a length that only very
    /// long names reach.
    pub fn wants_successor(&self, pod: &Pod, replica_set: &str) -> bool {
        if !self.forbidden.contains(&Kind::ReplicaSet) {
            return self.pod_owners.get(replica_set).is_some_and(|it| it.replicas.wanted > 0);
        }
        let deployment = pod.name.rsplitn(3, '-').last().map(|name| namespaced(&pod.shape.namespace, name));
        deployment.and_then(|key| self.deployments.get(&key)).is_some_and(|it| it.wanted > 0)
    }

    /// Returns whether that changed anything.
    pub fn set_pod_owner(&mut self, uid: &Name, new: Option<PodOwner>) -> bool {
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
        put(&mut self.pod_owners, uid, new)
    }
}

pub(super) fn watch(state: &Arc<State>, client: &Client) -> Vec<BoxFuture<'static, ()>> {
    let all = |resource: &ApiResource| Api::all_with(client.clone(), resource);
    let pod_owners = [
        (Kind::ReplicaSet, ApiResource::erase::<ReplicaSet>(&())),
        (Kind::StatefulSet, ApiResource::erase::<StatefulSet>(&())),
        (Kind::ReplicationController, ApiResource::erase::<ReplicationController>(&())),
    ];
    let pod_owners =
        pod_owners.map(|(kind, it)| Watch::new(state, &it.plural, all(&it), PodOwners(kind)).run().boxed());
    let deployments = Watch::new(state, "deployments", all(&ApiResource::erase::<Deployment>(&())), Deployments);
    pod_owners.into_iter().chain([deployments.run().boxed()]).collect()
}

struct Deployments;

impl Mirror for Deployments {
    type Object = ReplicasObject;
    type Summary = Replicas;

    fn read(&self, deployment: &ReplicasObject) -> Result<Replicas, Error> {
        Ok(deployment.to_model())
    }

    fn store(&self, cluster: &mut Cluster, key: &Name, replicas: Option<Replicas>) {
        cluster.fleet_revision += u64::from(put(&mut cluster.controllers.deployments, key, replicas));
    }

    fn stored_keys(&self, cluster: &Cluster) -> HashSet<Name> {
        cluster.controllers.deployments.keys().cloned().collect()
    }
}

struct PodOwners(Kind);

impl Mirror for PodOwners {
    type Object = ReplicasObject;
    type Summary = Option<PodOwner>;

    /// Without them, a drain counts against the pods that it has seen.
    const IS_OPTIONAL: bool = true;

    fn key(&self, owner: &ReplicasObject) -> Name {
        owner.uid().unwrap_or_default().into()
    }

    fn read(&self, owner: &ReplicasObject) -> Result<Option<PodOwner>, Error> {
        let revision_of = owner.controller().filter(|_| self.0 == Kind::ReplicaSet);
        Ok((!owner.is_empty()).then(|| PodOwner { kind: self.0, replicas: owner.to_model(), revision_of }))
    }

    fn store(&self, cluster: &mut Cluster, uid: &Name, owner: Option<Option<PodOwner>>) {
        cluster.fleet_revision += u64::from(cluster.controllers.set_pod_owner(uid, owner.flatten()));
    }

    fn stored_keys(&self, cluster: &Cluster) -> HashSet<Name> {
        let own = cluster.controllers.pod_owners.iter().filter(|(_, owner)| owner.kind == self.0);
        own.map(|(uid, _)| uid.clone()).collect()
    }

    fn set_listed(&self, cluster: &mut Cluster, is_listed: bool) {
        let forbidden = &mut cluster.controllers.forbidden;
        if is_listed {
            forbidden.remove(&self.0)
        } else {
            forbidden.insert(self.0)
        };
    }
}
