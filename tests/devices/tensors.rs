//! Allocation, and copies between the host, tensors and views.

use tile_runtime::{Device, Error, Result};
use tile_support::device_tests;

device_tests![values_make_the_round_trip, empty_tensors_are_ordinary, strided_views_are_read_and_written];
device_tests![Hardware => running_out_of_memory_leaves_the_device_working];

fn values_make_the_round_trip(device: &Device) -> Result<()> {
    let mut tensor = device.tensor(&[1_i64, -2, i64::MAX, 4, 5, 6], [2, 3])?;
    assert_eq!(tensor.to_vec()?, [1, -2, i64::MAX, 4, 5, 6]);
    tensor.view_mut().narrow(0, 1, 1)?.copy_from(&[7, 8, 9])?;
    assert_eq!(tensor.to_vec()?, [1, -2, i64::MAX, 7, 8, 9]);
    assert_eq!(device.zeros::<f32>([1000])?.to_vec()?, [0.0; 1000]);
    assert_eq!(device.tensor(&[true, false, true], [3])?.to_vec()?, [true, false, true]);
    assert_eq!(device.tensor(&[2.5_f64], [])?.to_vec()?, [2.5]);
    Ok(())
}

fn empty_tensors_are_ordinary(device: &Device) -> Result<()> {
    let mut tensor = device.zeros::<f32>([0, 30])?;
    tensor.copy_from(&[])?;
    assert_eq!(tensor.view().transpose(0, 1)?.narrow(0, 5, 20)?.to_vec()?, [0.0_f32; 0]);
    Ok(())
}

fn strided_views_are_read_and_written(device: &Device) -> Result<()> {
    let mut tensor = device.tensor(&[0, 1, 2, 3, 4, 5], [2, 3])?;
    assert_eq!(tensor.view().transpose(0, 1)?.to_vec()?, [0, 3, 1, 4, 2, 5]);
    assert_eq!(tensor.view().with_strides([2, 2], [0, 2])?.to_vec()?, [0, 2, 0, 2]);
    let (mut left, mut right) = tensor.view_mut().split_at(1, 1)?;
    right.copy_from(&[10, 20, 40, 50])?;
    left.assign(&*right.view().narrow(1, 1, 1)?)?;
    assert_eq!(tensor.to_vec()?, [20, 10, 20, 50, 40, 50]);
    Ok(())
}

fn running_out_of_memory_leaves_the_device_working(device: &Device) -> Result<()> {
    assert_eq!(device.zeros::<u8>([1 << 50]).unwrap_err(), Error::OutOfMemory { bytes: 1 << 50 });
    assert_eq!(device.tensor(&[1, 2], [2])?.to_vec()?, [1, 2]);
    Ok(())
}
