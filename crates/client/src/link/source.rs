//! Where a node is: at a fixed address, or wherever the Sentinels say.

use std::time::Duration;

use redis::sentinel::{Sentinel, SentinelNodeConnectionInfo};
use redis::{ConnectionAddr, ConnectionInfo, TlsMode};

use crate::Error;

/// After a planned failover the old primary takes writes for a while, and they are lost.
const SENTINEL_POLL: Duration = Duration::from_millis(500);

pub enum Source {
    Fixed(Box<ConnectionInfo>),
    Watched(Box<Watched>),
}

pub struct Watched {
    sentinels: Sentinel,
    service: String,
    settings: SentinelNodeConnectionInfo,
}

impl Source {
    pub fn watched(
        sentinels: Vec<ConnectionInfo>,
        service: String,
        template: &ConnectionInfo,
    ) -> Result<Self, Error> {
        let mut settings = SentinelNodeConnectionInfo::default()
            .set_redis_connection_info(template.redis_settings().clone())
            .set_tcp_settings(template.tcp_settings().clone());
        if let ConnectionAddr::TcpTls { .. } = template.addr() {
            settings = settings.set_tls_mode(TlsMode::Secure);
        }
        Ok(Self::Watched(Box::new(Watched {
            sentinels: Sentinel::build(sentinels).map_err(Error::input)?,
            service,
            settings,
        })))
    }

    /// For the log; it holds no credentials.
    pub fn name(&self) -> String {
        match self {
            Self::Fixed(info) => info.addr().to_string(),
            Self::Watched(watched) => watched.service.clone(),
        }
    }

    pub async fn locate(&mut self) -> Result<ConnectionInfo, Error> {
        match self {
            Self::Fixed(info) => Ok(*info.clone()),
            Self::Watched(watched) => watched
                .sentinels
                .async_master_for(&watched.service, Some(&watched.settings))
                .await
                .map(|primary| primary.get_connection_info().clone())
                .map_err(|error| Error::from_redis(&error)),
        }
    }

    /// Returns once the node is known to be somewhere else than `addr`.
    pub async fn moved_from(&mut self, addr: &ConnectionAddr) {
        if let Self::Fixed(_) = self {
            return std::future::pending().await;
        }
        loop {
            tokio::time::sleep(SENTINEL_POLL).await;
            if self.locate().await.is_ok_and(|info| info.addr() != addr) {
                return;
            }
        }
    }
}
