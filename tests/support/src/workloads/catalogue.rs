//! From a workload's name to its kernel and tensors.

use std::sync::Arc;

use tile_runtime::element::{ElementType, F8E4M3, bf16, f16};
use tile_runtime::graph::{Axis, Role};
use tile_runtime::plan::Problem;
use tile_runtime::{Kernel, Target, kernels};

use super::epilogues::references::{CAP, DROPOUT_PERIOD, DROPOUT_RATE};
use super::references::{self, LAYER_NORM_EPSILON, RBF_GAMMA, RMS_EPSILON};
use super::{Expected, Fill, Operand, Sample, Source, Workload, attention, operands, selection};

/// What a kind of workload is, whatever its size.
struct Kind {
    kernel: tile_runtime::Result<&'static Kernel>,
    /// The axes whose extents its name gives, in order.
    axes: &'static [&'static str],
    numbers: &'static [f64],
    reference: fn(&[Source], Sample) -> Vec<Expected>,
}

/// The kind with this name, on types as PyTorch spells them.
fn kind(name: &str, types: &str) -> Option<Kind> {
    const PRODUCT: &[&str] = &["M", "N", "K"];
    macro_rules! kind {
        ($name:ident<$($type:tt),+>, $($rest:tt)*) => { kind!($name<$($type),+> as $name, $($rest)*) };
        ($name:ident<$($type:tt),+>$(($($variant:expr),+))? as $reference:ident, $axes:expr $(, $number:expr)*) => {
            Kind {
                kernel: kernels::$name::kernel::<$($type),+>($($($variant),+)?),
                axes: $axes,
                numbers: &[$($number),*],
                reference: references::$reference,
            }
        };
    }
    Some(match (name, types) {
        ("gemm", "bfloat16") => kind!(gemm<bf16>, PRODUCT),
        ("gemm", "float16") => kind!(gemm<f16>, PRODUCT),
        ("gemm", "float32") => kind!(gemm<f32>, PRODUCT),
        ("linear_gelu", "float16") => kind!(linear_gelu<f16>, PRODUCT),
        ("linear_gelu", "float32") => kind!(linear_gelu<f32>, PRODUCT),
        ("bias_gelu", "bfloat16") => kind!(bias_gelu<bf16>, PRODUCT),
        ("swiglu", "bfloat16") => kind!(swiglu<bf16>, PRODUCT),
        ("swiglu_fp8", "bfloat16") => kind!(swiglu_fp8<bf16>, PRODUCT),
        ("residual_rms", "bfloat16") => kind!(residual_rms<bf16>, PRODUCT),
        ("residual_layernorm", "bfloat16") => kind!(residual_layernorm<bf16>, PRODUCT, LAYER_NORM_EPSILON),
        ("qknorm_rope", "bfloat16") => kind!(qknorm_rope<bf16>, PRODUCT, RMS_EPSILON),
        ("dgelu_dbias", "bfloat16") => kind!(dgelu_dbias<bf16>, PRODUCT),
        ("cross_entropy", "bfloat16") => kind!(cross_entropy<bf16>, &["M", "V", "K"]),
        ("nearest_centroid", "bfloat16") => kind!(nearest_centroid<bf16>, PRODUCT),
        ("rbf", "bfloat16") => kind!(rbf<bf16>, PRODUCT, RBF_GAMMA),
        ("sparse", "bfloat16") => kind!(sparse_gemm<bf16> as gemm, PRODUCT),
        ("sparse_swiglu", "bfloat16") => kind!(sparse_swiglu<bf16> as swiglu, PRODUCT),
        ("fp8_rowwise", "bfloat16") => kind!(fp8_rowwise<bf16> as row_scaled, PRODUCT),
        ("fp8_rowwise_fast", "bfloat16") => kind!(fp8_rowwise_fast<bf16> as row_scaled, PRODUCT),
        ("fp8_block_scaled", "bfloat16") => kind!(fp8_block_scaled<bf16>, PRODUCT),
        ("int8_dequant", "bfloat16") => kind!(int8_dequant<bf16> as row_scaled, PRODUCT),
        ("moe_swiglu", "bfloat16") => kind!(moe_swiglu<bf16>, PRODUCT),
        ("experts", "bfloat16") => kind!(experts<bf16>, PRODUCT),
        ("grouped_gemm", "bfloat16") => kind!(grouped_gemm<bf16>, PRODUCT),
        ("transpose", "int8") => kind!(transpose<i8>, &["B", "M", "N"]),
        ("transpose", "bfloat16") => kind!(transpose<bf16>, &["B", "M", "N"]),
        ("transpose", "float16") => kind!(transpose<f16>, &["B", "M", "N"]),
        ("transpose", "float32") => kind!(transpose<f32>, &["B", "M", "N"]),
        ("transpose", "float64") => kind!(transpose<f64>, &["B", "M", "N"]),
        ("add", "int8+int8") => kind!(add<i8, i8, i8>, &["N"]),
        ("add", "float16+float16") => kind!(add<f16, f16, f16>, &["N"]),
        ("add", "bfloat16+bfloat16") => kind!(add<bf16, bf16, bf16>, &["N"]),
        ("add", "float32+float16") => kind!(add<f16, f32, f16>, &["N"]),
        ("add", "float32+bfloat16") => kind!(add<bf16, f32, bf16>, &["N"]),
        ("add", "float32+float32") => kind!(add<f32, f32, f32>, &["N"]),
        ("add", "float64+float64") => kind!(add<f64, f64, f64>, &["N"]),
        ("rmsnorm", "bfloat16") => kind!(rmsnorm<bf16>, &["M", "N"], RMS_EPSILON),
        ("softmax", "bfloat16") => kind!(softmax<bf16>, &["M", "N"]),
        ("softmax", "float32") => kind!(softmax<f32>, &["M", "N"]),
        ("mlp", "bfloat16") => {
            use attention::kernels;
            kind!(mlp<bf16>, &["M", "K", "N"])
        }
        ("lora", "r16") => {
            use attention::kernels;
            kind!(low_rank<bf16>, PRODUCT)
        }
        ("int4" | "gptq" | "awq" | "nf4" | "mxfp4" | "mxfp4_experts" | "int8" | "fp8", "bfloat16") => {
            use operands::references;
            match name {
                "int4" => kind!(linear_int4 < bf16, 128 > (false) as int4, PRODUCT),
                "gptq" => kind!(linear_gptq < bf16, 128 > (false, false) as gptq, PRODUCT),
                "awq" => kind!(linear_awq<bf16, 128> as awq, PRODUCT),
                "nf4" => kind!(linear_nf4<bf16> as nf4, PRODUCT),
                "mxfp4" => kind!(linear_mxfp4<bf16> as mxfp4, PRODUCT),
                "mxfp4_experts" => kind!(experts_mxfp4<bf16> as mxfp4_experts, PRODUCT),
                "int8" => kind!(linear_8bit<bf16, i8> as eight_bit, PRODUCT),
                _ => kind!(linear_8bit<bf16, F8E4M3> as eight_bit, PRODUCT),
            }
        }
        (_, "bfloat16") if name.ends_with("_gemm") || operands::kernels::FORMATS.contains(&name) => {
            use operands::{kernels, references};
            match name {
                "rmsnorm_gemm" => kind!(rmsnorm_gemm<bf16>, PRODUCT, RMS_EPSILON),
                "nvfp4" => kind!(nvfp4<bf16>, PRODUCT),
                "int8_blocks" => kind!(int8_blocks<bf16>, PRODUCT),
                "int4_minimum" => kind!(int4_minimum<bf16>, PRODUCT),
                "mxfp8" => kind!(mxfp8<bf16>, PRODUCT),
                "fp8_squares" => kind!(fp8_squares<bf16>, PRODUCT),
                "int4_blocks" => kind!(int4_blocks<bf16>, PRODUCT),
                "cast_gemm" => kind!(cast_gemm<bf16>, PRODUCT),
                "quantize_fp8_fast_gemm" => kind!(quantize_fp8_fast_gemm<bf16>, PRODUCT),
                _ => return None,
            }
        }
        (_, "bfloat16") => {
            use super::epilogues::{kernels, references};
            match name {
                "geglu" => kind!(geglu<bf16>, PRODUCT),
                "lora" => kind!(lora<bf16>, PRODUCT),
                "softcap" => kind!(softcap<bf16>, PRODUCT, CAP),
                "dropout_residual" => kind!(dropout_residual<bf16>, PRODUCT, DROPOUT_RATE),
                "int8_groups" => kind!(int8_groups<bf16>, PRODUCT),
                "batch_moments" => kind!(batch_moments<bf16>, PRODUCT),
                "interleaved_rope" => kind!(interleaved_rope<bf16>, PRODUCT),
                "top_score" => kind!(top_score<bf16>, PRODUCT),
                _ => return None,
            }
        }
        _ => return None,
    })
}

