//! `tenon demo`.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Context;
use comfy_table::{Table, presets};
use futures::future::try_join_all;
use itertools::Itertools;
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::api::node::NodeObject;
use crate::api::pod::PodObject;
use crate::api::spending::Spending;
use crate::model::{Name, Node, OfferingId, Pod, Price, Resources};
use crate::sim::{Behaviour, Replica, Sandbox, Setup, catalog};

const MANIFESTS: &str = include_str!("demo.yaml");
const BOOT_DELAY: Duration = Duration::from_secs(2);
/// The last act is over once the nodes have not changed for this long, which is longer than a move pauses.
const QUIET_FOR: Duration = Duration::from_secs(8);
const WEB_AFTER_PEAK: usize = 12;
/// What happens, with the replicas that it gives to Deployments.
const ACTS: [(&str, &[(&str, usize)]); 3] = [
    ("A web service starts on a cluster without nodes", &[("web", 14)]),
    (
        "A peak: more requests, a job short of CPU and one short of memory",
        &[("web", 48), ("encode", 12), ("index", 12)],
    ),
    ("The peak is over, and leaves the nodes mostly idle", &[("web", WEB_AFTER_PEAK), ("encode", 0), ("index", 0)]),
];

#[derive(clap::Args)]
pub struct Args {
    /// Keep the cluster running afterwards, until Ctrl-C
    #[arg(long, env = "TENON_KEEP", value_parser = clap::builder::BoolishValueParser::new())]
    keep: bool,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    println!("Starting etcd, kube-apiserver, kube-scheduler, kube-controller-manager, a simulated cloud and Tenon.");
    let cloud = Behaviour { catalog: catalog::built_in(), boot_delay: BOOT_DELAY, ..Behaviour::default() };
    let sandbox =
        Sandbox::start(Setup { program: std::env::current_exe()?, cloud, extender: true, webhooks: true }).await?;
    let tenon = sandbox.serve(&[])?;
    tenon.ready().await?;
    sandbox.control_plane.apply(MANIFESTS).await?;
    println!("Applied two NodePools, a DaemonSet and three Deployments.");
    println!("The status page is at {}", tenon.status.url("http"));

    let (mut scene, mut replicas, mut costs) = (Scene::default(), BTreeMap::new(), Vec::new());
    for (index, (title, changes)) in ACTS.into_iter().enumerate() {
        println!("\n{title} ({}).", changes.iter().map(|(name, count)| format!("{name}={count}")).join(", "));
        replicas.extend(changes.iter().copied());
        scale(&sandbox, changes).await?;
        let (pods, began) = (replicas.values().sum(), Instant::now());
        if index + 1 < ACTS.len() {
            follow(&sandbox, &tenon, &mut scene, began, |scene, _| scene.is_settled(pods)).await?;
        } else {
            consolidate(&sandbox, &tenon, &mut scene, began).await?;
        }
        println!("\n{}\n{}", scene.table(), scene.summary());
        costs.push(scene.cost());
    }
    print_bill(&tenon, &costs).await?;

