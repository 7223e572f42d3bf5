//! The client's machine runs short of descriptors or disk.

use std::{process::Command, time::Duration};

use infercanary_model::{
    Invalid,
    run::{self, Run},
};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

use crate::support::{
    process::{Process, free_address, wait_until},
    programs::{Desk, EXPORTER, Exporter, INFERCANARY, PATIENT, Ran, get, pattern, simulator, sum},
    serve::client,
};

fn shell(desk: &Desk, script: &str) -> Command {
    let mut command = desk.command("sh", "-c");
    command.arg(script);
    command
}

#[tokio::test]
async fn running_out_of_descriptors_is_the_clients_fault() {
    let server = simulator("sim-step-ms: 500");
    let desk = Desk::new(&format!("{PATIENT}{}", pattern(100, 200, "")));
    let script = format!(
        "ulimit -n 40; exec {INFERCANARY} run --target {} --config c.yaml --format json",
        server.url()
    );
    let run = Ran::of(shell(&desk, &script)).await.runs().remove(0);
    assert_eq!((run.invalid_reason, run.offered), (Some(Invalid::ClientResources), 100));
}

#[tokio::test]
async fn an_exporter_without_descriptors_blames_no_server_and_recovers() {
    let server = simulator("");
    let (port, keys) = (server.address().port(), "dedicated: true");
    let desk = Desk::new(&format!(
        "{PATIENT}{}targets:
  - {{name: address, url: 'http://127.0.0.1:{port}', {keys}}}
  - {{name: name, url: 'http://localhost:{port}', {keys}}}
  - {{name: keyed, url: 'http://127.0.0.1:{port}', http: {{api_key: {{file: key}}}}, {keys}}}",
        pattern(3, 50, "")
    ));
    desk.write("key", "k");
    let exporter = Exporter::start_with(desk, |command| command.arg("--config.file=c.yaml")).await;
    exporter.runs(3).await;
    // It could accept no new connection.
    let kept = client();
    let scrape = async || {
        kept.get(exporter.url("/metrics"))
            .timeout(Duration::from_secs(60))
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap()
    };
    scrape().await;
    // Lets the client put that connection back in its pool.
    tokio::time::sleep(Duration::from_millis(50)).await;
    let process = Some(Pid::from_child(&exporter.process.child));
    let none = Rlimit { current: Some(0), ..getrlimit(Resource::Nofile) };
    let plenty = prlimit(process, Resource::Nofile, none).unwrap();
    wait_until("runs are invalid", async || {
        let page = scrape().await;
        assert_eq!(sum(&page, "infercanary_target_up", &[]), Some(3.0), "{}", exporter.process.log());
        let invalid =
            |target| sum(&page, "infercanary_runs_total", &[target, "client_resources"]) >= Some(3.0);
        let said = exporter.process.log().contains("keyed: this process has run out");
        (invalid("\"address") && invalid("\"name") && said).then_some(()).ok_or(String::new())
    })
    .await;
    prlimit(process, Resource::Nofile, plenty).unwrap();
    exporter.until("last_run_valid", &[], |valid| valid == 3.0).await;
    assert_eq!(exporter.sum("errors_total", &[]).await, Some(0.0));
}

#[tokio::test]
async fn a_full_disk_costs_only_the_run_that_was_cut() {
    let (server, desk) = (simulator(""), Desk::new(&format!("{PATIENT}{}", pattern(4, 50, ""))));
    let arguments = format!("run --target {} --config c.yaml --out runs.jsonl --format json", server.url());
    desk.infercanary(&arguments).await.expect(0);
    // A size limit a little past the file's end stands in for a full disk.
    let blocks = desk.read("runs.jsonl").len() / 512 + 2;
    let script = format!("trap '' XFSZ; ulimit -f {blocks}; exec {INFERCANARY} {arguments}");
    let cut = Ran::of(shell(&desk, &script)).await.expect(2);
    assert!(
        cut.stderr.contains("cannot write runs.jsonl") && cut.json()["offered"] == 4,
        "it is still shown"
    );
    desk.infercanary("report runs.jsonl --out r.html").await.expect(0);

    assert!(desk.infercanary(&arguments).await.expect(0).stderr.contains("line 2 was cut short"));
    let lines = run::from_lines::<Run>(&desk.read("runs.jsonl")).unwrap();
    let seeds: Vec<_> = lines.runs.iter().map(|run| run.summary.seed).collect();
    assert_eq!((seeds, lines.torn), (vec![0, 1], vec![2]));
}

#[tokio::test]
async fn a_log_on_a_full_disk_changes_no_result() {
    let (server, address) = (simulator(""), free_address());
    let desk = Desk::new(&format!("{PATIENT}{}", pattern(4, 50, "")));
    let run = format!("run --target {} --config c.yaml --out runs.jsonl", server.url());
    for (arguments, code) in [
        (&*run, 0),
        (&format!("{run} --format json >/dev/full"), 2),
        ("run --config absent.yaml", 2),
        ("report runs.jsonl --out r.html", 0),
        ("gate --baseline runs.jsonl --candidate runs.jsonl@absent", 3),
    ] {
        Ran::of(shell(&desk, &format!("exec {INFERCANARY} {arguments} 2>/dev/full"))).await.expect(code);
    }
    assert_eq!(desk.read("runs.jsonl").lines().count(), 2);

    let flags = format!("--target {} --config.file c.yaml --web.listen-address {address}", server.url());
    let mut exporter = Process::start(&mut shell(&desk, &format!("exec {EXPORTER} {flags} 2>/dev/full")));
    let runs = format!("http://{address}/api/v1/runs");
    exporter.wait_for(&runs).await;
    wait_until("a run has ended", async || get(&runs).await.find("\"ok\":4").ok_or(String::new())).await;
}

#[test]
fn a_line_that_is_torn_anywhere_costs_only_itself() {
    let whole = include_str!("../../formats/1.jsonl").lines().next().unwrap().replacen(
        "\"target\":\"",
        "\"target\":\"é\\u0001",
        1,
    );
    for (cut, padding) in (1..whole.len()).zip(["", "\0\0"].iter().cycle()) {
        let torn = String::from_utf8_lossy(&whole.as_bytes()[..cut]);
        let lines = run::from_lines::<Run>(&format!("{torn}{padding}\n{whole}\n")).unwrap();
        assert_eq!((lines.runs.len(), lines.torn), (1, vec![1]), "{torn}");
    }
}
