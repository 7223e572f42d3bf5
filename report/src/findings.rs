//! The judge's findings and notes, as sentences.

use infercanary_judge::{
    Effect, FEWEST_PAIRS, Finding, Miss, Missing, Note, Problem, Role, Stop, Subject, Unchecked,
};
use infercanary_model::text::{number, percent, seconds};

use crate::{
    matrix::{group::name, spread::CENSORED},
    verdict::answers,
};

fn figure((shape, measure): &Subject) -> String {
    measure.title() + &shape.iter().map(|shape| format!(" for {shape}")).collect::<String>()
}

/// What was found, in one sentence without its full stop, and what follows it.
pub(crate) fn parts(finding: &Finding) -> (String, String) {
    use Problem::*;
    let mut scope = finding.pattern.clone();
    let (found, rest): (String, &str) = match &finding.problem {
        DidNotStart { label } => (format!("The candidate's server ({label}) did not start"), ""),
        DidNotStartEarlier => (
            "The candidate's server failed to start in an earlier attempt, which another try does not undo".into(),
            "Fix the cause in a new commit.",
        ),
        WorseWithoutPartner { seed, figure: worse } => (format!("a candidate run without a partner has a far worse {} than any of the baseline's", figure(worse)), &format!("Measure the baseline under seed {seed} too.")),
        Objective(Miss { objective, shape, count, runs, after, before }) => {
            scope.iter_mut().zip(shape).for_each(|(scope, shape)| *scope += &format!(", {shape}"));
            let show = |value: &Option<f64>| value.map_or(CENSORED.into(), if objective.under.is_some() { seconds } else { percent });
            (
                format!("the objective of {} is missed in {count} of {runs} candidate runs ({})", objective.title(), show(after)),
                &before.iter().map(|before| format!("The baseline misses it too ({}).", show(before))).collect::<String>(),
            )
        }
        Broken { prompt, fault, count, of } => {
            let others = if *count > 1 { format!(", and {} more of its {of} answers are broken", count - 1) } else { String::new() };
            (format!("The candidate's answer to \"{}\" {}{others}", name(prompt), fault.help()), "The baseline's is not like that. Check the chat template, the parsers and the weights.")
        }
        Drifted { prompt, nats, limit, of_vectors } => {
            let how = if *of_vectors { "its vectors are at a distance of" } else { "its probabilities diverge by" };
            let unit = if *of_vectors { "" } else { " nats" };
            let what = prompt.as_ref().map_or("answers have".into(), |prompt| format!("answer to \"{}\" has", name(prompt)));
            (
                format!("The candidate's {what} drifted: {how} {}{unit}, and the limit is {}", answers::nats(*nats), answers::nats(*limit)),
                "If that is meant, as with smaller weights, accept it or raise answers.drift.",
            )
        }
        OtherChoices { greedy, shares: [before, after] } => {
            let when = if *greedy { "At a temperature of 0" } else { "With its default sampling" };
            (
                format!("{when}, the candidate takes another token than the likeliest {} of the time, and the baseline {}", percent(*after), percent(*before)),
                "Check its default temperature and penalties. If that is meant, accept it or add `sampling` to answers.ignore.",
            )
        }
        Lost(ability) => answers::lost(ability),
        NoAnswers(role) => (format!("The {role} has no answers to compare"), "Measure it with `answers` on, or give --only speed."),
        SameRuns { count, runs } => (
            format!("The baseline and the candidate hold the same runs ({count} of the candidate's {runs}), which say nothing about a change"),
            "Give each side its own file or target, or pick its runs with @REVISION.",
        ),
        UnchangedProcess => (
            "The candidate's revision is new, but its server process had already served another, so the change was not measured".into(),
            "Deploy it, wait for the restart, and measure again.",
        ),
        OtherGpu(before, after) => (
            format!("The baseline ran on {before} and the candidate on {after}, so they cannot be compared"),
            "Measure the baseline on the candidate's GPU.",
        ),
        TooOld { role, age, limit } => {
            let (days, limit) = (age / 86_400.0, humantime::format_duration(*limit));
            (format!("The {role} is too old: its latest run ended {days:.1} days ago, and gate.max_age is {limit}"), "Measure it again.")
        }
        OtherWorkload(before, after) => (format!("the sides were sent different workloads ({before} and {after})"), "Measure both with one config."),
        SeveralTargets(role, [first, second]) => (format!("The {role}'s runs are of several targets, such as {first} and {second}"), "Give each side one."),
        DeadBaseline { served, offered } => (
            format!("the baseline served only {served} of {offered} requests, so anything would look good beside it"),
            "Repair it and measure it again.",
        ),
        BusyBaseline { our_share } => (
            format!("the baseline had other traffic (only {} of its tokens were ours), which flatters the candidate", percent(*our_share)),
            "Measure a baseline that nobody else uses.",
        ),
        Incomplete(Missing::BrokeOff) => ("Measuring the candidate broke off, so some of its runs are missing".into(), "The log says why."),
        Incomplete(Missing::DidNotStart(label)) => (
            format!("The baseline's server ({label}) did not start"),
            "The candidate's did, but cannot be compared with it. If this change is the repair, accept it.",
        ),
        Incomplete(Missing::InSource(why)) => (why.clone(), ""),
        SkippedRuns { from, to } => (
            format!("the candidate's runs skip from number {from} to {to}, and the missing ones might be the bad ones"),
            "Check the exporter's scrapes or the run file, and measure a new commit.",
        ),
        Restarted => ("the candidate's server restarted or changed during a run, as it would after a crash".into(), "Look at its log."),
        MostlyInvalid { count, runs } => (
            format!("{count} of the candidate's {runs} runs are invalid or held back, and the rest may not be typical"),
            "Measure on a server that nobody else uses, from a quieter client or with a larger max_lag.",
        ),
        DatedAhead { label, revision } => (
            format!("{label} has runs that are dated in the future, so {revision} may not be its latest revision"),
            &format!("Check the clocks, and name the revision as {label}@REVISION."),
        ),
        MissingFigure(role, lacking) => (format!("a {role} run has no {}, and missing data is never a pass", figure(lacking)), ""),
        TooFewRequests => ("the baseline's runs have too few requests for any latency".into(), "Send at least 2 of a shape."),
        ShorterReplies { shape, of_asked: (before, after) } => (
            format!(
                "the candidate's replies to {shape} are shorter ({} of the tokens asked for, against {}), which is less work and no speed-up",
                percent(*after),
                percent(*before)
            ),
            "Check ignore_eos and the server's length limits.",
        ),
        ShorterPrompts { shape, tokens } => {
            let (before, after) = (number(tokens.0), number(tokens.1));
            (
                format!("the candidate served shorter prompts of {shape} ({after} tokens on average, against {before})"),
                "Check whether it truncates or refuses long ones.",
            )
        }
        CostlierPrompts { baseline, tokens } => (
            format!(
                "the candidate's chat template or tokenizer makes {} tokens of a prompt that has {} on the baseline, and its \
                 prompts were shortened to make up for that",
                number(tokens.1),
                number(tokens.0)
            ),
            &format!(
                "Send it the same words: measure it again with `run --calibration-from BASELINE_RUNS`, or give its \
                 target `calibration: {{template_tokens: {}, tokens_per_word: {}}}`.",
                baseline.template_tokens, baseline.tokens_per_word
            ),
        ),
        PlainerRequests => (
            "the candidate refuses or fails requests that the baseline serves, over `ignore_eos`, `temperature: 0`, `stream_options` or a small limit".into(),
            "It was sent plainer ones, so the sides did other work. If that is meant, remove the field on both with a null in `extra_body`.",
        ),
        WarmCache { share } => (
            format!("the candidate found {} of its prompt tokens in a cache that the shapes meant to miss, which flatters its TTFT", percent(*share)),
            "Restart it, and check for a cache in front of it.",
        ),
        NoRuns { role, revision } => {
            let of = if revision.is_empty() { "" } else { " of revision " };
            (format!("The {role} has no runs{of}{revision} to judge"), &format!("Measure at least {FEWEST_PAIRS} rounds."))
        }
        TooFewPairs { by_pattern: counts } => {
            let counts: Vec<_> = counts.iter().map(|(pattern, count)| format!("{pattern} has {count}")).collect();
            (format!("Each pattern needs {FEWEST_PAIRS} pairs of valid runs with equal seeds, but {}", counts.join(", ")), "Measure more rounds.")
        }
    };
    (scope.map_or(found.clone(), |scope| format!("{scope}: {found}")), rest.into())
}

