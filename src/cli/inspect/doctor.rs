//! `tenon doctor`: the replicas' own checks, and those that need a look from outside.

use std::io::{self, Write};
use std::process::ExitCode;

use itertools::Itertools;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use k8s_openapi::api::core::v1::Node;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, ResourceExt};
use serde::Serialize;

use super::replica::Replica;
use super::{Options, printable};
use crate::api::admission::{PROBE, PROBE_ANSWER};
use crate::api::manifests::WEBHOOK_CONFIGURATION;
use crate::api::report::{Check, Finding, Role};
use crate::cli::connect;

#[derive(Serialize)]
struct Diagnosis {
    healthy: bool,
    checks: Vec<Check>,
}

#[derive(clap::Args)]
pub struct Args {
    /// Say what would happen if Tenon took over from Karpenter now, and fail if that would do harm. Changes nothing
    #[arg(long, env = "TENON_PREFLIGHT", value_parser = clap::builder::BoolishValueParser::new())]
    preflight: bool,

    #[command(flatten)]
    options: Options,
}

pub async fn run(Args { preflight, options }: Args) -> anyhow::Result<ExitCode> {
    let checks = if preflight { before_takeover(&options).await } else { of_installation(&options).await };
    let healthy = checks.iter().all(|check| check.result != Finding::Failed);
    options.output.print(&Diagnosis { healthy, checks }, write)?;
    Ok(ExitCode::from(u8::from(!healthy)))
}

async fn before_takeover(options: &Options) -> Vec<Check> {
    let checks = async { Replica::best(options.target.status_url.as_ref()).await?.get(&["preflight"]).await };
    checks.await.unwrap_or_else(|error| vec![unanswered(&error)])
}

async fn of_installation(options: &Options) -> Vec<Check> {
    let replicas = Replica::all(options.target.status_url.as_ref()).await.unwrap_or_else(|error| vec![Err(error)]);
    let (replicas, unreachable): (Vec<_>, Vec<_>) = replicas.into_iter().partition_result();
    let mut checks = unreachable.iter().map(unanswered).collect_vec();
    checks.extend(replicas.first().map(|(first, role)| leadership(first, *role, replicas.len())));
    for (index, (replica, _)) in replicas.iter().enumerate() {
        let own: Vec<Check> = replica.get(&["checks"]).await.unwrap_or_else(|error| vec![unanswered(&error)]);
        checks.extend(if index == 0 { own } else { news(&checks, own, &replica.to_string()) });
    }
    if replicas.first().is_none_or(|(_, role)| *role != Role::Observer) {
        checks.push(webhooks().await.unwrap_or_else(|error| {
            let fix = "run this as somebody who may read webhook configurations and create nodes";
            Check::warning("webhooks", format!("cannot check: {error:#}"), fix)
        }));
    }
    checks
}

/// What is worse on a further replica, which may be the one that the scheduler calls.
fn news(known: &[Check], own: Vec<Check>, replica: &str) -> Vec<Check> {
    let is_news = |check: &Check| {
        let worst = known.iter().filter(|it| it.name == check.name).map(|it| it.result).max();
        worst.is_none_or(|worst| worst != Finding::Failed && check.result == Finding::Failed)
    };
    own.into_iter().filter(is_news).map(|it| Check { message: format!("{replica}: {}", it.message), ..it }).collect()
}

fn unanswered(error: &anyhow::Error) -> Check {
    let fix = "check that Tenon's pods run and that you may port-forward to them, or that --status-listen is set";
    Check::failed("replica", format!("{error:#}"), fix)
}

fn leadership(first: &Replica, role: Role, answering: usize) -> Check {
    match role {
        Role::Leader => Check::ok("leader", format!("{first} leads; {answering} replica(s) answer")),
        Role::Observer => Check::ok("leader", format!("{first} only observes")),
        Role::Standby => {
            let fix = "a takeover takes up to 20 s; if it lasts, mend the other checks, or ask the replica that leads";
            Check::failed("leader", format!("none of the {answering} replica(s) that answer leads"), fix)
        }
    }
}

/// Webhooks fail open, so only an answer shows that the API server gets through.
async fn webhooks() -> anyhow::Result<Check> {
    let client = connect().await?;
    let mutating = Api::<MutatingWebhookConfiguration>::all(client.clone()).get_opt(WEBHOOK_CONFIGURATION).await?;
    let validating = Api::<ValidatingWebhookConfiguration>::all(client.clone()).get_opt(WEBHOOK_CONFIGURATION).await?;
    if mutating.is_none() || validating.is_none() {
        let fix = "install the chart, or apply what `tenon manifests webhooks` prints";
        return Ok(Check::failed("webhooks", format!("a configuration named {WEBHOOK_CONFIGURATION} is missing"), fix));
    }
    let labels = Some([(PROBE.to_owned(), "asked".to_owned())].into());
    let metadata = ObjectMeta { generate_name: Some("tenon-doctor-".into()), labels, ..ObjectMeta::default() };
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    let node = Api::all(client).create(&dry_run, &Node { metadata, ..Node::default() }).await?;
    Ok(if node.labels().get(PROBE).is_some_and(|value| value == PROBE_ANSWER) {
        Check::ok("webhooks", "the API server calls Tenon")
    } else {
        let fix = "check the webhooks' caBundle and address, and that the control plane may reach Tenon's port";
        Check::failed("webhooks", "the API server gets no answer from Tenon", fix)
    })
}

fn write(out: &mut dyn Write, diagnosis: &Diagnosis) -> io::Result<()> {
    let width = diagnosis.checks.iter().map(|check| check.name.len()).max().unwrap_or_default();
    for Check { name, result, message, fix } in &diagnosis.checks {
        let result = match result {
            Finding::Ok => "ok",
            Finding::Warning => "WARNING",
            Finding::Failed => "FAILED",
        };
        writeln!(out, "{result:8} {name:width$}  {}", printable(message))?;
        if let Some(fix) = fix {
            writeln!(out, "{:8} {:width$}  Fix: {}", "", "", printable(fix))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_standby_adds_its_own_failures_and_what_only_it_has_seen() {
        let leaders = [Check::ok("watches", ""), Check::failed("pools", "", ""), Check::ok("provider", "")];
        let standbys = vec![
            Check::failed("watches", "behind", ""),
            Check::failed("pools", "", ""),
            Check::warning("provider", "not called yet", ""),
            Check::warning("client certificates", "refused", ""),
        ];
        let messages = news(&leaders, standbys, "b").into_iter().map(|check| check.message).collect_vec();
        assert_eq!(messages, ["b: behind", "b: refused"]);
    }
}
