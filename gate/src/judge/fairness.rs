//! Ways in which a candidate can look as fast as the baseline without being so.

use infercanary_model::{
    figure::Figure,
    outcome::Reason,
    summary::{ShapeSummary, Summary},
    text::{number, percent},
};

use super::{
    FEWEST_PAIRS,
    cells::{self, Key},
    pairs::{Pair, Paired},
};
use crate::{
    statistics::share,
    tokens::{TEMPLATE_TOKENS, hit_ratio, sum},
    verdict::{Effect, Finding, Kind},
};

/// A smaller share of prompt tokens from the cache moves no latency past its tolerance.
const HARMLESS_HITS: f64 = 0.05;

/// No noise makes a run's median this many times as long, and this much more.
const RUINED: f64 = 3.0;
const RUINED_SECONDS: f64 = 0.05;
/// One such run among this many may be the machine's fault.
const RUINED_AMONG: usize = 8;

/// What bars a pass in one pattern, whose gated cells are `keys`.
pub(super) fn findings(paired: &Paired<'_>, keys: &[Key<'_>]) -> Vec<Finding> {
    let found = [
        collapsed(paired),
        erratic(paired),
        dead_baseline(paired),
        busy_baseline(paired),
        less_work(paired),
        warm_cache(paired),
        missing_figures(paired, keys),
    ];
    let name =
        |finding: Finding| Finding { message: format!("{}: {}", paired.pattern, finding.message), ..finding };
    found.into_iter().flatten().map(name).collect()
}

/// Whether a server failed most of what it was sent. One that sheds load with 429 is alive.
pub(super) fn is_dead(run: &Summary) -> bool {
    let shed = run.errors.get(&Reason::RateLimited).copied().unwrap_or(0);
    let failed = run.outcomes.error.saturating_sub(shed).saturating_add(run.outcomes.timeout);
    run.offered > 0 && (run.outcomes.ok == 0 || failed > run.outcomes.ok)
}

/// The pairs in which the candidate delivered under half as much as the baseline.
pub(super) fn collapses<'a>(paired: &Paired<'a>) -> Vec<(f64, f64)> {
    let delivery =
        |pair: &Pair<'_>| Key::Delivery.value(pair.baseline).zip(Key::Delivery.value(pair.candidate));
    paired.pairs.iter().filter_map(delivery).filter(|(before, after)| *after < before / 2.0).collect()
}

fn collapsed(paired: &Paired<'_>) -> Option<Finding> {
    let collapses = collapses(paired);
    let (before, after) = collapses.first().map(|(before, after)| (percent(*before), percent(*after)))?;
    let (count, runs) = (collapses.len(), paired.pairs.len());
    let message = format!(
        "delivery fell by more than half in {count} of {runs} candidate runs, as from {before} to {after}."
    );
    let effect = if count > 1 { Effect::Regression } else { Effect::NeedsPairs };
    Some(Finding::new(Kind::Collapsed, effect, message))
}

/// A median of pairs would hide a fault that hits one start in three.
fn erratic(paired: &Paired<'_>) -> Option<Finding> {
    let is_ruined = |pair: &&Pair<'_>| {
        let slower = |(name, before): (&String, &ShapeSummary)| {
            let after = pair.candidate.shapes.get(name).filter(|_| before.served_e2e.count >= 10);
            let medians = before.served_e2e.p50.zip(after.and_then(|after| after.served_e2e.p50));
            medians.is_some_and(|(before, after)| after > RUINED * before + RUINED_SECONDS)
        };
        let delivery = pair.baseline.delivery.zip(pair.candidate.delivery);
        let lost = pair.baseline.outcomes.ok.saturating_sub(pair.candidate.outcomes.ok);
        pair.baseline.shapes.iter().any(slower)
            || (lost >= 5 && delivery.is_some_and(|(before, after)| after < 0.7 * before))
    };
    let (ruined, pairs) = (paired.pairs.iter().filter(is_ruined).count(), paired.pairs.len());
    (ruined * RUINED_AMONG > pairs).then(|| {
        let message = format!(
            "{ruined} of {pairs} candidate runs took three times as long as their partners or served far less. \
             A pass allows one such run in {RUINED_AMONG}."
        );
        Finding::new(Kind::Erratic, Effect::NeedsPairs, message)
    })
}

