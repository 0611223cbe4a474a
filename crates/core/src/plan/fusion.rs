//! From a program and a process grid to stages: which ops share a stage, and which exchange each stage needs.

use super::strides::LargestExtents;
use super::{Cuts, Distribution, Link, RoundTrip, Sizes, Split, Stage, StageKind, Transpose};
use crate::geometry::{Dims, Domain};
use crate::program::{Interleave, LineOp, Op, Program};

/// A longer chain would save no sweep worth counting, and take long to plan.
const MOST_LINKS: usize = 64;
/// A transpose of huge lines may leave room for one more in this many.
const MOST_UNEVEN_HUGE_LINES: usize = 8;

/// One transform, or two along one axis whose middle is never stored, with the hooks around them. That middle may be
/// repeated along another axis: the work then fans out.
#[derive(Default)]
struct AxisWork {
    axis: Option<usize>,
    is_huge: bool,
    fan_axis: Option<usize>,
    links: Vec<Link>,
}

impl AxisWork {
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

    fn has_room_for_a_line(&self) -> bool {
        self.lines().count() < 2 + usize::from(self.fan_axis.is_some())
    }

    fn changes_domain(&self) -> bool {
        self.lines().next().zip(self.stored()).is_some_and(|(first, last)| first.input.domain != last.output.domain)
    }
}

/// At most one of the works fans out, and only if it `may_fan_out`.
fn by_axis(program: &Program, splits: &[Split], mut may_fan_out: bool, sizes: &Sizes) -> Vec<AxisWork> {
    let mut works: Vec<AxisWork> = Vec::new();
    for (place, (op, (shape, _))) in program.ops.iter().zip(program.states()).enumerate() {
        let link = Link { op: op.clone(), to_buffer: false };
        let open = works.last_mut().filter(|work| !work.is_huge);
        let Some((axis, line)) = op.as_line() else {
            match open {
                Some(work) => work.links.push(link),
                None => works.push(AxisWork { links: vec![link], ..AxisWork::default() }),
            }
            continue;
        };
        let ways = splits.iter().find(|split| split.axis == axis).map_or(1, |split| split.parts);
        let lines = shape.with(axis, 1).product();
        let longest = if ways > 1 { line.length.max(line.input.len).max(line.output.len) } else { line.length };
        let is_huge = longest > sizes.longest_line || (lines < ways && longest >= sizes.shortest_spread_line);
        let next_axis = || program.ops[place + 1..].iter().find_map(Op::as_line).map(|next| next.0);
        let fans_out = |work: &AxisWork| {
            let lies_between = work.lines().count() == 1 && work.axis != Some(axis) && work.axis == next_axis();
            may_fan_out && ways == 1 && line.is_repeat() && lies_between
        };
        match open {
            Some(work) if fans_out(work) => {
                work.last_line().into_iter().for_each(|first| first.to_buffer = true);
                (work.fan_axis, may_fan_out) = (Some(axis), false);
                work.links.push(link);
            }
            Some(work) if !is_huge && work.axis.is_none_or(|same| same == axis) && work.has_room_for_a_line() => {
                work.last_line().into_iter().for_each(|first| first.to_buffer = true);
                work.axis = Some(axis);
                work.links.push(link);
            }
            _ => works.push(AxisWork { axis: Some(axis), is_huge, fan_axis: None, links: vec![link] }),
        }
    }
    if let Some(work) =
        works.last_mut().filter(|work| program.discards_result && !work.is_huge && work.lines().count() == 1)
    {
        work.last_line().into_iter().for_each(|last| last.to_buffer = true);
    }
    works
}

