//! Arguments, wiring and reports.

mod aks;
mod aws;
mod certs;
mod cluster_api;
mod convert;
mod demo;
mod inspect;
mod install_crds;
mod manifests;
mod output;
mod plan;
mod provider;
mod serve;
mod settings;
mod simulate;
mod tls;
mod uninstall;
mod values;

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, Parser, Subcommand};
use tokio::net::TcpListener;
use tracing_subscriber::EnvFilter;

/// A just-in-time node autoscaler for Kubernetes.
#[derive(Parser)]
#[command(name = "tenon", version = concat!(env!("CARGO_PKG_VERSION"), " (commit ", env!("TENON_COMMIT"), ")"))]
struct Cli {
    /// What to log: a level, or directives such as `info,tenon=debug` [default: info, or warn for the demo]
    #[arg(long, global = true, env = settings::variable("TENON_LOG_LEVEL"), value_name = "FILTER")]
    log_level: Option<String>,

    /// How to write the log
    #[arg(long, global = true, env = "TENON_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,

    #[command(subcommand)]
    command: Command,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    /// One object a line
    Json,
}

#[derive(Subcommand)]
enum Command {
    /// Run the autoscaler, the scheduler extender and the webhooks
    Serve(Box<serve::Args>),
    /// Show the pools and nodes of a running Tenon, their utilisation and their cost
    Status(inspect::Options),
    /// Say why a pod is pending or was evicted, why a node exists, stays or went, or how a pool stands
    Explain(inspect::explain::Args),
    /// List the decisions, or the cost of each hour, of the last 30 days
    History(inspect::history::Args),
    /// Show who spends what, what consolidation has saved, and what keeps it from saving more
    Cost(inspect::cost::Args),
    /// Check an installation, and say how to mend what is wrong
    Doctor(inspect::doctor::Args),
    /// Create the CRDs that are missing and update Tenon's own, leaving Karpenter's as they are
    InstallCrds(install_crds::Args),
    /// Stop Tenon, and release or remove its nodes
    Uninstall(uninstall::Args),
    /// Show which nodes would be launched for some manifests, and what they cost
    Plan(plan::Args),
    /// Print what a cluster needs in order to use Tenon
    Manifests(manifests::Args),
    /// Turn Provisioners into NodePools that behave the same
    Convert(convert::Args),
    /// Make a certificate authority and a serving certificate
    Certs(certs::Args),
    /// Run a simulated cloud whose machines join the cluster as nodes
    Simulate(simulate::Args),
    /// Watch Tenon scale a local control plane up, and then consolidate it
    Demo(demo::Args),
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Print a new src/cloud/aws/instance-types.csv
    #[cfg(feature = "aws")]
    #[command(hide = true)]
    Ec2Table,
}

/// The exit status for bad input or any other failure, as for a usage error.
const FAILURE: u8 = 2;

pub fn main() -> ExitCode {
    run(Cli::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(FAILURE)
    })
}

fn run(cli: Cli) -> anyhow::Result<ExitCode> {
    let default_level = if matches!(cli.command, Command::Demo(_)) { "warn" } else { "info" };
    let log = tracing_subscriber::fmt()
        .with_env_filter(log_filter(default_level, &cli.log_level.unwrap_or_default())?)
        .with_writer(std::io::stderr)
        .with_target(false);
    match cli.log_format {
        LogFormat::Text => log.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
    runtime()?.block_on(async {
        match cli.command {
            Command::Serve(args) => serve::run(*args).await?,
            Command::Status(options) => inspect::status::run(options).await?,
            Command::Explain(args) => inspect::explain::run(args).await?,
            Command::History(args) => inspect::history::run(args).await?,
            Command::Cost(args) => inspect::cost::run(args).await?,
            Command::Doctor(args) => return inspect::doctor::run(args).await,
            Command::InstallCrds(args) => install_crds::run(args).await?,
            Command::Uninstall(args) => return uninstall::run(args).await,
            Command::Completions { shell } => print_completions(shell)?,
            Command::Plan(args) => return plan::run(args).await,
            Command::Manifests(args) => manifests::run(args)?,
            Command::Convert(args) => convert::run(args)?,
            Command::Certs(args) => certs::run(args)?,
            Command::Simulate(args) => simulate::run(args).await?,
            Command::Demo(args) => demo::run(args).await?,
            #[cfg(feature = "aws")]
            Command::Ec2Table => aws::print_table().await?,
        }
        Ok(ExitCode::SUCCESS)
    })
}

/// Handing short tasks from thread to thread costs more than running them. Long work goes to the blocking pool.
fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

/// A later directive overrides an earlier one. A mistyped level reads as the name of a module, and must not silence all.
fn log_filter(default_level: &str, chosen: &str) -> anyhow::Result<EnvFilter> {
    // kube and Azure's SDK log every failed call, where Tenon reports an outage once. The AWS SDK logs whole requests.
    let libraries = "kube_client=off,kube_runtime=error,typespec_client_core=warn,aws_=error";
    Ok(EnvFilter::try_new(format!("{default_level},{libraries},{chosen}"))?)
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "tenon", &mut script);
    output::print(|out| out.write_all(&script))
}

async fn listen(address: SocketAddr) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

/// The cluster that kubectl would use.
async fn connect() -> anyhow::Result<kube::Client> {
    Ok(kube::Config::infer().await.context("cannot find a cluster")?.try_into()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_level_replaces_the_default_level() {
        for (chosen, level) in [("", "info"), ("wran", "info"), ("tenon=debug", "info"), ("error", "error")] {
            let filter = log_filter("info", chosen).unwrap().to_string();
            assert_eq!(filter.split(',').filter(|it| !it.contains('=')).collect::<Vec<_>>(), [level], "{filter}");
        }
    }
}
