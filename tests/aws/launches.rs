//! Launching, finding and ending instances while EC2 misbehaves.

#[path = "../conformance/mod.rs"]
mod conformance;

use itertools::Itertools;
use serde_json::json;
use tenon::cloud::{Error, LaunchRequest, Provider};
use tenon::model::{InstanceState, OfferingId, Settings, keys};

use crate::support::{Account, CLUSTER, PROFILE, SoldOut, ZONES, image_id};

fn offering(capacity_type: &str, instance_type: &str, zone: usize) -> OfferingId {
    OfferingId::new(instance_type, ZONES[zone], capacity_type)
}

fn request(account: &Account, token: &str, candidates: &[OfferingId]) -> LaunchRequest {
    LaunchRequest {
        token: token.into(),
        claim: format!("claim-{token}").into(),
        settings: account.settings(json!({})),
        labels: [(keys::PROVISIONER_NAME.into(), "default".into())].into(),
        candidates: candidates.to_vec(),
        ..LaunchRequest::default()
    }
}

fn simple(account: &Account, token: &str) -> LaunchRequest {
    request(account, token, &[offering(keys::ON_DEMAND, "m5.large", 0)])
}

fn sold_out(what: &str, code: &'static str) -> SoldOut {
    SoldOut { what: what.to_owned(), code }
}

async fn hidden(provider: &impl Provider, account: &Account) -> Vec<OfferingId> {
    let catalog = provider.catalog(&account.settings(json!({}))).await.unwrap();
    let types = catalog.types.iter();
    types
        .flat_map(|it| {
            it.offerings.iter().filter(|offering| !offering.available).map(|offering| it.offering_id(offering))
        })
        .collect()
}

impl conformance::Cloud for Account {
    async fn provider(&self, cluster: &str) -> impl Provider {
        self.provider_of(cluster, self.no_cluster()).await
    }

    fn settings(&self) -> Settings {
        self.settings(json!({}))
    }

    fn sell_out(&self, instance_type: &str) {
        self.adjust(|it| it.sold_out.push(sold_out(instance_type, "InsufficientInstanceCapacity")));
    }
}

#[tokio::test]
async fn conforms() {
    conformance::check(&Account::new().await).await;
}

#[tokio::test]
async fn the_class_reaches_the_template_and_the_tags() {
    let account = Account::new().await;
    let tag = "a&b=c <d> \"e\" ü";
    let settings = account.settings(json!({
        "tags": {"note": tag},
        "detailedMonitoring": true,
        "metadataOptions": {"httpPutResponseHopLimit": 3},
        "blockDeviceMappings": [{"deviceName": "/dev/xvda", "ebs": {"volumeSize": "50Gi", "volumeType": "io2", "iops": 4000}}],
    }));
    let candidates = [offering(keys::ON_DEMAND, "g4dn.xlarge", 1), offering(keys::ON_DEMAND, "m6g.large", 0)];
    let instance = account
        .provider()
        .await
        .launch(&LaunchRequest { settings, ..request(&account, "a", &candidates) })
        .await
        .unwrap();
    assert_eq!(instance.provider_id.as_deref(), Some(&*format!("aws:///us-east-1b/{}", instance.id)));

    let launch = account.launches().remove(0);
    let expected = [
        ("ImageId", &*image_id("nvidia")),
        ("IamInstanceProfile.Name", PROFILE),
        ("SecurityGroupId.1", &account.groups[0]),
        ("BlockDeviceMapping.1.Ebs.VolumeSize", "50"),
        ("BlockDeviceMapping.1.Ebs.VolumeType", "io2"),
        ("BlockDeviceMapping.1.Ebs.Iops", "4000"),
        ("MetadataOptions.HttpPutResponseHopLimit", "3"),
        ("MetadataOptions.HttpTokens", "required"),
        ("MetadataOptions.InstanceMetadataTags", "disabled"),
        ("Monitoring.Enabled", "true"),
    ];
    assert_eq!(expected.map(|(field, _)| (field, launch.data(field))), expected);
    let images = account
        .calls("ec2:CreateLaunchTemplate")
        .into_iter()
        .map(|it| it.field("LaunchTemplateData.ImageId").to_owned());
    assert_eq!(images.sorted().collect_vec(), [image_id("standard-arm"), image_id("nvidia")]);
    let tags = json!({
        "Name": "claim-a",
        "eks:eks-cluster-name": CLUSTER,
        "karpenter.sh/managed-by": CLUSTER,
        "karpenter.sh/nodeclaim": "claim-a",
        "karpenter.sh/provisioner-name": "default",
        "kubernetes.io/cluster/prod": "owned",
        "note": tag,
        "tenon.sh/claim-uid": "a",
        "tenon.sh/class-hash": launch.fleet.tags()["instance"]["tenon.sh/class-hash"],
        "tenon.sh/class-options": launch.fleet.tags()["instance"]["tenon.sh/class-options"],
    });
    assert_eq!(
        json!(launch.fleet.tags()),
        json!({"fleet": tags, "instance": tags, "network-interface": tags, "volume": tags})
    );

    let listed = account.provider().await.list().await.unwrap().remove(0);
    assert_eq!((&*listed.token, &*listed.claim, &listed.offering), ("a", "claim-a", &candidates[0]));
    assert_eq!((listed.provider_id, listed.state), (instance.provider_id, InstanceState::Running));
}

