//! Tells a restart from a balancer that leads to several replicas, by the start times seen in a run.

use std::collections::BTreeMap;

use crate::{ServerReading, text};

/// With this many readings, a balancer would have switched more than once.
const ENOUGH_READINGS: u32 = 8;
/// Start times are kept in clock ticks, on a clock that is not ours.
const SKEW_SECONDS: f64 = 2.0;

#[derive(Default)]
struct Starts {
    first: f64,
    last: f64,
    readings: u32,
    switches: u32,
}

/// The server processes behind each metrics address during one run.
pub(crate) struct ProcessStarts {
    run_started: f64,
    readings: u32,
    by_address: BTreeMap<String, Starts>,
}

impl ProcessStarts {
    pub(crate) fn new(run_started: f64) -> Self {
        Self { run_started, readings: 0, by_address: BTreeMap::new() }
    }

    pub(crate) fn add(&mut self, reading: &ServerReading) {
        self.readings += 1;
        for (address, started) in
            reading.iter().filter_map(|(address, sample)| Some((address, sample.started?)))
        {
            let seen = self.by_address.entry(address.clone()).or_insert(Starts {
                first: started,
                last: started,
                ..Starts::default()
            });
            seen.switches += u32::from(started != seen.last);
            (seen.last, seen.readings) = (started, seen.readings + 1);
        }
    }

    /// A newer process took over from an older one for good.
    pub(crate) fn restarted(&self) -> bool {
        self.by_address.values().any(|seen| {
            let was_down = seen.readings < self.readings;
            let is_new = seen.last > self.run_started - SKEW_SECONDS;
            seen.switches == 1
                && seen.last > seen.first
                && (was_down || is_new || seen.readings >= ENOUGH_READINGS)
        })
    }

    /// What names the deployment. Empty if the server does not say, or its readings are mixed.
    pub(crate) fn deployment(&self) -> String {
        let starts: Vec<_> = self.by_address.values().map(|seen| seen.first.to_string()).collect();
        match &starts[..] {
            _ if self.by_address.values().any(|seen| seen.switches > 0) => String::new(),
            [] => String::new(),
            [only] => only.clone(),
            several => text::digest(several.join(" ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ServerSample;

    #[test]
    fn a_restart_is_told_from_mixed_replicas() {
        let seen = |starts: &[f64]| {
            let mut found = ProcessStarts::new(1000.0);
            for started in starts {
                found.add(
                    &[("a".into(), ServerSample { started: Some(*started), ..ServerSample::default() })]
                        .into(),
                );
            }
            (found.restarted(), found.deployment())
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
