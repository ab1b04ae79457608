//! `tenon status`.

use std::io::{self, Write};

use super::replica::Replica;
use super::sheet::Sheet;
use super::{Options, printable};
use crate::api::report::{Role, Status, SteeredBy, Usage};
use crate::model::{Name, Price};

pub async fn run(options: Options) -> anyhow::Result<()> {
    let status = Replica::best(options.target.status_url.as_ref()).await?.get(&["status"]).await?;
    options.output.print(&status, write)
}

fn write(out: &mut dyn Write, status: &Status) -> io::Result<()> {
    let figures = |pods: u32, cpu: Usage, memory: Usage, cost: Option<f64>| {
        let [cpu, memory] = [cpu, memory].map(|usage| format!("{:.0}%", usage.percent()));
        [pods.to_string(), cpu, memory, cost.map_or("-".into(), |cost| format!("${cost:.3}"))]
    };
    let or_dash = |name: &Option<Name>| name.as_deref().unwrap_or("-").to_owned();

    let pools = status.pools.iter().map(|it| {
        let names = [it.name.to_string(), it.kind.clone(), it.nodes.to_string()];
        [&names[..], &figures(it.pods, it.cpu, it.memory, Some(it.cost_per_hour))].concat()
    });
    write_table(out, &["POOL", "KIND", "NODES"], pools)?;
    let nodes = status.nodes.iter().map(|it| {
        let names = [&it.pool, &it.instance_type, &it.zone, &it.capacity_type].map(or_dash);
        let (name, state) = ([it.name.to_string()], [format!("{:?}", it.state)]);
        [&name[..], &names, &state, &figures(it.pods, it.cpu, it.memory, it.cost_per_hour)].concat()
    });
    write_table(out, &["NODE", "POOL", "TYPE", "ZONE", "CAPACITY", "STATE"], nodes)?;

    let (nodes, hourly) = (status.nodes.len(), status.cost_per_hour);
    writeln!(out, "{nodes} node(s): ${hourly:.3} an hour, ${:.2} a month.", hourly * Price::HOURS_PER_MONTH)?;
    let steering = match status.steered_by {
        SteeredBy::Extender => Some("The scheduler is steered through the extender."),
        SteeredBy::Binding => Some("The scheduler is steered by binding."),
        SteeredBy::Slack => Some("The scheduler is not steered, so plans leave slack. `tenon doctor` says why."),
        SteeredBy::Unknown => None,
    };
    steering.filter(|_| status.role != Role::Observer).iter().try_for_each(|line| writeln!(out, "{line}"))?;
    for (pool, problem) in status.pools.iter().filter_map(|pool| Some((&pool.name, pool.problem.as_ref()?))) {
        writeln!(out, "Pool {pool} {}", printable(problem))?;
    }
    for pending in &status.pending {
        writeln!(out, "{} pending, such as {}: {}", pending.pods, pending.example, printable(&pending.reason))?;
    }
    if let Some(advice) = &status.advice {
        writeln!(out, "\nTenon only observes. Overall: {}.", advice.summary())?;
        advice.actions.iter().try_for_each(|action| writeln!(out, "  It would {}.", printable(action)))?;
    }
    if status.role == Role::Standby {
        writeln!(out, "The replica that answered does not lead.")?;
    }
    Ok(())
}

fn write_table(out: &mut dyn Write, names: &[&'static str], rows: impl Iterator<Item = Vec<String>>) -> io::Result<()> {
    let mut sheet = Sheet::new(&[names, &["PODS", "CPU", "MEMORY", "PER HOUR"]].concat(), 4);
    sheet.rows.extend(rows);
    sheet.write_table(out)
}
