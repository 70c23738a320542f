//! A server with no replica, backlog or AOF need not encode its changes. Whatever starts to listen
//! must then miss none, from its first instant.
//!
//! Each charge of the load adds to a log, a lease or a receipt, so one that is missed stays missing.

use std::thread::sleep;
use std::time::Duration;

use redis_rl_test_support::{Builder, Client, Load, Meter, Port, Server, wait_until};

use crate::common::snapshot::Snapshot;
use crate::common::{ClientExt, ONE_OF_EACH_KIND};
use crate::persistence::{NO_PREAMBLE, start_from_aof};
use crate::replication::NO_PINGS;

const ALONE: Duration = Duration::from_millis(1200);

/// With few ticks, a module that noticed a listener only at the next one would miss many charges.
fn builder() -> Builder {
    Server::builder()
        .config("hz 3\ndynamic-hz no\nappendfsync no\nrepl-backlog-size 64mb")
        .config(NO_PINGS)
}

/// A primary under a load that runs until the final comparison.
struct Busy {
    load: Load,
    client: Client,
    server: Server,
}

impl Busy {
    fn start(builder: &Builder) -> Self {
        let server = builder.start();
        server.client().check(Meter::POLICY, "OK");
        Self::resume(server, Meter::all("m"))
    }

    /// Returns once the server has been left to its load for a while.
    fn resume(server: Server, meters: Vec<Meter>) -> Self {
        let mut client = server.client();
        let load = Load::start(meters, move |line| {
            // Leaves the processor to the other tests.
            sleep(Duration::from_micros(500));
            Some(client.run(line))
        });
        let client = server.client();
        let busy = Self {
            load,
            client,
            server,
        };
        busy.run_alone();
        busy
    }

    fn run_alone(&self) {
        sleep(ALONE);
        self.load.advance(60);
    }

    fn stop(self) -> (Server, Vec<Meter>) {
        self.load.advance(60);
        let meters = self.load.stop();
        (self.server, meters)
    }

    /// Attaches `replica`, and asserts which kind of sync that took.
    #[track_caller]
    fn attach(&mut self, replica: &Server, counter: &str) {
        let before = self.client.info_number(counter);
        replica.replica_of(&self.server);
        assert_eq!(self.client.info_number(counter), before + 1, "{counter}");
    }

    /// Starts a save that lasts until `SAVING` has passed.
    fn begin_slow_save(&mut self) {
        let per_key = SAVING.as_micros() / Meter::all("").len() as u128;
        self.client
            .check(&format!("CONFIG SET rdb-key-save-delay {per_key}"), "OK");
        self.client.check("BGSAVE", "Background saving started");
        self.client.check("CONFIG SET rdb-key-save-delay 0", "OK");
    }

    #[track_caller]
    fn assert_copied_to(self, replica: &Server) {
        let (server, meters) = self.stop();
        replica.wait_synced(&server);
        assert_holds(replica, &Snapshot::take(&mut server.client()), meters);
    }

    #[track_caller]
    fn assert_kept_in_the_aof(mut self) {
        self.client.wait_for_children();
        let (mut server, meters) = self.stop();
        let before = Snapshot::take(&mut server.client());
        start_from_aof(&mut server, builder());
        assert_holds(&server, &before, meters);
    }
}

const SAVING: Duration = Duration::from_millis(1500);
const FULL: &str = "sync_full";
const PARTIAL: &str = "sync_partial_ok";

#[track_caller]
fn assert_holds(copy: &Server, snapshot: &Snapshot, mut meters: Vec<Meter>) {
    let mut client = copy.client();
    assert_eq!(
        Meter::lost(&mut meters, |line| client.run(line)),
        0,
        "charges lost"
    );
    snapshot.assert_held_by(&mut client);
}

/// Points `replica` at a closed port, where it keeps its place in the stream.
fn send_away(replica: &Server) -> Port {
    let nowhere = Port::reserve();
    replica
        .client()
        .check(&format!("REPLICAOF 127.0.0.1 {}", nowhere.number()), "OK");
    nowhere
}

fn a_first_replica(config: &str) {
    let (mut busy, replica) = (Busy::start(&builder().config(config)), Server::start());
    busy.attach(&replica, FULL);
    busy.assert_copied_to(&replica);
}

#[test]
fn a_first_replica_synced_through_a_file() {
    a_first_replica("repl-diskless-sync no");
}

#[test]
fn a_first_replica_synced_through_its_socket() {
    a_first_replica("repl-diskless-sync yes");
}

#[test]
fn a_first_replica_that_arrives_during_a_save() {
    let (mut busy, replica) = (
        Busy::start(&builder().config("repl-diskless-sync no")),
        Server::start(),
    );
    busy.begin_slow_save();
    busy.attach(&replica, FULL);
    busy.assert_copied_to(&replica);
}

#[test]
fn a_replica_that_returns_by_partial_sync() {
    let (mut busy, replica) = (Busy::start(&builder()), Server::start());
    busy.attach(&replica, FULL);
    let _nowhere = send_away(&replica);
    busy.run_alone();
    busy.attach(&replica, PARTIAL);
    busy.assert_copied_to(&replica);
}

#[test]
fn a_replica_that_returns_after_the_backlog_is_freed() {
    let (mut busy, replica) = (
        Busy::start(&builder().config("repl-backlog-ttl 1")),
        Server::start(),
    );
    busy.attach(&replica, FULL);
    let _nowhere = send_away(&replica);
    wait_until("the backlog is freed", || {
        busy.client.info("repl_backlog_active") == "0"
    });
    busy.run_alone();
    busy.attach(&replica, FULL);
    busy.assert_copied_to(&replica);
}

