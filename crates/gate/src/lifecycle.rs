//! Starting, reloading and stopping.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;
use tracing::{error, info, warn};

use crate::config::Config;
use crate::gate::Gate;
use crate::limits::Limits;
use crate::listener;

/// Within the 30 s that Kubernetes gives a process to end.
const DRAIN: Duration = Duration::from_secs(25);

pub async fn run(file: &Path, config: Config) -> Result<()> {
    let mut hangup = signal(SignalKind::hangup())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut told_to_stop = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };

    let listen = config.listen;
    let gate = Arc::new(Gate::new(config)?);
    let socket = TcpListener::bind(listen).await;
    let socket = socket.with_context(|| format!("cannot listen on {listen}"))?;
    info!("listening on {}", socket.local_addr()?);
    probe(&gate);

    let reload_until_stopped = async {
        loop {
            tokio::select! {
                _ = hangup.recv() => reload(&gate, file),
                () = told_to_stop() => break,
            }
        }
    };
    let connections = listener::serve(socket, gate.clone().routes(), reload_until_stopped).await;
    info!("stopping");
    let all_answered = tokio::select! {
        drained = timeout(DRAIN, connections.shutdown()) => drained.is_ok(),
        () = told_to_stop() => false,
    };
    if !all_answered {
        warn!("leaving held requests unanswered");
    }
    gate.limits.load_full().client.flush().await;
    Ok(())
}

/// Shows a wrong address or password at once, and not at the first request.
fn probe(gate: &Gate) {
    let client = gate.limits.load().client.clone();
    tokio::spawn(async move {
        if let Err(error) = client.ready().await {
            warn!("Redis is not ready: {error}");
        }
    });
}

fn reload(gate: &Gate, file: &Path) {
    let result = replace_limits(gate, file);
    gate.metrics.config_ok.set(result.is_ok().into());
    match result {
        Ok(()) => {
            info!("reloaded {}", file.display());
            probe(gate);
        }
        Err(error) => error!("not reloaded, so the limits stay as they were: {error:#}"),
    }
}

fn replace_limits(gate: &Gate, file: &Path) -> Result<()> {
    let config = Config::load(file)?;
    let before = gate.limits.load();
    ensure!(
        config.listen == before.config.listen,
        "a change of listen needs a restart"
    );
    let limits = Limits::new(config, &gate.metrics, Some(&before))?;
    gate.limits.store(Arc::new(limits));
    Ok(())
}
