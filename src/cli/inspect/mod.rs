//! `tenon status`, `explain`, `history`, `cost` and `doctor`, which ask a running Tenon.

pub mod cost;
pub mod doctor;
pub mod explain;
pub mod history;
mod replica;
mod sheet;
pub mod status;

use reqwest::Url;

use super::output::Format;

#[derive(clap::Args)]
struct Target {
    /// The status port of a Tenon that runs outside the cluster, such as http://127.0.0.1:8080
    #[arg(long, env = "TENON_STATUS_URL", value_name = "URL", value_parser = replica::status_url)]
    status_url: Option<Url>,
}

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    target: Target,

    /// How to print the answer
    #[arg(short, long, env = "TENON_OUTPUT", default_value = "table")]
    output: Format,
}

/// Some of the words are the provider's or a pod author's, and must not drive the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
