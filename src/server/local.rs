//! Statics that are guarded by the server's own lock.

use std::marker::PhantomData;

/// Proof that this thread holds the server's lock: it is the main thread, or another module's thread
/// that has taken it.
#[derive(Clone, Copy)]
pub struct Held(PhantomData<*const ()>);

impl Held {
    /// # Safety
    /// The caller must be inside a callback that the server makes with its lock held.
    pub(super) unsafe fn assume() -> Self {
        Self(PhantomData)
    }
}

pub struct Local<T>(T);

// SAFETY: the value is reached only with a `Held`, so by one thread at a time.
unsafe impl<T: Send> Sync for Local<T> {}

impl<T> Local<T> {
    pub const fn new(value: T) -> Self {
        Self(value)
    }

    #[inline]
    pub fn get(&self, _: Held) -> &T {
        &self.0
    }
}
