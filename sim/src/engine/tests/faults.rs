use super::*;
use crate::{Faults, Finish, Refusal};

fn alone(yaml: &str) -> Vec<Event> {
    play(&mut flat(yaml), [(0, request(8, 4))]).remove(0)
}

#[test]
fn each_delay_lands_where_it_should() {
    for (yaml, expected) in [
        ("", [10, 20, 30, 40]),
        ("sim-slowdown: 1.5", [15, 30, 45, 60]),
        ("sim-throttle: 2", [20, 40, 60, 80]),
        ("sim-network-delay: 7ms", [17, 27, 37, 47]),
        ("sim-stall: 100ms\nsim-stall-every: 125ms", [10, 20, 130, 140]),
        ("sim-request-stall-share: 1", [1010, 1020, 1030, 1040]),
        ("sim-request-stall-share: 1\nsim-request-stall-at: mid-reply", [10, 20, 1030, 1040]),
    ] {
        assert_eq!(times(&alone(yaml)), expected, "{yaml}");
    }
}

#[test]
fn two_seconds_in_fifty_put_the_p99_near_a_second_and_a_half() {
    let load = (0..1000).map(|index| (index * 100, request(8, 1)));
    let replies = play(&mut flat("sim-stall: 2s"), load);
    let mut waits: Vec<_> = replies.iter().map(|r| r[0].at - ms(r[0].id * 100)).collect();
    waits.sort();
    assert_eq!((waits[499], waits[989]), (ms(10), ms(1510)));
}

#[test]
fn a_stalled_request_holds_up_no_other() {
    let mut engine = flat("max-num-seqs: 1\nsim-request-stall-share: 0.1");
    let replies = play(&mut engine, (0..2000).map(|index| (index * 10, request(8, 1))));
    let waited = |time| replies.iter().filter(|r| r[0].at == ms(r[0].id * 10 + time)).count();
    assert_eq!(waited(10) + waited(1010), 2000);
    assert!((150..250).contains(&waited(1010)));
}

#[test]
fn replies_fail_halfway_or_stop_short() {
    let ends = |yaml| -> Vec<_> { alone(yaml).iter().map(|e| (e.tokens, e.finish)).collect() };
    let error = Some(Finish::Error);
    assert_eq!(ends("sim-stream-error-share: 1"), [(1, None), (2, None), (2, error)]);
    assert_eq!(ends("sim-max-reply-tokens: 2"), [(1, None), (2, Some(Finish::Stop))]);
    assert_eq!(ends("sim-max-reply-tokens: 4")[3], (4, Some(Finish::Length)));
}

#[test]
fn a_share_of_requests_is_refused() {
    let mut engine = flat("sim-error-share: 0.25\nsim-error-status: 503");
    let refused = (0..2000).filter_map(|_| engine.submit(ms(0), request(8, 1)).err());
    let refused: Vec<_> = refused.map(Refusal::status).collect();
    assert!((430..570).contains(&refused.len()));
    assert!(refused.iter().all(|&status| status == 503));
}

#[test]
fn a_full_queue_refuses_until_it_moves() {
    let mut engine = flat("max-num-seqs: 1\nsim-max-queue: 2");
    let answers = [(); 3].map(|()| engine.submit(ms(0), request(8, 9)));
    assert_eq!(answers, [Ok(()), Ok(()), Err(Refusal::QueueFull)]);
    engine.step(ms(0));
    assert_eq!(engine.submit(ms(10), request(8, 9)), Ok(()));
}

#[test]
fn faults_and_the_run_factor_change_between_steps() {
    let mut engine = flat("");
    engine.submit(ms(0), request(8, 9)).unwrap();
    assert_eq!(engine.step(ms(0)).end, ms(10));
    let calm = engine.gpu(ms(10));
    engine.set_faults(Faults { throttle: 2.0, ..Faults::default() }).unwrap();
    assert!(engine.set_faults(Faults { slowdown: f64::NAN, ..Faults::default() }).is_err());
    engine.set_run_factor(1.5);
    assert_eq!(engine.step(ms(10)).end, ms(40));
    let hot = engine.gpu(ms(40));
    assert_eq!((calm.throttle_reasons, hot.throttle_reasons), (0, 0x20));
    assert_eq!(hot.clock_mhz, calm.clock_mhz / 2.0);
}

/// The root mean square of log(time / 10 ms).
fn sigma(steps: &[Duration]) -> f64 {
    let squares = steps.iter().map(|step| step.div_duration_f64(ms(10)).ln().powi(2));
    (squares.sum::<f64>() / steps.len() as f64).sqrt()
}

#[test]
fn noise_has_its_size_and_follows_its_seed() {
    let steps = |profile: &Profile, seed, count: u32| -> Vec<_> {
        let mut engine = Engine::new(Profile { seed: Some(seed), ..profile.clone() }).unwrap();
        let reply = play(&mut engine, [(0, request(8, count + 1))]).remove(0);
        reply.windows(2).map(|pair| pair[1].at - pair[0].at).collect()
    };
    let jittery = flat("sim-step-noise: 0.1").profile().clone();
    assert!((sigma(&steps(&jittery, 1, 2000)) - 0.1).abs() < 0.01);
    assert_eq!(steps(&jittery, 1, 9), steps(&jittery, 1, 9));
    assert_ne!(steps(&jittery, 1, 9), steps(&jittery, 2, 9));

    let lucky = flat("sim-process-noise: 0.1").profile().clone();
    let processes: Vec<_> = (0..1000).map(|seed| steps(&lucky, seed, 2)).collect();
    assert!(processes.iter().all(|steps| steps[0] == steps[1]));
    assert!((sigma(&processes.concat()) - 0.1).abs() < 0.01);
}

#[test]
fn it_sleeps_only_when_left_alone_and_wakes_cold() {
    let mut engine = flat("sim-sleep-after: 1s\nsim-cold-start: 5s");
    play(&mut engine, [(0, Request { output_tokens: 200, ..sharing(1, 32, 40) })]);
    assert!(!engine.is_asleep(ms(2999)), "the reply ended at 2 s");
    assert_eq!(engine.wake(ms(2999)), ms(2999));
    assert!(!engine.is_asleep(ms(3998)) && engine.is_asleep(ms(3999)));

    let replies = play(&mut engine, [(4000, sharing(1, 32, 40)), (8000, request(8, 1))]);
    assert_eq!([times(&replies[0]), times(&replies[1])], [[9010], [9010]]);
    assert_eq!((replies[0][0].cached_tokens, engine.stats().cold_starts), (0, 1));
}
