//! The objects that bear on a plan, each checked and reduced as it arrives.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::memory::Memory;
use super::notes::Notes;
use super::volumes::Storage;
use crate::api::controller::ControllerObject;
use crate::api::daemon_set::DaemonSetObject;
use crate::api::node::NodeObject;
use crate::api::pod::PodObject;
use crate::api::pod::creation::Defaults;
use crate::api::volume::{CsiNodeObject, VolumeObject};
use crate::api::{Error, Within, decode, ensure, overlay, pool, unknown_fields};
use crate::model::{Labels, Name, Namespaces, Node, Overlay, Pod, Pool, PoolId, Shape, ShapeKey};

/// Holds for the pods in the input, and separately for the replicas that controllers ask for.
const MAX_PODS: u64 = 1_000_000;
/// Kubernetes' own limit. A controller's name and namespace are repeated for each replica.
const MAX_NAME_BYTES: usize = 253;
/// Each is a line of its own among the notes.
const MAX_UNKNOWN_FIELDS: usize = 1000;
const KARPENTER: &str = "karpenter.sh";
const HELM_HOOK: &str = "helm.sh/hook";

/// Names an object within its kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub namespace: Name,
    pub name: Name,
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

pub enum PodEntry {
    /// An API server has stored it, and so has filled in its defaults.
    Stored(Pod),
    /// A [`PodObject`] as JSON, which takes a fraction of the memory.
    Manifest(Box<str>),
}

/// An object replaces an earlier one of the same kind and name, as with `kubectl apply`.
#[derive(Default)]
pub struct Inventory {
    pub pools: BTreeMap<PoolId, Pool>,
    pub overlays: BTreeMap<Name, Overlay>,
    pub nodes: BTreeMap<Name, Node>,
    pub attach_limits: BTreeMap<Name, BTreeMap<Name, u32>>,
    pub namespaces: Namespaces,
    pub pods: BTreeMap<Key, PodEntry>,
    /// By kind and name.
    pub controllers: BTreeMap<(Name, Key), ControllerObject>,
    pub daemon_sets: BTreeMap<Key, DaemonSetObject>,
    pub defaults: Defaults,
    pub storage: Storage,
    pub shapes: Shapes,
    pub memory: Memory,
    seen: BTreeSet<(Name, Key)>,
    replicas: u64,
    unknown_fields: BTreeSet<String>,
}

#[derive(Default)]
pub struct Shapes(BTreeMap<ShapeKey, Arc<Shape>>);

