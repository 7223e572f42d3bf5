//! The dashboards, alerts and deployment files, as shipped.

mod alert_live;
mod alert_outages;
mod alert_rules;
mod alert_week;
mod dashboard_queries;
mod dashboard_types;
mod deployment;
mod fleet;
mod promtool;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;

fn shipped(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The files that lie directly in a folder of the project.
fn files(folder: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(shipped(folder)).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths.filter(|path| path.is_file()).collect();
    files.sort();
    files
}

fn yaml(path: &Path) -> Value {
    serde_saphyr::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn dashboards() -> Vec<Value> {
    files("dashboards").iter().map(|path| serde_json::from_slice(&fs::read(path).unwrap()).unwrap()).collect()
}

fn rules_of(file: &Value) -> Vec<Value> {
    list(&file["groups"]).iter().flat_map(|group| list(&group["rules"]).to_vec()).collect()
}

fn rules() -> Vec<Value> {
    files("alerts").iter().flat_map(|path| rules_of(&yaml(path))).collect()
}

/// The shipped rules, with every group evaluated at Prometheus's own interval.
fn prompt_rules(folder: &Path) -> Vec<PathBuf> {
    let copy = |path: &PathBuf| {
        let (mut file, copy) = (yaml(path), folder.join(path.file_name().unwrap()));
        for group in file["groups"].as_array_mut().unwrap() {
            group.as_object_mut().unwrap().remove("interval");
        }
        fs::write(&copy, file.to_string()).unwrap();
        copy
    };
    files("alerts").iter().map(copy).collect()
}

/// The standard output of a command that must succeed.
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [out, error] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?}\n{out}{error}");
    out.into()
}
