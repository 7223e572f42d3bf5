//! A real Prometheus or VictoriaMetrics that scrapes the test's servers.

use std::{fs, net::SocketAddr, path::PathBuf, process::Command, time::Duration};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    process::{Process, free_address, tool, wait_until},
    serve::client,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Flavour {
    /// Prometheus 2.53.
    #[default]
    Two,
    /// Prometheus 3.
    Three,
    Victoria,
}

/// How to run it.
#[derive(Clone, Debug)]
pub struct Options {
    pub flavour: Flavour,
    /// Prometheus starts scraping only about five seconds after it is ready.
    pub targets: Vec<SocketAddr>,
    /// It is also the scrape timeout.
    pub interval: Duration,
    pub native_histograms: bool,
    pub rule_files: Vec<PathBuf>,
    /// More scrape configs.
    pub jobs: Vec<Value>,
    /// Its storage folder, if it is not to start empty.
    pub data: PathBuf,
    /// The certificate and key with which Prometheus serves HTTPS.
    pub tls: Option<[PathBuf; 2]>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            flavour: Flavour::default(),
            targets: Vec::new(),
            interval: Duration::from_millis(250),
            native_histograms: false,
            rule_files: Vec::new(),
            jobs: Vec::new(),
            data: "data".into(),
            tls: None,
        }
    }
}

impl Options {
    fn config(&self) -> Value {
        let interval = format!("{}ms", self.interval.as_millis());
        let mut jobs =
            vec![json!({"job_name": "infercanary", "static_configs": [{"targets": self.targets}]})];
        jobs.extend(self.jobs.clone());
        let mut config = json!({"global": {"scrape_interval": interval}, "scrape_configs": jobs});
        if self.flavour != Flavour::Victoria {
            config["global"]["evaluation_interval"] = interval.into();
            config["rule_files"] = json!(self.rule_files);
        }
        if self.native_histograms && self.has_native_histograms_setting() {
            config["global"]["scrape_native_histograms"] = true.into();
        }
        config
    }

    /// From 3.8 a setting takes the place of the feature flag, and earlier versions refuse it.
    fn has_native_histograms_setting(&self) -> bool {
        self.flavour == Flavour::Three && {
            let version = Command::new(tool("prometheus3")).arg("--version").output().unwrap().stdout;
            let version = String::from_utf8(version).unwrap();
            version.split('.').nth(1).unwrap().parse::<u32>().unwrap() >= 8
        }
    }
}

pub struct Prometheus {
    /// Such as `http://127.0.0.1:9090`.
    pub url: String,
    _process: Process,
    _folder: TempDir,
}

impl Prometheus {
    /// Starts it and waits until it is ready.
    pub async fn start(options: Options) -> Self {
        let (folder, address) = (TempDir::new().unwrap(), free_address());
        fs::write(folder.path().join("prometheus.yml"), options.config().to_string()).unwrap();
        let mut command = Command::new(tool(match options.flavour {
            Flavour::Two => "prometheus",
            Flavour::Three => "prometheus3",
            Flavour::Victoria => "victoria-metrics",
        }));
        if options.flavour == Flavour::Victoria {
            command.args(["-promscrape.config=prometheus.yml", "-storageDataPath"]).arg(&options.data);
            command.arg(format!("-httpListenAddr={address}"));
        } else {
            command.args(["--config.file=prometheus.yml", "--storage.tsdb.path"]).arg(&options.data);
            command.arg(format!("--web.listen-address={address}"));
            command.args(options.native_histograms.then_some("--enable-feature=native-histograms"));
        }
        if let Some([certificate, key]) = &options.tls {
            let web = json!({"tls_server_config": {"cert_file": certificate, "key_file": key}});
            fs::write(folder.path().join("web.yml"), web.to_string()).unwrap();
            command.arg("--web.config.file=web.yml");
        }
        let mut process = Process::start(command.current_dir(&folder));
        let url = format!("{}://{address}", if options.tls.is_some() { "https" } else { "http" });
        if options.tls.is_some() {
            let ready = async || process.log().contains("Server is ready").then_some(()).ok_or(process.log());
            wait_until("Prometheus is ready", ready).await;
        } else {
            process.wait_for(&format!("{url}/-/ready")).await;
        }
        Self { url, _process: process, _folder: folder }
    }

    /// The `result` of an instant query, which must succeed.
    pub async fn query(&self, query: &str) -> Vec<Value> {
        let request = client().get(format!("{}/api/v1/query", self.url)).query(&[("query", query)]);
        let answer: Value = request.send().await.unwrap().json().await.unwrap();
        answer["data"]["result"].as_array().unwrap_or_else(|| panic!("{query}: {answer}")).clone()
    }
}
