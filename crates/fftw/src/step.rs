//! One of the engine's plans, between two arrays of the caller's.

use num_complex::Complex64;
use vastfft_core::error::Result;
use vastfft_core::exec::{AnyPlan, Factors};
use vastfft_core::geometry::{Dims, Domain, Precision, Region};
use vastfft_core::machine::Machine;
use vastfft_core::memory::Borrowed;
use vastfft_core::plan::{BoxGrid, Boxes, Cuts, Direction, PlanRequest, Split, schedule};
use vastfft_core::program::{Core, Program};

use crate::axis::{AxisKind, FftwAxis, Folded, ValueType};
use crate::layout::Slabs;
use crate::team::Team;

/// Where an input and an output start. They are apart, or the same.
pub type Starts = [*mut u8; 2];

pub struct EngineStep {
    plan: AnyPlan,
    /// Of the input and of the output, in bytes.
    strides: [Vec<isize>; 2],
    /// The axis that has a hook, with its kind and length.
    folded: Option<(usize, Folded, usize)>,
}

impl EngineStep {
    /// On this rank alone, on arrays in C order whose rows lie `pitches` bytes apart. At most one axis is folded.
    pub fn local(team: &Team, axes: &[FftwAxis], values: ValueType, pitches: [usize; 2]) -> Result<Self> {
        let (team, program) = (team.alone(), program(axes, values));
        // A line that is too long for a kernel is transformed in an array with the planner's strides.
        let in_place = axes.iter().any(|it| it.kind != AxisKind::Untouched && it.len > team.machine.longest_line);
        let request = PlanRequest { in_place, ..PlanRequest::new(team.machine) };
        let plan = AnyPlan::new(&team.comm, &team.pool, &schedule(&program, &request)?)?;
        let strides = [(0, Core::RealToHalf), (1, Core::HalfToReal)].map(|(end, real_here)| {
            let mut strides = packed_strides(axes.iter().map(FftwAxis::stored), values);
            if let Some(real) = axes.iter().position(|axis| axis.is(real_here)) {
                strides[real..].iter_mut().for_each(|stride| *stride /= 2);
            }
            strides[0] = pitches[end] as isize;
            strides
        });
        Ok(Self { plan, strides, folded: folded(axes) })
    }

    /// Along the split axis, each of whose indices has `inner` values.
    pub fn along_split(
        team: &Team,
        axis: FftwAxis,
        inner: usize,
        values: ValueType,
        slabs: [Slabs; 2],
    ) -> Result<Self> {
        let axes = [axis, FftwAxis::untouched(inner)];
        let strides = packed_strides([axis.len, inner].into_iter(), values);
        Self::distributed(team, &axes, values, slabs.map(|slabs| (0, slabs)), [strides.clone(), strides])
    }

    /// From slabs of a matrix's rows to slabs of its columns. Each entry has `reals` numbers.
    pub fn resplit(
        team: &Team,
        reals: usize,
        precision: Precision,
        slabs: [Slabs; 2],
        is_by_columns: [bool; 2],
    ) -> Result<Self> {
        // Pairs are copied faster as complex values.
        let domain = if reals.is_multiple_of(2) { Domain::Complex } else { Domain::Real };
        let (values, inner) = (ValueType { domain, precision }, reals / domain.width());
        // Messages are in C order. With the axes numbered as the input nests them, packing need not transpose.
        let split_axes = if is_by_columns[0] { [1, 0] } else { [0, 1] };
        let whole = [slabs[split_axes[0]].len, slabs[split_axes[1]].len, inner];
        let strides = [0, 1].map(|end| {
            let mut shape = whole;
            shape[split_axes[end]] = slabs[end].range(team.comm.rank()).len();
            let order = if is_by_columns[end] == is_by_columns[0] { [0, 1, 2] } else { [1, 0, 2] };
            let strides = packed_strides(order.into_iter().map(|axis| shape[axis]), values);
            order.map(|axis| strides[axis]).to_vec()
        });
        let ends = [0, 1].map(|end| (split_axes[end], slabs[end]));
        Self::distributed(team, &whole.map(FftwAxis::untouched), values, ends, strides)
    }

