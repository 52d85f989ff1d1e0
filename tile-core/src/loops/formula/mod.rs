//! How a main loop computes an operand from its [formula](crate::program::Formula), two neighbours along K at a time.
//!
//! Decoding takes longer than loading, so these shortcuts are taken where they give the formula's own bits. They follow
//! from its arithmetic, and know no format.
//!
//! | The formula has | It becomes |
//! |---|---|
//! | `(code - zero) * scale`, with a scale that the operand's type holds | [Paired](paired): 16-bit arithmetic on both at once |
//! | The same with any such function of a 4-bit code | One load of both levels, if shared memory has room for a table |
//! | Any other float that depends only on a code of up to five bits | A table with an entry in each lane, and a shuffle |
//! | A cast of a byte to a float | An addition, since conversions run at a quarter of the rate |

mod codes;
mod decoder;
mod paired;
pub mod source;
mod windows;

pub use decoder::describe;
pub use paired::Entries;
pub use windows::{ComputedTile, Formulas, Window, without_steps};
