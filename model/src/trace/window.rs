//! Which of a trace's rows are replayed, and when.

use std::fmt;

use super::{Replay, Row};
use crate::limits;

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

/// The rows to replay in order of time, and what became of all.
pub(super) fn cut(all: Vec<Row>, replay: &Replay) -> Result<(Vec<Row>, Account), String> {
    let mut all: Vec<(u32, Row)> = (0..).zip(all).collect();
    all.sort_by(|a, b| a.1.seconds.total_cmp(&b.1.seconds));
    let first = all.first().ok_or("it holds no requests")?.1.seconds;
    let (start, speed) = (replay.start.unwrap_or_default().as_secs_f64(), replay.speed.unwrap_or(1.0));
    let window = 0.0..replay.duration.map_or(f64::INFINITY, |duration| duration.as_secs_f64());
    let (mut rows, mut account) = (Vec::new(), Account::default());
    // Where each row of the file went, until a turn follows it.
    let mut places = vec![None; all.len()];
    for (in_file, row) in all {
        // To the microsecond, so that every spelling of a time gives the same workload.
        let into_window = ((row.seconds - first - start) * 1e6).round() / 1e6;
        if !window.contains(&into_window) {
            account.outside_window += 1;
        } else if row.prompt_tokens == 0 || row.output_tokens == 0 {
            account.empty += 1;
        } else if replay.skip_over.is_some_and(|most| row.tokens() > most) {
            account.too_long += 1;
        } else {
            // A turn whose history is not replayed, or has branched, is sent whole.
            let (place, follows) =
                (rows.len() as u32, row.follows.and_then(|before| places[before as usize].take()));
            places[in_file as usize] = Some(place);
            rows.push(Row { seconds: into_window / speed, pause: row.pause / speed as f32, follows, ..row });
        }
    }
    account.replayed = rows.len();
    let longest = rows.iter().map(|row| row.seconds.max(row.pause.into())).reduce(f64::max);
    if longest.ok_or_else(|| format!("nothing is left to replay ({account})"))?
        > limits::DURATION.as_secs_f64()
    {
        return Err(
            "replaying it would take over a year; check its times, or set `speed` or `duration`".into()
        );
    }
    Ok((rows, account))
}
