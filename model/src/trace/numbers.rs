//! Numbers as spreadsheets in different countries write them.

use crate::limits;

/// A number whose decimal mark is `decimal`, with any other mark between its thousands.
pub(super) fn with_decimal(text: &str, decimal: char) -> Option<f64> {
    if decimal == '.'
        && let Ok(number) = text.parse::<f64>()
    {
        return number.is_finite().then_some(number);
    }
    let (whole, fraction) = text.split_once(decimal).unwrap_or((text, "0"));
    let mut groups = whole.split([',', '.', ' ', '\'', '\u{2019}', '\u{a0}', '\u{202f}']);
    let mut digits =
        groups.next().filter(|digits| digits.ends_with(|c: char| c.is_ascii_digit()))?.to_owned();
    let may_group = (1..=3).contains(&digits.len()) && !digits.starts_with('0');
    for group in groups {
        if !may_group || group.len() != 3 {
            return None;
        }
        digits += group;
    }
    format!("{digits}.{fraction}").parse().ok().filter(|number: &f64| number.is_finite())
}

pub(super) fn as_tokens(number: f64) -> Option<u32> {
    (number.fract() == 0.0 && (0.0..=limits::TOKENS.into()).contains(&number)).then_some(number as u32)
}

/// A token count. Being whole, it mostly settles what a mark means; `1.000` needs the file's `decimal`.
pub(super) fn tokens(text: &str, decimal: Option<char>) -> Result<u32, String> {
    if let Some(plain) = text.parse().ok().filter(|plain| *plain <= limits::TOKENS) {
        return Ok(plain);
    }
    let read = |decimal| with_decimal(text, decimal).and_then(as_tokens);
    match (read('.'), read(',')) {
        (Some(point), Some(comma)) if point != comma => decimal.and_then(read).ok_or_else(|| {
            format!("`{text}` could be {point} or {comma} tokens; save the file without thousands separators")
        }),
        (Some(count), _) | (_, Some(count)) => Ok(count),
        (None, None) => Err(format!("`{text}` is not a whole number of tokens from 0 to {}", limits::TOKENS)),
    }
}