/// The distribution at the start, without its strides.
///
/// Reals become complex in place only along the dense axis, so an axis that needs this is stored innermost. If
/// several do, every value is stored as complex. Out of place, that need does not arise.
fn first_state(program: &Program, splits: &[Split], works: &mut [AxisWork], strategy: Strategy<'_>) -> Distribution {
    let (ndim, in_place) = (program.shape.len(), strategy.in_place);
    let changing: Vec<usize> =
        works.iter().filter(|work| in_place && work.changes_domain()).filter_map(|work| work.axis).collect();
    let is_mixed = changing.iter().any(|&axis| axis != changing[0]);
    if is_mixed {
        for link in works.iter_mut().flat_map(|work| &mut work.links) {
            if let Op::Line(_, line) = &mut link.op {
                (line.input.domain, line.output.domain) = (Domain::Complex, Domain::Complex);
            }
        }
    }
    let output = program.output().0;
    let last_long = (0..ndim).rfind(|&axis| program.shape[axis].max(output[axis]) > 1).unwrap_or(ndim - 1);
    let wanted = strategy.dense.unwrap_or(last_long);
    let dense = if is_mixed { wanted } else { changing.first().copied().unwrap_or(wanted) };
    let mut order: Vec<usize> = (0..ndim).filter(|&axis| axis != dense).chain([dense]).collect();
    if let Some((fan_axis, axis)) = fanned_axes(works).filter(|axes| axes.0 != dense) {
        // The copies can then take the place of the lines that they are made from.
        order.retain(|&other| other != fan_axis);
        order.insert(order.iter().take_while(|&&outer| outer != axis).count(), fan_axis);
    }
    Distribution {
        shape: program.shape,
        domain: if is_mixed { Domain::Complex } else { program.domain },
        splits: splits.to_vec(),
        cuts: Vec::new(),
        strides: Dims::filled(ndim, 0),
        order: Dims::new(&order),
    }
}

/// Of the work that fans out: the axis of its copies, and that of its lines.
fn fanned_axes(works: &[AxisWork]) -> Option<(usize, usize)> {
    works.iter().find_map(|work| work.fan_axis.zip(work.axis))
}

/// How the lines along a split axis come together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exchanges {
    RoundTrips,
    /// The split moves on to the next axis wherever it can stay there.
    Transposes,
    /// It moves there and back. That takes more sweeps than a round trip, but its messages are large on any ranks.
    TransposesAndBack,
}

#[derive(Clone, Copy, Debug)]
pub struct Strategy<'a> {
    pub exchanges: Exchanges,
    /// Whether transposes pool the messages of a node's ranks.
    pub relays: bool,
    pub in_place: bool,
    /// The axis that is dense if no transform needs another, unless that is the last long one.
    pub dense: Option<usize>,
    /// Axes that no split may move to.
    pub whole: &'a [usize],
    /// The caller's cuts of the input, and those of an axis once it has been transformed.
    pub cuts: &'a [Vec<Cuts>; 2],
}

struct StageList<'a> {
    stages: Vec<Stage>,
    now: Distribution,
    extents: LargestExtents,
    strategy: Strategy<'a>,
    last_cuts: Vec<Cuts>,
    sizes: &'a Sizes,
}

