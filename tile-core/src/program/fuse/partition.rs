//! Decides which nodes share a program, and where values pass through memory.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::groups::{Groups, Home, Kind, Ties};
use super::shaped::{Shape, ShapedGraph};
use crate::graph::{Axis, Factors, NodeId, Op, Over, Run, split};
use crate::scalar::Reduction;

/// Each gather, swap or repeat can double the coordinates at which a free node is lowered, so their nesting is bounded.
const MAX_REARRANGEMENTS: u8 = 3;

const COMPUTED_OPERAND: &str = "a product reads its operands from memory, and this one is computed";
const GATHERED_OPERAND: &str = "a product reads its operands with plain strides, and this one is gathered";
const SPARSE_ACROSS: &str = "a sparse operand is expanded, because the product does not sum along its last axis";
const COMPUTED_SCALES: &str = "a product reads its scales from memory, and these are computed";
const COMPUTED_ENDS: &str = "the ends of groups are read from memory, and these are computed";
const CHAINED_PRODUCT: &str = "a product needs the whole result of an earlier product or reduction";
const REARRANGED: &str = "the result of a product or reduction is gathered or repeated";
const REARRANGED_AGAIN: &str = "a tile that is already rearranged is rearranged again";
const COMPUTED_POSITIONS: &str = "the positions of a gather or scatter come from a product or reduction";
const BROADCAST: &str = "the result of a product or reduction is broadcast to a larger shape";
const REDUCED_AGAIN: &str = "the result of a reduction is reduced or swapped";
const COLUMN_BROADCAST: &str = "a column reduction is broadcast back over its columns";
const OTHER_WAY_ROUND: &str = "a tile is worked on both along its rows and along its columns";
const OTHER_DOMAIN: &str = "results of different shapes or orientations are combined";
const OWN_LAUNCH: &str = "the result of a top, a cutoff or a sort is written by its own launch";
const SEARCHED: &str =
    "a cutoff, a sort or a summing scatter goes through its operands in memory, and this one is computed";
const ACROSS_BATCH: &str = "the result of a product or reduction is reduced along a batch axis";
const NEEDED_LATER: &str = "a value is combined with one that a later launch computes from it";

/// Something that reads nodes, and that a program may end in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum User {
    Node(NodeId),
    /// The graph's store at this position.
    Store(usize),
}

/// What one program computes.
pub struct Part {
    pub frame: Shape,
    /// The batch axis that it reduces along, if any.
    pub folded: Option<Axis>,
    /// The stores, and the nodes that go to temporaries, each with whether its rows are the program's columns.
    pub roots: Vec<(User, bool)>,
    pub pins: Vec<usize>,
    /// The [`Op::GroupIndex`] that its products follow.
    pub row_groups: Option<NodeId>,
}

#[derive(Default)]
pub struct Partition {
    /// In the order in which they run.
    pub programs: Vec<Part>,
    /// The nodes that go to temporaries, and why.
    pub temporaries: BTreeMap<NodeId, &'static str>,
    /// The operands that their users read from a temporary.
    pub cuts: HashSet<(User, NodeId)>,
    /// For each node in a group, whether its rows are its program's columns.
    pub flipped: Vec<Option<bool>>,
}

#[derive(Clone, Default)]
struct Placement {
    /// `None` for a free node.
    home: Option<Home>,
    /// Empty once the node has a home, whose group takes them over.
    ties: Ties,
    rearrangements: u8,
    gathered: bool,
    /// Whether it checks positions, which it may then do only at its own points.
    checks: bool,
}

/// What a user asks of the group that it joins.
#[derive(Clone, Copy, Default)]
struct Demand {
    /// The domain must be the user's shape, and not merely hold it.
    whole: bool,
    /// The user's rows must be the program's rows.
    upright: bool,
    /// The user founds a group if none of its operands has one.
    anchors: bool,
    /// The user stores to scattered rows.
    scatters: bool,
}

impl Demand {
    const ALONG_ROWS: Self = Self { whole: true, upright: true, anchors: true, scatters: false };
}

struct Partitioner<'a> {
    graph: &'a ShapedGraph<'a>,
    groups: Groups,
    placements: Vec<Placement>,
    /// For each node, whether a later product sums down its columns.
    is_summed_down: Vec<bool>,
    roots: Vec<(User, Home)>,
    /// The group that stores each temporary.
    producers: HashMap<NodeId, usize>,
    result: Partition,
}

