//! From a job's steps to one program of line transforms and hooks. Only the inputs' headers are read.
//!
//! A step says what is to be done to the whole array, and knows nothing of ranks, memory or the check.

mod batch;
mod coordinates;
mod derived;
mod factor;
pub mod hook;
pub mod nufft;
mod operations;
mod power;
mod preview;
mod propagate;
mod select;
mod sequence;
mod transform;
pub mod viewpoint;
mod welch;
mod zoom;

use std::path::PathBuf;

use self::hook::{AnyHook, Hook, Summary};
use self::nufft::NonUniform;
pub use self::sequence::{Derived, StepSequence};
use self::viewpoint::Viewpoint;
use super::{Emit, Job, Step};
use crate::check::rounding::MOST_ROUNDING;
use crate::error::{Error, Result};
use crate::geometry::{Dims, Domain, Precision};
use crate::length::Length;
use crate::nufft::{NufftDirection, Tolerance};
use crate::ops::{KernelUse, Multiplicand};
use crate::program::{Family, Op};
use crate::store::{AttributeMap, Contents, Dtype, Metadata, OutputFormat, Packing, Selection, Source, Surveys};

/// A step's hook, and the place of its operand among the job's.
pub(in crate::job) struct Attached {
    pub hook: Box<dyn AnyHook>,
    pub operand: Option<usize>,
    pub gain: f64,
    pub needs_whole_lines: bool,
    pub viewpoint: Viewpoint,
}

/// A job as its steps build it up.
pub struct CompiledJob {
    pub array: StepSequence,
    /// What is known of the array so far. Its record becomes the output's attributes.
    pub metadata: Metadata,
    /// The hooks' second arrays, and those that a later one is derived from.
    pub(in crate::job) operands: Vec<StepSequence>,
    /// The hook that each operand serves, if any, and the array's shape there.
    uses: Vec<Option<(usize, Dims)>>,
    /// Numbered as the program's `Op::Hook`s are.
    pub(in crate::job) hooks: Vec<Attached>,
    pub(in crate::job) summary: Option<Summary>,
    /// If the job is a non-uniform transform. Its sequences then have no ops.
    pub(in crate::job) nufft: Option<NonUniform>,
    pub(in crate::job) emit: Option<Emit>,
    pub(in crate::job) is_checked: bool,
    /// It works in double precision for an output in single.
    pub(in crate::job) is_widened: bool,
    /// It converts 64-bit integers that doubles have turned out not to hold.
    pub(in crate::job) copies_bits: bool,
    /// One of the files that it reads is the one that it appends to.
    pub(in crate::job) appends_to_input: bool,
    packing: Option<Packing>,
    /// Those of the input's that the output gets.
    attributes: AttributeMap,
    notes: Vec<String>,
    /// The job has no steps. Steps that turn out to do nothing still give floating-point numbers.
    is_conversion: bool,
    fill: Option<f64>,
    /// What a last step `select` leaves to the writing of the output.
    last_selection: Option<Selection>,
    /// The files of the factors' tables.
    tables: Vec<Source>,
    /// The step of the axes that have no scale.
    default_step: Option<Length>,
    has_spacing: bool,
    /// A step needs all the work done in double precision, whatever the output's.
    needs_double: bool,
    surveys: Surveys,
    precision_is_given: bool,
}

impl CompiledJob {
    /// Opens a second input. With no lines added it may have fewer axes than the array, and counts as having leading
    /// axes of length 1; with lines, it has as many.
    /// A formula takes its steps from the array's last axes, or from the named `axes` if it has as many.
    pub fn open(&self, name: &str, axes: &[usize]) -> Result<StepSequence> {
        StepSequence::open(name, self.fill, &self.surveys, &|shape, _| Ok(self.sampling_of_operand(shape, axes)))
    }

    /// Computes in at least this precision, unless the user has chosen one.
    pub fn need_precision(&mut self, precision: Precision) {
        if precision == Precision::Double && !self.precision_is_given {
            self.array.program.precision = precision;
        }
    }

