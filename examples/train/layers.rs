//! A transformer's layers. Each keeps what its backward pass needs, and that pass also updates its weights.

use tile_runtime::kernels::{
    attention_backward, attention_forward, dgelu_dbias, gemm, layernorm, layernorm_backward, matmul,
};
use tile_runtime::prelude::*;
use tile_runtime::{Result, TensorSlice, View, ViewMut};

use super::kernels::{expand, project};
use super::model::Sizes;
use super::parameter::{Initialiser, Parameter, Trained};

const EPSILON: f32 = 1e-5;

pub struct Norm<T> {
    gain: Parameter<T, f32>,
    offset: Parameter<T, f32>,
    pub y: Tensor<T>,
    /// Whatever reads `y` puts its gradient here.
    pub dy: Tensor<T>,
}

impl<T: Trained> Norm<T> {
    pub fn new(sizes: Sizes, init: &mut Initialiser) -> Result<Self> {
        let (gain, offset) = (init.parameter(&[sizes.width], 1.0)?, init.parameter(&[sizes.width], 0.0)?);
        Ok(Self { gain, offset, y: sizes.rows(init.device, 1)?, dy: sizes.rows(init.device, 1)? })
    }

    pub fn forward(&mut self, x: &Tensor<T>) -> Result<()> {
        layernorm(x.device(), x, &self.gain.value, &self.offset.value, EPSILON, &mut self.y)
    }

    pub fn backward(
        &mut self,
        x: &Tensor<T>,
        dresidual: Option<&TensorSlice<T>>,
        dx: &mut Tensor<T>,
        step: &Tensor<f32>,
    ) -> Result<()> {
        let Self { gain, offset, dy, .. } = self;
        layernorm_backward(
            x.device(),
            x,
            &gain.value,
            EPSILON,
            dy,
            dresidual,
            dx,
            &mut gain.gradient,
            &mut offset.gradient,
        )?;
        gain.update(step)?;
        offset.update(step)
    }
}

/// The gradients within a block, which all blocks share.
pub struct Scratch<T> {
    dz: Tensor<T>,
    dqkv: Tensor<T>,
    dh: Tensor<T>,
    dattended: Tensor<T>,
}

impl<T: Trained> Scratch<T> {
    pub fn new(sizes: Sizes, device: &Device) -> Result<Self> {
        let rows = |widths| sizes.rows(device, widths);
        Ok(Self { dz: rows(4)?, dqkv: rows(3)?, dh: rows(1)?, dattended: rows(1)? })
    }
}

/// `h = x + attention(norm(x))`, and `y = h + mlp(norm(h))`.
pub struct Block<T> {
    sizes: Sizes,
    norms: [Norm<T>; 2],
    to_qkv: Parameter<T>,
    from_heads: Parameter<T>,
    up: Parameter<T>,
    bias: Parameter<T, f32>,
    down: Parameter<T>,
    qkv: Tensor<T>,
    attended: Tensor<T>,
    logsumexp: Tensor<f32>,
    h: Tensor<T>,
    z: Tensor<T>,
    hidden: Tensor<T>,
}

/// Token-major rows are `(batch, length, parts, heads, head size)`. Attention takes its axes in this order.
const HEAD_MAJOR: [usize; 5] = [0, 3, 2, 1, 4];

impl<T: Trained> Block<T> {
    pub fn new(sizes: Sizes, init: &mut Initialiser) -> Result<Self> {
        let (device, width) = (init.device, sizes.width);
        Ok(Self {
            sizes,
            norms: [Norm::new(sizes, init)?, Norm::new(sizes, init)?],
            to_qkv: init.parameter(&[3 * width, width], 0.0)?,
            from_heads: init.parameter(&[width, width], 0.0)?,
            up: init.parameter(&[4 * width, width], 0.0)?,
            bias: init.parameter(&[4 * width], 0.0)?,
            down: init.parameter(&[width, 4 * width], 0.0)?,
            qkv: sizes.rows(device, 3)?,
            attended: sizes.rows(device, 1)?,
            logsumexp: device.zeros([sizes.batch, sizes.heads, 1, sizes.length, 1])?,
            h: sizes.rows(device, 1)?,
            z: sizes.rows(device, 4)?,
            hidden: sizes.rows(device, 4)?,
        })
    }

