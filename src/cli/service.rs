//! `serve`, and its clients `submit`, `status` and `cancel`.

use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::Duration;

use clap::Args;
use clap::ValueHint::{DirPath, FilePath};
use serde_json::json;

use super::stopping::stop_on_sigterm;
use super::summary::{Time, arrangement, counted};
use super::{Answer, Call};
use crate::error::{Error, ErrorKind, Result, Shown};
use crate::geometry::Bytes;
use crate::job::{Event, Job};
use crate::service::{self, JobId, JobState, JobStatus, Queue};
use crate::values::{count, duration};

/// A service that is just starting has this long before `submit --wait` says that there is none.
const GRACE: Duration = Duration::from_secs(3);

#[derive(Args)]
pub struct Serve {
    /// The queue's folder, which is made if it is missing
    #[arg(value_hint = DirPath)]
    queue: PathBuf,
    /// End after this long with nothing to do, such as 60s or 10m [default: never]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    idle_exit: Option<Duration>,
    /// Cap on each rank's peak resident memory; a job may ask for less
    #[arg(long, value_name = "SIZE", help_heading = "Resources")]
    memory: Option<Bytes>,
    /// The scratch folder of jobs that name none [default: beside each output]
    #[arg(long, value_name = "DIR", value_hint = DirPath, help_heading = "Resources")]
    scratch: Option<PathBuf>,
    /// Threads in each rank, for jobs that do not say [default: the cores that are the rank's alone]
    #[arg(long, value_name = "N", value_parser = count, help_heading = "Resources")]
    threads: Option<usize>,
}

impl Serve {
    pub fn run(self, call: Call<'_, '_>) -> Result<Answer> {
        stop_on_sigterm();
        let adjust = |job: Job| Job {
            memory: job.memory.into_iter().chain(self.memory.map(|cap| cap.0)).min(),
            scratch: job.scratch.or_else(|| self.scratch.clone()),
            threads: job.threads.or(self.threads),
            ..job
        };
        let counts =
            service::serve(call.comm, &self.queue, self.idle_exit.unwrap_or(Duration::MAX), &adjust, call.control)?;
        let text =
            format!("{} done, {} failed, {} cancelled", counted(counts.done, "job"), counts.failed, counts.cancelled);
        if counts.queued > 0 {
            let error = Error::new(ErrorKind::Stopped, format!("{text}, {} still queued", counts.queued));
            return Err(error.with_help("run the same command again"));
        }
        Ok(Answer::summary(
            &json!({ "done": counts.done, "failed": counts.failed, "cancelled": counts.cancelled }),
            text,
        ))
    }
}

#[derive(Args)]
pub struct Submit {
    /// The queue's folder, which is made if it is missing
    #[arg(value_hint = DirPath)]
    queue: PathBuf,
    /// The job file; later changes to it do not reach the queued job
    #[arg(value_name = "JOB.toml", value_hint = FilePath)]
    file: PathBuf,
    /// Return when the job has ended, and fail if it did
    #[arg(long)]
    wait: bool,
}

impl Submit {
    pub fn run(self, mut call: Call<'_, '_>) -> Result<Answer> {
        if !self.wait {
            let id = call.comm.on_first(|| Ok(Queue::submit(&self.queue, &self.file)?.1))?;
            return Ok(Answer::new(&json!({ "id": id.to_string() }), id));
        }
        let job = call.comm.on_first(|| {
            let (queue, id) = Queue::submit(&self.queue, &self.file)?;
            let mut has_looked = false;
            queue.wait(id, |waited| {
                if waited > GRACE && !std::mem::replace(&mut has_looked, true) && queue.living_services() == Ok(0) {
                    let note =
                        format!("job {id} is waiting for a service: start `vastfft serve {}`", self.queue.display());
                    call.control.on_event.iter_mut().for_each(|hear| hear(Event::Note(&note)));
                }
                !call.control.cancel.is_some_and(|flag| flag.load(Ordering::Relaxed))
            })
        })?;
        match (job.state, &job.error) {
            (JobState::Done, _) => Ok(Answer::new(&report(&job), job.id)),
            (_, Some(cause)) => Err(cause.clone().about(format_args!("job {} failed", job.id))),
            (state, None) => Err(Error::failed(format!("job {} is {}", job.id, state.name()))),
        }
    }
}

#[derive(Args)]
pub struct Status {
    /// The queue's folder
    #[arg(value_hint = DirPath)]
    queue: PathBuf,
}

impl Status {
    pub fn run(self, call: Call<'_, '_>) -> Result<Answer> {
        let (jobs, services) = call.comm.on_first(|| {
            let queue = Queue::open(&self.queue)?;
            Ok((queue.statuses()?, queue.living_services()?))
        })?;
        let mut lines: Vec<_> = jobs.iter().map(row).collect();
        let states = JobState::ALL
            .map(|state| format!("{} {}", jobs.iter().filter(|job| job.state == state).count(), state.name()));
        lines.push(format!("{}; {}", states.join(", "), counted(services, "service")));
        Ok(Answer::new(
            &json!({ "jobs": jobs.iter().map(report).collect::<Vec<_>>(), "services": services }),
            lines.join("\n"),
        ))
    }
}

#[derive(Args)]
pub struct Cancel {
    /// The queue's folder
    #[arg(value_hint = DirPath)]
    queue: PathBuf,
    /// The job's number, as submit printed it
    id: JobId,
}

impl Cancel {
    pub fn run(self, call: Call<'_, '_>) -> Result<Answer> {
        let job = call.comm.on_first(|| Queue::open(&self.queue)?.cancel(self.id))?;
        match job.state {
            JobState::Cancelled => Ok(Answer::summary(&report(&job), format!("job {} is cancelled", job.id))),
            JobState::Queued | JobState::Running => {
                Ok(Answer::summary(&report(&job), format!("job {} is told to end", job.id)))
            }
            state => {
                Err(Error::invalid(format!("job {} cannot be cancelled: it has ended as {}", job.id, state.name())))
            }
        }
    }
}

fn report(job: &JobStatus) -> serde_json::Value {
    let mut value =
        json!({ "id": job.id.to_string(), "state": job.state.name(), "file": job.file, "starts": job.starts });
    job.error.iter().for_each(|error| value["error"] = error.to_string().into());
    job.report.iter().for_each(|report| value["report"] = json!(report));
    value
}

fn row(job: &JobStatus) -> String {
    let mut row =
        format!("{:>6}  {:<9}  {}", job.id, job.state.name(), Shown(job.file.clone().unwrap_or_default().display()));
    if let Some(report) = &job.report {
        row += &format!("  {}, {}", Time(report.seconds.unwrap_or_default().total), arrangement(report));
    }
    if job.starts > usize::from(job.state != JobState::Queued) {
        row += &format!("  (started {})", counted(job.starts, "time"));
    }
    if let Some(error) = &job.error {
        row += &format!("\n{error}").replace('\n', "\n        ");
    }
    row
}
