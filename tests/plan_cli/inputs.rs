//! Where input comes from, and what happens when it is bad.

use std::fs;

use crate::support::{CATALOG, cpu, deployment, object, plan, provisioner, run, tenon_plan};

const WEB: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 3
  template:
    spec:
      containers:
        - name: main
          resources:
            requests:
              cpu: 1500m
";

#[test]
fn a_file_as_people_save_it_gives_the_same_plan() {
    let clean = plan(&[WEB]);
    assert_eq!(clean.pods_on("nodes").len(), 3);
    let json = serde_saphyr::from_str::<serde_json::Value>(WEB).unwrap();
    let texts = [
        format!("\u{feff}{}", WEB.replace('\n', "\r\n")),
        format!("---\n# Source: chart/templates/empty.yaml\n---\n# Source: chart/templates/web.yaml\n{WEB}---\n"),
        WEB.replace("1500m", "1.5"),
        WEB.replace("name: web", "name: web\n  namespace: ''\n  labels:\n  annotations:"),
        format!(r#"{{"apiVersion": "v1", "items": [{json:#}], "kind": "List"}}"#),
    ];
    for text in texts {
        assert_eq!(plan(&[&text]), clean, "{text}");
    }
}

#[test]
fn reads_folders_files_and_standard_input_together() {
    let folder = tempfile::tempdir().unwrap();
    let app = |name| deployment(name, 1, &cpu("1"));
    let files = [
        ("apps/a.yaml", app("a")),
        ("apps/deep/b.YML", app("b")),
        ("apps/values.yaml", "replicaCount: 3".to_owned()),
        ("apps/README.md", "# Not: YAML: at all".to_owned()),
        ("apps/.git/c.yaml", app("hidden")),
        ("named.txt", app("c")),
    ];
    for (path, text) in files {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let mut command = tenon_plan(&["-f", "apps", "named.txt", "-f", "-", "-o", "json", "--catalog", CATALOG]);
    let run = run(command.current_dir(&folder), &deployment("a", 2, &cpu("1")));
    assert_eq!(run.pods_on("nodes"), ["a-0", "a-1", "b-0", "c-0"]);
    run.says("the last counts: Deployment a");
    run.says("skipped documents that are not Kubernetes objects");
}

#[test]
fn flags_are_also_variables() {
    let variables =
        [("TENON_FILENAME", "-"), ("TENON_CATALOG", CATALOG), ("TENON_OUTPUT", "json"), ("TENON_FROM_CLUSTER", "0")];
    assert_eq!(run(tenon_plan(&[]).envs(variables), WEB), plan(&[WEB]));
}

#[test]
fn an_error_names_the_file_the_line_and_the_field() {
    let cases = [
        (
            "1500m",
            "1.5 cores",
            ":13: Deployment web: spec.template.spec.containers[0].resources.requests.cpu: \"1.5 cores\"",
        ),
        ("replicas: 3", "replicas: three", ":6: Deployment web: spec.replicas: invalid type"),
        ("replicas: 3", "replicas: -1", ":6: Deployment web: spec.replicas: invalid value"),
        (
            "replicas: 3",
            "replicas: 2000000000",
            ":6: Deployment web: spec.replicas: brings the input to 2000000000 pods, past the limit",
        ),
        ("containers:", "container:", ":8: Deployment web: spec.template.spec.containers: must list"),
        ("apps/v1", "extensions/v1beta1", ":1: Deployment web: apiVersion: must be apps/v1"),
        ("Deployment", "deployment", ":2: deployment web: kind: apps/v1 has no kind"),
        ("kind:", "Kind:", ":1: missing field `kind`"),
        ("  name: web", "  labels: {}", ":3: metadata.name: is missing"),
        ("  replicas: 3", "  replicas: 3: 4", ":6: not valid YAML or JSON"),
    ];
    let folder = tempfile::tempdir().unwrap();
    for (good, bad, message) in cases {
        fs::write(folder.path().join("web.yaml"), WEB.replace(good, bad)).unwrap();
        run(tenon_plan(&["-f", "web.yaml"]).current_dir(&folder), "").refuses(&format!("error: web.yaml{message}"));
    }
}

#[test]
fn a_misspelt_field_is_pointed_out() {
    plan(&[&WEB.replace("requests", "request")])
        .says("spec.template.spec.containers[0].resources.request, which Kubernetes 1.34 does not have");
    assert!(!plan(&[WEB]).stderr.contains("ignored"));
}

#[test]
fn a_bad_pool_is_refused_and_never_replaced_by_the_default() {
    let requirement = "requirements: [{key: size, operator: Within, values: [a]}]";
    plan(&[WEB, &provisioner("default", requirement)])
        .refuses("standard input:16: Provisioner default: spec.requirements[0]");
    plan(&[WEB, &object("karpenter.sh/v9", "NodePool", "name: default", "")]).refuses("NodePool default: apiVersion:");
}

#[test]
fn a_bad_catalog_is_refused() {
    let catalog = tempfile::NamedTempFile::new().unwrap();
    fs::write(&catalog, fs::read_to_string(CATALOG).unwrap().replace("0.11", "cheap")).unwrap();
    run(tenon_plan(&["-f", "-", "--catalog"]).arg(catalog.path()), WEB)
        .refuses(":7: items[0].offerings[1].price: invalid type");
}

#[test]
fn missing_or_empty_input_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let attempt = |arguments: &[&str]| run(tenon_plan(arguments).current_dir(&folder), "");
    attempt(&[]).refuses("--filename");
    attempt(&["-f", "-"]).refuses("found no Kubernetes object");
    run(&mut tenon_plan(&["-f", "-", "/dev/null"]), WEB).says("found no Kubernetes object in: /dev/null");
    attempt(&["-f", "."]).refuses("the folder has no .yaml, .yml or .json file");
    attempt(&["-f", "nowhere.yaml"]).refuses("nowhere.yaml: No such file");
}

#[test]
fn input_past_a_limit_is_refused() {
    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len(9 << 30).unwrap();
    run(tenon_plan(&["-f"]).arg(huge.path()), "").refuses("larger than the limit of 8 GiB");
    let half = |name| deployment(name, 600_000, &cpu("1"));
    plan(&[&half("a"), &half("b")]).refuses("Deployment b: spec.replicas: brings the input to 1200000 pods");
}

#[test]
fn short_input_that_decodes_to_too_much_is_refused() {
    let empty = |count| "{},".repeat(count);
    plan(&[&deployment("web", 1, &format!("containers: [{}]", empty(200_000)))]).refuses("128 MiB once decoded");

    // Each of these has 40,000 copies of a label of its node selector.
    let selector: String = (0..200).map(|n| format!("k{n}: v,")).collect();
    let terms = "{matchExpressions: [{key: a, operator: Exists}]},".repeat(200);
    let affinity =
        format!("nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{terms}]}}}}");
    let spec = format!("{}, nodeSelector: {{{selector}}}, affinity: {{{affinity}}}", cpu("1"));
    let pod =
        |n| object("v1", "Pod", &format!("name: p{n}, uid: u, labels: {{a: a{n}}}"), &format!("spec: {{{spec}}}"));
    plan(&[&(0..100).map(pod).collect::<Vec<_>>().join("\n")])
        .refuses("past the limit of 256 MiB and 4 times its size");

    plan(&[&deployment(&"n".repeat(254), 1, &cpu("1"))]).refuses("metadata.name: is over the limit of 253 bytes");
}
