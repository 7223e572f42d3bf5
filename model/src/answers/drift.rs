//! How far two servers' probabilities lie apart, and how a server chooses among them.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Answer;
use crate::statistics::median;

/// The likeliest tokens that are asked for at each position.
pub const TOP_TOKENS: usize = 10;
/// Later positions are seldom shared, and would only make run files larger.
pub(super) const STORED_TOKENS: usize = 12;
/// A median over fewer prompts says too little.
const FEWEST_PROMPTS: usize = 8;
/// Log probabilities that differ by less are a tie.
const TIE: f32 = 0.05;
/// The least probability, so that rounding makes no divergence infinite.
const FLOOR: f64 = 1e-4;

/// One position of a reply. Tokens are hashes of their bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Token {
    pub chosen: u32,
    /// The likeliest tokens with their log probabilities.
    pub top: Vec<(u32, f32)>,
}

impl Token {
    pub fn new<'a>(chosen: &[u8], top: impl IntoIterator<Item = (&'a [u8], f64)>) -> Self {
        let hash = |bytes: &[u8]| {
            Sha256::digest(bytes)[..3].iter().fold(0, |hash, byte| hash << 8 | u32::from(*byte))
        };
        let mut top: Vec<_> = top
            .into_iter()
            .map(|(token, log)| (hash(token), (log.clamp(-99.0, 0.0) * 1e3).round() as f32 / 1e3))
            .collect();
        top.sort_by(|a, b| b.1.total_cmp(&a.1));
        top.truncate(TOP_TOKENS);
        Self { chosen: hash(chosen), top }
    }

    fn log_probability(&self, token: u32) -> Option<f32> {
        self.top.iter().find(|(listed, _)| *listed == token).map(|(_, log)| *log)
    }

    /// The Kullback-Leibler divergence of `other` from it, over its own list and one bucket for the rest.
    fn divergence(&self, other: &Self) -> Option<f64> {
        let least = other.top.last()?.1;
        self.top.first()?;
        let (mut sum, mut rest) = (0.0, (1.0, 1.0));
        for (index, &(token, log)) in self.top.iter().enumerate() {
            // Two tokens can have the same text.
            if self.top[..index].iter().any(|(earlier, _)| *earlier == token) {
                continue;
            }
            // A token that the other does not list is at most as likely as its last. Leaving it out would make
            // lists with nothing in common look equal.
            let theirs = other.log_probability(token).unwrap_or(least.min(log));
            let (p, q) = (f64::from(log).exp(), f64::from(theirs).exp());
            sum += p * f64::from(log - theirs);
            rest = (rest.0 - p, rest.1 - q);
        }
        let (p, q) = (f64::max(rest.0, FLOOR), f64::max(rest.1, FLOOR));
        Some((sum + p * (p / q).ln()).max(0.0))
    }
}

/// The mean divergence of two replies in nats, up to and including the first token in which they differ.
/// For vectors, their distance takes its place.
pub fn divergence(before: &Answer, after: &Answer) -> Option<f64> {
    if let (Some(before), Some(after)) = (&before.vector, &after.vector) {
        return Some(before.distance(after));
    }
    // llama.cpp joins the tokens of one character, and gives only the last one's list. What came before it is unknown.
    let is_listed = |token: &Token| token.log_probability(token.chosen).is_some();
    let both = || before.tokens.iter().zip(&after.tokens).take_while(|(a, b)| is_listed(a) && is_listed(b));
    let shared = both().take_while(|(a, b)| a.chosen == b.chosen).count();
    let all: Vec<_> = both().take(shared + 1).filter_map(|(a, b)| a.divergence(b)).collect();
    (!all.is_empty()).then(|| all.iter().sum::<f64>() / all.len() as f64)
}

/// The median divergence over the prompts that both have log probabilities for, if those are enough.
pub fn drift<'a>(
    before: impl Iterator<Item = &'a Answer>,
    after: impl Iterator<Item = &'a Answer>,
) -> Option<f64> {
    let after: Vec<_> = after.collect();
    let of = |answer: &Answer| divergence(answer, after.iter().find(|other| other.digest == answer.digest)?);
    let all: Vec<_> = before.filter_map(of).collect();
    median(all.iter().copied()).filter(|_| all.len() >= FEWEST_PROMPTS)
}

/// How often a server chose another token than the likeliest. Penalties and sampling settings change that, and
/// leave the probabilities alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Choices {
    /// Tokens with log probabilities.
    pub tokens: u32,
    /// Those that were not the likeliest.
    pub others: u32,
    /// How many that would be at a temperature of 1.
    pub expected: u32,
}

impl Choices {
    pub fn of<'a>(tokens: impl Iterator<Item = &'a Token>) -> Self {
        let (mut choices, mut expected) = (Self::default(), 0.0);
        for (token, (_, likeliest)) in tokens.filter_map(|token| Some((token, token.top.first()?))) {
            choices.tokens += 1;
            choices.others +=
                u32::from(token.log_probability(token.chosen).is_none_or(|log| log < likeliest - TIE));
            expected += 1.0 - likeliest.exp();
        }
        Self { expected: expected.round() as u32, ..choices }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn token(chosen: &str, top: &[(&str, f64)]) -> Token {
        Token::new(chosen.as_bytes(), top.iter().map(|(token, share)| (token.as_bytes(), share.ln())))
    }

    fn reply(tokens: &[&Token]) -> Answer {
        Answer { tokens: tokens.iter().copied().cloned().collect(), ..Answer::default() }
    }

    #[test]
    fn divergence_ends_at_the_first_other_token() {
        let (a, b) = (token("a", &[("a", 0.6), ("b", 0.3)]), token("b", &[("b", 0.6), ("a", 0.3)]));
        let far = token("x", &[("x", 0.9), ("y", 0.01)]);
        let found = divergence(&reply(&[&a, &a, &a]), &reply(&[&a, &b, &far])).unwrap_or_default();
        assert!((found - 0.3 * 2_f64.ln() / 2.0).abs() < 1e-3, "{found}");
        assert!(divergence(&reply(&[&a]), &reply(&[&far])) > Some(2.0), "nothing in common is not equal");
        assert_eq!(divergence(&reply(&[&a]), &reply(&[])), None);
        let joined = token("xy", &[("y", 0.9)]);
        assert!(divergence(&reply(&[&a, &joined]), &reply(&[&a, &far])) < Some(1e-6));
    }

    #[test]
    fn a_tie_is_no_other_choice() {
        let tokens = [
            token("b", &[("a", 0.4), ("b", 0.39)]),
            token("b", &[("a", 0.6), ("b", 0.3)]),
            token("z", &[("a", 0.1)]),
        ];
        assert_eq!(Choices::of(tokens.iter()), Choices { tokens: 3, others: 2, expected: 2 });
    }
}
