//! What goes wrong around the real programs.

#[cfg(target_os = "linux")]
mod clock;
#[cfg(target_os = "linux")]
mod host;
mod limits;
mod pages;
mod stops;
mod targets;
