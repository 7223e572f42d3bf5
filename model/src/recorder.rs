//! Turns the events of a run into a [`Run`]. Times count from the run's start.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use crate::{
    ALONE_SHARE, Attempt, Calibration, Ending, Figure, Figures, Histogram, Identity, Invalid, Metric,
    OurWork, Outcomes, Pattern, Planned, Reason, Reply, ServerLog, ServerReading, ShapeSummary, Stored,
    Summary,
    config::{Objective, Target},
    gpu::{self, Field, GpuLog, GpuSample},
    run::{Detail, Run},
    statistics::{Level, ratio, total},
    timeline::{self, Timeline},
};

#[derive(Default)]
struct ShapeLog {
    summary: ShapeSummary,
    unserved: u64,
    /// Of served requests. The metrics that count unserved ones follow from these.
    histograms: BTreeMap<Metric, Histogram>,
}

impl ShapeLog {
    fn add(&mut self, planned: &Planned, reply: &Reply, target: &Target) {
        for &metric in Metric::ALL.iter().filter(|metric| !metric.counts_unserved() && target.has(**metric)) {
            let histogram = self.histograms.entry(metric).or_default();
            metric.observations(reply).for_each(|latency| histogram.record(latency));
        }
        let (summary, usage) = (&mut self.summary, reply.usage);
        summary.prompt_tokens += u64::from(usage.prompt_tokens);
        summary.output_tokens += u64::from(usage.output_tokens);
        let asked = if target.api.generates() { planned.output_tokens } else { 0 };
        summary.asked_tokens += u64::from(asked);
        summary.short_replies += u64::from(usage.output_tokens < asked);
        *summary.empty_replies.get_or_insert(0) += u64::from(!reply.has_output);
        *summary.tool_replies.get_or_insert(0) += u64::from(reply.calls_tool);
        if let Some(cached) = usage.cached_tokens {
            *summary.cached_tokens.get_or_insert(0) += u64::from(cached);
        }
    }

    fn finish(mut self, timeout: f64, target: &Target) -> (ShapeSummary, BTreeMap<Metric, Stored>) {
        for &metric in Metric::ALL {
            let unserved = if metric.counts_unserved() && target.has(metric) { self.unserved } else { 0 };
            self.summary[metric] =
                self.histograms.entry(metric.served()).or_default().quantiles(unserved, timeout);
        }
        self.histograms
            .iter()
            .for_each(|(metric, histogram)| self.summary[*metric].typical = histogram.typical());
        let stored = self.histograms.into_iter().map(|(metric, histogram)| (metric, Stored::Open(histogram)));
        (self.summary, stored.collect())
    }
}

/// What the driver knows of a run, and its requests do not tell.
pub(crate) struct Heading<'a> {
    pub origin: &'a str,
    pub sequence: u64,
    pub seed: u32,
    pub ended: f64,
    pub duration: Duration,
    pub identity: Identity,
    pub invalid: Option<Invalid>,
    pub calibration: Option<Calibration>,
    pub send_lag: Option<f64>,
}

/// The bookkeeping of one run, including its in-flight cap.
pub(crate) struct Recorder<'a> {
    target: &'a Target,
    pattern: &'a Pattern,
    objectives: &'a [Objective],
    shapes: Vec<ShapeLog>,
    silence: Option<Duration>,
    tally: Tally,
}

#[derive(Default)]
struct Tally {
    offered: u64,
    outcomes: Outcomes,
    errors: BTreeMap<Reason, u64>,
    prevented: u64,
    shed: u64,
    resends: u64,
    held_back: u64,
    in_flight: u32,
    peak_in_flight: u32,
    timeline: Timeline,
    server: ServerLog,
    gpu: GpuLog,
    gpu_names: String,
    /// Summed over requests.
    in_flight_time: Duration,
    /// The time with any request in flight, which was last none at `busy_since`.
    busy: Duration,
    busy_since: Duration,
    good: u64,
    ttft: Level,
    work: OurWork,
    sent_blocks: HashSet<u64>,
    drained: Duration,
    /// When the first request after the silence was due, and its TTFT.
    recovery: Option<(Duration, Duration)>,
}

impl<'a> Recorder<'a> {
    /// Starts a run. `objectives` decide its goodput.
    pub fn new(target: &'a Target, pattern: &'a Pattern, objectives: &'a [Objective]) -> Self {
        let shapes = pattern.shapes.iter().map(|_| ShapeLog::default()).collect();
        Self { target, pattern, objectives, shapes, silence: pattern.silence(), tally: Tally::default() }
    }

