//! Which outputs may be written. Nothing of the user's is replaced but the array that was named.

use std::fmt;
use std::fs::Metadata;
use std::path::{Path, PathBuf};

use super::paths::{dataset_anchor, true_name};
use super::receipt::FileStamp;
use crate::error::{Cause, Error, Result};
use crate::store::describe::listing::some_of;
use crate::store::formats::detect::Format;
use crate::store::formats::{h5, zarr};
use crate::store::{ArrayName, OutputFormat, WriteOptions, system};

const DEFAULT_DATASET: &str = "/data";
/// Extensions that promise a format which is not written.
const OTHER_EXTENSIONS: [&str; 15] =
    ["npz", "mat", "jld2", "fits", "fit", "mrc", "tif", "tiff", "png", "jpg", "csv", "txt", "json", "toml", "gz"];

/// What an output will be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OutputKind {
    /// With the dataset's path.
    Hdf5(String),
    /// With the array's path.
    Zarr(String),
    Npy,
    /// Bytes that are no array.
    Plain,
}

#[derive(Clone, Debug)]
pub struct Destination {
    pub path: PathBuf,
    /// What its hidden files are named after.
    pub anchor: PathBuf,
    pub kind: OutputKind,
    pub overwrite: bool,
    pub append: bool,
    pub is_packed: bool,
    pub inputs: Vec<PathBuf>,
}

/// Applies the rules for an output array, and writes nothing. Local.
pub fn check_output(name: &ArrayName, options: &WriteOptions, inputs: &[PathBuf]) -> Result<()> {
    Destination::array(name, options, inputs)?.check()
}

/// The same for a table or a picture.
pub fn check_plain_output(path: &Path, overwrite: bool, inputs: &[PathBuf]) -> Result<()> {
    Destination::plain(path, overwrite, inputs).check()
}

/// The one path that an output's hidden files are named after.
pub fn anchor(name: &ArrayName, append: bool) -> Option<PathBuf> {
    match name {
        ArrayName::File { path, dataset } if append => {
            Some(dataset_anchor(path, dataset.as_deref().unwrap_or(DEFAULT_DATASET)))
        }
        _ => name.path().map(true_name),
    }
}

/// What tells an output from any other that has had its name, if it exists.
pub fn output_stamp(name: &ArrayName, append: bool) -> Option<FileStamp> {
    match Destination::array(name, &WriteOptions::new().append(append), &[]) {
        Ok(target) => target.stamp_of(&target.path),
        Err(_) => FileStamp::of(name.path()?),
    }
}

impl Destination {
    pub fn array(name: &ArrayName, options: &WriteOptions, inputs: &[PathBuf]) -> Result<Self> {
        let ArrayName::File { path, dataset } = name else {
            return Err(
                Error::invalid(format!("{name} cannot be an output")).with_help("name an .h5, .npy or .zarr file")
            );
        };
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let inner = dataset.as_deref().unwrap_or(DEFAULT_DATASET).to_owned();
        let (kind, path) = match (OutputFormat::of(path), dataset) {
            (OutputFormat::Npy, None) => (OutputKind::Npy, path.clone()),
            (OutputFormat::Npy, Some(dataset)) => {
                return Err(
                    Error::invalid(format!("{name}: a .npy file has no {dataset}")).with_help("name the file alone")
                );
            }
            (OutputFormat::Zarr, _) => {
                if let Some(step) = inner.split('/').skip(1).find(|step| !zarr::write::is_node_name(step)) {
                    return Err(Error::invalid(format!("{name}: Zarr allows no array or group to be named {step}"))
                        .with_help("choose another name"));
                }
                // A folder's name may be typed with a slash at its end.
                (OutputKind::Zarr(inner), path.components().collect())
            }
            _ if OTHER_EXTENSIONS.contains(&&*extension) => {
                return Err(Error::invalid(format!("{}: an array cannot be written as .{extension}", path.display()))
                    .with_help("end the output's name in .h5 or .npy, or in .zarr"));
            }
            _ => (OutputKind::Hdf5(inner), path.clone()),
        };
        let (plain, append) = (Self::plain(&path, options.overwrite, inputs), options.append);
        let anchor = if append { anchor(name, true).expect("it names a file") } else { plain.anchor };
        Ok(Self { anchor, kind, append, is_packed: options.packs(&path), ..plain })
    }

    pub fn plain(path: &Path, overwrite: bool, inputs: &[PathBuf]) -> Self {
        // A link is written through, as a shell would; renaming onto it would replace the link.
        let linked = path.is_symlink().then(|| path.canonicalize().ok()).flatten();
        let (path, inputs) = (linked.unwrap_or_else(|| path.to_owned()), inputs.to_vec());
        Self { anchor: path.clone(), path, kind: OutputKind::Plain, overwrite, append: false, is_packed: false, inputs }
    }

    /// The stamp of this output, as the file or the store at `path` has it.
    pub fn stamp_of(&self, path: &Path) -> Option<FileStamp> {
        match &self.kind {
            OutputKind::Hdf5(dataset) if self.append => {
                FileStamp::of_dataset(path, h5::occupant(path, dataset).ok()??.address)
            }
            OutputKind::Zarr(array) => {
                FileStamp::of(&zarr::write::node_folder(path, array).join(zarr::write::METADATA))
            }
            _ => FileStamp::of(path),
        }
    }

