//! A verdict on a forge: a commit status, and one pull-request comment that is edited in place.
//!
//! [`StatusCheck`] decides what to write, and knows a forge only as a [`Forge`]. To add a forge,
//! implement that trait in one file beside `github.rs`.

mod acceptance;
mod comment;
mod github;
mod names;
mod post;
mod seam;
mod status_check;

pub use self::{
    acceptance::{Acceptance, NotAccepted},
    comment::Commented,
    github::GitHub,
    names::{Commit, Key, Repository},
    post::Post,
    seam::{Comment, Forge, NewStatus, PullRequest, Status, StatusState, User},
    status_check::{Published, StatusCheck, Subject},
};
