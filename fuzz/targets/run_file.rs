//! A run file is refused, or can be judged and shown. Its first run is the baseline.
#![no_main]

use infercanary_gate::{
    explain,
    judge::{Case, Side, judge},
    matrix, render, report,
};
use infercanary_model::{
    config::Config,
    run::{self, Run},
    summary::Summary,
};

/// Enough rounds of these runs for a verdict.
fn rounds(runs: &[Run]) -> Vec<Summary> {
    let round = |seed| runs.iter().map(move |run| Summary { seed, ..run.summary.clone() });
    (0..3).flat_map(round).collect()
}

libfuzzer_sys::fuzz_target!(|file: &str| {
    let Ok(run::Lines { runs, .. }) = run::from_lines::<Run>(file) else { return };
    let Some((first, last)) = runs.first().zip(runs.last()) else { return };
    let [baseline, candidate] = [first, last].map(|run| rounds(std::slice::from_ref(run)));
    let side = |runs| Side { label: "file", revision: None, runs };
    let verdict = judge(&Case {
        baseline: side(&baseline),
        candidate: side(&candidate),
        history: &[],
        config: &Config::default(),
        patterns: &[],
        now: first.summary.ended,
    });
    let _ = (render::text(&verdict), render::markdown(&verdict, 65_000), explain::run(&last.summary));
    let _ = matrix::text(&runs.iter().map(|run| &run.summary).collect::<Vec<_>>());
    report::html(&runs, Some(&verdict)).expect("any runs can be shown");
});
