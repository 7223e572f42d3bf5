//! Child processes, ports and waiting.

use std::{
    fs,
    net::{SocketAddr, TcpListener},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use tempfile::NamedTempFile;

/// Only a failing test waits this long, so it can allow for a very busy machine.
const DEADLINE: Duration = Duration::from_secs(120);

/// A file that `tests/setup/install` puts under `.tools/`.
pub fn installed(path: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(".tools").join(path);
    assert!(path.exists(), "{} is missing: run tests/setup/install, or test with tests/run", path.display());
    path
}

/// A program in `.tools/bin`.
pub fn tool(name: &str) -> PathBuf {
    installed(&format!("bin/{name}"))
}

/// A loopback address that nothing listens on.
pub fn free_address() -> SocketAddr {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap()
}

/// Asks again and again until `check` is `Ok`. At the deadline the test fails with its last error.
pub async fn wait_until<T>(what: &str, mut check: impl AsyncFnMut() -> Result<T, String>) -> T {
    let start = Instant::now();
    loop {
        match check().await {
            Ok(value) => return value,
            Err(state) => assert!(start.elapsed() < DEADLINE, "gave up waiting until {what}: {state}"),
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// Waits until something has happened.
pub async fn wait_for(what: &str, has_happened: impl Fn() -> bool) {
    wait_until(what, async || has_happened().then_some(()).ok_or(String::new())).await;
}

/// A size in a process's status, such as its peak `VmHWM`, in MB. It is 0 without Linux's `/proc`.
pub fn megabytes(process: u32, key: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let kilobytes =
        status.split_once(&format!("{key}:")).and_then(|(_, rest)| rest.split_whitespace().next());
    kilobytes.map_or(0.0, |kilobytes| kilobytes.parse::<f64>().unwrap() * 1024.0 / 1e6)
}

/// A child that is killed when this is dropped. A failing test prints the end of its log.
pub struct Process {
    pub child: Child,
    name: String,
    log: NamedTempFile,
}

impl Process {
    /// Starts the command, with both of its outputs going to the log.
    pub fn start(command: &mut Command) -> Self {
        let (log, name) = (NamedTempFile::new().unwrap(), command.get_program().display().to_string());
        let output = || log.as_file().try_clone().unwrap();
        let child = command.stdin(Stdio::null()).stdout(output()).stderr(output()).spawn();
        Self { child: child.unwrap_or_else(|error| panic!("cannot start {name}: {error}")), name, log }
    }

    /// All that it has written.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into()
    }

    /// Waits until a GET of `url` succeeds. The test fails at once if the process exits.
    pub async fn wait_for(&mut self, url: &str) {
        let client = super::serve::client();
        wait_until(&format!("{url} answers"), async || {
            assert_eq!(self.child.try_wait().unwrap(), None, "{} exited", self.name);
            let reply = client.get(url).timeout(Duration::from_secs(5)).send().await;
            reply.and_then(reqwest::Response::error_for_status).map(drop).map_err(|error| error.to_string())
        })
        .await;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // It may have exited already.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- {}\n{}", self.name, lines[lines.len().saturating_sub(30)..].join("\n"));
        }
    }
}
