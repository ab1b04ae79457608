//! Kueue, with one Job at a time: it asks for room by a ProvisioningRequest, and starts the Job once that is met.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tenon::api::{decode, provisioning_request};
use tenon::decide::{Failure, Reply};
use tenon::model::Name;
use tenon::store::{Event, Kind};

use super::World;
use super::api_server::stored_time;
use crate::mins;

const MOST_ATTEMPTS: u32 = 4;
const RETRY_AFTER: SignedDuration = mins(1);

#[derive(Default)]
pub struct Queue {
    pub job: Option<Job>,
    /// The reason of each condition that has become true, apart from `Accepted`.
    pub history: Vec<String>,
}

pub struct Job {
    pub app: usize,
    pub pods: usize,
    /// How long after the request is met the Job's pods are created.
    starts_after: SignedDuration,
    attempts: u32,
    /// The request of the last attempt.
    request: Value,
    is_admitted: bool,
}

impl Job {
    /// When this condition of the request became true.
    pub fn since(&self, name: &str) -> Option<Timestamp> {
        let mut conditions = self.request["status"]["conditions"].as_array()?.iter();
        decode(&conditions.find(|it| it["type"] == name && it["status"] == "True")?["lastTransitionTime"]).ok()
    }

    pub fn request_name(&self) -> &str {
        self.request["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// Whether Tenon has given no final answer.
    pub fn is_waiting(&self) -> bool {
        ["Failed", "Provisioned"].iter().all(|name| self.since(name).is_none())
    }

    fn key(&self) -> Name {
        format!("default/{}", self.request_name()).into()
    }
}

/// No pods cancel the Job that is there. Otherwise a Job is submitted, if none is there.
pub fn submit(world: &mut World, app: usize, pods: usize, starts_after: SignedDuration) {
    if pods == 0 {
        world.apps[app].wanted = 0;
        finish(world);
    } else if world.queue.job.is_none() {
        world.queue.job = Some(Job { app, pods, starts_after, attempts: 0, request: Value::Null, is_admitted: false });
        ask(world);
    }
}

pub fn step(world: &mut World) {
    let Some(job) = &mut world.queue.job else { return };
    let (app, has_passed) =
        (&mut world.apps[job.app], |at: Option<Timestamp>, wait| at.is_some_and(|at| at + wait <= world.now));
    let lost_at = job.since("Failed").or(job.since("BookingExpired"));
    if job.is_admitted {
        if app.wanted == 0 {
            finish(world);
        }
    } else if has_passed(lost_at, RETRY_AFTER) {
        if job.attempts < MOST_ATTEMPTS {
            ask(world);
        } else {
            finish(world);
        }
    } else if lost_at.is_none() && has_passed(job.since("Provisioned"), job.starts_after) {
        (app.wanted, app.consumes, job.is_admitted) = (job.pods, Some(job.request_name().to_owned()), true);
    }
}

pub fn patch_status(world: &mut World, name: &str, patch: &Value) -> Reply<()> {
    let Some(job) = world.queue.job.as_mut().filter(|job| job.request_name() == name) else { return Ok(()) };
    if patch["metadata"]["resourceVersion"] != job.request["metadata"]["resourceVersion"] {
        return Err(Failure::Api { code: 409, message: "the object has been modified".into() });
    }
    for condition in patch["status"]["conditions"].as_array().unwrap() {
        let name = condition["type"].as_str().unwrap();
        if condition["status"] == "True" && name != "Accepted" && job.since(name).is_none() {
            world.queue.history.push(condition["reason"].as_str().unwrap().to_owned());
        }
    }
    json_patch::merge(&mut job.request, patch);
    let text = format!("request {name} has {}", patch["status"]["conditions"].as_array().unwrap().last().unwrap());
    world.note(text);
    publish(world);
    Ok(())
}

/// Replaces the request and its PodTemplate with those of the next attempt.
fn ask(world: &mut World) {
    let mut job = finish(world).unwrap();
    let (app, name) = (&world.apps[job.app], format!("{}-{}", world.apps[job.app].name, world.api.version));
    let template = json!({"metadata": {"namespace": "default"}, "template": app.manifest("", "", 0)});
    job.attempts += 1;
    job.request = json!({
        "metadata": {"namespace": "default", "name": name, "uid": name, "creationTimestamp": stored_time(world.now)},
        "spec": {
            "provisioningClassName": "best-effort-atomic-scale-up.autoscaling.x-k8s.io",
            "podSets": [{"count": job.pods, "podTemplateRef": {"name": name}}],
        },
    });
    let shape = provisioning_request::read_template(&decode(&template).unwrap());
    world.api.publish(Kind::PodTemplate, &job.key(), Some(Event::PodTemplate(job.key(), shape)));
    world.queue.job = Some(job);
    publish(world);
}

fn finish(world: &mut World) -> Option<Job> {
    let job = world.queue.job.take()?;
    for kind in [Kind::ProvisioningRequest, Kind::PodTemplate] {
        world.api.publish(kind, &job.key(), None);
    }
    Some(job)
}

fn publish(world: &mut World) {
    let job = world.queue.job.as_mut().unwrap();
    job.request["metadata"]["resourceVersion"] = json!(world.api.version.to_string());
    let stored = provisioning_request::read(&decode(&job.request).unwrap()).unwrap().unwrap();
    world.api.publish(
        Kind::ProvisioningRequest,
        &job.key(),
        Some(Event::ProvisioningRequest(job.key(), Arc::new(stored))),
    );
}
