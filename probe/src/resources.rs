//! The client's own supply of sockets.

use std::{fs::File, io};

use rustix::{
    io::Errno,
    process::{Resource, Rlimit, getrlimit, setrlimit},
};

use crate::{Error, http};

/// Lets this process hold as many connections as the system allows it.
pub fn raise_open_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    // Where this fails, running out of sockets marks the run invalid.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum.or(Some(10_240)), ..limit });
}

/// Whether a request failed for want of our own sockets, ports or memory.
pub(crate) fn ran_out(error: &reqwest::Error) -> bool {
    // For `localhost`, no local port can also mean a machine without IPv6.
    let has_ports = error.url().is_some_and(|url| url.host_str() == Some("localhost"));
    let mut causes = http::causes(error).filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| is_want(cause) || (!has_ports && Errno::from_io_error(cause) == Some(Errno::ADDRNOTAVAIL)))
        || error.is_builder()
        // A name lookup that finds no descriptor gives some other cause.
        || (error.is_connect() && has_no_descriptor())
}

/// The error for a key or a certificate that could not be read.
pub(crate) fn unreadable(cause: String) -> Error {
    if has_no_descriptor() { Error::Exhausted } else { Error::Settings(cause) }
}

fn has_no_descriptor() -> bool {
    File::open("/dev/null").is_err_and(|error| is_want(&error))
}

fn is_want(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::NOBUFS))
}