/// What was found and what to do, in whole sentences.
pub fn message(finding: &Finding) -> String {
    let (found, rest) = parts(finding);
    format!("{found}. {rest}").trim_end().into()
}

/// Each note as a sentence.
pub fn notes(notes: &[Note]) -> Vec<String> {
    let left_out = |count, role, why| format!("Not judged: {count} of the {role}'s runs, {why}.");
    let found = |problem: &Problem| {
        parts(&Finding { effect: Effect::Regression, pattern: None, problem: problem.clone() }).0
    };
    let sentence = |note: &Note| match note {
        Note::OneProcess => "Both sides are one server process.".into(),
        Note::OtherModel(before, after) => {
            format!("The candidate serves another model: {after} in place of {before}.")
        }
        Note::OtherTraffic(patterns) => {
            format!("The candidate had other traffic in {}, which makes it look slower.", patterns.join(", "))
        }
        Note::ClosedLoop(patterns) => format!(
            "Closed loop ({}): a slower server is sent less, so latency shows less of a change.",
            patterns.join(", ")
        ),
        Note::Unusable(role, count) => left_out(*count, *role, "as invalid or held back"),
        Note::OnUnchangedProcess(count) => {
            left_out(*count, Role::Candidate, "on a process that had served another revision")
        }
        Note::Unpaired(count) => {
            left_out(*count, Role::Candidate, "for want of a baseline run with the same seed and workload")
        }
        Note::Expired(count) => left_out(*count, Role::Candidate, "as older than gate.max_age"),
        Note::OtherCount { words, tokens: (before, after) } => format!(
            "The candidate has another chat template or tokenizer: a prompt of {words} words has {after:.0} tokens \
             in place of {before:.0}."
        ),
        Note::Unguarded { process, traffic } => {
            let process = process.then_some("that the change was really deployed");
            let unknown: Vec<_> = process
                .into_iter()
                .chain(traffic.then_some("that the baseline had no other traffic"))
                .collect();
            format!(
                "The server's metrics do not show {}. Behind a load balancer, list the target's `replicas`.",
                unknown.join(", or ")
            )
        }
        Note::MissedSometimes { pattern, miss } => message(&Finding {
            effect: Effect::NeedsPairs,
            pattern: Some(pattern.clone()),
            problem: Problem::Objective(miss.clone()),
        }),
        Note::Unasked(unasked) => format!("Not checked: {}", answers::unasked(unasked)),
        Note::Ignored(problem) => format!("{}. The config ignores that.", found(problem)),
        Note::Unconfirmed(problem) => {
            format!("{}. That may be a cold cache, so it takes three starts to block.", found(problem))
        }
        Note::FewHits { pattern, found, meant } => format!(
            "In {pattern}, even the baseline had only {} of its prompt tokens cached where {} were meant to be, so a change \
             to the prefix cache would not show. Its cache is off, has larger blocks or is defeated by routing.",
            percent(*found),
            percent(*meant)
        ),
        Note::Crashed(role) => format!("The {role}'s server ended under load."),
        Note::Stopped(Stop::MaxPairs) => "Measuring stopped at gate.max_pairs.".into(),
        Note::Stopped(Stop::TimeLimit) => "Measuring stopped at gate.time_limit.".into(),
        Note::Stopped(Stop::NotInPrometheus) => {
            "The exporter finished a round that Prometheus does not show under this revision.".into()
        }
        Note::Stopped(Stop::NoValidPair) => {
            "Measuring stopped, as the first rounds gave no valid pair.".into()
        }
        Note::Stopped(Stop::NoPartner) => "The baseline has no unused round to pair with.".into(),
    };
    notes.iter().map(sentence).collect()
}

