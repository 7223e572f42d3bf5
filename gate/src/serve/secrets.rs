//! What a pull request's profile must not see, and what its server's log must not show.

use std::{env, ffi::OsString, process::Command};

use infercanary_model::config::{Config, Secret};

const SECRET_WORDS: [&str; 7] = ["TOKEN", "SECRET", "PASSWORD", "KEY", "APIKEY", "PAT", "CREDENTIALS"];
/// Among these are the files that steer a CI job.
const CI_PREFIXES: [&str; 3] = ["GITHUB_", "ACTIONS_", "INPUT_"];
/// These say where the job runs, and Docker recipes mount the first.
const HARMLESS: [&str; 4] = ["GITHUB_WORKSPACE", "GITHUB_RUN_ID", "GITHUB_RUN_ATTEMPT", "GITHUB_SHA"];
/// A shorter value would match ordinary text.
const SHORTEST: usize = 8;

/// The secrets in our environment.
#[derive(Clone)]
pub struct Secrets {
    hidden: Vec<OsString>,
    values: Vec<String>,
}

impl Secrets {
    /// Those named in `passed` reach the commands all the same.
    pub fn find(config: &Config, passed: &[String]) -> Self {
        let blocks = config.targets.iter().map(|target| &target.http).chain([&config.prometheus.http]);
        let configured: Vec<_> =
            blocks.flat_map(|http| http.secrets()).chain(&config.control_token).collect();
        let github_token = env::var("GITHUB_TOKEN").ok().filter(|token| token.len() >= SHORTEST);
        let mut secrets = Self { hidden: Vec::new(), values: Vec::new() };
        for (variable, value) in env::vars_os() {
            let (name, value) = (variable.to_string_lossy().into_owned(), value.to_string_lossy());
            let is_passed = passed.contains(&name);
            let is_secret = name.to_uppercase().split('_').any(|word| SECRET_WORDS.contains(&word))
                || configured.contains(&&Secret::Env(name.clone()))
                || github_token.as_ref().is_some_and(|token| value.contains(token));
            let steers_ci =
                CI_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) && !HARMLESS.contains(&&*name);
            if (is_secret || steers_ci) && !is_passed {
                secrets.hidden.push(variable);
            }
            if (is_secret || is_passed) && value.len() >= SHORTEST {
                secrets.values.push(value.into());
            }
        }
        secrets
    }

    pub(super) fn keep_from(&self, command: &mut Command) {
        // Otherwise a child could read our environment from /proc.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
        for name in &self.hidden {
            command.env_remove(name);
        }
    }

    /// A log's end goes into a comment, where GitHub masks nothing.
    pub(super) fn remove_from(&self, log: &str) -> String {
        self.values.iter().fold(log.into(), |log, value| log.replace(value, "<secret>"))
    }
}
