//! What a tail usually is under a given load, and how far it strays from that.

use std::collections::VecDeque;

use infercanary_model::statistics::median;
use serde::{Deserialize, Serialize};

const DAY: u32 = 86_400;
const KEPT_FOR: u32 = 7 * DAY;
/// Past this many points, a new one is kept only if it is so many seconds after the last.
const DENSE: (usize, u32) = (144, 18 * 60);
/// Loads that differ by less than this share are alike. An hour of the day counts as much.
const ALIKE: f32 = 0.04;
/// A yardstick is the median of the points under a like load, and of at least this many of the nearest.
const NEAREST: usize = 9;
/// It takes this many points under as much load or more. A busier day than any before is not judged.
const FEWEST_AS_BUSY: usize = 3;

/// One tail and the conditions that it was measured under.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Point {
    /// In Unix seconds.
    pub at: u32,
    /// The output tokens a second of all the server's clients, or 0 where it does not say.
    pub load: f32,
    /// A trickle is other traffic than the pattern in full.
    pub held_back: bool,
    /// The logarithm of its seconds.
    pub tail: f32,
}

impl Point {
    /// By load or, where that is unknown, by the time of day, which users follow.
    fn distance(self, other: Self) -> f32 {
        let apart = self.at.abs_diff(other.at) % DAY;
        if self.load > 0.0 {
            (other.load / self.load).ln().abs()
        } else {
            ALIKE * apart.min(DAY - apart) as f32 / 3600.0
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct History(VecDeque<Point>);

impl History {
    pub(super) fn add(&mut self, point: Point) {
        self.0.retain(|known| known.at.abs_diff(point.at) < KEPT_FOR);
        if self.0.len() < DENSE.0 || self.0.back().is_some_and(|last| point.at.abs_diff(last.at) >= DENSE.1) {
            self.0.reserve_exact(1);
            self.0.push_back(point);
        }
    }

    /// The logarithm of the usual tail under the conditions of `now`.
    pub(super) fn usual(&self, now: Point) -> Option<f32> {
        let alike = self
            .0
            .iter()
            .filter(|known| (known.held_back, known.load > 0.0) == (now.held_back, now.load > 0.0));
        alike.clone().filter(|known| known.load >= now.load * (1.0 - ALIKE)).nth(FEWEST_AS_BUSY - 1)?;
        let mut all: Vec<_> = alike.map(|known| (now.distance(*known), known.tail)).collect();
        all.sort_by(|a, b| a.0.total_cmp(&b.0));
        all.truncate(all.partition_point(|(distance, _)| *distance <= ALIKE).max(NEAREST));
        median(all.iter().map(|(_, tail)| f64::from(*tail))).map(|tail| tail as f32)
    }
}

/// A limit is so many times the mean size of past changes, and at least the floor.
#[derive(Clone, Copy)]
pub(super) struct Caution {
    pub spreads: f32,
    pub floor: f32,
}

/// How far a rise, as a logarithm, may go. It follows the rises and falls that the target has shown.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Limit {
    /// Their mean size.
    spread: f32,
    seen: u32,
}

impl Default for Limit {
    /// It begins wide, as nothing is known of the spread.
    fn default() -> Self {
        Self { spread: 0.09, seen: 24 }
    }
}

impl Limit {
    const MEMORY: u32 = 1000;

    pub(super) fn with(self, caution: Caution) -> f32 {
        caution.floor.max(caution.spreads * self.spread)
    }

    /// An incident or a much faster revision teaches it nothing.
    pub(super) fn learn(&mut self, rise: f32, caution: Caution) {
        if rise.abs() <= self.with(caution) {
            self.seen = (self.seen + 1).min(Self::MEMORY);
            self.spread += (rise.abs() - self.spread) / self.seen as f32;
        }
    }
}
