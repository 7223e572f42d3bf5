//! Whatever the pages of a server and its GPUs say during a run, the run survives a file and the gauges.
#![no_main]

use std::time::Duration;

use infercanary_model::{
    builtin::{self, Size},
    recorder::Recorder,
    run::{self, Run},
    series,
};
use infercanary_probe::{gpu_metrics, server_metrics};

libfuzzer_sys::fuzz_target!(|pages: &str| {
    let pattern = &builtin::all(Size::Gentle)[0];
    let (mut recorder, mut now) = (Recorder::new(pattern, &[]), Duration::ZERO);
    for page in pages.splitn(4, "\n\n") {
        recorder.server(now, &[(String::new(), server_metrics::parse(page, "smol"))].into());
        recorder.gpus(now, &gpu_metrics::parse(page));
        now += Duration::from_secs(1);
    }
    let run = recorder.finish(now, Some(1.0));
    let samples = series::to_samples(&run.summary);
    assert_eq!(series::from_samples("", &pattern.name, &samples).as_ref(), Ok(&run.summary));
    let detail = |run: &Run| (run.summary.clone(), run.detail.as_ref().map(|detail| detail.timeline.clone()));
    let read = run::from_lines(&run::to_line(&run)).expect("a run that was written can be read");
    assert_eq!(detail(&read.runs[0]), detail(&run));
});
