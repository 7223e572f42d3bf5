//! Evidence from the server's own metrics.

use std::collections::BTreeMap;

use crate::{
    Figure, Figures,
    statistics::{Level, ratio, rise, total},
};

/// A histogram's sum and count, whose buckets are too coarse to use.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Timer {
    /// Seconds so far.
    pub sum: Option<f64>,
    /// Observations so far.
    pub count: Option<f64>,
}

/// One reading of one replica, summed over its engines.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ServerSample {
    /// When the process started, in Unix seconds.
    pub started: Option<f64>,
    pub running: Option<f64>,
    pub waiting: Option<f64>,
    /// Share of the KV cache in use.
    pub kv_usage: Option<f64>,
    /// Preemptions so far.
    pub preemptions: Option<f64>,
    /// Prompt tokens found in the prefix cache so far.
    pub cache_hits: Option<f64>,
    /// Prompt tokens looked up in it so far.
    pub cache_queries: Option<f64>,
    /// The recent share of hits, from servers that have no counters for it.
    pub cache_hit_rate: Option<f64>,
    /// Prompt tokens so far.
    pub prompt_tokens: Option<f64>,
    /// Output tokens so far.
    pub output_tokens: Option<f64>,
    pub queue: Timer,
    pub prefill: Timer,
    /// Time to the first token.
    pub ttft: Timer,
    pub gap: Timer,
}

/// The replicas' readings at one moment, by address. A replica that did not answer is left out.
pub type ServerReading = BTreeMap<String, ServerSample>;

/// The tokens that a run made the server work on.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct OurWork {
    pub requests: f64,
    pub prompt_tokens: f64,
    pub output_tokens: f64,
}

/// The readings of one replica over a run.
#[derive(Debug, Default)]
struct Replica {
    first: ServerSample,
    last: ServerSample,
    readings: u64,
    running: Level,
    waiting: Level,
    kv_usage: Level,
    cache_hit_rate: Level,
    /// Readings with a queue, by the number of requests running.
    queued_at: BTreeMap<u64, u64>,
    /// Its address led to several processes.
    mixed: bool,
}

impl Replica {
    fn add(&mut self, sample: ServerSample) {
        if self.readings == 0 {
            self.first = sample;
        } else {
            let fell =
                self.last.output_tokens.zip(sample.output_tokens).is_some_and(|(before, now)| now < before);
            self.mixed |= fell || sample.started != self.first.started;
        }
        self.last = sample;
        self.readings += 1;
        self.running.add(sample.running);
        self.waiting.add(sample.waiting);
        self.kv_usage.add(sample.kv_usage);
        self.cache_hit_rate.add(sample.cache_hit_rate);
        if let Some(running) = sample.running.filter(|_| sample.waiting > Some(0.0)) {
            *self.queued_at.entry(running as u64).or_default() += 1;
        }
    }

    /// The share of readings with a queue while at least `running` ran.
    fn queued_share(&self, running: Option<f64>) -> Option<f64> {
        self.waiting.peak()?;
        let readings: u64 = self.queued_at.range(running? as u64..).map(|(_, count)| count).sum();
        Some(readings as f64 / self.readings as f64)
    }
}

/// The readings of a target over a run.
#[derive(Debug, Default)]
pub(crate) struct ServerLog {
    replicas: BTreeMap<String, Replica>,
}

impl ServerLog {
    pub(crate) fn add(&mut self, reading: &ServerReading) {
        for (address, sample) in reading {
            self.replicas.entry(address.clone()).or_default().add(*sample);
        }
    }

    /// Writes the whole target's figures and returns each replica's, unless the readings are mixed.
    pub(crate) fn finish(&self, ours: OurWork, figures: &mut Figures) -> BTreeMap<String, Figures> {
        let all: Vec<_> = self.replicas.values().collect();
        if all.iter().any(|replica| replica.mixed || replica.readings < 2) {
            return BTreeMap::new();
        }
        let output_tokens = risen(&all, |sample| sample.output_tokens);
        // Readings that miss much of our own traffic come from one replica of several.
        if output_tokens.is_some_and(|counted| counted < 0.8 * ours.output_tokens) {
            return BTreeMap::new();
        }
        write(&all, figures);
        let prompt_tokens = risen(&all, |sample| sample.prompt_tokens);
        let shares =
            [ratio(Some(ours.output_tokens), output_tokens), ratio(Some(ours.prompt_tokens), prompt_tokens)];
        figures
            .set(Figure::OurShare, shares.into_iter().flatten().reduce(f64::min).map(|share| share.min(1.0)));
        if figures.get(Figure::PrefillTime).is_none() && figures.get(Figure::OurShare) > Some(0.99) {
            // llama.cpp sums prefill time but counts no requests.
            figures.set(
                Figure::PrefillTime,
                ratio(risen(&all, |sample| sample.prefill.sum), Some(ours.requests)),
            );
        }
        let alone = |(address, replica): (&String, _)| {
            let mut figures = Figures::default();
            write(&[replica], &mut figures);
            (address.clone(), figures)
        };
        self.replicas.iter().filter(|_| all.len() > 1).map(alone).collect()
    }
}

