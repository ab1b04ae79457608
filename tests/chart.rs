//! What the values of the two charts do. Only the last test starts an API server, for the CRD chart's lookups.

#![allow(clippy::unwrap_used, reason = "a panic fails the test, also in a helper")]

#[allow(dead_code, reason = "the other tests share this file, and use the rest of it")]
#[path = "common/chart.rs"]
mod chart;

use std::fs;
use std::path::Path;
use std::process::Command;

use itertools::Itertools;
use serde_json::{Value, json};
use tenon::api::manifests;
use tenon::sim::ControlPlane;

const NODE_POOLS: &str = "nodepools.karpenter.sh";

/// Turns on every object that the chart can hold.
const EVERYTHING: &str = "--set=provider=cluster-api,clusterAPI.cluster=fleet/prod,\
    clusterAPI.infrastructureKinds={VSphereMachine},scheduler.enabled=true,serviceMonitor.enabled=true,\
    prometheusRule.enabled=true,dashboard.enabled=true";

/// The values of the first release.
const RELEASED_VALUES: &str = r#"
provider: ""
env: {}
envFrom: []
observe: false
image: {repository: tenon, tag: ""}
imagePullSecrets: []
replicas: 2
resources: {requests: {cpu: 250m, memory: 512Mi}, limits: {memory: 1Gi}}
podLabels: {}
podAnnotations: {}
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{key: CriticalAddonsOnly, operator: Exists}]
priorityClassName: ""
volumes: []
volumeMounts: []
serviceAccount: {annotations: {}}
tls: {clientCertificates: true, existingSecret: "", existingClientSecret: ""}
webhooks: {annotations: {}}
scheduler:
  enabled: false
  replicas: 2
  image: {repository: registry.k8s.io/kube-scheduler, tag: ""}
  resources: {requests: {cpu: 100m, memory: 256Mi}}
serviceMonitor: {enabled: false, labels: {}}
dashboard: {enabled: false, labels: {grafana_dashboard: "1"}}
"#;

/// What Helm prints, or its complaint.
fn helm(kubeconfig: &Path, arguments: &[&str]) -> Result<String, String> {
    let output = Command::new("helm").env("KUBECONFIG", kubeconfig).arg("--namespace=tenon").args(arguments).output();
    let output = output.expect("helm is on PATH, as tests/run sees to");
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    if output.status.success() { Ok(stdout) } else { Err(stderr) }
}

/// For any chart, and for values that it refuses.
fn template(chart: impl AsRef<Path>, arguments: &[&str]) -> Result<Vec<Value>, String> {
    let chart = chart.as_ref().to_string_lossy();
    let text =
        helm(Path::new("/dev/null"), &[&["template", "tenon", &chart, "--kube-version=1.34.3"], arguments].concat())?;
    serde_saphyr::from_multiple(&text).map_err(|error| error.to_string())
}

/// With the HTTP provider and the second scheduler.
fn render(values: &Value) -> Vec<Value> {
    let values = values.as_object().into_iter().flatten().map(|(key, value)| format!("{key}={value}")).join(",");
    chart::render("tenon", &["--set=provider=http,scheduler.enabled=true", "--set-json", &values])
}

fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    objects.iter().find(|it| it["kind"] == kind && it["metadata"]["name"] == name).unwrap_or(&Value::Null)
}

/// Tenon's, and the second scheduler's.
fn pod_specs(objects: &[Value]) -> [Value; 2] {
    ["tenon", "tenon-scheduler"].map(|name| find(objects, "Deployment", name)["spec"]["template"]["spec"].clone())
}

fn selector(component: &str) -> Value {
    json!({"matchLabels": {"app.kubernetes.io/name": "tenon", "app.kubernetes.io/component": component}})
}

/// Follows links, as `helm package` does.
fn copy(from: &str, to: &Path) {
    assert!(Command::new("cp").arg("-RL").arg(from).arg(to).status().is_ok_and(|status| status.success()));
}

