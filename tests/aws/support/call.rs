//! A call to AWS as the proxy records it, and an instance that one launched.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use jiff::Timestamp;

type Fields = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Call {
    /// As a policy names it.
    pub action: String,
    /// Those of a form.
    pub fields: Fields,
}

#[derive(Clone, Debug)]
pub struct Launch {
    pub id: String,
    pub instance_type: String,
    pub subnet: String,
    pub zone: &'static str,
    pub at: Timestamp,
    pub tags: Fields,
    pub fleet: Call,
    /// The call that created its template.
    pub template: Call,
    pub is_terminated: bool,
}

impl Call {
    pub fn field(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", String::as_str)
    }

    /// The names of a list's entries: `prefix.1`, `prefix.2` and so on.
    fn entries(&self, prefix: &str) -> Vec<String> {
        let exists =
            |entry: &String| self.fields.keys().any(|key| key == entry || key.starts_with(&format!("{entry}.")));
        (1..).map(|index| format!("{prefix}.{index}")).take_while(exists).collect()
    }

    pub fn values(&self, prefix: &str) -> Vec<&str> {
        self.entries(prefix).iter().map(|entry| self.field(entry)).collect()
    }

    /// Each name with its values.
    pub fn filters(&self) -> Vec<(&str, Vec<&str>)> {
        let filter = |entry: &String| (self.field(&format!("{entry}.Name")), self.values(&format!("{entry}.Value")));
        self.entries("Filter").iter().map(filter).collect()
    }

    /// The tags of a new instance profile.
    pub fn profile_tags(&self) -> Fields {
        let of = |entry: &str, field: &str| self.field(&format!("{entry}.{field}")).to_owned();
        self.entries("Tags.member").iter().map(|entry| (of(entry, "Key"), of(entry, "Value"))).collect()
    }

    pub fn is_dry_run(&self) -> bool {
        self.field("DryRun") == "true"
    }

    /// By the type of resource.
    pub fn tags(&self) -> BTreeMap<String, Fields> {
        let of = |entry: &str, field: &str| self.field(&format!("{entry}.{field}")).to_owned();
        let tags = |entry: &str| {
            self.entries(&format!("{entry}.Tag")).iter().map(|it| (of(it, "Key"), of(it, "Value"))).collect()
        };
        self.entries("TagSpecification").iter().map(|entry| (of(entry, "ResourceType"), tags(entry))).collect()
    }

    /// A fleet's template, instance type and subnet for each override, in the order of priority.
    pub fn overrides(&self) -> Vec<[&str; 3]> {
        let mut all = Vec::new();
        for config in self.entries("LaunchTemplateConfigs") {
            let template = self.field(&format!("{config}.LaunchTemplateSpecification.LaunchTemplateName"));
            for entry in self.entries(&format!("{config}.Overrides")) {
                let of = |field| self.field(&format!("{entry}.{field}"));
                all.push((
                    of("Priority").parse::<f64>().unwrap_or(0.0),
                    [template, of("InstanceType"), of("SubnetId")],
                ));
            }
        }
        all.into_iter().sorted_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, choice)| choice).collect()
    }

    /// The ID of the capacity reservation that a new launch template targets, or nothing.
    pub fn reservation(&self) -> &str {
        self.field(
            "LaunchTemplateData.CapacityReservationSpecification.CapacityReservationTarget.CapacityReservationId",
        )
    }

    pub fn capacity_type(&self) -> &str {
        self.field("TargetCapacitySpecification.DefaultTargetCapacityType")
    }
}

impl Launch {
    pub fn data(&self, field: &str) -> &str {
        self.template.field(&format!("LaunchTemplateData.{field}"))
    }

    /// The ID of the capacity reservation that it is in, or nothing.
    pub fn reservation(&self) -> &str {
        self.template.reservation()
    }

    pub fn groups(&self) -> Vec<&str> {
        let places = ["LaunchTemplateData.SecurityGroupId", "LaunchTemplateData.NetworkInterface.1.SecurityGroupId"];
        places.into_iter().flat_map(|place| self.template.values(place)).collect()
    }

    pub fn user_data(&self) -> String {
        String::from_utf8(BASE64_STANDARD.decode(self.data("UserData")).unwrap()).unwrap()
    }
}