/// The gauge is read after a step's finished requests have left, so a full batch reads a little lower.
fn near_peak(peak: f64) -> f64 {
    (0.95 * peak).ceil()
}

fn risen(replicas: &[&Replica], counter: impl Fn(&ServerSample) -> Option<f64>) -> Option<f64> {
    total(replicas.iter().map(|replica| rise(counter(&replica.first), counter(&replica.last))))
}

fn write(replicas: &[&Replica], figures: &mut Figures) {
    let sum = |part: fn(&Replica) -> Option<f64>| total(replicas.iter().map(|replica| part(replica)));
    let mean = |part| ratio(sum(part), Some(replicas.len() as f64));
    // Limits apply to each replica, so a peak is that of the fullest one.
    let most = |part: fn(&Replica) -> Option<f64>| {
        replicas.iter().filter_map(|replica| part(replica)).reduce(f64::max)
    };
    let timed = |timer: fn(&ServerSample) -> Timer| {
        ratio(risen(replicas, |sample| timer(sample).sum), risen(replicas, |sample| timer(sample).count))
    };
    let hits =
        ratio(risen(replicas, |sample| sample.cache_hits), risen(replicas, |sample| sample.cache_queries));
    for (figure, value) in [
        (Figure::MeanRunning, sum(|replica| replica.running.mean())),
        (Figure::PeakRunning, most(|replica| replica.running.peak())),
        (Figure::MeanWaiting, sum(|replica| replica.waiting.mean())),
        (Figure::PeakWaiting, most(|replica| replica.waiting.peak())),
        (Figure::Queueing, most(|replica| replica.queued_share(Some(0.0)))),
        (Figure::Pinned, most(|replica| replica.queued_share(replica.running.peak().map(near_peak)))),
        (Figure::MeanKv, mean(|replica| replica.kv_usage.mean())),
        (Figure::PeakKv, most(|replica| replica.kv_usage.peak())),
        (Figure::Preemptions, risen(replicas, |sample| sample.preemptions)),
        (Figure::CacheHits, hits.or(mean(|replica| replica.cache_hit_rate.mean()))),
        (Figure::QueueTime, timed(|sample| sample.queue)),
        (Figure::PrefillTime, timed(|sample| sample.prefill)),
        (Figure::ServerTtft, timed(|sample| sample.ttft)),
        (Figure::ServerGap, timed(|sample| sample.gap)),
        (Figure::ServerOutputTokens, risen(replicas, |sample| sample.output_tokens)),
    ] {
        figures.set(figure, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn figures(samples: &[ServerSample], output_tokens: f64) -> Figures {
        let (mut log, mut figures) = (ServerLog::default(), Figures::default());
        samples.iter().for_each(|sample| log.add(&[("a".into(), *sample)].into()));
        log.finish(OurWork { output_tokens, ..OurWork::default() }, &mut figures);
        figures
    }

    #[test]
    fn a_counter_that_vanishes_is_missing_not_zero() {
        let preempted = |preemptions| ServerSample { preemptions, ..ServerSample::default() };
        let rise = |first, last| figures(&[preempted(first), preempted(last)], 0.0).get(Figure::Preemptions);
        assert_eq!(rise(Some(10.0), Some(30.0)), Some(20.0));
        assert_eq!(rise(Some(30.0), None), None);
    }

    #[test]
    fn readings_of_mixed_replicas_give_no_figures() {
        let sample = |started, tokens| ServerSample {
            started,
            output_tokens: Some(tokens),
            running: Some(1.0),
            ..ServerSample::default()
        };
        let one = [sample(Some(1.0), 0.0), sample(Some(1.0), 400.0)];
        assert_eq!(figures(&one, 100.0).get(Figure::OurShare), Some(0.25));
        assert_eq!(figures(&one, 1200.0), Figures::default(), "it saw a third of our tokens");
        assert_eq!(figures(&[one[0], sample(Some(2.0), 300.0), one[1]], 100.0), Figures::default());
        assert_eq!(
            figures(&[sample(None, 0.0), sample(None, 900.0), sample(None, 400.0)], 100.0),
            Figures::default()
        );
    }
}
