//! One self-contained HTML page for runs or a comparison.

mod axis;
mod chart;
mod plots;
mod sections;

use std::collections::BTreeSet;

use infercanary_judge::Verdict;
use infercanary_model::{Summary, run::Run};
use jiff::Timestamp;
use minijinja::{Environment, UndefinedBehavior, context, value::Serde};

use crate::{
    matrix::{Matrix, group},
    verdict::page,
};

#[derive(Debug, thiserror::Error)]
#[error("cannot render the report: {0}")]
pub struct Error(#[from] minijinja::Error);

/// The page for these runs. It has no script and loads nothing.
///
/// With a verdict it shows the runs that were judged, and `runs` supply their histograms and timelines.
pub fn html(runs: &[Run], verdict: Option<&Verdict>) -> Result<String, Error> {
    let (summaries, groups) = match verdict {
        Some(Verdict { baseline, candidate, .. }) => {
            let (baseline, candidate) = (by_time(&baseline.runs), by_time(&candidate.runs));
            let groups = group::by_side(&[("baseline", &baseline), ("candidate", &candidate)]);
            (by_time(baseline.into_iter().chain(candidate)), groups)
        }
        None => {
            let summaries = by_time(runs.iter().map(|run| &run.summary).filter(|run| run.answers.is_none()));
            let groups = group::by_target(&summaries);
            (summaries, groups)
        }
    };
    let (sections, cut) = sections::all(&groups, runs);
    let values = context! {
        facts => facts(&summaries),
        verdict => Serde(verdict.map(page::words)),
        matrix => Serde(Matrix::new(&groups)),
        sections => Serde(sections),
        cut,
        version => env!("CARGO_PKG_VERSION"),
    };
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    templates.add_template("style.css", include_str!("style.css"))?;
    // The name's ending turns escaping on.
    Ok(templates.render_named_str("page.html", include_str!("page.html"), values)?)
}

fn by_time<'a>(runs: impl IntoIterator<Item = &'a Summary>) -> Vec<&'a Summary> {
    let mut runs: Vec<_> = runs.into_iter().collect();
    runs.sort_by(|a, b| a.ended.total_cmp(&b.ended));
    runs
}

/// What was measured and when, from runs in order of time.
fn facts(runs: &[&Summary]) -> Vec<String> {
    let time = |run: &&Summary| {
        Some(Timestamp::from_second(run.ended as i64).ok()?.strftime("%F %R UTC").to_string())
    };
    let mut span: Vec<_> = [runs.first(), runs.last()].into_iter().flatten().filter_map(time).collect();
    span.dedup();
    let distinct = |label: &str, text: fn(&Summary) -> &String| {
        let all: BTreeSet<_> = runs.iter().map(|run| text(run)).filter(|text| !text.is_empty()).collect();
        let names: Vec<_> = all.iter().take(3).map(|text| group::name(text)).collect();
        let more = if all.len() > names.len() { " and others" } else { "" };
        if names.is_empty() { String::new() } else { format!("{label} {}{more}", names.join(", ")) }
    };
    let facts = [
        distinct("target", |run| &run.target),
        distinct("model", |run| &run.identity.model),
        distinct("revision", |run| &run.identity.revision),
        distinct("on", |run| &run.identity.gpu),
        span.join(" to "),
    ];
    facts.into_iter().filter(|fact| !fact.is_empty()).collect()
}
