//! `infercanary report`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use infercanary_io::files;

use crate::conclusion;

#[derive(Debug, clap::Args)]
#[command(after_help = "For a report of a comparison, give --report to `gate` or `compare`.")]
pub struct Args {
    /// Run files
    #[arg(required = true)]
    runs: Vec<PathBuf>,
    /// The file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    let mut runs = Vec::new();
    for path in &args.runs {
        runs.extend(files::runs(path)?);
        ensure!(
            path.canonicalize().ok() != args.out.canonicalize().ok() || !args.out.exists(),
            "--out is one of the run files"
        );
    }
    ensure!(!runs.is_empty(), "the files hold no runs; `infercanary run --out` writes some");
    conclusion::write_report(&args.out, &runs, None)
}
