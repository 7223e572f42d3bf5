//! `infercanary init`.

mod capacity;
mod template;

use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use infercanary_model::{
    Api, ClosedLoop, Load, Measure, Metric, Pattern, Percentile, Shape, Summary, USUAL_CONTEXT,
    builtin::{self, Size},
    config::{Config, Objective, Share, Target},
    limits, text,
};
use infercanary_probe::Probe;

use self::{
    capacity::{Capacity, MOST_CONCURRENCY},
    template::Findings,
};
use crate::{process, selection};

/// A server that takes longer than this to a lone request's first token gets shorter shapes.
const SLOW_TTFT: f64 = 1.0;
const MOST_SHRINK: u32 = 8;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The server; its key, if any, is in INFERCANARY_API_KEY
    #[arg(long, value_name = "URL")]
    target: String,
    /// The model to ask for [default: the only one that the server lists]
    #[arg(long)]
    model: Option<String>,
    /// chat, completions, responses, messages, embeddings or rerank
    #[arg(long, default_value = "chat")]
    api: Api,
    /// gentle, for a canary on production, or short, for a gate (demanding means the same here)
    #[arg(long, default_value = "gentle")]
    size: Size,
    /// Give a canary conversations too, as a gate has them
    #[arg(long)]
    agent: bool,
    /// The capacity in requests a second, if you know it; then no traffic is sent
    #[arg(long, value_name = "N")]
    rate: Option<f64>,
    /// The objective for TTFT p95, or for end-to-end time where nothing streams [default: 1s, or five times a lone request's if that is more]
    #[arg(long, value_name = "TIME")]
    ttft_p95: Option<humantime::Duration>,
    /// An objective for TPOT p95
    #[arg(long, value_name = "TIME")]
    tpot_p95: Option<humantime::Duration>,
    /// The file to write, which must not exist yet
    #[arg(long, value_name = "FILE", default_value = "infercanary.yaml")]
    out: PathBuf,
    /// Saturate the server without asking
    #[arg(long, short)]
    yes: bool,
}

pub async fn run(args: Args) -> Result<()> {
    ensure!(!args.out.exists(), "{} exists; move it, or give another --out", args.out.display());
    ensure!(
        args.rate.is_none_or(|rate| (0.001..=limits::RATE).contains(&rate)),
        "--rate must be from 0.001 to {}",
        limits::RATE
    );
    ensure!(
        args.api.generates() || !(args.agent || args.tpot_p95.is_some()),
        "--api {} has no conversations and no TPOT",
        args.api
    );
    let config = Config::default();
    let target =
        Target { model: args.model.clone(), api: args.api, ..selection::target(&config, &args.target)? };
    let mut probe = selection::probe(&config, &target)?;
    probe.identify().await?;
    let model = probe.driver.server.model.clone();
    let mut findings = Findings {
        target: Target { model: model.name, ..target },
        size: if args.size == Size::Gentle { Size::Gentle } else { Size::Short },
        agent: args.api.generates() && (args.agent || args.size != Size::Gentle),
        capacity: Capacity { rate: args.rate.unwrap_or_default(), concurrency: None },
        objectives: args.objectives(0.0),
        context: model.context,
        shrink: model.context.map_or(1, |context| USUAL_CONTEXT.div_ceil(context).next_power_of_two()),
        shortest_prompt: 1,
    };
    if args.rate.is_none() {
        args.confirm(&findings).await?;
        args.probe_capacity(&mut probe, &mut findings).await?;
    }
    let yaml = findings.yaml(&small(&findings), &args.target)?;
    Config::from_yaml(&yaml).context("no config fits these figures")?;
    let path = args.out.display();
    if let Err(error) = fs::File::create_new(&args.out).and_then(|mut file| file.write_all(yaml.as_bytes())) {
        // The measuring is not lost.
        process::print(&yaml)?;
        bail!("cannot write {path}: {error}; the config is printed above");
    }
    process::print(format_args!(
        "Capacity: {} requests a second. Wrote {path}.",
        text::number(findings.capacity.rate)
    ))?;
    process::print(format_args!("Try it with: infercanary run --config {path}"))
}

