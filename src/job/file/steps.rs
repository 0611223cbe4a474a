//! The steps of a job file. A step's keys are its command's flags.

use super::table::{Table, Value};
use crate::error::Result;
use crate::job::{NufftOptions, Step, TransformOptions};
use crate::ops::{ConvolveOptions, MultiplyOptions, PowerOptions, PreviewOptions, PropagateOptions, ResampleOptions};

const OPS: [&str; 17] = [
    "fft",
    "ifft",
    "rfft",
    "irfft",
    "dct",
    "idct",
    "dst",
    "idst",
    "convolve",
    "multiply",
    "resample",
    "propagate",
    "power",
    "preview",
    "nufft1",
    "nufft2",
    "convert",
];

pub fn read(steps: Value<'_>) -> Result<Vec<Step>> {
    steps.tables()?.into_iter().filter_map(|table| step(table).transpose()).collect()
}

/// Converting is what a job does with no step at all.
fn step(table: Table<'_>) -> Result<Option<Step>> {
    let op = table
        .required("op", |value| value.one_of(&OPS))
        .map_err(|error| table.misspelling_of("op").unwrap_or(error))?;
    Ok(Some(match op {
        "fft" => Step::Fft(fourier(table)?),
        "ifft" => Step::Ifft(fourier(table)?),
        "rfft" => Step::Rfft(fourier(table)?),
        "irfft" => Step::Irfft(fourier(table)?),
        "dct" => Step::Dct(trigonometric(table)?),
        "idct" => Step::Idct(trigonometric(table)?),
        "dst" => Step::Dst(trigonometric(table)?),
        "idst" => Step::Idst(trigonometric(table)?),
        "convolve" => Step::Convolve(convolve(table)?),
        "multiply" => Step::Multiply(multiply(table)?),
        "resample" => Step::Resample(resample(table)?),
        "propagate" => Step::Propagate(propagate(table)?),
        "power" => Step::Power(power(table)?),
        "preview" => Step::Preview(preview(table)?),
        "nufft1" => Step::Nufft1(nufft(table, true)?),
        "nufft2" => Step::Nufft2(nufft(table, false)?),
        _ => return table.allow(&["op"]).map(|()| None),
    }))
}

fn transform(table: Table<'_>) -> Result<TransformOptions> {
    Ok(TransformOptions {
        axes: table.optional("axes", Value::axes)?,
        shape: table.optional("shape", Value::lengths)?,
        norm: table.optional("norm", |value| value.word(&["backward", "ortho", "forward"]))?,
        shift: None,
        kind: None,
    })
}

fn fourier(table: Table<'_>) -> Result<TransformOptions> {
    table.allow(&["op", "axes", "shape", "norm", "shift", "no_shift"])?;
    let shift = table.optional("shift", Value::switch)?;
    let no_shift = table.optional("no_shift", |value| match (value.switch()?, shift) {
        (true, Some(true)) => Err(value.error("`no_shift` contradicts `shift`").with_help("keep one of them")),
        (no_shift, _) => Ok(no_shift),
    })?;
    Ok(TransformOptions { shift: if no_shift == Some(true) { Some(false) } else { shift }, ..transform(table)? })
}

fn trigonometric(table: Table<'_>) -> Result<TransformOptions> {
    table.allow(&["op", "type", "axes", "shape", "norm"])?;
    let kind = table.optional("type", |value| match value.integer() {
        Some(kind @ 1..=4) => Ok(kind as u8),
        _ => Err(value.expected("1, 2, 3 or 4")),
    })?;
    Ok(TransformOptions { kind, ..transform(table)? })
}

fn convolve(table: Table<'_>) -> Result<ConvolveOptions> {
    table.allow(&["op", "with", "mode", "axes"])?;
    Ok(ConvolveOptions {
        with: table.required("with", Value::array_name)?,
        mode: table.optional("mode", |value| value.word(&["full", "same", "valid", "circular"]))?.unwrap_or_default(),
        axes: table.optional("axes", Value::axes)?,
    })
}

fn multiply(table: Table<'_>) -> Result<MultiplyOptions> {
    table.allow(&["op", "with"])?;
    Ok(MultiplyOptions { with: table.required("with", Value::array_name)? })
}

fn resample(table: Table<'_>) -> Result<ResampleOptions> {
    table.allow(&["op", "shape", "axes"])?;
    Ok(ResampleOptions { shape: table.required("shape", Value::lengths)?, axes: table.optional("axes", Value::axes)? })
}

fn propagate(table: Table<'_>) -> Result<PropagateOptions> {
    table.allow(&["op", "wavelength", "pitch", "distance", "pad", "no_band_limit"])?;
    Ok(PropagateOptions {
        wavelength: table.required("wavelength", Value::metres)?,
        pitch: table.required("pitch", Value::metres)?,
        distance: table.required("distance", Value::metres)?,
        pad: table.optional("pad", Value::number)?.unwrap_or_else(PropagateOptions::default_pad),
        no_band_limit: table.optional("no_band_limit", Value::switch)?.unwrap_or(false),
    })
}

fn power(table: Table<'_>) -> Result<PowerOptions> {
    table.allow(&["op", "box", "window", "plot"])?;
    Ok(PowerOptions {
        sides: table.required("box", Value::sides)?,
        window: table.optional("window", |value| value.word(&["ngp", "cic", "tsc", "pcs"]))?,
        plot: table.optional("plot", Value::path)?,
    })
}

fn preview(table: Table<'_>) -> Result<PreviewOptions> {
    table.allow(&["op", "axes"])?;
    Ok(PreviewOptions { axes: table.optional("axes", Value::axes)? })
}

fn nufft(table: Table<'_>, has_modes: bool) -> Result<NufftOptions> {
    table.allow(&["op", "points", "eps", "sign", "modes"][..4 + usize::from(has_modes)])?;
    Ok(NufftOptions {
        points: table.required("points", Value::array_name)?,
        modes: has_modes.then(|| table.required("modes", Value::lengths)).transpose()?,
        eps: table.optional("eps", Value::number)?,
        sign: table.optional("sign", |value| value.word(&["plus", "minus"]))?,
    })
}
