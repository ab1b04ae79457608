use jiff::Timestamp;

use super::*;
use crate::api::pool::tests::example;
use crate::api::{GENERATIONS, decode};
use crate::model::{self, Condition, OfferingId, Requirement, ReservedPods, Resources, Shape, Spec, TrueCondition};

fn at(second: i64) -> Timestamp {
    Timestamp::new(second, 250_000_000).unwrap()
}

fn pool_with(generation: Generation, patch: Value) -> Pool {
    pool::read(generation, &example(generation, patch)).unwrap()
}

fn planned(pool: &Pool) -> Claim {
    let offering = OfferingId::new("m", "zone-a", "spot");
    Claim {
        id: ClaimId { name: "default-x".into(), generation: pool.id.generation },
        finalized: true,
        pool: Some(pool.id.clone()),
        template: pool.template.clone(),
        requests: Resources::from_iter([("cpu", 1500), ("storage", 120 << 30)]),
        candidates: vec![offering],
        reservations: Some(ReservedPods { since: at(1), targets: [(Shape::new(Spec::default()).key, 3)].into() }),
        ..Claim::default()
    }
}

fn launched(mut claim: Claim) -> Claim {
    claim.template.labels.extend(claim.candidates.remove(0).labels());
    claim
        .template
        .labels
        .extend([("kubernetes.io/arch".into(), "amd64".into()), ("example.com/cores".into(), "8".into())]);
    claim.instance_id = Some("i-1".into());
    claim.status.launched = Condition::Done(at(2));
    claim.status.provider_id = Some("sim://i-1".into());
    claim.status.capacity = Resources::from_iter([("cpu", 2000), ("nvidia.com/gpu", 1)]);
    claim
}

fn waiting(reason: &str, message: &str) -> Condition {
    Condition::Waiting { since: at(3), reason: reason.into(), message: message.into() }
}

#[test]
fn a_claim_reads_back_as_written_at_every_step() {
    let inline = json!({"providerRef": null, "provider": {"subnets": {"tag": "a"}}});
    let pools = GENERATIONS.iter().map(|generation| pool_with(*generation, json!({})));
    for pool in pools.chain([pool_with(Generation::V1Alpha5, inline)]) {
        let first = planned(&pool);
        let mut second = launched(first.clone());
        second.status.registered = waiting("NodeNotFound", "no node yet");
        let mut third = Claim { reservations: None, drain_deadline: Some(at(9)), ..second.clone() };
        let finding = |reason: &str| Some(TrueCondition { since: at(7), reason: reason.into() });
        third.status = model::ClaimStatus {
            node_name: Some("node".into()),
            capacity: Resources::from_iter([("cpu", 1900)]),
            registered: Condition::Done(at(4)),
            initialized: Condition::Done(at(5)),
            empty_since: Some(at(6)),
            image_id: Some("image".into()),
            last_pod_event: Some(at(6)),
            consolidatable: finding("Consolidatable"),
            drifted: finding("RequirementsDrifted"),
            expired: finding("Expired"),
            disrupted: finding("Drifted"),
            consistent: Condition::Done(at(5)),
            drained: waiting("Draining", ""),
            ..third.status
        };

        let mut stored = json!(create(&first, &pool));
        let read_back = |stored: &Value| read(pool.id.generation, &decode(stored).unwrap()).unwrap();
        assert_eq!(check(pool.id.generation, &decode(&stored).unwrap()), Ok(()));
        assert_eq!(read_back(&stored), first);
        for (old, new) in [(&first, &second), (&second, &third), (&third, &second)] {
            json_patch::merge(&mut stored, &metadata_patch(old, new).unwrap());
            json_patch::patch(&mut stored, &status_patch(old, new).unwrap()).unwrap();
            assert_eq!(read_back(&stored), *new);
            assert_eq!((metadata_patch(new, new), status_patch(new, new)), (None, None));
        }
    }
}

