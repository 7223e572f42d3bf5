//! Absolute limits on a cell.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Target;
use crate::{Ending, Measure, Shape, text};

/// A ratio, written as `5%` or `0.05`.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Deserialize)]
#[serde(try_from = "serde_json::Value")]
pub struct Share(pub f64);

impl TryFrom<serde_json::Value> for Share {
    type Error = String;

    fn try_from(value: serde_json::Value) -> Result<Self, String> {
        let percent = value.as_str().and_then(|text| text.strip_suffix('%')?.trim().parse::<f64>().ok());
        // A bare 5 is more likely 5% than 500%.
        let share = percent.map(|percent| percent / 100.0).or(value.as_f64().filter(|share| *share <= 1.0));
        let share = share.filter(|share| share.is_finite() && *share >= 0.0);
        share.map(Self).ok_or_else(|| format!("{value} is no share; write it like 5% or 0.05"))
    }
}

impl JsonSchema for Share {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Share".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": ["number", "string"], "minimum": 0, "maximum": 1, "pattern": "%$"})
    }
}

/// A limit such as "TTFT p95 under 500 ms" or "delivery at least 99%".
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Objective {
    /// The target that it holds for. The default is all that have its measure.
    pub target: Option<String>,
    /// The pattern that it holds for. The default is all.
    pub pattern: Option<String>,
    /// The shape that it holds for. The default is all.
    pub shape: Option<String>,
    /// `delivery`, or a metric and a percentile such as `ttft_p95`.
    #[schemars(with = "String")]
    pub measure: Measure,
    /// The limit of a latency.
    #[serde(default, deserialize_with = "crate::duration::read")]
    #[schemars(with = "Option<String>")]
    pub under: Option<Duration>,
    /// The limit of delivery.
    pub at_least: Option<Share>,
}

impl Objective {
    /// Whether it holds for this shape of this pattern.
    pub fn covers(&self, pattern: &str, shape: &str) -> bool {
        self.pattern.as_ref().is_none_or(|name| name == pattern)
            && self.shape.as_ref().is_none_or(|name| Shape::is_named(shape, name))
    }

    pub(super) fn holds_for(&self, target: &Target) -> bool {
        self.is_meant_for(target)
            && !matches!(self.measure, Measure::Latency(metric, _) if !target.has(metric))
    }

    fn is_meant_for(&self, target: &Target) -> bool {
        self.target.as_ref().is_none_or(|name| *name == target.name)
    }

    /// The share of requests that must meet it.
    pub fn share(&self) -> f64 {
        match self.measure {
            Measure::Delivery => self.at_least.map_or(1.0, |share| share.0),
            Measure::Latency(_, percentile) => percentile.percent() as f64 / 100.0,
        }
    }

    /// Whether one request met it. None where the request has no such figure.
    pub fn is_met_by(&self, ending: &Ending) -> Option<bool> {
        let Measure::Latency(metric, _) = self.measure else { return Some(ending.reply().is_some()) };
        let Some(reply) = ending.reply() else { return metric.counts_unserved().then_some(false) };
        let limit = self.under?;
        let all = metric.observations(reply).count();
        let within = metric.observations(reply).filter(|latency| *latency < limit).count();
        (all > 0).then(|| within as f64 >= self.share() * all as f64)
    }

    /// The limit in words, without its pattern and shape.
    pub fn title(&self) -> String {
        match self.under {
            Some(limit) => format!("{} under {}", self.measure.title(), text::seconds(limit.as_secs_f64())),
            None => format!("delivery at least {}%", (self.share() * 1e6).round() / 1e4),
        }
    }

    pub(super) fn check(&self, targets: &[Target]) -> Result<(), String> {
        let any = |test: fn(&Self, &Target) -> bool| targets.iter().any(|target| test(self, target));
        if self.target.is_some() && any(Self::is_meant_for) && !any(Self::holds_for) {
            return Err(
                "its target does not stream, so it has only `delivery`, `e2e` and `served_e2e`".into()
            );
        }
        match (self.measure, self.under, self.at_least) {
            (Measure::Delivery, None, Some(share)) if share.0 <= 1.0 && self.shape.is_none() => Ok(()),
            (Measure::Delivery, ..) => {
                Err("it takes `at_least`, up to 100%, and no `under` or `shape`".into())
            }
            (Measure::Latency(..), Some(limit), None) if !limit.is_zero() => Ok(()),
            (Measure::Latency(..), ..) => Err("it takes `under`, such as 500ms, and no `at_least`".into()),
        }
    }
}
