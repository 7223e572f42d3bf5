//! This machine's GPUs, through NVML.

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

use infercanary_model::gpu::{Field, GpuSample};
use nvml_wrapper::{
    Device, Nvml,
    enum_wrappers::device::{Clock, TemperatureSensor},
    enums::gpm::GpmMetricId,
    error::NvmlError,
    gpm::{GpmSample, gpm_metrics_get},
};
use tokio::sync::Mutex;

/// Occupancy is measured between two samples, which NVML wants over 100 ms apart.
const FRESH: Duration = Duration::from_millis(150);
/// A failing GPU can block NVML for a long time, and a scrape must not wait for it.
const PATIENCE: Duration = Duration::from_secs(2);

static NVML: LazyLock<Option<Nvml>> = LazyLock::new(|| {
    Nvml::init()
        .inspect_err(|error| tracing::info!("no local GPU is read, as NVML is not available: {error}"))
        .ok()
});
static READER: Mutex<Reader> = Mutex::const_new(Reader { read_at: None, devices: Vec::new() });

struct Reader {
    read_at: Option<Instant>,
    devices: Vec<Slot>,
}

#[derive(Default)]
struct Slot {
    /// Keeps the names of a device that no longer answers.
    sample: GpuSample,
    counters: Option<GpmSample<'static>>,
}

/// The GPUs of this machine. There are none without a driver, which is logged once.
pub async fn local_gpus() -> Vec<GpuSample> {
    let read = async {
        let mut reader = READER.lock().await;
        tokio::task::spawn_blocking(move || reader.read()).await
    };
    tokio::time::timeout(PATIENCE, read).await.ok().and_then(Result::ok).unwrap_or_default()
}

impl Reader {
    fn read(&mut self) -> Vec<GpuSample> {
        if let Some(nvml) = NVML.as_ref()
            && self.read_at.is_none_or(|at| at.elapsed() > FRESH)
        {
            // A device that has gone from the count stays here, as lost.
            let count = self.devices.len().max(nvml.device_count().unwrap_or(0) as usize);
            self.devices.resize_with(count, Slot::default);
            (0..).zip(&mut self.devices).for_each(|(index, slot)| slot.read(nvml, index));
            self.read_at = Some(Instant::now());
        }
        self.devices.iter().map(|slot| slot.sample.clone()).collect()
    }
}

impl Slot {
    fn read(&mut self, nvml: &'static Nvml, index: u32) {
        let sample = &mut self.sample;
        sample.fields.clear();
        (sample.index, sample.throttle_reasons) = (index.to_string(), None);
        let device = nvml.device_by_index(index);
        let lost = |device: &Device<'_>| matches!(device.utilization_rates(), Err(NvmlError::GpuLost));
        sample.lost = device.as_ref().map_or_else(|error| !matches!(error, NvmlError::NoPermission), lost);
        let Some(device) = device.ok().filter(|_| !sample.lost) else { return };
        if sample.uuid.is_empty() {
            (sample.uuid, sample.name) =
                (device.uuid().unwrap_or_default(), device.name().unwrap_or_default());
        }
        let (busy, memory) = (device.utilization_rates().ok(), device.memory_info().ok());
        let hertz = |clock| device.clock_info(clock).ok().map(|megahertz| f64::from(megahertz) * 1e6);
        let fields = [
            (Field::Utilization, busy.as_ref().map(|busy| f64::from(busy.gpu) / 100.0)),
            (Field::MemoryActivity, busy.as_ref().map(|busy| f64::from(busy.memory) / 100.0)),
            (Field::MemoryUsed, memory.as_ref().map(|memory| memory.used as f64)),
            (Field::MemoryTotal, memory.as_ref().map(|memory| memory.total as f64)),
            (Field::Power, device.power_usage().ok().map(|milliwatts| f64::from(milliwatts) / 1e3)),
            (
                Field::Energy,
                device.total_energy_consumption().ok().map(|millijoules| millijoules as f64 / 1e3),
            ),
            (Field::Temperature, device.temperature(TemperatureSensor::Gpu).ok().map(f64::from)),
            (Field::SmClock, hertz(Clock::SM)),
            (Field::MemoryClock, hertz(Clock::Memory)),
        ];
        sample.fields.extend(fields.into_iter().filter_map(|(field, value)| Some((field, value?))));
        sample.throttle_reasons = device.current_throttle_reasons().ok().map(|reasons| reasons.bits());
        self.read_counters(nvml, &device);
    }

    /// Occupancy and tensor activity since the last reading, on cards that count them.
    fn read_counters(&mut self, nvml: &'static Nvml, device: &Device<'static>) {
        let now = device.gpm_support().unwrap_or(false).then(|| device.gpm_sample().ok()).flatten();
        if let Some((before, now)) = self.counters.as_ref().zip(now.as_ref()) {
            let results =
                gpm_metrics_get(nvml, before, now, &[GpmMetricId::SmOccupancy, GpmMetricId::AnyTensorUtil]);
            for (field, result) in
                [Field::SmOccupancy, Field::TensorActivity].into_iter().zip(results.unwrap_or_default())
            {
                let percent = result.ok().map(|result| result.value).filter(|value| value.is_finite());
                self.sample.fields.extend(percent.map(|percent| (field, percent / 100.0)));
            }
        }
        self.counters = now;
    }
}
