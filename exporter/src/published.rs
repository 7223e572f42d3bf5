//! A finished run, as it is scraped.

use std::{
    collections::HashSet,
    sync::{Arc, LazyLock, Mutex},
    time::Instant,
};

use infercanary_model::{
    Summary,
    series::{self, Sample},
};

use crate::lock;

/// A last-run gauge's name and labels, but for its target and pattern.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Series {
    pub name: String,
    pub labels: Vec<(String, String)>,
}

/// Nearly all runs of all targets have the same series, so each is held once.
static ALL: LazyLock<Mutex<HashSet<Arc<Series>>>> = LazyLock::new(Mutex::default);

pub(crate) struct Published {
    pub summary: Arc<Summary>,
    pub samples: Vec<(Arc<Series>, f64)>,
    pub at: Instant,
}

impl Published {
    pub(crate) fn new(summary: Arc<Summary>) -> Self {
        let mut all = lock(&ALL);
        let shared = |Sample { name, labels, value }| {
            let series = Arc::new(Series { name, labels });
            if let Some(known) = all.get(&series) {
                return (known.clone(), value);
            }
            if all.len() == all.capacity() {
                all.retain(|known| Arc::strong_count(known) > 1);
            }
            all.insert(series.clone());
            (series, value)
        };
        let mut samples = Vec::from_iter(series::to_samples(&summary).into_iter().map(shared));
        samples.shrink_to_fit();
        Self { summary, samples, at: Instant::now() }
    }
}
