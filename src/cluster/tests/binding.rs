//! The binder and the binding webhook, on nodes of four CPUs.

use serde_json::{Value, json};

use super::*;
use crate::api::decode;
use crate::api::pod::{DEFAULT_SCHEDULER, PodObject};
use crate::api::volume::{ClaimObject, VolumeObject};
use crate::decide::Write;
use crate::decide::binding::Denial;
use crate::decide::binding::Verdict::{self, Allow, Deny, Redirect};
use crate::model::{PodSet, keys};
use crate::steer::Refusal;
use crate::store::Seen;

struct Scene {
    cluster: Cluster,
    now: Timestamp,
}

/// A pod of the app that its name starts with, up to a hyphen.
fn pod(name: &str, cpu: u32, more: Value) -> Value {
    let labels = json!({"app": name.split('-').next()});
    let mut pod = json!({
        "metadata": {"name": name, "uid": name, "namespace": "default", "labels": labels},
        "spec": {"containers": [{"resources": {"requests": {"cpu": cpu.to_string()}}}]},
        "status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]},
    });
    json_patch::merge(&mut pod, &more);
    pod
}

fn plain(name: &str, cpu: u32) -> Value {
    pod(name, cpu, json!({}))
}

fn on(node: &str, mut pod: Value) -> Value {
    pod["spec"]["nodeName"] = json!(node);
    pod
}

