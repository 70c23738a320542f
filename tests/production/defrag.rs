//! Active defragmentation moves limiter values and changes none.

use redis_rl_test_support::{Meter, Server, wait_until};

#[test]
fn defragmenting_changes_no_value() {
    let server = Server::builder().config(
        "hz 100\n\
         active-defrag-ignore-bytes 1\n\
         active-defrag-threshold-lower 0\n\
         active-defrag-cycle-min 50\n\
         active-defrag-cycle-max 75\n\
         active-defrag-max-scan-fields 10",
    );
    let server = server.start();
    let mut client = server.client();
    let reply = client.run("CONFIG SET activedefrag yes");
    if reply != "OK" {
        // Debian builds the server with an allocator that cannot; `make test-matrix` has others.
        assert!(reply.contains("Jemalloc"), "{reply}");
        return;
    }
    client.check("CONFIG SET activedefrag no", "OK");
    client.check(Meter::POLICY, "OK");

    let mut meters: Vec<_> = (0..1000).flat_map(|n| Meter::all(&n.to_string())).collect();
    Meter::fill(&mut meters, 1, |line| client.run(line));
    // Some are large, so that the server puts them off for a pass of their own.
    Meter::fill(&mut meters[..30], 100, |line| client.run(line));
    let mut kept = Vec::new();
    for (n, meter) in meters.into_iter().enumerate() {
        if n % 5 == 0 {
            kept.push(meter);
        } else {
            client.check(&format!("DEL {}", meter.key()), "1");
        }
    }

    let digest = client.run("DEBUG DIGEST");
    client.check("CONFIG SET activedefrag yes", "OK");
    wait_until("a pass has moved keys", || {
        client.info_number("active_defrag_key_hits") > 100
    });
    client.check("DEBUG DIGEST", &digest);
    Meter::fill(&mut kept, 2, |line| client.run(line));
    assert_eq!(Meter::lost(&mut kept, |line| client.run(line)), 0);
}
