//! What can be compared between runs: a metric at a percentile, or delivery.

use std::{fmt, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{Reply, named_enum};

named_enum! {
    /// A latency distribution of one shape.
    Metric {
        /// From the intended send to the first output. Unserved requests enter at the timeout.
        Ttft = "ttft",
        /// From the intended send to the last token. Unserved requests enter at the timeout.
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

    /// The same metric over served requests only.
    pub const fn served(self) -> Self {
        match self {
            Self::Ttft => Self::ServedTtft,
            Self::E2e => Self::ServedE2e,
            served => served,
        }
    }

    /// Whether unserved requests enter it, at the timeout.
    pub fn counts_unserved(self) -> bool {
        self.served() != self
    }

    /// What a served request adds to it.
    pub fn observations(self, reply: &Reply) -> impl Iterator<Item = Duration> {
        let (one, gaps): (_, &[u32]) = match self {
            Self::Ttft | Self::ServedTtft => (Some(reply.ttft), &[]),
            Self::E2e | Self::ServedE2e => (Some(reply.e2e), &[]),
            Self::Tpot => (reply.tpot, &[]),
            Self::Gap => (None, &reply.gaps),
            Self::LongestGap => (reply.longest_gap(), &[]),
        };
        gaps.iter().map(|micros| Duration::from_micros((*micros).into())).chain(one)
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
