//! Generated prompts draw replies that repeat themselves no more than ordinary ones do.

use serde_json::json;

use crate::support::{
    llama::Llama,
    programs::{Desk, PATIENT},
};

const QUESTIONS: [&str; 20] = [
    "Why do cats purr?",
    "How does a fridge keep food cold?",
    "What led to the French Revolution?",
    "How do I grow tomatoes on a balcony?",
    "What does a compiler do?",
    "How should I plan a budget?",
    "Why does the moon have phases?",
    "What is worth seeing in Tokyo?",
    "How do planes stay in the air?",
    "How can I give a better presentation?",
    "Why do birds migrate?",
    "What does a central bank do?",
    "How do I learn to swim as an adult?",
    "How are mountains formed?",
    "What is a database index?",
    "Who built the pyramids, and how?",
    "How does the immune system work?",
    "What is climate change?",
    "How do I choose a used car?",
    "What are the rules of chess?",
];

/// The share of output tokens that came from drafts, in `requests` greedy replies to a shape.
async fn drafted(shape: &str, requests: usize) -> f64 {
    let desk = Desk::new(&format!(
        "{PATIENT}patterns: [{{name: p, closed_loop: {{concurrency: 1, requests: {requests}}}, shapes: [{{name: s, output_tokens: 128, {shape}}}]}}]"
    ));
    desk.write("questions.json", &json!(QUESTIONS).to_string());
    let flags =
        "-c 1024 -np 1 --spec-type ngram-simple --spec-ngram-simple-size-n 3 --spec-ngram-simple-size-m 8";
    let llama = Llama::start(&desk, "smol", flags).await;
    let run = desk
        .infercanary(&format!("run --target {} --config c.yaml --format json", llama.url))
        .await
        .runs()
        .remove(0);
    let log = llama.process.log();
    let accepted = log
        .lines()
        .filter_map(|line| line.split_once(" accepted /")?.0.rsplit(['(', ' ']).next()?.parse::<f64>().ok());
    accepted.sum::<f64>() / run.shapes["s"].output_tokens as f64
}

#[tokio::test]
#[ignore = "takes five minutes; docs/traffic.md has its result"]
async fn speculation_gains_as_much_on_our_prompts_as_on_questions() {
    let questions = drafted("prompts: questions.json, extra_body: {temperature: 0}", QUESTIONS.len());
    let (short, long) = tokio::join!(drafted("prompt_tokens: 128", 60), async {
        (questions.await, drafted("prompt_tokens: 512", 30).await)
    });
    let (questions, ours) = (long.0, [short, long.1]);
    println!("questions: {questions:.3}; our prompts of 128 and 512 tokens: {ours:.3?}");
    assert!(ours.iter().all(|share| (questions / 1.5..=questions * 1.5).contains(share)));
}
