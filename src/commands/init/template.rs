//! The config that `init` writes.

use std::{fmt::Write, time::Duration};

use infercanary_model::{
    Conversation, FIRST, Length, Load, Pattern, Shape, USUAL_CONTEXT,
    builtin::{self, Size},
    config::{Objective, Secret, Target},
    text,
};
use serde_json::json;

use super::capacity::Capacity;

/// The rate of `steady` as a share of capacity. The other patterns keep their proportions to it.
const GENTLE_SHARE: f64 = 0.06;
const GATE_SHARE: f64 = 0.37;
/// A calm pattern for a gate is stretched until it has this many requests, so that a slow server's have a middle.
const FEWEST_REQUESTS: f64 = 12.0;

pub(super) struct Findings {
    pub target: Target,
    pub size: Size,
    /// Whether a round has conversations.
    pub agent: bool,
    pub capacity: Capacity,
    pub objectives: Vec<Objective>,
    pub context: Option<u32>,
    /// The built-in lengths are divided by this, for a small context or a slow server.
    pub shrink: u32,
    /// The fewest tokens that a prompt can have.
    pub shortest_prompt: u32,
}

impl Findings {
    /// A built-in shape at the lengths that suit the server.
    pub(super) fn fitted(&self, shape: &Shape) -> Shape {
        let shape = shape.shrunk(self.shrink, self.shortest_prompt);
        if self.target.api.generates() { shape } else { Shape { output_tokens: Length::Fixed(0), ..shape } }
    }

    fn patterns(&self) -> Vec<Pattern> {
        let wanted = builtin::NAMES.iter().filter(|name| self.agent || **name != builtin::AGENT);
        // Shrunk like the others, it then fits a context that is as much smaller.
        let context = self.context.unwrap_or(USUAL_CONTEXT).saturating_mul(self.shrink);
        let builtins: Vec<_> = wanted
            .filter_map(|name| Some(builtin::named(name, self.size)?.fitted(context).into_owned()))
            .collect();
        let builtin_rate = builtins[0].requests() / builtins[0].duration().unwrap_or_default().as_secs_f64();
        let rate = match self.size {
            // More would only cost more.
            Size::Gentle => (self.capacity.rate * GENTLE_SHARE).min(builtin_rate),
            _ => self.capacity.rate * GATE_SHARE,
        };
        let pin = |builtin: Pattern| {
            let cap = builtin.max_in_flight;
            let mut pattern = builtin.scaled(rate / builtin_rate);
            pattern.shapes = pattern.shapes.iter().map(|shape| self.fitted(shape)).collect();
            // A slow server has few requests a second but not few in flight.
            pattern.max_in_flight = match (self.size, self.capacity.concurrency) {
                (Size::Short, Some(full)) => (2 * full).max(16),
                _ => pattern.max_in_flight.max(cap),
            };
            let stretch = (FEWEST_REQUESTS / pattern.requests()).max(1.0);
            if let (Load::Open { stages, .. }, false, Size::Short) =
                (&mut pattern.load, pattern.overload, self.size)
            {
                stages.iter_mut().for_each(|stage| {
                    stage.duration = Duration::from_secs(stage.duration.mul_f64(stretch).as_secs())
                });
            }
            pattern
        };
        builtins.into_iter().map(pin).collect()
    }

