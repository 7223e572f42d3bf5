//! A token count: fixed, or drawn per request.

use std::f64::consts::TAU;

use rand::{RngExt, rngs::ChaCha8Rng};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_untagged::UntaggedEnumVisitor;

use crate::limits;

/// The standard normal distribution's 95th percentile.
const Z95: f64 = 1.644_853_626_951_472;

/// A number of tokens, or a distribution of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Length {
    /// Always this many.
    Fixed(u32),
    /// Drawn for each request.
    Drawn(Distribution),
}

/// Uniform from `min` to `max` or, given `median` and `p95`, log-normal and clamped to them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Distribution {
    /// The fewest tokens.
    pub min: u32,
    /// The most tokens.
    pub max: u32,
    /// The median of a log-normal distribution.
    pub median: Option<u32>,
    /// Its 95th percentile.
    pub p95: Option<u32>,
}

impl Length {
    /// The fewest and the most tokens.
    pub fn range(self) -> (u32, u32) {
        match self {
            Self::Fixed(tokens) => (tokens, tokens),
            Self::Drawn(drawn) => (drawn.min, drawn.max),
        }
    }

    pub(crate) fn draw(self, rng: &mut ChaCha8Rng) -> u32 {
        let Self::Drawn(Distribution { min, max, median, p95 }) = self else {
            return self.range().0;
        };
        let (u, v): (f64, f64) = (rng.random(), rng.random());
        let tokens = match median.zip(p95) {
            None => f64::from(min) + (u * f64::from(max - min + 1)).floor(),
            Some((median, p95)) => {
                // Written out, because no release of a library may change what a seed draws.
                let normal = (-2.0 * (1.0 - u).ln()).sqrt() * (TAU * v).cos();
                let (median, p95) = (f64::from(median), f64::from(p95));
                (median * (p95 / median).powf(normal / Z95)).round()
            }
        };
        (tokens as u32).clamp(min, max)
    }

    pub(crate) fn check(self) -> Result<(), String> {
        let (min, max) = self.range();
        if min == 0 || max > limits::TOKENS {
            return Err(format!("must be from 1 to {} tokens", limits::TOKENS));
        }
        let Self::Drawn(drawn) = self else { return Ok(()) };
        match (drawn.median, drawn.p95) {
            (None, None) if min <= max => Ok(()),
            (Some(median), Some(p95)) if [min, median, p95, max].is_sorted() => Ok(()),
            (None, Some(_)) | (Some(_), None) => Err("needs both `median` and `p95`, or neither".into()),
            _ => Err("needs min <= median <= p95 <= max".into()),
        }
    }
}

// An untagged derive would swallow the name of a mistyped key.
impl<'de> Deserialize<'de> for Length {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        UntaggedEnumVisitor::new()
            .expecting("a whole number of tokens, or {min, max}")
            .u64(|tokens| Ok(Self::Fixed(u32::try_from(tokens).unwrap_or(u32::MAX))))
            .map(|map| map.deserialize().map(Self::Drawn))
            .deserialize(deserializer)
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn draws_follow_their_distribution() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let mut sorted = |min, max, median, p95| {
            let length = Length::Drawn(Distribution { min, max, median, p95 });
            let mut drawn: Vec<_> = (0..20_000).map(|_| length.draw(&mut rng)).collect();
            drawn.sort_unstable();
            drawn
        };
        let uniform = sorted(10, 19, None, None);
        assert_eq!([uniform[0], uniform[9_000], uniform[19_999]], [10, 14, 19]);
        let skewed = sorted(8, 4096, Some(500), Some(2000));
        assert!(skewed[10_000].abs_diff(500) < 15 && skewed[19_000].abs_diff(2000) < 80);
        assert_eq!(skewed[19_999], 4096);
    }
}
