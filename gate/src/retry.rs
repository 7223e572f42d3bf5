//! How often the gate tries a request, and how long it waits in between.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};

use crate::Error;

/// How often a request is sent at most.
pub(crate) const TRIES: usize = 4;
/// Each pause is twice as long as the one before.
const BACK_OFF: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(500)).with_max_times(TRIES - 1);
/// A server that asks for a longer pause is given up on at once.
const LONGEST_PAUSE: Duration = Duration::from_secs(90);

/// Repeats `attempt` until it succeeds, fails for good, or has had its tries.
pub(crate) async fn retry<T, F: Future<Output = Result<T, Error>>>(
    attempt: impl FnMut() -> F,
) -> Result<T, Error> {
    let pause = |error: &Error, planned: Option<Duration>| {
        Some(planned?.max(error.pause.filter(|asked| *asked <= LONGEST_PAUSE)?))
    };
    attempt.retry(BACK_OFF).adjust(pause).await
}