    fn distributed(
        team: &Team,
        axes: &[FftwAxis],
        values: ValueType,
        ends: [(usize, Slabs); 2],
        strides: [Vec<isize>; 2],
    ) -> Result<Self> {
        let (program, ranks) = (program(axes, values), team.comm.size());
        let splits = |axis: usize| vec![Split { axis, parts: ranks }];
        // Rounds of half the usual size are as quick, and out of place FFTW has no buffers to compare with.
        let machine = Machine { core_cache: team.machine.core_cache / 2, ..team.machine };
        let request = PlanRequest { splits: Some(splits(0)), ..PlanRequest::new(machine) };
        let mut plan = AnyPlan::new(&team.comm, &team.pool, &schedule(&program, &request)?)?;
        // Idle ranks have a place in the grid, so that both ends lie on the same one, and all ranks share the work.
        plan.set_boxes(ends.map(|(axis, slabs)| {
            let all = (0..ranks).map(|rank| Region::whole(&program.shape).with(axis, slabs.range(rank))).collect();
            let cuts = Cuts::new(axis, (0..=ranks).map(|rank| slabs.range(rank).start).collect());
            let grid = BoxGrid { splits: splits(axis), cuts: cuts.into_iter().collect(), places: (0..ranks).collect() };
            Boxes { all, grid: Some(grid) }
        }));
        Ok(Self { plan, strides, folded: folded(axes) })
    }

    /// Takes the memory that a run between such arrays needs. Local.
    pub fn prepare(&mut self, starts: Starts) -> Result<()> {
        self.plan.prepare_out_of_place(Direction::Forward, borrowed(starts, &self.strides))
    }

    /// # Safety
    /// It was last prepared for arrays that were the same if these are. They hold this rank's values, and nothing else
    /// uses them.
    pub unsafe fn run(&mut self, starts: Starts) {
        let folded = self.folded;
        let factors = move |first: Dims, along: usize, factors: &mut [Complex64]| {
            let (axis, kind, len) = folded.expect("only a folded axis has a hook");
            if along == axis {
                factors
                    .iter_mut()
                    .zip(first[axis]..)
                    .for_each(|(factor, frequency)| *factor = kind.factor(frequency, len));
            } else {
                factors.fill(kind.factor(first[axis], len));
            }
        };
        // SAFETY: the caller's promise.
        unsafe { self.plan.run_out_of_place(Direction::Forward, borrowed(starts, &self.strides), &Factors(&factors)) };
    }
}

fn borrowed(starts: Starts, strides: &[Vec<isize>; 2]) -> [Borrowed<'_>; 2] {
    [0, 1].map(|end| Borrowed { first: starts[end], strides: &strides[end] })
}

/// From the last axis to the first, unless the last makes the values real.
fn program(axes: &[FftwAxis], values: ValueType) -> Program {
    let has = |core: Core| axes.iter().any(|axis| axis.is(core));
    let shape = axes.iter().map(|axis| if axis.is(Core::RealToHalf) { axis.len } else { axis.stored() }).collect();
    let domain = if has(Core::RealToHalf) { Domain::Real } else { values.domain };
    let mut ops: Vec<_> = axes.iter().enumerate().map(|(number, axis)| axis.ops(number, values.domain)).collect();
    if !has(Core::HalfToReal) {
        ops.reverse();
    }
    Program { ops: ops.concat(), ..Program::new(shape, domain, values.precision) }
}

fn folded(axes: &[FftwAxis]) -> Option<(usize, Folded, usize)> {
    axes.iter().enumerate().find_map(|(number, axis)| match axis.kind {
        AxisKind::Folded(kind) => Some((number, kind, axis.len)),
        _ => None,
    })
}

fn packed_strides(shape: impl DoubleEndedIterator<Item = usize>, values: ValueType) -> Vec<isize> {
    let stride = |span: &mut usize, len: usize| Some(std::mem::replace(span, *span * len) as isize);
    let mut strides: Vec<_> = shape.rev().scan(values.bytes(), stride).collect();
    strides.reverse();
    strides
}
