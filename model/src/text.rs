//! Figures and outside text as people read them.

use serde_json::Value;
use sha2::{Digest, Sha256};

/// A latency with three significant digits: `49.0 ms`, `1.02 s`.
pub fn seconds(value: f64) -> String {
    if value.abs() < 0.9995 { format!("{} ms", number(value * 1e3)) } else { format!("{} s", number(value)) }
}

/// A number with three significant digits, or all of its whole ones.
pub fn number(value: f64) -> String {
    let decimals = match value.abs() {
        size if size == 0.0 || size >= 99.95 => 0,
        size if size >= 9.995 => 1,
        _ => 2,
    };
    format!("{value:.decimals$}")
}

/// A ratio as a percentage. Only exactly 1 reads as 100%.
pub fn percent(ratio: f64) -> String {
    if (0.9995..1.0).contains(&ratio) {
        return "99.9%".into();
    }
    format!("{:.1}%", ratio * 100.0).replace(".0%", "%")
}

/// Outside text made fit for a label or a log line: one line of at most `chars` characters.
pub fn one_line(text: &str, chars: usize) -> String {
    let printable = |c: char| if c.is_control() { ' ' } else { c };
    text.trim().chars().take(chars).map(printable).collect()
}

/// A server's words without what they quote of a user's request, which is JSON.
pub fn without_quotes(said: &str, request: &str) -> String {
    // A shorter run of letters is in many texts by chance, and a field's name is worth showing.
    const QUOTE: usize = 10;
    fn texts(value: &Value, all: &mut String) {
        match value {
            Value::String(text) => all.extend([text, "\0"]),
            Value::Array(items) => items.iter().for_each(|item| texts(item, all)),
            Value::Object(fields) => fields.values().for_each(|value| texts(value, all)),
            _ => {}
        }
    }
    let (mut private, letters) = (String::new(), Vec::from_iter(said.chars()));
    texts(&serde_json::from_str(request).unwrap_or_default(), &mut private);
    let mut shown = letters.clone();
    for (at, window) in letters.windows(QUOTE).enumerate() {
        if private.contains(&String::from_iter(window)) {
            shown[at..at + QUOTE].fill('…');
        }
    }
    shown.dedup_by(|a, b| (*a, *b) == ('…', '…'));
    String::from_iter(shown)
}

/// Text that GitHub Actions will show and not obey. It obeys a line that starts with `::` or holds `##[`.
pub fn for_a_log(text: &str) -> String {
    let harmless = |line: &str| {
        let line =
            if line.trim_start().starts_with("::") { line.replacen("::", ": :", 1) } else { line.into() };
        line.replace("##[", "## [") + "\n"
    };
    // Its runner also ends a line at a lone carriage return, which a server's progress bars write.
    text.lines().flat_map(|line| line.split('\r')).map(harmless).collect()
}

/// A short stable hash, for fingerprints and revisions.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    Sha256::digest(bytes)[..6].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The text of a user's file, which a byte-order mark may declare as UTF-16.
pub fn decode(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// The same for text that is sent to a model, where a letter that cannot be read must not be replaced.
pub fn decode_exactly(bytes: &[u8]) -> Result<std::borrow::Cow<'_, str>, String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        (text, _, true) => {
            let line = text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER)).unwrap_or(0);
            Err(format!("line {} is not UTF-8; save the file as that", line + 1))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_carriage_return_starts_no_command() {
        assert_eq!(for_a_log("a\r::error::b\r\nc"), "a\n: :error::b\nc\n");
    }

    #[test]
    fn what_a_server_quotes_of_a_request_is_left_out() {
        let request = r#"{"tool_choice": "auto", "messages": [{"content": "The card ends in 4812"}]}"#;
        let said = "400: tool_choice is unknown: {'content': 'The card ends in 4812'}";
        assert_eq!(without_quotes(said, request), "400: tool_choice is unknown: {'content': '…'}");
    }

    #[test]
    fn figures_keep_three_digits() {
        let shown = [0.000_42, 0.049, 0.9996, 1.024, 120.0].map(seconds);
        assert_eq!(shown, ["0.42 ms", "49.0 ms", "1.00 s", "1.02 s", "120 s"]);
        assert_eq!([0.875, 0.9999, 1.0, 0.0].map(percent), ["87.5%", "99.9%", "100%", "0%"]);
    }
}
