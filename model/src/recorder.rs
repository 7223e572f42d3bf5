//! Turns the events of a run into a [`Run`]. Times count from the run's start.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use crate::{
    cell::Metric,
    config::Objective,
    figure::Figure,
    gpu::{self, Field, GpuLog, GpuSample},
    histogram::{Histogram, Stored},
    outcome::{Attempt, Ending, Reason},
    pattern::Pattern,
    reply::Reply,
    run::{Detail, Run},
    schedule::Planned,
    server::{OurWork, ServerLog, ServerReading},
    statistics::{Level, ratio, total},
    summary::{Invalid, ShapeSummary, Summary},
    timeline::{self, Timeline},
};

/// From this share of distorted requests on, the client's own delays could be a run's p99.
const MOST_DISTORTED: f64 = 0.01;

#[derive(Default)]
struct ShapeLog {
    summary: ShapeSummary,
    unserved: u64,
    ttft: Histogram,
    e2e: Histogram,
    tpot: Histogram,
    gap: Histogram,
    longest_gap: Histogram,
}

impl ShapeLog {
    fn add(&mut self, planned: &Planned, reply: &Reply) {
        self.ttft.record(reply.ttft);
        self.e2e.record(reply.e2e);
        reply.tpot.into_iter().for_each(|tpot| self.tpot.record(tpot));
        reply.gaps.iter().for_each(|gap| self.gap.record_micros(*gap));
        reply.longest_gap().into_iter().for_each(|gap| self.longest_gap.record(gap));
        let (summary, usage) = (&mut self.summary, reply.usage);
        summary.prompt_tokens += u64::from(usage.prompt_tokens);
        summary.output_tokens += u64::from(usage.output_tokens);
        summary.asked_tokens += u64::from(planned.output_tokens);
        summary.short_replies += u64::from(usage.output_tokens < planned.output_tokens);
        if let Some(cached) = usage.cached_tokens {
            *summary.cached_tokens.get_or_insert(0) += u64::from(cached);
        }
    }

    fn finish(mut self, timeout: f64) -> (ShapeSummary, BTreeMap<Metric, Stored>) {
        self.summary.ttft = self.ttft.quantiles(self.unserved, timeout);
        self.summary.e2e = self.e2e.quantiles(self.unserved, timeout);
        let histograms = BTreeMap::from([
            (Metric::ServedTtft, self.ttft),
            (Metric::ServedE2e, self.e2e),
            (Metric::Tpot, self.tpot),
            (Metric::Gap, self.gap),
            (Metric::LongestGap, self.longest_gap),
        ]);
        for (metric, histogram) in &histograms {
            *self.summary.metric_mut(*metric) = histogram.quantiles(0, timeout);
        }
        (
            self.summary,
            histograms.into_iter().map(|(metric, histogram)| (metric, Stored::Open(histogram))).collect(),
        )
    }
}

/// The bookkeeping of one run, including its in-flight cap.
pub struct Recorder<'a> {
    pattern: &'a Pattern,
    objectives: &'a [Objective],
    summary: Summary,
    shapes: Vec<ShapeLog>,
    timeline: Timeline,
    server: ServerLog,
    gpu: GpuLog,
    has_users: bool,
    in_flight: u32,
    busy: Duration,
    good: u64,
    distorted: u64,
    ttft: Level,
    work: OurWork,
    sent_blocks: HashSet<u64>,
    silence: Option<Duration>,
    drained: Duration,
    /// When the first request after the silence was due, and its TTFT.
    recovery: Option<(Duration, Duration)>,
}

impl<'a> Recorder<'a> {
    /// Starts a run. `objectives` decide its goodput.
    pub fn new(pattern: &'a Pattern, objectives: &'a [Objective]) -> Self {
        Self {
            pattern,
            objectives,
            summary: Summary::default(),
            shapes: pattern.shapes.iter().map(|_| ShapeLog::default()).collect(),
            timeline: Timeline::default(),
            server: ServerLog::default(),
            gpu: GpuLog::default(),
            has_users: false,
            in_flight: 0,
            busy: Duration::ZERO,
            good: 0,
            distorted: 0,
            ttft: Level::default(),
            work: OurWork::default(),
            sent_blocks: HashSet::new(),
            silence: pattern.silence(),
            drained: Duration::ZERO,
            recovery: None,
        }
    }

