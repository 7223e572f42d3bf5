//! Which runs count, and what is known about them.

use infercanary_judge::{Decision, Kind, Missing};
use infercanary_model::{Figures, Identity, Metric, Percentile, Summary};
use infercanary_report::{
    findings::{self, message},
    verdict as render,
};

use crate::lab::{BURST, DAY, Lab, STEADY, change_latencies, measure};

#[test]
fn no_runs_and_too_few_pairs_ask_for_more() {
    for rounds in 0..3 {
        let verdict = Lab::of(&[STEADY], ["", ""], rounds).expect_barred(Kind::TooFewPairs);
        assert_eq!((verdict.pairs, verdict.more_pairs_could_help()), (rounds as usize, true));
    }
}

#[test]
fn a_side_that_lacks_runs_can_show_a_regression_but_no_pass() {
    let lacking =
        |profile| Lab { missing: Some(Missing::InSource("It broke off".into())), ..Lab::new(profile) };
    assert_eq!(message(&lacking("").expect_barred(Kind::MissingRuns).findings[0]), "It broke off.");
    lacking("sim-slowdown: 2").expect_worse();
}

#[test]
fn order_and_duplicates_change_nothing() {
    let mut lab = Lab::of(&[STEADY, BURST], ["", "sim-slowdown: 1.1"], 4);
    let verdict = lab.judge();
    for runs in [&mut lab.baseline, &mut lab.candidate] {
        runs.extend(runs.clone());
        runs.reverse();
        runs.rotate_left(3);
    }
    lab.history = lab.baseline.clone();
    assert_eq!(lab.judge(), verdict);

    let mut twice = Lab::of(&[STEADY], ["", ""], 2);
    twice.candidate.extend(twice.candidate.clone());
    twice.baseline.extend(twice.baseline.clone());
    twice.expect_barred(Kind::TooFewPairs);
}

#[test]
fn runs_of_an_older_commit_never_count_for_a_newer_one() {
    let mut lab = Lab::of(&[STEADY], ["", ""], 5);
    lab.candidate.extend(measure(&lab.config, "", "newer", 10_000.0, 1));
    lab.expect_barred(Kind::ClockJump);
    lab.now += 10_000.0;
    assert_eq!(lab.expect_barred(Kind::TooFewPairs).candidate.revision, "newer");
    lab.revision = Some("pull");
    lab.expect(Decision::Pass);
    lab.revision = Some("newest");
    assert!(
        message(&lab.expect_barred(Kind::TooFewPairs).findings[0]).contains("no runs of revision newest")
    );
}

#[test]
fn an_older_baseline_revision_is_no_partner() {
    let mut lab = Lab::new("sim-slowdown: 2");
    lab.baseline.extend(measure(&lab.config, "sim-slowdown: 2", "older", -20_000.0, 10));
    assert_eq!(lab.expect(Decision::Regression).baseline.runs.len(), 3);
}

#[test]
fn a_new_revision_on_the_baselines_process_never_passes() {
    let mut lab = Lab::new("");
    let process = lab.baseline[0].identity.deployment.clone();
    lab.candidate.iter_mut().for_each(|run| run.identity.deployment.clone_from(&process));
    assert!(!lab.expect_barred(Kind::UnchangedProcess).more_pairs_could_help());

    lab.candidate.iter_mut().for_each(|run| run.identity.revision = "main".into());
    assert_eq!(findings::notes(&lab.expect(Decision::Pass).notes)[0], "Both sides are one server process.");
}

#[test]
fn a_new_revision_on_the_previous_commits_process_never_passes() {
    let mut lab = Lab::of(&[STEADY], ["", ""], 8);
    lab.candidate[0].identity.revision = "previous".into();
    lab.expect_barred(Kind::UnchangedProcess);
    // The rollout arrives late. Only what follows it counts.
    lab.candidate[5..].iter_mut().for_each(|run| run.identity.deployment = "restarted".into());
    assert_eq!(lab.expect(Decision::Pass).pairs, 3);
}

#[test]
fn the_same_runs_on_both_sides_never_pass() {
    let mut lab = Lab::of(&[STEADY], ["", ""], 4);
    lab.candidate = lab.baseline.clone();
    lab.expect_barred(Kind::SameRuns);
    // A run of its own does not make up for those that it shares.
    lab.baseline.pop();
    assert!(!lab.expect_barred(Kind::SameRuns).more_pairs_could_help());
}

#[test]
fn a_stored_baseline_that_is_too_old_is_refused() {
    let mut lab = Lab::new("sim-slowdown: 2");
    lab.baseline.iter_mut().for_each(|run| run.ended -= 8.0 * DAY);
    let verdict = lab.expect_barred(Kind::TooOld);
    assert!(verdict.measures.is_empty() && !verdict.more_pairs_could_help());
    assert!(lab.next_seeds().is_empty());
    lab.clone().with("gate: {max_age: 9d}").expect_worse();
    lab.candidate.clear();
    assert!(!lab.expect_barred(Kind::TooOld).more_pairs_could_help(), "nothing need be measured to say so");
}

