//! One run without a baseline: only what shows by itself can be named.

use infercanary_model::{Figure, Kind, Outcomes, Summary};

use super::{
    cause::{Cause, Diagnosis, Explanation, Fact, Symptom},
    evidence::{Evidence, error_reasons, prefill_time},
};

/// A run is bad from this share of unserved requests on.
const UNSERVED: f64 = 0.01;
/// Or when requests spend this share of their time in the server's queue.
const QUEUED: f64 = 0.2;
/// A closed loop's TTFT is its own doing when it is this share of concurrency / throughput.
const SELF_MADE: f64 = 0.8;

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
        (Symptom::Unserved(unserved), errors(run).unwrap_or_else(|| bottleneck(run)))
    } else if let Some(why) = closed_loop(run) {
        (Symptom::MisleadingTtft, why)
    } else if let Some(share) = queued.filter(|share| *share >= QUEUED) {
        (Symptom::Queued(share.min(1.0)), bottleneck(run))
    } else {
        figure(Figure::Preemptions).filter(|count| *count > 0.0)?;
        (Symptom::Preempted, bottleneck(run))
    };
    Some(Explanation { symptom: Some(symptom), engine: run.identity.engine.clone(), ..why })
}

fn errors(run: &Summary) -> Option<Explanation> {
    let Outcomes { error, dropped, timeout, .. } = run.outcomes;
    let told = Fact::Failed { reasons: error_reasons(&[run]), failed: error, offered: run.offered };
    (error >= dropped.saturating_sub(run.prevented) + timeout)
        .then(|| Explanation::of(Cause::Errors, [Some(told)]))
}

fn closed_loop(run: &Summary) -> Option<Explanation> {
    let (ttft, rate) = (run.figures.get(Figure::MeanTtft)?, run.figures.get(Figure::Throughput)?);
    let clients = run.peak_in_flight;
    (run.kind == Kind::ClosedLoop && clients >= 2 && ttft >= SELF_MADE * clients as f64 / rate)
        .then(|| Explanation::of(Cause::ClosedLoop, [Some(Fact::SelfMade { clients, rate, ttft })]))
}

fn bottleneck(run: &Summary) -> Explanation {
    let runs = [run];
    let evidence = Evidence(&runs);
    let was = |figure| run.figures.get(figure).map(|value| Fact::Was(figure, value));
    let (waiting, queue_time) = (was(Figure::PeakWaiting), was(Figure::QueueTime));
    let (dropped, offered, in_flight) =
        (run.outcomes.dropped.saturating_sub(run.prevented), run.offered, run.peak_in_flight);
    let dropped = (dropped > 0).then_some(Fact::Dropped { dropped, offered, in_flight });
    let others = was(Figure::OurShare).filter(|_| run.shared_the_server());
    // A power cap is normal for many cards, so without a baseline it is a fact and no cause.
    let throttled = was(Figure::Throttled).filter(|_| run.figures.get(Figure::Throttled) >= Some(0.2));
    if run.figures.get(Figure::MeanRunning).is_none() {
        Explanation::new(Diagnosis::NoMetrics, [dropped])
    } else if evidence.short_of_kv() {
        Explanation::of(
            Cause::Preemption,
            [was(Figure::PeakKv), was(Figure::Preemptions), waiting, others, throttled],
        )
    } else if evidence.pinned() {
        let pinned = was(Figure::PeakRunning);
        Explanation::of(Cause::SequenceLimit, [pinned, waiting, queue_time, dropped, others, throttled])
    } else if run.figures.get(Figure::Queueing) >= Some(0.25) && evidence.always_prefilling() {
        let prefill = prefill_time(run).map(|time| Fact::Was(Figure::PrefillTime, time));
        Explanation::of(Cause::Prefill, [waiting, queue_time, prefill, others, throttled])
    } else if run.outcomes.dropped > run.outcomes.timeout
        && run.figures.get(Figure::Queueing) < Some(0.25)
        && run.figures.get(Figure::PeakRunning) >= Some(0.9 * run.peak_in_flight as f64)
    {
        let batch = run.figures.get(Figure::PeakRunning).map(|running| Fact::Unqueued { running });
        Explanation::of(Cause::Overload, [dropped, batch, others, throttled])
    } else {
        Explanation::new(Diagnosis::Unclear, [dropped, waiting, queue_time, others, throttled])
    }
}
