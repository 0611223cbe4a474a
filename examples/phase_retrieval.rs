//! Recovers a complex image from the magnitudes of its diffraction patterns behind a few known masks.
//!
//! Gradient descent on ½ Σ (|F(mask · image)| − measured)². The adjoint takes the residual back through F, which
//! pads the image to twice its size.
//!
//! ```sh
//! cargo build --release --example phase_retrieval && mpirun -n 4 target/release/examples/phase_retrieval
//! ```

use std::f64::consts::TAU;
use std::hash::{DefaultHasher, Hash, Hasher};

use vastfft::ndarray::{ArrayD, Zip};
use vastfft::num_complex::Complex64;
use vastfft::{Error, ErrorKind, Norm, Result, Spec};

const SHAPE: [usize; 2] = [40, 30];
const MASKS: usize = 4;
const STEPS: usize = 120;

/// A specimen that absorbs a little and delays the wave.
fn specimen(index: &[usize]) -> Complex64 {
    let [x, y] = [0, 1].map(|axis| index[axis] as f64 / SHAPE[axis] as f64 - 0.5);
    Complex64::from_polar(1.0 - 0.4 * (-30.0 * (x * x + y * y)).exp(), (9.0 * x).sin() * (5.0 * y).cos())
}

/// A random phase that depends on the global index alone, and so not on the number of ranks.
fn mask(number: usize, index: &[usize]) -> Complex64 {
    let mut hasher = DefaultHasher::new();
    (number, index).hash(&mut hasher);
    Complex64::cis(TAU * hasher.finish() as f64 / u64::MAX as f64)
}

fn main() -> Result<()> {
    vastfft::run(|world| {
        let spec = Spec::new(&SHAPE).lengths(&SHAPE.map(|len| 2 * len)).norm(Norm::Ortho).transposed(true);
        let mut plan = world.plan::<f64>(&spec)?;
        let mut wave = plan.allocate()?;

        // Each rank keeps its own part of everything: images as the signal is split, patterns as the spectrum is.
        let mut sampled = |value: &dyn Fn(&[usize]) -> Complex64| {
            wave.for_each_indexed(|index, slot| *slot = value(index));
            wave.local().to_owned()
        };
        let truth = sampled(&specimen);
        let masks: Vec<_> = (0..MASKS).map(|number| sampled(&|index| mask(number, index))).collect();
        let mut patterns = Vec::new();
        for mask in &masks {
            wave.local_mut().assign(&(mask * &truth));
            plan.forward(&mut wave)?;
            patterns.push(wave.local().mapv(Complex64::norm));
            plan.reset(&mut wave)?;
        }

        let mut image = ArrayD::from_elem(truth.shape(), Complex64::ONE);
        for _ in 0..STEPS {
            let mut gradient = ArrayD::<Complex64>::zeros(image.shape());
            for (mask, pattern) in masks.iter().zip(&patterns) {
                wave.local_mut().assign(&(mask * &image));
                plan.forward(&mut wave)?;
                wave.local_mut().zip_mut_with(pattern, |far, measured| *far *= 1.0 - measured / far.norm());
                plan.adjoint(&mut wave)?;
                Zip::from(&mut gradient)
                    .and(mask)
                    .and(wave.local())
                    .for_each(|sum, mask, back| *sum += mask.conj() * back);
            }
            image.scaled_add(Complex64::from(-1.5 / MASKS as f64), &gradient);
        }

        // Magnitudes cannot tell one phase that all points share.
        let overlap = (image.mapv(|value| value.conj()) * &truth).sum();
        let turn = Complex64::cis(Complex64::new(world.sum(overlap.re)?, world.sum(overlap.im)?).arg());
        let squares = |array: &ArrayD<Complex64>| world.sum(array.iter().map(Complex64::norm_sqr).sum());
        let error = (squares(&(image * turn - &truth))? / squares(&truth)?).sqrt();
        if world.rank() == 0 {
            println!("relative error after {STEPS} steps: {error:e}");
        }
        if error < 1e-8 { Ok(()) } else { Err(Error::new(ErrorKind::Failed, "the image was not recovered")) }
    })
}
