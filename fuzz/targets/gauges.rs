//! Last-run gauges from a store are refused, or give a summary that survives a run file.
//! Each line is a name, a value, and then labels and their values, with spaces between them.
#![no_main]

use infercanary_model::{
    Summary, run,
    series::{self, Gauge, Sample},
};

fn sample(line: &str) -> Option<Sample> {
    let words: Vec<_> = line.split(' ').collect();
    let [name, value, labels @ ..] = &words[..] else { return None };
    let labels = labels.chunks_exact(2).map(|pair| (pair[0].into(), pair[1].into())).collect();
    Some(Sample { name: (*name).into(), labels, value: value.parse().ok()? })
}

libfuzzer_sys::fuzz_target!(|lines: &str| {
    let mut samples: Vec<_> = lines.lines().filter_map(sample).collect();
    let count = samples.len() as f64 + 1.0;
    samples.push(Sample { name: Gauge::Series.name().into(), labels: Vec::new(), value: count });
    if let Ok(summary) = series::from_samples("t", "p", &samples) {
        let read = run::from_lines::<Summary>(&run::to_line(&summary)).map(|lines| lines.runs);
        assert_eq!(read, Ok(vec![summary]));
    }
});
