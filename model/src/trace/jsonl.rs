//! Mooncake's format: a JSON object a line, with times in milliseconds.

use serde::Deserialize;

use super::Row;
use crate::limits;

#[derive(Deserialize)]
struct Line {
    timestamp: f64,
    input_length: u32,
    output_length: u32,
    #[serde(default)]
    hash_ids: Vec<u64>,
}

/// The rows, and the prefix blocks that they point into.
pub(super) fn read(file: &str) -> Result<(Vec<Row>, Vec<u64>), String> {
    let (mut rows, mut blocks) = (Vec::new(), Vec::new());
    for (number, line) in (1..).zip(file.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        let line: Line = serde_json::from_str(line).map_err(|error| {
            format!("line {number}: {error}; each line needs `timestamp`, `input_length` and `output_length`")
        })?;
        if line.input_length.max(line.output_length) > limits::TOKENS {
            return Err(format!("line {number}: a length is over the limit of {} tokens", limits::TOKENS));
        }
        let first_block = blocks.len() as u32;
        blocks.extend(line.hash_ids);
        rows.push(Row {
            seconds: line.timestamp / 1e3,
            prompt_tokens: line.input_length,
            output_tokens: line.output_length,
            blocks: first_block..blocks.len() as u32,
        });
    }
    Ok((rows, blocks))
}