    pub fn offered(&self) -> u64 {
        self.tally.offered
    }

    pub fn in_flight(&self) -> u32 {
        self.tally.in_flight
    }

    /// Counts a due request that is kept from a busy server, and so not offered.
    pub fn hold_back(&mut self) {
        self.tally.held_back += 1;
    }

    /// Counts a turn that is not sent, because one before it was not served.
    pub fn prevent(&mut self, shape: usize, now: Duration) {
        let tally = &mut self.tally;
        tally.timeline.point(now, tally.in_flight).offered += 1;
        (tally.offered, tally.prevented) = (tally.offered + 1, tally.prevented + 1);
        self.count(&Planned { shape, ..Planned::default() }, &Ending::Dropped);
    }

    /// Offers a due request. If the cap admits it, the caller sends it and later calls [`Self::end`].
    /// If not, it has been counted as dropped.
    #[must_use]
    pub fn offer(&mut self, planned: &Planned) -> bool {
        let tally = &mut self.tally;
        let admitted = tally.in_flight < self.pattern.max_in_flight;
        let point = tally.timeline.point(planned.at, tally.in_flight);
        if tally.in_flight == 0 {
            tally.busy_since = planned.at;
        }
        tally.in_flight += u32::from(admitted);
        point.offered += 1;
        point.in_flight = point.in_flight.max(tally.in_flight);
        tally.offered += 1;
        tally.peak_in_flight = tally.peak_in_flight.max(tally.in_flight);
        if !admitted {
            self.count(planned, &Ending::Dropped);
        }
        admitted
    }

    /// Ends a request that was admitted.
    pub fn end(&mut self, planned: &Planned, now: Duration, attempt: &Attempt) {
        let tally = &mut self.tally;
        tally.timeline.point(now, tally.in_flight);
        tally.in_flight -= 1;
        if tally.in_flight == 0 {
            tally.busy += now.saturating_sub(tally.busy_since);
        }
        tally.in_flight_time += now.saturating_sub(planned.at);
        tally.resends += u64::from(attempt.resent);
        tally.shed += u64::from(attempt.was_shed());
        if self.silence.is_some_and(|silence| planned.at < silence) {
            tally.drained = tally.drained.max(now);
        }
        let usage = attempt.ending.reply().map(|reply| reply.usage);
        tally.work.requests += 1.0;
        tally.work.prompt_tokens +=
            f64::from(usage.map_or(planned.prompt_tokens, |usage| usage.prompt_tokens));
        tally.work.output_tokens +=
            f64::from(usage.map_or(attempt.received_tokens, |usage| usage.output_tokens));
        self.count(planned, &attempt.ending);
    }

    /// Counters need a reading before the first request and one after the last.
    pub fn read(&mut self, now: Duration, server: &ServerReading, devices: &[GpuSample]) {
        let tally = &mut self.tally;
        tally.server.add(server);
        tally.gpu.add(now, devices);
        let point = tally.timeline.point(now, tally.in_flight);
        timeline::raise(&mut point.waiting, total(server.values().map(|sample| sample.waiting)));
        timeline::raise(&mut point.gpu, gpu::mean(devices, Field::Utilization));
        if tally.gpu_names.is_empty() {
            tally.gpu_names = gpu::describe(devices);
        }
    }

    fn count(&mut self, planned: &Planned, ending: &Ending) {
        let tally = &mut self.tally;
        *tally.outcomes.of(ending.outcome()) += 1;
        if let Ending::Error(reason) = ending {
            *tally.errors.entry(*reason).or_default() += 1;
        }
        let first_after_silence = self.silence.is_some_and(|silence| planned.at >= silence)
            && tally.recovery.is_none_or(|(due, _)| planned.at < due);
        if first_after_silence {
            tally.recovery =
                Some((planned.at, ending.reply().map_or(self.pattern.timeout, |reply| reply.ttft)));
        }
        let shape = &mut self.shapes[planned.shape];
        let Some(reply) = ending.reply() else {
            shape.unserved += 1;
            return;
        };
        shape.add(planned, reply, self.target);
        let prefix = &planned.prefix;
        let repeated = prefix.blocks.iter().take_while(|block| tally.sent_blocks.contains(block)).count();
        shape.summary.repeated_tokens += planned.repeated_tokens(repeated, reply.usage.prompt_tokens);
        tally.sent_blocks.extend(&prefix.blocks);
        tally.ttft.add(Some(reply.ttft.as_secs_f64()));
        let (pattern, shape) = (&self.pattern.name, &self.pattern.shapes[planned.shape].name);
        let mut objectives = self.objectives.iter().filter(|objective| objective.covers(pattern, shape));
        tally.good += u64::from(objectives.all(|objective| objective.is_met_by(ending) != Some(false)));
    }