#[test]
fn tenon_uses_the_nodes_resolver_unless_a_setting_may_name_a_service() {
    let url = |url: &str| json!({"env": {"TENON_PROVIDER_URL": url}});
    let cases = [
        (json!({"env": {"AWS_REGION": "eu-west-1", "NO_PROXY": ".svc", "HTTP_PROXY": "", "N": 1}}), "Default"),
        (url("https://machines.example.com/api"), "Default"),
        (url("https://me:secret@Machines.Example.DE:8443"), "Default"),
        (url("http://10.0.0.5:8090"), "Default"),
        (url("http://[fd00::5]:8090"), "Default"),
        (url("http://machines:8090/at/www.example.com"), "ClusterFirst"),
        (url("http://machines.ci"), "ClusterFirst"),
        (url("http://machines.infra.svc"), "ClusterFirst"),
        (url("http://machines.infra.svc.cluster.local."), "ClusterFirst"),
        (url("http://machines-0.machines.infra"), "ClusterFirst"),
        (url("http://machines.service.consul"), "ClusterFirst"),
        (json!({"env": {"https_proxy": "squid.egress:3128"}}), "ClusterFirst"),
        (json!({"envFrom": [{"configMapRef": {"name": "settings"}}]}), "ClusterFirst"),
        (json!({"envFrom": [{"configMapRef": {"name": "settings"}}], "dnsPolicy": "Default"}), "Default"),
        (json!({"dnsPolicy": "ClusterFirst"}), "ClusterFirst"),
        (json!({"hostNetwork": true}), "Default"),
        (json!({"hostNetwork": true, "env": {"TENON_PROVIDER_URL": "http://machines"}}), "ClusterFirstWithHostNet"),
    ];
    for (values, policy) in cases {
        let [tenon, scheduler] = pod_specs(&render(&values));
        assert_eq!(tenon["dnsPolicy"], policy, "{values}");
        assert_eq!(scheduler["dnsPolicy"], "ClusterFirst", "{values}");
    }
}

#[test]
fn on_the_hosts_network_the_ports_can_move_and_an_old_pod_goes_before_a_new_one_comes() {
    let objects = render(&json!({"hostNetwork": true, "ports": {"https": 9443, "status": 9080}}));
    let [tenon, scheduler] = pod_specs(&objects);
    assert_eq!([&tenon["hostNetwork"], &scheduler["hostNetwork"]], [&json!(true), &Value::Null]);
    let strategy = |objects: &[Value]| find(objects, "Deployment", "tenon")["spec"]["strategy"].clone();
    assert_eq!(strategy(&objects), json!({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}));

    let container = &tenon["containers"][0];
    let ports = json!([{"name": "https", "containerPort": 9443}, {"name": "status", "containerPort": 9080}]);
    assert_eq!(container["ports"], ports);
    for (name, value) in [("TENON_LISTEN", "$(POD_IP):9443"), ("TENON_STATUS_LISTEN", "127.0.0.1:9080")] {
        assert!(container["env"].as_array().unwrap().contains(&json!({"name": name, "value": value})), "{name}");
    }
    assert_eq!(find(&objects, "Service", "tenon")["spec"]["ports"][0]["targetPort"], "https");

    let usual = render(&json!({"replicas": 2}));
    assert!(pod_specs(&usual)[0]["hostNetwork"].is_null() && strategy(&usual).is_null());
}

#[test]
fn affinity_is_merged_into_the_charts_and_a_missing_selector_becomes_each_components_own() {
    let others = json!({"matchLabels": {"app": "cache"}});
    let (required, preferred) =
        ("requiredDuringSchedulingIgnoredDuringExecution", "preferredDuringSchedulingIgnoredDuringExecution");
    let values = |own: Option<Value>| {
        let term = |mut term: Value| {
            own.iter().for_each(|own| term["labelSelector"] = own.clone());
            term
        };
        json!({
            "affinity": {
                "podAffinity": {
                    required: [{"topologyKey": "rack", "labelSelector": others}],
                    preferred: [{"weight": 1, "podAffinityTerm": term(json!({"topologyKey": "region"}))}],
                },
                "podAntiAffinity": {required: [term(json!({"topologyKey": "zone"}))]},
            },
            "topologySpreadConstraints": [
                term(json!({"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"})),
                {"maxSkew": 2, "topologyKey": "rack", "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": others},
            ],
        })
    };
    let [given, usual] = [values(None), json!({"replicas": 2})].map(|values| pod_specs(&render(&values)));
    for (index, component) in ["controller", "scheduler"].into_iter().enumerate() {
        let mut expected = values(Some(selector(component)));
        let apart = &usual[index]["affinity"]["podAntiAffinity"][preferred];
        assert_eq!(apart[0]["podAffinityTerm"]["labelSelector"], selector(component));
        expected["affinity"]["podAntiAffinity"][preferred] = apart.clone();
        expected["affinity"]["nodeAffinity"] = usual[index]["affinity"]["nodeAffinity"].clone();
        assert!(expected["affinity"]["nodeAffinity"].to_string().contains("karpenter.sh/nodepool"));
        assert_eq!(given[index]["affinity"], expected["affinity"]);
        assert_eq!(given[index]["topologySpreadConstraints"], expected["topologySpreadConstraints"]);
        assert!(usual[index]["topologySpreadConstraints"].is_null());
    }

    let in_group =
        json!({required: {"nodeSelectorTerms": [{"matchExpressions": [{"key": "a", "operator": "Exists"}]}]}});
    let replaced = json!({"nodeAffinity": in_group, "podAntiAffinity": {preferred: []}});
    assert_eq!(pod_specs(&render(&json!({"affinity": replaced})))[0]["affinity"], replaced);
}

