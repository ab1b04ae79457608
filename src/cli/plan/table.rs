//! The plan as people read it.

use std::collections::BTreeMap;
use std::io::{self, Write};

use comfy_table::{CellAlignment, Table, presets};
use itertools::Itertools;

use super::edits::Impact;
use super::notes::{NAMED, abridged};
use super::report::{NewNode, Report, Today, Unschedulable};
use crate::model::{Name, Price, Resources, keys};

const TEXT_COLUMNS: [&str; 4] = ["POOL", "INSTANCE TYPE", "ZONE", "CAPACITY"];

pub fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let on_new: usize = report.nodes.iter().map(|node| node.pods.len()).sum();
    let on_existing: usize = report.existing_nodes.iter().map(|node| node.pods.len()).sum();
    if report.nodes.is_empty() {
        writeln!(out, "No new nodes.")?;
    } else {
        writeln!(out, "{}\n", nodes(&report.nodes).trim_fmt())?;
        let nodes = count(report.nodes.len(), "new node");
        writeln!(out, "{} on {nodes}: {}.", count(on_new, "pod"), cost(report.cost_per_hour))?;
    }
    if on_existing > 0 {
        writeln!(out, "{} on {}.", count(on_existing, "pod"), count(report.existing_nodes.len(), "existing node"))?;
    }
    write_further_costs(out, report)?;
    if let Some(today) = &report.today {
        write_comparison(out, today, report)?;
    }
    write_unschedulable(out, &report.unschedulable, "cannot be placed")?;
    if let Some(edits) = &report.edits {
        write_impact(out, edits)?;
    }
    if !report.left_out.is_empty() {
        writeln!(out, "\nLeft out:")?;
    }
    report.left_out.iter().try_for_each(|it| writeln!(out, "  {}: {}", it.what, abridged(it.names.iter(), NAMED)))
}

fn write_further_costs(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let parts = [
        (report.node_cost_per_hour, "for disks, addresses and --node-cost"),
        (report.cpu_credits_per_hour, "for CPU credits"),
    ];
    let parts =
        parts.into_iter().filter(|(price, _)| price.0 > 0).map(|(price, what)| format!("{} {what}", per_hour(price)));
    if report.total_per_hour > report.cost_per_hour {
        writeln!(out, "With {}: {}.", parts.format(" and "), cost(report.total_per_hour))?;
    }
    if report.spread_premium_per_hour.0 > 0 {
        writeln!(out, "Of that, keeping replicas apart costs {}.", cost(report.spread_premium_per_hour))?;
    }
    Ok(())
}

/// Nodes of one offering share a row.
fn nodes(nodes: &[NewNode]) -> Table {
    let requested = nodes.iter().flat_map(|node| node.requests.iter().map(|(name, _)| name));
    let others = requested.filter(|name| *name != keys::PODS).sorted();
    let resources = [keys::CPU, keys::MEMORY].into_iter().chain(others).unique().collect_vec();
    let row = |names: [&str; 4], nodes: &[&NewNode]| {
        let total = |name, of: fn(&NewNode) -> &Resources| nodes.iter().map(|node| of(node).get(name) as f64).sum();
        let shares =
            resources.iter().map(|name| share(total(name, |it| &it.requests), total(name, |it| &it.allocatable)));
        let counts = [nodes.len(), nodes.iter().map(|node| node.pods.len()).sum()].map(|count| count.to_string());
        let price = nodes.iter().map(|node| node.price).sum();
        names
            .map(String::from)
            .into_iter()
            .chain(counts)
            .chain(shares)
            .chain([per_hour(price), per_month(price)])
            .collect_vec()
    };

    let mut table = Table::new();
    let header = TEXT_COLUMNS.iter().chain(&["NODES", "PODS"]).chain(&resources).chain(&["PER HOUR", "PER MONTH"]);
    table.load_style(presets::NOTHING).set_header(header.map(|title| title.to_uppercase()));
    for (names, alike) in &nodes.iter().chunk_by(|it| [&it.pool, &it.instance_type, &it.zone, &it.capacity_type]) {
        table.add_row(row(names.map(Name::as_str), &alike.collect_vec()));
    }
    if table.row_count() > 1 {
        table.add_row(row(["TOTAL", "", "", ""], &nodes.iter().collect_vec()));
    }
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if index >= TEXT_COLUMNS.len() {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table
}

fn write_comparison(out: &mut dyn Write, today: &Today, report: &Report) -> io::Result<()> {
    let (before, after) = (today.cost_per_hour, report.cost_per_hour);
    if today.nodes.is_empty() {
        return writeln!(out, "\nNone of today's nodes can be repacked.");
    }
    writeln!(out, "\nToday:    {}, {}", count(today.nodes.len(), "node"), cost(before))?;
    writeln!(out, "Repacked: {}, {}", count(report.nodes.len(), "node"), cost(after))?;
    if after >= before {
        return writeln!(out, "Saving:   none");
    }
    let saving = Price(before.0 - after.0);
    writeln!(out, "Saving:   {:.0}%, {}", 100.0 * saving.hourly() / before.hourly(), cost(saving))
}

fn write_impact(out: &mut dyn Write, impact: &Impact) -> io::Result<()> {
    writeln!(out, "\nIf the files are applied, {} would drift.", count(impact.drifted_nodes.len(), "node"))?;
    let alike = impact.drifted_nodes.iter().into_group_map_by(|node| (!node.is_replaced, &node.reason));
    for ((stays, reason), nodes) in alike.into_iter().sorted_by_key(|(key, _)| *key) {
        let fate = if stays { ", and kept for a pod that has nowhere to go" } else { "" };
        writeln!(out, "  {reason}{fate}: {}", abridged(nodes.iter().map(|node| &node.name), NAMED))?;
    }
    writeln!(
        out,
        "{} would move, and {} would be launched.",
        count(impact.moved_pods, "pod"),
        count(impact.new_nodes, "node")
    )?;
    writeln!(out, "Before:   {}\nAfter:    {}", cost(impact.cost_before_per_hour), cost(impact.cost_after_per_hour))?;
    write_unschedulable(out, &impact.could_not_run, "could no longer run")
}

fn write_unschedulable(out: &mut dyn Write, pods: &[Unschedulable], fate: &str) -> io::Result<()> {
    if !pods.is_empty() {
        writeln!(out, "\n{} {fate}.", count(pods.len(), "pod"))?;
    }
    let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for unschedulable in pods {
        by_reason.entry(&unschedulable.reason).or_default().push(&unschedulable.pod);
    }
    for (reason, pods) in by_reason.into_iter().sorted_by_key(|(_, pods)| pods[0]) {
        let workloads = pods.into_iter().chunk_by(|pod| pod.rsplit_once('-').map_or(*pod, |(workload, _)| workload));
        for (_, pods) in &workloads {
            writeln!(out, "  {}", abridged(pods.collect_vec().iter(), 2))?;
        }
        writeln!(out, "    {reason}")?;
    }
    Ok(())
}

fn share(part: f64, whole: f64) -> String {
    if whole > 0.0 { format!("{:.0}%", 100.0 * part / whole) } else { "-".into() }
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn cost(price: Price) -> String {
    format!("{} an hour, {} a month", per_hour(price), per_month(price))
}

fn per_hour(price: Price) -> String {
    format!("${:.3}", price.hourly())
}

fn per_month(price: Price) -> String {
    format!("${:.2}", price.hourly() * Price::HOURS_PER_MONTH)
}
