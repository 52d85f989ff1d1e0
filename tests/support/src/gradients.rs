//! Layers in `f64`, each with its gradients, which finite differences check.

use crate::{Array, Random};

/// A function of some arrays.
pub trait Layer {
    /// Its result.
    fn forward(&self, inputs: &[Array]) -> Array;
    /// The gradient of each input, given that of the result.
    fn backward(&self, inputs: &[Array], dy: &Array) -> Vec<Array>;

    /// Those gradients. Panics unless each has the slope that [`forward`](Self::forward) has in a random direction.
    fn checked_gradients(&self, inputs: &[Array], dy: &Array) -> Vec<Array> {
        const STEP: f64 = 1e-5;
        let (gradients, dot) = (self.backward(inputs, dy), |a: &Array, b: &Array| {
            a.values.iter().zip(&b.values).map(|(a, b)| a * b).sum::<f64>()
        });
        for (input, gradient) in gradients.iter().enumerate() {
            let direction = Random::new(input as u64).normal::<f64>(&gradient.shape);
            let moved = |by: f64| {
                let mut inputs = inputs.to_vec();
                inputs[input] = inputs[input].zip(&direction, |value, direction| value + by * direction);
                dot(&self.forward(&inputs), dy)
            };
            let (slope, expected) = ((moved(STEP) - moved(-STEP)) / (2.0 * STEP), dot(gradient, &direction));
            assert!(
                (slope - expected).abs() <= 1e-6 * dot(gradient, gradient).sqrt(),
                "input {input}: {slope}, not {expected}"
            );
        }
        gradients
    }
}

fn times(a: &Array, b: &Array) -> Array {
    a.zip(b, |a, b| a * b)
}

fn minus(a: &Array, b: &Array) -> Array {
    a.zip(b, |a, b| a - b)
}

fn row_sums(x: &Array) -> Array {
    x.sum_to([&x.shape[..x.shape.len() - 1], &[1]].concat())
}

fn row_means(x: &Array) -> Array {
    row_sums(x).map(|sum| sum / x.shape[x.shape.len() - 1] as f64)
}

/// A row with no weight gives zeros.
fn normalised(weights: &Array) -> Array {
    weights.zip(&row_sums(weights), |weight, total| if total == 0.0 { 0.0 } else { weight / total })
}

/// Layer norm of `[x, gain, offset]`, or RMSNorm of `[x, gain]`, with this epsilon.
pub struct Norm(pub f64);

impl Norm {
    /// The standardised rows, and their scales.
    fn standardised(&self, inputs: &[Array]) -> (Array, Array) {
        let centred = if inputs.len() == 3 { minus(&inputs[0], &row_means(&inputs[0])) } else { inputs[0].clone() };
        let scale = row_means(&times(&centred, &centred)).map(|variance| (variance + self.0).sqrt().recip());
        (times(&centred, &scale), scale)
    }
}

impl Layer for Norm {
    fn forward(&self, inputs: &[Array]) -> Array {
        inputs[2..]
            .iter()
            .fold(times(&self.standardised(inputs).0, &inputs[1]), |y, offset| y.zip(offset, |a, b| a + b))
    }

    fn backward(&self, inputs: &[Array], dy: &Array) -> Vec<Array> {
        let ((standard, scale), scaled, row) = (self.standardised(inputs), times(dy, &inputs[1]), &inputs[1].shape);
        let across = minus(&scaled, &times(&standard, &row_means(&times(&scaled, &standard))));
        let dx = if inputs.len() == 3 { minus(&across, &row_means(&scaled)) } else { across };
        [times(&dx, &scale), times(dy, &standard).sum_to(row), dy.sum_to(row)][..inputs.len()].into()
    }
}

/// A 1 in each row at its position, if that is not negative.
pub fn one_hot(positions: &Array, columns: usize) -> Array {
    Array::from_fn([positions.values.len(), columns], |at| f64::from(u8::from(positions.values[at[0]] == at[1] as f64)))
}

/// The rows of `[table]` that a [`one_hot`] matrix picks.
pub struct Embedding(pub Array);

impl Layer for Embedding {
    fn forward(&self, inputs: &[Array]) -> Array {
        self.0.linear(&inputs[0].t())
    }

    fn backward(&self, _: &[Array], dy: &Array) -> Vec<Array> {
        vec![self.0.t().linear(&dy.t())]
    }
}

/// A column of the losses of `[x, w]`, for [`one_hot`] targets.
pub struct CrossEntropy(pub Array);

impl Layer for CrossEntropy {
    fn forward(&self, inputs: &[Array]) -> Array {
        row_sums(
            &normalised(&inputs[0].linear(&inputs[1]).map(f64::exp))
                .zip(&self.0, |chance, target| -chance.ln() * target),
        )
    }

    fn backward(&self, inputs: &[Array], dy: &Array) -> Vec<Array> {
        let chances = times(&normalised(&inputs[0].linear(&inputs[1]).map(f64::exp)), &row_sums(&self.0));
        let dlogits = times(&minus(&chances, &self.0), dy);
        vec![dlogits.linear(&inputs[1].t()), dlogits.t().linear(&inputs[0].t())]
    }
}

/// The products of `[x, w]`, given a 1 in `(experts, rows, 1)` where a row is an expert's.
pub struct Experts(pub Array);

impl Layer for Experts {
    fn forward(&self, inputs: &[Array]) -> Array {
        let each = times(&inputs[0].linear(&inputs[1]), &self.0);
        each.sum_to(&each.shape[1..])
    }

    fn backward(&self, inputs: &[Array], dy: &Array) -> Vec<Array> {
        let own = times(dy, &self.0);
        vec![own.linear(&inputs[1].t()).sum_to(&inputs[0].shape), own.t().linear(&inputs[0].t())]
    }
}

/// Attention of `[q, k, v]`. Both arrays broadcast to the scores.
pub struct Attention {
    /// 1 where a query sees a key, and otherwise 0.
    pub sees: Array,
    /// What dropout multiplies each weight by.
    pub factors: Array,
}

impl Attention {
    fn scale(q: &Array) -> f64 {
        (q.shape[q.shape.len() - 1] as f64).sqrt().recip()
    }

    fn weights(&self, q: &Array, k: &Array) -> Array {
        normalised(&q.linear(k).zip(&self.sees, |score, sees| (score * Self::scale(q)).exp() * sees))
    }
}

impl Layer for Attention {
    fn forward(&self, inputs: &[Array]) -> Array {
        times(&self.weights(&inputs[0], &inputs[1]), &self.factors).linear(&inputs[2].t())
    }

    fn backward(&self, inputs: &[Array], dy: &Array) -> Vec<Array> {
        let [q, k, v] = inputs else { unreachable!("it has three inputs") };
        let (weights, dweights) = (self.weights(q, k), times(&dy.linear(v), &self.factors));
        let dscores = times(&weights, &minus(&dweights, &row_sums(&times(&weights, &dweights))))
            .map(|dscore| dscore * Self::scale(q));
        let dv = times(&weights, &self.factors).t().linear(&dy.t());
        vec![dscores.linear(&k.t()), dscores.t().linear(&q.t()).sum_to(&k.shape), dv.sum_to(&v.shape)]
    }
}
