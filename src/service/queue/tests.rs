use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};

use tempfile::TempDir;

use super::serving::Serving;
use super::*;
use crate::comm::Comm;
use crate::error::Error;
use crate::service::backlog::{Backlog, JobId, Outcome};
use crate::store::Claim;
use crate::store::liveness::{Heartbeat, TERM};

const POWER: &str = "input = 'a.h5'\noutput = 'p.csv'\n[[step]]\nop = 'power'\nbox = 1\nplot = 'p.png'";

fn queue_of(jobs: usize) -> (TempDir, Queue) {
    let folder = tempfile::tempdir().unwrap();
    let (queue, job) = (folder.path().join("q"), folder.path().join("job.toml"));
    fs::write(&job, POWER).unwrap();
    (0..jobs).for_each(|_| _ = Queue::submit(&queue, &job).unwrap());
    (folder, Queue::create(&queue).unwrap())
}

fn service(queue: &Queue) -> Serving {
    Serving::new(queue.clone(), Duration::ZERO).unwrap()
}

fn states(queue: &Queue) -> Vec<JobState> {
    queue.statuses().unwrap().iter().map(|job| job.state).collect()
}

/// A service takes job 1, publishes these outputs, and dies.
fn die_after_publishing(queue: &Queue, folder: &Path, outputs: &[&str]) {
    let mut service = service(queue);
    assert!(service.take(1).unwrap());
    for name in outputs {
        let claim = Claim::plain(&Comm::alone(), &folder.join(name), false, &[]).unwrap();
        claim.against(service.receipt(1).as_ref()).publish_bytes(b"result").unwrap();
    }
    assert_eq!(states(queue), [JobState::Running]);
}

#[test]
fn racing_clients_get_distinct_numbers_and_racing_services_distinct_jobs() {
    let (folder, _) = queue_of(0);
    let (fresh, job) = (folder.path().join("fresh"), folder.path().join("job.toml"));
    let on_four_threads = |work: &(dyn Fn() -> Vec<JobId> + Sync)| {
        let mut ids: Vec<_> = crate::comm::on_threads(4, None, |comm| (comm.barrier(), work()).1).concat();
        ids.sort_unstable();
        assert_eq!(ids, Vec::from_iter(1..=40));
    };
    on_four_threads(&|| (0..10).map(|_| Queue::submit(&fresh, &job).unwrap().1).collect());
    on_four_threads(&|| {
        let mut service = service(&Queue::open(&fresh).unwrap());
        let mut run = |id| service.take(id).unwrap().then(|| service.finish(id, &Outcome::Cancelled).unwrap());
        (1..=40).filter(|&id| run(id).is_some()).collect()
    });
}

#[test]
fn a_dead_services_job_is_done_if_and_only_if_it_published_all_its_outputs() {
    let (folder, queue) = queue_of(1);
    let folder = folder.path();
    die_after_publishing(&queue, folder, &[]);
    // Files of the right names that the job did not write prove nothing, and are left alone.
    ["p.csv", "p.png"].iter().for_each(|name| fs::write(folder.join(name), "result").unwrap());
    assert_eq!(states(&queue), [JobState::Queued]);
    die_after_publishing(&queue, folder, &[]);
    ["p.csv", "p.png"].iter().for_each(|name| fs::remove_file(folder.join(name)).unwrap());
    assert_eq!(states(&queue), [JobState::Queued]);

    die_after_publishing(&queue, folder, &["p.csv"]);
    assert_eq!(states(&queue), [JobState::Queued]);
    assert!(service(&queue).pending(1).unwrap().is_suspect);
    die_after_publishing(&queue, folder, &["p.csv", "p.png"]);
    assert_eq!(states(&queue), [JobState::Done]);
    assert_eq!((queue.ids_in("receipts"), queue.living_services()), (Ok(vec![]), Ok(0)));
}

#[test]
fn a_torn_line_hides_nothing_after_it() {
    let (_folder, queue) = queue_of(1);
    File::options().append(true).open(queue.path("queued", 1)).unwrap().write_all(b"\n{\"ended\":{\"do").unwrap();
    let mut service = service(&queue);
    assert!(service.take(1).unwrap());
    service.finish(1, &Outcome::Failed(Error::failed("why"))).unwrap();
    let job = &queue.statuses().unwrap()[0];
    assert_eq!((job.state, job.starts, &job.error), (JobState::Failed, 1, &Some(Error::failed("why"))));
}

#[test]
fn a_job_is_cancelled_even_if_its_service_dies_first() {
    let (folder, queue) = queue_of(1);
    die_after_publishing(&queue, folder.path(), &[]);
    File::create(queue.path("cancel", 1)).unwrap();
    assert!(service(&queue).survey().unwrap().waiting.is_empty());
    assert_eq!(states(&queue), [JobState::Cancelled]);
}

#[test]
fn a_lease_from_another_host_holds_while_it_is_renewed() {
    let (_folder, queue) = queue_of(1);
    let (theirs, lease) = (queue.folder.join("running/theirs"), queue.folder.join("running/theirs/lease"));
    fs::create_dir(&theirs).unwrap();
    fs::write(&lease, "another host\n").unwrap();
    fs::rename(queue.path("queued", 1), theirs.join("1")).unwrap();
    let mut mine = service(&queue);
    assert_eq!(mine.survey().unwrap().elsewhere, [1]);
    File::open(&lease).unwrap().set_modified(SystemTime::now() - Duration::from_secs(600)).unwrap();
    assert_eq!(mine.survey().unwrap().elsewhere, [1]);
    assert!(mine.patience() > TERM);

    // As after a stall of the file system.
    let heartbeat = Heartbeat::start(lease.clone()).unwrap();
    let make_old = || File::open(&lease).unwrap().set_modified(SystemTime::now() - 2 * TERM).unwrap();
    make_old();
    assert_eq!(mine.survey().unwrap().elsewhere, [1]);
    drop(heartbeat);
    make_old();
    assert_eq!(mine.survey().unwrap().waiting, [1]);
}
