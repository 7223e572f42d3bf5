//! What keeps a simulator from starting.

use std::{io, net::SocketAddr, path::PathBuf};

/// Why a simulator could not be set up. Each message is complete in itself.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A setting is malformed, misspelt or out of range.
    #[error("{0}")]
    Setting(String),
    /// The profile file is unreadable or wrong.
    #[error("profile {}: {problem}", path.display())]
    File { path: PathBuf, problem: String },
    /// The address is taken, or is not this machine's.
    #[error("cannot listen on {0}: {1}; choose another address with --listen")]
    Listen(SocketAddr, io::Error),
    /// The operating system refused a thread or an event queue.
    #[error("cannot start the simulator: {0}")]
    Start(io::Error),
}