    /// Shows the values, as they are after the ops so far, to a hook. The operand is transformed first, in any mode.
    pub fn hook(&mut self, hook: impl Hook, operand: Option<StepSequence>) -> Result<()> {
        self.array.program.ops.push(Op::Hook(self.hooks.len()));
        let (place, hidden) = (operand.is_some().then_some(self.operands.len()), self.array.hidden_axes());
        self.uses.extend(place.map(|_| Some((self.hooks.len(), self.array.state.0))));
        let (gain, needs_whole_lines) = (hook.gain(), hook.needs_whole_lines());
        let viewpoint = Viewpoint::new(self.array.state.0.len(), hidden.clone());
        self.hooks.push(Attached { gain, needs_whole_lines, viewpoint, hook: Box::new(hook), operand: place });
        self.operands.extend(operand);
        let (Some(operand), false) = (place, hidden.is_empty()) else { return Ok(()) };
        self.give_leading_axes(operand, self.array.axes.len())?;
        hidden.into_iter().try_for_each(|axis| self.insert_hidden_axis(operand, axis))
    }

    /// Shows an operand's values, as they are after its ops so far, to a hook.
    pub fn hook_on(&mut self, operand: &mut StepSequence, hook: impl Hook) -> Result<()> {
        std::mem::swap(&mut self.array, operand);
        self.hook(hook, None)?;
        std::mem::swap(&mut self.array, operand);
        Ok(())
    }

    /// Ends the job with files made from the last hook's sums. No array is published.
    pub fn summarize(&mut self, summary: Summary) {
        self.array.program.discards_result = !summary.needs_result;
        self.summary = Some(summary);
    }

    /// The operands, and last the array.
    pub(in crate::job) fn sequences(&self) -> impl Iterator<Item = &StepSequence> {
        self.operands.iter().chain([&self.array])
    }

    /// All that the job reads: the sequences' inputs, and then its tables.
    pub(in crate::job) fn sources(&self) -> impl Iterator<Item = &Source> {
        self.sequences().map(|sequence| &sequence.source).chain(&self.tables)
    }

    /// Local: fails if a hook has met a value that it cannot work with.
    pub(in crate::job) fn check_hooks(&self) -> Result<()> {
        let failure = self.hooks.iter().find_map(|step| step.hook.failure());
        failure.map_or(Ok(()), |error| Err(error.about(self.array.source.name())))
    }

    /// All of them, or none if the job has no check.
    pub(in crate::job) fn checked_sequences(&self) -> impl Iterator<Item = &StepSequence> {
        self.is_checked.then(|| self.sequences()).into_iter().flatten()
    }

    pub(in crate::job) fn sequence(&self, number: usize) -> &StepSequence {
        self.operands.get(number).unwrap_or(&self.array)
    }

    pub(in crate::job) fn precision(&self) -> Precision {
        self.array.program.precision
    }

    pub(in crate::job) fn output_precision(&self) -> Precision {
        let is_published = self.summary.is_none() || !self.writes_array();
        if self.is_widened && is_published { Precision::Single } else { self.precision() }
    }

    /// Has the job do its work in double precision. Its output stays as it was.
    pub(in crate::job) fn widen(&mut self) {
        self.is_widened |= self.precision() == Precision::Single;
        for sequence in self.operands.iter_mut().chain([&mut self.array]) {
            sequence.program.precision = Precision::Double;
        }
    }

    /// Has a non-uniform transform keep to a finer tolerance.
    pub(in crate::job) fn refine(&mut self, tolerance: Tolerance) {
        self.nufft.iter_mut().for_each(|problem| problem.tolerance = tolerance);
        self.widen();
    }

    /// The relative error past which a result is not good enough.
    pub(in crate::job) fn tolerance(&self) -> f64 {
        self.nufft.as_ref().map_or(MOST_ROUNDING, |problem| nufft::MARGIN * problem.wanted)
    }

