//! A graph's programs before they have sizes, and how a call gives them theirs.
//!
//! In an outline's programs, an extent is the position of an [axis](super::class::Axes), and a stride is the position
//! of an axis of its buffer, counted from the last.

use super::computed::Computed;
use super::fans::Fan;
use super::folds::Fold;
use super::pairs::Pair;
use crate::PlanError;
use crate::element::ElementType;
use crate::graph::{Graph, Role};
use crate::problem::{Problem, TensorLayout};
use crate::program::{Access, Buffer, Program, RowGroups, Source, SparseRow, Workspace};

#[derive(Default)]
pub struct Outline {
    pub temporaries: Vec<Temporary>,
    pub steps: Vec<Step>,
}

pub struct Temporary {
    pub element: ElementType,
    /// `None` for an axis that is `One`.
    pub axes: Vec<Option<usize>>,
    pub reason: String,
}

pub enum Step {
    Program(Program),
    Pair(Box<Pair>),
    Fan(Box<Fan>),
    /// A product and the program that adds it up along a batch dimension.
    Folded(Box<([Program; 2], Fold)>),
    Computed(Computed),
    /// Stores the group of each row, in the temporary after those that the outline lists and that earlier steps made.
    GroupIndex {
        groups: RowGroups,
        rows: usize,
    },
}

/// What a step becomes, once it has sizes.
#[allow(clippy::large_enum_variant, reason = "most stages are programs, and boxing them would slow each new size")]
pub enum Stage {
    Program(Program),
    /// Its programs are not yet [reshaped](Program::reshaped), so that they still have the same batch and rows.
    Pair(Box<Pair>),
    Fan(Box<Fan>),
    /// Nor are these, since formulas may keep a product's dimensions from merging.
    Computed(Computed),
}

impl Step {
    pub fn programs(&self) -> &[Program] {
        match self {
            Self::Program(program) => std::slice::from_ref(program),
            Self::Pair(pair) => &pair.apart,
            Self::Fan(fan) => &fan.apart,
            Self::Folded(folded) => &folded.0,
            Self::Computed(computed) => &computed.programs,
            Self::GroupIndex { .. } => &[],
        }
    }
}

impl Stage {
    /// Its programs, to be run one after another.
    pub(super) fn apart(self) -> Vec<Program> {
        match self {
            Self::Program(program) => vec![program],
            Self::Pair(pair) => pair.apart.into_iter().map(Program::reshaped).collect(),
            Self::Fan(fan) => fan.apart.into_iter().map(Program::reshaped).collect(),
            Self::Computed(computed) => computed.apart(),
        }
    }

    pub(super) fn programs(&self) -> &[Program] {
        match self {
            Self::Program(program) => std::slice::from_ref(program),
            Self::Pair(pair) => &pair.apart,
            Self::Fan(fan) => &fan.apart,
            Self::Computed(computed) => &computed.programs,
        }
    }
}

/// The sizes of one call.
struct Sizing<'a> {
    extents: &'a [usize],
    /// The layout of each parameter that is a tensor.
    parameters: Vec<Option<&'a TensorLayout>>,
    /// The buffer of each temporary, and its strides.
    temporaries: Vec<(Buffer, Vec<usize>)>,
}

