//! What the fleets of one launch ask for: their choices, their launch templates and their tags.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Context;

use super::AwsProvider;
use super::resolve::Resolved;
use crate::api::ec2::{Class, Reservation};
use crate::cloud::aws::catalog::{Range, Sizing};
use crate::cloud::aws::fleet::{self, Choice, MOST_TEMPLATES, Market, Request, Shortages};
use crate::cloud::aws::instances::{self, Tags};
use crate::cloud::aws::machine_type::MachineType;
use crate::cloud::aws::template::{self, Placement, ReservationUse, Template};
use crate::cloud::aws::user_data::{self, Node};
use crate::cloud::aws::{drift, images, keys as aws, reservations};
use crate::cloud::{Error, LaunchRequest};
use crate::model::{OfferingId, keys};

pub(super) struct Order<'a> {
    request: &'a LaunchRequest,
    pub class: Class,
    pub resolved: Arc<Resolved>,
    range: Arc<Range>,
    pool_tags: Tags,
    /// Whether any class selects capacity reservations, whose counts hold only if other instances keep out of them.
    are_reservations_selected: bool,
}

/// One fleet, with the launch templates that it needs, by name.
pub(super) type Fleet = (Request, BTreeMap<String, Template>);

impl AwsProvider {
    pub(super) async fn order<'a>(&self, request: &'a LaunchRequest) -> Result<Order<'a>, Error> {
        let (class, resolved) = self.prepare(&request.settings).await?;
        let pool_tags = instances::pool_tags(&self.config.cluster, &class.tags, request);
        let are_reservations_selected = self.classes.are_reservations_selected(&request.settings).await?;
        Ok(Order { request, class, resolved, range: self.range().await?, pool_tags, are_reservations_selected })
    }
}

impl Order<'_> {
    /// Leaves out the candidates that the class can no longer launch. `None` if that leaves none.
    pub fn fleet(&self, round: &[&OfferingId], shortages: &Shortages) -> anyhow::Result<Option<Fleet>> {
        let Some(market) = round.first().and_then(|first| self.market(first)) else { return Ok(None) };
        let (mut choices, mut templates) = (Vec::new(), BTreeMap::new());
        for &offering in round {
            let open = self.resolved.open_subnets(&offering.zone, shortages, Instant::now());
            let subnet = fleet::draw_subnet(open, &self.request.token).map(|subnet| subnet.id.clone());
            let Some((subnet, machine)) = subnet.zip(self.range.types.get(&offering.instance_type)) else { continue };
            let (name, image) = match &self.class.launch_template {
                Some(name) => (name.clone(), String::new()),
                None => {
                    let Some(template) = self.template(machine, offering, market)? else { continue };
                    let (name, image) = (template.name(), template.image.clone());
                    if templates.len() == MOST_TEMPLATES && !templates.contains_key(&name) {
                        continue;
                    }
                    templates.insert(name.clone(), template);
                    (name, image)
                }
            };
            choices.push(Choice { offering: offering.clone(), subnet, template: name, image });
        }
        let (tags, context) = (self.tags(), self.class.context.clone());
        Ok((!choices.is_empty()).then(|| {
            (Request { client_token: self.request.token.to_string(), market, choices, tags, context }, templates)
        }))
    }

    fn tags(&self) -> Tags {
        let mut tags = instances::claim_tags(&self.pool_tags, self.request);
        // An EC2NodeClass is later compared by itself, without kubelet settings that a Provisioner laid over it.
        if self.request.settings.kubelet.is_none() || !tags.contains_key(aws::CLASS_TAG) {
            tags.insert(aws::CLASS_HASH_TAG.into(), drift::fingerprint(&self.class));
        }
        tags.insert(aws::OPTIONS_HASH_TAG.into(), drift::options_hash(&self.class));
        tags
    }

    /// `None` for a reservation that the class no longer selects, or that is about to end.
    fn market(&self, offering: &OfferingId) -> Option<Market> {
        let Some(id) = &offering.reservation else {
            return Some(if offering.capacity_type == keys::SPOT { Market::Spot } else { Market::OnDemand });
        };
        let is_it = |it: &&Reservation| it.id == *id && !reservations::is_expiring(it);
        self.resolved.findings.reservations.iter().find(is_it).map(reservations::market)
    }

    /// `None` if no image suits the type.
    fn template(
        &self,
        machine: &MachineType,
        offering: &OfferingId,
        market: Market,
    ) -> anyhow::Result<Option<Template>> {
        let (Self { request, class, .. }, Resolved { findings, cluster, .. }) = (self, &*self.resolved);
        let Some(image) = images::suiting(&findings.images, machine) else { return Ok(None) };
        let mut labels = request.labels.clone();
        labels.insert(keys::CAPACITY_TYPE.into(), offering.capacity_type.clone());
        let max_pods = Sizing::new(class)?.max_pods(machine);
        let taints: Vec<_> = request.all_taints().cloned().collect();
        let node = Node { cluster, class, labels: &labels, taints: &taints, max_pods };
        Ok(Some(Template {
            image: image.id.clone(),
            user_data: user_data::render(&node).context("user data")?,
            instance_profile: findings.instance_profile.clone(),
            security_groups: findings.security_groups.iter().map(|group| group.id.clone()).collect(),
            disks: template::disks(class, request.resources.get(keys::STORAGE)),
            metadata: class.metadata.clone(),
            detailed_monitoring: class.detailed_monitoring,
            public_address: class.public_address,
            ipv6: cluster.is_ipv6(),
            efa_interfaces: if request.resources.get(aws::EFA) > 0 { machine.efa_interfaces.try_into()? } else { 0 },
            ip_prefix_count: class.ip_prefix_count,
            options: class.options.clone(),
            placement: self.placement()?,
            market,
            reservation: match &offering.reservation {
                Some(id) => ReservationUse::Only(id.to_string()),
                None if self.are_reservations_selected => ReservationUse::None,
                None => ReservationUse::Open,
            },
            tags: self.pool_tags.clone(),
        }))
    }

    fn placement(&self) -> anyhow::Result<Placement> {
        let partition = self.request.labels.get(aws::PARTITION).map(|number| number.parse()).transpose();
        Ok(Placement {
            group_id: self.resolved.findings.placement_group.as_ref().map(|group| group.id.clone()),
            partition: partition.with_context(|| format!("the label {} is no number", aws::PARTITION))?,
            is_dedicated: self.class.is_dedicated,
        })
    }
}
