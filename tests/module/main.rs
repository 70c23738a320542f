//! The module inside real servers, one file to a concern. One program, so that it links once.

mod common;

mod acl;
mod cases;
mod errors;
mod expiry;
mod fixtures;
mod keys;
mod limits;
mod listeners;
mod manual;
mod metadata;
mod persistence;
mod policies;
mod promises;
mod races;
mod receipts;
mod recipes;
mod redis_cell;
mod replication;
mod stats;
mod transactions;
mod waiters;
