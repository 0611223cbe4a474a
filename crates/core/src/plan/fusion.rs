//! From a program and a process grid to stages: which ops share a pass, and which exchange each pass needs.

use super::strides::LargestExtents;
use super::{Distribution, Link, RoundTrip, Sizes, Split, Stage, StageKind, Transpose};
use crate::geometry::{Dims, Domain};
use crate::program::{Interleave, LineOp, Op, Program};

/// One transform, or two along one axis whose middle is never stored, with the hooks around them.
#[derive(Default)]
struct Unit {
    axis: Option<usize>,
    is_long: bool,
    links: Vec<Link>,
}

impl Unit {
    fn lines(&self) -> impl Iterator<Item = &LineOp> {
        self.links.iter().filter_map(|link| Some(link.op.as_line()?.1))
    }

    fn last_line(&mut self) -> Option<&mut Link> {
        self.links.iter_mut().rfind(|link| link.op.as_line().is_some())
    }

    /// The transform whose result reaches the array.
    fn stored(&self) -> Option<&LineOp> {
        self.links.iter().rev().filter(|link| !link.to_buffer).find_map(|link| Some(link.op.as_line()?.1))
    }

    fn changes_domain(&self) -> bool {
        self.lines().next().zip(self.stored()).is_some_and(|(first, last)| first.input.domain != last.output.domain)
    }
}

fn units(program: &Program, splits: &[Split], sizes: &Sizes) -> Vec<Unit> {
    let mut units: Vec<Unit> = Vec::new();
    for (count, op) in program.ops.iter().enumerate() {
        let link = Link { op: op.clone(), to_buffer: false };
        let open = units.last_mut().filter(|unit| !unit.is_long);
        let Some((axis, line)) = op.as_line() else {
            match open {
                Some(unit) => unit.links.push(link),
                None => units.push(Unit { links: vec![link], ..Unit::default() }),
            }
            continue;
        };
        let ways = splits.iter().find(|split| split.axis == axis).map_or(1, |split| split.parts);
        let lines = program.state_after(count).0.with(axis, 1).product();
        let longest = if ways > 1 { line.length.max(line.input.len).max(line.output.len) } else { line.length };
        let is_long = longest > sizes.longest_line || (lines < ways && longest >= sizes.shortest_spread_line);
        match open.filter(|unit| !is_long && unit.axis.is_none_or(|same| same == axis) && unit.lines().count() < 2) {
            Some(unit) => {
                unit.last_line().into_iter().for_each(|first| first.to_buffer = true);
                unit.axis = Some(axis);
                unit.links.push(link);
            }
            None => units.push(Unit { axis: Some(axis), is_long, links: vec![link] }),
        }
    }
    if let Some(unit) =
        units.last_mut().filter(|unit| program.discards_result && !unit.is_long && unit.lines().count() == 1)
    {
        unit.last_line().into_iter().for_each(|last| last.to_buffer = true);
    }
    units
}

/// The layout at the start, without its strides.
///
/// Reals become complex in place only along the dense axis, so an axis that needs this is stored innermost. If
/// several do, every value is stored as complex.
fn first_layout(program: &Program, splits: &[Split], units: &mut [Unit]) -> Distribution {
    let ndim = program.shape.len();
    let changing: Vec<usize> = units.iter().filter(|unit| unit.changes_domain()).filter_map(|unit| unit.axis).collect();
    let is_mixed = changing.iter().any(|&axis| axis != changing[0]);
    if is_mixed {
        for link in units.iter_mut().flat_map(|unit| &mut unit.links) {
            if let Op::Line(_, line) = &mut link.op {
                (line.input.domain, line.output.domain) = (Domain::Complex, Domain::Complex);
            }
        }
    }
    let output = program.output().0;
    let last_long = (0..ndim).rfind(|&axis| program.shape[axis].max(output[axis]) > 1).unwrap_or(ndim - 1);
    let dense = changing.first().copied().filter(|_| !is_mixed).unwrap_or(last_long);
    Distribution {
        shape: program.shape,
        domain: if is_mixed { Domain::Complex } else { program.domain },
        splits: splits.to_vec(),
        strides: Dims::filled(ndim, 0),
        order: (0..ndim).filter(|&axis| axis != dense).chain([dense]).collect(),
    }
}

struct Passes<'a> {
    stages: Vec<Stage>,
    now: Distribution,
    reach: LargestExtents,
    sizes: &'a Sizes,
}

