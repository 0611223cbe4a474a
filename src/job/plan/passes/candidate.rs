//! What one pass would do between two cuts of a program.
//!
//! A cut lies between two ops, or inside one, which is then folded: its axis becomes the two axes of a matrix, as
//! the planner's [`FourStep`] says. Each pass transforms the matrix's columns, and the matrix is transposed on its way
//! to scratch. Transforms along other axes commute with all of that, so they ride in the first pass or the last.
//!
//! ```text
//! Direct  fold, other axes, before, DFT, twiddle | DFT, after, other axes, unfold
//! Chirp   fold, other axes, before, DFT, twiddle | DFT, filter, DFT back | twiddle, DFT back, after, .., unfold
//! ```

use super::factor::{FIRST_FACTOR, Factor, Rule};
use super::feed::Map;
use crate::geometry::{Dims, Domain, MAX_DIMS, MAX_VALUES, Region};
use crate::job::compile::{CompiledJob, Derived};
use crate::job::plan::wiring;
use crate::machine::Machine;
use crate::plan::{FourStep, Method, Segment, segments};
use crate::program::{Core, LineOp, Op, Program, Run};

/// Shorter transforms are never folded, and shorter copies never become maps.
const SHORTEST_FOLD: usize = 8;
const SHORTEST_MAPPED_COPY: usize = 1 << 16;

/// Where a pass starts or ends. The ops before the number are done.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cut {
    Before(usize),
    /// With the rows and columns of the matrix into which the op is folded.
    Inside(usize, [usize; 2]),
    /// The array is where it belongs.
    End,
}

/// How the rows of a matrix go to the output.
#[derive(Clone, Debug)]
pub struct Unfolding {
    pub axis: usize,
    pub width: usize,
    /// They do not overlap.
    pub runs: Vec<Run>,
}

/// A stretch of one row of a matrix, and the box of the output that it becomes.
pub struct UnfoldedRow {
    pub folded: Region,
    pub unfolded: Region,
    pub weight: f64,
}

impl Unfolding {
    /// What a box of the matrix gives to the output.
    pub fn rows(&self, region: Region) -> impl Iterator<Item = UnfoldedRow> {
        let (axis, columns) = (self.axis, region.range(self.axis + 1));
        let flat = Region { start: region.start.without(axis), shape: region.shape.without(axis) };
        // The stored values of a run that lie in the box's rows.
        let held = move |run: &Run| {
            let stored =
                |row: usize| (row * self.width).clamp(run.logical, run.logical + run.len) - run.logical + run.stored;
            stored(region.start[axis])..stored(region.range(axis).end)
        };
        self.runs.iter().flat_map(move |run| {
            segments(run, held(run), self.width, columns.clone()).map(move |Segment { stored, row, column, len }| {
                let column = region.start[axis + 1] + column;
                let folded = region.with(axis, row..row + 1).with(axis + 1, column..column + len);
                UnfoldedRow { folded, unfolded: flat.with(axis, stored..stored + len), weight: run.weight }
            })
        })
    }
}

#[derive(Clone, Debug)]
pub enum End {
    /// With the maps through which the next pass must read it.
    Scratch {
        swapped: Option<usize>,
        domain: Domain,
        maps: Vec<Map>,
    },
    Output(Option<Unfolding>),
    Nowhere,
}

#[derive(Clone, Debug)]
pub struct PassCandidate {
    /// It begins Bluestein's filter, and reads nothing.
    pub starts_from_ones: bool,
    pub reads_input: bool,
    /// What computes that input, if it is not stored.
    pub derived: Option<Derived>,
    /// Of that input, if it has chunks and the pass reads it as it is.
    pub chunk_shape: Option<Dims>,
    pub maps: Vec<Map>,
    pub program: Program,
    pub factors: Vec<Factor>,
    /// Each hook that has an operand, with the operand's shape and domain.
    pub operands: Vec<(usize, Dims, Domain)>,
    /// The least that a unit spans along each axis that is not transformed.
    pub least: Dims,
    pub end: End,
}

/// A sequence's wired program, ready to be cut.
pub struct Cutter<'a> {
    compiled: &'a CompiledJob,
    pub program: Program,
    /// Before each op, and after the last.
    states: Vec<(Dims, Domain)>,
    chunk_shape: Dims,
    derived: Option<&'a Derived>,
    is_operand: bool,
    shortest_map: usize,
}

/// The shortest copy that becomes a map. Small arrays take the paths of large ones where units are kept small.
pub fn shortest_map(machine: &Machine) -> usize {
    if machine.largest_array.is_some() { SHORTEST_FOLD } else { SHORTEST_MAPPED_COPY }
}

