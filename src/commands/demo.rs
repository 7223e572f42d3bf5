//! `infercanary demo`: `compare`, with profiles of the simulator over real sockets.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use infercanary_model::config::{Config, Only, Target};
use infercanary_report::verdict::brief;
use infercanary_sim::Profile;

use super::compare::testbed::{self, Deploy, Side};
use crate::{
    conclusion::{self, Judged},
    process, selection,
};

const FAST_SERVER: &str =
    "sim-step-ms: 4\nsim-request-ms: 0.08\nsim-prompt-token-ms: 0.02\nsim-step-noise: 0.05";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Where to write the HTML report
    #[arg(long, value_name = "FILE", default_value = "infercanary-demo.html")]
    report: PathBuf,
}

pub async fn run(args: Args) -> Result<()> {
    let mut config = Config::from_yaml(include_str!("demo.yaml"))?;
    process::say(format_args!(
        "A pull request lowers max-num-seqs from 256 to 2 on a simulated server. Is that a regression?"
    ));
    config.only = Some(Only::Speed);
    let judged = compare(&config, ["max-num-seqs: 256", "max-num-seqs: 2"]).await?;
    if let Err(error) = conclusion::write_report(&args.report, &judged.runs, Some(&judged.verdict)) {
        tracing::warn!("{error:#}");
    }
    process::say(format_args!("Another leaves it as fast, but turns a third of its replies to junk."));
    config.only = Some(Only::Answers);
    compare(&config, ["sim-junk-share: 0", "sim-junk-share: 0.33"]).await.map(drop)
}

/// Compares the simulator under two settings, and prints the verdict.
async fn compare(config: &Config, [baseline, candidate]: [&str; 2]) -> Result<Judged> {
    let side = |name: &str, setting: &str| {
        let mut target = Target::new(name, "http://127.0.0.1".parse().map_err(|cause| anyhow!("{cause}"))?);
        (target.dedicated, target.revision) = (true, Some(setting.into()));
        let profile = Profile::from_yaml(&format!("{FAST_SERVER}\n{setting}"))?;
        let (probe, deploy) = (selection::probe(config, &target)?, Deploy::Simulated(Box::new(profile)));
        anyhow::Ok(Side { label: name.into(), probe, deploy })
    };
    let sides = [side("main", baseline)?, side("pull request", candidate)?];
    let judged = testbed::compare(config, sides, Default::default(), None).await?;
    process::print(brief(&judged.verdict))?;
    Ok(judged)
}
