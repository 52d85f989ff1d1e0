//! The host's half of `device/mainloop/grid.h`, and the entry point of every kernel that uses it.

use crate::emit::{Code, Details, Geometry, KernelBuilder, Template, emit};
use crate::epilogue::{Coverage, Phases};
use crate::target::Card;
use crate::transfer::indirect::{self, Indices};

/// A kernel's `GridBlock`.
pub struct GridBlock {
    /// Its device type, and the arguments of its constructor.
    pub type_name: String,
    pub arguments: String,
    splits: bool,
    /// Code that may run while the launch before this one is still ending.
    pub early: Code,
}

impl GridBlock {
    /// Defines `Shape`. If K `splits`, its part is one more batch dimension. Items share `overlap` columns.
    pub fn define(phases: &Phases, card: &Card, splits: bool, overlap: u32, builder: &mut KernelBuilder) -> Self {
        let (layout, lanes, rank) = (&phases.layout, card.lanes(), builder.pass_tiling(splits));
        let (rows, columns, cluster) = (layout.rows.extent(), layout.columns.extent(), layout.columns.blocks());
        emit!(builder.definitions, "\nstruct Shape {{\nstatic constexpr int LANES = {lanes}, RANK = {rank};");
        emit!(builder.definitions, "static constexpr int ROWS = {rows}, COLUMNS = {columns}, BLOCKS = {cluster};\n}};");
        let item_columns = match phases.coverage {
            Coverage::Walk => builder.pass_size("item_columns", move |call| call.work.walk * columns as usize),
            Coverage::Tile | Coverage::Descent => (columns - overlap).to_string(),
        };
        let mut arguments = format!("args.tiling, {item_columns}, args.columns");
        let (header, type_name) = match &phases.program.groups {
            Some(groups) => {
                let Indices { first, stride, count, fault } = indirect::group_ends(groups, builder);
                arguments += &format!(", {first}, {stride}, {count}, args.rows, {fault}");
                ("mainloop/grid_groups.h", "GroupedGridBlock<Shape>")
            }
            None if cluster > 1 => ("mainloop/grid_cluster.cuh", "ClusterBlock<Shape>"),
            None => ("mainloop/grid.h", "GridBlock<Shape>"),
        };
        builder.include(header);
        let mut type_name = type_name.to_string();
        if phases.coverage == Coverage::Descent {
            builder.include("mainloop/grid_descent.h");
            arguments += &format!(
                ", {}, args.rows",
                builder.pass_size("row_step", move |call| call.work.grid[0] * rows as usize)
            );
            type_name = format!("DescendingBlock<{type_name}>");
        }
        Self { type_name, arguments, splits, early: Code::default() }
    }

    /// The expressions for the K that a block skips and the K that it sums, of the segment at this position.
    pub fn depth_range(&self, segment: usize, stage_depth: u32, builder: &mut KernelBuilder) -> [String; 2] {
        if let Some(range) = indirect::depth_range(builder) {
            return ["start", "length"].map(|part| format!("{range}.{part}"));
        }
        let name = if segment == 0 { "depth".into() } else { format!("depth{segment}") };
        let whole = builder.pass_size(&name, move |call| call.program().accumulators[0].products[segment].depth);
        if !self.splits {
            return ["0".into(), whole];
        }
        let part = builder.pass_size("part_depth", move |call| call.work.stages * stage_depth as usize);
        let skipped = format!("i64(block.depth_part()) * {part}");
        [format!("({skipped})"), format!("smaller<i64>({whole} - {skipped}, {part})")]
    }

    /// Writes the entry point, which runs the epilogue in a block of type `derived`, or else in this block itself. A
    /// derived block also holds the arguments. `details` describe what it adds.
    pub fn finish(
        self,
        phases: &Phases,
        derived: Option<&str>,
        geometry: Geometry,
        mut details: Details,
        mut builder: KernelBuilder,
    ) -> Template {
        let Self { type_name, arguments, early, .. } = self;
        let block = match derived {
            Some(derived) => format!("{derived} block{{{{{arguments}}}, args}};"),
            None => format!("{type_name} block({arguments});"),
        };
        // A block finds its group in global memory, and so only after the wait.
        let (mut body, reads) = (Code::default(), phases.program.groups.is_some());
        builder.include("ptx/launch.cuh");
        (!reads).then(|| body.line(&block));
        body.append(&early);
        emit!(body, "allow_next_launch();\nwait_for_earlier_launches();");
        reads.then(|| body.line(&block));
        emit!(body, "run_tiles<epilogue::Body>(args, block);");

        let (rows, columns) = (&phases.layout.rows, &phases.layout.columns);
        let (held_rows, held_columns) = (rows.registers(), columns.registers());
        let tile = format!("{}x{}, {held_rows}x{held_columns} in each thread", rows.extent(), columns.extent());
        details.insert(1, ("tile", tile));
        details.extend(phases.reduction_scope().map(|scope| ("reduces in", scope.into())));
        builder.finish(&body, Geometry { cluster: columns.blocks(), ..geometry }, details)
    }
}
