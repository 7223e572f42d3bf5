//! Durations in a config, such as `500ms` or `1m 30s`.

use std::time::Duration;

use serde::{Deserialize, Deserializer, de::Error};

/// For a field that is a `Duration` or an optional one.
pub(crate) fn read<'de, D: Deserializer<'de>, T: From<Duration>>(deserializer: D) -> Result<T, D::Error> {
    let text = String::deserialize(deserializer)?;
    // The library reads `M` as months, which nobody means here.
    let parsed = humantime::parse_duration(&text.to_lowercase());
    parsed
        .map(T::from)
        .map_err(|_| D::Error::custom(format!("`{text}` is no duration such as 500ms, 30s or 2m")))
}