/// The shape that capacity is stated in.
fn small(findings: &Findings) -> Shape {
    findings.fitted(&builtin::all(findings.size)[0].shapes[0])
}

impl Args {
    fn first_output(&self) -> Metric {
        if self.api.generates() { Metric::Ttft } else { Metric::E2e }
    }

    fn objectives(&self, lone_ttft: f64) -> Vec<Objective> {
        let objective = |measure, under, at_least| Objective {
            target: None,
            pattern: None,
            shape: None,
            measure,
            under,
            at_least,
        };
        let latency =
            |metric, limit: Duration| objective(Measure::Latency(metric, Percentile::P95), Some(limit), None);
        let ttft = self
            .ttft_p95
            .map_or(Duration::from_secs((5.0 * lone_ttft).ceil().max(1.0) as u64), Duration::from);
        let tpot = self.tpot_p95.map(|limit| latency(Metric::Tpot, limit.into()));
        [objective(Measure::Delivery, None, Some(Share(0.99))), latency(self.first_output(), ttft)]
            .into_iter()
            .chain(tpot)
            .collect()
    }

    async fn confirm(&self, findings: &Findings) -> Result<()> {
        let shape = small(findings);
        process::say(format_args!(
            "Finding capacity saturates {} for a few minutes, and its users will notice. It sends requests of {} prompt \
             and {} output tokens, doubling those in flight until the server is full (at most {MOST_CONCURRENCY}), and \
             then up to six trials of at most 30 s at that rate.",
            findings.target.url,
            shape.prompt_tokens.range().0,
            shape.output_tokens.range().0
        ));
        if self.yes {
            return Ok(());
        }
        let _ = write!(io::stderr(), "Go on? [y/N] ");
        // Off this thread, so that Ctrl-C is heard.
        let answer = tokio::task::spawn_blocking(|| io::stdin().lines().next())
            .await?
            .transpose()?
            .unwrap_or_default();
        let agreed = ["y", "yes"].contains(&answer.trim().to_lowercase().as_str());
        ensure!(agreed, "nothing was sent; give --yes to go on, or --rate N if you know the capacity");
        Ok(())
    }

    async fn probe_capacity(&self, probe: &mut Probe, findings: &mut Findings) -> Result<()> {
        let alone = Load::Closed(ClosedLoop { concurrency: 1, requests: 2 });
        probe.check(&[capacity::pattern(&small(findings), alone.clone())], true).await?;
        findings.shortest_prompt = probe.driver.sizing().shortest();
        let mut measure = async |pattern: Pattern| valid_run(probe, &pattern).await;
        let lone_ttft = loop {
            let run = measure(capacity::pattern(&small(findings), alone.clone())).await?;
            let ttft = run.shapes.values().find_map(|shape| shape[self.first_output().served()].p50);
            let ttft = ttft.context("the server served no request; `infercanary run` shows why")?;
            if ttft <= SLOW_TTFT || findings.shrink >= MOST_SHRINK {
                break ttft;
            }
            findings.shrink *= 2;
            process::say(format_args!(
                "A lone request's first token took {}, so all lengths are halved.",
                text::seconds(ttft)
            ));
        };
        findings.objectives = self.objectives(lone_ttft);
        findings.capacity = capacity::find(&small(findings), &findings.objectives, measure).await?;
        Ok(())
    }
}

/// A run that the client spoiled would pin the rates to the client's capacity.
async fn valid_run(probe: &mut Probe, pattern: &Pattern) -> Result<Summary> {
    let mut tries_left = 3;
    loop {
        let run = probe.run(pattern, 0, &mut |_| {}).await?.summary;
        tries_left -= 1;
        match run.invalid_reason {
            None => return Ok(run),
            Some(reason) if tries_left == 0 => bail!(
                "three runs in a row were invalid. {} Try a quieter machine, or give --rate",
                reason.help()
            ),
            Some(_) => {}
        }
    }
}
