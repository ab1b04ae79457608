use jiff::SignedDuration;

use super::*;
use crate::model::fixtures::{instance_type, pod, replica};
use crate::model::{
    Catalog, Consolidation, Finding, Host, InstanceType, Labels, PoolState, Protection, Scheduling, Shape, Spec,
    Toleration, keys,
};

fn types() -> Vec<InstanceType> {
    vec![
        instance_type("small", 2, 4, 0.10),
        instance_type("medium", 4, 8, 0.19),
        instance_type("roomy", 4, 16, 0.25),
        instance_type("large", 8, 16, 0.36),
        instance_type("huge", 16, 32, 0.70),
    ]
}

/// Each is a type, and its pods' millicpus and MiB.
type Nodes<'a> = [(&'a str, &'a [(i64, i64)])];

/// A pool that consolidates, with nodes named `0`, `1` and so on.
fn fleet(types: Vec<InstanceType>, nodes: &Nodes) -> Survey {
    let mut pool = Pool::default();
    pool.disruption.consolidation = Some(Consolidation::default());
    let reasons = [DisruptionReason::Underutilized, DisruptionReason::Drifted];
    let mut survey = Survey { pool: Arc::new(pool), allowed: reasons.map(|it| (it, 10)).into(), ..Survey::default() };
    for (index, (type_name, sizes)) in nodes.iter().enumerate() {
        let (name, listed) = (index.to_string(), types.iter().find(|it| it.name == *type_name).unwrap());
        let mut labels = listed.node_labels(&listed.offerings[0]);
        labels.insert(keys::HOSTNAME.into(), name.as_str().into());
        let resident = |(nth, (millicpus, mib)): (usize, &(i64, i64))| {
            let app = format!("app-{index}-{nth}");
            let mut pod = pod(&app, &Arc::new(Shape::new(replica(&app, 1, *millicpus, *mib))));
            pod.scheduling = Scheduling::Bound(name.as_str().into());
            Resident { pod: Arc::new(pod), exit: Exit::Harmless, budget_objection: None, allows_downtime: false }
        };
        let member = Member {
            claim: Arc::new(Claim {
                id: ClaimId { name: name.as_str().into(), ..ClaimId::default() },
                ..Claim::default()
            }),
            node: Arc::new(Node { ready: true, labels: labels.clone().into(), ..Node::default() }),
            price: Some(listed.offerings[0].price),
            pods: sizes.iter().enumerate().map(resident).collect(),
            ..Member::default()
        };
        survey.snapshot.hosts.push(host_of(&member, labels, listed));
        survey.members.push(member);
    }
    let catalog = Arc::new(Catalog::from(types));
    survey.snapshot.pools = vec![PoolState { pool: survey.pool.clone(), catalog, ..PoolState::default() }];
    survey
}

fn host_of(member: &Member, labels: Labels, listed: &InstanceType) -> Host {
    Host {
        id: member.host(),
        node_name: Some(member.claim.id.name.clone()),
        labels: Arc::new(labels),
        taints: Vec::new(),
        allocatable: listed.allocatable.clone(),
        attach_limits: BTreeMap::new(),
        pods: member.pods.iter().map(|it| Demand { shape: it.pod.shape.clone(), count: 1 }).collect(),
        leaving: Vec::new(),
        open: true,
        barred: BTreeSet::new(),
    }
}

/// Such as `0 1 -> roomy`.
fn outcome(survey: &Survey) -> String {
    let Some(next) = decide(survey).next else { return "stay".to_owned() };
    let launched = next.plan.launches.iter().map(|launch| &launch.candidates[0].instance_type);
    format!("{} -> {}", next.victims.iter().sorted().join(" "), launched.sorted().join(" ")).trim().to_owned()
}

const CPU: (i64, i64) = (1000, 512);

