//! The run files that releases have written.

use infercanary_model::{Summary, run};
use serde_json::Value;

use crate::support::programs::Desk;

const STORED: [&str; run::FORMAT as usize] =
    [include_str!("../formats/1.jsonl"), include_str!("../formats/2.jsonl")];

/// Whether `now` has every value that `before` has.
fn holds(now: &Value, before: &Value) -> bool {
    match before.as_object() {
        Some(before) => before.iter().all(|(key, value)| holds(&now[key], value)),
        None => now == before,
    }
}

#[tokio::test]
async fn a_run_file_of_each_format_opens_whole() {
    for (format, stored) in (1..).zip(STORED) {
        let runs: Vec<run::Run> = run::from_lines(stored).unwrap().runs;
        assert_eq!(runs.len(), 4);
        for (line, run) in stored.lines().zip(&runs) {
            let mut before: Value = serde_json::from_str(line).unwrap();
            assert_eq!(before.as_object_mut().unwrap().remove("format").unwrap(), format);
            assert!(holds(&serde_json::from_str(&run::to_line(run)).unwrap(), &before), "{line}");
            let Summary { shapes, timeout, .. } = &run.summary;
            for (shape, histograms) in &run.detail.as_ref().unwrap().histograms {
                for (metric, stored) in histograms {
                    let (histogram, read) = (stored.open().unwrap(), shapes[shape][*metric]);
                    let quantiles = histogram.quantiles(0, *timeout);
                    assert_eq!(
                        (quantiles.count, quantiles.p50, quantiles.p95, quantiles.p99),
                        (read.count, read.p50, read.p95, read.p99)
                    );
                    assert_eq!(histogram.typical(), read.typical);
                }
            }
        }
        let desk = Desk::new("");
        desk.write("runs.jsonl", stored);
        desk.infercanary("report runs.jsonl --out r.html").await.expect(0);
    }
}

#[tokio::test]
async fn format_1_is_judged_from_its_histograms_or_else_from_its_quantiles() {
    let desk = Desk::new("");
    let now = infercanary_io::unix_seconds();
    // The two stored rounds, over and over. The candidate's medians are three times as long, and its histograms are not.
    let side = |name: &str, factor: f64, with_histograms: bool| {
        let line = |(index, line): (u32, &str)| {
            let mut run: Value = serde_json::from_str(line).unwrap();
            ["target", "origin", "revision", "deployment"].iter().for_each(|key| run[key] = name.into());
            (run["seed"], run["sequence"]) = ((index / 2).into(), (index / 2 + 1).into());
            run["ended"] = (now - 100.0 + f64::from(index)).into();
            for shape in run["shapes"].as_object_mut().unwrap().values_mut() {
                shape["served_e2e"]["p50"] =
                    shape["served_e2e"]["p50"].as_f64().map(|time| time * factor).into();
            }
            run.as_object_mut().unwrap().retain(|key, _| with_histograms || key != "detail");
            format!("{run}\n")
        };
        desk.write(name, &(0..12).zip(STORED[0].lines().cycle()).map(line).collect::<String>());
    };
    for (factor, with_histograms, code) in [(3.0, true, 0), (3.0, false, 1), (1.0, false, 0)] {
        side("main", 1.0, with_histograms);
        side("pull", factor, with_histograms);
        desk.infercanary("gate --baseline main --candidate pull").await.expect(code);
    }
}
