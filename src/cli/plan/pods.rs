//! The pods that there will be once the input is applied: those in it, and those that its controllers still lack.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::sync::Arc;

use anyhow::Context;
use itertools::Itertools;
use smol_str::format_smolstr;

use super::inventory::{Inventory, Key, PodEntry};
use super::memory::Memory;
use super::notes::Notes;
use super::workloads::Id;
use crate::api::controller::{ControllerObject, DEPLOYMENT, REPLICA_SET, STATEFUL_SET, TEMPLATE_HASH};
use crate::api::pod::PodObject;
use crate::api::{Error, pool};
use crate::model::{Name, Owner, Pod, Role, Scheduling, Shape};

/// What the template hash is to a Deployment, this label is to an Argo Rollout.
const ROLLOUT_HASH: &str = "rollouts-pod-template-hash";

/// A pod that holds room, or needs it.
pub struct ExpectedPod {
    pub name: Name,
    pub shape: Arc<Shape>,
    /// A node of the input. Only a workload's pod that is not leaving can have none.
    pub node: Option<Name>,
    pub leaving: bool,
}

#[derive(Default)]
pub struct ExpectedPods {
    pub admitted: Vec<ExpectedPod>,
    pub daemons: Vec<Arc<Shape>>,
    /// Pods that admission would refuse, with the reason.
    pub refused: Vec<(Key, String)>,
}

impl ExpectedPods {
    pub fn pending(&self) -> impl Iterator<Item = &ExpectedPod> {
        self.admitted.iter().filter(|pod| pod.node.is_none())
    }

    /// Each shape once, those of DaemonSets included.
    pub fn shapes(&self) -> impl Iterator<Item = &Arc<Shape>> {
        self.admitted.iter().map(|pod| &pod.shape).chain(&self.daemons).unique_by(|shape| shape.key)
    }
}

/// What a controller has made so far.
#[derive(Default)]
struct Progress {
    live: BTreeSet<Name>,
    /// The revision and template hash of a Deployment's newest ReplicaSet.
    newest: Option<(u64, Name)>,
}

struct Builder<'a> {
    inventory: &'a mut Inventory,
    notes: &'a mut Notes,
    pods: ExpectedPods,
    /// By the controller's kind and name.
    progress: BTreeMap<Id, Progress>,
}

/// Takes the pods, controllers and DaemonSets out of the inventory, and adds the claims that they create.
/// `at_peak` gives autoscaled workloads their most replicas, and not their fewest.
pub fn gather(inventory: &mut Inventory, at_peak: bool, notes: &mut Notes) -> anyhow::Result<ExpectedPods> {
    let mut builder = Builder { inventory, notes, pods: ExpectedPods::default(), progress: BTreeMap::new() };
    builder.add_daemons()?;
    for (key, entry) in take(&mut builder.inventory.pods) {
        builder.add_listed(&key, entry).with_context(|| format!("Pod {key}"))?;
    }
    let live_pods = |id: &Id| builder.progress.get(id).map_or(0, |progress| progress.live.len());
    let controllers = take(&mut builder.inventory.workloads).finish(at_peak, live_pods, builder.notes)?;
    let mut independent = Vec::new();
    for (id, controller) in &controllers {
        let owner = controller.owner().filter(|(kind, _)| *kind == DEPLOYMENT);
        match owner.map(|(_, name)| deployment(&id.1.namespace, name)) {
            Some(owner) if controllers.contains_key(&owner) => builder.note_revision(owner, controller.revision()),
            _ => independent.push((id, controller)),
        }
    }
    for (id, controller) in independent {
        builder.add_missing(id, controller).with_context(|| format!("{} {}", id.0, id.1))?;
    }
    Ok(builder.pods)
}

fn deployment(namespace: &Name, name: &str) -> Id {
    (DEPLOYMENT.into(), Key { namespace: namespace.clone(), name: name.into() })
}