#[test]
fn moves_reach_the_cheapest_fleet() {
    let memory_bound = [(500, 4000), (500, 4000)];
    let cases: [(&str, &Nodes, &str); 7] = [
        ("a full node stays", &[("medium", &[CPU; 4])], "stay"),
        ("one by a smaller one", &[("large", &[CPU; 2])], "0 -> small"),
        ("the emptier node goes", &[("large", &[CPU; 7]), ("large", &[CPU])], "1 ->"),
        ("several by one", &[("medium", &memory_bound), ("medium", &memory_bound)], "0 1 -> roomy"),
        ("one by several", &[("huge", &[(4000, 512), (4000, 512), (2000, 512)])], "0 -> large small"),
        ("a small gain moves nothing", &[("medium", &[CPU; 4]), ("medium", &[CPU; 4])], "stay"),
        ("good nodes are kept", &[("large", &[CPU; 8]), ("huge", &[CPU; 4]), ("huge", &[CPU; 4])], "1 2 -> large"),
    ];
    for (name, nodes, expected) in cases {
        assert_eq!(outcome(&fleet(types(), nodes)), expected, "{name}");
    }
}

#[test]
fn gaps_on_nodes_that_stay_are_filled_before_any_is_bought() {
    let gaps: [&[(i64, i64)]; 2] = [&[(4000, 512)], &[(8000, 512); 1]];
    let mut survey = fleet(types(), &[("large", gaps[0]), ("huge", gaps[1]), ("huge", &[(3000, 512); 4])]);
    survey.members[..2]
        .iter_mut()
        .for_each(|member| Arc::make_mut(&mut member.node).protected_by = Some("karpenter.sh/do-not-disrupt"));
    assert_eq!(outcome(&survey), "2 -> medium");
}

#[test]
fn min_values_for_a_label_that_tenon_picks_does_not_stop_a_move() {
    let mut survey = fleet(types(), &[("large", &[CPU; 2])]);
    let template = &mut Arc::make_mut(&mut survey.pool).template;
    template.requirements.add("example.com/rack", crate::model::Requirement::one_of(["1", "2"]));
    template.min_values.insert("example.com/rack".into(), 2);
    survey.snapshot.pools[0].pool = survey.pool.clone();
    assert_eq!(outcome(&survey), "0 -> small");
}

#[test]
fn a_move_states_its_saving() {
    let next = decide(&fleet(types(), &[("large", &[CPU; 2])])).next.unwrap();
    assert_eq!(next.summary, "moving 2 pod(s) from 1 node(s), with 1 new, saves $0.260/h");
}

#[test]
fn no_candidate_costs_more_than_the_move_saves() {
    let next = decide(&fleet(types(), &[("medium", &[CPU])])).next.unwrap();
    assert_eq!(next.plan.launches[0].candidates.iter().map(|it| &it.instance_type).collect_vec(), ["small"]);
}

#[test]
fn dear_evictions_outweigh_a_saving() {
    let survey = || fleet(types(), &[("large", &[CPU; 4])]);
    assert_eq!(outcome(&survey()), "0 -> medium");

    let mut costly = survey();
    costly.members[0].pods.iter_mut().for_each(|it| Arc::make_mut(&mut it.pod).eviction.deletion_cost = i32::MAX);
    assert_eq!(outcome(&costly), "stay");

    let mut balanced = survey();
    Arc::make_mut(&mut balanced.pool).disruption.consolidation =
        Some(Consolidation { balanced: true, ..Default::default() });
    assert_eq!(outcome(&balanced), "stay");
}

#[test]
fn spot_replaces_spot_only_with_enough_types_to_fall_back_on() {
    for (cheaper_types, expected) in [(14, "stay"), (15, "0 -> cheap-0")] {
        let cheaper =
            (0..cheaper_types).map(|nth| instance_type(&format!("cheap-{nth}"), 2, 4, 0.03 + f64::from(nth) / 1e3));
        let mut types = cheaper.chain([instance_type("large", 8, 16, 0.36)]).collect_vec();
        types.iter_mut().for_each(|it| it.offerings[0].capacity_type = keys::SPOT.into());
        assert_eq!(outcome(&fleet(types, &[("large", &[CPU])])), expected);
    }
}

