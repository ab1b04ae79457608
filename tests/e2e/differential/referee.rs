//! kube-scheduler's hard rules, written again on the stored objects and with no code of Tenon's. Every binding of a case
//! is held to them, whoever made it.

use std::collections::BTreeMap;

use anyhow::bail;
use itertools::Itertools;
use serde_json::Value;
use tenon::model::keys::ZONE;

use super::fleet::ATTACH_LIMIT;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// What the watches showed of one case. Pods and nodes share one sequence of resource versions.
pub struct History {
    /// The pods that were bound before Tenon started.
    pub placed: Vec<Value>,
    /// Each of the others, as its binding left it.
    pub bindings: Vec<Value>,
    /// Every version of every node, oldest first.
    pub nodes: Vec<Value>,
    /// The zone of each volume, by its name.
    pub volume_zones: BTreeMap<String, String>,
}

impl History {
    /// Bindings that are sent together may land in any order, and whoever sent one may have seen the nodes a moment
    /// late. So it is enough that there is an order in which each suits the nodes as they were at some earlier time.
    pub fn check(mut self) -> anyhow::Result<()> {
        while !self.bindings.is_empty() {
            let Some(next) = self.bindings.iter().position(|pod| self.broken_rule(pod).is_none()) else {
                let pod = &self.bindings[0];
                bail!("{} on {} breaks {:?}", pod["metadata"]["name"], pod["spec"]["nodeName"], self.broken_rule(pod));
            };
            self.placed.push(self.bindings.remove(next));
        }
        Ok(())
    }

    fn broken_rule(&self, pod: &Value) -> Option<&'static str> {
        let (mut nodes, mut broken) = (BTreeMap::new(), Some("the need for a node"));
        for node in self.nodes.iter().take_while(|node| version(node) < version(pod)) {
            nodes.insert(text(&node["metadata"]["name"]), node);
            if let Some(node) = nodes.get(text(&pod["spec"]["nodeName"])) {
                broken = Some(Binding { history: self, nodes: &nodes, pod, node }.broken_rule()?);
            }
        }
        broken
    }
}

struct Binding<'a> {
    history: &'a History,
    nodes: &'a BTreeMap<&'a str, &'a Value>,
    pod: &'a Value,
    node: &'a Value,
}

