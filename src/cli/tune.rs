//! `tune`: measuring a site's rates, for its machine file.

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::{Args, ValueHint};

use super::Answer;
use crate::api;
use crate::comm::Comm;
use crate::error::Result;
use crate::exchange::measure_link;
use crate::geometry::{Dims, Domain, Precision, Region, View};
use crate::memory::{Block, Buffer, Limits, Pool};
use crate::site::{Site, VERSION};
use crate::store::{ArrayName, Claim, Contents, Dtype, Metadata, Output, WriteOptions, folder_of};

const MIB: usize = 1 << 20;
/// For each core: more than its part of any cache.
const SWEPT_BYTES: usize = 64 * MIB;
const TRIES: usize = 5;
/// A node writes this much in each trial, or one piece from each of its ranks if that is more.
const NODE_BYTES: usize = 128 * MIB;
const PIECE_BYTES: usize = 8 * MIB;

#[derive(Args)]
pub struct Tune {
    /// The machine file to write
    #[arg(value_name = "FILE", value_hint = ValueHint::FilePath)]
    file: PathBuf,
    /// A folder on the file system that jobs will use [default: beside FILE]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    scratch: Option<PathBuf>,
    /// Replace FILE
    #[arg(long)]
    overwrite: bool,
}

impl Tune {
    pub fn run(self, comm: &Comm) -> Result<Answer> {
        let (comm, nodes) = &comm.by_node();
        let claim = Claim::plain(comm, &self.file, self.overwrite, &[])?;
        let folder = self.scratch.as_deref().unwrap_or(folder_of(&self.file));
        let [per_rank, per_node, total] = file_rates(comm, folder, nodes.most_ranks)?;

        let rate = |key: &str, rate: f64, meaning: &str| format!("{key} = \"{:.4}GB/s\"  # {meaning}\n", rate / 1e9);
        let mut text = format!("# Measured by `vastfft tune` on {} rank(s) of {} node(s).\n", comm.size(), nodes.count);
        text += &format!("version = {VERSION}\n");
        text += &rate("levels", levels_rate(comm)?, "of one core, through one level of an FFT");
        text += &rate("memory", memory_rate(comm)?, "of one core, reading and writing an array while all do");
        text += &rate("file_per_rank", per_rank, "of one rank that writes alone");
        text += &rate("file_per_node", per_node, "of one node that writes alone");
        if let Some((link, latency)) = measure_link(comm, nodes) {
            text += &rate("file_total", total, "of all these nodes together");
            text += &rate("link", link, "of one node each way, while link_nodes nodes talk to each other");
            text += &format!("link_nodes = {}\nlatency = {latency:.3e}  # seconds\n", nodes.count);
        } else {
            text += "# One node cannot measure file_total, link and latency.\n";
        }
        claim.publish_bytes(text.as_bytes())?;
        let report: toml::Table = text.parse().expect("it is written as TOML");
        Ok(Answer::summary(&report, text.trim_end()))
    }
}

/// Collective: the slowest rank's time, from a common start.
fn seconds(comm: &Comm, work: impl FnOnce() -> Result<()>) -> Result<f64> {
    comm.barrier();
    let began = Instant::now();
    comm.together(work())?;
    Ok(comm.largest(began.elapsed().as_nanos() as usize) as f64 * 1e-9)
}

/// Of the slowest rank, on lines that stay in a core's own cache.
fn levels_rate(comm: &Comm) -> Result<f64> {
    let (lines, length) = (16, 1024usize);
    let bench = api::Bench {
        shape: vec![lines, length],
        domain: Domain::Complex,
        precision: Precision::Single,
        axes: Some(vec![1]),
        transposed: false,
        reps: 100,
        threads: Some(1),
        grid: None,
        site: Site::ASSUMED,
    };
    let seconds = comm.together(api::bench(&Comm::alone(), &bench))?.min_seconds;
    let bytes = lines * length * Dtype::Complex64.bytes() * length.ilog2() as usize;
    Ok(comm.smallest((bytes as f64 / seconds) as usize) as f64)
}

fn memory_rate(comm: &Comm) -> Result<f64> {
    let Limits { threads, memory } = Limits::of(comm);
    let len = SWEPT_BYTES.min(memory / 2 / threads).div_ceil(size_of::<f32>()).max(1);
    let pool = comm.together(Pool::new(threads))?;
    let mut array = comm.together(Buffer::<f32>::zeroed(threads * len))?;
    let mut shortest = f64::INFINITY;
    for _ in 0..TRIES {
        let sweep = || {
            pool.for_each_item(array.chunks_mut(len), |_, part| black_box(part).iter_mut().for_each(|x| *x += 1.0));
            Ok(())
        };
        shortest = shortest.min(seconds(comm, sweep)?);
    }
    Ok((len * size_of::<f32>()) as f64 / shortest)
}

/// Of one rank, of one node and of all, in writing and syncing an output as a job does. It is never published.
fn file_rates(comm: &Comm, folder: &Path, per_node: usize) -> Result<[f64; 3]> {
    let name = ArrayName::File { path: folder.join("vastfft-tune.npy"), dataset: None };
    let claim = Claim::new(comm, &name, &WriteOptions::new().overwrite(true), &[])?;
    let len = PIECE_BYTES / size_of::<f32>();
    let mut piece = comm.together(Buffer::<f32>::zeroed(len))?;
    // A file system may compress values that are alike.
    piece
        .iter_mut()
        .zip(0u32..)
        .for_each(|(real, at)| *real = f32::from_bits(at.wrapping_pow(3).wrapping_mul(0x9e37_79b9)));
    let mut rate_of = |writers: usize| -> Result<f64> {
        let each = (NODE_BYTES / PIECE_BYTES).div_ceil(writers.min(per_node));
        let shape = Dims::new(&[writers * each, len]);
        let mut output = Output::create(
            &claim,
            &Contents { shape, dtype: Dtype::Float32, metadata: Metadata::default(), attributes: Default::default() },
        )?;
        let mut rows = comm.rank() * each..((comm.rank() + 1) * each).min(shape[0]);
        let write = || {
            comm.together(rows.try_for_each(|row| {
                let region = Region::whole(&shape).with(0, row..row + 1);
                output.write(&Block::new(&mut piece, View::packed(&region, Domain::Real)))
            }))?;
            output.sync()
        };
        Ok((shape[0] * PIECE_BYTES) as f64 / seconds(comm, write)?)
    };
    let (alone, first_node) = (rate_of(1)?, comm.share(0, Some(comm.node().size())));
    let node = if first_node > 1 { rate_of(first_node)? } else { alone };
    Ok([alone, node, if first_node < comm.size() { rate_of(comm.size())? } else { node }])
}
