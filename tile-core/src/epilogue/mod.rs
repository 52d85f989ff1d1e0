//! The one epilogue emitter, which every main loop on every GPU shares.
//!
//! A program is first lowered to [`Phases`], so that a planner can budget its registers and shared memory. [`emit`]
//! then writes `template <class Block> struct Body`, in a namespace that holds every name it needs, so a kernel may
//! have several. Each thread of the layout has one. The main loop calls it, as `run_tiles` of `device/body.h` does:
//!
//! | Call | When |
//! |---|---|
//! | `Body(args, block)` | Once, before the first work item. |
//! | `begin(item)` | When the block has moved to a work item, with a new `Body::Item`. |
//! | `tile(item, source)` | For each of the item's tiles: one, unless `WALKS`. |
//! | `finish(item)` | After the item's last tile. |
//! | `drain()` | After the last work item. |
//!
//! If the program has products, `tile` starts its own loads and then calls `source.multiply()`, which may have been
//! issued earlier and need only wait. It reads the result a step at a time, with `load_sums`. The program's
//! [links](crate::program::Link) are members of `source` too.
//!
//! The main loop supplies `Block`:
//!
//! | Member | Meaning |
//! |---|---|
//! | `lane`, `warp`, `rank` | The `u32` ids that the layout's digits are taken from; `rank` only if it has block digits. |
//! | `batch(d)`, `row()`, `column()` | The tile's batch coordinates, and its first row and column as `i64`. |
//! | `group()`, `row_end()` | With row groups: the tile's group or -1, and the `i64` row at which that ends. |
//! | `row_part()`, `column_part()` | Where the item's partial reductions go. |
//! | `depth_part()` | With a split K: the part that the item sums. |
//! | `sync()`, `exchange_area()` | A barrier for the layout's warps, and [`Phases::exchange_bytes`] of shared memory. |
//! | `exchange_barriers()` | With block digits: two mbarriers that expect one arrival, ready in the whole cluster. |

pub mod address;
mod body;
mod descent;
mod lookup;
mod phases;
mod reduce;
mod scan;
mod sweep;
mod top;
mod value;

pub use body::{emit, emit_body};
pub use phases::{Along, Coverage, Phases};
pub use value::{apply, pass_extent, pure_expression};

use crate::element::ElementType;
use crate::emit::{Code, KernelBuilder};
use crate::program::Access;

/// How a main loop wants the tensors of its epilogue moved.
pub trait Transfers {
    /// The rows and columns of the fragment that are worked on at once. Each must follow the register digits.
    fn step(&self) -> [u32; 2];

    /// The code for one tensor, or `None` to have it moved an element at a time, which suits any access.
    fn transfer(&mut self, request: &Request, builder: &mut KernelBuilder) -> Option<Transfer>;

    /// The axis, if any, along which the steps are a real loop. That makes a long epilogue much shorter to compile and
    /// to fetch, and costs a move for each sum. It needs [`Phases::can_loop`], and sums that can be assigned to.
    fn loops(&self) -> Option<Along> {
        None
    }

    /// The equal runs that a sweep cuts the fragment's columns into. It takes the first step of each, then the second
    /// of each, so that an input which repeats in every run can be used while it is at hand.
    fn runs(&self) -> u32 {
        1
    }

    /// Code of the main loop's own, which follows that of the tensors at each place but the steps.
    fn own_code(&self) -> Transfer {
        Transfer::default()
    }
}

/// A tensor that changes from column to column, and whose address does not depend on any value that does.
#[derive(Debug)]
pub struct Request<'a> {
    pub access: &'a Access,
    pub direction: Direction,
    /// Whether it also changes from row to row. A store always does.
    pub per_row: bool,
    /// The array of one step's elements, `[rows][columns]`, with one row unless `per_row`. It is unique to the request.
    pub fragment: &'a str,
    /// The array's type: the tensor's, or `f32` for a store that is to round it to a narrow float.
    pub element: ElementType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Load,
    Store,
}

/// The code that moves one tensor.
///
/// All of it sees `args`, `block`, the thread's first position in the tile (`thread_row`, `thread_column`), and
/// `Rows::offset(i)` and `Columns::offset(j)` from there. The code for each tile also sees that position in the
/// domain (`row`, `column`) and how far the domain goes on from it (`rows_left`, `columns_left`).
#[derive(Debug, Default)]
pub struct Transfer {
    /// Whether the tensor goes straight between memory and registers, and so is not shuffled in shared memory.
    pub is_direct: bool,
    /// Members of the body, each with its initialiser.
    pub members: Code,
    /// Before the first work item.
    pub setup: Code,
    /// For each tile, before its products.
    pub before_product: Code,
    /// For each `u32` `stage` of a tile's products, where `multiply` takes a function for that.
    pub during_product: Code,
    /// For each tile, after its products.
    pub after_product: Code,
    /// Fills or drains the fragment for the step that starts at `i0`, `j0`. Steps go down the rows, then across the
    /// columns; a tensor that is not `per_row` is read once for each `j0`, with no `i0`.
    pub step: Code,
    /// After each step of a tensor that is `per_row`, once the step's stores are made.
    pub after_step: Code,
    /// After the last work item.
    pub teardown: Code,
}
