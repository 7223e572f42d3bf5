//! The charts of one pattern, with a colour for each side.

use infercanary_model::{Histogram, Metric, Percentile, Summary, run::Detail, timeline::Point};

use super::{
    axis::{self, Axis},
    chart::{Chart, Pen, Series, UNSERVED},
};
use crate::matrix::group::Group;

const METRICS: [Metric; 5] = [Metric::Ttft, Metric::E2e, Metric::Tpot, Metric::Gap, Metric::LongestGap];
/// More runs than this are thinned evenly. The band and the median still come from all.
const MOST_DOTS: usize = 40;
const CURVE_STEPS: u32 = 60;
/// Curves end at the 99.9th percentile.
const MOST_NINES: f64 = 3.0;

/// One side's runs of the pattern.
pub(super) struct Drawn<'a> {
    pub colour: usize,
    pub group: &'a Group<'a>,
    /// Those of its runs that have histograms and a timeline.
    pub details: Vec<(&'a Summary, &'a Detail)>,
}

impl Drawn<'_> {
    fn series(&self, pen: Pen, points: impl IntoIterator<Item = (f64, f64)>) -> Series {
        Series { side: self.colour, pen, points: points.into_iter().collect() }
    }

    fn height(&self, metric: Metric, seconds: f64) -> f64 {
        if metric.counts_unserved() && seconds >= self.group.timeout() { UNSERVED } else { seconds }
    }

    fn curve(&self, shape: &str, metric: Metric) -> Series {
        let (mut merged, mut unserved) = (Histogram::default(), 0_u64);
        for (run, detail) in &self.details {
            let histogram = detail.histograms.get(shape).and_then(|all| all.get(&metric.served())?.open());
            if let (Some(histogram), Some(summary)) = (histogram, run.shapes.get(shape)) {
                merged.merge(&histogram);
                unserved += summary[metric].count.saturating_sub(histogram.count());
            }
        }
        let count = merged.count() + unserved;
        if count == 0 {
            let point = |percentile: &Percentile| {
                let seconds = self.group.quantile(shape, metric, *percentile)?.upper_median;
                Some((nines(percentile.percent() as f64), self.height(metric, seconds)))
            };
            return self.series(Pen::Dots, Percentile::ALL.iter().filter_map(point));
        }
        // A curve ends where its observations do.
        let end = (count as f64).log10().clamp(nines(50.0), MOST_NINES);
        let point = |step| {
            let x = end * f64::from(step) / f64::from(CURVE_STEPS);
            let seconds = merged.quantile(1.0 - 10_f64.powf(-x), unserved, self.group.timeout())?;
            Some((x, self.height(metric, seconds)))
        };
        self.series(Pen::Line, (1..=CURVE_STEPS).filter_map(point))
    }

    /// Its runs in order from `left` to `right`, within the band of their spread.
    fn strip(&self, (left, right): (f64, f64), value: impl Fn(&Summary) -> Option<f64>) -> Vec<Series> {
        let Some(spread) = self.group.spread(&value) else { return Vec::new() };
        let values: Vec<_> = self.group.runs.iter().filter_map(|run| value(run)).collect();
        let dots = values.iter().enumerate().step_by(values.len().div_ceil(MOST_DOTS));
        let across = |index| left + (right - left) * (index as f64 + 0.5) / values.len() as f64;
        let band = [(left, spread.low), (left, spread.high), (right, spread.high), (right, spread.low)];
        vec![
            self.series(Pen::Band, band),
            self.series(Pen::Median, [(left, spread.median), (right, spread.median)]),
            self.series(Pen::Dots, dots.map(|(index, value)| (across(index), *value))),
        ]
    }
}

/// A percentile's place on a scale that gives the tail room: 90 is 1, and 99 is 2.
fn nines(percent: f64) -> f64 {
    -(1.0 - percent / 100.0).log10()
}

fn latency_axis(heights: Vec<f64>) -> Axis {
    Axis::latency(heights.into_iter())
}

