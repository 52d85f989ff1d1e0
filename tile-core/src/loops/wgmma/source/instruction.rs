//! Writes a wgmma of one shape, with the registers that it sums in; see `device/ptx/wgmma.cuh`.

use std::ops::Range;

use crate::element::ElementType;
use crate::emit::{Code, emit};
use crate::loops::wgmma::operands::Operands;
use crate::schedule::hopper::Schedule;

pub struct Instruction {
    /// Its shape and types.
    pub name: String,
    pub sum: ElementType,
    /// The sums of a thread, as so many bands of so many registers.
    pub bands: u32,
    pub registers: u32,
    /// Whether the sums are C++ variables, and not named registers.
    pub has_variables: bool,
    /// For 16-bit operands, whether A and B are transposed.
    pub transposes: Option<[bool; 2]>,
    pub a: SourceOfA,
}

#[derive(Clone, Copy, PartialEq)]
pub enum SourceOfA {
    Shared,
    SharedSparse,
    Registers,
}

impl Instruction {
    /// That of a product's main loop.
    pub fn of(operands: &Operands, schedule: &Schedule) -> Self {
        let (width, depth) =
            (schedule.instruction_width(), operands.panel_depth() / if schedule.sparse { 2 } else { 4 });
        let [a, b] = schedule.oriented(operands.sides.each_ref().map(|side| side.type_name));
        let sum = if operands.partial.is_float() { "f32" } else { "s32" };
        Self {
            name: format!("m64n{width}k{depth}.{sum}.{a}.{b}"),
            sum: operands.partial,
            // Sums that are promoted pass through the tensor cores a slice of one band at a time.
            bands: if schedule.promotes { 1 } else { schedule.bands() },
            registers: width / 2,
            has_variables: schedule.promotes || operands.computed.is_some(),
            transposes: (operands.element_bytes == 2)
                .then(|| schedule.oriented(operands.sides.map(|side| !side.k_major))),
            a: match operands.computed {
                Some(_) => SourceOfA::Registers,
                None if schedule.sparse => SourceOfA::SharedSparse,
                None => SourceOfA::Shared,
            },
        }
    }

    /// Defines the struct `type_name`. Its registers are named after it, so a kernel may have several.
    pub fn define(&self, type_name: &str, code: &mut Code) {
        let &Self { ref name, sum, bands, registers, has_variables, transposes, a } = self;
        let [transposed_a, transposed_b] = transposes.unwrap_or_default().map(u32::from);
        let (constraint, options) = match transposes {
            _ if !sum.is_float() => ('r', String::new()),
            Some(_) if a == SourceOfA::Registers => ('f', format!(", 1, 1, {transposed_b}")),
            Some(_) => ('f', format!(", 1, 1, {transposed_a}, {transposed_b}")),
            None => ('f', ", 1, 1".into()),
        };
        // The statement's operands are any sums, then A, B's descriptor, the metadata, the selector and `adds`.
        let (first, operand) = (if has_variables { registers } else { 0 }, |n| format!("%{n}"));
        let (a_type, a_text, a_operands, b) = match a {
            SourceOfA::Registers => {
                let words = listed(0..4, |n| format!("\"r\"(a[{n}])"));
                ("const u32*", format!("{{{}}}", listed(first..first + 4, operand)), words, first + 4)
            }
            _ => ("u64", operand(first), "\"l\"(a)".into(), first + 1),
        };
        let (modifier, later_inputs, emulated, sparsity) = match a {
            SourceOfA::SharedSparse => (".sp", 3, "sparse_wgmma", "metadata, SELECTOR, "),
            _ => ("", 1, "wgmma", ""),
        };
        let (inputs, adds) = (format!("{a_text}, {}", listed(b..b + later_inputs, operand)), b + 3);

        let prefix = format!("{}_sum", type_name.to_lowercase());
        if has_variables {
            emit!(code, "struct {type_name} : OperandSums<{sum}, {bands}, {registers}> {{");
        } else {
            emit!(code, "struct {type_name} {{");
            emit!(code, "TILE_NAMED_SUMS({prefix}, {sum}, \"={constraint}\", {bands}, {registers})\n");
        }
        emit!(code, "template <int SELECTOR>");
        emit!(code, "TILE_DEVICE void issue(int band, {a_type} a, u64 b, bool adds, [[maybe_unused]] u32 metadata) {{");
        emit!(code, "#ifdef TILE_EMULATED");
        let arguments = format!("sums + band * REGISTERS, a, b, {sparsity}adds, {transposed_a}, {transposed_b}");
        emit!(code, "emulator::{emulated}(\"{name}\", {arguments});\n#else");
        for band in 0..bands {
            let own = band * registers..(band + 1) * registers;
            let (sums, outputs) = match has_variables {
                true => (listed(0..registers, operand), listed(own, |n| format!("\"+{constraint}\"(sums[{n}])"))),
                false => (listed(own, |n| format!("{prefix}{n}")), String::new()),
            };
            emit!(code, "if (band == {band}) asm volatile(\"{{ .reg .pred adds; setp.ne.u32 adds, %{adds}, 0; \"");
            emit!(code, "\"wgmma.mma_async{modifier}.sync.aligned.{name} {{{sums}}}, {inputs}, adds{options}; }}\"");
            emit!(code, ": {outputs} : {a_operands}, \"l\"(b), \"r\"(metadata), \"n\"(SELECTOR), \"r\"(u32(adds)));");
        }
        emit!(code, "#endif\n}}\n}};\n");
    }
}

fn listed(range: Range<u32>, item: impl Fn(u32) -> String) -> String {
    range.map(item).collect::<Vec<_>>().join(", ")
}
