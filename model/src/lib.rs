//! Patterns, runs, summaries and configuration of infercanary.
//!
//! Nothing here reads a clock, a socket or a file, so the same code serves real traffic and
//! virtual time.

pub mod budget;
pub mod builtin;
pub mod cell;
pub mod config;
mod duration;
pub mod figure;
pub mod gpu;
pub mod histogram;
pub mod holdback;
pub mod lease;
pub mod length;
pub mod limits;
pub mod outcome;
pub mod pattern;
pub mod prompts;
pub mod recorder;
pub mod reply;
pub mod run;
pub mod schedule;
pub mod series;
pub mod server;
mod statistics;
pub mod summary;
pub mod text;
pub mod timeline;
pub mod trace;

/// Declares an enum whose variants have fixed names in files and labels.
macro_rules! named_enum {
    ($(#[$meta:meta])* $type:ident { $(#[doc = $doc:literal] $(#[$default:ident])? $variant:ident = $name:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        pub enum $type {
            $(#[doc = $doc] $(#[$default])? #[serde(rename = $name)] $variant,)+
        }

        impl $type {
            /// Every variant, in order.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The name in files and labels.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)+ }
            }

            /// One sentence for people.
            pub const fn help(self) -> &'static str {
                match self { $(Self::$variant => $doc.trim_ascii(),)+ }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        impl std::str::FromStr for $type {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match text {
                    $($name => Ok(Self::$variant),)+
                    _ => Err(format!("`{text}` is not one of {}", [$($name),+].join(", "))),
                }
            }
        }
    };
}
pub(crate) use named_enum;
