//! Chooses among a program's variants.

use super::deal::{Deal, Variant};
use crate::plan::products::ALTERNATIVES;

/// A server calls one kernel with any number of rows, and each variant is a compile. So up to this many rows, the
/// choice is from a menu that depends only on the other extents.
const MENU_ROWS: usize = 4096;
const MENU_LENGTH: usize = 8;
/// The numbers of rows whose best variants are put on the menu, while it has room.
const ANCHORS: [usize; 15] = [4096, 2048, 1024, 512, 256, 128, 64, 16, 3072, 1536, 768, 384, 192, 96, 32];
/// How much slower than the best a variant may be predicted to be, and still be offered to a tuner.
const TUNER_MARGIN: f64 = 1.25;
/// How much slower at an anchor a variant that is already on the menu may be, and still stand for it.
const MENU_MARGIN: f64 = 1.005;

/// A variant, by its position, with its best deal and its time.
type Costed = (usize, Deal, f64);

/// The variant to run, then the best of all, for a tuner. It is empty if there is no variant.
pub fn choose<'a>(variants: &[Variant<'a>], rows: usize) -> Vec<(Variant<'a>, Deal)> {
    let all = || 0..variants.len();
    let best = ranked(variants, all(), rows, TUNER_MARGIN);
    let mut menu = Vec::new();
    for anchor in ANCHORS.into_iter().filter(|_| rows <= MENU_ROWS) {
        if menu.len() < MENU_LENGTH {
            let near_best = ranked(variants, menu.iter().copied().chain(all()), anchor, MENU_MARGIN);
            if !near_best.iter().any(|(position, ..)| menu.contains(position)) {
                menu.extend(near_best.first().map(|&(position, ..)| position));
            }
        }
    }
    let chosen = ranked(variants, menu.into_iter(), rows, 1.0).first().or(best.first()).copied();
    // The model errs alike on a tile's clusters, so a tuner gains more from other tiles.
    let same_tile =
        |a: &Costed, b: &Costed| variants[a.0].candidate.schedule.tile == variants[b.0].candidate.schedule.tile;
    let varied =
        (0..best.len()).filter(|&rank| best[..rank].iter().filter(|better| same_tile(better, &best[rank])).count() < 3);
    chosen
        .iter()
        .chain(varied.map(|rank| &best[rank]).take(ALTERNATIVES))
        .map(|&(position, deal, _)| (variants[position], deal))
        .collect()
}

/// Those of the variants at `positions` that take at most `margin` times the least time, the fastest first.
fn ranked(variants: &[Variant], positions: impl Iterator<Item = usize>, rows: usize, margin: f64) -> Vec<Costed> {
    let (mut costed, mut least) = (Vec::new(), f64::INFINITY);
    for position in positions {
        if let Some((deal, time)) = variants[position].best_deal(rows, least * margin) {
            least = least.min(time);
            costed.push((position, deal, time));
        }
    }
    costed.retain(|&(.., time)| time <= least * margin);
    costed.sort_by(|a, b| a.2.total_cmp(&b.2));
    costed
}
