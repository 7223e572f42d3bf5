//! A run with its full distributions, and the lines of a run file.

use std::collections::BTreeMap;

use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};

use crate::{Metric, Stored, Summary, timeline::Timeline};

/// The version of the run file format that this release writes. It reads all earlier ones.
pub const FORMAT: u32 = 2;

/// What a summary leaves out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Detail {
    /// By shape, the distributions over served requests. `ttft` and `e2e` follow from them and the counts.
    pub histograms: BTreeMap<String, BTreeMap<Metric, Stored>>,
    pub timeline: Timeline,
}

/// One pattern against one target, once, drained to its last request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    #[serde(flatten)]
    pub summary: Summary,
    /// Missing in runs that came through Prometheus or `--format json`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<Detail>,
}

impl From<Summary> for Run {
    fn from(summary: Summary) -> Self {
        Self { summary, detail: None }
    }
}

impl From<Run> for Summary {
    fn from(run: Run) -> Self {
        run.summary
    }
}

#[derive(Serialize)]
struct Line<'a, T> {
    format: u32,
    #[serde(flatten)]
    body: &'a T,
}

#[derive(Deserialize)]
struct Version {
    format: u32,
}

/// A [`Run`] or a [`Summary`] as a line of a run file, without the line break.
pub fn to_line(body: &impl Serialize) -> String {
    serde_json::to_string(&Line { format: FORMAT, body }).expect("runs have only text keys")
}

/// The content of a run file.
#[derive(Debug)]
pub struct Lines<T> {
    pub runs: Vec<T>,
    /// The numbers of lines that a crash or a full disk cut short.
    pub torn: Vec<usize>,
}

/// Reads a run file as [`Run`]s or, faster, as [`Summary`]s.
pub fn from_lines<T: DeserializeOwned + From<Run>>(file: &str) -> Result<Lines<T>, String> {
    let mut lines = Lines { runs: Vec::new(), torn: Vec::new() };
    for (number, line) in (1..).zip(file.lines().map(trim)).filter(|(_, line)| !line.is_empty()) {
        let wrong =
            |cause| format!("line {number} is not a run ({cause}); `infercanary run --out` writes run files");
        match serde_json::from_str(line) {
            Ok(Version { format }) if format > FORMAT => {
                return Err(format!("line {number} has format {format}, which needs a newer infercanary"));
            }
            Ok(Version { format: 1 }) => {
                lines.runs.push(from_format_1(serde_json::from_str(line).map_err(wrong)?).into())
            }
            Ok(_) => lines.runs.push(serde_json::from_str(line).map_err(wrong)?),
            Err(_) if is_torn(line) => lines.torn.push(number),
            Err(error) => return Err(wrong(error)),
        }
    }
    Ok(lines)
}

/// Format 1 has no typical values, but its histograms give them.
fn from_format_1(mut run: Run) -> Run {
    for (name, histograms) in run.detail.iter().flat_map(|detail| &detail.histograms) {
        let Some(shape) = run.summary.shapes.get_mut(name) else { continue };
        for (metric, stored) in histograms {
            shape[*metric].typical = stored.open().and_then(|histogram| histogram.typical());
        }
    }
    run
}

/// A power loss can leave a file padded with zeros.
fn trim(line: &str) -> &str {
    line.trim_matches(|c: char| c.is_whitespace() || c == '\0')
}

/// Whether the line is the start of a run.
fn is_torn(line: &str) -> bool {
    const START: &str = r#"{"format":"#;
    let ends_early = |json: &str| serde_json::from_str::<IgnoredAny>(json).is_err_and(|error| error.is_eof());
    // A cut after a number's sign or point reads as a wrong number, until a digit follows.
    (line.starts_with(START) || START.starts_with(line))
        && (ends_early(line) || ends_early(&format!("{line}0")))
}
