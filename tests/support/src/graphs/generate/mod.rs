//! Grows a random graph, one well-typed step at a time.

mod chains;
mod idioms;
mod indexing;
mod inputs;
mod operands;
mod ordered;
mod products;
mod steps;
mod wide;

use rand::Rng;
use tile_runtime::element::ElementType::{self, Bf16, F8E4M3, F16, F32, I8, I64};
use tile_runtime::element::Number;
use tile_runtime::graph::{Axis, Factors, Graph, Node, NodeId, Op, Over, Parameter, Role, Store};
use tile_runtime::scalar::{Precision, Reduction, ScalarOp};
pub use wide::Many;

use self::inputs::Diet;
use super::Case;
use crate::Random;

/// The axes for rows, columns and depth. The next one is the batch, and the last counts groups.
const PLANE_AXES: usize = 3;
const BATCH: Axis = Axis::Named(3);
const EXPERTS: Axis = Axis::Named(4);
/// The most multiply-adds of a product, which keeps the reference quick.
const MAX_WORK: usize = 600_000;

const ALIGNED: &[usize] = &[8, 16, 32, 48, 64, 64, 96, 128, 144, 256, 272, 528, 2064];
const RAGGED: &[usize] =
    &[0, 1, 1, 2, 3, 6, 7, 12, 16, 24, 33, 33, 64, 65, 70, 100, 128, 130, 130, 200, 258, 300, 1030, 4100];
/// At these sizes most of a tile, or of a cluster, is padding.
const SMALL_ALIGNED: &[usize] = &[8, 16, 16, 24, 32, 40, 64, 72];
const SMALL_RAGGED: &[usize] = &[1, 2, 3, 4, 5, 7, 10, 13, 17, 25, 31, 33, 65, 101];

type Shape = Vec<Axis>;

struct Generator {
    random: Random,
    case: Case,
    /// The `f32` tiles that a later step may use.
    tiles: Vec<NodeId>,
    products: Vec<Factors>,
    diet: Diet,
    is_aligned: bool,
}

impl Case {
    /// The case for `seed`.
    pub fn random(seed: u64) -> Self {
        let mut generator = Generator::new(seed);
        generator.grow();
        generator.case
    }
}

fn plane(shape: &[Axis]) -> (Axis, Axis) {
    (shape[shape.len() - 2].clone(), shape[shape.len() - 1].clone())
}

fn with_plane(shape: &[Axis], rows: Axis, columns: Axis) -> Shape {
    [&shape[..shape.len() - 2], &[rows, columns]].concat()
}

fn grouped(axis: &Axis, width: usize) -> Axis {
    Axis::Groups(Box::new(axis.clone()), width)
}

/// The shape that two broadcast to, if there is one.
fn joined(a: &[Axis], b: &[Axis]) -> Option<Shape> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = long.to_vec();
    for (axis, other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if !other.broadcasts_to(axis) {
            *axis = axis.broadcasts_to(other).then(|| other.clone())?;
        }
    }
    Some(shape)
}

impl Generator {
    fn new(seed: u64) -> Self {
        let axis_names = ["M", "N", "K", "B", "E"].map(String::from).into();
        let graph = Graph { name: "random".into(), axis_names, ..Graph::default() };
        Self {
            random: Random::new(seed),
            case: Case { seed, graph, extents: Vec::new(), inputs: Vec::new() },
            tiles: Vec::new(),
            products: Vec::new(),
            diet: Diet::default(),
            is_aligned: false,
        }
    }

    /// Gives every axis its extent, through a tensor that nothing reads.
    fn declare_axes(&mut self, extents: Vec<usize>) {
        self.case.extents = extents;
        for axis in 0..self.case.extents.len() {
            self.parameter(Role::In, I8, vec![Axis::Named(axis)]);
        }
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.random.0.random_bool(probability)
    }

