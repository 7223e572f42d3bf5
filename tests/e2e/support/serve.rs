//! HTTP inside the test's own process.

use std::net::SocketAddr;

use infercanary_model::config::Http;

/// Serves `app` on a free loopback port until the test ends.
pub async fn serve(app: axum::Router) -> SocketAddr {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async { axum::serve(listener, app).await });
    address
}

/// A client that leaves a compressed reply as it came.
pub fn raw_client() -> reqwest::Client {
    let transport =
        infercanary_io::http::Transport::new(&Http::default(), &"http://127.0.0.1".parse().unwrap());
    transport.unwrap().builder().no_gzip().build().unwrap()
}

/// A client for servers on loopback.
pub fn client() -> reqwest::Client {
    infercanary_io::http::client(&Http::default(), &"http://127.0.0.1".parse().unwrap()).unwrap()
}
