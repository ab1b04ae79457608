//! The HTTP client with which a provider reaches its cloud.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use reqwest::{Certificate, Client, Url, redirect};
use serde::de::DeserializeOwned;

use super::Error;
use crate::api::bounded::{self, Failure};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// For one answer, which can take many times the memory of its text.
const DECODED_MIB: usize = 128;

/// `ca_file` holds the authorities to trust in place of the system's. Follows no redirect, as calls carry secrets.
pub fn client(base: &Url, ca_file: Option<&Path>, call_timeout: Duration) -> anyhow::Result<Client> {
    let mut client = Client::builder()
        .user_agent(concat!("tenon/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(call_timeout)
        .redirect(redirect::Policy::none());
    if let Some(path) = ca_file {
        ensure!(base.scheme() == "https", "the provider has a CA file, but its URL is not https");
        let authorities = read_authorities(path).with_context(|| format!("the CA file {}", path.display()))?;
        client = client.tls_certs_only(authorities);
    } else if base.scheme() == "http" {
        // Spares an image without system certificates the failure to load them.
        client = client.tls_certs_only([]);
    }
    if is_loopback(base) {
        client = client.no_proxy();
    }
    Ok(client.build()?)
}

/// An answer that cannot be read leaves open what the call did, as no answer does.
pub fn json<T: DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    let text = str::from_utf8(body).map_err(|error| Failure::Malformed(error.to_string()));
    text.and_then(|text| bounded::from_str(text, DECODED_MIB)).map_err(|failure| match failure {
        Failure::TooLarge(limit) => Error::Unavailable(format!("its answer is {limit}")),
        Failure::Malformed(cause) => Error::Unavailable(format!("its answer is malformed: {cause}")),
    })
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

fn read_authorities(path: &Path) -> anyhow::Result<Vec<Certificate>> {
    let authorities = Certificate::from_pem_bundle(&std::fs::read(path)?)?;
    ensure!(!authorities.is_empty(), "it holds no PEM certificate");
    Ok(authorities)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Labels;

    #[test]
    fn a_short_answer_that_decodes_to_too_much_is_refused() {
        let body = format!("[{}{{}}]", r#"{"a":""},"#.repeat(300_000));
        let error = json::<Vec<Labels>>(body.as_bytes()).map(drop).unwrap_err().to_string();
        assert!(error.contains("over the limit of 128 MiB once decoded"), "{error}");
    }
}
