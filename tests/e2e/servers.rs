//! What is sent to each kind of server, and how it gets there.

use std::sync::{Arc, Mutex};

use infercanary_model::Metric;
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::support::{
    mock::{self, Mock, Request},
    process::free_address,
    programs::{Desk, Exporter, PATIENT, pattern, run_once, simulator},
};

#[tokio::test]
async fn each_server_gets_the_most_exact_request_that_it_accepts() {
    for (server, status, refused, kept) in [
        (
            "vLLM, SGLang, llama.cpp, TGI and Ollama",
            400,
            &[][..],
            &["continuous_usage_stats", "ignore_eos", "max_tokens"][..],
        ),
        (
            "TensorRT-LLM and Dynamo, when strict",
            422,
            &["continuous_usage_stats"],
            &["include_usage", "ignore_eos", "max_tokens"],
        ),
        ("a gateway", 400, &["continuous_usage_stats", "ignore_eos"], &["include_usage", "max_tokens"]),
        (
            "a reasoning model",
            400,
            &["ignore_eos", "temperature", "max_tokens"],
            &["include_usage", "max_completion_tokens"],
        ),
        ("an old server", 400, &["stream_options"], &["max_tokens"]),
    ] {
        let has =
            |request: &Request, field: &str| request.body.to_string().contains(&format!("\"{field}\":"));
        let mock = Mock::answering(move |request| match refused.iter().any(|field| has(request, field)) {
            true => mock::reply(status, "unknown field"),
            false => request.served(),
        })
        .await;
        let run =
            run_once(&mock.url, &pattern(4, 50, "").replace("prompt_tokens: 40", "prompt_tokens: 1000"))
                .await;
        assert_eq!((run.outcomes.ok, mock.traffic().len()), (4, 4), "{server}");
        assert!(run.shapes["s"].prompt_tokens.abs_diff(4000) <= 80, "{server}: {run:?}");
        for request in mock.traffic() {
            assert!(kept.iter().all(|field| has(&request, field)), "{server}: {}", request.body);
            // TGI and Ollama refuse token ids, and several servers refuse or ignore the others.
            assert!(
                request.body["messages"][0]["content"].is_string()
                    && !has(&request, "min_tokens")
                    && !has(&request, "cache_salt")
            );
            assert_eq!(request.headers["x-infercanary"], "1");
        }
    }
}

#[tokio::test]
async fn one_seed_gives_the_same_lengths_and_only_the_cache_hits_that_were_asked_for() {
    let server = simulator("sim-max-reply-tokens: 3");
    let config = "patterns: [{name: p, stages: [{duration: 1s, rate: 30}], shapes: [
        {name: new, prompt_tokens: {min: 100, max: 900}, output_tokens: 5},
        {name: shared, prompt_tokens: 400, output_tokens: 2, shared_prefix_tokens: 320}]}]";
    let (first, second) = (run_once(&server.url(), config).await, run_once(&server.url(), config).await);
    assert_eq!(
        (first.offered, first.shapes["new"].prompt_tokens),
        (second.offered, second.shapes["new"].prompt_tokens)
    );
    for run in [first, second] {
        let (new, shared) = (&run.shapes["new"], &run.shapes["shared"]);
        assert_eq!(
            (new.cached_tokens, new.short_replies, shared.short_replies),
            (Some(0), new[Metric::Ttft].count, 0)
        );
        assert_eq!(shared.repeated_tokens, 320 * (shared[Metric::Ttft].count - 1));
        assert!(
            (shared.repeated_tokens / 2..=shared.repeated_tokens).contains(&shared.cached_tokens.unwrap()),
            "{shared:?}"
        );
    }
}

