//! Ways to look fast without being so.

use infercanary_judge::{Decision, Kind, Statistic, Status};
use infercanary_model::{Figure, Invalid, Metric};
use infercanary_report::findings::{self, message};

use crate::lab::{BURST, Lab, STEADY, measure, slow_down, those};

#[test]
fn without_a_trick_an_equal_candidate_passes() {
    let verdict = Lab::of(&[STEADY, BURST], ["", ""], 3).expect(Decision::Pass);
    assert_eq!((verdict.pairs, verdict.more_pairs_could_help()), (3, false));
    assert!(verdict.measures.iter().all(|measure| measure.status == Status::Clear));
}

#[test]
fn shedding_load_is_a_regression_though_served_requests_get_faster() {
    let verdict =
        Lab::of(&[BURST], ["", "max-num-seqs: 20\nsim-max-queue: 1"], 3).expect(Decision::Regression);
    assert!(those(&verdict, Status::Worse).contains(&"delivery under overload".into()));
    let served = verdict.measures.iter().find(|it| it.statistic == Statistic::Typical(Metric::ServedE2e));
    assert!(served.unwrap().change < 0.0);
}

#[test]
fn failing_fast_is_a_regression() {
    for profile in ["sim-error-share: 0.03", "sim-stream-error-share: 0.03"] {
        assert_eq!(those(&Lab::new(profile).expect(Decision::Regression), Status::Worse), ["failures"]);
    }
}

#[test]
fn a_candidate_that_serves_nothing_is_a_regression_at_the_first_pair() {
    let dead = Lab::of(&[STEADY], ["", "sim-error-share: 1"], 1);
    assert!(dead.expect(Decision::Regression).explanation.is_some());
}

#[test]
fn shorter_replies_never_pass() {
    let verdict = Lab::new("sim-max-reply-tokens: 28").expect(Decision::Regression);
    assert_eq!(those(&verdict, Status::Worse), ["replies cut short"]);
    assert!(message(&verdict.findings[0]).contains("87.5% of the tokens asked for"));
    assert!(!verdict.more_pairs_could_help());
    assert!(those(&verdict, Status::Better).is_empty());
    let much_shorter = Lab::new("sim-max-reply-tokens: 8").expect(Decision::Regression);
    assert!(those(&much_shorter, Status::Better).is_empty(), "it is no speed-up");
    Lab::of(&[STEADY], ["sim-max-reply-tokens: 28"; 2], 3).expect(Decision::Pass);
}

#[test]
fn truncated_prompts_never_pass() {
    let mut lab = Lab::new("");
    lab.candidate.iter_mut().for_each(|run| run.shapes.get_mut("small").unwrap().prompt_tokens /= 2);
    lab.expect_barred(Kind::LessWork);
}

#[test]
fn prompts_that_were_shortened_to_make_room_for_a_template_never_pass() {
    let mut lab = Lab::new("");
    lab.candidate.iter_mut().for_each(|run| run.figures.set(Figure::TemplateTokens, Some(400.0)));
    let verdict = lab.expect_barred(Kind::LessWork);
    assert!(message(&verdict.findings[0]).contains("calibration"), "{}", message(&verdict.findings[0]));
}

#[test]
fn a_warmer_cache_never_passes_but_a_cached_template_does() {
    let cached = |tokens: u64| {
        let mut lab = Lab::new("");
        for shape in lab.candidate.iter_mut().flat_map(|run| run.shapes.values_mut()) {
            shape.cached_tokens = Some(tokens * shape[Metric::ServedE2e].count);
        }
        lab
    };
    cached(256).expect_barred(Kind::WarmCache);
    cached(40).expect(Decision::Pass);
}

#[test]
fn the_servers_own_counter_shows_a_warm_cache_where_replies_do_not() {
    let mut lab = Lab::new("");
    for run in &mut lab.candidate {
        run.shapes.values_mut().for_each(|shape| shape.cached_tokens = None);
        run.figures.set(Figure::CacheHits, Some(0.9));
    }
    lab.expect_barred(Kind::WarmCache);
}

#[test]
fn cache_hits_that_a_shape_asks_for_are_an_improvement() {
    let shared = "{name: steady, stages: [{duration: 50s, rate: 4}], \
                  shapes: [{name: s, prompt_tokens: 1536, shared_prefix_tokens: 1408, output_tokens: 8}]}";
    let verdict = Lab::of(&[shared], ["enable-prefix-caching: false", ""], 3).expect(Decision::Pass);
    assert!(those(&verdict, Status::Better).contains(&"TTFT".into()));
    Lab::of(&[shared], ["", "enable-prefix-caching: false"], 3).expect_worse();
}

#[test]
fn a_dead_baseline_passes_nothing() {
    for baseline in ["sim-error-share: 1", "sim-error-share: 0.7", "sim-slowdown: 1000"] {
        for candidate in ["", baseline] {
            let verdict = Lab::of(&[STEADY], [baseline, candidate], 3).judge();
            assert_eq!(verdict.decision, Decision::Inconclusive, "{baseline} and {candidate}");
            assert_eq!(verdict.findings[0].kind(), Kind::DeadBaseline);
            assert!(!verdict.more_pairs_could_help());
        }
    }
}

#[test]
fn a_baseline_that_is_only_slow_can_be_improved_on() {
    let verdict = Lab::of(&[BURST], ["sim-slowdown: 3", ""], 3).expect(Decision::Pass);
    assert!(those(&verdict, Status::Better).contains(&"capacity".into()));
}

