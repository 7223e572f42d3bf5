//! Whole runs, read back from the exporter's last-run gauges in Prometheus or a compatible store.
//!
//! Only raw samples are read, and each run comes from one scrape of one replica, so it equals the
//! exporter's own summary.

mod index;
mod query;
mod scrape;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures_util::{StreamExt, stream};
use infercanary_judge::REVISION_ROUNDS;
use infercanary_model::{
    Summary,
    config::{self, Address},
    series::Gauge,
};

use self::{
    index::{Index, Sighting},
    query::{Api, Millis, Selector, Series, asked},
    scrape::RunId,
};
use crate::{Error, ErrorKind};

/// How long a query may take by default.
pub const TIMEOUT: Duration = Duration::from_secs(30);
/// The most rounds of earlier revisions that are read.
pub const HISTORY_ROUNDS: usize = 40;
/// The store's clock may be ahead of ours by this much.
const CLOCK_SKEW: Millis = 5 * 60_000;
const QUERIES_AT_ONCE: usize = 4;

/// A Prometheus that scrapes the exporter. It remembers what it has read, so polling is cheap.
pub struct Store {
    api: Api,
    matchers: Selector,
    known: Mutex<BTreeMap<String, Known>>,
}

/// What has been read of one target.
#[derive(Default)]
struct Known {
    indexes: BTreeMap<Selector, Index>,
    runs: BTreeMap<RunId, Summary>,
}

impl Store {
    /// Checks the settings. It sends nothing yet.
    pub fn new(url: &Address, settings: &config::Prometheus) -> Result<Self, Error> {
        let matchers =
            settings.matchers.iter().fold(Selector::default(), |all, (key, value)| all.and(key, "=", value));
        Ok(Self { api: Api::new(url, &settings.http)?, matchers, known: Mutex::default() })
    }

    /// Gives each query this long, in place of [`TIMEOUT`].
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.api.timeout = timeout;
        self
    }

    /// A target's runs that were scraped within `window`, oldest first: those of `revision` (or
    /// else of the latest one), those of other revisions next to them, and the latest of those before its last run.
    ///
    /// There is at least one run of that revision, or else the error [is missing
    /// data](Error::is_missing_data).
    pub async fn runs(
        &self,
        target: &str,
        revision: Option<&str>,
        window: Duration,
    ) -> Result<Vec<Summary>, Error> {
        // Taken out, so that targets are read side by side.
        let mut known = self.known().remove(target).unwrap_or_default();
        let reading = Reading { api: &self.api, target: self.matchers.and("target", "=", target), window };
        let runs = reading.runs(&mut known, revision).await;
        self.known().insert(target.into(), known);
        runs
    }

    fn known(&self) -> MutexGuard<'_, BTreeMap<String, Known>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One call for one target's runs.
struct Reading<'a> {
    api: &'a Api,
    target: Selector,
    window: Duration,
}

