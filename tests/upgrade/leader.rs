//! Today's code as the leader of a recorded cluster, on a virtual clock.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tenon::api::{self, availability};
use tenon::cluster::Cluster;
use tenon::decide::{Action, Answer, ClaimList, Config, Outcome, Read, Write};
use tenon::model::{Instance, Pod, keys};
use tenon::store::{Event, Kind, Store, WatchState};

use crate::recording::{Recording, catalog, event};

const TICK: SignedDuration = SignedDuration::from_millis(500);

/// What the leader has done that costs money or availability, with the name of the object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    CreateClaim(String),
    Launch(String),
    DeleteClaim(String),
    RemoveNode(String),
    DeleteInstance(String),
    DetachPod(String),
    EditPod(String),
    RemovePod(String),
}

/// Writes take effect on the recorded objects, but a new claim is refused. No kubelet or scheduler runs, so no node
/// boots and no pod starts.
pub struct Leader {
    pub steps: Vec<Step>,
    cluster: Cluster,
    objects: Vec<Value>,
    instances: Vec<Instance>,
    now: Timestamp,
}

impl Leader {
    /// Has watched the objects and fetched the catalogs, and has decided nothing yet.
    pub fn of(Recording { recorded_at: now, objects, instances }: Recording) -> Self {
        let mut cluster = Cluster::new(Config { replaces_all_drifted: true, ..Config::default() });
        // A leader asks for the ConfigMap itself.
        for object in objects.iter().filter(|object| object["kind"] != "ConfigMap") {
            cluster.apply(event(object), now);
        }
        cluster.apply(Event::Watch(Kind::Pod, WatchState::Current), now);
        for settings in cluster.view().store.wanted_catalogs() {
            cluster.apply(Event::Catalog(Box::new(settings), Ok(catalog())), now);
        }
        assert!(cluster.view().may_act());
        cluster.begin_leading(0, now);
        let instances = instances.items.into_iter().map(Into::into).collect();
        Self { cluster, steps: Vec::new(), objects, instances, now }
    }

    pub fn store(&self) -> &Store {
        &self.cluster.view().store
    }

    /// How many pods have no node, and how many of those have no slot either.
    pub fn unbound_and_pending(&mut self) -> (usize, u32) {
        let reservations = self.cluster.copy_to_plan_on(self.now).view.reservations;
        (reservations.unbound.total(), reservations.pending().iter().map(|pods| pods.count).sum())
    }

    pub fn lead_for(&mut self, seconds: i64) {
        let end = self.now + SignedDuration::from_secs(seconds);
        while self.now < end {
            self.cluster.tick(self.now);
            for round in 0.. {
                let Some(job) = self.cluster.poll(self.now) else { break };
                assert!(round < 1000, "{:?} never rests", job.task);
                for sequence in job.sequences {
                    for action in sequence {
                        let outcome = self.perform(action);
                        if !self.cluster.record(&job.task, outcome, self.now) {
                            break;
                        }
                    }
                }
                self.cluster.finish(&job.task, self.now);
            }
            self.now += TICK;
        }
    }

    /// As the pod's kubelet would.
    pub fn start_pod(&mut self, pod: &Pod) {
        let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        self.edit(&pod.uid, |object| object["status"] = status);
    }

    fn perform(&mut self, action: Action) -> Outcome {
        Outcome::Answered(match action {
            Action::Compute(work) => Answer::Computed(Box::new(work.run())),
            Action::Reach(milestone) => Answer::Reached(milestone),
            Action::Read(read) => self.read(read),
            Action::Report(_) => return Outcome::Written(None),
            Action::Write(write) => return self.write(write),
            Action::Launch(request) => {
                self.steps.push(Step::Launch(request.claim.to_string()));
                Answer::Launch(request, Err(tenon::cloud::Error::Unavailable("a recording has no cloud".into())))
            }
        })
    }

    fn read(&self, read: Read) -> Answer {
        match read {
            Read::Instances => Answer::Instances(Ok(self.instances.as_slice().into())),
            Read::Instance(id) => {
                Answer::Instance(id.clone(), Ok(self.instances.iter().find(|it| it.id == id).cloned()))
            }
            Read::Node(name) => Answer::Node(Ok(self.store().fleet.node(&name).map(|it| Box::new((**it).clone())))),
            Read::PodsOn(node) => Answer::Pods(Ok(self.store().pods.on_node(&node).map(|it| (**it).clone()).collect())),
            Read::MayBind => Answer::MayBind(Ok(false)),
            Read::Claims => {
                let mut list = ClaimList::default();
                self.store().fleet.claims().for_each(|claim| list.add(&claim.id.name, &claim.uid));
                Answer::Claims(Ok(Arc::new(list)))
            }
            Read::Learned => match self.objects.iter().find(|it| it["kind"] == "ConfigMap").map(event) {
                Some(Event::Learned(learned)) => Answer::Learned(Ok(learned)),
                other => panic!("the recording's ConfigMap is {other:?}"),
            },
            Read::Headroom { .. } => panic!("no recording has a CapacityBuffer"),
        }
    }

