//! Lists that the proxy answers itself: moto has no capacity reservations or placement groups, and takes seconds to
//! list a thousand instances.

use jiff::Timestamp;

use super::xml::{element, elements};
use super::{Call, Launch, ZONES};

pub const PLACEMENT_GROUP: (&str, &str) = ("near", "pg-0123456789abcdef0");

/// In the first zone.
#[derive(Clone)]
pub struct Reservation {
    pub id: &'static str,
    pub instance_type: &'static str,
    pub total: usize,
    /// Only a capacity block has one here.
    pub end: Option<Timestamp>,
}

impl Reservation {
    pub fn available(&self, launches: &[Launch]) -> usize {
        self.total.saturating_sub(launches.iter().filter(|it| !it.is_terminated && it.reservation() == self.id).count())
    }

    pub fn describe(&self, launches: &[Launch]) -> String {
        let fields = elements([
            ("capacityReservationId", self.id),
            ("ownerId", "123456789012"),
            ("instanceType", self.instance_type),
            ("availabilityZone", ZONES[0]),
            ("state", "active"),
            ("instanceMatchCriteria", "targeted"),
            ("reservationType", if self.end.is_some() { "capacity-block" } else { "default" }),
            ("totalInstanceCount", &self.total.to_string()),
            ("availableInstanceCount", &self.available(launches).to_string()),
        ]);
        element("item", fields + &self.end.map(|end| element("endDate", end)).unwrap_or_default())
    }
}

pub fn placement_groups(call: &Call) -> Vec<String> {
    let (name, id) = PLACEMENT_GROUP;
    let group = elements([("groupName", name), ("groupId", id), ("strategy", "cluster"), ("state", "available")]);
    (call.field("GroupName.1") == name).then(|| element("item", group)).into_iter().collect()
}

pub fn instances(call: &Call, launches: &[Launch]) -> Vec<String> {
    let filters = call.filters();
    let passes = |launch: &&Launch| filters.iter().all(|(name, values)| passes(launch, name, values));
    launches.iter().filter(passes).map(describe).collect()
}

fn state(launch: &Launch) -> &'static str {
    if launch.is_terminated { "terminated" } else { "running" }
}

fn passes(launch: &Launch, filter: &str, values: &[&str]) -> bool {
    match filter {
        "instance-id" => values.contains(&launch.id.as_str()),
        "instance-state-name" => values.contains(&state(launch)),
        "capacity-reservation-id" => values.contains(&launch.reservation()),
        "placement-group-name" => launch.data("Placement.GroupId") == PLACEMENT_GROUP.1,
        "tag-key" => values.iter().any(|key| launch.tags.contains_key(*key)),
        _ => {
            launch.tags.get(filter.strip_prefix("tag:").unwrap()).is_some_and(|value| values.contains(&value.as_str()))
        }
    }
}

fn describe(launch: &Launch) -> String {
    let tags = launch.tags.iter().map(|(key, value)| element("item", elements([("key", key), ("value", value)])));
    let groups = launch.groups().into_iter().map(|id| element("item", element("groupId", id)));
    let preference = launch.data("CapacityReservationSpecification.CapacityReservationPreference");
    let mut fields = elements([
        ("instanceId", &launch.id),
        ("instanceType", &launch.instance_type),
        ("imageId", launch.data("ImageId")),
        ("subnetId", &launch.subnet),
        ("launchTime", &format!("{:.3}", launch.at)),
        ("instanceState", &element("name", state(launch))),
        ("placement", &element("availabilityZone", launch.zone)),
        ("groupSet", &groups.collect::<String>()),
        ("tagSet", &tags.collect::<String>()),
        ("capacityReservationSpecification", &element("capacityReservationPreference", preference)),
    ]);
    if launch.fleet.capacity_type() == "spot" {
        fields += &element("instanceLifecycle", "spot");
    }
    if !launch.reservation().is_empty() {
        fields += &element("capacityReservationId", launch.reservation());
    }
    element("item", element("instancesSet", element("item", fields)))
}
