//! What AKS refuses in a request to create an agent pool: by its REST specification, and then by its documentation.

use serde_json::Value;

pub const API_VERSION: &str = "2024-09-01";
/// The first in which `osSKU` may be `Ubuntu2404`.
pub const LATER_VERSION: &str = "2025-10-01";

enum Rule {
    Text,
    Flag,
    Number,
    Integer(i64, i64),
    OneOf(&'static [&'static str]),
    Texts,
    TextMap,
}

/// The specification has more. One that is not here is refused, so that a misspelt field fails a test.
const PROPERTIES: [(&str, Rule); 20] = [
    ("availabilityZones", Rule::Texts),
    ("count", Rule::Integer(0, 1000)),
    ("enableAutoScaling", Rule::Flag),
    ("enableEncryptionAtHost", Rule::Flag),
    ("enableFIPS", Rule::Flag),
    ("maxPods", Rule::Integer(10, 250)),
    ("mode", Rule::OneOf(&["System", "User"])),
    ("nodeLabels", Rule::TextMap),
    ("nodeTaints", Rule::Texts),
    ("osDiskSizeGB", Rule::Integer(0, 2048)),
    (
        "osSKU",
        Rule::OneOf(&["Ubuntu", "Ubuntu2204", "Ubuntu2404", "AzureLinux", "CBLMariner", "Windows2019", "Windows2022"]),
    ),
    ("osType", Rule::OneOf(&["Linux", "Windows"])),
    ("podSubnetID", Rule::Text),
    ("scaleSetEvictionPolicy", Rule::OneOf(&["Delete", "Deallocate"])),
    ("scaleSetPriority", Rule::OneOf(&["Spot", "Regular"])),
    ("spotMaxPrice", Rule::Number),
    ("tags", Rule::TextMap),
    ("type", Rule::OneOf(&["VirtualMachineScaleSets", "AvailabilitySet"])),
    ("vmSize", Rule::Text),
    ("vnetSubnetID", Rule::Text),
];

pub fn check_name(name: &str) -> Result<(), String> {
    let is_valid = matches!(name.as_bytes(), [b'a'..=b'z', rest @ ..]
        if rest.len() <= 11 && rest.iter().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9')));
    require(is_valid, || "agentPoolName must match ^[a-z][a-z0-9]{0,11}$".into())
}

pub fn check_body(body: &Value) -> Result<(), String> {
    let properties = body["properties"].as_object().ok_or("properties is required")?;
    for (field, value) in properties {
        let (_, rule) = PROPERTIES.iter().find(|(name, _)| name == field).ok_or(format!("{field} is unknown"))?;
        require(rule.allows(value), || format!("{field} cannot be {value}"))?;
    }
    let pool = &body["properties"];
    require(pool["vmSize"].is_string(), || "vmSize is required".into())?;
    let is_spot = pool["scaleSetPriority"] == "Spot";
    require(is_spot || pool["scaleSetEvictionPolicy"].is_null(), || "scaleSetEvictionPolicy needs Spot".into())?;
    let may_have_zones = pool["type"] != "AvailabilitySet";
    require(may_have_zones || pool["availabilityZones"].is_null(), || "availabilityZones needs a scale set".into())?;

    let keys = |field: &str| pool[field].as_object().into_iter().flat_map(|map| map.keys());
    for tag in keys("tags") {
        require(!tag.contains(['<', '>', '%', '&', '\\', '?', '/']), || format!("the tag name {tag} is invalid"))?;
    }
    for label in keys("nodeLabels") {
        let is_reserved = ["kubernetes.azure.com/", "kubernetes.io/"].iter().any(|prefix| label.contains(prefix));
        require(!is_reserved && label != "agentpool", || format!("the label {label} is reserved"))?;
    }
    for taint in pool["nodeTaints"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        let has_effect = [":NoSchedule", ":PreferNoSchedule", ":NoExecute"].iter().any(|it| taint.ends_with(it));
        require(has_effect && taint.contains('='), || format!("the taint {taint} is not key=value:Effect"))?;
    }
    Ok(())
}

impl Rule {
    fn allows(&self, value: &Value) -> bool {
        match self {
            Self::Text => value.is_string(),
            Self::Flag => value.is_boolean(),
            Self::Number => value.is_number(),
            Self::Integer(least, most) => value.as_i64().is_some_and(|it| (*least..=*most).contains(&it)),
            Self::OneOf(values) => values.iter().any(|it| value == it),
            Self::Texts => value.as_array().is_some_and(|items| items.iter().all(Value::is_string)),
            Self::TextMap => value.as_object().is_some_and(|map| map.values().all(Value::is_string)),
        }
    }
}

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise()) }
}
