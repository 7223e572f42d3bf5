//! Ways in which a candidate can look as fast as the baseline without being so.

use infercanary_model::{
    Figure, Measure, Metric, Percentile, ShapeSummary, Summary,
    config::Gate,
    tokens::{TEMPLATE_TOKENS, hit_ratio, sum},
};

use crate::{
    Effect, FEWEST_PAIRS, Finding, Problem, Role, Statistic,
    declared::{Cell, END_TO_END, FEWEST_REQUESTS, allowance},
    evidence::is_dead,
    pairs::{Pair, Paired},
    statistic::is_sane,
};

/// A smaller share of prompt tokens from the cache moves no latency past its tolerance.
const HARMLESS_HITS: f64 = 0.05;
/// However short a prompt is, a chat template explains no larger share of it as cached.
const MOST_TEMPLATE_HITS: f64 = 0.75;
/// The candidate's replies must have this share of the baseline's tokens, where their length is forced.
const FORCED_LENGTH: f64 = 0.98;
/// The same for replies that end by themselves, and for prompts.
const FREE_LENGTH: f64 = 0.9;
/// A prompt's length may be off by this many tokens besides.
const PROMPT_SLACK: f64 = 8.0;
/// The margin of a run without a partner, against the worst of the baseline's runs.
const FAR_WORSE: f64 = 0.3;

/// What bars a pass in one pattern.
pub(crate) fn findings(paired: &Paired<'_>, gate: &Gate) -> Vec<Finding> {
    let found = [
        dead_baseline(paired),
        busy_baseline(paired),
        plainer_requests(paired),
        shorter_replies(paired),
        shorter_prompts(paired),
        warm_cache(paired),
        missing_figures(paired),
        worse_without_partner(paired, gate),
    ];
    found.into_iter().flatten().map(|finding| finding.within(paired.pattern)).collect()
}

fn dead_baseline(paired: &Paired<'_>) -> Option<Finding> {
    let run = paired.partners().find(|run| is_dead(run))?;
    Some(Finding::new(
        Effect::BarsPass,
        Problem::DeadBaseline { served: run.outcomes.ok, offered: run.offered },
    ))
}

fn busy_baseline(paired: &Paired<'_>) -> Option<Finding> {
    let our_share = paired.partners().find(|run| run.shared_the_server())?.figures.get(Figure::OurShare)?;
    Some(Finding::new(Effect::BarsPass, Problem::BusyBaseline { our_share }))
}

/// The client has worked around something that only the candidate refuses or fails, and its users may not.
fn plainer_requests(paired: &Paired<'_>) -> Option<Finding> {
    let is_plainer = |pair: &Pair<'_>| {
        let [before, after] = [pair.baseline, pair.candidate].map(|run| run.figures.get(Figure::Plainness));
        before.is_some() && after > before
    };
    paired.pairs.iter().any(is_plainer).then(|| Finding::new(Effect::BarsPass, Problem::PlainerRequests))
}

/// A count of one shape, summed over each side's runs in the pairs.
fn totals(paired: &Paired<'_>, shape: &str, count: fn(&ShapeSummary) -> u64) -> (u64, u64) {
    let of = |run: &Summary| run.shapes.get(shape).map_or(0, count);
    let add = |(before, after): (u64, u64), pair: &Pair<'_>| {
        (before.saturating_add(of(pair.baseline)), after.saturating_add(of(pair.candidate)))
    };
    paired.pairs.iter().fold((0, 0), add)
}

/// The quotient of two counts of one shape, on each side.
fn shares(
    paired: &Paired<'_>,
    shape: &str,
    part: fn(&ShapeSummary) -> u64,
    whole: fn(&ShapeSummary) -> u64,
) -> Option<(f64, f64)> {
    let (part, whole) = (totals(paired, shape, part), totals(paired, shape, whole));
    (whole.0 > 0 && whole.1 > 0).then(|| (part.0 as f64 / whole.0 as f64, part.1 as f64 / whole.1 as f64))
}

fn shorter_replies(paired: &Paired<'_>) -> Option<Finding> {
    paired.shapes().into_iter().find_map(|shape| {
        // Replies that end by themselves differ in length from run to run, which more pairs average out.
        let is_free = totals(paired, shape, |shape| shape.short_replies).0 > 0;
        let least = if is_free { FREE_LENGTH } else { FORCED_LENGTH };
        let of_asked = shares(paired, shape, |shape| shape.output_tokens, |shape| shape.asked_tokens)?;
        (of_asked.1 < least * of_asked.0.min(1.0)).then(|| {
            Finding::new(Effect::NeedsPairs, Problem::ShorterReplies { shape: shape.into(), of_asked })
        })
    })
}

/// The candidate must have worked on as many tokens as the baseline's words come to with its own template
/// and tokenizer. It has not if it cut prompts, or if they were shortened to make room for its template.
fn shorter_prompts(paired: &Paired<'_>) -> Option<Finding> {
    let latest = paired.pairs.last()?;
    let (ours, theirs) =
        latest.baseline.calibration().zip(latest.candidate.calibration()).unwrap_or_default();
    paired.shapes().into_iter().find_map(|shape| {
        let (before, after) =
            shares(paired, shape, |shape| shape.prompt_tokens, |shape| shape[Metric::ServedE2e].count)?;
        let is_short_of = |tokens: f64| after < FREE_LENGTH * tokens - PROMPT_SLACK;
        let expected =
            Some(theirs.tokens(ours.words_in(before))).filter(|expected| is_short_of(*expected))?;
        Some(match is_short_of(before.min(expected)) {
            true => Finding::new(
                Effect::NeedsPairs,
                Problem::ShorterPrompts { shape: shape.into(), tokens: (expected, after) },
            ),
            false => Finding::new(
                Effect::BarsPass,
                Problem::CostlierPrompts { baseline: ours, tokens: (before, expected) },
            ),
        })
    })
}

