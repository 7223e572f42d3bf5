//! `infercanary run`.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ArgGroup;
use infercanary_gate::stored::Source;
use infercanary_io::files::RunFile;
use infercanary_judge::explain;
use infercanary_model::{
    Pattern, Summary,
    config::{Config, Only},
    run::{Run, to_line},
    schedule::{SEEDS, seed_of_round},
    text::for_a_log,
};
use infercanary_probe::Probe;
use infercanary_report::{explanation::Worded, matrix, verdict::answers, wrap};

use crate::{
    conclusion::Format,
    process,
    progress::Progress,
    selection::{self, Traffic},
};

#[derive(Debug, clap::Args)]
#[command(group = ArgGroup::new("what").required(true).multiple(true).args(["target", "config"]))]
pub struct Args {
    /// The server's URL, or the name of a target in the config; a URL's key, if any, is in INFERCANARY_API_KEY
    #[arg(long, value_name = "URL")]
    target: Option<String>,
    /// The config; without --target, each of its targets is measured in turn
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// How often to send each pattern; a gate needs 3 to 12
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    rounds: u32,
    /// The first round's seed [default: 0, or the next after this revision's runs in --out]
    #[arg(long, value_parser = clap::value_parser!(u64).range(0..u64::from(SEEDS)))]
    seed: Option<u64>,
    /// What is deployed, such as a commit
    #[arg(long)]
    revision: Option<String>,
    /// Size prompts as for this baseline, so that a candidate gets the same words
    #[arg(long, value_name = "RUNS[@REVISION]")]
    calibration_from: Option<String>,
    /// Check only the answers, or only the speed
    #[arg(long, value_name = "answers|speed")]
    only: Option<Only>,
    /// Add each run to this run file
    #[arg(long, value_name = "RUNS")]
    out: Option<PathBuf>,
    /// What to print; JSON is a line for each run
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    traffic: Traffic,
}

pub async fn run(args: Args) -> Result<()> {
    let config = args.config()?;
    let (mut out, earlier) = RunFile::open_if(args.out.as_deref())?;
    let mut plans = Vec::new();
    for target in &config.targets {
        let (mut probe, patterns) = (selection::probe(&config, target)?, config.patterns_for(target));
        probe
            .check(&patterns, config.only != Some(Only::Answers))
            .await
            .with_context(|| format!("target `{}`", target.name))?;
        let first_round = args.seed.unwrap_or_else(|| next_round(&earlier, &probe, &patterns[0]));
        plans.push((probe, patterns, first_round));
    }
    let all_patterns: Vec<_> = plans.iter().flat_map(|(_, patterns, _)| patterns.clone()).collect();
    let (mut progress, mut shown) = (Progress::new(&all_patterns, args.rounds as usize), Shown(Vec::new()));
    let mut keep = |run: Run| {
        let saved = out.iter_mut().try_for_each(|out| out.append(&run));
        match args.format {
            Format::Json => process::print(to_line(&run.summary))?,
            Format::Text => shown.0.push(run.summary),
        }
        anyhow::Ok(saved?)
    };
    if let Some(settings) = config.answers() {
        for (probe, patterns, _) in &mut plans {
            keep(
                Progress::answers(&probe.driver.target.name.clone(), probe, &settings.questions(patterns))
                    .await?,
            )?;
        }
    }
    for round in (0..args.rounds).filter(|_| config.only != Some(Only::Answers)) {
        for (probe, patterns, first_round) in &mut plans {
            let title = format!("{}, round {} of {}", probe.driver.target.name, round + 1, args.rounds);
            let seed = seed_of_round(*first_round + u64::from(round));
            for pattern in patterns {
                keep(progress.run(&title, probe, pattern, seed).await?)?;
            }
        }
    }
    Ok(())
}

/// Runs whose matrix is printed however the command ends, so that Ctrl-C loses none that had finished.
struct Shown(Vec<Summary>);

impl Drop for Shown {
    fn drop(&mut self) {
        if !self.0.is_empty()
            && let Err(error) = print(&self.0)
        {
            tracing::error!("{error:#}");
        }
    }
}

/// The matrix, and for each pattern that went badly, why its latest such run did.
fn print(runs: &[Summary]) -> Result<()> {
    let explained =
        runs.iter().filter_map(|run| Some(((&run.target, &run.pattern), Worded::from(&explain::run(run)?))));
    let cause =
        |((target, pattern), why)| format!("\n{}", wrap(&format!("{target}, {pattern}: {why}"), "  "));
    let causes: String = explained.collect::<BTreeMap<_, _>>().into_iter().map(cause).collect();
    let traffic: Vec<_> = runs.iter().filter(|run| run.answers.is_none()).collect();
    let matrix = if traffic.is_empty() { String::new() } else { matrix::text(&traffic) };
    let answers: String =
        runs.iter().filter_map(answers::alone).map(|line| format!("\n{}", wrap(&line, "  "))).collect();
    process::print(for_a_log(&(matrix + &causes + &answers)).trim())
}

impl Args {
    fn config(&self) -> Result<Config> {
        let mut config = selection::config(self.config.as_deref())?;
        let mut targets = match &self.target {
            Some(target) => vec![selection::target(&config, target)?],
            None => config.targets.iter().filter(|target| !target.on_demand).cloned().collect(),
        };
        ensure!(!targets.is_empty(), "the config has no `targets` to measure; add one, or give --target URL");
        for target in targets.iter_mut().filter(|_| self.revision.is_some()) {
            (target.revision, target.revision_url) = (self.revision.clone(), None);
        }
        if let Some(baseline) = &self.calibration_from {
            let calibration = Source::new(baseline, None, false)?.calibration();
            if calibration.is_none() {
                tracing::warn!(
                    "no run in {baseline} says how its server counts a prompt, so each target's own count is used"
                );
            }
            targets.iter_mut().for_each(|target| target.calibration = calibration.or(target.calibration));
        }
        config.only = self.only;
        self.traffic.apply(&mut config, targets)?;
        Ok(config)
    }
}

/// Seeds go on where the file's runs stopped, so that two files of as many rounds pair up however they were made.
fn next_round(earlier: &[Summary], probe: &Probe, pattern: &Pattern) -> u64 {
    let workload = probe.driver.target.workload(&probe.driver.fitted(pattern));
    let is_alike = |run: &&Summary| {
        run.target == probe.driver.target.name
            && run.identity.revision == probe.driver.revision()
            && run.workload == workload
    };
    earlier.iter().rfind(is_alike).map_or(0, |run| u64::from(run.seed) + 1)
}
