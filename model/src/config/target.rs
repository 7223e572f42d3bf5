//! One served model at one URL.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::{Address, Http, check_extra_body, check_wait};
use crate::{Api, Calibration, Length, Metric, Pattern, Shape, builtin::Size, limits};

/// Tokens a day for a shared target. The gentle patterns every ten minutes need about 36 million.
const SHARED_BUDGET: u64 = 50_000_000;

/// Where the server's own metrics are read, if not at the target's `/metrics`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Replicas {
    /// The metrics URL of each replica.
    Urls(Vec<Address>),
    /// A metrics URL whose host name has an address for each replica, such as a headless service.
    Dns(Address),
}

/// Where a target's GPUs are read. With no `url`, they are on this machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GpuSource {
    /// The metrics URL of an infercanary exporter or a dcgm-exporter on the GPUs' host.
    pub url: Option<Address>,
    /// The devices' indexes or UUIDs. The default is all.
    #[schemars(with = "Vec<serde_json::Value>")]
    pub devices: Vec<String>,
}

/// A target that scales to zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sleeps {
    /// How long it must be left alone to fall asleep.
    #[serde(deserialize_with = "crate::duration::read")]
    #[schemars(with = "String")]
    pub after: Duration,
    /// How long a cold start may take.
    #[serde(deserialize_with = "crate::duration::read", default = "Sleeps::default_timeout")]
    #[schemars(with = "String")]
    pub timeout: Duration,
}

impl Sleeps {
    fn default_timeout() -> Duration {
        Duration::from_secs(600)
    }
}

/// One served model at one URL.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Target {
    /// Its label.
    pub name: String,
    /// Its address, with or without `/v1`.
    pub url: Address,
    /// The default is the only model that the server lists.
    pub model: Option<String>,
    /// The endpoint to use.
    #[serde(default)]
    pub api: Api,
    /// With `false`, chat and text completions come whole, and have only an end-to-end time.
    #[serde(default = "Target::default_stream")]
    pub stream: bool,
    /// A header that names each conversation, for a router that keeps it on one replica.
    pub session_header: Option<String>,
    /// What is deployed there. The default is the server's own version.
    pub revision: Option<String>,
    /// A page whose text is the revision, read before and after every run.
    pub revision_url: Option<Address>,
    /// No users share it, so it gets short, demanding rounds back to back and can be a gate's baseline.
    #[serde(default)]
    pub dedicated: bool,
    /// It is measured only while a gate leases it.
    #[serde(default)]
    pub on_demand: bool,
    /// Between the starts of rounds. The default is 10m, or 0s for a dedicated target.
    #[serde(default, deserialize_with = "crate::duration::read")]
    #[schemars(with = "Option<String>")]
    pub interval: Option<Duration>,
    /// The size of the built-in patterns. The default is gentle, or short for a dedicated target.
    pub size: Option<Size>,
    /// Multiplies the rates and caps of its patterns.
    #[serde(default = "Target::default_scale")]
    pub scale: f64,
    /// The names of its patterns. The default is all.
    #[serde(default)]
    pub patterns: Vec<String>,
    /// The most tokens that the exporter sends and asks for in a day. The default is 50 million on a shared target.
    pub token_budget: Option<u64>,
    /// On a shared target, the exporter holds back while a replica has this many requests of others.
    #[serde(default = "Target::default_busy_at")]
    pub busy_at: f64,
    /// It scales to zero.
    pub sleeps: Option<Sleeps>,
    /// Fields to add to each request. A null removes one of ours.
    #[serde(default)]
    pub extra_body: serde_json::Map<String, serde_json::Value>,
    /// Sizes prompts as for another server, such as a baseline. The default is what this server counts.
    pub calibration: Option<Calibration>,
    /// Credentials, TLS and transport.
    #[serde(default)]
    pub http: Http,
    /// Where its replicas' metrics are read.
    pub replicas: Option<Replicas>,
    /// Where its GPUs are read. Without this, no GPU is credited to it.
    pub gpus: Option<GpuSource>,
    /// What it costs an hour, in any currency.
    pub price_per_hour: Option<f64>,
}

impl Target {
    /// A shared target with default settings.
    pub fn new(name: &str, url: Address) -> Self {
        let keys = serde_json::json!({"name": name, "url": "http://localhost"});
        Self { url, ..Self::deserialize(keys).expect("every other key has a default") }
    }

    fn default_stream() -> bool {
        true
    }

    fn default_scale() -> f64 {
        1.0
    }

    fn default_busy_at() -> f64 {
        10.0
    }

    /// Between the starts of rounds.
    pub fn interval(&self) -> Duration {
        self.interval.unwrap_or(Duration::from_secs(if self.dedicated { 0 } else { 600 }))
    }

    /// The size of its built-in patterns.
    pub fn size(&self) -> Size {
        self.size.unwrap_or(if self.dedicated { Size::Short } else { Size::Gentle })
    }

    /// Whether its replies come token by token.
    pub fn streams(&self) -> bool {
        self.stream && self.api.generates()
    }

    /// Whether its requests have this latency.
    pub fn has(&self, metric: Metric) -> bool {
        self.streams() || metric.served() == Metric::ServedE2e
    }