/// Whether two runs start and end so that they share an index.
fn overlap(runs: &[Run], start: fn(&Run) -> usize) -> bool {
    let mut ranges: Vec<_> = runs.iter().map(|run| (start(run), start(run) + run.len)).collect();
    ranges.sort_unstable();
    ranges.windows(2).any(|pair| pair[0].1 > pair[1].0)
}

/// A folded op's matrix within the array.
struct Matrix {
    four_step: FourStep,
    /// The op's own axis.
    along: usize,
}

impl Matrix {
    /// The axis of the matrix's rows.
    fn axis(&self) -> usize {
        self.along + usize::from(self.four_step.by_parts)
    }

    /// A pass that has done nothing yet to the matrix of an array of `shape`.
    fn candidate(&self, like: &Program, shape: &Dims, [height, width]: [usize; 2]) -> PassCandidate {
        let shape = shape.with(self.along, width).inserted(self.along, height);
        let shape = if self.four_step.by_parts { shape.inserted(0, 2) } else { shape };
        let mut candidate = PassCandidate::of(Program::new(shape, Domain::Complex, like.precision));
        // With one column, the planner would lay the matrix out along its rows.
        candidate.least[self.axis() + 1] = 2;
        candidate.end = End::Scratch { swapped: Some(self.axis()), domain: Domain::Complex, maps: Vec::new() };
        candidate
    }

    fn transform(&self, candidate: &mut PassCandidate, sign: Core) {
        let line = LineOp::plain(sign, candidate.program.shape[self.axis()], Domain::Complex);
        candidate.program.ops.push(Op::Line(self.axis(), line));
    }

    fn multiply(&self, candidate: &mut PassCandidate, rule: Rule, sign: Core) {
        if !matches!(rule, Rule::Phase(phase) if phase.is_one()) {
            candidate.program.ops.push(Op::Hook(FIRST_FACTOR + candidate.factors.len()));
            candidate.factors.push(Factor {
                rule,
                axis: self.axis(),
                width: candidate.program.shape[self.axis() + 1],
                sign,
            });
        }
    }

    /// The first transform and its twiddles, after a multiplier.
    fn begin(&self, candidate: &mut PassCandidate, rule: Rule) {
        self.multiply(candidate, rule, self.four_step.sign);
        self.transform(candidate, self.four_step.sign);
        self.multiply(candidate, Rule::Twiddle(self.four_step.entries()), self.four_step.sign);
    }

    /// The ops as they act on the folded array, if they can.
    fn riders(&self, ops: &[Op]) -> Option<Vec<(usize, LineOp)>> {
        let rider = |op: &Op| {
            let (axis, line) = op.as_line().filter(|line| line.0 != self.along && !self.four_step.by_parts)?;
            Some((axis + usize::from(axis > self.along), line.clone()))
        };
        ops.iter().map(rider).collect()
    }
}

impl PassCandidate {
    /// A tile that is whole along the transformed axes, whatever lengths they have on the way.
    pub fn whole_lines(&self, tile: Dims) -> Dims {
        self.program.lines().fold(tile, |tile, (axis, _)| tile.with(axis, MAX_VALUES))
    }

    /// The same for passes whose units take the same memory.
    pub fn likeness(&self) -> String {
        let Program { shape, domain, discards_result, .. } = self.program;
        let lines: Vec<_> = self.program.ops.iter().map(Op::as_line).collect();
        let operands: Vec<_> = self.operands.iter().map(|&(_, shape, domain)| (shape, domain)).collect();
        let tables: usize = self.factors.iter().map(Factor::bytes).sum();
        format!(
            "{:?}",
            (
                shape,
                domain,
                discards_result,
                lines,
                operands,
                tables,
                self.least,
                self.chunk_shape,
                self.derived.is_some()
            )
        )
    }

    fn of(program: Program) -> Self {
        let (least, end) = (Dims::filled(program.shape.len(), 1), End::Nowhere);
        Self {
            starts_from_ones: false,
            reads_input: false,
            derived: None,
            chunk_shape: None,
            maps: Vec::new(),
            program,
            factors: Vec::new(),
            operands: Vec::new(),
            least,
            end,
        }
    }
}

impl<'a> Cutter<'a> {
    pub fn new(compiled: &'a CompiledJob, sequence: usize, shortest_map: usize) -> Self {
        let mut program = wiring::wired(compiled, compiled.sequence(sequence));
        let is_operand = sequence < compiled.operands.len();
        if program.ops.is_empty() && !is_operand {
            // A probe that sees nothing gives a place to cut, so that chunks can be turned into rows by way of scratch.
            program.ops.push(Op::Hook(compiled.hooks.len()));
        }
        let (states, chunk_shape) = (program.states().collect(), compiled.sequence(sequence).source.chunk_shape());
        let derived = compiled.sequence(sequence).derived.as_ref();
        Self { compiled, program, states, chunk_shape, derived, is_operand, shortest_map }
    }

