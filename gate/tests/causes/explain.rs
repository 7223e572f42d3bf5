//! What the study leaves out: single runs, and evidence that is missing or mixed.

use infercanary_judge::explain::{self, Cause};
use infercanary_model::{Figure, Figures, Invalid, Metric, Summary};
use infercanary_report::explanation::Worded;

use crate::play;

fn why(baseline: &Summary, candidate: &Summary, measure: &str) -> Worded {
    let shape = (measure != "delivery").then_some("small");
    Worded::from(&explain::regression(&[baseline], &[candidate], shape, measure.parse().unwrap()))
}

/// As from a server whose metrics cannot be read.
fn without_metrics(mut run: Summary) -> Summary {
    let mut figures = Figures::default();
    for figure in [Figure::MeanInFlight, Figure::Throughput, Figure::MeanTtft] {
        figures.set(figure, run.figures.get(figure));
    }
    run.figures = figures;
    run
}

#[test]
fn a_cause_comes_with_its_figures_and_its_setting() {
    let text = why(&play("", "burst"), &play("max-num-seqs: 8", "burst"), "delivery").to_string();
    for part in
        ["queueing at the sequence limit", "Running is pinned at 8", "queue went from", "max-num-seqs"]
    {
        assert!(text.contains(part), "{text}");
    }
}

#[test]
fn two_faults_are_mixed_evidence() {
    for second in ["sim-throttle: 1.4", "sim-slowdown: 2", "sim-network-delay: 30s"] {
        let candidate = play(&format!("max-num-seqs: 8\n{second}"), "steady");
        let why = why(&play("", "steady"), &candidate, "e2e_p50");
        assert_eq!((why.cause, &*why.headline), (None, "The evidence is mixed"), "{second}");
    }
}

#[test]
fn chunks_that_came_together_are_no_second_fault() {
    let mut baseline = play("", "steady");
    baseline.shapes.get_mut("small").unwrap()[Metric::Gap].p50 = Some(0.000_03);
    let why = why(&baseline, &play("max-num-seqs: 8", "steady"), "e2e_p50");
    assert_eq!(why.cause, Some(Cause::SequenceLimit), "{why}");
}

#[test]
fn without_the_servers_metrics_no_cause_is_guessed() {
    let [baseline, candidate] =
        ["", "max-num-seqs: 8"].map(|profile| without_metrics(play(profile, "burst")));
    let empty = explain::regression(&[], &[], None, "delivery".parse().unwrap());
    for why in
        [why(&baseline, &candidate, "ttft_p95"), (&explain::run(&candidate).unwrap()).into(), (&empty).into()]
    {
        assert!(why.cause.is_none() && why.headline.ends_with("missing"), "{why}");
    }
}

#[test]
fn a_power_cap_on_both_sides_is_no_cause() {
    let [baseline, candidate] = ["", "sim-slowdown: 1.3"].map(|profile| {
        let mut run = play(profile, "steady");
        run.figures.set(Figure::Throttled, Some(1.0));
        run
    });
    assert_eq!(why(&baseline, &candidate, "tpot_p50").cause, Some(Cause::SlowerDecoding));
}

#[test]
fn a_lost_replica_is_not_slower_decoding() {
    let mut baseline = play("", "steady");
    baseline.replicas = ["a", "b"].map(|name| (name.into(), baseline.figures.clone())).into();
    let why = why(&baseline, &play("sim-slowdown: 1.3", "steady"), "tpot_p50");
    assert_eq!((why.cause, &*why.evidence[0]), (Some(Cause::Replicas), "replicas went from 2 to 1"));
}

#[test]
fn a_single_bad_run_names_its_bottleneck() {
    let only_prompts = "{name: p, stages: [{duration: 20s, rate: 60}], shapes: [{name: s, prompt_tokens: 1000, output_tokens: 1}]}";
    for (profile, pattern, cause) in [
        ("", "steady", None),
        ("", "uneven-size", None),
        ("", "spike-to-zero", Some(Cause::Overload)),
        ("max-num-seqs: 8", "steady", Some(Cause::SequenceLimit)),
        ("max-num-seqs: 64", "burst", Some(Cause::SequenceLimit)),
        ("max-num-batched-tokens: 48", "burst", Some(Cause::Prefill)),
        ("max-num-batched-tokens: 128", "burst", Some(Cause::Prefill)),
        ("max-num-batched-tokens: 8192", only_prompts, Some(Cause::Prefill)),
        ("num-gpu-blocks-override: 256", "steady", Some(Cause::Preemption)),
        ("sim-error-share: 0.1", "steady", Some(Cause::Errors)),
        ("sim-error-share: 1", "steady", Some(Cause::Errors)),
    ] {
        let config = format!(
            "targets: [{{name: t, url: 'http://127.0.0.1', size: demanding}}]\npatterns: [{pattern}]"
        );
        let why = explain::run(&crate::round(&mut crate::player(profile), &config, 0)[0].summary);
        assert_eq!(why.as_ref().map(|why| why.cause()), cause.map(Some), "{profile}, {pattern}: {why:?}");
    }
}

#[test]
fn an_invalid_run_is_not_blamed_on_the_server() {
    let run = Summary {
        valid: false,
        invalid_reason: Some(Invalid::ClientLate),
        ..play("max-num-seqs: 8", "burst")
    };
    assert_eq!(explain::run(&run), None);
}
