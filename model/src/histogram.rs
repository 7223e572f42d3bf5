//! One run's distribution of one metric, to a microsecond or three significant digits.

use std::{borrow::Cow, io::Read, ops::Range, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::bufread::ZlibDecoder;
use hdrhistogram::serialization::{self, Serializer as _};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};

use crate::{Percentile, Quantiles};

const DIGITS: u8 = 3;
const V2_COOKIE: [u8; 4] = [0x1c, 0x84, 0x93, 0x13];
/// The share of observations at each end that a typical value leaves out.
const TRIMMED: f64 = 0.2;
const HEADER_BYTES: usize = 40;
/// Twice what a histogram with every bucket full takes.
const MOST_UNPACKED_BYTES: u64 = 256 << 10;

/// An HdrHistogram of microseconds.
#[derive(Clone, Debug, PartialEq)]
pub struct Histogram(hdrhistogram::Histogram<u32>);

impl Default for Histogram {
    fn default() -> Self {
        Self(hdrhistogram::Histogram::new(DIGITS).expect("three digits are within the library's range"))
    }
}

impl Histogram {
    pub fn record(&mut self, value: Duration) {
        let micros = u32::try_from(value.as_micros()).unwrap_or(u32::MAX);
        self.0.record(micros.into()).expect("the histogram grows to hold any 32-bit value");
    }

    /// Adds all of another's observations.
    pub fn merge(&mut self, other: &Self) {
        self.0.add(&other.0).expect("the histogram grows to hold another");
    }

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

    /// The trimmed geometric mean in seconds. It is as robust as a median, and does not jump between two modes.
    pub fn typical(&self) -> Option<f64> {
        let count = Some(self.count() as f64).filter(|count| *count > 0.0)?;
        let (mut seen, mut sum) = (0.0_f64, 0.0);
        let kept = |rank: f64| rank.clamp(TRIMMED * count, (1.0 - TRIMMED) * count);
        for bucket in self.0.iter_recorded() {
            let before = kept(seen);
            seen += f64::from(bucket.count_at_value());
            sum += (kept(seen) - before)
                * (self.0.median_equivalent(bucket.value_iterated_to()).max(1) as f64).ln();
        }
        Some((sum / (kept(count) - kept(0.0))).exp().round() / 1e6)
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
            typical: None,
        }
    }
}

/// A run's histogram. One from a file stays compressed until it is needed, since it is a hundred times as large unpacked.
#[derive(Clone, Debug)]
pub enum Stored {
    Open(Histogram),
    /// HdrHistogram's compressed V2 encoding, in base64.
    Packed(String),
}

impl Stored {
    /// The histogram, unless its encoding is damaged.
    pub fn open(&self) -> Option<Cow<'_, Histogram>> {
        match self {
            Self::Open(histogram) => Some(Cow::Borrowed(histogram)),
            Self::Packed(text) => unpack(&BASE64_STANDARD.decode(text).ok()?).map(Cow::Owned),
        }
    }
}

/// The library allocates whatever a header asks for, so it gets only those that [`Histogram`] can have.
fn unpack(packed: &[u8]) -> Option<Histogram> {
    let mut bytes = Vec::new();
    // A cookie and a length come before the compressed part.
    ZlibDecoder::new(packed.get(8..)?).take(MOST_UNPACKED_BYTES).read_to_end(&mut bytes).ok()?;
    let field = |range| {
        Some(bytes.get::<Range<usize>>(range)?.iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte)))
    };
    let (length, digits, lowest, highest) = (field(4..8)?, field(12..16)?, field(16..24)?, field(24..32)?);
    let is_ours = bytes.starts_with(&V2_COOKIE)
        && length < MOST_UNPACKED_BYTES
        && (digits, lowest) == (DIGITS.into(), 1)
        && highest >> 34 == 0
        // A 32-bit count ends within five bytes, and a longer number can overflow in the library.
        && !bytes.get(HEADER_BYTES..)?.windows(5).any(|number| number.iter().all(|byte| *byte >= 0x80));
    is_ours
        .then(|| serialization::Deserializer::new().deserialize(&mut bytes.as_slice()).ok().map(Histogram))?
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

#[cfg(test)]
mod tests {
    use flate2::{Compression, bufread::ZlibEncoder};

    use super::*;

    #[test]
    fn the_typical_value_leaves_out_the_outer_fifths() {
        let typical = |micros: &[u64]| {
            let mut histogram = Histogram::default();
            micros.iter().for_each(|micros| histogram.record(Duration::from_micros(*micros)));
            histogram.typical()
        };
        assert_eq!(typical(&[0, 100, 200, 400, 9_000_000]), Some(0.0002));
        assert_eq!([typical(&[700]), typical(&[100, 400]), typical(&[])], [Some(0.0007), Some(0.0002), None]);
    }

    #[test]
    fn the_fullest_histogram_opens_but_no_header_that_asks_for_more_memory() {
        let mut full = Histogram::default();
        let values = (0..22).flat_map(|shift| (1024..2048).map(move |step| step << shift)).chain(0..1024);
        values.for_each(|micros| full.0.record_n(micros, 1 << 30).unwrap());
        full.record(Duration::MAX);
        let mut plain = Vec::new();
        serialization::V2Serializer::new().serialize(&full.0, &mut plain).unwrap();
        let opened = |plain: &[u8]| {
            let mut packed = vec![0; 8];
            ZlibEncoder::new(plain, Compression::fast()).read_to_end(&mut packed).unwrap();
            unpack(&packed)
        };
        assert_eq!(opened(&plain), Some(full));
        let lowest_number = [&plain[..HEADER_BYTES], &[0xff; 9], &plain[HEADER_BYTES + 9..]].concat();
        assert!(opened(&lowest_number).is_none());
        // The length, the digits, and the lowest and the highest value.
        for (index, byte) in [(4, 0xff), (15, 5), (23, 2), (24, 0x7f)] {
            let mut damaged = plain.clone();
            damaged[index] = byte;
            assert!(opened(&damaged).is_none(), "byte {index}");
        }
    }
}