    pub fn forward(&mut self, x: &Tensor<T>, y: &mut Tensor<T>) -> Result<()> {
        let (device, sizes, [first, second]) = (x.device(), self.sizes, &mut self.norms);
        first.forward(x)?;
        gemm(device, &first.y, &self.to_qkv.value, &mut self.qkv)?;
        let [q, k, v] = [0, 1, 2].map(|part| heads(sizes, &self.qkv)?.narrow(2, part, 1));
        attention_forward::<T, true>(
            device,
            &q?,
            &k?,
            &v?,
            &mut heads_mut(sizes, &mut self.attended)?,
            &mut self.logsumexp,
        )?;
        project(device, &self.attended, &self.from_heads.value, x, &mut self.h)?;
        second.forward(&self.h)?;
        expand(device, &second.y, &self.up.value, &self.bias.value, &mut self.z, &mut self.hidden)?;
        project(device, &self.hidden, &self.down.value, &self.h, y)
    }

    /// Turns `gradient` from that of `y` into that of `x`.
    pub fn backward(
        &mut self,
        x: &Tensor<T>,
        gradient: &mut Tensor<T>,
        scratch: &mut Scratch<T>,
        step: &Tensor<f32>,
    ) -> Result<()> {
        let (device, sizes, [first, second]) = (x.device(), self.sizes, &mut self.norms);
        let Scratch { dz, dqkv, dh, dattended } = scratch;
        let learn = |weights: &mut Parameter<T>, x: &Tensor<T>, dy: &Tensor<T>| {
            matmul(device, &dy.view().transpose(0, 1)?, x, &mut weights.gradient)?;
            weights.update(step)
        };

        dgelu_dbias(device, gradient, &self.down.value.view().transpose(0, 1)?, &self.z, dz, &mut self.bias.gradient)?;
        self.bias.update(step)?;
        learn(&mut self.down, &self.hidden, gradient)?;
        matmul(device, dz, &self.up.value, &mut second.dy)?;
        learn(&mut self.up, &second.y, dz)?;
        second.backward(&self.h, Some(gradient), dh, step)?;

        matmul(device, dh, &self.from_heads.value, dattended)?;
        learn(&mut self.from_heads, &self.attended, dh)?;
        let [q, k, v] = [0, 1, 2].map(|part| heads(sizes, &self.qkv)?.narrow(2, part, 1));
        let (mut dq, rest) = heads_mut(sizes, dqkv)?.split_at(2, 1)?;
        let ((mut dk, mut dv), y, dy) = (rest.split_at(2, 1)?, heads(sizes, &self.attended)?, heads(sizes, dattended)?);
        attention_backward::<T, true>(device, &q?, &k?, &v?, &y, &self.logsumexp, &dy, &mut dq, &mut dk, &mut dv)?;
        matmul(device, dqkv, &self.to_qkv.value, &mut first.dy)?;
        learn(&mut self.to_qkv, &first.y, dqkv)?;
        first.backward(x, Some(dh), gradient, step)
    }
}

fn token_major(Sizes { batch, length, heads, width, .. }: Sizes, rows: &[usize]) -> [usize; 5] {
    [batch, length, rows[1] / width, heads, width / heads]
}

fn heads<T: Trained>(sizes: Sizes, rows: &Tensor<T>) -> Result<View<'_, T>> {
    rows.view().reshape(token_major(sizes, rows.shape()))?.permute(HEAD_MAJOR)
}

fn heads_mut<T: Trained>(sizes: Sizes, rows: &mut Tensor<T>) -> Result<ViewMut<'_, T>> {
    let shape = token_major(sizes, rows.shape());
    rows.view_mut().reshape(shape)?.permute(HEAD_MAJOR)
}
