//! GPUs on another host, from the metrics page of an infercanary exporter or a dcgm-exporter.

use std::collections::BTreeMap;

use infercanary_model::{
    gpu::{Field, GpuSample, THROTTLE_REASONS},
    limits, text,
};

use super::exposition::{self, Series};

const MIB: f64 = 1_048_576.0;
const OURS: &str = "infercanary_gpu_";
const THEIRS: &str = "DCGM_FI_";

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

/// The devices on a page.
pub fn parse(page: &str) -> Vec<GpuSample> {
    let mut devices = BTreeMap::new();
    for series in exposition::parse(page, &[OURS, THEIRS]) {
        if let Some(name) = series.name.strip_prefix(OURS) {
            read_ours(name, &series, device(&mut devices, &series, ["gpu", "uuid", "gpu_model"]));
        } else if let Some(name) = series.name.strip_prefix(THEIRS) {
            read_dcgm(name, series.value, device(&mut devices, &series, ["gpu", "UUID", "modelName"]));
        }
    }
    devices.into_values().take(limits::GPUS).collect()
}

fn device<'a>(
    devices: &'a mut BTreeMap<[String; 2], GpuSample>,
    series: &Series<'_>,
    labels: [&str; 3],
) -> &'a mut GpuSample {
    let [index, uuid, name] = labels.map(|key| text::one_line(series.label(key).unwrap_or_default(), 64));
    devices.entry([index.clone(), uuid.clone()]).or_insert(GpuSample {
        index,
        uuid,
        name,
        ..GpuSample::default()
    })
}

fn read_ours(name: &str, series: &Series<'_>, device: &mut GpuSample) {
    match name {
        "up" => device.lost = series.value == 0.0,
        "throttled" => {
            let reason = THROTTLE_REASONS.iter().find(|(_, reason)| series.label("reason") == Some(reason));
            *device.throttle_reasons.get_or_insert(0) |=
                reason.filter(|_| series.value > 0.0).map_or(0, |(bit, _)| *bit);
        }
        _ => device.fields.extend(name.parse::<Field>().map(|field| (field, series.value))),
    }
}

fn read_dcgm(name: &str, value: f64, device: &mut GpuSample) {
    if let Some((_, field, factor)) = DCGM.iter().find(|(known, ..)| *known == name) {
        device.fields.insert(*field, value * factor);
    } else if matches!(name, "DEV_CLOCK_THROTTLE_REASONS" | "DEV_CLOCKS_EVENT_REASONS") {
        device.throttle_reasons = Some(value as u64);
    }
}
