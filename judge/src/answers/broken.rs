//! Replies that only the candidate breaks.

use std::{cmp::Reverse, collections::BTreeMap};

use infercanary_model::{
    answers::{Answer, Answers, Fault, builtin},
    config::Check,
};

use super::{Example, Found};
use crate::Problem;

/// Harmless changes reword half of the replies, and so break one or two on a weak model and mend as many.
const MOST_BY_CHANCE: usize = 2;

/// Whether it answers a built-in prompt for a tool call or a schema.
pub(super) fn is_structured(answer: &Answer) -> bool {
    builtin().iter().any(|question| question.name == answer.prompt && question.needs_chat())
}

/// For each prompt, a reply of `side` with a fault that none of the `others` has, and one of theirs.
fn new_faults<'a>(side: &'a Answers, others: &[&'a Answers]) -> BTreeMap<&'a str, Broken<'a>> {
    let mut all = BTreeMap::new();
    for answer in &side.replies {
        let usual: Vec<_> = others.iter().rev().flat_map(|check| check.like(answer)).collect();
        let Some(fault) = answer.new_fault(&usual) else { continue };
        let is_certain =
            answer.is_plain(fault) && side.like(answer).all(|again| again.new_fault(&usual).is_some());
        all.entry(&*answer.prompt).or_insert(Broken { fault, is_certain, before: usual[0], after: answer });
    }
    all
}

struct Broken<'a> {
    fault: Fault,
    /// It is plain, and came each time that the prompt was asked.
    is_certain: bool,
    before: &'a Answer,
    after: &'a Answer,
}

pub(super) fn replies(baseline: &[&Answers], after: &Answers) -> Option<Found> {
    let (broken, mended) = (new_faults(after, baseline), new_faults(baseline.last()?, &[after]));
    // Mending weighs against chance only. A prompt that has another fault now is not mended.
    let mended = mended.keys().filter(|prompt| !broken.contains_key(*prompt)).count().min(MOST_BY_CHANCE);
    let alike = |one: &Broken<'_>| broken.values().filter(|other| other.fault == one.fault).count();
    let worst = broken
        .values()
        .min_by_key(|one| (!one.is_certain, Reverse(alike(one)), one.before.fault.is_some()))?;
    // Requests fail by chance, but a server does not garble its tool calls by chance.
    let plain =
        broken.values().filter(|one| one.fault != Fault::Failed && one.after.is_plain(one.fault)).count();
    (worst.is_certain || plain > 1 || broken.len() > mended + MOST_BY_CHANCE).then(|| Found {
        check: Check::Broken,
        problem: Problem::Broken {
            prompt: worst.after.prompt.clone(),
            fault: worst.fault,
            count: broken.len(),
            of: after.asked(false).count(),
        },
        example: Some(Example::of(worst.before, worst.after)),
    })
}
