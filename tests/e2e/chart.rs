//! The chart, and the commands that find Tenon by it.

use std::collections::BTreeSet;

use itertools::{Itertools, iproduct};
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::{Value, json};
use tenon::api::manifests::{self, Endpoint, SchedulerTls};
use tenon::api::permissions;
use tenon::sim::Port;

use crate::support::installation::Installation;
use crate::support::manifest::{object, pod, provisioner};
use crate::support::{chart, port_forward};

const VARIANTS: [&str; 4] = [
    "--set=provider=aws,scheduler.enabled=true,dashboard.enabled=true,env.AWS_ACCOUNT_ID=111122223333",
    "--set=provider=aks,scheduler.enabled=true,tls.existingSecret=a,tls.existingClientSecret=b",
    "--set=provider=http,observe=true",
    "--set=provider=cluster-api,clusterAPI.cluster=fleet/prod,clusterAPI.kubeconfigSecret=management",
];

#[test]
fn the_plain_manifests_are_the_charts() {
    let plain: Vec<Value> = serde_saphyr::from_multiple(include_str!("../../manifests/tenon.yaml")).unwrap();
    let is_current = plain == chart::render("tenon", &["--values=manifests/plain-values.yaml"]);
    assert!(is_current, "run the command in manifests/plain-values.yaml");
    assert!(
        include_str!("../../manifests/chart/Chart.yaml").contains(concat!("appVersion: ", env!("CARGO_PKG_VERSION")))
    );
}

#[test]
fn its_webhooks_and_extender_are_those_that_the_command_prints() {
    let objects = chart::render("tenon", &["--set=provider=http,scheduler.enabled=true"]);
    let mut printed = manifests::webhooks(&Endpoint::Service { namespace: "tenon", name: "tenon" }, b"");
    for webhook in printed.iter_mut().flat_map(|it| it["webhooks"].as_array_mut().unwrap()) {
        webhook["clientConfig"].as_object_mut().unwrap().remove("caBundle");
    }
    assert_eq!(objects.iter().filter(|it| it["webhooks"].is_array()).cloned().collect_vec(), printed);

    let text = objects.iter().find_map(|it| it["data"]["config.yaml"].as_str()).unwrap();
    let tls = SchedulerTls { ca_pem: String::new(), server_name: None, client: None };
    let [own, printed] =
        [serde_saphyr::from_str(text).unwrap(), manifests::scheduler_config("https://tenon.tenon.svc", &tls)].map(
            |mut config: Value| {
                config["extenders"][0]["tlsConfig"].take();
                (config["extenders"].take(), config["percentageOfNodesToScore"].take())
            },
        );
    assert_eq!(own, printed);
}

/// In the words of `tenon doctor`.
fn granted(values: &str) -> BTreeSet<String> {
    let mut rights = BTreeSet::new();
    for role in chart::render("tenon", &["--set", values]).iter().filter(|it| it["rules"].is_array()) {
        for rule in serde_json::from_value::<Vec<PolicyRule>>(role["rules"].clone()).unwrap() {
            let names = rule.resource_names.map_or(vec![None], |names| names.into_iter().map(Some).collect());
            for (group, path, verb, name) in
                iproduct!(rule.api_groups.unwrap(), rule.resources.unwrap(), rule.verbs, names)
            {
                let mut path = path.split('/').map(str::to_owned);
                rights.insert(permissions::describe(&ResourceAttributes {
                    group: Some(group),
                    resource: path.next(),
                    subresource: path.next(),
                    verb: Some(verb),
                    namespace: role["metadata"]["namespace"].as_str().map(Into::into),
                    name,
                    ..ResourceAttributes::default()
                }));
            }
        }
    }
    rights
}

#[test]
fn its_roles_grant_what_the_doctor_asks_for_and_no_more() {
    let needed = |acts| permissions::needed("tenon", acts).iter().map(permissions::describe).collect::<BTreeSet<_>>();
    assert_eq!(granted("provider=http,observe=true"), needed(false));
    for binds in [true, false] {
        let mut granted = granted(&format!("provider=http,tls.existingSecret=mounted,binding.enabled={binds}"));
        granted.retain(|right| !right.ends_with("--subresource finalizers"));
        assert_eq!(granted.remove(&permissions::describe(&permissions::to_bind())), binds);
        for (day, verb) in iproduct!(1..tenon::api::history::DAYS, ["get", "create", "patch"]) {
            assert!(granted.remove(&format!("{verb} configmaps/tenon-history-{day} -n tenon")));
        }
        assert_eq!(granted, needed(true));
    }
}

