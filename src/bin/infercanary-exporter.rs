//! Sends canary traffic all day, and exposes what it sees to Prometheus.

fn main() -> std::process::ExitCode {
    infercanary::exporter::main()
}
