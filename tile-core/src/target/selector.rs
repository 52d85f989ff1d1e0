//! Types that name a matrix instruction, for `#[pipeline(target, mma = …)]` and for their constants.

use std::marker::PhantomData;

use super::{Family, Instruction, Selection, Target, Xdlops};
use crate::element::{Element, ElementType};
use crate::violation::Violation;

/// A type that names a matrix instruction.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not select a matrix instruction",
    label = "use `MfmaSelector`, `SmfmacSelector`, `MmaSelector` or `WgmmaSelector`"
)]
pub trait Selector {
    /// What it asks for.
    const SELECTION: Selection;
}

impl Selection {
    /// The target that a selector's constants describe.
    const fn usual_target(self) -> Target {
        match (self.family, self.operands[0]) {
            (Family::Mma | Family::SparseMma, _) => Target::Sm80,
            (Family::Wgmma, _) => Target::Sm90,
            (_, ElementType::F8E4M3 | ElementType::F8E5M2) => Target::Gfx950,
            _ => Target::Gfx942,
        }
    }
}

macro_rules! selector {
    ($(#[$attribute:meta])* $name:ident: $family:ident => $selected:ty, $describe:path) => {
        $(#[$attribute])*
        pub struct $name<T, const M: u32, const N: u32, Other = T>(PhantomData<(T, Other)>);

        impl<T: Element, const M: u32, const N: u32, Other: Element> Selector for $name<T, M, N, Other> {
            const SELECTION: Selection = Selection { family: Family::$family, operands: [T::TYPE, Other::TYPE], shape: [M, N] };
        }

        impl<T: Element, const M: u32, const N: u32, Other: Element> $name<T, M, N, Other> {
            const INSTRUCTION: Instruction = Violation::unwrap(Self::SELECTION.on(Self::SELECTION.usual_target()));

            /// The instruction. Naming it is a compile error if there is none.
            pub const SELECTED: $selected = $describe(Self::INSTRUCTION);
            /// The depth of one instruction.
            #[doc(alias = "GetKPerXdlops")]
            pub const K_PER_XDLOPS: u32 = Self::INSTRUCTION.k;
            /// The part of that depth which one lane holds.
            #[doc(alias = "GetK1PerXdlops")]
            pub const K1_PER_XDLOPS: u32 = Self::INSTRUCTION.depth_per_lane();

            /// The instruction on `target`, or what would be valid there.
            pub const fn on(target: Target) -> Result<$selected, Violation> {
                match Self::SELECTION.on(target) {
                    Ok(instruction) => Ok($describe(instruction)),
                    Err(violation) => Err(violation),
                }
            }
        }
    };
}

selector! {
    /// AMD's dense `M`×`N` instruction for a left operand of `T` and a right one of `Other`.
    ///
    /// The constants are those of Gfx942, or of Gfx950 for the FP8 types that only it has; [`on`](Self::on) gives any
    /// target's.
    ///
    /// ```
    /// use tile_core::target::{MfmaSelector, Target};
    ///
    /// assert_eq!(MfmaSelector::<i8, 32, 32>::K_PER_XDLOPS, 16);
    /// assert_eq!(MfmaSelector::<i8, 32, 32>::on(Target::Gfx90a).unwrap().to_string(), "v_mfma_i32_32x32x8i8");
    /// ```
    #[doc(alias = "ck::MfmaSelector")]
    MfmaSelector: Mfma => Xdlops, Xdlops::new
}

selector! {
    /// AMD's `M`×`N` instruction for a 2:4 sparse operand of `T` and a dense one of `Other`, on Gfx942 and Gfx950.
    ///
    /// The 32×32 instruction for 16-bit types has a depth of 16, as the hardware does; Composable Kernel says 32.
    #[doc(alias = "ck::SmfmacSelector")]
    SmfmacSelector: Smfmac => Xdlops, Xdlops::new
}

selector! {
    /// NVIDIA's 16×8 `mma.sync` for Sm80. With a sparse operand it stands for the `mma.sp` of twice the depth.
    MmaSelector: Mma => Instruction, std::convert::identity
}

selector! {
    /// Hopper's 64×`N` `wgmma`. One instruction spans a tile, so this fixes the tile's columns.
    WgmmaSelector: Wgmma => Instruction, std::convert::identity
}
