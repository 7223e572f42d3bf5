//! What goes over the wire: a user's requests, conversations, each API, and the client's own additions.

mod additions;
mod apis;
mod conversations;
mod own_requests;
mod speculation;
