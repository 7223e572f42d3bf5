//! Which figures the matrix shows.

use std::collections::BTreeSet;

use infercanary_model::{
    Figure, Metric, Percentile,
    text::{number, seconds},
};

use super::{
    group::{Group, name},
    spread::Spread,
    table::{Draft, Entry, Table},
};

pub(super) fn all(groups: &[Group<'_>]) -> Vec<Table> {
    let several_runs = groups.iter().any(|group| group.runs.len() > 1);
    let tables = [
        Table::new("Patterns", groups.iter().map(|group| pattern(group, several_runs)).collect()),
        Table::new("Goodput, cost and recovery", groups.iter().map(outcome).collect()),
        Table::new("Latency by shape", latencies(groups)),
        Table::new("Replicas", groups.iter().flat_map(replicas).collect()),
    ];
    tables.into_iter().flatten().collect()
}

fn names(group: &Group<'_>) -> Vec<Entry> {
    let side = Some(group.side.clone()).filter(|side| !side.is_empty());
    vec![("pattern", Some(group.pattern.clone())), ("target", side)]
}

fn median(spread: Option<Spread>, show: fn(f64) -> String) -> Option<String> {
    spread.map(|spread| show(spread.median))
}

fn whole(value: f64) -> String {
    format!("{value:.0}")
}

fn whole_percent(ratio: f64) -> String {
    format!("{:.0}%", ratio * 100.0)
}

fn our_share(group: &Group<'_>) -> Option<String> {
    let shared = group.runs.iter().any(|run| run.shared_the_server());
    median(group.figure(Figure::OurShare).filter(|_| shared), whole_percent)
}

fn pattern(group: &Group<'_>, several_runs: bool) -> Draft {
    let p95s = group
        .shapes()
        .into_iter()
        .filter_map(|shape| group.quantile(shape, Metric::ServedE2e, Percentile::P95));
    let slowest = p95s.max_by(|a, b| a.median.total_cmp(&b.median));
    let gpu = [Figure::MeanGpu, Figure::PeakGpu].map(|figure| median(group.figure(figure), whole_percent));
    let figures = vec![
        ("runs", several_runs.then(|| group.runs.len().to_string())),
        ("delivery", group.spread(|run| run.delivery).map(Spread::points)),
        ("served p95", slowest.map(|p95| p95.relative(seconds))),
        ("peak active", median(group.spread(|run| Some(run.peak_in_flight as f64)), whole)),
        ("GPU mean/peak", gpu[0].as_ref().zip(gpu[1].as_ref()).map(|(mean, peak)| format!("{mean}/{peak}"))),
        ("our share", our_share(group)),
        ("req/s", median(group.figure(Figure::Throughput), number)),
        ("tokens/s", group.figure(Figure::TokenThroughput).map(|rate| rate.relative(number))),
    ];
    Draft { heading: None, names: names(group), figures }
}

fn outcome(group: &Group<'_>) -> Draft {
    let amount = |figure| group.figure(figure).map(|spread| spread.relative(number));
    let figures = vec![
        ("good req/s", amount(Figure::Goodput)),
        ("J/M tokens", amount(Figure::EnergyPerMillion)),
        ("cost/M tokens", group.figure(Figure::CostPerMillion).map(|cost| cost.relative(money))),
        ("drain", group.figure(Figure::Drain).map(|drain| drain.relative(seconds))),
        ("TTFT after silence", group.figure(Figure::Recovery).map(|ttft| ttft.latency(group.timeout()))),
    ];
    Draft { heading: None, names: names(group), figures }
}

fn money(cost: f64) -> String {
    if cost < 1.0 { format!("{cost:.4}") } else { number(cost) }
}

/// The sides of one shape stand next to each other.
fn latencies(groups: &[Group<'_>]) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for sides in groups.chunk_by(|a, b| a.runs[0].pattern == b.runs[0].pattern) {
        for shape in sides.iter().flat_map(Group::shapes).collect::<BTreeSet<_>>() {
            drafts.extend(sides.iter().flat_map(|group| latency(group, shape)));
        }
    }
    drafts
}

fn latency(group: &Group<'_>, shape: &str) -> Vec<Draft> {
    let Some(served) = group.served(shape) else { return Vec::new() };
    let mut heading = Some(format!("{}, shape {}: {served}", group.title(), name(shape)));
    let all_served = group
        .shape_total(shape, |shape| shape[Metric::E2e].count.saturating_sub(shape[Metric::ServedE2e].count))
        == 0;
    let mut drafts = Vec::new();
    // Gaps are known of served requests only, so they stand in the served rows where those differ.
    for only_served in [false, true].into_iter().take(if all_served { 1 } else { 2 }) {
        for percentile in Percentile::ALL {
            let cell = |metric: Metric| {
                let timeout = if metric.counts_unserved() { group.timeout() } else { f64::INFINITY };
                let applies = metric.counts_unserved() || only_served || all_served;
                Some(group.quantile(shape, metric, *percentile).filter(|_| applies)?.latency(timeout))
            };
            let (label, ttft, e2e) = match only_served {
                true => (format!("served {percentile}"), Metric::ServedTtft, Metric::ServedE2e),
                false => (percentile.to_string(), Metric::Ttft, Metric::E2e),
            };
            let mut figures = vec![(Metric::Ttft.title(), cell(ttft)), (Metric::E2e.title(), cell(e2e))];
            figures.extend(
                [Metric::Tpot, Metric::Gap, Metric::LongestGap].map(|metric| (metric.title(), cell(metric))),
            );
            drafts.push(Draft { heading: heading.take(), names: vec![("", Some(label))], figures });
        }
    }
    drafts
}

fn replicas(group: &Group<'_>) -> Vec<Draft> {
    let row = |address: &String| {
        let cell = |figure, show| median(group.spread(|run| run.replicas.get(address)?.get(figure)), show);
        let figures = vec![
            ("tokens", cell(Figure::ServerOutputTokens, whole)),
            ("mean TTFT", cell(Figure::ServerTtft, seconds)),
            ("mean gap", cell(Figure::ServerGap, seconds)),
            ("peak running", cell(Figure::PeakRunning, whole)),
            ("peak waiting", cell(Figure::PeakWaiting, whole)),
        ];
        Draft {
            heading: None,
            names: [names(group), vec![("replica", Some(name(address)))]].concat(),
            figures,
        }
    };
    BTreeSet::from_iter(group.runs.iter().flat_map(|run| run.replicas.keys())).into_iter().map(row).collect()
}
