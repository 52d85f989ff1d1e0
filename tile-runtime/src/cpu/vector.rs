//! Loops over runs of values, compiled for each level of the processor's vector instructions.

use std::cell::UnsafeCell;
use std::slice;

use bytemuck::Pod;
use half::slice::HalfFloatSliceExt;
use tile_core::element::{Element, ElementType, f16};
use tile_core::scalar::{ScalarOp, Visitor};

/// Runs `body`, and what is inlined into it, with the widest vectors that the processor has.
macro_rules! vectorised {
    ($body:expr) => {
        pulp::Arch::new().dispatch(
            #[inline(always)]
            || $body,
        )
    };
}

/// Evaluates an expression in which a name stands for the unsigned integer of this many bytes.
macro_rules! with_word {
    ($bytes:expr, $alias:ident => $body:expr) => {
        with_word!(@ $bytes, $alias, $body; 1 => u8, 2 => u16, 4 => u32, _ => u64)
    };
    (@ $bytes:expr, $alias:ident, $body:expr; $($size:pat => $word:ty),*) => {
        match $bytes {
            $($size => {
                type $alias = $word;
                $body
            })*
        }
    };
}

pub(super) use {vectorised, with_word};

pub const CACHE_LINE: usize = 64;

/// Zeroed memory that starts on a cache line, and is only used through pointers.
pub struct Bytes(Box<UnsafeCell<[u8]>>);

impl Bytes {
    pub fn new(bytes: usize) -> Self {
        let zeros = Box::into_raw(vec![0_u8; bytes + CACHE_LINE].into_boxed_slice());
        // SAFETY: the pointer came from a box, and `UnsafeCell` has the layout of its content.
        Self(unsafe { Box::from_raw(zeros as *mut UnsafeCell<[u8]>) })
    }

    pub fn pointer(&self) -> *mut u8 {
        let start = self.0.get().cast::<u8>();
        start.wrapping_add(start.addr().wrapping_neg() % CACHE_LINE)
    }
}

/// `count` values from `pointer`.
///
/// # Safety
/// They are valid, aligned, and not written while the slice lives.
pub unsafe fn values<'a, T>(pointer: *const u8, count: usize) -> &'a [T] {
    // SAFETY: the caller's.
    unsafe { slice::from_raw_parts(pointer.cast(), count) }
}

/// Room for `count` values at `pointer`.
///
/// # Safety
/// It is aligned, holds valid values, and is not otherwise used while the slice lives.
pub unsafe fn room<'a, T>(pointer: *mut u8, count: usize) -> &'a mut [T] {
    // SAFETY: the caller's.
    unsafe { slice::from_raw_parts_mut(pointer.cast(), count) }
}

/// One scalar operation, applied along a run.
pub struct Loop(Box<Body>);

type Body = dyn Fn([*const u8; 3], *mut u8, usize) + Send + Sync;

impl Loop {
    /// # Panics
    /// If the operation is not defined on these types, which a checked graph rules out.
    pub fn new(op: ScalarOp, operand: ElementType, result: ElementType) -> Self {
        // `half` has the processor's own instructions for these, which no portable loop compiles to.
        match (op, operand, result) {
            (ScalarOp::Cast, ElementType::F16, ElementType::F32) => Self::over_slices(<[f16]>::convert_to_f32_slice),
            (ScalarOp::Cast, ElementType::F32, ElementType::F16) => {
                Self::over_slices(|from, to: &mut [f16]| to.convert_from_f32_slice(from))
            }
            _ => op.visit(operand, result, LoopBuilder).expect("the graph was checked"),
        }
    }

    fn over_slices<A: Pod, R: Pod>(convert: fn(&[A], &mut [R])) -> Self {
        // SAFETY: this runs only through `run`, whose caller vouches for the pointers; any bits are an `R`.
        Self(Box::new(move |[from, ..], to, count| unsafe { convert(values(from, count), room(to, count)) }))
    }

    /// # Safety
    /// Each operand that the operation takes points to `count` values of its type, and `result` to separate room for as
    /// many.
    pub unsafe fn run(&self, operands: [*const u8; 3], result: *mut u8, count: usize) {
        (self.0)(operands, result, count);
    }
}

/// The room for results holds stale bytes, which need not be valid values.
type Slot<T> = std::mem::MaybeUninit<T>;

struct LoopBuilder;

impl Visitor for LoopBuilder {
    type Output = Loop;

    fn unary<A: Element, R: Element>(self, function: impl Fn(A) -> R + Copy + Send + Sync + 'static) -> Loop {
        Loop(Box::new(move |[a, ..], result, count| {
            // SAFETY: this runs only through `Loop::run`, whose caller vouches for the pointers.
            let (a, result) = unsafe { (values::<A>(a, count), room::<Slot<R>>(result, count)) };
            vectorised!(for (result, &a) in result.iter_mut().zip(a) {
                result.write(function(a));
            });
        }))
    }

    fn binary<A: Element, R: Element>(self, function: impl Fn(A, A) -> R + Copy + Send + Sync + 'static) -> Loop {
        Loop(Box::new(move |[a, b, _], result, count| {
            // SAFETY: as above.
            let (a, b, result) =
                unsafe { (values::<A>(a, count), values::<A>(b, count), room::<Slot<R>>(result, count)) };
            vectorised!(for ((result, &a), &b) in result.iter_mut().zip(a).zip(b) {
                result.write(function(a, b));
            });
        }))
    }

    fn ternary<C: Element, A: Element>(self, function: impl Fn(C, A, A) -> A + Copy + Send + Sync + 'static) -> Loop {
        Loop(Box::new(move |[a, b, c], result, count| {
            // SAFETY: as above.
            let (a, b, c) = unsafe { (values::<C>(a, count), values::<A>(b, count), values::<A>(c, count)) };
            // SAFETY: as above.
            let result = unsafe { room::<Slot<A>>(result, count) };
            vectorised!(for (((result, &a), &b), &c) in result.iter_mut().zip(a).zip(b).zip(c) {
                result.write(function(a, b, c));
            });
        }))
    }
}
