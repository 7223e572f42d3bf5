//! A check of answers as last-run gauges, and back. Texts and log probabilities stay behind.

use super::{Answer, Answers, Choices};
use crate::series::{Gauge, Sample};

fn counts(choices: &mut Choices) -> [(&'static str, &mut u32); 3] {
    [("all", &mut choices.tokens), ("other", &mut choices.others), ("expected", &mut choices.expected)]
}

fn samplings(answers: &mut Answers) -> [(&'static str, &mut Choices); 2] {
    [("greedy", &mut answers.greedy), ("default", &mut answers.sampled)]
}

pub(crate) fn to_samples(answers: &Answers) -> Vec<Sample> {
    let sample =
        |gauge: Gauge, labels: &[(&str, &str)], value: u32| Sample::new(gauge.name(), labels, value.into());
    let reply = |answer: &Answer| {
        let labels = [
            ("prompt", &*answer.prompt),
            ("digest", &answer.digest),
            ("loaded", if answer.loaded { "true" } else { "false" }),
            ("fault", answer.fault.map_or("", |fault| fault.name())),
        ];
        sample(Gauge::AnswerTokens, &labels, answer.output_tokens)
    };
    let mut samples: Vec<_> = answers.replies.iter().map(reply).collect();
    samples.extend(answers.models.iter().map(|model| sample(Gauge::ListedModel, &[("model", model)], 1)));
    samples.extend(answers.context.map(|tokens| sample(Gauge::Context, &[], tokens)));
    samples.push(sample(Gauge::LongestPrompt, &[], answers.longest_prompt));
    for (sampling, choices) in
        samplings(&mut Answers { greedy: answers.greedy, sampled: answers.sampled, ..Answers::default() })
    {
        let of = |(kind, count): (&str, &mut u32)| {
            sample(Gauge::Choices, &[("sampling", sampling), ("kind", kind)], *count)
        };
        samples.extend(counts(choices).map(of));
    }
    samples
}

pub(crate) fn read(gauge: Gauge, sample: &Sample, answers: &mut Answers) -> Result<(), String> {
    let count = sample.value.round() as u32;
    match gauge {
        Gauge::AnswerTokens => answers.replies.push(Answer {
            prompt: sample.label("prompt").into(),
            digest: sample.label("digest").into(),
            loaded: sample.label("loaded") == "true",
            fault: Some(sample.label("fault")).filter(|name| !name.is_empty()).map(str::parse).transpose()?,
            output_tokens: count,
            ..Answer::default()
        }),
        Gauge::ListedModel => answers.models.push(sample.label("model").into()),
        Gauge::Context => answers.context = Some(count),
        Gauge::LongestPrompt => answers.longest_prompt = count,
        _ => {
            let named = samplings(answers).into_iter().filter(|(name, _)| *name == sample.label("sampling"));
            let slots = named.flat_map(|(_, choices)| counts(choices));
            slots.filter(|(kind, _)| *kind == sample.label("kind")).for_each(|(_, slot)| *slot = count);
        }
    }
    Ok(())
}