impl Reading<'_> {
    async fn samples(&self, selector: &str, span: RangeInclusive<Millis>) -> Result<Vec<Series>, Error> {
        self.api.samples(selector, span, self.window).await
    }

    async fn runs(&self, known: &mut Known, revision: Option<&str>) -> Result<Vec<Summary>, Error> {
        let now = jiff::Timestamp::now().as_millisecond();
        let start = now.saturating_sub(self.window.as_millis().try_into().unwrap_or(Millis::MAX)).max(0);
        let whole = start..=now + CLOCK_SKEW;
        let revision = match revision {
            Some(revision) => revision.into(),
            None => {
                let latest = self.find(known, &self.target, whole.clone(), 1).await?;
                latest.into_iter().next().ok_or_else(|| self.empty(&self.target))?.revision
            }
        };
        let of_revision = self.target.and("revision", "=", &revision);
        let wanted = self.find(known, &of_revision, whole, REVISION_ROUNDS).await?;
        let last =
            *wanted.first().and_then(|run| run.scrapes.first()).ok_or_else(|| self.empty(&of_revision))?;
        let of_others = self.target.and("revision", "!=", &revision);
        let index = known.indexes.entry(of_others.clone()).or_default();
        let mut earlier = index.latest(self, &of_others, start..=last.max(start), HISTORY_ROUNDS).await?;
        // However much was measured since, these show that none of the revision's runs is missing, and
        // whether its process had served another.
        let neighbours = index.neighbours(self, &of_others, &wanted, start).await?;
        earlier.retain(|run| neighbours.iter().all(|neighbour| neighbour.id != run.id));
        earlier.extend(neighbours);

        let all: Vec<_> = wanted.iter().chain(&earlier).collect();
        let mut causes = self.fetch(known, &all).await?;
        let unread = |run: &&Sighting| !known.runs.contains_key(&run.id);
        // Some stores show a scrape's series one by one, so the newest run may still be arriving.
        let arriving =
            |run: &Sighting| run.scrapes.iter().eq([&last]) && !wanted.iter().all(|run| unread(&run));
        if let Some(run) = wanted.iter().filter(unread).find(|run| !arriving(run)) {
            let (RunId { sequence, pattern, .. }, asked) =
                (&run.id, asked(&self.target.gauges(), self.window));
            let cause = causes.remove(&run.id).unwrap_or("none of its series were found".into());
            let message = format!(
                "Prometheus holds only part of run {sequence} of `{pattern}` for {asked}: {cause}; the others are \
                 absent or NaN. Check that no relabelling rule or limit drops the exporter's series"
            );
            return Err(Error { kind: ErrorKind::Incomplete, message, pause: None });
        }
        let mut runs: Vec<_> = all.iter().filter_map(|run| known.runs.get(&run.id)).cloned().collect();
        runs.sort_by(|one, other| one.ended.total_cmp(&other.ended));
        Ok(runs)
    }

    async fn find(
        &self,
        known: &mut Known,
        info: &Selector,
        span: RangeInclusive<Millis>,
        rounds: usize,
    ) -> Result<Vec<Sighting>, Error> {
        known.indexes.entry(info.clone()).or_default().latest(self, info, span, rounds).await
    }

    /// Reads the runs that are not known yet, and says what is wrong with those that stay unknown.
    async fn fetch(&self, known: &mut Known, runs: &[&Sighting]) -> Result<BTreeMap<RunId, String>, Error> {
        let (selector, mut causes, mut tried) = (&self.target.gauges(), BTreeMap::new(), BTreeSet::new());
        // A scrape may have been stored only in part: try a run's first, its last, and one between.
        for halves in [0, 2, 1] {
            let mut times = BTreeSet::new();
            for run in runs.iter().filter(|run| !known.runs.contains_key(&run.id)) {
                // One scrape holds a run of each pattern, so a query a round is enough.
                if run.scrapes.is_disjoint(&times) {
                    let time = run.scrapes.iter().nth((run.scrapes.len() - 1) * halves / 2);
                    times.extend(time.filter(|time| tried.insert(**time)));
                }
            }
            let read = |time: Millis| async move {
                self.samples(selector, time..=time).await.map(|series| scrape::runs_at(time, series))
            };
            let mut scrapes = stream::iter(times).map(read).buffer_unordered(QUERIES_AT_ONCE);
            while let Some(scrape) = scrapes.next().await {
                for (id, run) in scrape? {
                    match run {
                        Ok(summary) => drop(known.runs.insert(id, summary)),
                        Err(cause) => drop(causes.insert(id, cause)),
                    }
                }
            }
        }
        Ok(causes)
    }

    fn empty(&self, info: &Selector) -> Error {
        let message = format!(
            "Prometheus has no run for {}: the result was empty or NaN. Check the target's name and revision, \
             `prometheus.matchers`, and that Prometheus scrapes the exporter",
            asked(&info.gauge(Gauge::Info), self.window)
        );
        Error { kind: ErrorKind::Empty, message, pause: None }
    }
}
