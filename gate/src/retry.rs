//! How often the gate tries a request, and how long it waits in between.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};

/// How often a request is sent at most.
pub(crate) const TRIES: usize = 4;
/// Each pause is twice as long as the one before.
const BACK_OFF: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(500)).with_max_times(TRIES - 1);
/// A server that asks for a longer pause is given up on at once.
const LONGEST_PAUSE: Duration = Duration::from_secs(90);

/// An error that may pass.
pub(crate) trait Transient {
    /// The least time to wait before another try, or nothing if that cannot help.
    fn pause(&self) -> Option<Duration>;
}

/// Repeats `attempt` until it succeeds, fails for good, or has had its tries.
pub(crate) async fn retry<T, E: Transient, F: Future<Output = Result<T, E>>>(
    attempt: impl FnMut() -> F,
) -> Result<T, E> {
    let pause = |error: &E, planned: Option<Duration>| {
        Some(planned?.max(error.pause().filter(|asked| *asked <= LONGEST_PAUSE)?))
    };
    attempt.retry(BACK_OFF).adjust(pause).await
}
