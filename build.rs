//! Tells the program which commit it is built from.

use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-env-changed=TENON_COMMIT");
    let commit = std::env::var("TENON_COMMIT").ok().filter(|commit| !commit.is_empty());
    let commit = commit.or_else(of_package).or_else(of_checkout).unwrap_or_else(|| "unknown".to_owned());
    println!("cargo::rustc-env=TENON_COMMIT={commit:.12}");
}

/// `cargo package` leaves the commit in this file.
fn of_package() -> Option<String> {
    let text = std::fs::read_to_string(".cargo_vcs_info.json").ok()?;
    println!("cargo::rerun-if-changed=.cargo_vcs_info.json");
    Some(text.split_once("\"sha1\"")?.1.split('"').nth(1)?.to_owned())
}

/// A debug build is not made again for every commit, so only a release build can name the right one.
fn of_checkout() -> Option<String> {
    let git = |arguments: &[&str]| {
        let output = Command::new("git").args(arguments).output().ok().filter(|output| output.status.success())?;
        Some(String::from_utf8(output.stdout).ok()?.trim().to_owned())
    };
    if !Path::new(".git").exists() || std::env::var("PROFILE").ok()? != "release" {
        return None;
    }
    println!("cargo::rerun-if-changed={}", git(&["rev-parse", "--git-path", "logs/HEAD"])?);
    git(&["rev-parse", "HEAD"])
}
