//! One generated cluster: pools, nodes that are there already, DaemonSets, and pods with their volumes and devices.

use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value, json};
use tenon::model::{LabelSource, keys};

use super::claims::claim_spec;
use super::dice::Dice;
use super::fleet::{DRIVER, Offer, Pool, TEAM};
use super::rules::{self, PORTS, Surroundings, TIER, TIERS};
use crate::support::catalog::ZONES;
use crate::support::devices::{API, template};
use crate::support::manifest::{Manifest, object, pod};

pub struct Case {
    /// Starts the name of everything that is not in one of the namespaces.
    pub name: String,
    pub namespaces: Vec<String>,
    pub pools: Vec<Pool>,
    pub existing: Vec<Offer>,
    pub daemons: Vec<Daemon>,
    /// Volumes and storage classes.
    pub storage: Vec<Manifest>,
    pub claims: Vec<Manifest>,
    /// ResourceClaims and their templates.
    pub device_claims: Vec<Manifest>,
    pub pods: Vec<Manifest>,
}

impl Case {
    /// Without the extender, every volume claim is bound from the start and no pod claims a device.
    pub fn generate(seed: u64, has_extender: bool) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let name = format!("case{seed}");
        let namespaces = vec![format!("{name}-a"), format!("{name}-b")];
        let pools = (0..rng.pick(&[1, 2, 2])).map(|n| Pool::generate(rng, format!("{name}-{n}"))).collect_vec();
        // These need not be like any node that a pool would launch.
        let foreign = Pool::generate(rng, String::new()).offers();
        let existing = (0..rng.pick(&[0, 0, 1, 2])).map(|_| rng.pick(&foreign)).collect();
        let daemons = (0..rng.u8(..=2)).map(|n| Daemon::generate(rng, n)).collect();
        let mut case = Self {
            name,
            namespaces,
            pools,
            existing,
            daemons,
            storage: Vec::new(),
            claims: Vec::new(),
            device_claims: Vec::new(),
            pods: Vec::new(),
        };
        let apps = (0..rng.u8(3..=7)).map(|n| format!("app{n}")).collect_vec();
        for app in &apps {
            case.add_app(rng, app, &apps, !has_extender);
        }
        rng.shuffle(&mut case.pods);
        for app in rng.some_of(&apps).iter().filter(|_| has_extender) {
            case.add_device_claim(rng, app);
        }
        case
    }

    fn add_app(&mut self, rng: &mut Rng, app: &str, apps: &[String], binds_claims: bool) {
        let spec = rules::pod_spec(rng, &Surroundings { app, apps, namespaces: &self.namespaces });
        let namespace = self.namespaces[rng.pick(&[0, 0, 0, 1])].clone();
        let metadata = json!({"namespace": namespace, "labels": {"app": app, TIER: rng.pick(&TIERS)}});
        let has_volumes = rng.chance(15);
        let class = (has_volumes && rng.bool() && !binds_claims).then(|| self.add_class(rng, app));
        for replica in 0..rng.u8(1..=6) {
            let name = format!("{app}-{replica}");
            let mut pod = object("v1", "Pod", &name).with(json!({"metadata": metadata, "spec": spec}));
            if has_volumes {
                self.add_claim(rng, &namespace, &name, class.as_deref());
                pod = pod.spec(json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]}));
            }
            self.pods.push(pod);
        }
    }

    fn add_device_claim(&mut self, rng: &mut Rng, app: &str) {
        let (spec, is_shared, mut namespace) = (claim_spec(rng), rng.chance(20), Value::Null);
        for pod in self.pods.iter_mut().filter(|pod| pod.0["metadata"]["labels"]["app"] == app) {
            *pod = if is_shared { pod.clone().sharing(app) } else { pod.clone().claiming(app) };
            namespace = pod.0["metadata"]["namespace"].clone();
        }
        let claim = if is_shared { object(API, "ResourceClaim", app).spec(spec) } else { template(app, spec) };
        self.device_claims.push(claim.with(json!({"metadata": {"namespace": namespace}})));
    }

    fn add_class(&mut self, rng: &mut Rng, app: &str) -> String {
        let name = format!("{}-{app}", self.name);
        self.storage.push(object("storage.k8s.io/v1", "StorageClass", &name).with(json!({
            "provisioner": DRIVER,
            "volumeBindingMode": "WaitForFirstConsumer",
            "allowedTopologies": [{"matchLabelExpressions": [{"key": keys::ZONE, "values": rng.some_of(&ZONES)}]}],
        })));
        name
    }

    /// Without a class, it is bound to a volume in some zone.
    fn add_claim(&mut self, rng: &mut Rng, namespace: &str, name: &str, class: Option<&str>) {
        let mut claim = object("v1", "PersistentVolumeClaim", name).with(json!({
            "metadata": {"namespace": namespace},
            "spec": {"storageClassName": class.unwrap_or_default(), "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
        }));
        if class.is_none() {
            let volume = volume_for(&claim.0, rng.pick(&ZONES));
            claim = claim.spec(json!({"volumeName": volume.0["metadata"]["name"]}));
            self.storage.push(volume);
        }
        self.claims.push(claim);
    }
}

pub fn volume_for(claim: &Value, zone: &str) -> Manifest {
    let [namespace, claim_name] = ["namespace", "name"].map(|field| claim["metadata"][field].as_str().unwrap());
    let name = format!("{namespace}-{claim_name}");
    let term = json!({"matchExpressions": [{"key": keys::ZONE, "operator": "In", "values": [zone]}]});
    object("v1", "PersistentVolume", &name).spec(json!({
        "storageClassName": claim["spec"]["storageClassName"],
        "claimRef": {"namespace": namespace, "name": claim_name, "uid": claim["metadata"]["uid"]},
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "csi": {"driver": DRIVER, "volumeHandle": name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }))
}

/// Two of them fit on any node together.
pub struct Daemon {
    name: String,
    cpu: &'static str,
    selector: Option<(&'static str, &'static str)>,
    tolerates: bool,
    port: Option<u16>,
}

impl Daemon {
    fn generate(rng: &mut Rng, index: u8) -> Self {
        let (key, values) = rules::node_label(rng);
        Self {
            name: format!("daemon{index}"),
            cpu: rng.pick(&["100m", "600m"]),
            selector: rng.bool().then(|| (key, rng.pick(values))),
            tolerates: rng.bool(),
            port: rng.chance(25).then_some(PORTS[usize::from(index)]),
        }
    }

    pub fn manifest(&self, namespace: &str) -> Manifest {
        let mut pod = pod(&self.name, self.cpu).with(json!({
            "metadata": {"namespace": namespace},
            "spec": {
                "nodeSelector": self.selector.map(|(key, value)| json!({key: value})),
                "tolerations": self.tolerates.then(|| json!([{"key": TEAM, "operator": "Exists"}])),
            },
        }));
        if let Some(port) = self.port {
            pod.0["spec"]["containers"][0]["ports"] = json!([{"containerPort": port, "hostPort": port}]);
        }
        pod.on_every_node()
    }

    pub fn runs_on(&self, offer: &Offer) -> bool {
        (self.tolerates || offer.taints.is_empty())
            && self.selector.is_none_or(|(key, value)| offer.labels.label(key) == Some(value))
    }
}
