//! Which outputs may be written. Nothing of the user's is replaced but the array that was named.

use std::path::{Path, PathBuf};

use crate::error::{Cause, Error, Result};
use crate::store::describe::listing::some_of;
use crate::store::formats::detect::Format;
use crate::store::{ArrayName, system};

const DEFAULT_DATASET: &str = "/data";
/// Extensions that promise a format which is not written.
const OTHER_EXTENSIONS: [&str; 14] =
    ["npz", "mat", "jld2", "zarr", "fits", "tif", "tiff", "png", "jpg", "csv", "txt", "json", "toml", "gz"];

/// What an output will be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OutputKind {
    /// With the dataset's path.
    Hdf5(String),
    Npy,
    /// Bytes that are no array.
    Plain,
}

#[derive(Clone, Debug)]
pub struct Destination {
    pub path: PathBuf,
    pub kind: OutputKind,
    pub overwrite: bool,
    pub inputs: Vec<PathBuf>,
}

/// Applies the rules for an output array, and writes nothing. Local.
pub fn check_output(name: &ArrayName, overwrite: bool, inputs: &[PathBuf]) -> Result<()> {
    Destination::array(name, overwrite, inputs)?.check()
}

impl Destination {
    pub fn array(name: &ArrayName, overwrite: bool, inputs: &[PathBuf]) -> Result<Self> {
        let ArrayName::File { path, dataset } = name else {
            return Err(Error::invalid(format!("{name} cannot be an output")).with_help("name an .h5 or a .npy file"));
        };
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let kind = match (extension.as_str(), dataset) {
            ("npy", None) => OutputKind::Npy,
            ("npy", Some(dataset)) => {
                return Err(
                    Error::invalid(format!("{name}: a .npy file has no {dataset}")).with_help("name the file alone")
                );
            }
            (other, _) if OTHER_EXTENSIONS.contains(&other) => {
                return Err(Error::invalid(format!("{}: an array cannot be written as .{other}", path.display()))
                    .with_help("end the output's name in .h5 or .npy"));
            }
            _ => OutputKind::Hdf5(dataset.as_deref().unwrap_or(DEFAULT_DATASET).to_owned()),
        };
        Ok(Self::new(path, kind, overwrite, inputs))
    }

    pub fn new(path: &Path, kind: OutputKind, overwrite: bool, inputs: &[PathBuf]) -> Self {
        // A link is written through, as a shell would; renaming onto it would replace the link.
        let linked = path.is_symlink().then(|| path.canonicalize().ok()).flatten();
        Self { path: linked.unwrap_or_else(|| path.to_owned()), kind, overwrite, inputs: inputs.to_vec() }
    }

    fn refusal(&self, why: impl std::fmt::Display, help: &str) -> Error {
        Error::invalid(format!("the output {} {why}", self.path.display())).with_help(help)
    }

    pub fn exists_already(&self) -> Error {
        let error = self.refusal("exists already", "choose another name").with_cause(Cause::OutputExists);
        error.with_remedy("overwrite", "", "to replace it")
    }

    pub fn check(&self) -> Result<()> {
        let folder = system::folder_of(&self.path);
        if self.path.is_dir() || self.path.file_name().is_none() || self.path.to_string_lossy().ends_with('/') {
            return Err(self.refusal("is a folder", "name a file in it"));
        }
        match self.path.symlink_metadata() {
            Ok(facts) => self.check_replacing(&facts)?,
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

    fn check_replacing(&self, facts: &std::fs::Metadata) -> Result<()> {
        if self.inputs.iter().any(|input| system::is_same_file(input, &self.path)) {
            return Err(self.refusal("is also an input", "write to another file"));
        }
        if !facts.is_file() {
            return Err(self.refusal("is a device, a pipe or a broken link", "name a regular file"));
        }
        if !self.overwrite {
            return Err(self.exists_already());
        }
        let Ok(reader) = Format::of(&self.path)?.reader(&self.path) else { return Ok(()) };
        let replaced = if let OutputKind::Hdf5(dataset) = &self.kind { dataset } else { DEFAULT_DATASET };
        let others = reader.other_arrays(&self.path, replaced)?;
        if others.is_empty() {
            return Ok(());
        }
        let why = format!("holds other arrays, which replacing it would lose: {}", some_of(&others));
        Err(self.refusal(why, "write to a new file, or remove this one yourself"))
    }
}
