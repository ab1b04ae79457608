use serde_json::json;

use super::*;

fn object(spec: Value) -> DynamicObject {
    serde_json::from_value(json!({"metadata": {"name": "default", "generation": 3}, "spec": spec})).unwrap()
}

fn node_class(patch: Value) -> Result<Class, Error> {
    let mut spec = json!({
        "role": "nodes",
        "amiSelectorTerms": [{"alias": "al2023@latest"}],
        "subnetSelectorTerms": [{"id": "subnet-1"}],
        "securityGroupSelectorTerms": [{"name": "nodes"}],
    });
    json_patch::merge(&mut spec, &patch);
    Kind::NodeClass.read(&object(spec))
}

fn inline(patch: Value) -> Result<Class, Error> {
    let mut spec =
        json!({"subnetSelector": {"aws-ids": "subnet-1, subnet-2"}, "securityGroupSelector": {"team": "a,b"}});
    json_patch::merge(&mut spec, &patch);
    read_inline(&spec)
}

#[test]
fn terms_become_filters() {
    let class = node_class(json!({
        "amiFamily": "Bottlerocket",
        "subnetSelectorTerms": [{"tags": {"tier": "a,b", "shared": "*"}}, {"id": "subnet-1"}],
        "amiSelectorTerms": [{"name": "ours-*"}, {"name": "theirs", "owner": "123"}, {"ssmParameter": "/ami"}],
    }))
    .unwrap();
    let by_tags = vec![filter("tag-key", ["shared"]), filter("tag:tier", ["a,b"])];
    assert_eq!(class.subnets, [by_tags, vec![filter("subnet-id", ["subnet-1"])]]);
    assert_eq!(class.security_groups, [[filter("group-name", ["nodes"])]]);
    let search = |name, owners: &[&str]| ImageSource::Search {
        filters: vec![filter("name", [name])],
        owners: owners.iter().map(ToString::to_string).collect(),
    };
    let parameter = ImageSource::Parameter("/ami".into());
    assert_eq!(class.images, [search("ours-*", &["self", "amazon"]), search("theirs", &["123"]), parameter]);
}

#[test]
fn a_template_has_the_defaults_and_lists_of_its_generation() {
    let class = inline(json!({"apiVersion": "extensions.karpenter.sh/v1alpha1", "kind": "AWS"})).unwrap();
    assert_eq!(class.subnets, [[filter("subnet-id", ["subnet-1", "subnet-2"])]]);
    assert_eq!(class.security_groups, [[filter("tag:team", ["a", "b"])]]);
    assert_eq!(class.images, [ImageSource::Alias { family: Family::Al2, version: None }]);
    assert_eq!((class.metadata.http_put_response_hop_limit, class.unsupported), (Some(2), vec![]));
    assert_eq!(node_class(json!({})).unwrap().metadata.http_put_response_hop_limit, Some(1));
}

#[test]
fn every_field_without_effect_is_listed() {
    let class = node_class(json!({
        "cpuOptions": {"coreCount": 2},
        "kubelet": {"maxPods": 20, "kubeReserved": {"cpu": 1}, "registryPullQPS": 9},
        "blockDeviceMappings": [{"deviceName": "/dev/xvda", "ebs": {"volumeSize": "100G", "iops": 4000, "shiny": true}}],
    }))
    .unwrap();
    assert_eq!(
        class.unsupported,
        ["blockDeviceMappings.0.ebs.shiny", "cpuOptions.coreCount", "kubelet.registryPullQPS"]
    );
    assert_eq!((class.disks[0].size_gib, class.disks[0].ebs.iops), (Some(94), Some(4000)));
    let own_template = inline(json!({"launchTemplate": "mine", "userData": "x"})).unwrap();
    assert_eq!(own_template.unsupported, ["securityGroupSelector", "userData"]);
}

