//! A target's answers over time. With no baseline beside it, its own earlier answers are the yardstick.

use std::{collections::VecDeque, sync::Arc};

use infercanary_model::{
    Summary,
    answers::{Answer, Answers, Fault, divergence, drift},
};

/// One reply is another model's where it is this many times over the limit of drift.
const STRAYED: f64 = 10.0;
/// The checks of a revision that a reply is held against. The first may still meet the old replicas.
const RECENT: usize = 3;

#[derive(Clone, Default)]
pub(crate) struct Watch {
    /// This model's first reply to each prompt, of whichever revision.
    usual: Answers,
    /// This revision's latest checks, the oldest first.
    recent: VecDeque<Arc<Summary>>,
    /// The last check of the revision before, or else the first of this one.
    origin: Option<Arc<Summary>>,
    /// The prompts that had a plain fault in the latest check.
    suspects: Vec<String>,
    /// The share of the latest replies that are sound, unless none came.
    pub sound: Option<f64>,
    /// The prompts that had a plain fault in both of the last two checks.
    pub lost: Option<usize>,
    /// Of the latest check from the origin.
    pub drift: Option<f64>,
}

impl Watch {
    pub(crate) fn add(&mut self, run: Arc<Summary>, drift_limit: f64) {
        let Some(check) = run.answers.as_deref() else { return };
        if let Some(last) = self.recent.back().cloned() {
            let is_other_model = last.identity.model != run.identity.model;
            if is_other_model {
                self.usual = Answers::default();
            }
            if is_other_model || last.identity.revision != run.identity.revision {
                (self.origin, self.recent) = (Some(last), VecDeque::new());
            }
        }
        // A request that fails is delivery's to count.
        let came: Vec<_> = check.replies.iter().filter(|answer| answer.came()).collect();
        self.usual.replies.retain(|known| check.like(known).next().is_some());
        let first: Vec<_> =
            came.iter().filter(|answer| self.usual.like(answer).next().is_none()).copied().cloned().collect();
        self.usual.replies.extend(first.into_iter().map(|answer| Answer {
            text: None,
            tokens: Vec::new(),
            vector: None,
            ..answer
        }));

        let sound = came
            .iter()
            .filter(|answer| self.fault(answer).is_none() && !self.strays(answer, drift_limit))
            .count();
        self.sound = (!came.is_empty()).then(|| sound as f64 / came.len() as f64);
        let is_suspect = |answer: &&Answer| {
            answer.came() && self.fault(answer).is_some_and(|fault| answer.is_plain(fault))
        };
        let suspects: Vec<_> =
            check.asked(false).filter(is_suspect).map(|answer| answer.prompt.clone()).collect();
        self.lost = Some(suspects.iter().filter(|prompt| self.suspects.contains(prompt)).count());
        self.suspects = suspects;
        let from = |origin: &Arc<Summary>| drift(origin.answers.as_ref()?.asked(false), check.asked(false));
        // A check without enough log probabilities can be no origin.
        self.origin = self
            .origin
            .take()
            .filter(|origin| from(origin).is_some() || from(&run).is_none())
            .or(Some(run.clone()));
        self.drift = self.origin.as_ref().and_then(from);
        self.recent.push_back(run.clone());
        if self.recent.len() > RECENT {
            self.recent.pop_front();
        }
    }

    /// What no model does, what the user forbids, or what this model did not do at first.
    fn fault(&self, answer: &Answer) -> Option<Fault> {
        let is_never_right = |fault: &Fault| match fault {
            Fault::Empty | Fault::Leaked | Fault::Garbled | Fault::Looping => true,
            _ => answer.is_own() && !answer.is_sound(),
        };
        answer
            .fault
            .filter(is_never_right)
            .or_else(|| answer.new_fault(&Vec::from_iter(self.usual.like(answer))))
    }

    /// Whether it is far from most recent replies to its prompt, as that of one bad replica is.
    fn strays(&self, answer: &Answer, drift_limit: f64) -> bool {
        let earlier = self.recent.iter().filter_map(|run| run.answers.as_ref()?.like(answer).next());
        let all: Vec<_> = earlier.filter_map(|known| divergence(known, answer)).collect();
        all.len() >= RECENT
            && 2 * all.iter().filter(|nats| **nats > STRAYED * drift_limit).count() > all.len()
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

    fn with_fault(run: Arc<Summary>, fault: Option<Fault>, replies: usize) -> Arc<Summary> {
        let mut run = Summary::clone(&run);
        run.answers
            .iter_mut()
            .flat_map(|check| &mut check.replies)
            .take(replies)
            .for_each(|answer| answer.fault = fault);
        run.into()
    }

    #[test]
    fn a_weak_model_is_sound_one_bad_replica_is_not_and_a_rollout_only_drifts() {
        let mut watch = Watch::default();
        let mut add = |revision, bad| {
            watch.add(check(revision, bad), 0.02);
            (watch.sound, watch.drift.map(|nats| nats > 0.02))
        };
        assert_eq!([add("a", 99), add("a", 99), add("a", 99)], [(Some(1.0), Some(false)); 3]);
        assert_eq!(add("a", 4), (Some(0.75), Some(false)));
        assert_eq!(add("b", 3).0, Some(1.0));
        assert_eq!([add("b", 1), add("b", 1), add("b", 1)], [(Some(1.0), Some(true)); 3]);
    }

    #[test]
    fn a_broken_revision_is_not_its_own_yardstick() {
        let mut watch = Watch::default();
        watch.add(with_fault(with_fault(check("a", 99), None, 24), Some(Fault::Failed), 1), 0.02);
        watch.add(with_fault(check("a", 99), None, 24), 0.02);
        watch.add(check("b", 99), 0.02);
        assert_eq!((watch.sound, watch.lost), (Some(0.0), Some(0)));
        for lost in [0, 2] {
            watch.add(with_fault(with_fault(check("c", 99), None, 24), Some(Fault::Refused), 2), 0.02);
            assert_eq!(watch.lost, Some(lost));
        }
    }
}
