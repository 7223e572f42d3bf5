//! What a gate and the exporter say to each other about an on-demand target.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Calibration;

/// The control endpoint. The target's name follows it. `PUT` takes or renews a lease, `DELETE` ends it.
pub const PATH: &str = "/api/v1/leases";
/// After the name of any target, `GET` of this gives its latest check of answers.
pub const ANSWERS: &str = "answers";
/// A lease that is not renewed ends after this long, so a cancelled job frees its target.
pub const LIFETIME: Duration = Duration::from_secs(60);

/// A gate's claim on a target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lease {
    /// A random id of the gate that holds it.
    pub holder: String,
    /// What is deployed on the target.
    pub revision: String,
    /// Fills in `{pr}` in the target's URLs.
    pub pull_request: Option<u64>,
    /// A seed for each round asked for so far. A renewal may add to them.
    pub seeds: Vec<u32>,
    /// The baseline's, so that both sides are sent the same words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calibration: Option<Calibration>,
    /// In a release: the gate has given up waiting for the target, which the exporter then publishes as a run.
    #[serde(default)]
    pub did_not_start: bool,
}

/// How far the exporter has come with a lease.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// Rounds that are finished and published.
    pub rounds: usize,
    pub origin: String,
    pub patterns: Vec<String>,
    /// When the latest run under this lease ended, in Unix seconds.
    pub last_ended: Option<f64>,
    /// Why it cannot measure just now.
    pub problem: Option<String>,
    /// The problem lies with the exporter, and says nothing of the target.
    pub is_own_problem: bool,
}
