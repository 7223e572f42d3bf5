//! `infercanary compare`.

mod lending;
pub mod testbed;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Result, anyhow, ensure};
use infercanary_gate::serve::{self, Recipe, Secrets};
use infercanary_io::files::{self, RunFile};
use infercanary_judge::evidence;
use infercanary_model::{
    config::{Config, Only, Target},
    limits, text,
};

use self::testbed::{Deploy, Side};
use crate::{
    conclusion::{self, Judged},
    selection::{self, Traffic},
};

const NAMES: [&str; 2] = ["baseline", "candidate"];

#[derive(Debug, clap::Args)]
pub struct Args {
    /// What is deployed now: a URL, a target of the config or, with --serve, a profile
    #[arg(long)]
    baseline: String,
    /// What might replace it
    #[arg(long)]
    candidate: String,
    /// Start a server for each round with this shell command, which holds {profile} and {port}
    #[arg(long, value_name = "CMD")]
    serve: Option<String>,
    /// Stop it with this command; --serve may then return at once, as `docker run -d` does
    #[arg(long, value_name = "CMD", requires = "serve")]
    stop: Option<String>,
    /// Where the started server answers
    #[arg(long, requires = "serve", default_value = "http://127.0.0.1:{port}")]
    url: String,
    /// How long a server may take to start
    #[arg(long, value_name = "TIME", requires = "serve", default_value = "15m")]
    start_timeout: humantime::Duration,
    /// Let the commands have this variable although it looks like a secret, such as HF_TOKEN
    #[arg(long, value_name = "NAME", requires = "serve")]
    pass_env: Vec<String>,
    /// The config; it needs no targets, and its targets lend their settings to both sides
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Check only the answers, or only the speed
    #[arg(long, value_name = "answers|speed")]
    only: Option<Only>,
    /// Add each run to this run file; runs of the same revisions that it holds count too
    #[arg(long, value_name = "RUNS")]
    out: Option<PathBuf>,
    #[command(flatten)]
    conclusion: conclusion::Args,
    #[command(flatten)]
    traffic: Traffic,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    args.conclusion.conclude(async |publisher| args.judge(publisher.sha()).await).await
}

impl Args {
    async fn judge(&self, commit: Option<&str>) -> Result<Judged> {
        let mut config = selection::config(self.config.as_deref())?;
        let secrets = Secrets::find(&config, &self.pass_env);
        let given = [&self.baseline, &self.candidate];
        let (mut targets, mut own_names) = (Vec::new(), Vec::new());
        for (name, given) in NAMES.into_iter().zip(given) {
            let target = self.target(&config, name, given)?;
            own_names.push(target.name.clone());
            targets.push(Target { name: name.into(), dedicated: true, ..target });
        }
        // The sides get new names, so an objective for either one's target becomes one for both.
        config
            .objectives
            .retain_mut(|objective| objective.target.take().is_none_or(|name| own_names.contains(&name)));
        if let (None, Some(commit)) = (&targets[1].revision_url, commit) {
            // A commit can change what the profile refers to, so an older one's runs must not count.
            let profile = targets[1].revision.take().filter(|_| self.serve.is_some());
            targets[1].revision =
                Some(profile.map_or(commit.into(), |profile| format!("{commit:.12}+{profile}")));
        }
        config.only = self.only;
        self.traffic.apply(&mut config, targets)?;
        let [baseline, candidate] = [0, 1].map(|side| {
            let target = &config.targets[side];
            (config.patterns_for(target).iter().map(|pattern| target.workload(pattern))).collect::<Vec<_>>()
        });
        ensure!(
            baseline == candidate,
            "the two targets differ in patterns, size, scale, api, stream or extra_body; make them equal"
        );

        let (out, earlier) = RunFile::open_if(self.out.as_deref())?;
        let side = |index: usize| {
            let (target, given) = (&config.targets[index], given[index]);
            let (label, deploy) = match &self.serve {
                Some(serve) => (given.clone(), Deploy::Started(self.recipe(serve, given, secrets.clone())?)),
                None => (target.url.to_string(), Deploy::Running),
            };
            anyhow::Ok(Side { label, probe: selection::probe(&config, target)?, deploy })
        };
        let mut earlier = evidence::resumed(earlier, [&config.targets[0], &config.targets[1]]);
        earlier[2].extend(self.conclusion.history()?);
        testbed::compare(&config, [side(0)?, side(1)?], earlier, out).await
    }

    fn target(&self, config: &Config, name: &str, given: &str) -> Result<Target> {
        let target = match &self.serve {
            None => selection::target(config, given)
                .map_err(|error| anyhow!("{error}; a profile needs --serve"))?,
            Some(serve) => {
                let mut target = selection::at_url(serve::address(&self.url, 1)?);
                let profile =
                    files::read(Path::new(given), limits::DATA_BYTES).map_err(|cause| anyhow!(cause))?;
                target.revision =
                    Some(format!("profile-{}", text::digest([&profile, serve.as_bytes()].concat())));
                target
            }
        };
        lending::lend(config, name, target, self.serve.is_some())
    }

    fn recipe(&self, serve: &str, profile: &str, secrets: Secrets) -> Result<Recipe> {
        ensure!(
            serve.contains("{profile}"),
            "--serve must hold {{profile}}, or both sides would be the same server"
        );
        ensure!(
            serve.contains("{port}") || !self.url.contains("{port}"),
            "--serve must hold {{port}}, or --url must say where the server answers"
        );
        Ok(Recipe {
            serve: serve.into(),
            stop: self.stop.clone(),
            url: self.url.clone(),
            profile: std::path::absolute(profile)?,
            start_timeout: self.start_timeout.into(),
            secrets,
        })
    }
}
