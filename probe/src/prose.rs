//! Text that reads like language and has a given token count, without a tokenizer.
//!
//! Every sentence has ten common words, fifty bytes and a full stop, so a word costs about the same anywhere in a
//! text. Two requests tell what that is on a server.

use infercanary_model::{OWN_WORDS, PARAGRAPH, Prefix, SENTENCE};
use rand::{RngExt, SeedableRng, rngs::SmallRng};

/// A digit stands for a word from the deck of that number.
const SENTENCES: [&str; 4] = [
    "0 2 the 4 7 and 1 the 3 7.",
    "The 4 6 2 one 5 8 the 3 7.",
    "Then 0 1 the 7 8 her 5 and 7.",
    "Each 3 5 was 3 when 0 2 the 7.",
];
/// A paragraph deals each deck out exactly, so that any costlier words come in their exact proportion.
const DECKS: [&[&str]; 10] = [
    &["John", "Mary", "Paul", "Anna", "Mark", "Jack", "Kate", "Alex", "Emma", "Eric", "Adam", "Lucy"],
    &["found", "moved", "built", "fixed", "liked", "saved", "owned", "named"],
    &["kept", "left", "sold", "lost", "held", "made", "drew", "took", "used", "sent", "paid", "read"],
    &[
        "blue", "cold", "dark", "warm", "fine", "soft", "wide", "tall", "deep", "good", "safe", "real",
        "full", "huge", "rare", "gray",
    ],
    &["small", "young", "quiet", "great", "heavy", "happy", "proud", "early"],
    &[
        "horse", "house", "table", "chair", "field", "river", "stone", "clock", "train", "plant", "wheel",
        "glass",
    ],
    &["king", "girl", "cook", "team"],
    &[
        "boat", "book", "door", "lake", "road", "ship", "farm", "gate", "hill", "lamp", "ring", "room",
        "wall", "park", "shop", "bell", "coat", "desk", "fire", "fish", "bird", "rock", "town", "card",
    ],
    &["near", "from", "over", "past", "with", "into", "upon", "like"],
    // Only the last sentence has one of these.
    &[
        "water", "sound", "light", "steel", "paper", "money", "sleep", "music", "sugar", "blood", "space",
        "power", "color", "speed", "bread", "waves",
    ],
];
/// The deck of a heading, which fills up what is less than a sentence.
const HEADING: &str = "7";
/// The last sentence of a prompt. Without it, or asked for a story, a small model repeats itself, which flatters
/// speculative decoding.
pub(crate) const ASK_FOR_TEXT: &str = "Now explain to me in depth the science of 9.";
pub(crate) const ASK_FOR_CALL: &str = "Please call your tool with the word 7 or 7.";

/// Writes the texts of one run. No two runs or processes share any.
pub(crate) struct Prose {
    /// Tells this run's shared prefixes from other runs'.
    salt: u64,
    own: Dealer,
}

impl Prose {
    pub(crate) fn new() -> Self {
        let mut random: SmallRng = rand::make_rng();
        Self { salt: random.random(), own: Dealer::new(random) }
    }

    /// So many words, which start with those of the `prefix` and end with the `ask` if there is room for it.
    pub(crate) fn text(&mut self, words: usize, prefix: &Prefix, tokens_per_word: f64, ask: &str) -> String {
        let mut slots = SENTENCES.iter().flat_map(|sentence| sentence.split(' ')).cycle();
        let (mut text, mut shared) = (String::with_capacity(words * 5), 0);
        for (blocks, block) in (1..).zip(&prefix.blocks) {
            let end = (f64::from(blocks) * f64::from(prefix.block_tokens) / tokens_per_word).round() as usize;
            let end = end.min(words.saturating_sub(OWN_WORDS));
            Dealer::new(SmallRng::seed_from_u64(self.salt ^ block))
                .fill(slots.by_ref().take(end - shared), &mut text);
            shared = end;
        }
        let has_ask = words - shared >= SENTENCE + OWN_WORDS;
        let end = if has_ask { words - SENTENCE } else { words };
        // Behind a prefix that ends within a sentence, the last few words finish it.
        let body = if shared > end - end % SENTENCE { end } else { end - end % SENTENCE };
        self.own.fill(slots.take(body - shared), &mut text);
        self.own.fill((body..end).map(|_| HEADING), &mut text);
        if has_ask {
            // In a paragraph of its own, it is not taken for more of the text.
            text.pop();
            text += "\n\n";
            self.own.fill(ask.split(' '), &mut text);
        }
        text.pop();
        text
    }

