//! Names that go into URLs and markers, checked so that they stay names there.

use std::{fmt, str::FromStr};

pub(super) fn is_name(text: &str) -> bool {
    (1..=100).contains(&text.len())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        && text.chars().any(|c| c != '.')
}

macro_rules! checked_text {
    ($(#[$doc:meta])* $type:ident, $is_valid:expr, $expected:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct $type(String);

        impl $type {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $type {
            type Err = &'static str;

            fn from_str(text: &str) -> Result<Self, &'static str> {
                $is_valid(text).then(|| Self(text.into())).ok_or($expected)
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

checked_text!(
    /// `OWNER/NAME`.
    Repository,
    |text: &str| text.split_once('/').is_some_and(|(owner, name)| is_name(owner) && is_name(name)),
    "a repository is written OWNER/NAME"
);
checked_text!(
    Commit,
    |text: &str| (4..=64).contains(&text.len()) && text.chars().all(|c| c.is_ascii_hexdigit()),
    "a commit is given by its hash, in hexadecimal digits"
);
checked_text!(
    /// Tells apart several gates on one pull request.
    Key,
    |text: &str| is_name(text) && !text.contains("--"),
    "a key has up to 100 letters, digits, dots, underscores and single hyphens"
);

impl Commit {
    /// Enough digits that nobody can make another commit which begins with them.
    const SHORT: usize = 12;

    pub(super) fn short(&self) -> &str {
        self.0.get(..Self::SHORT).unwrap_or(&self.0)
    }

    /// Whether `hash` names this commit. Either may be abbreviated.
    pub(super) fn is(&self, hash: &str) -> bool {
        !hash.is_empty()
            && self.0.bytes().zip(hash.bytes()).all(|(one, other)| one.eq_ignore_ascii_case(&other))
    }
}
