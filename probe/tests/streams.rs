//! What streams mean: awkward cases, each server's style, and recorded replies.
#![allow(clippy::unwrap_used)]

use std::{fs, path::Path, time::Duration};

use infercanary_model::{Api, Reason, Reply};
use infercanary_probe::stream::Stream;
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use serde_json::{Value, json};

const DONE: &str = "data: [DONE]\n\n";

fn event(chunk: Value) -> String {
    format!("data: {chunk}\n\n")
}

fn delta(delta: Value) -> String {
    event(json!({"choices": [{"delta": delta, "finish_reason": null}]}))
}

fn text(content: &str) -> String {
    delta(json!({"content": content}))
}

fn counted(content: &str, total: u32) -> String {
    event(
        json!({"choices": [{"delta": {"content": content}}], "usage": {"prompt_tokens": 9, "completion_tokens": total}}),
    )
}

fn finish(reason: &str) -> String {
    event(json!({"choices": [{"delta": {}, "finish_reason": reason}]}))
}

fn usage(total: u32) -> String {
    event(json!({"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": total}}))
}

/// A finish reason, usage and `[DONE]`.
fn end(total: u32) -> String {
    finish("length") + &usage(total) + DONE
}

fn read<B: AsRef<[u8]>>(reads: impl IntoIterator<Item = (u64, B)>) -> Result<Reply, Reason> {
    let mut stream = Stream::new(Api::Chat, 1);
    reads.into_iter().for_each(|(millis, bytes)| stream.feed(Duration::from_millis(millis), bytes.as_ref()));
    stream.finish(777).map_err(|failure| failure.reason)
}

/// TTFT, end-to-end, TPOT and the gaps, in milliseconds.
fn times(reads: impl IntoIterator<Item = (u64, String)>) -> (u128, u128, Option<u128>, Vec<u32>) {
    let reply = read(reads).unwrap();
    let gaps = reply.gaps.iter().map(|gap| gap / 1000).collect();
    (reply.ttft.as_millis(), reply.e2e.as_millis(), reply.tpot.map(|tpot| tpot.as_millis()), gaps)
}

#[test]
fn a_role_is_no_token_but_text_beside_it_is() {
    for role in [
        json!({"role": "assistant"}),
        json!({"role": "assistant", "content": ""}),
        json!({"role": "assistant", "content": null}),
    ] {
        assert_eq!(times([(5, delta(role)), (200, text("a")), (300, end(1))]), (200, 200, None, vec![]));
    }
    assert_eq!(times([(200, delta(json!({"role": "assistant", "content": "a"}))), (300, end(1))]).0, 200);
}

#[test]
fn usage_and_done_are_not_tokens() {
    let reads = [
        (100, text("a")),
        (120, text("b")),
        (140, text("c")),
        (390, finish("stop")),
        (400, usage(3)),
        (500, DONE.into()),
    ];
    assert_eq!(times(reads), (100, 140, Some(20), vec![20, 20]));
}

#[test]
fn reasoning_and_tool_calls_are_output() {
    for first in [
        json!({"reasoning": "a"}),
        json!({"reasoning_content": "a", "content": null}),
        json!({"tool_calls": [{"index": 0}]}),
    ] {
        assert_eq!(times([(100, delta(first.clone())), (2000, text("b")), (2001, end(2))]).0, 100);
        assert_eq!(times([(100, delta(first)), (101, end(1))]).0, 100);
    }
}

#[test]
fn bundled_tokens_do_not_flatter_tpot() {
    assert_eq!(times([(100, counted("abcde", 5)), (200, counted("fghij", 10)), (201, end(10))]).2, Some(20));
    let reads = [(1000, text("a")), (1040, text("bcde")), (1080, text("fghi")), (1081, end(9))];
    assert_eq!(times(reads), (1000, 1080, Some(10), vec![40, 40]));
    assert_eq!(times([(500, text("the whole reply")), (501, end(9))]), (500, 500, None, vec![]));
}

#[test]
fn one_token_has_no_tpot_or_gap() {
    assert_eq!(times([(80, text("a")), (90, end(1))]), (80, 80, None, vec![]));
}

