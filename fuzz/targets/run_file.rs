//! A run file is refused, or can be judged and shown. Its first run is the baseline, and its last the candidate.
#![no_main]

use infercanary_judge::{Case, Side, explain, judge};
use infercanary_model::{
    Summary,
    config::Config,
    run::{self, Run},
};
use infercanary_report as report;
use infercanary_report::{matrix, verdict as render};

const STORED: &str = include_str!("../../tests/formats/1.jsonl");
const EXTREMES: [&str; 8] =
    ["0", "-1", "1e-300", "1e9", "1e308", "-1e308", "4294967295", "18446744073709551615"];

/// A stored run twice, with an extreme for a number at each three bytes. Mutated text is seldom a run.
fn with_extremes(choices: &[u8]) -> String {
    let twice = format!("{}\n", STORED.lines().next().unwrap_or_default()).repeat(2);
    let mut pieces: Vec<_> = twice.split_inclusive([':', ',', '}']).map(String::from).collect();
    let numbers: Vec<_> =
        (0..pieces.len()).filter(|index| pieces[*index].starts_with(char::is_numeric)).collect();
    for choice in choices.chunks_exact(3).take(8) {
        let piece =
            &mut pieces[numbers[usize::from(u16::from_be_bytes([choice[0], choice[1]])) % numbers.len()]];
        piece.replace_range(..piece.len() - 1, EXTREMES[usize::from(choice[2]) % EXTREMES.len()]);
    }
    pieces.concat()
}

/// Enough rounds of a run for a verdict.
fn rounds(run: &Run, origin: &str) -> Vec<Summary> {
    (0..3).map(|seed| Summary { seed, origin: origin.into(), ..run.summary.clone() }).collect()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file =
        if bytes.starts_with(b"{") { String::from_utf8_lossy(bytes).into() } else { with_extremes(bytes) };
    let Ok(run::Lines { runs, .. }) = run::from_lines::<Run>(&file) else { return };
    let Some((first, last)) = runs.first().zip(runs.last()) else { return };
    let (baseline, candidate) = (rounds(first, "a"), rounds(last, "b"));
    let side = |runs| Side { label: "file", revision: None, runs, missing: None };
    let verdict = judge(&Case {
        baseline: side(&baseline),
        candidate: side(&candidate),
        history: &[],
        config: &Config::default(),
        patterns: &[],
        out_of_time: false,
        now: first.summary.ended,
    });
    let _ = (render::text(&verdict), render::markdown(&verdict), explain::run(&last.summary));
    let _ = matrix::text(&runs.iter().map(|run| &run.summary).collect::<Vec<_>>());
    report::html(&runs, Some(&verdict)).expect("any runs can be shown");
});
