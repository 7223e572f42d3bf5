//! What the judge decided, and on what evidence. All text in it is plain, and may come from outside.

use infercanary_model::{cell::Measure, summary::Summary};
use serde::Serialize;

use crate::explain::Explanation;

/// The answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    /// A change beyond its limit is ruled out in every cell.
    Pass,
    /// Neither of the others can be said.
    Inconclusive,
    /// The candidate is worse.
    Regression,
}

impl Decision {
    /// The word that opens a report.
    pub const fn title(self) -> &'static str {
        match self {
            Self::Pass => "Pass",
            Self::Regression => "Regression",
            Self::Inconclusive => "Inconclusive",
        }
    }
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
    /// Its pattern.
    pub pattern: String,
    /// Its shape. Delivery has none.
    pub shape: Option<String>,
    /// Its figure.
    pub measure: Measure,
    /// Delivery that leaves out requests dropped at the cap, so that overload cannot hide failures.
    pub of_sent: bool,
    /// What the pairs say.
    pub status: Status,
    /// The baseline's and the candidate's value in each pair that has both, oldest first.
    pub values: Vec<(f64, f64)>,
    /// The baseline's median.
    pub before: f64,
    /// The candidate's median.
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

impl Cell {
    /// Its name in a sentence, such as `steady, small, TTFT p99`.
    pub fn title(&self) -> String {
        let figure = if self.of_sent { "delivery of sent requests".into() } else { self.measure.title() };
        let parts = [Some(&self.pattern), self.shape.as_ref(), Some(&figure)];
        parts.into_iter().flatten().map(String::as_str).collect::<Vec<_>>().join(", ")
    }
}

/// The kinds of finding that no cell shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// The candidate's server did not start.
    DidNotStart,
    /// The candidate served under half as much as the baseline.
    Collapsed,
    /// Some of the candidate's runs are far worse than any noise explains.
    Erratic,
    /// The candidate misses an absolute objective.
    Objective,
    /// Runs of the baseline are given as the candidate's.
    SameRuns,
    /// The candidate's revision is new, but its process is not.
    UnchangedProcess,
    /// The sides ran on different GPUs.
    OtherGpu,
    /// The baseline's runs are older than `max_age`.
    TooOld,
    /// The sides were sent different traffic.
    OtherWorkload,
    /// One side's runs are of several targets.
    SeveralTargets,
    /// The baseline failed most of its requests.
    DeadBaseline,
    /// The baseline had other traffic.
    BusyBaseline,
    /// Runs are missing from the candidate's sequence, or a side's source lacks some.
    MissingRuns,
    /// Many of the candidate's runs cannot be judged, or its server restarted in one.
    InvalidRuns,
    /// A wrong clock has left unknown which of a side's revisions is the latest.
    ClockJump,
    /// A run lacks a figure.
    MissingFigures,
    /// The candidate's replies or prompts are shorter.
    LessWork,
    /// The candidate had cache hits that the shapes do not ask for.
    WarmCache,
    /// A pattern has under three pairs.
    TooFewPairs,
}

/// What a finding does to the verdict. The strongest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// It is a regression.
    Regression,
    /// It bars a pass, however many pairs follow.
    BarsPass,
    /// It bars a pass, and more pairs may decide.
    NeedsPairs,
}

/// A reason not to pass that no cell shows.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    /// Its kind.
    pub kind: Kind,
    /// What it does to the verdict.
    pub effect: Effect,
    /// What was found and what to do, in whole sentences.
    pub message: String,
}

/// What one side was. Empty text is unknown.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Measured {
    /// The user's name for it.
    pub label: String,
    /// Its revision.
    pub revision: String,
    /// The server's version in its latest run.
    pub version: String,
    /// The served model in its latest run.
    pub model: String,
    /// Its GPUs in its latest run.
    pub gpu: String,
    /// The server processes that were measured, oldest first.
    pub deployments: Vec<String>,
    /// It is the simulator.
    pub simulated: bool,
    /// The runs that were judged.
    #[serde(skip)]
    pub runs: Vec<Summary>,
}

/// The result of judging a candidate against a baseline.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Verdict {
    /// The answer.
    #[serde(rename = "verdict")]
    pub decision: Decision,
    /// The fewest pairs in any pattern that has some.
    pub pairs: usize,
    /// About how many more would decide an inconclusive verdict, where that can be told.
    pub more_pairs: Option<usize>,
    /// What the baseline was.
    pub baseline: Measured,
    /// What the candidate was.
    pub candidate: Measured,
    /// Reasons not to pass that no cell shows, the strongest first.
    pub findings: Vec<Finding>,
    /// The likely cause of a regression.
    pub explanation: Option<Explanation>,
    /// What a reader must know, though it decides nothing.
    pub notes: Vec<String>,
    /// Where the spread came from, in sentences.
    pub spread: String,
    /// What these runs could not check, in sentences.
    pub unchecked: Vec<String>,
    /// Every cell, the worst first.
    pub cells: Vec<Cell>,
    /// The end of the log of a server that did not start.
    pub log_tail: Option<String>,
}

impl Verdict {
    /// The verdict on a candidate whose server failed to start.
    pub fn did_not_start(label: &str, log_tail: &str) -> Self {
        let message = format!("The candidate's server ({label}) did not start.");
        Self {
            decision: Decision::Regression,
            pairs: 0,
            more_pairs: None,
            baseline: Measured::default(),
            candidate: Measured { label: label.into(), ..Measured::default() },
            findings: vec![Finding { kind: Kind::DidNotStart, effect: Effect::Regression, message }],
            explanation: None,
            notes: Vec::new(),
            spread: String::new(),
            unchecked: Vec::new(),
            cells: Vec::new(),
            log_tail: Some(log_tail.into()),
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
