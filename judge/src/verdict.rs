//! What the judge decided, and on what evidence. All text in it is plain, and may come from outside.

use infercanary_model::{Measure, Summary};
use serde::Serialize;

use crate::{Effect, Finding, Note, Problem, Unchecked, explain::Explanation};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    /// A change beyond its limit is ruled out in every cell.
    Pass,
    /// Neither of the others can be said.
    #[default]
    Inconclusive,
    Regression,
}

/// What the pairs say about one cell. The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// Worse, beyond the spread and the tolerance.
    Worse,
    /// Neither worse nor clear yet.
    Open,
    /// Better, beyond the spread and the tolerance.
    Better,
    /// A change beyond its limit is ruled out.
    Clear,
    /// The config leaves it out.
    Ignored,
}

/// One figure on both sides. Changes are ratios, and positive is worse: 0.1 is a latency that is
/// 1.1 times the baseline's, or a delivery that the baseline's is 1.1 times.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Cell {
    pub pattern: String,
    /// Its shape. Delivery has none.
    pub shape: Option<String>,
    pub measure: Measure,
    /// Delivery that leaves out requests dropped at the cap, so that overload cannot hide failures.
    pub of_sent: bool,
    pub status: Status,
    /// The baseline's and the candidate's value in each pair that has both, oldest first.
    pub values: Vec<(f64, f64)>,
    pub before: f64,
    pub after: f64,
    /// `after` lands on unserved requests, so it is only a lower bound.
    pub at_timeout: bool,
    /// The median change of the pairs.
    pub change: f64,
    /// How much two runs of the same code differ: twice the standard deviation.
    pub spread: f64,
    /// The spread comes from history and not from the defaults.
    pub learnt: bool,
    /// A larger change is a regression, if the pairs agree.
    pub bar: f64,
    /// A pass needs the change to be under this, with a margin for the spread.
    pub limit: f64,
    /// The limit is the budget, however noisy the cell is: a median of `steady` or the first pattern.
    pub anchor: bool,
    /// What a clear cell rules out: the limit, or more where a deployment's luck could hide more.
    pub ruled_out: f64,
    /// Seconds under which a difference is the client's timing error and counts as none.
    pub floor: f64,
    /// The pairs that are worse by at least half of the bar.
    pub agreeing: usize,
    /// The pairs that are worse by more than the limit and the spread together.
    pub far_worse: usize,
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
    /// Reasons not to pass that no cell shows, the strongest first.
    pub findings: Vec<Finding>,
    /// The likely cause of a regression.
    pub explanation: Option<Explanation>,
    /// What a reader must know, though it decides nothing.
    pub notes: Vec<Note>,
    /// The spread is wider than usual, because the baseline's runs scatter more.
    pub widened: bool,
    /// Both sides restarted for every round.
    pub restarted: bool,
    /// What these runs could not check.
    pub unchecked: Vec<Unchecked>,
    /// Every cell, the worst first.
    pub cells: Vec<Cell>,
    /// The end of the log of a server that did not start.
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
            && self.findings.iter().all(|finding| finding.effect == Effect::NeedsPairs)
    }

    /// The cells of one status, the worst first.
    pub fn cells_that_are(&self, status: Status) -> impl Iterator<Item = &Cell> {
        self.cells.iter().filter(move |cell| cell.status == status)
    }
}
