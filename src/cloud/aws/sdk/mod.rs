//! Every call to AWS, and no decision. `docs/aws-iam-policy.json` allows exactly these.

mod compute;
mod dry_run;
mod launch_template;
mod pace;
mod profiles;
mod queue;
mod range;
mod selectors;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, ConfigLoader, Region};
use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_ec2::primitives::DateTime;
use aws_sdk_ec2::types::{Filter, ResourceType, Tag, TagSpecification};
use jiff::Timestamp;

use self::pace::Pace;
use super::fault::Fault;
use super::instances::Tags;
use super::prices;
use crate::api::ec2::Filters;
use crate::model::Name;

/// Longer than a poll of the queue.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(60);
/// The most that most of EC2's lists give at once.
const PAGE_SIZE: i32 = 1000;

#[derive(Clone)]
pub struct Sdk {
    region: Name,
    pace: Arc<Pace>,
    ec2: aws_sdk_ec2::Client,
    eks: aws_sdk_eks::Client,
    iam: aws_sdk_iam::Client,
    pricing: aws_sdk_pricing::Client,
    sqs: aws_sdk_sqs::Client,
    ssm: aws_sdk_ssm::Client,
}

impl Sdk {
    /// Finds region, credentials and endpoints as the AWS CLI does.
    pub async fn from_environment() -> anyhow::Result<Self> {
        Self::load(aws_config::defaults(BehaviorVersion::latest())).await
    }

    pub async fn load(loader: ConfigLoader) -> anyhow::Result<Self> {
        let timeouts = TimeoutConfig::builder().operation_attempt_timeout(ATTEMPT_TIMEOUT).build();
        let config = loader.timeout_config(timeouts).load().await;
        let region: Name = config.region().context("no AWS region is configured: set AWS_REGION")?.as_ref().into();
        let pricing = aws_sdk_pricing::config::Builder::from(&config).region(Region::new(prices::api_region(&region)));
        Ok(Self {
            region,
            pace: Arc::default(),
            ec2: aws_sdk_ec2::Client::new(&config),
            eks: aws_sdk_eks::Client::new(&config),
            iam: aws_sdk_iam::Client::new(&config),
            pricing: aws_sdk_pricing::Client::from_conf(pricing.build()),
            sqs: aws_sdk_sqs::Client::new(&config),
            ssm: aws_sdk_ssm::Client::new(&config),
        })
    }

    pub fn region(&self) -> &str {
        &self.region
    }
}

/// What is left once the SDK has given up retrying.
fn fault<E>(action: &'static str) -> impl Fn(SdkError<E>) -> Fault
where
    E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static,
{
    move |error| {
        let is_passing = error.raw_response().is_none_or(|answer| !answer.status().is_client_error());
        let code = error.code().unwrap_or("NoAnswer").to_owned();
        let stated = error.message().map(str::to_owned);
        let message = stated.unwrap_or_else(|| format!("{:#}", anyhow::Error::new(error)));
        Fault { action, code, message, is_passing }
    }
}

/// `None` for an error that only says that the thing is there already, or is not.
fn unless<T>(outcome: Result<T, Fault>, codes: &[&str]) -> Result<Option<T>, Fault> {
    match outcome {
        Err(fault) if codes.contains(&fault.code.as_str()) => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn to_filters(filters: &Filters) -> Option<Vec<Filter>> {
    Some(
        filters
            .iter()
            .map(|(name, values)| Filter::builder().name(name).set_values(Some(values.clone())).build())
            .collect(),
    )
}

fn to_tags(tags: &Tags) -> Option<Vec<Tag>> {
    Some(tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build()).collect())
}

fn tagged(kind: ResourceType, tags: &Tags) -> TagSpecification {
    TagSpecification::builder().resource_type(kind).set_tags(to_tags(tags)).build()
}

fn from_tags(tags: &[Tag]) -> Tags {
    tags.iter().map(|tag| (text(tag.key()), text(tag.value()))).collect()
}

fn text(value: Option<&str>) -> String {
    value.unwrap_or_default().to_owned()
}

/// An unknown time is now, so that nothing is removed for its age.
fn timestamp(time: Option<&DateTime>) -> Timestamp {
    time.and_then(|time| Timestamp::from_nanosecond(time.as_nanos()).ok()).unwrap_or_else(Timestamp::now)
}
