//! A trace is refused or replayed in order, with every row accounted for.
#![no_main]

use std::path::Path;

use infercanary_model::{Load, config::Config, schedule::Schedule, text, trace::Trace};

const CONFIG: &str = "{targets: [{name: t, url: 'http://h'}], patterns: [{name: p, trace: {file: f}}]}";

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    // Reading the config would take most of the time, and most files are refused.
    if Trace::parse(&text::decode(file), &Default::default()).is_err() {
        return;
    }
    let config = Config::parse(CONFIG, Path::new(""), &|_| Ok(file.into())).expect("the trace is good");
    let pattern = &config.patterns_for(&config.targets[0])[0];
    let times: Vec<_> = Schedule::new(pattern, 0).map(|planned| planned.at).collect();
    assert!(times.is_sorted() && times.last().copied() == pattern.duration());
    assert!(matches!(&pattern.load, Load::Trace(trace) if trace.account().replayed == times.len()));
});
