//! A summary as last-run gauges, and back. The exporter and the gate share this one mapping.
//!
//! Every gauge also has the labels `target` and `pattern`.

use std::collections::BTreeMap;

use crate::{Figure, Metric, Outcome, Percentile, Reason, ShapeSummary, Summary, answers, named_enum};

/// What the name of every last-run gauge begins with.
pub const PREFIX: &str = "infercanary_last_run_";
/// What follows it for a replica's [`Figure`].
const REPLICA: &str = "replica_";

named_enum! {
    /// The last-run gauges that are not [`Figure`]s.
    Gauge {
        /// What the last run measured, and which process measured it.
        Info = "info",
        /// Counts the finished runs of this pattern on this target.
        Sequence = "sequence",
        /// The seed of the last run.
        Seed = "seed",
        /// When the last run ended.
        Ended = "end_timestamp_seconds",
        /// How long the last run took.
        Duration = "duration_seconds",
        /// The timeout of the last run. A quantile this high is a lower bound.
        Timeout = "timeout_seconds",
        /// Whether the last run may be judged.
        Valid = "valid",
        /// Offered requests of the last run, by outcome.
        Requests = "requests",
        /// Failed requests of the last run, by reason.
        Errors = "errors",
        /// Served over offered requests in the last run.
        Delivery = "delivery_ratio",
        /// Requests of the last run that were sent again because an idle connection had closed.
        Resends = "resends",
        /// Dropped requests of the last run that were turns of a conversation which had failed.
        Prevented = "prevented_turns",
        /// Requests that the last run kept from a busy server.
        HeldBack = "held_back",
        /// Most requests in flight in the last run.
        PeakInFlight = "peak_in_flight",
        /// Tokens of the last run's served requests: prompt, output, asked, repeated and cached.
        Tokens = "tokens",
        /// Replies of the last run that had fewer tokens than were asked for.
        ShortReplies = "short_replies",
        /// Served replies of the last run without any text.
        EmptyReplies = "empty_replies",
        /// Served replies of the last run that called a tool.
        ToolReplies = "tool_replies",
        /// Tokens of each reply in the last check of answers, with its fault if it has one.
        AnswerTokens = "answer_tokens",
        /// Tokens of that check with log probabilities: all, other than the likeliest, and expected to be so.
        Choices = "answer_choices",
        /// Tokens that the server counted in that check's longest prompt.
        LongestPrompt = "longest_prompt_tokens",
        /// The context that the server stated at that check.
        Context = "context_tokens",
        /// The models and adapters that it listed.
        ListedModel = "listed_model",
        /// Observations behind the last run's quantiles.
        Observations = "observations",
        /// Quantiles of the last run, from its full histograms.
        Latency = "latency_seconds",
        /// The geometric mean of the middle 60% of the last run's served requests, which the gate compares.
        Typical = "typical_seconds",
        /// How many last-run series this run has, so that a reader knows when some are missing.
        Series = "series",
    }
}

/// One gauge of one run.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    /// Its name after [`PREFIX`].
    pub name: String,
    /// Its labels, but for `target` and `pattern`. Others are passed over in reading.
    pub labels: Vec<(String, String)>,
    pub value: f64,
}

impl Sample {
    pub(crate) fn new(name: &str, labels: &[(&str, &str)], value: f64) -> Self {
        // Prometheus treats an empty label as an absent one.
        let kept = labels.iter().filter(|(_, value)| !value.is_empty());
        Self {
            name: name.into(),
            labels: kept.map(|&(key, value)| (key.into(), value.into())).collect(),
            value,
        }
    }

    /// A label's value, empty if it is absent.
    pub fn label(&self, key: &str) -> &str {
        self.labels.iter().find(|(name, _)| name == key).map_or("", |(_, value)| value)
    }
}

/// The help text of the gauge with this name after [`PREFIX`].
pub fn help(name: &str) -> Option<&'static str> {
    let figure = name.strip_prefix(REPLICA).unwrap_or(name).parse().map(Figure::help);
    name.parse().map(Gauge::help).or(figure).ok()
}

