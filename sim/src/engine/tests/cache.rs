use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::*;

/// The cached tokens of each request, sent one after another.
fn hits(engine: &mut Engine, requests: impl IntoIterator<Item = Request>) -> Vec<u32> {
    let replies = play(engine, (0..).step_by(1000).zip(requests));
    replies.iter().map(|reply| reply[0].cached_tokens).collect()
}

#[test]
fn whole_blocks_of_a_shared_prefix_are_found_but_never_the_last_token() {
    let load = [sharing(1, 70, 100), sharing(1, 70, 100), sharing(2, 70, 100), sharing(1, 64, 64)];
    let mut engine = flat("");
    assert_eq!(hits(&mut engine, load.clone()), [0, 64, 0, 48]);
    assert_eq!((engine.stats().prefix_queries, engine.stats().prefix_hits), (364, 112));

    let mut engine = flat("no-enable-prefix-caching: true");
    assert_eq!(hits(&mut engine, load), [0; 4]);
    assert_eq!(engine.stats().prefix_queries, 0);
}

#[test]
fn a_hit_saves_its_prefill() {
    let mut engine = flat("max-num-batched-tokens: 32");
    let replies = play(&mut engine, [(0, sharing(1, 96, 100)), (100, sharing(1, 96, 100))]);
    assert_eq!([times(&replies[0]), times(&replies[1])], [[40], [110]]);
}

#[test]
fn hashed_pieces_match_up_to_the_first_that_differs() {
    let pieces = |hashes: [u64; 3]| Request {
        prefix: Prefix::Blocks { hashes: hashes.into(), tokens_each: 40 },
        ..request(121, 1)
    };
    let load = [[1, 2, 3], [1, 2, 4], [1, 5, 6]].map(pieces);
    assert_eq!(hits(&mut flat(""), load), [0, 80, 32]);
}

#[test]
fn the_least_recently_used_blocks_go_first() {
    let (a, b) = (sharing(1, 48, 49), sharing(2, 48, 49));
    // The prefixes fill 6 of 10 blocks, and the stranger needs 6: two more than are empty.
    let load = [a.clone(), b.clone(), a.clone(), request(95, 1), a, b];
    assert_eq!(hits(&mut flat("num-gpu-blocks-override: 10"), load), [0, 0, 48, 0, 48, 16]);
}

#[test]
fn a_full_cache_preempts_the_newest_request_which_recomputes_what_it_lost() {
    // Both need a third block for their 18th token. The first then evicts one of the second's two.
    for (caching, recomputed) in [(false, 33), (true, 17)] {
        let yaml = format!(
            "sim-step-ms: 10\nsim-request-ms: 0\nsim-prompt-token-ms: 1\n\
             num-gpu-blocks-override: 4\nenable-prefix-caching: {caching}"
        );
        let mut engine = Engine::new(Profile::from_yaml(&yaml).unwrap()).unwrap();
        let replies = play(&mut engine, vec![(0, request(16, 30)); 2]);
        let (first, second) = (times(&replies[0]), times(&replies[1]));
        assert_eq!((first.len(), second.len()), (30, 30));
        assert_eq!(first[..17], second[..17]);
        assert_eq!(second[17], first[29] + 10 + recomputed);
        let stats = engine.stats();
        assert_eq!((stats.preemptions, stats.prompt_tokens, stats.prefix_hits), (1, 32, 0));
    }
}

#[test]
fn under_any_pressure_every_reply_is_whole_and_no_block_is_lost() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let (mut preemptions, mut found) = (0, 0);
    for _ in 0..100 {
        let mut engine = Engine::new(Profile {
            block_size: 4,
            num_gpu_blocks_override: random.random_range(25..60),
            max_num_seqs: random.random_range(1..12),
            max_num_batched_tokens: random.random_range(1..80),
            enable_prefix_caching: random.random_bool(0.8),
            ..Profile::default()
        })
        .unwrap();
        let mut load = Vec::new();
        for index in 0..40 {
            let mut draw = |range| random.random_range::<u32, std::ops::Range<_>>(range);
            let request = sharing(draw(0..3).into(), draw(0..60), draw(1..50));
            load.push((index * 20, Request { output_tokens: draw(1..50), ..request }));
        }
        let replies = play(&mut engine, load.clone());
        for ((_, request), reply) in load.iter().zip(&replies) {
            assert!(reply.iter().map(|event| event.tokens).eq(1..=request.output_tokens));
            assert!(reply[0].cached_tokens < request.prompt_tokens);
        }
        assert_eq!(engine.stats().kv_usage, 0.0);
        preemptions += engine.stats().preemptions;
        found += engine.stats().prefix_hits;
    }
    assert!(preemptions > 100 && found > 100, "{preemptions} preemptions, {found} hits");
}