#[test]
fn a_busy_baseline_passes_nothing_unless_it_also_has_a_quiet_run() {
    let mut lab = Lab::of(&[STEADY], ["", ""], 13);
    lab.candidate.truncate(3);
    lab.baseline[11].figures.set(Figure::OurShare, Some(0.5));
    lab.expect(Decision::Pass);
    lab.baseline[1].figures.set(Figure::OurShare, Some(0.5));
    lab.expect_barred(Kind::BusyBaseline);
}

#[test]
fn a_changed_workload_is_not_compared() {
    let mut lab = Lab::new("");
    lab.candidate = Lab::of(&[&STEADY.replace("rate: 6", "rate: 5")], ["", ""], 3).candidate;
    let verdict = lab.expect_barred(Kind::OtherWorkload);
    assert!(verdict.measures.is_empty() && !verdict.more_pairs_could_help());
}

#[test]
fn a_pattern_cannot_be_left_out() {
    let mut lab = Lab::of(&[STEADY, BURST], ["", ""], 3);
    lab.candidate.retain(|run| run.pattern == "steady");
    assert!(message(&lab.expect_barred(Kind::TooFewPairs).findings[0]).contains("burst has 0"));
    lab.baseline.retain(|run| run.pattern == "steady");
    lab.patterns = vec!["steady".into(), "burst".into()];
    lab.expect_barred(Kind::TooFewPairs);
    lab.patterns.pop();
    lab.expect(Decision::Pass);
}

#[test]
fn invalid_and_held_back_runs_are_never_judged() {
    let mut lab = Lab::of(&[STEADY], ["", ""], 6);
    (lab.candidate[1].valid, lab.candidate[1].invalid_reason) = (false, Some(Invalid::ClientLate));
    lab.candidate[2].held_back = 1;
    lab.candidate[1..3].iter_mut().for_each(|run| slow_down(run, 10.0));
    let verdict = lab.expect(Decision::Pass);
    assert_eq!(verdict.pairs, 4);
    assert!(findings::notes(&verdict.notes).iter().any(|note| note.contains("2 of the candidate's runs")));

    lab.candidate[3].valid = false;
    assert!(lab.expect_barred(Kind::InvalidRuns).more_pairs_could_help(), "half of them are invalid");
}

#[test]
fn a_crash_is_not_excused_as_an_invalid_run() {
    let changed_in = |index: usize| {
        let mut lab = Lab::of(&[STEADY], ["", ""], 5);
        (lab.candidate[index].valid, lab.candidate[index].invalid_reason) =
            (false, Some(Invalid::ServerChanged));
        lab
    };
    changed_in(2).expect_barred(Kind::InvalidRuns);
    changed_in(0).expect(Decision::Pass);
}

#[test]
fn a_gap_in_the_candidates_sequence_bars_a_pass() {
    let mut lab = Lab::of(&[STEADY], ["", ""], 6);
    lab.baseline.remove(1);
    lab.expect(Decision::Pass);
    lab.candidate.remove(3);
    assert!(!lab.expect_barred(Kind::MissingRuns).more_pairs_could_help());
    // A restarted exporter counts anew.
    lab.candidate[3..].iter_mut().for_each(|run| run.origin = "restarted".into());
    lab.expect(Decision::Pass);
}

#[test]
fn running_again_adds_to_the_first_attempt() {
    for baseline_rounds in [3, 20] {
        let mut lab = Lab::of(&[STEADY], ["", "sim-slowdown: 1.5"], 3);
        lab.baseline = measure(&lab.config, "", "main", 0.0, baseline_rounds);
        lab.expect_worse();
        for attempt in [1.0, 2.0] {
            lab.candidate.extend(measure(&lab.config, "", "pull", 30_000.0 * attempt, 3));
            let verdict = lab.judge();
            assert_ne!(verdict.decision, Decision::Pass);
            assert_eq!(verdict.candidate.runs.len(), lab.candidate.len());
        }
    }
}

#[test]
fn a_dead_run_without_a_partner_is_not_passed_over() {
    let mut lab = Lab::of(&[STEADY], ["", ""], 4);
    lab.baseline.pop();
    lab.expect(Decision::Pass);
    lab.candidate[3].outcomes.ok = 0;
    lab.expect_worse();
}

#[test]
fn runs_without_a_partner_bar_a_pass_where_they_are_far_slower() {
    let mut whole = Lab::of(&[STEADY, BURST], ["", ""], 10);
    whole.baseline.truncate(6);
    assert!(findings::notes(&whole.expect(Decision::Pass).notes)[0].contains("14 of the candidate's runs"));
    slow_down(&mut whole.candidate[8], 1.1);
    whole.expect(Decision::Pass);

    let mut lab = whole.clone();
    slow_down(&mut lab.candidate[8], 1.5);
    let verdict = lab.expect(Decision::Inconclusive);
    assert!(verdict.more_pairs_could_help() && message(&verdict.findings[0]).contains("seed 4"));
    lab.clone().with("gate: {tolerances: [{pattern: steady, tolerance: 80%}]}").expect(Decision::Pass);

    // Where seeds differ that much on both sides, a seed that the baseline lacks may too.
    slow_down(&mut lab.baseline[0], 0.6);
    slow_down(&mut lab.candidate[0], 0.6);
    assert!(lab.judge().findings.is_empty());

    whole.candidate[9].outcomes.ok /= 2;
    whole.expect(Decision::Inconclusive);
}
