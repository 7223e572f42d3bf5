//! Other probabilities, and other choices at the same probabilities.

use infercanary_model::{
    answers::{Answer, Answers, Choices, divergence, drift},
    config::Check,
};

use super::{Drift, Example, Found};
use crate::Problem;

/// The limit is at least this many times what the baseline shows against itself.
const OVER_OWN: f64 = 3.0;
/// One prompt is enough where it is this many times over the limit, as when only long prompts are harmed.
const ONE_PROMPT: f64 = 25.0;
/// The standard errors by which two sides' choices must differ.
const CHOICE_ERRORS: f64 = 3.5;

pub(super) fn probabilities(
    baseline: &[&Answers],
    after: &Answers,
    least_limit: f64,
) -> (Option<Drift>, Option<Found>) {
    let has_tokens = |check: &&&Answers| check.replies.iter().any(Answer::can_drift);
    let Some(before) = baseline.iter().rfind(has_tokens) else { return (None, None) };
    // Alone against under load, and an earlier check against this one.
    let earlier = baseline.iter().filter(|check| !std::ptr::eq(**check, *before));
    let own = earlier.map(|check| drift(check.asked(false), before.asked(false)));
    let own = own.chain([drift(before.asked(false), before.asked(true))]).flatten().reduce(f64::max);
    let limit = least_limit.max(OVER_OWN * own.unwrap_or(0.0));
    let of_setting = |loaded| drift(before.asked(false), after.asked(loaded));
    let Some(found) = [false, true].into_iter().filter_map(of_setting).reduce(f64::max) else {
        return (None, None);
    };

    // The least over all ways of asking a prompt is what chance cannot explain.
    let least = |answer: &Answer| {
        let all = before
            .like(answer)
            .flat_map(|one| after.like(answer).filter_map(move |other| divergence(one, other)));
        all.reduce(f64::min)
    };
    let prompts =
        before.asked(false).filter_map(|answer| Some((least(answer)?, answer, after.like(answer).next()?)));
    let worst = prompts.max_by(|a, b| a.0.total_cmp(&b.0));
    let of_vectors = before.replies.iter().any(|answer| answer.vector.is_some());
    let problem = match worst {
        _ if found > limit => Some(Problem::Drifted { prompt: None, nats: found, limit, of_vectors }),
        Some((nats, answer, _)) if nats > ONE_PROMPT * limit => Some(Problem::Drifted {
            prompt: Some(answer.prompt.clone()),
            nats,
            limit: ONE_PROMPT * limit,
            of_vectors,
        }),
        _ => None,
    };
    let example = worst.map(|(_, before, after)| Example::of(before, after));
    (
        Some(Drift { own, found, limit, of_vectors }),
        problem.map(|problem| Found { check: Check::Drift, problem, example }),
    )
}

pub(super) fn choices(before: &Answers, after: &Answers) -> Option<Found> {
    // Other texts leave more or less to choose from, so counts are taken against what a temperature of 1 gives.
    let rate = |Choices { tokens, others, expected }: Choices| {
        let (others, expected) = (f64::from(others), f64::from(expected));
        (expected > 0.0).then(|| {
            (others / expected, (others * (1.0 - others / f64::from(tokens)) + 1.0) / expected.powi(2))
        })
    };
    let differ = |(greedy, before, after): (bool, Choices, Choices)| {
        let (a, b) = rate(before).zip(rate(after))?;
        let shares = [before, after].map(|choices| f64::from(choices.others) / f64::from(choices.tokens));
        ((a.0 - b.0).abs() > CHOICE_ERRORS * (a.1 + b.1).sqrt())
            .then_some(Problem::OtherChoices { greedy, shares })
    };
    let problem = [(true, before.greedy, after.greedy), (false, before.sampled, after.sampled)]
        .into_iter()
        .find_map(differ)?;
    Some(Found { check: Check::Sampling, problem, example: None })
}
