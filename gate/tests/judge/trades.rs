//! Changes that make one thing better and another worse.

use infercanary_judge::{Decision, Status};
use infercanary_model::{Figure, Metric};
use infercanary_report::verdict as render;

use crate::lab::{Lab, change_latencies, slower, those};

const CROWDED: &str = "{name: steady, stages: [{duration: 14s, rate: 30}], max_in_flight: 500, \
                       shapes: [{name: small, prompt_tokens: 256, output_tokens: 64}]}";

/// A candidate whose TTFT, time per token and end-to-end time change by these factors.
fn changed([ttft, tpot, e2e]: [f64; 3]) -> Lab {
    let mut lab = slower(1.0, 8);
    for run in &mut lab.candidate {
        change_latencies(run, |metric, _, value| match metric.served() {
            Metric::ServedTtft => value * ttft,
            Metric::ServedE2e => value * e2e,
            _ => value * tpot,
        });
    }
    lab
}

#[test]
fn a_larger_batch_that_empties_the_queue_passes_and_its_reverse_does_not() {
    let verdict = Lab::of(&[CROWDED], ["max-num-seqs: 4", "max-num-seqs: 64"], 3).expect(Decision::Pass);
    assert_eq!(those(&verdict, Status::Traded), ["time per token"]);
    assert!(render::notes(&verdict)[0].starts_with("A trade: time per token went from"));
    Lab::of(&[CROWDED], ["max-num-seqs: 64", "max-num-seqs: 4"], 3).expect_worse();
}

#[test]
fn slower_tokens_are_a_trade_only_if_replies_start_no_later_and_end_sooner() {
    changed([0.5, 1.3, 0.9]).expect(Decision::Pass);
    changed([0.5, 1.3, 1.02]).expect_worse();
    changed([1.08, 1.3, 0.9]).expect_worse();
    changed([1.0, 1.3, 0.99]).expect_worse();
}

#[test]
fn a_loss_within_its_objective_passes_only_for_a_gain_and_no_less_goodput() {
    let with = |factors, objective: &str, goodput: f64| {
        let mut lab = changed(factors).with(&format!("objectives: [{{measure: {objective}}}]"));
        for (runs, share) in [(&mut lab.baseline, 1.0), (&mut lab.candidate, goodput)] {
            runs.iter_mut().for_each(|run| {
                run.figures.set(Figure::Goodput, Some(share * run.offered as f64 / run.duration))
            });
        }
        lab
    };
    let (mixed, loss) = ([2.0, 0.7, 0.8], [2.0, 1.0, 1.0]);
    let verdict = with(mixed, "ttft_p95, under: 1s", 1.0).expect(Decision::Pass);
    assert_eq!(those(&verdict, Status::Traded), ["TTFT"]);
    with(loss, "ttft_p95, under: 1s", 1.0).expect_worse();
    with(mixed, "ttft_p95, under: 1s", 0.9).expect_worse();
    with(mixed, "ttft_p95, under: 30ms", 1.0).expect_worse();
    with(mixed, "tpot_p95, under: 1s", 1.0).expect_worse();
    changed(mixed).expect_worse();
}

#[test]
fn a_larger_batch_that_clears_a_burst_sooner_passes_though_the_clients_cap_drops_more() {
    let verdict = Lab::of(
        &["steady", "{name: burst, overload: true, max_in_flight: 128, stages: [{duration: 3s, rate: 60}]}"],
        ["max-num-seqs: 24", ""],
        3,
    )
    .expect(Decision::Pass);
    let dropped =
        |runs: &[infercanary_model::Summary]| runs.iter().map(|run| run.outcomes.dropped).sum::<u64>();
    assert!(dropped(&verdict.candidate.runs) > dropped(&verdict.baseline.runs));
    assert!(those(&verdict, Status::Better).contains(&"capacity".into()));
}
