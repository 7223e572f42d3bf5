//! The flags that choose what is measured, and how they combine with a config.

use std::path::Path;

use anyhow::{Result, anyhow};
use infercanary_io::files;
use infercanary_model::{
    Api,
    builtin::Size,
    config::{Address, Config, GpuSource, Secret, Target},
    limits, text,
};
use infercanary_probe::Probe;

/// The key of a target that is given as a URL on the command line.
const API_KEY: &str = "INFERCANARY_API_KEY";

/// Settings of a target. They win over the config's.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Traffic")]
pub struct Traffic {
    /// Send only this pattern; may be repeated
    #[arg(long = "pattern", value_name = "NAME")]
    patterns: Vec<String>,
    /// The model to ask for [default: the only one that the server lists]
    #[arg(long)]
    model: Option<String>,
    /// chat, completions, responses, messages, embeddings or rerank [default: chat]
    #[arg(long)]
    api: Option<Api>,
    /// The size of the built-in patterns: gentle, short or demanding
    #[arg(long)]
    size: Option<Size>,
    /// Multiply the patterns' rates and caps
    #[arg(long, value_name = "FACTOR")]
    scale: Option<f64>,
    /// Read the target's GPUs: `local`, or the metrics URL of an infercanary exporter or dcgm-exporter
    #[arg(long, value_name = "WHERE", value_parser = gpu_source)]
    gpus: Option<GpuSource>,
}

fn gpu_source(text: &str) -> Result<GpuSource, String> {
    Ok(GpuSource { url: (text != "local").then(|| text.parse()).transpose()?, devices: Vec::new() })
}

impl Traffic {
    /// Makes `targets` the config's, with these settings, and checks the result.
    pub fn apply(&self, config: &mut Config, mut targets: Vec<Target>) -> Result<()> {
        for target in &mut targets {
            if !self.patterns.is_empty() {
                target.patterns.clone_from(&self.patterns);
            }
            target.model = self.model.clone().or(target.model.take());
            target.api = self.api.unwrap_or(target.api);
            target.size = self.size.or(target.size);
            target.scale = self.scale.unwrap_or(target.scale);
            target.gpus = self.gpus.clone().or(target.gpus.take());
        }
        config.targets = targets;
        Ok(config.check()?)
    }
}

/// The config in a file, or the default one.
pub fn config(path: Option<&Path>) -> Result<Config> {
    Ok(path.map(files::config).transpose()?.unwrap_or_default())
}

/// The config's target of this name or URL, or else a new one at this URL.
pub fn target(config: &Config, name_or_url: &str) -> Result<Target> {
    let address = name_or_url.parse::<Address>();
    let is_meant = |target: &&Target| {
        target.name == name_or_url || address.as_ref().is_ok_and(|address| address.url() == target.url.url())
    };
    if let Some(target) = config.targets.iter().find(is_meant) {
        return Ok(target.clone());
    }
    let names: Vec<_> = config.targets.iter().map(|target| target.name.as_str()).collect();
    let or_a_name = if names.is_empty() {
        String::new()
    } else {
        format!(", or be a target of the config: {}", names.join(", "))
    };
    Ok(at_url(address.map_err(|cause| anyhow!("{cause}{or_a_name}"))?))
}

/// A target with default settings, named after its host and port.
pub fn at_url(address: Address) -> Target {
    let name = text::one_line(
        &address.url()[url::Position::BeforeHost..url::Position::AfterPort],
        limits::NAME_CHARS,
    );
    let mut target = Target::new(&name, address);
    target.http.api_key =
        std::env::var_os(API_KEY).filter(|key| !key.is_empty()).map(|_| Secret::Env(API_KEY.into()));
    target
}

/// A probe that sends exactly what it is asked to.
pub fn probe(config: &Config, target: &Target) -> Result<Probe> {
    Ok(Probe::new(target.clone(), config.objectives_for(target), config.max_lag)?)
}