impl Shapes {
    /// `keep` may refuse a shape that is new.
    pub fn share(
        &mut self,
        shape: Arc<Shape>,
        keep: impl FnOnce(&Shape) -> Result<(), Error>,
    ) -> Result<Arc<Shape>, Error> {
        if !self.0.contains_key(&shape.key) {
            keep(&shape)?;
        }
        Ok(Arc::clone(self.0.entry(shape.key).or_insert(shape)))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Type {
    api_version: Name,
    kind: Name,
}

#[derive(Deserialize)]
struct Named {
    metadata: Names,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Names {
    name: Option<Name>,
    generate_name: Option<Name>,
    namespace: Option<Name>,
}

type Add = fn(&mut Inventory, Key, &Value) -> Result<(), Error>;

/// The API version of each built-in kind that is read, and how.
fn reader(kind: &str) -> Option<(&'static str, Add)> {
    Some(match kind {
        "Pod" => ("v1", Inventory::add_pod),
        "Deployment" | "ReplicaSet" | "StatefulSet" => ("apps/v1", Inventory::add_controller),
        "ReplicationController" => ("v1", Inventory::add_controller),
        "Job" => ("batch/v1", Inventory::add_controller),
        "DaemonSet" => ("apps/v1", Inventory::add_daemon_set),
        "NodeOverlay" => ("karpenter.sh/v1alpha1", Inventory::add_overlay),
        "Node" => ("v1", Inventory::add_node),
        "CSINode" => ("storage.k8s.io/v1", Inventory::add_csi_node),
        "Namespace" => ("v1", Inventory::add_namespace),
        "PersistentVolume" => ("v1", Inventory::add_volume),
        "PersistentVolumeClaim" => {
            ("v1", |all, key, object| all.memory.decode(object).map(|it| all.storage.add_claim(key, &it)))
        }
        "StorageClass" => ("storage.k8s.io/v1", |all, key, object| {
            all.memory.decode(object).map(|it| all.storage.add_class(key.name, &it))
        }),
        "PriorityClass" => ("scheduling.k8s.io/v1", |all, key, object| {
            decode(object).map(|it| all.defaults.add_priority_class(key.name, it))
        }),
        "RuntimeClass" => {
            ("node.k8s.io/v1", |all, key, object| all.defaults.add_runtime_class(key.name, all.memory.decode(object)?))
        }
        "LimitRange" => {
            ("v1", |all, key, object| all.defaults.add_limit_range(key.namespace, key.name, all.memory.decode(object)?))
        }
        _ => return None,
    })
}

impl Inventory {
    /// Fills in the object's name and namespace if it leaves them to the API server.
    pub fn add(&mut self, object: &mut Value, notes: &mut Notes) -> Result<(), Error> {
        if ["kind", "metadata", "spec"].iter().all(|field| object.get(field).is_none()) {
            notes.say("skipped documents that are not Kubernetes objects");
            return Ok(());
        }
        let Type { api_version, kind } = decode(object)?;
        let add = match reader(&kind) {
            Some((version, add)) if api_version == version => add,
            // Other projects reuse these kinds, in groups of their own.
            Some((version, _)) if !api_version.contains('.') || group(&api_version) == group(version) => {
                return Err(Error::new("apiVersion", format!("must be {version}, not {api_version}")));
            }
            _ if group(&api_version) == KARPENTER && matches!(&*kind, "Provisioner" | "NodePool") => Self::add_pool,
            _ if (!api_version.contains('.') || group(&api_version) == KARPENTER) && !is_camel_case(&kind) => {
                return Err(Error::new("kind", format!("{api_version} has no kind {kind:?}; check its spelling")));
            }
            _ => {
                notes.about(kind, "skipped these kinds");
                return Ok(());
            }
        };
        self.memory.allow_for(object);
        let key = self.identify(object)?;
        if is_helm_test(object) {
            notes.about(key, "skipped Helm tests");
            return Ok(());
        }
        if !self.seen.insert((kind.clone(), key.clone())) {
            notes.about(format_args!("{kind} {}", key.name), "given more than once, and the last counts");
        }
        if !is_stored(object) {
            for field in unknown_fields::find(&kind, object) {
                if self.unknown_fields.len() < MAX_UNKNOWN_FIELDS || self.unknown_fields.contains(&field) {
                    let note = format!("ignored {field}, which Kubernetes 1.34 does not have");
                    self.memory.keep(size_of::<Key>() + key.namespace.len() + key.name.len())?;
                    notes.about(&key, &note);
                    self.unknown_fields.insert(field);
                } else {
                    notes.say("ignored further fields that Kubernetes 1.34 does not have");
                }
            }
        }
        add(self, key, object)
    }

    fn identify(&self, object: &mut Value) -> Result<Key, Error> {
        let Named { metadata } = decode(object)?;
        let names =
            [("name", &metadata.name), ("generateName", &metadata.generate_name), ("namespace", &metadata.namespace)];
        for (field, name) in names {
            let fits = name.as_ref().is_none_or(|name| name.len() <= MAX_NAME_BYTES);
            ensure(fits, field, format_args!("is over the limit of {MAX_NAME_BYTES} bytes")).within("metadata")?;
        }
        let generated = metadata.generate_name.map(|prefix| format!("{prefix}{}", self.seen.len()).into());
        let name = metadata.name.filter(|name| !name.is_empty()).or(generated);
        let name = name.ok_or_else(|| Error::new("metadata.name", "is missing"))?;
        let namespace = metadata.namespace.filter(|namespace| !namespace.is_empty()).unwrap_or("default".into());
        let fields = object["metadata"].as_object_mut().ok_or_else(|| Error::new("metadata", "must be a mapping"))?;
        fields.extend([("name".into(), name.as_str().into()), ("namespace".into(), namespace.as_str().into())]);
        Ok(Key { namespace, name })
    }

    fn add_pod(&mut self, key: Key, object: &Value) -> Result<(), Error> {
        let manifest: PodObject = decode(object)?;
        if !manifest.has_containers() {
            return Err(Error::new("spec.containers", "must list at least one container"));
        }
        let pod = manifest.to_model()?;
        if pod.uid.is_empty() {
            manifest.split()?;
        }
        let entry = match pod.uid.is_empty() {
            true => PodEntry::Manifest(object.to_string().into()),
            false => {
                PodEntry::Stored(Pod { shape: self.shapes.share(pod.shape, |new| self.memory.keep_shape(new))?, ..pod })
            }
        };
        self.pods.insert(key, entry);
        check_count(self.pods.len() as u64)
    }

    fn add_controller(&mut self, key: Key, object: &Value) -> Result<(), Error> {
        let controller: ControllerObject = self.memory.decode(object)?;
        controller.validate()?;
        let field = controller.count_field();
        self.replicas += u64::from(controller.wanted());
        let replaced = self.controllers.insert((decode::<Type>(object)?.kind, key), controller);
        self.replicas -= replaced.map_or(0, |replaced| replaced.wanted().into());
        check_count(self.replicas).within(field)
    }

    fn add_daemon_set(&mut self, key: Key, object: &Value) -> Result<(), Error> {
        let mut daemon_set: DaemonSetObject = self.memory.decode(object)?;
        if !daemon_set.template_mut().has_containers() {
            return Err(Error::new("spec.template.spec.containers", "must list at least one container"));
        }
        self.memory.keep_shape(&daemon_set.to_model()?)?;
        self.daemon_sets.insert(key, daemon_set);
        Ok(())
    }

    fn add_overlay(&mut self, key: Key, object: &Value) -> Result<(), Error> {
        self.overlays.insert(key.name, overlay::read(&self.memory.decode(object)?)?);
        Ok(())
    }

    fn add_node(&mut self, key: Key, object: &Value) -> Result<(), Error> {
        self.nodes.insert(key.name, self.memory.decode::<NodeObject>(object)?.to_model()?);
        Ok(())
    }

    fn add_csi_node(&mut self, key: Key, object: &Value) -> Result<(), Error> {
        self.attach_limits.insert(key.name, self.memory.decode::<CsiNodeObject>(object)?.to_summary());
        Ok(())
    }

    fn add_namespace(&mut self, key: Key, object: &Value) -> Result<(), Error> {
        let labels: Option<Labels> = self.memory.decode(&object["metadata"]["labels"]).within("metadata.labels")?;
        self.namespaces.insert(key.name, labels.unwrap_or_default());
        Ok(())
    }

    fn add_volume(&mut self, key: Key, object: &Value) -> Result<(), Error> {
        self.storage.add_volume(key.name, self.memory.decode::<VolumeObject>(object)?.to_summary()?);
        Ok(())
    }

    fn add_pool(&mut self, _: Key, object: &Value) -> Result<(), Error> {
        let Type { api_version, kind } = decode(object)?;
        let generation = pool::generation_of(&api_version, &kind)
            .ok_or_else(|| Error::new("apiVersion", format!("Tenon does not read a {kind} of {api_version}")))?;
        let read = if is_stored(object) { pool::read } else { pool::read_strictly };
        let pool = read(generation, &self.memory.decode(object)?)?;
        self.pools.insert(pool.id.clone(), pool);
        Ok(())
    }
}

fn group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

fn is_camel_case(kind: &str) -> bool {
    kind.starts_with(char::is_uppercase)
        && kind.contains(char::is_lowercase)
        && kind.chars().all(|c| c.is_ascii_alphabetic())
}

/// An API server has checked the fields of such an object, and may know newer ones than Tenon does.
fn is_stored(object: &Value) -> bool {
    !object["metadata"]["uid"].is_null()
}

/// `helm template` prints a chart's tests, which installing it does not run.
fn is_helm_test(object: &Value) -> bool {
    let hooks = object["metadata"]["annotations"][HELM_HOOK].as_str();
    hooks.is_some_and(|hooks| hooks.split(',').all(|hook| hook.trim().starts_with("test")))
}

fn check_count(pods: u64) -> Result<(), Error> {
    if pods > MAX_PODS {
        return Err(Error::invalid(format!("brings the input to {pods} pods, past the limit of {MAX_PODS}")));
    }
    Ok(())
}
