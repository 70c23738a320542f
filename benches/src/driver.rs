//! Sends traffic faster than a server can take it, and checks every reply.
//!
//! A client library builds a value for each reply and would leave the server idle between
//! batches, so requests are patched in place and replies are only scanned for their integers.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::traffic::{Pipeline, Traffic};

const DIGITS: usize = 12;
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Driver {
    connections: Vec<Connection>,
}

impl Driver {
    /// Returns once the server has accepted every connection, so that accepting is not timed.
    pub fn connect(port: u16, pipeline: Pipeline) -> Result<Self> {
        let connections = (0..pipeline.connections).map(|_| Connection::open(port));
        Ok(Self {
            connections: connections.collect::<Result<_>>()?,
        })
    }

    pub fn send(&mut self, traffic: &Traffic) -> Result<()> {
        let templates: Vec<_> = traffic
            .commands
            .iter()
            .map(|text| Template::new(text))
            .collect();
        let kinds = templates.len() as u64;
        let mut draw = traffic.keys.draws();
        let mut queue: VecDeque<_> = self
            .connections
            .iter_mut()
            .map(|each| (each, 0..0))
            .collect();
        let (mut sent, mut batch) = (0, Vec::new());

        while let Some((connection, unanswered)) = queue.pop_front() {
            for call in unanswered {
                let command = || &traffic.commands[(call % kinds) as usize];
                let reply = connection
                    .reply()
                    .with_context(|| format!("call {call}: {}", command()))?;
                ensure!(
                    traffic.expect.holds(reply),
                    "call {call}: {} answered {reply:?}, not {:?}",
                    command(),
                    traffic.expect
                );
            }
            let calls = sent..traffic.calls.min(sent + traffic.pipeline.depth);
            if calls.is_empty() {
                continue;
            }
            batch.clear();
            for call in calls.clone() {
                let turn = traffic.first_turn + call / kinds;
                templates[(call % kinds) as usize].append(&mut batch, turn, &mut draw);
            }
            connection.stream.get_mut().write_all(&batch)?;
            sent = calls.end;
            queue.push_back((connection, calls));
        }
        Ok(())
    }
}

/// An encoded command, and where its numbers go.
struct Template {
    bytes: Vec<u8>,
    keys: Vec<usize>,
    turns: Vec<usize>,
}

impl Template {
    fn new(command: &str) -> Self {
        let [key, turn] = ["$k", "$n"].map(|mark| format!("{mark:_<DIGITS$}"));
        let wide = command.replace("$k", &key).replace("$n", &turn);
        let bytes = crate::node::command(&wide).get_packed_command();
        let text = String::from_utf8_lossy(&bytes);
        let [keys, turns] =
            [key, turn].map(|mark| text.match_indices(&mark).map(|(at, _)| at).collect());
        Self { bytes, keys, turns }
    }

    fn append(&self, batch: &mut Vec<u8>, turn: u64, draw: &mut impl FnMut() -> u64) {
        let start = batch.len();
        batch.extend_from_slice(&self.bytes);
        let keys = self.keys.iter().map(|at| (at, draw()));
        for (at, mut number) in keys.chain(self.turns.iter().map(|at| (at, turn))) {
            for digit in batch[start + at..][..DIGITS].iter_mut().rev() {
                *digit = b'0' + (number % 10) as u8;
                number /= 10;
            }
        }
    }
}

struct Connection {
    stream: BufReader<TcpStream>,
    line: Vec<u8>,
    integers: Vec<i64>,
}

impl Connection {
    fn open(port: u16) -> Result<Self> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(b"PING\r\n")?;
        let stream = BufReader::with_capacity(1 << 16, stream);
        let mut connection = Self {
            stream,
            line: Vec::new(),
            integers: Vec::new(),
        };
        connection.reply()?;
        Ok(connection)
    }

    /// The integers of the next reply. An error anywhere in it fails the run.
    fn reply(&mut self) -> Result<&[i64]> {
        self.integers.clear();
        let mut values = 1;
        while values > 0 {
            values -= 1;
            self.line.clear();
            self.stream.read_until(b'\n', &mut self.line)?;
            let Some((&kind, rest)) = self.line.trim_ascii_end().split_first() else {
                bail!("the server closed the connection");
            };
            let number = || anyhow::Ok(str::from_utf8(rest)?.parse::<i64>()?);
            match kind {
                b':' => self.integers.push(number()?),
                b'*' => values += number()?.max(0),
                // No string in these replies holds a line break.
                b'$' if number()? >= 0 => drop(self.stream.skip_until(b'\n')?),
                b'$' | b'+' => {}
                _ => bail!("{}", String::from_utf8_lossy(rest)),
            }
        }
        Ok(&self.integers)
    }
}

#[cfg(test)]
mod tests {
    use redis_rl_test_support::Server;

    use crate::node::Node;
    use crate::traffic::{Expect, Keys, Order, Pipeline, Traffic};

    fn send(command: &str, expect: Expect) -> (Server, Result<(), String>) {
        let server = Server::builder().without_module().start();
        let repeated = Traffic::repeat(command, 1000, &Keys::new(10, Order::InTurn));
        let traffic = Traffic {
            expect,
            pipeline: Pipeline::DEEP,
            ..repeated
        };
        let outcome = Node::beside(&server).send(&traffic);
        (server, outcome.map_err(|error| format!("{error:#}")))
    }

    #[test]
    fn every_call_is_sent_with_its_key_and_turn() {
        let (server, outcome) = send("SADD k$k $n", Expect::ALLOWED);
        assert_eq!(outcome, Ok(()));
        let mut client = server.client();
        client.check("DBSIZE", "10");
        client.check("SCARD k000000000009", "100");
        client.check("SISMEMBER k000000000009 000000000999", "1");
    }

    #[test]
    fn a_wrong_outcome_fails_the_run() {
        let (_server, outcome) = send("SETNX k$k 1", Expect::ALLOWED);
        assert!(outcome.is_err_and(|error| error.contains("answered [0]")));
    }

    #[test]
    fn an_error_inside_a_reply_fails_the_run() {
        let (_server, outcome) = send("EVAL return{1,{err='NESTED'}} 0", Expect::ALLOWED);
        assert!(outcome.is_err_and(|error| error.contains("NESTED")));
    }
}
