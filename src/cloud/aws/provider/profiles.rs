//! The instance profile of a class: the one that it names, Karpenter's for its role, or Tenon's own.

use std::time::{Duration, Instant};

use futures::FutureExt;
use tokio::time::timeout;
use tracing::info;
use xxhash_rust::xxh3::xxh3_128;

use super::AwsProvider;
use crate::api::ec2::{Class, Findings, Identity};
use crate::cloud::Error;
use crate::cloud::aws::instances;

const PROFILE_CHECK: Duration = Duration::from_secs(10);

impl AwsProvider {
    pub(super) async fn instance_profile(&self, class: &Class) -> Result<String, Error> {
        let name = match &class.identity {
            Identity::Role(role) => return self.profile_for(role, class.profile_in_status.as_ref()).await,
            Identity::Profile(name) => name,
            Identity::Unstated => self.config.default_instance_profile.as_ref().ok_or_else(|| {
                Error::Refused("it names no instanceProfile, and there is no --default-instance-profile".into())
            })?,
        };
        // A private cluster cannot reach IAM, some accounts deny it all reads, and EC2 checks the name at launch anyway.
        match timeout(PROFILE_CHECK, self.sdk.profile(name)).await {
            Ok(Ok(None)) => Err(Error::Refused(format!("there is no instance profile {name}"))),
            _ => Ok(name.clone()),
        }
    }

    /// The profile that the class has already is kept while it has the role, so a takeover needs no right to make one.
    async fn profile_for(&self, role: &str, in_status: Option<&String>) -> Result<String, Error> {
        let own = self.profile_name(role);
        let Some(name) = in_status.filter(|name| **name != own) else { return Ok(own) };
        let has_role = self.sdk.profile(name).await?.is_some_and(|it| it.role.as_deref() == Some(without_path(role)));
        Ok(if has_role { name.clone() } else { own })
    }

    /// The role of a class whose profile is Tenon's to make.
    pub(super) fn role_of_own_profile<'a>(&self, class: &'a Class, findings: &Findings) -> Option<&'a str> {
        let Identity::Role(role) = &class.identity else { return None };
        (findings.instance_profile == Some(self.profile_name(role))).then_some(role)
    }

    /// Makes the profile of a class that names a role. Resolving does not, since observers and standbys resolve too.
    pub(super) async fn ensure_profile(
        &self,
        class_name: &str,
        class: &Class,
        findings: &Findings,
    ) -> Result<(), Error> {
        let Some(role) = self.role_of_own_profile(class, findings) else { return Ok(()) };
        let name = self.profile_name(role);
        let ensure = async {
            if self.sdk.profile(&name).await?.is_none_or(|profile| profile.role.is_none()) {
                let tags = instances::profile_tags(&self.config.cluster, self.sdk.region(), class_name);
                self.sdk.create_profile(&name, &self.profile_path(), without_path(role), &tags).await?;
                info!(profile = name, role, "made an instance profile");
                self.memory.lock().profile_made_at = Some(Instant::now());
            }
            Ok(())
        };
        self.profiles.get(&name, ensure.boxed()).await.map(drop)
    }

    /// One for each role, so that editing a class leaves its running nodes their permissions.
    pub(super) fn profile_name(&self, role: &str) -> String {
        format!("tenon-{:032x}", xxh3_128(format!("{}{role}", self.profile_path()).as_bytes()))
    }

    pub(super) fn profile_path(&self) -> String {
        format!("/tenon/{}/{}/", self.sdk.region(), self.config.cluster)
    }
}

/// IAM takes and gives a role's name without its path.
fn without_path(role: &str) -> &str {
    role.rsplit('/').next().unwrap_or(role)
}