    /// One word, and the same with up to a paragraph after it.
    pub(crate) fn samples(&mut self, more_words: usize) -> [String; 2] {
        let mut text = String::from("text ");
        let slots = SENTENCES.iter().flat_map(|sentence| sentence.split(' ')).cycle();
        Dealer::new(SmallRng::seed_from_u64(self.salt))
            .fill(slots.take(more_words.min(PARAGRAPH)), &mut text);
        ["text".into(), text.trim_end().into()]
    }

    /// A few tokens that no other text has.
    pub(crate) fn mark(&mut self) -> String {
        format!("[{:08x}] ", self.own.random.random::<u32>())
    }
}

struct Dealer {
    random: SmallRng,
    /// The words that each deck has left.
    left: [Vec<&'static str>; DECKS.len()],
}

impl Dealer {
    fn new(random: SmallRng) -> Self {
        Self { random, left: Default::default() }
    }

    /// Adds a word and a space for each slot.
    fn fill<'a>(&mut self, slots: impl Iterator<Item = &'a str>, text: &mut String) {
        for slot in slots {
            match slot.as_bytes()[0] {
                digit @ b'0'..=b'9' => text.extend([self.deal(usize::from(digit - b'0')), &slot[1..], " "]),
                _ => text.extend([slot, " "]),
            }
        }
    }

    fn deal(&mut self, deck: usize) -> &'static str {
        let left = &mut self.left[deck];
        if left.is_empty() {
            left.extend(DECKS[deck]);
        }
        left.swap_remove(self.random.random_range(0..left.len()))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use infercanary_model::{Calibration, Planned};

    use super::*;

    fn seeded(salt: u64) -> Prose {
        Prose { salt, own: Dealer::new(SmallRng::seed_from_u64(salt)) }
    }

    fn prompt(
        prose: &mut Prose,
        sizing: Calibration,
        tokens: u32,
        blocks: &[u64],
        context: Option<u32>,
    ) -> String {
        let prefix = Prefix { block_tokens: 100, blocks: blocks.to_vec() };
        let words = sizing.words(&Planned { prompt_tokens: tokens, ..Planned::default() }, context);
        prose.text(words, &prefix, sizing.tokens_per_word, ASK_FOR_TEXT)
    }

    #[test]
    fn a_paragraph_has_every_word_in_sentences_of_one_length() {
        let [_, text] = seeded(1).samples(PARAGRAPH);
        let words: HashSet<_> = text.split([' ', '.']).collect();
        assert!(DECKS[..9].iter().copied().flatten().all(|word| words.contains(word)), "{text}");
        assert!(text["text".len()..].split_inclusive('.').all(|sentence| sentence.len() == 50), "{text}");
    }

    #[test]
    fn prompts_reach_their_count_under_any_tokenizer() {
        let tokenizers: [fn(&str) -> usize; 5] = [
            |text| text.split_whitespace().count() + 30,
            |text| text.split_whitespace().count() + text.matches('.').count() + 30,
            |text| text.len() + 3,
            |text| text.len().div_ceil(4),
            |text| text.split_whitespace().map(|word| 1 + usize::from(word.starts_with('t'))).sum(),
        ];
        for (count, seed) in tokenizers.into_iter().flat_map(|count| (0..5).map(move |seed| (count, seed))) {
            let mut prose = seeded(seed);
            let [short, long] = prose.samples(PARAGRAPH).map(|text| count(&text) as u32);
            let sizing = Calibration::fit(short, long, PARAGRAPH).unwrap();
            for asked in [40, 64, 200, 512, 1536, 100_000] {
                let got = count(&prompt(&mut prose, sizing, asked, &[1], None)) as u32;
                assert!(got.abs_diff(asked) <= (asked / 50).max(4), "{got} for {asked} with {sizing:?}");
            }
            assert!((0..200).all(|_| (1506..=1536).contains(&count(&prompt(
                &mut prose,
                sizing,
                1536,
                &[],
                Some(1536)
            )))));
        }
    }

    #[test]
    fn prompts_share_their_prefix_blocks_within_a_run_and_nothing_else() {
        let shared = |a: &str, b: &str| a.split(' ').zip(b.split(' ')).take_while(|(a, b)| a == b).count();
        let (mut run, mut other_run, sizing) = (seeded(1), seeded(2), Calibration::default());
        let mut text = |blocks| prompt(&mut run, sizing, 300, blocks, None);
        assert_eq!(shared(&text(&[]), &text(&[])), 0);
        let first = text(&[1, 2]);
        assert!(first.contains("\n\nNow explain to me in depth the science of "), "{first}");
        assert_eq!(shared(&first, &text(&[1, 2])), 200);
        assert!((100..106).contains(&shared(&first, &text(&[1, 3]))));
        assert!(shared(&first, &prompt(&mut other_run, sizing, 300, &[1, 2], None)) < 6);
    }
}
