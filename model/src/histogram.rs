//! One run's distribution of one metric, to a microsecond or three significant digits.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use hdrhistogram::serialization::{self, Serializer as _};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::{cell::Percentile, summary::Quantiles};

/// An HdrHistogram of microseconds. Run files hold its compressed V2 encoding in base64.
#[derive(Clone, Debug, PartialEq)]
pub struct Histogram(hdrhistogram::Histogram<u32>);

impl Default for Histogram {
    fn default() -> Self {
        Self(hdrhistogram::Histogram::new(3).expect("three digits are within the library's range"))
    }
}

impl Histogram {
    /// Adds an observation.
    pub fn record(&mut self, value: Duration) {
        self.record_micros(u32::try_from(value.as_micros()).unwrap_or(u32::MAX));
    }

    /// Adds an observation in microseconds.
    pub fn record_micros(&mut self, micros: u32) {
        self.0.record(micros.into()).expect("the histogram grows to hold any 32-bit value");
    }

    /// Adds all of another's observations.
    pub fn merge(&mut self, other: &Self) {
        self.0.add(&other.0).expect("the histogram grows to hold another");
    }

    /// How many observations it holds.
    pub fn count(&self) -> u64 {
        self.0.len()
    }

    /// The seconds at a quantile from 0 to 1, by nearest rank, with `unserved` more observations at `timeout`.
    pub fn quantile(&self, quantile: f64, unserved: u64, timeout: f64) -> Option<f64> {
        let count = self.count() + unserved;
        // The margin keeps 0.95 * 20 from becoming rank 20.
        let rank = (quantile * count as f64 - 1e-9).ceil().max(1.0);
        if count == 0 {
            None
        } else if rank > self.count() as f64 {
            Some(timeout)
        } else {
            let micros = self.0.value_at_quantile((rank - 0.5) / self.count() as f64);
            Some(self.0.median_equivalent(micros) as f64 / 1e6)
        }
    }

    /// Its summary, with `unserved` more observations at `timeout`.
    pub fn quantiles(&self, unserved: u64, timeout: f64) -> Quantiles {
        let at =
            |percentile: Percentile| self.quantile(percentile.percent() as f64 / 100.0, unserved, timeout);
        Quantiles {
            count: self.count() + unserved,
            p50: at(Percentile::P50),
            p95: at(Percentile::P95),
            p99: at(Percentile::P99),
        }
    }
}

impl Serialize for Histogram {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::new();
        serialization::V2DeflateSerializer::new()
            .serialize(&self.0, &mut bytes)
            .map_err(ser::Error::custom)?;
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }
}

impl<'de> Deserialize<'de> for Histogram {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(de::Error::custom)?;
        let decoded = serialization::Deserializer::new().deserialize(&mut bytes.as_slice());
        let mut histogram: hdrhistogram::Histogram<u32> = decoded.map_err(de::Error::custom)?;
        histogram.auto(true);
        Ok(Self(histogram))
    }
}
