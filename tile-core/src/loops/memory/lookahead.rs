//! Prefetches a kernel's large inputs in the order of their addresses; see `device/lookahead.cuh`.
//!
//! Memory then sees one steady run of reads, whatever the shape of the tiles and however few blocks are loading.

use super::traffic::{SOURCES, Stream, spanned_elements};
use crate::epilogue::{Coverage, Phases};
use crate::program::{Access, Source};
use crate::target::Card;

/// The bytes of inputs, for each SM, that are asked for beyond the blocks that have started. Much more, and
/// L2 drops some before they are read.
const AHEAD_BYTES: usize = 8 << 10;
/// Those that are asked for while the launch before ends.
const EARLY_BYTES: usize = 48 << 10;
/// Inputs with fewer are likely to be in L2 already.
const LEAST_BYTES: usize = 64 << 10;
/// Those that a row of tiles may span, and still be read soon after they arrive.
const MOST_BAND_BYTES: usize = 48 << 10;
/// The most that one block asks for.
const MOST_SHARE_BYTES: usize = 128 << 10;

/// The inputs that a kernel can prefetch. It has the code whether or not a call does, so that no size needs a kernel of
/// its own.
pub(super) fn inputs<'a>(phases: &Phases<'a>, card: &Card) -> Vec<&'a Access> {
    let (program, spans) = (phases.program, phases.program.spans());
    let has_output = program.stores.iter().any(|store| program.domain.is_filled_by(store.access.span(&spans)));
    if phases.coverage == Coverage::Tile && has_output { matrices(phases, card) } else { Vec::new() }
}

/// The inputs that have an element for each point, in lines, if the card can prefetch.
pub(super) fn matrices<'a>(phases: &Phases<'a>, card: &Card) -> Vec<&'a Access> {
    let (program, spans) = (phases.program, phases.program.spans());
    let is_matrix =
        |input: &&Access| program.domain.is_filled_by(input.span(&spans)) && Stream::of(input, false).in_lines;
    program.loads().filter(is_matrix).filter(|_| card.features.tma).collect()
}

/// [`Work::prefetch`](crate::emit::Work::prefetch), for blocks that take the tiles along `axis` in turn.
pub(super) fn distances(phases: &Phases, inputs: &[&Access], axis: usize, card: &Card) -> Option<[usize; 2]> {
    let bytes = |input: &&Access| spanned_elements(input, &phases.program.domain) * input.element.bytes();
    let is_read_in_order =
        |input: &&Access| band_bytes(phases, input, axis).is_some_and(|band| band <= MOST_BAND_BYTES * card.sms());
    let point_bytes: usize = inputs.iter().map(|input| input.element.bytes()).sum();
    let pays = inputs.iter().map(bytes).fold(0, usize::saturating_add) >= LEAST_BYTES * card.sms()
        && point_bytes * (phases.layout.threads() * phases.layout.registers()) as usize <= MOST_SHARE_BYTES
        && inputs.iter().all(is_read_in_order);
    let distances = match inputs {
        // These blocks spend longest with no load in flight.
        _ if phases.sweep_count() > 1 => [2 * AHEAD_BYTES, EARLY_BYTES],
        [input] if Stream::of(input, false).is_misaligned() => [2 * AHEAD_BYTES, EARLY_BYTES],
        [_] => [AHEAD_BYTES, EARLY_BYTES],
        // Several inputs already ask for more than memory needs, so only the start gains.
        _ => [0, 2 * AHEAD_BYTES + EARLY_BYTES],
    };
    pays.then(|| distances.map(|bytes| bytes * card.sms()))
}

/// The bytes of an input that the blocks, in their order, read all of before they read any of the next such part. There
/// is none if its dimensions are in another order than the domain's, or have gaps between them that would be fetched.
fn band_bytes(phases: &Phases, input: &Access, axis: usize) -> Option<usize> {
    let (domain, along) = (&phases.program.domain, Stream::of(input, false).axis);
    let extents = [domain.rows, domain.columns];
    let tile = [&phases.layout.rows, &phases.layout.columns].map(|digits| digits.extent() as usize);
    let (lines, stride) = (extents[1 - along], input.stride(SOURCES[1 - along]));

    let batch =
        domain.batch.iter().enumerate().map(|(position, &extent)| (extent, input.stride(Source::Batch(position))));
    let mut outwards = [(lines, stride)].into_iter().chain(batch.rev()).filter(|&(extent, _)| extent > 1);
    outwards.try_fold(extents[along], |run, (extent, stride)| {
        (run..=run + run / 16).contains(&stride).then(|| extent * stride)
    })?;

    let elements = match along == axis || extents[along] <= tile[along] {
        true if lines == 1 => tile[along],
        true => lines.min(tile[1 - along]) * stride,
        false => lines * stride,
    };
    elements.checked_mul(input.element.bytes())
}
