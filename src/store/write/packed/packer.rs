//! One rank's part in packing: in each step it gets the values of a share, encodes its chunks and writes them.

use std::sync::OnceLock;

use super::hdf5::Hdf5Target;
use super::ledger::{self, Ledger};
use super::target::{self, ChunkTarget};
use super::zarr::ZarrTarget;
use crate::error::Result;
use crate::geometry::{Domain, Region, View};
use crate::memory::{Buffer, PerThread, Pool};
use crate::store::describe::codec::Encoder;
use crate::store::describe::packing::Packing;
use crate::store::publish::refusal::OutputKind;
use crate::store::runs::run_len;
use crate::store::write::convert::Conversion;
use crate::store::{Claim, Contents};

/// Fills the start of a buffer with the values of a box, of the output's type and in C order.
pub type Fill<'a> = &'a mut dyn FnMut(&Region, &mut [u8]) -> Result<()>;

/// A chunk that is ready in its slot.
#[derive(Clone, Copy, Default)]
struct EncodedChunk {
    len: usize,
    /// Where an earlier run has written it.
    earlier_place: Option<usize>,
}

pub struct Packer {
    pub(super) claim: Claim,
    pub(super) packing: Packing,
    pub shares: Conversion,
    target: Box<dyn ChunkTarget>,
    /// If the job has checkpoints. Its journal then answers for the hidden files.
    ledger: Option<Ledger>,
    /// A share's values, and a slot for each of its chunks.
    values: Buffer<u8>,
    slots: Buffer<u8>,
}

impl Packer {
    /// The hidden files that it makes.
    pub const ROLES: [&str; 2] = [target::ROLE, ledger::ROLE];