impl Partition {
    pub fn new(graph: &ShapedGraph) -> Self {
        let stores = graph.graph.stores.iter().enumerate();
        let stores: Vec<_> = stores.filter(|(_, store)| graph.count(&graph.stored_shape(store)) > 0).collect();
        let mut live = vec![false; graph.graph.nodes.len()];
        stores
            .iter()
            .flat_map(|(_, store)| store.scatter.into_iter().chain([store.value]))
            .for_each(|id| live[id.0] = true);
        for id in (0..live.len()).rev().map(NodeId) {
            if live[id.0] && !graph.takes_nothing(id) {
                graph.op(id).operands().into_iter().for_each(|operand| live[operand.0] = !graph.is_empty(operand));
            }
        }

        let (groups, producers, result) = Default::default();
        let is_summed_down = summed_down(graph);
        let mut partitioner =
            Partitioner { graph, groups, placements: Vec::new(), is_summed_down, roots: Vec::new(), producers, result };
        for (position, live) in live.into_iter().enumerate() {
            let placement = if live { partitioner.place(NodeId(position)) } else { Placement::default() };
            partitioner.placements.push(placement);
        }
        for (position, store) in stores {
            let user = User::Store(position);
            let mut placement = partitioner.pinned(user);
            if let Some(positions) = store.scatter {
                partitioner.take_free(user, positions, COMPUTED_POSITIONS, &mut placement);
            }
            let (shape, scatters) = (graph.stored_shape(store), store.scatter.is_some());
            let home = match partitioner.placements[store.value.0].home {
                home if graph.is_only_stored(store.value) && !scatters && *graph.shape(store.value) == shape => home,
                _ => {
                    let demand = Demand { anchors: true, scatters, ..Demand::default() };
                    partitioner.join(user, &shape, &[store.value], demand, placement).home
                }
            };
            partitioner.roots.extend(home.map(|home| (user, home)));
        }
        partitioner.finish()
    }
}

/// For each node, whether element-wise code leads from it to an operand whose K runs along the node's rows.
fn summed_down(graph: &ShapedGraph) -> Vec<bool> {
    // Whether K runs along the columns, and whether along the rows.
    let mut sums = vec![[false; 2]; graph.graph.nodes.len()];
    for id in (0..sums.len()).rev().map(NodeId) {
        let [across, down] = sums[id.0];
        let mut mark = |operand: NodeId, along: [bool; 2]| (0..2).for_each(|axis| sums[operand.0][axis] |= along[axis]);
        match graph.op(id) {
            Op::Product(Factors { operands: [left, right], .. }) => {
                mark(*left, [true, false]);
                mark(*right, [false, true]);
            }
            &Op::Transpose(tile) => mark(tile, [down, across]),
            op @ Op::Map(..) => op.operands().into_iter().for_each(|operand| mark(operand, [across, down])),
            _ => {}
        }
    }
    sums.into_iter().map(|[_, down]| down).collect()
}

