//! `infercanary accept`: lets an intended trade-off through without measuring again.

use std::process::ExitCode;

use anyhow::{Result, bail};
use infercanary_gate::forge::{NotAccepted, Subject};
use infercanary_model::text::for_a_log;

use crate::{
    destination::{Destination, GitHubArgs},
    process,
};

/// The flags of `accept`.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    github: GitHubArgs,
}

/// Exits 0 if the verdict is accepted, and 1 if something is still missing.
pub async fn run(args: Args) -> Result<ExitCode> {
    let Destination { check: Some(check), commit, subject: Subject::PullRequest(pull) } =
        args.github.resolve()?
    else {
        bail!(
            "accept needs a pull request: give --github on a pull request's event, or --github-repo and --pr"
        );
    };
    match check.accept(pull, commit.as_ref()).await {
        Ok(acceptance) => {
            process::print(for_a_log(&acceptance.headline()).trim_end())?;
            Ok(ExitCode::SUCCESS)
        }
        Err(NotAccepted::Forge(error)) => Err(error.into()),
        Err(lacking) => {
            process::say(format_args!("Not accepted: {lacking}."));
            Ok(ExitCode::FAILURE)
        }
    }
}
