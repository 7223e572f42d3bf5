//! The metrics of vLLM, SGLang, llama.cpp and TGI under one set of names.

use std::collections::BTreeMap;

use infercanary_model::{ServerSample, Timer};

use super::exposition::{self, Series};

/// Labels that tell apart workers which all report the same requests.
const RANKS: [&str; 3] = ["tp_rank", "pp_rank", "moe_ep_rank"];

struct Page<'a> {
    series: Vec<Series<'a>>,
    model: &'a str,
}

/// A page's reading. Of several names for one thing, the first that is present counts.
pub fn parse(page: &str, model: &str) -> ServerSample {
    let page = Page {
        series: exposition::parse(page, &["vllm", "sglang", "llamacpp", "tgi", "process_start"]),
        model,
    };
    let llama_cached = page.sum(&["llamacpp_prompt_tokens_cached_total"]);
    // llama.cpp counts only the prompt tokens that it computed.
    let llama_prompt =
        page.sum(&["llamacpp_prompt_tokens_total"]).map(|computed| computed + llama_cached.unwrap_or(0.0));
    let mut prefill = page.timer(&["vllm_request_prefill_time_seconds"], None);
    for (name, label) in [
        ("sglang_per_stage_req_latency_seconds", ("stage", "prefill_forward")),
        ("tgi_batch_inference_duration", ("method", "prefill")),
    ] {
        prefill = Some(prefill)
            .filter(|timer| timer.sum.is_some())
            .unwrap_or_else(|| page.timer(&[name], Some(label)));
    }
    prefill.sum = prefill.sum.or(page.sum(&["llamacpp_prompt_seconds_total"]));
    ServerSample {
        started: page.sum(&["process_start_time_seconds"]),
        running: page.sum(&[
            "vllm_num_requests_running",
            "sglang_num_running_reqs",
            "llamacpp_requests_processing",
            "tgi_batch_current_size",
        ]),
        waiting: page.sum(&[
            "vllm_num_requests_waiting",
            "sglang_num_queue_reqs",
            "llamacpp_requests_deferred",
            "tgi_queue_size",
        ]),
        kv_usage: page.mean(&[
            "vllm_kv_cache_usage_perc",
            "vllm_gpu_cache_usage_perc",
            "sglang_token_usage",
            "llamacpp_kv_cache_usage_ratio",
        ]),
        preemptions: page.sum(&["vllm_num_preemptions_total", "sglang_num_retracted_requests_total"]),
        cache_hits: page
            .sum(&[
                "vllm_prefix_cache_hits_total",
                "vllm_gpu_prefix_cache_hits_total",
                "vllm_gpu_prefix_cache_hits",
            ])
            .or(llama_cached),
        cache_queries: (page.sum(&[
            "vllm_prefix_cache_queries_total",
            "vllm_gpu_prefix_cache_queries_total",
            "vllm_gpu_prefix_cache_queries",
        ]))
        .or(llama_cached.and(llama_prompt)),
        cache_hit_rate: page.mean(&["sglang_cache_hit_rate", "vllm_gpu_prefix_cache_hit_rate"]),
        prompt_tokens: page
            .sum(&["vllm_prompt_tokens_total", "sglang_prompt_tokens_total", "tgi_request_input_length_sum"])
            .or(llama_prompt),
        output_tokens: page.sum(&[
            "vllm_generation_tokens_total",
            "sglang_generation_tokens_total",
            "llamacpp_tokens_predicted_total",
            "tgi_request_generated_tokens_sum",
        ]),
        queue: page.timer(
            &["vllm_request_queue_time_seconds", "sglang_queue_time_seconds", "tgi_request_queue_duration"],
            None,
        ),
        prefill,
        ttft: page.timer(&["vllm_time_to_first_token_seconds", "sglang_time_to_first_token_seconds"], None),
        gap: page.timer(
            &[
                "vllm_inter_token_latency_seconds",
                "vllm_time_per_output_token_seconds",
                "sglang_inter_token_latency_seconds",
            ],
            None,
        ),
    }
}

