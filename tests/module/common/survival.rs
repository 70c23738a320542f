//! The check behind every restart, sync and failover: afterwards, nothing has changed.

use redis_rl_test_support::{Client, Server};

use super::snapshot::Snapshot;
use super::traffic::{POLICIES, Traffic};

const CALLS: usize = 300;

/// Puts `site` through `upheaval` again and again, with other contents each time.
///
/// `server` says which of the site's servers takes the calls, which an upheaval may change.
pub fn survives<Site>(mut site: Site, server: fn(&Site) -> &Server, upheaval: impl Fn(&mut Site)) {
    let mut client = server(&site).client();
    let mut go_through = |client: &mut Client| {
        let before = Snapshot::take(client);
        upheaval(&mut site);
        *client = server(&site).client();
        before.assert_held_by(client);
    };

    println!("policies, and no keys that could carry them");
    client.check(
        "RL.POLICY SET draw FIXED 3 1d ALIGN Asia/Shanghai AND SLIDE 1 2s PENALTY 1m",
        "OK",
    );
    client.check("RL.POLICY SET gone TOKEN 1 1s", "OK");
    client.check("RL.POLICY MODE draw deny", "OK");
    go_through(&mut client);
    client.check("RL.CHECK u draw", "0 3 0 -1 0 0 1 mode");

    println!("a change of mode and a deletion");
    client.check("RL.POLICY MODE draw shadow", "OK");
    client.check("RL.POLICY DEL gone", "1");
    go_through(&mut client);

    println!("the last policy deleted");
    client.check("RL.POLICY DEL draw", "1");
    go_through(&mut client);

    println!("keys of every kind, against a server that is left alone");
    let undisturbed = Server::start();
    let mut control = undisturbed.client();
    let mut traffic = Traffic::new(1);
    let policies = POLICIES.map(|name| format!("RL.POLICY SET {name} SLIDE 7 3m AND LEASE 6 2m"));
    assert_same_answers(&mut client, &mut control, policies);
    assert_same_answers(
        &mut client,
        &mut control,
        (0..CALLS).map(|_| traffic.call()),
    );
    for _ in 0..2 {
        go_through(&mut client);
        assert_same_answers(
            &mut client,
            &mut control,
            (0..CALLS).map(|_| traffic.call()),
        );
    }
}

pub fn assert_same_answers(
    subject: &mut Client,
    control: &mut Client,
    calls: impl IntoIterator<Item = String>,
) {
    for call in calls {
        let expected = control.run(&call);
        assert!(!expected.starts_with("ERR"), "{call}: {expected}");
        assert_eq!(subject.run(&call), expected, "{call}");
    }
}
