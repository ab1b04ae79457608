//! Where an instance is placed, and what its network interfaces and its processor are like.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::{Error, Within, ensure};

/// An edit of any of these drifts the class's nodes. The serialized form is what is hashed for that.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Options {
    pub placement_group: Option<PlacementGroupSelector>,
    /// Empty for one plain interface.
    pub interfaces: Vec<NetworkInterface>,
    pub nested_virtualization: Option<Switch>,
    pub connection_tracking: Option<ConnectionTracking>,
}

/// A name or an ID.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct PlacementGroupSelector {
    pub name: Option<String>,
    pub id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NetworkInterface {
    pub network_card_index: i32,
    pub device_index: i32,
    pub interface_type: InterfaceType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum InterfaceType {
    Interface,
    EfaOnly,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CpuOptions {
    pub nested_virtualization: Option<Switch>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Switch {
    Enabled,
    Disabled,
}

/// How long idle connections are tracked, in seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConnectionTracking {
    pub tcp_established_timeout: Option<i32>,
    pub udp_stream_timeout: Option<i32>,
    pub udp_timeout: Option<i32>,
}

impl Options {
    pub(super) fn checked(self) -> Result<Self, Error> {
        let names_one =
            |it: &PlacementGroupSelector| it.name.iter().chain(&it.id).exactly_one().is_ok_and(|it| !it.is_empty());
        ensure(self.placement_group.iter().all(names_one), "placementGroupSelector", "give either a name or an id")?;
        self.check_interfaces().within("networkInterfaces")?;
        self.connection_tracking.iter().try_for_each(ConnectionTracking::check).within("connectionTracking")?;
        Ok(self)
    }

    pub fn efa_only_interfaces(&self) -> impl Iterator<Item = &NetworkInterface> {
        self.interfaces.iter().filter(|it| it.interface_type == InterfaceType::EfaOnly)
    }

    fn check_interfaces(&self) -> Result<(), Error> {
        let mut places = self.interfaces.iter().map(|it| (it.network_card_index, it.device_index));
        ensure(places.clone().all(|(card, device)| card >= 0 && device >= 0), "", "an index must not be negative")?;
        ensure(places.all_unique(), "", "two have the same networkCardIndex and deviceIndex")?;
        let primary =
            NetworkInterface { network_card_index: 0, device_index: 0, interface_type: InterfaceType::Interface };
        ensure(
            self.interfaces.is_empty() || self.interfaces.contains(&primary),
            "",
            "needs one of the type interface with networkCardIndex 0 and deviceIndex 0",
        )
    }
}

impl ConnectionTracking {
    fn check(&self) -> Result<(), Error> {
        let timeouts = [
            ("tcpEstablishedTimeout", self.tcp_established_timeout, 60, 432_000),
            ("udpStreamTimeout", self.udp_stream_timeout, 60, 180),
            ("udpTimeout", self.udp_timeout, 30, 60),
        ];
        timeouts.into_iter().try_for_each(|(field, seconds, least, most)| {
            ensure(
                seconds.is_none_or(|it| (least..=most).contains(&it)),
                field,
                format_args!("must be from {least} to {most}"),
            )
        })
    }
}
