//! A run's tokens, over all of its shapes.

use crate::{Figure, Metric, ShapeSummary, Summary};

/// So many tokens of a request may be cached unasked: those of a chat template, in whole blocks.
pub const TEMPLATE_TOKENS: f64 = 64.0;

/// A count over all shapes of a run.
pub fn sum(run: &Summary, count: fn(&ShapeSummary) -> u64) -> f64 {
    run.shapes.values().map(|shape| count(shape) as f64).sum()
}

/// The share of prompt tokens that came from the prefix cache: by the replies, else by the server's counters.
pub fn hit_ratio(run: &Summary) -> Option<f64> {
    let told = run.shapes.values().filter_map(|shape| shape.cached_tokens).reduce(u64::saturating_add);
    told.map(|cached| cached as f64 / sum(run, |shape| shape.prompt_tokens)).or(counted_hit_ratio(run))
}

/// Whether more of a run's prompts came from the cache than its shapes and a chat template explain.
pub fn has_unmeant_hits(run: &Summary) -> bool {
    let explained = sum(run, |shape| shape.repeated_tokens)
        + TEMPLATE_TOKENS * sum(run, |shape| shape[Metric::ServedE2e].count);
    hit_ratio(run).is_some_and(|ratio| ratio * sum(run, |shape| shape.prompt_tokens) > explained)
}

/// The server's own counters cover other people's requests too, so they tell only where we were alone.
pub fn counted_hit_ratio(run: &Summary) -> Option<f64> {
    run.figures.get(Figure::CacheHits).filter(|_| !run.shared_the_server())
}
