//! How the operands of a product reach shared memory, and which wgmma multiplies them.

use super::skew::Skew;
use super::tensor_map::{MAX_EXTENT, MappedTensor};
use crate::element::ElementType;
use crate::graph::ProductMode;
use crate::loops::segments::Segments;
use crate::program::{Access, Product, Program, Source, SparseRow, VECTOR_BYTES};
use crate::schedule::hopper::STAGE_DEPTH_BYTES;

/// wgmma's names for the types of a product's operands, if it multiplies them.
pub fn type_names(product: &Product) -> Option<[&'static str; 2]> {
    let name = |element| match element {
        ElementType::F16 => Some("f16"),
        ElementType::Bf16 => Some("bf16"),
        ElementType::F32 if product.mode == ProductMode::Tf32 => Some("tf32"),
        ElementType::F8E4M3 => Some("e4m3"),
        ElementType::F8E5M2 => Some("e5m2"),
        ElementType::I8 => Some("s8"),
        ElementType::U8 => Some("u8"),
        _ => None,
    };
    let (left, right) = (product.left.element, product.right.element);
    let mixable = left.bytes() == 1 && right.bytes() == 1 && left.is_float() == right.is_float();
    Some([name(left)?, name(right)?]).filter(|_| left == right || mixable)
}

/// An operand of a program that must be copied to a dense, aligned, K-major temporary before TMA can read it.
pub fn unaddressable_operand(program: &Program) -> Option<&Access> {
    Operands::new(program, &Segments::of(program).ok()?, false).err()
}

/// The operands of a main loop, as TMA sees them.
#[derive(Clone, Copy, Debug)]
pub struct Operands {
    /// The left side, then the right.
    pub sides: [Side; 2],
    pub element_bytes: u32,
    pub sum: ElementType,
    /// The type in which wgmma sums.
    pub partial: ElementType,
    /// Whether each stage's sums are added in registers.
    pub promotes: bool,
    /// Whether the left operand's rows are picked by an index.
    pub gathers: bool,
    pub skew: Option<Skew>,
    /// The side whose operands are computed in registers.
    pub computed: Option<usize>,
    /// The spans of the widest swizzle that a stage has along K.
    pub panels: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Side {
    /// The rows or the columns.
    pub lines: Source,
    /// Whether K is the contiguous dimension.
    pub k_major: bool,
    pub sparse: bool,
    /// Whether the last box is cut short, to end with the lines.
    pub trimmed: bool,
    pub type_name: &'static str,
    /// The tensors that are multiplied at once.
    pub parts: u32,
}

impl Operands {
    /// The operands, or an [unaddressable one](unaddressable_operand).
    pub fn new<'a>(program: &'a Program, segments: &Segments<'a>, promotes: bool) -> Result<Self, &'a Access> {
        let accumulator = &program.accumulators[0];
        let product = &accumulator.products[0];
        let names = type_names(product).expect("only such products are planned for wgmma");
        let [left, right] = [0, 1].map(|side| Side::new(program, segments, side, names[side]));
        let (left, right) = (left?, right?);
        // Only one dense, K-major operand can be gathered, and no `f32` one, since it is TMA that rounds those.
        if let Some((operand, rows)) =
            program.products().find_map(|product| Some((&product.left, product.gathered.as_ref()?)))
        {
            let bytes = operand.stride(Source::Row) * operand.element.bytes();
            let fits = u32::try_from(bytes).is_ok() && bytes.is_multiple_of(VECTOR_BYTES) && rows.extent <= MAX_EXTENT;
            let is_alone = segments.len() == 1 && left.parts == 1;
            if !(fits && is_alone && left.k_major && !left.sparse && operand.element != ElementType::F32) {
                return Err(operand);
            }
        }
        Ok(Self {
            sides: [left, right],
            element_bytes: product.left.element.bytes() as u32,
            sum: accumulator.element,
            partial: if product.left.element.is_float() { ElementType::F32 } else { ElementType::I32 },
            promotes,
            gathers: product.gathered.is_some(),
            skew: None,
            computed: program.computed_side(),
            panels: 1,
        })
    }

    /// These operands with each depth of stage. Packed weights need deep stages to fill TMA's lines, where B leaves room.
    pub fn depths(self) -> impl Iterator<Item = Self> {
        let panels: &[u32] = match self.computed {
            Some(_) if self.promotes => &[],
            Some(_) => &[1, 2, 4],
            None => &[1],
        };
        panels.iter().map(move |&panels| Self { panels, ..self })
    }

    /// These operands for skewed tiles, if a program's outputs need those. Only K-major boxes can start at any line.
    pub fn skewed(self, program: &Program) -> Option<Self> {
        let skew = Skew::of(program).filter(|_| self.sides.iter().all(|side| side.k_major))?;
        let by_class =
            |product: &Product| MappedTensor::by_class(&product.left, product.depth, program.domain.rows, skew.classes);
        program.products().all(|product| by_class(product).is_some()).then_some(Self { skew: Some(skew), ..self })
    }

