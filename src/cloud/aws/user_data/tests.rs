use std::process::Command;

use serde_json::{Value, json};

use super::*;
use crate::model::Effect;

const AWKWARD: &str = "#!/bin/bash\necho '$(reboot)' \"${HOME}\" {{x}} \\\n--BOUNDARY--\n\n  indented\n";

fn class(family: Family, user_data: &str, kubelet: Value) -> Class {
    Class { family, user_data: user_data.into(), kubelet: kubelet.as_object().unwrap().clone(), ..Class::default() }
}

fn cluster() -> Cluster {
    Cluster {
        name: "prod".into(),
        endpoint: "https://api.example".into(),
        authority: "Q0E=".into(),
        service_range: Some("172.20.0.0/16".into()),
        dns_service: "172.20.0.10".parse().ok(),
        version: "1.34".into(),
    }
}

fn render_with(class: &Class, label: (&str, &str)) -> anyhow::Result<String> {
    let cluster = cluster();
    let labels = [label, ("node-role.kubernetes.io/worker", ""), ("node.kubernetes.io/lifecycle", "x")];
    let labels = labels.map(|(key, value)| (key.into(), value.into())).into();
    let taints =
        [Taint { value: "gpu".into(), ..Taint::new("for", Effect::NoSchedule) }, Taint::new("for", Effect::NoExecute)];
    render(&Node { cluster: &cluster, class, labels: &labels, taints: &taints, max_pods: 29 })
}

fn rendered(class: &Class) -> String {
    render_with(class, ("team", "no")).unwrap()
}

fn parts(class: &Class) -> Vec<(String, String)> {
    let text = rendered(class);
    let document = mailparse::parse_mail(text.as_bytes()).unwrap();
    document.subparts.iter().map(|part| (part.ctype.mimetype.clone(), part.get_body().unwrap())).collect()
}

#[test]
fn al2023_gets_a_node_config() {
    let class = Class { uses_local_disks: true, ..class(Family::Al2023, "", json!({"cpuCFSQuota": false})) };
    let [(content_type, body)] = parts(&class).try_into().unwrap();
    let config: Value = serde_saphyr::from_str(&body).unwrap();
    assert_eq!((content_type.as_str(), &config["kind"]), (mime::NODE_CONFIG, &json!("NodeConfig")));
    let taints = json!([{"key": "for", "value": "gpu", "effect": "NoSchedule"}, {"key": "for", "effect": "NoExecute"}]);
    let expected = json!({
        "cluster": {"name": "prod", "apiServerEndpoint": "https://api.example", "certificateAuthority": "Q0E=", "cidr": "172.20.0.0/16"},
        "instance": {"localStorage": {"strategy": "RAID0"}},
        "kubelet": {
            "config": {"cpuCFSQuota": false, "maxPods": 29, "registerWithTaints": taints},
            "flags": ["--node-labels=node.kubernetes.io/lifecycle=x,team=no"],
        },
    });
    assert_eq!(config["spec"], expected);
}

#[test]
fn the_users_text_comes_first_and_unchanged() {
    let node_config = "# mine\napiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n";
    let cases = [
        (AWKWARD, mime::SHELL),
        ("#!/bin/sh\necho 'größe ✓'\n", mime::SHELL),
        ("#cloud-config\nruncmd: [date]\n", "text/cloud-config"),
        (node_config, mime::NODE_CONFIG),
    ];
    for (text, content_type) in cases {
        let parts = parts(&class(Family::Al2023, text, json!({})));
        assert_eq!(parts[..parts.len() - 1], [(content_type.to_owned(), text.to_owned())]);
    }
}

#[test]
fn the_users_parts_are_kept_apart() {
    let text = format!(
        "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"//\"\n\n\
         --//\nContent-Type: text/x-shellscript; charset=\"us-ascii\"\n\n{AWKWARD}\n\
         --//\nContent-Type: text/cloud-config\nContent-Transfer-Encoding: base64\n\nYTogYg==\n--//--\n"
    );
    let parts = parts(&class(Family::Al2023, &text, json!({})));
    assert_eq!(parts[..2], [(mime::SHELL.into(), AWKWARD.into()), ("text/cloud-config".into(), "a: b".into())]);
    assert_eq!(parts[2..].iter().map(|part| &part.0).collect_vec(), [mime::NODE_CONFIG]);
}

