//! The jobs that the product is measured on: a ready-made kernel, its tensors and an `f64` reference.
//!
//! A workload is made from its name, such as `bias_gelu 8192x3072x768`, so any shape can be timed or tested.

mod attention;
mod buffers;
mod catalogue;
mod data;
mod epilogues;
mod operands;
mod references;
mod selection;
mod single;
mod suites;

use std::ops::Range;
use std::sync::Arc;

pub use buffers::{Buffer, Lend};
use data::Fill;
pub use data::Source;
pub use single::Tensors;
pub use suites::{CHAINED_SUITES, FIT_SUITES, MAIN_SUITES, OPERAND_SUITES, OTHER_SUITES, suite};
use tile_runtime::element::{ElementType, Number};
use tile_runtime::graph::{Op, Role};
use tile_runtime::plan::{Problem, TensorLayout};
use tile_runtime::target::Limits;
use tile_runtime::{Argument, Kernel, Result, Target};

use crate::{Array, Tolerance, first_difference};

/// Just above the best rates seen on an H100, with random data.
const TENSOR_CORE_FLOPS: f64 = 820e12;
const F32_FLOPS: f64 = 67e12;
const MEMORY_BYTES_PER_SECOND: f64 = 3.15e12;

/// One job.
#[derive(Clone)]
pub struct Workload {
    /// What it was made from.
    pub name: String,
    /// The kernel that does it.
    pub kernel: Kernel,
    /// The tensors that it reads, in the kernel's order.
    pub inputs: Vec<Operand>,
    /// The tensors that it writes, in the kernel's order.
    pub outputs: Vec<Operand>,
    /// M, N and K, if it has a product.
    pub product: Option<[usize; 3]>,
    /// The least operations and bytes that it takes, where a mask makes those fewer than its sizes say.
    least_work: Option<[f64; 2]>,
    numbers: Vec<f64>,
    reference: Arc<Reference>,
    /// The error that its sums may have, as a share of a typical result.
    slack: f64,
}

/// The right values of a small part of each output, given the inputs and which part.
type Reference = dyn Fn(&[Source], Sample) -> Vec<Expected> + Send + Sync;

/// A tensor of a workload.
#[derive(Clone, Debug)]
pub struct Operand {
    /// Its type.
    pub element: ElementType,
    /// Its extents.
    pub shape: Vec<usize>,
    /// Whether it is a matrix that is stored by columns.
    pub transposed: bool,
    /// Its strides, if its axes lie in some other order.
    strides: Option<Vec<usize>>,
    fill: Fill,
}

/// A place along an axis, from 0 for its first entry to 1 for its last.
#[derive(Clone, Copy)]
struct Sample(f64);

impl Sample {
    fn of(self, extent: usize) -> usize {
        (self.0 * (extent - 1) as f64) as usize
    }

    /// A run of at most `length` entries.
    fn window(self, extent: usize, length: usize) -> Range<usize> {
        let start = self.of(extent.saturating_sub(length) + 1);
        start..extent.min(start + length)
    }
}

/// The values that an output must have from a position on. Of several in a row for one place, it must have one.
#[derive(Debug)]
pub struct Expected {
    output: usize,
    start: usize,
    values: Vec<f64>,
}

impl Operand {
    /// The number of elements.
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether it is stored with 2:4 compression.
    pub fn is_sparse(&self) -> bool {
        matches!(self.fill, Fill::Normal { pruned: true, .. })
    }

    /// The size in memory.
    pub fn bytes(&self) -> usize {
        let dense = self.elements() * self.element.bytes();
        if self.is_sparse() { dense / 2 + self.elements() / 8 } else { dense }
    }

    fn layout(&self) -> TensorLayout {
        let layout = if self.is_sparse() {
            TensorLayout::sparse(&self.shape, self.element)
        } else {
            TensorLayout::dense(&self.shape)
        };
        let mut layout = layout.expect("the catalogue refuses huge extents");
        if self.transposed {
            layout.strides = vec![1, self.shape[0]];
        }
        layout.strides = self.strides.clone().unwrap_or(layout.strides);
        layout
    }
}

impl Workload {
    /// What planning it for a card needs.
    pub fn problem(&self, target: Target, limits: Limits) -> Problem {
        Problem { target, limits, tensors: self.inputs.iter().chain(&self.outputs).map(Operand::layout).collect() }
    }

