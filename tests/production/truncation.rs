//! A replication stream or an AOF that ends in the middle of the module's data.

use std::fs;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use redis_rl_test_support::{Meter, Server, wait_until};

/// A link to a primary that breaks once it has carried its budget of bytes to the replica.
struct Link {
    port: u16,
    state: Arc<LinkState>,
}

#[derive(Default)]
struct LinkState {
    budget: AtomicUsize,
    closed: AtomicBool,
}

impl Link {
    const PLENTY: usize = 1 << 30;

    fn open(primary: &Server, budget: usize) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let port = listener.local_addr().unwrap().port();
        let (state, addr) = (Arc::new(LinkState::default()), primary.addr());
        state.budget.store(budget, SeqCst);
        let shared = Arc::clone(&state);
        thread::spawn(move || {
            while !shared.closed.load(SeqCst) {
                match listener.accept() {
                    Ok((replica, _)) => drop(Self::carry(replica, &addr, Arc::clone(&shared))),
                    Err(_) => thread::sleep(Duration::from_millis(2)),
                }
            }
        });
        Self { port, state }
    }

    fn carry(mut replica: TcpStream, addr: &str, state: Arc<LinkState>) -> io::Result<()> {
        replica.set_nonblocking(false)?;
        let mut primary = TcpStream::connect(addr)?;
        let (mut from, mut to) = (replica.try_clone()?, primary.try_clone()?);
        thread::spawn(move || {
            let _ = io::copy(&mut from, &mut to);
            to.shutdown(Shutdown::Both)
        });
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(read @ 1..) = primary.read(&mut buffer) {
                let spend = |left: usize| Some(left.saturating_sub(read));
                let left = state.budget.fetch_update(SeqCst, SeqCst, spend).unwrap();
                if replica.write_all(&buffer[..read.min(left)]).is_err() || left <= read {
                    break;
                }
            }
            replica.shutdown(Shutdown::Both)
        });
        Ok(())
    }

    fn attach(&self, replica: &Server) {
        let line = format!("REPLICAOF 127.0.0.1 {}", self.port);
        replica.client().check(&line, "OK");
    }

    fn budget(&self) -> usize {
        self.state.budget.load(SeqCst)
    }

    fn wait_broken(&self, replica: &Server) {
        wait_until("the link breaks", || self.budget() == 0);
        let mut client = replica.client();
        wait_until("the replica notices", || {
            client.info("master_link_status") == "down"
                && client.info("master_sync_in_progress") == "0"
        });
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.state.closed.store(true, SeqCst);
    }
}

fn filled(server: &Server, prefix: &str, count: u64) -> Vec<Meter> {
    let (mut client, mut meters) = (server.client(), Meter::all(prefix));
    client.check(Meter::POLICY, "OK");
    Meter::fill(&mut meters, count, |line| client.run(line));
    meters
}

#[track_caller]
fn assert_holds(server: &Server, meters: &mut [Meter]) {
    let mut client = server.client();
    assert_eq!(Meter::lost(meters, |line| client.run(line)), 0);
}

/// Breaks a full sync at many points. `after_each` looks at the replica, which had data before.
fn break_full_syncs(load: &str, after_each: fn(&Server, &mut [Meter])) {
    let primary = Server::builder()
        .config("hz 100\nrdbcompression no")
        .start();
    let mut meters = filled(&primary, "new", 30);
    for n in 0..10 {
        let line = format!("RL.POLICY SET new{n} FIXED 3 1d ALIGN Asia/Shanghai AND SLIDE 1 2s");
        primary.client().check(&line, "OK");
    }
    primary.client().check("SAVE", "OK");
    // The handshake comes on top, so no budget up to this lets the whole snapshot through.
    let size = fs::read(primary.dir().join("dump.rdb")).unwrap().len();

    let replica = Server::builder().config(format!("hz 100\nrepl-diskless-load {load}"));
    let replica = replica.start();
    let mut own = filled(&replica, "old", 3);
    replica.client().check("RL.POLICY SET old FIXED 1 1s", "OK");
    for budget in (1..=24).map(|part| size * part / 24) {
        let link = Link::open(&primary, budget);
        link.attach(&replica);
        link.wait_broken(&replica);
        replica.client().check("REPLICAOF NO ONE", "OK");
        after_each(&replica, &mut own);
    }

    replica.replica_of(&primary);
    assert_holds(&replica, &mut meters);
    for line in ["RL.POLICY LIST", "DEBUG DIGEST"] {
        replica.client().check(line, &primary.client().run(line));
    }
}

fn has_its_old_data(replica: &Server, meters: &mut [Meter]) {
    replica.client().check("RL.POLICY LIST", "meter old");
    replica.client().check("DBSIZE", "6");
    assert_holds(replica, meters);
}

#[test]
fn a_broken_sync_to_disk_leaves_the_old_data() {
    break_full_syncs("disabled", has_its_old_data);
}

#[test]
fn a_broken_diskless_sync_gives_the_old_data_back() {
    break_full_syncs("swapdb", has_its_old_data);
}

#[test]
fn a_broken_diskless_sync_into_an_empty_server_leaves_no_key() {
    break_full_syncs("on-empty-db", |replica, _| {
        let mut client = replica.client();
        client.check("KEYS new*", "");
        client.check("FLUSHALL", "OK");
    });
}

#[test]
fn a_stream_that_breaks_inside_a_command_resumes_with_each_charge_once() {
    let (primary, replica) = (Server::start(), Server::start());
    let mut link = Link::open(&primary, Link::PLENTY);
    link.attach(&replica);
    replica.wait_synced(&primary);
    let (mut client, mut meters) = (primary.client(), filled(&primary, "m", 1));
    for budget in (1..600).step_by(37) {
        replica.wait_synced(&primary);
        link.state.budget.store(budget, SeqCst);
        Meter::fill(&mut meters, 4, |line| client.run(line));
        link.wait_broken(&replica);
        link = Link::open(&primary, Link::PLENTY);
        link.attach(&replica);
    }
    replica.wait_synced(&primary);
    assert_eq!(client.info("sync_full"), "1");
    assert_holds(&replica, &mut meters);
    replica
        .client()
        .check("DEBUG DIGEST", &client.run("DEBUG DIGEST"));
}

#[test]
fn a_truncated_aof_holds_all_of_a_call_or_none() {
    const RULES: &str = "a TOKEN 9 1h AND b SLIDE 9 1h AND c LEASE 9 1h AT 0";
    let server = Server::builder().config("appendonly yes\nappendfsync always");
    let mut server = server.start();
    let aof = server.dir().join("appendonlydir/appendonly.aof.1.incr.aof");
    let mut client = server.client();
    client.check(&format!("RL.ALL {RULES} ID 1"), "1 9 8 0 * 1 1 ok");
    let (start, peek) = (
        fs::read(&aof).unwrap().len(),
        format!("RL.PEEK {RULES} DETAIL"),
    );
    let before = client.run(&peek);
    client.check(&format!("RL.ALL {RULES} ID 2"), "1 9 7 0 * 1 1 ok");
    let (whole, after) = (fs::read(&aof).unwrap(), client.run(&peek));
    for end in (start..whole.len()).step_by(13).chain([whole.len()]) {
        server.kill();
        fs::write(&aof, &whole[..end]).unwrap();
        server.restart();
        let expected = if end == whole.len() { &after } else { &before };
        server.client().check(&peek, expected);
    }
}
