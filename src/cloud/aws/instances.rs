//! Instances: how they are tagged, which are this cluster's, and when one that EC2 does not show is gone.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::keys as aws;
use crate::api::ec2::{Filters, Kind};
use crate::cloud::{Error, LaunchRequest};
use crate::model::{Instance, InstanceState, Name, OfferingId, keys};

/// How long a change may take to show in EC2's answers.
pub const CONSISTENT_AFTER: Duration = Duration::from_secs(300);
pub const REMEMBERED_FOR: Duration = Duration::from_secs(3600);
/// Node groups carry the cluster's tag too. One of these shows that Tenon or Karpenter made the instance.
const MAKER_TAGS: [&str; 3] = [aws::TOKEN_TAG, keys::NODE_POOL, keys::PROVISIONER_NAME];

pub type Tags = BTreeMap<String, String>;

/// An instance as EC2 describes it.
#[derive(Clone, Debug, Default)]
pub struct Described {
    pub id: Name,
    pub state: String,
    pub launched_at: Timestamp,
    pub offering: OfferingId,
    pub image: String,
    pub subnet: String,
    pub security_groups: BTreeSet<String>,
    pub profile_arn: String,
    pub tags: Tags,
}

impl Described {
    pub fn belongs_to(&self, cluster: &str) -> bool {
        self.tags.get(&aws::cluster_tag(cluster)).is_some_and(|value| value == aws::OWNED)
            && MAKER_TAGS.iter().any(|key| self.tags.contains_key(*key))
    }

    pub fn to_model(&self) -> Instance {
        let state = match self.state.as_str() {
            "running" => InstanceState::Running,
            "shutting-down" | "terminated" => InstanceState::Terminating,
            "stopping" | "stopped" => InstanceState::Failed,
            _ => InstanceState::Pending,
        };
        let tag = |key: &str| self.tags.get(key).map(Name::from).unwrap_or_default();
        Instance {
            id: self.id.clone(),
            provider_id: Some(format!("aws:///{}/{}", self.offering.zone, self.id).into()),
            state,
            launched_at: self.launched_at,
            token: tag(aws::TOKEN_TAG),
            claim: tag(aws::CLAIM_TAG),
            offering: self.offering.clone(),
            image: (!self.image.is_empty()).then(|| self.image.as_str().into()),
            ..Instance::default()
        }
    }
}

/// Anything else could act as a wildcard in a filter.
pub fn is_id(text: &str) -> bool {
    text.strip_prefix("i-").is_some_and(|rest| !rest.is_empty() && rest.chars().all(|c| c.is_ascii_hexdigit()))
}

/// Selects the cluster's instances that are not terminated.
pub fn filters(cluster: &str) -> Filters {
    let states = ["pending", "running", "shutting-down", "stopping", "stopped"];
    vec![
        (format!("tag:{}", aws::cluster_tag(cluster)), vec![aws::OWNED.into()]),
        ("tag-key".into(), MAKER_TAGS.map(Into::into).into()),
        ("instance-state-name".into(), states.map(Into::into).into()),
    ]
}

/// What all of a pool's resources are tagged with.
pub fn pool_tags(cluster: &str, class_tags: &Tags, request: &LaunchRequest) -> Tags {
    let mut tags = class_tags.clone();
    tags.extend([(aws::cluster_tag(cluster), aws::OWNED.into()), (aws::CLUSTER_NAME_TAG.into(), cluster.into())]);
    for key in [keys::NODE_POOL, keys::PROVISIONER_NAME] {
        tags.extend(request.labels.get(key).map(|pool| (key.into(), pool.to_string())));
    }
    if tags.contains_key(keys::PROVISIONER_NAME) {
        tags.insert("karpenter.sh/managed-by".into(), cluster.into());
    }
    let class = request.settings.class.as_ref().filter(|class| Kind::of(class) == Some(Kind::NodeClass));
    tags.extend(class.map(|class| (aws::CLASS_TAG.into(), class.name.to_string())));
    tags
}

/// What Karpenter's policy demands of a new instance profile, so that its role serves Tenon too.
pub fn profile_tags(cluster: &str, region: &str, class: &str) -> Tags {
    let tags = [(aws::CLUSTER_NAME_TAG, cluster), (aws::CLASS_TAG, class), (keys::REGION, region)];
    let tags = tags.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned()));
    tags.chain([(aws::cluster_tag(cluster), aws::OWNED.into())]).collect()
}