#[test]
fn a_replica_that_follows_a_promoted_one_by_partial_sync() {
    let mut busy = Busy::start(&builder());
    let (heir, follower) = (builder().start(), Server::start());
    busy.attach(&heir, FULL);
    busy.attach(&follower, FULL);
    let _nowhere = send_away(&follower);
    let (old, meters) = busy.stop();
    heir.wait_synced(&old);
    heir.client().check("REPLICAOF NO ONE", "OK");

    let mut busy = Busy::resume(heir, meters);
    busy.attach(&follower, PARTIAL);
    busy.assert_copied_to(&follower);
}

/// The RDB gives a restarted primary its backlog back before any replica connects.
#[test]
fn a_replica_that_follows_a_restarted_primary_by_partial_sync() {
    let (mut busy, replica) = (
        Busy::start(&builder().config("save 3600 1")),
        Server::start(),
    );
    busy.attach(&replica, FULL);
    let (mut server, meters) = busy.stop();
    replica.wait_synced(&server);
    let _nowhere = send_away(&replica);
    assert!(server.shutdown().success());
    server.restart();

    let mut busy = Busy::resume(server, meters);
    busy.attach(&replica, PARTIAL);
    busy.assert_copied_to(&replica);
}

#[test]
fn an_aof_switched_on() {
    let mut busy = Busy::start(&builder());
    busy.client.check("CONFIG SET appendonly yes", "OK");
    busy.assert_kept_in_the_aof();
}

#[test]
fn an_aof_switched_on_during_a_save() {
    let mut busy = Busy::start(&builder());
    busy.begin_slow_save();
    busy.client.check("CONFIG SET appendonly yes", "OK");
    busy.assert_kept_in_the_aof();
}

#[test]
fn an_aof_switched_on_in_a_transaction_between_charges() {
    let mut busy = Busy::start(&builder());
    let charges = [
        "RL.ACQUIRE pool 9 1h ID before",
        "RL.ACQUIRE pool 9 1h ID after",
    ];
    let steps = [
        "MULTI",
        charges[0],
        "CONFIG SET appendonly yes",
        charges[1],
        "EXEC",
    ];
    busy.client.run_all(steps.map(String::from));
    busy.assert_kept_in_the_aof();
}

#[test]
fn an_aof_switched_off_and_on_again() {
    let mut busy = Busy::start(&builder().config("appendonly yes").config(NO_PREAMBLE));
    busy.client.check("CONFIG SET appendonly no", "OK");
    busy.run_alone();
    busy.client.check("CONFIG SET appendonly yes", "OK");
    busy.assert_kept_in_the_aof();
}

/// Calls that follow [`ONE_OF_EACH_KIND`], and whether each changes anything.
const CALLS: [(&str, bool); 22] = [
    ("RL.TOKEN token 1 1h", false),
    ("RL.LEAKY leaky 1 1h", false),
    ("RL.SLIDE slide 1 1h", false),
    ("RL.FIXED fixed 1 1h", false),
    ("RL.FIXED fixed 5 1h COST 0 ID a", true),
    ("RL.FIXED fixed 5 1h ID a", false),
    ("RL.FIXED fixed 5 1h COST 2 SETTLE a", true),
    ("RL.ALL fixed FIXED 5 1h AND slide SLIDE 5 1h", true),
    ("RL.ALL fixed FIXED 5 1h AND slide SLIDE 1 1h", false),
    ("RL.PEEK fixed FIXED 5 1h", false),
    ("RL.ACQUIRE lease 5 2h ID a", true),
    ("RL.ACQUIRE lease 1 1h ID b", false),
    ("RL.RELEASE lease b", false),
    ("RL.RELEASE lease a", true),
    ("RL.EACH 1 each TOKEN 1 1h", true),
    ("RL.EACH 1 each TOKEN 1 1h", false),
    ("CL.THROTTLE cell 0 1 3600", true),
    ("CL.THROTTLE cell 0 1 3600", false),
    ("RL.BAN policy plan 1h", true),
    ("RL.CHECK policy plan", false),
    ("RL.POLICY MODE plan deny", true),
    ("RL.POLICY DEL plan", true),
];

#[test]
fn with_nobody_listening_only_changes_count_towards_a_save_and_tell_watchers() {
    let (server, _) = Busy::start(&builder()).stop();
    let (mut client, mut watcher, mut tracker) =
        (server.client(), server.client(), server.client_resp3());
    tracker.check("CLIENT TRACKING ON", "OK");
    let keys = "token leaky slide fixed lease policy each cell";
    for (call, changes) in ONE_OF_EACH_KIND
        .map(|call| (call, true))
        .into_iter()
        .chain(CALLS)
    {
        watcher.check(&format!("WATCH {keys}"), "OK");
        tracker.run(&format!("EXISTS {keys}"));
        let before = client.changes();
        client.run_all([call.to_owned()]);
        assert_eq!(client.changes() > before, changes, "{call}");

        let changes_a_key = changes && !call.starts_with("RL.POLICY");
        watcher.check("MULTI", "OK");
        watcher.check("PING", "QUEUED");
        watcher.check("EXEC", if changes_a_key { "nil" } else { "PONG" });
        tracker.send("PING");
        let pushes =
            std::iter::repeat_with(|| tracker.receive()).take_while(|reply| reply != "PONG");
        assert_eq!(pushes.count() > 0, changes_a_key, "{call}");
    }
}