    pub(super) fn yaml(&self, small: &Shape, url: &str) -> Result<String, std::fmt::Error> {
        let (target, mut out) = (&self.target, String::new());
        let how = if self.capacity.concurrency.is_some() { "measured" } else { "as given" };
        writeln!(out, "# Capacity, {how}: {} requests a second", digits(self.capacity.rate))?;
        writeln!(
            out,
            "# of {} prompt and {} output tokens.",
            small.prompt_tokens.range().0,
            small.output_tokens.range().0
        )?;
        if let Some(context) = self.context {
            writeln!(out, "# The model's context holds {context} tokens.")?;
        }
        writeln!(out, "\n# How often Prometheus scrapes the exporter.\nscrape_interval: 15s\n")?;
        writeln!(out, "targets:\n  - name: main\n    url: {}\n    api: {}", json!(url), target.api)?;
        if let Some(model) = &target.model {
            writeln!(out, "    model: {}", json!(model))?;
        }
        if let Some(Secret::Env(name)) = &target.http.api_key {
            writeln!(out, "    http: {{api_key: {{env: {name}}}}}")?;
        }
        match (self.size, self.capacity.concurrency) {
            (Size::Short | Size::Demanding, _) => writeln!(
                out,
                "    # No users share it: rounds run back to back and overload it.\n    dedicated: true"
            )?,
            (Size::Gentle, full) => {
                writeln!(out, "    # Between the starts of rounds.\n    interval: 10m")?;
                if let Some(full) = full {
                    writeln!(
                        out,
                        "    # Hold back while the server has this many requests of its users.\n    busy_at: {}",
                        (full / 8).max(2)
                    )?;
                }
            }
        }
        writeln!(out, "\n# For goodput, alerts and the gate.\nobjectives:")?;
        for objective in &self.objectives {
            let limit = match objective.under {
                Some(limit) => format!("under: {}", humantime::format_duration(limit)),
                None => format!("at_least: {}", text::percent(objective.share())),
            };
            writeln!(out, "  - {{pattern: {}, measure: {}, {limit}}}", builtin::STEADY, objective.measure)?;
        }
        let intent = match self.size {
            Size::Gentle => "The highest is at most a fifth of capacity.",
            _ => "steady is well under capacity, and burst and spike far over it.",
        };
        writeln!(out, "\n# Rates are requests a second; `to` ramps. {intent}\npatterns:")?;
        self.patterns().iter().try_for_each(|pattern| write_pattern(&mut out, pattern))?;
        Ok(out)
    }
}

fn write_pattern(out: &mut String, pattern: &Pattern) -> std::fmt::Result {
    let overload = if pattern.overload { "\n    overload: true" } else { "" };
    writeln!(out, "  - name: {}{overload}\n    stages:", pattern.name)?;
    if let Load::Open { stages, .. } = &pattern.load {
        for stage in stages {
            let to = if stage.end_rate() == stage.rate {
                String::new()
            } else {
                format!(", to: {}", digits(stage.end_rate()))
            };
            writeln!(
                out,
                "      - {{duration: {}s, rate: {}{to}}}",
                stage.duration.as_secs_f64(),
                digits(stage.rate)
            )?;
        }
    }
    writeln!(out, "    shapes:")?;
    for shape in pattern.shapes.iter().filter(|shape| !shape.is_later()) {
        write!(
            out,
            "      - {{name: {}, prompt_tokens: {}",
            shape.name.trim_end_matches(FIRST),
            shape.prompt_tokens.range().0
        )?;
        for (key, tokens) in
            [("output", shape.output_tokens.range().0), ("shared_prefix", shape.shared_prefix_tokens)]
        {
            if tokens > 0 {
                write!(out, ", {key}_tokens: {tokens}")?;
            }
        }
        if let Some(Conversation { turns, new_tokens, pause, .. }) = shape.conversation {
            let (new_tokens, pause) = (new_tokens.range().0, humantime::format_duration(pause));
            write!(out, ", conversation: {{turns: {turns}, new_tokens: {new_tokens}, pause: {pause}}}")?;
        }
        writeln!(out, ", weight: {}}}", shape.weight)?;
    }
    writeln!(
        out,
        "    max_in_flight: {}\n    timeout: {}",
        pattern.max_in_flight,
        humantime::format_duration(pattern.timeout)
    )
}

/// Three significant digits, however small the number.
fn digits(number: f64) -> f64 {
    format!("{number:.2e}").parse().unwrap_or(number)
}
