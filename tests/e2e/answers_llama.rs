//! The check of answers on a real model, with harmless and harmful profiles.

use std::process::Command;

use futures_util::{StreamExt, stream};
use serde_json::Value;

use crate::support::{
    llama::Llama,
    process::{installed, tool},
    programs::Desk,
};

/// A change of flags, and the kind of finding that it must bring, if it is harmful.
type Row = (&'static str, Option<&'static str>);

const DRIFT: Option<&str> = Some("drift");
const BROKEN: Option<&str> = Some("broken_answers");
const LOST: Option<&str> = Some("lost_ability");

/// The profiles that the thresholds were set on.
const KNOWN: [Row; 13] = [
    ("", None),
    ("--ubatch-size 8", None),
    ("--flash-attn off", None),
    ("--cache-type-k q8_0 --cache-type-v q8_0", None),
    ("--model Q4_K_M.gguf", DRIFT),
    ("--cache-type-k q4_0 --cache-type-v q4_0", DRIFT),
    ("--rope-freq-base 10000", DRIFT),
    ("--model Q2_K.gguf", DRIFT),
    ("--rope-scaling linear --rope-scale 4", DRIFT),
    ("--chat-template llama2 --no-jinja", BROKEN),
    ("--temp 1.5", DRIFT),
    ("--repeat-penalty 1.3", DRIFT),
    ("--parallel 8", LOST),
];

/// Profiles that were chosen after that.
const FRESH: [Row; 10] = [
    ("--no-mmap --no-repack", None),
    ("--batch-size 32", None),
    ("--no-cache-prompt", None),
    ("--parallel 1", None),
    ("--cache-type-k f32 --cache-type-v f32", None),
    ("--ignore-eos", BROKEN),
    ("--top-k 1", DRIFT),
    ("--rope-freq-scale 0.5", DRIFT),
    ("--chat-template phi3 --no-jinja", DRIFT),
    ("--override-kv llama.attention.layer_norm_rms_epsilon=float:0.01", DRIFT),
];

/// Starts llama.cpp with four slots and these flags, and stores its answers, alone and under load.
async fn ask(desk: &Desk, name: &str, flags: &str) {
    if let Some(weights) = flags.strip_prefix("--model ") {
        let quantize = tool("llama-server").canonicalize().unwrap().with_file_name("llama-quantize");
        let mut command = Command::new(quantize);
        command.arg("--allow-requantize").arg(installed("models/smol.gguf")).arg(desk.path(weights));
        assert!(command.arg(weights.trim_end_matches(".gguf")).output().unwrap().status.success());
    }
    let llama = Llama::start(desk, "smol", &format!("-c 8192 --parallel 4 {flags}")).await;
    let flags = format!("--target {} --only answers --size short --revision {name} --out {name}", llama.url);
    desk.infercanary(&format!("run {flags}")).await.expect(0);
}

/// Judges each row against the usual flags, and prints it as a row of the table in `docs/answers.md`.
async fn judge(rows: &[Row]) {
    let desk = Desk::new("");
    let profiles = rows.iter().map(|row| row.0).enumerate().map(|(index, flags)| (index.to_string(), flags));
    let asking = stream::iter([("main".into(), "")].into_iter().chain(profiles));
    asking.for_each_concurrent(2, async |(name, flags)| ask(&desk, &name, flags).await).await;
    let mut wrong = Vec::new();
    for (index, (flags, kind)) in rows.iter().enumerate() {
        let ran = desk
            .infercanary(&format!("gate --baseline main --candidate {index} --only answers --format json"))
            .await;
        let verdict = ran.json();
        let kinds: Vec<_> = verdict["findings"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|found| found["kind"].as_str())
            .collect();
        let (sound, drift) =
            (&verdict["answers"]["sound"][1]["events"], &verdict["answers"]["drift"]["found"]);
        let drift = drift.as_f64().map(|nats| format!("{nats:.3}")).unwrap_or_default();
        println!(
            "| `{flags}` | {sound} | {drift} | {} |",
            if kinds.is_empty() { "pass".into() } else { kinds.join(", ") }
        );
        if ran.code != Some(kind.is_some().into()) || kind.is_some_and(|kind| !kinds.contains(&kind)) {
            wrong.push((flags, Value::clone(&verdict["findings"])));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[tokio::test]
async fn a_smaller_kv_cache_passes_at_eight_bits_and_not_at_four() {
    judge(&[KNOWN[3], KNOWN[5]]).await;
}

#[tokio::test]
#[ignore = "takes ten minutes; docs/answers.md has its result"]
async fn every_profile_is_judged_rightly() {
    judge(&[&KNOWN[..], &FRESH].concat()).await;
}

#[tokio::test]
#[ignore = "takes ten minutes; docs/answers.md has its result"]
async fn twenty_restarts_raise_no_finding() {
    judge(&[KNOWN[0]; 20]).await;
}
