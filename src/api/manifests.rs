//! What a cluster needs in order to use Tenon: CRDs, webhook configurations and the scheduler's extender.

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use kube::api::ApiResource;
use serde_json::{Value, json};

use super::admission::binding;
use super::karpenter::{v1, v1alpha5};
use super::{GENERATIONS, aks, buffer, claim, ec2, json, keys, overlay, pool, provisioning_request};
use crate::certs::Pair;

/// The name of the mutating configuration, and of the validating one.
pub const WEBHOOK_CONFIGURATION: &str = "tenon";
/// The labels of the Deployment that runs `tenon serve`, and of its pods.
pub const CONTROLLER_SELECTOR: &str = "app.kubernetes.io/name=tenon,app.kubernetes.io/component=controller";
/// No webhook sees the pods of this namespace, or of Tenon's own.
pub const EXEMPT_NAMESPACE: &str = "kube-system";
/// Handlers answer from memory, so this is reached only when Tenon is down, and then every new pod waits it out.
const WEBHOOK_TIMEOUT_SECONDS: u32 = 2;

/// Where the API server finds the webhooks.
pub enum Endpoint<'a> {
    /// Without a trailing slash.
    Url(&'a str),
    Service {
        namespace: &'a str,
        name: &'a str,
    },
}

pub fn crds() -> Vec<Value> {
    let crds = [
        v1alpha5::Provisioner::crd(),
        v1alpha5::Machine::crd(),
        v1::NodePool::crd(),
        v1::NodeClaim::crd(),
        overlay::NodeOverlay::crd(),
        buffer::CapacityBuffer::crd(),
        provisioning_request::ProvisioningRequest::crd(),
    ];
    adapted(crds.iter().map(json::encode).collect())
}

/// The node classes of the EC2 provider.
pub fn ec2_crds() -> Vec<Value> {
    adapted(ec2::crds())
}

/// The kinds of node class that some provider reads.
pub fn node_classes() -> impl Iterator<Item = ApiResource> {
    ec2::Kind::ALL.map(ec2::Kind::resource).into_iter().chain([aks::resource(), super::cluster_api::resource()])
}

/// The node class of the AKS provider.
pub fn aks_crds() -> Vec<Value> {
    adapted(vec![aks::crd()])
}

/// The node class of the Cluster API provider.
pub fn cluster_api_crds() -> Vec<Value> {
    adapted(vec![super::cluster_api::crd()])
}

