//! Reading and writing a distributed array, each rank its own part.

use std::path::Path;

use super::{Array, Context};
use crate::comm::fingerprint;
use crate::error::{Error, Result};
use crate::geometry::{Domain, Precision};
use crate::library::{Layout, Storage};
use crate::memory::{Block, Real};
use crate::store::{
    ArrayName, Claim, Contents, Conversion, Dtype, Metadata, Output, Packer, Packing, Record, Source, Surveys,
    WriteOptions,
};

impl Context {
    /// Fills an array, signal or spectrum, from one of the same shape: `file.h5:/path`, `file.npy`, or whatever else
    /// the command reads. Values are converted to the array's type; a missing or non-finite one is an error.
    /// A spectrum that the file records is brought to the plan's norm and shift. One of another transform is an error,
    /// and so is a spectrum for a signal.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("spectrum.h5");
    /// let world = vastfft::Context::alone()?;
    /// let mut plan = world.plan_real::<f32>(&vastfft::Spec::new(&[32, 45]))?;
    /// let mut field = plan.allocate()?;
    /// world.read("noise:32x45:float32", &mut field)?;
    /// plan.forward(&mut field)?;
    /// world.write(&path, &field)?;
    /// assert_eq!(world.shape_of(&path)?, [32, 23]);
    /// # Ok::<(), vastfft::Error>(())
    /// ```
    pub fn read<V>(&self, name: impl AsRef<Path>, array: &mut Array<V>) -> Result<()> {
        self.read_storage(name.as_ref(), &mut array.storage)
    }

    /// The shape of the array that [`read`](Self::read) would find under this name.
    pub fn shape_of(&self, name: impl AsRef<Path>) -> Result<Vec<usize>> {
        Ok(self.open("shape_of", name.as_ref(), None)?.shape().to_vec())
    }

    /// Writes an array to a new HDF5 file, .npy file or Zarr store, as the command does. The name appears only once the
    /// file is whole. In HDF5 and Zarr a spectrum records its transform, which the command's inverse then undoes with
    /// no flags.
    pub fn write<V>(&self, name: impl AsRef<Path>, array: &Array<V>) -> Result<()> {
        self.write_storage(name.as_ref(), &array.storage, &WriteOptions::new()).map_err(|error| {
            let error = error.retaining_remedies(|remedy| remedy.option == "overwrite");
            error.worded(|_| "call `Context::overwrite`".to_owned())
        })
    }

    /// As [`write`](Self::write), but replaces the file if it exists, unless it holds other arrays.
    pub fn overwrite<V>(&self, name: impl AsRef<Path>, array: &Array<V>) -> Result<()> {
        self.write_with(name, array, &WriteOptions::new().overwrite(true))
    }

    /// As [`write`](Self::write), with options. A time series goes into one file, which a crash leaves readable:
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let file = folder.path().join("run.h5").display().to_string();
    /// let world = vastfft::Context::alone()?;
    /// let field = world.plan_real::<f32>(&vastfft::Spec::new(&[32, 45]))?.allocate()?;
    /// for step in 0..3 {
    ///     let options = vastfft::WriteOptions::new().append(true).attribute("time", 0.1 * f64::from(step));
    ///     world.write_with(format!("{file}:/u/{step}"), &field, &options)?;
    /// }
    /// assert_eq!(world.shape_of(format!("{file}:/u/0"))?, [32, 45]);
    /// # Ok::<(), vastfft::Error>(())
    /// ```
    pub fn write_with<V>(&self, name: impl AsRef<Path>, array: &Array<V>, options: &WriteOptions) -> Result<()> {
        let written = self.write_storage(name.as_ref(), &array.storage, options);
        written.map_err(|error| error.worded(|remedy| format!("use `WriteOptions::{}`", remedy.option)))
    }

    fn open(&self, operation: &str, name: &Path, array: Option<&Storage>) -> Result<Source> {
        let name = self.comm().agree(operation, fingerprint(&(name, array.map(mark))), ArrayName::parse(name))?;
        let surveys = Surveys::together(self.comm(), std::slice::from_ref(&name))?;
        let source = self.comm().together(Source::open_surveyed(&name, None, &surveys))?;
        source.agree(self.comm())?;
        Ok(source)
    }

