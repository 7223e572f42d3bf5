//! The gate's error rates, as the table in `docs/gate.md`. It fails if a goal is missed.
//!
//! `cargo bench --bench study -- [--seed N] [--pull-requests N] [--only TEXT]`. The default seed gives the
//! published figures. Tune the rule on any other.

mod goals;
mod machine;

use std::process::ExitCode;

use clap::Parser;
use infercanary_report::verdict as render;

#[derive(Parser)]
struct Args {
    /// Fixes all noise
    #[arg(long, default_value_t = 100)]
    seed: u16,
    /// Pull requests for each row
    #[arg(long, default_value_t = 500)]
    pull_requests: u32,
    /// Only the rows whose name holds this
    #[arg(long, default_value = "")]
    only: String,
    /// Also print each wrong verdict
    #[arg(long)]
    show_wrong: bool,
    /// Cargo passes this to every benchmark
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> ExitCode {
    let (args, mut code) = (Args::parse(), ExitCode::SUCCESS);
    println!("| Change | Pass | Inconclusive | Regression | Pairs | Minutes |\n|---|--:|--:|--:|--:|--:|");
    for (row, goal) in (0..).zip(goals::all()).filter(|(_, goal)| goal.name.contains(&args.only)) {
        let first = u64::from(args.seed) << 48 | row << 32;
        let rates = goal.measure(first..first + u64::from(args.pull_requests));
        let shares = rates.verdicts.map(|count| format!("{:.1}", 100.0 * count as f64 / rates.count as f64));
        println!("| {} | {} | {:.1} | {:.1} |", goal.name, shares.join(" | "), rates.pairs, rates.minutes);
        rates
            .wrong
            .iter()
            .filter(|_| args.show_wrong)
            .for_each(|verdict| eprintln!("{}", render::text(verdict)));
        if !goal.is_met(&rates) {
            println!("^ This misses its goal.");
            code = ExitCode::FAILURE;
        }
    }
    code
}
