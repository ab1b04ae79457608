//! Finding and ending instances.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use tokio::time::timeout;

use super::AwsProvider;
use super::resolve::Resolved;
use crate::api::ec2::{Class, GROUP, Kind};
use crate::cloud::Error;
use crate::cloud::aws::instances::{self, Described};
use crate::cloud::aws::{drift, keys as aws, reservations};
use crate::model::{ClassRef, Instance, InstanceState, Settings, keys};

/// An instance in a list this recent is taken to exist, so that many draining nodes do not each poll EC2.
const LIST_LIFETIME: Duration = Duration::from_secs(6);
/// A list carries interruption notices, so it does not wait long for what only drift needs.
const CLASS_WAIT: Duration = Duration::from_secs(10);

impl AwsProvider {
    /// The cluster's instances that are not terminated and match a further filter, if there is one.
    pub(super) async fn own_instances(&self, only: Option<(String, Vec<String>)>) -> Result<Vec<Described>, Error> {
        let mut filters = instances::filters(&self.config.cluster);
        filters.extend(only);
        let mut found = self.sdk.instances(&filters).boxed().await?;
        found.retain(|instance| instance.belongs_to(&self.config.cluster));
        Ok(found)
    }

    pub(super) async fn find_by_token(&self, token: &str) -> Result<Option<Instance>, Error> {
        let mut filters = instances::filters(&self.config.cluster);
        filters.push((format!("tag:{}", aws::TOKEN_TAG), vec![token.to_owned()]));
        let found = self.sdk.instances_of_claim(&filters).boxed().await?;
        let own = found.iter().filter(|instance| instance.belongs_to(&self.config.cluster));
        Ok(own.map(|it| self.with_notice(it)).find(|instance| instance.token == token))
    }

    pub(super) async fn list_with_drift(&self) -> Result<Vec<Instance>, Error> {
        let began = Instant::now();
        let mut classes = HashMap::new();
        let mut instances = Vec::new();
        for described in self.own_instances(None).await? {
            let origin = [aws::CLASS_TAG, keys::PROVISIONER_NAME].map(|key| described.tags.get(key).cloned());
            if !classes.contains_key(&origin) {
                classes.insert(origin.clone(), timeout(CLASS_WAIT, self.class_of(&origin)).await.ok().flatten());
            }
            let mut instance = self.with_notice(&described);
            // Another replica may have launched it from newer findings than these.
            if let Some((class, resolved)) = classes[&origin].as_ref().filter(|(_, it)| it.at > described.launched_at) {
                instance.drifted = drift::reason(&described, class, &resolved.findings).map(Into::into);
                instance.class_revision = drift::class_revision(&described, class);
                let mut expiring = resolved.findings.reservations.iter().filter(|it| reservations::is_expiring(it));
                if instance.state.is_viable()
                    && expiring.any(|it| instance.offering.reservation.as_deref() == Some(&it.id))
                {
                    instance.state = InstanceState::Interrupted;
                }
            }
            instances.push(instance);
        }
        let by_id: HashMap<_, _> = instances.iter().map(|it| (it.id.clone(), it.clone())).collect();
        let mut memory = self.memory.lock();
        by_id.keys().for_each(|id| memory.sightings.shown(id));
        memory.interrupted.retain(|id| by_id.contains_key(id));
        memory.last_list = Some((began, by_id));
        Ok(instances)
    }

    /// `None` in any doubt, which drifts nothing.
    async fn class_of(&self, [class, provisioner]: &[Option<String>; 2]) -> Option<(Class, Arc<Resolved>)> {
        let settings = match (class, provisioner) {
            (Some(name), _) => {
                let kind = Some(Kind::NodeClass.resource().kind.into());
                let class = ClassRef { group: Some(GROUP.into()), version: None, kind, name: name.into() };
                Settings { class: Some(class), ..Settings::default() }
            }
            (None, name) => {
                let name = name.as_deref()?;
                self.classes.provisioners().await.ok()?.get(name)?.clone()
            }
        };
        self.prepare(&settings).await.ok()
    }

    fn with_notice(&self, described: &Described) -> Instance {
        let mut instance = described.to_model();
        if instance.state != InstanceState::Terminating && self.memory.lock().interrupted.contains(&instance.id) {
            instance.state = InstanceState::Interrupted;
        }
        instance
    }

    pub(super) async fn find(&self, id: &str) -> Result<Option<Instance>, Error> {
        if !instances::is_id(id) {
            return Err(Error::Refused(format!("{id:?} is not an instance ID")));
        }
        if let Some((at, listed)) = &self.memory.lock().last_list
            && let Some(instance) = listed.get(id).filter(|_| at.elapsed() < LIST_LIFETIME)
        {
            return Ok(Some(instance.clone()));
        }
        let found = self.sdk.instance(id).boxed().await?;
        let Some(described) = &found else { return self.memory.lock().sightings.missed(id, Instant::now()) };
        if described.state == "terminated" {
            self.memory.lock().sightings.ended(id, Instant::now());
            return Ok(None);
        }
        let cluster = &self.config.cluster;
        // An error and not "gone": otherwise a mistyped cluster name would release every node.
        if !described.belongs_to(cluster) && !self.memory.lock().sightings.was_launched(id) {
            return Err(Error::Refused(format!("instance {id} was not launched for cluster {cluster:?}")));
        }
        Ok(Some(self.with_notice(described)))
    }

    pub(super) async fn terminate(&self, id: &str) -> Result<(), Error> {
        // The ID comes from a claim, which anyone may have written, so see whose instance it is.
        let Some(instance) = self.find(id).await? else { return Ok(()) };
        if instance.state != InstanceState::Terminating && !self.sdk.terminate(id).boxed().await? {
            return Err(Error::Unavailable(format!("EC2 does not know {id} yet")));
        }
        let mut memory = self.memory.lock();
        memory.sightings.ended(id, Instant::now());
        if let Some((_, listed)) = &mut memory.last_list {
            listed.remove(id);
        }
        Ok(())
    }
}