#[test]
fn the_candidates_old_runs_expire() {
    let mut lab = Lab::of(&[STEADY], ["", ""], 4);
    lab.candidate[0].ended -= 8.0 * DAY;
    assert_eq!(lab.expect(Decision::Pass).pairs, 3);
    lab.candidate[1..].iter_mut().for_each(|run| run.ended -= 8.0 * DAY);
    assert!(lab.expect_barred(Kind::TooOld).more_pairs_could_help(), "it can be measured again");
}

#[test]
fn a_baseline_from_another_gpu_is_refused_but_an_unknown_gpu_is_not() {
    let on = |gpu: &str| {
        let mut lab = Lab::new("sim-slowdown: 2");
        lab.baseline.iter_mut().for_each(|run| run.identity.gpu = gpu.into());
        lab
    };
    let verdict = on("2 x H100").expect_barred(Kind::OtherGpu);
    assert!(verdict.measures.is_empty() && message(&verdict.findings[0]).contains("2 x H100"));
    on("").expect_worse();
}

#[test]
fn a_file_of_two_targets_is_not_one_side() {
    let mut lab = Lab::of(&[STEADY], ["", ""], 4);
    lab.baseline[1].target = "other".into();
    lab.expect_barred(Kind::SeveralTargets);
}

#[test]
fn another_model_and_a_closed_loop_are_shown() {
    let closed = "{name: closed, closed_loop: {concurrency: 4, requests: 40}, \
                  shapes: [{name: s, prompt_tokens: 64, output_tokens: 8}]}";
    let notes =
        findings::notes(&Lab::of(&[closed], ["", "served-model-name: tiny"], 3).expect(Decision::Pass).notes);
    assert_eq!(notes[0], "The candidate serves another model: tiny in place of simulated.");
    assert!(notes[1].starts_with("Closed loop (closed)"));
}

#[test]
fn a_server_that_gives_no_evidence_is_judged() {
    let mute = |profile| {
        let mut lab = Lab::new(profile);
        for run in lab.baseline.iter_mut().chain(&mut lab.candidate) {
            (run.identity, run.figures) = (Identity::default(), Figures::default());
            run.shapes.values_mut().for_each(|shape| shape.cached_tokens = None);
        }
        lab
    };
    let notes = render::notes(&mute("").expect(Decision::Pass)).join(" ");
    assert!(notes.contains("Without a restart") && notes.contains("other traffic"), "{notes}");
    mute("sim-slowdown: 1.5").expect_worse();
}

#[test]
fn missing_or_senseless_figures_are_never_a_pass() {
    let spoilers: [fn(&mut Summary); 6] = [
        |run| run.delivery = None,
        |run| run.delivery = Some(f64::NAN),
        |run| run.shapes.clear(),
        |run| run.shapes.get_mut("small").unwrap()[Metric::Tpot].p95 = None,
        |run| change_latencies(run, |_, _, _| f64::NAN),
        |run| {
            change_latencies(
                run,
                |metric, at, value| if (metric, at) == (Metric::Gap, Percentile::P99) { -1.0 } else { value },
            )
        },
    ];
    let lab = Lab::new("");
    for (index, spoil) in spoilers.into_iter().enumerate() {
        for (baseline, candidate) in [(0, 1), (1, 0), (0, 3), (3, 0), (3, 3)] {
            let mut lab = lab.clone();
            lab.baseline[..baseline].iter_mut().chain(&mut lab.candidate[..candidate]).for_each(spoil);
            let verdict = lab.judge();
            assert_eq!(verdict.decision, Decision::Inconclusive, "{index}: {baseline} and {candidate} runs");
            assert!(verdict.findings.iter().any(|finding| finding.kind() == Kind::MissingFigures), "{index}");
        }
    }
}

#[test]
fn next_seeds_are_those_with_an_unused_partner_the_latest_first() {
    let mut lab = Lab::of(&[STEADY, BURST], ["", ""], 4);
    let candidate = std::mem::take(&mut lab.candidate);
    assert_eq!(lab.next_seeds(), [3, 2, 1, 0]);
    lab.candidate = candidate[6..].to_vec();
    lab.baseline[3].valid = false;
    assert_eq!(lab.next_seeds(), [2, 0], "3 is used, and 1 lacks its burst");

    let mut twin = Lab::of(&[STEADY], ["", ""], 12);
    twin.candidate.drain(..11);
    assert_eq!(twin.next_seeds(), [0, 9, 8, 7, 6, 5, 4, 3, 2, 1]);
}