#[test]
fn each_guard_keeps_the_node_and_is_named() {
    fn first_pod(survey: &mut Survey) -> &mut Pod {
        Arc::make_mut(&mut survey.members[0].pods[0].pod)
    }
    fn heed_legacy_marks(survey: &mut Survey) -> &mut Survey {
        Arc::make_mut(&mut survey.members[0].claim).template.retirement.honors_legacy_marks = true;
        survey
    }
    type Guard = fn(&mut Survey);
    let cases: [(&str, Guard); 16] = [
        ("node is annotated karpenter.sh/do-not-disrupt", |it| {
            Arc::make_mut(&mut it.members[0].node).protected_by = Some("karpenter.sh/do-not-disrupt")
        }),
        ("do-not-consolidate", |it| {
            Arc::make_mut(&mut heed_legacy_marks(it).members[0].node).do_not_consolidate = true
        }),
        ("do-not-evict", |it| first_pod(heed_legacy_marks(it)).eviction.do_not_evict = true),
        ("app-0-0 is annotated", |it| first_pod(it).eviction.do_not_disrupt = Protection::Always),
        ("app-0-0 is annotated", |it| first_pod(it).eviction.do_not_disrupt = Protection::Until(Timestamp::MAX)),
        ("no controller", |it| first_pod(it).shape = Arc::new(Shape::new(Spec::default()))),
        ("tolerates the taint", |it| {
            let spec = Spec { tolerations: vec![Toleration::default()], ..first_pod(it).shape.spec().clone() };
            first_pod(it).shape = Arc::new(Shape::new(spec));
        }),
        ("under a budget", |it| it.members[0].pods[0].budget_objection = Some("is under a budget".to_owned())),
        ("1 of 2 replicas ready", |it| {
            it.members[0].pods[0].exit = Exit::Blocked(Shortfall::TooFewReady { ready: 1, wanted: 2 })
        }),
        ("single replica", |it| it.members[0].pods[0].exit = Exit::Downtime),
        ("runs once", |it| first_pod(it).eviction.runs_once = true),
        ("annotated cluster-autoscaler.kubernetes.io/safe-to-evict", |it| {
            first_pod(it).eviction.safe_to_evict = Some(false)
        }),
        ("reserved", |it| it.members[0].awaited = true),
        ("disruption budget", |it| it.allowed.values_mut().for_each(|allowed| *allowed = 0)),
        ("nowhere to go", |it| it.snapshot.pools.clear()),
        ("consolidateAfter", |it| {
            let after = SignedDuration::from_mins(1);
            Arc::make_mut(&mut it.pool).disruption.consolidation = Some(Consolidation { after, balanced: false });
        }),
    ];
    for (expected, guard) in cases {
        let mut survey = fleet(types(), &[("large", &[CPU])]);
        let chosen = decide(&survey).next.unwrap();
        guard(&mut survey);
        let Decision { next, stays } = decide(&survey);
        assert_eq!((next, confirm(&survey, &chosen)), (None, None), "{expected}");
        assert!(stays.values().exactly_one().unwrap().contains(expected), "{stays:?} lacks {expected}");
    }
}

#[test]
fn marks_that_have_ended_or_belong_to_the_other_api_keep_nothing() {
    let mut survey = fleet(types(), &[("large", &[CPU; 2])]);
    Arc::make_mut(&mut survey.members[0].pods[0].pod).eviction.do_not_evict = true;
    Arc::make_mut(&mut survey.members[0].pods[1].pod).eviction.do_not_disrupt = Protection::Until(survey.now);
    assert_eq!(outcome(&survey), "0 -> small");
}

