//! What the cluster is put through, and what is measured at each step.

use std::fmt::Display;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::ensure;
use axum::serve::ListenerExt;
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use tenon::api::history::{self, Day};
use tenon::api::report::Decision;
use tenon::sim::catalog;
use tokio::net::TcpListener;
use tokio::time::sleep;

use crate::api_server::ApiServer;
use crate::calls::{Caller, ROUTES};
use crate::cluster::Cluster;
use crate::nodes;
use crate::replica::{Metrics, Replica};
use crate::workloads::Workload;

const PLANS: &str = "karpenter_scheduler_scheduling_duration_seconds";
const PASSES: &str = "karpenter_voluntary_disruption_decision_evaluation_duration_seconds";
const MOVES: &str = "karpenter_voluntary_disruption_decisions_total";
const SCRAPE_EVERY: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_mins(3);
const SETTLED_FOR: Duration = Duration::from_secs(30);
/// A kubelet posts its node's status this often when nothing changes.
const NODE_STATUS_EVERY: Duration = Duration::from_mins(5);
const BUSY_FOR: Duration = Duration::from_secs(15);
const NEW_PODS: usize = 1000;
const BURSTS: usize = 3;

struct Run {
    api: ApiServer,
    cluster: Cluster,
    replica: Replica,
    rng: Rng,
}

pub async fn measure(nodes: usize) -> anyhow::Result<()> {
    let (api, mut rng) = (ApiServer::default(), Rng::with_seed(1));
    let cluster = Cluster::generate(nodes, &catalog::built_in(), &api, &mut rng);
    let sizes = ["nodes", "pods", "deployments"].map(|kind| {
        let (count, bytes) = api.size_of(kind);
        format!("{count} {kind} of {:.1} kB", bytes as f64 / count as f64 / 1000.0)
    });
    println!("{}", sizes.join(", "));
    let replica = Replica::start(serve(api.router()).await?, serve(cluster.provider.clone()).await?)?;
    let mut run = Run { api, cluster, replica, rng };
    run.start().await?;
    run.rest().await?;
    run.relist().await?;
    run.keep_planning().await?;
    run.grow().await?;
    run.shrink().await?;
    run.answer_questions().await
}

async fn serve(router: axum::Router) -> anyhow::Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), router).into_future());
    Ok(address)
}

fn report(what: &str, figure: impl Display) {
    println!("  {what:<45} {figure}");
}

fn report_calls(caller: Caller) -> anyhow::Result<()> {
    for (route, times) in ROUTES.iter().zip(caller.finish()?) {
        let [median, p99, most] = [50, 99, 100].map(|rank| times[(times.len() * rank).div_ceil(100) - 1]);
        report(
            &format!("  {route}, {} calls", times.len()),
            format!("median {median:.2?}, p99 {p99:.2?}, most {most:.2?}"),
        );
    }
    Ok(())
}

impl Run {
    async fn start(&self) -> anyhow::Result<()> {
        let began = Instant::now();
        self.replica.process.wait_for("/readyz", async || self.replica.is_ready().await).await?;
        report("first list", format!("{:.2?}, {:.2} s of CPU", began.elapsed(), self.replica.cpu_seconds()?));
        let metrics = self.until(|metrics| metrics.sum(&format!("{PASSES}_count")) > 0.0).await?;
        ensure!(metrics.sum(MOVES) == 0.0, "the cluster is not settled:\n{}", self.replica.process.log());
        let passes = metrics.sum(&format!("{PASSES}_count"));
        report(
            "consolidation pass, nothing to gain",
            format!("{:.2} s", metrics.sum(&format!("{PASSES}_sum")) / passes),
        );
        self.report_memory()
    }

