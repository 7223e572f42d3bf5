//! Mooncake's and Bailian's formats: a JSON object a line, with prefix blocks and conversations.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use super::{Blocks, Replay, Row, TimeUnit, numbers, times};
use crate::limits;

pub(super) const MOONCAKE_BLOCK: u32 = 512;
const BAILIAN_BLOCK: u32 = 16;
/// Times that would make more requests a second than this may as well be seconds as milliseconds. Under a tenth
/// of it, seconds would put minutes between requests, so the file needs no other sign of being Mooncake's.
const DOUBTFUL_RATE: f64 = 100.0;

#[derive(Deserialize)]
struct Line {
    /// A later turn of a session may have only its `delay`.
    timestamp: Option<f64>,
    // Data frames write whole numbers as `512.0`.
    input_length: f64,
    output_length: f64,
    #[serde(default)]
    hash_ids: Vec<u64>,
    session_id: Option<Value>,
    /// Milliseconds after the reply before it.
    delay: Option<f64>,
    chat_id: Option<Value>,
    parent_chat_id: Option<Value>,
}

/// How a row is tied to an earlier one.
struct Link {
    row: usize,
    parent: usize,
    /// Mooncake's sessions give only the tokens that a turn adds, unless its blocks show otherwise.
    may_add: bool,
}

pub(super) fn read(file: &str, replay: &Replay) -> Result<(Vec<Row>, Blocks), String> {
    let (mut rows, mut ids, mut links, mut is_bailian) = (Vec::<Row>::new(), Vec::new(), Vec::new(), false);
    let mut latest = HashMap::new();
    for (number, line) in (1..).zip(file.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        let wrong = |cause: &str| {
            format!("line {number}: {cause}; each line needs `timestamp`, `input_length` and `output_length`")
        };
        let line: Line = serde_json::from_str(line).map_err(|error| wrong(&error.to_string()))?;
        let tokens = |length| {
            let wrong = || {
                format!(
                    "line {number}: {length} is not a whole number of tokens from 0 to {}",
                    limits::TOKENS
                )
            };
            numbers::as_tokens(length).ok_or_else(wrong)
        };
        is_bailian |= line.chat_id.is_some();
        let may_add = line.session_id.is_some();
        let parent = line.session_id.as_ref().or(line.parent_chat_id.as_ref());
        let parent = parent.and_then(|key| latest.get(&key.to_string()).copied());
        latest.extend(line.session_id.or(line.chat_id).map(|key| (key.to_string(), rows.len())));
        links.extend(parent.map(|parent| Link { row: rows.len(), parent, may_add }));
        let pause = line.delay.unwrap_or(0.0) / 1e3;
        if !(0.0..=limits::DURATION.as_secs_f64()).contains(&pause) {
            return Err(format!("line {number}: `delay` must be milliseconds, from 0 to a year"));
        }
        let first_block = ids.len() as u32;
        ids.extend(line.hash_ids);
        rows.push(Row {
            seconds: line.timestamp.or(parent.and(Some(f64::NAN))).ok_or_else(|| wrong("it has no time"))?,
            prompt_tokens: tokens(line.input_length)?,
            output_tokens: tokens(line.output_length)?,
            blocks: first_block..ids.len() as u32,
            pause: pause as f32,
            ..Row::default()
        });
    }
    let usual = if is_bailian { BAILIAN_BLOCK } else { MOONCAKE_BLOCK };
    let blocks = Blocks { tokens: replay.block_tokens.map_or_else(|| block_tokens(&rows, usual), Ok)?, ids };
    let stated: Vec<_> = rows.iter().map(|row| row.seconds).filter(|time| !time.is_nan()).collect();
    let unit = match replay.time_unit.map(TimeUnit::seconds).or(times::epoch_unit(stated[0])) {
        Some(unit) => unit,
        None if is_bailian => 1.0,
        None => mooncake_unit(&stated, &blocks, rows.iter().any(|row| row.blocks.len() > 1))?,
    };
    if times::epoch_unit(stated[0]).is_some() {
        times::check_not_rounded(&Vec::from_iter(stated.iter().map(|time| time * unit)))?;
    }
    rows.iter_mut().for_each(|row| row.seconds *= unit);
    links.iter().try_for_each(|link| join(link, &mut rows, &blocks))?;
    Ok((rows, blocks))
}

