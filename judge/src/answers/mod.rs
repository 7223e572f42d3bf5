//! The candidate's answers against the baseline's. `docs/answers.md` states the rules.

mod abilities;
mod broken;
mod drifted;

use infercanary_model::{
    answers::{Answer, Answers, Fault},
    config::{AnswerSettings, Check, Only},
};
use serde::Serialize;

pub use self::abilities::Ability;
use crate::{
    Case, Count, Effect, Finding, Note, Problem, Role,
    evidence::{Evidence, Runs},
};

/// The baseline's latest checks that show what is usual for it.
const BASELINE_CHECKS: usize = 3;

/// A baseline with fewer sound answers than one in so many is no yardstick for the others.
const FEWEST_SOUND: u64 = 4;

/// Both sides' answers in figures. Pairs are the baseline's and the candidate's.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Compared {
    pub sound: [Count; 2],
    pub drift: Option<Drift>,
    /// The prompt that shows best what is wrong, if anything is.
    pub worst: Option<Example>,
}

/// Median divergences, in nats.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Drift {
    /// Of the baseline from itself.
    pub own: Option<f64>,
    /// Of the candidate from the baseline.
    pub found: f64,
    pub limit: f64,
    /// They are distances between vectors.
    pub of_vectors: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Example {
    /// The prompt's name.
    pub prompt: String,
    /// None where the text was not kept.
    pub replies: [Option<String>; 2],
}

impl Example {
    fn of(before: &Answer, after: &Answer) -> Self {
        Self { prompt: after.prompt.clone(), replies: [before.text.clone(), after.text.clone()] }
    }
}

/// What of the answers could not be checked.
#[derive(Clone, Debug, PartialEq)]
pub enum Unasked {
    /// This side has no answers.
    Side(Role),
    /// Hardly any of the baseline's answers is sound.
    BrokenBaseline,
    /// The baseline gives no log probabilities.
    Logprobs,
    /// The runs came through Prometheus, which keeps no texts or log probabilities.
    Detail,
    /// A side's target is shared, so it was asked one prompt at a time.
    Load,
    /// A side does not state its context.
    Context,
    /// The baseline gave no sound reply to these prompts, of the user's or for tools and schemas.
    Prompts(Vec<String>),
}

/// What the answers add to a verdict.
#[derive(Default)]
pub(crate) struct Judged {
    pub compared: Option<Compared>,
    pub findings: Vec<Finding>,
    pub notes: Vec<Note>,
    pub unasked: Vec<Unasked>,
}

/// What one part of the check has found.
struct Found {
    check: Check,
    problem: Problem,
    example: Option<Example>,
}

pub(crate) fn judge(case: &Case<'_>, evidence: &Evidence<'_>) -> Judged {
    let mut judged = Judged::default();
    let Some(settings) = case.config.answers() else { return judged };
    let (slow_starts, notes) = abilities::slower_starts(evidence);
    judged.notes = notes;
    let mut found: Vec<_> = slow_starts;
    let (mut baseline, mut candidate) = (checks(&evidence.baseline), checks(&evidence.candidate));
    // What a rate limit kept from the server says nothing about it, and must not pass for sound.
    candidate.retain(|check| {
        check.asked(false).filter(|answer| answer.fault == Some(Fault::RateLimited)).count() * 2
            < check.asked(false).count()
    });
    baseline.retain(|check| {
        check
            .replies
            .iter()
            .any(|answer| !matches!(answer.fault, Some(Fault::Failed | Fault::RateLimited | Fault::Refused)))
    });
    let baseline = &baseline[baseline.len().saturating_sub(BASELINE_CHECKS)..];
    match (baseline.last(), candidate.first().zip(candidate.last())) {
        (Some(before), Some((first, latest))) => {
            // The first check stands beside the latest, so that asking again is no new draw.
            let [of_latest, of_first] = [latest, first].map(|after| compare(baseline, after, settings));
            let (compared, all) =
                if of_latest.1.is_empty() && !of_first.1.is_empty() { of_first } else { of_latest };
            judged.unasked = unasked(before, latest, &compared);
            let is_broken = compared.sound[0].events * FEWEST_SOUND < compared.sound[0].of;
            judged.notes.extend(is_broken.then_some(Note::Unasked(Unasked::BrokenBaseline)));
            judged.compared = Some(compared);
            found.splice(..0, all);
        }
        (None, _) if case.config.only != Some(Only::Answers) => {
            judged.notes.push(Note::Unasked(Unasked::Side(Role::Baseline)))
        }
        (before, _) => {
            let role = if before.is_none() { Role::Baseline } else { Role::Candidate };
            judged.findings.push(Finding::new(Effect::NeedsPairs, Problem::NoAnswers(role)));
        }
    }
    for Found { check, problem, example } in found {
        if let Some(compared) = judged.compared.as_mut().filter(|compared| compared.worst.is_none()) {
            compared.worst = example;
        }
        match settings.ignore.contains(&check) {
            true => judged.notes.push(Note::Ignored(problem)),
            false => judged.findings.push(Finding::new(Effect::Regression, problem)),
        }
    }
    judged
}

fn checks<'a>(side: &Runs<'a>) -> Vec<&'a Answers> {
    side.answers.iter().filter_map(|run| run.answers.as_deref()).collect()
}

fn compare(baseline: &[&Answers], after: &Answers, settings: &AnswerSettings) -> (Compared, Vec<Found>) {
    let before = baseline[baseline.len() - 1];
    let sound = [before, after].map(|check| Count {
        events: check.replies.iter().filter(|answer| answer.is_sound()).count() as u64,
        of: check.replies.len() as u64,
    });
    let (drift, drifted) = drifted::probabilities(baseline, after, settings.drift);
    let mut found = abilities::lost(before, after);
    found.extend(
        broken::replies(baseline, after).into_iter().chain(drifted).chain(drifted::choices(before, after)),
    );
    (Compared { sound, drift, worst: None }, found)
}

fn unasked(before: &Answers, after: &Answers, compared: &Compared) -> Vec<Unasked> {
    let matters = |answer: &&Answer| answer.is_own() || broken::is_structured(answer);
    let has_yardstick = |answer: &&Answer| {
        before.like(answer).any(|usual| matches!(usual.fault, None | Some(Fault::Thinking)))
    };
    let prompts: Vec<_> = after
        .asked(false)
        .filter(matters)
        .filter(|answer| !has_yardstick(answer))
        .map(|answer| answer.prompt.clone())
        .collect();
    let has_text = |check: &Answers| check.replies.iter().any(|answer| answer.text.is_some());
    let no_drift = match () {
        () if compared.drift.is_some() => None,
        () if !has_text(before) || !has_text(after) => Some(Unasked::Detail),
        () => Some(Unasked::Logprobs),
    };
    let is_idle = [before, after].iter().any(|check| check.asked(true).next().is_none());
    let all = [
        no_drift,
        is_idle.then_some(Unasked::Load),
        before.context.and(after.context).is_none().then_some(Unasked::Context),
        (!prompts.is_empty()).then_some(Unasked::Prompts(prompts)),
    ];
    all.into_iter().flatten().collect()
}