#[test]
fn outdated_nodes_go_whatever_it_costs_and_a_deadline_overrides_their_pods() {
    let mut survey = fleet(types(), &[("small", &[CPU; 2])]);
    survey.members[0].outdated = Some(Cause::Drifted);
    assert_eq!(outcome(&survey), "0 -> small");
    Arc::make_mut(&mut survey.members[0].pods[0].pod).eviction.do_not_disrupt = Protection::Always;
    assert_eq!(outcome(&survey), "stay");
    Arc::make_mut(&mut survey.members[0].claim).template.retirement.grace_period = Some(SignedDuration::from_hours(1));
    assert_eq!(outcome(&survey), "0 -> small");
    Arc::make_mut(&mut survey.pool).disruption.terminates_first = true;
    assert_eq!(outcome(&survey), "0 ->");
    survey.snapshot.pending.push(Demand { shape: Arc::new(Shape::new(replica("evicted", 1, 1, 1))), count: 1 });
    assert_eq!(outcome(&survey), "stay", "the last node that went has no replacement yet");
}

#[test]
fn a_run_once_pod_keeps_a_drifted_node_for_a_day() {
    let mut survey = fleet(types(), &[("small", &[CPU; 2])]);
    survey.members[0].outdated = Some(Cause::Drifted);
    Arc::make_mut(&mut survey.members[0].claim).status.drifted =
        Some(Finding { since: survey.now, ..Finding::default() });
    Arc::make_mut(&mut survey.members[0].pods[0].pod).eviction.runs_once = true;
    survey.now += SignedDuration::from_hours(24);
    assert_eq!(outcome(&survey), "stay");
    survey.now += SignedDuration::from_secs(1);
    assert_eq!(outcome(&survey), "0 -> small");
}

/// A pool at its limit, with one full node that is to be replaced for this cause.
fn at_limit(cause: Cause) -> Survey {
    let mut survey = fleet(types(), &[("small", &[CPU; 2])]);
    survey.members[0].outdated = Some(cause);
    Arc::make_mut(&mut survey.members[0].claim).status.capacity.set(keys::CPU, 2000);
    survey.allowed.insert(DisruptionReason::Unhealthy, 1);
    Arc::make_mut(&mut survey.pool).limits.insert(keys::CPU.into(), 2000);
    survey.snapshot.pools[0].pool = survey.pool.clone();
    survey.snapshot.pools[0].usage.set(keys::CPU, 2000);
    survey
}

#[test]
fn only_a_limit_makes_an_unhealthy_or_expired_node_go_before_its_replacement() {
    for (cause, at_the_limit) in [(Cause::Unhealthy, "0 ->"), (Cause::ExpiredByForce, "0 ->"), (Cause::Drifted, "stay")]
    {
        let mut survey = at_limit(cause);
        assert_eq!(outcome(&survey), at_the_limit, "{cause:?}");
        survey.snapshot.pools[0].usage.set(keys::CPU, 0);
        assert_eq!(outcome(&survey), "0 -> small", "{cause:?}");
        survey.snapshot.pools[0].catalog = Arc::default();
        assert_eq!(outcome(&survey), "stay", "{cause:?}");
    }
}

#[test]
fn an_expired_node_stays_if_its_room_would_not_be_enough_or_its_drain_would_not_end() {
    let mut over_the_limit = at_limit(Cause::ExpiredByForce);
    over_the_limit.snapshot.pools[0].usage.set(keys::CPU, 4000);
    assert_eq!(outcome(&over_the_limit), "stay");
    Arc::make_mut(&mut over_the_limit.pool).disruption.terminates_first = true;
    assert_eq!(outcome(&over_the_limit), "stay");

    let mut only_larger_types = at_limit(Cause::ExpiredByForce);
    Arc::make_mut(&mut only_larger_types.snapshot.pools[0].catalog).types.retain(|it| it.name != "small");
    assert_eq!(outcome(&only_larger_types), "stay");

    let mut needs_a_successor = at_limit(Cause::ExpiredByForce);
    needs_a_successor.members[0].pods[0].exit = Exit::Surge;
    assert_eq!(outcome(&needs_a_successor), "stay");
}
