//! What the judge decided, and on what evidence. All text in it is plain, and may come from outside.

use infercanary_model::Summary;
use serde::Serialize;

use crate::{
    Effect, Finding, Note, Problem, Statistic, Unchecked, answers::Compared, declared::Declared,
    explain::Explanation, sequential::Interval,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    /// A change as large as its margin is ruled out in every measure.
    Pass,
    /// Neither of the others can be said.
    #[default]
    Inconclusive,
    Regression,
}

/// What the pairs say about one measure. The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// Worse, beyond chance and beyond its tolerance.
    Worse,
    /// Neither worse nor clear yet.
    Open,
    /// Worse, in exchange for a gain that users feel.
    Traded,
    Better,
    /// A change as large as its margin is ruled out.
    Clear,
    /// It is shown and not judged.
    Ignored,
}

/// The cells that a measure is taken over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    All,
    /// The patterns that do not overload the baseline.
    Calm,
    Overload,
    /// One shape of one pattern.
    Shape,
}

/// So many events among so many requests or rounds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Count {
    pub events: u64,
    pub of: u64,
}

/// One measure on both sides. A change is `after / before - 1`, or `after - before` for a counted share.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Estimate {
    #[serde(skip)]
    pub statistic: Statistic,
    pub scope: Scope,
    /// Its patterns and shapes.
    pub cells: Vec<(String, Option<String>)>,
    /// They are not all of its scope.
    pub partial: bool,
    pub status: Status,
    pub before: f64,
    pub after: f64,
    pub change: f64,
    /// The ends of the change's 98% interval.
    pub low: f64,
    pub high: f64,
    /// The change that a pass is meant to rule out.
    pub margin: f64,
    /// Its noise was learnt from history.
    pub learnt: bool,
    /// The baseline's and the candidate's.
    pub counts: Option<[Count; 2]>,
    /// The baseline's and the candidate's tail in the candidate's longest stall.
    pub longest_stall: Option<[f64; 2]>,
    /// The change in its worst pair, if that is far beyond the margin.
    pub outlier: Option<f64>,
    /// The worsening in units of its tolerance.
    #[serde(skip)]
    pub severity: f64,
    /// The further pairs after which it would be decided, if its change and its noise stayed as they are.
    #[serde(skip)]
    pub pairs_to_go: Option<usize>,
    /// The index of the cell in which it is worst, if it is worse or open.
    #[serde(skip)]
    pub worst_cell: usize,
}

impl Estimate {
    /// `shown` turns a worsening on the interval's scale into a change of the figure.
    pub(crate) fn new(
        measure: &Declared<'_>,
        status: Status,
        interval: Interval,
        shown: impl Fn(f64) -> f64,
    ) -> Self {
        let (one_end, other_end) = (shown(interval.low), shown(interval.high));
        Self {
            statistic: measure.statistic,
            scope: measure.scope,
            cells: measure
                .cells
                .iter()
                .map(|cell| (cell.paired.pattern.into(), cell.shape.map(Into::into)))
                .collect(),
            partial: measure.partial,
            status: if measure.allowance.ignored { Status::Ignored } else { status },
            before: 0.0,
            after: 0.0,
            change: shown(interval.change),
            low: one_end.min(other_end),
            high: one_end.max(other_end),
            margin: shown(interval.margin),
            learnt: false,
            counts: None,
            longest_stall: None,
            outlier: None,
            severity: interval.change / interval.tolerance.max(f64::MIN_POSITIVE),
            pairs_to_go: None,
            worst_cell: 0,
        }
    }

    /// The worst change that its interval holds.
    pub fn at_worst(&self) -> f64 {
        if self.statistic.direction() > 0.0 { self.high } else { self.low }
    }

    /// Whether its whole interval is on the worse side of no change.
    pub fn is_likely_worse(&self) -> bool {
        [self.low, self.high].iter().all(|end| self.statistic.direction() * end > 0.0)
    }

    /// Whether its interval rules out its margin.
    pub fn is_within_margin(&self) -> bool {
        self.statistic.direction() * (self.margin - self.at_worst()) > 0.0
    }
}

/// What one side was. Empty text is unknown.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Measured {
    pub label: String,
    pub revision: String,
    /// The server's version in its latest run.
    pub version: String,
    /// The served model in its latest run.
    pub model: String,
    /// Its GPUs in its latest run.
    pub gpu: String,
    /// The server processes that were measured, oldest first.
    pub deployments: Vec<String>,
    pub simulated: bool,
    /// The runs that were judged.
    #[serde(skip)]
    pub runs: Vec<Summary>,
}

/// The result of judging a candidate against a baseline.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Verdict {
    pub decision: Decision,
    /// The fewest pairs in any pattern that has some.
    pub pairs: usize,
    /// About how many more would decide an inconclusive verdict, where that can be told.
    pub more_pairs: Option<usize>,
    pub baseline: Measured,
    pub candidate: Measured,
    /// Reasons not to pass that no measure shows, the strongest first.
    pub findings: Vec<Finding>,
    /// The likely cause of a regression.
    pub explanation: Option<Explanation>,
    /// What a reader must know, though it decides nothing.
    pub notes: Vec<Note>,
    /// This is the last word, as no more pairs will follow.
    pub is_last: bool,
    /// Both sides restarted for every round.
    pub restarted: bool,
    /// What these runs could not check.
    pub unchecked: Vec<Unchecked>,
    /// Every measure, the worst first.
    pub measures: Vec<Estimate>,
    /// Both sides' answers, where both have some.
    pub answers: Option<Compared>,
    /// The end of the log of a server that did not start, or that ended under load.
    pub log_tail: Option<String>,
}

impl Verdict {
    /// The verdict on a candidate whose server failed to start.
    pub fn did_not_start(label: &str, log_tail: &str) -> Self {
        Self {
            decision: Decision::Regression,
            candidate: Measured { label: label.into(), ..Measured::default() },
            findings: vec![Finding::new(Effect::Regression, Problem::DidNotStart { label: label.into() })],
            log_tail: Some(log_tail.into()),
            ..Self::default()
        }
    }

    /// Whether measuring on could change it.
    pub fn more_pairs_could_help(&self) -> bool {
        self.decision == Decision::Inconclusive
            && !self.is_last
            && self.findings.iter().all(|finding| finding.effect == Effect::NeedsPairs)
    }
}
