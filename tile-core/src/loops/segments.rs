//! How the products of a program share one main loop.

use crate::program::{Access, Product, Program};

/// The products of a program as one main loop, which runs through the segments of K in turn.
///
/// Either there is one segment, in which every left part meets every right part and only one side has several, or
/// there is one accumulator. So accumulator `n` belongs to part `n` of the side that has several.
#[derive(Debug)]
pub struct Segments<'a> {
    segments: Vec<Segment<'a>>,
}

#[derive(Debug)]
pub struct Segment<'a> {
    /// The parts of the left operand, then those of the right.
    pub operands: [Vec<&'a Access>; 2],
    pub depth: usize,
}

impl<'a> Segments<'a> {
    /// More parts than this would leave each too narrow a tile.
    const MAX_PARTS: usize = 4;

    /// The segments of a program's products, or the position of an accumulator that cannot join the others.
    pub fn of(program: &'a Program) -> Result<Self, usize> {
        let segment = |product: &'a Product| Segment {
            operands: [vec![&product.left], vec![&product.right]],
            depth: product.depth,
        };
        let mut segments: Vec<Segment> = program.accumulators[0].products.iter().map(segment).collect();
        let first = &program.accumulators[0].products[0];
        if segments.len() > 1 && program.computed_side().is_some() {
            return Err(0);
        }
        for (position, accumulator) in program.accumulators.iter().enumerate().skip(1) {
            let ([Segment { operands: [left, right], .. }], [product]) = (&mut segments[..], &accumulator.products[..])
            else {
                return Err(position);
            };
            let kind = |product: &'a Product| {
                let scaled = product.scales.each_ref().map(Option::is_some);
                let (computed, types) =
                    (product.formulas.each_ref().map(Option::is_some), [product.left.element, product.right.element]);
                (product.depth, product.mode, types, scaled, computed, &product.gathered, &product.range)
            };
            if position >= Self::MAX_PARTS
                || accumulator.element != program.accumulators[0].element
                || kind(product) != kind(first)
            {
                return Err(position);
            } else if *left == [&product.left] && product.scales[0] == first.scales[0] {
                right.push(&product.right);
            } else if *right == [&product.right] && product.scales[1] == first.scales[1] {
                left.push(&product.left);
            } else {
                return Err(position);
            }
        }
        Ok(Self { segments })
    }

    /// The segments of a program whose products are known to share a main loop.
    pub fn shared(program: &'a Program) -> Self {
        Self::of(program).expect("products that share no main loop are cut apart first")
    }

    /// The number of parts of the left operand and of the right.
    pub fn parts(&self) -> [u32; 2] {
        self.segments[0].operands.each_ref().map(|parts| parts.len() as u32)
    }
}

impl<'a> std::ops::Deref for Segments<'a> {
    type Target = [Segment<'a>];

    fn deref(&self) -> &Self::Target {
        &self.segments
    }
}