#[test]
fn a_mistake_is_named() {
    let disk = |ebs| json!({"blockDeviceMappings": [{"deviceName": "/dev/xvda", "ebs": ebs}]});
    let cases = [
        (json!({"subnetSelectorTerms": []}), "subnetSelectorTerms: needs at least one term"),
        (json!({"subnetSelectorTerms": [{"tags": {}}]}), "subnetSelectorTerms[0]: selects nothing"),
        (json!({"subnetSelectorTerms": [{"id": "s", "tags": {"a": "b"}}]}), "subnetSelectorTerms[0].id: excludes"),
        (json!({"amiSelectorTerms": [{"owner": "amazon"}]}), "amiSelectorTerms[0]: selects nothing"),
        (json!({"amiSelectorTerms": [{"id": "ami-1"}]}), "amiFamily: is required"),
        (json!({"amiSelectorTerms": [{"alias": "al2023@../x"}]}), "amiSelectorTerms[0].alias: \"al2023@../x\" is not"),
        (json!({"amiSelectorTerms": [{"alias": "windows2022@latest"}]}), "amiSelectorTerms[0].alias: \"windows2022\""),
        (json!({"amiSelectorTerms": [{"alias": "al2@latest"}, {"id": "ami-1"}]}), "amiSelectorTerms: an alias must"),
        (json!({"amiFamily": "Bottlerocket"}), "amiFamily: must be the alias's family"),
        (json!({"instanceProfile": "too"}), "role: set either"),
        (json!({"tags": {"kubernetes.io/cluster/other": "owned"}}), "tags: the key"),
        (json!({"metadataOptions": {"httpTokens": "never"}}), "metadataOptions.httpTokens: \"never\" is not one of"),
        (json!({"kubelet": {"maxPods": "vcpus * 8"}}), "kubelet.maxPods: invalid type"),
        (json!({"kubelet": {"kubeReserved": {"cpu": "lots"}}}), "kubelet.kubeReserved.cpu: "),
        (json!({"placementGroupSelector": {"name": "a", "id": "pg-1"}}), "placementGroupSelector: give either"),
        (json!({"connectionTracking": {"udpTimeout": 5}}), "connectionTracking.udpTimeout: must be from 30 to 60"),
        (json!({"cpuOptions": {"nestedVirtualization": "on"}}), "cpuOptions.nestedVirtualization: unknown variant"),
        (
            json!({"networkInterfaces": [{"networkCardIndex": 0, "deviceIndex": 0, "interfaceType": "efa-only"}]}),
            "networkInterfaces: needs one of the type interface",
        ),
        (
            json!({"capacityReservationSelectorTerms": [{"id": "cr-1", "ownerID": "1"}]}),
            "capacityReservationSelectorTerms[0].id: excludes",
        ),
        (json!({"capacityReservationSelectorTerms": [{}]}), "capacityReservationSelectorTerms[0]: selects nothing"),
        (disk(json!({"volumeSize": 100})), "blockDeviceMappings[0].ebs.volumeSize: must be from 1Gi"),
        (disk(json!({"encrypted": true})), "blockDeviceMappings[0].ebs: needs a volumeSize"),
    ];
    for (patch, cause) in cases {
        let error = node_class(patch).unwrap_err().to_string();
        assert!(error.starts_with(&format!("spec.{cause}")), "{error}");
    }
    assert_eq!(inline(json!({"subnetSelector": null})).unwrap_err().field, "subnetSelector");
    assert_eq!(inline(json!({"amiFamily": "Custom"})).unwrap_err().field, "amiSelector");
}

#[test]
fn only_classes_of_aws_are_recognised() {
    let kind = |group: Option<&str>, kind: Option<&str>| {
        Kind::of(&ClassRef { group: group.map(Into::into), kind: kind.map(Into::into), ..ClassRef::default() })
    };
    assert_eq!(kind(None, None), Some(Kind::NodeTemplate));
    assert_eq!(kind(Some(GROUP), Some("EC2NodeClass")), Some(Kind::NodeClass));
    assert_eq!(kind(Some("eks.amazonaws.com"), Some("NodeClass")), None);
    assert_eq!(kind(Some("example.com"), Some("EC2NodeClass")), None);
}

#[test]
fn a_status_is_written_once_and_outlasts_an_outage() {
    let mut class = object(json!({}));
    let subnets = vec![Subnet { id: "subnet-1".into(), ..Subnet::default() }];
    let ready = Readiness::Ready(Findings { subnets, ..Findings::default() });
    let mut write = |readiness: &Readiness| {
        let patch = status_patch(&class, readiness, &[])?;
        json_patch::merge(&mut class.data, &patch);
        let status = &class.data["status"];
        Some(json!([status["subnets"][0]["id"], status["conditions"][0]["status"]]))
    };
    assert_eq!(write(&ready), Some(json!(["subnet-1", "True"])));
    assert_eq!(write(&ready), None);
    assert_eq!(write(&Readiness::Unknown("throttled".into())), Some(json!(["subnet-1", "Unknown"])));
    assert_eq!(write(&Readiness::Unusable("no subnet".into())), Some(json!([null, "False"])));
}
