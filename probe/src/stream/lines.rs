//! Splits a byte stream into lines, however it is cut into reads.

use infercanary_model::limits;

/// A line is longer than any real chunk.
pub(super) struct TooLong;

#[derive(Default)]
pub(super) struct Lines {
    /// The start of a line whose end has not come yet.
    partial: Vec<u8>,
}

impl Lines {
    /// Calls `line` with each line that these bytes complete. Empty lines are passed over.
    pub(super) fn feed(&mut self, mut bytes: &[u8], mut line: impl FnMut(&[u8])) -> Result<(), TooLong> {
        loop {
            let end = memchr::memchr2(b'\n', b'\r', bytes);
            let piece = &bytes[..end.unwrap_or(bytes.len())];
            if self.partial.len() + piece.len() > limits::STREAM_LINE_BYTES {
                return Err(TooLong);
            }
            let Some(end) = end else {
                self.partial.extend_from_slice(piece);
                return Ok(());
            };
            if !self.partial.is_empty() {
                self.partial.extend_from_slice(piece);
                line(&self.partial);
                self.partial.clear();
            } else if !piece.is_empty() {
                line(piece);
            }
            bytes = &bytes[end + 1..];
        }
    }
}