    /// The shape and the domain of the result.
    pub(in crate::job) fn result(&self) -> (Dims, Domain) {
        let shape = self.outlet().map_or(self.array.state.0, |outlet| outlet.shape());
        self.nufft.as_ref().map_or((shape, self.array.domain()), |problem| (problem.shape, Domain::Complex))
    }

    /// What the user should be told once.
    pub(in crate::job) fn notes(&self) -> impl Iterator<Item = &String> {
        let shortfall = self.nufft.iter().flat_map(|problem| &problem.shortfall);
        self.sequences().flat_map(|sequence| sequence.source.notes()).chain(shortfall).chain(&self.notes)
    }

    /// The hook that an operand serves, the operand's shape with all its leading axes, and the array's at that hook.
    pub(in crate::job) fn use_of(&self, operand: usize) -> (usize, Dims, Dims) {
        let ((hook, array_shape), shape) =
            (self.uses[operand].expect("a hook uses it"), self.operands[operand].state.0);
        let leading = std::iter::repeat_n(1, array_shape.len() - shape.len());
        (hook, leading.chain(shape.iter().copied()).collect(), array_shape)
    }

    /// Whether its array is derived from another, which only a job in passes can do.
    pub(in crate::job) fn is_derived(&self) -> bool {
        self.array.derived.is_some()
    }

    pub(in crate::job) fn only_converts(&self) -> bool {
        self.is_conversion && self.emit.is_none() && !self.is_widened
    }

    /// As its output, or for a summary to be made from.
    pub(in crate::job) fn writes_array(&self) -> bool {
        !self.array.program.discards_result
    }

    /// The array that the job writes.
    pub(in crate::job) fn contents(&self) -> Option<Contents> {
        let (shape, domain) = self.result();
        let dtype = match self.emit {
            _ if self.only_converts() && !self.precision_is_given => self.array.source.dtype(),
            Some(_) => Dtype::of(Domain::Real, self.output_precision()),
            None => Dtype::of(domain, self.output_precision()),
        };
        let attributes = self.attributes.clone();
        self.writes_array().then(|| Contents { shape, dtype, metadata: self.metadata.clone(), attributes })
    }

    /// None unless the output is packed.
    pub(in crate::job) fn packing(&self) -> Option<Packing> {
        Some(Packing { dtype: self.contents()?.dtype, ..self.packing? })
    }

    /// Takes in how the job wants its array stored.
    fn store_as(&mut self, job: &Job) -> Result<()> {
        if self.summary.is_some() && !job.storage_options().is_null() {
            return Err(Error::invalid(
                "this job writes no array, so nothing can be appended, compressed, chunked or given attributes",
            ));
        }
        let (None, Some(path)) = (&self.summary, job.output_files().into_iter().next()) else { return Ok(()) };
        let (mut options, format) = (job.write_options(), OutputFormat::of(&path));
        if job.keep_attrs {
            format.check_attributes(&path)?;
            options.attributes = self.array.source.attributes()?;
        }
        let left_out = options.attributes.iter().filter(|(_, attribute)| !format.holds(attribute));
        self.notes
            .extend(left_out.map(|(name, _)| format!("the attribute {name} is not kept: the output cannot hold it")));
        self.appends_to_input = job.appends_to_one_of(&self.files());
        let Contents { shape, dtype, .. } = self.contents().expect("a job with no summary writes its array");
        (self.packing, self.attributes) = (Packing::new(&path, &options, shape, dtype)?, options.attributes);
        Ok(())
    }

    /// Every file that the job reads.
    pub(in crate::job) fn files(&self) -> Vec<PathBuf> {
        self.sources().flat_map(Source::files).collect()
    }

