//! The shipped rules on virtual time.

use std::{collections::BTreeMap, fs, process::Command};

use serde_json::json;

use super::files;
use crate::support::process::tool;

/// The values of each series by step, under its name and labels.
#[derive(Default)]
pub struct Series(BTreeMap<String, Vec<String>>);

impl Series {
    pub fn set(&mut self, name: &str, labels: &str, step: usize, value: f64) {
        let values = self.0.entry(format!("{name}{{{labels}}}")).or_default();
        values.resize(step, "_".into());
        values.push(value.to_string());
    }

    /// Evaluates the rules at every step, and then gives the value of `expr` by its label `target`.
    pub fn evaluate(&self, step_seconds: usize, steps: usize, expr: &str) -> BTreeMap<String, f64> {
        let input = self.0.iter().map(|(name, values)| json!({"series": name, "values": values.join(" ")}));
        // promtool prints a result only where it is not the expected one, so none is expected and there always is one.
        let expr =
            format!(r#"sum by (target) (({expr}) or label_replace(vector(0), "target", "none", "", ""))"#);
        let case =
            json!({"expr": expr, "eval_time": format!("{}s", (steps - 1) * step_seconds), "exp_samples": []});
        let interval = format!("{step_seconds}s");
        let suite = json!({
            "rule_files": files("alerts"),
            "group_eval_order": ["infercanary-history", "infercanary-overview", "infercanary-targets", "infercanary-canary"],
            "evaluation_interval": interval,
            "tests": [{"interval": interval, "input_series": Vec::from_iter(input), "promql_expr_test": [case]}],
        });
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, suite.to_string()).unwrap();
        let output =
            Command::new(tool("promtool")).args(["test", "rules"]).arg(file.path()).output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        let (_, got) = said.split_once("got: ").unwrap_or_else(|| panic!("{said}"));
        let sample = |sample: &str| {
            let (target, value) = sample.split_once("\"} ").unwrap();
            (target.to_owned(), value.trim_end_matches([',', ' ', '\n']).parse().unwrap())
        };
        got.split("{target=\"").skip(1).map(sample).filter(|(target, _)| target != "none").collect()
    }
}
