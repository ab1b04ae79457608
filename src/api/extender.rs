//! What kube-scheduler sends to an extender and expects back, with node names or with whole nodes.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::value::RawValue;

use super::bounded;
use super::meta::nullable;
use super::pod::PodObject;
use crate::model::Name;

/// The longest name that Kubernetes allows a node.
const MAX_NODE_NAME_BYTES: usize = 253;

/// The body of a filter or prioritize call. Go reads keys in any case, so both usual spellings are taken.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Args<'a> {
    #[serde(alias = "pod")]
    pub pod: PodObject,
    #[serde(borrow, alias = "nodes")]
    nodes: Option<NodeList<WholeNode<'a>>>,
    /// A node's name has nothing that JSON would escape, so it can be borrowed.
    #[serde(borrow, alias = "nodenames", alias = "nodeNames")]
    node_names: Option<Vec<&'a str>>,
}

#[derive(Debug, Serialize, Deserialize)]
struct NodeList<T> {
    items: Option<Vec<T>>,
}

/// Goes back byte for byte, because the scheduler scores the objects that it is sent.
#[derive(Debug)]
struct WholeNode<'a> {
    name: Name,
    json: &'a RawValue,
}

impl<'de: 'a, 'a> Deserialize<'de> for WholeNode<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Named {
            name: Name,
        }
        let json = <&RawValue>::deserialize(deserializer)?;
        let node: Object<Named> = bounded::from_str(json.get(), 1).map_err(de::Error::custom)?;
        if node.metadata.name.len() > MAX_NODE_NAME_BYTES {
            return Err(de::Error::custom(format!("the name is over the limit of {MAX_NODE_NAME_BYTES} bytes")));
        }
        Ok(Self { name: node.metadata.name, json })
    }
}

#[derive(Debug, Deserialize)]
struct Object<M> {
    metadata: M,
}

/// Lists the nodes that pass in the form of the call.
#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct FilterResult<'a> {
    nodes: Option<NodeList<&'a RawValue>>,
    node_names: Option<Vec<&'a str>>,
    /// Unlike `FailedNodes`, this tells the scheduler that preemption there would not help.
    failed_and_unresolvable_nodes: BTreeMap<&'a str, &'a str>,
    error: &'static str,
}

impl Args<'_> {
    /// The nodes that are offered, in the scheduler's order.
    pub fn node_names(&self) -> Vec<&str> {
        match &self.node_names {
            Some(names) => names.clone(),
            None => self.whole_nodes().map(|node| node.name.as_str()).collect(),
        }
    }

    /// `refused` pairs names with reasons. A reason that differs from call to call makes the scheduler spin.
    pub fn filter_result<'a>(
        &'a self,
        passed: &[&'a str],
        refused: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> FilterResult<'a> {
        let nodes = self.nodes.as_ref().map(|_| {
            let passed: HashSet<_> = passed.iter().copied().collect();
            let items = self.whole_nodes().filter(|node| passed.contains(node.name.as_str()));
            NodeList { items: Some(items.map(|node| node.json).collect()) }
        });
        FilterResult {
            node_names: (self.node_names.is_some() || nodes.is_none()).then(|| passed.to_vec()),
            nodes,
            failed_and_unresolvable_nodes: refused.into_iter().collect(),
            error: "",
        }
    }

    fn whole_nodes(&self) -> impl Iterator<Item = &WholeNode<'_>> {
        self.nodes.iter().flat_map(|list| list.items.iter().flatten())
    }
}

/// A prioritize call is answered with a list of these.
#[derive(Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct HostPriority<'a> {
    pub host: &'a str,
    /// From 0 to 10.
    pub score: i64,
}

/// The body of a preempt call: for each node, the pods that would have to go.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct PreemptionArgs {
    #[serde(alias = "pod")]
    pub pod: PodObject,
    #[serde(default, alias = "nodeNameToVictims", deserialize_with = "nullable")]
    node_name_to_victims: BTreeMap<Name, Victims<Object<Uid>>>,
    #[serde(default, alias = "nodeNameToMetaVictims", deserialize_with = "nullable")]
    node_name_to_meta_victims: BTreeMap<Name, Victims<Uid>>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Victims<P> {
    #[serde(rename = "Pods", alias = "pods")]
    pods: Option<Vec<P>>,
    #[serde(default, rename = "NumPDBViolations", alias = "numPDBViolations")]
    budget_violations: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Uid {
    #[serde(rename = "UID", alias = "uid")]
    uid: Name,
}

/// Names victims by UID, whichever form the call had.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct PreemptionResult {
    node_name_to_meta_victims: BTreeMap<Name, Victims<Uid>>,
}

impl PreemptionArgs {
    /// Lets the preemption go ahead as the scheduler planned it.
    pub fn allow(&self) -> PreemptionResult {
        let whole =
            self.node_name_to_victims.iter().map(|(node, victims)| (node.clone(), victims.by(|pod| &pod.metadata)));
        let named = self.node_name_to_meta_victims.iter().map(|(node, victims)| (node.clone(), victims.by(|uid| uid)));
        PreemptionResult { node_name_to_meta_victims: whole.chain(named).collect() }
    }

    /// Spares every victim.
    pub fn veto(&self) -> PreemptionResult {
        PreemptionResult::default()
    }
}

impl<P> Victims<P> {
    fn by(&self, uid: impl Fn(&P) -> &Uid) -> Victims<Uid> {
        let pods = self.pods.iter().flatten().map(uid).cloned().collect();
        Victims { pods: Some(pods), budget_violations: self.budget_violations }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn call<T: Deserialize<'static>>(mut body: Value) -> T {
        body["Pod"] = json!({"metadata": {"name": "web"}});
        serde_json::from_str(body.to_string().leak()).unwrap()
    }

    #[test]
    fn names_are_answered_with_names() {
        let args: Args = call(json!({"Nodes": null, "NodeNames": ["a", "b"]}));
        assert_eq!(args.node_names(), ["a", "b"]);
        let result = json!(args.filter_result(&["b"], [("a", "reserved")]));
        assert_eq!((&result["NodeNames"], &result["Nodes"]), (&json!(["b"]), &Value::Null));
        assert_eq!(result["FailedAndUnresolvableNodes"], json!({"a": "reserved"}));
    }

    #[test]
    fn whole_nodes_come_back_whole() {
        let node = |name| json!({"metadata": {"name": name, "labels": {"zone": "a"}}, "status": {"unknown": [1]}});
        let args: Args = call(json!({"Nodes": {"metadata": {}, "items": [node("a"), node("b")]}, "NodeNames": null}));
        assert_eq!(args.node_names(), ["a", "b"]);
        let result = json!(args.filter_result(&["b"], [("a", "reserved")]));
        assert_eq!((&result["NodeNames"], &result["Nodes"]), (&Value::Null, &json!({"items": [node("b")]})));
    }

    #[test]
    fn victims_are_answered_by_uid_in_both_forms() {
        let by_uid = json!({"NodeNameToMetaVictims": {"a": {"Pods": [{"UID": "u"}], "NumPDBViolations": 1}}});
        let whole = json!({"NodeNameToMetaVictims": null,
            "NodeNameToVictims": {"a": {"Pods": [{"metadata": {"name": "p", "uid": "u"}}], "NumPDBViolations": 1}}});
        for body in [by_uid.clone(), whole] {
            let args: PreemptionArgs = call(body);
            assert_eq!(json!(args.allow()), by_uid);
            assert_eq!(json!(args.veto()), json!({"NodeNameToMetaVictims": {}}));
        }
    }
}
