//! The AKSNodeClass of a pool or a claim, and which agent pools are out of date.

use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use super::blueprint::DEFAULT_DISK_GIB;
use super::pool::AgentPool;
use crate::api::aks::{self, Class};
use crate::cloud::Error;
use crate::cloud::node_classes::NodeClasses;
use crate::model::{Name, Settings};

/// A class that does not exist sets nothing, since KAITO's claims have named one without creating it.
pub async fn of(classes: &NodeClasses<Class>, settings: &Settings) -> Result<Class, Error> {
    let Some(name) = name(settings) else { return Ok(Class::default()) };
    Ok(classes.find(name).await?.unwrap_or_default())
}

/// Whether the pool's class has been edited since the pool was made. A class that cannot be read replaces no node.
pub async fn has_drifted(classes: &NodeClasses<Class>, pool: &AgentPool) -> bool {
    let Some((name, then)) = pool.class() else { return false };
    matches!(classes.find(name).await, Ok(Some(class)) if fingerprint(&class) != *then)
}

/// The name of the AKSNodeClass, if the class is one.
pub fn name(settings: &Settings) -> Option<&Name> {
    settings.class.as_ref().filter(|class| class.kind.as_deref() == Some(aks::KIND)).map(|class| &class.name)
}

/// A hash of the fields that shape a node. Agent pools store it, so it must never be computed differently.
pub fn fingerprint(class: &Class) -> String {
    let (disk, image) = (class.os_disk_gib.map_or(DEFAULT_DISK_GIB, u64::from), class.image_family.unwrap_or_default());
    let hashed = json!([disk, image, class.max_pods, class.subnet, class.is_fips(), class.encrypts_at_host()]);
    format!("v1-{:016x}", xxh3_64(hashed.to_string().as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_and_defaults_that_are_spelt_out_replace_no_node() {
        let of = |spec| fingerprint(&serde_json::from_value(spec).unwrap());
        let spelt_out =
            json!({"osDiskSizeGB": 128, "imageFamily": "Ubuntu", "fipsMode": "Disabled", "tags": {"a": "b"}});
        assert_eq!([of(json!({})), of(spelt_out)], ["v1-59eef2faf08c99f7"; 2]);
        assert_ne!(of(json!({"osDiskSizeGB": 300})), of(json!({})));
    }
}
