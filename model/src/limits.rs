//! Input past these limits is refused. `docs/configuration.md` lists them.

use std::time::Duration;

/// Size of a config file.
pub const CONFIG_BYTES: u64 = 1 << 20;
/// Size of a trace, a prompts file or a run file.
pub const DATA_BYTES: u64 = 2 << 30;
pub const TARGETS: usize = 1_000;
pub const PATTERNS: usize = 32;
pub const SHAPES: usize = 16;
/// Shapes over all patterns of all targets, which is what the series count grows with.
pub const TOTAL_SHAPES: usize = 10_000;
pub const OBJECTIVES: usize = 64;
/// Characters in a name.
pub const NAME_CHARS: usize = 64;
/// Requests per second.
pub const RATE: f64 = 100_000.0;
pub const REQUESTS: f64 = 50_000_000.0;
pub const IN_FLIGHT: u32 = 100_000;
/// Tokens in a prompt or a reply.
pub const TOKENS: u32 = 2_000_000;
/// Requests in a conversation.
pub const TURNS: u32 = 1_000;
/// The tokens that conversations hold between their turns, on average. They take about a gigabyte.
pub const PAUSED_TOKENS: f64 = 200e6;
/// Length of one run, and any wait.
pub const DURATION: Duration = Duration::from_secs(366 * 86_400);
/// A request's timeout. Gaps are kept as 32-bit microseconds.
pub const TIMEOUT: Duration = Duration::from_secs(3_600);
pub const REPLICAS: usize = 64;
pub const GPUS: usize = 64;
/// One line of a streamed reply.
pub const STREAM_LINE_BYTES: usize = 1 << 20;
/// A reply that is not streamed.
pub const WHOLE_REPLY_BYTES: usize = 32 << 20;
/// A page of metrics.
pub const METRICS_BYTES: usize = 32 << 20;
/// Any other page, such as the list of models.
pub const PAGE_BYTES: usize = 4 << 20;
/// A user's prompts in the check of answers.
pub const OWN_PROMPTS: usize = 100;
/// The reply to one of them.
pub const ANSWER_TOKENS: u32 = 8_192;
/// The listed models that a check of answers keeps.
pub const LISTED_MODELS: usize = 64;
/// The models and adapters, beside the target's own, whose answers are checked.
pub const ASKED_MODELS: usize = 16;
