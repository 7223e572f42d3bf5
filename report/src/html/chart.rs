//! The geometry of a small chart. The template draws it, and the style sheet colours it.

use std::fmt::Write;

use serde::Serialize;

use super::axis::Axis;

// The plot within the template's view box of 240 by 160.
const LEFT: f64 = 46.0;
const RIGHT: f64 = 226.0;
const TOP: f64 = 8.0;
const BOTTOM: f64 = 142.0;
/// How far the line of the timeout stands above the scale.
const BREAK: f64 = 18.0;

/// A height that stands for "at least the timeout". It is drawn apart, so it does not flatten the rest.
pub(super) const UNSERVED: f64 = f64::INFINITY;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Pen {
    Line,
    Dots,
    Band,
    Median,
}

/// Points of one side, in the units of the axes.
pub(super) struct Series {
    pub side: usize,
    pub pen: Pen,
    pub points: Vec<(f64, f64)>,
}

#[derive(Serialize)]
struct Mark {
    side: usize,
    pen: Pen,
    path: String,
}

#[derive(Serialize)]
pub(super) struct Chart {
    title: &'static str,
    columns: Vec<(i32, String)>,
    rows: Vec<(i32, String)>,
    /// The height of the timeout's line, if anything reaches it.
    timeout: Option<i32>,
    marks: Vec<Mark>,
}

impl Chart {
    /// `y` makes an axis for the finite heights. Without any point there is no chart.
    pub(super) fn new(
        title: &'static str,
        x: &Axis,
        y: impl Fn(Vec<f64>) -> Axis,
        mut series: Vec<Series>,
    ) -> Option<Self> {
        series.retain(|series| !series.points.is_empty());
        series.first()?;
        let heights = series.iter().flat_map(|series| &series.points).map(|(_, y)| *y);
        let (served, unserved): (Vec<_>, Vec<_>) = heights.partition(|height| height.is_finite());
        let (y, top) = (y(served), if unserved.is_empty() { TOP } else { TOP + BREAK });
        let across = |value| LEFT + (RIGHT - LEFT) * x.place(value);
        let down = |value| if value == UNSERVED { TOP } else { BOTTOM - (BOTTOM - top) * y.place(value) };
        let mark = |series: &Series| {
            let mut path = String::new();
            for (index, (x, y)) in series.points.iter().enumerate() {
                let start = if index == 0 || series.pen == Pen::Dots { "M" } else { " " };
                let dot = if series.pen == Pen::Dots { "h0" } else { "" };
                let _ = write!(path, "{start}{:.1} {:.1}{dot}", across(*x), down(*y));
            }
            Mark { side: series.side, pen: series.pen, path }
        };
        let ticks = |axis: &Axis, place: &dyn Fn(f64) -> f64| {
            axis.ticks.iter().map(|(value, label)| (place(*value).round() as i32, label.clone())).collect()
        };
        Some(Self {
            title,
            columns: ticks(x, &across),
            rows: ticks(&y, &down),
            timeout: unserved.first().map(|_| TOP as i32),
            marks: series.iter().map(mark).collect(),
        })
    }
}