/// The stages, of which there is at least one, and the reals in each rank's array.
pub fn stages(program: &Program, splits: &[Split], mut strategy: Strategy<'_>, sizes: &Sizes) -> (Vec<Stage>, usize) {
    // Huge lines and transposes need strides of their own, which the copies of a fan-out do not keep to.
    let mut works = by_axis(program, splits, strategy.in_place, sizes);
    if fanned_axes(&works).is_some() && works.iter().any(|work| work.is_huge) {
        works = by_axis(program, splits, false, sizes);
    }
    let fanned = fanned_axes(&works);
    if fanned.is_some() {
        strategy.exchanges = Exchanges::RoundTrips;
    }
    // A huge line is spread in even parts.
    let is_free = |cuts: &&Cuts| !works.iter().any(|work| work.is_huge && work.axis == Some(cuts.axis));
    let [cuts, last_cuts] = strategy.cuts.each_ref().map(|cuts| cuts.iter().filter(is_free).cloned().collect());
    let now = Distribution { cuts, ..first_state(program, splits, &mut works, strategy) };
    let mut list =
        StageList { stages: Vec::new(), extents: LargestExtents::new(&now, fanned), now, strategy, last_cuts, sizes };
    if works.is_empty() {
        works.push(AxisWork::default());
    }
    let mut works = works.into_iter();
    while let Some(mut work) = works.next() {
        // A hook cannot be shown interleaved rows.
        let may_stay =
            |b: usize| work.links[0].op.as_line().is_some() && works.as_slice().iter().all(|it| it.axis != Some(b));
        match (strategy.exchanges, list.transposable(&work)) {
            (Exchanges::Transposes, Some((a, b))) if may_stay(b) => {
                list.transpose(a, b, &mut work);
                list.add(work);
            }
            (Exchanges::TransposesAndBack, Some((a, b))) => list.add_between_transposes(a, b, work),
            _ => list.add(work),
        }
    }
    let StageList { mut stages, extents, .. } = list;
    let len = extents.set_strides(&mut stages, sizes);
    stages.iter_mut().for_each(|stage| stage.cut(sizes));
    (stages, len)
}

