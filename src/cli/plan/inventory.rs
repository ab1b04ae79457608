//! The objects that bear on a plan, each checked and reduced as it arrives.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use kube::api::DynamicObject;
use serde::Deserialize;
use serde_json::Value;
use smol_str::format_smolstr;

use super::autoscalers::{Autoscaler, AutoscalerObject};
use super::catalogs::Classes;
use super::custom::{self, Found, PodSource};
use super::devices::Devices;
use super::memory::Memory;
use super::notes::Notes;
use super::volumes::Storage;
use super::workloads::{Id, Workloads, check_count};
use crate::api::controller::ControllerObject;
use crate::api::daemon_set::DaemonSetObject;
use crate::api::node::NodeObject;
use crate::api::pod::PodObject;
use crate::api::pod::creation::Defaults;
use crate::api::volume::{CsiNodeObject, VolumeObject};
use crate::api::{Error, Within, decode, device, ec2, ensure, overlay, pool, unknown_fields};
use crate::api::{aks, cluster_api};
use crate::model::{Labels, Name, Namespaces, Node, Overlay, Owner, Pod, Pool, PoolId, Shape, ShapeKey};

/// Kubernetes' own limit. A controller's name and namespace are repeated for each replica.
const MAX_NAME_BYTES: usize = 253;
/// Each is a line of its own among the notes.
const MAX_UNKNOWN_FIELDS: usize = 1000;
const KARPENTER: &str = "karpenter.sh";
const RESOURCE: &str = "resource.k8s.io/v1";
const STRING_MAPS: [&str; 4] = ["annotations", "labels", "matchLabels", "nodeSelector"];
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

impl PodEntry {
    pub fn owner(&self) -> Option<Owner> {
        match self {
            Self::Stored(pod) => pod.shape.owner.clone(),
            Self::Manifest(json) => serde_json::from_str::<PodObject>(json).ok()?.shape().ok()?.owner.clone(),
        }
    }
}

/// The node classes of every provider as they were written, by kind and name.
pub type ClassObjects = BTreeMap<(Name, Name), DynamicObject>;

