//! Reaches another Adsl process, with the token and TLS.

use std::path::PathBuf;
use std::time::Duration;

use adsl_planner::error::{Context, Error, Result};
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};

use super::causes::causes;
use super::server::{FRAME, WINDOW};
use super::token::Token;

const PATIENCE: Duration = Duration::from_secs(5);

/// A channel whose every request carries the token.
pub type Connection = InterceptedService<Channel, Token>;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct ClientFlags {
    /// Connect with TLS, trusting the system's certificate authorities
    #[arg(long)]
    pub tls: bool,
    /// Connect with TLS, trusting only this certificate authority (PEM)
    #[arg(long, value_name = "FILE", env = "ADSL_TLS_CA")]
    pub tls_ca: Option<PathBuf>,
}

impl ClientFlags {
    /// A connection to `HOST:PORT` that is made on first use, and again whenever it breaks or falls silent.
    pub fn connect(&self, address: &str, token: Token) -> Result<Connection> {
        let endpoint = self.endpoint(address)?.http2_keep_alive_interval(Duration::from_secs(1));
        Ok(InterceptedService::new(endpoint.keep_alive_timeout(PATIENCE).connect_lazy(), token))
    }

    /// For connections that send no pings, which on a slow link would wait behind their record batches.
    pub(crate) fn endpoint(&self, address: &str) -> Result<Endpoint> {
        let tls = self.tls_config()?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let mut endpoint = Endpoint::from_shared(format!("{scheme}://{address}"))
            .ok()
            .filter(|endpoint| endpoint.uri().port().is_some())
            .ok_or_else(|| Error::Invalid(format!("`{address}` is not an address; write HOST:PORT")))?
            .connect_timeout(PATIENCE)
            .max_frame_size(FRAME)
            .initial_stream_window_size(WINDOW)
            .initial_connection_window_size(WINDOW);
        if let Some(tls) = tls {
            let secured = endpoint.tls_config(tls.timeout(PATIENCE));
            endpoint = secured.map_err(|error| causes(&error)).or_invalid("cannot set up TLS")?;
        }
        Ok(endpoint)
    }

    pub(crate) fn uses_tls(&self) -> bool {
        self.tls || self.tls_ca.is_some()
    }

    fn tls_config(&self) -> Result<Option<ClientTlsConfig>> {
        let Some(path) = &self.tls_ca else { return Ok(self.tls.then(|| ClientTlsConfig::new().with_native_roots())) };
        let pem = std::fs::read(path).or_invalid(format_args!("cannot read {}", path.display()))?;
        Ok(Some(ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem))))
    }
}
