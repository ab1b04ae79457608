//! What the provider offers for a class.

use itertools::Itertools;
use serde_json::json;
use tenon::cloud::aws::table;
use tenon::cloud::{Error, Provider};
use tenon::model::{Catalog, Settings};

use crate::support::{Account, ZONES, image_id};

fn names(catalog: &Catalog) -> String {
    catalog.types.iter().map(|it| &it.name).join(" ")
}

fn offerings(catalog: &Catalog, name: &str) -> Vec<String> {
    let offerings = &catalog.types.iter().find(|it| it.name == name).unwrap().offerings;
    offerings.iter().map(|it| format!("{} {} {}", it.capacity_type, it.zone, it.price.hourly())).collect()
}

#[tokio::test]
async fn only_what_the_class_can_launch_is_offered() {
    let account = Account::new().await;
    let provider = account.provider().await;

    // No image with Neuron drivers is published.
    let catalog = provider.catalog(&account.settings(json!({}))).await.unwrap();
    assert_eq!(names(&catalog), "c5.large g4dn.xlarge m5.large m5.xlarge m5n.24xlarge m6g.large t3.medium");
    let expected =
        ["on-demand us-east-1a 0.192", "on-demand us-east-1b 0.192", "spot us-east-1a 0.048", "spot us-east-1b 0.0576"];
    assert_eq!(offerings(&catalog, "m5.large"), expected);
    let gpu = &catalog.types[1];
    assert_eq!((gpu.allocatable.get("nvidia.com/gpu"), gpu.allocatable.memory >> 20), (1, 14481));
    let labels = gpu.node_labels(&gpu.offerings[0]);
    assert_eq!(labels["karpenter.k8s.aws/instance-gpu-name"], "t4");
    assert!(labels["topology.k8s.aws/zone-id"].starts_with("use1-az"), "{labels:?}");

    let narrow = json!({
        "subnetSelector": {"karpenter.sh/discovery": null, "aws::ids": account.subnets[1]},
        "amiSelector": {"aws::ids": image_id("standard-arm")},
    });
    let settings = Settings { kubelet: Some(json!({"maxPods": 12})), ..account.settings(narrow) };
    let catalog = provider.catalog(&settings).await.unwrap();
    assert_eq!((names(&catalog).as_str(), catalog.types[0].allocatable.pods), ("m6g.large", 12));
    assert!(catalog.types[0].offerings.iter().all(|offering| offering.zone == ZONES[1]));

    let first_pages =
        account.calls("ec2:DescribeInstanceTypes").into_iter().filter(|it| it.field("NextToken").is_empty());
    assert_eq!(first_pages.count(), 1, "classes share one list of types");
}

#[tokio::test]
async fn the_shipped_prices_stand_in_for_those_that_are_denied() {
    let account = Account::new().await;
    account.adjust(|it| it.denied = vec!["pricing:GetProducts", "ec2:DescribeSpotPriceHistory"]);
    let catalog = account.provider().await.catalog(&account.settings(json!({}))).await.unwrap();
    assert_eq!(offerings(&catalog, "m5.large")[1..3], ["on-demand us-east-1b 0.096", "spot us-east-1a 0.0384"]);
}

#[tokio::test]
async fn a_named_instance_profile_works_while_iam_does_not_answer_or_refuses() {
    let account = Account::new().await;
    account.adjust(|it| it.throttled = [("iam:GetInstanceProfile", usize::MAX)].into());
    let catalog = account.provider().await.catalog(&account.settings(json!({}))).await.unwrap();
    assert!(names(&catalog).contains("m5.large") && !account.calls("iam:").is_empty());

    account.adjust(|it| it.denied = vec!["iam:GetInstanceProfile"]);
    assert_eq!(account.provider().await.catalog(&account.settings(json!({}))).await, Ok(catalog));
}

#[tokio::test]
async fn a_class_that_cannot_work_is_refused_with_the_cause() {
    let account = Account::new().await;
    let provider = account.provider().await;
    let cases = [
        (json!({"subnetSelector": {"tier": "none"}}), "no subnet matches"),
        (json!({"securityGroupSelector": {"tier": "*"}}), "no security group matches"),
        (json!({"amiSelector": {"aws::name": "nothing-*"}}), "no image matches"),
        (json!({"amiSelector": {"aws::name": "standard", "aws::owners": "999999999999"}}), "no image matches"),
        (json!({"amiFamily": null}), "SSM has no parameter /aws/service/eks/optimized-ami/1.34/amazon-linux-2/"),
        (json!({"amiFamily": "Windows2022"}), "amiFamily: \"Windows2022\" is not supported"),
        (json!({"spaceships": 1}), "Tenon cannot honour spaceships"),
        (json!({"instanceProfile": "missing"}), "there is no instance profile missing"),
        (json!({"amiFamily": "Bottlerocket", "userData": "#!/bin/sh\nreboot now"}), "user data: line 2 is not TOML"),
    ];
    for (patch, cause) in cases {
        let error = provider.catalog(&account.settings(patch)).await.unwrap_err();
        assert!(matches!(&error, Error::Refused(why) if why.contains(cause)), "{error}");
    }
    account.adjust(|it| it.denied = vec!["ec2:DescribeSubnets"]);
    let error = provider.catalog(&account.settings(json!({}))).await.unwrap_err();
    assert_eq!(error, Error::Refused("provider: ec2:DescribeSubnets: UnauthorizedOperation: injected".into()));
}

#[tokio::test]
async fn the_command_regenerates_the_shipped_table() {
    let account = Account::new().await;
    account.adjust(|it| (it.types, it.price_factor) = (vec![], 1.0));
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_tenon"));
    account.configure(&mut command).arg("ec2-table");
    let output = tokio::process::Command::from(command).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let rows = table::parse(&String::from_utf8(output.stdout).unwrap()).unwrap();
    assert_eq!(rows.len(), table::TYPES.len());
    for (row, shipped) in rows.iter().zip(&*table::TYPES) {
        assert_eq!(row, shipped);
    }
}
