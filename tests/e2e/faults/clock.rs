//! The wall clock jumps. libfaketime moves it for one process, and leaves the steady clock alone.

use std::{fs, process::Command, sync::Arc, time::SystemTime};

use infercanary_model::Invalid;
use tokio::sync::Semaphore;

use crate::support::{
    mock::{self, Mock, Request},
    process::{installed, wait_for},
    programs::{Desk, Exporter, INFERCANARY, PATIENT, Ran, pattern},
};

fn on_desk_clock(command: &mut Command) -> &mut Command {
    command.env("LD_PRELOAD", installed("share/libfaketime.so")).envs([
        ("FAKETIME_TIMESTAMP_FILE", "clock"),
        ("FAKETIME_NO_CACHE", "1"),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
    ])
}

fn set_clock(desk: &Desk, days_ahead: f64) {
    desk.write("next", &format!("{days_ahead:+}d\n"));
    fs::rename(desk.path("next"), desk.path("clock")).unwrap();
}

#[tokio::test]
async fn a_jump_either_way_costs_one_run_and_moves_no_latency_schedule_or_budget() {
    let replies = Arc::new(Semaphore::new(0));
    let allowed = replies.clone();
    let mock = Mock::start(move |request, socket| {
        let allowed = allowed.clone();
        Box::pin(async move {
            allowed.acquire_many(request.is_traffic().into()).await.unwrap().forget();
            mock::write(request.served(), socket).await
        })
    })
    .await;
    let spent = Mock::answering(Request::served).await;
    let desk = Desk::new(&format!(
        "{PATIENT}targets: [{{name: t, url: '{}', dedicated: true}}, {{name: u, url: '{}', interval: 0s, token_budget: 50}}]\n{}",
        mock.url,
        spent.url,
        pattern(1, 10, "")
    ));
    set_clock(&desk, 0.0);
    let exporter =
        Exporter::start_with(desk, |command| on_desk_clock(command.arg("--config.file=c.yaml"))).await;
    exporter.until("target_activity", &["over_budget"], |waiting| waiting == 1.0).await;
    let jump = Some(Invalid::ClockJump);
    for (sequence, (days_ahead, invalid)) in (1..).zip([(3.0, jump), (3.0, None), (-3.0, jump), (-3.0, None)])
    {
        wait_for("a run is under way", || mock.traffic().len() == sequence).await;
        set_clock(&exporter.desk, days_ahead);
        replies.add_permits(1);
        exporter.until("last_run_sequence", &[r#"target="t""#], |found| found == sequence as f64).await;
        let run = exporter.runs(2).await.remove(0);
        let ahead = (run.ended - SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()) / 86_400.0;
        assert_eq!((run.invalid_reason, run.outcomes.ok, ahead.round()), (invalid, 1, days_ahead));
    }
    assert!(exporter.sum("e2e_seconds_sum", &[]).await.unwrap() < 600.0);
    assert_eq!(spent.traffic().len(), 1);
}

#[tokio::test]
async fn a_revision_from_a_clock_that_was_ahead_cannot_pass_for_a_later_one() {
    let mock = Mock::answering(Request::served).await;
    let desk = Desk::new(&format!("{PATIENT}{}", pattern(3, 10, "")));
    for (days_ahead, revision, out) in [(0.0, "main", "a"), (3.0, "earlier", "b"), (0.0, "later", "b")] {
        set_clock(&desk, days_ahead);
        let arguments =
            format!("run --target {} --config c.yaml --rounds 3 --revision {revision} --out {out}", mock.url);
        let mut command = desk.command(INFERCANARY, &arguments);
        on_desk_clock(&mut command);
        Ran::of(command).await.expect(0);
    }
    for (candidate, is_barred) in [("b", true), ("b@later", false)] {
        let verdict = desk
            .infercanary(&format!("gate --baseline a --candidate {candidate} --format json"))
            .await
            .json();
        let findings = verdict["findings"].as_array().unwrap();
        let barred =
            findings.iter().any(|found| found["kind"] == "clock_jump" && found["effect"] == "bars_pass");
        assert_eq!(barred, is_barred, "{findings:?}");
    }
}
