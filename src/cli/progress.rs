//! A job's news on stderr: a bar on a terminal, a few plain lines in a log.

use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::summary::{Time, arrangement, counted};
use crate::comm::launcher_has_terminal;
use crate::error::ShownLine;
use crate::geometry::Bytes;
use crate::job::{Activity, Event};

const BAR_STEPS: u64 = 1000;
/// Within an activity, a log gets a line once this much more is done and this long has passed.
const LOG_STEP: f64 = 0.1;
const LOG_PAUSE: Duration = Duration::from_secs(10);

/// A job goes on when no one is listening, so a closed stderr is no error.
pub fn tell(line: impl std::fmt::Display) {
    // One write, so that a launcher cannot put its own words inside the line.
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

enum Display {
    Nothing,
    /// Made when there is something to show.
    Bar(Option<ProgressBar>),
    Log {
        last_time: Instant,
        last_fraction: f64,
    },
}

pub struct Progress {
    display: Display,
    activity: Option<Activity>,
    began: Instant,
}

impl Progress {
    pub fn new(quiet: bool) -> Self {
        let began = Instant::now();
        let can_draw = std::env::var_os("TERM").is_some_and(|name| name != "dumb");
        let display = if quiet {
            Display::Nothing
        } else if can_draw && (std::io::stderr().is_terminal() || launcher_has_terminal()) {
            Display::Bar(None)
        } else {
            Display::Log { last_time: began, last_fraction: 0.0 }
        };
        Self { display, activity: None, began }
    }

    pub fn hear(&mut self, event: Event<'_>) {
        match event {
            Event::Note(warning) if warning.starts_with("warning: ") => self.say(warning.to_owned()),
            Event::Note(note) => self.say(format!("note: {note}")),
            Event::Planned(_) | Event::Milestone(_) if matches!(self.display, Display::Nothing) => {}
            Event::Milestone(line) => self.say(line.to_owned()),
            Event::Planned(outline) => self.say(format!(
                "plan: {}; {} and {} per rank",
                arrangement(&outline.report),
                counted(outline.threads, "thread"),
                Bytes(outline.report.planned_bytes_per_rank)
            )),
            Event::Progress(activity, fraction) => self.advance(activity, fraction),
        }
    }

    fn say(&self, line: String) {
        let line = ShownLine(line);
        match &self.display {
            Display::Bar(Some(bar)) => bar.suspend(|| tell(line)),
            _ => tell(line),
        }
    }

    fn advance(&mut self, activity: Activity, fraction: f64) {
        let is_new = self.activity.replace(activity) != Some(activity);
        match &mut self.display {
            Display::Nothing => {}
            Display::Bar(bar) => {
                let bar = bar.get_or_insert_with(new_bar);
                let position = (fraction * BAR_STEPS as f64) as u64;
                if is_new {
                    bar.set_message(activity.to_string());
                    bar.set_position(position);
                    bar.reset_eta();
                }
                bar.set_position(position);
            }
            Display::Log { last_time, last_fraction } => {
                if is_new || (fraction >= *last_fraction + LOG_STEP && last_time.elapsed() >= LOG_PAUSE) {
                    (*last_time, *last_fraction) = (Instant::now(), fraction);
                    let since = Time(self.began.elapsed().as_secs_f64());
                    tell(format_args!("{activity}: {:.0}% after {since}", (fraction * 100.0).floor()));
                }
            }
        }
    }
}

fn new_bar() -> ProgressBar {
    // Indicatif's own stderr target hides behind a launcher's pipe.
    let target = ProgressDrawTarget::term_like_with_hz(Box::new(console::Term::buffered_stderr()), 10);
    let style = ProgressStyle::with_template("{msg:14} [{bar:36}] {percent:>3}%  {eta} left");
    let style = style.expect("the template is valid").progress_chars("=> ");
    ProgressBar::with_draw_target(Some(BAR_STEPS), target).with_style(style)
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Display::Bar(Some(bar)) = &self.display {
            bar.finish_and_clear();
        }
    }
}
