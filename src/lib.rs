//! redis-rl: rate limiting as native Redis commands. This file lists them; `commands` runs them,
//! `tables` holds what the module keeps outside keys, and `server` is the only way to the server.

#![deny(unsafe_code)]

mod commands;
#[allow(unsafe_code)]
mod server;
mod tables;

use commands::{apply, each, inspect, lease, policy, several, single, throttle};
use server::Entry;

const COMMANDS: &[Entry] = &[
    Entry::of::<single::Token>(),
    Entry::of::<single::Leaky>(),
    Entry::of::<single::Slide>(),
    Entry::of::<single::Fixed>(),
    Entry::of::<lease::Acquire>(),
    Entry::of::<lease::Release>(),
    Entry::of::<several::All>(),
    Entry::of::<several::Peek>(),
    Entry::of::<several::Check>(),
    Entry::of::<each::Each>(),
    Entry::container(
        policy::CONTAINER,
        &[
            Entry::of::<policy::Set>(),
            Entry::of::<policy::SetMode>(),
            Entry::of::<policy::Get>(),
            Entry::of::<policy::List>(),
            Entry::of::<policy::Del>(),
            Entry::of::<policy::Help>(),
        ],
    ),
    Entry::of::<policy::Ban>(),
    Entry::of::<inspect::Info>(),
    Entry::of::<inspect::Stats>(),
    Entry::of::<inspect::Top>(),
    Entry::of::<apply::Apply>(),
    Entry::of::<throttle::Throttle>().unless_taken(),
];
