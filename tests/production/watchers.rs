//! WATCH and client tracking hear of every change to a limiter key, and of nothing else.

use redis_rl_test_support::{Client, Server};

/// Calls on one key after another, and whether each changes its key.
const STEPS: [(&str, bool); 23] = [
    ("RL.TOKEN k 2 1h COST 3", false),
    ("RL.TOKEN k 2 1h ID a", true),
    ("RL.TOKEN k 2 1h ID a", false),
    ("RL.TOKEN k 2 1h COST 0", false),
    ("RL.TOKEN k 2 1h", true),
    ("RL.TOKEN k 2 1h", false),
    ("RL.PEEK k TOKEN 2 1h", false),
    ("RL.INFO k", false),
    ("RL.SLIDE k 2 1h", false),
    ("RL.ALL k TOKEN 9 1h AND full FIXED 0 1h", false),
    ("RL.EACH 1 k TOKEN 2 1h", false),
    ("RL.EACH 1 k TOKEN 9 1h", true),
    ("RL.TOKEN k 9 1h COST 2 SETTLE a", true),
    ("DEL k", true),
    ("RL.ACQUIRE k 1 1h ID a", true),
    ("RL.ACQUIRE k 1 1h ID b", false),
    ("RL.RELEASE k b", false),
    ("RL.RELEASE k a", true),
    ("SET k '' PXAT 1", true),
    ("RL.CHECK k p", true),
    ("RL.CHECK k p", false),
    ("RL.BAN k p 1h", true),
    ("RL.CHECK k p", false),
];

/// Runs each step between `arm` and `heard`, which says whether the observer was told.
fn observe(server: &Server, mut observer: Client, arm: &str, heard: fn(&mut Client) -> bool) {
    let mut actor = server.client();
    actor.check("RL.POLICY SET p FIXED 1 1h", "OK");
    for (step, changes) in STEPS {
        observer.run(arm);
        actor.run(step);
        let heard = heard(&mut observer);
        // The other steps only clear the key for the next algorithm.
        if step.starts_with("RL.") {
            assert_eq!(heard, changes, "{step}");
        }
    }
}

#[test]
fn only_a_change_aborts_a_watching_transaction() {
    let server = Server::start();
    observe(&server, server.client(), "WATCH k", |watcher| {
        watcher.check("MULTI", "OK");
        watcher.check("PING", "QUEUED");
        watcher.run("EXEC") == "nil"
    });
}

#[test]
fn only_a_change_invalidates_a_tracked_key() {
    for read in ["RL.PEEK k TOKEN 2 1h", "RL.INFO k", "EXISTS k"] {
        let server = Server::start();
        let mut tracker = server.client_resp3();
        tracker.check("CLIENT TRACKING ON", "OK");
        // A read that fails with WRONGTYPE is tracked all the same.
        observe(&server, tracker, read, |tracker| {
            tracker.send("PING");
            let pushes = std::iter::repeat_with(|| tracker.receive());
            let pushes: Vec<_> = pushes.take_while(|reply| reply != "PONG").collect();
            pushes.iter().any(|push| push.contains("Invalidate"))
        });
    }
}