/// An object replaces an earlier one of the same kind and name, as with `kubectl apply`.
#[derive(Default)]
pub struct Inventory {
    pub pools: BTreeMap<PoolId, Pool>,
    pub overlays: BTreeMap<Name, Overlay>,
    pub nodes: BTreeMap<Name, Node>,
    pub attach_limits: BTreeMap<Name, BTreeMap<Name, u32>>,
    pub namespaces: Namespaces,
    pub pods: BTreeMap<Key, PodEntry>,
    pub workloads: Workloads,
    pub classes: Classes,
    pub class_objects: ClassObjects,
    pub daemon_sets: BTreeMap<Key, DaemonSetObject>,
    pub defaults: Defaults,
    pub storage: Storage,
    pub devices: Devices,
    pub shapes: Shapes,
    pub memory: Memory,
    seen: BTreeSet<(Name, Key)>,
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

/// How the kinds are read that have several versions, or belong to other projects.
fn reader_in_group(group: &str, kind: &str) -> Option<Add> {
    Some(match (group, kind) {
        (KARPENTER, "Provisioner" | "NodePool") => Inventory::add_pool,
        ("autoscaling", "HorizontalPodAutoscaler") | ("keda.sh", "ScaledObject") => Inventory::add_autoscaler,
        (ec2::GROUP, "EC2NodeClass") => |all, key, object| all.add_class(ec2::Kind::NodeClass, key, object),
        (ec2::GROUP, "AWSNodeTemplate") => |all, key, object| all.add_class(ec2::Kind::NodeTemplate, key, object),
        ("karpenter.azure.com", aks::KIND) | ("karpenter.cluster.x-k8s.io", cluster_api::KIND) => Inventory::keep_class,
        _ => return None,
    })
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
        "DeviceClass" => (RESOURCE, |all, key, object| all.add_device(device::Kind::Class, key, object)),
        "ResourceClaimTemplate" => (RESOURCE, |all, key, object| all.add_device(device::Kind::Template, key, object)),
        "ResourceClaim" => (RESOURCE, |all, key, object| all.add_device(device::Kind::Claim, key, object)),
        "ResourceSlice" => (RESOURCE, |all, key, object| all.add_device(device::Kind::Slice, key, object)),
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
        empty_null_strings(object);
        let add = match reader(&kind) {
            Some((version, add)) if api_version == version => add,
            // Other projects reuse these kinds, in groups of their own.
            Some((version, _)) if !api_version.contains('.') || group(&api_version) == group(version) => {
                return Err(Error::new("apiVersion", format!("must be {version}, not {api_version}")));
            }
            _ if let Some(add) = reader_in_group(group(&api_version), &kind) => add,
            _ if (!api_version.contains('.') || group(&api_version) == KARPENTER) && !is_camel_case(&kind) => {
                return Err(Error::new("kind", format!("{api_version} has no kind {kind:?}; check its spelling")));
            }
            _ => return self.add_other(group(&api_version), kind, object, notes),
        };
        let Some(key) = self.register(&kind, object, notes)? else { return Ok(()) };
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

    /// An object that comes from now on is an edit of the one that has its name, and not a repetition.
    pub fn expect_edits(&mut self) {
        self.seen.clear();
    }

    /// Names the object, and notes that it has been seen. `None` if it is to be skipped.
    fn register(&mut self, kind: &Name, object: &mut Value, notes: &mut Notes) -> Result<Option<Key>, Error> {
        self.memory.allow_for(object);
        let key = self.identify(object)?;
        if is_helm_test(object) {
            notes.about(key, "skipped Helm tests");
            return Ok(None);
        }
        if !self.seen.insert((kind.clone(), key.clone())) {
            notes.about(format_args!("{kind} {}", key.name), "given more than once, and the last counts");
        }
        Ok(Some(key))
    }

    /// An object of a kind that is known only by the pod templates in it, if it has any.
    fn add_other(&mut self, group: &str, kind: Name, object: &mut Value, notes: &mut Notes) -> Result<(), Error> {
        if matches!(custom::find(object), Found::Nothing) && object["spec"]["workloadRef"].is_null() {
            match custom::may_create_pods(group, &kind) {
                true => notes.leave_out(kind, "these kinds, whose operators may create pods"),
                false => notes.about(kind, "skipped these kinds"),
            }
            return Ok(());
        }
        let Some(key) = self.register(&kind, object, notes)? else { return Ok(()) };
        let (name, id) = (format!("{kind} {key}"), (kind, key));
        match custom::find(object) {
            Found::Sources(sources) => sources.iter().try_for_each(|it| self.add_pod_source(&id, object, it, notes))?,
            _ if self.workloads.add_borrower(&id, object) => {}
            _ => notes.leave_out(name, "workloads that do not say how many pods run at once"),
        }
        Ok(())
    }

    fn add_pod_source(&mut self, id: &Id, object: &Value, source: &PodSource, notes: &mut Notes) -> Result<(), Error> {
        let (kind, origin) = id;
        let (key, least) = (
            Key { name: format_smolstr!("{}{}", origin.name, source.suffix), ..origin.clone() },
            source.replicas.unwrap_or(1),
        );
        let made = source.to_controller(object, least);
        match self.memory.decode::<ControllerObject>(&made).and_then(|it| it.validate().map(|()| it)) {
            Ok(_) if kind.ends_with("DaemonSet") => return self.add_daemon_set(key, &made),
            Ok(controller) => self.workloads.add_custom(id, (kind.clone(), key.clone()), controller)?,
            Err(why) => {
                notes.leave_out(format_args!("{kind} {origin} ({why})"), "workloads whose pod template cannot be read");
                return Ok(());
            }
        }
        if let Some(most) = source.most.filter(|most| *most > least) {
            let [least, most] = [least, most].map(|count| count.try_into().unwrap_or(u32::MAX));
            let own = Autoscaler { target: (kind.clone(), key.name.clone()), least, most, scales_from_zero: true };
            self.workloads.autoscalers.insert((kind.clone(), key), own);
        } else if source.replicas.is_none() && source.suffix.is_empty() {
            notes.leave_out(format_args!("{kind} {origin}"), "all pods but one of workloads that state no replicas");
        }
        Ok(())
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
            manifest.check_annotations()?;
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
        self.workloads.add((decode::<Type>(object)?.kind, key), controller)
    }

    fn add_autoscaler(&mut self, key: Key, object: &Value) -> Result<(), Error> {
        let autoscaler = self.memory.decode::<AutoscalerObject>(object)?.into_model()?;
        self.workloads.autoscalers.insert((decode::<Type>(object)?.kind, key), autoscaler);
        Ok(())
    }

    fn add_class(&mut self, kind: ec2::Kind, key: Key, object: &Value) -> Result<(), Error> {
        let class = kind.read(&self.memory.decode(object)?).map_err(|error| error.to_string());
        self.classes.insert((kind, key.name.clone()), class);
        self.keep_class(key, object)
    }

    fn keep_class(&mut self, key: Key, object: &Value) -> Result<(), Error> {
        let kind = object["kind"].as_str().unwrap_or_default().into();
        self.class_objects.insert((kind, key.name), self.memory.decode(object)?);
        Ok(())
    }

    fn add_device(&mut self, kind: device::Kind, key: Key, object: &Value) -> Result<(), Error> {
        self.devices.add(kind, key, &self.memory.decode(object)?)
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
        let mut unknown = pool::unknown_labels(&pool).into_iter();
        if let Some(near_miss) = unknown.find(|label| label.meant.is_some() && !is_stored(object)) {
            return Err(near_miss.to_error().within("spec"));
        }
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

/// A null among labels, annotations or selectors is an empty string to kubectl and to the API server.
fn empty_null_strings(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            for (name, inner) in fields {
                match inner.as_object_mut().filter(|_| STRING_MAPS.contains(&name.as_str())) {
                    Some(map) => map.values_mut().filter(|it| it.is_null()).for_each(|it| *it = "".into()),
                    None => empty_null_strings(inner),
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(empty_null_strings),
        _ => {}
    }
}