#[test]
fn the_pod_and_every_binding_use_the_service_account_that_the_values_name() {
    let cases = [(true, "", "tenon"), (true, "123", "123"), (false, "karpenter", "karpenter"), (false, "", "default")];
    for (create, name, expected) in cases {
        let account = format!("--set-json=serviceAccount={}", json!({"create": create, "name": name}));
        let objects = chart::render("tenon", &[EVERYTHING, &account]);
        let [tenon, scheduler] = pod_specs(&objects);
        assert_eq!([&tenon["serviceAccountName"], &scheduler["serviceAccountName"]], [expected, "tenon-scheduler"]);
        assert_eq!(tenon["automountServiceAccountToken"], true);

        let is_tenons = |name: &&Value| **name != "tenon-scheduler";
        let bound = objects.iter().filter_map(|it| it.get("subjects")).map(|it| &it[0]["name"]).filter(is_tenons);
        assert_eq!(bound.collect_vec(), [expected; 3]);
        let created = objects.iter().filter(|it| it["kind"] == "ServiceAccount").map(|it| &it["metadata"]["name"]);
        assert_eq!(created.filter(is_tenons).collect_vec(), Vec::from_iter(create.then_some(expected)));
    }
}

#[test]
fn additional_labels_are_on_every_object_and_pod_and_change_nothing_else() {
    let mut labelled = chart::render("tenon", &[EVERYTHING, "--set=additionalLabels.team=platform"]);
    let take = |holder: &mut Value| {
        let team = holder["metadata"]["labels"].as_object_mut().and_then(|labels| labels.remove("team"));
        assert_eq!(team, Some("platform".into()), "{holder}");
        holder["metadata"].as_object_mut().unwrap().retain(|_, value| *value != json!({}));
    };
    for object in &mut labelled {
        take(object);
        object.pointer_mut("/spec/template").into_iter().for_each(take);
    }
    assert_eq!(labelled, chart::render("tenon", &[EVERYTHING]));

    // Otherwise the selectors would miss.
    let objects = render(&json!({"additionalLabels": {"app.kubernetes.io/name": "other"}}));
    let deployment = find(&objects, "Deployment", "tenon");
    for holder in [deployment, &deployment["spec"]["template"], find(&objects, "Service", "tenon")] {
        assert_eq!(holder["metadata"]["labels"], selector("controller")["matchLabels"]);
    }
}

#[test]
fn a_digest_follows_the_images_tag() {
    let digest = format!("sha256:{}", "0a".repeat(32));
    let objects = render(&json!({"image": {"repository": "example.com/tenon", "tag": "1", "digest": digest}}));
    assert_eq!(pod_specs(&objects)[0]["containers"][0]["image"], format!("example.com/tenon:1@{digest}"));
    assert!(template("manifests/chart", &["--set=provider=http,image.digest=0a0a"]).unwrap_err().contains("digest"));
}

