//! One run's distribution of one metric, to a microsecond or three significant digits.

use std::{borrow::Cow, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use hdrhistogram::serialization::{self, Serializer as _};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};

use crate::{cell::Percentile, summary::Quantiles};

/// An HdrHistogram of microseconds.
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

    /// The seconds at evenly spaced ranks, as many as it has observations but at most `most`.
    pub fn thinned(&self, most: u64) -> Vec<f64> {
        let (kept, mut points, mut seen) = (self.count().min(most), Vec::new(), 0);
        for bucket in self.0.iter_recorded() {
            seen += u64::from(bucket.count_at_value());
            // Point `i` stands at the share `(i + 0.5) / kept`.
            let reached = (2 * seen * kept + self.count()) / (2 * self.count());
            points
                .resize(reached as usize, self.0.median_equivalent(bucket.value_iterated_to()) as f64 / 1e6);
        }
        points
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

/// A run's histogram. One from a file stays compressed until it is needed, since it is a hundred times as large unpacked.
#[derive(Clone, Debug)]
pub enum Stored {
    /// As it was recorded.
    Open(Histogram),
    /// HdrHistogram's compressed V2 encoding, in base64.
    Packed(String),
}

impl Stored {
    /// The histogram, unless its encoding is damaged.
    pub fn open(&self) -> Option<Cow<'_, Histogram>> {
        let bytes = match self {
            Self::Open(histogram) => return Some(Cow::Borrowed(histogram)),
            Self::Packed(text) => BASE64_STANDARD.decode(text).ok()?,
        };
        Some(Cow::Owned(Histogram(
            serialization::Deserializer::new().deserialize(&mut bytes.as_slice()).ok()?,
        )))
    }
}

impl PartialEq for Stored {
    fn eq(&self, other: &Self) -> bool {
        self.open() == other.open()
    }
}

impl Serialize for Stored {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Packed(text) => serializer.serialize_str(text),
            Self::Open(Histogram(histogram)) => {
                let mut bytes = Vec::new();
                serialization::V2DeflateSerializer::new()
                    .serialize(histogram, &mut bytes)
                    .map_err(ser::Error::custom)?;
                serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
            }
        }
    }
}

impl<'de> Deserialize<'de> for Stored {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::Packed)
    }
}
