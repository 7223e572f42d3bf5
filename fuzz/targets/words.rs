//! The short texts of flags, comments and logs.
#![no_main]

use infercanary_model::{
    Measure,
    config::{Address, Target},
    text::for_a_log,
};
use infercanary_report::verdict as render;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(address) = text.parse::<Address>() {
        let (origin, target) = (address.url().origin(), Target::new("t", address.clone()));
        let derived = [address.join("a"), target.api_url("models"), target.page_url("metrics")];
        assert!(derived.iter().all(|url| url.origin() == origin && url.password().is_none()));
        let _ = address.for_pull_request(u64::MAX).map(|preview| preview.url());
    }
    if let Ok(measure) = text.parse::<Measure>() {
        assert_eq!(measure.to_string().parse(), Ok(measure));
    }
    let (_, markdown) = render::failure(text);
    assert!(!markdown.contains(['<', '>', '\n', '\r']));
    assert!(markdown.split(['@', '#']).skip(1).all(|rest| rest.starts_with('\u{200b}')));
    // The runner ends a line at a carriage return too.
    let logged = for_a_log(text);
    assert!(
        logged.split(['\n', '\r']).all(|line| !line.trim_start().starts_with("::") && !line.contains("##["))
    );
});
