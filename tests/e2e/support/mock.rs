//! An LLM server that a test scripts down to the socket.

use std::{
    collections::HashMap,
    io,
    pin::Pin,
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

pub const STREAM_HEAD: &str =
    "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n";
pub const TOKEN: &str = "data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}]}\n\n";

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    /// By their names in lower case.
    pub headers: HashMap<String, String>,
    pub body: Value,
    /// The body as it came.
    pub text: String,
    /// How many requests its connection had carried before.
    pub reused: usize,
}

impl Request {
    pub fn prompt(&self) -> &str {
        self.body["prompt"].as_str().or(self.body["messages"][0]["content"].as_str()).unwrap_or_default()
    }

    pub fn output_tokens(&self) -> u64 {
        self.body["max_tokens"].as_u64().or(self.body["max_completion_tokens"].as_u64()).unwrap()
    }

    /// It asks for a completion, and not for a page.
    pub fn is_completion(&self) -> bool {
        self.path.ends_with("completions")
    }

    /// It is part of a run.
    pub fn is_traffic(&self) -> bool {
        self.is_completion() && !self.is_setup()
    }

    /// The answer of a healthy server that lists one model and has no other page.
    pub fn answered(&self) -> String {
        match &*self.path {
            _ if self.is_completion() => self.served(),
            "/v1/models" => reply(200, r#"{"data": [{"id": "mock"}]}"#),
            _ => reply(404, ""),
        }
    }

    /// It is one of the small requests around a run, which find out what the server takes.
    pub fn is_setup(&self) -> bool {
        self.output_tokens() == 1 || self.prompt() == "Reply with only the word yes."
    }

    /// A whole reply, from a server that takes a token for every two letters.
    pub fn served(&self) -> String {
        let usage = json!({"prompt_tokens": self.prompt().len().div_ceil(2) + 3, "completion_tokens": self.output_tokens()});
        let last = json!({"choices": [{"delta": {}, "finish_reason": "length"}], "usage": usage});
        reply(
            200,
            &format!("{}data: {last}\n\ndata: [DONE]\n\n", TOKEN.repeat(self.output_tokens() as usize)),
        )
    }
}

pub fn reply(status: u16, body: &str) -> String {
    format!("HTTP/1.1 {status} X\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

/// Gives back the socket if it is to carry another request.
pub type Handled = Pin<Box<dyn Future<Output = io::Result<Option<TcpStream>>> + Send>>;

pub struct Mock {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Mock {
    /// Answers each completion with these bytes.
    pub async fn answering(answer: impl Fn(&Request) -> String + Send + Sync + 'static) -> Self {
        Self::start(move |request, socket| write(answer(&request), socket)).await
    }

    /// Lists one model, has no other page, and leaves completions to `handle`.
    pub async fn start(handle: impl Fn(Request, TcpStream) -> Handled + Send + Sync + 'static) -> Self {
        Self::start_listing(|| true, handle).await
    }

    /// The same, but it lists its model only while `is_up`.
    pub async fn start_listing(
        is_up: impl Fn() -> bool + Send + Sync + 'static,
        handle: impl Fn(Request, TcpStream) -> Handled + Send + Sync + 'static,
    ) -> Self {
        Self::start_bare(move |request, socket| match request.is_completion() {
            true => handle(request, socket),
            false => write(if is_up() { request.answered() } else { reply(404, "") }, socket),
        })
        .await
    }

    /// Leaves every request to `handle`, pages too.
    pub async fn start_bare(handle: impl Fn(Request, TcpStream) -> Handled + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mock =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let (handle, requests) = (Arc::new(handle), mock.requests.clone());
        tokio::spawn(async move {
            while let Ok((mut socket, _)) = listener.accept().await {
                let (handle, requests) = (handle.clone(), requests.clone());
                tokio::spawn(async move {
                    for reused in 0.. {
                        let request = read(&mut socket, reused).await?;
                        requests.lock().unwrap().push(request.clone());
                        socket = handle(request, socket).await.ok()??;
                    }
                    Some(())
                });
            }
        });
        mock
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    /// The requests of runs.
    pub fn traffic(&self) -> Vec<Request> {
        self.requests().into_iter().filter(Request::is_traffic).collect()
    }
}

pub fn write(bytes: String, mut socket: TcpStream) -> Handled {
    Box::pin(async move { socket.write_all(bytes.as_bytes()).await.map(|()| Some(socket)) })
}

async fn read(socket: &mut TcpStream, reused: usize) -> Option<Request> {
    let mut lines = BufReader::new(socket).lines();
    let path = lines.next_line().await.ok()??.split(' ').nth(1)?.to_owned();
    let mut headers = HashMap::new();
    while let Some((name, value)) = lines.next_line().await.ok()??.split_once(": ") {
        headers.insert(name.to_lowercase(), value.to_owned());
    }
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    lines.into_inner().read_exact(&mut body).await.ok()?;
    Some(Request {
        path,
        headers,
        body: serde_json::from_slice(&body).unwrap_or_default(),
        text: String::from_utf8_lossy(&body).into(),
        reused,
    })
}
