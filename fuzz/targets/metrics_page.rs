//! Whatever the pages of a server and its GPUs say during a run, the run survives a file and the gauges.
#![no_main]

use std::time::Duration;

use futures_util::FutureExt;
use infercanary_model::{
    Driver, Input, Planned, Reading, ServerInfo, Wire,
    builtin::{self, Size},
    config::Target,
    run::{self, Run},
    series,
};
use infercanary_probe::{gpu_metrics, server_metrics};

/// A run without requests, in which a page is read every second.
struct Pages<'a>(std::str::SplitN<'a, &'a str>, Duration);

impl Wire for Pages<'_> {
    type Request = ();

    fn clock(&self) -> (Duration, Duration) {
        (Duration::ZERO, self.1)
    }

    fn unix_seconds(&self) -> f64 {
        self.1.as_secs_f64()
    }

    async fn next(&mut self, due: bool, _: bool) -> Input<()> {
        let Some(page) = self.0.next() else { return if due { Input::Due(None) } else { Input::LastStage } };
        self.1 += Duration::from_secs(1);
        Input::Read(([(String::new(), server_metrics::parse(page, "smol"))].into(), gpu_metrics::parse(page)))
    }

    fn send(&mut self, _: Planned, (): ()) {}

    fn follow(&mut self, _: Planned) {}

    async fn close(self) -> (Reading, Option<ServerInfo>) {
        Default::default()
    }
}

libfuzzer_sys::fuzz_target!(|pages: &str| {
    let pattern = &builtin::all(Size::Gentle)[0];
    let url = "http://127.0.0.1".parse().expect("it is a URL");
    let target = Target { dedicated: true, price_per_hour: Some(1.0), ..Target::new("", url) };
    let mut driver = Driver::new(target, Vec::new(), Duration::from_secs(2), String::new());
    let wire = Pages(pages.splitn(4, "\n\n"), Duration::ZERO);
    let run = driver.run(pattern, 0, wire, &mut |_| {}).now_or_never().expect("pages never wait");
    let samples = series::to_samples(&run.summary);
    assert_eq!(series::from_samples("", &pattern.name, &samples).as_ref(), Ok(&run.summary));
    let detail = |run: &Run| (run.summary.clone(), run.detail.as_ref().map(|detail| detail.timeline.clone()));
    let read = run::from_lines(&run::to_line(&run)).expect("a run that was written can be read");
    assert_eq!(detail(&read.runs[0]), detail(&run));
});
