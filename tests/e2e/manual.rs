//! The manual's example configs, list of metrics and links are true.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use infercanary_model::{Figure, config::Config, gpu::Field, series::Gauge};

use crate::support::programs::{Exporter, PATIENT, pattern, simulator};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The files with this extension in these folders of the project, with their text.
fn files(folders: &[&str], extension: &str) -> Vec<(PathBuf, String)> {
    let paths = folders
        .iter()
        .flat_map(|folder| fs::read_dir(Path::new(ROOT).join(folder)).unwrap())
        .map(|entry| entry.unwrap().path());
    let wanted = paths.filter(|path| path.extension().is_some_and(|found| found == extension));
    wanted.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn pages() -> Vec<(PathBuf, String)> {
    files(&["", "docs", "docs/examples"], "md")
}

#[test]
fn example_configs_are_valid() {
    let schema = Config::schema();
    let keys: Vec<_> = schema["properties"].as_object().unwrap().keys().collect();
    let mut configs = files(&["examples"], "yaml");
    for (path, page) in pages() {
        let blocks = page.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
        let ours = blocks.filter(|block| {
            block.lines().any(|line| keys.iter().any(|key| line.starts_with(&format!("{key}:"))))
        });
        configs.extend(ours.map(|block| (path.clone(), block.to_owned())));
    }
    let read = |path: &Path| match path.extension().is_some_and(|extension| extension == "csv") {
        true => Ok(b"time,prompt_tokens,output_tokens\n0,5,5".to_vec()),
        false => Ok(br#"{"prompt": "Hello"}"#.to_vec()),
    };
    assert!(configs.len() > 6);
    for (path, yaml) in configs {
        Config::parse(&yaml, Path::new(""), &read)
            .unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    }
    let answers = fs::read_to_string(Path::new(ROOT).join("docs/answers.md")).unwrap();
    for key in ["AnswerSettings", "OwnPrompt"]
        .iter()
        .flat_map(|part| schema["$defs"][part]["properties"].as_object().unwrap().keys())
    {
        assert!(answers.contains(&format!("{key}:")), "`{key}` is not in docs/answers.md");
    }
    let reference = fs::read_to_string(Path::new(ROOT).join("docs/configuration.md")).unwrap();
    for part in [&schema, &schema["$defs"]["Target"], &schema["$defs"]["Http"], &schema["$defs"]["Gate"]] {
        for key in part["properties"].as_object().unwrap().keys() {
            assert!(reference.contains(&format!("`{key}`")), "`{key}` is not in docs/configuration.md");
        }
    }
}

#[tokio::test]
async fn the_list_of_metrics_is_what_the_exporter_has() {
    let page = fs::read_to_string(Path::new(ROOT).join("docs/metrics.md")).unwrap();
    let mut listed = BTreeSet::new();
    for section in page.split("\n## ") {
        let prefixes = [("GPUs", "target_gpu_"), ("The last run", "last_run_")];
        let prefix =
            prefixes.iter().find(|(title, _)| section.starts_with(title)).map_or("", |(_, prefix)| prefix);
        let first_cells = section.lines().filter_map(|line| line.strip_prefix("| `")?.split("` |").next());
        listed.extend(
            first_cells.flat_map(|cell| cell.split("`, `")).map(|name| format!("infercanary_{prefix}{name}")),
        );
    }

    let server = simulator("sim-step-ms: 1");
    let target = format!(
        "{{name: t, url: '{0}', interval: 0s, sleeps: {{after: 1ms}}, gpus: {{url: '{0}/gpu/metrics'}}}}",
        server.url()
    );
    let config = format!(
        "{}targets: [{target}, {{name: awake, url: '{}'}}]\nobjectives: [{{measure: ttft_p95, under: 1s}}]\n{}",
        PATIENT.replace("answers: false", "answers: true").replace("heartbeat: 0s", "heartbeat: 1s"),
        server.url(),
        pattern(30, 300, "")
    );
    let exporter = Exporter::start(&config).await;
    // No one run has every figure, and no card every field.
    let last_run =
        Figure::ALL.iter().map(|figure| figure.name()).chain(Gauge::ALL.iter().map(|gauge| gauge.name()));
    let mut known: BTreeSet<_> = last_run.map(|name| format!("infercanary_last_run_{name}")).collect();
    known.extend(Field::ALL.iter().map(|field| format!("infercanary_target_gpu_{field}")));
    let complete = async || {
        let scrape = exporter.get("/metrics").await;
        let names = scrape.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
        known.extend(names.filter(|name| !name.starts_with("infercanary_gpu_")).map(String::from));
        let missing: Vec<_> = listed.difference(&known).collect();
        if missing.is_empty() { Ok(()) } else { Err(format!("{missing:?} never came")) }
    };
    crate::support::process::wait_until("every listed metric has been seen", complete).await;
    assert_eq!(known.difference(&listed).collect::<Vec<_>>(), [""; 0], "these are not in docs/metrics.md");
}

#[test]
fn links_lead_somewhere() {
    let anchor = |heading: &str| {
        heading
            .trim()
            .to_lowercase()
            .replace(' ', "-")
            .replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    let mut broken = Vec::new();
    for (path, page) in pages() {
        for link in page
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
            .filter(|link| !link.contains("://"))
        {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let text = fs::read_to_string(&target).unwrap_or_default();
            let mut headings = text
                .lines()
                .filter(|line| line.starts_with('#'))
                .map(|line| anchor(line.trim_start_matches('#')));
            if !target.exists() || !(wanted.is_empty() || headings.any(|heading| heading == wanted)) {
                broken.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
