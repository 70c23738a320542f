//! The one encoding, for RDB files, the AOF and replication. Every payload begins with its version.
//!
//! Decoding checks every invariant, so a value that decodes is safe to decide on, and applying a
//! change that decodes leaves a state that encodes and decodes again.

mod change;
mod parts;
mod state;
pub(crate) mod varint;
mod wire;

use wire::{Reader, Writer, ensure};

use crate::{Change, MAX_POLICIES, Policy, PolicyMode, State, Time, grammar};

pub const VERSION: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the payload is damaged, or was written by a later version of the module")]
pub struct Damaged;

fn encode(write: impl FnOnce(&mut Writer<'_>)) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(128);
    bytes.push(VERSION);
    write(&mut Writer::new(&mut bytes));
    bytes
}

#[inline]
fn decode<'a, T>(
    bytes: &'a [u8],
    read: impl FnOnce(&mut Reader<'a>) -> Result<T, Damaged>,
) -> Result<T, Damaged> {
    let mut reader = Reader::new(bytes);
    ensure(reader.byte()? == VERSION)?;
    let value = read(&mut reader)?;
    ensure(reader.bytes.is_empty()).map(|()| value)
}

/// Equal states give equal bytes, however they came about.
pub fn encode_state(state: &State) -> Vec<u8> {
    encode(|writer| writer.state(state))
}

pub fn decode_state(bytes: &[u8]) -> Result<State, Damaged> {
    decode(bytes, Reader::state)
}

/// What a payload of records holds for one key.
#[derive(Debug)]
pub enum Record<'a> {
    Change {
        change: Change<'a>,
        expires: Time,
    },
    /// Replaces what the key holds. Its expiry comes apart, as for the server's own types.
    Whole(State),
}

/// Adds a record to `payload`, which may be empty. Changes to many keys go into one payload.
#[inline(always)]
pub fn append_change(payload: &mut Vec<u8>, change: &Change<'_>, expires: Time) {
    if payload.is_empty() {
        payload.push(VERSION);
    }
    let mut writer = Writer::new(payload);
    writer.fixed::<7>(expires.millis().max(1));
    writer.change(change);
}

/// A payload of one whole record. An expiry of 0 tells it from a change.
pub fn encode_whole(state: &State) -> Vec<u8> {
    encode(|writer| {
        writer.fixed::<7>(0);
        writer.state(state);
    })
}

/// Exactly `count` records.
pub fn decode_records(payload: &[u8], count: usize) -> Result<Vec<Record<'_>>, Damaged> {
    decode(payload, |reader| {
        let record = |_| match reader.fixed::<7>(Time::MAX.millis())? {
            0 => reader.state().map(Record::Whole),
            expires => Ok(Record::Change {
                change: reader.change()?,
                expires: Time::from_millis(expires),
            }),
        };
        (0..count).map(record).collect()
    })
}

/// Policies are stored as the text that `RL.POLICY` takes, which every later release must read.
pub fn encode_policies<'p>(
    policies: impl ExactSizeIterator<Item = (&'p [u8], &'p Policy)>,
) -> Vec<u8> {
    encode(|writer| {
        writer.count(policies.len());
        for (name, policy) in policies {
            writer.text(name);
            writer.text(policy.mode.name().as_bytes());
            writer.text(policy.to_string().as_bytes());
        }
    })
}

pub fn decode_policies(bytes: &[u8]) -> Result<Vec<(&[u8], Policy)>, Damaged> {
    decode(bytes, |reader| {
        let count = reader.count(MAX_POLICIES)?;
        let policy = |_| {
            let name = reader.name()?;
            let mode = PolicyMode::from_name(reader.text()?).ok_or(Damaged)?;
            let mut policy = grammar::policy(&[reader.text()?]).map_err(|_| Damaged)?;
            policy.mode = mode;
            Ok((name, policy))
        };
        (0..count).map(policy).collect()
    })
}
