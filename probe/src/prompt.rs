//! Prompts of a given token count, without a tokenizer.
//!
//! They are made of common four-letter words, which most tokenizers take as one token each.
//! Two requests tell what a word and the chat template really cost on a server.

use infercanary_model::{Calibration, OWN_WORDS, Planned, VOCABULARY};
use rand::{RngExt, SeedableRng, rngs::SmallRng};

const WORDS: &str = "\
able also area away back ball bank base beat best blue body book both call card care case city cold come cost \
dark data deal deep door down draw drop each east easy edge else even ever face fact fall fast feel file film \
find fine fire fish five food foot form four free full game give goal gold good grow hair half hand hard head \
hear heat help here high hold home hope hour idea item join just keep kind know land last late lead left life \
line list live long look love main make many mean meet mind more move much name near need next note once only \
open page park part plan play rain read real rest road rock room same ship show side time ";
const WORD_BYTES: usize = 5;

/// Writes the prompts of one run. No two runs or processes share any text.
pub(crate) struct Writer {
    calibration: Calibration,
    /// Tells this run's shared prefixes from other runs'.
    salt: u64,
    random: SmallRng,
    first_word: usize,
    context: Option<u32>,
}

impl Writer {
    pub(crate) fn new(calibration: Calibration) -> Self {
        let mut random: SmallRng = rand::make_rng();
        Self {
            calibration,
            salt: random.random(),
            first_word: random.random_range(0..VOCABULARY),
            random,
            context: None,
        }
    }

    /// Keeps a request that just fits this context from missing it by the error in its length.
    pub(crate) fn within(self, context: Option<u32>) -> Self {
        Self { context, ..self }
    }

    pub(crate) fn prompt(&mut self, planned: &Planned) -> String {
        let words = self.calibration.words(planned, self.context);
        let block_words =
            (f64::from(planned.prefix.block_tokens) / self.calibration.tokens_per_word).round() as usize;
        let mut text = String::with_capacity(words * WORD_BYTES);
        let mut left = words;
        for block in &planned.prefix.blocks {
            let count = block_words.min(left - OWN_WORDS);
            let mut random = SmallRng::seed_from_u64(self.salt ^ block);
            deal(random.random_range(0..VOCABULARY), count, &mut random, &mut text);
            left -= count;
        }
        self.fresh(left, &mut text);
        text.pop();
        text
    }

    /// Adds new words, each with a space after it. The first is never that of a recent prompt.
    pub(crate) fn fresh(&mut self, words: usize, text: &mut String) {
        self.first_word = (self.first_word + 1) % VOCABULARY;
        deal(self.first_word, words, &mut self.random, text);
    }
}

/// Deals words from a shuffled deck, so that any costlier ones come in their exact proportion.
fn deal(first_word: usize, words: usize, random: &mut SmallRng, text: &mut String) {
    let mut deck: [u8; VOCABULARY] = std::array::from_fn(|word| word as u8);
    for dealt in 0..words {
        let top = dealt % VOCABULARY;
        deck.swap(top, if dealt == 0 { first_word } else { random.random_range(top..VOCABULARY) });
        text.push_str(&WORDS[usize::from(deck[top]) * WORD_BYTES..][..WORD_BYTES]);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use infercanary_model::Prefix;

    use super::*;

    fn planned(prompt_tokens: u32, blocks: &[u64]) -> Planned {
        Planned {
            prompt_tokens,
            prefix: Prefix { block_tokens: 100, blocks: blocks.to_vec() },
            ..Planned::default()
        }
    }

    #[test]
    fn the_words_are_distinct_and_of_one_length() {
        let words: HashSet<_> = WORDS.split_whitespace().filter(|word| word.len() == 4).collect();
        assert_eq!((words.len(), VOCABULARY), (128, 128));
    }

    #[test]
    fn prompts_reach_their_count_under_any_tokenizer() {
        let tokenizers: [fn(&str) -> usize; 4] = [
            |text| text.split(' ').count() + 30,
            |text| text.len() + 3,
            |text| text.len().div_ceil(4),
            |text| text.split(' ').map(|word| 1 + usize::from(word.starts_with('t'))).sum(),
        ];
        for count in tokenizers {
            let long = format!("word {WORDS}");
            let calibration =
                Calibration::fit(count("word") as u32, count(long.trim()) as u32, VOCABULARY).unwrap();
            let mut writer = Writer::new(calibration);
            for asked in [40, 64, 200, 512, 1536, 100_000] {
                let got = count(&writer.prompt(&planned(asked, &[1]))) as u32;
                assert!(got.abs_diff(asked) <= (asked / 50).max(4), "{got} for {asked} with {calibration:?}");
            }
            let mut writer = writer.within(Some(1536));
            assert!((0..200).all(|_| (1506..=1536).contains(&count(&writer.prompt(&planned(1536, &[]))))));
        }
    }

    #[test]
    fn prompts_share_their_prefix_blocks_within_a_run_and_nothing_else() {
        let shared = |a: &str, b: &str| a.split(' ').zip(b.split(' ')).take_while(|(a, b)| a == b).count();
        let (mut run, mut other_run) =
            (Writer::new(Calibration::default()), Writer::new(Calibration::default()));
        let mut prompt = |blocks| run.prompt(&planned(300, blocks));
        assert_eq!(shared(&prompt(&[]), &prompt(&[])), 0);
        let first = prompt(&[1, 2]);
        assert_eq!(shared(&first, &prompt(&[1, 2])), 200);
        assert!((100..106).contains(&shared(&first, &prompt(&[1, 3]))));
        assert!(shared(&first, &other_run.prompt(&planned(300, &[1, 2]))) < 6);
    }
}