pub(super) fn curves(sides: &[Drawn<'_>], shape: &str) -> Vec<Chart> {
    let x = Axis::labelled(
        MOST_NINES + 1e-9,
        [50.0, 90.0, 99.0, 99.9].map(|percent| (nines(percent), format!("p{percent}"))),
    );
    let chart = |metric: Metric| {
        let series = sides.iter().map(|side| side.curve(shape, metric));
        Chart::new(metric.title(), &x, latency_axis, series.collect())
    };
    METRICS.into_iter().filter_map(chart).collect()
}

/// Where the side at `index` stands within the unit that begins at `start`.
fn lane(start: f64, index: usize, sides: usize) -> (f64, f64) {
    let width = 0.8 / sides as f64;
    let left = start + 0.1 + width * index as f64;
    (left + 0.08 * width, left + 0.92 * width)
}

pub(super) fn runs(sides: &[Drawn<'_>], shape: &str) -> Vec<Chart> {
    let slots = || (0..).map(f64::from).zip(Percentile::ALL);
    let x = Axis::labelled(3.0, slots().map(|(start, percentile)| (start + 0.5, percentile.to_string())));
    let chart = |metric: Metric| {
        let mut series = Vec::new();
        for (start, percentile) in slots() {
            for (index, side) in sides.iter().enumerate() {
                series.extend(side.strip(lane(start, index, sides.len()), |run| {
                    Some(side.height(metric, run.shapes.get(shape)?[metric].get(*percentile)?))
                }));
            }
        }
        Chart::new(metric.title(), &x, latency_axis, series)
    };
    METRICS.into_iter().filter_map(chart).collect()
}

fn ratio_axis(_: Vec<f64>) -> Axis {
    Axis::up_to(1.0, 0.5, |ratio| format!("{:.0}%", ratio * 100.0))
}

fn count_axis(heights: Vec<f64>) -> Axis {
    Axis::covering(heights.into_iter().fold(0.0, f64::max), 1.0, axis::plain)
}

pub(super) fn delivery(sides: &[Drawn<'_>]) -> Option<Chart> {
    let strip =
        |(index, side): (_, &Drawn<'_>)| side.strip(lane(0.0, index, sides.len()), |run| run.delivery);
    let x = Axis::labelled(1.0, [(0.5, "each run".into())]);
    Chart::new("delivery", &x, ratio_axis, sides.iter().enumerate().flat_map(strip).collect())
}

pub(super) fn timeline(sides: &[Drawn<'_>]) -> Vec<Chart> {
    /// Arrivals in a shorter step are mostly chance.
    const POINTS: usize = 48;
    type Reading = fn(&[Point], f64) -> Option<f64>;
    fn peak(points: &[Point], level: fn(&Point) -> Option<f64>) -> Option<f64> {
        points.iter().filter_map(level).reduce(f64::max)
    }
    let latest: Vec<_> =
        sides.iter().filter_map(|side| Some((side, &side.details.last()?.1.timeline))).collect();
    let seconds = latest.iter().map(|(_, line)| line.step * line.points.len() as f64).fold(0.0, f64::max);
    let x = Axis::up_to(seconds, 0.1, axis::seconds);
    let chart = |title, y: fn(Vec<f64>) -> Axis, read: Reading| {
        let series = latest.iter().map(|(side, line)| {
            let width = ((seconds / line.step) as usize / POINTS).max(1);
            let point = |(index, points): (usize, &[Point])| {
                let span = points.len() as f64 * line.step;
                Some(((index * width) as f64 * line.step + span / 2.0, read(points, span)?))
            };
            side.series(Pen::Line, line.points.chunks(width).enumerate().filter_map(point))
        });
        Chart::new(title, &x, y, series.collect())
    };
    let charts = [
        chart("offered, req/s", count_axis, |points, span| {
            Some(points.iter().map(|point| f64::from(point.offered)).sum::<f64>() / span)
        }),
        chart("in flight", count_axis, |points, _| peak(points, |point| Some(point.in_flight.into()))),
        chart("waiting in the server's queue", count_axis, |points, _| peak(points, |point| point.waiting)),
        chart("GPU utilisation", ratio_axis, |points, _| peak(points, |point| point.gpu)),
    ];
    charts.into_iter().flatten().collect()
}
