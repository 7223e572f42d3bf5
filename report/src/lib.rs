//! Verdicts and runs as terminal text, Markdown and HTML. All of the gate's sentences are here.

pub mod explanation;
pub mod findings;
mod html;
pub mod markdown;
pub mod matrix;
pub mod verdict;

pub use html::{Error, html};

/// Breaks a sentence into lines for a terminal, each after the first with `indent`.
pub fn wrap(sentence: &str, indent: &str) -> String {
    textwrap::fill(
        sentence,
        textwrap::Options::new(110)
            .subsequent_indent(indent)
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation),
    )
}
