//! Opens a port. Whatever is served on it sits behind the token and TLS, beside `/metrics`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use adsl_planner::error::{Context, Error, Result};
use axum::middleware::from_fn_with_state;
use axum::routing::get;
use tokio::net::{TcpListener, lookup_host};
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};

use super::causes::causes;
use super::metrics;
use super::token::{self, Token};

/// How many bytes may be in flight to a peer. HTTP/2's default of 64 KiB would throttle record batches, and what is in
/// flight may wait in memory, beside `--memory`, for each peer.
pub(super) const WINDOW: u32 = 4 << 20;

/// With HTTP/2's default of 16 KiB, each of a large message's frames would cost a system call.
pub(crate) const FRAME: u32 = 1 << 20;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct ServerFlags {
    /// Serve TLS with this certificate chain (PEM)
    #[arg(long, value_name = "FILE", env = "ADSL_TLS_CERT", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's private key (PEM)
    #[arg(long, value_name = "FILE", env = "ADSL_TLS_KEY", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Listen beyond loopback although ADSL_TOKEN is not set
    #[arg(long)]
    pub insecure: bool,
}

impl ServerFlags {
    /// Binds `HOST:PORT`; port 0 takes any that is free.
    pub async fn bind(&self, address: &str, token: Token) -> Result<Listener> {
        let resolved = lookup_host(address).await.or_invalid(format_args!("cannot listen on `{address}` (HOST:PORT)"));
        let resolved: Vec<SocketAddr> = resolved?.collect();
        let exposed = resolved.iter().any(|socket| !socket.ip().to_canonical().is_loopback());
        if exposed && !token.is_set() && !self.insecure {
            return Err(Error::Invalid(format!(
                "anyone who can reach {address} could use it: set ADSL_TOKEN, listen on 127.0.0.1, or pass --insecure"
            )));
        }
        let server = self.server()?;
        let socket = TcpListener::bind(&resolved[..]).await.or_fault(format_args!("cannot listen on {address}"))?;
        let address = socket.local_addr().or_fault(format_args!("cannot listen on {address}"))?;
        Ok(Listener { socket, address, server, token })
    }

    fn server(&self) -> Result<Server> {
        let server = Server::builder()
            .accept_http1(true)
            .initial_stream_window_size(WINDOW)
            .initial_connection_window_size(WINDOW)
            .max_frame_size(FRAME)
            .http2_keepalive_interval(Some(Duration::from_secs(30)))
            // On a slow link, a ping waits behind all that is in flight.
            .http2_keepalive_timeout(Some(Duration::from_secs(600)));
        let (Some(cert), Some(key)) = (&self.tls_cert, &self.tls_key) else { return Ok(server) };
        let read = |path: &PathBuf| std::fs::read(path).or_invalid(format_args!("cannot read {}", path.display()));
        let tls = ServerTlsConfig::new().identity(Identity::from_pem(read(cert)?, read(key)?));
        server
            .tls_config(tls.timeout(Duration::from_secs(10)))
            .map_err(|error| causes(&error))
            .or_invalid(format_args!("{} and {} are not a PEM certificate and its key", cert.display(), key.display()))
    }
}

/// A port that is bound, and not yet served.
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    server: Server,
    token: Token,
}

impl Listener {
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until `shutdown` resolves and the calls under way have ended.
    pub async fn serve(mut self, routes: Routes, shutdown: impl Future<Output = ()>) -> Result<()> {
        let guarded = routes
            .into_axum_router()
            .route("/metrics", get(metrics::scrape))
            .layer(from_fn_with_state(self.token, token::guard));
        let incoming = TcpIncoming::from(self.socket).with_nodelay(Some(true));
        let served = self.server.add_routes(guarded.into()).serve_with_incoming_shutdown(incoming, shutdown).await;
        served.map_err(|error| causes(&error)).or_fault(format_args!("cannot serve on {}", self.address))
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tonic::Code;
    use tonic_health::pb::HealthCheckRequest;
    use tonic_health::pb::health_client::HealthClient;

    use super::*;
    use crate::net::ClientFlags;

    async fn serve_health(flags: ServerFlags) -> u16 {
        let listener = flags.bind("127.0.0.1:0", Token::new("sesame").unwrap()).await.unwrap();
        let port = listener.address().port();
        let (_, health) = tonic_health::server::health_reporter();
        tokio::spawn(listener.serve(Routes::new(health), std::future::pending()));
        port
    }

    async fn check_health(flags: &ClientFlags, port: u16, token: Token) -> Code {
        let mut client = HealthClient::new(flags.connect(&format!("127.0.0.1:{port}"), token).unwrap());
        client.check(HealthCheckRequest::default()).await.map_or_else(|status| status.code(), |_| Code::Ok)
    }

    #[tokio::test]
    async fn calls_need_the_token() {
        let (port, plain) = (serve_health(ServerFlags::default()).await, ClientFlags::default());
        assert_eq!(check_health(&plain, port, Token::new("sesame").unwrap()).await, Code::Ok);
        assert_eq!(check_health(&plain, port, Token::new("barley").unwrap()).await, Code::Unauthenticated);
        assert_eq!(check_health(&plain, port, Token::default()).await, Code::Unauthenticated);
    }

    #[tokio::test]
    async fn metrics_need_the_token() {
        prometheus::register_int_counter!("adsl_test_total", "A counter to scrape").unwrap().inc();
        let port = serve_health(ServerFlags::default()).await;
        let scrape = async |secret: &str| {
            let mut socket = tokio::net::TcpStream::connect(("127.0.0.1", port)).await.unwrap();
            let request = format!("GET /metrics HTTP/1.0\r\nauthorization: Bearer {secret}\r\n\r\n");
            socket.write_all(request.as_bytes()).await.unwrap();
            let mut response = String::new();
            socket.read_to_string(&mut response).await.unwrap();
            response
        };
        assert!(scrape("sesame").await.contains("adsl_test_total 1"));
        assert!(scrape("barley").await.starts_with("HTTP/1.0 401"));
    }

    #[tokio::test]
    async fn tls_serves_only_clients_that_speak_it() {
        let folder = tempfile::tempdir().unwrap();
        let openssl = std::process::Command::new("openssl")
            .args("req -x509 -newkey ed25519 -nodes -keyout key.pem -out cert.pem -subj /CN=adsl".split(' '))
            .args(["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"])
            .current_dir(&folder)
            .output();
        assert!(openssl.unwrap().status.success());
        let [cert, key] = ["cert.pem", "key.pem"].map(|name| Some(folder.path().join(name)));
        let port = serve_health(ServerFlags { tls_cert: cert.clone(), tls_key: key, insecure: false }).await;
        let token = Token::new("sesame").unwrap();
        assert_eq!(check_health(&ClientFlags { tls: false, tls_ca: cert }, port, token.clone()).await, Code::Ok);
        assert_ne!(check_health(&ClientFlags::default(), port, token).await, Code::Ok);
    }

    #[tokio::test]
    async fn an_open_port_needs_a_token_or_consent() {
        let refusal = ServerFlags::default().bind("0.0.0.0:0", Token::default()).await.err().unwrap();
        assert!(matches!(refusal, Error::Invalid(message) if message.contains("--insecure")));
    }
}
