//! Conversations, the prefix cache, and objectives that are not for these runs.

use infercanary_judge::{Decision, Statistic};
use infercanary_report::verdict as render;

use crate::lab::{Lab, STEADY};

/// The built-in shapes, at the rate that a gate sends them.
const AGENT: &str = "{name: agent, stages: [{duration: 3s, rate: 1.5}]}";
const OFF: &str = "enable-prefix-caching: false";

#[test]
fn the_agent_pattern_blocks_and_names_a_cache_that_is_switched_off_and_lets_it_be_switched_on() {
    for context in ["", "\nmax-model-len: 2048"] {
        let (on, off) = (context.trim(), &format!("{OFF}{context}"));
        let text =
            render::text(&Lab::of(&[AGENT], [on, off], 6).with_restarts().expect(Decision::Regression));
        assert!(text.contains("fewer prefix cache hits"), "{text}");
        let text = render::text(&Lab::of(&[AGENT], [off, on], 6).with_restarts().expect(Decision::Pass));
        assert!(text.contains("even the baseline had only 0%"), "{text}");
    }
}

#[test]
fn a_failure_that_ends_a_conversation_counts_once() {
    let verdict = Lab::of(&[AGENT], ["", "sim-error-share: 0.3"], 6).expect(Decision::Regression);
    let runs = &verdict.candidate.runs;
    let failures = verdict.measures.iter().find(|measure| measure.statistic == Statistic::Failures).unwrap();
    assert!(runs.iter().any(|run| run.prevented > 0));
    assert_eq!(failures.counts.unwrap()[1].events, runs.iter().map(|run| run.outcomes.error).sum::<u64>());
}

#[test]
fn an_objective_for_another_target_is_named_and_not_judged() {
    let mut lab = Lab::of(&[STEADY], ["", ""], 6)
        .with_restarts()
        .with("objectives: [{target: eu, measure: ttft_p95, under: 1ms}]");
    assert!(render::markdown(&lab.expect(Decision::Pass)).contains("which is for the target eu"));
    lab.candidate.iter_mut().for_each(|run| run.target = "eu".into());
    lab.expect(Decision::Regression);
}
