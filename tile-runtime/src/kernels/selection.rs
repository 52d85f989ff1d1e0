//! Choosing from rows of scores: the largest, a sampled token, and a mixture's experts.

use crate::prelude::*;

/// The `K` largest values of each row, largest first, and their positions.
#[tile_kernel]
pub fn top_k<T: Float, const K: usize, M: Dim, N: Dim>(
    x: In<T, (M, N)>,
    values: Out<T, (M, Const<K>)>,
    positions: Out<i64, (M, Const<K>)>,
) {
    let (largest, places) = x.row_top::<K>();
    values.store(largest.cast());
    positions.store(places);
}

/// The sum of each element and those before it in its row.
#[tile_kernel]
pub fn cumsum<T: Float, M: Dim, N: Dim>(x: In<T, (M, N)>, y: Out<T, (M, N)>) {
    y.store(x.row_cumsum().cast());
}

/// A number for each row.
type Column<T, M> = Tile<T, (M, One)>;

/// The token that each of `draws`, from 0 to 1, picks from `softmax(logits / temperature)`, going from the likeliest down.
///
/// Only the `top_k` likeliest can be picked, and of those only the fewest whose share of their total reaches `top_p`. A
/// temperature of 0 picks the likeliest. A row that is all -inf, or has a NaN, gives -1.
pub fn drawn_tokens<M: Dim, V: Dim>(
    logits: Tile<f32, (M, V)>,
    temperature: Column<f32, M>,
    top_k: Option<Column<f32, M>>,
    top_p: Option<Column<f32, M>>,
    draws: Column<f32, M>,
) -> Column<i64, M> {
    let through = |keys: Tile<f32, (M, V)>, last: Column<i64, M>| {
        let bound = keys.pick(last);
        keys.gt(bound) | (keys.eq(bound) & positions::<V>().le(last))
    };
    let largest = logits.row_max().maximum(f32::MIN);
    let below = logits.eq(largest).select(0.0, (logits - largest) / temperature.maximum(0.0));
    let mut weights = below.exp();
    if let Some(count) = top_k {
        weights = through(logits, logits.row_cutoff(1.0, count)).select(weights, 0.0);
    }
    if let Some(share) = top_p {
        weights = through(weights, weights.row_cutoff(weights, weights.row_sum() * share)).select(weights, 0.0);
    }
    weights.row_cutoff(weights, weights.row_sum() * temperature.gt(0.0).select(draws, 0.0))
}

/// Draws a token for each row, as [`drawn_tokens`] says. Add 1 to `offset` for the next draw.
#[tile_kernel]
pub fn sample<T: Float, M: Dim, V: Dim>(
    logits: In<T, (M, V)>,
    temperature: f32,
    top_k: Option<i64>,
    top_p: Option<f32>,
    seed: i64,
    offset: In<i64, (One,)>,
    tokens: Out<i64, (M,)>,
) {
    let draws = Philox::new(seed, offset).uniform::<(One, M)>().t();
    let (top_k, top_p) = (top_k.map(|count| count.cast().broadcast()), top_p.map(Tile::broadcast));
    tokens.store(drawn_tokens(logits.cast(), temperature.broadcast(), top_k, top_p, draws));
}

/// Each token's `K` best experts, and the softmax of their logits.
#[tile_kernel]
pub fn top_experts<T: Float, const K: usize, M: Dim, E: Dim>(
    logits: In<T, (M, E)>,
    shares: Out<f32, (M, Const<K>)>,
    experts: Out<i64, (M, Const<K>)>,
) {
    let (best, chosen) = logits.row_top::<K>();
    shares.store(best.row_softmax().cast());
    experts.store(chosen);
}

/// Sends each token to those experts. The `R` routes, `K` for each token, are sorted by expert: `rows` has the token of
/// each and `ends` the end of each expert's, as [`experts`](super::experts()) takes them, and `shares` is for
/// [`combine_routes`](combine_routes()).
#[tile_kernel]
pub fn route<T: Float, const K: usize, R: Dim, E: Dim>(
    logits: In<T, (Groups<R, K>, E)>,
    rows: Out<i32, (R,)>,
    ends: Out<i32, (E,)>,
    shares: Out<f32, (R,)>,
) {
    let ((best, chosen), routes) = (logits.row_top::<K>(), positions::<R>());
    let (order, expert_ends) = chosen.gather(routes / K as i64).pick(routes % K as i64).t().row_sort::<E>();
    rows.store((order / K as i64).cast());
    ends.store(expert_ends.cast());
    shares.store(best.row_softmax().gather(order / K as i64).pick(order % K as i64).cast());
}

/// `y[t]` is the sum of `shares[r] * outputs[r]` over the routes `r` whose row is `t`.
#[tile_kernel]
pub fn combine_routes<T: Float<Compute = f32>, R: Dim, M: Dim, N: Dim>(
    outputs: In<T, (R, N)>,
    rows: In<i32, (R,)>,
    shares: In<f32, (R,)>,
    y: Out<T, (M, N)>,
) {
    y.store((outputs * shares.t()).scatter_sum::<M>(rows).cast());
}

/// `y[t]` is the sum of the rows of `x` whose position is `t`, in a fixed order.
#[tile_kernel]
pub fn scatter_sum<T: Float, M: Dim, P: Dim, N: Dim>(x: In<T, (M, N)>, rows: In<i64, (M,)>, y: Out<T, (P, N)>) {
    y.store(x.scatter_sum::<P>(rows).cast());
}
