//! The controllers in the input, built-in and custom, and how many replicas each of them wants.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use serde_json::Value;

use super::autoscalers::Autoscaler;
use super::inventory::Key;
use super::notes::Notes;
use crate::api::controller::{ControllerObject, DEPLOYMENT};
use crate::api::{Error, Within};
use crate::model::Name;

/// Holds for the pods in the input, and separately for the replicas that controllers ask for.
const MAX_PODS: u64 = 1_000_000;

/// A controller's kind and name.
pub type Id = (Name, Key);

#[derive(Default)]
pub struct Workloads {
    controllers: BTreeMap<Id, ControllerObject>,
    /// The controllers that stand for an object of a custom kind, each with that object.
    custom: BTreeMap<Id, Id>,
    /// Argo Rollouts that take their template from a Deployment, each with its name and their own replicas.
    borrowers: BTreeMap<Id, (Name, u32)>,
    /// By their own kind and name.
    pub autoscalers: BTreeMap<Id, Autoscaler>,
    replicas: u64,
}

impl Workloads {
    pub fn add(&mut self, id: Id, controller: ControllerObject) -> Result<(), Error> {
        let field = controller.count_field();
        self.replicas += u64::from(controller.wanted());
        self.replicas -= self.controllers.insert(id, controller).map_or(0, |replaced| replaced.wanted().into());
        check_count(self.replicas).within(field)
    }

    /// Adds one of the controllers that the custom object `origin` stands for.
    pub fn add_custom(&mut self, origin: &Id, id: Id, controller: ControllerObject) -> Result<(), Error> {
        self.custom.insert(id.clone(), origin.clone());
        self.add(id, controller)
    }

    /// Returns whether the object is a Rollout whose template is that of a Deployment.
    pub fn add_borrower(&mut self, id: &Id, object: &Value) -> bool {
        let (reference, replicas) = (&object["spec"]["workloadRef"], object["spec"]["replicas"].as_u64().unwrap_or(1));
        let name = reference["name"].as_str().filter(|_| id.0 == "Rollout" && reference["kind"] == DEPLOYMENT);
        let replicas = replicas.try_into().unwrap_or(u32::MAX);
        name.map(|name| self.borrowers.insert(id.clone(), (name.into(), replicas))).is_some()
    }

    /// The controllers that want pods of their own. `has_pods` says whether the input has pods of a controller's.
    pub fn finish(
        mut self,
        at_peak: bool,
        has_pods: impl Fn(&Id) -> bool,
        notes: &mut Notes,
    ) -> anyhow::Result<BTreeMap<Id, ControllerObject>> {
        self.lend_templates(notes)?;
        self.drop_custom_with_offspring(has_pods);
        for ((_, key), Autoscaler { target: (kind, name), least, most, scales_from_zero }) in
            std::mem::take(&mut self.autoscalers)
        {
            let id = (kind, Key { namespace: key.namespace.clone(), name });
            let Some(controller) = self.controllers.get(&id) else {
                notes.leave_out(&key, "autoscalers whose workload is not in the input");
                continue;
            };
            if controller.wanted() > 0 || scales_from_zero {
                if !at_peak && most > least {
                    notes.leave_out(&id.1, "replicas above an autoscaler's minimum, which --peak includes");
                }
                let scaled = controller.clone().with_replicas(if at_peak { most } else { least });
                self.add(id, scaled).with_context(|| format!("the autoscaler {key}"))?;
            }
        }
        Ok(self.controllers)
    }

    fn lend_templates(&mut self, notes: &mut Notes) -> anyhow::Result<()> {
        for (id, (name, replicas)) in std::mem::take(&mut self.borrowers) {
            let lender = (DEPLOYMENT.into(), Key { namespace: id.1.namespace.clone(), name });
            match self.controllers.get(&lender).map(|it| it.clone().renamed(&id.0, &id.1.name).with_replicas(replicas))
            {
                Some(rollout) => {
                    self.add_custom(&id, id.clone(), rollout).with_context(|| format!("Rollout {}", id.1))?
                }
                None => notes.leave_out(&id.1, "Rollouts whose Deployment is not in the input"),
            }
        }
        Ok(())
    }

    /// In a dump of a cluster, what a custom object has created speaks for it, and it would count twice.
    fn drop_custom_with_offspring(&mut self, has_pods: impl Fn(&Id) -> bool) {
        let owner = |((_, key), controller): (&Id, &ControllerObject)| {
            let (kind, name) = controller.owner()?;
            Some((Name::from(kind), Key { namespace: key.namespace.clone(), name: name.into() }))
        };
        let owners: BTreeSet<Id> = self.controllers.iter().filter_map(owner).collect();
        for (id, origin) in &self.custom {
            if owners.contains(origin) || id != origin && has_pods(origin) {
                self.controllers.remove(id);
            }
        }
    }
}

pub fn check_count(pods: u64) -> Result<(), Error> {
    if pods > MAX_PODS {
        return Err(Error::invalid(format!("brings the input to {pods} pods, past the limit of {MAX_PODS}")));
    }
    Ok(())
}
