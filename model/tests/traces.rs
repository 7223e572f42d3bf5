//! Traces as they are published, and as people save them.
#![allow(clippy::unwrap_used)]

use std::path::Path;

use infercanary_model::{
    Load, Pattern,
    config::{Config, Target},
    schedule::Schedule,
};
use rand::{RngExt, SeedableRng, rngs::SmallRng};

const CLEAN: &str = "time,prompt_tokens,output_tokens\n0,100,10\n1.5,1200,20\n61.25,300,1\n";

fn replay(file: impl AsRef<[u8]>, keys: &str) -> Result<Pattern, String> {
    let yaml = format!("patterns: [{{name: p, trace: {{file: f, {keys}}}}}]");
    let config = Config::parse(&yaml, Path::new(""), &|_| Ok(file.as_ref().to_vec()))
        .map_err(|error| error.to_string())?;
    Ok(config.patterns_for(&Target::new("t", "http://h".parse()?)).remove(0))
}

fn rows(pattern: &Pattern) -> Vec<(u128, u32, u32)> {
    Schedule::new(pattern, 0)
        .map(|planned| (planned.at.as_millis(), planned.prompt_tokens, planned.output_tokens))
        .collect()
}

fn with_times(times: [&str; 3]) -> String {
    format!(
        "Timestamp;Prompt Tokens;Output Tokens\n{};100;10\n{};1200;20\n{};300;1",
        times[0], times[1], times[2]
    )
}

/// Prompts of 640 tokens at these times, each with so many block ids.
fn mooncake(times: &[f64], ids: u64) -> String {
    let line = |time| {
        format!(
            r#"{{"timestamp": {time}, "input_length": 640, "output_length": 8, "hash_ids": {:?}}}"#,
            Vec::from_iter(0..ids)
        )
    };
    Vec::from_iter(times.iter().map(line)).join("\n")
}