impl StageList<'_> {
    /// The work's axis and the next in memory, if the split can move from the one to the other.
    fn transposable(&self, work: &AxisWork) -> Option<(usize, usize)> {
        let a = work.axis.filter(|&axis| self.now.parts(axis) > 1 && work.stored().is_some())?;
        let b = *self.now.order.iter().skip_while(|&&axis| axis != a).nth(1)?;
        let is_free = self.now.splits.iter().all(|split| split.axis != b) && !self.strategy.whole.contains(&b);
        // Huge lines that cannot be shared out evenly, and in whole vectors, are each spread over all the ranks.
        let (len, ways) = (self.now.shape[b], self.now.parts(a));
        let lines: usize =
            self.now.order.iter().skip_while(|&&axis| axis != b).map(|&axis| self.now.shape[axis]).product();
        let are_enough = 2 * lines >= ways * self.sizes.cache_line;
        let is_even = !work.is_huge || (are_enough && len.next_multiple_of(ways) - len <= len / MOST_UNEVEN_HUGE_LINES);
        (is_free && is_even && self.now.cuts.is_empty()).then_some((a, b))
    }

    /// Whether a stage's work can be done band by band, beside a transpose to or from the axis `b`.
    fn can_ride(&self, stage: &Stage, b: usize) -> bool {
        let is_inner = |axis: usize| self.now.order.iter().skip_while(|&&outer| outer != b).any(|&inner| inner == axis);
        stage.kind == StageKind::Local && stage.chain.lines().all(|line| is_inner(line.0))
    }

    fn move_split(&mut self, from: usize, to: usize) {
        self.now.splits.iter_mut().filter(|split| split.axis == from).for_each(|split| split.axis = to);
    }

    fn transpose(&mut self, a: usize, b: usize, work: &mut AxisWork) {
        let has_rider = self.stages.last().is_some_and(|last| self.can_ride(last, b));
        let rider = self.stages.pop_if(|_| has_rider);
        let mut stage = rider.unwrap_or_else(|| Stage::local(self.now.clone(), self.now.clone(), Vec::new()));
        let bundle = if b == self.now.dense_axis() { stage.chain.lanes(b, self.sizes) } else { 1 };
        stage.kind =
            StageKind::Transpose(Box::new(Transpose::new(a, b, &self.now, bundle, self.strategy.relays, self.sizes)));

        let ways = self.now.parts(a);
        let rows = self.now.shape[a].div_ceil(ways);
        if let Op::Line(_, line) = &mut work.links[0].op {
            line.input.interleave = Some(Interleave { rows, ways });
        }
        self.extents.transpose(a, b, &self.now);
        self.now.shape[a] = rows * ways;
        self.move_split(a, b);
        self.extents.hold(&self.now);
        stage.after = self.now.clone();
        self.stages.push(stage);
    }

    /// The hooks at either end of the work stay outside, where the rows are in order.
    fn add_between_transposes(&mut self, a: usize, b: usize, mut work: AxisWork) {
        let is_line = |link: &Link| link.op.as_line().is_some();
        let (first, last) = (work.links.iter().position(is_line), work.links.iter().rposition(is_line));
        let trailing = work.links.split_off(last.map_or(0, |last| last + 1));
        let leading: Vec<_> = work.links.drain(..first.unwrap_or(0)).collect();
        if !leading.is_empty() {
            self.add(AxisWork { links: leading, ..AxisWork::default() });
        }
        let (ways, mut len) = (self.now.parts(a), 0);
        self.transpose(a, b, &mut work);
        if let Some(Link { op: Op::Line(_, line), .. }) = work.last_line() {
            len = line.output.len;
            line.output.interleave = Some(Interleave { rows: len.div_ceil(ways), ways });
        }
        self.add(work);

        let interleaved = self.now.clone();
        self.now.shape[a] = len;
        self.move_split(b, a);
        self.extents.transpose(a, b, &self.now);
        self.extents.hold(&self.now);
        let mut back = Transpose::new(a, b, &self.now, 1, self.strategy.relays, self.sizes);
        back.backward = true;
        let kind = StageKind::Transpose(Box::new(back));
        self.stages.push(Stage { kind, ..Stage::local(interleaved, self.now.clone(), trailing) });
    }

    fn add(&mut self, work: AxisWork) {
        let before = self.now.clone();
        if let Some((axis, line)) = work.axis.zip(work.stored()) {
            (self.now.shape[axis], self.now.domain) = (line.output.slots(), line.output.domain);
            self.now.cuts.retain(|cuts| cuts.axis != axis);
            self.now.cuts.extend(
                self.last_cuts.iter().filter(|cuts| (cuts.axis, cuts.len()) == (axis, line.output.len)).cloned(),
            );
            self.now.cuts.sort_by_key(|cuts| cuts.axis);
        }
        if let Some((axis, repeat)) = work.fan_axis.zip(work.lines().nth(1)) {
            self.now.shape[axis] = repeat.output.len;
        }
        // Out of place, real values lie in the input or the output.
        if self.strategy.in_place || self.now.domain == Domain::Complex {
            self.extents.hold(&self.now);
        }
        let kind = match work.axis.zip(work.lines().next()) {
            Some((axis, line)) if work.is_huge => Stage::four_step_kind(axis, line, [&before, &self.now], self.sizes),
            Some((axis, _)) if before.parts(axis) > 1 => {
                StageKind::RoundTrip(RoundTrip::new(axis, &before, &self.now, work.stored().is_some(), self.sizes))
            }
            _ => StageKind::Local,
        };
        let stage = Stage { kind, ..Stage::local(before, self.now.clone(), work.links) };
        if let Some(Stage { kind: StageKind::Transpose(transpose), chain, .. }) = self.stages.last()
            && transpose.backward
            && chain.lines().next().is_none()
            && self.can_ride(&stage, transpose.to)
        {
            let last = self.stages.last_mut().expect("it is a transpose");
            last.chain.links.extend(stage.chain.links);
            last.after = stage.after;
            return;
        }
        match self.stages.last().and_then(|last| joined(last, &stage, self.sizes)) {
            Some(both) => *self.stages.last_mut().expect("it was joined") = both,
            None => self.stages.push(stage),
        }
    }
}

/// Two local stages as one, if a tile with all their axes whole stays in cache.
fn joined(first: &Stage, second: &Stage, sizes: &Sizes) -> Option<Stage> {
    if first.kind != StageKind::Local || second.kind != StageKind::Local || first.chain.links.len() >= MOST_LINKS {
        return None;
    }
    if first.chain.fan_out().is_some() || second.chain.fan_out().is_some() {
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
