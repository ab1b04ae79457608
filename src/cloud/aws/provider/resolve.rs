//! From a class's selectors to the subnets, groups, images and capacity reservations that they stand for.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use futures::FutureExt;
use futures::future::try_join_all;
use itertools::Itertools;
use jiff::Timestamp;

use super::{AwsProvider, classes};
use crate::api::ec2::{
    Class, Family, Findings, Image, ImageSource, PlacementGroup, PlacementGroupSelector, Reservation,
    ReservationSelector, Subnet,
};
use crate::cloud::Error;
use crate::cloud::aws::fleet::Shortages;
use crate::cloud::aws::images::{self, Described, Drivers};
use crate::cloud::aws::user_data::{self, Cluster, Node};
use crate::model::{Labels, Settings};

pub struct Resolved {
    pub findings: Findings,
    /// Empty in the Custom family, whose user data Tenon does not write.
    pub cluster: Cluster,
    /// Nothing in here was fetched before this.
    pub at: Timestamp,
    free_addresses: HashMap<String, i32>,
}

impl Resolved {
    /// Each with its free addresses.
    pub fn open_subnets<'a>(
        &'a self,
        zone: &str,
        shortages: &Shortages,
        now: Instant,
    ) -> impl Iterator<Item = (&'a Subnet, i32)> {
        let open =
            self.findings.subnets.iter().filter(move |it| it.zone == zone && !shortages.hides_subnet(&it.id, now));
        open.filter_map(|subnet| Some((subnet, *self.free_addresses.get(&subnet.id).filter(|free| **free > 0)?)))
    }
}

impl AwsProvider {
    /// The class with the pool's and the operator's settings laid over its own, and what it selects.
    pub(super) async fn prepare(&self, settings: &Settings) -> Result<(Class, Arc<Resolved>), Error> {
        let (name, class) = self.classes.of(settings).await?;
        let placed = |error: Error| match error {
            Error::Refused(why) => Error::Refused(format!("{name}: {why}")),
            other => other,
        };
        let mut class = class.map_err(placed)?;
        let resolved = self.resolve(&class).await.map_err(placed)?;
        class.kubelet.extend(settings.kubelet.as_ref().and_then(|it| it.as_object()).cloned().unwrap_or_default());
        class.reserved_enis = self.config.reserved_enis;
        // Tenon cannot say what tenancy a launch template of the user's gives.
        class.is_dedicated = settings.is_dedicated && class.launch_template.is_none();
        classes::check_is_supported(&mut class).map_err(placed)?;
        Ok((class, resolved))
    }

    pub(super) async fn resolve(&self, class: &Class) -> Result<Arc<Resolved>, Error> {
        self.resolved.get(class, self.look_up(class).boxed()).await
    }

    async fn look_up(&self, class: &Class) -> Result<Resolved, Error> {
        let at = Timestamp::now();
        let subnets = try_join_all(class.subnets.iter().map(|filters| self.sdk.subnets(filters))).await?.concat();
        let free_addresses = subnets.iter().map(|(subnet, free)| (subnet.id.clone(), *free)).collect();
        let subnets = subnets.into_iter().map(|(subnet, _)| subnet).sorted_by(|a, b| a.id.cmp(&b.id)).dedup();
        let mut findings = Findings { subnets: some("subnet", subnets.collect())?, ..Findings::default() };
        let cluster = match class.family {
            Family::Custom => Cluster::default(),
            _ => {
                Cluster { dns_service: self.cluster.dns_service().await, ..Cluster::clone(&*self.cluster.get().await?) }
            }
        };
        if class.launch_template.is_none() {
            let groups = try_join_all(class.security_groups.iter().map(|it| self.sdk.security_groups(it))).await?;
            let groups = groups.concat().into_iter().sorted_by(|a, b| a.id.cmp(&b.id)).dedup();
            findings.security_groups = some("security group", groups.collect())?;
            findings.images = some("image", self.images(class).boxed().await?)?;
            let trial = Node { cluster: &cluster, class, labels: &Labels::new(), taints: &[], max_pods: 1 };
            user_data::render(&trial).map_err(|error| Error::Refused(format!("user data: {error:#}")))?;
            findings.instance_profile = Some(self.profiles.of(class).boxed().await?);
            findings.reservations = self.reservations(&class.reservations).boxed().await?;
            if let Some(selector) = &class.options.placement_group {
                findings.placement_group = Some(self.placement_group(selector).boxed().await?);
            }
        }
        Ok(Resolved { findings, cluster, at, free_addresses })
    }

