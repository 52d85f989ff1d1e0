//! The choices that a `#[pipeline]` attribute takes away from the planner.

use super::{Key, Violation, chained, hopper, memory, multistage, require, transpose};
use crate::iterator::ThreadMap;
use crate::target::{Family, Selection, Target};

/// A partial schedule. The planner makes every choice that is left open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Pipeline {
    /// The target that it applies to, or `None` for all.
    pub target: Option<Target>,
    /// The matrix instruction.
    pub mma: Option<Selection>,
    /// The rows, columns and depth of a block's tile. The depth is 0 where there is no product.
    pub tile: Option<[u32; 3]>,
    /// The rows in a work item of two chained products, such as attention's. With this, they must run as one launch.
    pub rows: Option<u32>,
    /// The keys in a block of two chained products. With this, too, they must run as one launch.
    pub keys: Option<u32>,
    /// The operand tiles that are in flight at once.
    pub stages: Option<u32>,
    /// The blocks of a cluster, along rows and along columns.
    pub cluster: Option<[u32; 2]>,
    /// How Hopper's consumer warpgroups share the work.
    pub consumers: Option<Consumers>,
    /// Whether Hopper's wgmma takes the right operand as its first, so that a tile's rows come in steps of 16.
    pub swapped: Option<bool>,
    /// The most parts that K is split into. It stays whole for a sum of products, or if the epilogue needs more
    /// than 128 columns of a row at once, or 256 on AMD.
    pub splits: Option<u32>,
    /// The order of Hopper's tiles: bands this many clusters wide, across the rows (0) or the columns (1).
    pub band: Option<(usize, u32)>,
    /// The thread map of a kernel with no product.
    pub iterator: Option<ThreadMap>,
    /// Whether this pins a [`BatchedTransposePipeline`](super::transpose::BatchedTransposePipeline), whose tile is
    /// the input's height and width.
    pub transpose: bool,
    /// Whether a transpose accepts a ragged height, and a ragged width. It accepts both unless told.
    pub pad: Option<[bool; 2]>,
    /// The threads of a transpose's block.
    pub threads: Option<u32>,
    /// The most elements that a transpose's thread moves at once.
    pub vector: Option<u32>,
}

/// How the consumer warpgroups of a Hopper block share the work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Consumers {
    /// Each takes half the rows of one tile, which allows the largest tiles.
    Cooperative,
    /// Each takes its own tile, so that one's epilogue hides behind the other's product.
    PingPong,
}

impl Pipeline {
    /// The most parts that K is split into.
    pub(crate) const MAX_SPLITS: u32 = 256;

    /// A pipeline for `target` that fixes nothing yet.
    pub const fn on(target: Target) -> Self {
        Self { target: Some(target), ..Self::everywhere() }
    }

    /// A pipeline for every target that fixes nothing yet.
    pub const fn everywhere() -> Self {
        Self {
            target: None,
            mma: None,
            tile: None,
            rows: None,
            keys: None,
            stages: None,
            cluster: None,
            consumers: None,
            swapped: None,
            splits: None,
            band: None,
            iterator: None,
            transpose: false,
            pad: None,
            threads: None,
            vector: None,
        }
    }

    /// Fixes the matrix instruction, to a [`Selector`](crate::target::Selector)'s `SELECTION`.
    pub const fn mma(self, selection: Selection) -> Self {
        Self { mma: Some(selection), ..self }
    }

    /// Fixes the tile.
    pub const fn tile(self, tile: [u32; 3]) -> Self {
        Self { tile: Some(tile), ..self }
    }

    /// Fixes that two products are chained, in work items of so many rows.
    pub const fn rows(self, rows: u32) -> Self {
        Self { rows: Some(rows), ..self }
    }

    /// Fixes that two products are chained, in blocks of so many keys.
    pub const fn keys(self, keys: u32) -> Self {
        Self { keys: Some(keys), ..self }
    }

    /// Fixes the number of stages.
    pub const fn stages(self, stages: u32) -> Self {
        Self { stages: Some(stages), ..self }
    }

    /// Fixes the cluster's shape.
    pub const fn cluster(self, cluster: [u32; 2]) -> Self {
        Self { cluster: Some(cluster), ..self }
    }

    /// Fixes how consumers share the work.
    pub const fn consumers(self, consumers: Consumers) -> Self {
        Self { consumers: Some(consumers), ..self }
    }

    /// Fixes whether the operands are swapped.
    pub const fn swapped(self, swapped: bool) -> Self {
        Self { swapped: Some(swapped), ..self }
    }

    /// Fixes the most parts that K is split into.
    pub const fn splits(self, splits: u32) -> Self {
        Self { splits: Some(splits), ..self }
    }

    /// Fixes that tiles are taken in bands of this many rows of clusters, each finished before the next.
    pub const fn band_rows(self, clusters: u32) -> Self {
        Self { band: Some((0, clusters)), ..self }
    }

