//! The check of answers through each command, on servers that are broken in one way.

use infercanary_model::{Summary, run};
use serde_json::{Value, json};

use crate::support::{
    mock::{self, Mock, Request},
    programs::{Desk, INFERCANARY, Ran, pattern, simulator},
};

const FAST: &str = "sim-step-ms: 0.2\nsim-request-ms: 0\n";

fn desk(answers: &str) -> Desk {
    Desk::new(&format!("max_lag: 60s\n{}{answers}", pattern(10, 200, "")))
}

/// A whole reply of one chunk.
fn says(delta: Value) -> String {
    let chunk = json!({"choices": [{"delta": delta, "finish_reason": "stop"}], "usage": {"prompt_tokens": 9, "completion_tokens": 4}});
    mock::reply(200, &format!("data: {chunk}\n\ndata: [DONE]\n\n"))
}

fn prose(_: &Request) -> String {
    says(json!({"content": "It is Paris."}))
}

async fn only_answers(desk: &Desk, baseline: &Mock, candidate: &Mock, more: &str) -> Ran {
    let sides = format!("--baseline {} --candidate {}", baseline.url, candidate.url);
    desk.infercanary(&format!("compare {sides} --config c.yaml --only answers {more}")).await
}

#[tokio::test]
async fn junk_is_blocked_after_one_start_and_both_replies_are_shown() {
    let desk = desk("");
    desk.write("main.yaml", FAST);
    desk.write("junk.yaml", &format!("{FAST}sim-junk-share: 1"));
    let compare = async |more: &str| {
        let flags =
            format!("compare --baseline main.yaml --candidate junk.yaml --config c.yaml {more} --serve");
        let mut command = desk.command(INFERCANARY, &flags);
        command.arg(format!("{INFERCANARY} sim --listen 127.0.0.1:{{port}} --profile {{profile}}"));
        Ran::of(command).await
    };
    let shown = compare("--out runs.jsonl --report r.html").await.expect(1).stdout;
    assert!(shown.contains("repeats itself in a loop") && shown.contains("Candidate: !!!!"), "{shown}");
    assert!(
        shown.contains("Baseline:  this is a simulated") && desk.read("r.html").contains("<bdi>!!!!"),
        "{shown}"
    );
    let runs: Vec<Summary> = run::from_lines(&desk.read("runs.jsonl")).unwrap().runs;
    let order: Vec<_> = runs.iter().map(|run| format!("{} {}", run.target, run.pattern)).collect();
    assert_eq!(order, ["baseline answers", "baseline p", "candidate answers"]);
    desk.infercanary("report runs.jsonl --out all.html").await.expect(0);

    desk.write("junk.yaml", &format!("{FAST}max-model-len: 32"));
    assert!(compare("").await.expect(1).stdout.contains("The context shrank from 32768 to 32 tokens"));
}

#[tokio::test]
async fn run_files_hold_answers_and_a_candidate_cannot_leave_them_out() {
    let (desk, main, junk) = (desk(""), simulator(FAST), simulator(&format!("{FAST}sim-junk-share: 0.3")));
    for (url, file, only) in
        [(main.url(), "main", "answers"), (junk.url(), "junk", "answers"), (junk.url(), "silent", "speed")]
    {
        let flags = format!(
            "--target {url} --config c.yaml --size short --revision {file} --out {file} --only {only}"
        );
        let shown = desk.infercanary(&format!("run {flags}")).await.expect(0).stdout;
        assert_eq!(shown.contains("of 54 are sound"), only == "answers", "{shown}");
    }
    let gate = async |sides: &str| desk.infercanary(&format!("gate --format json --baseline {sides}")).await;
    assert_eq!(gate("main --candidate junk").await.expect(1).json()["findings"][0]["kind"], "broken_answers");
    assert!(
        gate("main --candidate silent --only answers")
            .await
            .expect(3)
            .stdout
            .contains("The candidate has no answers")
    );
    assert!(
        gate("silent --candidate junk")
            .await
            .expect(3)
            .stdout
            .contains("Not checked: Answers, as the baseline has none")
    );
}

