//! The gate's settings.

use std::{collections::BTreeMap, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;
use smart_default::SmartDefault;

use super::{Http, Share, check_wait};
use crate::Measure;

/// How the gate judges.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema, SmartDefault)]
#[serde(default, deny_unknown_fields)]
pub struct Gate {
    /// The slowdown in token pace that a pass rules out. The other latency margins are multiples of it.
    #[default(Share(0.1))]
    pub margin: Share,
    /// Changes to the default tolerances and margins. Of several that match a measure, the last wins.
    pub tolerances: Vec<Tolerance>,
    /// The most pairs that one command measures, and the pair at which the gate gives its last word.
    #[default(12)]
    pub max_pairs: usize,
    /// How long one command may go on measuring.
    #[serde(deserialize_with = "crate::duration::read")]
    #[schemars(with = "String")]
    #[default(Duration::from_secs(3 * 3_600))]
    pub time_limit: Duration,
    /// A run that is older than this is not used.
    #[serde(deserialize_with = "crate::duration::read")]
    #[schemars(with = "String")]
    #[default(Duration::from_secs(7 * 86_400))]
    pub max_age: Duration,
}

impl Gate {
    pub(super) fn check(&self) -> Result<(), String> {
        if self.margin.0 < 0.01 {
            return Err("`margin` must be at least 1%".into());
        }
        if !(3..=100).contains(&self.max_pairs) {
            return Err("`max_pairs` must be from 3 to 100".into());
        }
        check_wait("time_limit", self.time_limit)?;
        check_wait("max_age", self.max_age)
    }
}

/// How much worse some measures may get. A key that is left out matches all.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tolerance {
    /// The pattern that it holds for.
    pub pattern: Option<String>,
    /// The shape that it holds for.
    pub shape: Option<String>,
    /// `delivery`, or a metric and a percentile such as `ttft_p95`.
    #[schemars(with = "Option<String>")]
    pub measure: Option<Measure>,
    /// A smaller change is never a regression.
    pub tolerance: Option<Share>,
    /// The margin: a pass must rule out a change this large. The default is twice the tolerance.
    pub budget: Option<Share>,
    /// Show the measures but do not judge them.
    pub ignore: bool,
}

/// How the gate reaches Prometheus or a compatible store.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Prometheus {
    /// Credentials, TLS and tenant headers.
    pub http: Http,
    /// Labels that the exporter's series must have, such as `cluster: eu-1`.
    pub matchers: BTreeMap<String, String>,
}

impl Prometheus {
    pub(super) fn check(&self) -> Result<(), String> {
        let is_label = |name: &str| {
            name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        match self.matchers.keys().find(|name| !is_label(name)) {
            Some(name) => Err(format!("`{name}` in `matchers` is not a label name")),
            None => self.http.check(),
        }
    }
}
