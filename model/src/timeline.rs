//! How a run unfolded, in a bounded number of points.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

/// Past this many points, neighbours are merged.
const MOST_POINTS: usize = 256;

/// One step of a timeline. Levels are the highest seen within it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub offered: u32,
    pub in_flight: u32,
    /// Requests in the server's queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<f64>,
    /// GPU utilisation, from 0 to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu: Option<f64>,
}

/// Points at equal steps from the start of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, SmartDefault)]
pub struct Timeline {
    /// Seconds a point.
    #[default(0.125)]
    pub step: f64,
    pub points: Vec<Point>,
}

impl Timeline {
    /// The point that holds `at`. New points start with the requests that are still `in_flight`.
    pub(crate) fn point(&mut self, at: Duration, in_flight: u32) -> &mut Point {
        loop {
            let index = (at.as_secs_f64() / self.step) as usize;
            if index < MOST_POINTS {
                if index >= self.points.len() {
                    self.points.resize(index + 1, Point { in_flight, ..Point::default() });
                }
                return &mut self.points[index];
            }
            self.points = self.points.chunks(2).map(merge).collect();
            self.step *= 2.0;
        }
    }
}

fn merge(points: &[Point]) -> Point {
    Point {
        offered: points.iter().map(|point| point.offered).sum(),
        in_flight: points.iter().map(|point| point.in_flight).max().unwrap_or_default(),
        waiting: points.iter().filter_map(|point| point.waiting).reduce(f64::max),
        gpu: points.iter().filter_map(|point| point.gpu).reduce(f64::max),
    }
}

/// Raises a level to `value`, if that is known and higher.
pub(crate) fn raise(level: &mut Option<f64>, value: Option<f64>) {
    *level = level.iter().copied().chain(value).reduce(f64::max);
}
