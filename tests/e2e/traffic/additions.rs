//! What the client adds to a request breaks no server, and hides nothing.

use std::{
    io::Write,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering},
    },
    time::Duration,
};

use flate2::{Compression, write::GzEncoder};
use infercanary_model::Metric;
use tokio::io::AsyncWriteExt;

use crate::support::{
    mock::{self, Mock, Request, TOKEN},
    programs::{Desk, Exporter, PATIENT, pattern, run_once},
};

#[tokio::test]
async fn a_gateway_that_holds_a_compressed_stream_back_is_seen() {
    const PAUSE: Duration = Duration::from_millis(300);
    for flushes in [true, false] {
        let mock = Mock::start(move |request, mut socket| {
            Box::pin(async move {
                assert!(request.headers["accept-encoding"].contains("gzip"));
                socket
                    .write_all(b"HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\nconnection: close\r\n\r\n")
                    .await?;
                let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
                gzip.write_all(TOKEN.as_bytes())?;
                if flushes {
                    gzip.flush()?;
                }
                socket.write_all(&std::mem::take(gzip.get_mut())).await?;
                tokio::time::sleep(PAUSE).await;
                gzip.write_all(request.served().split_once(TOKEN).unwrap().1.as_bytes())?;
                socket.write_all(&gzip.finish()?).await.map(|()| None)
            })
        })
        .await;
        let run = run_once(&mock.url, &pattern(5, 500, "")).await;
        let [ttft, gap] =
            [Metric::ServedTtft, Metric::LongestGap].map(|metric| run.shapes["s"][metric].p50.unwrap());
        // The pause falls either between two tokens or before the first.
        assert_eq!((run.outcomes.ok, gap > ttft), (5, flushes), "{ttft} and {gap}");
    }
}

#[tokio::test]
async fn a_server_that_refuses_tiny_limits_is_measured() {
    let mock = Mock::answering(|request| {
        if request.output_tokens() < 16 { mock::reply(400, "too few") } else { request.served() }
    })
    .await;
    let desk = Desk::new(&format!("{PATIENT}{}", pattern(3, 50, "")));
    let ran = desk.infercanary(&format!("run --target {} --config c.yaml --format json", mock.url)).await;
    assert!(ran.stderr.contains("every request asks for at least 16 tokens"), "{}", ran.stderr);
    assert_eq!(ran.runs()[0].shapes["s"].output_tokens, 3 * 16);
    assert_eq!(
        mock.requests().iter().rfind(|request| request.is_completion()).unwrap().body["ignore_eos"],
        true
    );
}

#[tokio::test]
async fn a_server_that_fails_forced_replies_is_sent_free_ones() {
    let mock =
        Mock::answering(|request| match request.body["ignore_eos"] == true && request.output_tokens() > 2 {
            true => mock::reply(
                200,
                &format!("{TOKEN}data: {{\"error\": {{\"message\": \"unexpected token\"}}}}\n\n"),
            ),
            false => request.served(),
        })
        .await;
    let desk = Desk::new(&format!("{PATIENT}{}", pattern(3, 50, "")));
    let ran = desk
        .infercanary(&format!("run --target {} --config c.yaml --format json --rounds 2", mock.url))
        .await;
    assert!(ran.stderr.contains("a reply's length is not forced"), "{}", ran.stderr);
    assert_eq!(
        Vec::from_iter(ran.runs().iter().map(|run| (run.sequence, run.outcomes.ok))),
        [(1, 3), (2, 3)]
    );

    let sound = Mock::answering(Request::served).await;
    let ran = desk
        .infercanary(&format!(
            "compare --baseline {} --candidate {} --config c.yaml --format json",
            sound.url, mock.url
        ))
        .await;
    assert!(
        ran.code != Some(0) && ran.stdout.contains("fails requests that the baseline serves"),
        "{}",
        ran.stdout
    );
}

#[tokio::test]
async fn a_server_that_just_fails_is_not_excused() {
    for one_in in [1, 2, 3] {
        let count = AtomicU32::new(0);
        let fails = move |request: &Request| {
            request.output_tokens() > 1 && count.fetch_add(1, Ordering::Relaxed).is_multiple_of(one_in)
        };
        let mock = Mock::answering(
            move |request| if fails(request) { mock::reply(500, "") } else { request.served() },
        )
        .await;
        let desk = Desk::new(&format!("{PATIENT}{}", pattern(6, 50, "")));
        let ran = desk.infercanary(&format!("run --target {} --config c.yaml --format json", mock.url)).await;
        assert_eq!(ran.runs()[0].outcomes.error, u64::from(6 / one_in));
    }
}

#[tokio::test]
async fn the_exporter_follows_a_server_that_stops_taking_a_field() {
    let is_strict = Arc::new(AtomicBool::new(false));
    let strict = is_strict.clone();
    let mock = Mock::answering(move |request| {
        match strict.load(Ordering::Relaxed) && request.text.contains("ignore_eos") {
            true => mock::reply(400, "unknown field"),
            false => request.served(),
        }
    })
    .await;
    let exporter = Exporter::start(&format!(
        "{PATIENT}targets: [{{name: t, url: '{}', dedicated: true}}]\n{}",
        mock.url,
        pattern(3, 50, "")
    ))
    .await;
    exporter.runs(1).await;
    is_strict.store(true, Ordering::Relaxed);
    let errors = exporter.until("errors_total", &[], |errors| errors > 0.0).await;
    let served = exporter.sum("requests_total", &[r#""ok""#]).await.unwrap();
    exporter.until("requests_total", &[r#""ok""#], |now| now > served + 9.0).await;
    assert!(errors <= 3.0 && exporter.sum("errors_total", &[]).await <= Some(3.0));
}
