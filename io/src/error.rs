//! What keeps us from a file or a server.

/// Each message names the cause and the fix, and holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A file, a secret or a setting on our side is wrong.
    #[error("{0}")]
    Settings(String),
    /// The server does not answer.
    #[error("cannot reach {url}: {cause}; check that the server is up and that the URL is right")]
    Unreachable { url: String, cause: String },
    /// Our own machine has no socket to spare, which says nothing of the server.
    #[error(
        "this process has run out of sockets, ports or memory; raise its limits, or lower `max_in_flight`"
    )]
    Exhausted,
    /// The server answers, but will not serve what the config asks of it.
    #[error("{0}")]
    Refused(String),
}
