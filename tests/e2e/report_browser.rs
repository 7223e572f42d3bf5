//! The HTML report in headless Chromium.

use std::sync::{Arc, Mutex};

use axum::{Router, http::Uri, response::Html, routing::get};
use infercanary_judge::{self as judge, Case, Side};
use infercanary_model::{
    builtin::{self, Size},
    config::Config,
    run::Run,
};
use infercanary_report as report;
use infercanary_sim::{Player, Profile};
use serde::Deserialize;

use crate::support::{process::tool, serve::serve};

/// As markup it would ask this test's server for `/x`.
const HOSTILE: &str = r#""'></title></svg></table><img src=/x><script src=/x></script>"#;

/// Holds the report in two frames, and writes down what the browser made of each.
const INSPECTOR: &str = r#"<!doctype html><link rel="icon" href="data:,">
<iframe src="/report" width="1200"></iframe><iframe src="/without-policy" width="400"></iframe><pre></pre>
<script>
onload = () => document.querySelector("pre").textContent = encodeURIComponent(JSON.stringify(
  [frames[0], frames[1]].map(frame => {
    const page = frame.document, all = selector => [...page.querySelectorAll(selector)];
    const style = selector => frame.getComputedStyle(page.querySelector(selector));
    const light = colour => colour.match(/\d+/g).slice(0, 3).reduce((sum, part) => sum + +part, 0) / 765;
    return {
      text: page.body.textContent,
      fetched: frame.performance.getEntriesByType("resource").length,
      foreign: all("img, script, iframe, object, a").length,
      paper: light(style("section").backgroundColor),
      ink: light(style("h2").color),
      strokes: [".line.side0", ".line.side1"].map(selector => style(selector).stroke),
      curves: all(".line").filter(path => path.getTotalLength() > 50).length,
      overflows: page.documentElement.scrollWidth > frame.innerWidth,
    };
  })));
</script>"#;

#[derive(Debug, Deserialize)]
struct Seen {
    text: String,
    fetched: u32,
    foreign: u32,
    paper: f64,
    ink: f64,
    strokes: [String; 2],
    curves: u32,
    overflows: bool,
}

/// Three runs in which every name that a config or a server gives is hostile.
fn runs(profile: &str) -> Vec<Run> {
    let mut pattern = builtin::named("burst", Size::Demanding).unwrap();
    (pattern.name, pattern.shapes[0].name) = (HOSTILE.into(), HOSTILE.into());
    let mut player = Player::new(Profile::from_yaml(profile).unwrap()).unwrap();
    let play = |seed: u32| {
        let mut run = player.run(&pattern, seed);
        let (summary, identity) = (&mut run.summary, HOSTILE.to_string());
        (summary.target, summary.origin, summary.sequence) =
            (HOSTILE.into(), profile.into(), u64::from(seed) + 1);
        summary.replicas = [HOSTILE, "b"].map(|name| (name.into(), summary.figures.clone())).into();
        let known = &mut summary.identity;
        [&mut known.model, &mut known.gpu, &mut known.version, &mut known.revision]
            .into_iter()
            .for_each(|text| text.clone_from(&identity));
        run
    };
    (0..3).map(play).collect()
}

fn page() -> String {
    let sides = [runs(""), runs("max-num-seqs: 8")];
    let [baseline, candidate] =
        sides.each_ref().map(|runs| runs.iter().map(|run| run.summary.clone()).collect::<Vec<_>>());
    let side = |runs| Side { label: HOSTILE, runs, ..Side::default() };
    let (baseline, candidate, config) = (side(&baseline), side(&candidate), &Config::default());
    let verdict = judge::judge(&Case {
        baseline,
        candidate,
        history: &[],
        config,
        patterns: &[],
        out_of_time: false,
        now: 0.0,
    });
    report::html(&sides.concat(), Some(&verdict)).unwrap()
}

async fn inspect(url: &str, dark: bool) -> [Seen; 2] {
    let profile = tempfile::tempdir().unwrap();
    let output = tokio::process::Command::new(tool("chromium"))
        .args([
            "--headless",
            "--dump-dom",
            "--disable-gpu",
            "--disable-background-networking",
            "--no-proxy-server",
        ])
        .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        // Chromium's sandbox refuses to run as root.
        .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
        .arg(format!("--blink-settings=preferredColorScheme={}", u8::from(!dark)))
        .arg(format!("--user-data-dir={}", profile.path().display()))
        .arg(url)
        .kill_on_drop(true)
        .output();
    let output = tokio::time::timeout(std::time::Duration::from_secs(120), output).await.unwrap().unwrap();
    let dom = String::from_utf8_lossy(&output.stdout);
    let encoded = dom.split("pre>").nth(1).unwrap_or_else(|| panic!("{output:?}")).trim_end_matches("</");
    serde_json::from_str(&url::form_urlencoded::parse(encoded.as_bytes()).next().unwrap().0).unwrap()
}

#[tokio::test]
async fn the_report_is_readable_in_light_and_dark_fetches_nothing_and_keeps_names_text() {
    let page = page();
    // The page's policy would hide a fault in its escaping.
    let without_policy = page.replacen("Content-Security-Policy", "", 1);
    let strays = Arc::new(Mutex::new(Vec::new()));
    let log = strays.clone();
    let app = Router::new()
        .route("/", get(Html(INSPECTOR)))
        .route("/report", get(Html(page)))
        .route("/without-policy", get(Html(without_policy)))
        .fallback(async move |uri: Uri| log.lock().unwrap().push(uri));
    let url = format!("http://{}/", serve(app).await);
    for dark in [false, true] {
        for seen in inspect(&url, dark).await {
            assert_eq!((seen.fetched, seen.foreign, seen.overflows), (0, 0, false));
            assert!(
                seen.text.matches(HOSTILE).count() > 20 && seen.text.contains("sequence limit"),
                "{}",
                seen.text
            );
            assert!(
                (seen.paper < 0.5) == dark && (seen.paper - seen.ink).abs() > 0.6,
                "{} on {}",
                seen.ink,
                seen.paper
            );
            assert!(
                seen.strokes[0] != seen.strokes[1]
                    && seen.strokes.iter().all(|stroke| stroke.starts_with("rgb"))
            );
            assert_eq!(seen.curves, 18);
        }
    }
    assert!(strays.lock().unwrap().is_empty(), "{strays:?}");
}
