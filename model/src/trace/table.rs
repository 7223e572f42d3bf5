//! Traces in CSV. Columns are found by name, which covers Azure's, BurstGPT's and people's own.

use csv::{ReaderBuilder, StringRecord};

use super::{Row, numbers, times};

/// How far down the header may stand, under titles and empty rows.
const HEADER_LINES: usize = 30;

const TIME: [&str; 9] =
    ["timestamp", "time", "arrivaltime", "arrival", "datetime", "starttime", "offset", "seconds", "t"];
const PROMPT: [&str; 7] =
    ["prompttokens", "contexttokens", "requesttokens", "inputtokens", "inputlength", "prompt", "input"];
const OUTPUT: [&str; 6] =
    ["outputtokens", "generatedtokens", "responsetokens", "completiontokens", "outputlength", "output"];
/// What may follow the name of the time column, and its worth in seconds.
const UNITS: [(&str, f64); 8] = [
    ("days", 86_400.0),
    ("s", 1.0),
    ("sec", 1.0),
    ("seconds", 1.0),
    ("ms", 1e-3),
    ("milliseconds", 1e-3),
    ("us", 1e-6),
    ("ns", 1e-9),
];

struct Header {
    delimiter: u8,
    /// Of time, prompt tokens and output tokens.
    columns: [usize; 3],
    unit: Option<f64>,
    names: StringRecord,
}

fn reader(text: &str, delimiter: u8) -> csv::Reader<&[u8]> {
    ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

impl Header {
    fn find(file: &str) -> Result<Self, String> {
        for delimiter in *b",;\t|" {
            for names in reader(file, delimiter).records().take(HEADER_LINES).flatten() {
                if let Some(header) = Self::from_names(names, delimiter) {
                    return header;
                }
            }
        }
        Err("no header names its three columns; begin it with a line like `time,prompt_tokens,output_tokens`"
            .into())
    }

    fn from_names(names: StringRecord, delimiter: u8) -> Option<Result<Self, String>> {
        let plain = |name: &str| name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "");
        let keys: Vec<_> = names.iter().map(plain).collect();
        let find = |known: &[&str]| known.iter().find_map(|name| keys.iter().position(|key| key == name));
        let with_unit = || {
            let mut spellings =
                TIME.iter().flat_map(|name| UNITS.map(|(unit, worth)| (format!("{name}{unit}"), worth)));
            spellings.find_map(|(name, worth)| Some((find(&[&name])?, Some(worth))))
        };
        let (time, unit) = find(&TIME).map(|column| (column, None)).or_else(with_unit)?;
        let columns = [time, find(&PROMPT)?, find(&OUTPUT)?];
        let twice =
            columns.iter().find(|column| keys.iter().filter(|key| **key == keys[**column]).count() > 1);
        Some(match twice {
            Some(column) => Err(format!("two columns are named `{}`; remove one", &names[*column])),
            None if unit.is_none() && keys[time] == "time" && keys.iter().any(|key| key == "date") => {
                Err("its date and time stand in two columns; join them into one".into())
            }
            None => Ok(Self { delimiter, columns, unit, names }),
        })
    }
}

/// `unit` is the seconds in 1, where the config says.
pub(super) fn read(file: &str, unit: Option<f64>) -> Result<Vec<Row>, String> {
    let header = Header::find(file)?;
    // Only where commas separate the fields is the decimal mark certain.
    let decimal = (header.delimiter == b',').then_some('.');
    let start = header.names.position().map_or(0, csv::Position::byte);
    let mut reader = reader(file, header.delimiter);
    let mut record = StringRecord::new();
    let (mut rows, mut places, mut time_text) = (Vec::new(), Vec::new(), String::new());
    let line_at = |byte: u64| {
        let (before, rest) = file.split_at(byte as usize);
        before.matches('\n').count()
            + rest.chars().take_while(char::is_ascii_control).filter(|c| *c == '\n').count()
            + 1
    };
    while reader.read_record(&mut record).map_err(|error| error.to_string())? {
        let byte = record.position().map_or(0, csv::Position::byte);
        if byte <= start || record == header.names || record.iter().all(|field| field.trim().is_empty()) {
            continue;
        }
        let wrong = |cause: String| format!("line {}: {cause}", line_at(byte));
        if record.iter().skip(header.names.len()).any(|field| !field.trim().is_empty()) {
            return Err(wrong(
                "it has more fields than the header; quote numbers that hold the separator".into(),
            ));
        }
        let [time, prompt, output] =
            header.columns.map(|column| record.get(column).unwrap_or_default().trim());
        if let Some(empty) = [time, prompt, output].iter().position(|field| field.is_empty()) {
            return Err(wrong(format!("it has no `{}`", header.names[header.columns[empty]].trim())));
        }
        let tokens = |text| numbers::tokens(text, decimal).map_err(wrong);
        rows.push(Row { prompt_tokens: tokens(prompt)?, output_tokens: tokens(output)?, ..Row::default() });
        places.push((byte, time_text.len()..time_text.len() + time.len()));
        time_text += time;
    }
    if rows.is_empty() {
        return Ok(rows);
    }
    let column: Vec<_> = places.iter().map(|(_, range)| &time_text[range.clone()]).collect();
    let seconds = times::read(&column, unit.or(header.unit), decimal)
        .map_err(|fault| format!("line {}: {}", line_at(places[fault.index].0), fault.cause))?;
    rows.iter_mut().zip(seconds).for_each(|(row, seconds)| row.seconds = seconds);
    Ok(rows)
}
