//! Decides whether a product computes an operand in its main loop, or reads it from a copy that is written out first.

use super::select::{MAX_ARGUMENT_BYTES, MAX_WEIGHT, Selector};
use super::way;
use super::ways::Class;
use crate::PlanError;
use crate::loops::sizes::Sizes;
use crate::program::{Computed, Program};
use crate::target::Target;

/// The CPU computes an operand again for each block of the other's lines, which has at least this many.
const CPU_BLOCK_LINES: usize = 512;

impl Selector<'_> {
    pub fn plan_computed(&mut self, computed: &Computed) -> Result<(), PlanError> {
        let (temporaries, launches) = (self.workspace.temporaries().len(), self.launches.len());
        let compute = if self.card.target == Target::Cpu { on_cpu(computed) } else { self.fastest(computed) };
        if compute != [false; 2] {
            let mut programs = computed.programs(compute);
            let product = programs.pop().expect("the product is the last");
            self.plan_all(programs)?;
            if self.launch_computing(product)? {
                let copies = (0..2).filter(|&side| compute[side]).flat_map(|side| computed.copies(side));
                let stores = copies.flat_map(|copy| &copy.stores);
                self.workspace.release(&stores.map(|store| store.access.buffer).collect::<Vec<_>>());
                return Ok(());
            }
        }
        self.workspace.truncate(temporaries);
        self.launches.truncate(launches);
        self.plan_all(computed.programs([false; 2]))
    }

    /// Returns whether a driver takes the arguments of the launches that it has added.
    fn launch_computing(&mut self, product: Program) -> Result<bool, PlanError> {
        if self.card.target == Target::Cpu {
            return self.plan_all(vec![product]).map(|()| true);
        }
        let first = self.launches.len();
        let remaining = self.plan_products(&product, self.pin(&product)?.unwrap_or_default())?;
        let mut kernels = self.launches[first..].iter().filter_map(|launch| launch.kernel.as_ref());
        let fits = kernels.all(|kernel| kernel.argument_bytes <= MAX_ARGUMENT_BYTES);
        self.plan_all(remaining).map(|()| fits)
    }

    /// The sides that a GPU computes: one at most, since only one of wgmma's operands can be in registers.
    fn fastest(&self, computed: &Computed) -> [bool; 2] {
        let product = computed.product();
        let copying = [0, 1].map(|side| {
            let (loaded, stored) = product.formulas_of(side).fold((0.0, 0.0), |(loaded, stored), formula| {
                (loaded + formula.loaded_bytes(), stored + formula[formula.result()].element.bytes() as f64)
            });
            let operands = product.formulas_of(side).count() as f64;
            let copy = |copy: &Program| {
                let elements = copy.domain.points() * copy.stores.len() as f64;
                way::copy_time(elements * (loaded + stored) / operands, &self.card)
            };
            computed.copies(side).iter().map(copy).sum::<f64>()
        });
        let time = |compute: [bool; 2]| {
            let copies: f64 = (0..2).filter(|&side| !compute[side]).map(|side| copying[side]).sum();
            Some((compute, copies + self.predict(&product.computing(compute).reshaped())?))
        };
        let sides = (0..2).filter(|&side| !computed.copies(side).is_empty());
        let best = sides.filter_map(|side| time([side == 0, side == 1])).min_by(|a, b| a.1.total_cmp(&b.1));
        let Some((compute, least)) = best else { return [false; 2] };
        let loses = least > copying.iter().sum() && time([false; 2]).is_some_and(|(_, apart)| apart < least);
        if loses { [false; 2] } else { compute }
    }

    /// The nanoseconds of a program's launches, if a main loop takes it as it is.
    fn predict(&self, program: &Program) -> Option<f64> {
        let pipeline = self.pin(program).ok()?.unwrap_or_default();
        if pipeline.is_for_chain() || program.weight() > MAX_WEIGHT {
            return None;
        }
        let options = self.memos.products.get(Class::of(program, pipeline, self.card), Class::options);
        let (ways, sizes) = (&(*options).as_ref().ok()?.ways, Sizes::of(program));
        ways.iter().find_map(|ways| Some(ways.choose(&sizes, &self.card)?.1.time()))
    }
}

/// The sides that the CPU computes: those that it would do once, and those whose copies would dwarf their tensors.
fn on_cpu(computed: &Computed) -> [bool; 2] {
    let product = computed.product();
    let lines = [product.domain.rows, product.domain.columns];
    [0, 1].map(|side| product.formulas_of(side).any(|formula| formula.expands() || lines[1 - side] <= CPU_BLOCK_LINES))
}
