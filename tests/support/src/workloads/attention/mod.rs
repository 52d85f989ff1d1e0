//! The workloads of attention, such as `causal 4x2048x32/8x128`: batch × keys × heads / heads of keys × head size.
//!
//! Their tensors are token-major. A name may go on with `float16`, `queries=N`, `values=N` and `window=N`. The kinds
//! `full_backward` and `causal_backward` give the gradients.

mod backward;
pub mod kernels;
mod reference;

use std::error::Error;
use std::sync::Arc;

use tile_runtime::element::{Float, bf16, f16};
use tile_runtime::graph::Role;
use tile_runtime::plan::Problem;
use tile_runtime::{Kernel, Target, kernels as ready_made};

use super::{Fill, Operand, Workload};

const PAGE: usize = 16;
const CAP: f64 = 50.0;

#[derive(Clone)]
struct Attention {
    kind: String,
    batch: usize,
    queries: usize,
    keys: usize,
    heads: usize,
    key_heads: usize,
    /// The lengths of a key and of a value.
    sizes: [usize; 2],
    window: usize,
    /// Those of the sequences, which in `packed` and `documents` lie end to end.
    lengths: Vec<usize>,
}

fn kernel<T: Float<Compute = f32>>(kind: &str) -> Option<tile_runtime::Result<&'static Kernel>> {
    Some(match kind {
        "full" | "decode" => ready_made::full_attention::kernel::<T>(),
        "causal" => ready_made::causal_attention::kernel::<T>(),
        "full_backward" => ready_made::attention_backward::kernel::<T, false>(),
        "causal_backward" => ready_made::attention_backward::kernel::<T, true>(),
        "window" => ready_made::window_attention::kernel::<T>(),
        "padded" => ready_made::padded_attention::kernel::<T>(),
        "packed" => ready_made::packed_attention::kernel::<T>(),
        "cached" => ready_made::cached_attention::kernel::<T>(),
        "paged" => ready_made::paged_attention::kernel::<T, PAGE>(),
        "softcap" => kernels::softcap::kernel::<T>(),
        "alibi" => kernels::alibi::kernel::<T>(),
        "bias" => kernels::bias::kernel::<T>(),
        "documents" => kernels::documents::kernel::<T>(),
        "sinks" => kernels::sinks::kernel::<T>(),
        "sigmoid" => kernels::sigmoid::kernel::<T>(),
        "retention" => kernels::retention::kernel::<T>(),
        "prefix" => kernels::further::kernel::<T, 0>(),
        "chunked" => kernels::further::kernel::<T, 1>(),
        "streaming" => kernels::further::kernel::<T, 2>(),
        "nearby" => kernels::further::kernel::<T, 3>(),
        "forgetting" => kernels::further::kernel::<T, 4>(),
        "squared_relu" => kernels::further::kernel::<T, 5>(),
        "divided" => kernels::spelled::kernel::<T, 0>(),
        "reciprocal" => kernels::spelled::kernel::<T, 1>(),
        "divided_after" => kernels::spelled::kernel::<T, 2>(),
        "logsumexp" => kernels::spelled::kernel::<T, 3>(),
        _ => return None,
    })
}

/// The workload of a kind, given the other words of its name.
pub(super) fn workload(name: &str, kind: &str, shape: &str, options: &[&str]) -> Result<Workload, Box<dyn Error>> {
    let kernel = if options.contains(&"float16") { kernel::<f16>(kind) } else { kernel::<bf16>(kind) };
    let (kernel, is_backward) =
        (kernel.ok_or("there is no such kind of attention")??.clone(), kind.ends_with("_backward"));
    let attention = Attention::parse(kind.trim_end_matches("_backward"), shape, options)?;
    let Attention { batch, queries, keys, heads, key_heads, sizes: [key_size, value_size], .. } = attention;
    let slots = attention.lengths.iter().map(|length| length.next_multiple_of(PAGE)).sum();
    let extents = [
        ("B", batch),
        ("H", key_heads),
        ("G", heads / key_heads),
        ("L", queries),
        ("S", keys),
        ("P", slots),
        ("D", key_size),
        ("E", value_size),
    ];
    let graph = kernel.graph();
    let extents: Vec<_> =
        extents.into_iter().filter(|(axis, _)| graph.axis_names.iter().any(|name| name == axis)).collect();

    let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
    for (parameter, layout) in graph.tensors().zip(Problem::dense(graph, Target::Cpu, &extents)?.tensors) {
        let fill = attention.listed(&parameter.name).map_or(Fill::Normal { fan_in: 1, pruned: false }, Fill::Listed);
        let strides =
            ["q", "k", "v", "y"].contains(&parameter.name.trim_start_matches('d')).then(|| token_major(&layout.shape));
        let operand = Operand { element: parameter.element, shape: layout.shape, transposed: false, strides, fill };
        if parameter.role == Role::Out { outputs.push(operand) } else { inputs.push(operand) }
    }
    let numbers = match kind {
        _ if kind == "window" || kernels::FURTHER.contains(&kind) => vec![attention.window as f64],
        "softcap" => vec![CAP],
        _ => Vec::new(),
    };
    // The backward pass has five products for the forward's two, and twice its tensors.
    let ([flops, bytes], [more_flops, more_bytes]) =
        (attention.least_work(), if is_backward { [2.5, 2.0] } else { [1.0; 2] });
    let least_work = Some([flops * more_flops, bytes * more_bytes]);
    let expected = if is_backward { Attention::gradients } else { Attention::expected };
    let reference = Arc::new(move |inputs: &[_], sample| expected(&attention, inputs, sample));
    // The weights are rounded to 16 bits before they are summed.
    Ok(Workload {
        name: name.into(),
        kernel,
        inputs,
        outputs,
        product: None,
        least_work,
        numbers,
        reference,
        slack: 2e-2,
    })
}

