//! Our two programs, as users run them.

use std::{
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::Command,
};

use infercanary_model::{Summary, run};
use infercanary_sim::{Profile, Server};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::{
    process::{Process, megabytes, wait_until},
    serve::client,
};

pub const INFERCANARY: &str = env!("CARGO_BIN_EXE_infercanary");
pub const EXPORTER: &str = env!("CARGO_BIN_EXE_infercanary-exporter");

/// Settings that keep a busy test machine from making runs invalid, and let runs follow each other quickly,
/// with no check of answers or heartbeat between them.
pub const PATIENT: &str = "max_lag: 60s\nscrape_interval: 100ms\nanswers: false\nheartbeat: 0s\n";

/// A simulator in the test's own process.
pub fn simulator(profile: &str) -> Server {
    Server::start(Profile::from_yaml(profile).unwrap(), ([127, 0, 0, 1], 0).into()).unwrap()
}

/// A pattern `p` of one shape `s` that offers `requests` evenly over `millis`.
pub fn pattern(requests: u32, millis: u32, more: &str) -> String {
    let rate = f64::from(requests) * 1e3 / f64::from(millis);
    format!(
        "patterns: [{{name: p, arrivals: uniform, stages: [{{duration: {millis}ms, rate: {rate}}}], \
         shapes: [{{name: s, prompt_tokens: 40, output_tokens: 4}}], {more}}}]\n"
    )
}

pub fn signal(process: &Process, signal: Signal) {
    kill_process(Pid::from_child(&process.child), signal).unwrap();
}

/// Waits for a process to end, and gives its exit code.
pub async fn exit_code(process: &mut Process) -> Option<i32> {
    wait_until("it ends", async || process.child.try_wait().unwrap().ok_or("running".into())).await.code()
}

/// A folder that commands run in.
pub struct Desk(TempDir);

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Desk {
    /// With `config` in `c.yaml`.
    pub fn new(config: &str) -> Self {
        let desk = Self(TempDir::new().unwrap());
        desk.write("c.yaml", config);
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// A program with arguments split at spaces. It sees nothing of a CI job that runs the tests.
    pub fn command(&self, program: impl AsRef<Path>, arguments: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.0).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.env("XDG_STATE_HOME", self.path("state")).args(arguments.split_whitespace());
        command
    }

    /// A new `ca.pem`, and signed by it `server.pem` and `client.pem`, each with its `.key`.
    pub fn make_certificates(&self) {
        let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
        let leaf =
            "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
        for (name, more) in [("ca", ""), ("server", leaf), ("client", leaf)] {
            let made = self
                .command(
                    "openssl",
                    &format!("{new} -subj /CN={name} -keyout {name}.key -out {name}.pem {more}"),
                )
                .output();
            assert!(
                made.as_ref().is_ok_and(|made| made.status.success()),
                "OpenSSL 3 must be on PATH: {made:?}"
            );
        }
    }

    pub async fn infercanary(&self, arguments: &str) -> Ran {
        Ran::of(self.command(INFERCANARY, arguments)).await
    }
}

impl Ran {
    pub async fn of(command: Command) -> Self {
        let output = tokio::process::Command::from(command)
            .stdin(std::process::Stdio::null())
            .kill_on_drop(true)
            .output()
            .await
            .unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    pub fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        self
    }

    /// It could not do its job, and said so once.
    #[track_caller]
    pub fn refused(self, said: &str) {
        let ran = self.expect(2);
        assert!(
            ran.stderr.contains(said) && ran.stderr.matches("error: ").count() == 1,
            "{said:?} is not in {:?}",
            ran.stderr
        );
        assert_eq!(ran.stdout, "");
    }

    /// The runs that `run --format json` printed.
    #[track_caller]
    pub fn runs(self) -> Vec<Summary> {
        run::from_lines(&self.expect(0).stdout).unwrap().runs
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{}\n{}", self.stdout, self.stderr))
    }
}

/// Runs `config` once with `run`, and gives its first run.
pub async fn run_once(url: &str, config: &str) -> Summary {
    let desk = Desk::new(&format!("{PATIENT}{config}"));
    desk.infercanary(&format!("run --target {url} --config c.yaml --format json")).await.runs().remove(0)
}

/// The address that a program logs once it listens.
pub async fn listening(process: &mut Process) -> SocketAddr {
    wait_until("it listens", async || {
        let log = process.log();
        assert_eq!(process.child.try_wait().unwrap(), None, "{log}");
        let line =
            log.split_once("listening on ").and_then(|(_, url)| url.split_once("://")?.1.split_once('\n'));
        line.map(|(line, _)| line.split(' ').next().unwrap().parse().unwrap()).ok_or(log.clone())
    })
    .await
}

pub struct Exporter {
    pub address: SocketAddr,
    pub process: Process,
    pub desk: Desk,
}

impl Exporter {
    pub async fn start(config: &str) -> Self {
        Self::start_with(Desk::new(config), |command| command.arg("--config.file=c.yaml")).await
    }

    pub async fn start_with(desk: Desk, more: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let mut process =
            Process::start(more(&mut desk.command(EXPORTER, "--web.listen-address 127.0.0.1:0")));
        Self { address: listening(&mut process).await, process, desk }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub async fn get(&self, path: &str) -> String {
        get(&self.url(path)).await
    }

    /// The sum of the series of this name whose labels hold each of `labels`.
    pub async fn sum(&self, name: &str, labels: &[&str]) -> Option<f64> {
        sum(&self.get("/metrics").await, &format!("infercanary_{name}"), labels)
    }

    /// Waits until that sum is as wanted, and gives it.
    pub async fn until(&self, name: &str, labels: &[&str], wanted: impl Fn(f64) -> bool) -> f64 {
        let check = async || {
            let found = self.sum(name, labels).await;
            found.filter(|found| wanted(*found)).ok_or(format!("it is {found:?}"))
        };
        wait_until(&format!("{name} {labels:?} is as wanted"), check).await
    }

    /// Fails if it has ever held more memory than this.
    #[track_caller]
    pub fn stayed_under(&self, most_megabytes: f64) {
        let peak = megabytes(self.process.child.id(), "VmHWM");
        println!("peak memory: {peak:.0} MB");
        assert!(peak < most_megabytes && (peak > 0.0) == cfg!(target_os = "linux"), "{peak} MB");
    }

    /// Its own latest summaries, once there are `count`.
    pub async fn runs(&self, count: usize) -> Vec<Summary> {
        wait_until("runs have ended", async || {
            let runs: Vec<Summary> = run::from_lines(&self.get("/api/v1/runs").await).unwrap().runs;
            if runs.len() == count { Ok(runs) } else { Err(format!("{} have", runs.len())) }
        })
        .await
    }
}

pub async fn get(url: &str) -> String {
    client().get(url).send().await.unwrap().error_for_status().unwrap().text().await.unwrap()
}

/// The sum of a page's series of this name whose labels hold each of `labels`.
pub fn sum(page: &str, name: &str, labels: &[&str]) -> Option<f64> {
    let lines =
        page.lines().filter_map(|line| line.strip_prefix(name)).filter(|rest| rest.starts_with(['{', ' ']));
    let matching = lines.filter(|rest| labels.iter().all(|label| rest.contains(label)));
    matching
        .map(|rest| rest.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .reduce(|sum, value| sum + value)
}