/// The share of a side's prompt tokens that came from the cache unasked, and that a template explains.
fn unasked_hits(runs: &[&Summary]) -> Option<(f64, f64)> {
    let (mut unasked, mut prompts, mut templates) = (0.0, 0.0, 0.0);
    for run in runs {
        let Some(ratio) = hit_ratio(run) else { continue };
        let prompt = sum(run, |shape| shape.prompt_tokens);
        unasked += (ratio * prompt - sum(run, |shape| shape.repeated_tokens)).max(0.0);
        prompts += prompt;
        let template = TEMPLATE_TOKENS + run.figures.get(Figure::TemplateTokens).unwrap_or(0.0);
        templates += template * sum(run, |shape| shape[Metric::ServedE2e].count);
    }
    (prompts > 0.0).then(|| (unasked / prompts, f64::min(templates / prompts, MOST_TEMPLATE_HITS)))
}

fn warm_cache(paired: &Paired<'_>) -> Option<Finding> {
    let (after, template) = unasked_hits(&paired.candidate())?;
    let before = unasked_hits(&paired.baseline()).map_or(0.0, |(before, _)| before);
    (after > template && after > before + HARMLESS_HITS)
        .then(|| Finding::new(Effect::BarsPass, Problem::WarmCache { share: after }))
}

fn missing_figures(paired: &Paired<'_>) -> Option<Finding> {
    let shapes = paired.shapes();
    let lacking = |pair: &Pair<'_>| {
        let sides = [(Role::Baseline, pair.baseline), (Role::Candidate, pair.candidate)];
        sides.into_iter().find_map(|(role, run)| {
            if run.offered > 0 && run.delivery.filter(is_sane).is_none() {
                return Some(Problem::MissingFigure(role, (None, Measure::Delivery)));
            }
            let metrics =
                shapes.iter().flat_map(|shape| Metric::ALL.iter().map(move |metric| (*shape, *metric)));
            metrics
                .flat_map(|(shape, metric)| Percentile::ALL.iter().map(move |at| (shape, metric, *at)))
                .find_map(|(shape, metric, at)| {
                    let of = |run: &Summary| run.shapes.get(shape).map(|shape| shape[metric]);
                    // A rare shape may have no served request under some seed.
                    let is_rare = of(run).is_some_and(|own| own.count == 0)
                        && of(pair.baseline).is_some_and(|usual| (usual.count as f64) < FEWEST_REQUESTS);
                    let is_there = of(run).and_then(|own| own.get(at)).is_some_and(|value| is_sane(&value));
                    (!is_there && !is_rare).then(|| {
                        Problem::MissingFigure(role, (Some(shape.into()), Measure::Latency(metric, at)))
                    })
                })
        })
    };
    let has_latency = shapes.iter().any(|shape| paired.observations(shape, Metric::ServedE2e) >= 2.0);
    let problem = paired
        .pairs
        .iter()
        .find_map(lacking)
        .or((paired.count > 0 && !has_latency).then_some(Problem::TooFewRequests))?;
    // A candidate that serves nothing is on its way to a regression.
    Some(Finding::new(
        if paired.count < FEWEST_PAIRS { Effect::NeedsPairs } else { Effect::BarsPass },
        problem,
    ))
}

/// Such a run cannot show a regression, as seeds differ. But what it showed is not passed over.
fn worse_without_partner(paired: &Paired<'_>, gate: &Gate) -> Option<Finding> {
    let workload = &paired.partners().last()?.workload;
    let shapes = paired
        .shapes()
        .into_iter()
        .filter(|shape| paired.observations(shape, Metric::ServedE2e) >= FEWEST_REQUESTS);
    let latencies = shapes.flat_map(|shape| {
        [END_TO_END, Statistic::Typical(Metric::ServedTtft)].map(|statistic| (statistic, Some(shape)))
    });
    latencies.chain([(Statistic::Delivery, None)]).find_map(|(statistic, shape)| {
        let allowed = allowance(statistic, Cell { paired, shape }, FAR_WORSE, gate);
        let margin = (!allowed.ignored).then(|| allowed.margin.max(FAR_WORSE).ln_1p())?;
        let is_far_worse = |run: &&&Summary| {
            let worsening = |partner| {
                let [before, after] = statistic.values([partner, run], shape)?;
                Some(statistic.direction() * (after / (before + statistic.timing_error(partner, shape))).ln())
            };
            let all = || paired.partners().filter_map(worsening);
            // Seeds that differ much among the baseline's runs may differ as much again.
            let range = all().reduce(f64::min).zip(all().reduce(f64::max));
            run.workload == *workload && range.is_some_and(|(least, most)| least > margin + most - least)
        };
        let seed = paired.unpaired.iter().find(is_far_worse)?.seed;
        let figure = (shape.map(Into::into), statistic.measure());
        Some(Finding::new(Effect::NeedsPairs, Problem::WorseWithoutPartner { seed, figure }))
    })
}
