//! Readings of GPUs, and what they say about a run.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    Figure, Figures, named_enum,
    statistics::{Level, rise, total},
};

named_enum! {
    /// A reading of one device. Its series is `infercanary_gpu_` and its name.
    Field {
        /// Share of time in which any kernel ran. This is not occupancy.
        Utilization = "utilization_ratio",
        /// Share of time in which memory was read or written.
        MemoryActivity = "memory_activity_ratio",
        /// Memory in use.
        MemoryUsed = "memory_used_bytes",
        /// Memory installed.
        MemoryTotal = "memory_size_bytes",
        /// Power draw.
        Power = "power_watts",
        /// Energy used since the driver was loaded.
        Energy = "energy_joules_total",
        /// Core temperature.
        Temperature = "temperature_celsius",
        /// Clock of the streaming multiprocessors.
        SmClock = "sm_clock_hertz",
        /// Clock of the memory.
        MemoryClock = "memory_clock_hertz",
        /// Resident warps as a share of the most that fit.
        SmOccupancy = "sm_occupancy_ratio",
        /// Share of time in which tensor cores worked.
        TensorActivity = "tensor_activity_ratio",
    }
}

/// NVML's reasons for lowered clocks, by bit.
pub const THROTTLE_REASONS: [(u64, &str); 9] = [
    (0x1, "idle"),
    (0x2, "application_clocks"),
    (0x4, "power_cap"),
    (0x8, "hardware_slowdown"),
    (0x10, "sync_boost"),
    (0x20, "software_thermal"),
    (0x40, "hardware_thermal"),
    (0x80, "power_brake"),
    (0x100, "display_clocks"),
];

/// The reasons that heat or power cause. The others are settings or idleness.
const HEAT_OR_POWER: u64 = 0x4 | 0x8 | 0x20 | 0x40 | 0x80;

/// One reading of one device. What the device does not support is absent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GpuSample {
    /// Its index on its host.
    pub index: String,
    pub uuid: String,
    pub name: String,
    /// It has fallen off the bus.
    pub lost: bool,
    pub fields: BTreeMap<Field, f64>,
    /// The bits of [`THROTTLE_REASONS`].
    pub throttle_reasons: Option<u64>,
}

impl GpuSample {
    fn get(&self, field: Field) -> Option<f64> {
        self.fields.get(&field).copied()
    }
}

/// The kind and number of devices, such as `2 x NVIDIA L4`.
pub(crate) fn describe(devices: &[GpuSample]) -> String {
    let mut counts = BTreeMap::<&str, usize>::new();
    for device in devices {
        *counts.entry(&device.name).or_default() += 1;
    }
    let kinds: Vec<_> = counts.iter().map(|(name, count)| format!("{count} x {name}")).collect();
    // It becomes a label, and some stores refuse a scrape over a long one.
    kinds.join(", ").chars().take(256).collect()
}

fn sum(devices: &[GpuSample], field: Field) -> Option<f64> {
    total(devices.iter().map(|device| device.get(field)))
}

/// A field's mean over devices, missing unless all have it.
pub(crate) fn mean(devices: &[GpuSample], field: Field) -> Option<f64> {
    Some(sum(devices, field)? / devices.len() as f64)
}

/// The readings of a target's devices over a run.
#[derive(Debug, Default)]
pub(crate) struct GpuLog {
    utilization: Level,
    occupancy: Level,
    clock: Level,
    temperature: Level,
    throttled: Level,
    power: Level,
    last_energy: Option<f64>,
    /// The first and the last moment at which the energy counter had just moved, with its value.
    energy_steps: Option<[(Duration, f64); 2]>,
}

impl GpuLog {
    pub(crate) fn add(&mut self, at: Duration, devices: &[GpuSample]) {
        self.utilization.add(mean(devices, Field::Utilization));
        self.occupancy.add(mean(devices, Field::SmOccupancy));
        self.clock.add(mean(devices, Field::SmClock));
        self.power.add(sum(devices, Field::Power));
        devices.iter().for_each(|device| self.temperature.add(device.get(Field::Temperature)));
        let reasons =
            devices.iter().filter_map(|device| device.throttle_reasons).reduce(|all, bits| all | bits);
        self.throttled.add(reasons.map(|bits| f64::from(u8::from(bits & HEAT_OR_POWER != 0))));

        let energy = sum(devices, Field::Energy);
        match (rise(self.last_energy, energy), energy) {
            (Some(0.0), _) => {}
            (Some(_), Some(energy)) => self.energy_steps.get_or_insert([(at, energy); 2])[1] = (at, energy),
            _ => self.energy_steps = None,
        }
        self.last_energy = energy;
    }

    pub(crate) fn finish(&self, duration: Duration, figures: &mut Figures) {
        // dcgm-exporter refreshes every 30 s, so the counter's rise over a whole run can be far off.
        // Between two of its moves it is exact, and that rate is taken for the run.
        let counted = self.energy_steps.filter(|[first, last]| (last.0 - first.0) * 2 > duration);
        let watts = counted.map(|[first, last]| (last.1 - first.1) / (last.0 - first.0).as_secs_f64());
        figures.set(Figure::Energy, watts.or(self.power.mean()).map(|watts| watts * duration.as_secs_f64()));
        figures.set(Figure::MeanGpu, self.utilization.mean());
        figures.set(Figure::PeakGpu, self.utilization.peak());
        figures.set(Figure::MeanOccupancy, self.occupancy.mean());
        figures.set(Figure::MeanClock, self.clock.mean());
        figures.set(Figure::PeakTemperature, self.temperature.peak());
        figures.set(Figure::Throttled, self.throttled.mean());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn energy_is_right_though_the_counter_refreshes_slowly() {
        let (mut log, mut figures) = (GpuLog::default(), Figures::default());
        for second in 0..=100_u32 {
            let joules = f64::from((second + 20) / 30 * 30) * 200.0;
            let device = GpuSample { fields: [(Field::Energy, joules)].into(), ..GpuSample::default() };
            log.add(Duration::from_secs(second.into()), &[device]);
        }
        log.finish(Duration::from_secs(100), &mut figures);
        assert_eq!(figures.iter().collect::<Vec<_>>(), [(Figure::Energy, 20_000.0)]);
    }
}
