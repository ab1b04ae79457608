//! Instance profiles.

use aws_sdk_iam::types::{InstanceProfile, Tag};
use jiff::Timestamp;

use super::{Sdk, fault, timestamp, unless};
use crate::cloud::aws::fault::Fault;
use crate::cloud::aws::instances::Tags;

const ABSENT: &str = "NoSuchEntity";

pub struct Profile {
    pub name: String,
    pub path: String,
    pub role: Option<String>,
    pub created_at: Timestamp,
}

impl From<&InstanceProfile> for Profile {
    fn from(profile: &InstanceProfile) -> Self {
        Self {
            name: profile.instance_profile_name().to_owned(),
            path: profile.path().to_owned(),
            role: profile.roles().first().map(|role| role.role_name().to_owned()),
            created_at: timestamp(Some(profile.create_date())),
        }
    }
}

impl Sdk {
    pub async fn profile(&self, name: &str) -> Result<Option<Profile>, Fault> {
        let answer = self.iam.get_instance_profile().instance_profile_name(name).send().await;
        let answer = unless(answer.map_err(fault("iam:GetInstanceProfile")), &[ABSENT])?;
        Ok(answer.and_then(|answer| answer.instance_profile().map(Profile::from)))
    }

    pub async fn profiles(&self, path: &str) -> Result<Vec<Profile>, Fault> {
        let pages = self.iam.list_instance_profiles().path_prefix(path).into_paginator();
        let profiles = pages.items().send().try_collect().await.map_err(fault("iam:ListInstanceProfiles"))?;
        Ok(profiles.iter().map(Profile::from).collect())
    }

    /// Another replica may be doing the same.
    pub async fn create_profile(&self, name: &str, path: &str, role: &str, tags: &Tags) -> Result<(), Fault> {
        let tags =
            tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build().expect("both fields are set"));
        let call = self.iam.create_instance_profile().instance_profile_name(name).path(path);
        let created = call.set_tags(Some(tags.collect())).send().await;
        unless(created.map_err(fault("iam:CreateInstanceProfile")), &["EntityAlreadyExists"])?;
        let added = self.iam.add_role_to_instance_profile().instance_profile_name(name).role_name(role).send().await;
        unless(added.map_err(fault("iam:AddRoleToInstanceProfile")), &["LimitExceeded", "EntityAlreadyExists"])
            .map(drop)
    }

    pub async fn delete_profile(&self, profile: &Profile) -> Result<(), Fault> {
        if let Some(role) = &profile.role {
            let call =
                self.iam.remove_role_from_instance_profile().instance_profile_name(&profile.name).role_name(role);
            unless(call.send().await.map_err(fault("iam:RemoveRoleFromInstanceProfile")), &[ABSENT])?;
        }
        let deleted = self.iam.delete_instance_profile().instance_profile_name(&profile.name).send().await;
        unless(deleted.map_err(fault("iam:DeleteInstanceProfile")), &[ABSENT]).map(drop)
    }
}
