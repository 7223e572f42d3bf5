//! The files and variables that GitHub Actions gives a step.

use std::{collections::BTreeMap, ffi::OsStr, fs, path::PathBuf, time::Instant};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use super::github::{GitHub, HEAD, PULL, REPOSITORY, TOKEN};

/// `GITHUB_SHA`: on a pull request, its test merge.
pub const MERGE: &str = "9999999999999999999999999999999999999999";

/// The event of a push to the fake's pull request.
pub fn pull_request() -> Value {
    json!({"pull_request": {"number": PULL, "head": {"sha": HEAD}}})
}

pub struct Job {
    workspace: TempDir,
    api: String,
}

/// How a step ended.
#[derive(Debug)]
pub struct Step {
    pub code: i32,
    /// Standard output, then standard error.
    pub log: String,
    pub outputs: BTreeMap<String, String>,
    pub summary: String,
}

impl Step {
    /// Its log holds nothing that the runner would obey.
    #[track_caller]
    pub fn assert_no_workflow_command(&self) {
        let obeyed = |line: &str| line.trim_start().starts_with("::") || line.contains("##[");
        assert!(!self.log.split(['\n', '\r']).any(obeyed), "{}", self.log);
    }
}

/// A request was tried four times, with pauses that double.
#[track_caller]
pub fn assert_backed_off(tries: &[Instant]) {
    let pauses: Vec<_> = tries.windows(2).map(|two| (two[1] - two[0]).as_secs_f64()).collect();
    assert!(
        matches!(pauses[..], [first, second, third] if first >= 0.5 && second >= 1.0 && third >= 2.0),
        "{pauses:?}"
    );
}

impl Job {
    pub fn new(github: &GitHub, event: &Value) -> Self {
        let job = Self { workspace: TempDir::new().unwrap(), api: github.url.clone() };
        job.write("event.json", &event.to_string());
        job
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.workspace.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    /// A command in the workspace, with `infercanary` on its PATH and nothing of a real job.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let binary = PathBuf::from(env!("CARGO_BIN_EXE_infercanary"));
        let path = format!("{}:{}", binary.parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut command = Command::new(program);
        command.env_clear().current_dir(&self.workspace).kill_on_drop(true).envs([
            ("PATH", path.as_str()),
            ("GITHUB_API_URL", &self.api),
            ("GITHUB_SERVER_URL", "https://github.example"),
            ("GITHUB_RUN_ID", "42"),
            ("GITHUB_REPOSITORY", REPOSITORY),
            ("GITHUB_SHA", MERGE),
            ("GITHUB_TOKEN", TOKEN),
        ]);
        command.env("GITHUB_WORKSPACE", self.workspace.path()).envs([
            ("GITHUB_EVENT_PATH", self.path("event.json")),
            ("GITHUB_OUTPUT", self.path("output")),
            ("GITHUB_STEP_SUMMARY", self.path("summary")),
        ]);
        command
    }

    /// The binary with arguments split at spaces.
    pub async fn infercanary(&self, arguments: &str) -> Step {
        self.step(self.command("infercanary").args(arguments.split_whitespace())).await
    }

    /// Runs a command to its end. It must not print the token.
    pub async fn step(&self, command: &mut Command) -> Step {
        ["output", "summary"].into_iter().for_each(|name| self.write(name, ""));
        let ended = command.output().await.unwrap();
        let log = String::from_utf8([ended.stdout, ended.stderr].concat()).unwrap();
        assert!(!log.contains(TOKEN), "{log}");
        let [outputs, summary] =
            ["output", "summary"].map(|name| fs::read_to_string(self.path(name)).unwrap());
        let outputs = outputs.lines().map(|line| line.split_once('=').unwrap());
        let outputs = outputs.map(|(name, value)| (name.into(), value.into())).collect();
        Step { code: ended.status.code().unwrap(), log, outputs, summary }
    }
}
