//! A Redis Cluster on loopback. Nodes are named by their index, which never changes.

use std::ops::RangeInclusive;

use crate::{Builder, Client, Server, flatten, wait_for, wait_until};

const SLOTS: usize = 16_384;

/// The long timeout keeps a busy machine from causing a failover that no test asked for.
const NODE_CONFIG: &str = "\
cluster-enabled yes
cluster-announce-ip 127.0.0.1
cluster-node-timeout 60000
cluster-allow-replica-migration no
cluster-replica-validity-factor 0
repl-ping-replica-period 1";

pub struct Cluster {
    builder: Builder,
    nodes: Vec<Server>,
    ids: Vec<String>,
    /// Nodes that `crash` has killed.
    dead: Vec<usize>,
}

/// What one node believes about another: a line of `CLUSTER NODES`.
#[derive(PartialEq)]
struct Belief {
    node: usize,
    primary: Option<usize>,
    slots: Vec<RangeInclusive<u16>>,
}

impl Cluster {
    /// Starts `primaries` shards with `replicas` replicas each. The primaries are nodes
    /// `0..primaries`, and share the slots evenly in that order.
    #[track_caller]
    pub fn start(primaries: usize, replicas: usize) -> Self {
        Self::start_with(Server::builder(), primaries, replicas)
    }

    #[track_caller]
    pub fn start_with(builder: Builder, primaries: usize, replicas: usize) -> Self {
        let mut cluster = Self {
            builder: builder.config(NODE_CONFIG),
            nodes: Vec::new(),
            ids: Vec::new(),
            dead: Vec::new(),
        };
        for shard in 0..primaries {
            let mut client = cluster.start_node();
            let first = shard * SLOTS / primaries;
            let last = (shard + 1) * SLOTS / primaries - 1;
            client.check(&format!("CLUSTER ADDSLOTSRANGE {first} {last}"), "OK");
            client.check(&format!("CLUSTER SET-CONFIG-EPOCH {}", shard + 1), "OK");
        }
        let followers = primaries..primaries * (1 + replicas);
        for _ in followers.clone() {
            cluster.start_node();
        }
        (0..followers.end).for_each(|node| cluster.introduce(node));
        cluster.wait_agreed();
        for node in followers.clone() {
            let line = format!("CLUSTER REPLICATE {}", cluster.id(node % primaries));
            cluster.client(node).check(&line, "OK");
            cluster.introduce(node);
        }
        for node in followers {
            cluster.nodes[node].wait_synced(&cluster.nodes[node % primaries]);
        }
        cluster.wait_agreed();
        cluster
    }

    pub fn node(&self, node: usize) -> &Server {
        &self.nodes[node]
    }

    /// A new connection to one node. It follows no redirection; a `Router` does.
    #[track_caller]
    pub fn client(&self, node: usize) -> Client {
        self.nodes[node].client()
    }

    pub fn id(&self, node: usize) -> &str {
        &self.ids[node]
    }

    /// The URLs of the live nodes, to seed a cluster client with.
    pub fn urls(&self) -> Vec<String> {
        self.live().map(|node| self.nodes[node].url()).collect()
    }

    pub fn primaries(&self) -> Vec<usize> {
        self.followers_of(None)
    }

    pub fn replicas(&self, primary: usize) -> Vec<usize> {
        self.followers_of(Some(primary))
    }

    /// Runs a command line on every primary, as `RL.POLICY SET` needs, and asserts each reply.
    #[track_caller]
    pub fn check_primaries(&self, line: &str, expected: &str) {
        for node in self.primaries() {
            self.client(node).check(line, expected);
        }
    }

    pub fn slot(&self, key: &str) -> u16 {
        let reply = self.client(self.any()).call(&["CLUSTER", "KEYSLOT", key]);
        flatten(&reply).parse().expect("a slot number")
    }

    /// The primary that serves `slot`.
    pub fn owner(&self, slot: u16) -> usize {
        self.beliefs(self.any())
            .iter()
            .find(|belief| belief.slots.iter().any(|range| range.contains(&slot)))
            .expect("every slot is served")
            .node
    }

    /// Moves a slot with its keys, as `redis-cli --cluster reshard` does.
    #[track_caller]
    pub fn move_slot(&self, slot: u16, to: usize) {
        self.begin_move(slot, to);
        while self.move_keys(slot, to, 100) > 0 {}
        self.finish_move(slot, to);
    }

    /// From now on the owner answers `ASK` for the keys that it does not have.
    #[track_caller]
    pub fn begin_move(&self, slot: u16, to: usize) {
        let from = self.owner(slot);
        self.set_slot(to, slot, "IMPORTING", from);
        self.set_slot(from, slot, "MIGRATING", to);
    }

    /// Moves up to `count` keys of a slot whose move has begun, and says how many it found.
    #[track_caller]
    pub fn move_keys(&self, slot: u16, to: usize, count: usize) -> usize {
        let mut source = self.client(self.owner(slot));
        let keys: Vec<Vec<u8>> = source.query(&format!("CLUSTER GETKEYSINSLOT {slot} {count}"));
        if !keys.is_empty() {
            let port = self.nodes[to].port().to_string();
            let head = ["MIGRATE", "127.0.0.1", &port, "", "0", "60000", "KEYS"];
            let args = head.map(str::as_bytes).into_iter();
            let args: Vec<_> = args.chain(keys.iter().map(Vec::as_slice)).collect();
            let reply = flatten(&source.call(&args));
            // The keys may have expired since they were listed.
            assert!(reply == "OK" || reply == "NOKEY", "MIGRATE: {reply}");
        }
        keys.len()
    }

