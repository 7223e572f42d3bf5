//! Tells a restart from a balancer that leads to several replicas, by the start times seen in a run.

use std::collections::BTreeMap;

use infercanary_model::{server::ServerReading, text};

/// With this many readings, a balancer would have switched more than once.
const ENOUGH_READINGS: u32 = 8;
/// Start times are kept in clock ticks, on a clock that is not ours.
const SKEW_SECONDS: f64 = 2.0;

#[derive(Default)]
struct Life {
    first: f64,
    last: f64,
    readings: u32,
    switches: u32,
}

/// The server processes behind each metrics address during one run.
pub(crate) struct Lives {
    run_started: f64,
    readings: u32,
    lives: BTreeMap<String, Life>,
}

impl Lives {
    pub(crate) fn new(run_started: f64) -> Self {
        Self { run_started, readings: 0, lives: BTreeMap::new() }
    }

    pub(crate) fn add(&mut self, reading: &ServerReading) {
        self.readings += 1;
        for (address, started) in
            reading.iter().filter_map(|(address, sample)| Some((address, sample.started?)))
        {
            let life = self.lives.entry(address.clone()).or_insert(Life {
                first: started,
                last: started,
                ..Life::default()
            });
            life.switches += u32::from(started != life.last);
            (life.last, life.readings) = (started, life.readings + 1);
        }
    }

    /// A newer process took over from an older one for good.
    pub(crate) fn restarted(&self) -> bool {
        self.lives.values().any(|life| {
            let was_down = life.readings < self.readings;
            let is_new = life.last > self.run_started - SKEW_SECONDS;
            life.switches == 1
                && life.last > life.first
                && (was_down || is_new || life.readings >= ENOUGH_READINGS)
        })
    }

    /// What names the deployment. Empty if the server does not say, or its readings are mixed.
    pub(crate) fn deployment(&self) -> String {
        let starts: Vec<_> = self.lives.values().map(|life| life.first.to_string()).collect();
        match &starts[..] {
            _ if self.lives.values().any(|life| life.switches > 0) => String::new(),
            [] => String::new(),
            [only] => only.clone(),
            several => text::digest(several.join(" ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use infercanary_model::server::ServerSample;

    use super::*;

    #[test]
    fn a_restart_is_told_from_mixed_replicas() {
        let seen = |starts: &[f64]| {
            let mut lives = Lives::new(1000.0);
            for started in starts {
                lives.add(
                    &[("a".into(), ServerSample { started: Some(*started), ..ServerSample::default() })]
                        .into(),
                );
            }
            (lives.restarted(), lives.deployment())
        };
        assert_eq!(seen(&[5.5, 5.5, 5.5]), (false, "5.5".into()));
        assert_eq!(seen(&[5.0, 5.0, 1003.0]), (true, String::new()));
        assert_eq!(
            seen(&[5.0, 5.0, 5.0, 5.0, 900.0, 900.0, 900.0, 900.0]),
            (true, String::new()),
            "a rollout"
        );
        assert_eq!(seen(&[5.0, 7.0, 5.0, 7.0]), (false, String::new()));
    }
}