    /// With a month of history in which every day is full.
    async fn answer_questions(&mut self) -> anyhow::Result<()> {
        let now = Timestamp::now();
        for time in (1..history::DAYS).map(|days| now - SignedDuration::from_hours(24 * i64::from(days))) {
            let eviction = |_| {
                let node = format!("node-{}", self.rng.u32(..100_000));
                let (object, message) =
                    (format!("Pod/shop/web-{:x}", self.rng.u64(..)), format!("node {node} is being removed"));
                Decision {
                    time,
                    object,
                    message,
                    reason: "Evicted".into(),
                    node: Some(node.into()),
                    ..Decision::default()
                }
            };
            let (object, node) = ("NodeClaim/gone".into(), Some("gone".into()));
            let removal = Decision { time, object, node, reason: "Removing".into(), ..Decision::default() };
            let decisions = (1..10_000).map(eviction).chain([removal]).collect();
            let (day, date) = (Day { decisions, ..Day::default() }, history::date_of(time));
            self.api.put(
                "configmaps",
                &history::config_map_name(date),
                serde_json::to_string(&day.into_config_map(date, None)?)?,
            );
        }
        let node = format!("node/{}", self.cluster.node_names[self.cluster.node_names.len() - 1]);
        let questions: [&[&str]; 6] = [
            &["explain", &node],
            &["explain", "node/gone"],
            &["explain", "pool/default"],
            &["history", "--since=30d"],
            &["cost", "--by=workload"],
            &["status"],
        ];
        for question in questions {
            let began = Instant::now();
            self.replica.ask(question).await?;
            report(&format!("tenon {}", question.join(" ")), format!("{:.2?}", began.elapsed()));
        }
        self.report_memory()
    }

    async fn rest(&self) -> anyhow::Result<()> {
        while self.api.take_writes().keys().any(|kind| kind != "leases") {
            sleep(Duration::from_secs(4)).await;
        }
        let (began, cpu, nodes) = (Instant::now(), self.replica.cpu_seconds()?, &self.cluster.node_names);
        let mut ticks = tokio::time::interval(NODE_STATUS_EVERY / nodes.len() as u32);
        for node in nodes.iter().cycle().take_while(|_| began.elapsed() < SETTLED_FOR) {
            ticks.tick().await;
            self.api.repeat("nodes", node);
        }
        let share = (self.replica.cpu_seconds()? - cpu) / began.elapsed().as_secs_f64();
        report("settled", format!("{:.2}% of a core, writes {:?}", 100.0 * share, self.api.take_writes()));
        let cpu = self.replica.cpu_seconds()?;
        self.replica.metrics().await?;
        report("one scrape of /metrics", format!("{:.2} s of CPU", self.replica.cpu_seconds()? - cpu));
        Ok(())
    }

    async fn relist(&self) -> anyhow::Result<()> {
        let (before, began, cpu) = (self.replica.metrics().await?, Instant::now(), self.replica.cpu_seconds()?);
        self.api.expire_watches();
        let is_back = async || ["pods", "nodes", "nodeclaims"].iter().all(|kind| self.api.is_watched(kind));
        self.replica.process.wait_for("the watches", is_back).await?;
        report("relist", format!("{:.2?}, {:.2} s of CPU", began.elapsed(), self.replica.cpu_seconds()? - cpu));
        self.until(|metrics| metrics.since(&before, PASSES).0 > 0.0).await?;
        self.report_memory()
    }

    /// Pods that no machine can hold keep coming, so that one plan follows another and the cluster stays as it is.
    /// Running pods are replaced as often, so that the state changes while the planner has a copy of it.
    async fn keep_planning(&mut self) -> anyhow::Result<()> {
        let (before, began) = (self.replica.metrics().await?, Instant::now());
        let caller = Caller::start(&self.replica, &self.cluster, self.cluster.new_pods())?;
        let giant = Workload::deployment(0, 1_000_000, 1024);
        let mut names = Vec::new();
        while began.elapsed() < BUSY_FOR {
            let name = format!("giant-{}", names.len());
            self.api.put("pods", &name, giant.unschedulable_pod(&name));
            names.push(name);
            self.api.replace("pods", &self.cluster.pod_names[self.rng.usize(..self.cluster.pod_names.len())]);
            sleep(Duration::from_millis(10)).await;
        }
        let elapsed = began.elapsed().as_secs_f64();
        names.iter().for_each(|name| self.api.delete("pods", name));
        report("calls while the planner runs", "");
        report_calls(caller)?;
        let (plans, seconds) = self.replica.metrics().await?.since(&before, PLANS);
        report("  the planner", format!("{plans} plans, busy {:.0}% of the time", 100.0 * seconds / elapsed));
        Ok(())
    }

