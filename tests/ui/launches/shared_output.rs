use tile_runtime::prelude::*;

#[tile_kernel]
fn kernel<M: Dim, N: Dim>(x: In<f32, (M, N)>, y: Out<f32, (M, N)>) {
    y.store(x);
}

fn main() -> tile_runtime::Result<()> {
    let device = Device::cpu();
    let (x, y) = (device.zeros([2, 2])?, device.zeros::<f32>([2, 2])?);
    kernel(&device, &x, &y)
}
