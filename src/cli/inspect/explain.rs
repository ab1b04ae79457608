//! `tenon explain`.

use std::io::{self, Write};

use anyhow::bail;

use super::replica::Replica;
use super::{Options, printable};
use crate::api::report::Explanation;

#[derive(clap::Args)]
pub struct Args {
    /// pod/NAME, pool/NAME, or node/NAME with the name of a node or a claim. A pod or a node may be gone
    #[arg(value_parser = subject, value_name = "KIND/NAME")]
    subject: Subject,

    /// The pod's namespace [default: that of the current context]
    #[arg(short, long, env = "TENON_NAMESPACE")]
    namespace: Option<String>,

    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Subject {
    Pod(String),
    Node(String),
    Pool(String),
}

/// Takes what `kubectl get -o name` prints.
fn subject(text: &str) -> anyhow::Result<Subject> {
    let (kind, name) = text.split_once('/').filter(|(_, name)| !name.is_empty()).unwrap_or_default();
    match kind.to_lowercase().trim_end_matches(".karpenter.sh").trim_end_matches('s') {
        _ if name.contains('/') => bail!("give the namespace with --namespace"),
        "pod" | "po" => Ok(Subject::Pod(name.into())),
        "node" | "no" | "nodeclaim" | "machine" => Ok(Subject::Node(name.into())),
        "pool" | "nodepool" | "provisioner" => Ok(Subject::Pool(name.into())),
        _ => bail!("must be pod/NAME, node/NAME or pool/NAME"),
    }
}

pub async fn run(Args { subject, namespace, options }: Args) -> anyhow::Result<()> {
    let replica = Replica::best(options.target.status_url.as_ref()).await?;
    let explanation = match &subject {
        Subject::Node(name) => replica.get(&["nodes", name]).await?,
        Subject::Pool(name) => replica.get(&["pools", name]).await?,
        Subject::Pod(name) => {
            let current = kube::Config::infer().await.map_or("default".into(), |config| config.default_namespace);
            replica.get(&["pods", &namespace.unwrap_or(current), name]).await?
        }
    };
    options.output.print(&explanation, write)
}

fn write(out: &mut dyn Write, Explanation { object, state, origin, reason, until }: &Explanation) -> io::Result<()> {
    writeln!(out, "{object}: {state}")?;
    let Some(origin) = origin else {
        return reason
            .lines()
            .try_for_each(|line| writeln!(out, "  {}", printable(line).replace("; pool ", "\n    pool ")));
    };
    let titles = if state == "Gone" { ["Why it came:", "Why it went:"] } else { ["Why it exists:", "Why it stays:"] };
    let mut lines = titles.into_iter().zip([origin, reason]).chain(until.as_ref().map(|until| ("Until:", until)));
    lines.try_for_each(|(title, text)| writeln!(out, "  {title:14} {}", printable(text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subject_is_named_as_kubectl_names_it() {
        assert_eq!(subject("Pods/web-0").unwrap(), Subject::Pod("web-0".into()));
        assert_eq!(subject("nodeclaim.karpenter.sh/a").unwrap(), Subject::Node("a".into()));
        for (text, cause) in
            [("web", "pod/NAME"), ("pod/", "pod/NAME"), ("job/a", "pod/NAME"), ("pod/a/b", "--namespace")]
        {
            assert!(subject(text).unwrap_err().to_string().contains(cause), "{text}");
        }
    }
}