#[test]
fn tokens_without_text_count_but_ttft_waits_for_text() {
    let reads = [(100, text("")), (110, text("")), (120, text("é")), (130, text("b")), (131, end(4))];
    assert_eq!(times(reads), (120, 130, Some(10), vec![10, 10, 10]));
    assert_eq!(times([(100, text("")), (110, text("")), (111, end(2))]), (100, 110, Some(10), vec![10]));
    let last = event(json!({"choices": [{"text": "", "finish_reason": "length"}]}));
    assert_eq!(times([(70, last), (90, usage(1))]), (70, 70, None, vec![]));
}

#[test]
fn a_reply_without_text_is_an_error_if_it_ends_early() {
    let finish = |asked| {
        let mut stream = Stream::new(Api::Chat, asked);
        stream.feed(Duration::ZERO, (text("") + &text("\n") + &end(2)).as_bytes());
        stream.finish(9).map(|reply| reply.has_output).map_err(|failure| failure.reason)
    };
    assert_eq!([finish(2), finish(16)], [Ok(false), Err(Reason::Empty)]);
}

#[test]
fn comments_are_not_tokens() {
    assert_eq!(
        times([(1000, ":\n\n".into()), (2000, ": ping\n\n".into()), (3000, text("a")), (3001, end(1))]).0,
        3000
    );
}

#[test]
fn a_failure_after_200_is_one_error_and_nothing_served() {
    let after_two_tokens = |last: String| read([(1, text("a")), (2, text("b")), (3, last)]);
    for (last, reason) in [
        (event(json!({"error": {"message": "no"}})) + DONE, Reason::Stream),
        (event(json!({"error": "TGI's may be a string", "error_type": "generation"})), Reason::Stream),
        (event(json!({"object": "error", "message": "no"})) + DONE, Reason::Stream),
        ("error: {\"code\": 400}\n\n".into(), Reason::Stream),
        (finish("abort") + DONE, Reason::Stream),
        (finish("stop") + &event(json!({"error": "late"})), Reason::Stream),
        (String::new(), Reason::Incomplete),
        (DONE.into(), Reason::Incomplete),
        // Ollama's failure is an empty chunk and then nothing.
        (delta(json!({"role": "assistant", "content": ""})), Reason::Incomplete),
        ("data: {\"choices\": [{\"del".into(), Reason::Incomplete),
        ("data: <html>\n\n".into(), Reason::Malformed),
    ] {
        assert_eq!(after_two_tokens(last.clone()), Err(reason), "{last}");
    }
    assert_eq!(read([(1, "<html>Sign in</html>")]), Err(Reason::Malformed));
    assert_eq!(read([(1, end(0))]), Err(Reason::Incomplete));
}

#[test]
fn each_servers_style_gives_the_same_three_tokens() {
    let role = |content: &str| delta(json!({"role": "assistant", "content": content}));
    let closing = |delta: Value| event(json!({"choices": [{"delta": delta, "finish_reason": "length"}]}));
    let counted_last = json!({"choices": [{"delta": {"content": ""}, "finish_reason": "length"}], "usage": {"completion_tokens": 3}});
    let zeros = |content: &str| {
        event(json!({"choices": [{"delta": {"content": content}}], "usage": {"completion_tokens": 0}}))
    };
    let gateway_usage =
        event(json!({"choices": [{"delta": {"content": ""}}], "usage": {"completion_tokens": 3}}));
    for (server, [before, first, second, third, after]) in [
        ("vLLM", [role(""), text("a"), text(""), closing(json!({"content": "c"})), usage(3) + DONE]),
        (
            "SGLang, TensorRT-LLM",
            [counted("", 0), counted("a", 1), counted("", 2), event(counted_last), usage(3) + DONE],
        ),
        ("llama.cpp", [":\n\n".into(), text("a"), text("b"), text("c"), end(3)]),
        (
            "TGI",
            [
                ":\n\n".into(),
                role("a"),
                role(""),
                closing(json!({"role": "assistant", "content": "c"})),
                usage(3) + DONE,
            ],
        ),
        (
            "Ollama",
            [
                String::new(),
                role("a"),
                role("b"),
                role("c"),
                closing(json!({"role": "assistant", "content": ""})) + &usage(3),
            ],
        ),
        ("LiteLLM", [String::new(), role("a"), text("b"), text("c"), finish("stop") + &gateway_usage + DONE]),
        ("zeros until the end", [zeros(""), zeros("a"), zeros(""), zeros("c"), end(3)]),
        (
            "TabbyAPI",
            [String::new(), text("a"), text("b"), text("c"), end(3)].map(|part| part.replace('\n', "\r\n")),
        ),
        (
            "no last blank line",
            [String::new(), text("a"), text("b"), text("c"), finish("stop") + usage(3).trim_end()],
        ),
    ] {
        let reads = [(5, before), (100, first), (120, second), (140, third), (400, after)];
        assert_eq!(times(reads.clone()), (100, 140, Some(20), vec![20, 20]), "{server}");
        assert_eq!(read(reads).unwrap().usage.output_tokens, 3, "{server}");
    }
}

