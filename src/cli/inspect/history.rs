//! `tenon history`.

use anyhow::Context;
use jiff::{Span, Timestamp, Zoned};

use super::replica::Replica;
use super::sheet::{Sheet, SheetOptions};
use crate::api::history::KEPT_FOR;
use crate::api::report::History;
use crate::model::Name;
use crate::report::history::Query;

#[derive(clap::Args)]
pub struct Args {
    /// From this long ago, such as 12h or 7d, or from a time or a date in UTC, such as 2027-01-31T22:00
    #[arg(long, env = "TENON_SINCE", value_name = "WHEN", default_value = "24h", value_parser = moment)]
    since: Timestamp,

    /// Up to then, written in the same way
    #[arg(long, env = "TENON_UNTIL", value_name = "WHEN", value_parser = moment)]
    until: Option<Timestamp>,

    /// Only for this pool
    #[arg(long, env = "TENON_POOL", value_name = "NAME")]
    pool: Option<Name>,

    /// Only for the node or the claim of this name
    #[arg(long, env = "TENON_NODE", value_name = "NAME", conflicts_with = "hourly")]
    node: Option<Name>,

    /// Only for the Deployment, StatefulSet, Job or other controller of this name
    #[arg(long, env = "TENON_WORKLOAD", value_name = "[NAMESPACE/]NAME", conflicts_with = "hourly")]
    workload: Option<String>,

    /// List the cost of each hour, and not the decisions
    #[arg(long, env = "TENON_HOURLY", value_parser = clap::builder::BoolishValueParser::new())]
    hourly: bool,

    /// The most decisions to list; the newest are kept
    #[arg(long, env = "TENON_LIMIT", value_name = "COUNT", default_value = "1000")]
    limit: usize,

    #[command(flatten)]
    options: SheetOptions,
}

fn moment(text: &str) -> anyhow::Result<Timestamp> {
    let now = Zoned::now().with_time_zone(jiff::tz::TimeZone::UTC);
    let ago = || now.checked_sub(text.parse::<Span>().ok()?.abs()).ok();
    let in_utc = || text.parse::<jiff::civil::DateTime>().ok()?.to_zoned(jiff::tz::TimeZone::UTC).ok();
    let time = text.parse().ok().or_else(|| Some(ago().or_else(in_utc)?.timestamp()));
    time.context("must be a duration such as 12h or 7d, or a time such as 2027-01-31T22:00")
}

pub async fn run(Args { since, until, pool, node, workload, hourly, limit, options }: Args) -> anyhow::Result<()> {
    anyhow::ensure!(until.is_none_or(|until| since <= until), "--until is before --since, which is 24h by default");
    let query = Query { since, until, pool, node, workload, limit, ..Query::default() };
    let history: History = Replica::best(options.status_url()).await?.ask(&["history"], &query).await?;
    let mut sheet = if hourly { hours(&history) } else { decisions(&history) };
    if Timestamp::now().duration_since(since) > KEPT_FOR + jiff::SignedDuration::from_mins(1) {
        sheet.remarks.push("The history reaches back only 30 days.".to_owned());
    }
    options.print(&history, &sheet)
}

fn decisions(history: &History) -> Sheet {
    let mut sheet = Sheet::new(&["time", "pool", "node", "object", "reason", "message"], 0);
    for it in history.decisions.iter().rev() {
        let [pool, node] = [&it.pool, &it.node].map(|name| name.as_deref().unwrap_or_default().to_owned());
        sheet.rows.push(vec![
            format!("{:.0}", it.time),
            pool,
            node,
            it.object.clone(),
            it.reason.clone(),
            it.message.clone(),
        ]);
    }
    let remarks = [
        (history.beyond_limit, "earlier decision(s) are beyond --limit"),
        (history.omitted, "decision(s) of these days were not kept, for lack of room"),
    ];
    sheet
        .remarks
        .extend(remarks.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}.")));
    sheet.remarks.extend(sheet.rows.is_empty().then(|| "The history has no such decision.".to_owned()));
    sheet
}

fn hours(history: &History) -> Sheet {
    let mut sheet = Sheet::new(&["hour", "per_hour"], 1);
    sheet
        .rows
        .extend(history.hours.iter().map(|it| vec![format!("{:.0}", it.time), format!("{:.4}", it.cost_per_hour)]));
    sheet
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_is_read_as_people_type_it() {
        let hours_ago = |text| -moment(text).unwrap().duration_since(Timestamp::now()).as_hours();
        assert_eq!(["12h", "7d", "1d 2h", "90m"].map(hours_ago), [12, 168, 26, 1]);
        for text in ["2027-01-31", "2027-01-31T00:00", "2027-01-31 00:00:00", "2027-01-31T02:00:00+02:00"] {
            assert_eq!(moment(text).unwrap().to_string(), "2027-01-31T00:00:00Z", "{text}");
        }
        assert!(moment("last night").is_err() && moment("12").is_err());
    }
}