impl Binding<'_> {
    fn broken_rule(&self) -> Option<&'static str> {
        let rules = [
            ("its node affinity", is_selected_by(self.pod, self.node)),
            ("a taint", tolerates(self.pod, self.node)),
            ("the node's room", self.has_room()),
            ("a host port", self.neighbours().all(|other| !ports_clash(self.pod, other))),
            ("its volumes", self.suits_volumes()),
            ("an anti-affinity", self.keeps_anti_affinity()),
            ("its affinity", self.keeps_affinity()),
            ("its spread", list(&self.pod["spec"]["topologySpreadConstraints"]).all(|it| self.keeps_spread(it))),
        ];
        rules.into_iter().find(|(_, holds)| !holds).map(|(rule, _)| rule)
    }

    /// Each placed pod with its node.
    fn placed(&self) -> impl Iterator<Item = (&Value, &Value)> {
        self.history.placed.iter().filter_map(|pod| Some((pod, *self.nodes.get(text(&pod["spec"]["nodeName"]))?)))
    }

    fn neighbours(&self) -> impl Iterator<Item = &Value> {
        self.history.placed.iter().filter(|other| other["spec"]["nodeName"] == self.pod["spec"]["nodeName"])
    }

    fn has_room(&self) -> bool {
        ["cpu", "memory", "ephemeral-storage", "nvidia.com/gpu", "pods"].into_iter().all(|resource| {
            let used: i64 = self.neighbours().chain([self.pod]).map(|pod| request(pod, resource)).sum();
            request(self.pod, resource) == 0 || used <= thousandths(&self.node["status"]["allocatable"][resource])
        })
    }

    fn suits_volumes(&self) -> bool {
        let zone = |claim| &self.history.volume_zones[&format!("{}-{claim}", text(&self.pod["metadata"]["namespace"]))];
        let attached = self.neighbours().chain([self.pod]).flat_map(claims).count();
        claims(self.pod).all(|claim| label(self.node, ZONE) == Some(zone(claim)) && attached <= ATTACH_LIMIT as usize)
    }

    fn is_beside(&self, other: &Value, term: &Value) -> bool {
        let key = text(&term["topologyKey"]);
        label(self.node, key).is_some_and(|domain| label(other, key) == Some(domain))
    }

    fn keeps_anti_affinity(&self) -> bool {
        self.placed().all(|(other, node)| {
            [(self.pod, other), (other, self.pod)].into_iter().all(|(owner, selected)| {
                terms(owner, "podAntiAffinity").all(|it| !selects(owner, it, selected) || !self.is_beside(node, it))
            })
        })
    }

    fn keeps_affinity(&self) -> bool {
        let terms = || terms(self.pod, "podAffinity");
        let is_wanted = |other: &Value| terms().all(|term| selects(self.pod, term, other));
        let has_key = |node: &Value, term: &Value| label(node, text(&term["topologyKey"])).is_some();
        let wanted = self.placed().filter(|(other, _)| is_wanted(other)).map(|(_, node)| node).collect_vec();
        let is_first = is_wanted(self.pod) && !wanted.iter().any(|node| terms().any(|term| has_key(node, term)));
        terms().all(|term| has_key(self.node, term) && (is_first || wanted.iter().any(|it| self.is_beside(it, term))))
    }

    fn keeps_spread(&self, constraint: &Value) -> bool {
        let (pod, key) = (self.pod, text(&constraint["topologyKey"]));
        let is_required = |it: &&Value| it["whenUnsatisfiable"] == "DoNotSchedule";
        let required = || list(&pod["spec"]["topologySpreadConstraints"]).filter(is_required);
        let is_included = |node: &Value| {
            required().all(|it| label(node, text(&it["topologyKey"])).is_some())
                && (constraint["nodeAffinityPolicy"] == "Ignore" || is_selected_by(pod, node))
                && (constraint["nodeTaintsPolicy"] != "Honor" || tolerates(pod, node))
        };
        let is_counted = |other: &Value| {
            other["metadata"]["namespace"] == pod["metadata"]["namespace"]
                && matches(&constraint["labelSelector"], &other["metadata"]["labels"])
                && list(&constraint["matchLabelKeys"]).all(|key| label(other, text(key)) == label(pod, text(key)))
        };
        let domains = self.nodes.values().filter(|node| is_included(node)).map(|node| (label(node, key), 0));
        let pods = self.placed().filter(|(other, node)| is_included(node) && is_counted(other));
        let counts = domains.chain(pods.map(|(_, node)| (label(node, key), 1))).into_grouping_map().sum();
        let has_enough = counts.len() as i64 >= constraint["minDomains"].as_i64().unwrap_or(1);
        let least = counts.values().min().filter(|_| has_enough).unwrap_or(&0);
        let skew = counts.get(&label(self.node, key)).map(|count| count + i64::from(is_counted(pod)) - least);
        !is_required(&constraint) || skew.is_some_and(|skew| Some(skew) <= constraint["maxSkew"].as_i64())
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> + Clone {
    value.as_array().into_iter().flatten()
}

fn label<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["labels"][key].as_str()
}

pub fn version(object: &Value) -> u64 {
    text(&object["metadata"]["resourceVersion"]).parse().unwrap()
}

fn claims(pod: &Value) -> impl Iterator<Item = &str> {
    list(&pod["spec"]["volumes"]).filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str())
}

fn terms<'a>(pod: &'a Value, kind: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    list(&pod["spec"]["affinity"][kind][REQUIRED])
}

/// A label selector, or a node selector's term.
fn matches(selector: &Value, labels: &Value) -> bool {
    let holds = |expression: &Value| {
        let (value, values) = (&labels[text(&expression["key"])], &expression["values"]);
        let numbers = || text(value).parse::<i64>().ok().zip(text(&values[0]).parse().ok());
        match text(&expression["operator"]) {
            "In" => list(values).contains(value),
            "NotIn" => !list(values).contains(value),
            "Exists" => !value.is_null(),
            "DoesNotExist" => value.is_null(),
            "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
            _ => numbers().is_some_and(|(value, bound)| value < bound),
        }
    };
    has_all(labels, &selector["matchLabels"]) && list(&selector["matchExpressions"]).all(holds)
}

fn has_all(labels: &Value, wanted: &Value) -> bool {
    wanted.as_object().into_iter().flatten().all(|(key, value)| labels[key] == *value)
}

