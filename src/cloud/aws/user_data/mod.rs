//! What makes an instance join the cluster, merged with the user's own data.
//!
//! User data may hold secrets, so no error quotes it.

mod al2;
mod bottlerocket;
mod mime;
mod nodeadm;
#[cfg(test)]
mod tests;

use std::net::IpAddr;

use anyhow::ensure;
use itertools::Itertools;

use crate::api::ec2::{Class, Family};
use crate::cloud::kubelet::may_set_label;
use crate::model::{Labels, Taint};

/// EC2's limit, before base64.
const MOST_BYTES: usize = 16 * 1024;

#[derive(Clone, Debug, Default)]
pub struct Cluster {
    pub name: String,
    pub endpoint: String,
    /// PEM, in base64.
    pub authority: String,
    pub service_range: Option<String>,
    /// The address of the Service `kube-dns`, if there is one.
    pub dns_service: Option<IpAddr>,
    /// Such as `1.34`.
    pub version: String,
}

pub struct Node<'a> {
    pub cluster: &'a Cluster,
    pub class: &'a Class,
    pub labels: &'a Labels,
    pub taints: &'a [Taint],
    /// Always stated, so that the node agrees with the catalog even if its image does not know the instance type.
    pub max_pods: i64,
}

pub fn render(node: &Node<'_>) -> anyhow::Result<String> {
    node.check_words()?;
    let text = match node.class.family {
        Family::Al2 => mime::merge(&node.class.user_data, mime::SHELL, &al2::script(node)?)?,
        Family::Al2023 => mime::merge(&node.class.user_data, mime::NODE_CONFIG, &nodeadm::config(node)?)?,
        Family::Bottlerocket => bottlerocket::settings(node)?,
        Family::Custom => node.class.user_data.clone(),
    };
    ensure!(text.len() <= MOST_BYTES, "it comes to {} bytes in all, and EC2 takes {MOST_BYTES}", text.len());
    Ok(text)
}

/// Takes out the kubelet settings that the family cannot pass on, and lists them as unsupported.
pub fn drop_unsupported(class: &mut Class) {
    let Class { kubelet, unsupported, family, .. } = class;
    kubelet.retain(|key, value| {
        let is_supported = match key.as_str() {
            "containerRuntime" => *value == "containerd",
            "podsPerCore" => *family != Family::Bottlerocket,
            // In the Custom family they say what the user's own data sets, as they do to Karpenter.
            _ => true,
        };
        if !is_supported {
            unsupported.push(format!("kubelet.{key}"));
        }
        // Every image has containerd, and nothing to choose it with.
        is_supported && key != "containerRuntime"
    });
}

impl Cluster {
    pub fn is_ipv6(&self) -> bool {
        self.service_range.as_ref().is_some_and(|range| range.contains(':'))
    }

    fn dns_address(&self) -> Option<IpAddr> {
        self.dns_service.or_else(|| self.usual_dns_address())
    }

    /// By convention the tenth address of the service range.
    fn usual_dns_address(&self) -> Option<IpAddr> {
        Some(match self.service_range.as_ref()?.split('/').next()?.parse().ok()? {
            IpAddr::V4(first) => IpAddr::V4(first.to_bits().checked_add(10)?.into()),
            IpAddr::V6(first) => IpAddr::V6(first.to_bits().checked_add(10)?.into()),
        })
    }
}

impl Node<'_> {
    /// Registration adds the others.
    fn own_labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.labels.iter().map(|(key, value)| (key.as_str(), value.as_str())).filter(|(key, _)| may_set_label(key))
    }

    fn labels_flag(&self) -> String {
        format!("--node-labels={}", self.own_labels().map(|(key, value)| format!("{key}={value}")).join(","))
    }

    /// These end up on the kubelet's command line, where no quoting survives.
    fn check_words(&self) -> anyhow::Result<()> {
        let taints = self.taints.iter().map(|taint| (taint.key.as_str(), taint.value.as_str()));
        for word in self.own_labels().chain(taints).flat_map(<[&str; 2]>::from) {
            let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
            ensure!(is_plain, "{word:?} cannot be part of a label or a taint");
        }
        Ok(())
    }
}