#[tokio::test]
async fn a_claims_requests_shape_the_interfaces_and_the_disk() {
    let account = Account::new().await;
    let resources = [("vpc.amazonaws.com/efa", 1), (keys::STORAGE, 120 << 30)].into_iter().collect();
    let request =
        LaunchRequest { resources, ..request(&account, "a", &[offering(keys::ON_DEMAND, "m5n.24xlarge", 0)]) };
    account.provider().await.launch(&request).await.unwrap();
    let launch = account.launches().remove(0);
    let expected = [
        ("NetworkInterface.1.InterfaceType", "efa"),
        ("NetworkInterface.1.SecurityGroupId.1", &account.groups[0]),
        ("SecurityGroupId.1", ""),
        ("BlockDeviceMapping.1.Ebs.VolumeSize", "120"),
    ];
    assert_eq!(expected.map(|(field, _)| (field, launch.data(field))), expected);
}

#[tokio::test]
async fn a_launch_template_of_the_users_is_used_as_it_is() {
    let account = Account::new().await;
    let provider = account.provider().await;
    let own = |token| LaunchRequest {
        settings: account.settings(json!({"launchTemplate": "mine", "amiFamily": null, "securityGroupSelector": null})),
        ..simple(&account, token)
    };
    assert!(matches!(provider.launch(&own("a")).await, Err(Error::Refused(why)) if why.contains("NotFound")));
    let fields = [("LaunchTemplateName", "mine"), ("LaunchTemplateData.ImageId", &image_id("newer"))];
    account.moto().query("ec2", "CreateLaunchTemplate", &fields).await;
    provider.launch(&own("a")).await.unwrap();
    assert_eq!(account.ask("ec2:DescribeInstances", &[], "imageId").await, [image_id("newer")]);
    assert_eq!(account.calls("ec2:CreateLaunchTemplate"), []);
}

#[tokio::test]
async fn errors_beside_an_instance_hide_their_offerings() {
    let account = Account::new().await;
    let provider = account.provider().await;
    account.adjust(|it| {
        it.sold_out =
            vec![sold_out("c5.large", "InsufficientInstanceCapacity"), sold_out("t3.medium", "VcpuLimitExceeded")]
    });
    let candidates = ["c5.large", "t3.medium", "m5.xlarge", "m5.large"].map(|name| offering(keys::ON_DEMAND, name, 0));
    let instance = provider.launch(&request(&account, "a", &candidates)).await.unwrap();
    assert_eq!(instance.offering, candidates[2], "the plan's order holds across templates");
    assert_eq!(hidden(&provider, &account).await, candidates[..2]);
}

