//! Running the binary, and short ways to write manifests.

use std::io::{Seek, Write};
use std::process::Command;

use itertools::Itertools;
use serde_json::Value;

/// A 2-CPU `small` and an 8-CPU `large`, in zone `a` and, for a cent more, in zone `b`.
pub const CATALOG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/plan_cli/catalog.yaml");

#[derive(Debug, PartialEq)]
pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn tenon_plan(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tenon"));
    command.env_clear().arg("plan").args(arguments);
    command
}

pub fn run(command: &mut Command, input: &str) -> Run {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input.as_bytes()).unwrap();
    stdin.rewind().unwrap();
    let output = command.stdin(stdin).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Run { code: output.status.code().unwrap(), stdout, stderr }
}

/// Plans these documents with the test catalog, as JSON.
pub fn plan(documents: &[&str]) -> Run {
    plan_with(&["--catalog", CATALOG], documents)
}

/// Plans these documents as JSON, with the built-in catalog unless a flag names another.
pub fn plan_with(flags: &[&str], documents: &[&str]) -> Run {
    run(tenon_plan(&["-f", "-", "-o", "json"]).args(flags), &documents.join("\n---\n"))
}

impl Run {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self:#?}"))
    }

    /// Each new node as `type/zone`, sorted.
    pub fn nodes(&self) -> Vec<String> {
        let describe = |node: &Value| format!("{}/{}", text(&node["instanceType"]), text(&node["zone"]));
        list(&self.json()["nodes"]).map(describe).sorted().collect()
    }

    /// The instance type of each new node, sorted.
    pub fn types(&self) -> Vec<String> {
        list(&self.json()["nodes"]).map(|node| text(&node["instanceType"]).to_owned()).sorted().collect()
    }

    /// The pods on `nodes` or `existingNodes`, sorted, and without the default namespace.
    pub fn pods_on(&self, nodes: &str) -> Vec<String> {
        list(&self.json()[nodes]).flat_map(|node| list(&node["pods"])).map(short_name).sorted().collect()
    }

    pub fn unplaced(&self) -> Vec<String> {
        list(&self.json()["unschedulable"]).map(|entry| short_name(&entry["pod"])).collect()
    }

    pub fn first_reason(&self) -> String {
        text(&self.json()["unschedulable"][0]["reason"]).to_owned()
    }

    #[track_caller]
    pub fn says(&self, words: &str) {
        assert!(self.stderr.contains(words), "expected {words:?} in {self:#?}");
    }

    #[track_caller]
    pub fn refuses(&self, words: &str) {
        assert_eq!((self.code, self.stdout.as_str()), (2, ""), "{self:#?}");
        self.says(words);
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap().iter()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn short_name(pod: &Value) -> String {
    text(pod).trim_start_matches("default/").to_owned()
}

/// `metadata` and `fields` go inside YAML's braces, as do the arguments of the functions below.
pub fn object(api_version: &str, kind: &str, metadata: &str, fields: &str) -> String {
    format!("--- {{apiVersion: {api_version}, kind: {kind}, metadata: {{{metadata}}}, {fields}}}")
}

/// The part of a pod's spec that requests CPU.
pub fn cpu(amount: &str) -> String {
    format!("containers: [{{name: main, resources: {{requests: {{cpu: {amount}}}}}}}]")
}

/// Its pods have the label `app: <name>`.
pub fn workload(kind: &str, name: &str, spec: &str, pod_spec: &str) -> String {
    let api_version = match kind {
        "Job" => "batch/v1",
        "ReplicationController" => "v1",
        _ => "apps/v1",
    };
    let template = format!("template: {{metadata: {{labels: {{app: {name}}}}}, spec: {{{pod_spec}}}}}");
    object(api_version, kind, &format!("name: {name}"), &format!("spec: {{{template}, {spec}}}"))
}

pub fn deployment(name: &str, replicas: u32, pod_spec: &str) -> String {
    workload("Deployment", name, &format!("replicas: {replicas}"), pod_spec)
}

pub fn provisioner(name: &str, spec: &str) -> String {
    object("karpenter.sh/v1alpha5", "Provisioner", &format!("name: {name}"), &format!("spec: {{{spec}}}"))
}
