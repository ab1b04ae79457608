//! `tenon convert`.

use std::path::PathBuf;

use anyhow::ensure;
use itertools::Itertools;

use super::output::print;
use super::values::two_names;
use crate::api::{convert, decode, files, pool};
use crate::model::Generation;

#[derive(clap::Args)]
pub struct Args {
    /// Files or folders with Provisioners, or - for standard input
    #[arg(short = 'f', long = "filename", env = "TENON_FILENAME", required = true, num_args = 1.., value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// The kind of node class to refer to [default: that of providerRef, or else karpenter.k8s.aws/EC2NodeClass]
    #[arg(long, env = "TENON_NODE_CLASS", value_parser = two_names, value_name = "GROUP/KIND")]
    node_class: Option<(String, String)>,
}

/// Prints nothing unless every Provisioner converts.
pub fn run(args: Args) -> anyhow::Result<()> {
    let class = args.node_class.as_ref().map(|(group, kind)| (group.as_str(), kind.as_str()));
    let mut node_pools = Vec::new();
    for path in &args.paths {
        files::for_each_object(path, |object| {
            let [api_version, kind] = ["apiVersion", "kind"].map(|field| object.value[field].as_str().unwrap_or("?"));
            if pool::generation_of(api_version, kind) != Some(Generation::V1Alpha5) {
                let name = object.value["metadata"]["name"].as_str().unwrap_or("?");
                eprintln!("warning: left out {api_version} {kind} {name}, which is not a v1alpha5 Provisioner");
                return Ok(());
            }
            let converted = decode(&object.value).and_then(|provisioner| convert::to_node_pool(&provisioner, class));
            let converted = converted.map_err(|error| object.locate(&error))?;
            converted.warnings.iter().for_each(|warning| eprintln!("warning: {}", object.locate(warning)));
            // As text, a NodePool takes a twentieth of the memory.
            node_pools.push(serde_saphyr::to_string(&converted.node_pool)?);
            Ok(())
        })?;
    }
    ensure!(!node_pools.is_empty(), "the input holds no Provisioner");
    print(|out| write!(out, "{}", node_pools.iter().format("---\n")))
}