    pub(super) fn read_storage(&self, name: &Path, array: &mut Storage) -> Result<()> {
        let mut source = self.open("read", name, Some(array))?;
        let (name, wanted) = (source.name().clone(), &array.layout.global);
        if *source.shape() != wanted.shape {
            return Err(Error::invalid(format!("{name} has shape {}, and the array {}", source.shape(), wanted.shape)));
        }
        if (source.dtype().domain(), wanted.domain) == (Domain::Complex, Domain::Real) {
            return Err(Error::invalid(format!("{name} is complex, and the array holds real values")));
        }
        match_spectra(&mut source, &array.layout).map_err(|error| error.about(&name))?;
        self.comm().together(match array.precision {
            _ if array.layout.view.region.is_empty() => Ok(()),
            Precision::Single => source.read(&mut array.block::<f32>(), self.pool()),
            Precision::Double => source.read(&mut array.block::<f64>(), self.pool()),
        })?;
        source.check_unchanged(self.comm())
    }

    pub(super) fn write_storage(&self, name: &Path, array: &Storage, options: &WriteOptions) -> Result<()> {
        let (comm, layout) = (self.comm(), &array.layout);
        let WriteOptions { overwrite, append, compression, chunks, attributes } = options;
        let arguments = fingerprint(&(name, overwrite, append, compression, chunks, mark(array)));
        let (shape, dtype) = (layout.global.shape, Dtype::of(layout.view.domain, array.precision));
        let checked = options.check_attributes().and_then(|()| ArrayName::parse(name)).and_then(|name| {
            let packing = name.path().map_or(Ok(None), |path| Packing::new(path, options, shape, dtype))?;
            Ok((name, packing))
        });
        let (name, packing) = comm.agree("write", arguments, checked)?;
        let mut metadata = Metadata::default();
        records(layout)?.into_iter().for_each(|record| metadata.transform(record, &shape));
        let contents = Contents { shape, dtype, metadata, attributes: attributes.clone() };
        let claim = Claim::new(comm, &name, options, &[])?;
        match array.precision {
            Precision::Single => Block::lend(array.reals::<f32>(), layout.view, |block| {
                self.write_block(&claim, &contents, packing, block)
            }),
            Precision::Double => Block::lend(array.reals::<f64>(), layout.view, |block| {
                self.write_block(&claim, &contents, packing, block)
            }),
        }
    }

    fn write_block<T: Real>(
        &self,
        claim: &Claim,
        contents: &Contents,
        packing: Option<Packing>,
        block: &Block<'_, T>,
    ) -> Result<()> {
        let comm = self.comm();
        let Some(packing) = packing else {
            let mut output = Output::create(claim, contents)?;
            comm.together(output.write(block))?;
            return output.publish();
        };
        let shares = Conversion { shares: packing.shares(comm.smallest(self.pool().threads())), ranks: comm.size() };
        let mut packer = Packer::open(claim, contents, (packing, shares), None, &mut || Ok(()))?;
        packer.pack_distributed(block, self.pool(), &mut |_| Ok(()))?;
        packer.publish()
    }
}

fn records(layout: &Layout) -> Result<Vec<Record>> {
    layout.transforms.iter().map(|transform| Record::of(transform, &layout.global.shape)).collect()
}

/// Makes the source give what an array holds: a signal, or the spectrum of its transforms.
fn match_spectra(source: &mut Source, wanted: &Layout) -> Result<()> {
    let records = records(wanted)?;
    for axis in 0..source.shape().len() {
        match (source.metadata().spectrum(axis)?, records.iter().find_map(|record| record.spectrum(axis))) {
            (Some(stored), Some(wanted)) => source.convert_spectrum(axis, stored, wanted)?,
            (Some(stored), None) if wanted.is_spectrum && records.is_empty() => {
                return Err(Error::invalid(format!("axis {axis} holds {stored}, and the plan keeps only some modes"))
                    .with_help("read it with a plan of that length, and copy the values"));
            }
            (Some(stored), None) => {
                return Err(Error::invalid(format!("axis {axis} holds {stored}, and the array's holds samples"))
                    .with_help("read it into a spectrum of a plan that transforms this axis"));
            }
            (None, Some(wanted)) if source.metadata().records_samples(axis) => {
                return Err(Error::invalid(format!("axis {axis} holds samples, and the array's {wanted}"))
                    .with_help("read it into a signal, or a spectrum of the plan that made it"));
            }
            (None, _) => {}
        }
    }
    Ok(())
}

/// The same on all ranks if their parts make up one array.
fn mark(array: &Storage) -> u64 {
    let whole = &array.layout.global;
    fingerprint(&(whole.shape, whole.domain, &whole.splits, array.layout.boxes, array.precision))
}
