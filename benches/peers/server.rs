//! A server with known timing, which logs the TTFT that it gave each request.

use std::{
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpSocket, TcpStream},
    time::{Instant, sleep_until},
};

const FIRST_TOKEN: Duration = Duration::from_millis(50);
const STALL: Duration = Duration::from_secs(2);
const CHUNK: &str = r#"data: {"id":"chatcmpl-a0e00040ca2b81ee","object":"chat.completion.chunk","created":1798872534,"model":"m","choices":["#;

#[derive(Clone, Copy)]
pub struct Timing {
    pub gap: Duration,
    /// Nothing is written for two seconds from the arrival of this request.
    pub stall_at: Option<usize>,
}

#[derive(Default)]
pub struct Log {
    /// From each request's arrival to the write of its first token, in seconds.
    pub ttft: Vec<f64>,
    pub tokens: u64,
    pub peak_streams: usize,
    streams: usize,
    arrived: usize,
    stalled_until: Option<Instant>,
}

pub struct Server {
    pub url: String,
    pub log: Arc<Mutex<Log>>,
}

impl Server {
    pub fn start(timing: Timing) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let listener = socket.listen(4096).unwrap();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), log: Arc::default() };
        let log = server.log.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(connection(socket, timing, log.clone()));
            }
        });
        server
    }
}

async fn connection(socket: TcpStream, timing: Timing, log: Arc<Mutex<Log>>) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut socket = BufReader::new(socket);
    while !socket.fill_buf().await?.is_empty() {
        let (arrived, mut head) = (Instant::now(), String::new());
        while !head.ends_with("\r\n\r\n") && socket.read_line(&mut head).await? > 0 {}
        let length = head
            .to_lowercase()
            .split_once("content-length:")
            .and_then(|(_, rest)| rest.lines().next()?.trim().parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        socket.read_exact(&mut body).await?;
        if head.starts_with("POST /v1/chat/completions") {
            stream(socket.get_mut(), &serde_json::from_slice(&body)?, arrived, timing, &log).await?;
        } else {
            let (status, page) = if head.starts_with("GET /v1/models") {
                (200, r#"{"data":[{"id":"m"}]}"#)
            } else {
                (404, "")
            };
            socket
                .write_all(
                    format!("HTTP/1.1 {status} X\r\ncontent-length: {}\r\n\r\n{page}", page.len()).as_bytes(),
                )
                .await?;
        }
    }
    Ok(())
}

fn framed(event: &str) -> String {
    format!("{:x}\r\n{event}\n\n\r\n", event.len() + 2)
}

/// Streams as vLLM does, with a running count for the clients that ask for one.
async fn stream(
    socket: &mut TcpStream,
    request: &Value,
    arrived: Instant,
    timing: Timing,
    log: &Mutex<Log>,
) -> io::Result<()> {
    let tokens = request["max_tokens"].as_u64().or(request["max_completion_tokens"].as_u64()).unwrap_or(16);
    let prompt = request["messages"].to_string().split(' ').count() as u64;
    let usage = |done: u64| {
        format!(
            r#","usage":{{"prompt_tokens":{prompt},"total_tokens":{},"completion_tokens":{done}}}"#,
            prompt + done
        )
    };
    let running = request["stream_options"]["continuous_usage_stats"] == true;
    let chunk = |delta: &str, finish: &str, done| {
        let usage = if running { usage(done) } else { String::new() };
        framed(&format!(
            r#"{CHUNK}{{"index":0,"delta":{{{delta}}},"logprobs":null,"finish_reason":{finish}}}]{usage}}}"#
        ))
    };
    {
        let mut log = log.lock().unwrap();
        (log.arrived, log.streams) = (log.arrived + 1, log.streams + 1);
        log.peak_streams = log.peak_streams.max(log.streams);
        if timing.stall_at == Some(log.arrived) {
            log.stalled_until = Some(arrived + STALL);
        }
    }
    socket
        .write_all(
            b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n",
        )
        .await?;
    let mut due = arrived + FIRST_TOKEN;
    for done in 1..=tokens {
        sleep_until(due).await;
        let stalled_until = log.lock().unwrap().stalled_until.filter(|until| *until > due);
        if let Some(until) = stalled_until {
            due = until;
            sleep_until(due).await;
        }
        let mut bytes =
            if done == 1 { chunk(r#""role":"assistant","content":"""#, "null", 0) } else { String::new() };
        bytes += &chunk(r#""content":" word""#, if done == tokens { r#""length""# } else { "null" }, done);
        if done == tokens {
            bytes += &(framed(&format!("{CHUNK}]{}}}", usage(done))) + &framed("data: [DONE]") + "0\r\n\r\n");
        }
        // One-token requests are a client's set-up, which it does not report.
        if done == 1 && tokens > 1 {
            log.lock().unwrap().ttft.push(arrived.elapsed().as_secs_f64());
        }
        socket.write_all(bytes.as_bytes()).await?;
        due += timing.gap;
    }
    let mut log = log.lock().unwrap();
    (log.tokens, log.streams) = (log.tokens + tokens, log.streams - 1);
    Ok(())
}
