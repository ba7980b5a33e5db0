//! What a process and its directory take from the machine, as the system sees it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result};

/// The blocks of the files in and below `dir`. One that is deleted meanwhile counts for nothing.
pub fn disk_bytes(dir: &Path) -> Result<f64> {
    let bytes = |entry: fs::DirEntry| match entry.metadata().ok()? {
        metadata if metadata.is_dir() => disk_bytes(&entry.path()).ok(),
        metadata => Some((metadata.blocks() * 512) as f64),
    };
    Ok(fs::read_dir(dir)?.flatten().filter_map(bytes).sum())
}

/// Resident memory, apart from mapped files, which the system takes back when it likes.
pub fn memory_bytes(pid: u32) -> Result<f64> {
    Ok(status(pid, "RssAnon:")? * 1024.0)
}

pub fn threads(pid: u32) -> Result<f64> {
    status(pid, "Threads:")
}

pub fn open_files(pid: u32) -> Result<f64> {
    Ok(fs::read_dir(format!("/proc/{pid}/fd"))?.count() as f64)
}

fn status(pid: u32, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))
        .context("this measurement needs Linux's /proc")?;
    let value = status.lines().find_map(|line| line.strip_prefix(field));
    let value = value.with_context(|| format!("/proc/{pid}/status has no {field}"))?;
    Ok(value.trim_end_matches("kB").trim().parse()?)
}
