//! Sends the same bursty traffic through the four algorithms in a real server, and shows what each
//! decided: as text, and as a picture if given a path for it.

mod picture;
mod text;

use std::{env, fs, io};

use redis_rl_test_support::{Client, Server};

const RULE: &str = "5 2s";
/// Times are in milliseconds, and all requests are multiples of `STEP` apart.
const STEP: i64 = 100;
const END: i64 = 9000;

const ALGORITHMS: [(&str, &str); 4] = [
    ("TOKEN", "lets a burst through, then keeps to the rate"),
    (
        "LEAKY",
        "admits the same requests, and spaces their starts evenly",
    ),
    ("SLIDE", "never admits more than 5 in any 2 s"),
    (
        "FIXED",
        "counts in windows, so nearly twice the limit can pass around an edge",
    ),
];

/// What one algorithm made of the traffic.
struct Timeline {
    command: String,
    summary: &'static str,
    requests: Vec<Request>,
}

struct Request {
    arrives: i64,
    /// When its work may start, if it was allowed.
    starts: Option<i64>,
}

/// A lone request, a burst across the end of its window, a lull, and a steady overload.
fn traffic() -> impl Iterator<Item = i64> + Clone {
    let run = |from: i64, to: i64, gap: usize| (from..to).step_by(gap);
    run(0, 1, 100)
        .chain(run(1500, 2700, 100))
        .chain(run(4600, 7000, 200))
}

fn decide(client: &mut Client, algorithm: &str, summary: &'static str) -> Timeline {
    let command = format!("RL.{algorithm} key {RULE}");
    client.run("DEL key");
    let requests = traffic()
        .map(|arrives| {
            let [allowed, _, _, wait, _, _]: [i64; 6] =
                client.query(&format!("{command} AT {arrives}"));
            Request {
                arrives,
                starts: (allowed == 1).then_some(arrives + wait),
            }
        })
        .collect();
    Timeline {
        command,
        summary,
        requests,
    }
}

fn timelines() -> [Timeline; 4] {
    let server = Server::start();
    let mut client = server.client();
    ALGORITHMS.map(|(algorithm, summary)| decide(&mut client, algorithm, summary))
}

fn main() -> io::Result<()> {
    let timelines = timelines();
    print!("{}", text::render(&timelines));
    if let Some(path) = env::args_os().nth(1) {
        fs::write(path, picture::render(&timelines))?;
    }
    Ok(())
}

#[test]
fn the_manuals_picture_shows_what_the_server_answers() {
    let timelines = timelines();
    let committed = include_str!("../../docs/algorithms.svg");
    let text = text::render(&timelines);
    assert!(
        picture::render(&timelines) == committed,
        "run `make demo`:\n{text}"
    );
}
