//! Turns programs into launches. For a GPU it chooses for each, has its source written once, and binds its sizes.

use std::sync::Arc;

use super::copies::Copies;
use super::launches::Launch;
use super::tops;
use super::trial::{Survey, Trial};
use super::way::{Route, Way};
use super::ways::{Class, Options, Ways};
use crate::PlanError;
use crate::emit::{KernelBuilder, Template, Work};
use crate::graph::Graph;
use crate::loops::interface::Rewrite;
use crate::loops::memory::{self, Choice, Chosen};
use crate::loops::reductions::{Edges, Reductions};
use crate::loops::sizes::Sizes;
use crate::loops::{chained, cutoff, fixup, realign, split_k};
use crate::memo::Memo;
use crate::program::{Buffer, Program, Store, Workspace};
use crate::schedule::{Key, Pipeline, Violation};
use crate::target::{Card, Target};

/// Every NVIDIA driver and NVRTC takes 4,096 bytes of arguments. So does HIP, whose compiler adds 256 of its own.
pub const MAX_ARGUMENT_BYTES: usize = 4096 - 256;
/// A heavier program is divided unseen: it would seldom fit, and compile time grows faster than a kernel's length.
pub const MAX_WEIGHT: usize = 64;

/// What choosing and writing have given so far.
#[derive(Default)]
pub struct Memos {
    products: Memo<Class, Result<Options, PlanError>>,
    memory: Memo<(Program, memory::Schedule, Card), Template>,
    cutoffs: Memo<(Program, cutoff::Schedule), Template>,
    fixups: Memo<([Program; 2], Edges, Card), Template>,
    realignments: Memo<(Vec<Program>, usize), Template>,
    pub chains: Memo<chained::Class, Option<KnownChain>>,
}

/// The schedule of a class of chains, with what has been written for it.
pub struct KnownChain {
    pub schedule: chained::Schedule,
    pub templates: Memo<(Vec<Program>, bool), Template>,
    pub merges: Memo<(Vec<Program>, Edges), Template>,
}

impl KnownChain {
    pub fn new(schedule: chained::Schedule) -> Self {
        Self { schedule, templates: Memo::default(), merges: Memo::default() }
    }
}

/// One of the ways of a program's class, with the work that it does for the program's sizes.
pub struct ChosenWay {
    ways: Arc<Ways>,
    position: usize,
    pub work: Work,
    reductions: Reductions,
    sizes: Sizes,
}

/// Plans one call.
pub struct Selector<'a> {
    pub graph: &'a Graph,
    pub card: Card,
    pub memos: &'a Memos,
    pub workspace: &'a mut Workspace,
    pub launches: &'a mut Vec<Launch>,
    /// Where each product's survey goes, if they are wanted.
    pub surveys: Option<&'a mut Vec<Survey>>,
    /// What the product that it is of takes in place of the planner's choice.
    pub trial: Option<&'a Trial>,
}

/// Simpler programs that are still to be planned, after the launches so far.
type Remaining = Result<Vec<Program>, PlanError>;

