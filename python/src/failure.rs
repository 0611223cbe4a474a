//! Raising one kind of exception on every rank.

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use vastfft::internal::Spelling;
use vastfft::{Error, ErrorKind};
use vastfft_core::comm::{Attendance, Comm, Roll, fingerprint};

/// What the other ranks raise. Where ranks differ, the last of these wins.
#[derive(Clone, Copy, PartialEq)]
enum ExceptionKind {
    Value,
    Type,
    Runtime,
    Memory,
    Interrupt,
}

const KINDS: [ExceptionKind; 5] = [
    ExceptionKind::Value,
    ExceptionKind::Type,
    ExceptionKind::Runtime,
    ExceptionKind::Memory,
    ExceptionKind::Interrupt,
];

/// An exception on this rank, which the others have yet to hear of.
pub struct Raised {
    exception: PyErr,
    kind: ExceptionKind,
    text: String,
}

impl Raised {
    pub fn new(py: Python<'_>, exception: PyErr) -> Self {
        let kinds = [
            (exception.is_instance_of::<PyValueError>(py), ExceptionKind::Value),
            (exception.is_instance_of::<PyTypeError>(py), ExceptionKind::Type),
            (exception.is_instance_of::<PyMemoryError>(py), ExceptionKind::Memory),
            (exception.is_instance_of::<PyKeyboardInterrupt>(py), ExceptionKind::Interrupt),
        ];
        let kind = kinds.into_iter().find_map(|(is, kind)| is.then_some(kind)).unwrap_or(ExceptionKind::Runtime);
        Self { text: exception.to_string(), exception, kind }
    }

    /// Runs Python code from a thread that has let go of the GIL.
    pub fn by(code: impl FnOnce(Python<'_>) -> PyResult<()>) -> Option<Self> {
        Python::attach(|py| code(py).err().map(|exception| Self::new(py, exception)))
    }
}

/// The options of jobs that plans in memory have too.
const PLAN_KEYWORDS: [&str; 6] = ["overwrite", "grid", "threads", "axes", "norm", "eps"];

pub fn exception(error: Error) -> PyErr {
    let error = Spelling::Python.word(error.retaining_remedies(|remedy| PLAN_KEYWORDS.contains(&&*remedy.option)));
    match error.kind() {
        ErrorKind::Invalid => PyValueError::new_err(error.to_string()),
        _ if error.cause() == vastfft::Cause::OutOfMemory => PyMemoryError::new_err(error.message().to_owned()),
        _ => PyRuntimeError::new_err(error.to_string()),
    }
}

/// The ranks of a team. A process that is alone, and so has not started MPI, has no roll.
pub struct Group {
    pub comm: Comm,
    pub roll: Option<Roll>,
}

impl Group {
    /// Fails on every rank if any has an exception or has left, or if they are not making the same call with the
    /// same arguments.
    pub fn agree(&mut self, call: &str, arguments: u64, raised: Option<Raised>) -> PyResult<()> {
        let Self { comm, roll } = self;
        let mark = fingerprint(&(call, arguments, raised.is_some()));
        match roll.as_mut().map_or(Attendance::Agreed, |roll| roll.call(mark)) {
            Attendance::Agreed if raised.is_none() => return Ok(()),
            Attendance::Deserted => {
                return Err(PyRuntimeError::new_err(format!(
                    "another rank has left the program, and is not in {call}"
                )));
            }
            _ => {}
        }
        let failure = |raised: &Raised| Error::failed(format!("on rank {}: {}", comm.rank(), raised.text));
        let Err(error) = comm.agree(call, arguments, raised.as_ref().map(failure).map_or(Ok(()), Err)) else {
            return Ok(());
        };
        let kind = KINDS[comm.largest(raised.as_ref().map_or(ExceptionKind::Value, |raised| raised.kind) as usize)];
        // An exception's text is ready to be shown, and has its help in it.
        let text = if error.help().is_some() { error.to_string() } else { error.message().to_owned() };
        Err(match (raised, kind) {
            (Some(raised), _) => raised.exception,
            (None, ExceptionKind::Value) => PyValueError::new_err(text),
            (None, ExceptionKind::Type) => PyTypeError::new_err(text),
            (None, ExceptionKind::Runtime) => PyRuntimeError::new_err(text),
            (None, ExceptionKind::Memory) => PyMemoryError::new_err(text),
            (None, ExceptionKind::Interrupt) => PyKeyboardInterrupt::new_err(()),
        })
    }
}