    /// Fixes that tiles are taken in bands of this many columns of clusters.
    pub const fn band_columns(self, clusters: u32) -> Self {
        Self { band: Some((1, clusters)), ..self }
    }

    /// Fixes the thread map.
    pub const fn iterator(self, map: ThreadMap) -> Self {
        Self { iterator: Some(map), ..self }
    }

    /// Fixes that the kernel is a batched transpose.
    pub const fn transpose(self) -> Self {
        Self { transpose: true, ..self }
    }

    /// Fixes whether a transpose accepts a ragged height, and a ragged width.
    pub const fn pad(self, pad: [bool; 2]) -> Self {
        Self { pad: Some(pad), ..self }
    }

    /// Fixes the threads of a transpose's block.
    pub const fn threads(self, threads: u32) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Fixes the widest vector of a transpose.
    pub const fn vector(self, vector: u32) -> Self {
        Self { vector: Some(vector), ..self }
    }

    /// Checks what can be checked without the kernel's types and epilogue; the planner checks the rest.
    pub const fn check(&self) -> Result<(), Violation> {
        self.check_knowing(false)
    }

    /// The same, where the kernel may be known to have no sparse operand, which would take less shared memory.
    const fn check_knowing(&self, is_dense: bool) -> Result<(), Violation> {
        require!(self.transpose || self.pad.is_none(), Pad, "only `BatchedTransposePipeline` takes `pad`");
        require!(self.transpose || self.threads.is_none(), Threads, "only `BatchedTransposePipeline` takes `threads`");
        require!(self.transpose || self.vector.is_none(), Vector, "only `BatchedTransposePipeline` takes `vector`");
        require!(
            matches!(self.band, None | Some((0 | 1, 1..))),
            Band,
            "a band is at least one cluster wide, across axis 0 or 1"
        );
        let has_product = !self.transpose && self.iterator.is_none();
        require!(self.mma.is_none() || has_product, Mma, "a transpose or an iterator has no matrix instruction");
        require!(
            self.mma.is_none() || self.target.is_some(),
            Mma,
            "a selector needs a target, such as `Gfx942`, before it"
        );
        if let (Some(splits), true) = (self.splits, has_product) {
            let most = Self::MAX_SPLITS;
            require!(
                splits > 0 && splits <= most,
                Splits,
                "K cannot be split {} ways; it can be 1 to {}",
                splits,
                most
            );
        }
        match self.target {
            Some(Target::Cpu) => Err(Violation::new(Key::Target, "the CPU has no schedule to pin", &[])),
            Some(target) if self.is_for_chain() => chained::check_pipeline(self, target),
            None if self.is_for_chain() => {
                Err(Violation::new(Key::Target, "`rows` and `keys` need a target before them", &[]))
            }
            _ if !has_product => self.check_without_product(),
            Some(Target::Sm90) => hopper::check_pipeline(self, is_dense),
            target => {
                require!(self.cluster.is_none(), Cluster, "only Sm90 has clusters");
                require!(self.consumers.is_none(), Consumers, "only Sm90 has consumer warpgroups");
                require!(self.swapped.is_none(), Swapped, "only Sm90 takes `swapped`");
                require!(self.band.is_none(), Band, "only Sm90 takes a band");
                if let Some(target) = target { multistage::check_pipeline(self, target) } else { Ok(()) }
            }
        }
    }

    pub(crate) const fn is_for_chain(&self) -> bool {
        self.rows.is_some() || self.keys.is_some()
    }

    /// Checks a pipeline that pins a transpose or an iterator.
    const fn check_without_product(&self) -> Result<(), Violation> {
        require!(self.stages.is_none(), Stages, "only a product has stages");
        require!(self.cluster.is_none(), Cluster, "a transpose or an iterator works within one block");
        require!(self.consumers.is_none(), Consumers, "only a product has consumer warpgroups");
        require!(self.swapped.is_none(), Swapped, "only a product has operands to swap");
        require!(self.splits.is_none(), Splits, "only a product has a K to split");
        require!(self.band.is_none(), Band, "only a product takes a band");
        let lanes = if let Some(target) = self.target { target } else { Target::Sm80 }.lanes();
        match &self.iterator {
            Some(map) => memory::check_iterator(self, map, lanes),
            None => transpose::check_pipeline(self, lanes),
        }
    }

    /// Panics if [`check`](Self::check) blames `key`. `#[pipeline]` calls this in a `const` for each key, so that the
    /// error lands on the key at fault. `is_dense` says that the kernel has no sparse parameter.
    #[doc(hidden)]
    #[track_caller]
    pub const fn assert_valid(&self, key: Key, is_dense: bool) {
        let checked = match (self.check_knowing(is_dense), self.mma) {
            (Ok(()), Some(Selection { family: Family::Smfmac, .. })) if is_dense => {
                Err(Violation::new(Key::Mma, Selection::NEEDS_SPARSE_OPERAND, &[]))
            }
            (checked, _) => checked,
        };
        if let Err(violation) = &checked
            && violation.key as u8 == key as u8
        {
            panic!("{}", violation.message());
        }
    }
}
