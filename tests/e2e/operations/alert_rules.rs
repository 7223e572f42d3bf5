//! The rules under promtool.

use std::{fs, process::Command};

use super::{files, list, output, rules, shipped, yaml};
use crate::support::process::tool;

#[test]
fn the_rules_pass_their_unit_tests() {
    output(Command::new(tool("promtool")).args(["check", "rules", "--lint-fatal"]).args(files("alerts")));
    output(Command::new(tool("promtool")).args(["test", "rules"]).args(files("alerts/tests")));
}

#[test]
fn every_alert_has_a_runbook_and_is_tested_firing_and_silent() {
    let runbooks = fs::read_to_string(shipped("docs/alerts.md")).unwrap();
    let tests: Vec<_> =
        files("alerts/tests").iter().flat_map(|path| list(&yaml(path)["tests"]).to_vec()).collect();
    for rule in rules() {
        let Some(name) = rule["alert"].as_str() else { continue };
        let url = rule["annotations"]["runbook_url"].as_str().unwrap();
        assert!(url.ends_with(&format!("/docs/alerts.md#{}", name.to_lowercase())), "{url}");
        assert!(runbooks.contains(&format!("\n### {name}\n")), "{name} has no runbook");
        let cases = tests.iter().flat_map(|test| list(&test["alert_rule_test"]));
        let fired: Vec<_> = cases
            .filter(|case| case["alertname"] == name)
            .map(|case| !list(&case["exp_alerts"]).is_empty())
            .collect();
        assert!(fired.contains(&true) && fired.contains(&false), "{name}: {fired:?}");
    }
}