impl Selector<'_> {
    /// Adds the launches of `programs`, in order.
    pub fn plan_all(&mut self, mut programs: Vec<Program>) -> Result<(), PlanError> {
        if self.card.target == Target::Cpu {
            for program in programs {
                let dense = program.densified(self.workspace)?;
                self.launches.extend(dense.into_iter().map(|program| Launch::new(None, vec![program], None)));
            }
            return Ok(());
        }
        programs.reverse();
        while let Some(program) = programs.pop() {
            programs.extend(self.plan_launchable(program)?.into_iter().rev());
        }
        Ok(())
    }

    /// Plans a program, or divides it if a launch of it would have more arguments than a driver takes.
    fn plan_launchable(&mut self, program: Program) -> Remaining {
        let (weight, temporaries, launches) =
            (program.weight(), self.workspace.temporaries().len(), self.launches.len());
        if weight > MAX_WEIGHT {
            return program.in_pieces(MAX_WEIGHT, self.workspace);
        }
        let remaining = self.plan(&program)?;
        let bytes = self.argument_bytes(launches);
        if bytes <= MAX_ARGUMENT_BYTES {
            return Ok(remaining);
        } else if weight <= Program::LEAST_PIECE_WEIGHT {
            return Err(PlanError::TooManyArguments {
                kernel: self.graph.name.clone(),
                bytes,
                limit: MAX_ARGUMENT_BYTES,
            });
        }
        self.workspace.truncate(temporaries);
        self.launches.truncate(launches);
        // Some arguments are the launch's own, so a part needs more than its share of the bytes.
        program.in_pieces(weight * (MAX_ARGUMENT_BYTES * 7 / 8) / bytes, self.workspace)
    }

    /// The most that one launch takes, from the `first` on.
    pub(super) fn argument_bytes(&self, first: usize) -> usize {
        let kernels = self.launches[first..].iter().filter_map(|launch| launch.kernel.as_ref());
        kernels.map(|kernel| kernel.argument_bytes).max().unwrap_or(0)
    }

    fn plan(&mut self, program: &Program) -> Remaining {
        if let Some(programs) = program.ungrouped(self.workspace)? {
            return Ok(programs);
        }
        let pipeline = self.pin(program)?.unwrap_or_default();
        if pipeline.is_for_chain() {
            let rule = "`rows` and `keys` are for two products that a loop can chain: of f16 or bf16, with heads of at most \
                        256, and with registers and shared memory enough for that tile and its stages";
            return Err(Violation::new(Key::Keys, rule, &[]).into());
        }
        if let Some(programs) = tops::within_tiles(program, self.workspace)? {
            Ok(programs)
        } else if let Some((schedule, work)) = cutoff::choose(program, &self.card) {
            let template = self.memos.cutoffs.get((program.class(), schedule), |(class, schedule)| {
                cutoff::write(schedule, KernelBuilder::new(self.graph, std::slice::from_ref(class)))
            });
            self.launch(vec![program.clone()], template, work).map(|()| Vec::new())
        } else if program.accumulators.is_empty() {
            self.plan_memory(program, &pipeline)
        } else {
            self.plan_products(program, pipeline)
        }
    }

    /// The pipeline that a program is pinned to on this card.
    pub fn pin(&self, program: &Program) -> Result<Option<Pipeline>, PlanError> {
        let applies = |pipeline: &&Pipeline| pipeline.target.is_none_or(|target| target == self.card.target);
        let pipeline = program.pipelines.iter().rfind(applies).copied();
        pipeline.map_or(Ok(()), |pipeline| pipeline.check())?;
        Ok(pipeline)
    }

    fn plan_memory(&mut self, program: &Program, pipeline: &Pipeline) -> Remaining {
        let Chosen { mut programs, class, schedule, work, throttle_bytes } =
            match memory::choose(program.clone(), pipeline, &self.card, self.workspace)? {
                Choice::Launch(chosen) => *chosen,
                Choice::Instead(programs) => return Ok(programs),
            };
        let program = programs.remove(0);
        let template = self.memos.memory.get((class, schedule, self.card), |(class, schedule, card)| {
            memory::write(schedule, card, KernelBuilder::new(self.graph, std::slice::from_ref(class)))
        });
        let mut kernel = template.bind(std::slice::from_ref(&program), &work, &self.card)?;
        kernel.geometry.shared_bytes = kernel.geometry.shared_bytes.max(throttle_bytes);
        self.launches.push(Launch::new(Some(kernel), vec![program], Some((template, work))));
        Ok(programs)
    }

    fn plan_products(&mut self, program: &Program, pipeline: Pipeline) -> Remaining {
        match self.choose(program, pipeline)? {
            Ok(choice) => self.launch_choice(program, choice),
            Err(rewrite) => self.rewrite(program, rewrite),
        }
    }

    /// The best way to run a program with products, or what must be done to it first.
    pub fn choose(&self, program: &Program, pipeline: Pipeline) -> Result<Result<ChosenWay, Rewrite>, PlanError> {
        let class = Class::of(program, pipeline, self.card);
        let (reductions, sizes) = (class.reductions, Sizes::of(program));
        let options = self.memos.products.get(class, Class::options);
        let Options { ways, otherwise } = (*options).as_ref().map_err(Clone::clone)?;
        match ways.iter().find_map(|ways| Some((ways, ways.choose(&sizes, &self.card)?))) {
            Some((ways, (position, work))) => {
                Ok(Ok(ChosenWay { ways: ways.clone(), position, work, reductions, sizes }))
            }
            None => otherwise.clone().map(Err),
        }
    }

    pub fn launch_choice(&mut self, program: &Program, choice: ChosenWay) -> Remaining {
        let ChosenWay { ways, position, work, reductions, sizes } = choice;
        if let Some(trial) = self.trial.take_if(|trial| *trial.survey.program == *program) {
            return self.launch_route(program, reductions, trial.way(), trial.work);
        }
        if let Some(surveys) = &mut self.surveys {
            surveys.push(Survey { program: program.clone().into(), ways: ways.clone(), sizes, card: self.card });
        }
        self.launch_route(program, reductions, &ways.all[position], work)
    }

    fn launch_route(&mut self, program: &Program, reductions: Reductions, way: &Way, work: Work) -> Remaining {
        match way.route {
            Route::Direct => self.launch_way(program, reductions, way, work),
            Route::Cut(_) => {
                let mut programs = program.cut(&program.sums(None), self.workspace, Route::CUT_REASON)?;
                self.launch_variant(programs.remove(0), way, work)?;
                Ok(programs)
            }
            Route::Copied(sides) => {
                let copies = Copies::best(program, self.workspace)?;
                let is_as_weighed = copies.sides(program) == sides;
                let reader = self.launch_copies(copies)?;
                if is_as_weighed { self.launch_way(&reader, reductions, way, work) } else { Ok(vec![reader]) }
            }
        }
    }

    fn launch_way(&mut self, program: &Program, reductions: Reductions, way: &Way, work: Work) -> Remaining {
        if work.splits == 1 {
            let mut programs = reductions.defer(program.clone(), work.parts, self.workspace)?;
            self.launch_variant(programs.remove(0), way, work)?;
            return Ok(programs);
        }
        let finishing = fixup::work(&Sizes::of(program), reductions, work.splits, &self.card);
        let mut programs = reductions.defer(program.clone(), finishing.parts, self.workspace)?;
        let both = [programs.remove(0), split_k::partial_sums(program, work.splits, self.workspace)?];
        let key = (both.each_ref().map(Program::class), Edges::of(&both[0], &finishing), self.card);
        let template = self
            .memos
            .fixups
            .get(key, |(classes, edges, card)| fixup::write(*edges, card, KernelBuilder::new(self.graph, classes)));
        let kernel = Some(template.bind(&both, &finishing, &self.card)?);
        let [program, partials] = both;
        self.launch_variant(partials, way, work)?;
        self.launches.push(Launch::new(kernel, vec![program], Some((template, finishing))));
        Ok(programs)
    }

    fn launch_variant(&mut self, program: Program, way: &Way, work: Work) -> Result<(), PlanError> {
        let template = way.templates.get((program.class(), Edges::of(&program, &work)), |(class, edges)| {
            let phases =
                edges.phases(class, way.variant.layout()).expect("the variant's layout was tried on this class");
            way.variant.write(&phases, KernelBuilder::new(self.graph, std::slice::from_ref(class)))
        });
        self.launch(vec![program], template, work)
    }

    /// Adds the launches that make the copies, and returns the program that reads them.
    fn launch_copies(&mut self, copies: Copies) -> Result<Program, PlanError> {
        let Copies { programs, reader, workspace, line_bytes } = copies;
        *self.workspace = workspace;
        self.plan_copies(programs, line_bytes)?;
        Ok(reader)
    }

    /// Plans copies of operands, whose lines have room for a multiple of `line_bytes`.
    pub fn plan_copies(&mut self, programs: Vec<Program>, line_bytes: usize) -> Result<(), PlanError> {
        let (plain, others): (Vec<_>, Vec<_>) = programs.into_iter().partition(realign::accepts);
        if !plain.is_empty() {
            let key = (plain.iter().map(Program::class).collect(), line_bytes);
            let template = self
                .memos
                .realignments
                .get(key, |(classes, line_bytes)| realign::write(*line_bytes, KernelBuilder::new(self.graph, classes)));
            let work = realign::work(&plain, line_bytes);
            self.launch(plain, template, work)?;
        }
        self.plan_all(others)
    }

    pub fn launch(&mut self, programs: Vec<Program>, template: Arc<Template>, work: Work) -> Result<(), PlanError> {
        let kernel = Some(template.bind(&programs, &work, &self.card)?);
        self.launches.push(Launch::new(kernel, programs, Some((template, work))));
        Ok(())
    }

    fn rewrite(&mut self, program: &Program, rewrite: Rewrite) -> Remaining {
        match rewrite {
            Rewrite::Cut(accumulator, reason) => self.cut(program, accumulator, reason),
            Rewrite::Repack(operand, reason) => {
                let operand = program.operands().nth(operand).expect("a program has the operands of its class");
                Ok(program.repack(operand, 1, self.workspace, reason)?.into())
            }
            Rewrite::Realign => Ok(vec![self.launch_copies(Copies::best(program, self.workspace)?)?]),
            Rewrite::Widen => program.widened(self.workspace),
            Rewrite::Unscale => program.unscaled(self.workspace),
            Rewrite::Ungather => program.ungathered(self.workspace),
            Rewrite::Densify => program.densified(self.workspace),
        }
    }

    /// Sends one accumulator through the workspace, or all, so that the rest is planned apart.
    fn cut(&mut self, program: &Program, accumulator: Option<usize>, reason: &str) -> Remaining {
        let values = program.sums(accumulator);
        let programs = program.cut(&values, self.workspace, reason)?;
        let is_cut =
            |store: &Store| values.contains(&store.value) && matches!(store.access.buffer, Buffer::Temporary(_));
        if programs[0].values == program.values && program.stores.iter().any(is_cut) {
            return Err(PlanError::NoSchedule { kernel: self.graph.name.clone(), limits: self.card.limits });
        }
        Ok(programs)
    }
}
