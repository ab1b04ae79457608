//! What Karpenter's `SCHEDULER_CONFIG` mirrors of kube-scheduler's configuration.

use k8s_openapi::api::core::v1::TopologySpreadConstraint;
use serde::Deserialize;

use super::{Error, Within, each, ensure, pod};
use crate::model::{Spec, Spread};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct SchedulerConfig {
    pod_topology_spread: PodTopologySpread,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct PodTopologySpread {
    default_constraints: Option<Vec<TopologySpreadConstraint>>,
}

/// The default topology spread constraints in this YAML or JSON.
pub fn default_spread(text: &str) -> Result<Vec<Spread>, Error> {
    let config: Option<SchedulerConfig> = serde_saphyr::from_str(text).map_err(Error::invalid)?;
    let read = |it: &TopologySpreadConstraint| {
        let is_known = ["DoNotSchedule", "ScheduleAnyway"].contains(&it.when_unsatisfiable.as_str());
        ensure(is_known, "whenUnsatisfiable", "must be DoNotSchedule or ScheduleAnyway")?;
        ensure(!it.topology_key.is_empty(), "topologyKey", "is required")?;
        ensure(it.label_selector.is_none(), "labelSelector", "must not be set: each pod's controller gives it")?;
        pod::spread(it, &Spec::default())
    };
    each(&config.unwrap_or_default().pod_topology_spread.default_constraints, read)
        .within("podTopologySpread.defaultConstraints")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Shape;
    use crate::model::fixtures::replica;

    fn read(constraint: &str) -> Result<Vec<Spread>, Error> {
        default_spread(&format!("podTopologySpread:\n  defaultConstraints:\n  - {{{constraint}}}"))
    }

    #[test]
    fn a_default_applies_to_replicas_without_a_spread_of_their_own() {
        let defaults = read("maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule").unwrap();
        let web = Shape::new(replica("web", 1, 1, 1));
        let seen = web.with_default_spread(&defaults).unwrap();
        let selects = |other: Spec| seen.spread[0].selector.as_ref().unwrap().matches(&other.labels);
        assert!(seen.key == web.key && seen.spread[0].required);
        assert_eq!([replica("web", 1, 1, 1), replica("web", 2, 1, 1)].map(selects), [true, false]);
        let bare = Shape::new(Spec { owner: None, ..replica("web", 1, 1, 1) });
        assert_eq!([&seen, &bare].map(|it| it.with_default_spread(&defaults)), [None, None]);
        assert_eq!(default_spread(""), Ok(vec![]));
    }

    #[test]
    fn a_mistake_is_named() {
        for (constraint, field) in [
            ("maxSkew: 0, topologyKey: zone, whenUnsatisfiable: DoNotSchedule", "maxSkew"),
            ("maxSkew: 1, topologyKey: zone, whenUnsatisfiable: Never", "whenUnsatisfiable"),
            ("maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {}", "labelSelector"),
        ] {
            assert_eq!(read(constraint).unwrap_err().field, format!("podTopologySpread.defaultConstraints[0].{field}"));
        }
        assert!(default_spread("profiles: []").unwrap_err().cause.contains("unknown field `profiles`"));
    }
}
