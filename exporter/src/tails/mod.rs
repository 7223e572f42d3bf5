//! The tails that the regression alert watches: the p95 of a target's latest served requests, each held against
//! its own history under a like load. `docs/alerts.md` states the rule.

mod usual;

use std::collections::{BTreeMap, VecDeque};

use infercanary_model::{Figure, Histogram, Metric, Pattern, run::Run, statistics::median};
use serde::{Deserialize, Serialize};

use self::usual::{Caution, History, Limit, Point};

const METRICS: [Metric; 2] = [Metric::ServedTtft, Metric::ServedE2e];
const QUANTILE: f64 = 0.95;
/// Runs of a rare shape are merged into one batch until it has this many requests.
const FEWEST_REQUESTS: usize = 20;
/// A run with more is thinned to this many evenly spaced ranks.
const MOST_REQUESTS: u64 = 400;
/// A tail is the median of this many batches, so that a stall or two cannot move it but a lasting change does.
const WINDOW: usize = 5;
/// It appears with so many batches, once they hold as many runs as a window.
const FEWEST_BATCHES: usize = 3;
/// This many of the latest batches are no yardstick yet.
const RECENT: usize = 12;
/// Added to each tail, so that the client's own jitter is no rise.
const JITTER: f32 = 0.001;
/// A target has a dozen tails that could each raise a false alarm: about 4.8 standard deviations, and 40%.
const ONE: Caution = Caution { spreads: 6.0, floor: 0.336 };
/// For all of a metric's together: about 3.6 standard deviations, and 16%.
const JOINT: Caution = Caution { spreads: 4.5, floor: 0.148 };

/// Each deployment is a little fast or slow: by a tenth at most, as its latest rounds show.
const MOST_LEVEL: f32 = 0.095;
const LEVEL_ROUNDS: usize = 24;

/// The recent p95 of one metric of one shape.
#[derive(Clone, Debug, PartialEq)]
pub struct Tail {
    pub pattern: String,
    pub shape: String,
    pub metric: Metric,
    pub seconds: f64,
    /// Missing while its history has no load like the present one.
    pub limit: Option<f64>,
}

/// What a target's tails come to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Judged {
    pub tails: Vec<Tail>,
    /// For each metric, its tails together as a share of their limit.
    pub joint: Vec<(Metric, f64)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Batch {
    seconds: Vec<f32>,
    runs: u32,
    held_back_runs: u32,
    load_sum: f32,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Closed {
    point: Point,
    runs: u32,
    /// Over the usual tail, as a logarithm.
    rise: Option<f32>,
}

/// One metric of one shape.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Cell {
    open: Batch,
    /// The newest first.
    recent: VecDeque<Closed>,
    history: History,
    limit: Limit,
}

impl Cell {
    fn add(&mut self, run: &Run, histogram: &Histogram) {
        let (summary, batch) = (&run.summary, &mut self.open);
        batch.seconds.extend(histogram.thinned(MOST_REQUESTS).into_iter().map(|seconds| seconds as f32));
        batch.load_sum += (summary.figures.get(Figure::ServerOutputTokens).unwrap_or(0.0)
            / summary.duration.max(1e-3)) as f32;
        (batch.runs, batch.held_back_runs) =
            (batch.runs + 1, batch.held_back_runs + u32::from(summary.held_back > summary.offered));
        if batch.seconds.len() < FEWEST_REQUESTS {
            return;
        }
        let Batch { mut seconds, runs, held_back_runs, load_sum } = std::mem::take(batch);
        seconds.sort_by(f32::total_cmp);
        let tail = (seconds[(QUANTILE * seconds.len() as f64).ceil() as usize - 1] + JITTER).ln();
        let point = Point {
            at: summary.ended as u32,
            load: load_sum / runs as f32,
            held_back: 2 * held_back_runs > runs,
            tail,
        };
        self.recent.push_front(Closed {
            point,
            runs,
            rise: self.history.usual(point).map(|usual| tail - usual),
        });
        if self.recent.len() > RECENT {
            self.recent.pop_back().into_iter().for_each(|oldest| self.history.add(oldest.point));
        }
        self.rise().into_iter().for_each(|rise| self.limit.learn(rise, ONE));
    }

