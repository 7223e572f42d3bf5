//! What the baseline can do and the candidate cannot.

use infercanary_model::{Figure, answers::Answers, config::Check};

use super::Found;
use crate::{
    FEWEST_PAIRS, Note, Problem,
    evidence::{Evidence, Runs},
};

/// No tokenizer counts a text as less than this share of another's count.
const WHOLE_PROMPT: f64 = 0.65;
/// A slower start takes this many times as long, and so many seconds more to be ready or for its first reply.
const SLOWER: f64 = 2.0;
const STARTS: [(Figure, f64); 2] = [(Figure::FirstReply, 2.0), (Figure::Start, 60.0)];

/// Pairs are the baseline's and the candidate's.
#[derive(Clone, Debug, PartialEq)]
pub enum Ability {
    Context([u32; 2]),
    /// The tokens that it counted in the longest prompt.
    WholePrompts([u32; 2]),
    Model(String),
    Logprobs,
    /// Each side's best seconds for [`Figure::Start`] or [`Figure::FirstReply`].
    Quick(Figure, [f64; 2]),
}

fn found(check: Check, ability: Ability) -> Found {
    Found { check, problem: Problem::Lost(ability), example: None }
}

pub(super) fn lost(before: &Answers, after: &Answers) -> Vec<Found> {
    let context = before.context.zip(after.context).filter(|(before, after)| after < before);
    let prompts = [before.longest_prompt, after.longest_prompt];
    let is_cut = prompts[1] > 0 && f64::from(prompts[1]) < WHOLE_PROMPT * f64::from(prompts[0]);
    let unlisted = before.models.iter().find(|model| !after.models.contains(model));
    let has_no_logprobs = before.greedy.tokens > 0
        && after.greedy.tokens == 0
        && after.replies.iter().any(|answer| answer.is_sound());
    let all = [
        context.map(|tokens| found(Check::Context, Ability::Context(tokens.into()))),
        is_cut.then(|| found(Check::Context, Ability::WholePrompts(prompts))),
        unlisted.map(|model| found(Check::Models, Ability::Model(model.clone()))),
        has_no_logprobs.then(|| found(Check::Logprobs, Ability::Logprobs)),
    ];
    all.into_iter().flatten().collect()
}

/// A profile's first start fills caches, so each side's best counts, and few starts give only a note.
pub(super) fn slower_starts(evidence: &Evidence<'_>) -> (Vec<Found>, Vec<Note>) {
    let (mut all, mut notes) = (Vec::new(), Vec::new());
    for (figure, more_seconds) in STARTS {
        let starts = |side: &Runs<'_>| {
            Vec::from_iter(side.own.iter().chain(&side.answers).filter_map(|run| run.figures.get(figure)))
        };
        let (before, after) = (starts(&evidence.baseline), starts(&evidence.candidate));
        let best = |starts: &[f64]| starts.iter().copied().reduce(f64::min);
        let slower =
            best(&before).zip(best(&after)).filter(|(before, after)| *after > SLOWER * before + more_seconds);
        match slower.map(|seconds| Ability::Quick(figure, seconds.into())) {
            Some(ability) if after.len() >= FEWEST_PAIRS => all.push(found(Check::Start, ability)),
            Some(ability) => notes.push(Note::Unconfirmed(Problem::Lost(ability))),
            None => {}
        }
    }
    (all, notes)
}