/// The size at which each row has an id for every block of its prompt.
fn block_tokens(rows: &[Row], usual: u32) -> Result<u32, String> {
    let all = |test: &dyn Fn(u32, u32) -> bool| {
        rows.iter()
            .filter(|row| !row.blocks.is_empty())
            .all(|row| test(row.prompt_tokens, row.blocks.len() as u32))
    };
    let sizes = |test: fn(u32, u32, u32) -> bool| {
        Vec::from_iter(
            (0..=13).map(|power| 1 << power).filter(|size| all(&|tokens, ids| test(tokens, ids, *size))),
        )
    };
    let exact = sizes(|tokens, ids, size| ids == tokens.div_ceil(size));
    let whole_only = sizes(|tokens, ids, size| ids == tokens.div_ceil(size) || ids == tokens / size);
    match (&exact[..], &whole_only[..]) {
        _ if whole_only.contains(&usual) => Ok(usual),
        ([only], _) | ([], [only]) => Ok(*only),
        // Some files list only the blocks that are shared.
        ([], []) if all(&|tokens, ids| ids <= tokens.div_ceil(usual)) => Ok(usual),
        _ => Err("its `hash_ids` fit no one size of block; set `block_tokens` in `trace`".into()),
    }
}

/// Mooncake counts whole milliseconds, but other traces have borrowed its keys and count seconds.
fn mooncake_unit(times: &[f64], blocks: &Blocks, shows_size: bool) -> Result<f64, String> {
    let span =
        times.iter().copied().fold(f64::MIN, f64::max) - times.iter().copied().fold(f64::MAX, f64::min);
    let rate = (times.len() - 1) as f64 / (span / 1e3);
    let doubt = match () {
        () if span == 0.0 => return Ok(1e-3),
        () if times.iter().any(|time| time.fract() != 0.0) => "its times have fractions".into(),
        () if blocks.tokens != MOONCAKE_BLOCK => format!("its blocks have {} tokens", blocks.tokens),
        () if !shows_size && rate > DOUBTFUL_RATE / 10.0 => {
            "it has no `hash_ids` that show the size of a block".into()
        }
        () if rate > DOUBTFUL_RATE => format!("in milliseconds it has {rate:.0} requests a second"),
        () => return Ok(1e-3),
    };
    Err(format!(
        "{doubt}, unlike Mooncake's traces, so its `timestamp` may be seconds; set `time_unit` in `trace` to ms or s"
    ))
}

/// Makes a row the next turn after its parent, if its prompt holds the parent's prompt and reply.
fn join(link: &Link, rows: &mut [Row], blocks: &Blocks) -> Result<(), String> {
    let (parent, row) = (rows[link.parent].clone(), &mut rows[link.row]);
    let whole =
        &blocks.of(&parent)[..parent.blocks.len().min((parent.prompt_tokens / blocks.tokens) as usize)];
    let repeats_it = blocks.of(row).starts_with(whole);
    if row.seconds.is_nan() {
        row.seconds = parent.seconds + f64::from(row.pause);
    }
    if link.may_add && (whole.is_empty() || !repeats_it) && row.prompt_tokens > 0 {
        (row.prompt_tokens, row.blocks) = (row.prompt_tokens + parent.tokens(), 0..0);
    } else if !repeats_it || row.prompt_tokens <= parent.tokens() {
        return Ok(());
    }
    row.follows = Some(link.parent as u32);
    match row.prompt_tokens > limits::TOKENS {
        true => Err(format!("a session grows past {} tokens", limits::TOKENS)),
        false => Ok(()),
    }
}
