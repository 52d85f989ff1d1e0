//! Valid schedules for the loops that chain two products.

use super::{Pipeline, Violation, require};
use crate::target::Target;

/// The keys that a block may have on Hopper, and on the other GPUs.
pub const HOPPER_KEYS: [u32; 2] = [128, 64];
pub const MULTISTAGE_KEYS: [u32; 3] = [128, 64, 32];
/// The rows that a work item may have. Only Hopper's may have the second.
pub const ROWS: [u32; 2] = [128, 192];
/// One block of keys is loaded while another is multiplied. Only Hopper's loop may have more.
pub const LEAST_STAGES: u32 = 2;
pub const MAX_STAGES: u32 = 6;

/// What of a [`Pipeline`] a chain takes.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Pin {
    pub rows: Option<u32>,
    pub keys: Option<u32>,
    pub stages: Option<u32>,
    pub splits: Option<u32>,
}

/// Checks that a pipeline fixes only what a chain has, and to values that a chain of short heads could take.
pub const fn check_pipeline(pipeline: &Pipeline, target: Target) -> Result<(), Violation> {
    require!(!pipeline.transpose, Keys, "a transpose has no keys");
    require!(pipeline.iterator.is_none(), Iterator, "a chain takes no iterator");
    require!(pipeline.mma.is_none(), Mma, "a chain takes its instruction from its types, and no selector");
    require!(pipeline.tile.is_none(), Tile, "a chain's tile is its `rows` by its `keys`, so it takes no `tile`");
    require!(pipeline.cluster.is_none(), Cluster, "a chain works within one block");
    require!(pipeline.consumers.is_none(), Consumers, "a chain's consumers always take 64 rows each");
    require!(pipeline.swapped.is_none(), Swapped, "a chain's operands cannot be swapped");
    require!(pipeline.band.is_none(), Band, "a chain takes no band");
    let is_hopper = matches!(target, Target::Sm90);
    if let Some(rows) = pipeline.rows {
        let is_listed = rows == ROWS[0] || is_hopper && rows == ROWS[1];
        require!(is_listed, Rows, "an item cannot have {} rows; it can have {}, or on Sm90 {}", rows, ROWS[0], ROWS[1]);
    }
    if let Some(keys) = pipeline.keys {
        let [large, middle, small] = MULTISTAGE_KEYS;
        require!(
            keys == large || keys == middle || !is_hopper && keys == small,
            Keys,
            "a block cannot have {} keys here; it can have {} or {}, and on other targets than Sm90 {}",
            keys,
            middle,
            large,
            small
        );
    }
    let most_stages = if is_hopper { MAX_STAGES } else { LEAST_STAGES };
    if let Some(stages) = pipeline.stages {
        require!(stages >= LEAST_STAGES, Stages, "a chain needs at least {} stages", LEAST_STAGES);
        require!(
            stages <= most_stages,
            Stages,
            "a chain cannot have {} stages here; the most is {}",
            stages,
            most_stages
        );
    }
    Ok(())
}
