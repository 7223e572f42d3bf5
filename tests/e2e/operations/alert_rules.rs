//! The rules under promtool.

use std::{fs, path::Path, process::Command};

use super::{files, list, output, rules, shipped, yaml};
use crate::support::process::tool;

#[test]
fn the_rules_pass_their_unit_tests() {
    output(Command::new(tool("promtool")).args(["check", "rules", "--lint-fatal"]).args(files("alerts")));
    output(Command::new(tool("promtool")).args(["test", "rules"]).args(files("alerts/tests")));
}

/// As Thanos Ruler and vmalert do with their external labels.
#[test]
fn they_pass_them_too_where_the_ruler_labels_what_it_records() {
    let folder = tempfile::tempdir().unwrap();
    let copy = |path: &Path| folder.path().join(path.strip_prefix(shipped("alerts")).unwrap());
    for path in files("alerts") {
        let mut file = yaml(&path);
        let groups = file["groups"].as_array_mut().unwrap().iter_mut();
        let rules = groups.flat_map(|group| group["rules"].as_array_mut().unwrap());
        rules
            .filter(|rule| rule["record"].is_string())
            .for_each(|rule| rule["labels"]["cluster"] = "eu".into());
        fs::write(copy(&path), file.to_string()).unwrap();
    }
    fs::create_dir(folder.path().join("tests")).unwrap();
    let tests = files("alerts/tests")
        .into_iter()
        .map(|path| fs::copy(&path, copy(&path)).map(|_| copy(&path)).unwrap());
    output(Command::new(tool("promtool")).args(["test", "rules"]).args(tests));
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
