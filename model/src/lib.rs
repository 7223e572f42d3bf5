//! Patterns, runs, summaries and configuration of infercanary.
//!
//! Nothing here reads a clock, a socket or a file, so the same code serves real traffic and
//! virtual time.

mod agenda;
pub mod answers;
mod api;
pub mod builtin;
mod calibration;
mod cell;
pub mod config;
mod driver;
mod duration;
mod figure;
pub mod gpu;
mod histogram;
pub mod lease;
mod length;
pub mod limits;
mod message;
mod outcome;
mod pattern;
mod planned;
mod prompts;
mod recorder;
mod reply;
pub mod run;
pub mod schedule;
pub mod series;
mod server;
mod server_info;
mod shape;
mod starts;
pub mod statistics;
mod summary;
pub mod text;
pub mod timeline;
pub mod tokens;
pub mod trace;
mod validity;

pub use self::{
    agenda::*, api::*, calibration::*, cell::*, driver::*, figure::*, histogram::*, length::*, message::*,
    outcome::*, pattern::*, planned::*, prompts::*, reply::*, server::*, server_info::*, shape::*,
    summary::*,
};

/// Declares an enum whose variants have one fixed name, in files and in labels alike.
macro_rules! named_enum {
    ($(#[$meta:meta])* $type:ident { $($(#[$($attribute:tt)+])* $variant:ident = $name:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[derive(strum::Display, strum::EnumString, strum::EnumMessage, strum::IntoStaticStr)]
        #[strum(parse_err_ty = String, parse_err_fn = Self::unknown)]
        pub enum $type {
            $($(#[$($attribute)+])* #[serde(rename = $name)] #[strum(serialize = $name)] $variant,)+
        }

        impl $type {
            /// Every variant, in order.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The name in files and labels.
            pub fn name(self) -> &'static str { self.into() }

            /// Its doc comment, as the help text of a series.
            pub fn help(self) -> &'static str { strum::EnumMessage::get_documentation(&self).unwrap_or_default() }

            fn unknown(text: &str) -> String { format!("`{text}` is not one of {}", [$($name),+].join(", ")) }
        }
    };
}
pub(crate) use named_enum;
