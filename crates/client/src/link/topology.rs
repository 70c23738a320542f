//! Which node serves which key.

use std::collections::HashMap;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::select_ok;
use parking_lot::RwLock;
use redis::{ConnectionInfo, Value};
use tokio::time::{Instant, sleep, timeout};

use super::node::{Context, Node, refusal};
use super::read;
use super::source::Source;
use super::url::{Address, relocated};
use crate::Error;

const SLOTS: u16 = 16_384;
/// The least and the most time between two readings of the slot map.
const REFRESH: RangeInclusive<Duration> = Duration::from_millis(100)..=Duration::from_secs(10);

pub fn slot(key: &[u8]) -> u16 {
    let tag = || {
        let rest = &key[key.iter().position(|&byte| byte == b'{')? + 1..];
        let tag = &rest[..rest.iter().position(|&byte| byte == b'}')?];
        (!tag.is_empty()).then_some(tag)
    };
    crc16::State::<crc16::XMODEM>::calculate(tag().unwrap_or(key)) % SLOTS
}

#[derive(Default)]
struct Map {
    /// By address, and never empty.
    nodes: HashMap<String, Arc<Node>>,
    /// In order. Empty but in a Cluster.
    shards: Vec<(RangeInclusive<u16>, Arc<Node>)>,
}

pub struct Topology {
    context: Arc<Context>,
    seeds: Vec<ConnectionInfo>,
    map: RwLock<Map>,
}

impl Topology {
    pub fn start(address: Address, context: &Arc<Context>) -> Result<Self, Error> {
        let mut topology = Self {
            context: context.clone(),
            seeds: Vec::new(),
            map: RwLock::default(),
        };
        match address {
            Address::Servers(seeds) => topology.seeds = seeds,
            Address::Sentinels {
                sentinels,
                service,
                template,
            } => {
                let source = Source::watched(sentinels, service, &template)?;
                let nodes = &mut topology.map.get_mut().nodes;
                nodes.insert(source.name(), Node::start(source, context));
            }
        }
        topology.add_seeds();
        Ok(topology)
    }

    fn add_seeds(&self) {
        for seed in &self.seeds {
            self.node_at(seed.clone());
        }
    }

    pub fn node_at(&self, info: ConnectionInfo) -> Arc<Node> {
        let mut map = self.map.write();
        let node = map.nodes.entry(info.addr().to_string());
        node.or_insert_with(|| Node::start(Source::Fixed(info.into()), &self.context))
            .clone()
    }

    /// The owner of `key`, as far as is known. Any other node of a Cluster names the owner.
    pub fn node_for(&self, key: &[u8]) -> Arc<Node> {
        let map = self.map.read();
        if !map.shards.is_empty() {
            let slot = slot(key);
            let index = map.shards.partition_point(|(slots, _)| *slots.end() < slot);
            if let Some((_, node)) = map.shards.get(index) {
                return node.clone();
            }
        }
        healthiest(&map)
    }

    pub fn any_node(&self) -> Arc<Node> {
        healthiest(&self.map.read())
    }

    /// Every primary, also one that has no slots yet and so is in no slot map.
    pub async fn primaries(&self) -> Result<Vec<Arc<Node>>, Error> {
        let deadline = Instant::now() + self.context.connect_timeout();
        let node = self.any_node();
        let session = node.session(deadline).await?;
        if !self.context.is_cluster.load(Relaxed) {
            return Ok(vec![node]);
        }
        let cmd = redis::cmd("CLUSTER").arg("NODES").take();
        let reply = session.send(&cmd, false, deadline).await?;
        refusal(&reply)?;
        // A node may announce a name that clients are not meant to use.
        let own = session.info().addr().to_string();
        let by_name = own
            .rsplit_once(':')
            .is_some_and(|(host, _)| host.parse::<IpAddr>().is_err());
        let primary = |line: &str| {
            let fields: Vec<_> = line.split(' ').collect();
            let flagged = |flag| {
                fields
                    .get(2)
                    .is_some_and(|all| all.split(',').any(|f| f == flag))
            };
            // A failed primary without slots has been replaced.
            let replaced = (flagged("fail") || flagged("noaddr")) && fields.len() <= 8;
            let (ip, port) = fields.get(1)?.split('@').next()?.rsplit_once(':')?;
            let name = fields[1]
                .split(',')
                .nth(1)
                .filter(|name| by_name && !name.is_empty());
            let info = relocated(session.info(), name.unwrap_or(ip), port.parse().ok()?);
            (flagged("master") && !replaced).then(|| self.node_at(info))
        };
        Ok(read::<String>(reply)?.lines().filter_map(primary).collect())
    }

    /// Keeps the slot map up to date.
    pub async fn follow(self: Arc<Self>) {
        loop {
            let _ = timeout(*REFRESH.end(), self.context.stale.notified()).await;
            if !self.context.is_cluster.load(Relaxed) {
                continue;
            }
            if let Err(error) = self.refresh().await {
                tracing::debug!(%error, "cannot read the Cluster's slot map");
                // Every node may have a new address, which the seeds' names lead to.
                self.add_seeds();
            }
            sleep(*REFRESH.start()).await;
        }
    }

    async fn refresh(&self) -> Result<(), Error> {
        let mut nodes: Vec<_> = self.map.read().nodes.values().cloned().collect();
        fastrand::shuffle(&mut nodes);
        nodes.sort_by_cached_key(|node| !node.is_up());
        // Two are asked, so that one frozen node does not hold the answer up.
        let asked = nodes.iter().take(2);
        let (mut shards, _) = select_ok(asked.map(|node| Box::pin(self.slot_map(node)))).await?;
        shards.sort_by_key(|(slots, _)| *slots.start());
        let mut new = Map::default();
        for (slots, info) in shards {
            let address = info.addr().to_string();
            let node = self.node_at(info);
            new.nodes.insert(address, node.clone());
            new.shards.push((slots, node));
        }
        *self.map.write() = new;
        Ok(())
    }

    async fn slot_map(
        &self,
        node: &Node,
    ) -> Result<Vec<(RangeInclusive<u16>, ConnectionInfo)>, Error> {
        let deadline = Instant::now() + self.context.connect_timeout();
        let session = node.session(deadline).await?;
        let cmd = redis::cmd("CLUSTER").arg("SLOTS").take();
        let reply = session.send(&cmd, false, deadline).await?;
        refusal(&reply)?;
        let shard = |fields: Vec<Value>| {
            let [first, last, Value::Array(primary), ..] = &fields[..] else {
                return None;
            };
            let host: Option<String> = read(primary.first()?.clone()).ok()?;
            let port = read(primary.get(1)?.clone()).ok()?;
            Some((
                read(first.clone()).ok()?..=read(last.clone()).ok()?,
                relocated(session.info(), &host.unwrap_or_default(), port),
            ))
        };
        let shards: Option<Vec<_>> = read::<Vec<_>>(reply)?.into_iter().map(shard).collect();
        shards
            .filter(|shards| !shards.is_empty())
            .ok_or_else(|| Error::Unavailable("the Cluster serves no slot".into()))
    }
}

fn healthiest(map: &Map) -> Arc<Node> {
    let nodes = || map.nodes.values();
    let best = match map.nodes.len() {
        1 => nodes().next(),
        _ => nodes().min_by_key(|node| (!node.is_up(), node.is_down())),
    };
    best.expect("there is always a node").clone()
}
