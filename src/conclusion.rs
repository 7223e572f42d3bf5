//! What `gate`, `compare` and `demo` do with a verdict.

use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use infercanary_io::files;
use infercanary_judge::Verdict;
use infercanary_model::{Summary, run::Run};
use infercanary_report::{html, verdict as render};

use crate::{
    process,
    publish::{PublishArgs, Publisher},
};

/// What goes to standard output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Tables for a terminal
    #[default]
    Text,
    /// JSON alone
    Json,
}

/// A verdict and the runs behind it.
pub struct Judged {
    pub verdict: Verdict,
    /// Runs of both sides with their detail, for a report.
    pub runs: Vec<Run>,
}

/// The flags that `gate` and `compare` share.
#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// A run file of unchanged code, from which the noise is learnt; may be repeated
    #[arg(long, value_name = "RUNS", num_args = 1..)]
    history: Vec<PathBuf>,
    /// What to print
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Also write an HTML report
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    publish: PublishArgs,
}

impl Args {
    pub fn history(&self) -> Result<Vec<Summary>> {
        Ok(self.history.iter().map(|path| files::runs(path)).collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// Whether the runs' detail is needed.
    pub fn has_report(&self) -> bool {
        self.report.is_some()
    }

    /// Judges, prints and publishes. A failure to judge is published too, so that no earlier pass stands.
    pub async fn conclude(&self, judge: impl AsyncFnOnce(&Publisher) -> Result<Judged>) -> Result<ExitCode> {
        let publisher = self.publish.prepare()?;
        // Found after measuring, this slip would cost the report of an hour on a GPU.
        if let Some(folder) = self.report.as_deref().and_then(Path::parent) {
            ensure!(
                Path::new(".").join(folder).is_dir(),
                "--report: there is no folder {}",
                folder.display()
            );
        }
        let judged = match judge(&publisher).await {
            Ok(judged) => judged,
            Err(error) => {
                let (headline, markdown) = render::failure(&format!("{error:#}"));
                publisher.publish(None, &headline, &markdown).await;
                return Err(error);
            }
        };
        let verdict = &judged.verdict;
        let shown = process::print(match self.format {
            Format::Text => render::text(verdict),
            Format::Json => render::json(verdict),
        });
        let reported =
            self.report.iter().try_for_each(|path| write_report(path, &judged.runs, Some(verdict)));
        let (headline, markdown) = (render::headline(verdict), render::markdown(verdict));
        let code = publisher.publish(Some(verdict.decision), &headline, &markdown).await;
        shown.and(reported).map(|()| code)
    }
}

/// Writes the HTML report of runs or of a comparison.
pub fn write_report(path: &Path, runs: &[Run], verdict: Option<&Verdict>) -> Result<()> {
    fs::write(path, html(runs, verdict)?).with_context(|| format!("cannot write {}", path.display()))?;
    process::say(format_args!("The report is in {}.", path.display()));
    Ok(())
}
