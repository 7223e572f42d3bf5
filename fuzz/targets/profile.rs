//! A profile of the simulator is refused or has a context.
#![no_main]

use infercanary_sim::Profile;

libfuzzer_sys::fuzz_target!(|yaml: &str| {
    if let Ok(profile) = Profile::from_yaml(yaml) {
        assert!(profile.context_length() > 0);
    }
});
