//! A section of charts for each pattern, within limits that keep the page small.

use std::collections::{BTreeSet, HashMap};

use infercanary_judge::explain;
use infercanary_model::{Summary, run::Run};
use serde::Serialize;

use super::{
    chart::Chart,
    plots::{self, Drawn},
};
use crate::{
    explanation::Worded,
    matrix::group::{Group, name},
};

/// The style sheet has this many colours.
const MOST_SIDES: usize = 6;
/// Over all patterns.
const MOST_SHAPES: usize = 40;

#[derive(Serialize)]
pub(super) struct Section {
    pattern: String,
    legend: Vec<Key>,
    load: Vec<Chart>,
    shapes: Vec<ShapeCharts>,
}

#[derive(Serialize)]
struct Key {
    colour: usize,
    label: String,
    runs: usize,
    /// What is wrong with its latest bad run.
    finding: Option<String>,
}

#[derive(Serialize)]
struct ShapeCharts {
    name: String,
    delivery: Vec<(usize, String)>,
    curves: Vec<Chart>,
    runs: Vec<Chart>,
}

/// The sections, and whether a limit left anything out of them.
pub(super) fn all(groups: &[Group<'_>], runs: &[Run]) -> (Vec<Section>, bool) {
    let mut by_end = HashMap::<_, Vec<_>>::new();
    runs.iter().for_each(|run| by_end.entry(run.summary.ended.to_bits()).or_default().push(run));
    let with_detail = |summary: &&Summary| {
        let run = by_end.get(&summary.ended.to_bits())?.iter().find(|run| run.summary == **summary)?;
        Some((&run.summary, run.detail.as_ref()?))
    };
    let (mut sections, mut room, mut cut) = (Vec::new(), MOST_SHAPES, false);
    for pattern in groups.chunk_by(|a, b| a.runs[0].pattern == b.runs[0].pattern) {
        let shown = &pattern[pattern.len().saturating_sub(MOST_SIDES)..];
        let shapes: BTreeSet<_> = shown.iter().flat_map(Group::shapes).collect();
        cut |= shown.len() < pattern.len() || shapes.len() > room;
        if room == 0 {
            break;
        }
        let sides = shown.iter().enumerate().map(|(colour, group)| Drawn {
            colour,
            group,
            details: group.runs.iter().filter_map(with_detail).collect(),
        });
        let sides: Vec<_> = sides.collect();
        let section = Section {
            pattern: name(&shown[0].runs[0].pattern),
            legend: sides.iter().map(key).collect(),
            load: plots::delivery(&sides).into_iter().chain(plots::timeline(&sides)).collect(),
            shapes: shapes.into_iter().take(room).map(|shape| shape_charts(&sides, shape)).collect(),
        };
        room -= section.shapes.len().clamp(1, room);
        sections.push(section);
    }
    (sections, cut)
}

fn key(side: &Drawn<'_>) -> Key {
    let finding = finding(side.group);
    Key { colour: side.colour, label: side.group.title(), runs: side.group.runs.len(), finding }
}

fn finding(group: &Group<'_>) -> Option<String> {
    let mut bad = group.runs.iter().rev().filter_map(|run| explain::run(run));
    let latest = Worded::from(&bad.next()?);
    Some(match (bad.count() + 1, group.runs.len()) {
        (_, 1) => latest.to_string(),
        (1, all) => format!("{latest} (One run in {all}.)"),
        (bad, all) => format!("{latest} (The latest of {bad} bad runs in {all}.)"),
    })
}

fn shape_charts(sides: &[Drawn<'_>], shape: &str) -> ShapeCharts {
    ShapeCharts {
        name: name(shape),
        delivery: sides.iter().filter_map(|side| Some((side.colour, side.group.served(shape)?))).collect(),
        curves: plots::curves(sides, shape),
        runs: plots::runs(sides, shape),
    }
}
