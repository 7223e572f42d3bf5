//! The likely cause of a regression or of a bad run. A wrong cause is worse than none.

mod cause;
mod change;
mod evidence;
mod inputs;
mod limits;
mod single;
mod steps;

use infercanary_model::{Figure, Measure, Summary};

use self::change::Change;
pub use self::{
    cause::{Cause, Diagnosis, Explanation, Fact, Quantity, Symptom},
    evidence::{error_reasons, slow_replica},
    single::run,
};

/// Why `measure` of `shape` is worse in the candidate's runs of one pattern than in the baseline's.
pub fn regression(
    baseline: &[&Summary],
    candidate: &[&Summary],
    shape: Option<&str>,
    measure: Measure,
) -> Explanation {
    let engine = candidate.last().map(|run| run.identity.engine.clone()).unwrap_or_default();
    Explanation { engine, ..cause(&Change::new(baseline, candidate, shape, measure)) }
}

fn cause(change: &Change<'_>) -> Explanation {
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
    let mut found: Vec<_> = roots.iter().filter_map(|root| root(change)).collect();
    if found.len() > 1 {
        let suspect =
            |one: &Explanation| Some(Fact::Suspect(one.cause()?, one.facts.first()?.clone().into()));
        return Explanation::new(Diagnosis::Mixed, found.iter().map(suspect));
    }
    let seen = [change.gap(), change.moved(Figure::MeanRunning), change.moved(Figure::PeakWaiting)];
    found.pop().unwrap_or_else(|| match change.figure(Figure::MeanRunning) {
        None => Explanation::new(Diagnosis::NoMetrics, seen),
        Some(_) => steps::cause(change).unwrap_or_else(|| Explanation::new(Diagnosis::Unclear, seen)),
    })
}
