//! The commands inside transactions and scripts.

use crate::common::connect;

#[test]
fn a_script_reads_the_largest_numbers_whole() {
    let (_server, mut client) = connect();
    let script = "return redis.call('RL.FIXED', KEYS[1], ARGV[1], '36500d', 'AT', 0)";
    client.check(
        &format!("EVAL \"{script}\" 1 k 1000000000000000"),
        "1 1000000000000000 999999999999999 0 3153600000000 1",
    );
}

#[test]
fn a_read_only_script_can_peek_but_not_charge() {
    let (_server, mut client) = connect();
    let script = "EVAL_RO \"return redis.call(ARGV[1], KEYS[1], 'TOKEN', 1, '1s')\" 1 k";
    client.check(&format!("{script} RL.PEEK"), "1 1 1 0 0 0 1 ok");
    client.check(&format!("{script} RL.ALL"), "ERR");
    client.check("EXISTS k", "0");
}

#[test]
fn changes_in_transactions_and_scripts_are_replicated() {
    let ((primary, mut client), (replica, mut copy)) = (connect(), connect());
    replica.replica_of(&primary);
    client.check("MULTI", "OK");
    for call in crate::common::ONE_OF_EACH_KIND {
        client.check(call, "QUEUED");
    }
    client.run("EXEC");
    let script =
        "redis.call('RL.SLIDE', KEYS[1], 5, '1h') return redis.call('RL.CHECK', KEYS[2], 'plan')";
    client.check(
        &format!("EVAL \"{script}\" 2 slide policy"),
        "1 5 3 0 * 1 1 ok",
    );
    replica.wait_synced(&primary);
    crate::common::snapshot::Snapshot::take(&mut client).assert_held_by(&mut copy);
}
