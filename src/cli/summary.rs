//! Reports as people read them.

use std::fmt;

use crate::error::Shown;
use crate::geometry::Bytes;
use crate::job::Report;

/// A time that prints as `4.1 ms`, `2.38 s` or `1 h 05 min`.
pub struct Time(pub f64);

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whole = self.0 as u64;
        match whole {
            0 => write!(f, "{:.1} ms", self.0 * 1e3),
            1..60 => write!(f, "{:.2} s", self.0),
            60..3600 => write!(f, "{} min {:02} s", whole / 60, whole % 60),
            _ => write!(f, "{} h {:02} min", whole / 3600, whole / 60 % 60),
        }
    }
}

/// As shapes and grids are typed: `4x8`.
pub fn crossed(lengths: &[usize]) -> String {
    lengths.iter().map(usize::to_string).collect::<Vec<_>>().join("x")
}

pub fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

/// Where and how a job runs, in one line.
pub fn arrangement(report: &Report) -> String {
    let ranks = counted(report.ranks, "rank");
    let grid = if report.grid == [report.ranks] { String::new() } else { format!(" (grid {})", crossed(&report.grid)) };
    format!("{} on {ranks}{grid}, {}", report.mode, counted(report.exchanges, "exchange"))
}

pub fn of_job(output: &str, report: &Report) -> String {
    let resumed = if report.resumed == Some(true) { ", resumed" } else { "" };
    let mut lines = vec![
        format!("wrote {}: {} {}", Shown(output), crossed(&report.shape), report.dtype),
        format!("  run      {}{resumed}", arrangement(report)),
    ];
    lines.extend(report.seconds.map(|seconds| {
        let [total, read, transform, write] = [seconds.total, seconds.read, seconds.transform, seconds.write].map(Time);
        format!("  time     {total}: read {read}, transform {transform}, write {write}")
    }));
    lines.extend(report.peak_bytes_per_rank.map(|peak| {
        format!("  memory   peak {} per rank, of {} planned", Bytes(peak), Bytes(report.planned_bytes_per_rank))
    }));
    lines.extend((report.scratch_bytes > 0).then(|| format!("  scratch  {}", Bytes(report.scratch_bytes))));
    lines.push(match report.estimated_error {
        Some(error) => format!("  check    passed, estimated error {error:.1e}"),
        None => "  check    not run".to_owned(),
    });
    lines.join("\n")
}