impl Partitioner<'_> {
    fn place(&mut self, id: NodeId) -> Placement {
        let (graph, user) = (self.graph, User::Node(id));
        let (shape, mut placement) = (graph.shape(id), self.pinned(user));
        let operands: Vec<NodeId> = graph.op(id).operands().into_iter().filter(|&id| !graph.is_empty(id)).collect();
        match *graph.op(id) {
            Op::Transpose(tile) => {
                let inner = self.placements[tile.0].clone();
                placement.ties.extend(&inner.ties);
                let home = inner.home.map(|home| home.flip(true));
                return Placement { home, ties: placement.ties, ..inner };
            }
            _ if graph.takes_nothing(id) => {}
            Op::Product(factors) => return self.place_product(id, factors, placement),
            Op::GroupIndex(ends, _) if !graph.is_empty(ends) => {
                self.take_loaded(user, ends, COMPUTED_ENDS, &mut placement)
            }
            Op::Reduce(kind, over, input, _) if !graph.is_empty(input) && !graph.reduces_one(over, input) => {
                let upright = kind == Reduction::Pick || matches!(over, Over::Groups(_));
                let demand = Demand { whole: true, upright, anchors: true, scatters: false };
                return self.join(user, &graph.reduced_shape(id, over, input), &operands, demand, placement);
            }
            Op::SwapColumns(tile, _) if self.placements[tile.0].home.is_some() => {
                return self.join(user, shape, &operands, Demand { anchors: false, ..Demand::ALONG_ROWS }, placement);
            }
            Op::CumSum(tile) | Op::Top(tile) => {
                return self.join(user, graph.shape(tile), &operands, Demand::ALONG_ROWS, placement);
            }
            Op::TopPositions(top) => return self.placements[top.0].clone(),
            Op::ReduceBatch(_, place, tile) if let Some(axis) = graph.folded_axis(place, tile) => {
                self.take_free(user, tile, ACROSS_BATCH, &mut placement);
                return self.found(shape, Kind::Folding(axis.clone()), &placement);
            }
            Op::Cutoff([row, ..]) | Op::Sorted(row, _) => {
                operands.iter().for_each(|&operand| self.take_loaded(user, operand, SEARCHED, &mut placement));
                return self.found(graph.shape(row), Kind::Alone(id), &placement);
            }
            Op::CountBelow(sorted, limits) => {
                self.cut(user, sorted, OWN_LAUNCH, &mut placement);
                self.take_free(user, limits, OWN_LAUNCH, &mut placement);
                return self.found(shape, Kind::Lookups, &placement);
            }
            Op::RunSum(Run { tile, order, bounds }) => {
                [tile].into_iter().chain(order).for_each(|id| self.take_loaded(user, id, SEARCHED, &mut placement));
                bounds.into_iter().for_each(|bound| self.take_free(user, bound, OWN_LAUNCH, &mut placement));
                return self.found(shape, Kind::Lookups, &placement);
            }
            Op::Gather(tile, positions) => {
                // An inner gather or pick would check positions in the rows that this one leaves out.
                let Placement { gathered, checks, .. } = self.placements[tile.0];
                self.rearrange(user, tile, gathered || checks, &mut placement);
                self.take_free(user, positions, COMPUTED_POSITIONS, &mut placement);
                placement.gathered = true;
            }
            Op::CheckedIndex(..) => {
                return self.join(user, shape, &operands, Demand::default(), Placement { checks: true, ..placement });
            }
            Op::Repeat(tile) | Op::SwapColumns(tile, _) => self.rearrange(user, tile, false, &mut placement),
            _ => return self.join(user, shape, &operands, Demand::default(), placement),
        }
        placement
    }

    fn place_product(&mut self, id: NodeId, factors: Factors, mut placement: Placement) -> Placement {
        let (graph, user) = (self.graph, User::Node(id));
        let gathers = graph.gathered_operand(factors).is_some();
        for (side, (operand, scales)) in factors.operands.into_iter().zip(factors.scales).enumerate() {
            match &self.placements[operand.0] {
                _ if gathers && side == 0 => self.take_free(user, operand, GATHERED_OPERAND, &mut placement),
                _ if graph.is_sparse(operand) && graph.graph.untransposed(operand).1 == (side == 0) => {
                    self.cut(user, operand, SPARSE_ACROSS, &mut placement);
                }
                Placement { home: Some(_), .. } => self.cut(user, operand, CHAINED_PRODUCT, &mut placement),
                Placement { gathered: true, .. } => self.cut(user, operand, GATHERED_OPERAND, &mut placement),
                _ if graph.is_sparse(operand) && factors.range.is_none() => {}
                _ => self.take_loaded(user, operand, COMPUTED_OPERAND, &mut placement),
            }
            match scales {
                Some(scales) if graph.changes_along_depth(scales, side) => {
                    self.take_loaded(user, scales, COMPUTED_SCALES, &mut placement)
                }
                // These become arithmetic in the epilogue.
                Some(scales) if self.placements[scales.0].gathered && factors.groups.is_some() && side == 1 => {
                    self.cut(user, scales, COMPUTED_SCALES, &mut placement)
                }
                Some(scales) => self.take_free(user, scales, COMPUTED_SCALES, &mut placement),
                None => {}
            }
        }
        factors
            .range
            .into_iter()
            .flatten()
            .for_each(|bound| self.take_loaded(user, bound, COMPUTED_ENDS, &mut placement));
        if let Some(index) = factors.groups {
            self.take_free(user, index, COMPUTED_ENDS, &mut placement);
        }
        placement.ties.row_groups = Some(factors.groups);
        let demand = Demand { upright: gathers || factors.groups.is_some(), ..Demand::ALONG_ROWS };
        self.join(user, graph.shape(id), &[], demand, placement)
    }

    /// Founds an upright group, for a user whose operands are all free or cut.
    fn found(&mut self, frame: &Shape, kind: Kind, placement: &Placement) -> Placement {
        let home = self.groups.found(frame.clone(), kind);
        self.groups.keep_upright(home);
        self.groups.tie(home, &placement.ties);
        Placement { home: Some(home), ..Placement::default() }
    }

    /// Takes an operand that must be in memory, through a temporary unless it is a dense parameter.
    fn take_loaded(&mut self, user: User, operand: NodeId, reason: &'static str, placement: &mut Placement) {
        if !self.graph.is_dense_load(operand) {
            self.cut(user, operand, reason, placement);
        }
    }

    /// A placement with nothing but the pins on `user`. A statement that has products pins only those.
    fn pinned(&self, user: User) -> Placement {
        let is_product = |position| matches!(self.graph.op(NodeId(position)), Op::Product(..));
        let mut placement = Placement::default();
        for (position, pin) in self.graph.graph.pins.iter().enumerate() {
            let pinned = match user {
                User::Node(id) if is_product(id.0) => pin.nodes.contains(&id.0),
                User::Node(id) => {
                    pin.nodes.contains(&id.0) && pin.stores.is_empty() && !pin.nodes.clone().any(is_product)
                }
                User::Store(store) => pin.stores.contains(&store) && !pin.nodes.clone().any(is_product),
            };
            placement.ties.pins.extend(pinned.then_some(position));
        }
        placement
    }

    fn rearrange(&mut self, user: User, tile: NodeId, must_cut: bool, placement: &mut Placement) {
        if must_cut || self.placements[tile.0].rearrangements >= MAX_REARRANGEMENTS {
            self.cut(user, tile, REARRANGED_AGAIN, placement);
        } else {
            self.take_free(user, tile, REARRANGED, placement);
        }
        placement.rearrangements += 1;
    }

    /// Takes an operand that must be free, through a temporary if it is not.
    fn take_free(&mut self, user: User, operand: NodeId, reason: &'static str, placement: &mut Placement) {
        let free = &self.placements[operand.0];
        if free.home.is_some() {
            return self.cut(user, operand, reason, placement);
        }
        placement.ties.extend(&free.ties);
        placement.rearrangements = placement.rearrangements.max(free.rearrangements);
        placement.gathered |= free.gathered;
        placement.checks |= free.checks;
    }

    /// Makes `user` read `operand` from a temporary.
    fn cut(&mut self, user: User, operand: NodeId, reason: &'static str, placement: &mut Placement) {
        let (node, _) = self.graph.graph.untransposed(operand);
        let producer = *self.producers.entry(node).or_insert_with(|| {
            let Placement { home, ties, .. } = &self.placements[node.0];
            let home = home.unwrap_or_else(|| self.groups.found(self.graph.shape(node).clone(), Kind::Plain));
            self.groups.tie(home, ties);
            self.roots.push((User::Node(node), home));
            self.result.temporaries.insert(node, reason);
            home.group
        });
        self.result.cuts.insert((user, operand));
        placement.ties.needs.insert(producer);
    }

    /// Whether a user of this shape that takes `operand` at `home` has to be upright, or why it cannot take it.
    fn fit(&self, shape: &[Axis], demand: Demand, operand: NodeId, home: Home) -> Result<bool, &'static str> {
        let frame = self.groups.frame(home);
        let ((batch, rows, columns), (frame_batch, frame_rows, frame_columns)) = (split(shape), split(&frame));
        let (_, own_rows, own_columns) = split(self.graph.shape(operand));
        let upright = demand.upright || (*own_columns == Axis::One && *columns != Axis::One);
        let flipped = self.groups.flipped(home) == Some(true);
        let is_refused = match self.groups.kind(home) {
            Kind::Plain => false,
            Kind::Folding(_) => demand.whole || demand.scatters,
            _ => demand.whole,
        };
        if self.graph.is_only_stored(self.graph.graph.untransposed(operand).0) {
            Err(OWN_LAUNCH)
        } else if batch != frame_batch || !rows.broadcasts_to(frame_rows) || !columns.broadcasts_to(frame_columns) {
            Err(BROADCAST)
        } else if is_refused || demand.whole && shape != frame {
            Err(REDUCED_AGAIN)
        } else if *own_rows == Axis::One && *rows != Axis::One && !flipped {
            Err(COLUMN_BROADCAST)
        } else if upright && flipped {
            Err(OTHER_WAY_ROUND)
        } else {
            Ok(upright)
        }
    }

    /// Puts `user` in one group with as many of its operands as can be, and cuts the others.
    fn join(
        &mut self,
        user: User,
        shape: &Shape,
        operands: &[NodeId],
        demand: Demand,
        mut placement: Placement,
    ) -> Placement {
        let mut operands = operands.to_vec();
        operands.sort_by_key(|&operand| Reverse(self.graph.count(self.graph.shape(operand))));
        let mut kept: Vec<(NodeId, Home, bool)> = Vec::new();
        for operand in operands {
            let Some(home) = self.placements[operand.0].home else {
                self.take_free(user, operand, OTHER_DOMAIN, &mut placement);
                continue;
            };
            // Scores that are normalised down their columns are computed transposed, so that a chain can take them.
            if matches!(user, User::Node(id) if self.is_summed_down[id.0])
                && self.groups.ties(home).row_groups.is_some()
                && self.groups.flipped(home).is_none()
                && self.fit(shape, demand, operand, home) == Err(COLUMN_BROADCAST)
            {
                self.groups.keep_upright(home.flip(true));
            }
            let is_flipped = |home| self.groups.flipped(home) == Some(true);
            let agrees = |upright: bool| {
                kept.iter().all(|&(_, other, other_upright)| {
                    self.groups.align(home, other)
                        && !(upright && is_flipped(other) || other_upright && is_flipped(home))
                })
            };
            match self.fit(shape, demand, operand, home) {
                Ok(upright) if agrees(upright) => kept.push((operand, home, upright)),
                Ok(_) => self.cut(user, operand, OTHER_DOMAIN, &mut placement),
                Err(reason) => self.cut(user, operand, reason, &mut placement),
            }
        }
        while let Some(position) = self.first_needed_earlier(&kept, &placement) {
            self.cut(user, kept.remove(position).0, NEEDED_LATER, &mut placement);
        }

        let first = kept.first().map(|&(_, home, _)| home);
        let Some(home) = first.or_else(|| demand.anchors.then(|| self.groups.found(shape.clone(), Kind::Plain))) else {
            return placement;
        };
        kept.iter().for_each(|&(_, other, _)| self.groups.merge(home, other));
        if demand.upright || kept.iter().any(|&(_, _, upright)| upright) {
            self.groups.keep_upright(home);
        }
        self.groups.tie(home, &placement.ties);
        Placement { home: Some(home), ..Placement::default() }
    }

    /// A kept operand whose group has to finish before the user, or another kept operand, can start.
    fn first_needed_earlier(&self, kept: &[(NodeId, Home, bool)], placement: &Placement) -> Option<usize> {
        let groups: Vec<usize> = kept.iter().map(|&(_, home, _)| self.groups.find(home).group).collect();
        let merging = groups.iter().any(|&group| group != groups[0]);
        let of_groups = kept.iter().filter(|_| merging).flat_map(|&(_, home, _)| &self.groups.ties(home).needs);
        let needs = placement.ties.needs.iter().filter(|_| !kept.is_empty()).chain(of_groups);
        let earlier = self.groups.closure(needs.copied());
        groups.iter().position(|group| earlier.contains(group))
    }

    fn finish(mut self) -> Partition {
        // Groups of one wave do not need each other, so those of one shape share a launch, unless pins part them.
        let mut homes: Vec<Home> = Vec::new();
        for wave in self.groups.waves() {
            let start = homes.len();
            for home in wave {
                let groups = &self.groups;
                let suits = |&(a, b): &(Home, Home)| groups.align(a, b) && groups.ties(a).pins == groups.ties(b).pins;
                match homes[start..].iter().flat_map(|&other| [(other, home), (other, home.flip(true))]).find(suits) {
                    Some((other, home)) => self.groups.merge(other, home),
                    None => homes.push(home),
                }
            }
        }
        // Where nothing has settled a group's way round, its first member does.
        let members = self.placements.iter().filter_map(|placement| placement.home);
        for home in members.chain(self.roots.iter().map(|&(_, home)| home)) {
            if self.groups.flipped(home).is_none() {
                self.groups.keep_upright(home);
            }
        }

        let is_flipped = |home| self.groups.flipped(home) == Some(true);
        let mut roots: HashMap<usize, Vec<(User, bool)>> = HashMap::new();
        for &(user, home) in &self.roots {
            roots.entry(self.groups.find(home).group).or_default().push((user, is_flipped(home)));
        }
        let part = |home: Home| Part {
            frame: self.groups.frame(home.flip(is_flipped(home))),
            folded: if let Kind::Folding(axis) = self.groups.kind(home) { Some(axis.clone()) } else { None },
            roots: roots.remove(&self.groups.find(home).group).unwrap_or_default(),
            pins: self.groups.ties(home).pins.iter().copied().collect(),
            row_groups: self.groups.ties(home).row_groups.flatten(),
        };
        let programs = homes.into_iter().map(part).collect();
        let flipped = self.placements.iter().map(|placement| placement.home.map(is_flipped)).collect();
        Partition { programs, flipped, ..self.result }
    }
}
