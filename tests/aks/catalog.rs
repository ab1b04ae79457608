//! The catalog, from Azure's two lists or from the operator's, and the pools that it is for.

use itertools::Itertools;
use serde_json::json;
use tenon::cloud::{Error, LaunchRequest, Provider};
use tenon::model::{Catalog, ClassRef, InstanceType, Pool, Requirement, Settings, keys};

use crate::azure::{Azure, Mishap, NODE_GROUP, request};

fn find<'a>(catalog: &'a Catalog, name: &str) -> Option<&'a InstanceType> {
    catalog.types.iter().find(|it| it.name == name)
}

fn offerings(catalog: &Catalog, name: &str) -> Vec<String> {
    let offerings = find(catalog, name).into_iter().flat_map(|it| &it.offerings);
    offerings
        .map(|it| format!("{} {} {} {}", it.capacity_type, it.zone, it.price, it.taints.iter().join(",")))
        .collect()
}

#[tokio::test]
async fn sizes_come_with_their_restrictions_prices_and_reservations() {
    let catalog = Azure::start().await.provider().catalog(&Settings::default()).await.unwrap();
    let spot = "kubernetes.azure.com/scalesetpriority=spot:NoSchedule";
    let cases = [
        (
            "Standard_NC8as_T4_v3",
            vec![
                "on-demand 0 $0.752/h ".into(),
                "on-demand eastus-2 $0.752/h ".into(),
                format!("spot 0 $0.150/h {spot}"),
                format!("spot eastus-2 $0.150/h {spot}"),
            ],
        ),
        ("Standard_NC12s_v3", vec!["on-demand 0 $6.120/h ".into(), format!("spot 0 $1.224/h {spot}")]),
        ("Standard_NC4as_T4_v3", vec![]),
        ("Standard_B1s", vec![]),
    ];
    for (name, expected) in cases {
        assert_eq!(offerings(&catalog, name), expected, "{name}");
    }
    assert_eq!(catalog.types.len(), 9);

    let gpu = find(&catalog, "Standard_NC8as_T4_v3").unwrap();
    let room = &gpu.allocatable;
    assert_eq!([room.cpu, room.memory >> 20, room.pods, room.get("nvidia.com/gpu")], [7820, 50_693, 110, 1]);
    assert_eq!((gpu.devices[0].count, &*gpu.devices[0].device.capacity["memory"]), (1, "15360Mi"));
    assert_eq!(gpu.attach_limits["disk.csi.azure.com"], 16);
    assert_eq!(gpu.labels["kubernetes.azure.com/cluster"], NODE_GROUP);
    assert_eq!(
        ["accelerator", "os-sku"].map(|it| &gpu.labels[&*format!("kubernetes.azure.com/{it}")]),
        ["nvidia", "Ubuntu"]
    );
    let keys =
        ["topology.disk.csi.azure.com/zone", "karpenter.azure.com/placement-scope", "kubernetes.azure.com/priority"];
    assert_eq!(keys.map(|key| &gpu.offerings[0].labels[key]), ["", "regional", "regular"]);
    assert_eq!(keys.map(|key| &gpu.offerings[3].labels[key]), ["eastus-2", "zonal", "spot"]);
    assert_eq!(find(&catalog, "Standard_D2ps_v5").unwrap().labels[keys::ARCH], "arm64");
}

#[tokio::test]
async fn the_pod_limit_in_the_catalog_is_the_one_that_the_pool_gets() {
    let azure = Azure::start().await;
    for (claim, kubelet, expected) in [("a", None, 110), ("b", Some(json!({"maxPods": 40})), 40)] {
        let (provider, settings) = (azure.provider(), Settings { kubelet, ..Settings::default() });
        assert_eq!(provider.catalog(&settings).await.unwrap().types[0].allocatable.pods, expected);
        provider.launch(&LaunchRequest { settings, ..request(claim) }).await.unwrap();
        assert_eq!(azure.pool(claim).unwrap()["maxPods"], expected);
    }
}

#[tokio::test]
async fn without_prices_larger_sizes_are_still_dearer() {
    let azure = Azure::start().await;
    azure.adjust(|it| it.mishaps = vec![("GET", "/prices", Mishap::Refused(403))]);
    let catalog = azure.provider().catalog(&Settings::default()).await.unwrap();
    let sizes = ["Standard_D2s_v5", "Standard_D8s_v5", "Standard_NC6s_v3", "Standard_NC12s_v3"];
    let prices = sizes.map(|name| find(&catalog, name).unwrap().offerings[0].price);
    assert!(prices.is_sorted_by(|a, b| a < b), "{prices:?}");
}

#[tokio::test]
async fn whoever_may_read_neither_list_is_told_to_give_their_own() {
    let azure = Azure::start().await;
    azure.adjust(|it| it.mishaps = ["/skus", "/prices"].map(|path| ("GET", path, Mishap::Refused(403))).into());
    let outcome = azure.provider().catalog(&Settings::default()).await;
    assert!(matches!(outcome, Err(Error::Refused(why)) if why.contains("--aks-sizes")));

    let sizes = "- {name: Standard_NC6s_v3, cpus: 6, memoryGiB: 112, gpus: 1, price: 3}\n\
                 - {name: Standard_D2s_v5, cpus: 2, memoryGiB: 8, zones: [1, 3], price: 0.1, spotPrice: 0.02}";
    azure.adjust(|it| it.calls.clear());
    let provider = azure.provider_with(|config| config.sizes = Some(sizes.parse().unwrap()));
    let catalog = provider.catalog(&Settings::default()).await.unwrap();
    assert_eq!(offerings(&catalog, "Standard_NC6s_v3"), ["on-demand 0 $3.000/h "]);
    assert_eq!(offerings(&catalog, "Standard_D2s_v5").len(), 6);
    assert!(azure.calls("GET", "/skus").is_empty() && azure.calls("GET", "/prices").is_empty());
}

#[tokio::test]
async fn the_classes_that_kaito_has_named_are_served() {
    let provider = Azure::start().await.provider();
    let cases =
        [(Some("KaitoNodeClass"), true), (Some("AKSNodeClass"), true), (None, true), (Some("EC2NodeClass"), false)];
    for (kind, expected) in cases {
        assert_eq!(
            provider.serves(&ClassRef { kind: kind.map(Into::into), ..ClassRef::default() }),
            expected,
            "{kind:?}"
        );
    }
}

#[tokio::test]
async fn only_a_provisioner_is_kept_to_amd64_on_demand_and_only_where_it_is_silent() {
    let provider = Azure::start().await.provider();
    let cases = [
        (keys::PROVISIONER_NAME, None, [false, false]),
        (keys::PROVISIONER_NAME, Some(keys::ARCH), [true, false]),
        (keys::NODE_POOL, None, [true, true]),
    ];
    for (name_label, stated, expected) in cases {
        let mut pool = Pool { name_label: name_label.into(), ..Pool::default() };
        stated.into_iter().for_each(|key| pool.template.requirements.add(key, Requirement::exists()));
        provider.add_defaults(&mut pool);
        let allows = |(key, value)| pool.template.requirements.get(key).is_none_or(|it| it.admits(Some(value)));
        assert_eq!([(keys::ARCH, "arm64"), (keys::CAPACITY_TYPE, keys::SPOT)].map(allows), expected, "{pool:?}");
    }
}