#[tokio::test]
async fn a_launch_falls_back_from_spot_and_fails_only_when_nothing_is_left() {
    let account = Account::new().await;
    let provider = account.provider().await;
    let candidates = [offering(keys::SPOT, "m5.large", 0), offering(keys::ON_DEMAND, "m5.large", 1)];
    account.adjust(|it| it.sold_out = vec![sold_out(keys::SPOT, "MaxSpotInstanceCountExceeded")]);
    assert_eq!(provider.launch(&request(&account, "a", &candidates)).await.unwrap().offering, candidates[1]);
    assert_eq!(hidden(&provider, &account).await, candidates[..1]);

    account.adjust(|it| it.sold_out.push(sold_out(&account.subnets[1], "InsufficientFreeAddressesInSubnet")));
    let error = provider.launch(&request(&account, "b", &candidates)).await.unwrap_err();
    assert!(matches!(&error, Error::InsufficientCapacity(why) if why.contains("FreeAddresses")), "{error}");
    assert!(hidden(&provider, &account).await.contains(&offering(keys::SPOT, "c5.large", 1)));

    account.adjust(|it| it.sold_out = vec![sold_out(keys::SPOT, "InvalidParameterValue")]);
    assert!(matches!(provider.launch(&request(&account, "b", &candidates)).await, Err(Error::Refused(_))));

    // A claim that stands alone tries again, and must not be told the old answer.
    account.adjust(|it| it.sold_out.clear());
    assert_eq!(provider.launch(&request(&account, "b", &candidates)).await.unwrap().offering, candidates[0]);
    let listed = provider.list().await.unwrap();
    assert_eq!(listed.iter().map(|it| &it.offering).collect_vec(), [&candidates[1], &candidates[0]]);
}

#[tokio::test]
async fn a_crash_during_a_launch_makes_no_second_instance() {
    let account = Account::new().await;
    let candidates = [offering(keys::SPOT, "m5.large", 0), offering(keys::ON_DEMAND, "m5.large", 0)];
    let first = request(&account, "a", &candidates);
    account
        .adjust(|it| (it.sold_out, it.hides_instances) = (vec![sold_out(keys::SPOT, "UnfulfillableCapacity")], true));
    let launched = account.provider().await.launch(&first).await.unwrap();

    // Spot is back, and still the replayed answers lead to the same instance.
    account.adjust(|it| it.sold_out.clear());
    assert_eq!(account.provider().await.launch(&first).await.unwrap().id, launched.id);

    let changed = LaunchRequest { settings: account.settings(json!({"detailedMonitoring": true})), ..first };
    let provider = account.provider().await;
    assert!(matches!(provider.launch(&changed).await, Err(Error::Busy(why)) if why.contains("Mismatch")));
    account.adjust(|it| it.hides_instances = false);
    assert_eq!(provider.launch(&changed).await.unwrap().id, launched.id);
    assert_eq!(account.running_instances().await, [launched.id]);
}

#[tokio::test]
async fn an_instance_that_does_not_show_yet_is_not_gone() {
    let account = Account::new().await;
    let provider = account.provider().await;
    account.adjust(|it| it.hides_instances = true);
    let id = provider.launch(&simple(&account, "a")).await.unwrap().id;
    assert_eq!(provider.get(&id).await.unwrap().unwrap().state, InstanceState::Pending);
    assert!(matches!(provider.delete(&id).await, Err(Error::Unavailable(_))));
    assert!(matches!(account.provider().await.get(&id).await, Err(Error::Unavailable(_))));

    account.adjust(|it| it.hides_instances = false);
    provider.list().await.unwrap();
    provider.delete(&id).await.unwrap();
    provider.delete(&id).await.unwrap();
    assert_eq!([provider.get(&id).await, account.provider().await.get(&id).await], [Ok(None), Ok(None)]);
    assert_eq!(account.running_instances().await, [""; 0]);
}

