//! `tenon plan`: the planner that `tenon serve` runs, fed from files or from one reading of a cluster.
//!
//! Objects are gathered in an [`Inventory`], and its controllers are turned into pods. All that is fed as events to
//! the same `Cluster` that a server keeps, whose snapshot is planned and reported.

mod autoscalers;
mod catalogs;
mod cluster;
mod custom;
mod devices;
mod edits;
mod events;
mod inventory;
mod memory;
mod notes;
mod pods;
mod pools;
mod repack;
mod report;
mod snapshot;
mod table;
mod volumes;
mod workloads;

use std::mem::take;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use itertools::Itertools;

use self::catalogs::Catalogs;
use self::edits::Live;
use self::inventory::Inventory;
use self::notes::Notes;
use self::report::{LeftOut, Report};
use super::output::Format;
use super::settings::PolicyArgs;
use crate::api::files;
use crate::cloud::aws;
use crate::plan::{WorkLimit, provision};
use crate::sim;

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 if every pod is placed, 1 if not or if an edit would leave a pod no node, and 2 on bad input."
)]
pub struct Args {
    /// Manifests in YAML or JSON: a file, a folder, or `-` for standard input
    #[arg(short, long, env = "TENON_FILENAME", value_name = "PATH", num_args = 1.., required_unless_present = "from_cluster")]
    filename: Vec<PathBuf>,

    /// Instance types and prices, in YAML or JSON [default: the built-in table of EC2]
    #[arg(long, env = "TENON_CATALOG", value_name = "FILE")]
    catalog: Option<PathBuf>,

    /// Read the cluster that kubectl would use, and compare today's cost with a repacking. With --filename, also show what applying its pools, node classes and overlays would do
    #[arg(long, env = "TENON_FROM_CLUSTER", value_parser = clap::builder::BoolishValueParser::new())]
    from_cluster: bool,

    /// Give autoscaled workloads their most replicas, and not their fewest
    #[arg(long, env = "TENON_PEAK", value_parser = clap::builder::BoolishValueParser::new())]
    peak: bool,

    /// How to print the plan
    #[arg(short, long, env = "TENON_OUTPUT", value_name = "FORMAT", default_value = "table")]
    output: Format,

    #[command(flatten)]
    policy: PolicyArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    // To clap, a variable that says `false` is as good as the flag.
    ensure!(args.from_cluster || !args.filename.is_empty(), "give --filename or --from-cluster");
    let mut notes = Notes::default();
    let catalog = sim::catalog::load(args.catalog.as_deref())?;
    if args.catalog.is_none() {
        notes.say("no --catalog was given, so the built-in one is used: EC2 in us-east-1, with estimated spot prices");
    }
    if args.peak && args.from_cluster {
        notes.say("--peak holds only for the workloads in files, since --from-cluster reads pods and no controllers");
    }
    let (mut inventory, mut live) = read_inventory(&args, &mut notes).await?;
    if args.catalog.is_none() {
        let live_pools = live.iter_mut().flat_map(|live| live.pools.values_mut());
        inventory.pools.values_mut().chain(live_pools).for_each(aws::defaults::apply);
    }
    let edits = live.and_then(|live| live.compare(&inventory, &catalog, &mut notes));
    let pods = pods::gather(&mut inventory, args.peak, &mut notes)?;
    let storage = take(&mut inventory.storage);
    let catalogs =
        Catalogs { listed: &catalog, is_shipped: args.catalog.is_none(), classes: take(&mut inventory.classes) };
    let cluster = events::feed(inventory, &pods, &catalogs, args.policy.to_model(), &mut notes)?;
    let snapshot = snapshot::take(cluster.inputs(), &pods, storage, &mut notes);
    let mut report = if args.from_cluster {
        repack::plan(&cluster.view.store, &snapshot, &pods, &catalog, &mut notes)
    } else {
        Report::new(provision(&snapshot, WorkLimit::default()), &pods, None)
    };
    report.edits = edits.map(|edits| edits.impact(&cluster.view.store, &snapshot, &pods));
    report.left_out =
        notes.omissions().map(|(what, names)| LeftOut { what: what.clone(), names: names.clone() }).collect();
    eprint!("{notes}");
    args.output.print(&report, table::write)?;
    let all_run = report.unschedulable.is_empty() && report.edits.iter().all(|edits| edits.could_not_run.is_empty());
    Ok(ExitCode::from(u8::from(!all_run)))
}

/// Files come after the cluster, so that their objects replace the live ones of the same name.
async fn read_inventory(args: &Args, notes: &mut Notes) -> anyhow::Result<(Inventory, Option<Live>)> {
    let (mut inventory, mut live) = (Inventory::default(), None);
    if args.from_cluster {
        cluster::read(&mut inventory, notes).await?;
        live = Some(Live::of(&inventory));
        inventory.expect_edits();
    }
    let mut empty = Vec::new();
    for path in &args.filename {
        let mut found_any = false;
        files::for_each_object(path, |mut object| {
            found_any |= object.value.get("kind").is_some();
            inventory.add(&mut object.value, notes).map_err(|error| object.locate(&error))
        })?;
        if !found_any {
            notes.about(path.display(), "found no Kubernetes object in");
            empty.push(path.display());
        }
    }
    ensure!(
        empty.is_empty() || empty.len() < args.filename.len(),
        "found no Kubernetes object in {}",
        empty.iter().join(", ")
    );
    Ok((inventory, live))
}
