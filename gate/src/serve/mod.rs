//! A server that `--serve` starts, and that cannot outlive us.

mod secrets;

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    net::TcpListener,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use infercanary_model::{config::Address, text};

pub use self::secrets::Secrets;

const PROFILE_VARIABLE: &str = "SERVING_PROFILE";
const LOG_TAIL_BYTES: u64 = 16 << 10;
const LOG_TAIL_LINES: usize = 40;

/// Waits for its standard input to close, which happens however we end, even by SIGKILL.
/// Then it gives the stop command, `$2`, five minutes, and ends the server's process group, `$1`.
const WATCHDOG: &str = r#"
await() {
  tries=0
  while kill -s 0 -- "$1" 2>/dev/null && [ $((tries += 1)) -le "$2" ]; do sleep 0.1; done
  kill -s KILL -- "$1" 2>/dev/null
}
read -r _
[ -z "$2" ] || { sh -c "$2" </dev/null & await $! 3000; }
kill -s TERM -- "-$1" 2>/dev/null && await "-$1" 200
"#;

/// How to start and stop one profile's server.
pub struct Recipe {
    /// The shell command that starts it, with `{profile}` and `{port}`.
    pub serve: String,
    /// The one that stops it.
    pub stop: Option<String>,
    /// Where it answers, with `{port}`.
    pub url: String,
    /// An absolute path.
    pub profile: PathBuf,
    /// How long it may take to be ready.
    pub start_timeout: Duration,
    /// What the commands must not see.
    pub secrets: Secrets,
}

/// `--url` with its port filled in.
pub fn address(url: &str, port: u16) -> Result<Address> {
    url.replace("{port}", &port.to_string()).parse().map_err(|cause| anyhow!("--url: {cause}"))
}

impl Recipe {
    /// A port that is free now, and where the server will answer.
    pub fn free_address(&self) -> Result<(u16, Address)> {
        let port = TcpListener::bind("127.0.0.1:0")
            .and_then(|listener| listener.local_addr())
            .context("no port is free")?
            .port();
        Ok((port, address(&self.url, port)?))
    }

    /// Runs the command, and does not wait for the server.
    pub fn start(&self, port: u16) -> Result<Server> {
        let log = tempfile::tempfile().context("cannot make a file for the server's log")?;
        let mut serve = self.shell(&self.fill(&self.serve, port));
        let mut server =
            (serve.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?).spawn())
                .context("cannot run sh")?;
        let mut watch = self.shell(WATCHDOG);
        watch.args([
            "watchdog",
            &server.id().to_string(),
            &self.fill(self.stop.as_deref().unwrap_or_default(), port),
        ]);
        let watchdog =
            watch.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().inspect_err(|_| drop(server.kill()));
        Ok(Server {
            server,
            watchdog: watchdog.context("cannot run sh")?,
            log,
            secrets: self.secrets.clone(),
            may_return: self.stop.is_some(),
        })
    }

    /// A pull request names its profile, so a path that the shell would interpret goes in a variable.
    fn fill(&self, command: &str, port: u16) -> String {
        let is_plain = |path: &&str| path.chars().all(|c| c.is_ascii_alphanumeric() || "/._-+".contains(c));
        let profile =
            self.profile.to_str().filter(is_plain).map_or(format!("\"${PROFILE_VARIABLE}\""), String::from);
        command.replace("{port}", &port.to_string()).replace("{profile}", &profile)
    }

    fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        // A group of its own keeps Ctrl-C from it, and lets us end all that it starts.
        command.args(["-c", script]).env(PROFILE_VARIABLE, &self.profile).process_group(0);
        self.secrets.keep_from(&mut command);
        command
    }
}

/// Stopped when it is dropped.
pub struct Server {
    server: Child,
    watchdog: Child,
    log: File,
    secrets: Secrets,
    /// The serve command may leave the server to something else, such as Docker.
    may_return: bool,
}

impl Server {
    /// Fails once the command has ended without leaving a server.
    pub fn check_alive(&mut self) -> Result<(), String> {
        match self.server.try_wait() {
            Ok(Some(status)) if !(status.success() && self.may_return) => {
                Err(format!("The command ended ({status})."))
            }
            _ => Ok(()),
        }
    }

    /// The end of its output, without secrets.
    pub fn log_tail(&mut self) -> String {
        let mut bytes = Vec::new();
        let start = self.log.metadata().map_or(0, |metadata| metadata.len().saturating_sub(LOG_TAIL_BYTES));
        // What could not be read is just not shown.
        let _ = self
            .log
            .seek(SeekFrom::Start(start))
            .and_then(|_| (&self.log).take(LOG_TAIL_BYTES).read_to_end(&mut bytes));
        let log = self.secrets.remove_from(&String::from_utf8_lossy(&bytes));
        let lines: Vec<_> = log.lines().map(|line| text::one_line(line, 400)).collect();
        lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].join("\n")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.watchdog.stdin.take());
        while matches!(self.watchdog.try_wait(), Ok(None)) {
            // Until it is reaped, its group counts as alive.
            let _ = self.server.try_wait();
            thread::sleep(Duration::from_millis(10));
        }
        let _ = self.server.try_wait();
    }
}
