//! Which of a target's GPUs get series. A page that names new ones at every reading must not fill the store.

use std::{collections::HashMap, time::Instant};

use infercanary_model::{gpu::GpuSample, limits};

use crate::budget::DAY;

/// Enough for the largest host to be replaced three times in a day.
const MOST_A_DAY: usize = 4 * limits::GPUS;

/// When each device was last shown, by its labels.
#[derive(Default)]
pub(crate) struct Devices(HashMap<[String; 3], Instant>);

impl Devices {
    /// The devices of a reading that are known, or that there is room for.
    pub(crate) fn admit(&mut self, reading: &[GpuSample], now: Instant) -> Vec<GpuSample> {
        self.0.retain(|_, shown| now.duration_since(*shown) < DAY);
        let mut admitted = reading.to_vec();
        admitted.retain(|gpu| {
            let labels = [&gpu.index, &gpu.uuid, &gpu.name].map(String::clone);
            let fits = self.0.len() < MOST_A_DAY || self.0.contains_key(&labels);
            self.0.extend(fits.then_some((labels, now)));
            fits
        });
        admitted
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn known_devices_stay_and_new_ones_wait_a_day_for_room() {
        let (mut devices, start) = (Devices::default(), Instant::now());
        let mut admit = |uuids: std::ops::Range<usize>, after| {
            let gpu = |uuid: usize| GpuSample { uuid: uuid.to_string(), ..GpuSample::default() };
            devices.admit(&uuids.map(gpu).collect::<Vec<_>>(), start + after).len()
        };
        assert_eq!([admit(0..300, Duration::ZERO), admit(250..260, DAY / 2)], [256, 6]);
        assert_eq!(admit(300..600, DAY), 250);
    }
}
