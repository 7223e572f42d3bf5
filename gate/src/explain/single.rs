//! One run without a baseline: only what shows by itself can be named.

use infercanary_model::{
    figure::Figure,
    pattern::Kind,
    summary::{Outcomes, Summary},
    text::{number, percent, seconds},
};

use super::{
    Cause, Explanation,
    evidence::{Evidence, prefill_time},
};
use crate::matrix::notes::error_reasons;

/// A run is bad from this share of unserved requests on.
const UNSERVED: f64 = 0.01;
/// Or when requests spend this share of their time in the server's queue.
const QUEUED: f64 = 0.2;
/// A closed loop's TTFT is its own doing when it is this share of concurrency / throughput.
const SELF_MADE: f64 = 0.8;
/// The share of a closed loop's throughput that an open loop can offer without a standing queue.
const FAIR_LOAD: f64 = 0.7;

/// Why a run lost requests, kept them waiting or misleads. A sound run and an invalid one have no explanation.
pub fn run(run: &Summary) -> Option<Explanation> {
    if !run.valid {
        return None;
    }
    let figure = |figure| run.figures.get(figure);
    // By Little's law, queue time times throughput is the queue's mean length, and exact where gauges are not.
    let queue = figure(Figure::QueueTime).zip(figure(Figure::Throughput)).map(|(time, rate)| time * rate);
    let queued = queue
        .or(figure(Figure::MeanWaiting))
        .zip(figure(Figure::MeanInFlight))
        .map(|(queue, all)| queue / all);
    let unserved = 1.0 - run.delivery?;
    let (symptom, why) = if unserved >= UNSERVED {
        (
            format!("{} of requests went unserved", percent(unserved)),
            errors(run).unwrap_or_else(|| bottleneck(run)),
        )
    } else if let Some(why) = closed_loop(run) {
        ("This TTFT misleads".into(), why)
    } else if let Some(share) = queued.filter(|share| *share >= QUEUED) {
        (format!("Requests spent {} of their time queued", percent(share.min(1.0))), bottleneck(run))
    } else {
        figure(Figure::Preemptions).filter(|count| *count > 0.0)?;
        ("Requests were preempted".into(), bottleneck(run))
    };
    Some(Explanation { headline: format!("{symptom}. {}", why.headline), ..why })
}

fn errors(run: &Summary) -> Option<Explanation> {
    let Outcomes { error, dropped, timeout, .. } = run.outcomes;
    let told = format!("{error} of {} requests failed: {}", run.offered, error_reasons(&[run]));
    (error >= dropped + timeout).then(|| Explanation::of(Cause::Errors, [Some(told)]))
}

fn closed_loop(run: &Summary) -> Option<Explanation> {
    let (ttft, rate) = (run.figures.get(Figure::MeanTtft)?, run.figures.get(Figure::Throughput)?);
    let clients = run.peak_in_flight;
    let turn = clients as f64 / rate;
    if run.kind != Kind::ClosedLoop || clients < 2 || ttft < SELF_MADE * turn {
        return None;
    }
    let told = format!(
        "its TTFT is just concurrency / throughput: {clients} / {} req/s = {}, against a mean TTFT of {}",
        number(rate),
        seconds(turn),
        seconds(ttft)
    );
    let advice = format!(
        "For a fair comparison, give every side one open-loop rate that the slowest sustains: here at most {} req/s.",
        number(FAIR_LOAD * rate)
    );
    let why = "nearly all clients are waiting for a first token at any time".into();
    Some(Explanation { advice, ..Explanation::of(Cause::ClosedLoop, [Some(told), Some(why)]) })
}

fn bottleneck(run: &Summary) -> Explanation {
    let runs = [run];
    let evidence = Evidence(&runs);
    let tell = |figure, words: fn(f64) -> String| run.figures.get(figure).map(words);
    let waiting = tell(Figure::PeakWaiting, |count| format!("up to {count:.0} requests waited"));
    let queue_time = tell(Figure::QueueTime, |time| format!("mean queue time was {}", seconds(time)));
    let dropped = (run.outcomes.dropped > 0).then(|| {
        format!(
            "{} of {} requests were dropped with {} in flight",
            run.outcomes.dropped, run.offered, run.peak_in_flight
        )
    });
    let others =
        tell(Figure::OurShare, |share| format!("only {} of the server's tokens were ours", percent(share)));
    let others = others.filter(|_| run.shared_the_server());
    // A power cap is normal for many cards, so without a baseline it is a fact and no cause.
    let throttled = run.figures.get(Figure::Throttled).filter(|share| *share >= 0.2);
    let throttled =
        throttled.map(|share| format!("heat or power throttled the GPU {} of the time", percent(share)));
    if run.figures.get(Figure::MeanRunning).is_none() {
        Explanation::without_metrics([dropped])
    } else if evidence.short_of_kv() {
        let kv = tell(Figure::PeakKv, |share| format!("KV cache use reached {}", percent(share)));
        let preempted = tell(Figure::Preemptions, |count| format!("there were {count:.0} preemptions"));
        Explanation::of(Cause::Preemption, [kv, preempted, waiting, others, throttled])
    } else if evidence.pinned() {
        let pinned = tell(Figure::PeakRunning, |count| format!("running was pinned at {count:.0}"));
        Explanation::of(Cause::SequenceLimit, [pinned, waiting, queue_time, dropped, others, throttled])
    } else if run.figures.get(Figure::Queueing) >= Some(0.25) && evidence.always_prefilling() {
        let prefill = prefill_time(run)
            .map(|time| format!("prompts took {} each, and there was always one in prefill", seconds(time)));
        Explanation::of(Cause::Prefill, [waiting, queue_time, prefill, others, throttled])
    } else if run.outcomes.dropped > run.outcomes.timeout
        && run.figures.get(Figure::Queueing) < Some(0.25)
        && run.figures.get(Figure::PeakRunning) >= Some(0.9 * run.peak_in_flight as f64)
    {
        let batch = tell(Figure::PeakRunning, |count| {
            format!("the server ran up to {count:.0} at once, without a lasting queue")
        });
        Explanation::of(Cause::Overload, [dropped, batch, others, throttled])
    } else {
        Explanation::unclear([dropped, waiting, queue_time, others, throttled])
    }
}
