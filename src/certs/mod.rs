//! Certificates: made once as files, or kept up in a Secret, and swapped while the server runs.

mod authority;
mod identity;
mod keyring;
mod pinned;

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
use jiff::Timestamp;

use self::authority::Authority;
pub use self::authority::{Pair, Validity, check_hosts};
pub use self::identity::{Credentials, Current, Identity};
pub use self::keyring::Keyring;
pub use self::pinned::trusting_only;

/// PEM files, named as in Tenon's Secret.
#[derive(Clone, Debug)]
pub struct Files {
    pub ca: PathBuf,
    pub cert: PathBuf,
    pub key: PathBuf,
    pub client_cert: PathBuf,
    pub client_key: PathBuf,
}

/// Never replaces a file. The authority's key is not kept, so nothing else can be signed in its name.
pub fn create(folder: &Path, hosts: &[String], lifetime: Duration) -> anyhow::Result<Files> {
    let now = Timestamp::now();
    let validity = Validity::between(now, now + lifetime);
    let authority = Authority::new(validity)?;
    let (server, client) = (authority.for_server(hosts, validity)?, authority.for_scheduler(validity)?);

    let [ca, cert, key, client_cert, client_key] =
        ["ca.crt", "tls.crt", "tls.key", "client.crt", "client.key"].map(|name| folder.join(name));
    let contents = [
        (&ca, 0o644, authority.own.cert),
        (&cert, 0o644, server.cert),
        (&key, 0o600, server.key),
        (&client_cert, 0o644, client.cert),
        (&client_key, 0o600, client.key),
    ];
    if let Some((taken, ..)) = contents.iter().find(|(path, ..)| path.exists()) {
        bail!("{} exists already; remove it or choose another folder", taken.display());
    }
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    contents.iter().try_for_each(|(path, mode, text)| write_new(path, *mode, text))?;
    Ok(Files { ca, cert, key, client_cert, client_key })
}

fn write_new(path: &Path, mode: u32, text: &str) -> anyhow::Result<()> {
    let file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes()))
        .with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use rustls::client::WebPkiServerVerifier;
    use rustls::client::danger::ServerCertVerifier;
    use rustls::pki_types::UnixTime;

    use super::identity::{certificates, client_verifier, crypto, roots};
    use super::*;

    const DAY: Duration = Duration::from_hours(24);

    fn unix(time: Timestamp) -> UnixTime {
        UnixTime::since_unix_epoch(time.as_duration().unsigned_abs())
    }

    pub fn admits_server(authorities: &str, chain: &str, host: &str, time: Timestamp) -> bool {
        let verifier =
            WebPkiServerVerifier::builder_with_provider(roots(authorities).unwrap(), crypto()).build().unwrap();
        let chain = certificates(chain).unwrap();
        verifier.verify_server_cert(&chain[0], &chain[1..], &host.try_into().unwrap(), &[], unix(time)).is_ok()
    }

    pub fn admits_client(authorities: &str, chain: &str, time: Timestamp) -> bool {
        let chain = certificates(chain).unwrap();
        client_verifier(authorities).unwrap().verify_client_cert(&chain[0], &chain[1..], unix(time)).is_ok()
    }

    #[test]
    fn the_certificate_holds_for_its_hosts_and_its_lifetime_only() {
        let folder = tempfile::tempdir().unwrap();
        let files = create(&folder.path().join("new"), &["tenon.tenon.svc".into(), "::1".into()], DAY).unwrap();
        let [ca, cert, client] = [&files.ca, &files.cert, &files.client_cert].map(|it| fs::read_to_string(it).unwrap());
        let holds = |host, later: Duration| admits_server(&ca, &cert, host, Timestamp::now() + later);
        assert!(holds("tenon.tenon.svc", Duration::ZERO));
        assert!(holds("::1", DAY / 2));
        assert!(!holds("::1", DAY * 2));
        assert!(!holds("localhost", Duration::ZERO));
        assert!(admits_client(&ca, &client, Timestamp::now()));
        for key in [files.key, files.client_key] {
            assert_eq!(fs::metadata(key).unwrap().permissions().mode() & 0o077, 0);
        }
    }

    #[test]
    fn a_certificate_with_the_wrong_key_leaves_the_last_one_in_use() {
        let [one, other] = [(); 2].map(|()| Keyring::new(&["localhost".into()], Timestamp::now()).unwrap().server);
        let current = Current::default();
        assert!(current.set(Credentials { server: one.clone(), client_authorities: None }).unwrap());
        let in_use = current.get().unwrap();
        let torn = Credentials { server: Pair { cert: other.cert, key: one.key }, client_authorities: None };
        assert!(current.set(torn).unwrap_err().to_string().contains("KeyMismatch"));
        assert!(std::sync::Arc::ptr_eq(&in_use, &current.get().unwrap()));
    }

    #[test]
    fn nothing_is_written_beside_an_existing_file() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("ca.crt"), "in use").unwrap();
        let error = create(folder.path(), &["localhost".into()], DAY).unwrap_err();
        assert!(error.to_string().contains("ca.crt exists already"), "{error}");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn a_url_is_not_a_host() {
        let folder = tempfile::tempdir().unwrap();
        for host in ["https://tenon.example", "tenon.example:8443", ""] {
            let error = create(folder.path(), &[host.into()], DAY).unwrap_err();
            assert!(error.to_string().contains("is not a DNS name or an IP address"), "{error}");
        }
    }
}