#[test]
fn a_stream_means_the_same_however_it_is_split() {
    let stream = (text("é") + &text("🐤") + &text("") + &end(3)).replace('\n', "\r\n").into_bytes();
    let whole = read([(7, &stream)]);
    assert_eq!(whole.as_ref().unwrap().gaps.len(), 2);
    for offset in 0..stream.len() {
        assert_eq!(read([(7, &stream[..offset]), (7, &stream[offset..])]), whole);
    }
    // Damaged streams too, which must never panic.
    let mut random = SmallRng::seed_from_u64(2);
    for _ in 0..3_000 {
        let mut damaged = stream.clone();
        for _ in 0..random.random_range(1..4) {
            damaged[random.random_range(0..stream.len())] = stream[random.random_range(0..stream.len())];
        }
        let pieces = damaged.chunks(random.random_range(1..40)).map(|piece| (7, piece));
        assert_eq!(read(pieces), read([(7, &damaged)]), "{}", String::from_utf8_lossy(&damaged));
    }
}

#[test]
fn recorded_replies_give_their_servers_counts() {
    let servers = ["vllm", "vllm-rust-frontend", "llama.cpp"];
    // Prompt tokens, output tokens, and token chunks from each server. None is an error.
    let expected = [
        ("chat_max1", 33, 1, [Some(1); 3]),
        ("chat_max8", 33, 8, [Some(8); 3]),
        ("chat_natural_eos", 33, 10, [Some(9); 3]),
        ("chat_past_eos", 33, 48, [Some(48), Some(44), Some(48)]),
        ("chat_overlong", 0, 0, [None; 3]),
        ("completions_bad_token_id", 0, 0, [None; 3]),
        ("completions_continuous_usage", 5, 4, [Some(4); 3]),
        ("completions_max1", 5, 1, [Some(1); 3]),
        ("completions_max8", 5, 8, [Some(8); 3]),
        ("completions_multibyte", 24, 12, [Some(12), Some(12), Some(4)]),
        ("completions_no_usage", 5, 2, [Some(2); 3]),
        ("completions_prompt_plus_max_over", 1020, 4, [Some(4); 3]),
        ("completions_unknown_model", 5, 1, [None, None, Some(1)]),
    ];
    for (name, prompt_tokens, output_tokens, chunks) in expected {
        for (server, chunks) in servers.into_iter().zip(chunks) {
            let path =
                Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/captures/{server}/{name}.http"));
            let recorded = fs::read_to_string(path).unwrap();
            let (status, body) = recorded.split_once('\n').unwrap();
            let result = match status.split(' ').nth(1).unwrap().parse().unwrap() {
                200 => read((0..).zip(body.split_inclusive("\n\n"))),
                status => Err(Reason::of_status(status)),
            };
            let counts = result
                .map(|reply| (reply.usage.prompt_tokens, reply.usage.output_tokens, reply.gaps.len() + 1));
            let prompt_tokens = if body.contains("prompt_tokens") { prompt_tokens } else { 777 };
            let error = if status.contains("200") { Reason::Stream } else { Reason::Rejected };
            assert_eq!(
                counts,
                chunks.map(|chunks| (prompt_tokens, output_tokens, chunks)).ok_or(error),
                "{server} {name}"
            );
        }
    }
}