fn token_counts(shape: &mut ShapeSummary) -> [(&'static str, &mut u64); 4] {
    [
        ("prompt", &mut shape.prompt_tokens),
        ("output", &mut shape.output_tokens),
        ("asked", &mut shape.asked_tokens),
        ("repeated", &mut shape.repeated_tokens),
    ]
}

/// The gauges of a summary.
pub fn to_samples(summary: &Summary) -> Vec<Sample> {
    let mut samples = Vec::new();
    let mut put = |gauge: Gauge, labels: &[(&str, &str)], value: Option<f64>| {
        samples.extend(value.map(|value| Sample::new(gauge.name(), labels, value)));
    };
    let identity = &summary.identity;
    let info = [
        ("kind", summary.kind.name()),
        ("overload", if summary.overload { "true" } else { "" }),
        ("engine", &identity.engine),
        ("origin", &summary.origin),
        ("workload", &summary.workload),
        ("revision", &identity.revision),
        ("deployment", &identity.deployment),
        ("server_version", &identity.version),
        ("model", &identity.model),
        ("gpu_model", &identity.gpu),
        ("simulated", &identity.simulated.to_string()),
        ("dedicated", &identity.dedicated.to_string()),
        ("invalid_reason", summary.invalid_reason.map_or("", |reason| reason.name())),
    ];
    put(Gauge::Info, &info, Some(1.0));
    put(Gauge::Delivery, &[], summary.delivery);
    put(Gauge::Prevented, &[], (summary.prevented > 0).then_some(summary.prevented as f64));
    for (gauge, value) in [
        (Gauge::Sequence, summary.sequence as f64),
        (Gauge::Seed, summary.seed.into()),
        (Gauge::Ended, summary.ended),
        (Gauge::Duration, summary.duration),
        (Gauge::Timeout, summary.timeout),
        (Gauge::Valid, u8::from(summary.valid).into()),
        (Gauge::Resends, summary.resends as f64),
        (Gauge::HeldBack, summary.held_back as f64),
        (Gauge::PeakInFlight, summary.peak_in_flight as f64),
    ] {
        put(gauge, &[], Some(value));
    }
    let mut outcomes = summary.outcomes;
    for outcome in Outcome::ALL.iter().filter(|_| summary.answers.is_none()) {
        put(Gauge::Requests, &[("outcome", outcome.name())], Some(*outcomes.of(*outcome) as f64));
    }
    for (reason, count) in &summary.errors {
        put(Gauge::Errors, &[("reason", reason.name())], Some(*count as f64));
    }
    for (name, shape) in &summary.shapes {
        let of_shape = ("shape", name.as_str());
        for (kind, count) in token_counts(&mut shape.clone()) {
            put(Gauge::Tokens, &[of_shape, ("kind", kind)], Some(*count as f64));
        }
        put(Gauge::Tokens, &[of_shape, ("kind", "cached")], shape.cached_tokens.map(|count| count as f64));
        put(Gauge::ShortReplies, &[of_shape], Some(shape.short_replies as f64));
        put(Gauge::EmptyReplies, &[of_shape], shape.empty_replies.map(|count| count as f64));
        put(Gauge::ToolReplies, &[of_shape], shape.tool_replies.map(|count| count as f64));
        for metric in Metric::ALL {
            let (of_metric, quantiles) = (("metric", metric.name()), shape[*metric]);
            put(Gauge::Observations, &[of_shape, of_metric], Some(quantiles.count as f64));
            put(Gauge::Typical, &[of_shape, of_metric], quantiles.typical);
            for percentile in Percentile::ALL {
                put(
                    Gauge::Latency,
                    &[of_shape, of_metric, ("percentile", percentile.name())],
                    quantiles.get(*percentile),
                );
            }
        }
    }
    samples.extend(summary.answers.iter().flat_map(|check| answers::series::to_samples(check)));
    samples.extend(summary.figures.iter().map(|(figure, value)| Sample::new(figure.name(), &[], value)));
    for (replica, figures) in &summary.replicas {
        let sample =
            |(figure, value)| Sample::new(&format!("{REPLICA}{figure}"), &[("replica", replica)], value);
        samples.extend(figures.iter().map(sample));
    }
    samples.push(Sample::new(Gauge::Series.name(), &[], samples.len() as f64 + 1.0));
    samples
}

/// The summary in one scrape's gauges. Fails unless all of them are there, once each.
pub fn from_samples(target: &str, pattern: &str, samples: &[Sample]) -> Result<Summary, String> {
    let stated = samples.iter().find(|sample| sample.name == Gauge::Series.name()).map(|sample| sample.value);
    if stated != Some(samples.len() as f64) {
        let stated = stated.map_or("an unknown number".into(), |count| count.to_string());
        return Err(format!("{} of its series were found, of {stated}", samples.len()));
    }
    let mut summary = Summary { target: target.into(), pattern: pattern.into(), ..Summary::default() };
    for sample in samples {
        if !sample.value.is_finite() {
            return Err(format!("{PREFIX}{} is {}", sample.name, sample.value));
        }
        read(sample, &mut summary).map_err(|cause| format!("{PREFIX}{}: {cause}", sample.name))?;
    }
    summary.offered = Outcome::ALL.iter().map(|outcome| *summary.outcomes.of(*outcome)).sum();
    Ok(summary)
}

fn read(sample: &Sample, summary: &mut Summary) -> Result<(), String> {
    let (value, count) = (sample.value, sample.value.round() as u64);
    let Ok(gauge) = sample.name.parse() else {
        // A figure that a newer exporter added is passed over.
        if let Ok(figure) = sample.name.parse() {
            summary.figures.set(figure, Some(value));
        } else if let Some(Ok(figure)) = sample.name.strip_prefix(REPLICA).map(str::parse) {
            summary.replicas.entry(sample.label("replica").into()).or_default().set(figure, Some(value));
        }
        return Ok(());
    };
    fn shape<'a>(shapes: &'a mut BTreeMap<String, ShapeSummary>, sample: &Sample) -> &'a mut ShapeSummary {
        shapes.entry(sample.label("shape").into()).or_default()
    }
    let shapes = &mut summary.shapes;
    match gauge {
        Gauge::Info => read_info(sample, summary)?,
        Gauge::Sequence => summary.sequence = count,
        Gauge::Seed => summary.seed = count as u32,
        Gauge::Ended => summary.ended = value,
        Gauge::Duration => summary.duration = value,
        Gauge::Timeout => summary.timeout = value,
        Gauge::Valid => summary.valid = count == 1,
        Gauge::Requests => *summary.outcomes.of(sample.label("outcome").parse()?) = count,
        Gauge::Errors => {
            *summary.errors.entry(sample.label("reason").parse::<Reason>()?).or_default() = count
        }
        Gauge::Delivery => summary.delivery = Some(value),
        Gauge::Resends => summary.resends = count,
        Gauge::Prevented => summary.prevented = count,
        Gauge::HeldBack => summary.held_back = count,
        Gauge::PeakInFlight => summary.peak_in_flight = count,
        Gauge::Tokens if sample.label("kind") == "cached" => {
            shape(shapes, sample).cached_tokens = Some(count)
        }
        Gauge::Tokens => {
            let counts = token_counts(shape(shapes, sample)).into_iter();
            counts.filter(|(kind, _)| *kind == sample.label("kind")).for_each(|(_, slot)| *slot = count);
        }
        Gauge::ShortReplies => shape(shapes, sample).short_replies = count,
        Gauge::Observations => shape(shapes, sample)[sample.label("metric").parse()?].count = count,
        Gauge::Latency => {
            let quantiles = &mut shape(shapes, sample)[sample.label("metric").parse()?];
            *quantiles.slot(sample.label("percentile").parse()?) = Some(value);
        }
        Gauge::Typical => shape(shapes, sample)[sample.label("metric").parse()?].typical = Some(value),
        Gauge::EmptyReplies => shape(shapes, sample).empty_replies = Some(count),
        Gauge::ToolReplies => shape(shapes, sample).tool_replies = Some(count),
        Gauge::AnswerTokens | Gauge::Choices | Gauge::LongestPrompt | Gauge::Context | Gauge::ListedModel => {
            answers::series::read(gauge, sample, summary.answers.get_or_insert_default())?
        }
        Gauge::Series => {}
    }
    Ok(())
}

fn read_info(info: &Sample, summary: &mut Summary) -> Result<(), String> {
    summary.kind = info.label("kind").parse()?;
    summary.overload = info.label("overload") == "true";
    summary.origin = info.label("origin").into();
    summary.workload = info.label("workload").into();
    summary.invalid_reason =
        Some(info.label("invalid_reason")).filter(|name| !name.is_empty()).map(str::parse).transpose()?;
    let identity = &mut summary.identity;
    identity.revision = info.label("revision").into();
    identity.deployment = info.label("deployment").into();
    identity.version = info.label("server_version").into();
    identity.engine = info.label("engine").into();
    identity.model = info.label("model").into();
    identity.gpu = info.label("gpu_model").into();
    identity.simulated = info.label("simulated") == "true";
    identity.dedicated = info.label("dedicated") == "true";
    Ok(())
}