#[tokio::test]
async fn throttling_is_retried_and_is_no_shortage() {
    let account = Account::new().await;
    let provider = account.provider().await;
    account.adjust(|it| it.throttled = [("ec2:CreateFleet", 2)].into());
    provider.launch(&simple(&account, "a")).await.unwrap();
    assert_eq!(account.calls("ec2:CreateFleet").iter().map(|it| it.field("ClientToken")).collect_vec(), ["a-0"; 3]);

    account.adjust(|it| it.throttled = [("ec2:CreateFleet", 100)].into());
    assert!(
        matches!(provider.launch(&simple(&account, "b")).await, Err(Error::Busy(why)) if why.contains("RequestLimit"))
    );
    assert_eq!(hidden(&provider, &account).await, []);
    account.adjust(|it| it.throttled = [("ec2:DescribeInstances", 100)].into());
    assert!(matches!(provider.list().await, Err(Error::Busy(_))));
}

#[tokio::test]
async fn a_template_is_shared_and_made_again_if_it_is_deleted() {
    let account = Account::new().await;
    let provider = account.provider().await;
    let requests = ["a", "b", "c"].map(|token| simple(&account, token));
    futures::future::try_join_all(requests.iter().map(|request| provider.launch(request))).await.unwrap();
    let [creation] = account.calls("ec2:CreateLaunchTemplate").try_into().unwrap();
    account.provider().await.launch(&simple(&account, "d")).await.unwrap();
    let name = creation.field("LaunchTemplateName");
    assert_eq!(account.ask("ec2:DescribeLaunchTemplates", &[], "launchTemplateName").await, [name]);

    account.moto().query("ec2", "DeleteLaunchTemplate", &[("LaunchTemplateName", name)]).await;
    assert!(matches!(provider.launch(&simple(&account, "e")).await, Err(Error::Busy(_))));
    provider.launch(&simple(&account, "e")).await.unwrap();

    assert_eq!(provider.list().await.unwrap().iter().map(|it| &it.token).sorted().join(""), "abcde");
    assert!(account.calls("ec2:DescribeInstances").iter().any(|call| !call.field("NextToken").is_empty()));
}

#[tokio::test]
async fn only_what_tenon_or_karpenter_launched_for_the_cluster_is_touched() {
    let account = Account::new().await;
    let provider = account.provider().await;
    let run = async |cluster: &str, key| {
        let fields = [
            ("ImageId", &*image_id("standard")),
            ("MinCount", "1"),
            ("MaxCount", "1"),
            ("TagSpecification.1.ResourceType", "instance"),
            ("TagSpecification.1.Tag.1.Key", &format!("kubernetes.io/cluster/{cluster}")),
            ("TagSpecification.1.Tag.1.Value", "owned"),
            ("TagSpecification.1.Tag.2.Key", key),
            ("TagSpecification.1.Tag.2.Value", "default"),
        ];
        account.ask("ec2:RunInstances", &fields, "instanceId").await.remove(0)
    };
    let karpenters = run(CLUSTER, keys::NODE_POOL).await;
    let foreign = [run(CLUSTER, "eks:nodegroup-name").await, run("staging", keys::NODE_POOL).await];
    let listed = provider.list().await.unwrap();
    assert_eq!(listed.iter().map(|it| (&*it.id, &*it.token)).collect_vec(), [(&*karpenters, "")]);
    for id in [&*foreign[0], &foreign[1], "i-*"] {
        assert!(matches!(provider.delete(id).await, Err(Error::Refused(_))), "{id}");
    }
    provider.delete(&karpenters).await.unwrap();
    assert_eq!(account.running_instances().await, foreign);
}
