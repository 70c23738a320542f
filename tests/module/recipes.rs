//! What docs/recipes.md claims about parallel callers. `manual.rs` runs its examples.

use redis_rl_test_support::{Server, workspace_root};

use crate::common::script::read_page;
use crate::common::{ClientExt, Decision, in_parallel};

/// A server with the policies that the page sets.
fn server() -> Server {
    let server = Server::start();
    let steps = read_page(&workspace_root().join("docs/recipes.md"));
    let commands = steps.into_iter().map(|step| step.command);
    server
        .client()
        .run_all(commands.filter(|command| command.starts_with("RL.POLICY SET")));
    server
}

fn allowed(decisions: &[Decision]) -> usize {
    decisions.iter().filter(|decision| decision.allowed).count()
}

#[test]
fn a_rush_on_the_draw_keeps_both_limits_and_costs_the_refused_nothing() {
    let server = server();
    let won = in_parallel(&server, 20, |caller, client| {
        let draws = (0..200).map(|user| {
            client.decide(&format!(
                "RL.ALL {{draw}}:user:{user} POLICY draw AND {{draw}}:all POLICY draw-rate ID {caller}-{user} AT 0"
            ))
        });
        draws.collect::<Vec<_>>()
    });
    assert_eq!(allowed(&won.concat()), 500);
    let mut client = server.client();
    for user in 0..200 {
        let draws = won.iter().filter(|draws| draws[user].allowed).count() as i64;
        let left = client
            .decide(&format!("RL.PEEK {{draw}}:user:{user} POLICY draw AT 0"))
            .remaining;
        assert_eq!(draws + left, 3, "user {user}");
    }
}

#[test]
fn five_parallel_guesses_are_checked_and_the_rest_locked_out() {
    let server = server();
    let guesses = in_parallel(&server, 50, |attempt, client| {
        client.decide(&format!("RL.CHECK login:ada login ID attempt-{attempt}"))
    });
    assert_eq!(allowed(&guesses), 5);
    server
        .client()
        .check("RL.CHECK login:ada login ID later", "0 5 0 * * 0 1 banned");
}

#[test]
fn right_passwords_never_add_up_to_a_lockout() {
    let server = server();
    in_parallel(&server, 5, |caller, client| {
        for turn in 0..20 {
            assert!(
                client
                    .decide(&format!("RL.CHECK login:ada login ID {caller}-{turn}"))
                    .allowed
            );
            assert!(
                client
                    .decide(&format!(
                        "RL.CHECK login:ada login COST 0 SETTLE {caller}-{turn}"
                    ))
                    .allowed
            );
        }
    });
    server
        .client()
        .check("RL.PEEK login:ada POLICY login", "1 5 5 0 0 0 1 ok");
}

#[test]
fn the_gateway_opens_twenty_requests_and_bills_their_true_size() {
    let server = server();
    let opened = in_parallel(&server, 50, |id, client| {
        client.decide(&format!("RL.CHECK team:7 llm COST 4000 ID req-{id} AT 0"))
    });
    assert_eq!(allowed(&opened), 20);
    let mut client = server.client();
    let renewed = opened.iter().position(|decision| decision.allowed).unwrap();
    client.check(
        &format!("RL.CHECK team:7 llm COST 4000 ID req-{renewed} AT 100000"),
        "1 20 0 0 120000 0 3 repeat",
    );
    assert!(
        client
            .run("RL.PEEK team:7 POLICY llm AT 150000")
            .starts_with("1 20 19 ")
    );

    let settled = in_parallel(&server, 50, |id, client| {
        client.decide(&format!(
            "RL.CHECK team:7 llm COST 1000 SETTLE req-{id} AT 150000"
        ))
    });
    assert!(
        settled
            .iter()
            .map(|it| it.allowed)
            .eq(opened.iter().map(|it| it.allowed))
    );
    let rows = "1 500 500 0 0 0 * * 1 90000 90000 0 0 0 * * 1 20 20 0 0 0 * * 1 50000000 49980000 0 * 0 * *";
    client.check(
        "RL.PEEK team:7 POLICY llm DETAIL AT 150000",
        &format!("1 20 20 0 0 0 3 ok {rows}"),
    );
}

#[test]
fn crawler_workers_get_evenly_spaced_starts() {
    let server = Server::start();
    let decisions = in_parallel(&server, 50, |_, client| {
        client.decide("RL.LEAKY host 2 1s CAPACITY 40 AT 0")
    });
    let mut starts: Vec<_> = decisions
        .iter()
        .filter(|it| it.allowed)
        .map(|it| it.wait)
        .collect();
    starts.sort();
    assert_eq!(starts, Vec::from_iter((0..40).map(|place| place * 500)));
}
