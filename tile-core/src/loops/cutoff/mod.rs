//! The launch that finds a cutoff in each row; see `device/mainloop/cutoff.h`.

mod schedule;
mod source;

pub use schedule::{Schedule, choose};
pub use source::write;
