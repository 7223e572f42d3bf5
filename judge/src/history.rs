//! Repeats of unchanged code, from which a machine's noise is learnt.

use std::collections::BTreeMap;

use infercanary_model::Summary;

use crate::pairs::Pair;

/// Fewer repeats, or repeats across fewer deployments, tell less than the assumed noise.
pub const FEWEST_REPEATS: usize = 5;
/// Older ones describe another machine.
const MOST_REPEATS: usize = 30;

/// Pairs of runs of one revision under one seed, the latest first.
#[derive(Default)]
pub(crate) struct Repeats<'a> {
    pub within_a_deployment: Vec<Pair<'a>>,
    pub across_restarts: Vec<Pair<'a>>,
}

impl<'a> Repeats<'a> {
    /// Those among `history`, which has the oldest first, of the same traffic on the same hardware as `like`.
    pub(crate) fn like(like: &Summary, history: &[&'a Summary]) -> Self {
        fn setup(run: &Summary) -> (&str, &str, &str, bool) {
            (&run.pattern, &run.workload, &run.identity.gpu, run.identity.simulated)
        }
        let (mut repeats, mut later, mut counts) = (Self::default(), BTreeMap::new(), BTreeMap::new());
        for run in history.iter().rev().filter(|run| setup(run) == setup(like)) {
            let identity = &run.identity;
            let code = (run.seed, &identity.revision, &run.target, &identity.version, &identity.model);
            let Some(next) = later.insert(code, *run) else { continue };
            let same = next.identity.deployment == identity.deployment;
            let kept = if same { &mut repeats.within_a_deployment } else { &mut repeats.across_restarts };
            let round = (run.seed, *counts.entry(run.seed).and_modify(|count| *count += 1).or_insert(0));
            kept.extend((kept.len() < MOST_REPEATS).then_some(Pair {
                baseline: run,
                candidate: next,
                round,
            }));
        }
        // Many repeats across one restart are still one draw of the deployments' term.
        let earlier: Vec<_> = repeats.across_restarts.iter().map(|pair| pair.baseline).collect();
        if deployments(&earlier) < FEWEST_REPEATS as f64 {
            repeats.across_restarts.clear();
        }
        repeats
    }
}

/// The number of equally used deployments that would average as well as those of these runs.
pub(crate) fn deployments(runs: &[&Summary]) -> f64 {
    let mut counts = BTreeMap::<_, f64>::new();
    runs.iter().for_each(|run| *counts.entry(&run.identity.deployment).or_default() += 1.0);
    (runs.len() as f64).powi(2) / counts.values().map(|count| count * count).sum::<f64>().max(1.0)
}
