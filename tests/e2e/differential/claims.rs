//! A device claim, with a random mix of all that Tenon models.

use fastrand::Rng;
use serde_json::{Value, json};

use super::dice::Dice;
use crate::support::devices::{DRIVER, selectors};

pub fn claim_spec(rng: &mut Rng) -> Value {
    let names = &["a", "b"][..rng.pick(&[1, 1, 1, 2])];
    let requests: Value = names.iter().map(|name| request(rng, name)).collect();
    let constraint =
        json!({"matchAttribute": format!("{DRIVER}/numa"), "requests": rng.bool().then(|| rng.some_of(names))});
    // Tenon buys nothing for a constraint on all devices, and says so.
    let is_constrained = rng.chance(25) && !requests.to_string().contains(r#""All""#);
    json!({"devices": {"requests": requests, "constraints": is_constrained.then_some([constraint])}})
}

fn request(rng: &mut Rng, name: &str) -> Value {
    if rng.chance(25) {
        let alternatives = ["first", "second"].map(|name| {
            let mut alternative = devices(rng);
            alternative["name"] = json!(name);
            alternative
        });
        return json!({"name": name, "firstAvailable": alternatives});
    }
    let mut exactly = devices(rng);
    exactly["adminAccess"] = json!(rng.chance(10).then_some(true));
    json!({"name": name, "exactly": exactly})
}

fn devices(rng: &mut Rng) -> Value {
    let expression = rng.pick(&[
        "true",
        "true",
        "device.capacity[OWN].memory.compareTo(quantity('40Gi')) >= 0",
        "device.capacity[OWN].memory.isLessThan(quantity('30G'))",
        "device.attributes[OWN].compute.isGreaterThan(semver('3.1.0'))",
        "cel.bind(own, device.attributes[OWN], own.numa == 0 && own.compute.major() in [2, 8])",
        "!has(device.attributes['other.example.com'].model)",
        "device.attributes[OWN].?colour.orValue('grey').startsWith('r')",
    ]);
    let mut devices =
        json!({"deviceClassName": "gpu", "selectors": selectors(&expression.replace("OWN", &format!("'{DRIVER}'")))});
    match rng.pick(&[0, 1, 1, 1, 1, 2, 2, 3]) {
        0 => devices["allocationMode"] = json!("All"),
        count => devices["count"] = json!(count),
    }
    devices
}
