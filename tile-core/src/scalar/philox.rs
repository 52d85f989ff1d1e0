//! The generator of Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011).

const MULTIPLIERS: [u64; 2] = [0xD251_1F53, 0xCD9E_8D57];
const KEY_STEPS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];

/// See [`ScalarOp::Philox`](super::ScalarOp::Philox).
#[inline(always)]
pub(super) fn philox(seed: i64, offset: i64, position: i64) -> i64 {
    let halves = |number: i64| [number as u32, (number >> 32) as u32];
    let (mut key, [mut a, mut b], [mut c, mut d]) = (halves(seed), halves(offset), halves(position >> 2));
    for _ in 0..10 {
        let (first, second) = (MULTIPLIERS[0] * u64::from(a), MULTIPLIERS[1] * u64::from(c));
        [a, b, c, d] =
            [(second >> 32) as u32 ^ b ^ key[0], second as u32, (first >> 32) as u32 ^ d ^ key[1], first as u32];
        key = [key[0].wrapping_add(KEY_STEPS[0]), key[1].wrapping_add(KEY_STEPS[1])];
    }
    let [even, odd] = if position & 2 == 0 { [a, b] } else { [c, d] };
    i64::from(if position & 1 == 0 { even } else { odd })
}
