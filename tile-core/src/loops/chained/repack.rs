//! Copies the operands that a chain's loop cannot read as they lie, such as heads of 20 elements end to end.

use super::operands::Operand;
use crate::PlanError;
use crate::program::{Chain, Program, Source, Workspace};
use crate::target::Card;

const REASON: &str = "a chain needs an operand's address and strides to be multiples of 16 bytes";

/// Points `chain` at such copies, in which each token has a line, and returns the programs that make them. A gathered
/// operand is left as it is, since most of its tensor may be unused.
pub fn repack(chain: &mut Chain, card: &Card, workspace: &mut Workspace) -> Result<Vec<Program>, PlanError> {
    let class = chain.class();
    // A chain with several values gives way to one for each.
    let is_copied = |&(operand, part): &(Operand, usize)| {
        operand.is_k_major(&class, card).is_none()
            && !operand.is_readable(&class, part, operand.is_k_major_by_token(), card)
            && operand.lines(&class).is_none_or(|lines| !lines.is_gathered)
            && class.parts()[1] == 1
    };
    let parts = |operand: Operand| (0..operand.accesses(&class).count()).map(move |part| (operand, part));
    let mut copies = Vec::new();
    for (operand, part) in Operand::ALL.into_iter().flat_map(parts).filter(is_copied) {
        // A product's copy has K innermost. The values' K counts tokens, so they are copied as if they were keys.
        let (at, is_turned) = (operand.program(), !operand.is_k_major_by_token());
        if is_turned {
            turn(&mut chain.programs[at]);
        }
        let access = operand.accesses(chain).nth(part).expect("a copy keeps the parts");
        let [copy, mut reader] = chain.programs[at].repack(access, 1, workspace, REASON)?;
        if is_turned {
            turn(&mut reader);
        }
        chain.programs[at] = reader;
        copies.push(copy);
    }
    Ok(copies)
}

/// Exchanges the columns and K of a product's right operand.
fn turn(program: &mut Program) {
    let product = &mut program.accumulators[0].products[0];
    product.right.exchange(Source::Column, Source::Depth);
    std::mem::swap(&mut program.domain.columns, &mut product.depth);
}
