//! `tenon cost`.

use super::replica::Replica;
use super::sheet::{Sheet, SheetOptions};
use crate::api::spending::{Parts, Spending};
use crate::model::Price;

#[derive(clap::Args)]
pub struct Args {
    /// What each row is for. JSON has all three
    #[arg(long, env = "TENON_BY", default_value = "namespace")]
    by: Grouping,

    #[command(flatten)]
    options: SheetOptions,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Grouping {
    Namespace,
    Workload,
    Pool,
}

pub async fn run(Args { by, options }: Args) -> anyhow::Result<()> {
    let spending: Spending = Replica::best(options.status_url()).await?.get(&["cost"]).await?;
    let mut sheet = if by == Grouping::Pool { by_pool(&spending) } else { by_spender(&spending, by) };
    let hourly = spending.fleet.cost_per_hour;
    sheet.remarks.push(format!("In all: ${hourly:.3} an hour, ${:.2} a month.", hourly * Price::HOURS_PER_MONTH));
    sheet.remarks.extend(spending.findings());
    options.print(&spending, &sheet)
}

/// To a millionth, so that the rows add up to the fleet's cost.
fn figures(hourly: f64) -> [String; 2] {
    [format!("{hourly:.6}"), format!("{:.2}", hourly * Price::HOURS_PER_MONTH)]
}

fn by_spender(spending: &Spending, by: Grouping) -> Sheet {
    let (names, spenders): (&[_], _) = match by {
        Grouping::Workload => (&["namespace", "workload"], &spending.workloads),
        _ => (&["namespace"], &spending.namespaces),
    };
    let mut sheet = Sheet::new(&[names, &["pods", "per hour", "per month"]].concat(), 3);
    for it in spenders {
        let names = [it.namespace.to_string()].into_iter().chain(it.workload.clone());
        sheet.rows.push(names.chain([it.pods.to_string()]).chain(figures(it.cost_per_hour)).collect());
    }
    for (name, cost) in
        [("(DaemonSets)", spending.fleet.daemon_sets_per_hour), ("(idle)", spending.fleet.idle_per_hour)]
    {
        let blanks = std::iter::repeat_n(String::new(), names.len());
        sheet.rows.push([name.to_owned()].into_iter().chain(blanks).chain(figures(cost)).collect());
    }
    sheet
}

fn by_pool(spending: &Spending) -> Sheet {
    let mut sheet = Sheet::new(&["pool", "nodes", "workloads", "daemonsets", "idle", "per hour", "per month"], 6);
    for pool in &spending.pools {
        let Parts { cost_per_hour, workloads_per_hour, daemon_sets_per_hour, idle_per_hour } = pool.parts;
        let names = [pool.name.as_deref().unwrap_or("(no pool)").to_owned(), pool.nodes.to_string()];
        let parts = [workloads_per_hour, daemon_sets_per_hour, idle_per_hour].map(|part| format!("{part:.6}"));
        sheet.rows.push([&names[..], &parts, &figures(cost_per_hour)].concat());
    }
    sheet
}