    fn runs(&self) -> u32 {
        self.recent.iter().take(WINDOW).map(|batch| batch.runs).sum()
    }

    /// The median of a figure over the window, if enough batches have it.
    fn median(&self, figure: fn(&Closed) -> Option<f32>) -> Option<f32> {
        let all = Vec::from_iter(self.recent.iter().take(WINDOW).filter_map(figure).map(f64::from));
        let is_enough = all.len() >= FEWEST_BATCHES && self.runs() >= WINDOW as u32;
        median(all).filter(|_| is_enough).map(|value| value as f32)
    }

    fn rise(&self) -> Option<f32> {
        self.median(|batch| batch.rise)
    }

    /// Of the batches that lie within a window's number of runs.
    fn latest_rises(&self) -> impl Iterator<Item = f32> {
        let within = self.recent.iter().scan(self.open.runs, |runs, batch| {
            *runs += batch.runs;
            (*runs <= WINDOW as u32).then_some(batch.rise)
        });
        within.flatten()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct OfPattern {
    /// Runs of other traffic are no yardstick.
    workload: String,
    shapes: BTreeMap<String, BTreeMap<Metric, Cell>>,
}

/// All of a metric's tails together.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Joint {
    /// After each run, the newest first.
    rises: VecDeque<f32>,
    limit: Limit,
}

impl Joint {
    fn add(&mut self, rise: f32, runs_in_a_round: usize) {
        self.rises.push_front(rise);
        self.rises.truncate(LEVEL_ROUNDS * runs_in_a_round);
        self.limit.learn(self.over_level(rise), JOINT);
    }

    fn over_level(&self, rise: f32) -> f32 {
        let level = median(self.rises.iter().copied().map(f64::from)).unwrap_or(0.0) as f32;
        rise - level.clamp(-MOST_LEVEL, MOST_LEVEL)
    }
}

/// The tails of one target.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tails {
    patterns: BTreeMap<String, OfPattern>,
    joints: BTreeMap<Metric, Joint>,
}

impl Tails {
    /// Takes in a finished run, unless it is invalid.
    pub fn add(&mut self, run: &Run) {
        let Some(detail) = run.detail.as_ref().filter(|_| run.summary.valid) else { return };
        let known = self.patterns.entry(run.summary.pattern.clone()).or_default();
        if known.workload != run.summary.workload {
            *known = OfPattern { workload: run.summary.workload.clone(), ..OfPattern::default() };
        }
        for metric in METRICS {
            let histograms =
                detail.histograms.iter().filter_map(|(shape, all)| Some((shape, all.get(&metric)?.open()?)));
            for (shape, histogram) in histograms {
                known
                    .shapes
                    .entry(shape.clone())
                    .or_default()
                    .entry(metric)
                    .or_default()
                    .add(run, &histogram);
            }
        }
        for metric in METRICS {
            if let Some(rise) = self.joint_rise(metric) {
                self.joints.entry(metric).or_default().add(rise, self.patterns.len());
            }
        }
    }

    /// Forgets the patterns that the target no longer has.
    pub(crate) fn keep_only(&mut self, patterns: &[Pattern]) {
        self.patterns.retain(|name, _| patterns.iter().any(|pattern| pattern.name == *name));
    }

    fn cells(&self) -> impl Iterator<Item = (&String, &String, Metric, &Cell)> {
        let shapes = self
            .patterns
            .iter()
            .flat_map(|(pattern, all)| all.shapes.iter().map(move |shape| (pattern, shape)));
        shapes.flat_map(|(pattern, (shape, cells))| {
            cells.iter().map(move |(metric, cell)| (pattern, shape, *metric, cell))
        })
    }

