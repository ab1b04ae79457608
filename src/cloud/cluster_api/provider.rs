//! The [`Provider`] itself.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::join_all;
use itertools::Itertools;
use jiff::Timestamp;
use kube::{Client, ResourceExt};
use tracing::warn;

use super::blueprint::Blueprint;
use super::deployment::{self, MachineDeployment, Template};
use super::machine::{self, Machine};
use super::management::{self, Cluster, Management};
use super::timeouts::Timeouts;
use super::watch::WatchedMachines;
use super::{Config, catalog, checks, keys};
use crate::api::cluster_api as node_class;
use crate::api::report::Check;
use crate::cloud::cache::Cache;
use crate::cloud::node_classes::NodeClasses;
use crate::cloud::{Error, LaunchRequest, Provider};
use crate::model::{Catalog, ClassRef, Instance, InstanceType, Labels, OfferingId, Requirements, Settings};

const CLUSTER_LIFETIME: Duration = Duration::from_secs(1);

pub struct ClusterApiProvider {
    config: Config,
    management: Management,
    /// For the cluster that Tenon scales.
    kube: Client,
    /// Each class is a selector of MachineDeployments.
    classes: NodeClasses<Requirements>,
    watched: WatchedMachines,
    timeouts: Timeouts,
    recent_cluster: Cache<(), Cluster>,
}

impl ClusterApiProvider {
    /// Makes no call. The two clients may be for the same cluster.
    pub fn new(config: Config, management: Client, kube: Client) -> Self {
        Self {
            management: Management::new(management, &config),
            classes: NodeClasses::new(kube.clone(), node_class::resource(), node_class::read),
            watched: WatchedMachines::default(),
            timeouts: Timeouts::default(),
            recent_cluster: Cache::new(CLUSTER_LIFETIME),
            config,
            kube,
        }
    }

    /// The MachineDeployments that these settings select.
    async fn deployments(&self, settings: &Settings) -> Result<Vec<MachineDeployment>, Error> {
        if settings.kubelet.is_some() || settings.provider.is_some() {
            let why = "Cluster API takes a node's settings from its templates, so the pool can have none of its own";
            return Err(Error::Refused(why.into()));
        }
        let selector = match &settings.class {
            Some(ClassRef { name, .. }) => {
                let missing = || Error::Refused(format!("{} {name} does not exist", node_class::KIND));
                self.classes.find(name).await?.ok_or_else(missing)?
            }
            None => Requirements::default(),
        };
        let mut deployments = self.management.deployments().await?;
        deployments
            .retain(|it| selector.matches(&Labels::from_iter(it.labels().iter().map(|(a, b)| (a.into(), b.into())))));
        Ok(deployments)
    }

    /// An error and not "gone" for a Machine that is someone else's: a claim, which anyone may write, can name any.
    fn own(&self, machine: &Machine) -> Result<Instance, Error> {
        let foreign =
            || format!("Machine {} was not made for a claim of cluster {:?}", machine.name_any(), self.config.cluster);
        machine::to_instance(machine, &self.config, Timestamp::now()).ok_or_else(|| Error::Refused(foreign()))
    }

    /// `None` proves that the Machine is gone. `clusterctl move` also takes Machines away, but pauses their Cluster first.
    async fn read(&self, id: &str) -> Result<Option<Machine>, Error> {
        if !machine::is_name(id) {
            return Err(Error::Refused(format!("{id:?} is not the name of one of Tenon's Machines")));
        }
        let machine = self.management.machine(id).await?;
        unless_paused(&self.management.cluster().await?)?;
        Ok(machine)
    }

