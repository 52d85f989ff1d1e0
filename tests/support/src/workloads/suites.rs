//! The named lists of workloads.

use rand::Rng;
use rand::seq::{IndexedRandom, SliceRandom};

use super::attention::kernels::FURTHER;
use super::operands::kernels::FORMATS;
use crate::Random;

/// The suites that have targets to meet.
pub const MAIN_SUITES: &[&str] =
    &["dense", "decode", "ragged", "fused", "epilogues", "sparse", "quantized", "grouped", "memory", "f32"];
/// The suites of attention and other chained products, which run only when named.
pub const CHAINED_SUITES: &[&str] =
    &["attention", "variants", "kv_decode", "chained", "spellings", "further_variants", "random_attention", "backward"];
/// The suites of computed operands, which run only when named.
pub const OPERAND_SUITES: &[&str] = &["weights", "prologue", "narrow_norms", "formats"];
/// The suites of further shapes, which run only when named.
pub const OTHER_SUITES: &[&str] = &[
    "select",
    "other_select",
    "norm_backward",
    "other",
    "other_weights",
    "other_memory",
    "other_rows",
    "random_aligned",
    "random_odd",
    "fresh_aligned",
    "fresh_odd",
];
/// The suites that the cost models are fitted to, and that the fit is judged by. No figure is reported for them.
pub const FIT_SUITES: [&str; 2] = ["fitted", "unfitted"];