impl Outline {
    /// The stages of a call whose axes have these extents, and their temporaries.
    pub fn sized(
        &self,
        graph: &Graph,
        problem: &Problem,
        extents: &[usize],
    ) -> Result<(Vec<Stage>, Workspace), PlanError> {
        let mut tensors = problem.tensors.iter();
        let layout = |role| if role == Role::Number { None } else { tensors.next() };
        let parameters = graph.parameters.iter().map(|parameter| parameter.role).map(layout).collect();
        let (mut sizing, mut workspace) =
            (Sizing { extents, parameters, temporaries: Vec::new() }, Workspace::default());
        for Temporary { element, axes, reason } in &self.temporaries {
            let dimension = |(at, axis): (usize, &Option<usize>)| Some((Source::Batch(at), extents[(*axis)?]));
            let dimensions: Vec<_> = axes.iter().enumerate().filter_map(dimension).collect();
            let access = workspace.allocate(*element, &dimensions, reason)?;
            let strides = (0..axes.len()).map(|at| access.stride(Source::Batch(at))).collect();
            sizing.temporaries.push((access.buffer, strides));
        }

        let mut stages = Vec::new();
        for step in &self.steps {
            match step {
                Step::Program(program) => {
                    let program = sizing.program(program);
                    let programs = match program.sorted_in_passes(&mut workspace)? {
                        Some(passes) => passes,
                        None => program.reshaped().with_groups_apart(&mut workspace)?,
                    };
                    stages.extend(programs.into_iter().map(Stage::Program));
                }
                Step::Pair(pair) => stages.push(Stage::Pair(Box::new(sizing.pair(pair)))),
                Step::Fan(fan) => stages.push(Stage::Fan(Box::new(sizing.fan(fan)))),
                Step::Folded(folded) => {
                    let (product, fold) = (sizing.program(&folded.0[0]), sizing.fold(&folded.1));
                    let joined = fold.along_depth(&product).inspect(|_| workspace.release(&[fold.temporary]));
                    let programs = joined.map_or_else(|| vec![product, fold.apart], |joined| vec![joined]);
                    stages.extend(programs.into_iter().map(Program::reshaped).map(Stage::Program));
                }
                Step::Computed(computed) => {
                    stages.push(Stage::Computed(computed.with_programs(|program| sizing.program(program))));
                }
                Step::GroupIndex { groups, rows } => {
                    let mut groups = RowGroups { count: extents[groups.count], ..groups.clone() };
                    sizing.place(&mut groups.ends);
                    let (program, access) = groups.index(extents[*rows], &mut workspace)?;
                    sizing.temporaries.push((access.buffer, vec![1, 0]));
                    stages.push(Stage::Program(program));
                }
            }
        }
        Ok((stages, workspace))
    }
}

impl Sizing<'_> {
    fn pair(&self, outline: &Pair) -> Pair {
        let chain = outline.chain.as_ref().map(|chain| chain.with_programs(|program| self.program(program)));
        let apart = outline.apart.iter().map(|program| self.program(program)).collect();
        Pair { apart, chain, private: outline.private.clone() }
    }

    fn fan(&self, Fan { apart, branches, links }: &Fan) -> Fan {
        let branch = |(pair, fold): &(Pair, Option<Fold>)| (self.pair(pair), fold.as_ref().map(|fold| self.fold(fold)));
        let apart = apart.iter().map(|program| self.program(program)).collect();
        Fan { apart, branches: branches.iter().map(branch).collect(), links: links.clone() }
    }

    fn fold(&self, outline: &Fold) -> Fold {
        outline.with_programs(|program| self.program(program))
    }

    fn program(&self, outline: &Program) -> Program {
        let (mut program, size) = (outline.clone(), |axis: &mut usize| *axis = self.extents[*axis]);
        let domain = &mut program.domain;
        domain.batch.iter_mut().chain([&mut domain.rows, &mut domain.columns]).for_each(size);
        program.groups.iter_mut().for_each(|groups| size(&mut groups.count));
        for product in program.accumulators.iter_mut().flat_map(|sum| &mut sum.products) {
            size(&mut product.depth);
            product.gathered.iter_mut().for_each(|rows| size(&mut rows.extent));
        }
        program.extents_mut().for_each(size);
        program.for_each_access(|access| self.place(access));
        program.with_sparse_loads_decoded()
    }

    fn place(&self, access: &mut Access) {
        let strides = match access.buffer {
            Buffer::Parameter(position) => {
                let layout = self.parameters[position].expect("only tensors are addressed");
                let columns = layout.shape.last().filter(|_| access.is_sparse());
                access.metadata = columns.map(|&columns| SparseRow::new(access.element, columns).metadata);
                access.alignment = layout.alignment;
                &layout.strides
            }
            Buffer::Temporary(position) => {
                access.buffer = self.temporaries[position].0;
                &self.temporaries[position].1
            }
            Buffer::View(_) | Buffer::Link(_) => return,
        };
        access.terms.iter_mut().for_each(|term| term.stride = strides[strides.len() - 1 - term.stride]);
    }
}
