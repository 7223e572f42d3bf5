//! What can be compared between runs: a metric at a percentile, or delivery.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::named_enum;

named_enum! {
    /// A latency distribution of one shape.
    Metric {
        /// Time to the first output, with unserved requests at the timeout.
        Ttft = "ttft",
        /// Time to the last token, with unserved requests at the timeout.
        E2e = "e2e",
        /// Time to the first output of served requests.
        ServedTtft = "served_ttft",
        /// Time to the last token of served requests.
        ServedE2e = "served_e2e",
        /// Time per output token after the first chunk, once per served request.
        Tpot = "tpot",
        /// Each interval between token chunks of served requests.
        Gap = "gap",
        /// The longest interval between token chunks of each served request.
        LongestGap = "longest_gap",
    }
}

impl Metric {
    /// The name in a sentence.
    pub const fn title(self) -> &'static str {
        match self {
            Self::Ttft => "TTFT",
            Self::E2e => "end-to-end",
            Self::ServedTtft => "served TTFT",
            Self::ServedE2e => "served end-to-end",
            Self::Tpot => "TPOT",
            Self::Gap => "gap",
            Self::LongestGap => "longest gap",
        }
    }

    /// Whether unserved requests enter it, at the timeout.
    pub const fn counts_unserved(self) -> bool {
        matches!(self, Self::Ttft | Self::E2e)
    }
}

named_enum! {
    /// The quantiles that a summary keeps.
    Percentile {
        /// The median.
        P50 = "p50",
        /// The 95th percentile.
        P95 = "p95",
        /// The 99th percentile.
        P99 = "p99",
    }
}

impl Percentile {
    /// 50, 95 or 99.
    pub const fn percent(self) -> u64 {
        match self {
            Self::P50 => 50,
            Self::P95 => 95,
            Self::P99 => 99,
        }
    }
}

/// The figure in a cell. A config spells it `delivery` or like `ttft_p95`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Measure {
    /// Served over offered requests, for a whole pattern.
    Delivery,
    /// A latency of one shape.
    Latency(Metric, Percentile),
}

impl Measure {
    /// The name in a sentence.
    pub fn title(self) -> String {
        match self {
            Self::Delivery => "delivery".into(),
            Self::Latency(metric, percentile) => format!("{} {percentile}", metric.title()),
        }
    }
}

impl fmt::Display for Measure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Delivery => f.write_str("delivery"),
            Self::Latency(metric, percentile) => write!(f, "{metric}_{percentile}"),
        }
    }
}

impl FromStr for Measure {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.to_lowercase();
        if name == "delivery" {
            return Ok(Self::Delivery);
        }
        let (metric, percentile) = name.rsplit_once('_').unwrap_or((&name, ""));
        percentile
            .parse()
            .and_then(|percentile| Ok(Self::Latency(metric.parse()?, percentile)))
            .map_err(|cause| format!("`{text}` is no measure such as `delivery` or `ttft_p95`: {cause}"))
    }
}

impl TryFrom<String> for Measure {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Measure> for String {
    fn from(measure: Measure) -> Self {
        measure.to_string()
    }
}