/// The names of a suite's workloads.
pub fn suite(name: &str) -> Option<Vec<String>> {
    let kind = |kind: &str, shapes: &str| shapes.split(", ").map(|shape| format!("{kind} {shape}")).collect::<Vec<_>>();
    Some(match name {
        "dense" => kind(
            "gemm",
            "1024x1024x1024, 2048x2048x2048, 4096x4096x4096, 8192x8192x8192, 4096x14336x4096, 4096x4096x14336, \
             16384x1024x1024, 512x4096x4096, 256x256x65536",
        ),
        "decode" => kind("gemm", "1x4096x4096, 16x4096x4096, 16x14336x4096, 64x4096x14336, 128x8192x8192"),
        "ragged" => kind("gemm", "8192x50257x768, 4095x4097x4093, 3000x1500x1002"),
        "fused" => [
            kind("bias_gelu", "8192x3072x768"),
            kind("swiglu", "8192x16384x2048, 16384x3072x576"),
            kind("swiglu_fp8", "16384x4096x1024"),
            kind("residual_rms", "8192x2048x2048"),
            kind("residual_layernorm", "32768x768x768"),
            kind("qknorm_rope", "8192x3072x1024"),
            kind("dgelu_dbias", "8192x3072x768"),
            kind("cross_entropy", "8192x50257x768, 4096x128256x2048"),
            kind("nearest_centroid", "262144x1024x128"),
            kind("rbf", "16384x16384x64"),
        ]
        .concat(),
        "epilogues" => [
            kind("geglu", "4096x18432x2304"),
            kind("lora", "4096x5120x5120"),
            kind("softcap", "2048x64000x2304"),
            kind("dropout_residual", "12608x1024x4096"),
            kind("int8_groups", "8192x5120x1280"),
            kind("batch_moments", "25088x1536x384"),
            kind("interleaved_rope", "8192x2560x2048"),
            kind("top_score", "4096x32000x1024"),
        ]
        .concat(),
        "sparse" => {
            [kind("sparse", "8192x8192x8192, 4096x14336x4096, 16x14336x4096"), kind("sparse_swiglu", "8192x16384x2048")]
                .concat()
        }
        "quantized" => [
            kind("fp8_rowwise", "8192x8192x8192, 4096x14336x4096, 16x14336x4096"),
            ["fp8_rowwise_fast", "int8_dequant", "fp8_block_scaled"]
                .map(|kind| format!("{kind} 4096x14336x4096"))
                .into(),
        ]
        .concat(),
        "grouped" => [
            kind("moe_swiglu", "64e 32768x1536x2048, 8e 8192x8192x4096"),
            // The same product with and without a gather.
            ["grouped_gemm", "experts"].map(|kind| format!("{kind} 64e 32768x1536x2048")).into(),
        ]
        .concat(),
        "memory" => [
            kind(
                "transpose",
                "1x8192x8192 bfloat16, 64x256x3136 float16, 256x3x50176 float16, 1x8191x4097 float32, \
                 16x4096x4096 int8, 4096x49x512 float16",
            ),
            kind("add", "134217728 float16+float16, 134217728 float32+bfloat16, 268435456 int8+int8"),
            kind("rmsnorm", "16384x4096"),
            kind("softmax", "4096x32768"),
        ]
        .concat(),
        "f32" => kind("gemm", "4096x4096x4096 float32"),
        "attention" => [
            kind("full", "2x4096x24/24x64, 1x16384x12/12x128, 4x4096x8/1x256, 256x197x12/12x64"),
            kind("causal", "16x1024x12/12x64, 32x512x32/8x128, 4x2048x32/32x128, 1x16384x32/8x128, 2x4096x16/8x256"),
            kind("padded", "64x512x12/12x64"),
            kind("packed", "1x16384x32/8x128"),
        ]
        .concat(),
        "variants" => [
            ["window", "documents"].map(|kind| format!("{kind} 1x16384x32/8x128")).into(),
            ["alibi", "sigmoid", "retention"].map(|kind| format!("{kind} 4x2048x32/32x128")).into(),
            kind("softcap", "1x8192x32/16x128"),
            kind("bias", "8x2048x16/16x64"),
            kind("sinks", "1x8192x64/8x64"),
        ]
        .concat(),
        "backward" => [
            kind("causal_backward", "1x8192x32/8x128, 16x1024x12/12x64"),
            kind("full_backward", "2x4096x24/24x128, 2x4096x24/24x64"),
        ]
        .concat(),
        "select" => [
            ["top_50", "top_p_sample"].map(|kind| format!("{kind} 32x128256")).into(),
            kind("router_top_8", "16384x256"),
            kind("cumsum", "4096x32768 float32"),
            kind("dropout_residual", "16384x4096"),
            ["scatter_add", "scatter_add_deterministic"].map(|kind| format!("{kind} 65536x1024 into 50257")).into(),
        ]
        .concat(),
        "other_select" => [
            kind("scatter_add_skewed", "65536x1024 into 50257"),
            kind("scatter_add", "8192x768 into 50257, 1000000x64 into 5000"),
            kind("top_50", "1x151936, 512x32000"),
            kind("top_p_sample", "1x151936, 256x32000"),
            kind("router_top_8", "32x128, 4096x64"),
            kind("cumsum", "1x16777216, 262144x100"),
        ]
        .concat(),
        "norm_backward" => kind(
            "layernorm_backward",
            "262144x256, 87381x768, 65536x1024, 32768x2048, 16384x4096, 13107x5120, 8192x8192, 4096x16384",
        ),
        "kv_decode" => {
            [kind("decode", "1x32768x32/8x128, 32x4096x32/8x128"), kind("paged", "32x8192x32/8x128")].concat()
        }
        "chained" => [kind("mlp", "262144x128x512"), kind("lora", "4096x4096x4096 r16")].concat(),
        "further_variants" => {
            let kinds = ["causal"].into_iter().chain(FURTHER);
            kinds.map(|kind| format!("{kind} 1x8192x32/8x128 window=2048")).collect()
        }
        "random_attention" => random_attention(14),
        "spellings" => {
            let ways = ["causal", "divided", "reciprocal", "divided_after", "logsumexp"];
            ways.map(|way| format!("{way} 2x4096x32/8x128")).into()
        }
        "other" => kind(
            "gemm",
            "256x256x256, 512x512x512, 768x768x3072, 1536x1536x1536, 3072x3072x3072, 6144x6144x6144, \
             2048x11008x4096, 1000x5120x5120, 32768x384x1536, 8192x8192x128, 12544x512x4608, 256x7168x2048, \
             4x12288x4096, 32x2048x8192, 4096x4096x4096 float16, 4096x4096x4096 x_transposed, \
             4096x4096x4096 w_transposed, 2048x4096x8192 x_transposed w_transposed",
        ),
        "weights" => [
            kind("int4", "1x14336x4096, 16x14336x4096, 64x14336x4096, 256x14336x4096, 4096x14336x4096, 1x4096x4096, 16x4096x4096"),
            kind("nf4", "16x14336x4096"),
            kind("mxfp4", "16x14336x4096"),
            kind("int8", "16x14336x4096, 256x14336x4096"),
        ]
        .concat(),
        "prologue" => [
            kind("rmsnorm_gemm", "1x6144x4096, 16x6144x4096, 8192x6144x4096"),
            kind("cast_gemm", "8192x6144x4096"),
            kind("quantize_fp8_fast_gemm", "16x6144x4096, 8192x6144x4096"),
        ]
        .concat(),
        "narrow_norms" => kind(
            "rmsnorm_gemm",
            "8192x256x4096, 4096x64x7168, 8192x576x7168, 8192x1536x4096, 32768x384x384, 65536x1152x384, 2048x2048x2048",
        ),
        "formats" => {
            let linear = ["gptq", "awq", "fp8"].into_iter().chain(FORMATS).map(|format| format!("{format} 8x14336x4096"));
            [linear.collect(), kind("mxfp4_experts", "64e 128x2048x2048, 64e 128x5760x2880")].concat()
        }
        // The attention and MLP layers of Qwen2.5-7B, Gemma 2 9B and Llama 2 13B, each beside its product in bf16.
        "other_weights" => {
            let layers = "4608x3584 37888x3584 3584x18944 8192x3584 28672x3584 3584x14336 15360x5120 27648x5120 5120x13824";
            let shapes = |layer| [1, 16, 48, 150, 700, 8192].map(|rows| format!("{rows}x{layer}"));
            let both = |shape: String| ["int4", "gemm"].map(|kind| format!("{kind} {shape}"));
            layers.split(' ').flat_map(shapes).flat_map(both).collect()
        }
        "other_memory" => [
            kind(
                "transpose",
                "1x4096x4096 float32, 1x16384x2048 float16, 1x5003x7001 bfloat16, 1x1000003x32 float16, \
                 1x3001x3001 float64, 8x2047x2049 int8, 32x512x784 float32, 128x50176x3 float16, \
                 512x3x50176 int8, 4096x512x49 float16, 70000x16x32 float16, 100x333x555 float32, \
                 1x64x1048576 bfloat16, 2048x197x64 bfloat16",
            ),
            kind(
                "add",
                "16777216 float32+float32, 10000019 float32+float32, 33554433 bfloat16+bfloat16, \
                 50000000 float32+float16, 67108879 int8+int8, 8388608 float64+float64",
            ),
        ]
        .concat(),
        "other_rows" => {
            let widths =
                "1048576x64, 262144x256, 87381x768, 13107x5120, 6710x10001, 1335x50257, 512x131071, 512x131072";
            [kind("rmsnorm", widths), kind("softmax", widths)].concat()
        }
        "random_aligned" => random_products(8, 8),
        "random_odd" => random_products(1, 1),
        "fresh_aligned" => random_products(8, 108),
        "fresh_odd" => random_products(1, 101),
        "fitted" => varied_products(6, 1001),
        "unfitted" => varied_products(2, 2001),
        _ => return None,
    })
}

