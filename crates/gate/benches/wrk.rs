//! The gate's requests a second and p99, asked directly and behind nginx, as a Markdown table.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/gate/support/mod.rs"]
mod support;

use std::process::Command;

use redis_rl_test_support::Server;

use support::{Gate, Process, example, nginx, service};

const MODES: [&str; 3] = ["exact", "prefetch", "report"];
const CONNECTIONS: u32 = 64;
const SECONDS: u32 = 3;

struct Figures {
    requests: u64,
    per_second: f64,
    p99_millis: f64,
}

fn main() {
    let server = Server::start();
    let service = service();
    let alone = gateway(&service, "127.0.0.1:1", "auth_request off;");
    let alone = measure(&alone, "/", 1);

    println!("| wrk asks | mode | keys | requests a second | against nginx alone | p99 |");
    println!("|---|---|--:|--:|--:|--:|");
    let row = |what: &str, figures: &Figures| {
        let (rate, p99) = (figures.per_second, figures.p99_millis);
        let ratio = rate / alone.per_second;
        let thousands = rate / 1000.0;
        println!("| {what} | {thousands:.1}k | {ratio:.2}x | {p99:.1} ms |");
    };
    row("nginx alone, as a proxy | |", &alone);
    for mode in MODES {
        let gate = gate(&server, mode);
        let nginx = gateway(&service, &gate.process.addr(), "auth_request /.rl-gate;");
        let figures = decided_by(&gate, measure(&nginx, "/", 1));
        row(&format!("nginx with the gate | {mode} | 1"), &figures);
    }
    for (users, label) in [(1, "1"), (10_000, "10,000")] {
        for mode in MODES {
            let gate = gate(&server, mode);
            let figures = decided_by(&gate, measure(&gate.process, "/check", users));
            row(&format!("the gate | {mode} | {label}"), &figures);
        }
    }
    println!(
        "\nwrk keeps {CONNECTIONS} connections busy for {SECONDS} s, on the same cores as nginx, \
         the gate and the server. Every request is allowed."
    );
}

fn gate(server: &Server, mode: &str) -> Gate {
    server.client().check("FLUSHALL", "OK");
    let settings = format!(
        "trusted_proxies = ['127.0.0.1']
        [[limit]]\nkey = '{{ip}}'\nrule = 'TOKEN 100000000 1h'\nmode = '{mode}'"
    );
    Gate::start(server, &settings)
}

/// The nginx example, with a first layer that stops nothing and connections kept to the service.
fn gateway(service: &Process, gate: &str, auth_request: &str) -> Process {
    let upstream = format!("{}; keepalive {CONNECTIONS}", service.addr());
    let proxy =
        "proxy_http_version 1.1; proxy_set_header Connection ''; proxy_pass http://service;";
    let changes = [
        ("rate=20r/s", "rate=10000000r/s"),
        ("burst=40", "burst=100000"),
        ("127.0.0.1:8080", gate),
        ("127.0.0.1:3000", &upstream),
        ("auth_request /.rl-gate;", auth_request),
        ("proxy_pass http://service;", proxy),
    ];
    nginx(&example("nginx/nginx.conf", &changes))
}

/// Checks that each request got a real decision.
fn decided_by(gate: &Gate, figures: Figures) -> Figures {
    assert!(gate.checks("allowed") >= figures.requests);
    assert_eq!(gate.metric("rl_gate_degraded_total"), 0);
    figures
}

fn measure(target: &Process, path: &str, users: u32) -> Figures {
    let url = format!("http://{}{path}", target.addr());
    let _warm_up = wrk(&url, users, 1);
    wrk(&url, users, SECONDS)
}

fn wrk(url: &str, users: u32, seconds: u32) -> Figures {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/load.lua");
    let output = Command::new("wrk")
        .args([format!("-c{CONNECTIONS}"), format!("-d{seconds}")])
        .args(["-t1", "-s", script, url, "--", &users.to_string()])
        .output()
        .expect("wrk runs");
    let text = String::from_utf8_lossy(&output.stdout);
    let words = text.lines().last().unwrap_or_default().split('\t');
    let numbers: Vec<u64> = words.filter_map(|word| word.parse().ok()).collect();
    let [requests, micros, p99_micros, 0] = numbers[..] else {
        panic!("wrk saw failures: {output:?}");
    };
    Figures {
        requests,
        per_second: requests as f64 * 1e6 / micros as f64,
        p99_millis: p99_micros as f64 / 1e3,
    }
}