impl Builder<'_> {
    fn add_daemons(&mut self) -> anyhow::Result<()> {
        let owner = |(key, entry): (&Key, &PodEntry)| {
            let Owner { name, uid, .. } = entry.owner().filter(|owner| owner.kind == "DaemonSet")?;
            Some((Key { namespace: key.namespace.clone(), name }, uid))
        };
        let has_any = !self.inventory.daemon_sets.is_empty();
        let uids: BTreeMap<_, _> = self.inventory.pods.iter().take_while(|_| has_any).filter_map(owner).collect();
        let mut taken = BTreeSet::new();
        for (key, mut daemon_set) in take(&mut self.inventory.daemon_sets) {
            if daemon_set.metadata.deletion_timestamp.is_some() {
                continue;
            }
            // Its real pods may ask for more than its template, and are matched to it by the UID that they name.
            let uid = uids.get(&key).filter(|uid| taken.insert(*uid));
            daemon_set.metadata.uid = Some(uid.map_or_else(|| key.to_string(), Name::to_string));
            match self.apply_defaults(&key.namespace, daemon_set.template_mut()) {
                Ok(()) => self.pods.daemons.push(Arc::new(daemon_set.to_model()?)),
                Err(reason) => {
                    self.notes.leave_out(format_args!("{key} ({reason})"), "DaemonSets whose pods would be refused")
                }
            }
        }
        Ok(())
    }

    fn add_listed(&mut self, key: &Key, entry: PodEntry) -> anyhow::Result<()> {
        let pod = match entry {
            PodEntry::Stored(pod) => pod,
            PodEntry::Manifest(json) => {
                let mut manifest: PodObject = serde_json::from_str(&json)?;
                if let Err(reason) = self.admit(&key.namespace, &mut manifest) {
                    self.pods.refused.push((key.clone(), reason));
                    return Ok(());
                }
                self.create(key, &manifest, Memory::keep_shape)?
            }
        };
        self.credit_owner(&pod);
        self.add(&pod, pod.name.clone());
        Ok(())
    }

    /// A pod's Deployment shows in its ReplicaSet's name, which helps when the input has no ReplicaSets.
    fn credit_owner(&mut self, pod: &Pod) {
        let live = pod.deleted_at.is_none() && pod.scheduling != Scheduling::Finished;
        let Some(owner) = pod.shape.owner.as_ref().filter(|_| live) else { return };
        let namespace = &pod.shape.namespace;
        let id = (owner.kind.clone(), Key { namespace: namespace.clone(), name: owner.name.clone() });
        self.progress.entry(id).or_default().live.insert(pod.name.clone());
        if let Some(hash) = pod.shape.labels.get(TEMPLATE_HASH).filter(|_| owner.kind == REPLICA_SET)
            && let Some(name) = owner.name.strip_suffix(&format!("-{hash}"))
        {
            self.progress.entry(deployment(namespace, name)).or_default().live.insert(pod.name.clone());
            self.note_revision(deployment(namespace, name), Some((0, hash.clone())));
        }
        if let Some(hash) = pod.shape.labels.get(ROLLOUT_HASH)
            && let Some(name) = owner.name.strip_suffix(&format!("-{hash}"))
        {
            let rollout = ("Rollout".into(), Key { namespace: namespace.clone(), name: name.into() });
            self.progress.entry(rollout).or_default().live.insert(pod.name.clone());
        }
    }

    fn note_revision(&mut self, deployment: Id, revision: Option<(u64, Name)>) {
        let newest = &mut self.progress.entry(deployment).or_default().newest;
        *newest = newest.take().max(revision);
    }

    fn add_missing(&mut self, id: &Id, controller: &ControllerObject) -> anyhow::Result<()> {
        let (kind, key) = id;
        let Progress { live, newest } = self.progress.remove(id).unwrap_or_default();
        let wanted = controller.wanted() as usize;
        if wanted == 0 {
            self.notes.about(key, "these workloads ask for no pods");
            return Ok(());
        }
        let (slots, missing) = match kind == STATEFUL_SET {
            true => (wanted, wanted),
            false => (usize::MAX, wanted.saturating_sub(live.len())),
        };
        let names = (controller.first_ordinal()..).take(slots).map(|n| (n, format_smolstr!("{}-{n}", key.name)));
        let names = names.filter(|(_, name)| !live.contains(name)).take(missing);
        let named = |name| Key { namespace: key.namespace.clone(), name };

        let mut template = controller.template(newest.as_ref().map(|(_, hash)| hash.as_str()));
        if let Err(reason) = self.admit(&key.namespace, &mut template) {
            self.pods.refused.extend(names.map(|(_, name)| (named(name), reason.clone())));
            return Ok(());
        }
        let mut pod = self.create(key, &template, Memory::keep_shape)?;
        for (ordinal, name) in names {
            if controller.has_distinct_pods() {
                for (claim, claim_template) in controller.individualize(&mut template, &name, ordinal) {
                    self.inventory.storage.ensure_claim(named(claim), claim_template);
                }
                pod = self.create(&named(name.clone()), &template, Memory::keep_replica)?;
            }
            self.add(&pod, name);
        }
        Ok(())
    }

    /// The API server's admission, and then Tenon's own, by which a namespace can name its pool.
    fn admit(&mut self, namespace: &str, pod: &mut PodObject) -> Result<(), String> {
        self.apply_defaults(namespace, pod)?;
        let labels = self.inventory.namespaces.get(namespace).filter(|_| namespace != "kube-system");
        let mut pools = pool::name_labels().filter_map(|key| labels?.get_key_value(key));
        pools.try_for_each(|(key, pool)| pod.select_nodes(key, pool, "namespace"))
    }

    fn apply_defaults(&mut self, namespace: &str, pod: &mut PodObject) -> Result<(), String> {
        for class in self.inventory.defaults.missing_classes(pod) {
            self.notes.about(class, "not in the input, and taken to change nothing");
        }
        self.inventory.defaults.apply(namespace, pod)
    }

    fn create(
        &mut self,
        key: &Key,
        manifest: &PodObject,
        keep: fn(&mut Memory, &Shape) -> Result<(), Error>,
    ) -> anyhow::Result<Pod> {
        for (volume, template) in manifest.ephemeral_claims() {
            let claim = Key { namespace: key.namespace.clone(), name: format_smolstr!("{}-{volume}", key.name) };
            self.inventory.storage.ensure_claim(claim, template);
        }
        let pod = manifest.to_model()?;
        let Inventory { shapes, memory, .. } = self.inventory;
        Ok(Pod { shape: shapes.share(pod.shape, |new| keep(memory, new))?, ..pod })
    }

    fn add(&mut self, pod: &Pod, name: Name) {
        let leaving = pod.deleted_at.is_some();
        let node = match &pod.scheduling {
            Scheduling::Bound(node) if self.inventory.nodes.contains_key(node) => Some(node.clone()),
            Scheduling::Finished => return,
            _ if leaving || pod.shape.role != Role::Workload => return self.note_unknown_daemon(&pod.shape),
            Scheduling::Gated => {
                let pod = Key { namespace: pod.shape.namespace.clone(), name };
                return self.notes.leave_out(pod, "pods that have a scheduling gate");
            }
            Scheduling::Bound(node) => {
                self.notes.about(node, "these nodes are not in the input, so their pods are planned anew");
                None
            }
            Scheduling::Queued | Scheduling::Unschedulable | Scheduling::Nominated(_) => None,
        };
        self.note_unknown_daemon(&pod.shape);
        self.pods.admitted.push(ExpectedPod { name, shape: Arc::clone(&pod.shape), node, leaving });
    }

    fn note_unknown_daemon(&mut self, shape: &Shape) {
        if let Some(owner) = shape.owner.as_ref().filter(|_| shape.role == Role::Daemon)
            && !self.pods.daemons.iter().any(|daemon| is_pod_of(daemon, shape))
        {
            let daemon_set = format_args!("{}/{}", shape.namespace, owner.name);
            self.notes
                .leave_out(daemon_set, "DaemonSets that are not in the input, so new nodes keep no room for them");
        }
    }
}

/// By name, since a DaemonSet from a file has no UID.
pub fn is_pod_of(daemon: &Shape, pod: &Shape) -> bool {
    let same_owner =
        daemon.owner.as_ref().zip(pod.owner.as_ref()).is_some_and(|(ours, theirs)| ours.name == theirs.name);
    pod.role == Role::Daemon && daemon.namespace == pod.namespace && same_owner
}
