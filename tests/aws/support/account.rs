//! An account as a user would have it: a network, an EKS cluster, roles for nodes and a queue.

use std::process::Command;
use std::sync::Arc;

use aws_config::{BehaviorVersion, Region};
use aws_sdk_ec2::config::Credentials;
use reqwest::Method;
use serde_json::{Value, json};
use tenon::cloud::aws::{AwsProvider, Config, Sdk};
use tenon::model::Settings;
use tenon::sim::Port;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::moto::{self, Moto, image_id};
use super::proxy::{Behaviour, Proxy};
use super::{Call, Launch, xml};

pub const CLUSTER: &str = "prod";
pub const ZONES: [&str; 2] = ["us-east-1a", "us-east-1b"];
pub const ROLES: [&str; 2] = ["nodes", "other-nodes"];
pub const PROFILE: &str = "hand-made";
pub const QUEUE: &str = "interruptions";
pub const SECRET_KEY: &str = "dummy-secret-key";
const REGION: &str = "us-east-1";
const TYPES: [&str; 8] =
    ["c5.large", "m5.large", "m5.xlarge", "m6g.large", "t3.medium", "g4dn.xlarge", "inf2.xlarge", "m5n.24xlarge"];

pub struct Account {
    /// One in each zone, tagged for discovery, and then one in the first zone that is not.
    pub subnets: Vec<String>,
    /// One that is tagged for discovery, and one that is not.
    pub groups: Vec<String>,
    proxy: Arc<Proxy>,
    url: String,
    /// Where no API server listens.
    no_cluster: Port,
    _server: JoinSet<()>,
}

impl Account {
    pub async fn new() -> Self {
        let moto = Moto::new_account().await;
        let created = async |action, fields: &[(&str, &str)], id| {
            xml::texts(&moto.query("ec2", action, fields).await, id).remove(0)
        };
        let vpc = created("CreateVpc", &[("CidrBlock", "10.0.0.0/16")], "vpcId").await;
        let (mut subnets, mut groups) = (Vec::new(), Vec::new());
        for (index, zone) in [ZONES[0], ZONES[1], ZONES[0]].into_iter().enumerate() {
            let fields = [("VpcId", &*vpc), ("AvailabilityZone", zone), ("CidrBlock", &format!("10.0.{index}.0/24"))];
            subnets.push(created("CreateSubnet", &fields, "subnetId").await);
        }
        for name in ["nodes", "spare"] {
            let fields = [("VpcId", &*vpc), ("GroupName", name), ("GroupDescription", name)];
            groups.push(created("CreateSecurityGroup", &fields, "groupId").await);
        }
        for id in [&subnets[0], &subnets[1], &groups[0]] {
            let fields =
                [("ResourceId.1", id.as_str()), ("Tag.1.Key", "karpenter.sh/discovery"), ("Tag.1.Value", CLUSTER)];
            moto.query("ec2", "CreateTags", &fields).await;
        }
        for role in ROLES {
            moto.query("iam", "CreateRole", &[("RoleName", role), ("AssumeRolePolicyDocument", "{}")]).await;
        }
        moto.query("iam", "CreateInstanceProfile", &[("InstanceProfileName", PROFILE)]).await;
        moto.sqs("CreateQueue", json!({"QueueName": QUEUE})).await;
        let cluster = json!({"name": CLUSTER, "version": "1.34", "roleArn": "arn:aws:iam::123456789012:role/eks", "resourcesVpcConfig": {}});
        moto::succeed(moto.request("eks", Method::POST, "/clusters").json(&cluster)).await;

        let al2023 = "eks/optimized-ami/1.34/amazon-linux-2023";
        let parameters = [
            (format!("{al2023}/x86_64/standard/recommended"), "standard"),
            (format!("{al2023}/arm64/standard/recommended"), "standard-arm"),
            (format!("{al2023}/x86_64/nvidia/recommended"), "nvidia"),
            (format!("{al2023}/x86_64/standard/amazon-eks-node-al2023-x86_64-standard-1.34-v20260801"), "newer"),
            ("bottlerocket/aws-k8s-1.34/x86_64/latest".to_owned(), "bottlerocket"),
            ("bottlerocket/aws-k8s-1.34/arm64/latest".to_owned(), "standard-arm"),
        ];
        let parameters =
            parameters.map(|(path, image)| (format!("/aws/service/{path}/image_id"), image_id(image))).into();
        let zones = subnets.iter().cloned().zip([ZONES[0], ZONES[1], ZONES[0]]).collect();
        let proxy = Proxy::new(
            moto,
            Behaviour { types: TYPES.into(), parameters, zones, price_factor: 2.0, ..Behaviour::default() },
        );
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (mut server, router) = (JoinSet::new(), proxy.router());
        server.spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { subnets, groups, proxy, url, no_cluster: Port::reserve().unwrap(), _server: server }
    }