#[test]
fn the_second_scheduler_has_the_clusters_version_without_a_vendors_suffix() {
    let cases = [
        ("1.33", "v1.33.0"),
        ("v1.33", "v1.33.0"),
        ("1.33.2", "v1.33.2"),
        ("v1.33.2-eks-abc", "v1.33.2"),
        ("v1.33.12-gke.1043000", "v1.33.12"),
        ("v1.33.2+k3s1", "v1.33.2"),
    ];
    for (version, tag) in cases {
        let objects =
            chart::render("tenon", &["--set=provider=http,scheduler.enabled=true", "--kube-version", version]);
        assert_eq!(pod_specs(&objects)[1]["containers"][0]["image"], format!("registry.k8s.io/kube-scheduler:{tag}"));
    }
}

/// `helm upgrade --reuse-values` puts the last release's values in place of the chart's.
#[test]
fn the_values_of_the_first_release_give_the_same_objects_as_todays() {
    let folder = tempfile::tempdir().unwrap();
    let reused = folder.path().join("chart");
    copy("manifests/chart", &reused);
    fs::write(reused.join("values.yaml"), RELEASED_VALUES).unwrap();
    let cases = [
        "--set=provider=http",
        "--set=provider=aws,observe=true",
        "--set=provider=aks,hostNetwork=true,ports.status=9080,serviceAccount.name=other",
        "--set=provider=http,affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution[0].topologyKey=a",
        "--set=provider=cluster-api,clusterAPI.cluster=fleet/prod,clusterAPI.kubeconfigSecret=management",
        EVERYTHING,
    ];
    for values in cases {
        assert_eq!(template(&reused, &[values]).unwrap(), chart::render("tenon", &[values]), "{values}");
    }
    assert!(template(&reused, &["--set=provider=cluster-api"]).unwrap_err().contains("clusterAPI.cluster must name"));
}

#[test]
fn both_charts_give_the_same_objects_as_subcharts_under_an_alias_and_a_condition() {
    let folder = tempfile::tempdir().unwrap();
    let parent = folder.path();
    for name in ["charts", "templates"] {
        fs::create_dir(parent.join(name)).unwrap();
    }
    copy("manifests/chart", &parent.join("charts/tenon"));
    copy("manifests/crd-chart", &parent.join("charts/tenon-crd"));
    let dependencies = [("tenon", "autoscaler"), ("tenon-crd", "kinds")].map(|(name, alias)| {
        let version = env!("CARGO_PKG_VERSION");
        json!({"name": name, "version": version, "alias": alias, "condition": format!("{alias}.enabled")})
    });
    let metadata = json!({"apiVersion": "v2", "name": "tenon", "version": "9.9.9", "appVersion": "9", "dependencies": dependencies});
    fs::write(parent.join("Chart.yaml"), metadata.to_string()).unwrap();
    fs::write(parent.join("values.yaml"), "global: {region: west}\nreplicas: 7").unwrap();
    // As `helm create tenon` names them.
    let defines =
        ["labels", "name", "serviceAccountName"].map(|it| format!("{{{{ define \"tenon.{it}\" }}}}?{{{{ end }}}}"));
    fs::write(parent.join("templates/_helpers.tpl"), defines.concat()).unwrap();

    let nested = EVERYTHING.replace("--set=", "--set=autoscaler.").replace(',', ",autoscaler.");
    let objects = template(parent, &[&nested, "--set=autoscaler.enabled=true,kinds.enabled=false"]);
    assert_eq!(objects.unwrap(), chart::render("tenon", &[EVERYTHING]));
    let objects = template(parent, &["--set=autoscaler.enabled=false,kinds.enabled=true,kinds.overwrite=true"]);
    assert_eq!(objects.unwrap(), template("manifests/crd-chart", &["--set=overwrite=true"]).unwrap());
}