    /// On a target that users share, a run is charged for the server only if it is known to have been alone.
    pub fn expecting_users(self, has_users: bool) -> Self {
        Self { has_users, ..self }
    }

    /// Requests in flight now.
    pub fn in_flight(&self) -> u32 {
        self.in_flight
    }

    /// Counts a due request that is kept from a busy server, and so not offered.
    pub fn hold_back(&mut self) {
        self.summary.held_back += 1;
    }

    /// Offers a due request. If the cap admits it, the caller sends it and later calls [`Self::end`].
    /// If not, it has been counted as dropped.
    #[must_use]
    pub fn offer(&mut self, planned: &Planned) -> bool {
        let admitted = self.in_flight < self.pattern.max_in_flight;
        let point = self.timeline.point(planned.at, self.in_flight);
        self.in_flight += u32::from(admitted);
        point.offered += 1;
        point.in_flight = point.in_flight.max(self.in_flight);
        self.summary.offered += 1;
        self.summary.peak_in_flight = self.summary.peak_in_flight.max(self.in_flight.into());
        if !admitted {
            self.count(planned, &Ending::Dropped);
        }
        admitted
    }

    /// Ends a request that was admitted.
    pub fn end(&mut self, planned: &Planned, now: Duration, attempt: &Attempt) {
        self.timeline.point(now, self.in_flight);
        self.in_flight -= 1;
        self.busy += now.saturating_sub(planned.at);
        self.distorted += u64::from(attempt.distorted);
        self.summary.resends += u64::from(attempt.resent);
        if self.silence.is_some_and(|silence| planned.at < silence) {
            self.drained = self.drained.max(now);
        }
        let usage = attempt.ending.reply().map(|reply| reply.usage);
        self.work.requests += 1.0;
        self.work.prompt_tokens +=
            f64::from(usage.map_or(planned.prompt_tokens, |usage| usage.prompt_tokens));
        self.work.output_tokens +=
            f64::from(usage.map_or(attempt.wasted_tokens, |usage| usage.output_tokens));
        self.count(planned, &attempt.ending);
    }

    /// Takes a reading of the server. Counters need one before the first request and one after the last.
    pub fn server(&mut self, now: Duration, reading: &ServerReading) {
        self.server.add(reading);
        let waiting = total(reading.values().map(|sample| sample.waiting));
        timeline::raise(&mut self.timeline.point(now, self.in_flight).waiting, waiting);
    }

    /// Takes a reading of the target's GPUs.
    pub fn gpus(&mut self, now: Duration, devices: &[GpuSample]) {
        self.gpu.add(now, devices);
        timeline::raise(
            &mut self.timeline.point(now, self.in_flight).gpu,
            gpu::mean(devices, Field::Utilization),
        );
        if self.summary.identity.gpu.is_empty() {
            self.summary.identity.gpu = gpu::describe(devices);
        }
    }

    /// Marks the run as saying nothing about the server. The first reason stands.
    pub fn invalidate(&mut self, reason: Invalid) {
        self.summary.invalid_reason.get_or_insert(reason);
    }

