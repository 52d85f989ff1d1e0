//! Block scales, which multiply each stage's sums on their way into the total.

use crate::program::{Access, Grain, Program, Source};

/// Whether all of each aligned run of `length` positions along `source` share a scale.
pub fn is_constant_over(scales: &Access, source: Source, length: u32) -> bool {
    let tile = Grain::Run(length as usize);
    scales.grain(source).join(tile) == tile
}

/// The deepest stage, as a power of two up to `most`, within which no scale changes.
pub fn constant_depth(program: &Program, most: u32) -> u32 {
    let scales = program.products().flat_map(|product| product.scales.iter().flatten());
    let shared = scales.map(|scales| scales.grain(Source::Depth)).fold(Grain::Run(most as usize), Grain::join);
    let Grain::Run(depth) = shared else { unreachable!("runs join to a run") };
    depth as u32
}