    fn choose<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.random.0.random_range(..items.len())].clone()
    }

    fn extent(&self, axis: &Axis) -> usize {
        axis.extent(&self.case.extents)
    }

    fn count(&self, shape: &[Axis]) -> usize {
        shape.iter().map(|axis| self.extent(axis)).product()
    }

    fn shape(&self, id: NodeId) -> Shape {
        self.case.graph.nodes[id.0].shape.clone()
    }

    fn any_axis(&mut self) -> Axis {
        Axis::Named(self.random.0.random_range(..PLANE_AXES))
    }

    fn grow(&mut self) {
        self.case.graph.math = self.choose(&[None, None, None, None, Some(Precision::Exact), Some(Precision::Fast)]);
        self.is_aligned = self.chance(0.5);
        self.diet = self.diet();
        match self.random.0.random_range(0..100) {
            _ if self.case.seed % 10 == 9 => self.grow_chain(),
            _ if self.case.seed % 10 == 8 => self.grow_computed(),
            _ if matches!(self.case.seed % 20, 5 | 7 | 17) => self.grow_ordered(),
            0 => self.grow_long_rows(),
            1 | 2 => {
                self.choose_extents(SMALL_ALIGNED, SMALL_RAGGED);
                let count = self.random.0.random_range(9..20);
                self.repeat(Many::Products, count);
            }
            3..40 => {
                self.choose_extents(SMALL_ALIGNED, SMALL_RAGGED);
                self.grow_indexed();
            }
            40..60 => {
                self.choose_extents(SMALL_ALIGNED, SMALL_RAGGED);
                self.grow_freely();
            }
            _ => {
                self.choose_extents(ALIGNED, RAGGED);
                self.grow_freely();
            }
        }
        self.drop_unused_nodes();
    }

    fn choose_extents(&mut self, aligned: &[usize], ragged: &[usize]) {
        let sizes = if self.is_aligned { aligned } else { ragged };
        // Half of the ragged graphs have a depth that the main loops can read as it lies.
        let depths = if self.chance(0.5) { aligned } else { sizes };
        loop {
            let extents = [sizes, sizes, depths, &[1, 2, 3], &[1, 3, 5]].map(|sizes| self.choose(sizes));
            if extents[..PLANE_AXES].iter().map(|n| n.max(&1)).product::<usize>() <= MAX_WORK {
                return self.declare_axes(extents.into());
            }
        }
    }

    /// A product or an input, over the first two axes.
    fn first_tile(&mut self, product_chance: f64) -> NodeId {
        let batch = self.chance(0.3).then_some(BATCH);
        let shape: Shape = batch.into_iter().chain([Axis::Named(0), Axis::Named(1)]).collect();
        let first =
            if self.chance(product_chance) { self.product(&shape, Axis::Named(2)) } else { self.float_input(shape) };
        self.tiles.push(first);
        first
    }

    fn grow_freely(&mut self) {
        self.first_tile(0.6);
        for _ in 0..self.random.0.random_range(0..8) {
            let tile =
                if self.chance(0.7) { self.tiles[self.tiles.len() - 1] } else { self.choose(&self.tiles.clone()) };
            let next = self.step(tile).filter(|&next| self.count(&self.shape(next)) <= MAX_WORK / 8);
            self.tiles.extend(next);
        }
        self.store(self.tiles[self.tiles.len() - 1]);
        self.store_some_more();
    }

    /// A softmax over equal rows as long as a vocabulary, which start at different places in a cache line.
    fn grow_long_rows(&mut self) {
        let columns = self.random.0.random_range(66_000..70_000);
        self.diet = Diet { equal_lines: Some((Axis::Named(0), 1)), ..Diet::default() };
        self.declare_axes(vec![2, columns, 1, 1, 1]);
        let input = self.float_input(vec![Axis::Named(0), Axis::Named(1)]);
        let result = self.softmax(input, Over::Columns);
        self.output(result);
    }

    /// Stores some earlier tiles, which also pins down all that follows from them.
    fn store_some_more(&mut self) {
        while self.chance(0.45) {
            let tile = self.choose(&self.tiles.clone());
            self.store(tile);
        }
    }

    fn add(&mut self, op: Op, element: ElementType, shape: Shape) -> NodeId {
        self.case.graph.nodes.push(Node { op, element, shape });
        NodeId(self.case.graph.nodes.len() - 1)
    }

    /// Makes unused nodes trivial, so that the reference spends no time on them.
    fn drop_unused_nodes(&mut self) {
        let Graph { nodes, stores, .. } = &mut self.case.graph;
        let mut used = vec![false; nodes.len()];
        stores.iter().flat_map(|store| store.scatter.into_iter().chain([store.value])).for_each(|id| used[id.0] = true);
        for (position, node) in nodes.iter_mut().enumerate().rev() {
            match used[position] {
                true => node.op.operands().into_iter().for_each(|id| used[id.0] = true),
                false => *node = Node { op: Op::RowIndex, element: I64, shape: vec![Axis::One; 2] },
            }
        }
    }

    fn map(&mut self, op: ScalarOp, element: ElementType, operands: &[NodeId]) -> Option<NodeId> {
        let shape = operands.iter().try_fold(Vec::new(), |shape, &id| joined(&shape, &self.shape(id)))?;
        Some(self.add(Op::Map(op, operands.to_vec()), element, shape))
    }

    /// An `f32` operation on tiles that are known to broadcast.
    fn float(&mut self, op: ScalarOp, operands: &[NodeId]) -> NodeId {
        self.map(op, F32, operands).expect("the shapes broadcast")
    }

    fn constant(&mut self, value: f64) -> NodeId {
        self.add(Op::Constant(Number::from_f64(F32, value)), F32, vec![Axis::One; 2])
    }

    fn cast(&mut self, id: NodeId, element: ElementType) -> NodeId {
        if self.case.graph.nodes[id.0].element == element {
            id
        } else {
            self.add(Op::Map(ScalarOp::Cast, vec![id]), element, self.shape(id))
        }
    }

    fn transpose(&mut self, id: NodeId) -> NodeId {
        let (shape, element) = (self.shape(id), self.case.graph.nodes[id.0].element);
        let (rows, columns) = plane(&shape);
        self.add(Op::Transpose(id), element, with_plane(&shape, columns, rows))
    }

    fn gather(&mut self, tile: NodeId, positions: NodeId) -> NodeId {
        let (shape, column) = (self.shape(tile), self.shape(positions));
        let longer = if shape.len() >= column.len() { &shape } else { &column };
        let gathered = with_plane(longer, plane(&column).0, plane(&shape).1);
        self.add(Op::Gather(tile, positions), self.case.graph.nodes[tile.0].element, gathered)
    }

    fn reduce(&mut self, kind: Reduction, over: Over, tile: NodeId, positions: Option<NodeId>) -> NodeId {
        let shape = self.shape(tile);
        let (rows, columns) = match (over, plane(&shape)) {
            (Over::Columns, (rows, _)) => (rows, Axis::One),
            (Over::Rows, (_, columns)) => (Axis::One, columns),
            (Over::Groups(width), (rows, columns)) => (rows, grouped(&columns, width)),
        };
        let element = if kind.extreme().is_some() { I64 } else { self.case.graph.nodes[tile.0].element };
        self.add(Op::Reduce(kind, over, tile, positions), element, with_plane(&shape, rows, columns))
    }

    /// Writes a tile to a new output, over an input of its shape, or to scattered rows.
    fn store(&mut self, tile: NodeId) {
        let (shape, graph) = (self.shape(tile), &self.case.graph);
        let suits = |parameter: &Parameter| {
            parameter.role == Role::In && parameter.element.is_float() && parameter.shape == shape
        };
        match graph.parameters.iter().position(suits) {
            Some(parameter) if self.case.inputs[parameter].1.repeated.is_none() && self.chance(0.4) => {
                self.case.graph.parameters[parameter].role = Role::InOut;
                self.store_in(parameter, tile, None);
            }
            _ if self.chance(0.15) => self.scatter(tile),
            _ => {
                let (element, mut declared) = (self.output_element(), shape.clone());
                if let Some(unit) = shape.iter().position(|axis| *axis == Axis::One).filter(|_| shape.len() == 2) {
                    declared.remove(unit);
                }
                let parameter = self.parameter(Role::Out, element, declared);
                self.store_in(parameter, tile, None);
            }
        }
    }

    /// Writes a tile to a new `f32` output.
    fn output(&mut self, tile: NodeId) {
        let parameter = self.parameter(Role::Out, F32, self.shape(tile));
        self.store_in(parameter, tile, None);
    }

    /// Mostly `f32`, since rounding to a narrow type hides small errors.
    fn output_element(&mut self) -> ElementType {
        self.choose(&[F32, F32, F32, F32, Bf16, F16, F8E4M3])
    }

    fn store_in(&mut self, parameter: usize, tile: NodeId, scatter: Option<NodeId>) {
        let value = self.cast(tile, self.case.graph.parameters[parameter].element);
        self.case.graph.stores.push(Store { parameter, value, scatter, accumulates: false });
    }
}
