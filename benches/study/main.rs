//! The gate's error rates, as the tables in `docs/gate.md`.
//!
//! `cargo bench --bench study -- [--seed N] [--pull-requests N]`. Seed 0 uses the product's own ten
//! round seeds and gives the published figures. Tune the rule on any other.

mod bank;
mod trial;

use clap::Parser;
use infercanary_model::schedule::SEEDS;

use self::{
    bank::{Bank, Fault},
    trial::{Change, Rates, Setting},
};

/// Neighbouring speeds in the bank differ by half a percent.
const GRID: f64 = 0.005;

const CHANGES: [(&str, Change); 7] = [
    ("unchanged", Change::NONE),
    ("+10%", Change::slower(1.1)),
    ("+20%", Change::slower(1.2)),
    ("+50%", Change::slower(1.5)),
    ("2% stall before the first token", Change::fault(Fault::FirstTokenStall)),
    ("2% stall mid-reply", Change::fault(Fault::MidReplyStall)),
    ("2% errors", Change::fault(Fault::Errors)),
];

#[derive(Parser)]
struct Args {
    /// Fixes the rounds' seeds and all noise
    #[arg(long, default_value_t = 0)]
    seed: u16,
    /// Pull requests for each figure
    #[arg(long, default_value_t = 1000)]
    pull_requests: usize,
    /// Cargo passes this to every benchmark
    #[arg(long, hide = true)]
    bench: bool,
}

struct Study {
    bank: Bank,
    pull_requests: usize,
    /// Each figure draws its own noise.
    next_seed: u64,
}

impl Study {
    fn rates(&mut self, setting: Setting, change: Change) -> Rates {
        self.next_seed += 1;
        trial::rates(&mut self.bank, self.next_seed, setting, change, self.pull_requests)
    }

    fn unchanged_code(&mut self) {
        println!("Unchanged code: % called a regression / % not passed (mean pairs)\n");
        println!(
            "| Restarts | Run noise | Deployment noise | 4 patterns | with history | `steady` alone | with history |"
        );
        println!("| --- | --: | --: | --: | --: | --: | --: |");
        for restarts in [true, false] {
            for run_noise in [0.01, 0.03, 0.08] {
                for deployment_noise in [0.0, 0.03] {
                    let figures =
                        [(4, false), (4, true), (1, false), (1, true)].map(|(patterns, history)| {
                            let setting =
                                Setting { restarts, history, patterns, run_noise, deployment_noise };
                            let Rates { blocked, passed, pairs, .. } = self.rates(setting, Change::NONE);
                            format!("{} / {} ({pairs:.1})", percent(blocked), percent(1.0 - passed))
                        });
                    let restarts = if restarts { "every round" } else { "none" };
                    let noise = [run_noise, deployment_noise].map(|noise| format!("{:.0}%", noise * 100.0));
                    println!("| {restarts} | {} | {} |", noise.join(" | "), figures.join(" | "));
                }
            }
        }
    }

    fn changes(&mut self, title: &str, setting: Setting) {
        println!("\n{title}\n");
        println!(
            "| Change | Regression | Inconclusive | Pass | Mean pairs | Fixed +10% blocks | Max - min blocks |"
        );
        println!("| --- | --: | --: | --: | --: | --: | --: |");
        for (name, change) in CHANGES {
            let Rates { blocked, passed, pairs, by_threshold, by_range } = self.rates(setting, change);
            let ours = [blocked, 1.0 - blocked - passed, passed].map(percent).join(" | ");
            println!("| {name} | {ours} | {pairs:.1} | {} | {} |", percent(by_threshold), percent(by_range));
        }
    }
}

fn percent(share: f64) -> String {
    format!("{:.1}", share.abs() * 100.0)
}

fn main() {
    let Args { seed, pull_requests, .. } = Args::parse();
    let bank = Bank::new(u32::from(seed) * SEEDS, GRID);
    let mut study = Study { bank, pull_requests, next_seed: u64::from(seed) << 32 };
    study.unchanged_code();
    let restarts =
        Setting { restarts: true, history: true, patterns: 4, run_noise: 0.03, deployment_noise: 0.0 };
    study.changes("Restarts and history, 3% run noise", restarts);
    let noisier = Setting { deployment_noise: 0.03, ..restarts };
    study.changes("Restarts and no history, 3% noise of both kinds", Setting { history: false, ..noisier });
    let standing = Setting { restarts: false, ..noisier };
    study.changes("One deployment a side and history, 3% noise of both kinds", standing);
    study.changes(
        "One deployment a side and no history, 3% noise of both kinds",
        Setting { history: false, ..standing },
    );
}
