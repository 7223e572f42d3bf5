//! A column of times, in whichever one spelling fits all of it.

use jiff::{SignedDuration, Timestamp, civil, tz::Offset};

use super::numbers;

const DATES: [&str; 17] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%m/%d/%y",
    "%d/%m/%y",
    "%m/%d/%Y",
    "%d/%m/%Y",
    "%d.%m.%y",
    "%d.%m.%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%y",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%B %d, %Y",
];
const CLOCKS: [&str; 4] = ["%H:%M:%S%.f", "%I:%M:%S%.f %p", "%H:%M", "%I:%M %p"];

/// No log has a clock that ticks this seldom.
const ROUNDED_SECONDS: f64 = 10.0;

/// One way to read a time.
#[derive(Clone, Debug, PartialEq)]
enum Spelling {
    /// A number with this decimal mark.
    Number(char),
    /// ISO 8601 with an offset.
    Instant,
    /// ISO 8601 without one.
    Civil,
    /// Hours, minutes and seconds.
    Elapsed,
    /// A date and a clock time in this `strptime` format.
    Written(String),
}

impl Spelling {
    fn all() -> impl Iterator<Item = Self> {
        let written = DATES.iter().flat_map(|date| {
            CLOCKS.iter().flat_map(move |clock| {
                [" ", ", "].map(|space| Self::Written(format!("{date}{space}{clock}")))
            })
        });
        [Self::Number('.'), Self::Number(','), Self::Instant, Self::Civil, Self::Elapsed]
            .into_iter()
            .chain(written)
    }

    fn seconds(&self, text: &str) -> Option<f64> {
        let in_utc =
            |time: civil::DateTime| Offset::UTC.to_timestamp(time).ok().filter(|_| time.year() >= 1900);
        let instant = match self {
            Self::Number(decimal) => return numbers::with_decimal(text, *decimal),
            Self::Elapsed => return text.parse().ok().map(|elapsed: SignedDuration| elapsed.as_secs_f64()),
            Self::Instant => text.parse::<Timestamp>().ok()?,
            Self::Civil => in_utc(text.strip_suffix(" UTC").unwrap_or(text).parse().ok()?)?,
            Self::Written(format) => {
                // A comma before a fraction of a second is a decimal mark.
                let pointed = text.rsplit_once(',').filter(|(clock, _)| clock.contains(':'));
                let pointed = pointed.map(|(clock, fraction)| format!("{clock}.{fraction}"));
                in_utc(civil::DateTime::strptime(format, pointed.as_deref().unwrap_or(text)).ok()?)?
            }
        };
        Some(instant.as_duration().as_secs_f64())
    }
}

/// Why a column has no one reading, and at which index.
pub(super) struct Fault {
    pub index: usize,
    pub cause: String,
}

/// The column in seconds. `unit` is the seconds in 1 where the header says, and `decimal` the file's decimal mark.
pub(super) fn read(column: &[&str], unit: Option<f64>, decimal: Option<char>) -> Result<Vec<f64>, Fault> {
    let mut readings: Vec<(Spelling, Vec<f64>)> = Vec::new();
    let mut furthest = 0;
    for spelling in Spelling::all() {
        // ISO dates have one meaning, and reading a million of them again is slow.
        if matches!(readings.last(), Some((Spelling::Instant | Spelling::Civil, _))) {
            break;
        }
        // Without an offset, times from before and after a change of offset cannot be put in order.
        if spelling == Spelling::Civil && furthest > 0 && Spelling::Instant.seconds(column[0]).is_some() {
            continue;
        }
        let seconds: Vec<_> = column.iter().map_while(|text| spelling.seconds(text)).collect();
        furthest = furthest.max(seconds.len());
        if seconds.len() == column.len() {
            readings.push((spelling, seconds));
        }
    }
    if let Some(settled) =
        readings.iter().position(|(spelling, _)| Some(spelling) == decimal.map(Spelling::Number).as_ref())
    {
        readings = vec![readings.swap_remove(settled)];
    }
    let Some(((spelling, seconds), others)) = readings.split_first() else {
        let cause = "is not a time, or not spelt like the rows before it; use seconds, or a date like 2024-05-12 09:30:00.250";
        return Err(Fault { index: furthest, cause: format!("`{}` {cause}", column[furthest]) });
    };
    // Only the spacing matters, so day-first or month-first is no question within one day.
    let differs = |index: &usize| {
        others
            .iter()
            .any(|(_, other)| ((other[*index] - other[0]) - (seconds[*index] - seconds[0])).abs() > 1e-5)
    };
    if let Some(index) = (0..column.len()).find(differs) {
        let fix = "write dates like 2024-05-12, and numbers like 1234.5";
        return Err(Fault { index, cause: format!("`{}` can be read in two ways; {fix}", column[index]) });
    }
    let steps_back = |pair: &[f64]| pair[0] - pair[1] > 43_200.0;
    if let Some(index) = seconds.windows(2).position(steps_back).filter(|_| *spelling == Spelling::Elapsed) {
        let cause = "may be on the next day or out of order; give each time its date";
        return Err(Fault { index: index + 1, cause: format!("`{}` {cause}", column[index + 1]) });
    }
    // A spreadsheet may save a date as the days since 1900.
    let could_be_days = |time: &f64| (40_000.0..55_000.0).contains(time) && (time - seconds[0]).abs() < 366.0;
    // It saves a time of day as a fraction of one, and a trace then seems to last a moment.
    let span = seconds.iter().map(|time| (time - seconds[0]).abs()).fold(0.0, f64::max);
    let is_instant = span > 0.0 && seconds.iter().all(|time| *time < 1.0) && seconds[0] > 10.0 * span;
    if unit.is_none()
        && matches!(spelling, Spelling::Number(_))
        && (is_instant || seconds.iter().all(could_be_days))
    {
        let cause = "could be seconds or a spreadsheet's date; name the column `time_s` or `time_days`";
        return Err(Fault { index: 0, cause: format!("`{}` {cause}", column[0]) });
    }
    let unit = match spelling {
        Spelling::Number(_) => unit.or(epoch_unit(seconds[0])).unwrap_or(1.0),
        _ => 1.0,
    };
    // Seconds from the start are typed by hand, and may well be round.
    if !matches!(spelling, Spelling::Number(_)) || epoch_unit(seconds[0]).is_some() || unit > 1.0 {
        let times: Vec<_> = seconds.iter().map(|time| time * unit).collect();
        check_not_rounded(&times).map_err(|cause| Fault { index: 0, cause })?;
    }
    Ok(seconds.iter().map(|time| (time - seconds[0]) * unit).collect())
}

/// A Unix time of our age shows its unit by its size.
pub(super) fn epoch_unit(time: f64) -> Option<f64> {
    [1e-9, 1e-6, 1e-3, 1.0].into_iter().find(|unit| time * unit > 1e9)
}

/// A spreadsheet cuts a date to the minute, and a Unix time to a few digits. Requests then go out in heaps.
pub(super) fn check_not_rounded(seconds: &[f64]) -> Result<(), String> {
    let mut distinct = seconds.to_vec();
    distinct.sort_by(f64::total_cmp);
    distinct.dedup();
    let is_coarse = distinct.windows(2).all(|pair| pair[1] - pair[0] > ROUNDED_SECONDS - 1e-3);
    match is_coarse && distinct.len() * 3 <= seconds.len() * 2 {
        true => Err(format!(
            "its {} requests have only {} different times, so these seem to have been rounded; save them with all their \
             digits or, if the bursts are meant, as seconds from the start",
            seconds.len(),
            distinct.len()
        )),
        false => Ok(()),
    }
}
