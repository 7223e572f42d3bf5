//! A real llama.cpp server.

use super::{
    process::{Process, free_address, installed, tool},
    programs::Desk,
};

pub struct Llama {
    pub url: String,
    pub process: Process,
}

impl Llama {
    /// Serves one of the installed models on one thread. Paths in `flags` count from the desk.
    pub async fn start(desk: &Desk, model: &str, flags: &str) -> Self {
        let address = free_address();
        let usual = format!("--host 127.0.0.1 --port {} -t 1 --offline --no-ui --model", address.port());
        let mut command = desk.command(tool("llama-server"), &usual);
        command.arg(installed(&format!("models/{model}.gguf"))).args(flags.split_whitespace());
        let (mut process, url) = (Process::start(&mut command), format!("http://{address}"));
        process.wait_for(&format!("{url}/health")).await;
        Self { url, process }
    }
}