    async fn blueprint(
        &self,
        request: &LaunchRequest,
        id: &OfferingId,
        deployments: &[MachineDeployment],
    ) -> Result<Blueprint, Error> {
        let no_capacity = |why: &str| Error::InsufficientCapacity(format!("the MachineDeployment for {id} {why}"));
        let deployment = deployments.iter().find(|it| it.metadata.name.as_deref() == id.reservation.as_deref());
        let (template, it) = usable(&self.management, deployment.ok_or_else(|| no_capacity("is gone"))?).await?;
        match it.offerings.iter().find(|offering| it.offering_id(offering) == *id) {
            None => Err(no_capacity("has been edited")),
            Some(offering) if offering.count == Some(0) => Err(no_capacity("is at its maximum size")),
            Some(offering) => Ok(Blueprint::new(&self.config, request, &template, (&it, offering))),
        }
    }

    /// The first candidate whose objects the management cluster would accept. Asking first leaves nothing half made.
    async fn choose(&self, request: &LaunchRequest) -> Result<Blueprint, Error> {
        let (deployments, mut errors) = (self.deployments(&request.settings).await?, Vec::new());
        for id in &request.candidates {
            let checked = async {
                let blueprint = self.blueprint(request, id, &deployments).await?;
                try_out(&self.management, &blueprint).await.map(|()| blueprint)
            };
            match checked.await {
                Err(error) if !error.is_passing() => errors.push(error),
                outcome => return outcome,
            }
        }
        let error = errors.into_iter().find_or_first(|error| matches!(error, Error::Refused(_)));
        Err(error.unwrap_or_else(|| Error::Refused("the launch has no candidate".into())))
    }
}

fn unless_paused(cluster: &Cluster) -> Result<(), Error> {
    management::pause(cluster).map_or(Ok(()), |why| Err(Error::Busy(why)))
}

/// A refusal says what is wrong with the MachineDeployment.
pub(super) async fn usable(
    management: &Management,
    deployment: &MachineDeployment,
) -> Result<(Template, InstanceType), Error> {
    let refusal = |why: String| Error::Refused(format!("MachineDeployment {}: {why}", deployment.name_any()));
    let template = management.template(deployment).await.map_err(|error| match error {
        Error::Refused(why) => refusal(why),
        error => error,
    })?;
    let instance_type = catalog::instance_type(&template).map_err(|error| refusal(format!("{error:#}")))?;
    Ok((template, instance_type))
}

pub(super) async fn try_out(management: &Management, blueprint: &Blueprint) -> Result<(), Error> {
    for new in blueprint.objects() {
        if !management.create(new, true).await? {
            return Err(Error::Busy(format!("an earlier {} {} is still there", new.kind.kind, new.object.name_any())));
        }
    }
    Ok(())
}

#[async_trait]
impl Provider for ClusterApiProvider {
    fn serves(&self, class: &ClassRef) -> bool {
        node_class::serves(class)
    }

    async fn catalog(&self, settings: &Settings) -> Result<Catalog, Error> {
        let (cluster, deployments) = (self.management.cluster().await?, self.deployments(settings).await?);
        let (mut types, mut refusals) = (Vec::new(), Vec::new());
        for (deployment, found) in
            deployments.iter().zip(join_all(deployments.iter().map(|it| usable(&self.management, it))).await)
        {
            types.push(match found {
                Ok((_, instance_type)) => instance_type,
                // The type stays, with no offering, because the nodes of a type that has gone would be replaced.
                Err(Error::Refused(why)) => {
                    refusals.push(why);
                    InstanceType { name: catalog::type_name(deployment), ..InstanceType::default() }
                }
                Err(error) => return Err(error),
            });
        }
        let paused = management::pause(&cluster).map(Into::into);
        if refusals.len() == deployments.len() && paused.is_none() {
            let why = if refusals.is_empty() { checks::no_template() } else { refusals.join("; ") };
            return Err(Error::Refused(why));
        }
        refusals.iter().for_each(|why| warn!("{why}"));
        self.timeouts.pass_over(&mut types, Timestamp::now());
        let class_revision = Some(deployments.iter().map(|it| it.spec.revision()).join(",").into());
        Ok(Catalog { types: catalog::merge(types), class_revision, paused, most_instances: None })
    }

