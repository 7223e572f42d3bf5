//! A streamed reply means the same however it is split, and its times are in order.
#![no_main]

use std::time::Duration;

use infercanary_model::{Api, Reason, Reply};
use infercanary_probe::stream::Stream;

/// The result of reading `piece` bytes every `step`.
fn read(bytes: &[u8], piece: usize, step: Duration) -> Result<Reply, Reason> {
    let mut stream = Stream::new(Api::ALL[bytes.len() % 4], 16).transcribed();
    (0..).zip(bytes.chunks(piece)).for_each(|(read, bytes)| stream.feed(step * read, bytes));
    stream.finish(1).map_err(|failure| failure.reason)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let piece = 1 + bytes.len() % 61;
    assert_eq!(read(bytes, piece, Duration::ZERO), read(bytes, usize::MAX, Duration::ZERO));
    if let Ok(reply) = read(bytes, piece, Duration::from_millis(1)) {
        assert!(reply.ttft <= reply.e2e && reply.longest_gap() <= Some(reply.e2e));
        assert!(reply.usage.output_tokens > 0);
    }
});
