//! The least that a cluster client does: it follows redirections.

use std::collections::HashMap;

use crate::{Client, wait_for};

/// Sends each command to the node that served the last, and lets the cluster redirect it.
pub struct Router {
    clients: HashMap<String, Client>,
    current: String,
    redirections: usize,
}

impl Router {
    /// `addr` is `host:port` of any node.
    pub fn new(addr: String) -> Self {
        Self {
            clients: HashMap::new(),
            current: addr,
            redirections: 0,
        }
    }

    /// Runs a command line until some node has executed it, and returns the flattened reply.
    #[track_caller]
    pub fn run(&mut self, line: &str) -> String {
        wait_for("a node serves the command", || self.attempt(line))
    }

    /// How many `MOVED` and `ASK` replies it has followed.
    pub fn redirections(&self) -> usize {
        self.redirections
    }

    fn attempt(&mut self, line: &str) -> Option<String> {
        let (mut addr, mut asking) = (self.current.clone(), false);
        // Two nodes may point at each other for a moment; the caller then pauses and tries again.
        for _ in 0..4 {
            let client = self.client(addr);
            if asking {
                client.check("ASKING", "OK");
            }
            let reply = client.run(line);
            (addr, asking) = match reply.split(' ').collect::<Vec<_>>()[..] {
                ["MOVED", _, to] => {
                    self.current = to.to_owned();
                    (to.to_owned(), false)
                }
                ["ASK", _, to] => (to.to_owned(), true),
                ["TRYAGAIN" | "CLUSTERDOWN", ..] => return None,
                _ => return Some(reply),
            };
            self.redirections += 1;
        }
        None
    }

    fn client(&mut self, addr: String) -> &mut Client {
        self.clients
            .entry(addr)
            .or_insert_with_key(|addr| Client::connect(&format!("redis://{addr}")))
    }
}