    #[track_caller]
    pub fn finish_move(&self, slot: u16, to: usize) {
        let from = self.owner(slot);
        let others = self.primaries().into_iter();
        let others = others.filter(|node| ![to, from].contains(node));
        for node in [to, from].into_iter().chain(others) {
            self.set_slot(node, slot, "NODE", to);
        }
        self.wait_agreed();
    }

    /// Adds a primary that has no slots, keys or policies yet.
    #[track_caller]
    pub fn add_shard(&mut self) -> usize {
        let node = self.nodes.len();
        self.start_node();
        self.introduce(node);
        self.wait_agreed();
        node
    }

    /// A planned failover, which loses nothing. Returns the new primary; the old one follows it.
    #[track_caller]
    pub fn fail_over(&self, primary: usize) -> usize {
        let heir = self.replicas(primary)[0];
        let mut client = self.client(heir);
        // The replica gives an attempt up after five seconds, which a busy machine can take.
        wait_until("the replica takes over", || {
            client.run("CLUSTER FAILOVER");
            let elected = (0..600).any(|_| {
                std::thread::sleep(std::time::Duration::from_millis(10));
                client.info("role") == "master"
            });
            // A lost election is repeated only after four node timeouts.
            self.set_node_timeout(if elected { 60_000 } else { 3000 });
            elected
        });
        self.nodes[primary].wait_synced(&self.nodes[heir]);
        self.introduce(primary);
        self.wait_agreed();
        heir
    }

    /// Kills a primary, and returns the replica that the others elect. Needs three primaries.
    #[track_caller]
    pub fn crash(&mut self, primary: usize) -> usize {
        let heirs = self.replicas(primary);
        self.nodes[primary].kill();
        self.dead.push(primary);
        self.set_node_timeout(1500);
        let heir = wait_for("a replica is elected", || {
            let mut heirs = heirs.iter().copied();
            heirs.find(|&node| self.client(node).info("role") == "master")
        });
        self.wait_agreed();
        self.set_node_timeout(60_000);
        heir
    }

    /// Waits until all live nodes are up and agree on who follows whom and who serves what.
    #[track_caller]
    pub fn wait_agreed(&self) {
        wait_until("the cluster agrees", || {
            let first = self.beliefs(self.any());
            first.len() == self.nodes.len()
                && self.live().all(|node| {
                    let info = self.client(node).run("CLUSTER INFO");
                    info.contains("cluster_state:ok")
                        && self.beliefs(node) == first
                        && self.is_linked(node)
                })
        });
    }

    /// Whether a node has heard from every other live one, so that its call for votes would arrive.
    fn is_linked(&self, node: usize) -> bool {
        let nodes = self.client(node).run("CLUSTER NODES");
        self.live().filter(|&other| other != node).all(|other| {
            let line = nodes.lines().find(|line| line.starts_with(self.id(other)));
            let fields: Vec<_> = line.unwrap_or_default().split(' ').collect();
            matches!(fields[..], [_, _, _, _, _, pong, _, "connected", ..] if pong != "0")
        })
    }

    fn start_node(&mut self) -> Client {
        let server = self.builder.start();
        let mut client = server.client();
        self.ids.push(client.run("CLUSTER MYID"));
        self.nodes.push(server);
        client
    }

    /// Tells every other node about this one and its role, which is quicker than gossip.
    fn introduce(&self, node: usize) {
        let mut client = self.client(node);
        for other in self.live().filter(|&other| other != node) {
            let port = self.nodes[other].port();
            client.check(&format!("CLUSTER MEET 127.0.0.1 {port}"), "OK");
        }
    }

    #[track_caller]
    fn set_slot(&self, on: usize, slot: u16, state: &str, node: usize) {
        let line = format!("CLUSTER SETSLOT {slot} {state} {}", self.id(node));
        self.client(on).check(&line, "OK");
    }

    fn set_node_timeout(&self, ms: u32) {
        for node in self.live() {
            let line = format!("CONFIG SET cluster-node-timeout {ms}");
            self.client(node).check(&line, "OK");
        }
    }

    fn live(&self) -> impl Iterator<Item = usize> {
        (0..self.nodes.len()).filter(|node| !self.dead.contains(node))
    }

    fn any(&self) -> usize {
        self.live().next().expect("a live node")
    }

    fn followers_of(&self, primary: Option<usize>) -> Vec<usize> {
        let beliefs = self.beliefs(self.any()).into_iter();
        beliefs
            .filter(|belief| belief.primary == primary && !self.dead.contains(&belief.node))
            .map(|belief| belief.node)
            .collect()
    }

    /// In the order of the nodes. One that is still shaking hands has a made-up id, and is left out.
    fn beliefs(&self, of: usize) -> Vec<Belief> {
        let index = |id: &str| self.ids.iter().position(|known| known == id);
        let parse = |line: &str| {
            let fields: Vec<_> = line.split(' ').collect();
            Some(Belief {
                node: index(fields[0])?,
                primary: index(fields[3]),
                slots: fields[8..].iter().copied().filter_map(slot_range).collect(),
            })
        };
        let nodes = self.client(of).run("CLUSTER NODES");
        let mut beliefs: Vec<_> = nodes.lines().filter_map(parse).collect();
        beliefs.sort_by_key(|belief| belief.node);
        beliefs
    }
}

/// `5` or `5-9`. The bracketed note on a moving slot gives `None`.
fn slot_range(field: &str) -> Option<RangeInclusive<u16>> {
    let (first, last) = field.split_once('-').unwrap_or((field, field));
    Some(first.parse().ok()?..=last.parse().ok()?)
}
