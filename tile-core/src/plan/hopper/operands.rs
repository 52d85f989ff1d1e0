//! How the operands of a product reach shared memory, and which wgmma multiplies them.

use super::tensor_map::MappedTensor;
use crate::element::ElementType;
use crate::graph::ProductMode;
use crate::plan::products::Arrangement;
use crate::program::{Access, Product, Program, Source};
use crate::schedule::hopper::STAGE_DEPTH_BYTES;

/// The types in the name of the wgmma for a product, if there is one.
pub fn instruction_types(product: &Product) -> Option<&'static str> {
    Some(match (product.left.element, product.right.element, product.mode) {
        (ElementType::F16, ElementType::F16, _) => "f32.f16.f16",
        (ElementType::Bf16, ElementType::Bf16, _) => "f32.bf16.bf16",
        (ElementType::F32, ElementType::F32, ProductMode::Tf32) => "f32.tf32.tf32",
        (ElementType::I8, ElementType::I8, _) => "s32.s8.s8",
        _ => return None,
    })
}

/// The operands of a main loop, as TMA sees them.
#[derive(Debug)]
pub struct Operands {
    /// The left side, then the right.
    pub sides: [Side; 2],
    /// The stages that each segment of K takes.
    pub depth_tiles: Vec<usize>,
    pub element: ElementType,
    pub instruction_types: &'static str,
}

#[derive(Debug)]
pub struct Side {
    /// Whether K is the contiguous dimension.
    pub k_major: bool,
    /// The parts of each segment.
    pub tensors: Vec<Vec<MappedTensor>>,
}

impl Operands {
    /// The operands, or one that must first be copied to an aligned, K-major temporary.
    pub fn new<'a>(program: &Program, arrangement: &Arrangement<'a>) -> Result<Self, &'a Access> {
        let product = &program.accumulators[0].products[0];
        let element = product.left.element;
        let depth = STAGE_DEPTH_BYTES as usize / element.bytes();
        Ok(Self {
            sides: [Side::new(program, arrangement, 0)?, Side::new(program, arrangement, 1)?],
            depth_tiles: arrangement.segments.iter().map(|segment| segment.depth.div_ceil(depth)).collect(),
            element,
            instruction_types: instruction_types(product).expect("only such products are planned for wgmma"),
        })
    }

    /// The number of parts of each side.
    pub fn parts(&self) -> [u32; 2] {
        self.sides.each_ref().map(|side| side.tensors[0].len() as u32)
    }

    /// The elements of K in one stage.
    pub fn stage_depth(&self) -> u32 {
        STAGE_DEPTH_BYTES / self.element.bytes() as u32
    }

    /// The stages that one tile takes.
    pub fn stages_per_tile(&self) -> usize {
        self.depth_tiles.iter().sum()
    }
}

impl Side {
    fn new<'a>(program: &Program, arrangement: &Arrangement<'a>, side: usize) -> Result<Self, &'a Access> {
        let domain = &program.domain;
        let along = [(Source::Row, domain.rows), (Source::Column, domain.columns)][side];
        let with_major = |k_major: bool| {
            let segments = arrangement.segments.iter().map(|segment| {
                let depth = (Source::Depth, segment.depth);
                let (inner, outer) = if k_major { (depth, along) } else { (along, depth) };
                // wgmma transposes only 16-bit operands.
                let map = |&access: &&'a Access| {
                    let tensor = MappedTensor::new(access, inner, outer, &domain.batch);
                    tensor.filter(|_| k_major || access.element.bytes() == 2).ok_or(access)
                };
                segment.operands[side].iter().map(map).collect()
            });
            Ok(Self { k_major, tensors: segments.collect::<Result<_, _>>()? })
        };
        with_major(true).or_else(|not_k_major: &Access| with_major(false).map_err(|_: &Access| not_k_major))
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
}
