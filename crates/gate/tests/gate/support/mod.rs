//! Programs on loopback, and a plain HTTP client. The benchmark uses these too.

mod gate;
mod http;
mod nginx;
mod process;

pub use gate::{Gate, PROGRAM, keys};
pub use http::{Reply, Request};
pub use nginx::{example, nginx, service};
pub use process::Process;
