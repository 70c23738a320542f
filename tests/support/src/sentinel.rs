//! A primary and its replica on loopback, watched by one Sentinel.

use crate::{Builder, Server, wait_until};

pub struct Sentinel {
    // First, so that it stops before the servers that it watches.
    sentinel: Server,
    primary: Server,
    replica: Server,
}

impl Sentinel {
    /// The name under which the Sentinel knows the primary.
    pub const SERVICE: &str = "limits";

    #[track_caller]
    pub fn start() -> Self {
        Self::start_with(Server::builder())
    }

    /// `builder` starts the primary and the replica.
    #[track_caller]
    pub fn start_with(builder: Builder) -> Self {
        let (primary, replica) = (builder.start(), builder.start());
        replica.replica_of(&primary);
        let (service, port) = (Self::SERVICE, primary.port());
        // The long timeout keeps a busy machine from causing a failover that no test asked for.
        let sentinel = Server::builder()
            .without_module()
            .arg("--sentinel")
            .config(format!(
                "sentinel announce-ip 127.0.0.1\n\
                 sentinel monitor {service} 127.0.0.1 {port} 1\n\
                 sentinel down-after-milliseconds {service} 60000\n\
                 sentinel failover-timeout {service} 10000"
            ))
            .start();
        let quicker = "SENTINEL DEBUG INFO-PERIOD 500 PUBLISH-PERIOD 200 TILT-PERIOD 1000";
        sentinel.client().check(quicker, "OK");
        let group = Self {
            sentinel,
            primary,
            replica,
        };
        group.wait_watched();
        group
    }

    /// The Sentinel process itself, whose `url` a client is given.
    pub fn sentinel(&self) -> &Server {
        &self.sentinel
    }

    pub fn primary(&self) -> &Server {
        &self.primary
    }

    /// After `crash` this is the dead former primary, until `rejoin`.
    pub fn replica(&self) -> &Server {
        &self.replica
    }

    /// `SENTINEL FAILOVER`. Returns once the old primary follows the new one.
    #[track_caller]
    pub fn fail_over(&mut self) {
        let line = format!("SENTINEL FAILOVER {}", Self::SERVICE);
        let mut client = self.sentinel.client();
        wait_until("the failover starts", || client.run(&line) == "OK");
        self.wait_promoted();
        self.wait_watched();
    }

    /// Kills the primary, and waits until the Sentinel has promoted the replica.
    #[track_caller]
    pub fn crash(&mut self) {
        self.kill_primary();
        self.promote();
    }

    /// The first half of `crash`: the service is down until `promote`.
    pub fn kill_primary(&mut self) {
        self.primary.kill();
    }

    /// The second half of `crash`: lets the Sentinel notice.
    #[track_caller]
    pub fn promote(&mut self) {
        self.set_down_after(1500);
        self.wait_promoted();
        self.set_down_after(60_000);
    }

    /// Starts the killed server again, and waits until the Sentinel has made it a replica.
    #[track_caller]
    pub fn rejoin(&mut self) {
        self.replica.restart();
        self.wait_watched();
    }

    fn set_down_after(&self, ms: u32) {
        let service = Self::SERVICE;
        let line = format!("SENTINEL SET {service} down-after-milliseconds {ms}");
        self.sentinel.client().check(&line, "OK");
    }

    /// Waits for a failover that is under way to make the replica the primary.
    #[track_caller]
    pub fn wait_promoted(&mut self) {
        std::mem::swap(&mut self.primary, &mut self.replica);
        let line = format!("SENTINEL MASTER {}", Self::SERVICE);
        let promoted = format!(" port {} ", self.primary.port());
        let mut client = self.sentinel.client();
        wait_until("the Sentinel promotes the replica", || {
            client.run(&line).contains(&promoted)
        });
    }

    /// Waits until the replica is in step and the Sentinel would pick it.
    #[track_caller]
    fn wait_watched(&self) {
        let line = format!("SENTINEL REPLICAS {}", Self::SERVICE);
        let mut client = self.sentinel.client();
        wait_until("the Sentinel sees a healthy replica", || {
            let replicas = client.run(&line);
            replicas.contains(" flags slave ") && replicas.contains("master-link-status ok")
        });
        self.replica.wait_synced(&self.primary);
    }
}
