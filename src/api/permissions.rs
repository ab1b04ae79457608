//! What Tenon must be allowed, whatever its provider and certificates. The chart grants the same.

use itertools::{Itertools, chain};
use k8s_openapi::api::authorization::v1::ResourceAttributes;

/// An API group, its resources, and the verbs on each. A name after `=` narrows a resource to that object.
type Rule = (&'static str, &'static str, &'static str);

const TO_READ: [Rule; 13] = [
    ("", "pods nodes namespaces persistentvolumeclaims persistentvolumes replicationcontrollers", "list watch"),
    ("", "namespaces=kube-system", "get"),
    ("apps", "daemonsets deployments replicasets statefulsets", "list watch"),
    ("policy", "poddisruptionbudgets", "list watch"),
    ("storage.k8s.io", "storageclasses csinodes volumeattachments", "list watch"),
    ("coordination.k8s.io", "leases=karpenter-leader-election", "list watch"),
    ("karpenter.sh", "provisioners nodepools machines nodeclaims nodeoverlays", "list watch"),
    ("resource.k8s.io", "deviceclasses resourceclaims resourceclaimtemplates resourceslices", "list watch"),
    ("", "podtemplates", "list watch"),
    ("autoscaling.x-k8s.io", "capacitybuffers provisioningrequests", "list watch"),
    ("scheduling.k8s.io", "podgroups", "list watch"),
    ("scheduling.volcano.sh", "podgroups", "list watch"),
    ("scheduling.x-k8s.io", "podgroups", "list watch"),
];

const TO_ACT: [Rule; 11] = [
    ("", "nodes", "get patch delete"),
    ("", "pods", "patch delete"),
    ("", "pods/eviction", "create"),
    ("", "podtemplates", "get"),
    ("apps", "deployments replicasets statefulsets", "get"),
    ("events.k8s.io", "events", "create"),
    ("karpenter.sh", "machines nodeclaims", "get create patch delete"),
    (
        "karpenter.sh",
        "provisioners/status nodepools/status machines/status nodeclaims/status nodeoverlays/status",
        "patch",
    ),
    ("autoscaling.x-k8s.io", "capacitybuffers/status provisioningrequests/status", "patch"),
    ("rbac.authorization.k8s.io", "clusterrolebindings", "list"),
    ("authorization.k8s.io", "subjectaccessreviews", "create"),
];

const TO_READ_AT_HOME: [Rule; 1] =
    [("coordination.k8s.io", "leases=tenon-steering leases=tenon-scheduler", "list watch")];

const TO_ACT_AT_HOME: [Rule; 4] = [
    ("coordination.k8s.io", "leases", "create"),
    ("coordination.k8s.io", "leases=tenon-leader", "get update"),
    ("coordination.k8s.io", "leases=tenon-steering", "patch"),
    // The history's first ConfigMap stands for all of them, so that a missing right is named once.
    ("", "configmaps=tenon-learned configmaps=tenon-history-0", "get create patch"),
];

/// Without this, Tenon works as it does under `--binding off`.
pub fn to_bind() -> ResourceAttributes {
    expand(&("", "pods/binding", "create"), None).remove(0)
}

pub fn needed(own_namespace: &str, acts: bool) -> Vec<ResourceAttributes> {
    let everywhere = chain(&TO_READ, TO_ACT.iter().filter(|_| acts)).flat_map(|rule| expand(rule, None));
    let at_home = chain(&TO_READ_AT_HOME, TO_ACT_AT_HOME.iter().filter(|_| acts));
    everywhere.chain(at_home.flat_map(|rule| expand(rule, Some(own_namespace)))).collect()
}

/// In the namespace of a Cluster of Cluster API, apart from the rights that depend on its templates.
pub fn in_management_cluster(namespace: &str, acts: bool) -> Vec<ResourceAttributes> {
    const GROUP: &str = "cluster.x-k8s.io";
    let to_read = [(GROUP, "clusters", "get"), (GROUP, "machinedeployments", "list"), (GROUP, "machines", "get list")];
    let to_act = acts.then_some((GROUP, "machines", "watch create patch delete"));
    chain(to_read, to_act).flat_map(|rule| expand(&rule, Some(namespace))).collect()
}

fn expand((group, resources, verbs): &Rule, namespace: Option<&str>) -> Vec<ResourceAttributes> {
    let split = |text: &'static str, mark| text.split_once(mark).map_or((text, None), |(a, b)| (a, Some(b.to_owned())));
    let attributes = resources.split(' ').cartesian_product(verbs.split(' ')).map(|(target, verb)| {
        let (path, name) = split(target, '=');
        let (resource, subresource) = split(path, '/');
        ResourceAttributes {
            group: Some((*group).into()),
            resource: Some(resource.into()),
            verb: Some(verb.into()),
            namespace: namespace.map(Into::into),
            subresource,
            name,
            ..ResourceAttributes::default()
        }
    });
    attributes.collect()
}

/// As `kubectl auth can-i` takes it.
pub fn describe(wanted: &ResourceAttributes) -> String {
    let part = |mark: &str, text: &Option<String>| {
        text.iter().filter(|text| !text.is_empty()).map(|text| format!("{mark}{text}")).collect::<String>()
    };
    let parts = [
        part("", &wanted.verb),
        part(" ", &wanted.resource),
        part(".", &wanted.group),
        part("/", &wanted.name),
        part(" --subresource ", &wanted.subresource),
        part(" -n ", &wanted.namespace),
    ];
    parts.concat()
}