    fn write(&mut self, write: Write) -> Outcome {
        let now = json!(self.now);
        match write {
            Write::CreateClaim(claim, _) => {
                self.steps.push(Step::CreateClaim(claim.id.to_string()));
                return Outcome::NotWritten(Some(Answer::ClaimRefused(claim.id, "a recording has no cloud".into())));
            }
            Write::UpdateClaim { old, new } => self.edit(&old.uid, |object| {
                api::claim::metadata_patch(&old, &new).inspect(|patch| json_patch::merge(object, patch));
                api::claim::status_patch(&old, &new).inspect(|patch| json_patch::patch(object, patch).unwrap());
            }),
            Write::BindPod(..) | Write::AnnounceBinding(..) => panic!("the released roles allow no binding"),
            Write::SetDeletionCost(..) => panic!("the load of a recording does not move"),
            Write::AddClaimFinalizer(claim) => panic!("the finalizer of {} is not recognized", claim.id),
            Write::DeleteClaim(claim) => {
                self.steps.push(Step::DeleteClaim(claim.id.to_string()));
                self.edit(&claim.uid, |object| object["metadata"]["deletionTimestamp"] = now);
            }
            Write::RemoveClaimFinalizer(claim) => self.remove(Kind::Claim(claim.id.generation), &claim.id.name),
            Write::EditNode(node, change) => self.edit(&node.uid, |object| {
                let mut node = api::decode(object).unwrap();
                change.apply(&mut node);
                // The node lifecycle controller lifts this taint along with the cordon.
                if let Some(spec) = node.spec.as_mut().filter(|spec| spec.unschedulable != Some(true)) {
                    spec.taints.iter_mut().for_each(|taints| taints.retain(|it| it.key != keys::UNSCHEDULABLE_TAINT));
                }
                *object = json!(node);
            }),
            Write::DeleteNode(node) => self.edit(&node.uid, |object| object["metadata"]["deletionTimestamp"] = now),
            Write::EvictPod(pod) | Write::DeletePod { pod, .. } => {
                self.steps.push(Step::RemovePod(pod.name.to_string()));
                self.remove(Kind::Pod, &pod.uid);
            }
            Write::DetachPod(pod) => {
                self.steps.push(Step::DetachPod(pod.name.to_string()));
                self.detach(&pod);
            }
            Write::DeleteInstance(id) => {
                self.steps.push(Step::DeleteInstance(id.to_string()));
                self.instances.retain(|instance| instance.id != id);
            }
            Write::ReattachPod(pod) | Write::LabelPod(pod, _) => self.steps.push(Step::EditPod(pod.name.to_string())),
            Write::PatchStatus(..) | Write::StoreLearned(_) => {}
        }
        self.remove_released_nodes();
        Outcome::Written(None)
    }

    /// A drain begins by deleting the node, which the finalizer then holds.
    fn remove_released_nodes(&mut self) {
        let released = self.store().fleet.nodes().filter(|node| node.deleting && !node.finalized);
        for name in released.map(|node| node.name.to_string()).collect::<Vec<_>>() {
            self.remove(Kind::Node, &name);
            self.steps.push(Step::RemoveNode(name));
        }
    }

    /// Also creates the successor, as the pod's ReplicaSet would.
    fn detach(&mut self, pod: &Pod) {
        let mut successor = self.object(&pod.uid).clone();
        let (name, uid) = (format!("{}-successor", pod.name), format!("{}-successor", pod.uid));
        let news = json!({"metadata": {"name": name, "uid": uid}, "spec": {"nodeName": null}, "status": null});
        json_patch::merge(&mut successor, &news);

        let mut patch = availability::detach_patch(pod).unwrap();
        // A merge patch cannot edit one entry of a list, and the release that made the recordings left no owner either.
        patch["metadata"]["ownerReferences"] = Value::Null;
        self.edit(&pod.uid, |object| json_patch::merge(object, &patch));
        self.cluster.apply(event(&successor), self.now);
        self.objects.push(successor);
    }

    fn object(&mut self, uid: &str) -> &mut Value {
        self.objects.iter_mut().find(|object| object["metadata"]["uid"] == uid).unwrap()
    }

    fn edit(&mut self, uid: &str, change: impl FnOnce(&mut Value)) {
        let object = self.object(uid);
        change(object);
        let version: u64 = object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap();
        object["metadata"]["resourceVersion"] = json!((version + 1).to_string());
        let event = event(object);
        self.cluster.apply(event, self.now);
    }

    fn remove(&mut self, kind: Kind, key: &str) {
        self.cluster.apply(Event::Deleted(kind, key.into()), self.now);
    }
}