#[test]
fn the_dashboard_reads_only_series_that_exist() {
    let dashboard: Value = serde_json::from_str(include_str!("../../manifests/chart/dashboards/tenon.json")).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let words = targets.flat_map(|it| it["expr"].as_str().unwrap().split(|c: char| !c.is_alphanumeric() && c != '_'));
    let series = words.filter(|word| word.starts_with("tenon_") || word.starts_with("karpenter_")).collect_vec();
    assert!(series.len() > 10);
    for name in series {
        assert!(
            include_str!("../../docs/metrics.md").contains(&format!("`{}`", name.trim_end_matches("_bucket"))),
            "{name}"
        );
    }
}

#[tokio::test]
async fn a_restricted_namespace_admits_it_and_the_commands_find_its_leader() {
    let installation = Installation::new().await;
    let (world, plane) = (&installation.world, installation.world.control_plane());
    let validate = async |manifests: String| {
        let arguments =
            ["apply", "--server-side", "--force-conflicts", "--dry-run=server", "--warnings-as-errors", "-f-"];
        plane.kubectl(&arguments, &manifests).await
    };
    for values in VARIANTS {
        let mut objects = chart::render("tenon", &[values]);
        // The stored ones have a URL, which cannot be merged with a Service.
        objects
            .iter_mut()
            .filter(|it| it["webhooks"].is_array())
            .for_each(|it| it["metadata"]["name"] = "other".into());
        let in_namespace = json!({"metadata": {"namespace": "tenon"}});
        let templates = objects.iter().filter_map(|it| it["spec"].get("template"));
        let pods = templates.map(|it| object("v1", "Pod", "trial").with(it.clone()).with(in_namespace.clone()).0);
        validate(pods.chain(objects.clone()).join("\n")).await.unwrap();
    }
    let lax = pod("lax", "1").with(json!({"metadata": {"namespace": "tenon"}}));
    assert!(validate(lax.0.to_string()).await.unwrap_err().to_string().contains("violates PodSecurity"));

    let leader = installation.replica(&installation.service, &[]).await;
    world.apply([provisioner("default"), pod("web", "1")]).await;
    let node = world.host_of("web").await;
    let port = Port::reserve().unwrap();
    let standby = installation.replica(&port, &[]).await;
    assert!(world.command(&["status"]).await.stderr.contains("no running pod has the labels"));
    let pods = [("tenon-a".into(), standby.status.address()), ("tenon-b".into(), leader.status.address())];
    port_forward::run_pods(world, &installation.object("Deployment", "tenon")["spec"]["template"], pods.into()).await;

    assert_eq!(world.report(&["status"]).await["role"], "leader");
    world.explained(&format!("node/{node}"), "does not consolidate").await;
    assert_eq!(world.diagnosed("leader", "ok").await["message"], "Tenon in pod tenon-b leads; 2 replica(s) answer");
    for check in ["rbac", "certificate", "webhooks"] {
        world.diagnosed(check, "ok").await;
    }
    let extender = world.diagnosed("extender", "ok").await;
    assert_eq!(extender["message"], "default-scheduler binds pods without calling it; Tenon steers by binding instead");
}

#[test]
fn turning_client_certificates_off_allows_anonymous_callers_whoever_keeps_the_certificates() {
    for (secret, checks_clients) in iproduct!(["", "mounted"], [true, false]) {
        let values = format!("--set=provider=http,tls.existingSecret={secret},tls.clientCertificates={checks_clients}");
        let text = chart::render("tenon", &[&values]).iter().join("");
        assert_eq!(text.contains("TENON_ALLOW_ANONYMOUS"), !checks_clients, "{values}");
        assert!(!checks_clients || text.contains("TENON_CLIENT_CA") || text.contains("TENON_TLS_SECRET"), "{values}");
    }
}
