//! A recorded request trace, ready to replay.

mod jsonl;
mod numbers;
mod table;
mod times;

use std::{fmt, ops::Range, path::PathBuf, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Planned, Prefix, Shape, limits, text};

/// Tokens in one of Mooncake's prefix blocks.
const BLOCK_TOKENS: u32 = 512;

/// Latency is never blended over prompt lengths, so a trace is cut into shapes at these.
const SEGMENTS: [(u32, &str); 5] = [
    (256, "prompt-1-256"),
    (1024, "prompt-257-1024"),
    (4096, "prompt-1025-4096"),
    (16_384, "prompt-4097-16384"),
    (u32::MAX, "prompt-over-16384"),
];

/// Which part of a trace to replay, and how fast.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Replay {
    /// A CSV of time, prompt tokens and output tokens, or a trace of Azure, BurstGPT or Mooncake.
    pub file: PathBuf,
    /// 2 replays it in half the time. The default is 1.
    pub speed: Option<f64>,
    /// Where the window begins, in the trace's own time from its first request.
    #[serde(default, deserialize_with = "crate::duration::read")]
    #[schemars(with = "Option<String>")]
    pub start: Option<Duration>,
    /// How long the window is, in the trace's own time. The default is to the end.
    #[serde(default, deserialize_with = "crate::duration::read")]
    #[schemars(with = "Option<String>")]
    pub duration: Option<Duration>,
    /// Leave out requests with more prompt and output tokens than this.
    pub skip_over: Option<u32>,
}

#[derive(Clone, Debug, PartialEq)]
struct Row {
    seconds: f64,
    prompt_tokens: u32,
    output_tokens: u32,
    /// Its part of the trace's blocks.
    blocks: Range<u32>,
}

impl Row {
    fn tokens(&self) -> u32 {
        self.prompt_tokens + self.output_tokens
    }

    fn segment(&self) -> usize {
        SEGMENTS.partition_point(|(most, _)| *most < self.prompt_tokens)
    }
}

/// What became of each row of the file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Account {
    /// Rows that are sent.
    pub replayed: usize,
    /// Rows before or after the window.
    pub outside_window: usize,
    /// Rows with no prompt or no output tokens, which traces use for failures.
    pub empty: usize,
    /// Rows longer than `skip_over`.
    pub too_long: usize,
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { replayed, outside_window, empty, too_long } = self;
        let rows = replayed + outside_window + empty + too_long;
        write!(f, "{rows} rows: {replayed} replayed, {outside_window} outside the window, ")?;
        write!(f, "{empty} without tokens, {too_long} longer than skip_over")
    }
}

/// The requests to replay, in order of time.
#[derive(Debug, PartialEq)]
pub struct Trace {
    rows: Vec<Row>,
    blocks: Vec<u64>,
    /// The segments that hold a request, in order. They are the pattern's shapes.
    segments: Vec<usize>,
    account: Account,
    digest: String,
}

impl Trace {
    /// Reads a trace in any known format and cuts it to the window.
    pub fn parse(file: &str, replay: &Replay) -> Result<Self, String> {
        let speed = replay.speed.unwrap_or(1.0);
        if !(speed.is_finite() && speed > 0.0) {
            return Err("`speed` must be a positive number".into());
        }
        let (mut rows, blocks) = if file.trim_start().starts_with('{') {
            jsonl::read(file)?
        } else {
            (table::read(file)?, Vec::new())
        };
        rows.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        let first = rows.first().ok_or("it holds no requests")?.seconds;
        let start = replay.start.unwrap_or_default().as_secs_f64();
        let window = 0.0..replay.duration.map_or(f64::INFINITY, |duration| duration.as_secs_f64());
        let mut account = Account::default();
        rows.retain_mut(|row| {
            // To the microsecond, so that every spelling of a time gives the same workload.
            let into_window = ((row.seconds - first - start) * 1e6).round() / 1e6;
            row.seconds = into_window / speed;
            let (count, kept) = if !window.contains(&into_window) {
                (&mut account.outside_window, false)
            } else if row.prompt_tokens == 0 || row.output_tokens == 0 {
                (&mut account.empty, false)
            } else if replay.skip_over.is_some_and(|most| row.tokens() > most) {
                (&mut account.too_long, false)
            } else {
                (&mut account.replayed, true)
            };
            *count += 1;
            kept
        });
        let last = rows.last().ok_or_else(|| format!("nothing is left to replay ({account})"))?;
        if last.seconds > limits::DURATION.as_secs_f64() {
            return Err(
                "replaying it would take over a year; check its times, or set `speed` or `duration`".into()
            );
        }
        let segments =
            (0..SEGMENTS.len()).filter(|segment| rows.iter().any(|row| row.segment() == *segment)).collect();
        let numbers = rows.iter().flat_map(|row| {
            [(row.seconds * 1e3).round() as u64, row.prompt_tokens.into(), row.output_tokens.into()]
        });
        let digest = text::digest(
            numbers.chain(blocks.iter().copied()).flat_map(u64::to_le_bytes).collect::<Vec<_>>(),
        );
        Ok(Self { rows, blocks, segments, account, digest })
    }

    /// What became of each row of the file.
    pub fn account(&self) -> Account {
        self.account
    }

    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(crate) fn duration(&self) -> Duration {
        Duration::from_secs_f64(self.rows.last().map_or(0.0, |row| row.seconds))
    }

    pub(crate) fn digest(&self) -> &str {
        &self.digest
    }

    pub(crate) fn rows_over(&self, tokens: u32) -> usize {
        self.rows.iter().filter(|row| row.tokens() > tokens).count()
    }

    /// One shape for each segment. The rows hold the lengths.
    pub(crate) fn shapes(&self) -> Vec<Shape> {
        let shape = |segment: &usize| {
            Shape::new(SEGMENTS[*segment].1, SEGMENTS[*segment].0.min(limits::TOKENS), 1, 1.0)
        };
        self.segments.iter().map(shape).collect()
    }

    pub(crate) fn planned(&self, index: usize) -> Option<Planned> {
        let row = self.rows.get(index)?;
        let blocks = self.blocks[row.blocks.start as usize..row.blocks.end as usize].to_vec();
        Some(Planned {
            at: Duration::from_secs_f64(row.seconds),
            shape: self.segments.partition_point(|segment| *segment < row.segment()),
            prompt_tokens: row.prompt_tokens,
            output_tokens: row.output_tokens,
            prefix: Prefix { block_tokens: BLOCK_TOKENS, blocks },
            prompt: None,
        })
    }
}
