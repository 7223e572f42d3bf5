//! `infercanary demo`: `compare`, with two profiles of the simulator over real sockets.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use infercanary_model::config::{Config, Target};
use infercanary_report::verdict::brief;
use infercanary_sim::Profile;

use super::compare::testbed::{self, Deploy, Side};
use crate::{conclusion, process, selection};

const FAST_SERVER: &str =
    "sim-step-ms: 4\nsim-request-ms: 0.08\nsim-prompt-token-ms: 0.02\nsim-step-noise: 0.05";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Where to write the HTML report
    #[arg(long, value_name = "FILE", default_value = "infercanary-demo.html")]
    report: PathBuf,
}

pub async fn run(args: Args) -> Result<()> {
    process::say(format_args!(
        "A pull request lowers max-num-seqs from 256 to 2 on a simulated server. Is that a regression?"
    ));
    let config = Config::from_yaml(include_str!("demo.yaml"))?;
    let side = |name: &str, sequences: u32| {
        let setting = format!("max-num-seqs: {sequences}");
        let mut target = Target::new(name, "http://127.0.0.1".parse().map_err(|cause| anyhow!("{cause}"))?);
        (target.dedicated, target.revision) = (true, Some(setting.clone()));
        let profile = Profile::from_yaml(&format!("{FAST_SERVER}\n{setting}"))?;
        let (probe, deploy) = (selection::probe(&config, &target)?, Deploy::Simulated(Box::new(profile)));
        anyhow::Ok(Side { label: name.into(), probe, deploy })
    };
    let sides = [side("main", 256)?, side("pull request", 2)?];
    let judged = testbed::compare(&config, sides, Default::default(), None).await?;
    process::print(brief(&judged.verdict))?;
    if let Err(error) = conclusion::write_report(&args.report, &judged.runs, Some(&judged.verdict)) {
        tracing::warn!("{error:#}");
    }
    Ok(())
}
