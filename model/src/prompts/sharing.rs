//! How much of each request's start the file's other requests share.
//!
//! A prompt is cut into pieces in the order in which a model reads it. A piece is named by a hash of itself and
//! of all before it, as a prefix cache names its blocks.

use std::{
    collections::{HashMap, HashSet},
    hash::{DefaultHasher, Hasher},
};

use serde_json::value::RawValue;

use super::Fields;

pub(super) const BLOCK_TOKENS: u32 = 64;
const BYTES_PER_TOKEN: usize = 4;
const BLOCK_BYTES: usize = BLOCK_TOKENS as usize * BYTES_PER_TOKEN;
/// An image or a sound counts as no more bytes than this, however long its data is.
const MEDIA_BYTES: usize = 4096;
/// The keys of a request that a model reads, in order, and whether they hold words.
const READ: [(&str, bool); 9] = [
    ("model", false),
    ("system", true),
    ("instructions", true),
    ("tools", false),
    ("messages", true),
    ("input", true),
    ("prompt", true),
    ("query", true),
    ("documents", true),
];
const WORDS: [&str; 3] = ["content", "text", "output"];
const MEDIA: [&str; 5] = ["url", "image_url", "data", "file_data", "video_url"];
/// Messages hold parts, which may hold parts. Nothing deeper is looked into.
const DEEPEST: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Shared {
    /// Names each block of the shared start.
    pub blocks: Box<[u64]>,
    /// Where in the body a repeat may be marked, unless it holds no words.
    pub own_text_at: Option<usize>,
}

struct Piece {
    name: u64,
    /// The bytes that it counts for.
    size: usize,
    /// Where in the body it starts, if it is words.
    words_at: Option<usize>,
    /// It is the first piece of its value.
    opens: bool,
}

/// The pieces of all of a file's requests.
#[derive(Default)]
pub(super) struct Pieces {
    prompts: HashSet<u64>,
    /// Whether more than one prompt has the piece of this name.
    is_shared: HashMap<u64, bool>,
}

impl Pieces {
    /// Takes in a request, and gives its prompt's id and about how many tokens it has.
    pub(super) fn add(&mut self, body: &str, fields: &Fields<'_>) -> (u64, u32) {
        let pieces = cut(body, fields);
        let id = pieces.last().map_or(0, |piece| piece.name);
        if self.prompts.insert(id) {
            for piece in &pieces {
                self.is_shared.entry(piece.name).and_modify(|shared| *shared = true).or_insert(false);
            }
        }
        let bytes: usize = pieces.iter().map(|piece| piece.size).sum();
        (id, u32::try_from(bytes.div_ceil(BYTES_PER_TOKEN)).unwrap_or(u32::MAX).max(1))
    }

    /// What a request shares, once all are in. Where that is all of it, its last text counts as its own.
    pub(super) fn shared(&self, body: &str, fields: &Fields<'_>) -> Shared {
        let pieces = cut(body, fields);
        let is_own = |piece: &Piece| self.prompts.len() > 1 && !self.is_shared[&piece.name];
        let first_own = pieces.iter().position(|piece| is_own(piece) && piece.words_at.is_some());
        let marked = first_own.or(pieces.iter().rposition(|piece| piece.opens && piece.words_at.is_some()));
        let (mut blocks, mut bytes) = (Vec::new(), 0);
        for piece in pieces[..marked.unwrap_or(0)].iter().take_while(|piece| !is_own(piece)) {
            bytes += piece.size;
            blocks.extend((blocks.len()..bytes / BLOCK_BYTES).map(|block| piece.name ^ block as u64));
        }
        Shared { blocks: blocks.into(), own_text_at: marked.and_then(|index| pieces[index].words_at) }
    }
}

struct Cutter<'a> {
    body: &'a str,
    hasher: DefaultHasher,
    pieces: Vec<Piece>,
}

fn cut(body: &str, fields: &Fields<'_>) -> Vec<Piece> {
    let mut cutter = Cutter { body, hasher: DefaultHasher::new(), pieces: Vec::new() };
    for (key, holds_words) in READ {
        match fields.get(key) {
            Some(value) if holds_words => cutter.value(value, "text", 0),
            Some(value) => cutter.push(value.get(), value.get().len(), false, true),
            None => {}
        }
    }
    cutter.pieces
}

impl Cutter<'_> {
    fn value(&mut self, value: &RawValue, key: &str, depth: usize) {
        let json = value.get();
        match json.as_bytes()[0] {
            b'[' if depth < DEEPEST => {
                let items: Vec<&RawValue> = serde_json::from_str(json).unwrap_or_default();
                items.into_iter().for_each(|item| self.value(item, key, depth + 1));
            }
            b'{' if depth < DEEPEST => {
                let fields: Fields<'_> = serde_json::from_str(json).unwrap_or_default();
                fields.into_iter().for_each(|(key, value)| self.value(value, &key, depth + 1));
            }
            b'"' if WORDS.contains(&key) => self.words(&json[1..json.len() - 1]),
            _ if MEDIA.contains(&key) => self.push(json, json.len().min(MEDIA_BYTES), false, true),
            _ => self.push(json, json.len(), false, true),
        }
    }

    /// Cuts only after a space or a letter beyond ASCII, where no escape sequence can be open.
    fn words(&mut self, mut text: &str) {
        let mut opens = true;
        while !text.is_empty() {
            let from = (BLOCK_BYTES..text.len()).find(|at| text.is_char_boundary(*at)).unwrap_or(text.len());
            let ends = text[from..].char_indices().find(|(_, letter)| *letter == ' ' || !letter.is_ascii());
            let (piece, rest) =
                text.split_at(ends.map_or(text.len(), |(at, letter)| from + at + letter.len_utf8()));
            self.push(piece, piece.len(), true, opens);
            (text, opens) = (rest, false);
        }
    }

    fn push(&mut self, text: &str, size: usize, is_words: bool, opens: bool) {
        self.hasher.write(text.as_bytes());
        let words_at = is_words.then(|| text.as_ptr().addr() - self.body.as_ptr().addr());
        self.pieces.push(Piece { name: self.hasher.finish(), size, words_at, opens });
    }
}
