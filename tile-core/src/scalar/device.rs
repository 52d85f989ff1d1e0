//! Scalar operations in device source.

use super::{Precision, ScalarOp};
use crate::element::ElementType;

/// A file under `device/math/`.
#[derive(Clone, Copy)]
pub(super) enum Header {
    Basic,
    Exponential,
    Power,
    Random,
    Trigonometric,
}

/// How device source spells an operation.
#[derive(Clone, Copy)]
pub(super) struct Form {
    header: Header,
    /// The function in `tile::math`; `None` where the operator serves every type.
    function: Option<&'static str>,
    operator: Option<&'static str>,
    /// Whether `tile::fast` has a function of the same name for `f32`.
    fast: bool,
}

impl Header {
    pub(super) const fn call(self, function: &'static str) -> Form {
        Form { header: self, function: Some(function), operator: None, fast: false }
    }
}

impl Form {
    pub(super) const fn infix(operator: &'static str) -> Self {
        Self { header: Header::Basic, function: None, operator: Some(operator), fast: false }
    }

    pub(super) const fn float_infix(self, operator: &'static str) -> Self {
        Self { operator: Some(operator), ..self }
    }

    pub(super) const fn fast(self) -> Self {
        Self { fast: true, ..self }
    }
}

impl ScalarOp {
    /// Whether a GPU computes this with an approximation, and so to less than [`Precision::Exact`].
    pub fn is_approximated(self, result: ElementType, precision: Precision) -> bool {
        self.form().fast && result == ElementType::F32 && precision == Precision::Fast
    }

    /// The device header that [`device_expression`](Self::device_expression) needs.
    pub fn header(self, result: ElementType, precision: Precision) -> &'static str {
        match self.form().header {
            _ if self.is_approximated(result, precision) => "math/fast.h",
            Header::Basic => "math/basic.h",
            Header::Exponential => "math/exponential.h",
            Header::Power => "math/power.h",
            Header::Random => "math/random.h",
            Header::Trigonometric => "math/trigonometric.h",
        }
    }

    /// This operation as an expression in `namespace tile`. Like each operand, it is safe to use without brackets.
    pub fn device_expression(
        self,
        result: ElementType,
        operands: &[(ElementType, &str)],
        precision: Precision,
    ) -> String {
        let texts: Vec<&str> = operands.iter().map(|&(_, text)| text).collect();
        let (Form { function, operator, .. }, list) = (self.form(), texts.join(", "));
        let name = function.unwrap_or_default();
        match (self, operator) {
            (Self::Select, _) => format!("({} ? {} : {})", texts[0], texts[1], texts[2]),
            (Self::Cast | Self::CastTruncating | Self::Bitcast, _) => format!("{name}<{result}>({list})"),
            _ if self.is_approximated(result, precision) => format!("fast::{name}({list})"),
            (_, Some(operator)) if function.is_none() || result.is_float() => {
                format!("({} {operator} {})", texts[0], texts[1])
            }
            _ => format!("math::{name}({list})"),
        }
    }
}
