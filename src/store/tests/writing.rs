use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use fastrand::Rng;

use super::{assert_reads_truth, name, random_shape, random_view, true_reals};
use crate::comm::{Comm, on_threads};
use crate::geometry::{Dims, Domain, Precision, Region, View};
use crate::memory::{Block, Pool};
use crate::program::{Family, Norm};
use crate::store::{Claim, Contents, Dtype, Metadata, Output, Record, Source, WriteOptions};

fn contents(shape: &[usize], dtype: Dtype) -> Contents {
    Contents { shape: Dims::new(shape), dtype, metadata: Metadata::default(), attributes: Default::default() }
}

fn start(comm: &Comm, path: &Path, contents: &Contents) -> Output {
    Output::create(&Claim::new(comm, &name(path), &WriteOptions::new(), &[]).unwrap(), contents).unwrap()
}

fn write_truth(output: &mut Output, view: View) {
    output.write(&Block::new(&mut true_reals(&view, 2, f64::NAN), view)).unwrap();
}

fn files_in(folder: &Path) -> Vec<String> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn ranks_write_their_boxes_from_any_layout() {
    let (folder, mut rng, pool) = (tempfile::tempdir().unwrap(), Rng::with_seed(4), Pool::new(1).unwrap());
    for case in 0..24 {
        let path = folder.path().join(format!("{case}.{}", ["h5", "npy"][case % 2]));
        let (shape, domain) = (random_shape(&mut rng), [Domain::Real, Domain::Complex][case / 2 % 2]);
        let (ranks, axis, whole) = (rng.usize(1..=4), rng.usize(..shape.len()), Region::whole(&shape));
        let views: Vec<_> =
            (0..ranks).map(|rank| random_view(&mut rng, &whole.part(axis, ranks, rank), domain)).collect();
        on_threads(ranks, None, |comm| {
            let mut output = start(&comm, &path, &contents(&shape, Dtype::of(domain, Precision::Double)));
            write_truth(&mut output, views[comm.rank()]);
            assert!(!path.exists());
            output.publish().unwrap();
        });
        assert_reads_truth(&Source::open(&name(&path), None).unwrap(), &View::packed(&whole, domain), &pool);
    }
    assert_eq!(files_in(folder.path()).len(), 24);
}

#[test]
fn long_and_short_runs_that_share_pages_all_land() {
    let (folder, mut rng, pool) = (tempfile::tempdir().unwrap(), Rng::with_seed(5), Pool::new(1).unwrap());
    let whole = Region::whole(&Dims::new(&[1_500_007]));
    for case in 0..6 {
        let path = folder.path().join(format!("{case}.{}", ["h5", "npy"][case % 2]));
        let mut parts = Vec::new();
        while let start = parts.last().map_or(0, |last: &Region| last.range(0).end)
            && start < whole.count()
        {
            let most = [100, 100_000, 600_000][rng.usize(..3)];
            parts.push(whole.with(0, start..whole.count().min(start + rng.usize(1..most))));
        }
        if case >= 3 {
            rng.shuffle(&mut parts);
        }
        let ranks = 1 + case % 3;
        on_threads(ranks, None, |comm| {
            let mut output = start(&comm, &path, &contents(&whole.shape, Dtype::Float64));
            let mine = parts.iter().skip(comm.rank()).step_by(ranks);
            mine.for_each(|part| write_truth(&mut output, View::packed(part, Domain::Real)));
            output.publish().unwrap();
        });
        assert_reads_truth(&Source::open(&name(&path), None).unwrap(), &View::packed(&whole, Domain::Real), &pool);
    }
}