/// A hundred products in every layout, with extents drawn log-uniformly up to 32,768 and rounded up to `multiple`.
fn random_products(multiple: usize, seed: u64) -> Vec<String> {
    let mut random = Random::new(seed);
    let mut extent = || (random.0.random_range(0.0..15.0_f64).exp2() as usize).next_multiple_of(multiple);
    let layouts = ["", " x_transposed", " w_transposed", " x_transposed w_transposed"].iter().cycle();
    layouts.take(100).map(|layout| format!("gemm {}x{}x{}{layout}", extent(), extent(), extent())).collect()
}

/// Forty shapes of attention, with the heads of real models and lengths drawn log-uniformly from 64 to 8,192.
fn random_attention(seed: u64) -> Vec<String> {
    let heads =
        ["12/12x64", "16/16x64", "32/8x64", "32/32x80", "32/32x96", "32/8x128", "28/4x128", "40/40x128", "8/4x256"];
    let random = &mut Random::new(seed).0;
    let mut shape = |kind| {
        let (keys, tokens) = (random.random_range(6.0..13.0_f64).exp2(), random.random_range(11.0..14.0_f64).exp2());
        format!("{kind} {}x{}x{}", (tokens / keys).ceil(), keys.round(), heads.choose(random).unwrap_or(&heads[0]))
    };
    ["full", "causal"].into_iter().cycle().take(40).map(&mut shape).collect()
}

