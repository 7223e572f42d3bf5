//! A quick version of the study in `benches/study`: fewer pull requests, and a coarser bank of runs.
//! Its bounds are the study's goals, widened for the smaller sample.

#[path = "../benches/study/bank.rs"]
mod bank;
#[path = "../benches/study/trial.rs"]
mod trial;

use self::{
    bank::{Bank, Fault},
    trial::{Change, Setting, rates},
};

#[test]
fn the_gate_keeps_its_error_rates() {
    let mut bank = Bank::new(1_000, 0.015);
    let restarts =
        Setting { restarts: true, history: true, patterns: 4, run_noise: 0.03, deployment_noise: 0.0 };
    let unchanged = rates(&mut bank, 1, restarts, Change::NONE, 60);
    assert!(unchanged.blocked < 0.02 && unchanged.passed > 0.9 && unchanged.pairs < 4.5, "{unchanged:?}");
    assert!(
        unchanged.by_threshold > 0.2 && unchanged.by_range > 0.1,
        "simpler rules do worse: {unchanged:?}"
    );
    let slower = rates(&mut bank, 2, restarts, Change::slower(1.1), 30);
    assert!(slower.blocked > 0.9, "{slower:?}");

    let steady = Setting { patterns: 1, ..restarts };
    for fault in [Fault::FirstTokenStall, Fault::MidReplyStall, Fault::Errors] {
        let faulty = rates(&mut bank, 3, steady, Change::fault(fault), 30);
        assert!(faulty.blocked > 0.85, "{faulty:?}");
    }

    let standing = Setting { restarts: false, history: false, deployment_noise: 0.03, ..restarts };
    let unchanged = rates(&mut bank, 4, standing, Change::NONE, 60);
    assert!(unchanged.blocked < 0.02 && unchanged.passed > 0.8, "{unchanged:?}");
    let slower = rates(&mut bank, 5, standing, Change::slower(1.2), 30);
    assert!(slower.blocked > 0.75 && slower.passed < 0.04, "{slower:?}");
    let noisy = rates(&mut bank, 6, Setting { run_noise: 0.08, patterns: 1, ..standing }, Change::NONE, 200);
    assert!(noisy.blocked < 0.011, "{noisy:?}");
}
