//! A measure's name and figures.

use infercanary_judge::{Estimate, Flaw, Scope, Statistic, Status, Verdict};
use infercanary_model::{
    Metric,
    text::{number, seconds},
};

use crate::matrix::{
    group::name,
    table::{Draft, Table},
};

/// More rows than this are not read at a glance.
const MOST_ROWS: usize = 9;
/// The cells that a name lists before it counts the rest.
const MOST_CELLS: usize = 2;

/// Its name in a sentence, such as `TTFT of long in uneven-size`.
pub fn title(estimate: &Estimate) -> String {
    let latency = |metric: Metric| metric.title().trim_start_matches("served ");
    let figure = match estimate.statistic {
        Statistic::Typical(Metric::Tpot) => "time per token".into(),
        Statistic::Typical(Metric::ServedE2e) => "end-to-end time".into(),
        Statistic::Typical(metric) => latency(metric).into(),
        Statistic::Quantile(metric, percentile) => format!("{} {percentile}", latency(metric)),
        Statistic::Capacity => "capacity".into(),
        Statistic::Delivery => "delivery".into(),
        Statistic::Failures => "failures".into(),
        Statistic::Flawed(Flaw::Empty) => "empty or stuck replies".into(),
        Statistic::Flawed(Flaw::Cut) => "replies cut short".into(),
        Statistic::Flawed(Flaw::NoCall) => "replies without a tool call".into(),
        Statistic::Stalls(Metric::LongestGap) => "stalls within replies".into(),
        Statistic::Stalls(Metric::ServedE2e) => "very slow replies".into(),
        Statistic::Stalls(_) => "stalls before the first token".into(),
        Statistic::Goodput => String::from("goodput"),
    };
    let cell = |(pattern, shape): &(String, Option<String>)| match shape {
        Some(shape) => format!("{} in {}", name(shape), name(pattern)),
        None => name(pattern),
    };
    let listed: Vec<_> = estimate.cells.iter().take(MOST_CELLS).map(cell).collect();
    let rest = if estimate.cells.len() > MOST_CELLS { " and others" } else { "" };
    match estimate.scope {
        _ if estimate.partial || estimate.scope == Scope::Shape => {
            format!("{figure} of {}{rest}", listed.join(", "))
        }
        Scope::Overload if estimate.statistic != Statistic::Capacity => format!("{figure} under overload"),
        _ => figure,
    }
}

/// A share in percent, with two digits however small it is.
fn percent(share: f64) -> String {
    let decimals = match share.abs() {
        size if size == 0.0 || size >= 0.0995 => 0,
        size if size >= 0.00995 => 1,
        _ => 2,
    };
    format!("{:.decimals$}", share.abs() * 100.0)
}

/// The baseline's and the candidate's value.
pub(super) fn values(estimate: &Estimate) -> [String; 2] {
    let values = [estimate.before, estimate.after];
    match (estimate.statistic, estimate.counts) {
        (Statistic::Failures | Statistic::Flawed(_), Some(counts)) => {
            counts.map(|count| format!("{} of {}", count.events, count.of))
        }
        (Statistic::Stalls(_), Some(counts)) => {
            counts.map(|count| format!("{} of {} rounds", count.events, count.of))
        }
        (Statistic::Delivery | Statistic::Goodput, _) => values.map(infercanary_model::text::percent),
        (Statistic::Capacity, _) => values.map(|rate| format!("{} req/s", number(rate))),
        _ => values.map(seconds),
    }
}

/// A change of this measure: a factor where the measure's own is large, and points for a share.
pub(super) fn change(estimate: &Estimate, change: f64) -> String {
    let sign = if change < 0.0 { "-" } else { "+" };
    match estimate.statistic.is_counted() {
        true if change == 0.0 => "none".into(),
        true => format!("{sign}{} points", percent(change)),
        false if estimate.change >= 2.0 => {
            format!("{:.*}×", usize::from(change < 8.95), 1.0 + change)
        }
        false if change.abs() < 0.0005 => "0%".into(),
        false => format!(
            "{sign}{:.*}%",
            usize::from(change.abs() < 0.0995 || change < -0.99),
            change.abs() * 100.0
        ),
    }
}

/// `TTFT went from 49.0 ms to 1.02 s (21×)`.
pub(super) fn movement(estimate: &Estimate) -> String {
    let [before, after] = values(estimate);
    let size = match (estimate.longest_stall, estimate.counts) {
        (Some([usual, stalled]), _) => {
            format!(" (a tail of {} against {})", seconds(stalled), seconds(usual))
        }
        (None, Some(_)) => String::new(),
        (None, None) => format!(" ({})", change(estimate, estimate.change)),
    };
    format!("{} went from {before} to {after}{size}", title(estimate))
}

fn table<'a>(
    title_of_table: &'static str,
    estimates: impl Iterator<Item = &'a Estimate>,
    with_margin: bool,
    more: Vec<Draft>,
) -> Option<Table> {
    let row = |estimate: &Estimate| {
        let ([before, after], change) = (values(estimate), |size| change(estimate, size));
        let result = match estimate.status {
            Status::Worse => "worse",
            Status::Open if estimate.is_likely_worse() => "likely worse",
            Status::Open => "undecided",
            Status::Traded => "traded",
            Status::Better => "better",
            Status::Clear => "ok",
            Status::Ignored => "not judged",
        };
        let figures = vec![
            ("baseline", Some(before)),
            ("candidate", Some(after)),
            ("change", Some(change(estimate.change))),
            (
                "98% interval",
                Some(format!(
                    "{} to {}",
                    change(estimate.low).trim_end_matches(" points"),
                    change(estimate.high)
                )),
            ),
            ("margin", (with_margin && estimate.status != Status::Ignored).then(|| change(estimate.margin))),
            ("result", Some(result.into())),
        ];
        Draft { heading: None, names: vec![("measure", Some(title(estimate)))], figures }
    };
    Table::new(title_of_table, estimates.map(row).chain(more).collect())
}

/// What users feel, and whatever else has moved.
pub(super) fn main(verdict: &Verdict) -> Option<Table> {
    let felt = [
        Statistic::Typical(Metric::ServedTtft),
        Statistic::Typical(Metric::Tpot),
        Statistic::Typical(Metric::ServedE2e),
        Statistic::Failures,
        Statistic::Goodput,
        Statistic::Capacity,
    ];
    let widest = |statistic| {
        let all = verdict.measures.iter().filter(|estimate| estimate.statistic == statistic);
        all.min_by_key(|estimate| (estimate.scope, estimate.status))
    };
    let mut rows: Vec<_> = felt.into_iter().filter_map(widest).collect();
    // A shape's own row would only repeat that of all shapes, where both have moved alike.
    let is_news = |estimate: &&Estimate, rows: &[&Estimate]| {
        let same = |row: &&Estimate| (row.statistic, row.status) == (estimate.statistic, estimate.status);
        !rows.iter().filter(|row| same(row)).any(|row| {
            row == estimate
                || (estimate.scope == Scope::Shape && estimate.severity.abs() <= row.severity.abs())
        })
    };
    for estimate in verdict.measures.iter().filter(|estimate| estimate.status <= Status::Better) {
        if rows.len() < MOST_ROWS && is_news(&estimate, &rows) {
            rows.push(estimate);
        }
    }
    table("Before and after", rows.into_iter(), false, super::answers::rows(verdict))
}

/// The first so many measures, the worst first.
pub(super) fn all(verdict: &Verdict, most: usize) -> Option<Table> {
    table("Every measure", verdict.measures.iter().take(most), true, Vec::new())
}
