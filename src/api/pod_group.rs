//! The PodGroups of Kubernetes, Volcano and scheduler-plugins, read only for their minimum.

use kube::api::{ApiResource, DynamicObject, GroupVersionKind};

use crate::model::GroupKind;

/// Each kind's API group and version, and where its objects state the minimum.
const KINDS: [(GroupKind, &str, &str, &str); 3] = [
    (GroupKind::Kubernetes, "scheduling.k8s.io", "v1beta1", "/spec/schedulingPolicy/gang/minCount"),
    (GroupKind::Volcano, "scheduling.volcano.sh", "v1beta1", "/spec/minMember"),
    (GroupKind::SchedulerPlugins, "scheduling.x-k8s.io", "v1alpha1", "/spec/minMember"),
];

/// The kinds of group that have objects.
pub fn resources() -> impl Iterator<Item = (GroupKind, ApiResource)> {
    let resource = |group, version| ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, "PodGroup"));
    KINDS.into_iter().map(move |(kind, group, version, _)| (kind, resource(group, version)))
}

/// How many pods must be able to run before any does. `None` if each may start alone.
pub fn minimum(kind: GroupKind, object: &DynamicObject) -> Option<u32> {
    let (.., pointer) = KINDS.iter().find(|it| it.0 == kind)?;
    object.data.pointer(pointer)?.as_u64()?.try_into().ok().filter(|minimum| *minimum > 1)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_minimum_above_one_makes_a_gang() {
        for (kind, spec, expected) in [
            (GroupKind::Kubernetes, json!({"schedulingPolicy": {"gang": {"minCount": 4}}}), Some(4)),
            (GroupKind::Kubernetes, json!({"schedulingPolicy": {"basic": {}}}), None),
            (GroupKind::Volcano, json!({"minMember": 3}), Some(3)),
            (GroupKind::Volcano, json!({"minMember": 1}), None),
            (GroupKind::SchedulerPlugins, json!({"minMember": -2}), None),
        ] {
            let object = serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap();
            assert_eq!(minimum(kind, &object), expected, "{spec}");
        }
    }
}