/// The stages, of which there is at least one, and the reals in each rank's array.
pub fn stages(program: &Program, splits: &[Split], may_swap: bool, sizes: &Sizes) -> (Vec<Stage>, usize) {
    let mut units = units(program, splits, sizes);
    let now = first_layout(program, splits, &mut units);
    let mut passes = Passes { stages: Vec::new(), reach: LargestExtents::new(&now), now, sizes };
    if units.is_empty() {
        units.push(Unit::default());
    }
    while !units.is_empty() {
        let mut unit = units.remove(0);
        if let Some((a, b)) = passes.swappable(&unit, &units).filter(|_| may_swap) {
            passes.swap(a, b, &mut unit);
        }
        passes.add(unit);
    }
    let Passes { mut stages, reach, .. } = passes;
    let len = reach.set_strides(&mut stages, sizes);
    stages.iter_mut().for_each(|stage| stage.cut(sizes));
    (stages, len)
}

impl Passes<'_> {
    /// The unit's axis and the next in memory, if the split can move from the one to the other and stay there.
    fn swappable(&self, unit: &Unit, later: &[Unit]) -> Option<(usize, usize)> {
        let a = unit.axis.filter(|&axis| self.now.parts(axis) > 1 && !unit.is_long && unit.stored().is_some())?;
        let b = *self.now.order.iter().skip_while(|&&axis| axis != a).nth(1)?;
        let is_free =
            self.now.splits.iter().all(|split| split.axis != b) && later.iter().all(|unit| unit.axis != Some(b));
        // A hook cannot be shown the interleaved rows.
        (is_free && unit.links[0].op.as_line().is_some()).then_some((a, b))
    }

    fn swap(&mut self, a: usize, b: usize, unit: &mut Unit) {
        let is_inner = |axis: usize| self.now.order.iter().skip_while(|&&outer| outer != b).any(|&inner| inner == axis);
        let rides =
            |stage: &mut Stage| stage.kind == StageKind::Local && stage.chain.lines().all(|line| is_inner(line.0));
        let mut stage =
            self.stages.pop_if(rides).unwrap_or_else(|| Stage::local(self.now.clone(), self.now.clone(), Vec::new()));
        let bundle = if b == self.now.dense_axis() { stage.chain.lanes(b, self.sizes) } else { 1 };
        stage.kind = StageKind::Transpose(Box::new(Transpose::new(a, b, &self.now, bundle, self.sizes)));

        let ways = self.now.parts(a);
        let rows = self.now.shape[a].div_ceil(ways);
        if let Op::Line(_, line) = &mut unit.links[0].op {
            line.input.interleave = Some(Interleave { rows, ways });
        }
        self.reach.swap(a, b, &self.now);
        self.now.shape[a] = rows * ways;
        self.now.splits.iter_mut().filter(|split| split.axis == a).for_each(|split| split.axis = b);
        self.reach.hold(&self.now);
        stage.after = self.now.clone();
        self.stages.push(stage);
    }

    fn add(&mut self, unit: Unit) {
        let before = self.now.clone();
        if let Some((axis, line)) = unit.axis.zip(unit.stored()) {
            (self.now.shape[axis], self.now.domain) = (line.output.len, line.output.domain);
        }
        self.reach.hold(&self.now);
        let kind = match unit.axis.zip(unit.lines().next()) {
            Some((axis, line)) if unit.is_long => Stage::four_step_kind(axis, line, &before, self.sizes),
            Some((axis, _)) if before.parts(axis) > 1 => {
                StageKind::RoundTrip(RoundTrip::new(axis, &before, &self.now, unit.stored().is_some(), self.sizes))
            }
            _ => StageKind::Local,
        };
        let stage = Stage { kind, ..Stage::local(before, self.now.clone(), unit.links) };
        match self.stages.last().and_then(|last| joined(last, &stage, self.sizes)) {
            Some(both) => *self.stages.last_mut().expect("it was joined") = both,
            None => self.stages.push(stage),
        }
    }
}

/// Two local stages as one, if a tile with all their axes whole stays in cache.
pub(super) fn joined(first: &Stage, second: &Stage, sizes: &Sizes) -> Option<Stage> {
    if first.kind != StageKind::Local || second.kind != StageKind::Local {
        return None;
    }
    let both = Stage::local(
        first.before.clone(),
        second.after.clone(),
        [&first.chain.links[..], &second.chain.links[..]].concat(),
    );
    let Distribution { shape, domain, .. } = &both.before;
    let row = if both.chain.transforms(both.dense_axis()) { 1 } else { shape[both.dense_axis()].min(sizes.row) };
    let core = both.chain.core_reals(shape.len(), *domain).saturating_mul(row);
    let feeds_all_threads =
        sizes.threads == 1 || core <= sizes.tile || core * 2 * sizes.threads <= both.before.local_reals();
    (core <= sizes.plane && feeds_all_threads).then_some(both)
}
