//! A stand-in for `libnvidia-ml.so.1`, with the functions and layouts of `nvml.h` that the exporter uses.
//!
//! Device 0 supports everything. Device 1 has no utilisation, energy or counters, as under MIG.
//! Device 2 falls off the bus once the file `lost` exists in the working directory.
#![allow(non_snake_case, clippy::missing_safety_doc)]

use std::{ffi::c_char, path::Path};

const SUCCESS: u32 = 0;
const NOT_SUPPORTED: u32 = 3;
const GPU_IS_LOST: u32 = 15;

/// A handle is its device's index plus one.
type Device = usize;

#[repr(C)]
pub struct Memory {
    version: u32,
    total_reserved_free_used: [u64; 4],
}

#[repr(C)]
pub struct Metric {
    id: u32,
    result: u32,
    value: f64,
    names: [*const c_char; 3],
}

#[repr(C)]
pub struct Metrics {
    version: u32,
    count: u32,
    samples: [usize; 2],
    metrics: [Metric; 2],
}

fn answer<T>(device: Device, under_mig: bool, out: &mut T, value: T) -> u32 {
    match device {
        2 if !under_mig => NOT_SUPPORTED,
        3 if Path::new("lost").exists() => GPU_IS_LOST,
        _ => {
            *out = value;
            SUCCESS
        }
    }
}

unsafe fn write(text: String, out: *mut u8) -> u32 {
    // SAFETY: callers give at least 64 bytes, as nvml.h asks.
    unsafe { out.copy_from(format!("{text}\0").as_ptr(), text.len() + 1) };
    SUCCESS
}

macro_rules! export {
    ($($name:ident($($argument:tt: $type:ty),*) => $body:expr;)+) => {
        $(#[unsafe(no_mangle)] pub unsafe extern "C" fn $name($($argument: $type),*) -> u32 { $body })+
    };
}

export! {
    nvmlInit_v2() => SUCCESS;
    nvmlShutdown() => SUCCESS;
    nvmlDeviceGetCount_v2(out: &mut u32) => answer(1, true, out, 3);
    nvmlDeviceGetHandleByIndex_v2(index: u32, out: &mut Device) => answer(1, true, out, index as Device + 1);
    nvmlDeviceGetUUID(device: Device, out: *mut u8, _: u32) => unsafe { write(format!("GPU-{device}"), out) };
    nvmlDeviceGetName(_: Device, out: *mut u8, _: u32) => unsafe { write("Stand-in".into(), out) };
    nvmlDeviceGetUtilizationRates(device: Device, out: &mut [u32; 2]) => answer(device, false, out, [75, 25]);
    nvmlDeviceGetMemoryInfo_v2(device: Device, out: &mut Memory) =>
        answer(device, true, &mut out.total_reserved_free_used, [8 << 30, 0, 6 << 30, 2 << 30]);
    nvmlDeviceGetPowerUsage(device: Device, out: &mut u32) => answer(device, true, out, 250_500);
    nvmlDeviceGetTotalEnergyConsumption(device: Device, out: &mut u64) => answer(device, false, out, 9_000);
    nvmlDeviceGetTemperature(device: Device, _: u32, out: &mut u32) => answer(device, true, out, 61);
    nvmlDeviceGetClockInfo(device: Device, clock: u32, out: &mut u32) => answer(device, true, out, 1000 * clock);
    nvmlDeviceGetCurrentClocksThrottleReasons(device: Device, out: &mut u64) => answer(device, true, out, 0x24);
    nvmlGpmQueryDeviceSupport(device: Device, out: &mut [u32; 2]) => answer(device, true, &mut out[1], u32::from(device == 1));
    nvmlGpmSampleAlloc(out: &mut usize) => answer(1, true, out, 1);
    nvmlGpmSampleFree(_: usize) => SUCCESS;
    nvmlGpmSampleGet(_: Device, _: usize) => SUCCESS;
    nvmlGpmMetricsGet(request: &mut Metrics) => {
        for metric in &mut request.metrics {
            // Occupancy is metric 3. Tensor activity fails alone.
            (metric.result, metric.value) = if metric.id == 3 { (SUCCESS, 12.5) } else { (NOT_SUPPORTED, 0.0) };
            metric.names = [c"".as_ptr(); 3];
        }
        SUCCESS
    };
}