    pub fn finish(mut self, heading: Heading<'_>) -> Run {
        let (figures, replicas) = self.figures(&heading);
        self.tally.timeline.point(heading.duration, 0);
        let Self { target, pattern, shapes: logs, tally, .. } = self;
        let (timeout, mut shapes, mut histograms) =
            (pattern.timeout.as_secs_f64(), BTreeMap::new(), BTreeMap::new());
        for (shape, log) in pattern.shapes.iter().zip(logs) {
            let (summary, stored) = log.finish(timeout, target);
            shapes.insert(shape.name.clone(), summary);
            histograms.insert(shape.name.clone(), stored);
        }
        let summary = Summary {
            target: target.name.clone(),
            pattern: pattern.name.clone(),
            kind: pattern.kind(),
            overload: pattern.overload,
            valid: heading.invalid.is_none(),
            invalid_reason: heading.invalid,
            origin: heading.origin.into(),
            sequence: heading.sequence,
            seed: heading.seed,
            workload: target.workload(pattern),
            ended: heading.ended,
            duration: heading.duration.as_micros() as f64 / 1e6,
            timeout,
            identity: Identity { gpu: tally.gpu_names, ..heading.identity },
            offered: tally.offered,
            delivery: ratio(Some(tally.outcomes.ok as f64), Some(tally.offered as f64)),
            outcomes: tally.outcomes,
            errors: tally.errors,
            prevented: tally.prevented,
            resends: tally.resends,
            held_back: tally.held_back,
            peak_in_flight: tally.peak_in_flight.into(),
            shapes,
            figures,
            replicas,
            answers: None,
        };
        Run { summary, detail: Some(Detail { histograms, timeline: tally.timeline }) }
    }

    /// The figures of the whole target, and those of each replica.
    fn figures(&self, heading: &Heading<'_>) -> (Figures, BTreeMap<String, Figures>) {
        let (tally, seconds, mut figures) = (&self.tally, heading.duration.as_secs_f64(), Figures::default());
        let per_second = |amount: f64| ratio(Some(amount), Some(seconds));
        let output_tokens = self.shapes.iter().map(|shape| shape.summary.output_tokens as f64).sum();
        let covers = |objective: &Objective| {
            self.pattern.shapes.iter().any(|shape| objective.covers(&self.pattern.name, &shape.name))
        };
        let drain = self.silence.map(|silence| tally.drained.saturating_sub(silence).as_secs_f64());
        figures.set(Figure::MeanInFlight, per_second(tally.in_flight_time.as_secs_f64()));
        figures.set(Figure::Throughput, per_second(tally.outcomes.ok as f64));
        figures.set(Figure::TokenThroughput, per_second(output_tokens));
        figures.set(
            Figure::Goodput,
            per_second(tally.good as f64).filter(|_| self.objectives.iter().any(covers)),
        );
        figures.set(Figure::MeanTtft, tally.ttft.mean().filter(|_| self.target.streams()));
        figures.set(Figure::Shed, Some(tally.shed as f64));
        figures.set(Figure::Drain, drain);
        figures.set(
            Figure::Recovery,
            tally.recovery.filter(|_| self.target.streams()).map(|(_, ttft)| ttft.as_secs_f64()),
        );
        figures.set(Figure::Busy, Some(tally.busy.as_secs_f64()));
        figures.set(Figure::TemplateTokens, heading.calibration.map(|counts| counts.template_tokens));
        figures.set(Figure::TokensPerWord, heading.calibration.map(|counts| counts.tokens_per_word));
        figures
            .set(Figure::FittedContext, heading.calibration.and_then(|counts| counts.context).map(f64::from));
        figures.set(Figure::SendLag, heading.send_lag);
        let replicas = tally.server.finish(tally.work, &mut figures);
        tally.gpu.finish(heading.duration, &mut figures);
        // On a target that users share, a run is charged for the server only if it is known to have been alone.
        if figures.get(Figure::OurShare).map_or(self.target.dedicated, |share| share >= ALONE_SHARE) {
            let millions = Some(output_tokens / 1e6);
            let cost = self.target.price_per_hour.map(|price| price * seconds / 3600.0);
            figures.set(Figure::EnergyPerMillion, ratio(figures.get(Figure::Energy), millions));
            figures.set(Figure::CostPerMillion, ratio(cost, millions));
        }
        (figures, replicas)
    }
}