    /// The classes of rows that have tiles of their own.
    pub fn classes(&self) -> usize {
        self.skew.map_or(1, |skew| skew.classes)
    }

    /// The rows and columns that the tiles of one class cover, in a domain with these.
    pub fn class_extents(&self, extents: [usize; 2]) -> [usize; 2] {
        self.skew.map_or(extents, |skew| skew.extents(extents))
    }

    /// The number of parts of each side.
    pub fn parts(&self) -> [u32; 2] {
        self.sides.map(|side| side.parts)
    }

    /// The elements of K in one panel, and so in one TMA box.
    pub fn panel_depth(&self) -> u32 {
        STAGE_DEPTH_BYTES / self.element_bytes
    }

    /// The elements of K in one stage.
    pub fn stage_depth(&self) -> u32 {
        self.panels * self.panel_depth()
    }

    /// The stages that the consumers take at a time.
    pub fn stages_together(&self) -> usize {
        if self.sides.iter().any(|side| side.sparse) { 2 } else { 1 }
    }

    /// The stages that a segment of this K takes.
    pub fn stages(&self, depth: usize) -> usize {
        depth.div_ceil(self.stage_depth() as usize).next_multiple_of(self.stages_together())
    }
}

impl Side {
    fn new<'a>(
        program: &Program,
        segments: &Segments<'a>,
        side: usize,
        type_name: &'static str,
    ) -> Result<Self, &'a Access> {
        let on_side = |side: usize| segments.iter().flat_map(move |segment| segment.operands[side].iter().copied());
        // A sparse wgmma needs every A sparse and every B dense.
        let sparse = on_side(side).all(Access::is_sparse) && !on_side(1 - side).any(Access::is_sparse);
        if let Some(access) =
            on_side(side).find(|access| access.is_sparse() && !(sparse && access.element.bytes() <= 2))
        {
            return Err(access);
        }
        let (lines, parts) = ([Source::Row, Source::Column][side], segments.parts()[side]);
        if program.computed_side() == Some(side) {
            return Ok(Self { lines, k_major: true, sparse: false, trimmed: false, type_name, parts });
        }
        let with_major = |k_major: bool| {
            // Groups start their tiles at any row, and a sparse operand must have valid metadata in every line.
            let trimmed = k_major && !sparse && (side == 1 || program.groups.is_none());
            let described = Self { lines, k_major, sparse, trimmed, type_name, parts };
            let mut all = segments
                .iter()
                .flat_map(|segment| segment.operands[side].iter().map(|&access| (access, segment.depth)));
            let unmapped = all.find(|&(access, depth)| described.values(program, access, depth).is_none());
            unmapped.map_or(Ok(described), |(access, _)| Err(access))
        };
        // A group starts at any row, and a box only at a multiple of 16 bytes.
        let starts_anywhere = side == 0 && program.groups.is_some();
        with_major(true).or_else(|not_k_major| with_major(false).ok().filter(|_| !starts_anywhere).ok_or(not_k_major))
    }

    /// The positions of M or N in one TMA box, for a part of `extent` positions that `sharers` blocks load together.
    pub fn box_extent(&self, extent: u32, sharers: u32) -> u32 {
        // A box must be whole swizzle patterns, which are eight rows of at most 128 bytes.
        if !self.k_major {
            1 << extent.trailing_zeros().min(6)
        } else if extent.is_multiple_of(8 * sharers) {
            extent / sharers
        } else {
            extent
        }
    }

    /// The values of an operand on this side, if TMA can address them.
    pub fn values(&self, program: &Program, access: &Access, depth: usize) -> Option<MappedTensor> {
        let stored = if access.is_sparse() { 2 * SparseRow::new(access.element, depth).groups } else { depth };
        // wgmma transposes only dense, 16-bit operands.
        let is_readable = self.k_major || access.element.bytes() == 2 && !access.is_sparse();
        self.mapped(program, access, stored).filter(|_| is_readable)
    }

    /// The rows of a sparse operand as bytes, among which is its metadata.
    pub fn metadata(&self, program: &Program, access: &Access, depth: usize) -> Option<MappedTensor> {
        let mut bytes = Access { element: ElementType::U8, ..access.clone() };
        let outer = bytes.terms.iter_mut().filter(|term| term.coordinate.source != Source::Depth);
        outer.for_each(|term| term.stride *= access.element.bytes());
        self.mapped(program, &bytes, SparseRow::new(access.element, depth).bytes)
    }

    fn mapped(&self, program: &Program, access: &Access, depth: usize) -> Option<MappedTensor> {
        let domain = &program.domain;
        let (depth, lines) = (
            (Source::Depth, depth),
            (self.lines, if self.lines == Source::Row { domain.rows } else { domain.columns }),
        );
        let (inner, outer) = if self.k_major { (depth, lines) } else { (lines, depth) };
        MappedTensor::of_operand(program, access, inner, outer)
    }
}
