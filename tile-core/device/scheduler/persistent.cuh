// The persistent tile scheduler: which tiles a block takes, and which of K. Each warp works that out for itself.
#pragma once
#include "access.h"
#include "ptx/cluster.cuh"
#include "tiling.h"

namespace tile {

// The stages of K that a work item sums.
struct StageRange {
    u32 first, count;
};

// A block's place in its cluster. Blocks in one row share the left operand, and those in one column the right.
template <class Config>
struct ClusterPlace {
    static constexpr u32 DOWN = Config::CLUSTER_ROWS, ACROSS = Config::CLUSTER_COLUMNS, BLOCKS = DOWN * ACROSS;

    TILE_DEVICE static u32 row() { return DOWN > 1 ? cluster_rank() / ACROSS : 0; }
    TILE_DEVICE static u32 column() { return ACROSS > 1 ? cluster_rank() % ACROSS : 0; }
    TILE_DEVICE static u32 same_row() { return ((1 << ACROSS) - 1) << row() * ACROSS; }
    TILE_DEVICE static u32 same_column() { return ((1 << BLOCKS) - 1) / ((1 << ACROSS) - 1) << column(); }

    // Clusters take the work items in turn.
    TILE_DEVICE static u32 first_item() { return block_index() / BLOCKS; }
    TILE_DEVICE static u32 item_step() { return block_count() / BLOCKS; }
};

// The tiles of a work item that fall to this block: a run of `Config::run` along the rows.
template <class Config>
struct Work {
    using Place = ClusterPlace<Config>;
    Item<Config::BATCH_RANK> item;
    // With row groups, the one that the item is in, which is also its batch coordinate. The rows after the last
    // group's end count as one more.
    u32 groups_passed = 0, group_start = 0, group_end = 0, items_before = 0;
    // With skewed tiles, the batch coordinate is the class of the rows, and the columns start this much early.
    static constexpr u32 CLASSES = Config::CLASSES, PERIOD = Config::SKEW_PERIOD;
    u32 skew = 0;
    // With ranges of K, the start and the length of the item's.
    typename Either<Config::HAS_RANGES, bool, u32[2]>::Type range = {};

    // Moves on to an item, unless there are not that many.
    template <class Arguments>
    TILE_DEVICE bool find(const Arguments& args, u32 number) {
        if constexpr (Config::GROUPED) return find_in_groups(args, number);
        if (number >= args.tiling.items) return false;
        item = args.tiling.item(number);
        if constexpr (Config::HAS_RANGES) {
            const DepthRange own = Config::depth_range(args, *this);
            range[0] = own.start, range[1] = own.length;
        }
        if constexpr (CLASSES > 1) {
            item.batch[0] = item.row % CLASSES, item.row /= CLASSES;
            skew = item.batch[0] * args.skew_step % PERIOD;
        }
        return true;
    }

    // Items go down a band of a group's rows, then across. An end that falls or passes the last row is reported.
    template <class Arguments>
    TILE_DEVICE bool find_in_groups(const Arguments& args, u32 number) {
        constexpr u32 ITEM_ROWS = Place::DOWN * Config::Left::EXTENT, BAND = 16;
        const u32 across = args.tiling.band_length;
        const auto down = [&] { return (group_end - group_start + ITEM_ROWS - 1) / ITEM_ROWS; };
        while (number - items_before >= down() * across) {
            if (groups_passed > args.groups) return false;
            items_before += down() * across;
            group_start = group_end;
            const i64 wanted = groups_passed < args.groups ? Config::end_of_group(args, groups_passed) : args.rows;
            group_end = clamped_end(wanted, group_start, args.rows);
            if (group_end != wanted) Config::report_bad_end(args);
            ++groups_passed;
        }
        const u32 band = (number - items_before) / (BAND * across), place = number - items_before - band * BAND * across;
        const u32 width = smaller(BAND, down() - band * BAND);
        item.batch[0] = groups_passed - 1, item.row = band * BAND + place % width, item.column = place / width;
        return true;
    }

    TILE_DEVICE u32 batch(int dimension) const { return item.batch[dimension]; }
    // What an operand's boxes go by.
    TILE_DEVICE const u32* operand_batch() const {
        if constexpr (Config::HAS_RANGES) return range;
        else return item.batch;
    }
    TILE_DEVICE u32 group() const { return item.batch[0]; }
    TILE_DEVICE u32 row_part() const { return item.row * Place::DOWN + Place::row(); }
    TILE_DEVICE u32 column_part() const { return item.column * Place::ACROSS + Place::column(); }
    TILE_DEVICE i32 row() const { return group_start + row_part() * Config::Left::EXTENT; }
    TILE_DEVICE i32 column(u32 run, u32 tile) const { return (column_part() * run + tile) * Config::Right::EXTENT - skew; }
    TILE_DEVICE u32 row_class() const { return CLASSES > 1 ? item.batch[0] : 0; }

    template <class Arguments>
    TILE_DEVICE i32 rows_in_class(const Arguments& args) const { return (u32(args.rows) + CLASSES - 1 - row_class()) / CLASSES; }

    // Where the last box of each operand ends. Those boxes are the same for all classes.
    template <class Arguments>
    TILE_DEVICE i32 left_end(const Arguments& args) const { return (u32(args.rows) + CLASSES - 1) / CLASSES; }
    template <class Arguments>
    TILE_DEVICE i32 right_end(const Arguments& args) const { return args.columns + (PERIOD - PERIOD / CLASSES) - skew; }

    // The parts of a split K are the innermost batch dimension. Rows in no group are given a part beyond K, which TMA
    // fills with zeros.
    template <class Arguments>
    TILE_DEVICE u32 depth_part(const Arguments& args) const {
        if constexpr (Config::GROUPED) return groups_passed > args.groups;
        else if constexpr (Config::SPLITS) return item.batch[Config::BATCH_RANK - 1];
        else return 0;
    }

    // The item's share of a product that has `count` stages in each part of K. A formula need not give zeros beyond K,
    // so it gets no stage there.
    template <class Arguments>
    TILE_DEVICE StageRange stages(const Arguments& args, u32 count) const {
        // An empty range takes one stage of zeros.
        if constexpr (Config::HAS_RANGES) return {0, (range[1] + Config::DEPTH - 1) / Config::DEPTH + (range[1] == 0)};
        const u32 first = depth_part(args) * count;
        if constexpr (Config::Left::COMPUTED || Config::Right::COMPUTED) count = smaller(count, args.whole_depth_tiles - first);
        return {first, count};
    }

    // The item's share of all its products together.
    template <class Arguments>
    TILE_DEVICE StageRange stages(const Arguments& args) const { return stages(args, args.depth_tiles); }
};

}  // namespace tile
