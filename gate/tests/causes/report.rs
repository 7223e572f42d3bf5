//! What the HTML report draws. The end-to-end tests open it in a browser.

use infercanary_judge::Verdict;
use infercanary_model::run::Run;
use infercanary_report as report;

use crate::{player, round, verdict};

fn rounds(profile: &str, config: &str, count: u32) -> Vec<Run> {
    let mut player = player(profile);
    let mut runs = Vec::new();
    for seed in 0..count {
        for mut run in round(&mut player, config, seed) {
            (run.summary.origin, run.summary.sequence) = (profile.into(), u64::from(seed) + 1);
            runs.push(run);
        }
    }
    runs
}

/// The outlines of the marks of this class.
fn paths<'a>(page: &'a str, class: &str) -> Vec<&'a str> {
    page.split(&format!("<path class=\"{class}\" d=\""))
        .skip(1)
        .map(|rest| rest.split('"').next().unwrap())
        .collect()
}

#[test]
fn a_verdict_tells_apart_sides_of_one_name() {
    let sides = ["", "max-num-seqs: 8"].map(|profile| rounds(profile, "patterns: [burst]", 3));
    let [baseline, candidate] =
        sides.each_ref().map(|runs| runs.iter().map(|run| run.summary.clone()).collect::<Vec<_>>());
    let page = report::html(&sides.concat(), Some(&verdict(&baseline, &candidate))).unwrap();
    for part in [
        "verdict regression",
        "sequence limit",
        "burst, baseline",
        "burst, candidate",
        "at least the timeout",
    ] {
        assert!(page.contains(part), "no {part}");
    }
    // Four on the timeline and five percentile curves.
    let [before, after] = ["line side0", "line side1"].map(|class| paths(&page, class));
    assert_eq!((before.len(), after.len()), (9, 9));
    assert_ne!(before[2], after[2], "only the candidate has a queue");
    assert!(!page.contains("NaN") && !page.contains("inf "));
}

#[test]
fn a_curve_comes_from_merged_histograms_and_reaches_the_timeout_where_requests_went_unserved() {
    // Half of one run in two: the merged curve leaves the scale at p75, and an average of quantiles at p50.
    let runs = ["", "sim-error-share: 0.5"].map(|profile| rounds(profile, "patterns: [steady]", 1)).concat();
    let page = report::html(&runs, None).unwrap();
    let numbers: Vec<f64> =
        paths(&page, "line side0")[4][1..].split(' ').map(|text| text.parse().unwrap()).collect();
    let leaves = numbers.chunks(2).find(|point| point[1] == 8.0).unwrap()[0];
    let quantile = 1.0 - 10_f64.powf(-(leaves - 46.0) / 60.0);
    assert!((0.72..0.8).contains(&quantile), "{quantile}");
}

#[test]
fn runs_without_histograms_still_give_their_three_quantiles() {
    let runs: Vec<_> =
        rounds("", "patterns: [steady]", 1).into_iter().map(|run| Run::from(run.summary)).collect();
    let page = report::html(&runs, None).unwrap();
    assert!(paths(&page, "line side0").is_empty());
    assert_eq!(paths(&page, "dots side0").iter().filter(|path| path.matches('M').count() == 3).count(), 5);
}

#[test]
fn thousands_of_runs_make_a_page_of_the_same_size() {
    let round: Vec<_> = rounds("", "", 1).into_iter().map(|run| run.summary).collect();
    let size = |rounds: u32, revisions: u32| {
        let copy = |(index, mut summary): (u32, infercanary_model::Summary)| {
            summary.ended += f64::from(index) * 1e3;
            summary.identity.revision = (index % revisions).to_string();
            Run::from(summary)
        };
        let runs = (0..rounds).flat_map(|index| round.iter().map(move |summary| (index, summary.clone())));
        let page = report::html(&runs.map(copy).collect::<Vec<_>>(), None).unwrap();
        assert_eq!(page.contains("too much to draw"), revisions > 6);
        page.len()
    };
    assert!(size(1000, 1) < size(40, 1) + 5000);
    assert!(size(1000, 50) < 1_500_000);
}

#[test]
fn a_candidate_that_did_not_start_shows_its_log_as_text() {
    let page = report::html(&[], Some(&Verdict::did_not_start("a.yaml", "</pre><script>"))).unwrap();
    assert!(
        page.contains("did not start") && page.contains("pre&gt;&lt;script&gt;") && !page.contains("<script")
    );
    assert!(report::html(&[], None).unwrap().contains("No runs."));
}
