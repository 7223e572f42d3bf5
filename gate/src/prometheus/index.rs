//! Which runs a store holds, and in which scrapes. It reads two gauges, and no further back than needed.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
};

use infercanary_model::series::Gauge;

use super::{
    Error, Reading,
    query::{Millis, Selector, Series},
    scrape::{self, RunId},
};

const MINUTE: Millis = 60_000;
/// Remote write and replicas deliver samples late, so this much is read again.
const OVERLAP: Millis = 10 * MINUTE;
const FIRST_SLICE: Millis = 60 * MINUTE;
/// Keeps each reply well within the stores' default limits.
const LONGEST_SLICE: Millis = 24 * FIRST_SLICE;

/// A run that the store has seen.
#[derive(Clone, Debug)]
pub(super) struct Sighting {
    pub id: RunId,
    pub revision: String,
    /// The scrapes that saw it.
    pub scrapes: BTreeSet<Millis>,
}

/// The runs whose info series match one selector.
#[derive(Default)]
pub(super) struct Index {
    /// The span that has been read.
    read: Option<(Millis, Millis)>,
    runs: BTreeMap<RunId, Sighting>,
}

impl Index {
    /// The last `rounds` runs of each pattern that were seen in `span`, newest first.
    pub async fn latest(
        &mut self,
        reading: &Reading<'_>,
        info: &Selector,
        span: RangeInclusive<Millis>,
        rounds: usize,
    ) -> Result<Vec<Sighting>, Error> {
        let (start, end) = span.clone().into_inner();
        let (mut from, to) = self.read.unwrap_or((end, end));
        if self.read.is_some() && end >= to {
            self.read_slice(reading, info, to - OVERLAP..=end).await?;
        }
        let mut slice = FIRST_SLICE;
        // One round more than is wanted shows that the oldest wanted one is whole.
        while from > start && self.newest_first(&span).all(|(round, _)| round < rounds) {
            let earlier = start.max(from - slice);
            self.read_slice(reading, info, earlier..=from).await?;
            (from, slice) = (earlier, LONGEST_SLICE.min(2 * slice));
        }
        self.read = Some((from, to.max(end)));
        let wanted = self.newest_first(&span).filter(|(round, _)| *round < rounds);
        Ok(wanted.map(|(_, run)| run.clone()).collect())
    }

    /// The runs that come just before or after one of `others` in their series, up to the last of
    /// those and from `start` on. [`Self::latest`] has read up to there.
    pub async fn neighbours(
        &mut self,
        reading: &Reading<'_>,
        info: &Selector,
        others: &[Sighting],
        start: Millis,
    ) -> Result<Vec<Sighting>, Error> {
        let firsts = || others.iter().filter_map(|run| run.scrapes.first().copied());
        let (Some(first), Some(last)) = (firsts().min(), firsts().max()) else { return Ok(Vec::new()) };
        let start = start.max(first - OVERLAP);
        while let Some((from, to)) = self.read.filter(|(from, _)| *from > start) {
            let earlier = start.max(from - LONGEST_SLICE);
            self.read_slice(reading, info, earlier..=from).await?;
            self.read = Some((earlier, to));
        }
        let own = self.runs.values().filter(|run| run.scrapes.range(start.min(last)..=last).next().is_some());
        let mut all: Vec<_> =
            own.map(|run| (run, true)).chain(others.iter().map(|run| (run, false))).collect();
        all.sort_by_key(|(run, _)| (run.id.series(), run.id.sequence));
        let borders =
            all.windows(2).filter(|two| two[0].1 != two[1].1 && two[0].0.id.series() == two[1].0.id.series());
        let mut found: Vec<_> =
            borders.flatten().filter(|(_, is_own)| *is_own).map(|(run, _)| (*run).clone()).collect();
        found.dedup_by(|one, next| one.id == next.id);
        Ok(found)
    }

    /// Each run in `span`, with the number of later runs of its pattern.
    fn newest_first(&self, span: &RangeInclusive<Millis>) -> impl Iterator<Item = (usize, &Sighting)> {
        let seen = |run: &&Sighting| run.scrapes.range(span.clone()).next().is_some();
        let mut runs: Vec<_> = self.runs.values().filter(seen).collect();
        runs.sort_by_key(|run| run.scrapes.first());
        let mut counts = BTreeMap::new();
        runs.into_iter().rev().map(move |run| {
            (*counts.entry(&run.id.pattern).and_modify(|later| *later += 1).or_insert(0), run)
        })
    }

    async fn read_slice(
        &mut self,
        reading: &Reading<'_>,
        info: &Selector,
        span: RangeInclusive<Millis>,
    ) -> Result<(), Error> {
        let infos = reading.samples(&info.gauge(Gauge::Info), span).await?;
        let times = || infos.iter().flat_map(|info| &info.samples).map(|sample| sample.0);
        if let (Some(first), Some(last)) = (times().min(), times().max()) {
            let sources = reading.samples(&reading.target.gauge(Gauge::Sequence), first..=last).await?;
            infos.iter().for_each(|info| self.note(info, &sources));
        }
        Ok(())
    }

    fn note(&mut self, info: &Series, sources: &[Series]) {
        let Some(source) = scrape::source_of(info, sources).map(|index| &sources[index]) else { return };
        let exported = scrape::as_exported(info, source, 1.0);
        let seen: Vec<_> =
            info.samples.iter().filter_map(|&(time, _)| Some((time, source.at(time)?))).collect();
        for scrapes in seen.chunk_by(|one, next| one.1 == next.1) {
            let id = RunId::new(&exported, source, scrapes[0].1);
            let revision = exported.label("revision").into();
            let run =
                self.runs.entry(id.clone()).or_insert(Sighting { id, revision, scrapes: BTreeSet::new() });
            run.scrapes.extend(scrapes.iter().map(|scrape| scrape.0));
        }
    }
}