pub fn claim_tags(pool_tags: &Tags, request: &LaunchRequest) -> Tags {
    let mut tags = pool_tags.clone();
    tags.entry("Name".into()).or_insert_with(|| request.claim.to_string());
    tags.insert(aws::CLAIM_TAG.into(), request.claim.to_string());
    tags.insert(aws::TOKEN_TAG.into(), request.token.to_string());
    tags
}

/// What this process knows of instances that EC2 may not show. EC2 shows a terminated one for about an hour, so one that
/// it does not show at all is either very new or long gone.
#[derive(Debug, Default)]
pub struct Sightings(HashMap<Name, (Instant, Sighting)>);

#[derive(Debug)]
enum Sighting {
    Launched(Box<Instance>),
    Ended,
    Missed,
}

impl Sightings {
    pub fn launched(&mut self, instance: &Instance, now: Instant) {
        self.note(&instance.id, Sighting::Launched(Box::new(instance.clone())), now);
    }

    pub fn ended(&mut self, id: &str, now: Instant) {
        self.note(id, Sighting::Ended, now);
    }

    pub fn shown(&mut self, id: &str) {
        if matches!(self.0.get(id), Some((_, Sighting::Missed))) {
            self.0.remove(id);
        }
    }

    pub fn was_launched(&self, id: &str) -> bool {
        matches!(self.0.get(id), Some((_, Sighting::Launched(_))))
    }

    /// What to make of an instance that EC2 does not show.
    pub fn missed(&mut self, id: &str, now: Instant) -> Result<Option<Instance>, Error> {
        match self.0.entry(id.into()).or_insert((now, Sighting::Missed)) {
            (_, Sighting::Ended) => Ok(None),
            (since, _) if now >= *since + CONSISTENT_AFTER => Ok(None),
            (_, Sighting::Launched(instance)) => Ok(Some((**instance).clone())),
            (_, Sighting::Missed) => Err(Error::Unavailable(format!("EC2 does not show {id}, which may be too new"))),
        }
    }

    fn note(&mut self, id: &str, sighting: Sighting, now: Instant) {
        self.0.retain(|_, (since, _)| now < *since + REMEMBERED_FOR);
        self.0.insert(id.into(), (now, sighting));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unseen_instance_is_gone_only_after_a_wait_or_its_end() {
        let instance = Described { id: "new".into(), ..Described::default() }.to_model();
        let (mut sightings, now) = (Sightings::default(), Instant::now());
        let later = now + CONSISTENT_AFTER;
        sightings.launched(&instance, now);
        sightings.ended("ended", now);
        assert_eq!(sightings.missed("new", now), Ok(Some(instance)));
        assert_eq!(sightings.missed("ended", now), Ok(None));
        for id in ["unknown", "flickering"] {
            assert!(matches!(sightings.missed(id, now), Err(Error::Unavailable(_))));
        }
        sightings.shown("flickering");
        assert_eq!([sightings.missed("new", later), sightings.missed("unknown", later)], [Ok(None), Ok(None)]);
        assert!(matches!(sightings.missed("flickering", later), Err(Error::Unavailable(_))));
    }

    #[test]
    fn a_node_groups_instance_is_not_ours() {
        let cases: [(&[(&str, &str)], bool); 5] = [
            (&[("kubernetes.io/cluster/c", "owned"), (keys::NODE_POOL, "default")], true),
            (&[("kubernetes.io/cluster/c", "owned"), (aws::TOKEN_TAG, "uid")], true),
            (&[("kubernetes.io/cluster/c", "owned"), ("eks:nodegroup-name", "system")], false),
            (&[("kubernetes.io/cluster/c", "shared"), (keys::NODE_POOL, "default")], false),
            (&[("kubernetes.io/cluster/d", "owned"), (aws::TOKEN_TAG, "uid")], false),
        ];
        for (tags, expected) in cases {
            let tags = tags.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
            let instance = Described { tags, ..Described::default() };
            assert_eq!(instance.belongs_to("c"), expected, "{instance:?}");
        }
    }
}
