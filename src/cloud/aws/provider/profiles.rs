//! The instance profile of a class: the one that it names, Karpenter's for its role, or Tenon's own.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::time::timeout;
use tracing::info;
use xxhash_rust::xxh3::xxh3_128;

use super::{MINUTE, is_old};
use crate::api::ec2::{Class, Findings, Identity};
use crate::cloud::Error;
use crate::cloud::aws::{Config, Sdk, instances};
use crate::cloud::cache::Cache;

const PROFILE_CHECK: Duration = Duration::from_secs(10);
/// How long EC2 may take to learn of an instance profile from IAM.
const PROFILE_DELAY: Duration = Duration::from_secs(60);

pub(super) struct Profiles {
    config: Config,
    sdk: Sdk,
    /// The names of Tenon's own profiles that are known to exist.
    known: Cache<String, ()>,
    last_made_at: Mutex<Option<Instant>>,
}

impl Profiles {
    pub fn new(config: Config, sdk: Sdk) -> Self {
        Self { config, sdk, known: Cache::new(MINUTE), last_made_at: Mutex::default() }
    }

    pub async fn of(&self, class: &Class) -> Result<String, Error> {
        let name = match &class.identity {
            Identity::Role(role) => return self.for_role(role, class.profile_in_status.as_ref()).await,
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
    async fn for_role(&self, role: &str, in_status: Option<&String>) -> Result<String, Error> {
        let own = self.own_name(role);
        let Some(name) = in_status.filter(|name| **name != own) else { return Ok(own) };
        let has_role = self.sdk.profile(name).await?.is_some_and(|it| it.role.as_deref() == Some(without_path(role)));
        Ok(if has_role { name.clone() } else { own })
    }

    /// The role of a class whose profile is Tenon's to make.
    pub fn role_of_own_profile<'a>(&self, class: &'a Class, findings: &Findings) -> Option<&'a str> {
        let Identity::Role(role) = &class.identity else { return None };
        (findings.instance_profile == Some(self.own_name(role))).then_some(role)
    }

    /// Makes the profile of a class that names a role. Resolving does not, since observers and standbys resolve too.
    pub async fn ensure(&self, class_name: &str, class: &Class, findings: &Findings) -> Result<(), Error> {
        let Some(role) = self.role_of_own_profile(class, findings) else { return Ok(()) };
        let name = self.own_name(role);
        let ensure = async {
            if self.sdk.profile(&name).await?.is_none_or(|profile| profile.role.is_none()) {
                let tags = instances::profile_tags(&self.config.cluster, self.sdk.region(), class_name);
                self.sdk.create_profile(&name, &self.path(), without_path(role), &tags).await?;
                info!(profile = name, role, "made an instance profile");
                *self.last_made_at.lock() = Some(Instant::now());
            }
            Ok(())
        };
        self.known.get(&name, ensure.boxed()).await.map(drop)
    }

    /// Whether EC2 may not have learned yet of a profile that Tenon has made.
    pub fn may_be_unknown_to_ec2(&self) -> bool {
        self.last_made_at.lock().is_some_and(|at| at.elapsed() < PROFILE_DELAY)
    }

    /// `used` gives the names of the profiles that must stay. It is awaited only if there is an old profile.
    pub async fn delete_unused(&self, used: impl Future<Output = Result<HashSet<String>, Error>>) -> Result<(), Error> {
        let path = self.path();
        let mut unused = self.sdk.profiles(&path).await?;
        unused.retain(|profile| profile.path == path && is_old(profile.created_at));
        if unused.is_empty() {
            return Ok(());
        }
        let used = used.await?;
        unused.retain(|profile| !used.contains(&profile.name));
        for profile in &unused {
            self.sdk.delete_profile(profile).await?;
            info!(profile = profile.name, "deleted an unused instance profile");
        }
        Ok(())
    }

    /// One for each role, so that editing a class leaves its running nodes their permissions.
    pub fn own_name(&self, role: &str) -> String {
        format!("tenon-{:032x}", xxh3_128(format!("{}{role}", self.path()).as_bytes()))
    }

    fn path(&self) -> String {
        format!("/tenon/{}/{}/", self.sdk.region(), self.config.cluster)
    }
}

/// IAM takes and gives a role's name without its path.
fn without_path(role: &str) -> &str {
    role.rsplit('/').next().unwrap_or(role)
}
