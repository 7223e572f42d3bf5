//! The simulator's settings. Flags and YAML keys share one definition and one parser.

mod args;
mod faults;
#[cfg(test)]
mod tests;
mod yaml;

use std::{fmt::Display, ops::RangeInclusive, time::Duration};

pub use args::SimArgs;
use clap::{ArgAction, Parser};
pub use faults::{Faults, StallPoint};

use crate::Error;

const DEFAULT_CONTEXT: u32 = 32_768;

/// A simulated server: vLLM's settings under vLLM's names, and ours with the prefix `sim-`.
#[derive(Clone, Debug, PartialEq, Parser)]
#[command(about = None, long_about = None, args_override_self = true)]
pub struct Profile {
    /// Most requests in one step
    #[arg(long, value_name = "N", default_value_t = 256)]
    pub max_num_seqs: u32,
    /// Most tokens in one step; longer prompts are prefilled in chunks
    #[arg(long, value_name = "N", default_value_t = 2048, value_parser = token_count)]
    pub max_num_batched_tokens: u32,
    /// Context length (default: 32768, or what the KV cache holds if that is less)
    #[arg(long, value_name = "N", value_parser = token_count)]
    pub max_model_len: Option<u32>,
    /// The model's name in the API
    #[arg(long, value_name = "NAME", default_value = "simulated")]
    pub served_model_name: String,
    /// Tokens in one KV block
    #[arg(long, value_name = "N", default_value_t = 16)]
    pub block_size: u32,
    /// Blocks in the KV cache
    #[arg(long, value_name = "N", default_value_t = 65_536)]
    pub num_gpu_blocks_override: u32,
    /// Reuse the KV blocks of earlier prompts that began alike
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, default_value_t = true,
        num_args = 0..=1, default_missing_value = "true")]
    pub enable_prefix_caching: bool,
    /// Require this bearer token under /v1
    #[arg(long, value_name = "KEY")]
    pub api_key: Option<String>,

    /// What every step costs
    #[arg(long = "sim-step-ms", value_name = "MS", default_value_t = 6.9)]
    pub step_ms: f64,
    /// What each request in a step adds
    #[arg(long = "sim-request-ms", value_name = "MS", default_value_t = 0.34)]
    pub request_ms: f64,
    /// What each prompt token in a step adds
    #[arg(long = "sim-prompt-token-ms", value_name = "MS", default_value_t = 0.022)]
    pub prompt_token_ms: f64,
    /// Tokens that the chat template adds to its usual eight
    #[arg(long = "sim-extra-template-tokens", value_name = "N", default_value_t = 0)]
    pub extra_template_tokens: u32,
    /// Fixes the noise and which requests meet a fault (default: new at every start)
    #[arg(long = "sim-seed", value_name = "N")]
    pub seed: Option<u64>,
    /// Standard deviation of the log of each step's time, such as 0.05
    #[arg(long = "sim-step-noise", value_name = "SIGMA", default_value_t = 0.0)]
    pub step_noise: f64,
    /// The same for this process's luck: one factor on all its steps
    #[arg(long = "sim-process-noise", value_name = "SIGMA", default_value_t = 0.0)]
    pub process_noise: f64,
    /// Fall asleep after this long without any HTTP request
    #[arg(long = "sim-sleep-after", value_name = "TIME", value_parser = humantime::parse_duration)]
    pub sleep_after: Option<Duration>,
    /// How long waking up takes
    #[arg(long = "sim-cold-start", value_name = "TIME", default_value = "10s",
        value_parser = humantime::parse_duration)]
    pub cold_start: Duration,

    /// What goes wrong. These can change while the server runs.
    #[command(flatten)]
    pub faults: Faults,
}

impl Default for Profile {
    fn default() -> Self {
        Self::parse_from(["sim"])
    }
}

impl Profile {
    /// Reads a vLLM YAML profile, and logs the keys that are not simulated.
    pub fn from_yaml(text: &str) -> Result<Self, Error> {
        let profile = Self::from_flags(&yaml::to_flags(text)?)?;
        profile.validate()?;
        Ok(profile)
    }

    /// The most tokens that a prompt and its reply can hold together.
    pub fn context_length(&self) -> u32 {
        self.max_model_len.unwrap_or(DEFAULT_CONTEXT.min(self.kv_tokens()))
    }

    pub(crate) fn kv_tokens(&self) -> u32 {
        self.block_size.saturating_mul(self.num_gpu_blocks_override)
    }

    /// Of two flags with one name, the later wins.
    fn from_flags(flags: &[String]) -> Result<Self, Error> {
        let line = std::iter::once("sim").chain(flags.iter().map(String::as_str));
        Self::try_parse_from(line).map_err(|error| {
            // What follows the first paragraph is advice about `--help`.
            let text = error.to_string();
            let first = text.split("\n\n").next().unwrap_or_default();
            Error::Setting(first.trim_start_matches("error: ").replace("\n  ", " "))
        })
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        for (key, value) in [
            ("max-num-seqs", self.max_num_seqs),
            ("max-num-batched-tokens", self.max_num_batched_tokens),
            ("block-size", self.block_size),
            ("num-gpu-blocks-override", self.num_gpu_blocks_override),
            ("max-model-len", self.context_length()),
        ] {
            within(key, value, 1..=1_000_000_000)?;
        }
        if self.context_length() > self.kv_tokens() {
            return Err(Error::Setting(format!(
                "max-model-len is {}, but the KV cache holds only {} tokens; \
                 lower it or raise num-gpu-blocks-override",
                self.context_length(),
                self.kv_tokens()
            )));
        }
        within("sim-extra-template-tokens", self.extra_template_tokens, 0..=100_000)?;
        within("sim-step-ms", self.step_ms, 0.001..=60_000.0)?;
        within("sim-request-ms", self.request_ms, 0.0..=60_000.0)?;
        within("sim-prompt-token-ms", self.prompt_token_ms, 0.0..=1000.0)?;
        within("sim-step-noise", self.step_noise, 0.0..=1.0)?;
        within("sim-process-noise", self.process_noise, 0.0..=1.0)?;
        within_a_day("sim-sleep-after", self.sleep_after.unwrap_or_default())?;
        within_a_day("sim-cold-start", self.cold_start)?;
        self.faults.validate()
    }
}

fn within<T: PartialOrd + Display>(key: &str, value: T, range: RangeInclusive<T>) -> Result<(), Error> {
    if range.contains(&value) {
        return Ok(());
    }
    let (low, high) = range.into_inner();
    Err(Error::Setting(format!("{key} is {value}; it must be from {low} to {high}")))
}

fn within_a_day(key: &str, time: Duration) -> Result<(), Error> {
    within(key, time.as_secs_f64(), 0.0..=86_400.0)
        .map_err(|error| Error::Setting(format!("{error} seconds")))
}

/// vLLM's notation: `8k` is 8000 and `8K` is 8192.
fn token_count(text: &str) -> Result<u32, &'static str> {
    let units = [('k', 1e3), ('K', 1024.0), ('m', 1e6), ('M', 1_048_576.0)];
    let (number, unit) = units
        .iter()
        .find_map(|&(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)))
        .unwrap_or((text, 1.0));
    number
        .parse::<f64>()
        .ok()
        .and_then(|number| (number * unit).to_string().parse().ok())
        .ok_or("expected a whole number of tokens, such as 8192 or 8K")
}
