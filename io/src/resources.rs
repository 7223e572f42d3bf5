//! The client's own supply of sockets.

use std::{fs::File, io};

use rustix::{
    io::Errno,
    process::{Resource, Rlimit, getrlimit, setrlimit},
};

use crate::Error;

/// Lets this process hold as many connections as the system allows it.
pub fn raise_open_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    // Where this fails, running out of sockets marks the run invalid.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum.or(Some(10_240)), ..limit });
}

/// The error for a key or a certificate that could not be read.
pub(crate) fn unreadable(cause: String) -> Error {
    if has_no_descriptor() { Error::Exhausted } else { Error::Settings(cause) }
}

pub(crate) fn has_no_descriptor() -> bool {
    File::open("/dev/null").is_err_and(|error| is_want(&error))
}

pub(crate) fn is_want(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::NOBUFS))
}
