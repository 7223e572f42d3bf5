//! The configs in examples/ against the published figures that their pages quote.

use infercanary_judge::explain::{self, Cause};
use infercanary_model::{Figure, Histogram, Metric, run::Run};
use infercanary_report::{explanation::Worded, matrix};

use crate::{player, round};

/// Plays an example, and prints its matrix.
fn example(profile: &str, config: &str) -> Vec<Run> {
    let runs = round(&mut player(profile), config, 0);
    println!("{}", matrix::text(&runs.iter().map(|run| &run.summary).collect::<Vec<_>>()));
    runs
}

/// The lab blends its shapes, so this does too.
fn served_p95(run: &Run, metric: Metric) -> f64 {
    let mut all = Histogram::default();
    run.detail
        .as_ref()
        .unwrap()
        .histograms
        .values()
        .for_each(|shape| all.merge(&shape[&metric].open().unwrap()));
    all.quantile(0.95, 0, 0.0).unwrap()
}

fn cause(run: &Run) -> Option<Cause> {
    explain::run(&run.summary).map(|why| why.cause().unwrap())
}

#[track_caller]
fn assert_near(ours: f64, theirs: f64, share: f64) {
    assert!((ours / theirs - 1.0).abs() <= share, "{ours} is not within {share} of {theirs}");
}

#[test]
fn the_four_patterns_come_out_as_the_lab_measured_them() {
    let runs = example("", include_str!("../../../examples/four-patterns.yaml"));
    let lab = [
        (1889, 1889, 1.29, 0.15),
        (2283, 2610, 8.56, 0.15),
        (2661, 2669, 7.87, 0.3),
        (1635, 2050, 8.45, 0.15),
    ];
    assert_eq!(runs.len(), lab.len());
    for (run, (served, offered, p95, share)) in runs.iter().zip(lab) {
        let (summary, ours) = (&run.summary, served_p95(run, Metric::ServedE2e));
        println!(
            "{}: {} of {}, blended p95 {ours:.2}",
            summary.pattern, summary.outcomes.ok, summary.offered
        );
        assert!(summary.offered.abs_diff(offered) <= 1);
        assert!((summary.delivery.unwrap() - f64::from(served) / offered as f64).abs() <= 0.07);
        assert_near(ours, p95, share);
    }
    assert_eq!(
        runs.iter().map(cause).collect::<Vec<_>>(),
        [None, Some(Cause::Overload), None, Some(Cause::Overload)]
    );
}

#[test]
fn a_client_cap_trades_the_tail_for_unserved_work() {
    let profile = include_str!("../../../examples/sim/client-cap.yaml");
    let [uncapped, capped] = &example(profile, include_str!("../../../examples/client-cap.yaml"))[..] else {
        panic!()
    };
    assert_near(served_p95(uncapped, Metric::ServedE2e), 77.51, 0.15);
    assert_near(served_p95(capped, Metric::ServedE2e), 27.98, 0.15);
    assert!(served_p95(capped, Metric::ServedTtft) < 1.0);
    assert_eq!(uncapped.summary.delivery, Some(1.0));
    assert!((45..=75).contains(&(capped.summary.offered - capped.summary.outcomes.ok)));
    assert_eq!([uncapped, capped].map(cause), [Some(Cause::SequenceLimit), Some(Cause::Overload)]);
}

#[test]
fn one_token_looks_worse_than_a_hundred_only_in_a_closed_loop() {
    let profile = include_str!("../../../examples/sim/one-token.yaml");
    let runs = example(profile, include_str!("../../../examples/one-token.yaml"));
    let ttft: Vec<_> = runs
        .iter()
        .flat_map(|run| run.summary.shapes.values())
        .map(|shape| shape[Metric::Ttft].p50.unwrap())
        .collect();
    assert_near(ttft[0], 64.0 / runs[0].summary.figures.get(Figure::Throughput).unwrap(), 0.05);
    assert!(ttft[0] > 3.0 * ttft[1] && ttft[2] < ttft[3]);
    assert_eq!(runs.iter().map(cause).collect::<Vec<_>>(), [Some(Cause::ClosedLoop), None, None, None]);
    let note = Worded::from(&explain::run(&runs[0].summary).unwrap()).to_string();
    assert!(note.contains("concurrency / throughput: 64 / 1") && note.contains("open-loop rate"), "{note}");
}
