//! Ways in which a candidate can look as fast as the baseline without being so.

use infercanary_model::{
    Figure, Metric, ShapeSummary, Summary,
    tokens::{TEMPLATE_TOKENS, hit_ratio, sum},
};

use crate::{
    Effect, FEWEST_PAIRS, Finding, Problem, Role,
    cells::{self, Key},
    evidence::is_dead,
    pairs::{Pair, Paired},
    statistics::share,
};

/// A smaller share of prompt tokens from the cache moves no latency past its tolerance.
const HARMLESS_HITS: f64 = 0.05;

/// No noise makes a run's median this many times as long, and this much more.
const RUINED: f64 = 3.0;
const RUINED_SECONDS: f64 = 0.05;
/// One such run among this many may be the machine's fault.
pub const RUINED_AMONG: usize = 8;

/// What bars a pass in one pattern, whose gated cells are `keys`.
pub(crate) fn findings(paired: &Paired<'_>, keys: &[Key<'_>]) -> Vec<Finding> {
    let found = [
        collapsed(paired),
        erratic(paired),
        dead_baseline(paired),
        busy_baseline(paired),
        less_work(paired),
        warm_cache(paired),
        missing_figures(paired, keys),
    ];
    found.into_iter().flatten().map(|finding| finding.within(paired.pattern)).collect()
}

/// The pairs in which the candidate delivered under half as much as the baseline.
pub(crate) fn collapses<'a>(paired: &Paired<'a>) -> Vec<(f64, f64)> {
    let delivery =
        |pair: &Pair<'_>| Key::Delivery.value(pair.baseline).zip(Key::Delivery.value(pair.candidate));
    paired.pairs.iter().filter_map(delivery).filter(|(before, after)| *after < before / 2.0).collect()
}

fn collapsed(paired: &Paired<'_>) -> Option<Finding> {
    let collapses = collapses(paired);
    let (delivery, count, runs) = (*collapses.first()?, collapses.len(), paired.pairs.len());
    let effect = if count > 1 { Effect::Regression } else { Effect::NeedsPairs };
    Some(Finding::new(effect, Problem::Collapsed { count, runs, delivery }))
}

/// A median of pairs would hide a fault that hits one start in three.
fn erratic(paired: &Paired<'_>) -> Option<Finding> {
    let is_ruined = |pair: &&Pair<'_>| {
        let slower = |(name, before): (&String, &ShapeSummary)| {
            let after = pair.candidate.shapes.get(name).filter(|_| before[Metric::ServedE2e].count >= 10);
            let medians =
                before[Metric::ServedE2e].p50.zip(after.and_then(|after| after[Metric::ServedE2e].p50));
            medians.is_some_and(|(before, after)| after > RUINED * before + RUINED_SECONDS)
        };
        let delivery = pair.baseline.delivery.zip(pair.candidate.delivery);
        let lost = pair.baseline.outcomes.ok.saturating_sub(pair.candidate.outcomes.ok);
        pair.baseline.shapes.iter().any(slower)
            || (lost >= 5 && delivery.is_some_and(|(before, after)| after < 0.7 * before))
    };
    let (count, runs) = (paired.pairs.iter().filter(is_ruined).count(), paired.pairs.len());
    (count * RUINED_AMONG > runs).then(|| Finding::new(Effect::NeedsPairs, Problem::Ruined { count, runs }))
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

/// A count of one shape, summed over each side's runs in the pairs.
fn totals(paired: &Paired<'_>, shape: &str, count: fn(&ShapeSummary) -> u64) -> (u64, u64) {
    let of = |run: &Summary| run.shapes.get(shape).map_or(0, count);
    let add = |(before, after): (u64, u64), pair: &Pair<'_>| {
        (before.saturating_add(of(pair.baseline)), after.saturating_add(of(pair.candidate)))
    };
    paired.pairs.iter().fold((0, 0), add)
}

fn less_work(paired: &Paired<'_>) -> Option<Finding> {
    cells::shapes(paired).into_iter().find_map(|shape| {
        let total = |count| totals(paired, shape, count);
        let shares = |part: (u64, u64), whole: (u64, u64)| share(part.0, whole.0).zip(share(part.1, whole.1));
        // Replies that end by themselves differ in length from run to run, which more pairs average out.
        let free_length = total(|shape| shape.short_replies).0 > 0;
        let (least, effect) = if free_length { (0.9, Effect::NeedsPairs) } else { (0.98, Effect::BarsPass) };
        let replies = shares(total(|shape| shape.output_tokens), total(|shape| shape.asked_tokens));
        if let Some(of_asked) = replies.filter(|(before, after)| *after < least * before.min(1.0)) {
            return Some(Finding::new(effect, Problem::ShorterReplies { shape: shape.into(), of_asked }));
        }
        let prompts =
            shares(total(|shape| shape.prompt_tokens), total(|shape| shape[Metric::ServedE2e].count));
        let tokens = prompts.filter(|(before, after)| *after < 0.9 * before - 8.0)?;
        Some(Finding::new(Effect::NeedsPairs, Problem::ShorterPrompts { shape: shape.into(), tokens }))
    })
}

/// The share of a side's prompt tokens that came from the cache unasked, and that a template explains.
fn unasked_hits(runs: &[&Summary]) -> Option<(f64, f64)> {
    let (mut unasked, mut prompts, mut requests) = (0.0, 0.0, 0.0);
    for run in runs {
        let Some(ratio) = hit_ratio(run) else { continue };
        let prompt = sum(run, |shape| shape.prompt_tokens);
        unasked += (ratio * prompt - sum(run, |shape| shape.repeated_tokens)).max(0.0);
        prompts += prompt;
        requests += sum(run, |shape| shape[Metric::ServedE2e].count);
    }
    (prompts > 0.0).then(|| (unasked / prompts, f64::min(TEMPLATE_TOKENS * requests / prompts, 0.75)))
}

fn warm_cache(paired: &Paired<'_>) -> Option<Finding> {
    let (after, template) = unasked_hits(&paired.candidate())?;
    let before = unasked_hits(&paired.baseline()).map_or(0.0, |(before, _)| before);
    (after > template && after > before + HARMLESS_HITS)
        .then(|| Finding::new(Effect::BarsPass, Problem::WarmCache { share: after }))
}

fn missing_figures(paired: &Paired<'_>, keys: &[Key<'_>]) -> Option<Finding> {
    let lacks = |key: Key<'_>, pair: &Pair<'_>| {
        // A rare shape may have no request under some seed, and then has none on either side.
        let observed = match key {
            Key::Latency(shape, metric, _) => {
                pair.baseline.shapes.get(shape).is_none_or(|shape| shape[metric].count > 0)
            }
            _ => pair.baseline.offered > 0 || pair.candidate.offered > 0,
        };
        match (key.value(pair.baseline), key.value(pair.candidate)) {
            (Some(_), None) => Some(Role::Candidate),
            (None, _) if observed => Some(Role::Baseline),
            _ => None,
        }
    };
    let first =
        keys.iter().find_map(|key| Some((key, paired.pairs.iter().find_map(|pair| lacks(*key, pair))?)));
    let problem = match first {
        Some((key, role)) => Problem::MissingFigure(role, key.figure()),
        None if paired.count > 0 && keys.iter().all(|key| key.shape().is_none()) => Problem::TooFewRequests,
        None => return None,
    };
    // A candidate that serves nothing is on its way to a regression.
    let effect = if paired.count < FEWEST_PAIRS { Effect::NeedsPairs } else { Effect::BarsPass };
    Some(Finding::new(effect, problem))
}
