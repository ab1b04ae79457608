use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::api::decode;
use crate::model::{Device, DeviceFeature, Selector};

fn read(kind: Kind, object: Value) -> Result<Option<Object>, String> {
    kind.read(&decode(&object).unwrap()).map_err(|error| error.to_string())
}

fn published(node: Option<&str>, device: Value) -> PublishedDevice {
    let pool = json!({"name": "p", "generation": 1, "resourceSliceCount": 1});
    let spec = json!({"driver": "gpu.example.com", "nodeName": node, "pool": pool, "devices": [device]});
    let Ok(Some(Object::Slice(mut slice))) = read(Kind::Slice, json!({"metadata": {}, "spec": spec})) else { panic!() };
    slice.devices.remove(0)
}

fn card() -> Arc<Device> {
    let attributes = json!({
        "model": {"string": "NVIDIA L4"},
        "index": {"int": 3},
        "healthy": {"bool": true},
        "compute": {"version": "8.9.0+build"},
        "resource.kubernetes.io/pcieRoot": {"string": "pci0"},
        "modes": {"strings": ["a", "b"]},
    });
    published(Some("n"), json!({"attributes": attributes, "capacity": {"memory": {"value": "23034Mi"}}})).device
}

/// `OWN` stands for the driver's domain.
fn verdict(expression: &str) -> Result<bool, String> {
    let selector = selector::compile(&expression.replace("OWN", "'gpu.example.com'")).map_err(|it| it.to_string())?;
    Selector::all_pass(&[selector], &card()).map_err(String::from)
}

#[test]
fn selectors_have_the_functions_and_the_variable_that_kubernetes_gives_them() {
    for expression in [
        "device.driver == OWN && device.attributes[OWN].model.lowerAscii().matches('l[0-9]$')",
        "device.attributes[OWN].index > 2 && device.attributes[OWN].healthy",
        "device.attributes['resource.kubernetes.io'].pcieRoot in ['pci0', 'pci1']",
        "device.capacity[OWN].memory.compareTo(quantity('24Gi')) < 0",
        "device.capacity[OWN].memory.isGreaterThan(quantity('24G'))",
        "device.capacity[OWN].memory == quantity('23586816Ki') && !quantity('500m').isInteger()",
        "quantity('1k').add(24).sub(quantity('1Ki')).sign() == 0 && quantity('2Ki').asInteger() == 2048",
        "quantity('1.5').asApproximateFloat() == 1.5 && !isQuantity('1.5GiB')",
        "device.attributes[OWN].compute == semver('8.9.0') && device.attributes[OWN].compute.minor() == 9",
        "device.attributes[OWN].compute.isLessThan(semver('10.0.0')) && semver('1.0.0-rc.1').isLessThan(semver('1.0.0'))",
        "semver('v08.9', true) == semver('8.9.0') && !isSemver('v8.9')",
        "cel.bind(own, device.attributes[OWN], has(own.model) && !has(own.colour) && 'index' in own)",
        "!has(device.attributes['other.example.com'].model) && size(device.capacity['third.example.com']) == 0",
        "device.attributes['other.example.com'].?model.orValue('none') == 'none'",
        "device.attributes[OWN].exists(name, name.startsWith('heal')) && !device.allowMultipleAllocations",
    ] {
        assert_eq!(verdict(expression), Ok(true), "{expression}");
    }
    assert_eq!(verdict("device.attributes[OWN].index == 4"), Ok(false));
}

#[test]
fn a_selector_that_fails_or_costs_too_much_says_why() {
    let doubled = |start: &str, step: &str| {
        let body = (0..8).fold("size(v) > 0".to_owned(), |inner, _| format!("cel.bind(v, {step}, {inner})"));
        format!("cel.bind(v, {start}, {body})")
    };
    let nested = format!("{}true{}", "(".repeat(2000), ")".repeat(2000));
    for (expression, expected) in [
        ("device.attributes[OWN].colour == 'red'", "No such key: colour"),
        ("device.attributes['other.example.com'].model == 'x'", "No such key: model"),
        ("device.capacity[OWN].memory.isLessThan(quantity('lots'))", "is not a quantity"),
        ("device.capacity[OWN].memory.isLessThan(semver('1.0.0'))", "cannot take"),
        ("device.driver", "not true or false"),
        ("device.driver ==", "cannot be parsed"),
        (&nested, "cannot be parsed"),
        (&["1"; 5000].join("+"), "cannot be parsed"),
        (&["a"; 5000].join("."), "cannot be parsed"),
        (&["1"; 2500].join("?1:"), "cannot be parsed"),
        (&"[".repeat(10_000), "cannot be parsed"),
        (&format!("{}1{}", "(".repeat(15), "+1)".repeat(15)), "not true or false"),
        ("lists.range(100).all(a, lists.range(100).all(b, a + b >= 0))", "costs too much"),
        (&doubled("[1, 1] + [1]", "v + v + v + v + v + v + v + v"), "could build a value"),
        (&doubled("'aaaa'", "v.replace('a', v)"), "could build a value"),
        (&" ".repeat(11_000), "over the limit"),
    ] {
        let error = verdict(expression).unwrap_err();
        assert!(error.contains(expected), "{expression:.80}: {error}");
    }
}

#[test]
fn a_device_with_a_feature_that_is_not_modelled_is_marked() {
    for (node, device, expected) in [
        (Some("n"), json!({}), None),
        (None, json!({}), Some(DeviceFeature::NetworkAttached)),
        (Some("n"), json!({"consumesCounters": [{"counterSet": "a"}]}), Some(DeviceFeature::Partitionable)),
        (Some("n"), json!({"allowMultipleAllocations": true}), Some(DeviceFeature::ConsumableCapacity)),
    ] {
        assert_eq!(published(node, device).device.unmodelled, expected);
    }
    let tainted = |effect| published(Some("n"), json!({"taints": [{"key": "k", "effect": effect}]})).is_tainted;
    assert_eq!(["NoSchedule", "None"].map(tainted), [true, false]);
}

#[test]
fn a_template_that_is_wrong_or_not_modelled_names_its_field() {
    let template = |devices: Value| {
        let object = read(Kind::Template, json!({"metadata": {}, "spec": {"spec": {"devices": devices}}}))?;
        let Some(Object::Template(requests)) = object else { panic!() };
        requests.map_err(String::from)
    };
    let exactly = |it: Value| json!({"requests": [{"name": "a", "exactly": it}]});
    for (devices, expected) in [
        (exactly(json!({})), "spec.spec.devices.requests[0].exactly.deviceClassName: is missing"),
        (exactly(json!({"deviceClassName": "c", "count": -1})), "exactly.count: must be at least 1"),
        (exactly(json!({"deviceClassName": "c", "allocationMode": "all"})), "must be ExactCount or All"),
        (json!({"requests": [{"name": "a", "deviceClassName": "c"}]}), "needs either exactly or firstAvailable"),
        (exactly(json!({"deviceClassName": "c", "capacity": {"requests": {"memory": "1Gi"}}})), "capacity.requests"),
        (json!({"constraints": [{"distinctAttribute": "a.io/b"}]}), "distinctAttribute"),
        (
            json!({
                "requests": [{"name": "a", "exactly": {"deviceClassName": "c", "allocationMode": "All"}}],
                "constraints": [{"matchAttribute": "a.io/b"}],
            }),
            "matchAttribute on a request for all devices",
        ),
    ] {
        let error = template(devices).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}
