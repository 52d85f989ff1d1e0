//! The steps of a transpose that compilers do not find by themselves.

/// The bytes along one side of a square: a vector that every processor has.
pub const SQUARE_BYTES: usize = 16;

type Run = [u8; SQUARE_BYTES];

/// Starts to fetch a cache line. Any address will do.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    cfg_select! {
        // SAFETY: every x86-64 has the instruction, and it never faults.
        target_arch = "x86_64" => unsafe { std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast()) },
        _ => _ = address,
    }
}

/// The elements of `a` and `b` in turn.
#[inline(always)]
fn interleave<T>(a: Run, b: Run) -> [Run; 2] {
    cfg_select! {
        target_arch = "x86_64" => {
            use std::arch::x86_64::*;
            let [a, b]: [__m128i; 2] = bytemuck::cast([a, b]);
            // SAFETY: every x86-64 has SSE2.
            bytemuck::cast(unsafe {
                match size_of::<T>() {
                    1 => [_mm_unpacklo_epi8(a, b), _mm_unpackhi_epi8(a, b)],
                    2 => [_mm_unpacklo_epi16(a, b), _mm_unpackhi_epi16(a, b)],
                    4 => [_mm_unpacklo_epi32(a, b), _mm_unpackhi_epi32(a, b)],
                    _ => [_mm_unpacklo_epi64(a, b), _mm_unpackhi_epi64(a, b)],
                }
            })
        }
        _ => {
            let size = size_of::<T>();
            let byte = |at: usize| [a, b][at / size % 2][at / size / 2 * size + at % size];
            bytemuck::cast::<[u8; 2 * SQUARE_BYTES], _>(std::array::from_fn(byte))
        }
    }
}

/// Transposes a square by interleaving its halves, once for each bit of a position.
///
/// # Safety
/// Each pointer is valid for the runs of a square, a stride apart.
#[inline(always)]
pub unsafe fn turn_square<T>(from: *const T, from_stride: usize, to: *mut T, to_stride: usize) {
    let side = SQUARE_BYTES / size_of::<T>();
    let mut runs = [Run::default(); SQUARE_BYTES];
    for (line, run) in runs[..side].iter_mut().enumerate() {
        // SAFETY: the caller's.
        *run = unsafe { from.add(line * from_stride).cast::<Run>().read() };
    }
    for _ in 0..side.ilog2() {
        let before = runs;
        for pair in 0..side / 2 {
            [runs[2 * pair], runs[2 * pair + 1]] = interleave::<T>(before[pair], before[pair + side / 2]);
        }
    }
    for (line, &run) in runs[..side].iter().enumerate() {
        // SAFETY: the caller's.
        unsafe { to.add(line * to_stride).cast::<Run>().write(run) };
    }
}
