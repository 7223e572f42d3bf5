//! A config is refused or can be scheduled. What follows a zero byte is each file that it names.
#![no_main]

use std::path::Path;

use infercanary_model::{config::Config, schedule::Schedule};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (yaml, file) = input.split_once('\0').unwrap_or((input, ""));
    let Ok(config) = Config::parse(yaml, Path::new(""), &|_| Ok(file.into())) else { return };
    for target in &config.targets {
        let _ = (target.api_url("models"), target.page_url("metrics"), target.clone().for_pull_request(7));
        for pattern in config.patterns_for(target) {
            let _ = (target.workload(&pattern), pattern.fits(4096), pattern.silence());
            let requests: Vec<_> = Schedule::new(&pattern, 0).take(200).collect();
            assert!(!requests.is_empty() && requests.is_sorted_by_key(|planned| planned.at));
            for planned in requests {
                assert!(planned.at <= pattern.duration().unwrap_or_default());
                assert!(planned.prompt_tokens > 0 && (planned.output_tokens > 0 || !target.api.generates()));
                let own = pattern.shapes[planned.shape].prompts.iter().zip(planned.prompt);
                for body in own.map(|(prompts, index)| prompts.all()[index].body(Some("mark "))) {
                    assert!(serde_json::from_str::<infercanary_model::Fields<'_>>(&body).is_ok());
                }
            }
        }
    }
});
