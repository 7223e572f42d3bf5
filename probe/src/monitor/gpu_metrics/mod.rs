//! GPUs on another host, from the metrics page of an exporter there.

mod dcgm;

use std::collections::BTreeMap;

use infercanary_model::{
    gpu::{Field, GpuSample, THROTTLE_REASONS},
    limits, text,
};

use super::exposition::{self, Series};

/// What an exporter's series begin with, its labels for a device's index, UUID and name, and its reader.
type Vendor = (&'static str, [&'static str; 3], fn(&str, &Series<'_>, &mut GpuSample));

const VENDORS: [Vendor; 2] = [
    ("infercanary_gpu_", ["gpu", "uuid", "gpu_model"], read_ours),
    ("DCGM_FI_", ["gpu", "UUID", "modelName"], dcgm::read),
];

pub fn parse(page: &str) -> Vec<GpuSample> {
    let mut devices = BTreeMap::new();
    for series in exposition::parse(page, &VENDORS.map(|(prefix, ..)| prefix)) {
        for (prefix, labels, read) in VENDORS.iter().filter(|(prefix, ..)| series.name.starts_with(prefix)) {
            let [index, uuid, name] =
                labels.map(|key| text::one_line(series.label(key).unwrap_or_default(), 64));
            let device = devices.entry([index.clone(), uuid.clone()]);
            read(
                &series.name[prefix.len()..],
                &series,
                device.or_insert(GpuSample { index, uuid, name, ..GpuSample::default() }),
            );
        }
    }
    devices.into_values().take(limits::GPUS).collect()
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
