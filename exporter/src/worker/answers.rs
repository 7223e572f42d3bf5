//! When a worker checks its target's answers.

use std::sync::Arc;

use infercanary_model::{Identity, answers};

use super::{Worker, observe};
use crate::{published::Published, state::Activity};

impl Worker {
    /// After their interval, and at once for a new revision, or on a dedicated target a new deployment.
    pub(super) fn are_answers_due(&self) -> bool {
        let (plan, status) = (&self.entry.plan, self.entry.status());
        let latest = status.last_runs.values().max_by_key(|run| run.at).map(|run| &run.summary.identity);
        let is_fresh = |asked: &Arc<Published>| {
            let known = &asked.summary.identity;
            let is_same = |now: &Identity| {
                now.revision == known.revision && (!now.dedicated || now.deployment == known.deployment)
            };
            plan.answers.as_ref().is_some_and(|answers| asked.at.elapsed() < answers.interval)
                && latest.is_none_or(is_same)
        };
        status.is_up() == Some(true) && !status.last_runs.get(answers::PATTERN).is_some_and(is_fresh)
    }

    pub(super) async fn answers(&mut self) {
        let entry = self.entry.clone();
        let Some(plan) = &entry.plan.answers else { return };
        self.afford(plan.tokens).await;
        entry.update(|status| status.activity = Activity::Running);
        let asked = self.probe.answers(&plan.questions, &mut |event| observe(&entry, None, event)).await;
        self.end_run();
        let Ok(summary) = asked.inspect_err(|error| self.note(Some(error))).map(Arc::new) else { return };
        // Each lease of an on-demand target is of another server.
        if summary.valid && !entry.plan.target.on_demand {
            let mut watch = entry.update(|status| status.answers.clone());
            Arc::make_mut(&mut watch).add(summary.clone(), plan.drift_limit);
            entry.update(|status| status.answers = watch);
        }
        entry.publish(summary);
    }
}
