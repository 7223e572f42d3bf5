//! The same load from each client, and what it cost and reported.

use std::{collections::HashMap, env, process::Command, time::Duration};

use infercanary_model::{Metric, Summary, run};
use serde_json::Value;

use crate::{
    server::{Server, Timing},
    support::{
        process::Process,
        programs::{Desk, INFERCANARY},
    },
    usage,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Client {
    Ours,
    VllmRs,
    AiPerf,
}

#[derive(Clone, Copy)]
pub struct Load {
    pub rate: u32,
    pub requests: u32,
    pub prompt_tokens: u32,
    pub cap: Option<u32>,
    pub timing: Timing,
    pub one_core: bool,
}

pub struct Measured {
    pub cpu_seconds: f64,
    pub tokens: u64,
    pub peak_megabytes: f64,
    pub peak_streams: usize,
    /// TTFT p50 and p99 in seconds, as the client reported them and by the server's log.
    pub reported: [f64; 2],
    pub logged: [f64; 2],
    /// Our own run.
    pub summary: Option<Summary>,
}

impl Client {
    /// Its program, if it is at hand.
    pub fn program(self) -> Option<String> {
        match self {
            Self::Ours => Some(INFERCANARY.into()),
            Self::VllmRs => env::var("VLLM_RS").ok(),
            Self::AiPerf => env::var("AIPERF").ok(),
        }
    }

    fn arguments(
        self,
        Load { rate, requests, prompt_tokens, cap, .. }: Load,
        url: &str,
        desk: &Desk,
    ) -> String {
        let tokenizer =
            || env::var("TOKENIZER").expect("the peers need TOKENIZER, a folder with a tokenizer.json");
        let capped = |flag| cap.map(|cap| format!("{flag} {cap}")).unwrap_or_default();
        match self {
            Self::Ours => {
                let stage = format!("{{duration: {}ms, rate: {rate}}}", requests * 1000 / rate);
                let shape = format!("{{name: s, prompt_tokens: {prompt_tokens}, output_tokens: 128}}");
                let cap = cap.unwrap_or(20_000);
                desk.write("c.yaml", &format!("patterns: [{{name: p, arrivals: uniform, stages: [{stage}], shapes: [{shape}], max_in_flight: {cap}}}]"));
                format!("run --target {url} --config c.yaml --out runs.jsonl")
            }
            Self::VllmRs => format!(
                "bench serve --backend openai-chat --base-url {url} --endpoint /v1/chat/completions --model {} \
                 --served-model-name m --dataset-name random --random-input-len {prompt_tokens} --random-output-len 128 \
                 --num-prompts {requests} --request-rate {rate} --burstiness 1000000 --disable-tqdm {}",
                tokenizer(),
                capped("--max-concurrency")
            ),
            Self::AiPerf => format!(
                "profile --url {url} --model m --tokenizer {} --endpoint-type chat --streaming --isl {prompt_tokens} \
                 --osl 128 --request-rate {rate} --arrival-pattern constant --request-count {requests} \
                 --use-server-token-count --no-gpu-telemetry --no-server-metrics --ui none --artifact-dir out {}",
                tokenizer(),
                capped("--concurrency")
            ),
        }
    }

    fn reported(self, desk: &Desk, log: &str) -> Option<([f64; 2], Option<Summary>)> {
        let millis = match self {
            Self::Ours => {
                let run: Summary = run::from_lines(&desk.read("runs.jsonl")).ok()?.runs.pop()?;
                return Some((
                    [run.shapes["s"][Metric::Ttft].p50?, run.shapes["s"][Metric::Ttft].p99?],
                    Some(run),
                ));
            }
            Self::VllmRs => ["Median", "P99"].map(|name| {
                log.split_once(&format!("{name} TTFT (ms):"))?.1.split_whitespace().next()?.parse().ok()
            }),
            Self::AiPerf => {
                let results: Value =
                    serde_json::from_str(&desk.read("out/profile_export_aiperf.json")).ok()?;
                ["p50", "p99"].map(|name| results["time_to_first_token"][name].as_f64())
            }
        };
        Some(([millis[0]? / 1e3, millis[1]? / 1e3], None))
    }

    pub async fn measure(self, load: Load) -> Measured {
        let (server, desk) = (Server::start(load.timing), Desk::new(""));
        let (program, arguments) = (self.program().unwrap(), self.arguments(load, &server.url, &desk));
        let mut command: Command = match load.one_core {
            true => desk.command("taskset", &format!("-c 1 {program} {arguments}")),
            false => desk.command(program, &arguments),
        };
        let children_cpu = || usage::cpu_seconds(std::process::id()).1;
        let (before, mut peaks) = (children_cpu(), HashMap::new());
        let mut process = Process::start(command.env("HOME", desk.path("")));
        while process.child.try_wait().unwrap().is_none() {
            for member in usage::family(process.child.id()) {
                let peak: &mut f64 = peaks.entry(member).or_default();
                *peak = peak.max(crate::support::process::megabytes(member, "VmHWM"));
            }
            tokio::time::sleep(Duration::from_millis(97)).await;
        }
        let (reported, summary) = self.reported(&desk, &process.log()).expect("the client reported no TTFT");
        let mut log = server.log.lock().unwrap();
        log.ttft.sort_by(f64::total_cmp);
        Measured {
            cpu_seconds: children_cpu() - before,
            tokens: log.tokens,
            peak_megabytes: peaks.values().sum(),
            peak_streams: log.peak_streams,
            reported,
            logged: [50, 99].map(|percent| log.ttft[(log.ttft.len() * percent).div_ceil(100) - 1]),
            summary,
        }
    }
}
