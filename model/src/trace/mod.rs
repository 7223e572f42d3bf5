//! A recorded request trace, ready to replay.

mod jsonl;
mod numbers;
mod table;
mod times;
mod window;

use std::{
    collections::{BTreeSet, HashMap},
    fmt, iter,
    ops::Range,
    path::PathBuf,
    time::Duration,
};

use schemars::JsonSchema;
use serde::Deserialize;

pub use self::window::Account;
use crate::{LATER, Planned, Prefix, Shape, Turn, limits, named_enum, text};

/// Latency is never blended over prompt lengths, so a trace is cut into shapes at these.
const SEGMENTS: [(u32, &str); 5] = [
    (256, "prompt-1-256"),
    (1024, "prompt-257-1024"),
    (4096, "prompt-1025-4096"),
    (16_384, "prompt-4097-16384"),
    (u32::MAX, "prompt-over-16384"),
];

named_enum! {
    /// What a trace's times count.
    TimeUnit {
        /// Seconds.
        Seconds = "s",
        /// Milliseconds.
        Milliseconds = "ms",
    }
}

impl TimeUnit {
    fn seconds(self) -> f64 {
        if self == Self::Seconds { 1.0 } else { 1e-3 }
    }
}

/// Which part of a trace to replay, and how fast.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Replay {
    /// A CSV of time, prompt tokens and output tokens, or a trace of Azure, BurstGPT, Mooncake or Bailian.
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
    /// What its times count, where the file does not show that.
    pub time_unit: Option<TimeUnit>,
    /// The tokens that one of its `hash_ids` stands for, where the file does not show that.
    pub block_tokens: Option<u32>,
}

#[derive(Debug, Default, PartialEq)]
struct Blocks {
    tokens: u32,
    ids: Vec<u64>,
}

