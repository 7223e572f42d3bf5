//! A server's list of models is refused, or gives a name that is fit for a label.
#![no_main]

use serde_json::Value;

libfuzzer_sys::fuzz_target!(|page: &str| {
    let list: Value = serde_json::from_str(page).unwrap_or_default();
    let Some(models) = list["data"].as_array() else { return };
    for wanted in [None, Some("smol")] {
        let said =
            infercanary_probe::choose_model(wanted, models).map(|model| model.name.unwrap_or_default());
        let (Ok(text) | Err(text)) = said;
        assert!(text.chars().count() < 400 && !text.contains(char::is_control));
    }
});
