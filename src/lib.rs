//! The redis-rl module.
