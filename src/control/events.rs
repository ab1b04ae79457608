//! Kubernetes events, written in the background and not repeated.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, ObjectReference, Pod};
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Api;
use kube::api::{ApiResource, ObjectMeta, PostParams};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::kube_calls::KubeCalls;
use super::retry::Retry;
use crate::api::history::Day;
use crate::cluster::Cluster;
use crate::decide::Subject;
use crate::report::history;
use crate::state::State;
use crate::{api, model};

const QUEUE: usize = 1024;
/// Well within the hour for which the API server keeps an event.
const REPEAT_AFTER: Duration = Duration::from_secs(20 * 60);
/// The API server's limits, in bytes.
const NOTE_LIMIT: usize = 1024;
const INSTANCE_LIMIT: usize = 128;

/// kube's recorder is not used, since it folds an event into an earlier one whose note differs.
pub(super) struct Events {
    kube: KubeCalls,
    queue: mpsc::Sender<Event>,
    state: Arc<State>,
    instance: String,
    hasher: RandomState,
    /// By fingerprint: when an event was last published, and whether the queue had room for it.
    sent: Mutex<HashMap<u64, (Instant, bool)>>,
}

impl Events {
    /// Also returns the task that writes them.
    pub fn new(kube: KubeCalls, state: Arc<State>, replica: &str) -> (Self, impl Future<Output = ()> + use<>) {
        let (queue, mut queued) = mpsc::channel::<Event>(QUEUE);
        let writer = {
            let kube = kube.clone();
            async move {
                let mut retry = Retry::default();
                while let Some(event) = queued.recv().await {
                    retry.pace("write an event", write(&kube, &event).await.map_err(Into::into), Duration::ZERO).await;
                }
            }
        };
        let instance = replica[..replica.floor_char_boundary(INSTANCE_LIMIT)].to_owned();
        (Self { kube, queue, state, instance, hasher: RandomState::new(), sent: Mutex::default() }, writer)
    }

    pub fn tell(&self, subject: &Subject, reason: &str, note: &str) -> bool {
        self.publish(subject, "Normal", reason, note)
    }

    /// For a decision that is reported once, so that the same words mean another decision.
    pub fn tell_each_time(&self, subject: &Subject, reason: &str, note: &str) {
        self.sent.lock().remove(&self.hasher.hash_one((&reference(subject).uid, reason, note)));
        self.tell(subject, reason, note);
    }

    pub fn warn(&self, subject: &Subject, reason: &str, note: &str) -> bool {
        self.publish(subject, "Warning", reason, note)
    }

    /// The event that a scheduler writes for a binding. A burst has too many for the queue, so this waits for the write.
    pub async fn write_scheduled(&self, pod: &model::Pod, note: &str) -> kube::Result<()> {
        let event = self.event(reference(&Subject::Pod(pod.clone())), "Normal", "Scheduled", note);
        write(&self.kube, &Event { action: Some("Binding".into()), ..event }).await
    }

    /// Returns whether it is news.
    fn publish(&self, subject: &Subject, kind: &str, reason: &str, note: &str) -> bool {
        let regarding = reference(subject);
        let fingerprint = self.hasher.hash_one((&regarding.uid, reason, note));
        let mut sent = self.sent.lock();
        let was_queued = sent.get(&fingerprint).filter(|(at, _)| at.elapsed() < REPEAT_AFTER).map(|(_, it)| *it);
        match was_queued {
            Some(true) => return false,
            Some(false) => {}
            None => self.record(subject, reason, note, kind == "Warning"),
        }
        if sent.len() == sent.capacity() {
            sent.retain(|_, (at, _)| at.elapsed() < REPEAT_AFTER);
        }
        let is_queued = self.queue.try_send(self.event(regarding, kind, reason, note)).is_ok();
        sent.insert(fingerprint, (Instant::now(), is_queued));
        true
    }

    fn record(&self, subject: &Subject, reason: &str, note: &str, is_warning: bool) {
        let now = Timestamp::now();
        let decide = |cluster: &Cluster| {
            cluster.is_leading().then(|| history::decision(cluster.view(), subject, reason, note, is_warning, now))?
        };
        if let Some(decision) = self.state.read(decide) {
            self.state.journal().note(Day { decisions: vec![decision], ..Day::default() }, now);
        }
    }

    fn event(&self, subject: ObjectReference, kind: &str, reason: &str, note: &str) -> Event {
        Event {
            metadata: ObjectMeta { generate_name: Some("tenon-".into()), ..ObjectMeta::default() },
            regarding: Some(subject),
            type_: Some(kind.into()),
            reason: Some(reason.into()),
            action: Some(reason.into()),
            note: Some(note[..note.floor_char_boundary(NOTE_LIMIT)].into()),
            event_time: Some(MicroTime(Timestamp::now())),
            reporting_controller: Some("tenon".into()),
            reporting_instance: Some(self.instance.clone()),
            ..Event::default()
        }
    }
}

async fn write(kube: &KubeCalls, event: &Event) -> kube::Result<()> {
    let namespace = event.regarding.as_ref().and_then(|subject| subject.namespace.as_deref());
    let events = Api::namespaced(kube.client.clone(), namespace.unwrap_or("default"));
    match kube.call_opt(events.create(&PostParams::default(), event)).await {
        Err(kube::Error::Api(status)) if status.message.contains("being terminated") => Ok(()),
        outcome => outcome.map(drop),
    }
}

fn reference(subject: &Subject) -> ObjectReference {
    let (ApiResource { api_version, kind, .. }, uid, namespace) = match subject {
        Subject::Claim(claim) => (api::claim::resource(claim.id.generation), &claim.uid, None),
        Subject::Pool(pool) => (api::pool::resource(pool.id.generation), &pool.uid, None),
        Subject::Node(node) => (ApiResource::erase::<Node>(&()), &node.uid, None),
        Subject::Pod(pod) => (ApiResource::erase::<Pod>(&()), &pod.uid, Some(pod.shape.namespace.to_string())),
    };
    ObjectReference {
        api_version: Some(api_version),
        kind: Some(kind),
        name: Some(subject.name().into()),
        uid: Some(uid.to_string()),
        namespace,
        ..ObjectReference::default()
    }
}