#[tokio::test]
async fn a_key_is_rotated_goes_only_to_its_target_and_is_never_shown() {
    let key = Arc::new(Mutex::new("sk-first"));
    let (wanted, elsewhere) = (key.clone(), Mock::answering(Request::served).await);
    let mock = Mock::answering(move |request| match &request.headers["authorization"] {
        sent if sent.ends_with(*wanted.lock().unwrap()) => request.served(),
        sent => mock::reply(401, &format!("wrong key: {sent}")),
    })
    .await;
    let keys = format!(
        "http: {{api_key: {{file: key}}}}, replicas: {{urls: ['{0}/metrics']}}, gpus: {{url: '{0}'}}",
        elsewhere.url
    );
    let desk = Desk::new(&format!(
        "{PATIENT}targets: [{{name: t, url: '{}', dedicated: true, {keys}}}]\n{}",
        mock.url,
        pattern(3, 100, "")
    ));
    desk.write("key", "sk-first\n");
    let exporter =
        Exporter::start_with(desk, |command| command.args(["--config.file=c.yaml", "--log.level=debug"]))
            .await;
    exporter.until("last_run_delivery_ratio", &[], |delivery| delivery == 1.0).await;
    *key.lock().unwrap() = "sk-second";
    exporter.until("last_run_delivery_ratio", &[], |delivery| delivery == 0.0).await;
    let refusal = exporter.desk.infercanary("run --config c.yaml").await.expect(2).stderr;
    exporter.desk.write("key", "sk-second");
    exporter.until("last_run_delivery_ratio", &[], |delivery| delivery == 1.0).await;

    let shown = [
        exporter.process.log(),
        exporter.get("/").await,
        exporter.get("/metrics").await,
        exporter.get("/api/v1/runs").await,
        refusal,
    ];
    assert!(
        shown[0].contains("wrong key: Bearer <secret>") && !shown.concat().contains("sk-"),
        "{}",
        shown[0]
    );
    assert!(
        !elsewhere.requests().is_empty()
            && elsewhere.requests().iter().all(|request| !request.headers.contains_key("authorization"))
    );
}

#[tokio::test]
async fn a_proxy_carries_the_traffic() {
    // Nothing listens at the target, and the simulator answers whatever host a request names.
    let (url, proxy) = (format!("http://{}", free_address()), simulator(""));
    let config = format!(
        "targets: [{{name: t, url: '{url}', http: {{proxy: '{}'}}}}]\n{}",
        proxy.url(),
        pattern(3, 50, "")
    );
    assert_eq!(run_once(&url, &config).await.outcomes.ok, 3);
}

#[tokio::test]
#[expect(deprecated, reason = "the only provider that is compiled in will do")]
async fn a_private_ca_a_client_certificate_and_http2_work_past_the_stream_limit() {
    let desk = Desk::new("");
    desk.make_certificates();
    let certificate = |name| CertificateDer::from_pem_file(desk.path(name)).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(certificate("ca.pem")).unwrap();
    let mut tls = ServerConfig::builder()
        .with_client_cert_verifier(WebPkiClientVerifier::builder(roots.into()).build().unwrap())
        .with_single_cert(
            vec![certificate("server.pem")],
            PrivateKeyDer::from_pem_file(desk.path("server.key")).unwrap(),
        )
        .unwrap();
    tls.alpn_protocols = vec![b"h2".into()];

    // The simulator allows 200 streams on a connection. It stalls until all 250 requests are due.
    let server =
        simulator("sim-request-stall-share: 1\nsim-request-stall: 2s\nsim-step-ms: 1\nsim-request-ms: 0");
    let (listener, acceptor, behind) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), TlsAcceptor::from(Arc::new(tls)), server.address());
    let (url, connections) = (format!("https://{}", listener.local_addr().unwrap()), Arc::new(Mutex::new(0)));
    let counted = connections.clone();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            *counted.lock().unwrap() += 1;
            let accepted = acceptor.accept(socket);
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut accepted.await?, &mut TcpStream::connect(behind).await?)
                    .await
            });
        }
    });
    let run = async |http: &str| {
        desk.write(
            "c.yaml",
            &format!(
                "{PATIENT}targets: [{{name: t, url: '{url}', http: {{http2: true, {http}}}}}]\n{}",
                pattern(250, 50, "")
            ),
        );
        desk.infercanary("run --config c.yaml --format json").await
    };
    run("").await.refused("certificate");
    run("ca_file: ca.pem").await.refused("cannot reach");
    let summary = run("ca_file: ca.pem, cert_file: client.pem, key_file: client.key").await.runs().remove(0);
    assert_eq!((summary.outcomes.ok, summary.peak_in_flight), (250, 250));
    assert!(*connections.lock().unwrap() >= 250);
}

#[tokio::test]
async fn https_to_a_plain_server_names_the_fix() {
    let server = simulator("");
    Desk::new("")
        .infercanary(&format!("run --target https://{}", server.address()))
        .await
        .refused("try http://");
}
