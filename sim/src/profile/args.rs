//! The command line: a profile file, and flags that override it.

use std::{fs, net::SocketAddr, path::PathBuf};

use clap::{Arg, ArgAction, ArgMatches, Args, Command, CommandFactory, FromArgMatches, parser::ValueSource};

use super::{
    Profile,
    yaml::{self, CACHING, NO_CACHING},
};
use crate::Error;

/// The command line of `infercanary sim`.
#[derive(Clone, Debug, Args)]
#[command(about = None, long_about = None)]
pub struct SimArgs {
    /// Where to listen; port 0 takes a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8000")]
    pub listen: SocketAddr,
    /// A vLLM YAML profile, whose keys are the flags below; flags override it
    #[arg(long, value_name = "FILE")]
    pub profile: Option<PathBuf>,
    #[command(flatten)]
    flags: TypedFlags,
}

impl SimArgs {
    /// The defaults, overridden by the file and then by the flags.
    pub fn load(&self) -> Result<Profile, Error> {
        let mut flags = Vec::new();
        if let Some(path) = &self.profile {
            let in_file = |error: &dyn std::error::Error| Error::File {
                path: path.clone(),
                problem: error.to_string(),
            };
            let text = fs::read_to_string(path).map_err(|error| in_file(&error))?;
            flags = yaml::to_flags(&text).map_err(|error| in_file(&error))?;
            Profile::from_flags(&flags).map_err(|error| in_file(&error))?;
        }
        flags.extend_from_slice(&self.flags.0);
        let profile = Profile::from_flags(&flags)?;
        profile.validate()?;
        Ok(profile)
    }
}

/// Only the flags that the user typed: a flag's default must not override the file.
#[derive(Clone, Debug)]
struct TypedFlags(Vec<String>);

impl Args for TypedFlags {
    fn augment_args(command: Command) -> Command {
        Profile::augment_args(command).arg(
            Arg::new(NO_CACHING)
                .long(NO_CACHING)
                .help("Switch prefix caching off")
                .action(ArgAction::SetTrue)
                .overrides_with("enable_prefix_caching"),
        )
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for TypedFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let typed = |argument: &Arg| {
            let id = argument.get_id().as_str();
            let value = matches.get_raw(id)?.next_back()?.to_string_lossy();
            let name = argument.get_long()?;
            (matches.value_source(id) == Some(ValueSource::CommandLine)).then(|| format!("--{name}={value}"))
        };
        let mut flags: Vec<_> = Profile::command().get_arguments().filter_map(typed).collect();
        if matches.get_flag(NO_CACHING) {
            flags.push(format!("--{CACHING}=false"));
        }
        Ok(Self(flags))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.extend(Self::from_arg_matches(matches)?.0);
        Ok(())
    }
}
