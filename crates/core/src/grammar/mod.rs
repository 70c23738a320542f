//! The grammar of the commands: from a call's arguments to rules and options.
//!
//! Each function takes the arguments that follow the command's name.

mod calls;
mod clause;
mod duration;
mod keyword;
mod words;

pub use calls::{Batch, POLICY_FORM, Several, Single, Throttle, Timed};
pub use calls::{acquire, ban, batch, check, policy, release, several, single, throttle};
pub use clause::{Clause, Named, Options};
pub use duration::duration;
pub use words::Words;
