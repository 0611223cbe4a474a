//! The library on real ranks, and under a counting allocator.
//!
//! Each test starts this same program under `mpirun`, where it runs that test alone and takes the ranks' part of it.

mod reshape;

use std::alloc::{GlobalAlloc, Layout, System};
use std::f64::consts::TAU;
use std::process::{Command, Output};
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering};

use vastfft::mpi;
use vastfft::ndarray::ArrayD;
use vastfft::num_complex::{Complex32, Complex64};
use vastfft::{Context, Error, ErrorKind, Spec};

use mpi::topology::Color;
use mpi::traits::Communicator;

struct Counting;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
static BYTES: AtomicUsize = AtomicUsize::new(0);
/// The main thread, unless the test runs on it. It allocates when it pleases.
static HARNESS_THREAD: AtomicI32 = AtomicI32::new(0);

// SAFETY: every call is passed on to the system's allocator. Zeroing and growing go through `alloc` by default.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if rustix::thread::gettid().as_raw_nonzero().get() != HARNESS_THREAD.load(Ordering::Relaxed) {
            ALLOCATIONS.fetch_add(1, Ordering::Relaxed);
            BYTES.fetch_add(layout.size(), Ordering::Relaxed);
        }
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(address, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

const IS_RANK: &str = "VASTFFT_TEST_RANK";
const DONE: &str = "this rank is done";

/// On a rank, does its work and exits. Otherwise runs the calling test on ranks.
fn launch(ranks: usize, work: fn()) -> Output {
    if std::env::var_os(IS_RANK).is_some() {
        work();
        println!("{DONE}");
        std::process::exit(0);
    }
    let settings = [
        (IS_RANK, "1"),
        ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
        ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
        ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
        ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
        ("OMPI_MCA_mpi_yield_when_idle", "1"),
        ("MPIEXEC_TIMEOUT", "100"),
    ];
    let test = std::thread::current().name().expect("a test's thread has its name").to_owned();
    let mut command = Command::new("mpirun");
    command.args(["-n", &ranks.to_string()]).arg(std::env::current_exe().unwrap());
    command
        .args([&test, "--exact", "--nocapture", "--test-threads=1"])
        .envs(settings)
        .output()
        .expect("mpirun is installed")
}

fn on_ranks(ranks: usize, work: fn()) {
    let output = launch(ranks, work);
    let done = String::from_utf8_lossy(&output.stdout).matches(DONE).count();
    assert!(output.status.success() && done == ranks, "{}", String::from_utf8_lossy(&output.stderr));
}

/// How many allocations the work makes, and their bytes.
fn allocations(work: impl FnOnce()) -> (usize, usize) {
    let before = [&ALLOCATIONS, &BYTES].map(|count| count.load(Ordering::Relaxed));
    work();
    (ALLOCATIONS.load(Ordering::Relaxed) - before[0], BYTES.load(Ordering::Relaxed) - before[1])
}

fn transform_without_allocating() {
    if std::thread::current().name() != Some("main") {
        HARNESS_THREAD.store(std::process::id() as i32, Ordering::Relaxed);
    }
    let specs = [
        Spec::new(&[300, 1010]).lengths(&[512, 1009]).shift(true),
        Spec::new(&[64, 48, 70]).transposed(true),
        Spec::new(&[40, 33, 20]).dct(2),
        Spec::new(&[300_007]),
    ];
    vastfft::run(|world| {
        assert_eq!(allocations(|| drop(std::hint::black_box(vec![1]))), (1, 4));
        let pencils = Spec::new(&[30, 31, 32]).grid(&[world.size().min(2); 2]).transposed(true);
        for (spec, threads) in specs.iter().chain([&pencils]).flat_map(|spec| [(spec, 1), (spec, 2)]) {
            let world = world.with_threads(threads)?;
            let (mut complex, mut real) = (world.plan::<f32>(spec)?, world.plan_real::<f64>(spec)?);
            let (mut field, mut reals) = (complex.allocate()?, real.allocate()?);
            let (count, _) = allocations(|| {
                complex.forward(&mut field).and_then(|()| complex.inverse(&mut field)).unwrap();
                real.forward(&mut reals).and_then(|()| real.inverse(&mut reals)).unwrap();
            });
            assert_eq!(count, 0, "{complex}");

            let mut signal = ArrayD::<Complex32>::zeros(complex.layout().local_shape());
            let mut spectrum = ArrayD::<Complex32>::zeros(complex.spectrum_layout().local_shape());
            let mut there_and_back = || {
                complex
                    .forward_into(&signal, &mut spectrum)
                    .and_then(|()| complex.inverse_into(&spectrum, &mut signal))
                    .unwrap();
            };
            there_and_back();
            assert_eq!(allocations(there_and_back).0, 0, "out of place: {complex}");
        }
        Ok(())
    })
    .unwrap();
}

#[test]
fn forward_and_inverse_allocate_nothing_on_one_rank() {
    on_ranks(1, transform_without_allocating);
}

#[test]
fn forward_and_inverse_allocate_nothing_on_four_ranks() {
    on_ranks(4, transform_without_allocating);
}

#[test]
fn groups_of_a_program_that_started_mpi_each_equal_the_direct_dft() {
    on_ranks(7, || {
        let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Funneled).unwrap();
        let colour = i32::from(universe.world().rank() < 4);
        let group = Context::new(&universe.world().split_by_color(Color::with_value(colour)).unwrap()).unwrap();
        assert_eq!(group.size(), 3 + colour as usize);
        let mut rng = fastrand::Rng::with_seed(colour as u64);
        for _ in 0..12 {
            let shape: Vec<usize> = (0..rng.usize(2..=4)).map(|_| rng.usize(1..=7)).collect();
            let grid = if rng.bool() { vec![2, group.size() / 2] } else { vec![group.size()] };
            let mut plan = group.plan::<f64>(&Spec::new(&shape).grid(&grid).transposed(rng.u8(..3) > 0)).unwrap();
            let signal =
                vastfft::ndarray::ArrayD::from_shape_simple_fn(&*shape, || Complex64::new(rng.f64(), rng.f64()) - 0.5);
            let mut field = plan.allocate().unwrap();
            field.for_each_indexed(|index, value| *value = signal[index]);
            plan.forward(&mut field).unwrap();
            let (mut errors, mut squares) = (0.0, 0.0);
            field.for_each_indexed(|k, value| {
                let turns = |j: &vastfft::ndarray::IxDyn| -> f64 {
                    (0..k.len()).map(|axis| (j[axis] * k[axis] % shape[axis]) as f64 / shape[axis] as f64).sum()
                };
                let truth: Complex64 =
                    signal.indexed_iter().map(|(j, x)| x * Complex64::cis(-TAU * (turns(&j) % 1.0))).sum();
                (errors, squares) = (errors + (*value - truth).norm_sqr(), squares + truth.norm_sqr());
            });
            // The plain sum here is less exact than the transform.
            assert!((group.sum(errors).unwrap() / group.sum(squares).unwrap()).sqrt() < 1e-14, "{plan}");
        }
    });
}

#[test]
fn ranks_that_disagree_or_return_early_all_get_an_error() {
    on_ranks(3, || {
        let outcome = vastfft::run(|world| {
            let is_odd_one = world.rank() == 1;
            let error = world.plan::<f32>(&Spec::new(&[8, 8 + usize::from(is_odd_one)])).unwrap_err();
            assert!(error.message().contains("different arguments"));
            let mut plan = world.plan::<f32>(&Spec::new(&[8, 8]))?;
            let mut field = plan.allocate()?;
            let crossed = if is_odd_one { plan.inverse(&mut field) } else { plan.forward(&mut field) };
            assert!(crossed.unwrap_err().message().contains("not making the same call"));
            if is_odd_one { Err(Error::new(ErrorKind::Failed, "the lamp is off")) } else { plan.forward(&mut field) }
        });
        assert_eq!(outcome.unwrap_err().message(), "the lamp is off");
    });
}

#[test]
fn a_panic_on_one_rank_ends_the_job() {
    let output = launch(3, || {
        _ = vastfft::run(|world| {
            assert!(world.rank() != 2, "the lamp broke");
            world.sum(1.0)
        });
    });
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("the lamp broke"));
}
