//! The tail that alerts watch: the p95 of a target's latest served requests.
//!
//! One gentle run is too small for a p95, and a time window in PromQL is too short for a target that is
//! held back or rarely measured. So runs are merged here, by count, and the result suits any store.

use std::collections::VecDeque;

use infercanary_model::{Histogram, Metric, Pattern, Shape, run::Run};

const METRICS: [Metric; 2] = [Metric::ServedTtft, Metric::ServedE2e];
const QUANTILE: f64 = 0.95;
/// The slowest runs are left out, so that a stall or two cannot move the tail but a lasting change does.
const LEFT_OUT: usize = 2;
const FEWEST_RUNS: usize = 5;
const FEWEST_REQUESTS: u64 = 60;
/// Of each pattern. A shape that is too rare to fill them has no tail.
const MOST_RUNS: usize = 24;
/// A run with more requests is thinned to this many evenly spaced ranks.
const MOST_POINTS: u64 = 200;

/// The recent p95 of one metric of one shape.
#[derive(Clone, Debug, PartialEq)]
pub struct Tail {
    pub pattern: String,
    pub shape: String,
    pub metric: Metric,
    pub seconds: f64,
}

/// One metric of one shape in one run.
#[derive(Clone)]
struct Part {
    shape: Shape,
    metric: Metric,
    requests: u64,
    tail: f64,
    points: Vec<f32>,
}

impl Part {
    fn new(shape: &Shape, metric: Metric, histogram: &Histogram) -> Self {
        let (requests, tail) = (histogram.count(), histogram.quantile(QUANTILE, 0, 0.0).unwrap_or(0.0));
        let points = histogram.thinned(MOST_POINTS).into_iter().map(|seconds| seconds as f32).collect();
        // A shape is the same in two patterns whatever its weight in each.
        Self { shape: Shape { weight: 1.0, ..shape.clone() }, metric, requests, tail, points }
    }
}

#[derive(Clone)]
struct Kept {
    pattern: String,
    /// It was held back to one request at a time, which is the same traffic in every pattern.
    trickle: bool,
    parts: Vec<Part>,
}

/// The latest runs of one target, newest first.
#[derive(Clone, Default)]
pub struct Tails(VecDeque<Kept>);

impl Tails {
    /// Takes in a finished run of `pattern`, unless it is invalid.
    pub fn add(&mut self, pattern: &Pattern, run: &Run) {
        let Some(detail) = run.detail.as_ref().filter(|_| run.summary.valid) else { return };
        let part = |shape: &Shape, metric| {
            Some(Part::new(shape, metric, &*detail.histograms.get(&shape.name)?.get(&metric)?.open()?))
        };
        let parts = pattern.shapes.iter().flat_map(|shape| METRICS.map(|metric| part(shape, metric)));
        self.0.push_front(Kept {
            pattern: pattern.name.clone(),
            trickle: run.summary.held_back > 0 && run.summary.peak_in_flight <= 1,
            parts: parts.flatten().collect(),
        });
        let mut runs = 0;
        self.0.retain(|kept| {
            runs += usize::from(kept.pattern == pattern.name);
            kept.pattern != pattern.name || runs <= MOST_RUNS
        });
    }

    /// Every tail that has enough requests behind it.
    pub fn get(&self) -> Vec<Tail> {
        let (mut tails, mut seen) = (Vec::new(), Vec::new());
        for latest in &self.0 {
            if !seen.contains(&&latest.pattern) {
                seen.push(&latest.pattern);
                tails.extend(latest.parts.iter().filter_map(|part| self.tail(latest, part)));
            }
        }
        tails
    }

    fn tail(&self, latest: &Kept, like: &Part) -> Option<Tail> {
        let (mut parts, mut runs) = (Vec::new(), 0);
        let alike =
            |part: &&Part| part.requests > 0 && part.metric == like.metric && part.shape == like.shape;
        for kept in &self.0 {
            let own = kept.pattern == latest.pattern;
            parts.extend(kept.parts.iter().find(alike).filter(|_| own || (kept.trickle && latest.trickle)));
            runs += usize::from(own);
            if own && runs >= FEWEST_RUNS {
                parts.sort_by(|one, other| other.tail.total_cmp(&one.tail));
                if let Some(seconds) = parts.get(LEFT_OUT..).and_then(merged_tail) {
                    let (pattern, shape) = (latest.pattern.clone(), like.shape.name.clone());
                    return Some(Tail { pattern, shape, metric: like.metric, seconds });
                }
            }
        }
        None
    }
}

/// By nearest rank, if there are enough requests.
fn merged_tail(parts: &[&Part]) -> Option<f64> {
    let requests =
        Some(parts.iter().map(|part| part.requests).sum::<u64>()).filter(|n| *n >= FEWEST_REQUESTS)?;
    let mut points = Vec::new();
    for part in parts {
        let weight = part.requests as f64 / part.points.len() as f64;
        points.extend(part.points.iter().map(|seconds| (*seconds, weight)));
    }
    points.sort_by(|one, other| one.0.total_cmp(&other.0));
    let mut left = QUANTILE * requests as f64 - 1e-6;
    points.into_iter().find_map(|(seconds, weight)| {
        left -= weight;
        (left <= 0.0).then_some((f64::from(seconds) * 1e6).round() / 1e6)
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use infercanary_model::{
        Stored, Summary,
        builtin::{self, Size},
        run::Detail,
    };

    use super::*;

    /// Adds a run whose TTFTs are 1 to `requests` times `micros`, and gives the tail of `steady`.
    fn add(tails: &mut Tails, pattern: &str, requests: u64, micros: u64, held_back: u64) -> Option<f64> {
        let mut histogram = Histogram::default();
        (1..=requests).for_each(|rank| histogram.record(Duration::from_micros(rank * micros)));
        let histograms = [("small".into(), [(Metric::ServedTtft, Stored::Open(histogram))].into())].into();
        let summary = Summary { valid: true, held_back, peak_in_flight: 1, ..Summary::default() };
        let run = Run { summary, detail: Some(Detail { histograms, ..Detail::default() }) };
        tails.add(&builtin::named(pattern, Size::Gentle).unwrap(), &run);
        tails.get().iter().find(|tail| tail.pattern == "steady").map(|tail| tail.seconds * 1e6)
    }

    #[test]
    fn two_slow_runs_leave_the_tail_and_a_third_moves_it() {
        let mut tails = Tails::default();
        let seen = [1, 1, 1, 1, 1, 10, 10, 10].map(|micros| add(&mut tails, "steady", 100, micros, 0));
        assert_eq!(
            seen.map(|tail| tail.map(f64::round))[3..],
            [None, Some(95.), Some(95.), Some(95.), Some(850.)]
        );
    }

    #[test]
    fn a_large_run_keeps_its_tail_when_thinned() {
        let mut tails = Tails::default();
        let tail = [(); 5].map(|()| add(&mut tails, "steady", 2000, 1, 0))[4].unwrap();
        assert!((tail / 1900.0 - 1.0).abs() < 0.005, "{tail}");
    }

    #[test]
    fn small_runs_are_merged_until_there_are_enough_and_only_trickles_across_patterns() {
        let rounds_needed = |held_back| {
            let mut tails = Tails::default();
            (1..30).find(|_| {
                add(&mut tails, "steady", 6, 1, held_back);
                add(&mut tails, "burst", 6, 1, held_back).is_some()
            })
        };
        assert_eq!((rounds_needed(0), rounds_needed(50)), (Some(12), Some(6)));
    }
}