    /// The larger of the times that its arithmetic and its least memory traffic take on an H100.
    pub fn floor_microseconds(&self) -> f64 {
        let flops =
            self.product.map_or(0.0, |extents| 2.0 * extents.map(|extent| extent as f64).iter().product::<f64>());
        let flops = self.least_work.map_or(flops, |[flops, _]| flops);
        let nodes = &self.kernel.graph().nodes;
        let operand = nodes
            .iter()
            .find_map(|node| if let Op::Product(factors) = node.op { Some(factors.operands[0]) } else { None });
        let dense_rate = match operand.map_or(self.inputs[0].element, |operand| nodes[operand.0].element).bytes() {
            1 => 2.0 * TENSOR_CORE_FLOPS,
            2 => TENSOR_CORE_FLOPS,
            _ => F32_FLOPS,
        };
        let rate = if self.inputs.iter().any(Operand::is_sparse) { 2.0 * dense_rate } else { dense_rate };
        f64::max(1e6 * flops / rate, self.memory_floor_microseconds())
    }

    /// The time that its least memory traffic takes on an H100.
    pub fn memory_floor_microseconds(&self) -> f64 {
        let bytes: usize = self.inputs.iter().chain(&self.outputs).map(Operand::bytes).sum();
        1e6 * self.least_work.map_or(bytes as f64, |[_, bytes]| bytes) / MEMORY_BYTES_PER_SECOND
    }

    /// The contents of input set number `set`.
    pub fn sources(&self, set: usize) -> Vec<Source> {
        let seeds = set * self.inputs.len()..;
        self.inputs.iter().zip(seeds).map(|(operand, seed)| Source::new(operand, seed)).collect()
    }

    /// Lends `call` the kernel's arguments, made of these tensors.
    pub fn with_arguments<R>(
        &self,
        inputs: &mut [Box<dyn Lend>],
        outputs: &mut [Box<dyn Buffer>],
        call: impl FnOnce(&mut [Argument<'_>]) -> Result<R>,
    ) -> Result<R> {
        let outputs = outputs.iter_mut().map(|output| &mut **output as &mut dyn Lend);
        let buffers =
            inputs.iter_mut().map(|input| &mut **input).chain(outputs).zip(self.inputs.iter().chain(&self.outputs));
        let mut loans = buffers.map(|(buffer, operand)| buffer.lend(operand)).collect::<Result<Vec<_>>>()?;
        let (mut loans, mut numbers) = (loans.iter_mut(), self.numbers.iter());
        let arguments = self.kernel.graph().parameters.iter().map_while(|parameter| match parameter.role {
            Role::Number => Some(Number::from_f64(parameter.element, *numbers.next()?).into()),
            role => Some(loans.next()?.argument(role)),
        });
        call(&mut arguments.collect::<Vec<_>>())
    }

    /// Samples of the right outputs for input set number `set`: the first and last rows, and some between.
    pub fn expected(&self, set: usize) -> Vec<Expected> {
        let sources = self.sources(set);
        [0.0, 0.237, 0.511, 0.869, 1.0].into_iter().flat_map(|at| (self.reference)(&sources, Sample(at))).collect()
    }

    /// An account of the first way in which `outputs` differ from `expected`, if they do.
    pub fn check(&self, outputs: &[Box<dyn Buffer>], expected: &[Expected]) -> Result<Option<String>> {
        let difference = |Expected { output, start, values }: &Expected| {
            let element = self.outputs[*output].element;
            let found = outputs[*output].read(*start..start + values.len())?;
            // Sums in f32 err in proportion to their terms, not to a result that may have cancelled.
            let all = expected.iter().filter(|other| other.output == *output).flat_map(|other| &other.values);
            let typical = (all.clone().map(|value| value * value).sum::<f64>() / all.count() as f64).sqrt();
            let tolerance = Tolerance::ulp(element).plus(match element {
                // A quantised value is expected as it was before it was rounded.
                ElementType::I8 => 0.5 + self.slack * typical,
                _ if element.is_float() => self.slack * typical,
                _ => 0.0,
            });
            let [found, values] = [found, values.clone()].map(|values| Array::new([values.len()], values));
            let difference = first_difference(&found, &values, tolerance);
            Ok(difference.map(|difference| format!("output {output}, from element {start}: {difference}")))
        };
        for choices in
            expected.chunk_by(|a, b| (a.output, a.start, a.values.len()) == (b.output, b.start, b.values.len()))
        {
            let differences: Option<Vec<_>> = choices.iter().map(difference).collect::<Result<_>>()?;
            if let Some(differences) = differences {
                return Ok(Some(differences.join("; or ")));
            }
        }
        Ok(None)
    }
}
