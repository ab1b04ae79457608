//! What only the leader does: write the classes' status, follow the interruption queue, and delete what is left over.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures::FutureExt;
use futures::future::try_join_all;
use itertools::Itertools;
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::time::sleep;
use tracing::{info, warn};

use super::AwsProvider;
use super::classes;
use crate::api::ec2::{self, Class, Findings, Kind, Readiness};
use crate::cloud::Error;
use crate::cloud::aws::{interruption, keys as aws};
use crate::cloud::objects::{self, ask};

const STATUS_EVERY: Duration = Duration::from_secs(3);
const TIDY_EVERY: Duration = Duration::from_secs(300);
const QUEUE_RETRY: Duration = Duration::from_secs(5);

/// By UID: the resource version that the last write left, and what it said. Karpenter's CRDs drop parts of a status,
/// which would otherwise be written again and again.
type Written = HashMap<String, (Option<String>, Readiness)>;

impl AwsProvider {
    pub(super) async fn keep_statuses(&self) {
        let mut written = Kind::ALL.map(|kind| (kind, Written::new()));
        loop {
            for (kind, written) in &mut written {
                let outcome = self.write_statuses(*kind, written).boxed().await;
                self.troubles.report(&format!("cannot update the {}", kind.resource().plural), &outcome);
            }
            sleep(STATUS_EVERY).await;
        }
    }

    async fn write_statuses(&self, kind: Kind, written: &mut Written) -> Result<(), Error> {
        let objects = objects::list(&self.kube, &kind.resource()).await?;
        written.retain(|uid, _| objects.iter().any(|object| object.metadata.uid.as_ref() == Some(uid)));
        let api = Api::<DynamicObject>::all_with(self.kube.clone(), &kind.resource());
        // One that is refused must not hold up the rest.
        let mut outcome = Ok(());
        for object in &objects {
            outcome = outcome.and(self.write_status(&api, kind, object, written).await);
            outcome = outcome.and(self.release(&api, object).await);
        }
        outcome
    }

    async fn write_status(
        &self,
        api: &Api<DynamicObject>,
        kind: Kind,
        object: &DynamicObject,
        written: &mut Written,
    ) -> Result<(), Error> {
        let mut class = classes::read(kind, object);
        let readiness = match self.findings(&object.name_any(), &mut class).await {
            Ok(findings) => Readiness::Ready(findings),
            Err(Error::Unavailable(why) | Error::Busy(why)) => Readiness::Unknown(why),
            Err(Error::Refused(why) | Error::InsufficientCapacity(why)) => Readiness::Unusable(why),
        };
        let unsupported = class.map(|class| class.unsupported).unwrap_or_default();
        let (uid, state) = (object.uid().unwrap_or_default(), (object.resource_version(), readiness));
        let patch = ec2::status_patch(object, &state.1, &unsupported).filter(|_| written.get(&uid) != Some(&state));
        let Some(patch) = patch else { return Ok(()) };
        let stored = ask(api.patch_status(&object.name_any(), &PatchParams::default(), &Patch::Merge(patch))).await?;
        // A spec that was edited meanwhile is still to be judged.
        if let Some(stored) = stored.filter(|stored| stored.metadata.generation == object.metadata.generation) {
            written.insert(uid, (stored.resource_version(), state.1));
        }
        Ok(())
    }

    /// Also makes the class's instance profile.
    async fn findings(&self, name: &str, class: &mut Result<Class, Error>) -> Result<Findings, Error> {
        let class = class.as_mut().map_err(|error| error.clone())?;
        let resolved = self.resolve(class).await;
        classes::check_is_supported(class)?;
        let findings = resolved?.findings.clone();
        self.profiles.ensure(name, class, &findings).await?;
        Ok(findings)
    }

    /// Karpenter holds a deleted class until its nodes are gone. After a takeover, nobody else would let it go.
    async fn release(&self, api: &Api<DynamicObject>, object: &DynamicObject) -> Result<(), Error> {
        let others = object.finalizers().iter().filter(|it| *it != ec2::KARPENTER_FINALIZER).collect_vec();
        if object.metadata.deletion_timestamp.is_none() || others.len() == object.finalizers().len() {
            return Ok(());
        }
        let name = object.name_any();
        if self.own_instances(Some((format!("tag:{}", aws::CLASS_TAG), vec![name.clone()]))).await?.is_empty() {
            let patch = json!({"metadata": {"resourceVersion": object.resource_version(), "finalizers": others}});
            ask(api.patch(&name, &PatchParams::default(), &Patch::Merge(patch))).await?;
        }
        Ok(())
    }

    pub(super) async fn follow_queue(&self) {
        let Some(name) = &self.config.interruption_queue else { return };
        let mut url = None;
        loop {
            let outcome = self.poll(name, &mut url).boxed().await;
            self.troubles.report(&format!("cannot read the interruption queue {name}"), &outcome);
            if outcome.is_err() {
                url = None;
                sleep(QUEUE_RETRY).await;
            }
        }
    }

    /// A message stays in the queue while its instance runs, so that a new leader hears of it too.
    async fn poll(&self, name: &str, url: &mut Option<String>) -> Result<(), Error> {
        let url = match url {
            Some(url) => url,
            None => url.insert(self.sdk.queue_url(name).await?),
        };
        let messages = self.sdk.receive(url).await?;
        let read = |body: &str| {
            interruption::doomed(body).inspect_err(|error| warn!("dropping a message that is not JSON: {error}"))
        };
        let doomed = messages.iter().map(|message| read(&message.body).unwrap_or_default()).collect_vec();
        let ids = doomed.iter().flatten().map(ToString::to_string).collect_vec();
        let mut running = HashSet::new();
        if !ids.is_empty() {
            let found = self.own_instances(Some(("instance-id".into(), ids))).await?;
            running.extend(found.into_iter().filter(|it| it.state != "shutting-down").map(|it| it.id));
        }
        for id in &running {
            if self.memory.lock().interrupted.insert(id.clone()) {
                info!(instance = %id, "AWS is about to take the instance back");
                self.news.notify_one();
            }
        }
        let mut acknowledgements = Vec::new();
        for (message, ids) in messages.iter().zip(&doomed) {
            if !ids.iter().any(|id| running.contains(id) || self.memory.lock().sightings.was_launched(id)) {
                acknowledgements.push(self.sdk.acknowledge(url, message));
            }
        }
        Ok(try_join_all(acknowledgements).await.map(drop)?)
    }

    pub(super) async fn keep_tidy(&self) {
        loop {
            self.troubles
                .report("cannot delete unused launch templates", &self.templates.delete_unused().boxed().await);
            let outcome = self.profiles.delete_unused(self.used_profiles()).boxed().await;
            self.troubles.report("cannot delete unused instance profiles", &outcome);
            sleep(TIDY_EVERY).await;
        }
    }

    async fn used_profiles(&self) -> Result<HashSet<String>, Error> {
        let classes = objects::list(&self.kube, &Kind::NodeClass.resource()).await?;
        let roles = classes.iter().filter_map(|class| class.data["spec"]["role"].as_str());
        let mut used: HashSet<_> = roles.map(|role| self.profiles.own_name(role)).collect();
        let instances = self.own_instances(None).await?;
        used.extend(instances.iter().filter_map(|it| it.profile_arn.rsplit('/').next()).map(str::to_owned));
        Ok(used)
    }
}