#[test]
fn boxes_past_100_gb_of_a_sparse_file_are_written_and_read() {
    // 160 GB, and more than 2^32 values.
    let (folder, shape) = (tempfile::tempdir().unwrap(), Dims::new(&[100_000, 100_003]));
    let corner = Region::whole(&shape).with(0, 99_990..100_000).with(1, 99_903..100_003);
    let rows = Region::whole(&shape).with(0, 70_000..70_002);
    for file in ["sparse.h5", "sparse.npy"] {
        let path = folder.path().join(file);
        on_threads(2, None, |comm| {
            let mut output = start(&comm, &path, &contents(&shape, Dtype::Complex128));
            // Else it would take the disk space for all its values.
            output.replaces_scratch = true;
            write_truth(&mut output, View::packed(&[corner, rows][comm.rank()], Domain::Complex));
            output.publish().unwrap();
        });
        let facts = path.metadata().unwrap();
        assert!(facts.len() > 160_000_000_000 && facts.blocks() * 512 < 100 << 20);

        // Where the values lie is learnt apart from the code under test.
        let header = match hdf5::File::open(&path) {
            Ok(file) => file.dataset("data").unwrap().offset().unwrap(),
            Err(_) => facts.len() - 16 * shape.product() as u64,
        };
        let source = Source::open(&name(&path), None).unwrap();
        for region in [corner, rows] {
            let view = View::packed(&region, Domain::Complex);
            let (offset, mut first) = (header + 16 * (region.start[0] * shape[1] + region.start[1]) as u64, [0.0; 200]);
            File::open(&path).unwrap().read_exact_at(bytemuck::cast_slice_mut(&mut first), offset).unwrap();
            assert!(offset > 100_000_000_000 && first[..] == true_reals(&view, 2, 0.0)[..200]);
            assert_reads_truth(&source, &view, &Pool::new(2).unwrap());
        }
    }
}

#[test]
fn an_abandoned_output_leaves_nothing_and_a_kept_one_goes_on() {
    let (comm, whole) = (Comm::alone(), Region::whole(&Dims::new(&[6, 5])));
    let (wanted, other) = (contents(&[6, 5], Dtype::Float64), contents(&[5, 6], Dtype::Float64));
    for file in ["out.h5", "out.npy"] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(file);
        drop(start(&comm, &path, &wanted));
        assert_eq!(files_in(folder.path()), [""; 0]);

        let mut first = start(&comm, &path, &wanted);
        write_truth(&mut first, View::packed(&whole.part(0, 2, 0), Domain::Real));
        first.keep();
        drop(first);
        let claim = Claim::new(&comm, &name(&path), &WriteOptions::new(), &[]).unwrap();
        assert!(Output::reopen(&claim, &other).unwrap().is_none());
        let mut second = Output::reopen(&claim, &wanted).unwrap().unwrap();
        write_truth(&mut second, View::packed(&whole.part(0, 2, 1), Domain::Real));
        second.publish().unwrap();
        drop(claim);
        let source = Source::open(&name(&path), None).unwrap();
        assert_reads_truth(&source, &View::packed(&whole, Domain::Real), &Pool::new(1).unwrap());
        assert_eq!(files_in(folder.path()), [file]);
    }
}

#[test]
fn a_file_that_appears_while_the_job_runs_is_not_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.h5");
    let output = start(&Comm::alone(), &path, &contents(&[4], Dtype::Float32));
    fs::write(&path, "mine").unwrap();
    assert!(output.publish().unwrap_err().message().contains("exists already"));
    assert_eq!(fs::read(&path).unwrap(), b"mine");
    assert_eq!(files_in(folder.path()), ["out.h5"]);
}

#[test]
fn an_axis_past_2_to_the_24_has_a_start_and_a_step() {
    let (folder, len) = (tempfile::tempdir().unwrap(), (1 << 24) + 2);
    let (path, mut contents) = (folder.path().join("long.h5"), contents(&[3, len], Dtype::Complex64));
    let (family, axes, lengths) = (Family::Complex, vec![1, 0], vec![len, 3]);
    let record = Record { family, inverse: false, axes, lengths, norm: Norm::Ortho, shift: true };
    contents.metadata.transform(record, &contents.shape);
    start(&Comm::alone(), &path, &contents).publish().unwrap();
    assert!(path.metadata().unwrap().len() as usize <= contents.file_bytes());
    assert_eq!(Source::open(&name(&path), None).unwrap().metadata().record, contents.metadata.record);

    let file = hdf5::File::open(&path).unwrap();
    let number = |name| file.dataset("data").unwrap().attr(name).unwrap().read_scalar::<f64>().unwrap();
    assert!((number("vastfft_axis1_start") + 0.5).abs() < 1e-15);
    assert_eq!(number("vastfft_axis1_step"), 1.0 / len as f64);
    assert_eq!(file.dataset("freq_1").unwrap().storage_size(), 0);
    assert_eq!(file.dataset("freq_0").unwrap().read_raw::<f64>().unwrap(), [-1.0 / 3.0, 0.0, 1.0 / 3.0]);
}