/// Whether an affinity term of `owner` selects the other pod.
fn selects(owner: &Value, term: &Value, other: &Value) -> bool {
    let namespace = &other["metadata"]["namespace"];
    let by_label =
        || matches(&term["namespaceSelector"], &serde_json::json!({"kubernetes.io/metadata.name": namespace}));
    let is_in_scope = match (&term["namespaces"], &term["namespaceSelector"]) {
        (Value::Null, Value::Null) => *namespace == owner["metadata"]["namespace"],
        (names, selector) => list(names).contains(namespace) || selector.is_object() && by_label(),
    };
    is_in_scope && matches(&term["labelSelector"], &other["metadata"]["labels"])
}

fn is_selected_by(pod: &Value, node: &Value) -> bool {
    let (labels, terms) =
        (&node["metadata"]["labels"], &pod["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]);
    let has_name =
        |term: &Value| list(&term["matchFields"]).all(|it| list(&it["values"]).contains(&node["metadata"]["name"]));
    has_all(labels, &pod["spec"]["nodeSelector"])
        && (terms.is_null() || list(terms).any(|term| matches(term, labels) && has_name(term)))
}

fn tolerates(pod: &Value, node: &Value) -> bool {
    list(&node["spec"]["taints"]).filter(|taint| taint["effect"] != "PreferNoSchedule").all(|taint| {
        list(&pod["spec"]["tolerations"]).any(|it| {
            ["key", "effect"].iter().all(|field| it[field].is_null() || it[field] == taint[field])
                && (it["operator"] == "Exists" || it["value"] == taint["value"])
        })
    })
}

fn ports_clash(a: &Value, b: &Value) -> bool {
    let ports = |pod: &Value| list(&pod["spec"]["containers"][0]["ports"]).cloned().collect_vec();
    ports(a).into_iter().cartesian_product(ports(b)).any(|(a, b)| {
        (&a["hostPort"], &a["protocol"]) == (&b["hostPort"], &b["protocol"])
            && (a["hostIP"].is_null() || b["hostIP"].is_null() || a["hostIP"] == b["hostIP"])
    })
}

fn request(pod: &Value, resource: &str) -> i64 {
    let (spec, of) = (&pod["spec"], |it: &Value| thousandths(&it["resources"]["requests"][resource]));
    let (mut sidecars, mut at_start) = (0, 0);
    for init in list(&spec["initContainers"]) {
        at_start = at_start.max(sidecars + of(init));
        sidecars += if init["restartPolicy"] == "Always" { of(init) } else { 0 };
    }
    match of(spec) {
        _ if resource == "pods" => 1000,
        0 => at_start.max(sidecars + list(&spec["containers"]).map(of).sum::<i64>()),
        for_whole_pod => for_whole_pod,
    }
}

/// Zero for a quantity that is absent.
fn thousandths(quantity: &Value) -> i64 {
    let text = quantity.as_str().unwrap_or("0");
    let digits = text.trim_end_matches(char::is_alphabetic);
    let units = [("m", 1), ("", 1000), ("Ki", 1000 << 10), ("Mi", 1000 << 20), ("Gi", 1000 << 30)];
    digits.parse::<i64>().unwrap() * units.iter().find(|(unit, _)| *unit == &text[digits.len()..]).unwrap().1
}

#[test]
fn the_referee_finds_a_full_node_and_a_skewed_spread() {
    use serde_json::json;
    let node = |name: &str| {
        let status = json!({"allocatable": {"cpu": "2", "pods": "9"}});
        json!({"metadata": {"name": name, "resourceVersion": "1", "labels": {ZONE: name}}, "status": status})
    };
    let spread =
        json!([{"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}}]);
    for (cpu, spread, targets, broken) in [
        ("1", &spread, ["a", "a", "b"], None),
        ("1", &Value::Null, ["a", "a", "a"], Some("room")),
        ("0", &spread, ["a", "a", "a"], Some("spread")),
    ] {
        let containers = json!([{"resources": {"requests": {"cpu": cpu}}}]);
        let spec = |node| json!({"nodeName": node, "containers": containers, "topologySpreadConstraints": spread});
        let bindings = targets.map(|node| json!({"metadata": {"resourceVersion": "2"}, "spec": spec(node)})).into();
        let history = History { placed: vec![], bindings, nodes: vec![node("b"), node("a")], volume_zones: [].into() };
        let found = history.check().err().map(|error| error.to_string());
        assert!(
            found.as_ref().map(|it| broken.is_some_and(|rule| it.contains(rule))) == broken.map(|_| true),
            "{found:?}"
        );
    }
}
