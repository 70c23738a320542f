//! The commands inside MULTI, Lua scripts and functions.

use redis_rl_test_support::{Client, KEYED_CALLS_POLICY, Meter, Server, flatten, keyed_calls};

const LIBRARY: &str = "#!lua name=limits
local function call(keys, args) return redis.call(unpack(args)) end
redis.register_function('call', call)
redis.register_function{function_name='read', callback=call, flags={'no-writes'}}";

type Wrapper = fn(&mut Client, &str) -> String;

const WRAPPERS: [Wrapper; 4] = [
    |client, line| {
        client.check("MULTI", "OK");
        client.check(line, "QUEUED");
        client.run("EXEC")
    },
    |client, line| client.run(&format!("EVAL 'return redis.call(unpack(ARGV))' 0 {line}")),
    |client, line| {
        let script = "redis.setresp(3) return redis.call(unpack(ARGV))";
        client.run(&format!("EVAL '{script}' 0 {line}"))
    },
    |client, line| client.run(&format!("FCALL call 0 {line}")),
];

fn prepare(server: &Server) -> Client {
    let mut client = server.client();
    assert_eq!(
        flatten(&client.call(&["FUNCTION", "LOAD", LIBRARY])),
        "limits"
    );
    client.check(KEYED_CALLS_POLICY, "OK");
    client.check(Meter::POLICY, "OK");
    client
}

#[test]
fn every_command_answers_as_it_does_alone() {
    let server = Server::start();
    let mut client = prepare(&server);
    for call in keyed_calls("k") {
        client.run("DEL k");
        let alone = client.run(&call);
        for wrapper in WRAPPERS {
            client.run("DEL k");
            assert_eq!(wrapper(&mut client, &call), alone, "{call}");
        }
    }
    client.check("SET text a", "OK");
    for wrapper in WRAPPERS {
        assert!(wrapper(&mut client, "RL.TOKEN text 1 1s").starts_with("WRONGTYPE"));
        assert!(wrapper(&mut client, "RL.TOKEN k 1 1").starts_with("ERR"));
        // Lua's numbers are doubles, and the largest answer must come through them whole.
        client.run("DEL k");
        let reply = wrapper(&mut client, "RL.FIXED k 1000000000000000 1s AT 0");
        assert_eq!(reply, "1 1000000000000000 999999999999999 0 1000 1");
    }
}

#[test]
fn a_blocking_call_answers_at_once() {
    let server = Server::start();
    let mut client = prepare(&server);
    client.check("RL.ACQUIRE k 1 1h ID a", "1 1 0 0 * 1");
    for wrapper in WRAPPERS {
        let reply = wrapper(&mut client, "RL.ACQUIRE k 1 1h ID b BLOCK 1h");
        assert!(reply.starts_with("0 1 0 "), "{reply}");
    }
    assert_eq!(client.info("rl_waiters"), "0");
}

#[test]
fn a_read_only_script_can_peek_but_not_charge() {
    let server = Server::start();
    let mut client = prepare(&server);
    for runner in [
        "FCALL_RO read 0",
        "EVAL_RO 'return redis.call(unpack(ARGV))' 0",
    ] {
        for call in keyed_calls("k") {
            let reads = call.starts_with("RL.PEEK") || call.starts_with("RL.INFO");
            let reply = client.run(&format!("{runner} {call}"));
            assert_eq!(!reply.starts_with("ERR"), reads, "{call}: {reply}");
        }
    }
    client.check("DBSIZE", "0");
}

#[test]
fn their_charges_reach_the_replica_and_the_aof() {
    let primary = Server::builder().config("appendonly yes\nappendfsync always");
    let (mut primary, replica) = (primary.start(), Server::start());
    replica.replica_of(&primary);
    let (mut client, mut meters) = (prepare(&primary), Meter::all("m"));
    for wrapper in WRAPPERS {
        Meter::fill(&mut meters, 3, |line| wrapper(&mut client, line));
    }
    // A script that fails keeps what it has done, as with any other command.
    let failing = "redis.call('RL.FIXED', 'k', 5, '1h') redis.call('INCR', 'k')";
    client.check(&format!("EVAL \"{failing}\" 0"), "WRONGTYPE");
    replica.wait_synced(&primary);
    primary.restart();
    for mut client in [replica.client(), primary.client()] {
        assert_eq!(Meter::lost(&mut meters, |line| client.run(line)), 0);
        client.check("RL.PEEK k FIXED 5 1h", "1 5 4 0 * 0 1 ok");
    }
}
