//! The likely cause of a regression or of a bad run. A wrong cause is worse than none.

mod cause;
mod change;
mod evidence;
mod inputs;
mod limits;
mod single;
mod steps;

use std::fmt;

use infercanary_model::{cell::Measure, figure::Figure, summary::Summary};
use serde::Serialize;

use self::change::Change;
pub use self::{cause::Cause, single::run};

/// What the evidence says. It is plain text, and may hold names from a config.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Explanation {
    /// The likely cause. There is none where the evidence is missing or mixed.
    pub cause: Option<Cause>,
    /// The finding in a few words.
    pub headline: String,
    /// The figures that show it.
    pub evidence: Vec<String>,
    /// What to look at next, as a sentence.
    pub advice: String,
}

impl Explanation {
    fn of(cause: Cause, evidence: impl IntoIterator<Item = Option<String>>) -> Self {
        Self {
            cause: Some(cause),
            headline: format!("Likely cause: {}", cause.title()),
            evidence: evidence.into_iter().flatten().collect(),
            advice: cause.advice().into(),
        }
    }

    fn unknown(headline: &str, evidence: impl IntoIterator<Item = Option<String>>, advice: &str) -> Self {
        let evidence = evidence.into_iter().flatten().collect();
        Self { cause: None, headline: headline.into(), evidence, advice: advice.into() }
    }

    /// The only finding, or a statement that there are several.
    fn single(mut findings: Vec<Self>) -> Option<Self> {
        if findings.len() < 2 {
            return findings.pop();
        }
        let brief =
            |finding: &Self| Some(format!("{} ({})", finding.cause?.title(), finding.evidence.first()?));
        Some(Self::unknown(
            "The evidence is mixed",
            findings.iter().map(brief),
            "Change one thing at a time.",
        ))
    }

    fn without_metrics(evidence: impl IntoIterator<Item = Option<String>>) -> Self {
        let advice = "Let infercanary read the server's /metrics, or each replica's behind a load balancer.";
        Self::unknown("No cause is named, because the server's evidence is missing", evidence, advice)
    }

    fn unclear(evidence: impl IntoIterator<Item = Option<String>>) -> Self {
        Self::unknown(
            "No single cause shows in the evidence",
            evidence,
            "Look at the server's log and the report's timeline.",
        )
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let evidence = self.evidence.join("; ");
        match (self.cause, evidence.split_at_checked(1)) {
            (Some(_), Some((first, rest))) => write!(f, "{}. {}{rest}.", self.headline, first.to_uppercase()),
            (_, _) if evidence.is_empty() => write!(f, "{}.", self.headline),
            _ => write!(f, "{}: {evidence}.", self.headline),
        }?;
        write!(f, " {}", self.advice)
    }
}

/// Why `measure` of `shape` is worse in the candidate's runs of one pattern than in the baseline's.
pub fn regression(
    baseline: &[&Summary],
    candidate: &[&Summary],
    shape: Option<&str>,
    measure: Measure,
) -> Explanation {
    let change = Change::new(baseline, candidate, shape, measure);
    // A changed input or limit also shows in the queue and the steps, so those are asked last.
    let roots = [
        inputs::errors,
        inputs::lengths,
        inputs::other_traffic,
        inputs::cache_hits,
        inputs::replicas,
        inputs::throttling,
        inputs::network,
        limits::smaller_kv_cache,
        limits::lower_sequence_limit,
        limits::larger_batches,
        limits::slower_despite_a_limit,
    ];
    if let Some(found) = Explanation::single(roots.iter().filter_map(|root| root(&change)).collect()) {
        return found;
    }
    let seen = [change.gap(), change.running(), change.waiting()];
    if change.figure(Figure::MeanRunning).is_none() {
        return Explanation::without_metrics(seen);
    }
    steps::cause(&change).unwrap_or_else(|| Explanation::unclear(seen))
}
