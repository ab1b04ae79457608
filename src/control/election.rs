//! Leader election on a Lease.
//!
//! Every write names the version that it replaces. kube-lease-manager releases without doing so, and goes on
//! reporting leadership while its calls fail.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::{info, warn};

use super::kube_calls::has_code;
use super::lease_deadline::LeaseDeadline;
use super::retry::Retry;
use crate::api::lease::LEADER as LEASE;
use crate::model::timing::{LEASE_DURATION, LEASE_RENEW_DEADLINE};

const RENEW_EVERY: Duration = Duration::from_secs(3);
const TRY_EVERY: Duration = Duration::from_millis(500);
const CALL_TIMEOUT: Duration = Duration::from_secs(4);

pub(super) struct Election {
    leases: Api<Lease>,
    /// The replica's name and a random part.
    identity: String,
    /// Until this process has led, a Lease under its replica's name was left by the process that it replaces.
    inherits_lease: bool,
    /// The Lease's version and since when it has been seen. Clocks differ, so the times in it are not compared.
    observed: Option<(String, Instant)>,
    deadline: LeaseDeadline,
}

impl Election {
    pub fn new(client: Client, replica: &str, deadline: LeaseDeadline) -> Self {
        let identity = format!("{replica}_{:08x}", fastrand::u32(..));
        Self { leases: Api::default_namespaced(client), identity, inherits_lease: true, observed: None, deadline }
    }

    pub async fn win(&mut self) {
        let mut retry = Retry::default();
        loop {
            match retry.after("contend for the Lease", self.attempt().await) {
                Ok(Some(end)) => {
                    self.deadline.begin(end);
                    return info!(identity = self.identity, "leading");
                }
                Ok(None) => sleep(TRY_EVERY).await,
                Err(pause) => sleep(pause).await,
            }
        }
    }

    /// Renews, and returns when this replica must stop leading.
    pub async fn hold(&mut self) {
        let mut pause = RENEW_EVERY;
        while let Some(deadline) = self.deadline.ends_at() {
            let renewal = async {
                sleep(pause).await;
                self.attempt().await
            };
            match timeout_at(deadline, renewal).await {
                Ok(Ok(Some(end))) => {
                    self.deadline.extend(end);
                    pause = RENEW_EVERY;
                }
                Ok(Err(_)) => pause = TRY_EVERY,
                Ok(Ok(None)) | Err(_) => self.deadline.end(),
            }
        }
        warn!("no longer leading: the Lease could not be renewed");
    }

    /// Lets another replica take over at once.
    pub async fn resign(&mut self) {
        let was_leading = self.deadline.ends_at().is_some();
        self.deadline.end();
        let release = async {
            let mut lease = self.leases.get(LEASE).await?;
            if lease.spec.get_or_insert_default().holder_identity.take().as_ref() == Some(&self.identity) {
                self.leases.replace(LEASE, &PostParams::default(), &lease).await?;
            }
            anyhow::Ok(())
        };
        if was_leading && !matches!(timeout(CALL_TIMEOUT, release).await, Ok(Ok(()))) {
            warn!("could not release the Lease; another replica takes over when it lapses");
        }
    }

    /// Until when this replica may lead, if the Lease is now its own.
    async fn attempt(&mut self) -> anyhow::Result<Option<Instant>> {
        let began = Instant::now();
        let outcome =
            timeout(CALL_TIMEOUT, self.take()).await.map_err(|elapsed| kube::Error::Service(elapsed.into()))?;
        if outcome.as_ref().is_err_and(|error| has_code(error, &[409])) || !outcome? {
            return Ok(None);
        }
        self.inherits_lease = false;
        Ok(Some(began + LEASE_RENEW_DEADLINE.unsigned_abs()))
    }

    async fn take(&mut self) -> kube::Result<bool> {
        let Some(mut lease) = self.leases.get_opt(LEASE).await? else {
            let metadata = ObjectMeta { name: Some(LEASE.into()), ..ObjectMeta::default() };
            let lease = Lease { metadata, spec: Some(self.renewed(LeaseSpec::default())) };
            return self.leases.create(&PostParams::default(), &lease).await.map(|_| true);
        };
        let version = lease.resource_version().unwrap_or_default();
        self.observed.take_if(|(seen, _)| *seen != version);
        let has_lapsed =
            self.observed.get_or_insert((version, Instant::now())).1.elapsed() > LEASE_DURATION.unsigned_abs();
        let spec = lease.spec.take().unwrap_or_default();
        if !has_lapsed && spec.holder_identity.as_deref().is_some_and(|holder| !self.may_follow(holder)) {
            return Ok(false);
        }
        lease.spec = Some(self.renewed(spec));
        self.leases.replace(LEASE, &PostParams::default(), &lease).await.map(|_| true)
    }

    fn may_follow(&self, holder: &str) -> bool {
        let replica = |identity: &str| identity.rsplit_once('_').map(|(replica, _)| replica.to_owned());
        holder.is_empty()
            || holder == self.identity
            || self.inherits_lease && replica(holder) == replica(&self.identity)
    }

    fn renewed(&self, mut spec: LeaseSpec) -> LeaseSpec {
        let now = Some(MicroTime(Timestamp::now()));
        if spec.holder_identity.replace(self.identity.clone()).as_ref() != Some(&self.identity) {
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        LeaseSpec { renew_time: now, lease_duration_seconds: Some(LEASE_DURATION.as_secs() as i32), ..spec }
    }
}
