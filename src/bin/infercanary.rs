//! Measures an LLM server, and judges a change to it.

fn main() -> std::process::ExitCode {
    infercanary::commands::main()
}
