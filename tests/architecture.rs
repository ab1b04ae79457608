//! The two rules of `docs/architecture.md` that the compiler cannot check within one crate.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::path::Path;

use itertools::Itertools;
use walkdir::WalkDir;

/// A module may import only those before it.
const ORDER: [&str; 18] = [
    "certs", "model", "rules", "plan", "reserve", "steer", "api", "cloud", "store", "decide", "cluster", "report",
    "state", "watch", "control", "server", "sim", "cli",
];
const PURE: [&str; 9] = ["model", "rules", "plan", "reserve", "steer", "store", "decide", "cluster", "report"];
/// What reads a clock, does I/O, or draws random numbers that no seed governs.
const IMPURE: [&str; 11] = [
    "::now(",
    ".elapsed(",
    "tokio::",
    "tracing::",
    "std::fs",
    "std::env",
    "std::net",
    "kube::Api",
    "Client",
    "Rng::new(",
    "async ",
];

/// Each source file's module, path, and code without comments and unit tests.
fn sources() -> impl Iterator<Item = (String, String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    WalkDir::new(&root).into_iter().filter_map(move |entry| {
        let file = entry.unwrap().into_path();
        let path = file.strip_prefix(&root).unwrap().to_str()?.strip_suffix(".rs")?.to_owned();
        let text = std::fs::read_to_string(&file).unwrap();
        let code =
            text.split("#[cfg(test)]\nmod tests {").next()?.lines().filter(|line| !line.trim_start().starts_with("//"));
        let module = path.split('/').next()?.to_owned();
        (!["lib", "main"].contains(&&*module) && !path.contains("tests"))
            .then(|| (module, path, code.collect_vec().join("\n")))
    })
}

#[test]
fn imports_point_one_way() {
    let rank =
        |module: &str| ORDER.iter().position(|it| *it == module).unwrap_or_else(|| panic!("{module} has no place"));
    for (module, path, code) in sources() {
        for rest in code.split("crate::").skip(1) {
            let names = rest.strip_prefix('{').map_or(rest, |group| group.split('}').next().unwrap());
            let count = if rest.starts_with('{') { usize::MAX } else { 1 };
            for name in
                names.split(',').take(count).filter_map(|it| it.trim().split(|c: char| !c.is_alphabetic()).next())
            {
                assert!(rank(name) <= rank(&module), "{path} imports {name}");
            }
        }
    }
}

#[test]
fn what_decides_does_no_io_and_reads_no_clock() {
    let pure = sources().filter(|(module, ..)| PURE.contains(&module.as_str())).collect_vec();
    assert_eq!(pure.iter().map(|(module, ..)| module).unique().count(), PURE.len());
    for ((_, path, code), word) in pure.iter().cartesian_product(IMPURE) {
        assert!(!code.contains(word), "{path} uses {word}");
    }
}
