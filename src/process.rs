//! What both programs do around their work: logs, the runtime, output and the exit code.

use std::{
    fmt::Display,
    io::{self, Write},
    process::ExitCode,
};

use anyhow::{Context, Result};
pub use infercanary_io::say;
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

/// The exit code of a command that could not do its job.
const FAILED: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    /// For a person at a terminal
    #[value(skip)]
    Plain,
    /// With the time
    #[value(alias = "logfmt")]
    Text,
    /// One object a line
    Json,
}

/// Sends our logs to standard error. The libraries' stay out, as they may hold URLs with keys.
pub fn log(level: Level, format: LogFormat) {
    let layer = fmt::layer().with_writer(io::stderr).with_target(false);
    let layer = match format {
        LogFormat::Plain => layer.without_time().with_writer(|| Said).boxed(),
        LogFormat::Text => layer.boxed(),
        LogFormat::Json => layer.json().boxed(),
    };
    tracing_subscriber::registry().with(layer).with(Targets::new().with_target("infercanary", level)).init();
}

/// Runs a program's work on one thread, which reads streams for less CPU than several do.
pub fn run(work: impl Future<Output = Result<ExitCode>>) -> ExitCode {
    infercanary_io::raise_open_file_limit();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.context("cannot start").and_then(|runtime| {
        let result = runtime.block_on(work);
        // A name lookup or a driver call may hang for ever.
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| {
        say(format_args!("error: {error:#}"));
        ExitCode::from(FAILED)
    })
}

/// Standard error, through [`say`].
struct Said;

impl Write for Said {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        say(String::from_utf8_lossy(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Prints a result. A reader that has seen enough, such as `head`, is no error.
pub fn print(text: impl Display) -> Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot write the output")
        }
        _ => Ok(()),
    }
}
