//! The faults that a profile can switch on.

use std::time::Duration;

use clap::{Args, ValueEnum};
use humantime::parse_duration;

use super::{Profile, within, within_a_day};
use crate::Error;

/// What goes wrong. By default nothing does.
#[derive(Clone, Copy, Debug, PartialEq, Args)]
#[command(about = None, long_about = None)]
pub struct Faults {
    /// Multiplies every step's time; below 1 makes a faster server
    #[arg(long = "sim-slowdown", value_name = "FACTOR", default_value_t = 1.0)]
    pub slowdown: f64,
    /// Slows steps and the GPU's clock by this factor, and reports thermal throttling
    #[arg(long = "sim-throttle", value_name = "FACTOR", default_value_t = 1.0)]
    pub throttle: f64,
    /// Stop the whole engine for this long at the end of every period
    #[arg(long = "sim-stall", value_name = "TIME", default_value = "0s", value_parser = parse_duration)]
    pub stall: Duration,
    /// That period
    #[arg(long = "sim-stall-every", value_name = "TIME", default_value = "50s", value_parser = parse_duration)]
    pub stall_every: Duration,
    /// Share of requests whose reply stalls, without holding up the others
    #[arg(long = "sim-request-stall-share", value_name = "SHARE", default_value_t = 0.0)]
    pub request_stall_share: f64,
    /// How long such a reply stalls
    #[arg(long = "sim-request-stall", value_name = "TIME", default_value = "1s", value_parser = parse_duration)]
    pub request_stall: Duration,
    /// Where such a reply stalls
    #[arg(long = "sim-request-stall-at", value_name = "WHERE", default_value = "first-token")]
    pub request_stall_at: StallPoint,
    /// Share of requests refused with an HTTP error
    #[arg(long = "sim-error-share", value_name = "SHARE", default_value_t = 0.0)]
    pub error_share: f64,
    /// That error's status
    #[arg(long = "sim-error-status", value_name = "STATUS", default_value_t = 500)]
    pub error_status: u16,
    /// Share of the remaining requests that end halfway with an error event
    #[arg(long = "sim-stream-error-share", value_name = "SHARE", default_value_t = 0.0)]
    pub stream_error_share: f64,
    /// Share of replies whose text is one character over and over
    #[arg(long = "sim-junk-share", value_name = "SHARE", default_value_t = 0.0)]
    pub junk_share: f64,
    /// End every reply after this many tokens, whatever was asked for
    #[arg(long = "sim-max-reply-tokens", value_name = "N")]
    pub max_reply_tokens: Option<u32>,
    /// Answer 429 while this many requests are waiting
    #[arg(long = "sim-max-queue", value_name = "N")]
    pub max_queue: Option<u32>,
    /// Added to the round trip of every reply and token
    #[arg(long = "sim-network-delay", value_name = "TIME", default_value = "0s", value_parser = parse_duration)]
    pub network_delay: Duration,
}

/// Where a single request's reply stalls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum StallPoint {
    /// Before its first token
    FirstToken,
    /// After half of its tokens
    MidReply,
}

impl Default for Faults {
    fn default() -> Self {
        Profile::default().faults
    }
}

impl Faults {
    pub(crate) fn validate(&self) -> Result<(), Error> {
        within("sim-slowdown", self.slowdown, 0.001..=1000.0)?;
        within("sim-throttle", self.throttle, 1.0..=1000.0)?;
        within("sim-error-status", self.error_status, 400..=599)?;
        for (key, share) in [
            ("sim-request-stall-share", self.request_stall_share),
            ("sim-junk-share", self.junk_share),
            ("sim-error-share", self.error_share),
            ("sim-stream-error-share", self.stream_error_share),
        ] {
            within(key, share, 0.0..=1.0)?;
        }
        for (key, limit) in
            [("sim-max-reply-tokens", self.max_reply_tokens), ("sim-max-queue", self.max_queue)]
        {
            within(key, limit.unwrap_or(1), 1..=u32::MAX)?;
        }
        within_a_day("sim-stall-every", self.stall_every)?;
        within_a_day("sim-request-stall", self.request_stall)?;
        within_a_day("sim-network-delay", self.network_delay)?;
        if self.stall_every.saturating_sub(self.stall) < Duration::from_millis(1) {
            return Err(Error::Setting(format!(
                "sim-stall ({:?}) must be at least 1ms shorter than sim-stall-every ({:?})",
                self.stall, self.stall_every
            )));
        }
        Ok(())
    }
}
