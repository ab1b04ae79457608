use jiff::SignedDuration;

use super::*;
use crate::model::fixtures::{instance_type, pod, replica};
use crate::model::{
    Catalog, Condition, Consolidation, DeletionCost, Host, InstanceType, Labels, PoolState, Protection, Scheduling,
    Shape, Spec, Toleration, TrueCondition, keys,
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

/// The nodes of a test: each is an instance type, and its pods' millicpus and MiB.
type Nodes<'a> = [(&'a str, &'a [(i64, i64)])];

/// A pool that consolidates, with nodes named `0`, `1` and so on.
fn fleet(types: Vec<InstanceType>, nodes: &Nodes) -> DisruptionInput {
    let mut pool = Pool::default();
    pool.disruption.consolidation = Some(Consolidation::default());
    let reasons = [DisruptionReason::Underutilized, DisruptionReason::Drifted];
    let mut input = DisruptionInput {
        pool: Arc::new(pool),
        allowed: reasons.map(|it| (it, 10)).into(),
        ..DisruptionInput::default()
    };
    for (index, (type_name, sizes)) in nodes.iter().enumerate() {
        let (name, listed) = (index.to_string(), types.iter().find(|it| it.name == *type_name).unwrap());
        let mut labels = listed.node_labels(&listed.offerings[0]);
        labels.insert(keys::HOSTNAME.into(), name.as_str().into());
        let candidate_pod = |(nth, (millicpus, mib)): (usize, &(i64, i64))| {
            let app = format!("app-{index}-{nth}");
            let mut pod = pod(&app, &Arc::new(Shape::new(replica(&app, 1, *millicpus, *mib))));
            pod.scheduling = Scheduling::Bound(name.as_str().into());
            CandidatePod {
                pod: Arc::new(pod),
                exit: Exit::Harmless,
                budget_objection: None,
                is_budget_lasting: false,
                allows_downtime: false,
                is_in_gang: false,
                spare: 1,
                budget: None,
            }
        };
        let candidate = Candidate {
            claim: Arc::new(Claim {
                id: ClaimId { name: name.as_str().into(), ..ClaimId::default() },
                ..Claim::default()
            }),
            node: Arc::new(Node { ready: true, labels: labels.clone().into(), ..Node::default() }),
            price: Some(listed.offerings[0].price),
            pods: sizes.iter().enumerate().map(candidate_pod).collect(),
            ..Candidate::default()
        };
        input.snapshot.hosts.push(host_of(&candidate, labels, listed));
        input.candidates.push(candidate);
    }
    let catalog = Arc::new(Catalog::from(types));
    input.snapshot.pools = vec![PoolState { pool: input.pool.clone(), catalog, ..PoolState::default() }];
    input
}

fn host_of(candidate: &Candidate, labels: Labels, listed: &InstanceType) -> Host {
    Host {
        id: candidate.host(),
        node_name: Some(candidate.claim.id.name.clone()),
        labels: Arc::new(labels),
        taints: Vec::new(),
        allocatable: listed.allocatable.clone(),
        attach_limits: BTreeMap::new(),
        pods: candidate.pods.iter().map(|it| PodSet { shape: it.pod.shape.clone(), count: 1 }).collect(),
        leaving: Vec::new(),
        open: true,
        is_deletion_candidate: false,
        barred: BTreeSet::new(),
    }
}

/// The decision in short, such as `0 1 -> roomy`: the nodes that go, and the types that come.
fn outcome(input: &DisruptionInput) -> String {
    let Some(next) = decide(input).next else { return "stay".to_owned() };
    let launched = next.plan.launches.iter().map(|launch| &launch.candidates[0].instance_type);
    format!("{} -> {}", next.victims.iter().sorted().join(" "), launched.sorted().join(" ")).trim().to_owned()
}

const CPU: (i64, i64) = (1000, 512);

#[test]
fn consolidation_reaches_the_cheapest_fleet() {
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
    let mut input = fleet(types(), &[("large", gaps[0]), ("huge", gaps[1]), ("huge", &[(3000, 512); 4])]);
    input.candidates[..2]
        .iter_mut()
        .for_each(|candidate| Arc::make_mut(&mut candidate.node).protected_by = Some("karpenter.sh/do-not-disrupt"));
    assert_eq!(outcome(&input), "2 -> medium");
}

#[test]
fn min_values_for_a_label_that_tenon_picks_does_not_stop_consolidation() {
    let mut input = fleet(types(), &[("large", &[CPU; 2])]);
    let template = &mut Arc::make_mut(&mut input.pool).template;
    template.requirements.add("example.com/rack", crate::model::Requirement::one_of(["1", "2"]));
    template.min_values.insert("example.com/rack".into(), 2);
    input.snapshot.pools[0].pool = input.pool.clone();
    assert_eq!(outcome(&input), "0 -> small");
}

#[test]
fn the_cost_of_each_node_counts_in_a_consolidation() {
    let with_node_cost = |hourly| {
        let mut input = fleet(types(), &[("small", &[(2000, 512)]), ("small", &[(2000, 512)])]);
        let node_cost = Price::from_hourly(hourly).unwrap();
        input.snapshot.policy.objective.node_cost = node_cost;
        input.candidates.iter_mut().for_each(|candidate| candidate.extra_cost = node_cost);
        outcome(&input)
    };
    assert_eq!([with_node_cost(0.0), with_node_cost(0.5)], ["stay", "0 1 -> medium"]);
}

#[test]
fn a_node_that_keeps_replicas_apart_stays_while_the_spread_premium_pays_for_it() {
    let with_premium = |spread_premium| {
        let mut input = fleet(types(), &[("huge", &[(15_000, 512), (500, 512)]), ("small", &[(500, 512)])]);
        let web = input.candidates[1].pods[0].pod.shape.clone();
        Arc::make_mut(&mut input.candidates[0].pods[1].pod).shape = web.clone();
        input.snapshot.hosts[0].pods[1].shape = web;
        input.snapshot.policy.objective.spread_premium = spread_premium;
        input
    };
    assert_eq!([0, 300, 2000].map(|it| outcome(&with_premium(it))), ["1 ->", "1 ->", "stay"]);
    let why = &decide(&with_premium(2000)).stays[&ClaimId { name: "1".into(), ..ClaimId::default() }];
    assert!(why.contains("keeps the replicas of ReplicaSet default/app-1-0-1 apart"), "{why}");
}

#[test]
fn a_command_states_its_saving() {
    let next = decide(&fleet(types(), &[("large", &[CPU; 2])])).next.unwrap();
    assert_eq!(next.summary, "moving 2 pod(s) from 1 node(s), with 1 new, saves $0.260/h");
}

#[test]
fn no_fallback_offering_costs_more_than_the_command_saves() {
    let next = decide(&fleet(types(), &[("medium", &[CPU])])).next.unwrap();
    assert_eq!(next.plan.launches[0].candidates.iter().map(|it| &it.instance_type).collect_vec(), ["small"]);
}

#[test]
fn dear_evictions_outweigh_a_saving() {
    let input = || fleet(types(), &[("large", &[CPU; 4])]);
    assert_eq!(outcome(&input()), "0 -> medium");

    let mut costly = input();
    costly.candidates[0]
        .pods
        .iter_mut()
        .for_each(|it| Arc::make_mut(&mut it.pod).deletion_cost = DeletionCost::Users(i32::MAX));
    assert_eq!(outcome(&costly), "stay");
    costly.candidates[0]
        .pods
        .iter_mut()
        .for_each(|it| Arc::make_mut(&mut it.pod).deletion_cost = DeletionCost::Tenons(i32::MAX));
    assert_eq!(outcome(&costly), "0 -> medium");

    for (percent, expected) in [(0, "0 -> medium"), (80, "0 -> medium"), (100, "stay")] {
        let mut input = input();
        Arc::make_mut(&mut input.pool).disruption.eviction_cost = Some(percent);
        assert_eq!(outcome(&input), expected, "{percent}%");
    }

    let mut balanced = input();
    Arc::make_mut(&mut balanced.pool).disruption.consolidation =
        Some(Consolidation { balanced: true, ..Default::default() });
    assert_eq!(outcome(&balanced), "stay");
}

/// A half-empty node among full ones, so that the pool wastes an eighth of what its pods need.
fn moving(turnover: SignedDuration, boot: SignedDuration) -> DisruptionInput {
    let mut input = fleet(types(), &[("large", &[(4000, 512)]), ("huge", &[CPU; 16]), ("huge", &[CPU; 16])]);
    for candidate in &mut input.candidates {
        let claim = Arc::make_mut(&mut candidate.claim);
        claim.status.initialized = Condition::Done(claim.created_at + boot);
    }
    DisruptionInput {
        outlook: Some(Outlook { turnover, ..Outlook::default() }),
        now: Timestamp::UNIX_EPOCH + boot,
        ..input
    }
}

#[test]
fn a_move_must_repay_its_evictions_and_its_overlap_while_the_saving_lasts() {
    let (minute, hour) = (SignedDuration::from_mins(1), SignedDuration::from_hours(1));
    let with = |change: &dyn Fn(&mut Outlook)| {
        let mut input = moving(hour * 8, minute);
        input.outlook.iter_mut().for_each(change);
        input
    };
    let cases = [
        ("a load that stands still", DisruptionInput { outlook: None, ..moving(hour, hour) }, "0 -> medium"),
        ("a slow load", moving(hour * 8, minute), "0 -> medium"),
        ("a fast load", moving(hour, minute), "stay"),
        ("a slow boot", moving(hour * 8, minute * 15), "stay"),
        ("a slow drain", with(&|it| it.drain_time = minute * 15), "stay"),
        ("savings that did not hold", with(&|it| it.savings_held_for = Some(minute)), "stay"),
        ("a new node under a rising load", with(&|it| it.fills_room_in = Some(minute)), "stay"),
    ];
    for (name, input, expected) in cases {
        assert_eq!(outcome(&input), expected, "{name}");
    }
}

#[test]
fn a_move_that_is_not_made_has_its_reasoning() {
    let reasoning = decide(&moving(SignedDuration::from_hours(8), SignedDuration::from_mins(15))).reasoning;
    let why = &reasoning[&ClaimId { name: "0".into(), ..ClaimId::default() }];
    assert!(why.starts_with("removing it would save $0.170/h for about 28m as the load moves, less 15m"), "{why}");
    assert!(why.contains("its 1 eviction(s) are charged $0.051/h"), "{why}");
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
    fn first_pod(input: &mut DisruptionInput) -> &mut Pod {
        Arc::make_mut(&mut input.candidates[0].pods[0].pod)
    }
    fn heed_legacy_marks(input: &mut DisruptionInput) -> &mut DisruptionInput {
        Arc::make_mut(&mut input.candidates[0].claim).template.termination.honors_legacy_marks = true;
        input
    }
    type Guard = fn(&mut DisruptionInput);
    let cases: [(&str, Guard); 17] = [
        ("node is annotated karpenter.sh/do-not-disrupt", |it| {
            Arc::make_mut(&mut it.candidates[0].node).protected_by = Some("karpenter.sh/do-not-disrupt")
        }),
        ("do-not-consolidate", |it| {
            Arc::make_mut(&mut heed_legacy_marks(it).candidates[0].node).do_not_consolidate = true
        }),
        ("do-not-evict", |it| first_pod(heed_legacy_marks(it)).eviction.do_not_evict = true),
        ("app-0-0 is annotated", |it| first_pod(it).eviction.do_not_disrupt = Protection::Always),
        ("app-0-0 is annotated", |it| first_pod(it).eviction.do_not_disrupt = Protection::Until(Timestamp::MAX)),
        ("no controller", |it| first_pod(it).shape = Arc::new(Shape::new(Spec::default()))),
        ("tolerates the taint", |it| {
            let spec = Spec { tolerations: vec![Toleration::default()], ..first_pod(it).shape.spec().clone() };
            first_pod(it).shape = Arc::new(Shape::new(spec));
        }),
        ("under a budget", |it| it.candidates[0].pods[0].budget_objection = Some("is under a budget".to_owned())),
        ("1 of 2 replicas ready", |it| {
            it.candidates[0].pods[0].exit = Exit::Blocked(Shortfall::TooFewReady { ready: 1, wanted: 2 })
        }),
        ("single replica", |it| it.candidates[0].pods[0].exit = Exit::Downtime),
        ("belongs to a gang", |it| it.candidates[0].pods[0].is_in_gang = true),
        ("runs once", |it| first_pod(it).eviction.runs_once = true),
        ("annotated cluster-autoscaler.kubernetes.io/safe-to-evict", |it| {
            first_pod(it).eviction.safe_to_evict = Some(false)
        }),
        ("reserved", |it| it.candidates[0].awaited = true),
        ("disruption budget", |it| it.allowed.values_mut().for_each(|allowed| *allowed = 0)),
        ("nowhere to go", |it| it.snapshot.pools.clear()),
        ("consolidateAfter", |it| {
            let after = SignedDuration::from_mins(1);
            Arc::make_mut(&mut it.pool).disruption.consolidation = Some(Consolidation { after, balanced: false });
        }),
    ];
    for (expected, guard) in cases {
        let mut input = fleet(types(), &[("large", &[CPU])]);
        let chosen = decide(&input).next.unwrap();
        guard(&mut input);
        let Decision { next, stays, .. } = decide(&input);
        assert_eq!((next, confirm(&input, &chosen)), (None, None), "{expected}");
        assert!(stays.values().exactly_one().unwrap().contains(expected), "{stays:?} lacks {expected}");
    }
}

#[test]
fn marks_that_have_ended_or_belong_to_the_other_api_keep_nothing() {
    let mut input = fleet(types(), &[("large", &[CPU; 2])]);
    Arc::make_mut(&mut input.candidates[0].pods[0].pod).eviction.do_not_evict = true;
    Arc::make_mut(&mut input.candidates[0].pods[1].pod).eviction.do_not_disrupt = Protection::Until(input.now);
    assert_eq!(outcome(&input), "0 -> small");
}

#[test]
fn outdated_nodes_go_whatever_it_costs_and_a_deadline_overrides_their_pods() {
    let mut input = fleet(types(), &[("small", &[CPU; 2])]);
    input.candidates[0].outdated = Some(Cause::Drifted);
    assert_eq!(outcome(&input), "0 -> small");
    Arc::make_mut(&mut input.candidates[0].pods[0].pod).eviction.do_not_disrupt = Protection::Always;
    assert_eq!(outcome(&input), "stay");
    Arc::make_mut(&mut input.candidates[0].claim).template.termination.grace_period =
        Some(SignedDuration::from_hours(1));
    assert_eq!(outcome(&input), "0 -> small");
    Arc::make_mut(&mut input.pool).disruption.terminates_first = true;
    assert_eq!(outcome(&input), "0 ->");
    input.snapshot.pending.push(PodSet { shape: Arc::new(Shape::new(replica("evicted", 1, 1, 1))), count: 1 });
    assert_eq!(outcome(&input), "stay", "the last node that went has no replacement yet");
}

#[test]
fn a_run_once_pod_keeps_a_drifted_node_for_a_day() {
    let mut input = fleet(types(), &[("small", &[CPU; 2])]);
    input.candidates[0].outdated = Some(Cause::Drifted);
    Arc::make_mut(&mut input.candidates[0].claim).status.drifted =
        Some(TrueCondition { since: input.now, ..TrueCondition::default() });
    Arc::make_mut(&mut input.candidates[0].pods[0].pod).eviction.runs_once = true;
    input.now += SignedDuration::from_hours(24);
    assert_eq!(outcome(&input), "stay");
    input.now += SignedDuration::from_secs(1);
    assert_eq!(outcome(&input), "0 -> small");
}

#[test]
fn many_drifted_nodes_that_cannot_be_replaced_do_not_hide_one_that_can() {
    let mut nodes = vec![("small", &[(99_000, 512)][..]); 30];
    nodes.push(("small", &[CPU; 2]));
    let mut input = fleet(types(), &nodes);
    input.candidates.iter_mut().for_each(|candidate| candidate.outdated = Some(Cause::Drifted));
    Arc::make_mut(&mut input.candidates[30].claim).created_at = input.now;
    assert_eq!(outcome(&input), "30 -> small");
}

/// A pool at its limit, with one full node that is to be replaced for this cause.
fn at_limit(cause: Cause) -> DisruptionInput {
    let mut input = fleet(types(), &[("small", &[CPU; 2])]);
    input.candidates[0].outdated = Some(cause);
    Arc::make_mut(&mut input.candidates[0].claim).status.capacity.set(keys::CPU, 2000);
    input.allowed.insert(DisruptionReason::Unhealthy, 1);
    Arc::make_mut(&mut input.pool).limits.insert(keys::CPU.into(), 2000);
    input.snapshot.pools[0].pool = input.pool.clone();
    input.snapshot.pools[0].usage.set(keys::CPU, 2000);
    input
}

#[test]
fn only_a_limit_makes_an_unhealthy_or_expired_node_go_before_its_replacement() {
    for (cause, at_the_limit) in [(Cause::Unhealthy, "0 ->"), (Cause::ExpiredByForce, "0 ->"), (Cause::Drifted, "stay")]
    {
        let mut input = at_limit(cause);
        assert_eq!(outcome(&input), at_the_limit, "{cause:?}");
        input.snapshot.pools[0].usage.set(keys::CPU, 0);
        assert_eq!(outcome(&input), "0 -> small", "{cause:?}");
        input.snapshot.pools[0].catalog = Arc::default();
        assert_eq!(outcome(&input), "stay", "{cause:?}");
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
    needs_a_successor.candidates[0].pods[0].exit = Exit::Surge;
    assert_eq!(outcome(&needs_a_successor), "stay");
}

/// A drifted node with two ready pods, on the last machine of an offering. These other types are for sale too.
fn drifted_in_full_offering(others: &[&str]) -> DisruptionInput {
    let mut types = types();
    types.retain(|it| it.name == "medium" || others.contains(&it.name.as_str()));
    types[0].offerings.truncate(1);
    types[0].offerings[0].count = Some(1);
    let id = types[0].offering_id(&types[0].offerings[0]);
    let mut input = fleet(types, &[("medium", &[CPU; 2])]);
    input.snapshot.offering_usage = [(id.clone(), 1)].into();
    let candidate = &mut input.candidates[0];
    let claim = Arc::make_mut(&mut candidate.claim);
    (claim.instance_id, claim.template.labels) = (Some("i".into()), id.labels());
    claim.template.termination.grace_period = Some(SignedDuration::from_hours(48));
    candidate.outdated = Some(Cause::Drifted);
    candidate.pods.iter_mut().for_each(|it| Arc::make_mut(&mut it.pod).ready = true);
    input
}

#[test]
fn a_drifted_node_in_a_full_offering_goes_first_only_if_its_drain_can_end_without_successors() {
    let goes = |change: fn(&mut [CandidatePod])| {
        let mut input = drifted_in_full_offering(&[]);
        change(&mut input.candidates[0].pods);
        decide(&input).next.is_some_and(|command| command.goes_first)
    };
    assert!(goes(|_| {}));
    assert!(goes(|pods| pods[0].exit = Exit::Surge));
    assert!(goes(|pods| pods.iter_mut().for_each(|it| it.budget = Some(("shared".into(), 2)))));
    assert!(!goes(|pods| pods.iter_mut().for_each(|it| it.budget = Some(("shared".into(), 1)))));
    assert!(!goes(|pods| pods[0].spare = 0));
    assert!(!goes(|pods| Arc::make_mut(&mut pods[0].pod).eviction.runs_once = true));
}

#[test]
fn a_single_replica_is_not_taken_down_if_only_a_limit_keeps_its_successor_from_starting_first() {
    for (exit, goes_first) in [(Exit::Harmless, Some(true)), (Exit::Surge, None)] {
        let mut input = drifted_in_full_offering(&["large"]);
        let state = &mut input.snapshot.pools[0];
        Arc::make_mut(&mut state.pool).limits.insert(keys::NODES.into(), 1);
        state.usage = [(keys::NODES, 1)].into_iter().collect();
        input.candidates[0].pods[0].exit = exit;
        assert_eq!(decide(&input).next.map(|command| command.goes_first), goes_first, "{exit:?}");
    }
}
