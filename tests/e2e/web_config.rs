//! TLS and passwords on the exporter's own port.

use infercanary_io::http;
use infercanary_model::config::Http;
use serde_json::json;
use tokio::net::TcpStream;

use crate::support::{
    process::wait_until,
    programs::{Desk, EXPORTER, Exporter, Ran},
    prometheus::{Options, Prometheus},
    serve::client,
};

const TLS: &str = "tls_server_config: {cert_file: server.pem, key_file: server.key}\n";
const PASSWORD: &str = "pass:word";
const USERS: &str =
    "basic_auth_users: {scraper: '$2y$04$Rp/ZiXSwQn.DEIaXjT8nG.ygpVycgRT5mLAbx/M3RDciyRtpfpRla'}\n";

#[tokio::test]
async fn prometheus_scrapes_with_tls_and_a_password_and_both_can_be_rotated() {
    let desk = Desk::new("");
    desk.make_certificates();
    desk.write("web.yaml", &format!("{TLS}{USERS}"));
    let flags = ["--gpu-only", "--web.config.file=web.yaml"];
    let exporter = Exporter::start_with(desk, |command| command.args(flags)).await;
    let (desk, base) = (&exporter.desk, format!("https://{}", exporter.address));
    let _never_shakes_hands = TcpStream::connect(exporter.address).await.unwrap();
    let status = async |path: &str, name: &str, password: &str| {
        let trusting = Http { ca_file: Some(desk.path("ca.pem")), ..Http::default() };
        let client = http::client(&trusting, &base.parse().unwrap()).unwrap();
        let request = client.get(format!("{base}{path}"));
        let request = if name.is_empty() { request } else { request.basic_auth(name, Some(password)) };
        request.send().await.map(|reply| reply.status().as_u16()).ok()
    };
    for (path, name, password, expected) in [
        ("/metrics", "scraper", PASSWORD, 200),
        ("/metrics", "scraper", "wrong", 401),
        ("/metrics", "stranger", PASSWORD, 401),
        ("/metrics", "", "", 401),
        ("/", "", "", 401),
        ("/api/v1/runs", "", "", 401),
        ("/-/reload", "", "", 401),
        ("/-/ready", "", "", 200),
        ("/-/shard", "", "", 200),
    ] {
        assert_eq!(status(path, name, password).await, Some(expected), "{path} as {name:?}");
    }
    assert!(client().get(exporter.url("/-/ready")).send().await.is_err(), "it speaks no plain HTTP");

    desk.make_certificates();
    let job = json!({
        "job_name": "secure",
        "scheme": "https",
        "tls_config": {"ca_file": desk.path("ca.pem")},
        "basic_auth": {"username": "scraper", "password": PASSWORD},
        "static_configs": [{"targets": [exporter.address]}],
    });
    let interval = std::time::Duration::from_secs(1);
    let prometheus = Prometheus::start(Options { jobs: vec![job], interval, ..Options::default() }).await;
    wait_until("it is scraped", async || {
        prometheus.query("infercanary_build_info").await.pop().ok_or(String::new())
    })
    .await;

    desk.write("web.yaml", &format!("{TLS}{}", USERS.replace("scraper", "successor")));
    assert_eq!(status("/metrics", "scraper", PASSWORD).await, Some(401));
    assert_eq!(status("/metrics", "successor", PASSWORD).await, Some(200));
}

#[tokio::test]
async fn a_wrong_file_stops_the_start_and_later_lets_nobody_in() {
    let desk = Desk::new("");
    desk.make_certificates();
    for (yaml, said) in [
        (TLS.replace('}', ", client_ca_file: ca.pem}"), "unknown field `client_ca_file`"),
        (TLS.replace("server.key", "client.key"), "cannot use the certificate server.pem"),
        (USERS.replace("users", "user"), "unknown field `basic_auth_user`"),
        ("basic_auth_users: {a: hunter2}".into(), "the password of `a` is no bcrypt hash"),
    ] {
        desk.write("web.yaml", &yaml);
        Ran::of(desk.command(EXPORTER, "--gpu-only --web.config.file web.yaml --config.check"))
            .await
            .refused(said);
    }
    desk.write("web.yaml", USERS);
    let flags = ["--gpu-only", "--web.config.file=web.yaml"];
    let exporter = Exporter::start_with(desk, |command| command.args(flags)).await;
    for (yaml, expected) in [(USERS, 401), ("broken: [", 500), ("", 500)] {
        exporter.desk.write("web.yaml", yaml);
        let status = client().get(exporter.url("/metrics")).send().await.unwrap().status();
        assert_eq!(status, expected, "{yaml:?}");
    }
}