#[test]
fn the_crd_chart_holds_the_crds_of_this_build_and_marks_them_to_be_kept() {
    let classes = [
        ("", vec![]),
        ("http", vec![]),
        ("aws", manifests::ec2_crds()),
        ("aks", manifests::aks_crds()),
        ("cluster-api", manifests::cluster_api_crds()),
    ];
    // A chart has one type for 100 and 100.0.
    let comparable =
        |crds: Vec<Value>| crds.iter().map(|it| it.to_string().replace(".0,", ",").replace(".0}", "}")).collect_vec();
    for (provider, classes) in classes {
        let values = format!("--set=overwrite=true,provider={provider},additionalLabels.a=b,additionalAnnotations.c=d");
        let mut crds = template("manifests/crd-chart", &[&values]).unwrap();
        crds.retain(|it| it["kind"] == "CustomResourceDefinition");
        for metadata in crds.iter_mut().filter_map(|it| it["metadata"].as_object_mut()) {
            assert_eq!(metadata.remove("labels"), Some(json!({"a": "b"})));
            let annotations = metadata.remove("annotations").unwrap();
            assert_eq!([&annotations["helm.sh/resource-policy"], &annotations["c"]], ["keep", "d"]);
        }
        let is_current = comparable(crds) == comparable([manifests::crds(), classes].concat());
        assert!(is_current, "run manifests/crd-chart/regenerate");
    }
}

#[test]
fn the_crd_chart_writes_nothing_by_default_where_it_cannot_see_the_cluster() {
    assert!(template("manifests/crd-chart", &[]).unwrap_err().contains("set overwrite=true"));
}

#[tokio::test]
async fn the_crd_chart_upgrades_tenons_crds_leaves_karpenters_alone_and_deletes_none() {
    const SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema";
    const CLAIMS: &str = "nodeclaims.karpenter.sh";
    let plane = ControlPlane::start().await.unwrap();
    let kubectl =
        async |arguments: &str, input: &str| plane.kubectl(&arguments.split(' ').collect_vec(), input).await.unwrap();
    let stored = async |name: &str| {
        serde_json::from_str::<Value>(&kubectl(&format!("get crd {name} -ojson"), "").await).unwrap()
    };
    let with_schema = |name: &str, schema: Value| {
        let mut crd = manifests::crds().into_iter().find(|it| it["metadata"]["name"] == name).unwrap();
        *crd.pointer_mut(SCHEMA).unwrap() = schema;
        crd.to_string()
    };
    let karpenters = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    // Helm 3 has no such flag, and needs none.
    let force = Some("--force-conflicts")
        .filter(|flag| helm(plane.kubeconfig(), &["upgrade", "--help"]).unwrap().contains(flag));
    let upgrade = |provider: &str| {
        let command = format!(
            "upgrade --install tenon-crd manifests/crd-chart --create-namespace --take-ownership --set=provider={provider}"
        );
        helm(plane.kubeconfig(), &command.split(' ').chain(force).collect_vec())
    };

    plane.apply(&with_schema(NODE_POOLS, karpenters.clone())).await.unwrap();
    plane.apply(&with_schema(CLAIMS, json!({"type": "object", "title": "NodeClaim"}))).await.unwrap();
    kubectl("wait --for=condition=Established crd --all", "").await;
    let pool = json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "default"}});
    plane.apply(&pool.to_string()).await.unwrap();
    let before = stored(NODE_POOLS).await;

    let notes = upgrade("aws").unwrap();
    assert!(notes.contains(&format!("{NODE_POOLS}: left as it is")), "{notes}");
    assert_eq!(stored(NODE_POOLS).await, before);
    assert!(stored(CLAIMS).await.pointer(SCHEMA).unwrap()["properties"]["spec"].is_object());
    let all = kubectl("get crd -ojsonpath={.items[*].metadata.uid}", "").await;
    assert_eq!(all.split(' ').count(), manifests::crds().len() + manifests::ec2_crds().len());

    // A hand-back to Karpenter that takes the annotations off one of the release's CRDs.
    kubectl("replace --filename=-", &with_schema(CLAIMS, karpenters.clone())).await;
    assert!(upgrade("aws").unwrap_err().contains(&format!("would delete the CRD {CLAIMS}")));
    kubectl(&format!("annotate crd {CLAIMS} helm.sh/resource-policy=keep"), "").await;
    upgrade("http").unwrap();
    assert_eq!(stored(CLAIMS).await.pointer(SCHEMA), Some(&karpenters));

    helm(plane.kubeconfig(), &["uninstall", "tenon-crd"]).unwrap();
    assert_eq!(kubectl("get crd -ojsonpath={.items[*].metadata.uid}", "").await, all);
    assert_eq!(kubectl("get crd -ojsonpath={.items[*].metadata.deletionTimestamp}", "").await, "");
    kubectl("get nodepool default", "").await;
}