    async fn grow(&mut self) -> anyhow::Result<()> {
        // No node boots here, so a move into the gaps on new ones would never end, and would hold up the last step.
        self.consolidate_after("Never");
        let (mut times, mut planned) = (Vec::new(), Vec::new());
        for burst in 0..BURSTS {
            let before = self.replica.metrics().await?;
            let mut left = NEW_PODS;
            for index in (1 + burst) * 100_000.. {
                let milli_cpus = 250 << self.rng.u32(0..4);
                let deployment = Workload::deployment(index, milli_cpus, milli_cpus << self.rng.u32(0..4));
                let replicas = left.min(1 << self.rng.u32(0..7));
                for name in (0..replicas).map(|replica| deployment.pod_name(replica)) {
                    self.api.put("pods", &name, deployment.unschedulable_pod(&name));
                }
                planned.push(deployment.new_pod(&deployment.pod_name(0)));
                left -= replicas;
                if left == 0 {
                    break;
                }
            }
            self.until(|metrics| metrics.since(&before, PLANS).0 > 0.0).await?;
            // Another scrape takes in any plan that followed.
            let after = self.until(|_| true).await?;
            ensure!(after.sum("tenon_unplaced_pods") == 0.0, "some pods got no node");
            let (plans, seconds) = after.since(&before, PLANS);
            times.push(format!("{seconds:.2} s in {plans}"));
        }
        report(&format!("plans for {NEW_PODS} new pods"), times.join(", "));

        let caller = Caller::start(&self.replica, &self.cluster, planned)?;
        sleep(BUSY_FOR).await;
        report("calls for pods whose nodes boot", "");
        report_calls(caller)
    }

    async fn shrink(&mut self) -> anyhow::Result<()> {
        let before = self.replica.metrics().await?;
        self.cluster.shrink(&self.api, &mut self.rng);
        let deleted = self.until(|_| true).await?;
        self.consolidate_after("0s");
        let caller = Caller::start(&self.replica, &self.cluster, self.cluster.new_pods())?;
        let after = self.until(|metrics| metrics.sum(MOVES) > before.sum(MOVES)).await?;
        let (passes, seconds) = after.since(&deleted, PASSES);
        report("consolidation pass, a third of the pods gone", format!("{:.2} s", seconds / passes));
        sleep(BUSY_FOR).await;
        report_calls(caller)?;
        self.report_memory()
    }

    fn consolidate_after(&self, duration: &str) {
        self.api.put("nodepools", nodes::POOL, nodes::pool(duration).to_string());
    }

    fn report_memory(&self) -> anyhow::Result<()> {
        let (now, most) = (self.replica.resident_mib("VmRSS")?, self.replica.resident_mib("VmHWM")?);
        report("  resident memory", format!("{now:.0} MiB, at most {most:.0} MiB so far"));
        Ok(())
    }

    async fn until(&self, holds: impl Fn(&Metrics) -> bool) -> anyhow::Result<Metrics> {
        let began = Instant::now();
        loop {
            sleep(SCRAPE_EVERY).await;
            let metrics = self.replica.metrics().await?;
            if holds(&metrics) {
                return Ok(metrics);
            }
            ensure!(began.elapsed() < PATIENCE, "gave up waiting; Tenon said:\n{}", self.replica.process.log());
        }
    }
}
