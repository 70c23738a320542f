//! The module under what production does to it: Cluster, failovers, crashes, a stepping clock, full
//! memory and bad input. One file to a concern, in one program, so that it links once.

mod clock_steps;
mod cluster;
mod confirmation;
mod defrag;
mod durability;
mod fuzz;
mod keyspace;
mod leaks;
mod manual;
mod maxmemory;
mod old_server;
mod oversized_input;
mod permissions;
mod resharding;
mod resp3;
mod scripts;
mod sentinel;
mod truncation;
mod upgrade;
mod watchers;
mod wrong_type;
