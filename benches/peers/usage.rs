//! What processes use, from Linux's `/proc`.

use std::fs;

fn read(path: String) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

/// A process and all that it has started.
pub fn family(process: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let children: String =
        threads.map(|thread| read(format!("{}/children", thread.path().display()))).collect();
    children.split_whitespace().flat_map(|child| family(child.parse().unwrap())).chain([process]).collect()
}

/// The CPU seconds of a process itself, and of the children that it has waited for.
pub fn cpu_seconds(process: u32) -> (f64, f64) {
    let stat = read(format!("/proc/{process}/stat"));
    let fields: Vec<f64> =
        stat.rsplit(") ").next().unwrap().split(' ').map(|field| field.parse().unwrap_or(0.0)).collect();
    // The unit is a hundredth of a second.
    ((fields[11] + fields[12]) / 100.0, (fields[13] + fields[14]) / 100.0)
}