#[tokio::test]
async fn tools_that_are_refused_or_come_as_text_are_blocked_and_a_server_without_any_is_not() {
    let with_tools = async |reply: fn(&str) -> String| {
        Mock::answering(move |request| match request.body["tools"][0]["function"]["name"].as_str() {
            Some(tool) => reply(tool),
            None => prose(request),
        })
        .await
    };
    let calls = with_tools(|tool| {
        says(json!({"tool_calls": [{"index": 0, "function": {"name": tool, "arguments": "{}"}}]}))
    })
    .await;
    let writes = with_tools(|tool| says(json!({"content": format!("<tool_call>{tool}")}))).await;
    let refuses = with_tools(|_| mock::reply(400, "needs --enable-auto-tool-choice")).await;
    let desk = desk("");
    assert!(
        only_answers(&desk, &calls, &writes, "").await.expect(1).stdout.contains("does not call its tool")
    );
    assert!(
        only_answers(&desk, &writes, &refuses, "")
            .await
            .expect(1)
            .stdout
            .contains("needs --enable-auto-tool-choice")
    );
    only_answers(&desk, &writes, &calls, "").await.expect(0);
    let fails = with_tools(|_| mock::reply(500, "tools need --jinja")).await;
    let verdict = only_answers(&desk, &fails, &fails, "--format json").await.expect(0).json();
    assert_eq!(verdict["answers"]["sound"][1]["of"], 54, "it is not taken to be down");
    let verdict = only_answers(&desk, &refuses, &refuses, "--format json").await.expect(0).json();
    let unchecked = verdict["unchecked"].to_string();
    assert!(unchecked.contains("weather tool") && unchecked.contains("log probabilities"), "{unchecked}");
}

#[tokio::test]
async fn a_server_that_reasons_or_refuses_log_probabilities_is_asked_as_it_needs() {
    let reasons = Mock::answering(|request| match request.body["logprobs"].is_null() {
        true => says(json!({"reasoning": "Hm.", "content": "Paris"})),
        false => mock::reply(400, "no logprobs"),
    })
    .await;
    let verdict = only_answers(&desk(""), &reasons, &reasons, "--format json").await.expect(0).json();
    assert!(verdict["answers"]["sound"][1]["events"].as_u64() > Some(20), "{verdict}");
    let tool = reasons.requests().into_iter().find(|request| !request.body["tools"].is_null()).unwrap().body;
    assert!(
        tool["max_tokens"].as_u64() > Some(500) && tool["ignore_eos"].is_null() && tool["temperature"] == 0,
        "{tool}"
    );
}

#[tokio::test]
async fn hidden_reasoning_is_no_empty_reply() {
    let hides = Mock::answering(|request| match request.output_tokens() {
        tokens @ ..100 => {
            let usage = json!({"prompt_tokens": 9, "completion_tokens": tokens, "completion_tokens_details": {"reasoning_tokens": tokens}});
            let chunk = json!({"choices": [{"delta": {}, "finish_reason": "length"}], "usage": usage});
            mock::reply(200, &format!("data: {chunk}\n\ndata: [DONE]\n\n"))
        }
        _ => prose(request),
    })
    .await;
    let empty = Mock::answering(|_| says(json!({"content": " "}))).await;
    let verdict = only_answers(&desk(""), &hides, &empty, "--format json").await.expect(1).json();
    assert!(verdict["answers"]["sound"][0]["events"].as_u64() > Some(40), "{verdict}");
}

#[tokio::test]
async fn a_users_prompts_are_checked_and_their_text_is_kept_only_if_asked() {
    let knows = async |code: &'static str| {
        Mock::answering(move |request| match request.body.to_string().contains("private question") {
            true => says(json!({"content": format!(r#"{{"code": "{code} <img src=x> @team"}}"#)})),
            false => prose(request),
        })
        .await
    };
    let (right, wrong) = (knows("tangerine").await, knows("walnut").await);
    for expect in ["TANGERINE", "{regex: 'tan.*ine'}", "{schema: {properties: {code: {pattern: ^tan}}}}"] {
        let desk = desk(&format!(
            "answers: {{prompts: [{{name: mine, prompt: private question, expect: {expect}}}]}}"
        ));
        only_answers(&desk, &right, &right, "").await.expect(0);
        let ran = only_answers(&desk, &right, &wrong, "--out runs.jsonl --report r.html").await.expect(1);
        let all = [ran.stdout, ran.stderr, desk.read("runs.jsonl"), desk.read("r.html")].concat();
        assert!(all.contains("answer to \"mine\""), "{all}");
        assert!(["private question", "tangerine", "walnut"].iter().all(|text| !all.contains(text)), "{all}");
    }
    let desk = desk(
        "answers: {show_text: true, ignore: [broken], prompts: [{prompt: private question, expect: tangerine}]}",
    );
    let shown = only_answers(&desk, &right, &wrong, "--report r.html").await.expect(0).stdout;
    assert!(shown.contains("walnut") && shown.replace("\n ", "").contains("ignores that"), "{shown}");
    assert!(desk.read("r.html").contains("walnut &lt;img"));
}
