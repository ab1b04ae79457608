//! The ways in which a pod says that it belongs to a gang.

use serde::Deserialize;

use super::PodObject;
use crate::api::{Error, keys, meta};
use crate::model::keys::{GROUP, SCHEDULER_PLUGINS_GROUP};
use crate::model::{GroupKind, Name, Spec};

const VOLCANO_GROUP: &str = "scheduling.k8s.io/group-name";
/// The labels and annotations by which Tenon, scheduler-plugins, Volcano and Koordinator know the pods of a gang.
const GANG_KEYS: [&str; 5] = [
    GROUP,
    SCHEDULER_PLUGINS_GROUP,
    "pod-group.scheduling.sigs.k8s.io",
    VOLCANO_GROUP,
    "gang.scheduling.koordinator.sh/name",
];

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SchedulingGroup {
    pod_group_name: Option<String>,
}

impl PodObject {
    pub(super) fn pod_group(&self) -> Option<(GroupKind, Name)> {
        let in_spec = self.spec.scheduling_group.as_ref().and_then(|it| it.pod_group_name.as_deref());
        let of = |kind, name| Some((kind, meta::non_empty(name)?));
        of(GroupKind::Kubernetes, in_spec)
            .or_else(|| of(GroupKind::Volcano, meta::annotation(&self.metadata, VOLCANO_GROUP)))
    }

    pub(super) fn group_size(&self) -> Result<Option<u32>, Error> {
        let Some(text) = meta::annotation(&self.metadata, keys::GROUP_SIZE) else { return Ok(None) };
        let has_group = self.metadata.labels.as_ref().is_some_and(|labels| labels.contains_key(GROUP));
        let cause = match text.trim().parse() {
            Ok(size @ 1..) if has_group => return Ok(Some(size)),
            Ok(1..) => format!("needs the label {GROUP}, which names the group"),
            _ => format!("{text:?} is not a number of pods from 1 up"),
        };
        Err(Error::new(keys::GROUP_SIZE, cause).within("metadata.annotations"))
    }

    /// Whether a scheduler may hold the pod back until others can run too.
    pub(super) fn may_be_in_gang(&self, shape: &Spec) -> bool {
        let has_key = |key: &&str| shape.labels.contains_key(*key) || meta::annotation(&self.metadata, key).is_some();
        self.spec.scheduling_group.is_some() || GANG_KEYS.iter().any(has_key)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::PodGroup;

    fn pod(metadata: Value, spec: Value) -> PodObject {
        serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
    }

    #[test]
    fn each_scheduler_has_its_own_way_to_name_a_group() {
        let (none, in_spec) = (json!({}), json!({"schedulingGroup": {"podGroupName": "a"}}));
        for (metadata, spec, kind) in [
            (json!({"labels": {GROUP: "a"}}), &none, Some(GroupKind::Tenon)),
            (json!({"labels": {GROUP: "a"}}), &in_spec, Some(GroupKind::Tenon)),
            (json!({}), &in_spec, Some(GroupKind::Kubernetes)),
            (json!({"annotations": {VOLCANO_GROUP: "a"}}), &none, Some(GroupKind::Volcano)),
            (json!({"labels": {SCHEDULER_PLUGINS_GROUP: "a"}}), &none, Some(GroupKind::SchedulerPlugins)),
            (json!({}), &json!({"workloadRef": {"name": "a", "podGroup": "a"}}), None),
        ] {
            let group = PodGroup::of(&pod(metadata, spec.clone()).shape().unwrap());
            assert_eq!(group.map(|it| (it.kind, it.name)), kind.map(|kind| (kind, "a".into())));
        }
    }

    #[test]
    fn a_group_size_is_a_positive_number_beside_the_label() {
        let size = |labels: &Value, text: &str| {
            let metadata = json!({"labels": labels, "annotations": {keys::GROUP_SIZE: text}});
            pod(metadata, json!({})).group_size().map_err(|error| error.to_string())
        };
        let labelled = json!({GROUP: "a"});
        assert_eq!(size(&labelled, " 6 "), Ok(Some(6)));
        for text in ["0", "-1", "six", "", "1.5", "4294967296"] {
            assert!(size(&labelled, text).unwrap_err().contains("is not a number of pods"), "{text}");
        }
        assert!(size(&json!({}), "6").unwrap_err().contains("needs the label tenon.sh/group"));
    }
}
