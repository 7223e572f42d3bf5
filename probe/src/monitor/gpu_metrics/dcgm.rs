//! NVIDIA's dcgm-exporter.

use infercanary_model::gpu::{Field, GpuSample};

use crate::monitor::exposition::Series;

const MIB: f64 = 1_048_576.0;

/// dcgm-exporter's names after `DCGM_FI_`, and what turns their units into ours.
const DCGM: [(&str, Field, f64); 10] = [
    ("DEV_GPU_UTIL", Field::Utilization, 0.01),
    ("DEV_MEM_COPY_UTIL", Field::MemoryActivity, 0.01),
    ("DEV_FB_USED", Field::MemoryUsed, MIB),
    ("DEV_POWER_USAGE", Field::Power, 1.0),
    ("DEV_TOTAL_ENERGY_CONSUMPTION", Field::Energy, 1e-3),
    ("DEV_GPU_TEMP", Field::Temperature, 1.0),
    ("DEV_SM_CLOCK", Field::SmClock, 1e6),
    ("DEV_MEM_CLOCK", Field::MemoryClock, 1e6),
    ("PROF_SM_OCCUPANCY", Field::SmOccupancy, 1.0),
    ("PROF_PIPE_TENSOR_ACTIVE", Field::TensorActivity, 1.0),
];

pub(super) fn read(name: &str, series: &Series<'_>, device: &mut GpuSample) {
    if let Some((_, field, factor)) = DCGM.iter().find(|(known, ..)| *known == name) {
        device.fields.insert(*field, series.value * factor);
    } else if matches!(name, "DEV_CLOCK_THROTTLE_REASONS" | "DEV_CLOCKS_EVENT_REASONS") {
        device.throttle_reasons = Some(series.value as u64);
    }
}