    /// The Machine comes first and owns the rest, so whatever a crash leaves is found by the token, and goes with it.
    async fn launch(&self, request: &LaunchRequest) -> Result<Instance, Error> {
        let name = machine::name_for(request);
        let (machine, blueprint) = match self.read(&name).await? {
            Some(machine) => {
                let instance = self.own(&machine)?;
                if instance.provider_id.is_some() || !instance.state.is_viable() {
                    return Ok(instance);
                }
                let deployments = self.management.deployments().await?;
                (machine, self.blueprint(request, &instance.offering, &deployments).await?)
            }
            None => {
                let (cluster, blueprint) = (self.management.cluster().await?, self.choose(request).await?);
                if cluster.metadata.deletion_timestamp.is_some() {
                    return Err(Error::Refused(format!("Cluster {} is being deleted", cluster.name_any())));
                }
                self.management
                    .create(&blueprint.machine.clone().controlled_by("Cluster", &cluster.metadata), false)
                    .await?;
                let vanished = || Error::Unavailable(format!("Machine {name} was deleted at once"));
                (self.management.machine(&name).await?.ok_or_else(vanished)?, blueprint)
            }
        };
        for clone in blueprint.clones {
            self.management.create(&clone.controlled_by("Machine", &machine.metadata), false).await?;
        }
        self.own(&machine)
    }

    async fn list(&self) -> Result<Vec<Instance>, Error> {
        let machines = match self.watched.all() {
            Some(machines) => machines,
            None => self.management.machines(&self.management.selector()).await?.into_iter().map(Arc::new).collect(),
        };
        unless_paused(&self.management.cluster().await?)?;
        let (deployments, now) = (self.management.deployments().await?, Timestamp::now());
        let instance = |machine: &Arc<Machine>| {
            let deployment =
                deployments.iter().find(|it| it.metadata.name.as_ref() == machine.labels().get(keys::DEPLOYMENT));
            let drifted = deployment.and_then(|it| deployment::drift(it, machine, now)).map(String::from);
            Some(Instance { drifted, ..machine::to_instance(machine, &self.config, now)? })
        };
        Ok(machines.iter().filter_map(instance).collect())
    }

    async fn get(&self, id: &str) -> Result<Option<Instance>, Error> {
        let Some(machine) = self.watched.get(&self.config.namespace, id) else {
            return self.read(id).await?.map(|machine| self.own(&machine)).transpose();
        };
        unless_paused(&*self.recent_cluster.get(&(), self.management.cluster().boxed()).await?)?;
        self.own(&machine).map(Some)
    }

    async fn delete(&self, id: &str) -> Result<(), Error> {
        let Some(machine) = self.read(id).await? else { return Ok(()) };
        self.own(&machine)?;
        if machine.annotations().contains_key(keys::PAUSED) {
            return Err(Error::Busy(format!("Machine {id} is paused")));
        }
        let is_timeout = machine.metadata.deletion_timestamp.is_none()
            && machine::is_overdue(&machine, &self.config, Timestamp::now());
        if let Some(deployment) = machine.labels().get(keys::DEPLOYMENT).filter(|_| is_timeout) {
            self.timeouts.note(deployment, self.config.provision_timeout, Timestamp::now());
        }
        self.management.delete(&machine).await
    }

    async fn dry_run(&self, request: &LaunchRequest) -> Result<Vec<String>, Error> {
        self.choose(request).await?;
        checks::ensure_rights(&self.management, &self.config, true).await.map(|()| Vec::new())
    }

    async fn checks(&self, acts: bool) -> Vec<Check> {
        checks::run(&self.management, &self.kube, &self.config, acts).await
    }

    async fn news(&self) {
        self.watched.trouble.notified().await;
    }

    async fn lead(&self) {
        let (api, selector) = (self.management.api(&management::kind("Machine")), self.management.selector());
        let is_in_trouble = |machine: &Machine| self.own(machine).is_ok_and(|it| !it.state.is_viable());
        tokio::join!(self.watched.follow(api, &selector, is_in_trouble), self.classes.keep_statuses());
    }
}
