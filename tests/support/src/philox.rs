//! Philox4x32-10 on the host, as its paper defines it.

/// The four words of a counter.
pub fn block(mut counter: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    for _ in 0..10 {
        let [(low0, high0), (low1, high1)] =
            [(0xD251_1F53_u32, counter[0]), (0xCD9E_8D57, counter[2])].map(|(a, b)| a.carrying_mul(b, 0));
        counter = [high1 ^ counter[1] ^ key[0], low1, high0 ^ counter[3] ^ key[1], low0];
        key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
    }
    counter
}

/// The word that the manual gives to a position.
pub fn word(seed: i64, offset: i64, position: i64) -> u32 {
    let counter = bytemuck::cast([offset, position.div_euclid(4)]);
    block(counter, bytemuck::cast(seed))[position.rem_euclid(4) as usize]
}

/// The words of a shape, whose rows each start at a multiple of 4.
pub fn words(seed: i64, offset: i64, shape: &[usize]) -> crate::Array {
    let (columns, count) = (shape[shape.len() - 1], shape.iter().product());
    let position = |at: usize| (at / columns * columns.next_multiple_of(4) + at % columns) as i64;
    crate::Array::new(shape, (0..count).map(|at| word(seed, offset, position(at)).into()).collect::<Vec<f64>>())
}
