//! The settings that a config's targets lend to a side that is not one of them.

use anyhow::{Result, ensure};
use infercanary_model::config::{Config, Http, Target};

/// `side` with the config's settings. `is_started` says that `--serve` starts it. What cannot be lent is said.
pub(super) fn lend(config: &Config, name: &str, side: Target, is_started: bool) -> Result<Target> {
    let same_server = |target: &&Target| target.url.url().origin() == side.url.url().origin();
    let own = config.targets.iter().find(same_server);
    let Some(lender) = own.or(config.targets.first()).filter(|_| !config.targets.contains(&side)) else {
        return Ok(side);
    };
    let traffic = |target: &Target| {
        let Target { model, api, stream, size, scale, patterns, extra_body, calibration, .. } =
            target.clone();
        (model, api, stream, size, scale, patterns, extra_body, calibration)
    };
    if let Some(other) = config.targets.iter().find(|other| traffic(other) != traffic(lender)) {
        ensure!(
            own.is_some(),
            "the config's targets `{}` and `{}` differ in their model or traffic, so it is unclear whose settings \
             the sides should have; give a config with one target",
            lender.name,
            other.name
        );
    }
    // A key stays with its own server, as a pull request chooses what the started one runs.
    let (keeps_http, keeps_gpus) = (own.is_some(), is_started);
    let left_out = [
        ("http", !keeps_http && lender.http != Http::default()),
        ("gpus", !keeps_gpus && lender.gpus.is_some()),
        ("replicas", lender.replicas.is_some()),
    ];
    for (key, _) in left_out.iter().filter(|(_, is_left_out)| *is_left_out) {
        tracing::warn!(
            "`{key}` of the target `{}` belongs to {}, and is not used for the {name}",
            lender.name,
            lender.url
        );
    }
    Ok(Target {
        http: if keeps_http { lender.http.clone() } else { side.http },
        gpus: lender.gpus.clone().filter(|_| keeps_gpus),
        url: side.url,
        revision: side.revision,
        revision_url: None,
        replicas: None,
        on_demand: false,
        ..lender.clone()
    })
}
