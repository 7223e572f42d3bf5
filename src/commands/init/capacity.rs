//! Finds the highest rate that a server sustains within the objectives.
//!
//! Closed loops of doubling concurrency find the most that it can serve. Open-loop trials then find
//! how much of that meets the objectives. Short trials alone would overshoot, as a backlog takes
//! long to show just above capacity.

use std::time::Duration;

use anyhow::{Result, ensure};
use infercanary_model::{
    Arrivals, ClosedLoop, Load, Measure, Pattern, Shape, Stage, Summary, config::Objective, text,
};

use crate::process::say;

/// The most requests that are ever in flight.
pub(super) const MOST_CONCURRENCY: u32 = 1024;
/// Doubling the concurrency for less gain than this means that the server is full.
const FULL: f64 = 1.07;
/// Trials stop when the rate is known to within this factor.
const PRECISION: f64 = 1.06;
const MOST_TRIALS: usize = 6;
const TIMEOUT: Duration = Duration::from_secs(120);

/// What a server can take of one shape.
#[derive(Clone, Copy, Debug)]
pub(super) struct Capacity {
    /// Requests per second.
    pub rate: f64,
    /// The requests in flight from which more gain little. Unknown if the rate was given.
    pub concurrency: Option<u32>,
}

/// A pattern of one shape.
pub(super) fn pattern(shape: &Shape, load: Load) -> Pattern {
    let max_in_flight = if let Load::Closed(closed) = load { closed.concurrency } else { MOST_CONCURRENCY };
    Pattern {
        name: "capacity".into(),
        load,
        shapes: vec![shape.clone()],
        max_in_flight,
        timeout: TIMEOUT,
        overload: false,
        shrinks: false,
    }
}

/// Searches with `measure`, which runs a pattern.
pub(super) async fn find(
    shape: &Shape,
    objectives: &[Objective],
    mut measure: impl AsyncFnMut(Pattern) -> Result<Summary>,
) -> Result<Capacity> {
    let (mut best, mut concurrency, mut seconds_a_reply) = (0.0_f64, 2, 0.0);
    let mut full_at = concurrency;
    while concurrency <= MOST_CONCURRENCY {
        let requests = concurrency * if concurrency < 128 { 3 } else { 2 };
        let run = measure(pattern(shape, Load::Closed(ClosedLoop { concurrency, requests }))).await?;
        let served = run.outcomes.ok as f64 / run.duration;
        say(format_args!("{concurrency} at once: {} requests a second", text::number(served)));
        let gained = served > best * FULL;
        best = best.max(served);
        if !gained {
            break;
        }
        (full_at, seconds_a_reply) = (concurrency, f64::from(concurrency) / served);
        concurrency *= 2;
    }
    ensure!(best > 0.0, "the server served no request; `infercanary run` shows why");

    let (mut met, mut missed, mut rate) = (0.0, best, best * 0.97);
    for _ in 0..MOST_TRIALS {
        // Long enough for the batch to fill, and for a p95.
        let seconds = (2.0 * seconds_a_reply).max(20.0 / rate).clamp(10.0, 30.0);
        let load = Load::Open { arrivals: Arrivals::Uniform, stages: vec![Stage::new(seconds, rate, rate)] };
        let run = measure(pattern(shape, load)).await?;
        let miss = objectives.iter().find(|objective| !meets(&run, objective));
        let outcome =
            miss.map_or("meets the objectives".into(), |objective| format!("misses {}", objective.title()));
        say(format_args!("{} requests a second: {outcome}", text::number(rate)));
        *(if miss.is_none() { &mut met } else { &mut missed }) = rate;
        if missed < met * PRECISION {
            break;
        }
        rate = (met + missed) / 2.0;
    }
    ensure!(
        met > 0.0,
        "even {} requests a second miss the objectives; loosen --ttft-p95 or --tpot-p95",
        text::number(missed)
    );
    Ok(Capacity { rate: met, concurrency: Some(full_at) })
}

fn meets(run: &Summary, objective: &Objective) -> bool {
    match objective.measure {
        Measure::Delivery => run.delivery >= Some(objective.share()),
        Measure::Latency(metric, percentile) => run.shapes.values().all(|shape| {
            shape[metric]
                .get(percentile)
                .zip(objective.under)
                .is_some_and(|(seconds, limit)| seconds < limit.as_secs_f64())
        }),
    }
}

#[cfg(test)]
mod tests {
    use infercanary_model::config::Config;
    use infercanary_sim::{Player, Profile};

    use super::*;

    /// What is found on the simulator, and how long it takes in virtual time.
    async fn found(profile: &str, objective: &str) -> (f64, Duration) {
        let mut player = Player::new(Profile::from_yaml(profile).unwrap()).unwrap();
        let config =
            Config::from_yaml(&format!("objectives: [{{measure: delivery, at_least: 99%}}, {objective}]"))
                .unwrap();
        let measure = async |pattern| Ok(player.run(&pattern, 0).summary);
        let capacity = find(&Shape::new("small", 512, 128, 1.0), &config.objectives, measure).await.unwrap();
        (capacity.rate, player.world.now)
    }

    /// The requests a second that keep `batch` running: 128 steps and one prefill for each.
    fn rate_at(batch: f64) -> f64 {
        batch / (0.128 * (6.9 + 0.34 * batch) + batch * 0.512 * 0.022)
    }

    #[tokio::test]
    async fn it_lands_within_a_tenth_of_the_known_capacity_in_five_minutes() {
        for limit in [1, 3, 8, 12, 24, 32, 50, 100, 256] {
            let (rate, took) =
                found(&format!("max-num-seqs: {limit}"), "{measure: ttft_p95, under: 1s}").await;
            let error = rate / rate_at(limit.into()) - 1.0;
            println!("limit {limit}: {error:+.3} in {took:.0?}");
            assert!(
                error.abs() < 0.1 && took < Duration::from_secs(300),
                "limit {limit}: {error} in {took:?}"
            );
        }
    }

    #[tokio::test]
    async fn an_objective_can_bind_before_the_server_is_full() {
        let (rate, took) = found("", "{measure: tpot_p95, under: 20ms}").await;
        // A token takes 20 ms when 6.9 + (0.34 + 0.088) * batch does.
        let error = rate / rate_at(13.1 / 0.428) - 1.0;
        assert!(error.abs() < 0.1 && took < Duration::from_secs(300), "{error} in {took:?}");
    }
}
