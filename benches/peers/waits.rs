//! What else a user waits for, on small inputs and on large ones.

use std::{fmt::Write, time::Instant};

use infercanary_model::{
    builtin::{self, Size},
    run,
};
use infercanary_sim::{Player, Profile};

use crate::{
    REPEATS, median,
    support::programs::{Desk, EXPORTER, INFERCANARY},
};

fn time(desk: &Desk, what: &str, program: &str, arguments: &str) {
    let once = |_| {
        let start = Instant::now();
        let output = desk.command(program, arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        start.elapsed().as_secs_f64() * 1e3
    };
    println!("{what}: {:.0} ms", median((0..REPEATS).map(once).collect()));
}

pub fn all() {
    let desk = Desk::new(
        "targets: [{name: t, url: 'http://127.0.0.1:1', dedicated: true}]\npatterns: [{name: p, trace: {file: trace}}]",
    );
    time(&desk, "start-up", EXPORTER, "--target http://127.0.0.1:1 --config.check");
    for rows in [10_000_u64, 1_000_000] {
        let (mut dated, mut blocks) =
            (String::from("TIMESTAMP,ContextTokens,GeneratedTokens\n"), String::new());
        for row in 0..rows {
            let (second, tokens) = (row / 20, 50 + row * 7919 % 8000);
            let clock = format!(
                "{:02}:{:02}:{:02}.{:07}",
                second / 3600,
                second / 60 % 60,
                second % 60,
                row % 20 * 499_979
            );
            writeln!(dated, "2023-11-16 {clock},{tokens},{}", 1 + row % 400).unwrap();
            let ids: Vec<_> = (0..=tokens / 512).map(|block| block * row).collect();
            writeln!(
                blocks,
                r#"{{"timestamp": {row}, "input_length": {tokens}, "output_length": 9, "hash_ids": {ids:?}}}"#
            )
            .unwrap();
        }
        for (format, trace) in [("CSV", dated), ("Mooncake", blocks)] {
            desk.write("trace", &trace);
            time(
                &desk,
                &format!("{format} trace of {rows} rows"),
                EXPORTER,
                "--config.file c.yaml --config.check",
            );
        }
    }
    let mut player = Player::new(Profile::default()).unwrap();
    let mut play = |seed| {
        builtin::all(Size::Demanding).iter().map(|pattern| player.run(pattern, seed)).collect::<Vec<_>>()
    };
    let rounds: Vec<_> = (0..10).map(&mut play).collect();
    for count in [10, 100, 1000] {
        for side in ["baseline", "candidate"] {
            let mut file = String::new();
            for (sequence, round) in (1..=count).zip(rounds.iter().cycle()) {
                for mut run in round.clone() {
                    (run.summary.target, run.summary.sequence, run.summary.ended) =
                        (side.into(), sequence, 4e9 + sequence as f64);
                    writeln!(file, "{}", run::to_line(&run)).unwrap();
                }
            }
            desk.write(side, &file);
        }
        time(
            &desk,
            &format!("gate on two files of {count} rounds"),
            INFERCANARY,
            "gate --baseline baseline --candidate candidate",
        );
        time(&desk, &format!("report of {count} rounds"), INFERCANARY, "report baseline --out report.html");
    }
}