    /// Whether there is a file to append to. An empty one, as `touch` and `mktemp` make, is as good as none.
    pub fn has_file(&self) -> bool {
        self.append && self.path.metadata().is_ok_and(|facts| facts.len() > 0)
    }

    /// Whether a finished file may take the place of one that has the name.
    pub fn replaces_file(&self) -> bool {
        if self.append { self.path.exists() && !self.has_file() } else { self.overwrite }
    }

    fn refusal(&self, why: impl fmt::Display, help: &str) -> Error {
        Error::invalid(format!("the output {} {why}", self.path.display())).with_help(help)
    }

    pub fn exists_already(&self) -> Error {
        let error = Error::invalid(format!("the output {self} exists already")).with_help("choose another name");
        error.with_cause(Cause::OutputExists).with_remedy("overwrite", "", "to replace it")
    }

    pub fn check(&self) -> Result<()> {
        let folder = system::folder_of(&self.path);
        let is_folder = self.path.is_dir() || self.path.to_string_lossy().ends_with('/');
        if self.path.file_name().is_none() || (is_folder && !matches!(self.kind, OutputKind::Zarr(_))) {
            return Err(self.refusal("is a folder", "name a file in it"));
        }
        self.check_nesting()?;
        match self.path.symlink_metadata() {
            Ok(facts) => self.check_existing(&facts)?,
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => {}
            Err(cause) => {
                return Err(
                    self.refusal(format!("cannot be written: {}", system::plain_words(&cause)), "choose another name")
                );
            }
        }
        system::may_write_in(folder).map_err(|cause| {
            let why = format!("cannot be written in the folder {}: {}", folder.display(), system::plain_words(&cause));
            self.refusal(why, "create the folder, or choose one that you may write in")
        })
    }

    /// A Zarr store is a folder, of which any file may be read or replaced.
    fn check_nesting(&self) -> Result<()> {
        let (own, is_store) = (true_name(&self.path), self.path.is_dir());
        for input in self.inputs.iter().filter(|input| is_store || input.is_dir()) {
            let how = match true_name(input) {
                name if name == own => "is also an input".to_owned(),
                name if name.starts_with(&own) => format!("holds the input {}", input.display()),
                name if own.starts_with(&name) => format!("lies in the input {}", input.display()),
                _ => continue,
            };
            return Err(self.refusal(how, "write elsewhere"));
        }
        Ok(())
    }

    fn check_existing(&self, facts: &Metadata) -> Result<()> {
        if !self.append && self.inputs.iter().any(|input| system::is_same_file(input, &self.path)) {
            return Err(self.or_append(self.refusal("is also an input", "write to another file")));
        }
        match &self.kind {
            OutputKind::Zarr(_) if !facts.is_dir() => Err(self.refusal("is not a folder", "choose another name")),
            OutputKind::Zarr(_) => self.check_replacing(),
            _ if !facts.is_file() => Err(self.refusal("is a device, a pipe or a broken link", "name a regular file")),
            OutputKind::Hdf5(_) if self.append && !self.has_file() => Ok(()),
            OutputKind::Hdf5(dataset) if self.append => self.check_appending(dataset),
            _ => self.check_replacing(),
        }
    }

    fn or_append(&self, error: Error) -> Error {
        let is_hdf5 = matches!(Format::of(&self.path), Ok(Format::Hdf5 { .. }));
        match self.kind {
            OutputKind::Hdf5(_) if is_hdf5 => error.with_remedy("append", "", "to add a dataset to it"),
            _ => error,
        }
    }

    fn check_appending(&self, dataset: &str) -> Result<()> {
        if !matches!(Format::of(&self.path)?, Format::Hdf5 { .. }) {
            return Err(self.refusal("is not an HDF5 file, so nothing can be appended to it", "write to another file"));
        }
        system::may_write(&self.path).map_err(|cause| {
            self.refusal(format!("cannot be written: {}", system::plain_words(&cause)), "write to another file")
        })?;
        // Another job may link its dataset just as the file is looked into.
        let occupant = h5::occupant(&self.path, dataset).or_else(|_| h5::occupant(&self.path, dataset));
        let occupant =
            occupant.map_err(|error| error.about(format_args!("cannot append to {}", self.path.display())))?;
        if occupant.is_some() && !self.overwrite { Err(self.exists_already()) } else { Ok(()) }
    }

    fn check_replacing(&self) -> Result<()> {
        if !self.overwrite {
            return Err(self.exists_already());
        }
        let others = match &self.kind {
            OutputKind::Zarr(array) => zarr::write::other_contents(&self.path, array).map_err(|cause| {
                self.refusal(format!("cannot be looked into: {}", system::plain_words(&cause)), "choose another name")
            })?,
            kind => {
                let Ok(reader) = Format::of(&self.path)?.reader(&self.path) else { return Ok(()) };
                reader.other_arrays(
                    &self.path,
                    if let OutputKind::Hdf5(dataset) = kind { dataset } else { DEFAULT_DATASET },
                )?
            }
        };
        if others.is_empty() {
            return Ok(());
        }
        let what = if self.path.is_dir() { "other arrays or files" } else { "other arrays" };
        let why = format!("holds {what}, which replacing it would lose: {}", some_of(&others));
        Err(self.or_append(self.refusal(why, "write to a new file, or remove this one yourself")))
    }
}

/// The file, or the dataset in it.
impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            OutputKind::Hdf5(dataset) if self.append => write!(f, "{}:{dataset}", self.path.display()),
            _ => self.path.display().fmt(f),
        }
    }
}
