//! Each limit that the manual states: reached, it is accepted, and passed, it is refused.

use std::{fs::File, time::Duration};

use crate::support::programs::{Desk, EXPORTER, Ran};

const TARGET: &str = "targets: [{name: t, url: 'http://127.0.0.1', dedicated: true}]\n";
const SHAPE: &str = "{name: s#, prompt_tokens: 1, output_tokens: 1}";

/// A limit, what its refusal says, and a config that has a given amount.
type Case<'a> = (u64, &'a str, &'a dyn Fn(u64) -> String);

/// A YAML list of `count` items, each with its number for the first `#`.
fn list(item: &str, count: u64) -> String {
    let items: Vec<_> = (0..count).map(|number| item.replacen('#', &number.to_string(), 1)).collect();
    format!("[{}]", items.join(","))
}

fn targets(count: u64, keys: &str) -> String {
    format!("targets: {}\n", list(&format!("{{name: t#, url: 'http://127.0.0.1', {keys}}}"), count))
}

fn patterns(count: u64, shapes: u64, load: &str) -> String {
    format!("patterns: {}\n", list(&format!("{{name: p#, {load}, shapes: {}}}", list(SHAPE, shapes)), count))
}

fn closed(concurrency: u64, requests: u64) -> String {
    format!("closed_loop: {{concurrency: {concurrency}, requests: {requests}}}")
}

async fn check(desk: &Desk, file: &str) -> Ran {
    let checked = Ran::of(desk.command(EXPORTER, &format!("--config.file {file} --config.check")));
    // Only a check that works through every request of a vast config takes this long.
    tokio::time::timeout(Duration::from_secs(120), checked).await.unwrap()
}

#[tokio::test]
async fn a_config_may_reach_each_limit_and_not_pass_it() {
    let one = |load: String| TARGET.to_owned() + &patterns(1, 1, &load);
    let lone = &closed(1, 1);
    let cases: [Case<'_>; _] = [
        (1 << 20, "over the limit of 1 MiB", &|n| TARGET.to_owned() + &"#".repeat(n as usize - TARGET.len())),
        (1_000, "more than 1000 targets", &|n| targets(n, "") + &patterns(1, 1, lone)),
        (32, "more than 32 patterns", &|n| targets(1, "") + &patterns(n, 1, lone)),
        (16, "more than 16 shapes", &|n| targets(1, "") + &patterns(1, n, lone)),
        (625, "the limit is 10000", &|n| targets(n, "") + &patterns(1, 16, lone)),
        (64, "more than 64 objectives", &|n| {
            format!("{TARGET}objectives: {}", list("{measure: ttft_p95, under: 1#ms}", n))
        }),
        (64, "1 to 64 URLs", &|n| {
            targets(1, &format!("replicas: {{urls: {}}}", list("'http://127.0.0.1/#'", n)))
        }),
        (64, "1 to 64 printable", &|n| TARGET.replace("t,", &("é".repeat(n as usize) + ","))),
        (100_000, "0 to 100000 requests a second", &|n| {
            one(format!("stages: [{{duration: 1s, rate: {n}}}]"))
        }),
        (100_000, "from 1 to 100000", &|n| one(closed(n, 1))),
        (50_000_000, "limited to 50000000 requests", &|n| one(closed(1, n))),
        (2_000_000, "1 to 2000000 tokens", &|n| {
            one(lone.clone()).replace("output_tokens: 1", &format!("output_tokens: {n}"))
        }),
        (3_600, "at most 1h", &|n| one(format!("{lone}, timeout: {n}s"))),
        (366, "at most a year", &|n| one(format!("stages: [{{duration: {n}d, rate: 1e-6}}]"))),
        (366, "at most a year", &|n| targets(1, &format!("interval: {n}d"))),
    ];
    for (limit, said, config) in cases {
        check(&Desk::new(&config(limit)), "c.yaml").await.expect(0);
        check(&Desk::new(&config(limit + 1)), "c.yaml").await.refused(said);
    }
}

#[tokio::test]
async fn what_is_vast_is_refused_without_working_through_it() {
    let desk = Desk::new(&(targets(1, "") + &patterns(32, 1, &closed(1, 50_000_000))));
    check(&desk, "c.yaml").await.refused("one round takes 3200000000 tokens");
    check(&desk, "/dev/zero").await.refused("over the limit of 1 MiB");

    File::create(desk.path("sparse")).unwrap().set_len((2 << 30) + 1).unwrap();
    desk.write("c.yaml", &format!("{TARGET}patterns: [{{name: p, trace: {{file: sparse}}}}]"));
    check(&desk, "c.yaml").await.refused("over the limit of 2048 MiB");
    desk.infercanary("report sparse --out r.html").await.refused("over the limit of 2048 MiB");

    let levels: String = (1..12)
        .map(|level| format!("a{level}: &a{level} {}, ", list(&format!("*a{}", level - 1), 9)))
        .collect();
    desk.write("c.yaml", &targets(1, &format!("extra_body: {{a0: &a0 x, {levels}}}")));
    check(&desk, "c.yaml").await.refused("c.yaml");
}