#[test]
fn a_shell_hands_the_bootstrap_script_its_arguments_as_text() {
    let kubelet =
        json!({"clusterDNS": ["$(date)"], "evictionHard": {"memory.available": "5%", "nodefs.available": "1Gi"}});
    let (_, script) = parts(&class(Family::Al2, AWKWARD, kubelet)).remove(1);
    let script = script.replace("/etc/eks/bootstrap.sh", "printf '%s\\n'");
    let printed = String::from_utf8(Command::new("sh").args(["-c", &script]).output().unwrap().stdout).unwrap();
    let flags = "--node-labels=node.kubernetes.io/lifecycle=x,team=no --register-with-taints=for=gpu:NoSchedule,for:NoExecute \
                 --max-pods=29 --eviction-hard=memory.available<5%,nodefs.available<1Gi";
    let expected = format!(
        "prod|--apiserver-endpoint|https://api.example|--b64-cluster-ca|Q0E=|--dns-cluster-ip|$(date)|--use-max-pods|false|\
         --kubelet-extra-args|{flags}"
    );
    assert_eq!(printed.lines().join("|"), expected);
}

#[test]
fn bottlerocket_keeps_the_users_settings_under_ours() {
    let text = r#"
        settings.motd = "say \"hi\"\n[settings.kubernetes]"
        [settings.kubernetes]
        cluster-name = "other"
        cluster-dns-ip = "169.254.20.10"
        node-labels = { mine = "kept", team = "theirs" }
        node-taints = { unplanned = [":NoSchedule"] }
    "#;
    let kubelet = json!({"kubeReserved": {"cpu": "1"}, "imageGCHighThresholdPercent": 80});
    let merged =
        |text| json!(rendered(&class(Family::Bottlerocket, text, kubelet.clone())).parse::<toml::Table>().unwrap());
    let kubernetes = json!({
        "cluster-name": "prod",
        "api-server": "https://api.example",
        "cluster-certificate": "Q0E=",
        "cluster-dns-ip": "169.254.20.10",
        "max-pods": 29,
        "kube-reserved": {"cpu": "1"},
        "image-gc-high-threshold-percent": "80",
        "node-labels": {"mine": "kept", "team": "no", "node.kubernetes.io/lifecycle": "x"},
        "node-taints": {"for": ["gpu:NoSchedule", ":NoExecute"]},
    });
    assert_eq!(
        merged(text),
        json!({"settings": {"motd": "say \"hi\"\n[settings.kubernetes]", "kubernetes": kubernetes}})
    );
    assert_eq!(merged("")["settings"]["kubernetes"]["cluster-dns-ip"], "172.20.0.10");
}

#[test]
fn a_custom_image_gets_the_users_text_alone() {
    assert_eq!(rendered(&class(Family::Custom, AWKWARD, json!({"maxPods": 5}))), AWKWARD);
}

#[test]
fn a_mistake_is_named_without_quoting_the_users_text() {
    let lost_parts = "Content-Type: multipart/mixed; boundary=a\n\n--b\nsecret\n--b--\n";
    let cases = [
        (class(Family::Bottlerocket, "a = 1\ntoken = secret", json!({})), "team", "line 2 is not TOML"),
        (class(Family::Al2023, lost_parts, json!({})), "team", "no MIME part starts"),
        (class(Family::Al2023, &"secret".repeat(2700), json!({})), "team", "EC2 takes 16384"),
        (class(Family::Al2023, "", json!({})), "a --root-dir=/", "cannot be part of a label"),
        (class(Family::Al2, "", json!({"clusterDNS": ["'; reboot"]})), "team", "cannot be passed to bootstrap.sh"),
    ];
    for (class, label, cause) in cases {
        let error = format!("{:#}", render_with(&class, (label, "x")).unwrap_err());
        assert!(error.contains(cause) && !error.contains("secret"), "{error}");
    }
}

#[test]
fn a_setting_that_the_family_lacks_is_reported() {
    let cases = [
        (Family::Al2023, "containerd", vec![]),
        (Family::Al2, "dockerd", vec!["kubelet.containerRuntime"]),
        (Family::Bottlerocket, "containerd", vec!["kubelet.podsPerCore"]),
        (Family::Custom, "containerd", vec![]),
    ];
    for (family, runtime, expected) in cases {
        let mut class = class(family, "", json!({"containerRuntime": runtime, "podsPerCore": 2, "cpuCFSQuota": true}));
        drop_unsupported(&mut class);
        assert_eq!(class.unsupported, expected);
        assert_eq!(class.kubelet.contains_key("podsPerCore"), family != Family::Bottlerocket);
        assert!(!class.kubelet.contains_key("containerRuntime"));
    }
}

#[test]
fn every_family_is_told_of_a_dns_service_at_an_unusual_address() {
    let cluster = Cluster { dns_service: "172.20.7.7".parse().ok(), ..cluster() };
    for family in [Family::Al2, Family::Al2023, Family::Bottlerocket] {
        let class = class(family, "", json!({}));
        let text = render(&Node { cluster: &cluster, class: &class, labels: &Labels::new(), taints: &[], max_pods: 1 });
        assert!(text.unwrap().contains("172.20.7.7"), "{family:?}");
    }
}
