//! What an edit of a node class does to its nodes, as far as the two objects tell without the cloud.

use kube::ResourceExt;
use kube::api::DynamicObject;

use super::aks::class_fingerprint;
use super::aws::drift;
use crate::api::{aks, cluster_api, ec2};
use crate::model::ClassRef;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Replaces,
    /// A selector has changed, and only the nodes go that have something which it no longer finds.
    MayReplace,
}

fn kind(class: &DynamicObject) -> &str {
    class.types.as_ref().map_or("", |types| &types.kind)
}

pub fn is_named(reference: &ClassRef, class: &DynamicObject) -> bool {
    let own_kind =
        ec2::Kind::of(reference).map(|it| it.resource().kind).or(reference.kind.as_deref().map(String::from));
    reference.name == class.name_any() && own_kind.as_deref() == Some(kind(class))
}

/// `None` if no node is replaced, which is so too if either class cannot be read.
pub fn effect(old: &DynamicObject, new: &DynamicObject) -> Option<Effect> {
    let (replaces, may_replace) = match kind(new) {
        aks::KIND => (class_fingerprint(&aks::read(old).ok()?) != class_fingerprint(&aks::read(new).ok()?), false),
        cluster_api::KIND => (false, cluster_api::read(old).ok()? != cluster_api::read(new).ok()?),
        other => {
            let kind = ec2::Kind::ALL.into_iter().find(|it| it.resource().kind == other)?;
            let [old, new] = [&kind.read(old).ok()?, &kind.read(new).ok()?].map(|class| {
                let ec2::Class { subnets, security_groups, images, family, reservations, .. } = class.clone();
                (
                    [drift::fingerprint(class), drift::options_hash(class)],
                    (subnets, security_groups, images, family, reservations),
                )
            });
            (old.0 != new.0, old.1 != new.1)
        }
    };
    replaces.then_some(Effect::Replaces).or(may_replace.then_some(Effect::MayReplace))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn an_edit_replaces_nodes_only_for_what_shapes_them() {
        let terms = |id: &str| json!([{"id": id}]);
        let of_ec2 = json!({
            "role": "nodes", "amiSelectorTerms": [{"alias": "al2023@latest"}],
            "subnetSelectorTerms": terms("subnet-1"), "securityGroupSelectorTerms": terms("sg-1"),
        });
        let (ec2, none) = (ec2::Kind::NodeClass.resource(), Value::Object(Default::default()));
        for (kind, spec, patch, expected) in [
            (&ec2, &of_ec2, json!({"tags": {"team": "a"}}), None),
            (&ec2, &of_ec2, json!({"role": "other"}), Some(Effect::Replaces)),
            (&ec2, &of_ec2, json!({"subnetSelectorTerms": terms("subnet-2")}), Some(Effect::MayReplace)),
            (&aks::resource(), &none, json!({"tags": {"team": "a"}}), None),
            (&aks::resource(), &none, json!({"osDiskSizeGB": 300}), Some(Effect::Replaces)),
            (
                &cluster_api::resource(),
                &none,
                json!({"scalableResourceSelector": {"matchLabels": {"a": "b"}}}),
                Some(Effect::MayReplace),
            ),
        ] {
            let old = DynamicObject::new("default", kind).data(json!({"spec": spec}));
            let mut new = old.clone();
            json_patch::merge(&mut new.data["spec"], &patch);
            assert_eq!(effect(&old, &new), expected, "{patch}");
        }
    }
}