impl Workload {
    /// The workload `KIND [EXPERTSe] EXTENTS [TYPES] [PARAMETER_transposed…]`, such as `gemm 64x128x32 float16 w_transposed`.
    ///
    /// A product's extents are M×N×K, and in a gated one N counts gate and up together. The type is `bfloat16` unless
    /// it is given.
    pub fn named(name: &str) -> Result<Self, String> {
        Self::parse(name).map_err(|reason| format!("`{name}` is not a workload: {reason}"))
    }

    fn parse(name: &str) -> Result<Self, Box<dyn std::error::Error>> {
        let mut words: Vec<&str> = name.split_whitespace().collect();
        let experts = words.get(1).and_then(|word| word.strip_suffix('e')?.parse::<usize>().ok()).filter(|&e| e > 0);
        experts.inspect(|_| _ = words.remove(1));
        let &[kind_name, extents, ref options @ ..] = &words[..] else { Err("it needs a kind and extents")? };
        if extents.contains('/') {
            return attention::workload(name, kind_name, extents, options);
        } else if let Some(workload) = selection::workload(name, kind_name, extents, options) {
            return workload;
        }
        let transposed: Vec<&str> = options.iter().filter_map(|word| word.strip_suffix("_transposed")).collect();
        let types = options.iter().find(|word| !word.ends_with("_transposed")).unwrap_or(&"bfloat16");
        let Kind { kernel, axes, numbers, reference } =
            kind(kind_name, types).ok_or("there is no such kind or type")?;
        let kernel = kernel?.clone();
        let graph = kernel.graph();

        let mut extents: Vec<usize> = extents.split('x').map(str::parse).collect::<Result<_, _>>()?;
        let product = <[usize; 3]>::try_from(&extents[..]).ok().filter(|_| axes.contains(&"K"));
        if product.is_some() && kind_name.contains("glu") {
            extents[1] /= 2;
        }
        if extents.len() != axes.len() || extents.contains(&0) {
            Err(format!("it needs the extents {}, none of them 0", axes.join("x")))?;
        }
        let mut named: Vec<_> = axes.iter().copied().zip(extents.iter().copied()).collect();
        named.extend(experts.map(|experts| ("E", experts)));
        named.extend(graph.axis_names.iter().find(|axis| *axis == "Tokens").map(|_| ("Tokens", extents[0])));
        let layouts = Problem::dense(graph, Target::Cpu, &named)?.tensors;

        let depth = graph.axis_names.iter().position(|axis| axis == "K").map(Axis::Named);
        let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
        for (parameter, layout) in graph.tensors().zip(layouts) {
            let is_weight = !inputs.is_empty() && parameter.shape.last() == depth.as_ref();
            let fill = match parameter.name.as_str() {
                _ if let Some(fill) = operands::fill(kind_name, parameter, extents[extents.len() - 1]) => fill,
                "target" => Fill::Integers(0..extents[1] as i64),
                "up" if kind_name == "mlp" => Fill::Normal { fan_in: extents[1], pruned: false },
                "widen" => Fill::Normal { fan_in: layout.shape[1], pruned: false },
                "down" => Fill::Normal { fan_in: extents[2], pruned: false },
                "keep" => Fill::Integers(0..DROPOUT_PERIOD as i64),
                "rows" => Fill::Integers(0..extents[0] as i64),
                "ends" => Fill::Ends { groups: layout.shape[0], rows: extents[0] },
                _ => {
                    let fan_in = if is_weight && parameter.element.bytes() > 1 { extents[2] } else { 1 };
                    Fill::Normal { fan_in, pruned: parameter.role == Role::Sparse }
                }
            };
            let transposed = transposed.contains(&parameter.name.as_str());
            if transposed
                && (parameter.role != Role::In || layout.shape.len() != 2 || parameter.shape.last() != depth.as_ref())
            {
                Err("only a product's operands can be transposed")?;
            }
            let operand = Operand { element: parameter.element, shape: layout.shape, transposed, strides: None, fill };
            if parameter.role == Role::Out { outputs.push(operand) } else { inputs.push(operand) }
        }
        if inputs.iter().filter(|input| input.transposed).count() != transposed.len() {
            Err("it transposes a parameter that the kernel does not have")?;
        }
        let slack = match inputs[0].element {
            // Hopper's tensor cores keep about 14 bits of an FP8 sum until it is promoted.
            ElementType::F8E4M3 if kind_name.ends_with("_fast") => 1e-1,
            ElementType::F8E4M3 => 1e-2,
            _ if kind_name == "quantize_fp8_fast_gemm" => 1e-1,
            // Its hidden values are rounded to 16 bits.
            _ if kind_name == "mlp" || *types == "r16" => 2e-2,
            _ if axes.contains(&"K") || matches!(kind_name, "rmsnorm" | "softmax") => 1e-3,
            _ => 0.0,
        };
        // An MLP multiplies twice.
        let product = product.map(|[m, n, k]| [m, n, if kind_name == "mlp" { 2 * k } else { k }]);
        let (numbers, reference) = (numbers.to_vec(), Arc::new(reference));
        let mut workload =
            Self { slack, name: name.into(), kernel, inputs, outputs, product, least_work: None, numbers, reference };
        experts.filter(|_| kind_name == "mxfp4_experts").inspect(|&experts| workload.route(experts));
        Ok(workload)
    }
}