    /// Collective. A job with checkpoints gives a number that it keeps from run to run. While another job appends to
    /// the same file, `waiting` is called now and then, and may give up.
    pub fn open(
        claim: &Claim,
        contents: &Contents,
        (packing, shares): (Packing, Conversion),
        job: Option<u32>,
        waiting: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Self> {
        let (comm, largest) = (&claim.comm, shares.shares.tile(0));
        let values = comm.together(Buffer::zeroed(largest.count() * packing.dtype.bytes()))?;
        let slots = Buffer::zeroed(packing.chunks_of(&largest).count() * Encoder::room(packing.chunk_bytes()));
        let slots = comm.together(slots)?;
        let remove = || Self::ROLES.iter().for_each(|role| claim.remove(role));
        let open_ledger = || {
            let opened = job.map(|job| Ledger::open(&claim.sibling(ledger::ROLE), job)).transpose();
            opened.map_err(|cause| claim.failure(&cause))
        };
        // One rank makes the file, so that the others do not race to.
        comm.on_first(|| {
            if job.is_none() {
                remove();
            }
            open_ledger().map(drop)
        })?;
        let ledger = comm.together(open_ledger())?;
        let target: Result<Box<dyn ChunkTarget>> = match &claim.target.kind {
            OutputKind::Zarr(array) => {
                ZarrTarget::open(claim, array, contents, packing).map(|zarr| Box::new(zarr) as _)
            }
            OutputKind::Hdf5(dataset) => {
                let file_claim = claim.on_file(waiting)?;
                Hdf5Target::open(claim, file_claim, dataset, contents, (packing, shares)).map(|h5| Box::new(h5) as _)
            }
            OutputKind::Npy | OutputKind::Plain => unreachable!("such an output is filled in place"),
        };
        if target.is_err() && job.is_none() {
            remove();
        }
        Ok(Self { claim: claim.clone(), packing, shares, target: target?, ledger, values, slots })
    }

    /// Collective: packs each rank's share of a step. With `may_reuse`, one that an earlier run has packed is not filled.
    pub fn pack(&mut self, step: usize, may_reuse: bool, pool: &Pool, fill: Fill<'_>) -> Result<()> {
        let (comm, share) = (self.claim.comm.clone(), self.shares.share(self.claim.comm.rank(), step));
        let chunks: Vec<_> = share.iter().flat_map(|share| self.packing.chunks_of(share).tiles()).collect();
        let reused = if may_reuse { self.fetch(&chunks) } else { None };
        let encoded = comm.together(match (share, reused) {
            (None, _) => Ok(Vec::new()),
            (_, Some(reused)) => Ok(reused),
            (Some(share), None) => fill(&share, &mut self.values).and_then(|()| self.encode(&share, &chunks, pool)),
        })?;
        let places = self.target.place(step, &encoded.iter().map(|chunk| chunk.len).collect::<Vec<_>>())?;

        let slots = self.slots.chunks(Encoder::room(self.packing.chunk_bytes()));
        let written =
            chunks.iter().zip(slots).zip(encoded).zip(places).try_for_each(|(((chunk, slot), encoded), place)| {
                if encoded.earlier_place == Some(place) {
                    return Ok(());
                }
                self.target.write(chunk, place, &slot[..encoded.len])?;
                let number = number_of(&self.packing, chunk);
                self.ledger.iter().try_for_each(|ledger| ledger.enter(number, place, &slot[..encoded.len]))
            });
        comm.together(written.map_err(|cause| self.claim.failure(&cause)))
    }

    /// Reads back all of these chunks, if an earlier run has left them whole.
    fn fetch(&mut self, chunks: &[Region]) -> Option<Vec<EncodedChunk>> {
        let (ledger, slots) = (self.ledger.as_ref()?, self.slots.chunks_mut(Encoder::room(self.packing.chunk_bytes())));
        let fetch = |(chunk, slot): (&Region, &mut [u8])| {
            let read = |place, bytes: &mut [u8]| self.target.read(chunk, place, bytes);
            let (place, len) = ledger.fetch(number_of(&self.packing, chunk), slot, read)?;
            Some(EncodedChunk { len, earlier_place: Some(place) })
        };
        chunks.iter().zip(slots).map(fetch).collect()
    }

    fn encode(&mut self, share: &Region, chunks: &[Region], pool: &Pool) -> Result<Vec<EncodedChunk>> {
        let (packing, values, failure) = (&self.packing, &self.values[..], OnceLock::new());
        let spares = PerThread::new(pool.threads(), || Ok(Vec::new()))?;
        let mut encoded = vec![EncodedChunk::default(); chunks.len()];
        let slots = self.slots.chunks_mut(Encoder::room(packing.chunk_bytes()));
        pool.for_each_item(chunks.iter().zip(slots).zip(&mut encoded), |thread, ((chunk, slot), encoded)| {
            let mut spare = spares.get(thread);
            match packing.encoder.encode(gather(packing, share, values, chunk, &mut spare), packing.dtype.bytes(), slot)
            {
                Ok(len) => encoded.len = len,
                Err(error) => _ = failure.set(error),
            }
        });
        failure.into_inner().map_or(Ok(encoded), Err)
    }

    /// Leaves all that is packed for a later run.
    pub fn suspend(mut self) {
        self.target.suspend();
    }

    /// Collective. Syncs the chunks and gives the output its name.
    pub fn publish(mut self) -> Result<()> {
        self.claim.comm.together(self.target.sync().map_err(|cause| self.claim.failure(&cause)))?;
        self.target.publish()
    }
}

impl Drop for Packer {
    fn drop(&mut self) {
        if self.ledger.is_none() {
            self.claim.remove(target::ROLE);
        }
    }
}

/// In C order.
fn number_of(packing: &Packing, chunk: &Region) -> usize {
    let counts = packing.shape.iter().zip(&*packing.chunk).map(|(len, step)| len.div_ceil(*step));
    counts.zip(&*packing.index_of(chunk)).fold(0, |number, (count, index)| number * count + index)
}

/// A chunk's values, from those of its share. At the array's ends it is filled up with zeros.
fn gather<'a>(packing: &Packing, share: &Region, values: &'a [u8], chunk: &Region, spare: &'a mut Vec<u8>) -> &'a [u8] {
    let (layout, bytes, last) = (View::packed(share, Domain::Real), packing.dtype.bytes(), chunk.ndim() - 1);
    let stored = if packing.is_chunked { Region { shape: packing.chunk, ..*chunk } } else { *chunk };
    let first = layout.offset(&chunk.start);
    if run_len(&layout, chunk) == stored.count() {
        return &values[first * bytes..][..stored.count() * bytes];
    }
    spare.clear();
    spare.resize(stored.count() * bytes, 0);
    let (padded, row_bytes) = (View::packed(&stored, Domain::Real), chunk.shape[last] * bytes);
    View { region: *chunk, ..layout }.for_each_line(last, |index, offset| {
        let row = &values[(first + offset) * bytes..][..row_bytes];
        spare[padded.offset(index) * bytes..][..row_bytes].copy_from_slice(row);
    });
    spare
}
