//! Reads what a process uses, and times work.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::support::Process;

fn about(process: &Process, file: &str) -> String {
    fs::read_to_string(format!("/proc/{}/{file}", process.pid().as_raw_nonzero())).unwrap()
}

/// The 14th and 15th fields of `stat` count hundredths of a second.
pub fn cpu_seconds(process: &Process) -> f64 {
    let stat = about(process, "stat");
    stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}

pub fn resident_mib(process: &Process) -> u64 {
    status_in_mib(process, "VmRSS:")
}

pub fn peak_mib(process: &Process) -> u64 {
    status_in_mib(process, "VmHWM:")
}

fn status_in_mib(process: &Process, field: &str) -> u64 {
    let status = about(process, "status");
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() >> 10
}

pub fn folder_mib(folder: &Path) -> u64 {
    let entries = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    entries.filter_map(|entry| entry.metadata().ok()).map(|file| file.len()).sum::<u64>() >> 20
}

pub fn timed(work: impl FnOnce()) -> Duration {
    let began = Instant::now();
    work();
    began.elapsed()
}

pub fn sorted(times: impl IntoIterator<Item = Duration>) -> Vec<Duration> {
    let mut times = Vec::from_iter(times);
    times.sort();
    times
}

pub fn median(samples: usize, mut work: impl FnMut()) -> Duration {
    sorted((0..samples).map(|_| timed(&mut work)))[samples / 2]
}
