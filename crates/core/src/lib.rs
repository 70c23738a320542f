//! The rules and algorithms of redis-rl.
