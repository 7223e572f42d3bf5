use super::*;
use crate::{Finish, Refusal};

#[test]
fn a_step_costs_a_constant_plus_its_requests_and_prompt_tokens() {
    let mut engine = Engine::new(Profile::default()).unwrap();
    let replies = play(&mut engine, vec![(0, request(500, 2)); 2]);
    let prefill = Duration::from_micros(6900 + 2 * 340 + 1000 * 22);
    let decode = Duration::from_micros(6900 + 2 * 340);
    assert_eq!([replies[1][0].at, replies[1][1].at], [prefill, prefill + decode]);
    assert_eq!(replies[1][1].finish, Some(Finish::Length));
    assert_eq!((engine.stats().prompt_tokens, engine.stats().generation_tokens), (1000, 4));
}

#[test]
fn a_long_prompt_is_prefilled_in_chunks_beside_those_that_decode() {
    let mut engine = flat("max-num-batched-tokens: 100");
    let replies = play(&mut engine, [(0, request(1, 6)), (5, request(298, 1))]);
    assert_eq!(times(&replies[0]), [10, 20, 30, 40, 50, 60]);
    // Decoding takes one token of each budget, so three chunks of 99 leave a token for a fourth.
    assert_eq!(times(&replies[1]), [50]);
}

#[test]
fn requests_past_the_sequence_limit_wait_their_turn() {
    let mut engine = flat("max-num-seqs: 2");
    let replies = play(&mut engine, vec![(0, request(8, 3)); 5]);
    let firsts: Vec<_> = replies.iter().map(|reply| times(reply)[0]).collect();
    assert_eq!(firsts, [10, 10, 40, 40, 70]);
    let stats = engine.stats();
    assert!((stats.queue_time.sum - 0.12).abs() < 1e-9);
    assert!((stats.prefill_time.sum - 0.05).abs() < 1e-9);
    assert!((stats.decode_time.sum - 0.10).abs() < 1e-9);
    assert_eq!(stats.inter_token.buckets()[0], (0.01, 10));
}

#[test]
fn a_step_never_takes_a_request_from_its_future() {
    let mut engine = flat("");
    engine.submit(ms(0), request(8, 2)).unwrap();
    engine.submit(ms(5), Request { id: 1, ..request(8, 2) }).unwrap();
    assert_eq!(engine.step(ms(0)).events.len(), 1);
    assert_eq!(engine.step(ms(10)).events.len(), 2);
}

#[test]
fn the_context_cuts_a_reply_and_refuses_a_prompt() {
    let mut engine = flat("max-model-len: 100");
    assert_eq!(play(&mut engine, [(0, request(96, 50))])[0].len(), 4);
    let (prompt, context) = (100, 100);
    assert_eq!(engine.submit(ms(50), request(100, 1)), Err(Refusal::TooLong { prompt, context }));
    assert_eq!(engine.submit(ms(50), request(0, 1)), Err(Refusal::Empty));
    assert_eq!(engine.submit(ms(50), request(1, 0)), Err(Refusal::Empty));
}

#[test]
fn an_abort_frees_the_place_and_the_blocks() {
    let mut engine = flat("max-num-seqs: 1\nnum-gpu-blocks-override: 10");
    for id in 0..3 {
        engine.submit(ms(0), Request { id, ..request(32, 50) }).unwrap();
    }
    engine.step(ms(0));
    let gauges = |stats: &crate::Stats| (stats.running, stats.waiting, stats.kv_usage);
    assert_eq!(gauges(engine.stats()), (1, 2, 0.2));
    for id in [0, 1, 99] {
        engine.abort(id);
    }
    assert_eq!(gauges(engine.stats()), (0, 1, 0.0));
    assert_eq!(engine.stats().aborted, 2);
    assert_eq!(engine.step(ms(10)).events[0].id, 2);
}

#[test]
fn the_gpu_is_busy_during_steps_only() {
    let mut engine = flat("");
    play(&mut engine, [(0, request(8, 50))]);
    assert_eq!(engine.gpu(ms(495)).utilization, 0.495);
    assert_eq!(engine.gpu(ms(1250)).utilization, 0.25);
    let idle = engine.gpu(ms(2000));
    assert_eq!((idle.utilization, idle.throttle_reasons), (0.0, 1));
    assert_eq!(idle.joules, 0.5 * 70.0 + 1.5 * 25.0);
}