fn dead_baseline(paired: &Paired<'_>) -> Option<Finding> {
    let run = paired.partners().find(|run| is_dead(run))?;
    let message = format!(
        "the baseline served only {} of {} requests, so anything would look good beside it. Repair it \
         and measure it again.",
        run.outcomes.ok, run.offered
    );
    Some(Finding::new(Kind::DeadBaseline, Effect::BarsPass, message))
}

fn busy_baseline(paired: &Paired<'_>) -> Option<Finding> {
    let ours = paired.partners().find(|run| run.shared_the_server())?.figures.get(Figure::OurShare)?;
    let message = format!(
        "the baseline had other traffic (only {} of its tokens were ours), which flatters the candidate. \
         Measure a baseline that nobody else uses.",
        percent(ours)
    );
    Some(Finding::new(Kind::BusyBaseline, Effect::BarsPass, message))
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
        if let Some((before, after)) = replies.filter(|(before, after)| *after < least * before.min(1.0)) {
            let message = format!(
                "the candidate's replies to {shape} are shorter ({} of the tokens asked for, against {}), \
                 which is less work and no speed-up. Check ignore_eos and the server's length limits.",
                percent(after),
                percent(before)
            );
            return Some(Finding::new(Kind::LessWork, effect, message));
        }
        let prompts = shares(total(|shape| shape.prompt_tokens), total(|shape| shape.served_e2e.count));
        let (before, after) = prompts.filter(|(before, after)| *after < 0.9 * before - 8.0)?;
        let message = format!(
            "the candidate served shorter prompts of {shape} ({} tokens on average, against {}). Check \
             whether it truncates or refuses long ones.",
            number(after),
            number(before)
        );
        Some(Finding::new(Kind::LessWork, Effect::NeedsPairs, message))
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
        requests += sum(run, |shape| shape.served_e2e.count);
    }
    (prompts > 0.0).then(|| (unasked / prompts, f64::min(TEMPLATE_TOKENS * requests / prompts, 0.75)))
}

fn warm_cache(paired: &Paired<'_>) -> Option<Finding> {
    let (after, template) = unasked_hits(&paired.candidate())?;
    let before = unasked_hits(&paired.baseline()).map_or(0.0, |(before, _)| before);
    (after > template && after > before + HARMLESS_HITS).then(|| {
        let message = format!(
            "the candidate found {} of its prompt tokens in a cache that the shapes meant to miss, which \
             flatters its TTFT. Restart it, and check for a cache in front of it.",
            percent(after)
        );
        Finding::new(Kind::WarmCache, Effect::BarsPass, message)
    })
}

fn missing_figures(paired: &Paired<'_>, keys: &[Key<'_>]) -> Option<Finding> {
    let lacks = |key: Key<'_>, pair: &Pair<'_>| {
        // A rare shape may have no request under some seed, and then has none on either side.
        let observed = match key {
            Key::Latency(shape, metric, _) => {
                pair.baseline.shapes.get(shape).is_none_or(|shape| shape.metric(metric).count > 0)
            }
            _ => pair.baseline.offered > 0 || pair.candidate.offered > 0,
        };
        match (key.value(pair.baseline), key.value(pair.candidate)) {
            (Some(_), None) => Some("candidate"),
            (None, _) if observed => Some("baseline"),
            _ => None,
        }
    };
    let first =
        keys.iter().find_map(|key| Some((key, paired.pairs.iter().find_map(|pair| lacks(*key, pair))?)));
    let message = match first {
        Some((key, side)) => {
            format!("a {side} run has no {}, and missing data is never a pass.", key.title())
        }
        None if paired.count > 0 && keys.iter().all(|key| key.shape().is_none()) => {
            "the baseline's runs have too few requests for any latency. Send at least 2 of a shape.".into()
        }
        None => return None,
    };
    // A candidate that serves nothing is on its way to a regression.
    let effect = if paired.count < FEWEST_PAIRS { Effect::NeedsPairs } else { Effect::BarsPass };
    Some(Finding::new(Kind::MissingFigures, effect, message))
}