    /// Says why it cannot be sent a shape.
    pub(super) fn check_shape(&self, shape: &Shape) -> Result<(), String> {
        shape.prompts.iter().try_for_each(|prompts| prompts.check(self.api))?;
        let unlimited =
            || shape.prompts.as_ref().map(|own| own.all().iter().position(|one| one.limit.is_none()));
        match (self.api.generates(), (shape.output_tokens == Length::Fixed(0)).then(unlimited)) {
            (false, _) if shape.is_later() => Err(format!("`api: {}` has no conversations", self.api)),
            _ if !self.api.has_tools()
                && shape.conversation.is_some_and(|conversation| conversation.tools) =>
            {
                Err(format!("`api: {}` has no tools", self.api))
            }
            (true, Some(None)) => Err("it needs `output_tokens`".into()),
            (true, Some(Some(Some(index)))) => {
                Err(format!("it needs `output_tokens`, as request {} of `prompts` has no limit", index + 1))
            }
            _ => Ok(()),
        }
    }

    /// Whether it may be sent all prompts of the check of answers at once.
    pub fn may_be_loaded(&self) -> bool {
        self.dedicated || self.size() != Size::Gentle
    }

    /// The most tokens a day, if there is a limit.
    pub fn token_budget(&self) -> Option<u64> {
        self.token_budget.or((!self.dedicated).then_some(SHARED_BUDGET))
    }

    /// The workload fingerprint of a pattern on this target.
    pub fn workload(&self, pattern: &Pattern) -> String {
        let mut extra_body = self.extra_body.clone();
        extra_body.extend((!self.stream).then(|| ("stream".into(), false.into())));
        pattern.fingerprint(&serde_json::json!([self.api, extra_body]).to_string())
    }

    /// The path under which the API's endpoints are.
    fn api_path(&self) -> String {
        let url = self.url.url();
        let own = url.path().trim_end_matches('/');
        let is_version = |part: &str| {
            part.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
        };
        // An endpoint's own URL settles it for any gateway.
        match Api::ALL.iter().find_map(|api| own.strip_suffix(api.path())?.strip_suffix('/')) {
            Some(base) => base.into(),
            None if own.split('/').any(is_version) => own.into(),
            None => format!("{own}/v1"),
        }
    }

    fn url_at(&self, base: &str, path: &str) -> Url {
        let mut url = self.url.url();
        url.set_path(&format!("{base}/{path}"));
        url
    }

    /// The URL of a page beside the API, such as `metrics`.
    pub fn page_url(&self, path: &str) -> Url {
        self.url_at(self.api_path().trim_end_matches("/v1"), path)
    }

    /// The URL of an endpoint of the API, such as `models`.
    pub fn api_url(&self, path: &str) -> Url {
        self.url_at(&self.api_path(), path)
    }

    /// The same target with `{pr}` filled in wherever it stands.
    pub fn for_pull_request(mut self, number: u64) -> Result<Self, String> {
        for address in self.addresses() {
            *address = address.for_pull_request(number)?;
        }
        Ok(self)
    }

    /// Whether any of its URLs holds `{pr}`.
    pub fn needs_pull_request(&self) -> bool {
        self.clone().addresses().any(|address| address.needs_pull_request())
    }

    fn addresses(&mut self) -> impl Iterator<Item = &mut Address> {
        let replicas = match &mut self.replicas {
            Some(Replicas::Urls(urls)) => urls.as_mut_slice(),
            Some(Replicas::Dns(url)) => std::slice::from_mut(url),
            None => &mut [],
        };
        let gpus = self.gpus.as_mut().and_then(|gpus| gpus.url.as_mut());
        [&mut self.url].into_iter().chain(&mut self.revision_url).chain(replicas).chain(gpus)
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let positive = |number: f64| number.is_finite() && number > 0.0;
        let too_many = |urls: &[Address]| !(1..=limits::REPLICAS).contains(&urls.len());
        let faults = [
            (self.name.contains('@'), "its name cannot hold `@`, which the gate reads as TARGET@REVISION"),
            (!positive(self.scale), "`scale` must be a positive number"),
            (!positive(self.busy_at), "`busy_at` must be a positive number"),
            (
                self.price_per_hour.is_some_and(|price| !positive(price)),
                "`price_per_hour` must be a positive number",
            ),
            (
                self.calibration.is_some_and(|sizing| {
                    !positive(sizing.tokens_per_word) || !sizing.template_tokens.is_finite()
                }),
                "`calibration` needs a positive `tokens_per_word` and a number of `template_tokens`",
            ),
            (
                !self.stream && matches!(self.api, Api::Responses | Api::Messages),
                "`stream: false` is for `api: chat` and `api: completions`",
            ),
            (
                self.session_header.as_ref().is_some_and(|name| {
                    name.is_empty()
                        || !name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter))
                }),
                "`session_header` must be the name of a header, such as X-Session-ID",
            ),
            (self.interval() > limits::DURATION, "`interval` must be at most a year"),
            (
                self.revision.is_some() && self.revision_url.is_some(),
                "it takes `revision` or `revision_url`, not both",
            ),
            (self.on_demand && !self.dedicated, "an `on_demand` target must also have `dedicated: true`"),
            (self.needs_pull_request() && !self.on_demand, "a URL with {pr} needs `on_demand: true`"),
            (
                matches!(&self.replicas, Some(Replicas::Urls(urls)) if too_many(urls)),
                "`replicas` takes 1 to 64 URLs",
            ),
        ];
        if let Some((_, fault)) = faults.iter().find(|(found, _)| *found) {
            return Err((*fault).into());
        }
        check_extra_body(&self.extra_body)?;
        if let Some(sleeps) = self.sleeps {
            check_wait("sleeps.after", sleeps.after)?;
            check_wait("sleeps.timeout", sleeps.timeout)?;
        }
        self.http.check()
    }
}
