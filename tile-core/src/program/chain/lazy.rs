//! A *lazy* softmax keeps its maximum until some score is well above it. Most blocks then need neither their own maximum
//! nor any rescaling: a *quick* feeder takes the exponentials at once, and their sum shows whether that was safe.
//! `device/chain.h` sets the limit, and makes that test.

use super::Chain;
use super::states::Shift;
use crate::element::Element;
use crate::element::ElementType::{Bool, F32};
use crate::program::builder::Builder;
use crate::program::{Link, Program, ValueId, ValueOp};
use crate::scalar::{Reduction, ScalarOp, ScalarOp::*};

/// Below this, the exponent of a maximum is rounded by less than the exponential errs anyway.
const MODERATE: f32 = 1024.0;

impl Builder {
    fn float(&mut self, value: f32) -> ValueId {
        self.constant(value.to_number())
    }

    /// The maximum of scores that will be multiplied by `scale` before `op`, once a block whose own is `more` is taken in.
    pub(super) fn lazy_maximum(&mut self, op: ScalarOp, [old, more]: [ValueId; 2], scale: ValueId) -> ValueId {
        let (weight, limit) = (self.scaled_exponential(op, more, old, scale), self.load(Link::Limit.into()));
        let grows = self.map(Gt, Bool, &[weight, limit]);
        self.map(Select, F32, &[grows, more, old])
    }
}

impl Shift {
    /// The exponential of `(value - by) * scale`, and whether `by` is too large for that to be one multiply-add.
    pub fn fused_exponential(self, builder: &mut Builder, value: ValueId, by: ValueId, scale: ValueId) -> [ValueId; 2] {
        let (rate, zero, limit) = (builder.rate(self.op, scale), builder.float(0.0), builder.float(MODERATE));
        let offset = builder.map(Mul, F32, &[by, rate]);
        let [size, offset] = [Abs, Neg].map(|op| builder.map(op, F32, &[offset]));
        let is_large = builder.map(Ge, Bool, &[size, limit]);
        let [before, after] = [[by, zero], [zero, offset]].map(|[a, b]| builder.map(Select, F32, &[is_large, a, b]));
        let difference = builder.map(Sub, F32, &[value, before]);
        let exponent = builder.map(MulAdd, F32, &[difference, rate, after]);
        [builder.push(ValueOp::Map(Exp2, self.precision, vec![exponent]), F32), is_large]
    }
}

impl Chain {
    /// Whether it has a lazy softmax.
    pub fn is_lazy(&self) -> bool {
        self.lazy_total.is_some()
    }

    /// The values of the feeder that the quick one need not compute, each with what it then is.
    pub(super) fn settled_values(&self) -> Vec<(ValueId, ValueOp)> {
        let feeder: &Program = self.feeder();
        let settled =
            feeder.stores.iter().filter(|_| self.is_lazy()).filter_map(|store| match store.access.link()? {
                Link::State(position) if self.states[position].kind == Reduction::Max => {
                    Some((store.value, ValueOp::Load(store.access.clone())))
                }
                Link::Rescale => Some((store.value, ValueOp::Constant(1_f32.to_number()))),
                Link::Unsettled => Some((store.value, ValueOp::Constant(false.to_number()))),
                _ => None,
            });
        settled.collect()
    }
}