impl Blocks {
    fn of(&self, row: &Row) -> &[u64] {
        &self.ids[row.blocks.start as usize..row.blocks.end as usize]
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Row {
    seconds: f64,
    /// With the history, in a later turn.
    prompt_tokens: u32,
    output_tokens: u32,
    /// Its part of the trace's blocks.
    blocks: Range<u32>,
    /// The row whose next turn it is, and the seconds after that one's reply.
    follows: Option<u32>,
    pause: f32,
}

impl Row {
    fn tokens(&self) -> u32 {
        self.prompt_tokens + self.output_tokens
    }

    /// Its range of lengths, and whether it is a later turn.
    fn segment(&self) -> (usize, bool) {
        (SEGMENTS.partition_point(|(most, _)| *most < self.prompt_tokens), self.follows.is_some())
    }
}

/// The requests to replay, in order of time.
#[derive(Debug)]
pub struct Trace {
    rows: Vec<Row>,
    /// The rows that follow no other.
    arrivals: Vec<u32>,
    /// For a row with a next turn, that turn's row.
    next: HashMap<u32, u32>,
    blocks: Blocks,
    /// The segments that hold a request, in order. They are the pattern's shapes.
    segments: Vec<(usize, bool)>,
    account: Account,
    /// The most requests within one second.
    peak: usize,
    digest: String,
}

impl PartialEq for Trace {
    fn eq(&self, other: &Self) -> bool {
        (&self.digest, self.account) == (&other.digest, other.account)
    }
}

impl Trace {
    /// Reads a trace in any known format and cuts it to the window.
    pub fn parse(file: &str, replay: &Replay) -> Result<Self, String> {
        if replay.speed.is_some_and(|speed| !(speed.is_finite() && speed > 0.0))
            || replay.block_tokens == Some(0)
        {
            return Err("`speed` and `block_tokens` must be positive numbers".into());
        }
        if file.trim_start().starts_with('[') && serde_json::from_str::<serde::de::IgnoredAny>(file).is_ok() {
            return Err("it is a JSON array; save it with one object a line".into());
        }
        let (rows, blocks) = if file.trim_start().starts_with('{') {
            jsonl::read(file, replay)?
        } else {
            (table::read(file, replay.time_unit.map(TimeUnit::seconds))?, Blocks::default())
        };
        let (rows, account) = window::cut(rows, replay)?;
        let segments = Vec::from_iter(BTreeSet::from_iter(rows.iter().map(Row::segment)));
        let within_a_second = |(index, row): (usize, &Row)| {
            rows[index..].partition_point(|later| later.seconds < row.seconds + 1.0)
        };
        Ok(Self {
            arrivals: (0..rows.len() as u32)
                .filter(|index| rows[*index as usize].follows.is_none())
                .collect(),
            peak: rows.iter().enumerate().map(within_a_second).max().unwrap_or(0),
            digest: digest(&rows, &blocks),
            next: (0..).zip(&rows).filter_map(|(index, row)| Some((row.follows?, index))).collect(),
            rows,
            blocks,
            segments,
            account,
        })
    }

    /// What became of each row of the file.
    pub fn account(&self) -> Account {
        self.account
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
        let shape = |&(segment, is_later): &(usize, bool)| {
            let ((most, name), (end, weight)) =
                (SEGMENTS[segment], if is_later { (LATER, 0.0) } else { ("", 1.0) });
            Shape::new(&format!("{name}{end}"), most.min(limits::TOKENS), 1, weight)
        };
        self.segments.iter().map(shape).collect()
    }

    /// An arrival, with the turns that follow it.
    pub(crate) fn planned(&self, arrival: usize) -> Option<Planned> {
        let index = *self.arrivals.get(arrival)?;
        let (row, shape) =
            (&self.rows[index as usize], |row: &Row| self.segments.partition_point(|it| *it < row.segment()));
        let turn = |index: &u32| {
            let row = &self.rows[*index as usize];
            let before = row.follows.map_or(0, |before| self.rows[before as usize].tokens());
            Turn {
                shape: shape(row),
                new_tokens: row.prompt_tokens - before,
                output_tokens: row.output_tokens,
                pause: Duration::from_secs_f32(row.pause),
                not_before: Duration::from_secs_f64(row.seconds),
            }
        };
        Some(Planned {
            at: Duration::from_secs_f64(row.seconds),
            shape: shape(row),
            prompt_tokens: row.prompt_tokens,
            output_tokens: row.output_tokens,
            prefix: Prefix { block_tokens: self.blocks.tokens, blocks: self.blocks.of(row).to_vec() },
            conversation: self.next.contains_key(&index).then_some(index.into()),
            later: iter::successors(self.next.get(&index), |index| self.next.get(index)).map(turn).collect(),
            ..Planned::default()
        })
    }
}

/// What is sent and how fast, for a user to see before it is.
impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (seconds, later) = (text::number(self.duration().as_secs_f64()), self.next.len());
        write!(f, "{}; it takes {seconds} s, with at most {} requests in a second", self.account, self.peak)?;
        if later > 0 {
            write!(f, ", and longer where its {later} later turns wait for replies")
        } else {
            Ok(())
        }
    }
}

/// A trace without conversations and with Mooncake's blocks keeps the digest that stored baselines have.
fn digest(rows: &[Row], blocks: &Blocks) -> String {
    let numbers = rows.iter().flat_map(|row| {
        let turn = row.follows.map(|before| [before.into(), (row.pause * 1e3).round() as u64]);
        let lengths =
            [(row.seconds * 1e3).round() as u64, row.prompt_tokens.into(), row.output_tokens.into()];
        lengths.into_iter().chain(turn.into_iter().flatten())
    });
    let size =
        (!blocks.ids.is_empty() && blocks.tokens != jsonl::MOONCAKE_BLOCK).then_some(blocks.tokens.into());
    text::digest(
        numbers.chain(blocks.ids.iter().copied()).chain(size).flat_map(u64::to_le_bytes).collect::<Vec<_>>(),
    )
}