    /// `working` are the axes that are no batch.
    fn add(&mut self, step: &Step, working: &[usize], is_last: bool) -> Result<()> {
        match step {
            Step::Fft(options) => transform::add(self, Family::Complex, false, options),
            Step::Ifft(options) => transform::add(self, Family::Complex, true, options),
            Step::Rfft(options) => transform::add(self, Family::Real, false, options),
            Step::Irfft(options) => transform::add(self, Family::Real, true, options),
            Step::Dct(options) => transform::add(self, Family::Cosine(2), false, options),
            Step::Idct(options) => transform::add(self, Family::Cosine(2), true, options),
            Step::Dst(options) => transform::add(self, Family::Sine(2), false, options),
            Step::Idst(options) => transform::add(self, Family::Sine(2), true, options),
            Step::Convolve(options) => operations::convolve(self, KernelUse::Convolve, options),
            Step::Correlate(options) => operations::convolve(self, KernelUse::Correlate, options),
            Step::Multiply(options) => match options.factor()? {
                Multiplicand::Array(name) => operations::multiply(self, name),
                Multiplicand::Formula(formula) => factor::add(self, formula, options.axes.as_deref(), working),
            },
            Step::Select(options) => select::add(self, &options.index, is_last),
            Step::Resample(options) => operations::resample(self, options),
            Step::Propagate(options) => propagate::add(self, options),
            Step::Zoom(options) => zoom::add(self, options),
            Step::Welch(options) => welch::add(self, options),
            Step::Power(options) => power::add(self, options),
            Step::Preview(options) => preview::add(self, options),
            Step::Nufft1(options) => nufft::add(self, NufftDirection::ToModes, options),
            Step::Nufft2(options) => nufft::add(self, NufftDirection::ToPoints, options),
        }
    }
}

/// Local to a rank.
pub(in crate::job) fn compile(job: &Job, surveys: Surveys) -> Result<CompiledJob> {
    job.check_extensions()?;
    let sampler = |shape, indices: &[_]| coordinates::sampling_of_input(job, shape, indices);
    let mut array = StepSequence::open(&job.input, job.fill, &surveys, &sampler)?;
    let working = batch::working_axes(&[], &job.steps, array.source.metadata(), array.shape().len());
    array.program.precision = job.precision.unwrap_or(array.program.precision);
    let mut compiled = CompiledJob {
        metadata: array.source.metadata().clone(),
        array,
        operands: Vec::new(),
        uses: Vec::new(),
        hooks: Vec::new(),
        summary: None,
        nufft: None,
        emit: job.emit,
        is_checked: job.check,
        is_widened: false,
        copies_bits: false,
        appends_to_input: false,
        packing: None,
        attributes: AttributeMap::new(),
        notes: Vec::new(),
        is_conversion: job.steps.is_empty(),
        fill: job.fill,
        last_selection: None,
        tables: Vec::new(),
        default_step: coordinates::default_step(job),
        has_spacing: job.spacing.is_some(),
        needs_double: false,
        surveys,
        precision_is_given: job.precision.is_some(),
    };
    compiled.apply_spacing(job, &working[0]).map_err(|error| error.about(compiled.array.source.name()))?;
    for (step, number) in job.steps.iter().zip(1..) {
        let added = match compiled.summary {
            Some(_) => Err(Error::invalid("the step before leaves no array").with_help("make that step the last")),
            None if job.steps.len() > 1 && matches!(step, Step::Nufft1(_) | Step::Nufft2(_)) => {
                Err(Error::invalid("nufft1 or nufft2 must be the only step of its job")
                    .with_help("write a job for it alone, and name its output as the next job's input"))
            }
            None => compiled.add(step, &working[number - 1], number == job.steps.len()),
        };
        let place = if job.steps.len() > 1 { format!(", step {number}") } else { String::new() };
        added.map_err(|error| error.about(format_args!("{}{place}", compiled.array.source.name())))?;
    }
    if compiled.summary.is_some() && job.emit.is_some() {
        return Err(Error::invalid("this job writes no array, so there is nothing to emit"));
    }
    let precision = compiled.array.program.precision;
    compiled.operands.iter_mut().for_each(|operand| operand.program.precision = precision);
    if compiled.needs_double {
        compiled.widen();
    }
    compiled.store_as(job)?;
    Ok(compiled)
}
