//! What the judge found besides its figures. The report crate puts it into words.

use std::time::Duration;

use infercanary_model::{Calibration, Measure, answers::Fault, config::Objective};
use serde::Serialize;

use crate::answers::{Ability, Unasked};

/// One of the two sides of a comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    Baseline,
    Candidate,
}

/// What a finding does to the verdict. The strongest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Regression,
    /// It bars a pass, however many pairs follow.
    BarsPass,
    /// It bars a pass, and more pairs may decide.
    NeedsPairs,
}

/// A reason not to pass that no measure shows.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub effect: Effect,
    /// None where it is about a whole side.
    pub pattern: Option<String>,
    pub problem: Problem,
}

/// The kinds of finding, by their names in JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    DidNotStart,
    Erratic,
    Objective,
    BrokenAnswers,
    Drift,
    LostAbility,
    SameRuns,
    UnchangedProcess,
    OtherGpu,
    TooOld,
    OtherWorkload,
    SeveralTargets,
    DeadBaseline,
    BusyBaseline,
    MissingRuns,
    InvalidRuns,
    ClockJump,
    MissingFigures,
    LessWork,
    WarmCache,
    TooFewPairs,
}

/// A figure within a pattern: its shape, if it has one, and its measure.
pub type Subject = (Option<String>, Measure);

/// What is wrong. Pairs of numbers are the baseline's and the candidate's.
#[derive(Clone, Debug, PartialEq)]
pub enum Problem {
    DidNotStart { label: String },
    DidNotStartEarlier,
    WorseWithoutPartner { seed: u32, figure: Subject },
    Objective(Miss),
    Broken { prompt: String, fault: Fault, count: usize, of: usize },
    Drifted { prompt: Option<String>, nats: f64, limit: f64, of_vectors: bool },
    OtherChoices { greedy: bool, shares: [f64; 2] },
    Lost(Ability),
    NoAnswers(Role),
    SameRuns { count: usize, runs: usize },
    UnchangedProcess,
    OtherGpu(String, String),
    TooOld { role: Role, age: f64, limit: Duration },
    OtherWorkload(String, String),
    SeveralTargets(Role, [String; 2]),
    DeadBaseline { served: u64, offered: u64 },
    BusyBaseline { our_share: f64 },
    Incomplete(Missing),
    SkippedRuns { from: u64, to: u64 },
    Restarted,
    MostlyInvalid { count: usize, runs: usize },
    DatedAhead { label: String, revision: String },
    MissingFigure(Role, Subject),
    TooFewRequests,
    ShorterReplies { shape: String, of_asked: (f64, f64) },
    ShorterPrompts { shape: String, tokens: (f64, f64) },
    CostlierPrompts { baseline: Calibration, tokens: (f64, f64) },
    WarmCache { share: f64 },
    PlainerRequests,
    NoRuns { role: Role, revision: String },
    TooFewPairs { by_pattern: Vec<(String, usize)> },
}

/// An objective that `count` of `runs` miss. A value is None where it lands on unserved requests.
#[derive(Clone, Debug, PartialEq)]
pub struct Miss {
    pub objective: Objective,
    pub shape: Option<String>,
    pub count: usize,
    pub runs: usize,
    pub after: Option<f64>,
    /// The baseline's value, if it misses the objective too.
    pub before: Option<Option<f64>>,
}

impl Finding {
    pub(crate) fn new(effect: Effect, problem: Problem) -> Self {
        Self { effect, pattern: None, problem }
    }

    pub(crate) fn within(self, pattern: &str) -> Self {
        Self { pattern: Some(pattern.into()), ..self }
    }

    pub fn kind(&self) -> Kind {
        use Problem::*;
        match self.problem {
            DidNotStart { .. } | DidNotStartEarlier => Kind::DidNotStart,
            WorseWithoutPartner { .. } => Kind::Erratic,
            Objective(_) => Kind::Objective,
            Broken { .. } => Kind::BrokenAnswers,
            Drifted { .. } | OtherChoices { .. } => Kind::Drift,
            Lost(_) => Kind::LostAbility,
            SameRuns { .. } => Kind::SameRuns,
            UnchangedProcess => Kind::UnchangedProcess,
            OtherGpu(..) => Kind::OtherGpu,
            TooOld { .. } => Kind::TooOld,
            OtherWorkload(..) => Kind::OtherWorkload,
            SeveralTargets(..) => Kind::SeveralTargets,
            DeadBaseline { .. } => Kind::DeadBaseline,
            BusyBaseline { .. } => Kind::BusyBaseline,
            Incomplete(_) | SkippedRuns { .. } | NoAnswers(_) => Kind::MissingRuns,
            Restarted | MostlyInvalid { .. } => Kind::InvalidRuns,
            DatedAhead { .. } => Kind::ClockJump,
            MissingFigure(..) | TooFewRequests => Kind::MissingFigures,
            ShorterReplies { .. } | ShorterPrompts { .. } | CostlierPrompts { .. } => Kind::LessWork,
            WarmCache { .. } => Kind::WarmCache,
            PlainerRequests => Kind::OtherWorkload,
            NoRuns { .. } | TooFewPairs { .. } => Kind::TooFewPairs,
        }
    }
}

/// Why a side's runs are not all there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Missing {
    BrokeOff,
    /// The baseline, under this label, did not start, and the candidate did.
    DidNotStart(String),
    /// The store's own account.
    InSource(String),
}

/// What a reader must know, though it decides nothing. Lists are of patterns, and counts are of runs.
#[derive(Clone, Debug, PartialEq)]
pub enum Note {
    OneProcess,
    OtherModel(String, String),
    OtherTraffic(Vec<String>),
    ClosedLoop(Vec<String>),
    Unusable(Role, usize),
    OnUnchangedProcess(usize),
    Unpaired(usize),
    Expired(usize),
    OtherCount {
        words: f64,
        tokens: (f64, f64),
    },
    Unguarded {
        process: bool,
        traffic: bool,
    },
    /// The baseline found few of the prompt tokens cached that were meant to be, as shares of all.
    FewHits {
        pattern: String,
        found: f64,
        meant: f64,
    },
    Crashed(Role),
    Unasked(Unasked),
    Ignored(Problem),
    Unconfirmed(Problem),
    MissedSometimes {
        pattern: String,
        miss: Miss,
    },
    Stopped(Stop),
}

/// Why measuring ended while more pairs could still have decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    MaxPairs,
    TimeLimit,
    NotInPrometheus,
    NoPartner,
    NoValidPair,
}

/// What these runs could not have shown.
#[derive(Clone, Debug, PartialEq)]
pub enum Unchecked {
    RareShape {
        pattern: String,
        shape: String,
    },
    Overload,
    Calm,
    Template,
    Answers(Unasked),
    /// Those for this pattern, which has no pairs.
    Objectives(String),
    /// It names another target, or a latency that these runs do not have.
    Objective(Objective),
    /// The baseline does not say whether this pattern hit its prefix cache.
    Hits(String),
}
