//! `tenon serve`: the server and the loops, wired together.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Context;
use axum::http::Uri;
use futures::FutureExt;
use futures::future::OptionFuture;
use jiff::SignedDuration;
use kube::Client;
use tokio::net::{TcpListener, UdpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::listen;
use super::provider::ProviderArgs;
use super::settings::{PolicyArgs, variable};
use super::tls::TlsArgs;
use super::values::{address, duration, loopback};
use crate::certs;
use crate::control;
use crate::decide::{Batching, Binding, Config, Steering};
use crate::model::Name;
use crate::server::Server;
use crate::state::{State, off_thread};

#[derive(clap::Args)]
pub struct Args {
    /// Marks this cluster's instances at the provider [default: the UID of the kube-system namespace]
    #[arg(long, env = "TENON_CLUSTER_NAME", value_name = "NAME", required_if_eq("provider", "aws"), value_parser = clap::builder::NonEmptyStringValueParser::new())]
    cluster_name: Option<String>,

    /// The address and port of the HTTPS server. Beyond loopback it needs --client-ca, --tls-secret, --observe or --allow-anonymous
    #[arg(long, env = "TENON_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8443", value_parser = address)]
    listen: SocketAddr,

    /// Also serve the status page and the commands that ask Tenon, such as `tenon status`, on this loopback address
    #[arg(long, env = "TENON_STATUS_LISTEN", value_name = "ADDR", value_parser = loopback)]
    status_listen: Option<SocketAddr>,

    /// Change nothing in the cluster or the cloud, and only report what Tenon would do and save
    #[arg(long, env = "TENON_OBSERVE", value_parser = clap::builder::BoolishValueParser::new())]
    observe: bool,

    /// Whether the schedulers call the extender
    #[arg(long, env = "TENON_STEERING", default_value = "auto")]
    steering: Steering,

    /// Whether Tenon may bind pods and redirect bindings, where the scheduler calls no extender
    #[arg(long, env = "TENON_BINDING", default_value = "auto")]
    binding: Binding,

    /// Replace the drifted nodes of Provisioners too; those of NodePools always are
    #[arg(long, env = "TENON_REPLACE_DRIFTED", value_parser = clap::builder::BoolishValueParser::new())]
    replace_drifted: bool,

    /// Replace a node that has been unready for this long; 0s never does
    #[arg(long, env = "TENON_REPAIR_AFTER", value_name = "DURATION", default_value = "15m", value_parser = duration)]
    repair_after: Duration,

    /// How much longer PodDisruptionBudgets and do-not-disrupt can keep such a node
    #[arg(long, env = "TENON_REPAIR_HOLD", value_name = "DURATION", default_value = "1h", value_parser = duration)]
    repair_hold: Duration,

    /// The longest pause between pods that keeps a batch open
    #[arg(long, env = variable("TENON_BATCH_IDLE_DURATION"), value_name = "DURATION", default_value = "1s", value_parser = duration)]
    batch_idle_duration: Duration,

    /// The longest that a batch stays open
    #[arg(long, env = variable("TENON_BATCH_MAX_DURATION"), value_name = "DURATION", default_value = "10s", value_parser = duration)]
    batch_max_duration: Duration,

    /// Publish a metric series for every pod
    #[arg(long, env = "TENON_POD_METRICS", value_parser = clap::builder::BoolishValueParser::new())]
    pod_metrics: bool,

    #[command(flatten)]
    policy: PolicyArgs,

    #[command(flatten)]
    tls: TlsArgs,

    #[command(flatten, next_help_heading = "Provider")]
    provider: ProviderArgs,
}

/// The server has a thread to itself, so that no call waits while a loop reads a long list.
async fn serve_apart(
    server: Server,
    https: TcpListener,
    status: Option<TcpListener>,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    // Otherwise the thread would keep the process alive after a loop has died.
    let _stop_with_the_loops = stop.clone().drop_guard();
    // A listener belongs to the runtime that made it.
    let (https, status) = (https.into_std()?, status.map(TcpListener::into_std).transpose()?);
    let serving = async move {
        server.run(TcpListener::from_std(https)?, status.map(TcpListener::from_std).transpose()?, stop).await;
        Ok(())
    };
    off_thread(move || super::runtime()?.block_on(serving)).await
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    args.provider.check_is_built()?;
    let stop = on_signal()?;
    let tls = Arc::<certs::Current>::default();
    let renewals = args.tls.start(&tls, args.listen, args.observe)?;
    let https = listen(args.listen).await?;
    let address = https.local_addr()?;
    let status = OptionFuture::from(args.status_listen.map(listen)).await.transpose()?;
    let mut config = kube::Config::infer().await.context("cannot find a cluster")?;
    config.default_retry = false;
    let api_server = config.cluster_url.clone();
    let client = Client::try_from(config)?;
    // Finds a mistyped URL or file now, and not once the API server has told the cluster's name.
    let provider = args.provider.build(args.cluster_name.as_deref().unwrap_or_default().into(), &client).await?;
    let in_cluster = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    let own_namespace = in_cluster.then(|| Name::from(client.default_namespace()));
    let state = Arc::new(State::new(args.to_config(provider.instance_label(), own_namespace)?));
    drop(provider);
    let provider = Arc::<OnceLock<_>>::default();
    let server = Server {
        state: state.clone(),
        tls: tls.clone(),
        client: client.clone(),
        provider: provider.clone(),
        leader_client: Default::default(),
        pod_metrics: args.pod_metrics,
    };
    let (version, commit) = (env!("CARGO_PKG_VERSION"), env!("TENON_COMMIT"));
    info!(%address, observing = args.observe, version, commit, "serving");

    let loops = async {
        let Some(cluster) = stop.run_until_cancelled(args.cluster_name(&client)).await else { return Ok(()) };
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let built = args.provider.build(cluster, &client).await?;
        let provider = provider.get_or_init(|| built).clone();
        let endpoint = control::Endpoint {
            address: reachable_at(address, &api_server).await.unwrap_or(address),
            tls: tls.clone(),
        };
        control::run(&format!("{host}/{address}"), endpoint, state, client.clone(), provider, stop.clone()).await
    };
    let renewing = OptionFuture::from(renewals.map(|source| control::certificates::keep(source, &tls, client.clone())));
    let renewing = stop.run_until_cancelled(renewing).map(Ok);
    tokio::try_join!(serve_apart(server, https, status, stop.clone()), renewing, loops).map(drop)
}

impl Args {
    fn to_config(&self, instance_label: Option<&str>, own_namespace: Option<Name>) -> anyhow::Result<Config> {
        Ok(Config {
            observes: self.observe,
            steering: self.steering,
            binding: self.binding,
            own_namespace,
            batching: Batching { idle: self.batch_idle_duration.try_into()?, max: self.batch_max_duration.try_into()? },
            policy: self.policy.to_model(),
            replaces_all_drifted: self.replace_drifted,
            repair_after: Some(self.repair_after.try_into()?).filter(SignedDuration::is_positive),
            repair_hold: self.repair_hold.try_into()?,
            instance_label: instance_label.map(Name::from),
        })
    }

    async fn cluster_name(&self, client: &Client) -> Name {
        match &self.cluster_name {
            Some(name) => name.into(),
            None => control::cluster_uid(client).await,
        }
    }
}

/// For a server that listens on every address: the one from which this host reaches the API server, which the other
/// replicas are the most likely to reach too. Connecting a UDP socket sends nothing.
async fn reachable_at(listen: SocketAddr, api_server: &Uri) -> Option<SocketAddr> {
    let host = api_server.host().filter(|_| listen.ip().is_unspecified())?.trim_matches(['[', ']']);
    let socket = UdpSocket::bind((listen.ip(), 0)).await.ok()?;
    socket.connect((host, api_server.port_u16().unwrap_or(443))).await.ok()?;
    Some(SocketAddr::new(socket.local_addr().ok()?.ip().to_canonical(), listen.port()))
}

fn on_signal() -> anyhow::Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
    let guard = stop.clone().drop_guard();
    tokio::spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        drop(guard);
    });
    Ok(stop)
}
