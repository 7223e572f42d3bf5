use clap::Parser;

use super::*;

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    args: SimArgs,
}

fn load(yaml: &str, flags: &str) -> Result<Profile, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, yaml).unwrap();
    let line = ["sim", "--profile", file.path().to_str().unwrap()];
    Command::parse_from(line.into_iter().chain(flags.split_whitespace())).args.load()
}

#[test]
fn a_real_vllm_profile_is_read_in_either_spelling() {
    let yaml = "\u{feff}model: Qwen/Qwen2.5-0.5B-Instruct\r\n\
        dtype: half\nseed: 3\ngpu-memory-utilization: 0.9\nmax-num-queued-reqs: 9\n\
        compilation_config: {cudagraph_capture_sizes: [1, 2]}\n\
        max_num_seqs: 8\nmax-model-len: 8K\nmax-num-batched-tokens: 1.5k\nblock-size:\n\
        served-model-name: [qwen, alias]\nno_enable_prefix_caching: true\nsim_stall: 2s\n";
    let expected = Profile {
        max_num_seqs: 8,
        max_model_len: Some(8192),
        max_num_batched_tokens: 1500,
        served_model_name: "qwen".into(),
        enable_prefix_caching: false,
        faults: Faults { stall: Duration::from_secs(2), ..Faults::default() },
        ..Profile::default()
    };
    assert_eq!(Profile::from_yaml(yaml).unwrap(), expected);
    for yaml in ["", "# nothing\n", "max-model-len: auto", "max-model-len: -1"] {
        assert_eq!(Profile::from_yaml(yaml).unwrap(), Profile::default());
    }
}

#[test]
fn a_mistake_is_named() {
    for (yaml, message) in [
        ("max_num_seq: 8", "unknown key `max_num_seq`; did you mean `max-num-seqs`?"),
        ("Max-Num-Seqs: 8", "did you mean `max-num-seqs`?"),
        ("slowdown: 2", "did you mean `sim-slowdown`?"),
        ("sim-slowerdownish: 2", "did you mean `sim-slowdown`?"),
        ("max-num-seqs: many", "invalid value 'many' for '--max-num-seqs <N>'"),
        ("max-num-seqs: [1]", "`max-num-seqs` takes a single value"),
        ("max-num-seqs: 0", "max-num-seqs is 0; it must be from 1"),
        ("max-num-seqs: 1\nmax_num_seqs: 2", "`max-num-seqs` is set twice"),
        ("max-model-len: 0.5", "a whole number of tokens"),
        ("max-model-len: 2048\nnum-gpu-blocks-override: 64", "holds only 1024 tokens"),
        ("no-enable-prefix-caching: 3", "must be true or false"),
        ("sim-error-share: 5", "sim-error-share is 5; it must be from 0 to 1"),
        ("sim-stall: 2", "unit"),
        ("sim-stall: 1m", "shorter than sim-stall-every"),
        ("sim-request-stall-at: end", "first-token, mid-reply"),
        ("- max-num-seqs", "expected `key: value` lines"),
    ] {
        let error = Profile::from_yaml(yaml).unwrap_err().to_string();
        assert!(error.contains(message), "{yaml}: {error}");
    }
    let error = load("block-size: x", "").unwrap_err();
    assert!(matches!(error, Error::File { .. }), "{error}");
}

#[test]
fn typed_flags_override_the_file_and_defaults_do_not() {
    let yaml = "max-num-seqs: 8\nblock-size: 32\nsim-slowdown: 2";
    let profile = load(yaml, "--max-num-seqs 256 --sim-stall 1s").unwrap();
    assert_eq!((profile.max_num_seqs, profile.block_size), (256, 32));
    assert_eq!((profile.faults.slowdown, profile.faults.stall.as_secs()), (2.0, 1));

    for (in_file, flags, expected) in [
        (false, "", false),
        (false, "--enable-prefix-caching", true),
        (true, "--no-enable-prefix-caching", false),
        (true, "--no-enable-prefix-caching --enable-prefix-caching", true),
    ] {
        let profile = load(&format!("enable-prefix-caching: {in_file}"), flags).unwrap();
        assert_eq!(profile.enable_prefix_caching, expected, "{flags}");
    }
}
