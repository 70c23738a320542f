//! Frees large values on a thread of the module's own, so that `DEL` or an expiry does not stall
//! the server whatever its lazy-free settings are.

use std::sync::{LazyLock, mpsc};
use std::thread;

/// Fewer take less time to free than to hand over.
const MANY_ALLOCATIONS: usize = 1000;

/// A module with a data type cannot be unloaded, so the thread's code stays in place.
static QUEUE: LazyLock<mpsc::Sender<Box<dyn Send>>> = LazyLock::new(|| {
    let (sender, receiver) = mpsc::channel();
    // Without the thread the receiver is gone, and each send drops its value on the spot.
    let free_all = move || receiver.into_iter().for_each(drop);
    let _ = thread::Builder::new()
        .name("rl_free".into())
        .spawn(free_all);
    sender
});

#[inline]
pub fn dispose(value: impl Send + 'static, allocations: usize) {
    if allocations >= MANY_ALLOCATIONS {
        let _ = QUEUE.send(Box::new(value));
    }
}