    async fn images(&self, class: &Class) -> Result<Vec<Image>, Error> {
        let mut found = Vec::new();
        for source in &class.images {
            found.extend(match source {
                ImageSource::Alias { family, version } => {
                    let parameters =
                        images::parameters(*family, version.as_deref(), &self.cluster.get().await?.version);
                    self.images_in(&parameters).await?
                }
                ImageSource::Parameter(name) => self.images_in(&[(name.clone(), Drivers::Unknown)]).await?,
                ImageSource::Search { filters, owners } => {
                    self.sdk.images(filters, owners).await?.into_iter().map(|it| (it, Drivers::Unknown)).collect()
                }
            });
        }
        Ok(images::choose(found, class.image_tags_constrain))
    }

    async fn images_in(&self, parameters: &[(String, Drivers)]) -> Result<Vec<(Described, Drivers)>, Error> {
        let mut named = Vec::new();
        for (name, drivers) in parameters {
            named.extend(self.sdk.parameter(name).boxed().await?.map(|id| (id, *drivers)));
        }
        if named.is_empty() {
            let name = parameters.first().map_or("", |(name, _)| name);
            return Err(Error::Refused(format!("no image is published: SSM has no parameter {name}")));
        }
        let ids = named.iter().map(|(id, _)| id.clone()).unique().collect_vec();
        // A value is not quoted: the parameter may be the wrong one, and hold anything.
        if !ids.iter().all(|id| id.strip_prefix("ami-").is_some_and(|id| id.chars().all(char::is_alphanumeric))) {
            return Err(Error::Refused("an SSM parameter holds something other than an image's ID".into()));
        }
        let described = self.sdk.images(&vec![("image-id".into(), ids)], &[]).boxed().await?;
        // Going on without one would make all of its nodes drift.
        let describe = |(id, drivers): (String, Drivers)| match described.iter().find(|image| image.id == id) {
            Some(image) => Ok((image.clone(), drivers)),
            None => Err(Error::Unavailable(format!("SSM names the image {id}, which EC2 does not show"))),
        };
        named.into_iter().map(describe).collect()
    }

    async fn reservations(&self, selectors: &[ReservationSelector]) -> Result<Vec<Reservation>, Error> {
        let listed = try_join_all(selectors.iter().map(|selector| self.sdk.reservations(selector))).await?.concat();
        let listed = listed.into_iter().sorted_by(|a, b| a.reservation.id.cmp(&b.reservation.id));
        let listed = listed.unique_by(|it| it.reservation.id.clone()).collect_vec();
        if listed.is_empty() {
            return Ok(Vec::new());
        }
        let ids = listed.iter().map(|it| it.reservation.id.clone()).collect();
        let own = self.own_instances(Some(("capacity-reservation-id".into(), ids))).await?;
        Ok(listed.into_iter().map(|it| it.for_cluster(&own, Timestamp::now())).collect())
    }

    async fn placement_group(&self, selector: &PlacementGroupSelector) -> Result<PlacementGroup, Error> {
        let found = self.sdk.placement_group(selector).await?;
        let (mut group, name) =
            found.ok_or_else(|| Error::Refused("no placement group matches its selector".into()))?;
        if group.strategy == "cluster" {
            let states = ("instance-state-name".into(), vec!["pending".into(), "running".into()]);
            let members = self.sdk.instances(&vec![("placement-group-name".into(), vec![name]), states]).await?;
            group.zone = members.into_iter().next().map(|instance| instance.offering.zone);
        }
        Ok(group)
    }
}

fn some<T>(what: &str, found: Vec<T>) -> Result<Vec<T>, Error> {
    if found.is_empty() { Err(Error::Refused(format!("no {what} matches its selectors"))) } else { Ok(found) }
}
