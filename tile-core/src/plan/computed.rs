//! Decides whether a product computes an operand in its main loop, or reads it from a copy that is written out first.

use super::select::{ChosenWay, MAX_ARGUMENT_BYTES, MAX_WEIGHT, Selector};
use super::way;
use crate::PlanError;
use crate::loops::EpilogueCost;
use crate::program::{Computed, Formula, Program, Workspace};
use crate::target::Target;

/// The CPU computes an operand again for each block of the other's lines, which has about this many.
const CPU_BLOCK_LINES: usize = 512;

/// One way to run a product that computes the operands of some sides.
struct Computing {
    sides: [bool; 2],
    /// Each with its way, if it has a product and the device is a GPU.
    programs: Vec<(Program, Option<ChosenWay>)>,
    /// The workspace, if those programs add to it.
    workspace: Option<Workspace>,
    /// With the copies of the other side's operands.
    nanoseconds: f64,
}

impl Selector<'_> {
    pub fn plan_computed(&mut self, computed: &Computed) -> Result<(), PlanError> {
        let (temporaries, launches) = (self.workspace.temporaries().len(), self.launches.len());
        let best = if self.card.target == Target::Cpu { Some(on_cpu(computed)) } else { self.fastest(computed) };
        if let Some(Computing { sides, programs, workspace, .. }) = best {
            workspace.into_iter().for_each(|workspace| *self.workspace = workspace);
            self.plan_all(computed.copies([!sides[0], !sides[1]]).cloned().map(Program::reshaped).collect())?;
            let mut fits = true;
            for (program, way) in programs {
                fits &= self.launch_computing(program, way)?;
            }
            if fits {
                let stores = computed.copies(sides).flat_map(|copy| &copy.stores);
                self.workspace.release(&stores.map(|store| store.access.buffer).collect::<Vec<_>>());
                return Ok(());
            }
        }
        self.workspace.truncate(temporaries);
        self.launches.truncate(launches);
        self.plan_all(computed.apart())
    }

    /// Returns whether a driver takes the arguments of the launches that it has added.
    fn launch_computing(&mut self, program: Program, way: Option<ChosenWay>) -> Result<bool, PlanError> {
        let Some(way) = way else { return self.plan_all(vec![program]).map(|()| true) };
        let first = self.launches.len();
        let remaining = self.launch_choice(&program, way)?;
        let fits = self.argument_bytes(first) <= MAX_ARGUMENT_BYTES;
        self.plan_all(remaining).map(|()| fits)
    }

    /// A GPU computes one side at most, since only one of wgmma's operands can be in registers.
    fn fastest(&self, computed: &Computed) -> Option<Computing> {
        let copying = [0, 1].map(|side| self.copy_time(computed, side));
        let sides = (0..2).filter(|&side| copying[side] > 0.0);
        let ways = sides.filter_map(|side| self.computing(computed, [side == 0, side == 1], copying[1 - side]));
        let best = ways.min_by(|a, b| a.nanoseconds.total_cmp(&b.nanoseconds))?;
        let left = best.nanoseconds - copying[0] - copying[1];
        let loses =
            left > 0.0 && self.way_as_it_is(&computed.product([false; 2])).is_some_and(|way| way.work.time() < left);
        (!loses).then_some(best)
    }

    /// The product as it is, or else with a launch for each of its products.
    fn computing(&self, computed: &Computed, sides: [bool; 2], copying: f64) -> Option<Computing> {
        let product = computed.product(sides);
        let (programs, workspace) = match self.way_as_it_is(&product) {
            Some(way) => (vec![(product, Some(way))], None),
            None => {
                let mut workspace =
                    (product.products().count() > 1 && product.row_sums() == 0).then(|| self.workspace.clone())?;
                let with_way = |program: Program| {
                    let way = if program.accumulators.is_empty() { None } else { Some(self.way_as_it_is(&program)?) };
                    Some((program, way))
                };
                let programs = product.by_products(&mut workspace).ok()?;
                (programs.into_iter().map(with_way).collect::<Option<_>>()?, Some(workspace))
            }
        };
        let time = |(program, way): &(Program, Option<ChosenWay>)| match way {
            Some(way) => way.work.time(),
            None => way::copy_time(program.domain.points() * EpilogueCost::of(program).bytes, &self.card),
        };
        Some(Computing { sides, nanoseconds: copying + programs.iter().map(time).sum::<f64>(), programs, workspace })
    }

    /// The nanoseconds that writing out one side's operands takes.
    fn copy_time(&self, computed: &Computed, side: usize) -> f64 {
        let bytes = |formula: &Formula| formula.loaded_bytes() + formula[formula.result()].element.bytes() as f64;
        let each = computed.formulas(side).map(bytes).fold(0.0, f64::max);
        let time = |copy: &Program| way::copy_time(copy.domain.points() * copy.stores.len() as f64 * each, &self.card);
        computed.copies([side == 0, side == 1]).map(time).sum()
    }

    /// The way in which a main loop takes a program with no rewrite, if one does.
    fn way_as_it_is(&self, program: &Program) -> Option<ChosenWay> {
        let pipeline = self.pin(program).ok()?.unwrap_or_default();
        if pipeline.is_for_chain() || program.weight() > MAX_WEIGHT {
            return None;
        }
        self.choose(program, pipeline).ok()?.ok()
    }
}

/// The CPU computes the operands that it would compute only once, and those whose copies would dwarf their tensors.
fn on_cpu(computed: &Computed) -> Computing {
    let (lines, formulas) = (computed.lines(), |side| computed.formulas(side));
    let pays = |side: usize, formula: &Formula| formula.expands() || lines[1 - side] <= CPU_BLOCK_LINES;
    let sides = [0, 1].map(|side| formulas(side).any(|formula| formula.row_sums().len() == 0 && pays(side, formula)));
    Computing { sides, programs: vec![(computed.product(sides), None)], workspace: None, nanoseconds: 0.0 }
}
