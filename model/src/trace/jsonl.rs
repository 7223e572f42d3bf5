//! Mooncake's format: a JSON object a line, with times in milliseconds.

use serde::Deserialize;

use super::{Row, numbers};
use crate::limits;

#[derive(Deserialize)]
struct Line {
    timestamp: f64,
    // Data frames write whole numbers as `512.0`.
    input_length: f64,
    output_length: f64,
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
        let tokens = |length| {
            let wrong = || {
                format!(
                    "line {number}: {length} is not a whole number of tokens from 0 to {}",
                    limits::TOKENS
                )
            };
            numbers::as_tokens(length).ok_or_else(wrong)
        };
        let first_block = blocks.len() as u32;
        blocks.extend(line.hash_ids);
        rows.push(Row {
            seconds: line.timestamp / 1e3,
            prompt_tokens: tokens(line.input_length)?,
            output_tokens: tokens(line.output_length)?,
            blocks: first_block..blocks.len() as u32,
        });
    }
    Ok((rows, blocks))
}
