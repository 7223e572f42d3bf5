//! Drops clients that stall, which would otherwise hold a descriptor and a page for ever.

use std::{
    io,
    net::SocketAddr,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use axum::serve::Listener;
use tls_listener::{AsyncAccept, AsyncListener};
use tokio::net::{TcpListener, TcpStream};
use tokio_io_timeout::TimeoutStream;

/// Longer than Prometheus usually waits between scrapes, so that it keeps its connection.
const PATIENCE: Duration = Duration::from_secs(45);

type Connection = Pin<Box<TimeoutStream<TcpStream>>>;

pub(super) struct Impatient(pub TcpListener);

fn with_timeouts((socket, peer): (TcpStream, SocketAddr)) -> (Connection, SocketAddr) {
    let mut connection = TimeoutStream::new(socket);
    connection.set_read_timeout(Some(PATIENCE));
    connection.set_write_timeout(Some(PATIENCE));
    (Box::pin(connection), peer)
}

impl Listener for Impatient {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Connection, SocketAddr) {
        with_timeouts(Listener::accept(&mut self.0).await)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

impl AsyncAccept for Impatient {
    type Connection = Connection;
    type Address = SocketAddr;
    type Error = io::Error;

    fn poll_accept(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<io::Result<(Connection, SocketAddr)>> {
        self.0.poll_accept(context).map_ok(with_timeouts)
    }
}

impl AsyncListener for Impatient {
    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_client_that_neither_sends_nor_reads_is_given_up() {
        let mut listener = Impatient(TcpListener::bind("127.0.0.1:0").await.unwrap());
        let _client = TcpStream::connect(listener.0.local_addr().unwrap()).await.unwrap();
        let (mut connection, _) = Listener::accept(&mut listener).await;
        assert_eq!(connection.read_u8().await.unwrap_err().kind(), io::ErrorKind::TimedOut);
        assert_eq!(
            connection.write_all(&vec![0; 64 << 20]).await.unwrap_err().kind(),
            io::ErrorKind::TimedOut
        );
    }
}
