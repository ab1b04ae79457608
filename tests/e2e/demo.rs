//! `tenon demo`, as a newcomer runs it.

use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use itertools::Itertools;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use crate::support::cluster_slot;

fn demo(temporary: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tenon"));
    command.arg("demo").env("TMPDIR", temporary).kill_on_drop(true);
    command
}

/// The demo's processes, known by its own temporary folder in their command lines.
fn processes_in(temporary: &Path) -> Vec<String> {
    let commands = fs::read_dir("/proc").unwrap().filter_map(|entry| fs::read(entry.ok()?.path().join("cmdline")).ok());
    let commands = commands.map(|bytes| String::from_utf8_lossy(&bytes).replace('\0', " "));
    commands.filter(|command| command.contains(temporary.to_str().unwrap())).collect()
}

#[tokio::test]
async fn it_shows_nodes_come_and_go_and_leaves_nothing_behind() {
    let _slot = cluster_slot().await;
    let temporary = tempfile::tempdir().unwrap();
    let output = demo(temporary.path()).output().await.unwrap();
    let story = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{story}\n{}", String::from_utf8_lossy(&output.stderr));

    let totals = story.lines().filter_map(|line| line.trim().split_once(" pods run for ")).collect_vec();
    assert_eq!(totals.iter().map(|(pods, _)| *pods).collect_vec(), ["14", "72", "12"], "{story}");
    let figure = |after: &str| {
        let words = story.split_once(after).expect(&story).1;
        words.split(|c: char| !c.is_ascii_digit() && c != '.').next().unwrap().parse::<f64>().unwrap()
    };
    assert!(figure(" 12 pods run for $") < figure("empty nodes would leave $"), "{story}");
    assert!(figure("At least ") >= 9.0 && figure("consolidating ") >= 1.0 && figure(" took $") > 0.0, "{story}");
    assert!(["launched", "joined", "is empty", "removed"].iter().all(|word| story.contains(word)), "{story}");
    assert_eq!(processes_in(temporary.path()), [""; 0]);
    assert_eq!(fs::read_dir(&temporary).unwrap().count(), 0);
}

#[tokio::test]
async fn a_kept_cluster_answers_the_printed_commands_and_ends_even_with_sigkill() {
    let _slot = cluster_slot().await;
    let temporary = tempfile::Builder::new().prefix("it's here").tempdir().unwrap();
    let mut demo = demo(temporary.path()).arg("--keep").stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(demo.stdout.take().unwrap()).lines();
    while !lines.next_line().await.unwrap().expect("the demo stays up").contains("In another terminal") {}
    let mut script = String::new();
    while let Some(line) = lines.next_line().await.unwrap().filter(|line| !line.contains("tail -f")) {
        script += &format!("{line}\n");
    }

    let output = Command::new("sh").args(["-ec", &script]).env("HOME", temporary.path()).output().await.unwrap();
    let answers = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
    for expected in [
        "web scaled",
        "nodeclaim.karpenter.sh/default-",
        "Deployment/web",
        "Launching",
        "# TYPE tenon_",
        "an hour",
        "default-scheduler called it",
        r#""NodeNames":["i-"#,
    ] {
        assert!(answers.contains(expected), "{expected} is not in:\n{answers}");
    }

    assert!(processes_in(temporary.path()).iter().any(|command| command.contains("kube-apiserver")));
    demo.kill().await.unwrap();
    let ended = async {
        while !processes_in(temporary.path()).is_empty() {
            sleep(Duration::from_millis(50)).await;
        }
    };
    assert!(timeout(Duration::from_secs(30), ended).await.is_ok(), "{:#?}", processes_in(temporary.path()));
}
