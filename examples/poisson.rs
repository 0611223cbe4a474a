//! Solves −∇²u = f in a periodic box, and compares the result with the closed form.
//!
//! ```sh
//! cargo build --release --example poisson && mpirun -n 4 target/release/examples/poisson
//! ```

use std::f64::consts::TAU;

use vastfft::{Error, ErrorKind, Result, Spec};

const SHAPE: [usize; 3] = [48, 30, 21];

fn spacing(axis: usize) -> f64 {
    TAU / SHAPE[axis] as f64
}

/// The solution and its source at a grid point.
fn closed_form(index: &[usize]) -> (f64, f64) {
    let [x, y, z] = [0, 1, 2].map(|axis| index[axis] as f64 * spacing(axis));
    let u = x.sin().exp() * (2.0 * y).cos() * z.sin();
    (u, (x.sin() - x.cos().powi(2) + 5.0) * u)
}

fn main() -> Result<()> {
    vastfft::run(|world| {
        let mut plan = world.plan_real::<f64>(&Spec::new(&SHAPE))?;
        let mut field = plan.allocate()?;
        field.for_each_real(|index, value| *value = closed_form(index).1)?;

        let [kx, ky, kz] = [0, 1, 2].map(|axis| plan.wavenumbers(axis as isize, spacing(axis)));
        let (kx, ky, kz) = (kx?, ky?, kz?);
        plan.filter(&mut field, |index| {
            let squared = kx.at(index[0]).powi(2) + ky.at(index[1]).powi(2) + kz.at(index[2]).powi(2);
            if squared > 0.0 { squared.recip() } else { 0.0 }
        })?;

        let mut squares = 0.0;
        field.for_each_real(|index, value| squares += (*value - closed_form(index).0).powi(2))?;
        let error = (world.sum(squares)? / SHAPE.iter().product::<usize>() as f64).sqrt();
        if world.rank() == 0 {
            println!("{plan}\nrms error: {error:e}");
        }
        if error < 1e-13 { Ok(()) } else { Err(Error::new(ErrorKind::Failed, "the solution is wrong")) }
    })
}