    /// The median rise of all of a metric's batches in the latest rounds. A rare shape's older ones would dilute it.
    fn joint_rise(&self, metric: Metric) -> Option<f32> {
        let cells = self.cells().filter(|cell| cell.2 == metric);
        let rises = Vec::from_iter(cells.flat_map(|(.., cell)| cell.latest_rises()).map(f64::from));
        (rises.len() >= WINDOW).then(|| median(rises)).flatten().map(|rise| rise as f32)
    }

    pub fn judged(&self) -> Judged {
        let seconds = |tail: f32| (f64::from(tail.exp() - JITTER) * 1e6).round() / 1e6;
        let tail = |(pattern, shape, metric, cell): (&String, &String, Metric, &Cell)| {
            let tail = cell.median(|batch| Some(batch.point.tail))?;
            let limit = cell.rise().map(|rise| seconds(tail - rise + cell.limit.with(ONE)));
            Some(Tail {
                pattern: pattern.clone(),
                shape: shape.clone(),
                metric,
                seconds: seconds(tail),
                limit,
            })
        };
        let joint = |(metric, joint): (&Metric, &Joint)| {
            Some((
                *metric,
                f64::from(joint.over_level(self.joint_rise(*metric)?) - joint.limit.with(JOINT)).exp(),
            ))
        };
        Judged {
            tails: self.cells().filter_map(tail).collect(),
            joint: self.joints.iter().filter_map(joint).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use infercanary_model::{Stored, Summary, run::Detail};

    use super::*;

    /// Adds a run whose TTFTs are 1 to `requests` times `millis`, and gives its tail as a share of the limit.
    fn add(tails: &mut Tails, requests: u64, millis: u64, load: f64) -> Option<(f64, Option<f64>)> {
        let mut histogram = Histogram::default();
        (1..=requests).for_each(|rank| histogram.record(Duration::from_millis(rank * millis)));
        let histograms = [("small".into(), [(Metric::ServedTtft, Stored::Open(histogram))].into())].into();
        let mut summary = Summary { valid: true, duration: 1.0, ..Summary::default() };
        summary.figures.set(Figure::ServerOutputTokens, Some(load));
        tails.add(&Run { summary, detail: Some(Detail { histograms, ..Detail::default() }) });
        tails
            .judged()
            .tails
            .first()
            .map(|tail| ((tail.seconds * 100.0).round(), tail.limit.map(|limit| tail.seconds / limit)))
    }

    #[test]
    fn two_slow_runs_leave_the_tail_and_a_third_moves_it() {
        let mut tails = Tails::default();
        let seen =
            [1, 1, 1, 1, 1, 10, 10, 10].map(|millis| add(&mut tails, 200, millis, 0.0).map(|tail| tail.0));
        assert_eq!(seen[3..], [None, Some(19.), Some(19.), Some(19.), Some(190.)]);
    }

    #[test]
    fn a_large_run_keeps_its_tail_when_thinned_and_small_ones_are_merged() {
        let mut tails = Tails::default();
        let tail = [(); 5].map(|()| add(&mut tails, 2000, 1, 0.0))[4].unwrap().0;
        assert!((tail / 190.0 - 1.0).abs() < 0.01, "{tail}");
        let mut tails = Tails::default();
        assert_eq!((1..).find(|_| add(&mut tails, 2, 1, 0.0).is_some()), Some(30));
    }

    #[test]
    fn a_tail_is_held_against_those_under_a_like_load_also_after_a_restart() {
        let mut tails = Tails::default();
        for run in 0..100 {
            add(&mut tails, 100, [1, 2][run % 2], [100.0, 200.0][run % 2]);
        }
        let stored = serde_json::to_string(&tails).unwrap();
        let is_over = |millis, load| {
            let mut tails = serde_json::from_str(&stored).unwrap();
            [(); 5].map(|()| add(&mut tails, 100, millis, load))[4].unwrap().1.map(|share| share > 1.0)
        };
        assert_eq!(
            [is_over(2, 100.0), is_over(2, 200.0), is_over(4, 300.0)],
            [Some(true), Some(false), None]
        );
    }
}
