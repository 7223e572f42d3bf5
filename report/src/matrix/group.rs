//! Runs that may stand in one row: one side's runs of one workload.

use std::collections::{BTreeSet, HashMap};

use infercanary_model::{Figure, Kind, Metric, Percentile, ShapeSummary, Summary, text};

use super::spread::Spread;

/// Longer names are cut, so that one cannot push a table off the screen.
const LONGEST_NAME: usize = 64;

/// A name from a config or a server, fit for one line.
pub(crate) fn name(text: &str) -> String {
    text::one_line(text, LONGEST_NAME)
}

#[derive(Debug)]
pub(crate) struct Group<'a> {
    /// The pattern, with all that its figures must be labelled with.
    pub pattern: String,
    /// Empty where there is only one.
    pub side: String,
    /// The runs behind its figures: the valid ones, or all if none is.
    pub runs: Vec<&'a Summary>,
    pub invalid: Vec<&'a Summary>,
}

impl<'a> Group<'a> {
    /// Its name in a sentence.
    pub(crate) fn title(&self) -> String {
        if self.side.is_empty() { self.pattern.clone() } else { format!("{}, {}", self.pattern, self.side) }
    }

    pub(crate) fn simulated(&self) -> bool {
        self.runs.iter().any(|run| run.identity.simulated)
    }

    pub(crate) fn spread(&self, value: impl Fn(&Summary) -> Option<f64>) -> Option<Spread> {
        Spread::of(self.runs.iter().filter_map(|run| value(run)))
    }

    pub(crate) fn figure(&self, figure: Figure) -> Option<Spread> {
        self.spread(|run| run.figures.get(figure))
    }

    pub(crate) fn total(&self, count: impl Fn(&Summary) -> u64) -> u64 {
        self.runs.iter().map(|run| count(run)).fold(0, u64::saturating_add)
    }

    pub(crate) fn shapes(&self) -> BTreeSet<&'a str> {
        self.runs.iter().flat_map(|run| run.shapes.keys()).map(String::as_str).collect()
    }

    pub(crate) fn shape_total(&self, shape: &str, count: impl Fn(&ShapeSummary) -> u64) -> u64 {
        self.total(|run| run.shapes.get(shape).map_or(0, &count))
    }

    pub(crate) fn quantile(&self, shape: &str, metric: Metric, percentile: Percentile) -> Option<Spread> {
        self.spread(|run| run.shapes.get(shape)?[metric].get(percentile))
    }

    /// A shape's delivery over all runs, unless none offered it: `87.5% of 2610 served`.
    pub(crate) fn served(&self, shape: &str) -> Option<String> {
        let offered = self.shape_total(shape, |shape| shape[Metric::E2e].count);
        let served = self.shape_total(shape, |shape| shape[Metric::ServedE2e].count);
        (offered > 0)
            .then(|| format!("{} of {offered} served", text::percent(served as f64 / offered as f64)))
    }

    /// The timeout is part of the workload, so all runs have the same.
    pub(crate) fn timeout(&self) -> f64 {
        self.runs[0].timeout
    }
}

/// Each target is a side, or each of its revisions where it has several.
pub(crate) fn by_target<'a>(runs: &[&'a Summary]) -> Vec<Group<'a>> {
    let revisions: BTreeSet<_> = runs.iter().map(|run| (&run.target, &run.identity.revision)).collect();
    let mut counts = HashMap::<_, usize>::new();
    revisions.iter().for_each(|(target, _)| *counts.entry(*target).or_default() += 1);
    let label = |run: &Summary| match &run.identity.revision {
        _ if revisions.len() == 1 => String::new(),
        revision if counts[&run.target] > 1 && !revision.is_empty() => format!("{}@{revision}", run.target),
        _ => run.target.clone(),
    };
    collect(runs.iter().map(|run| (label(run), *run)))
}

pub(crate) fn by_side<'a>(sides: &[(&str, &[&'a Summary])]) -> Vec<Group<'a>> {
    collect(sides.iter().flat_map(|(label, runs)| runs.iter().map(|run| (label.to_string(), *run))))
}

/// A run's pattern, workload and side by rank, and whether it is simulated.
type Place = (usize, usize, usize, bool);

/// Patterns and sides keep the order in which they first appear.
fn collect<'a>(runs: impl Iterator<Item = (String, &'a Summary)>) -> Vec<Group<'a>> {
    let (mut patterns, mut workloads, mut sides) = (HashMap::new(), HashMap::new(), HashMap::new());
    let mut runs: Vec<_> = runs
        .map(|(side, run)| {
            let pattern = rank(&mut patterns, &run.pattern);
            let workload = rank(workloads.entry(pattern).or_default(), &run.workload);
            ((pattern, workload, rank(&mut sides, side.clone()), run.identity.simulated), side, run)
        })
        .collect();
    runs.sort_by_key(|(place, ..)| *place);
    let some_are_real = runs.iter().any(|(.., run)| !run.identity.simulated);
    let group = |members: &[(Place, String, &'a Summary)]| {
        let ((pattern, ..), side, first) = &members[0];
        let (valid, invalid): (Vec<_>, Vec<_>) =
            members.iter().map(|(.., run)| *run).partition(|run| run.valid);
        let workload = format!("workload {}", name(&first.workload));
        let labels = [
            (first.kind == Kind::ClosedLoop, "closed loop"),
            (workloads[pattern].len() > 1, &workload),
            (first.identity.simulated && some_are_real, "simulated"),
            (valid.iter().any(|run| run.held_back > 0), "held back"),
            (valid.is_empty(), "invalid"),
        ];
        let labels: Vec<_> = labels.iter().filter(|(applies, _)| *applies).map(|(_, label)| *label).collect();
        let labels = if labels.is_empty() { String::new() } else { format!(" ({})", labels.join(", ")) };
        let runs = if valid.is_empty() { invalid.clone() } else { valid };
        Group { pattern: name(&first.pattern) + &labels, side: name(side), runs, invalid }
    };
    runs.chunk_by(|a, b| a.0 == b.0).map(group).collect()
}

fn rank<K: std::hash::Hash + Eq>(seen: &mut HashMap<K, usize>, key: K) -> usize {
    let next = seen.len();
    *seen.entry(key).or_insert(next)
}