    /// Whether a hook just before this op needs its lines whole. Only a test's small lines may then be cut.
    fn keeps_lines_whole(&self, op: usize) -> bool {
        let mut hooks = self.program.ops[..op].iter().rev().take_while(|op| op.as_line().is_none());
        let needs = |hook: &usize| self.compiled.hooks.get(*hook).is_some_and(|step| step.needs_whole_lines);
        self.shortest_map > SHORTEST_FOLD && hooks.any(|op| matches!(op, Op::Hook(hook) if needs(hook)))
    }

    /// Every cut, in order.
    pub fn cuts(&self) -> Vec<Cut> {
        let around = |op: usize| [Some(Cut::Before(op)), self.fold(op)];
        (0..=self.program.ops.len()).flat_map(around).flatten().chain([Cut::End]).collect()
    }

    /// The cut inside an op, if it can be folded.
    fn fold(&self, op: usize) -> Option<Cut> {
        let (_, line) = self.program.ops.get(op)?.as_line()?;
        if line.core == Core::Copy || line.length < SHORTEST_FOLD || self.program.shape.len() + 2 > MAX_DIMS {
            return None;
        }
        let FourStep { rows, columns, .. } = FourStep::new(line);
        (rows > 1 && !self.keeps_lines_whole(op)).then_some(Cut::Inside(op, [rows, columns]))
    }

    fn matrix(&self, op: usize, sides: [usize; 2]) -> Option<Matrix> {
        let (along, line) = self.program.ops[op].as_line()?;
        Some(Matrix { four_step: FourStep::with_sides(line, sides), along })
    }

    /// Whether the sequence is an operand that is used as it is read, and so needs no pass.
    pub fn is_only_read(&self) -> bool {
        self.is_operand && self.program.ops.is_empty()
    }

    /// The passes from one cut to a later one: one, but for Bluestein's method.
    pub fn between(&self, from: Cut, to: Cut) -> Option<Vec<PassCandidate>> {
        let end = match to {
            Cut::Before(op) | Cut::Inside(op, _) => op,
            Cut::End => self.program.ops.len(),
        };
        let is_last = to == Cut::End && !self.is_operand;
        let mut candidates = match (from, to) {
            (Cut::Before(first), Cut::Inside(op, sides)) => {
                vec![self.first_half(first, op, &self.matrix(op, sides)?)?]
            }
            (Cut::Before(first), _) => vec![self.plain(first, end, is_last)],
            (Cut::Inside(op, sides), Cut::Before(_) | Cut::End) => {
                self.second_half(op, &self.matrix(op, sides)?, end, is_last)?
            }
            _ => return None,
        };
        let first = &mut candidates[0];
        first.reads_input = from == Cut::Before(0);
        if first.reads_input && first.maps.is_empty() && self.chunk_shape.product() > 1 {
            first.chunk_shape = Some(self.chunk_shape);
        }
        if let (true, Some(derived)) = (first.reads_input, self.derived) {
            (first.least, first.derived) = (derived.least(), Some(derived.clone()));
        }
        Some(candidates)
    }

    /// Whether the check would count some values twice if a pass that starts at `first` gathered these runs.
    fn rereads_input(first: usize, runs: &[Run]) -> bool {
        first == 0 && overlap(runs, |run| run.stored)
    }

    /// Long copies at the start of a pass become maps. Returns them, and the first op that is left.
    fn mapped_copies(&self, start: usize, end: usize) -> (Vec<Map>, usize) {
        let (mut maps, mut first) = (Vec::new(), start);
        while let Some((axis, line)) = self.program.ops[first..end].first().and_then(Op::as_line)
            && line.core == Core::Copy
            && line.length >= self.shortest_map
            && line.input.domain.width() <= line.output.domain.width()
            && !Self::rereads_input(start, &line.input.runs)
            && !(start == 0 && overlap(&line.output.runs, |run| run.logical))
        {
            let output = line.output.clone().weighted(0..line.length, line.scale);
            maps.extend([Map::Gather { axis, runs: line.input.runs.clone() }, Map::scatter(axis, &output.runs)]);
            first += 1;
        }
        (maps, first)
    }

    fn plain(&self, start: usize, end: usize, is_last: bool) -> PassCandidate {
        let (maps, first) = self.mapped_copies(start, end);
        let (shape, domain) = self.states[first];
        let (ops, discards_result) = (self.program.ops[first..end].to_vec(), is_last && self.program.discards_result);
        let operands = ops.iter().filter_map(|op| {
            let Op::Hook(hook) = *op else { return None };
            let operand = self.compiled.hooks.get(hook)?.operand?;
            Some((hook, self.compiled.use_of(operand).1, self.compiled.operands[operand].domain()))
        });
        let end = match is_last {
            true if discards_result => End::Nowhere,
            true => End::Output(None),
            false => End::Scratch { swapped: None, domain: self.states[end].1, maps: Vec::new() },
        };
        let operands = operands.collect();
        PassCandidate {
            maps,
            operands,
            end,
            ..PassCandidate::of(Program { ops, discards_result, ..Program::new(shape, domain, self.program.precision) })
        }
    }