#[test]
fn every_spelling_gives_the_same_workload() {
    let clean = replay(CLEAN, "").unwrap();
    assert_eq!(rows(&clean), [(0, 100, 10), (1500, 1200, 20), (61_250, 300, 1)]);
    let shapes: Vec<_> =
        Schedule::new(&clean, 0).map(|planned| clean.shapes[planned.shape].name.clone()).collect();
    assert_eq!(shapes, ["prompt-1-256", "prompt-1025-4096", "prompt-257-1024"]);
    let utf16: Vec<_> =
        format!("\u{feff}{}", CLEAN.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(replay(utf16, "").unwrap(), clean);
    for file in [
        format!("\u{feff}{}", CLEAN.to_uppercase().replace('\n', "\r\n")),
        format!("sep=;\nRequests of Monday\n;;\n{}\n;;\n", CLEAN.replace(',', ";").replace('.', ",").replace("1200", "1.200")),
        "Output, Input ,Time (ms),note\n1,300,61250,\"a, b\"\n\n10.0,100,0\n20,\"1,200\",1500,\n".into(),
        "TIMESTAMP,ContextTokens,GeneratedTokens\r\n2023-11-16 23:59:00.0000000,100,10\r\n\
         2023-11-16 23:59:01.5000000,1200,20\r\n2023-11-17 00:00:01.2500000,300,1"
            .into(),
        "Timestamp,Session ID,Elapsed time,Model,Request tokens,Response tokens,Total tokens,Log Type\n\
         19440110.0,a,3,M,100,10,110,API log\n19440111.5,a,3,M,1200,20,1220,API log\n19440171.25,a,3,M,300,1,301,API log"
            .into(),
        with_times(["2024-05-12 00:00:00+00:00", "2024-05-12T02:00:01.5+02:00", "2024-05-12T00:01:01.25Z"]),
        with_times(["12.05.2024 09:00:00", "12.05.2024 09:00:01,5", "12.05.2024 09:01:01,25"]),
        with_times(["5/12/2024 12:59:00 PM", "5/12/2024 12:59:01.5 PM", "5/12/2024 1:00:01.25 PM"]),
        with_times(["31/01/24 23:59:00", "31/01/24 23:59:01.5", "01/02/24 00:00:01.25"]),
        with_times(["1715472000000", "1715472001500", "1715472061250"]),
        with_times(["9:00:00", "9:00:01.5", "9:01:01.25"]),
    ] {
        assert_eq!(replay(&file, "").as_ref(), Ok(&clean), "{file}");
    }
}

#[test]
fn what_is_wrong_or_ambiguous_is_named_with_its_line() {
    for (file, said) in [
        (
            with_times(["01/02/2024 09:00", "01/02/2024 10:00", "02/02/2024 09:00"]),
            "line 4: `02/02/2024 09:00` can be read in two ways",
        ),
        (with_times(["0", "1.500", "2.250"]), "line 3: `1.500` can be read in two ways"),
        (with_times(["23:59:58", "23:59:59", "00:00:01"]), "line 4: `00:00:01` may be on the next day"),
        (with_times(["0", "soon", "2"]), "line 3: `soon` is not a time"),
        (with_times(["0", "1", "2"]).replace("1200", "1.000"), "line 3: `1.000` could be 1 or 1000"),
        (CLEAN.replace('\n', "\r\n").replace("1200", "-5"), "line 3: `-5` is not a whole number"),
        (CLEAN.replace("1200", "1,200"), "line 3: it has more fields than the header"),
        (CLEAN.replace(",1\n", "\n"), "line 4: it has no `output_tokens`"),
        (CLEAN.replace("1.5,1200,20", "-,-,-"), "line 3: `-` is not a whole number"),
        (with_times(["45246.7618", "45246.7619", "45247.3756"]), "name the column `time_s` or `time_days`"),
        ("0,100,10\n".into(), "no header names its three columns"),
        ("time,prompt,output\n".into(), "holds no requests"),
        (with_times(["1.70016E+12", "1.70016E+12", "1.70016E+12"]), "seem to have been rounded"),
        (
            with_times(["2024-05-12 09:30", "2024-05-12 09:30", "2024-05-12 09:31"]),
            "seem to have been rounded",
        ),
        (mooncake(&[0.0, 0.5, 2.0], 2), "its times have fractions"),
        (mooncake(&[0.0, 1.0, 4.0], 2), "it has 500 requests a second"),
        (mooncake(&[0.0, 100.0, 400.0], 40), "its blocks have 16 tokens"),
        (mooncake(&[0.0, 15.0, 30.0], 0), "it has no `hash_ids`"),
        (with_times(["0.76185", "0.76186", "0.7619"]), "name the column `time_s` or `time_days`"),
        (mooncake(&[0.0], 7), "set `block_tokens`"),
        ("{\"timestamp\": 0}".into(), "line 1: missing field `input_length`"),
    ] {
        let error = replay(&file, "").unwrap_err();
        assert!(error.contains(said), "{said:?} is not in {error:?}");
    }
}

#[test]
fn a_window_and_a_speed_account_for_every_row() {
    let file = "time,prompt,output\n0,9,9\n10,9,9\n12,9,0\n14,900,9\n18,9,9\n20,9,9";
    let pattern = replay(file, "start: 10s, duration: 10s, speed: 4, skip_over: 100").unwrap();
    assert_eq!(rows(&pattern), [(0, 9, 9), (2000, 9, 9)]);
    let Load::Trace(trace) = &pattern.load else { panic!() };
    let account = "6 rows: 2 replayed, 2 outside the window, 1 without tokens, 1 longer than skip_over";
    assert_eq!(trace.account().to_string(), account);
    assert!(replay(file, "").unwrap().fits(100).unwrap_err().contains("1 of the trace's 5 requests"));
}

#[test]
fn mooncakes_blocks_become_shared_prefixes() {
    let file = r#"{"timestamp": 0, "input_length": 1100, "output_length": 5, "hash_ids": [0, 1, 2]}
                  {"timestamp": 3000, "input_length": 600.0, "output_length": 1, "hash_ids": [0, 3]}"#;
    let pattern = replay(file, "").unwrap();
    assert_eq!(rows(&pattern), [(0, 1100, 5), (3000, 600, 1)]);
    let prefixes: Vec<_> = Schedule::new(&pattern, 0)
        .map(|planned| (planned.prefix.block_tokens, planned.prefix.blocks))
        .collect();
    assert_eq!(prefixes, [(512, vec![0, 1, 2]), (512, vec![0, 3])]);
}

#[test]
fn a_unit_and_a_block_size_can_be_given_and_the_pace_is_shown() {
    let pattern = replay(mooncake(&[0.0, 0.5, 2.0], 7), "time_unit: s, block_tokens: 100").unwrap();
    assert_eq!(rows(&pattern), [(0, 640, 8), (500, 640, 8), (2000, 640, 8)]);
    assert_eq!(Schedule::new(&pattern, 0).next().unwrap().prefix.block_tokens, 100);
    let Load::Trace(trace) = &pattern.load else { panic!() };
    assert!(trace.to_string().ends_with("it takes 2.00 s, with at most 2 requests in a second"), "{trace}");
}

/// Each arrival's time and prompt, and the new tokens, pause and earliest time of its later turns.
fn conversations(pattern: &Pattern) -> String {
    let one = |planned: infercanary_model::Planned| {
        let later = planned.later.iter().map(|turn| {
            format!(" +{} after {:.1?} from {:.1?}", turn.new_tokens, turn.pause, turn.not_before)
        });
        format!("{:?} {}{}; ", planned.at, planned.prompt_tokens, String::from_iter(later))
    };
    Schedule::new(pattern, 0).map(one).collect()
}

#[test]
fn a_session_adds_to_its_history_and_a_bailian_chat_repeats_it() {
    let sessions = r#"{"session_id": "a", "timestamp": 0, "input_length": 100, "output_length": 10}
                      {"session_id": "b", "timestamp": 1000, "input_length": 50, "output_length": 5}
                      {"session_id": "a", "delay": 2000, "input_length": 300, "output_length": 10}"#;
    let pattern = replay(sessions, "").unwrap();
    assert_eq!(conversations(&pattern), "0ns 100 +300 after 2.0s from 2.0s; 1s 50; ");
    assert_eq!((pattern.requests(), &*pattern.shapes[1].name), (3.0, "prompt-257-1024/later"));
    assert_eq!(conversations(&replay(sessions, "start: 1s").unwrap()), "0ns 50; 1s 410; ");

    let chat = |id, parent, seconds, tokens, ids: &str| {
        format!(
            r#"{{"chat_id": {id}, "parent_chat_id": {parent}, "timestamp": {seconds}, "input_length": {tokens}, "output_length": 4, "hash_ids": [{ids}]}}"#
        ) + "\n"
    };
    // The third asks again in the second's place, and the fourth has another start than its parent.
    let chats = [
        chat(1, -1, 0, 20, "1, 2"),
        chat(2, 1, 3, 40, "1, 3, 4"),
        chat(3, 1, 4, 40, "1, 3, 5"),
        chat(4, 2, 5, 60, "6, 7, 8, 9"),
    ];
    let pattern = replay(chats.concat(), "").unwrap();
    assert_eq!(conversations(&pattern), "0ns 20 +16 after 0.0ns from 3.0s; 4s 40; 5s 60; ");
    assert_eq!(Schedule::new(&pattern, 0).next().unwrap().prefix.block_tokens, 16);
}

#[test]
fn a_damaged_file_is_read_or_refused_and_never_panics() {
    let mut random = SmallRng::seed_from_u64(3);
    let (sources, mut refused) =
        ([CLEAN.into(), with_times(["12.05.2024 09:00:00", "12.05.2024 09:00:01,5", "1.5.24 9:01"])], 0);
    let noise: Vec<_> = "0199e.,;:-\"\n\r é\u{feff}".chars().collect();
    for round in 0..2_000 {
        let mut file: Vec<_> = sources[round % 2].chars().collect();
        for _ in 0..random.random_range(1..5) {
            file.insert(random.random_range(30..file.len()), noise[random.random_range(0..noise.len())]);
        }
        match replay(String::from_iter(file), "") {
            Ok(pattern) => assert!(rows(&pattern).is_sorted_by_key(|row| row.0)),
            Err(_) => refused += 1,
        }
    }
    assert!((1..2_000).contains(&refused));
}