impl Page<'_> {
    fn sum(&self, names: &[&str]) -> Option<f64> {
        names.iter().find_map(|name| self.values(name, None)).map(|values| values.iter().sum())
    }

    fn mean(&self, names: &[&str]) -> Option<f64> {
        names
            .iter()
            .find_map(|name| self.values(name, None))
            .map(|values| values.iter().sum::<f64>() / values.len() as f64)
    }

    fn timer(&self, names: &[&str], label: Option<(&str, &str)>) -> Timer {
        let part = |suffix: &str| {
            names
                .iter()
                .find_map(|name| self.values(&format!("{name}{suffix}"), label))
                .map(|values| values.iter().sum())
        };
        Timer { sum: part("_sum"), count: part("_count") }
    }

    /// One value for each engine.
    fn values(&self, name: &str, label: Option<(&str, &str)>) -> Option<Vec<f64>> {
        // Whether a prefix ends in `:` or `_` depends on the exposition format.
        let is_named = |found: &str| {
            found.len() == name.len()
                && found
                    .bytes()
                    .zip(name.bytes())
                    .all(|pair| matches!(pair, (b':', b'_')) || pair.0 == pair.1)
        };
        let has_label =
            |series: &Series<'_>| label.is_none_or(|(key, value)| series.label(key) == Some(value));
        let mut found: Vec<_> =
            self.series.iter().filter(|series| is_named(series.name) && has_label(series)).collect();
        // Where a page holds several models ours counts, and an empty priority is already the total.
        for (key, wanted) in [("model_name", self.model), ("priority", "")] {
            if found.iter().any(|series| series.label(key) == Some(wanted)) {
                found.retain(|series| series.label(key) == Some(wanted));
            }
        }
        let mut engines = BTreeMap::new();
        for series in found {
            let engine: Vec<_> = series.labels.iter().filter(|(key, _)| !RANKS.contains(key)).collect();
            engines.entry(engine).or_insert(series.value);
        }
        (!engines.is_empty()).then(|| engines.into_values().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kv_gauge_reads_the_same_under_either_name_or_both() {
        let (old, new) = ("vllm:gpu_cache_usage_perc 0.4\n", "vllm:kv_cache_usage_perc 0.4\n");
        for page in [old.to_owned(), new.to_owned(), format!("{old}{new}")] {
            assert_eq!(parse(&page, "").kv_usage, Some(0.4));
        }
    }

    #[test]
    fn each_servers_queue_is_found() {
        for name in
            ["sglang:num_queue_reqs", "sglang_num_queue_reqs", "vllm_num_requests_waiting", "tgi_queue_size"]
        {
            let sample = parse(&format!("{name} 3"), "");
            assert_eq!(sample, ServerSample { waiting: Some(3.0), ..ServerSample::default() });
        }
    }

    #[test]
    fn engines_add_up_but_ranks_priorities_and_other_models_do_not() {
        let vllm = r#"
            vllm:num_requests_running{engine="0",model_name="a"} 2
            vllm:num_requests_running{engine="1",model_name="a"} 3
            vllm:num_requests_running{engine="0",model_name="b"} 40
            vllm:kv_cache_usage_perc{engine="0",model_name="a"} 0.25
            vllm:kv_cache_usage_perc{engine="1",model_name="a"} 0.75"#;
        assert_eq!((parse(vllm, "a").running, parse(vllm, "a").kv_usage), (Some(5.0), Some(0.5)));
        let sglang = r#"
            sglang:num_running_reqs{tp_rank="0",dp_rank="0",priority=""} 4
            sglang:num_running_reqs{tp_rank="0",dp_rank="0",priority="1"} 3
            sglang:num_running_reqs{tp_rank="1",dp_rank="0",priority=""} 4
            sglang:num_running_reqs{tp_rank="2",dp_rank="1",priority=""} 2"#;
        assert_eq!(parse(sglang, "a").running, Some(6.0));
    }

    #[test]
    fn recorded_pages_of_real_servers_are_read() {
        let vllm = parse(include_str!("../../tests/captures/vllm/metrics.txt"), "smol");
        assert_eq!(
            (vllm.running, vllm.waiting, vllm.started),
            (Some(4.0), Some(4.0), Some(1_798_872_443.84))
        );
        assert_eq!(
            (vllm.prompt_tokens, vllm.output_tokens, vllm.queue.count),
            (Some(1472.0), Some(271.0), Some(14.0))
        );
        let rust = parse(include_str!("../../tests/captures/vllm-rust-frontend/metrics.txt"), "smol");
        assert_eq!(
            (rust.running, rust.preemptions, rust.started),
            (Some(4.0), Some(0.0), Some(1_798_873_132.26))
        );
        let llama = parse(include_str!("../../tests/captures/llama.cpp/metrics.txt"), "smol");
        assert_eq!((llama.running, llama.waiting, llama.kv_usage), (Some(4.0), Some(4.0), None));
        assert_eq!(
            (llama.prompt_tokens, llama.output_tokens, llama.prefill.sum),
            (Some(1381.0), Some(247.0), Some(8.68))
        );
    }
}
