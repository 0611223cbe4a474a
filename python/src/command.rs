//! Running a file command, and letting Python follow and interrupt it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use vastfft::internal::{Control, Event, KeyValue, Mode, ShownLine, Spelling, invoke};

use crate::failure::{Group, Raised, exception};

/// Taking the GIL can cost milliseconds, so Python hears of progress, and runs its signal handlers, only this often.
const PAUSE: Duration = Duration::from_millis(50);

#[derive(FromPyObject)]
pub enum Keyword {
    Switch(bool),
    Text(String),
}

/// The command line for a call. Each keyword comes with its value and that value's `repr`.
#[pyfunction]
pub fn command_line(
    name: &str,
    operands: Vec<String>,
    keywords: Vec<(String, Keyword, String)>,
) -> PyResult<Vec<String>> {
    let keywords = keywords.into_iter().map(|(keyword, value, written)| match value {
        Keyword::Switch(is_on) => (keyword, KeyValue::Switch(is_on), written),
        Keyword::Text(text) => (keyword, KeyValue::Text(text), written),
    });
    vastfft::internal::command_line(name, operands, keywords.collect()).map_err(exception)
}

/// Gives the report as JSON. Collective.
pub fn run(
    group: &mut Group,
    arguments: &[String],
    progress: Option<&Py<PyAny>>,
    note: Option<&Py<PyAny>>,
) -> PyResult<String> {
    group.agree("a file command", 0, None)?;
    let (stop, cancel) = (AtomicBool::new(false), AtomicBool::new(false));
    let (mut raised, mut has_checkpoints, mut last) = (None, false, None);
    let mut on_event = |event: Event<'_>| {
        let is_due = match event {
            Event::Planned(outline) => {
                has_checkpoints = outline.report.mode != Mode::InMemory;
                true
            }
            Event::Progress(activity, _) => {
                let is_due = last.is_none_or(|(was, at): (_, Instant)| was != activity || at.elapsed() >= PAUSE);
                last = if is_due { Some((activity, Instant::now())) } else { last };
                is_due
            }
            _ => true,
        };
        if is_due && raised.is_none() {
            raised = Raised::by(|py| {
                py.check_signals()?;
                match (event, progress, note) {
                    (Event::Progress(activity, done), Some(hear), _) => {
                        _ = hear.call1(py, (activity.to_string(), done))?
                    }
                    (Event::Note(text), _, Some(hear)) => _ = hear.call1(py, (ShownLine(text).to_string(),))?,
                    _ => {}
                }
                Ok(())
            });
        }
        // A note can come before the plan, and cancelling would then remove an earlier run's checkpoints.
        if raised.is_some() && matches!(event, Event::Planned(_) | Event::Progress(..)) {
            if has_checkpoints { &stop } else { &cancel }.store(true, Ordering::Relaxed);
        }
    };
    let control =
        Control { on_event: Some(&mut on_event), stop: Some(&stop), cancel: Some(&cancel), ..Control::default() };
    let answer = invoke(&group.comm, arguments, control);
    group.agree("a file command", 0, raised.or_else(|| Raised::by(|py| py.check_signals())))?;
    Ok(answer.map_err(|error| exception(Spelling::Python.word(error)))?.report.to_string())
}
