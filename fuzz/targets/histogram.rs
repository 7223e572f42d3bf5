//! A stored histogram is refused or usable. The input is also tried as the content before compression.
#![no_main]

use std::io::Read;

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, bufread::ZlibEncoder};
use infercanary_model::{Histogram, Stored};

const COMPRESSED_V2: [u8; 4] = [0x1c, 0x84, 0x93, 0x14];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut content = Vec::new();
    ZlibEncoder::new(bytes, Compression::none()).read_to_end(&mut content).expect("it is all in memory");
    let compressed = [&COMPRESSED_V2[..], &(content.len() as u32).to_be_bytes(), &content].concat();
    for encoded in [bytes, &compressed] {
        if let Some(histogram) = Stored::Packed(BASE64_STANDARD.encode(encoded)).open() {
            let mut merged = Histogram::default();
            merged.merge(&histogram);
            merged.merge(&histogram);
            // A bucket saturates at 32 bits, which only made-up counts reach in a merge.
            let fits = merged.count() <= u32::MAX.into();
            for usable in [&*histogram].into_iter().chain(fits.then_some(&merged)) {
                let quantiles = usable.quantiles(0, 1.0);
                assert!(quantiles.p50 <= quantiles.p95 && quantiles.p95 <= quantiles.p99);
            }
            assert!(histogram.thinned(100).len() <= 100);
        }
    }
});