/// Whether a stored CRD came from some release of Tenon, however it was installed. `own` is this release's.
///
/// Tenon's schemas have a title and Karpenter's have none. A label would not do: it would outlive the schema when
/// Karpenter's CRD is applied over Tenon's.
pub fn is_own_crd(stored: &CustomResourceDefinition, own: &Value) -> bool {
    let title = own["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["title"].as_str();
    let mut schemas = stored.spec.versions.iter().map(|version| version.schema.as_ref()?.open_api_v3_schema.as_ref());
    title.is_some() && schemas.all(|schema| schema.and_then(|schema| schema.title.as_deref()) == title)
}

fn adapted(mut crds: Vec<Value>) -> Vec<Value> {
    crds.iter_mut().for_each(|crd| adapt(&mut crd["spec"]["versions"][0]["schema"]));
    crds
}

/// Turns what Rust's types imply into what the API server and its users expect.
fn adapt(schema: &mut Value) {
    let Value::Object(fields) = schema else { return };
    // Where `null` is not allowed, the API server drops it and applies the default.
    fields.remove("nullable");
    if let Some(format) = fields.get_mut("format").filter(|format| *format == "uint32") {
        *format = "int32".into();
    }
    // A spec with no required field may be left out.
    let spec = fields.get("properties").and_then(|properties| properties.get("spec"));
    if spec.is_some_and(|spec| spec.get("required").is_none()) {
        fields.remove("required");
    }
    fields.values_mut().for_each(adapt);
}

/// The mutating and the validating configuration. Every webhook fails open.
pub fn webhooks(endpoint: &Endpoint<'_>, ca_pem: &[u8]) -> Vec<Value> {
    let webhook = |name: &str, path: &str, more: Value| {
        let mut client = match endpoint {
            Endpoint::Url(url) => json!({"url": format!("{url}{path}")}),
            Endpoint::Service { namespace, name } => {
                json!({"service": {"namespace": namespace, "name": name, "path": path}})
            }
        };
        client["caBundle"] = BASE64_STANDARD.encode(ca_pem).into();
        let mut webhook = json!({
            "name": name,
            "clientConfig": client,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Ignore",
            "timeoutSeconds": WEBHOOK_TIMEOUT_SECONDS,
        });
        json_patch::merge(&mut webhook, &more);
        webhook
    };
    let on_create = |resources: &[&str]| json!([{"apiGroups": [""], "apiVersions": ["v1"], "resources": resources, "operations": ["CREATE"]}]);
    let mut exempt = vec![EXEMPT_NAMESPACE];
    if let Endpoint::Service { namespace, .. } = endpoint {
        exempt.push(namespace);
    }
    let others =
        json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": exempt}]});
    let pods = json!({"rules": on_create(&["pods"]), "reinvocationPolicy": "IfNeeded", "namespaceSelector": others});
    // An answer counts the pod on its node, which is a side effect.
    let bindings = json!({
        "rules": on_create(&["pods/binding", "bindings"]),
        "sideEffects": "NoneOnDryRun",
        "namespaceSelector": others,
    });
    let pools_and_claims =
        || GENERATIONS.iter().flat_map(|generation| [pool::resource(*generation), claim::resource(*generation)]);
    let mutating = [
        webhook("pods.tenon.sh", "/mutate", pods),
        webhook("nodes.tenon.sh", "/mutate", json!({"rules": on_create(&["nodes"])})),
        webhook("defaults.tenon.sh", "/mutate", on_new_specs(pools_and_claims())),
        webhook(binding::WEBHOOK, binding::PATH, bindings),
    ];
    let validated = pools_and_claims().chain([overlay::resource(), buffer::resource()]).chain(node_classes());
    vec![
        configuration("MutatingWebhookConfiguration", &mutating),
        configuration(
            "ValidatingWebhookConfiguration",
            &[webhook("validation.tenon.sh", "/validate", on_new_specs(validated))],
        ),
    ]
}

/// Leaves out the claims that Tenon plans and every write that keeps the spec and Tenon's switches, so that launches
/// wait for no webhook.
fn on_new_specs(resources: impl Iterator<Item = ApiResource>) -> Value {
    let rules = resources.map(|ApiResource { group, version, plural, .. }| {
        json!({"apiGroups": [group], "apiVersions": [version], "resources": [plural], "operations": ["CREATE", "UPDATE"]})
    });
    let planned = format!("has(object.metadata.annotations) && '{}' in object.metadata.annotations", keys::CANDIDATES);
    let switches = keys::POOL_SETTINGS.map(|key| format!("'{key}'")).join(", ");
    let switched = format!(
        "[{switches}].exists(key, object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])"
    );
    let expression = format!("oldObject == null ? !({planned}) : object.?spec != oldObject.?spec || {switched}");
    json!({"rules": rules.collect::<Value>(), "matchConditions": [{"name": "new-spec", "expression": expression}]})
}

fn configuration(kind: &str, webhooks: &[Value]) -> Value {
    // AKS would edit the namespace selectors, and the next server-side apply would conflict with that.
    let metadata = json!({"name": WEBHOOK_CONFIGURATION, "annotations": {"admissions.enforcer/disabled": "true"}});
    json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": metadata, "webhooks": webhooks})
}

/// A strategic merge patch for the webhooks of this configuration that do not have the bundle, if there are any.
pub fn bundle_patch(configuration: &Value, ca_pem: &[u8]) -> Option<Value> {
    let bundle = BASE64_STANDARD.encode(ca_pem);
    let stale = configuration["webhooks"].as_array()?.iter().filter(|it| it["clientConfig"]["caBundle"] != bundle);
    let webhooks: Vec<_> = stale.map(|it| json!({"name": it["name"], "clientConfig": {"caBundle": bundle}})).collect();
    (!webhooks.is_empty()).then(|| json!({"webhooks": webhooks}))
}

/// How kube-scheduler and Tenon know each other.
pub struct SchedulerTls {
    pub ca_pem: String,
    /// The name in Tenon's certificate, if the URL has another.
    pub server_name: Option<String>,
    pub client: Option<Pair>,
}

/// A KubeSchedulerConfiguration. `url` has no trailing slash.
pub fn scheduler_config(url: &str, tls: &SchedulerTls) -> Value {
    let encode = |pem: &String| BASE64_STANDARD.encode(pem);
    let tls = json::encode(&json!({
        "caData": encode(&tls.ca_pem),
        "serverName": tls.server_name,
        "certData": tls.client.as_ref().map(|client| encode(&client.cert)),
        "keyData": tls.client.as_ref().map(|client| encode(&client.key)),
    }));
    json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        // With a sample of the nodes, the one that a pod is planned for may not be offered.
        "percentageOfNodesToScore": 100,
        "extenders": [{
            "urlPrefix": url,
            "filterVerb": "select",
            "preemptVerb": "preempt",
            "nodeCacheCapable": true,
            "ignorable": true,
            "httpTimeout": "1s",
            "enableHTTPS": true,
            "tlsConfig": tls,
        }],
    })
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    /// A title is the name of a Rust type, and installed CRDs are recognised by it.
    #[test]
    fn the_titles_of_the_schemas_stay_as_released() {
        let all = [crds(), ec2_crds()].concat();
        let mut titles =
            all.iter().map(|crd| crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["title"].as_str().unwrap());
        assert_eq!(
            titles.join(" "),
            "Provisioner Machine NodePool NodeClaim NodeOverlay CapacityBuffer ProvisioningRequest Ec2NodeClass \
             AwsNodeTemplate"
        );
    }
}