/// The strides of `(…, H, G, tokens, size)` that put all of a token's heads side by side.
fn token_major(shape: &[usize]) -> Vec<usize> {
    let &[ref batch @ .., heads, group, tokens, size] = shape else { unreachable!("it has heads") };
    let token = heads * group * size;
    batch.iter().map(|_| tokens * token).chain([group * size, size, token, 1]).collect()
}

impl Attention {
    fn parse(kind: &str, shape: &str, options: &[&str]) -> Result<Self, Box<dyn Error>> {
        let extents: Vec<usize> = shape.split(['x', '/']).map(str::parse).collect::<Result<_, _>>()?;
        let [batch, keys, heads, key_heads, size] = extents[..] else { Err("it needs five extents")? };
        if extents.contains(&0) || !heads.is_multiple_of(key_heads) {
            Err("no extent may be 0, and each head of keys serves as many heads")?;
        }
        let option = |name: &str, default: usize| {
            options.iter().find_map(|word| word.strip_prefix(name)?.strip_prefix('=')).map_or(Ok(default), str::parse)
        };
        // The lengths are those of the peers' workloads, in proportion to the keys.
        let scaled = |lengths: &mut dyn Iterator<Item = usize>, of: usize| -> Vec<_> {
            lengths.map(|length| (length * keys).div_ceil(of)).collect()
        };
        let mut lengths = match kind {
            "padded" => scaled(&mut (0..batch).map(|n| 64 + 197 * n % 449), 512),
            "paged" | "cached" => scaled(&mut (0..batch).map(|n| 100 + (11 * n % 32).pow(2) * 8), 8192),
            "packed" => scaled(&mut (0..31_usize).map(|n| 32 + (11 * n % 31).pow(2) * 3 / 2), 16384),
            "documents" => scaled(&mut [5000, 300, 2200, 900, 3700, 150, 1400].into_iter(), 16384),
            _ => vec![keys; batch],
        };
        if matches!(kind, "packed" | "documents") {
            lengths.push(
                keys.checked_sub(lengths.iter().sum())
                    .filter(|_| batch == 1)
                    .ok_or("it needs one batch of more keys")?,
            );
        }
        let queries = option("queries", if matches!(kind, "decode" | "paged" | "cached") { 1 } else { keys })?;
        let (sizes, window) = ([size, option("values", size)?], option("window", 4096)?);
        Ok(Self { kind: kind.into(), batch, queries, keys, heads, key_heads, sizes, window, lengths })
    }

    /// The values of an input that is not random.
    fn listed(&self, parameter: &str) -> Option<Arc<[u64]>> {
        let (lengths, heads) = (self.lengths.iter().copied(), 0..self.heads as i32);
        let by_token = |value: &dyn Fn(usize) -> usize| {
            lengths.clone().enumerate().flat_map(|(n, length)| vec![value(n) as f64; length]).collect()
        };
        let values: Vec<f64> = match parameter {
            "lengths" => lengths.map(|length| length as f64).collect(),
            "starts" => by_token(&|n| self.lengths[..n].iter().sum()),
            "documents" => by_token(&|n| n),
            "table" => (0..self.batch * self.keys.div_ceil(PAGE))
                .map(|entry| self.page(entry).map_or(-1.0, |page| page as f64))
                .collect(),
            "logsumexp" => (0..7).map(|n| (self.keys as f64).ln() + f64::from(n) / 4.0).collect(),
            "gates" => (0..self.keys).map(|token| token as f64 / -512.0).collect(),
            "slopes" => heads.map(|head| (-8.0 * f64::from(head + 1) / self.heads as f64).exp2()).collect(),
            "log_decays" => heads.map(|head| (-2_f64.powi(-5 - head)).ln_1p()).collect(),
            _ => return None,
        };
        Some(values.into_iter().map(f64::to_bits).collect())
    }

    /// The page at an entry of the table. Pages are scattered over the pool.
    fn page(&self, entry: usize) -> Option<usize> {
        let (sequence, position) = (entry / self.keys.div_ceil(PAGE), entry % self.keys.div_ceil(PAGE));
        let pages = |lengths: &[usize]| lengths.iter().map(|length| length.div_ceil(PAGE)).sum::<usize>();
        (position * PAGE < self.lengths[sequence])
            .then(|| (pages(&self.lengths[..sequence]) + position) * 7919 % pages(&self.lengths))
    }

    /// The arithmetic of the pairs that the mask keeps, and the bytes of the real tokens.
    fn least_work(&self) -> [f64; 2] {
        let rows = (0..self.batch).flat_map(|sequence| (0..self.queries).map(move |query| (sequence, query)));
        let seen: Vec<_> =
            rows.map(|(sequence, query)| self.seen(sequence, query).size_hint().0).filter(|&keys| keys > 0).collect();
        let lines = seen.len() * self.heads + self.lengths.iter().sum::<usize>() * self.key_heads;
        let (size, bias) =
            (self.sizes[0] + self.sizes[1], usize::from(self.kind == "bias") * self.heads * self.keys.pow(2));
        [2 * seen.iter().sum::<usize>() * self.heads * size, 2 * (lines * size + bias)].map(|count| count as f64)
    }
}