    if args.keep {
        print_hints(&sandbox, &tenon, &scene);
        while sandbox.control_plane.check().is_ok() && tenon.process.check().is_ok() {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
    sandbox.control_plane.check().and(tenon.process.check())
}

async fn scale(sandbox: &Sandbox, changes: &[(&str, usize)]) -> anyhow::Result<()> {
    let deployments = Api::<Deployment>::default_namespaced(sandbox.control_plane.client());
    let patches = changes.iter().map(async |(name, replicas)| {
        deployments.patch(name, &PatchParams::default(), &Patch::Merge(json!({"spec": {"replicas": replicas}}))).await
    });
    try_join_all(patches).await?;
    Ok(())
}

/// Narrates until the scene passes the test, which is also told for how long nothing has happened.
async fn follow(
    sandbox: &Sandbox,
    tenon: &Replica,
    scene: &mut Scene,
    began: Instant,
    mut is_over: impl FnMut(&Scene, Duration) -> bool,
) -> anyhow::Result<()> {
    let (mut failure, mut changed_at) = (None, Instant::now());
    let has_ended = async || {
        match Scene::observe(sandbox).await {
            Ok(next) => {
                for change in next.changes_since(scene) {
                    println!("{:6.1} s  {change}", began.elapsed().as_secs_f64());
                    changed_at = Instant::now();
                }
                *scene = next;
            }
            Err(error) => failure = Some(error),
        }
        failure.is_some() || is_over(scene, changed_at.elapsed())
    };
    tenon.process.wait_for("the pods to run on no more nodes than they need", has_ended).await?;
    sandbox.control_plane.check()?;
    failure.map_or(Ok(()), Err)
}

/// Follows the last act until Tenon has moved pods onto cheaper nodes, and says how the web service fared meanwhile.
async fn consolidate(sandbox: &Sandbox, tenon: &Replica, scene: &mut Scene, began: Instant) -> anyhow::Result<()> {
    follow(sandbox, tenon, scene, began, |scene, _| scene.running() <= WEB_AFTER_PEAK).await?;
    let in_use: Price = scene.0.values().filter(|machine| machine.running() > 0).map(|machine| machine.price).sum();
    println!(
        "\nRemoving only the empty nodes would leave {in_use}. Tenon also moves pods, onto nodes that are ready first."
    );
    let mut fewest = WEB_AFTER_PEAK;
    let is_over = |scene: &Scene, quiet| {
        fewest = fewest.min(scene.running());
        scene.is_settled(WEB_AFTER_PEAK) && scene.cost() < in_use && quiet > QUIET_FOR
    };
    follow(sandbox, tenon, scene, began, is_over).await?;
    println!("\nAt least {fewest} of the {WEB_AFTER_PEAK} web pods were serving at every moment.");
    Ok(())
}

/// `costs` are those at the end of each act.
async fn print_bill(tenon: &Replica, costs: &[Price]) -> anyhow::Result<()> {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    let answer = client.get(format!("{}/cost", tenon.status.url("http"))).send().await?;
    let spending: Spending = answer.error_for_status()?.json().await?;
    println!("\nThe nodes cost {}. `tenon cost` says:", costs.iter().join(", then "));
    spending.findings().iter().for_each(|finding| println!("  {finding}"));
    Ok(())
}

/// The cloud's machines, by the name of their node.
#[derive(Default)]
struct Scene(BTreeMap<Name, Machine>);

struct Machine {
    offering: OfferingId,
    price: Price,
    node: Option<Node>,
    pods: Vec<Pod>,
}

impl Scene {
    async fn observe(sandbox: &Sandbox) -> anyhow::Result<Self> {
        let machines = sandbox.cloud.instances().into_iter().filter_map(|instance| {
            let price = sandbox.cloud.price(&instance.id)?;
            Some((instance.id, Machine { offering: instance.offering, price, node: None, pods: vec![] }))
        });
        let mut machines: BTreeMap<_, _> = machines.collect();
        let (client, all) = (sandbox.control_plane.client(), ListParams::default());
        for node in Api::<NodeObject>::all(client.clone()).list(&all).await.context("cannot list nodes")? {
            if let Some(machine) = machines.get_mut(node.name_any().as_str()) {
                machine.node = Some(node.to_model()?);
            }
        }
        for pod in Api::<PodObject>::all(client).list(&all).await.context("cannot list pods")? {
            if let Some(machine) = pod.spec.node_name.as_deref().and_then(|node| machines.get_mut(node)) {
                machine.pods.push(pod.to_model()?);
            }
        }
        Ok(Self(machines))
    }

    fn running(&self) -> usize {
        self.0.values().map(Machine::running).sum()
    }

    fn is_settled(&self, pods: usize) -> bool {
        self.running() == pods && self.0.values().all(|machine| machine.running() > 0)
    }

    fn changes_since(&self, earlier: &Self) -> Vec<String> {
        let mut changes = vec![];
        for (name, machine) in &self.0 {
            let before = earlier.0.get(name);
            if before.is_none() {
                changes.push(format!("{name} launched: {}, {}", machine.offering, machine.price));
            }
            if machine.node.is_some() && before.is_none_or(|before| before.node.is_none()) {
                changes.push(format!("{name} joined the cluster"));
            }
            if machine.running() == 0 && before.is_some_and(|before| before.running() > 0) {
                changes.push(format!("{name} is empty"));
            }
        }
        let gone = earlier.0.iter().filter(|(name, _)| !self.0.contains_key(*name));
        changes.extend(gone.map(|(name, machine)| format!("{name} removed, which saves {}", machine.price)));
        changes
    }

    fn table(&self) -> Table {
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(["NODE", "TYPE", "ZONE", "PODS", "CPU", "MEMORY", "PRICE"]);
        for (name, machine) in &self.0 {
            let used: Resources = machine.pods.iter().map(|pod| pod.shape.requests.clone()).sum();
            let room = machine.node.as_ref().map(|node| node.allocatable.clone()).unwrap_or_default();
            let percent = |used: i64, room: i64| format!("{}%", 100 * used / room.max(1));
            table.add_row([
                name.to_string(),
                machine.offering.instance_type.to_string(),
                machine.offering.zone.to_string(),
                machine.running().to_string(),
                percent(used.cpu, room.cpu),
                percent(used.memory, room.memory),
                machine.price.to_string(),
            ]);
        }
        table
    }

    fn summary(&self) -> String {
        format!(" {} pods run for {}.", self.running(), self.cost())
    }

    fn cost(&self) -> Price {
        self.0.values().map(|machine| machine.price).sum()
    }
}

impl Machine {
    /// DaemonSet pods aside.
    fn running(&self) -> usize {
        self.pods.iter().filter(|pod| pod.is_live_workload() && pod.ready).count()
    }
}

fn print_hints(sandbox: &Sandbox, tenon: &Replica, scene: &Scene) {
    let plane = &sandbox.control_plane;
    let path = |path: &std::path::Path| shell_word(&path.to_string_lossy());
    let (kubectl, curl) = (path(plane.kubectl_path()), format!("curl --cacert {}", path(&plane.certs().ca)));
    let program = path(&std::env::current_exe().unwrap_or_else(|_| "tenon".into()));
    let pod = json!({"metadata": {"name": "try", "namespace": "default"}, "spec": {"containers": [{"name": "try"}]}});
    let question = json!({"Pod": pod, "NodeNames": scene.0.keys().collect_vec()});
    println!("\nThe cluster stays up until Ctrl-C. In another terminal:\n");
    println!("  export KUBECONFIG={}", path(plane.kubeconfig()));
    println!("  export TENON_STATUS_URL={}", tenon.status.url("http"));
    println!("  {kubectl} scale deployment web --replicas=100");
    println!("  {kubectl} get nodepools,nodeclaims,nodes");
    println!("  {program} status");
    println!("  {program} cost --by workload");
    println!("  {program} history");
    println!("  {program} doctor");
    println!("  {curl} {}/metrics", tenon.url);
    println!(
        "  {curl} {}/filter -H 'Content-Type: application/json' -d {}",
        tenon.url,
        shell_word(&question.to_string())
    );
    println!("  tail -f {}", path(tenon.process.log_path()));
}

fn shell_word(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