    fn first_half(&self, start: usize, op: usize, matrix: &Matrix) -> Option<PassCandidate> {
        let (mut maps, first) = self.mapped_copies(start, op);
        let FourStep { rows, columns, by_parts, before, ref input, .. } = matrix.four_step;
        if Self::rereads_input(start, &input.runs) {
            return None;
        }
        let mut riders = matrix.riders(&self.program.ops[first..op])?;
        let (shape, domain) = self.states[first];
        let mut candidate = matrix.candidate(&self.program, &shape, [rows, columns]);
        if let Some((_, last)) = riders.last_mut() {
            (candidate.program.domain, last.output.domain) = (domain, Domain::Complex);
        }
        if by_parts {
            maps.push(Map::Split);
            candidate.least[0] = 2;
        }
        let axis = matrix.axis();
        maps.extend([Map::Gather { axis, runs: input.runs.clone() }, Map::Fold { axis, width: columns }]);
        candidate.maps = maps;
        candidate.program.ops.extend(riders.into_iter().map(|(axis, line)| Op::Line(axis, line)));
        matrix.begin(&mut candidate, Rule::Phase(before));
        Some(candidate)
    }

    fn second_half(&self, op: usize, matrix: &Matrix, end: usize, is_last: bool) -> Option<Vec<PassCandidate>> {
        let FourStep { rows, columns, sign, by_parts, after, ref output, .. } = matrix.four_step;
        let mut riders = matrix.riders(&self.program.ops[op + 1..end])?;
        let overlaps = overlap(&output.runs, |run| run.stored) || overlap(&output.runs, |run| run.logical);
        if is_last && (overlaps || by_parts) {
            return None;
        }
        let shape = self.states[op].0;
        let mut candidate = matrix.candidate(&self.program, &shape, [columns, rows]);
        matrix.transform(&mut candidate, sign);
        let mut candidates = Vec::new();
        if matrix.four_step.method == Method::Chirp {
            candidates.extend(self.filter(matrix));
            candidate.operands.push((FIRST_FACTOR, candidates[1].program.shape, Domain::Complex));
            matrix.multiply(&mut candidate, Rule::Operand, sign);
            matrix.transform(&mut candidate, sign.partner());
            candidates
                .push(std::mem::replace(&mut candidate, matrix.candidate(&self.program, &shape, [rows, columns])));
            matrix.multiply(&mut candidate, Rule::Twiddle(rows * columns), sign.partner());
            matrix.transform(&mut candidate, sign.partner());
        }
        matrix.multiply(&mut candidate, Rule::Phase(after), sign);
        if !matrix.four_step.keeps_imaginary {
            matrix.multiply(&mut candidate, Rule::RealPart, sign);
        }
        riders.first_mut().into_iter().for_each(|(_, first)| first.input.domain = Domain::Complex);
        candidate.program.ops.extend(riders.into_iter().map(|(axis, line)| Op::Line(axis, line)));

        let (axis, width) = (matrix.axis(), candidate.program.shape[matrix.axis() + 1]);
        candidate.end = if is_last {
            End::Output(Some(Unfolding { axis, width, runs: output.runs.clone() }))
        } else {
            let mut maps = vec![Map::Unfold { axis, width }, Map::scatter(axis, &output.runs)];
            maps.extend(by_parts.then_some(Map::Join));
            let domain = if by_parts { Domain::Real } else { self.states[end].1 };
            End::Scratch { swapped: None, domain, maps }
        };
        candidates.push(candidate);
        Some(candidates)
    }

    /// The two passes that leave the DFT of Bluestein's filter in scratch.
    fn filter(&self, matrix: &Matrix) -> [PassCandidate; 2] {
        let FourStep { rows, columns, sign, .. } = matrix.four_step;
        let ones = Dims::filled(self.program.shape.len(), 1);
        let [mut first, mut second] = [[rows, columns], [columns, rows]].map(|sides| {
            let mut candidate = matrix.candidate(&self.program, &ones, sides);
            // Both parts of a complex DCT share one filter.
            candidate.program.shape[..matrix.axis()].fill(1);
            candidate
        });
        first.starts_from_ones = true;
        matrix.begin(&mut first, Rule::Filter(Box::new(matrix.four_step.clone())));
        matrix.transform(&mut second, sign);
        second.end = End::Scratch { swapped: None, domain: Domain::Complex, maps: Vec::new() };
        [first, second]
    }
}
