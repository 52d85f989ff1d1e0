//! Writes the members of `Config` that both loops have.

use super::bodies::{LINES, is_split};
use crate::emit::{Call, Code, KernelBuilder, Work, divisor, emit};
use crate::epilogue::address;
use crate::loops::chained::operands::{Operand, SLAB_ROWS};
use crate::loops::chained::schedule::Schedule;
use crate::loops::chained::work::slabs;
use crate::program::chain::State;
use crate::program::{Accumulator, Chain, Domain, Program, Source, VECTOR_BYTES};

/// Names the body of a namespace.
pub fn alias(name: &str, namespace: &str, code: &mut Code) {
    emit!(code, "template <class Block>\nusing {name} = {namespace}::Body<Block>;");
}

pub fn define_states(chain: &Chain, code: &mut Code) {
    let initial =
        |(position, state): (usize, &State)| format!("n == {position} ? {} : ", state.initial().device_literal());
    let cases: String = chain.states.iter().enumerate().map(initial).collect();
    emit!(code, "static constexpr int STATES = {};", chain.states.len());
    emit!(code, "TILE_DEVICE static f32 initial_state([[maybe_unused]] int n) {{ return {cases}0; }}");
}

/// The survey has so many `row_values`.
pub fn shared_members(
    schedule: &Schedule,
    chain: &Chain,
    row_values: usize,
    promotes: bool,
    builder: &mut KernelBuilder,
) -> Code {
    let mut code = Code::default();
    emit!(code, "using Element = {};", chain.operands()[1].element);
    let bodies = [
        ("SurveyOfRows", "survey_of_rows"),
        ("SurveyOfBlock", "survey_of_block"),
        ("Feeder", "feeder"),
        ("QuickFeeder", "quick_feeder"),
        ("Epilogue", "epilogue"),
    ];
    bodies.into_iter().for_each(|(name, namespace)| alias(name, namespace, &mut code));
    let numbers = [
        ("LANES", schedule.card.lanes()),
        ("HELD_ROWS", schedule.layouts[0].rows.registers()),
        ("ROW_LANES", schedule.layouts[0].columns.lane_mask()),
        ("SLABS", schedule.rows / SLAB_ROWS),
        ("KEYS", schedule.keys),
        ("SCORE_PARTS", chain.parts()[0]),
        ("SUM_PARTS", chain.parts()[1]),
        ("MATRIX_DIMENSIONS", matrix_dimensions(chain.feeder())),
        ("BATCH_RANK", chain.outer().domain.batch.len() as u32),
        ("SURVEYED_ROW_VALUES", row_values as u32),
        ("LONGEST_RUN", if promotes { Accumulator::LONGEST_RUN as u32 / schedule.keys } else { 0 }),
    ];
    numbers.iter().for_each(|(name, number)| emit!(code, "static constexpr int {name} = {number};"));
    for (name, position) in [("PACKED", schedule.packed), ("SUMMED", chain.summed), ("LAZY_TOTAL", chain.lazy_total)] {
        emit!(code, "static constexpr int {name} = {};", position.map_or(-1, |position| position as i32));
    }
    let flags = [
        ("RESCALES", chain.rescales()),
        ("SPLITS", is_split(chain)),
        ("FIRST_ROWS_SEE_MOST", schedule.first_rows_see_most),
    ];
    flags.iter().for_each(|(name, flag)| emit!(code, "static constexpr bool {name} = {flag};"));
    let sums = chain.states.iter().enumerate().filter(|(_, state)| state.is_sum());
    let sums: String = sums.map(|(position, _)| format!("n == {position} || ")).collect();
    emit!(code, "TILE_DEVICE static bool is_sum([[maybe_unused]] int n) {{ return {sums}false; }}");
    define_states(chain, &mut code);
    let packed = schedule.packed;
    builder.pass_count("slabs", move |call| slabs(call.domain(), packed));
    builder.pass("order", "SlabOrder", order);
    code
}

/// A bit for each batch dimension along which some matrix that the feeder loads changes.
fn matrix_dimensions(feeder: &Program) -> u32 {
    let matrices = || feeder.loads().filter(|load| load.depends_on(Source::Row) && load.depends_on(Source::Column));
    let own = (0..feeder.domain.batch.len()).filter(|&at| matrices().any(|load| load.depends_on(Source::Batch(at))));
    own.map(|dimension| 1 << dimension).sum()
}

pub fn getter(signature: &str, value: &str, code: &mut Code) {
    emit!(code, "TILE_DEVICE static {signature}([[maybe_unused]] const Arguments& args) {{ return {value}; }}");
}

/// The words of a `SlabOrder`.
fn order(call: &Call) -> [u32; 28] {
    let (batch, plane) = (&call.domain().batch, Domain { batch: Vec::new(), ..*call.domain() });
    let extents =
        [call.work.splits].into_iter().chain((0..3).map(|dimension| batch.get(dimension).copied().unwrap_or(1)));
    let mut words = Work { splits: 1, ..*call.work }.tiling(&plane);
    words.extend(extents.flat_map(divisor));
    words[..].try_into().expect("a tiling with no batch has 16 words")
}

/// Opens the struct that describes an operand.
pub fn open_operand(operand: Operand, chain: &Chain, code: &mut Code) {
    emit!(code, "\nstruct {} {{", ["Queries", "Keys", "Values"][operand as usize]);
    emit!(code, "static constexpr bool HAS_LINES = {};", operand.lines(chain).is_some());
    operand.lines(chain).inspect(|_| alias("Lines", LINES[operand as usize - 1], code));
}

/// Adds what threads need to copy a part's lines: where a batch entry starts, the lines' stride, and a token's length.
pub fn define_lines(operand: Operand, k_major: bool, chain: &Chain, builder: &mut KernelBuilder, code: &mut Code) {
    let along_token = usize::from(operand.is_k_major_by_token());
    let (mut members, mut has_whole_vectors) = (<[String; 3]>::default(), true);
    for (part, access) in operand.accesses(chain).enumerate() {
        let length = move |call: &Call| operand.dimensions(&call.programs[operand.program()], part)[along_token].1;
        let dimensions = operand.dimensions(&chain.programs[operand.program()], part);
        has_whole_vectors &= (2 * dimensions[along_token].1).is_multiple_of(VECTOR_BYTES);
        let name = ["value_length", ["key_length", "second_key_length"][part]][along_token];
        let own = [
            builder.pass_count(name, length),
            address::stride_along(access, dimensions[usize::from(!k_major)].0, builder),
            address::batch_pointer(access, builder),
        ];
        for (member, own) in members.iter_mut().zip(own) {
            *member = if part == 0 { own } else { format!("part == {part} ? {own} : {member}") };
        }
    }
    emit!(code, "static constexpr bool HAS_WHOLE_VECTORS = {has_whole_vectors};");
    let signatures = [("u32 length", ""), ("i64 stride", ""), ("auto data", "[[maybe_unused]] const auto& block, ")];
    for ((name, block), value) in signatures.into_iter().zip(members) {
        let parameters = format!("[[maybe_unused]] const Arguments& args, {block}[[maybe_unused]] int part = 0");
        emit!(code, "TILE_DEVICE static {name}({parameters}) {{ return {value}; }}");
    }
}
