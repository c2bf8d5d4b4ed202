//! The port on which a worker takes messages from its peers. It is guarded as its coordinator's is, or not opened.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use adsl_planner::error::{Context, Error, Result};
use tokio::net::{UdpSocket, lookup_host};

use crate::net::{ClientFlags, Listener, ServerFlags, Token};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Between workers")]
pub struct PortFlags {
    /// Where to take rows from the other workers [default: any free port, on the address that reaches the coordinator]
    #[arg(long, value_name = "HOST:PORT", env = "ADSL_WORKER_LISTEN")]
    pub listen: Option<String>,
    /// The name or address by which the others reach that port, if it is not the one that is listened on
    #[arg(long, value_name = "HOST", env = "ADSL_WORKER_ADVERTISE")]
    pub advertise: Option<String>,
    /// Open no port. The coordinator then passes the rows on, which is slower
    #[arg(long, conflicts_with_all = ["listen", "advertise"])]
    pub no_listen: bool,
    /// With --tls or --tls-ca, the port needs this certificate chain (PEM), for that name or address
    #[arg(long, value_name = "FILE", env = "ADSL_WORKER_TLS_CERT", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's private key (PEM)
    #[arg(long, value_name = "FILE", env = "ADSL_WORKER_TLS_KEY", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Listen beyond loopback although ADSL_TOKEN is not set
    #[arg(long)]
    pub insecure: bool,
}

impl PortFlags {
    /// Whether a port was asked for, so that it is an error to have none.
    pub(super) fn is_required(&self) -> bool {
        self.listen.is_some() || self.advertise.is_some() || self.tls_cert.is_some()
    }

    /// The port, and the address for the others to dial.
    pub(super) async fn open(
        &self,
        coordinator: SocketAddr,
        client: &ClientFlags,
        token: Token,
    ) -> Result<(Listener, String)> {
        if client.uses_tls() != self.tls_cert.is_some() {
            let mismatch = "the workers use TLS among themselves if they do with the coordinator, and only then: give --tls-cert and --tls-key together with --tls or --tls-ca";
            return Err(Error::Invalid(mismatch.to_owned()));
        }
        let outward = outward_address(coordinator).await.or_fault("cannot find this machine's address")?;
        let server =
            ServerFlags { tls_cert: self.tls_cert.clone(), tls_key: self.tls_key.clone(), insecure: self.insecure };
        let listener = server.bind(&self.listen.clone().unwrap_or(outward.to_string()), token).await?;
        let bound = listener.address();
        let address = match &self.advertise {
            Some(host) => format!("{host}:{}", bound.port()),
            None if bound.ip().is_unspecified() => SocketAddr::new(outward.ip(), bound.port()).to_string(),
            None => bound.to_string(),
        };
        client.endpoint(&address).map(|_| (listener, address))
    }
}

/// The address that the coordinator's name has, once it has one.
pub(super) async fn resolve(coordinator: &str) -> Option<SocketAddr> {
    lookup_host(coordinator).await.ok()?.min_by_key(SocketAddr::is_ipv6)
}

/// This machine's address on the way to another, with port 0. Connecting a UDP socket sends nothing.
async fn outward_address(towards: SocketAddr) -> std::io::Result<SocketAddr> {
    let any = if towards.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind(SocketAddr::new(any, 0)).await?;
    socket.connect(towards).await?;
    Ok(SocketAddr::new(socket.local_addr()?.ip(), 0))
}