/// Each thing that was not checked, as a sentence.
pub fn unchecked(all: &[Unchecked]) -> Vec<String> {
    let sentence = |unchecked: &Unchecked| {
        match unchecked {
        Unchecked::RareShape { pattern, shape } => {
            format!("{shape} in {pattern} has too few requests to be judged alone, and counts only with the other shapes.")
        }
        Unchecked::Overload => "Its full capacity, as no pattern made the baseline queue or lose requests. `infercanary init --size short` fits the rates to it.".into(),
        Unchecked::Calm => "Calm latency and its tails, as every pattern overloaded the baseline. `infercanary init --size short` fits the rates to it.".into(),
        Unchecked::Objectives(pattern) => format!("The objectives for {pattern}, which these runs do not have."),
        Unchecked::Objective(objective) => match &objective.target {
            Some(target) => format!("The objective of {}, which is for the target {}.", objective.title(), name(target)),
            None => format!("The objective of {}, as these runs have no such figure.", objective.title()),
        },
        Unchecked::Hits(pattern) => format!("Whether {pattern} hits the prefix cache, as the baseline reports no lookups. Its cache may be off."),
        Unchecked::Answers(unasked) => answers::unasked(unasked),
        Unchecked::Template => "A longer chat template or a costlier tokenizer, as some runs do not say how their server counts.".into(),
    }
    };
    all.iter().map(sentence).collect()
}