/// Products of every kind, in a seeded order, none of which is in another suite. There are about 130 for each round.
fn varied_products(rounds: u64, seed: u64) -> Vec<String> {
    let reported: Vec<_> = MAIN_SUITES.iter().chain(OTHER_SUITES).flat_map(|name| suite(name)).flatten().collect();
    let kinds = ["fused", "epilogues", "sparse", "quantized", "grouped"].into_iter().flat_map(suite).flatten();
    let (random, kinds, mut names) = (&mut Random::new(seed).0, kinds.collect::<Vec<_>>(), Vec::new());
    for round in 0..rounds {
        let products =
            |multiple, count| random_products(multiple, seed + 10 * round + count).into_iter().take(count as _);
        names.extend(products(1, 40).chain(products(8, 24)).chain(products(4, 4).map(|name| name + " float32")));
        // Layers of models, whose widths are round but for a few.
        for _ in 0..18 {
            let rows = random.random_range(0.0..15.0_f64);
            let rows = if random.random() { 1 << rows as u32 } else { rows.exp2() as usize };
            let odd = random.random_bool(0.2);
            let mut width = || {
                let round = (random.random_range(9.0..14.0_f64).exp2() as usize).next_multiple_of(256);
                round + if odd { random.random_range(0..50) } else { 0 }
            };
            names.push(format!("gemm {rows}x{}x{}", width(), width()));
        }
        names.extend((0..14).map(|_| rescaled(&kinds, &[1, 2, 3, 4, 6, 8], random)));
    }
    // Long products are where a percent matters.
    for _ in 0..rounds {
        for _ in 0..10 {
            let mut extent = |least: f64| (random.random_range(least..14.0).exp2() as usize).next_multiple_of(256);
            let [rows, columns, depth] = [extent(11.0), extent(11.0), extent(8.0)];
            let odd = if random.random_bool(0.2) { random.random_range(1..250) } else { 0 };
            names.push(format!("gemm {}x{}x{depth}", rows - odd, columns - odd));
        }
        names.extend((0..18).map(|_| rescaled(&kinds, &[4, 5, 6, 7, 10, 12], random)));
    }
    names.retain(|name| !reported.contains(name));
    names.shuffle(random);
    names
}

/// One of `workloads`, with so many eighths of its rows, and perhaps half or twice its other extents.
fn rescaled(workloads: &[String], rows: &[usize], random: &mut impl Rng) -> String {
    let (kind, extents) = workloads.choose(random).and_then(|name| name.rsplit_once(' ')).expect("it has extents");
    let mut extents = extents.split('x').map(|extent| extent.parse::<usize>().expect("it is a number"));
    let mut scaled = |eighths: &[usize]| extents.next().unwrap_or(0) * eighths.choose(random).unwrap_or(&8) / 8;
    format!("{kind} {}x{}x{}", scaled(rows), scaled(&[4, 8]), scaled(&[4, 8, 16]))
}