fn affinity(kind: &str, key: &str, app: &str) -> Value {
    let term = json!({"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}});
    json!({"spec": {"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}})
}

fn zone_spread() -> Value {
    let selector = json!({"matchLabels": {"app": "web"}});
    let spread = json!({"topologyKey": keys::ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector});
    json!({"spec": {"topologySpreadConstraints": [spread]}})
}

fn with_claim() -> Value {
    json!({"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}})
}

impl Scene {
    /// Nodes `a1` and `a2` are in one zone, and `b1` in another. The scheduler has shown that it calls no extender.
    fn new() -> Self {
        let mut scene = Self { cluster: synced(), now: NOW };
        scene.cluster.begin_leading(0, NOW);
        ["a1", "a2", "b1"].into_iter().for_each(|name| scene.put_node(name, json!({})));
        scene.put(&plain("first", 0));
        scene.bind_all();
        assert_eq!(scene.review("first", "a1"), Allow);
        scene.put(&on("a1", plain("first", 0)));
        scene.wait(5);
        scene
    }

    fn apply(&mut self, event: Event) {
        self.cluster.apply(event, self.now);
    }

    fn put_node(&mut self, name: &str, more: Value) {
        let mut node = json!({
            "metadata": {"name": name, "uid": name, "labels": {keys::ZONE: name[..1], keys::HOSTNAME: name}},
            "status": {"allocatable": {"cpu": "4", "pods": "10"}, "conditions": [{"type": "Ready", "status": "True"}]},
        });
        json_patch::merge(&mut node, &more);
        node["metadata"]["resourceVersion"] = json!(self.now.as_second().to_string());
        self.apply(Event::Node(Seen::node(&decode(&node).unwrap()).unwrap()));
    }

    fn put(&mut self, pod: &Value) {
        self.apply(Event::Pod(decode::<PodObject>(pod).unwrap().to_model().unwrap()));
    }

    /// Binds the claim `data` to a volume of a driver that attaches, for the nodes that have this label.
    fn put_volume(&mut self, key: &str, value: &str) {
        let term = json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]});
        let spec = json!({"csi": {"driver": "disks"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}});
        let volume = decode::<VolumeObject>(&json!({"spec": spec})).unwrap().to_summary().unwrap();
        self.apply(Event::Volume("disk".into(), volume));
        let metadata = json!({"annotations": {"pv.kubernetes.io/bind-completed": "yes"}});
        let claim = json!({"metadata": metadata, "spec": {"volumeName": "disk", "accessModes": ["ReadWriteOnce"]}});
        self.apply(Event::VolumeClaim("default/data".into(), decode::<ClaimObject>(&claim).unwrap().to_summary()));
    }

    /// Creates the pod, with a slot on this node.
    fn plan(&mut self, pod: &Value, node: &str) {
        self.put(pod);
        let shape = self.cluster.view.store.pods.get(pod["metadata"]["uid"].as_str().unwrap()).unwrap().shape.clone();
        self.cluster.view.reservations.reserve(&HostId::Node(node.into()), &[PodSet::one(&shape)], self.now);
    }

    fn wait(&mut self, seconds: i64) {
        self.now += SignedDuration::from_secs(seconds);
        self.cluster.tick(self.now);
    }

    fn review(&mut self, pod: &str, node: &str) -> Verdict {
        self.cluster.review_binding(&pod.into(), &node.into(), self.now)
    }

    fn is_denied(&mut self, pod: &str, node: &str) -> bool {
        matches!(self.review(pod, node), Deny(_))
    }

    /// Runs the binder, and returns its bindings. The API server answers each with `code`.
    fn bind_all_with(&mut self, code: Option<u16>) -> Vec<String> {
        let mut bindings = Vec::new();
        self.cluster.tick(self.now);
        while let Some(Job { task, sequences }) = self.cluster.poll(self.now) {
            // The other tasks are left unfinished, so that they are not decided again.
            if !matches!(task, Task::Start | Task::Bind) {
                continue;
            }
            for action in sequences.into_iter().flatten() {
                let outcome = match action {
                    Action::Read(Read::Claims) => Outcome::Answered(Answer::Claims(Ok(Default::default()))),
                    Action::Read(Read::Learned) => Outcome::Answered(Answer::Learned(Ok(Default::default()))),
                    Action::Read(Read::MayBind) => Outcome::Answered(Answer::MayBind(Ok(true))),
                    Action::Write(Write::BindPod(pod, node)) => {
                        bindings.push(format!("{} to {node}", pod.name));
                        let result = code.map_or(Ok(None), |code| Err(Failure::Api { code, message: String::new() }));
                        Write::BindPod(pod, node).outcome(result)
                    }
                    other => panic!("{other:?}"),
                };
                self.cluster.record(&task, outcome, self.now);
            }
            self.cluster.finish(&task, self.now);
        }
        bindings
    }

    fn bind_all(&mut self) -> Vec<String> {
        self.bind_all_with(None)
    }
}

#[test]
fn a_binding_is_allowed_onto_a_slot_or_spare_room_sent_to_a_slot_or_else_denied() {
    for (pod, node, expected) in [
        ("web", "a1", Allow),
        ("web", "b1", Redirect("a1".into())),
        ("small", "a1", Allow),
        ("large", "b1", Allow),
        ("large", "a1", Deny(Denial::Refused(Refusal::Reserved))),
    ] {
        let mut scene = Scene::new();
        scene.plan(&plain("web", 3), "a1");
        [plain("small", 1), plain("large", 2)].iter().for_each(|it| scene.put(it));
        assert_eq!(scene.review(pod, node), expected, "{pod} to {node}");
    }
}

#[test]
fn the_binder_keeps_every_hard_rule_against_the_real_node() {
    let port = || json!({"spec": {"containers": [{"ports": [{"hostPort": 80}]}]}});
    let (near, apart) =
        (|key, app| affinity("podAffinity", key, app), |key, app| affinity("podAntiAffinity", key, app));
    let terminating = json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}});
    let nominated = json!({"status": {"nominatedNodeName": "a1"}});
    let system = json!({"metadata": {"namespace": "kube-system"}, "status": null});
    let none = || json!({});
    for (rule, own, other, may_bind) in [
        ("room", none(), on("a1", plain("other", 2)), true),
        ("no room", none(), on("a1", plain("other", 3)), false),
        ("a terminating pod's room", none(), on("a1", pod("other", 3, terminating.clone())), false),
        ("a nominated pod's room", none(), pod("other", 3, nominated), false),
        ("the room of a pod that the webhook does not see", none(), pod("other", 3, system), false),
        ("a selector", json!({"spec": {"nodeSelector": {keys::ZONE: "b"}}}), plain("other", 0), false),
        ("a port", port(), on("a1", pod("other", 0, port())), false),
        ("its anti-affinity", apart(keys::ZONE, "other"), on("a2", plain("other", 0)), false),
        ("its anti-affinity, met", apart(keys::ZONE, "other"), on("b1", plain("other", 0)), true),
        ("another's anti-affinity", none(), on("a2", pod("other", 0, apart(keys::ZONE, "web"))), false),
        ("another's by hostname", none(), on("a1", pod("other", 0, apart(keys::HOSTNAME, "web"))), false),
        ("affinity", near(keys::ZONE, "other"), on("b1", plain("other", 0)), false),
        ("affinity, met", near(keys::ZONE, "other"), on("a2", plain("other", 0)), true),
        ("the first of its kind", near(keys::ZONE, "web"), plain("other", 0), true),
        ("the second of its kind", near(keys::ZONE, "web"), on("b1", plain("web-0", 0)), false),
        ("spread", zone_spread(), on("a2", plain("web-0", 0)), false),
        ("spread over a terminating pod", zone_spread(), on("a2", pod("web-0", 0, terminating)), true),
    ] {
        let mut scene = Scene::new();
        scene.plan(&pod("web", 2, own), "a1");
        scene.put(&other);
        assert_eq!(scene.bind_all(), Vec::from_iter(may_bind.then_some("web to a1")), "{rule}");
    }
}

#[test]
fn the_binder_waits_for_a_taint_to_go_and_for_the_kubelet_to_see_that() {
    let mut scene = Scene::new();
    scene.put_node("a1", json!({"spec": {"taints": [{"key": "new", "effect": "NoExecute"}]}}));
    scene.plan(&plain("web", 2), "a1");
    scene.wait(2);
    assert!(scene.bind_all().is_empty());
    scene.put_node("a1", json!({}));
    assert!(scene.bind_all().is_empty());
    scene.wait(1);
    assert_eq!(scene.bind_all(), ["web to a1"]);
}

#[test]
fn a_pod_whose_scheduler_has_more_to_do_is_only_ever_denied_and_not_for_long() {
    for more in [
        json!({"spec": {"schedulerName": "volcano"}}),
        json!({"spec": {"workloadRef": {"name": "gang"}}}),
        json!({"metadata": {"labels": {"scheduling.x-k8s.io/pod-group": "gang"}}}),
        json!({"metadata": {"annotations": {"scheduling.k8s.io/group-name": "gang"}}}),
        json!({"spec": {"volumes": [{"name": "disk", "iscsi": {}}]}}),
        affinity("podAntiAffinity", keys::ZONE, "db")
            .to_string()
            .replace("\"app\"", &format!("{:?}", keys::POD_NAME))
            .parse()
            .unwrap(),
    ] {
        let mut scene = Scene::new();
        scene.plan(&pod("web", 3, more.clone()), "a1");
        scene.plan(&pod("other", 3, json!({"spec": {"schedulerName": "absent"}})), "b1");
        assert!(scene.bind_all().is_empty() && scene.is_denied("web", "b1"), "{more}");
        scene.wait(31);
        // A pod whose rules Tenon cannot judge is denied once more, so that its scheduler chooses afresh.
        assert!((0..2).any(|_| !scene.is_denied("web", "b1")), "{more}");
    }
}

#[test]
fn a_pod_whose_devices_the_scheduler_has_allocated_goes_where_they_are() {
    let mut scene = Scene::new();
    scene.plan(
        &pod("train", 3, json!({"spec": {"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]}})),
        "a1",
    );
    assert!(scene.bind_all().is_empty());
    assert_eq!(scene.review("train", "b1"), Allow);
}

#[test]
fn a_pod_with_a_volume_is_bound_once_that_is_bound_and_the_node_can_attach_it() {
    let mut scene = Scene::new();
    scene.plan(&pod("db", 1, with_claim()), "a1");
    assert!(scene.bind_all().is_empty());
    scene.put_volume(keys::ZONE, "a");
    scene.apply(Event::CsiNode("a2".into(), [("disks".into(), 8)].into()));
    for (limits, may_bind) in [(None, false), (Some(0), false), (Some(1), true)] {
        scene.apply(Event::CsiNode("a1".into(), limits.map(|limit| ("disks".into(), limit)).into_iter().collect()));
        scene.wait(1);
        assert_eq!(scene.bind_all().len(), usize::from(may_bind), "{limits:?}");
    }
}

#[test]
fn a_pod_whose_volume_was_made_on_one_node_keeps_its_room_there() {
    let mut scene = Scene::new();
    scene.plan(&pod("db", 3, with_claim()), "a1");
    scene.plan(&plain("web", 3), "b1");
    scene.put_volume(keys::HOSTNAME, "b1");
    assert!(scene.bind_all().is_empty());
    assert_eq!(scene.review("db", "b1"), Allow);
}

#[test]
fn a_choice_that_the_scheduler_made_without_knowing_of_tenons_is_checked_again() {
    let mut scene = Scene::new();
    scene.plan(&pod("web-0", 3, zone_spread()), "a1");
    assert_eq!(scene.bind_all(), ["web-0 to a1"]);
    [pod("web-1", 1, zone_spread()), plain("large", 2)].iter().for_each(|it| scene.put(it));
    for (pod, node, is_denied) in [
        ("web-0", "b1", true),
        ("web-0", "a1", false),
        ("large", "a1", true),
        ("unknown", "a1", true),
        ("web-1", "a2", true),
        ("web-1", "b1", false),
    ] {
        assert_eq!(scene.is_denied(pod, node), is_denied, "{pod} to {node}");
    }
}

#[test]
fn a_scheduler_that_has_had_time_to_see_tenons_pods_has_the_last_word() {
    let mut scene = Scene::new();
    scene.plan(&plain("web", 3), "a1");
    scene.bind_all();
    scene.put(&on("a1", plain("web", 3)));
    scene.put(&plain("large", 2));
    scene.wait(40);
    assert_eq!([(); 2].map(|()| scene.is_denied("large", "a1")), [true, false]);
}

#[test]
fn a_pod_that_was_let_through_before_the_watch_showed_it_takes_its_room() {
    let mut scene = Scene::new();
    assert_eq!(scene.review("early", "a1"), Allow);
    scene.plan(&plain("web", 3), "a1");
    assert!(scene.bind_all().is_empty());
    scene.put(&plain("early", 2));
    assert!(scene.bind_all().is_empty());
    scene.apply(Event::Deleted(Kind::Pod, "early".into()));
    assert_eq!(scene.bind_all(), ["web to a1"]);
}

#[test]
fn nothing_is_placed_after_a_binding_that_the_webhook_did_not_see_until_it_sees_them_again() {
    for (namespace, is_noticed) in [("default", true), ("kube-system", false)] {
        let mut scene = Scene::new();
        let unseen = pod("unseen", 0, json!({"metadata": {"namespace": namespace}}));
        [unseen.clone(), on("b1", unseen), plain("seen", 0)].iter().for_each(|it| scene.put(it));
        scene.plan(&plain("web", 3), "a1");
        scene.wait(10);
        assert_eq!(scene.bind_all().is_empty(), is_noticed);
        scene.review("seen", "b1");
        assert_eq!(scene.bind_all().is_empty(), !is_noticed);
    }
}

#[test]
fn a_node_that_the_api_server_has_refused_is_not_chosen_for_the_pod_again() {
    for by_binder in [true, false] {
        let mut scene = Scene::new();
        scene.plan(&plain("web", 3), "a1");
        if by_binder {
            assert_eq!(scene.bind_all_with(Some(400)), ["web to a1"]);
        } else {
            assert_eq!(scene.review("web", "b1"), Redirect("a1".into()));
        }
        assert_eq!(scene.review("web", "b1"), Allow);
    }
}

#[test]
fn a_pod_whose_slot_is_a_moment_from_being_usable_takes_no_other_room_meanwhile() {
    for (last_edit, denials, expected) in [(0, 1, Redirect("a1".into())), (99, 31, Allow)] {
        let mut scene = Scene::new();
        scene.plan(&plain("web", 3), "a1");
        for edit in 0..=denials {
            scene.put_node("a1", json!({"metadata": {"labels": {"edit": edit.min(last_edit).to_string()}}}));
            let verdict = scene.review("web", "b1");
            assert_eq!(verdict, if edit < denials { Deny(Denial::HasSlot) } else { expected.clone() });
            scene.wait(1);
        }
    }
}

#[test]
fn a_pod_that_gets_no_slot_is_not_denied_for_long() {
    let mut scene = Scene::new();
    scene.plan(&pod("absent", 3, json!({"spec": {"schedulerName": "absent"}})), "a1");
    scene.put(&plain("web", 2));
    for pod in ["web", "unreadable"] {
        assert!(scene.is_denied(pod, "a1"));
    }
    scene.wait(31);
    assert_eq!(["unreadable", "web"].map(|pod| scene.review(pod, "a1")), [Allow, Allow]);
}

#[test]
fn a_scheduler_that_calls_the_extender_is_left_to_it() {
    let mut scene = Scene::new();
    scene.cluster.note_call(&DEFAULT_SCHEDULER.into(), scene.now);
    scene.plan(&plain("web", 3), "a1");
    assert_eq!((scene.bind_all().len(), scene.review("web", "b1")), (0, Allow));
}

#[test]
fn a_pod_that_both_the_extender_and_the_webhook_saw_before_the_watch_is_counted_once() {
    let (mut scene, early) = (Scene::new(), plain("early", 1));
    scene.plan(&plain("web", 3), "a1");
    scene.cluster.filter(&decode::<PodObject>(&early).unwrap().to_model().unwrap(), vec!["a1"], scene.now);
    assert_eq!(scene.review("early", "a1"), Allow);
    [early.clone(), on("a1", early)].iter().for_each(|it| scene.put(it));
    assert!(scene.cluster.view.reservations.nodes.named("a1").unwrap().1.assumed.is_empty());
}

#[test]
fn a_pod_of_kube_system_that_the_scheduler_has_refused_holds_room_only_on_a_node_that_has_changed_since() {
    for (has_changed, may_bind) in [(false, true), (true, false)] {
        let mut scene = Scene::new();
        scene.put(&pod("stuck", 3, json!({"metadata": {"namespace": "kube-system"}})));
        scene.wait(20);
        scene.put_node("a1", if has_changed { json!({"metadata": {"labels": {"new": "label"}}}) } else { json!({}) });
        scene.plan(&plain("web", 2), "a1");
        scene.wait(2);
        assert_eq!(scene.bind_all().len(), usize::from(may_bind));
    }
}

#[test]
fn pods_that_cannot_be_bound_yet_do_not_keep_the_binder_from_others() {
    let mut scene = Scene::new();
    scene.put_node("a1", json!({"status": {"allocatable": {"pods": "110"}}}));
    let urgent = json!({"spec": {"priority": 1, "nodeSelector": {"not": "yet"}}});
    (0..100).for_each(|index| scene.plan(&pod(&format!("stuck{index}"), 0, urgent.clone()), "a1"));
    scene.plan(&plain("web", 2), "b1");
    let passes = (0..4).map(|_| {
        scene.wait(1);
        scene.bind_all().len()
    });
    assert_eq!(passes.collect::<Vec<_>>(), [0, 0, 0, 1]);
}

#[test]
fn a_binding_that_is_throttled_or_lost_leaves_the_pod_to_its_scheduler() {
    for (code, seconds) in [(429, 0), (503, 61)] {
        let mut scene = Scene::new();
        scene.plan(&plain("web", 3), "a1");
        assert_eq!(scene.bind_all_with(Some(code)).len(), 1);
        scene.wait(seconds);
        assert_eq!((scene.bind_all().len(), scene.review("web", "b1")), (0, Allow), "{code}");
    }
}