    fn count(&mut self, planned: &Planned, ending: &Ending) {
        *self.summary.outcomes.of(ending.outcome()) += 1;
        if let Ending::Error(reason) = ending {
            *self.summary.errors.entry(*reason).or_default() += 1;
        }
        let first_after_silence = self.silence.is_some_and(|silence| planned.at >= silence)
            && self.recovery.is_none_or(|(due, _)| planned.at < due);
        if first_after_silence {
            self.recovery =
                Some((planned.at, ending.reply().map_or(self.pattern.timeout, |reply| reply.ttft)));
        }
        let shape = &mut self.shapes[planned.shape];
        let Some(reply) = ending.reply() else {
            shape.unserved += 1;
            return;
        };
        shape.add(planned, reply);
        let prefix = &planned.prefix;
        let repeated =
            prefix.blocks.iter().take_while(|block| self.sent_blocks.contains(block)).count() as u64;
        shape.summary.repeated_tokens +=
            (repeated * u64::from(prefix.block_tokens)).min(planned.prompt_tokens.into());
        self.sent_blocks.extend(&prefix.blocks);
        self.ttft.add(Some(reply.ttft.as_secs_f64()));
        let (pattern, shape) = (&self.pattern.name, &self.pattern.shapes[planned.shape].name);
        let mut objectives = self.objectives.iter().filter(|objective| objective.covers(pattern, shape));
        self.good += u64::from(objectives.all(|objective| objective.is_met_by(ending) != Some(false)));
    }

    /// The run, which took `duration`. The caller adds who and what was measured, and when.
    pub fn finish(mut self, duration: Duration, price_per_hour: Option<f64>) -> Run {
        if self.summary.errors.contains_key(&Reason::Client) {
            self.invalidate(Invalid::ClientResources);
        }
        if self.distorted > 0 && self.distorted as f64 >= MOST_DISTORTED * self.summary.offered as f64 {
            self.invalidate(Invalid::ClientLate);
        }
        self.write_figures(duration, price_per_hour);
        self.timeline.point(duration, 0);
        let mut summary = self.summary;
        summary.pattern.clone_from(&self.pattern.name);
        summary.kind = self.pattern.kind();
        summary.valid = summary.invalid_reason.is_none();
        summary.duration = duration.as_micros() as f64 / 1e6;
        summary.timeout = self.pattern.timeout.as_secs_f64();
        summary.delivery = ratio(Some(summary.outcomes.ok as f64), Some(summary.offered as f64));
        let mut detail = Detail { histograms: BTreeMap::new(), timeline: self.timeline };
        for (shape, log) in self.pattern.shapes.iter().zip(self.shapes) {
            let (shape_summary, histograms) = log.finish(summary.timeout);
            summary.shapes.insert(shape.name.clone(), shape_summary);
            detail.histograms.insert(shape.name.clone(), histograms);
        }
        Run { summary, detail: Some(detail) }
    }

    fn write_figures(&mut self, duration: Duration, price_per_hour: Option<f64>) {
        let per_second = |amount: f64| ratio(Some(amount), Some(duration.as_secs_f64()));
        let output_tokens = self.shapes.iter().map(|shape| shape.summary.output_tokens as f64).sum();
        let covers = |objective: &Objective| {
            self.pattern.shapes.iter().any(|shape| objective.covers(&self.pattern.name, &shape.name))
        };
        let has_objectives = self.objectives.iter().any(covers);
        let figures = &mut self.summary.figures;
        figures.set(Figure::MeanInFlight, per_second(self.busy.as_secs_f64()));
        figures.set(Figure::Throughput, per_second(self.summary.outcomes.ok as f64));
        figures.set(Figure::TokenThroughput, per_second(output_tokens));
        figures.set(Figure::Goodput, per_second(self.good as f64).filter(|_| has_objectives));
        figures.set(Figure::MeanTtft, self.ttft.mean());
        figures.set(
            Figure::Drain,
            self.silence.map(|silence| self.drained.saturating_sub(silence).as_secs_f64()),
        );
        figures.set(Figure::Recovery, self.recovery.map(|(_, ttft)| ttft.as_secs_f64()));
        self.summary.replicas = self.server.finish(self.work, figures);
        self.gpu.finish(duration, figures);
        let unknown_company = self.has_users && figures.get(Figure::OurShare).is_none();
        if !(unknown_company || self.summary.shared_the_server()) {
            let figures = &mut self.summary.figures;
            let millions = Some(output_tokens / 1e6);
            let cost = price_per_hour.map(|price| price * duration.as_secs_f64() / 3600.0);
            figures.set(Figure::EnergyPerMillion, ratio(figures.get(Figure::Energy), millions));
            figures.set(Figure::CostPerMillion, ratio(cost, millions));
        }
    }
}
