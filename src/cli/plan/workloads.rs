//! The controllers in the input, built-in and custom, and how many replicas each of them wants.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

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
    /// Argo Rollouts that take their template from a Deployment, by their own kind and name.
    borrowers: BTreeMap<Id, Borrower>,
    /// By their own kind and name.
    pub autoscalers: BTreeMap<Id, Autoscaler>,
    /// The controllers whose replicas an autoscaler has set.
    rescaled: BTreeSet<Id>,
    replicas: u64,
}

struct Borrower {
    deployment: Name,
    replicas: u32,
    /// Whether the Deployment is scaled down once the Rollout runs.
    takes_over: bool,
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
        let takes_over = reference["scaleDown"].as_str().is_some_and(|when| when != "never");
        let borrower = name.map(|name| Borrower { deployment: name.into(), replicas, takes_over });
        borrower.map(|borrower| self.borrowers.insert(id.clone(), borrower)).is_some()
    }

    /// The controllers that want pods of their own. `live_pods` says how many of a controller's the input has.
    pub fn finish(
        mut self,
        at_peak: bool,
        live_pods: impl Fn(&Id) -> usize,
        notes: &mut Notes,
    ) -> anyhow::Result<BTreeMap<Id, ControllerObject>> {
        self.lend_templates(notes)?;
        for ((_, key), autoscaler) in take(&mut self.autoscalers) {
            self.scale(&key, autoscaler, at_peak, notes).with_context(|| format!("the autoscaler {key}"))?;
        }
        self.drop_custom_with_offspring(live_pods);
        Ok(self.controllers)
    }

    fn scale(&mut self, key: &Key, autoscaler: Autoscaler, at_peak: bool, notes: &mut Notes) -> Result<(), Error> {
        let Autoscaler { target: (kind, name), least, most, scales_from_zero } = autoscaler;
        let id = (kind, Key { namespace: key.namespace.clone(), name });
        let Some(controller) = self.controllers.get(&id) else {
            notes.leave_out(key, "autoscalers whose workload is not in the input, or has several templates");
            return Ok(());
        };
        if controller.wanted() == 0 && !scales_from_zero {
            return Ok(());
        }
        if !at_peak && most > least {
            let what = format_args!("{} ({least} of up to {most})", id.1);
            notes.leave_out(what, "replicas above an autoscaler's minimum, which --peak includes");
        }
        let scaled = controller.clone().with_replicas(if at_peak { most } else { least });
        self.rescaled.insert(id.clone());
        self.add(id, scaled)
    }

    fn lend_templates(&mut self, notes: &mut Notes) -> anyhow::Result<()> {
        for (id, Borrower { deployment, replicas, takes_over }) in take(&mut self.borrowers) {
            let lender = (DEPLOYMENT.into(), Key { namespace: id.1.namespace.clone(), name: deployment });
            let Some(controller) = self.controllers.get(&lender).cloned() else {
                notes.leave_out(&id.1, "Rollouts whose Deployment is not in the input");
                continue;
            };
            if takes_over {
                self.add(lender, controller.clone().with_replicas(0))?;
            }
            let rollout = controller.renamed(&id.0, &id.1.name).with_replicas(replicas);
            self.add_custom(&id, id.clone(), rollout).with_context(|| format!("Rollout {}", id.1))?;
        }
        Ok(())
    }

    /// In a dump of a cluster, what a custom object has created speaks for it, and it would count twice. If it has been
    /// rescaled, it keeps the replicas that its offspring lack.
    fn drop_custom_with_offspring(&mut self, live_pods: impl Fn(&Id) -> usize) {
        let mut offspring = BTreeMap::<Id, u64>::new();
        for ((_, key), controller) in &self.controllers {
            if let Some((kind, name)) = controller.owner() {
                let owner = (kind.into(), Key { namespace: key.namespace.clone(), name: name.into() });
                *offspring.entry(owner).or_default() += u64::from(controller.wanted());
            }
        }
        for (id, origin) in take(&mut self.custom) {
            // Pods are credited to the controller that has their owner's name, which one of several does not.
            let has_uncredited_pods = id != origin && live_pods(&origin) > 0;
            if has_uncredited_pods {
                self.controllers.remove(&id);
            } else if let Some(created) = offspring.get(&origin)
                && let Some(controller) = self.controllers.remove(&id)
                && self.rescaled.contains(&id)
                && u64::from(controller.wanted()) > *created
            {
                let lacking = controller.wanted() - *created as u32;
                // The offspring's pods may be credited to it too, and must not count against what it lacks.
                let replicas = lacking.saturating_add(live_pods(&id) as u32);
                self.controllers.insert(id, controller.with_replicas(replicas));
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