#[test]
fn a_planned_claim_is_valid_whatever_its_pods_required() {
    for &generation in GENERATIONS {
        let pool = pool_with(generation, json!({}));
        let mut claim = planned(&pool);
        claim.template.requirements.add("topology.kubernetes.io/zone", Requirement::one_of(["zone-a"]));
        claim.template.requirements.add("kubernetes.io/hostname", Requirement::none_of(["old"]));
        claim.template.requirements.add("tier", Requirement::at_least(0));
        assert_eq!(check(generation, &create(&claim, &pool)), Ok(()));
    }
}

#[test]
fn a_waiting_stage_is_false_or_unknown_as_each_generation_has_it() {
    let cases = [
        (Generation::V1Alpha5, "quota", "MachineLaunched", "False"),
        (Generation::V1, "quota", "Launched", "Unknown"),
        (Generation::V1, NO_CAPACITY, "Launched", "False"),
    ];
    for (generation, message, name, truth) in cases {
        let mut new = planned(&pool_with(generation, json!({})));
        new.status.launched = waiting("LaunchFailed", message);
        let conditions = json!(ClaimStatus::from_model(&new))["conditions"].take();
        let summary = |index: usize| json!(["type", "status", "message"].map(|field| &conditions[index][field]));
        assert_eq!([summary(0), summary(1)], [json!([name, truth, message]), json!(["Ready", truth, message])]);
    }
}

#[test]
fn a_claim_of_another_controllers_is_read_as_it_stands() {
    let object = json!({
        "metadata": {"name": "ws0", "resourceVersion": "17", "labels": {"karpenter.sh/nodepool": "absent"},
            "annotations": {"karpenter.sh/nodepool-hash": "1", keys::RESERVATIONS: "{", keys::FINGERPRINT: "v0-1", "a": "b"}},
        "spec": {"nodeClassRef": {"group": "example.com", "kind": "Class", "name": "c"}, "newer": true,
            "requirements": [{"key": "karpenter.sh/future", "operator": "Exists"}]},
        "status": {"conditions": [{"type": "Drifted", "status": "False"}, {"type": "Launched", "status": "True"}]},
    });
    let claim = read(Generation::V1, &decode(&object).unwrap()).unwrap();
    assert_eq!((claim.pool, claim.reservations, claim.template.fingerprint), (None, None, None));
    assert_eq!(json!(claim.template.annotations), json!({"a": "b"}));
    assert_eq!((claim.status.launched.is_done(), claim.status.drifted), (true, None));
}

#[test]
fn only_edits_that_change_the_nodes_are_drift() {
    let node = |spec: Value| json!({"template": {"spec": spec}});
    let requiring = |operator| json!([{"key": "example.com/cores", "operator": operator, "values": ["4"]}]);
    let cases = [
        (Generation::V1Alpha5, json!({"labels": {"team": "other"}}), Some("ProvisionerDrifted")),
        (Generation::V1Alpha5, json!({"kubeletConfiguration": {"maxPods": 7}}), Some("ProvisionerDrifted")),
        (Generation::V1Alpha5, json!({"weight": 1, "limits": null, "ttlSecondsUntilExpired": 5}), None),
        (Generation::V1Alpha5, json!({"requirements": requiring("Lt")}), Some("RequirementsDrifted")),
        (Generation::V1, node(json!({"requirements": requiring("Gt")})), None),
        (Generation::V1, node(json!({"expireAfter": "1h"})), Some("NodePoolDrifted")),
        (Generation::V1, node(json!({"terminationGracePeriod": "60m"})), None),
        (Generation::V1, node(json!({"nodeClassRef": {"name": "other"}})), Some("NodePoolDrifted")),
        (Generation::V1, node(json!({"startupTaints": null})), Some("NodePoolDrifted")),
        (Generation::V1, json!({"disruption": null}), None),
    ];
    for (generation, edit, reason) in cases {
        let mut claim = launched(planned(&pool_with(generation, json!({}))));
        let edited = pool_with(generation, edit.clone());
        assert_eq!(drift(&claim, &edited).as_deref(), reason, "{edit}");
        claim.template.fingerprint = None;
        assert_eq!(drift(&claim, &edited).as_deref(), reason.filter(|reason| reason.starts_with("Req")), "{edit}");
    }
}