    /// With no memory of any other, as after a crash, and with no Kubernetes API.
    pub async fn provider(&self) -> AwsProvider {
        self.provider_of(CLUSTER, self.no_cluster()).await
    }

    pub fn no_cluster(&self) -> kube::Client {
        kube::Config::new(self.no_cluster.url("http").parse().unwrap()).try_into().unwrap()
    }

    pub async fn provider_of(&self, cluster: &str, client: kube::Client) -> AwsProvider {
        let loader =
            aws_config::defaults(BehaviorVersion::latest()).endpoint_url(&self.url).region(Region::new(REGION));
        let sdk =
            Sdk::load(loader.credentials_provider(Credentials::new("dummy", SECRET_KEY, None, None, "tests"))).await;
        let config =
            Config { cluster: cluster.into(), default_instance_profile: Some(PROFILE.into()), ..Config::default() };
        AwsProvider::new(config, sdk.unwrap(), client).unwrap()
    }

    /// Points a `tenon` at this account and at no other.
    pub fn configure<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"AWS_")) {
            command.env_remove(name);
        }
        command.envs([
            ("AWS_ENDPOINT_URL", self.url.as_str()),
            ("AWS_REGION", REGION),
            ("AWS_ACCESS_KEY_ID", "dummy"),
            ("AWS_SECRET_ACCESS_KEY", SECRET_KEY),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_CONFIG_FILE", "/dev/null"),
            ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
            ("NO_PROXY", "127.0.0.1"),
        ])
    }

    /// An inline provider that works, with this merged in.
    pub fn settings(&self, patch: Value) -> Settings {
        let discovery = json!({"karpenter.sh/discovery": CLUSTER});
        let mut provider =
            json!({"amiFamily": "AL2023", "subnetSelector": discovery, "securityGroupSelector": discovery});
        json_patch::merge(&mut provider, &patch);
        Settings { provider: Some(provider), ..Settings::default() }
    }

    pub fn adjust<T>(&self, change: impl FnOnce(&mut Behaviour) -> T) -> T {
        change(&mut self.proxy.behaviour.lock())
    }

    pub fn launches(&self) -> Vec<Launch> {
        self.proxy.behaviour.lock().launches.clone()
    }

    /// Those whose action starts with this.
    pub fn calls(&self, action: &str) -> Vec<Call> {
        self.proxy.behaviour.lock().calls.iter().filter(|call| call.action.starts_with(action)).cloned().collect()
    }

    pub fn moto(&self) -> &Moto {
        &self.proxy.moto
    }

    /// From moto itself, the text of each `element` in the answer.
    pub async fn ask(&self, action: &str, fields: &[(&str, &str)], element: &str) -> Vec<String> {
        let (service, action) = action.split_once(':').unwrap();
        xml::texts(&self.moto().query(service, action, fields).await, element)
    }

    pub async fn running_instances(&self) -> Vec<String> {
        let filter = [("Filter.1.Name", "instance-state-name"), ("Filter.1.Value.1", "running")];
        self.ask("ec2:DescribeInstances", &filter, "instanceId").await
    }

    /// Sends the warning that comes two minutes before a spot instance is taken back.
    pub async fn interrupt(&self, id: &str) {
        let kind = "EC2 Spot Instance Interruption Warning";
        self.send(&json!({"source": "aws.ec2", "detail-type": kind, "detail": {"instance-id": id}}).to_string()).await;
    }

    pub async fn send(&self, message: &str) {
        self.moto().sqs("SendMessage", json!({"QueueUrl": QUEUE, "MessageBody": message})).await;
    }

    pub async fn queue_length(&self) -> u32 {
        let answer = self.moto().sqs("GetQueueAttributes", json!({"QueueUrl": QUEUE, "AttributeNames": ["All"]})).await;
        let count = |name: &str| answer["Attributes"][name].as_str().unwrap().parse::<u32>().unwrap();
        count("ApproximateNumberOfMessages") + count("ApproximateNumberOfMessagesNotVisible")
    }
}
