//! A target's answers over time. With no baseline beside it, its own first answers of a revision are the yardstick.

use std::sync::Arc;

use infercanary_model::{
    Summary,
    answers::{Answer, Answers, Fault, divergence, drift},
};

/// One reply is another model's where it is this many times over the limit of drift.
const STRAYED: f64 = 10.0;

#[derive(Clone, Default)]
pub(crate) struct Watch {
    /// The first whole check of this revision, and that of the one before.
    reference: Option<Arc<Summary>>,
    previous_revision: Option<Arc<Summary>>,
    latest: Option<Arc<Summary>>,
    /// The share of the latest replies that are sound, unless none came.
    pub sound: Option<f64>,
    /// The latest check against the revision before, or else against this revision's first.
    pub drift: Option<f64>,
}

fn answers(run: &Option<Arc<Summary>>) -> Option<&Answers> {
    run.as_ref()?.answers.as_deref()
}

impl Watch {
    pub(crate) fn add(&mut self, run: Arc<Summary>, drift_limit: f64) {
        let Some(check) = run.answers.as_deref() else { return };
        let (revision, model) = (&run.identity.revision, &run.identity.model);
        if self
            .latest
            .as_ref()
            .is_some_and(|last| (&last.identity.revision, &last.identity.model) != (revision, model))
        {
            self.previous_revision = self.reference.take().or(self.previous_revision.take());
        }
        // A request that fails is delivery's to count.
        let came = |answer: &&Answer| answer.fault != Some(Fault::Failed);
        let has_other_prompts = answers(&self.reference)
            .is_some_and(|known| check.replies.iter().any(|answer| known.like(answer).next().is_none()));
        if (self.reference.is_none() || has_other_prompts) && check.replies.iter().all(|answer| came(&answer))
        {
            self.reference = Some(run.clone());
        }
        let reference = answers(&self.reference);
        let is_sound = |answer: &&Answer| {
            let usual: Vec<_> = reference.iter().flat_map(|known| known.like(answer)).collect();
            let is_junk = matches!(answer.fault, Some(Fault::Empty | Fault::Looping | Fault::Garbled));
            let strayed = usual.iter().filter_map(|known| divergence(known, answer)).reduce(f64::min)
                > Some(STRAYED * drift_limit);
            !(is_junk
                || strayed
                || (answer.is_own() && !answer.is_sound())
                || answer.new_fault(&usual).is_some())
        };
        let count = check.replies.iter().filter(came).count();
        self.sound = (count > 0)
            .then(|| check.replies.iter().filter(came).filter(is_sound).count() as f64 / count as f64);
        self.drift = answers(&self.previous_revision)
            .or(reference)
            .and_then(|before| drift(before.asked(false), check.asked(false)));
        self.latest = Some(run);
    }
}

#[cfg(test)]
mod tests {
    use infercanary_model::{
        Identity,
        answers::{Token, builtin},
    };

    use super::*;

    /// A check in which every `bad`th reply comes from a model that is sure of another token.
    fn check(revision: &str, bad: usize) -> Arc<Summary> {
        let reply = |(index, question): (usize, infercanary_model::answers::Question)| {
            let token: &[u8] = if index % bad == 0 { b"x" } else { b"a" };
            let tokens = vec![Token::new(token, [(token, -0.1), (b"b", -4.0)])];
            Answer {
                digest: question.name.clone(),
                prompt: question.name,
                tokens,
                fault: Some(Fault::Unexpected),
                ..Answer::default()
            }
        };
        let answers = Answers { replies: (1..=24).zip(builtin()).map(reply).collect(), ..Answers::default() };
        let identity = Identity { revision: revision.into(), ..Identity::default() };
        Arc::new(Summary { answers: Some(answers.into()), identity, ..Summary::default() })
    }

    #[test]
    fn a_weak_model_is_sound_one_bad_replica_is_not_and_a_new_revision_drifts() {
        let mut watch = Watch::default();
        let mut add = |revision, bad| {
            watch.add(check(revision, bad), 0.02);
            (watch.sound, watch.drift.map(|nats| nats > 0.02))
        };
        assert_eq!(add("a", 99), (Some(1.0), Some(false)));
        assert_eq!(add("a", 4), (Some(0.75), Some(false)));
        assert_eq!(add("b", 1), (Some(1.0), Some(true)));
        assert_eq!(add("b", 1), (Some(1.0), Some(true)));
    }
}
