//! Choosing the process grid: of those that share the array out evenly, the one that the cost model likes best.

use std::sync::Arc;

use super::fusion::{Exchanges, Strategy};
use super::{Cuts, Distribution, Schedule, Split};
use crate::error::{Error, Result};
use crate::geometry::{Dims, checked_shape};
use crate::machine::{ExchangeMethod, Machine, Nodes};
use crate::program::Program;

/// How the result may be split.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layouts {
    /// As the input is.
    Natural,
    /// On whichever axes spare the way back.
    Transposed,
    /// Whichever of the two is faster.
    Either,
}

#[derive(Clone, Debug)]
pub struct PlanRequest {
    pub machine: Machine,
    /// The user's grid. The planner still chooses the axes.
    pub grid: Option<Vec<usize>>,
    /// The grid and its axes, to match another schedule's.
    pub splits: Option<Vec<Split>>,
    /// Where those axes are cut, if not evenly: in the input, and once they have been transformed.
    pub cuts: [Vec<Cuts>; 2],
    /// Axes that no rank splits.
    pub whole: Vec<usize>,
    pub layout: Layouts,
    /// The input is read from a file and the result written to one, so short runs cost time.
    pub for_files: bool,
    /// Of that input's chunks, if it has any. A rank decodes each one that it touches.
    pub chunk_shape: Option<Dims>,
    /// If not, the schedule goes only from one array to another, and both may then be in C order whatever it does.
    pub in_place: bool,
}

impl PlanRequest {
    pub fn new(machine: Machine) -> Self {
        Self {
            machine,
            grid: None,
            splits: None,
            cuts: Default::default(),
            whole: Vec::new(),
            layout: Layouts::Natural,
            for_files: false,
            chunk_shape: None,
            in_place: true,
        }
    }
}

/// A grid is even enough if its fullest rank needs no more than this times an equal share, plus the slack.
const UNEVENNESS: f64 = 1.12;
const SLACK_BYTES: f64 = (56 << 20) as f64;
/// Pencils are taken only for a clear gain, since they make files and exchanges more intricate.
const PENCIL_HANDICAP: f64 = 1.1;
/// Real networks lose more on small messages than the model says: to congestion, to matching and to their own memory.
const SMALL_MESSAGE_HANDICAP: f64 = 2.5;
/// Only the most even pencils are planned in full: this many that line up with the nodes, and this many others.
const MOST_PENCILS: usize = 32;
/// A rank that has more runs of a file than this, each shorter than this, spends its time on them.
const MOST_SHORT_RUNS: usize = 1 << 14;
const SHORT_RUN_BYTES: usize = 1024;
/// From this many ranks on, a job regroups its values to write long runs, and only far shorter ones still cost much.
const FEWEST_REGROUPING: usize = 3;
const SHORT_REGROUPED_RUN_BYTES: usize = 128;
/// Fewer values fill no vector.
const SHORTEST_ROW: usize = 8;
/// MPI counts ranks in 32 bits.
const MOST_RANKS: usize = i32::MAX as usize;

pub fn schedule(program: &Program, request: &PlanRequest) -> Result<Schedule> {
    if !(1..=MOST_RANKS).contains(&request.machine.ranks) || request.machine.threads == 0 {
        return Err(Error::invalid(format!(
            "cannot plan for {} ranks of {} threads",
            request.machine.ranks, request.machine.threads
        )));
    }
    let states: Vec<_> = program.states().collect();
    let widest: Dims =
        (0..program.shape.len()).map(|axis| states.iter().map(|state| state.0[axis]).max().unwrap_or(1)).collect();
    checked_shape(&widest)?;
    let (strategies, shared, mut schedules) = (strategies(request, &widest), Arc::new(program.clone()), Vec::new());
    for splits in candidates(program, request, &widest)? {
        schedules
            .extend(strategies.iter().map(|&strategy| Schedule::on_grid(&shared, &request.machine, &splits, strategy)));
    }

    if schedules.is_empty() {
        return Err(Error::invalid(format!("too few axes are left to split, if axes {:?} stay whole", request.whole)));
    }

    let stored = |schedule: &Schedule| {
        schedule.stages().iter().map(|stage| stage.before.reals().max(stage.after.reals())).max().unwrap_or(0)
    };
    let share = schedules.iter().map(stored).min().unwrap_or(0) as f64 * program.precision.bytes() as f64
        / request.machine.ranks as f64;
    // Threads' buffers are much the same on every grid.
    let bytes =
        |schedule: &Schedule| (schedule.array_bytes() + schedule.working_bytes() / request.machine.threads) as f64;
    let least = schedules.iter().map(bytes).fold(f64::INFINITY, f64::min);
    schedules.retain(|schedule| bytes(schedule) <= (UNEVENNESS * share + SLACK_BYTES).max(1.03 * least));

    let ranked = schedules.into_iter().map(|schedule| (merit(program, request, &schedule), schedule));
    let best = ranked.min_by(|(first, _), (second, _)| first.0.cmp(&second.0).then(first.1.total_cmp(&second.1)));
    Ok(best.expect("the leanest schedule is kept").1)
}

fn strategies<'a>(request: &'a PlanRequest, widest: &Dims) -> Vec<Strategy<'a>> {
    let Machine { nodes, exchange, longest_line, .. } = request.machine;
    let mut all = match request.layout {
        Layouts::Natural => vec![Exchanges::RoundTrips],
        Layouts::Transposed => vec![Exchanges::Transposes],
        Layouts::Either => vec![Exchanges::RoundTrips, Exchanges::Transposes],
    };
    // Inside a node, only lines so long that a round trip takes few at a time are better transposed.
    let may_gain = nodes.count > 1 || widest.iter().any(|&len| len >= longest_line / 4);
    // Given splits come with strides that their caller has allowed for.
    if may_gain && request.layout != Layouts::Transposed && request.splits.is_none() {
        all.push(Exchanges::TransposesAndBack);
    }
    let may_relay = nodes.count > 1 && nodes.group > 1 && exchange == ExchangeMethod::Pairwise;
    let dense = dense_axis(request, widest);
    let direct = all.iter().map(|&exchanges| Strategy {
        exchanges,
        relays: false,
        in_place: request.in_place,
        dense,
        whole: &request.whole,
        cuts: &request.cuts,
    });
    let relayed = direct.clone().filter(|it| may_relay && it.exchanges != Exchanges::RoundTrips);
    direct.chain(relayed.map(|it| Strategy { relays: true, ..it })).collect()
}

/// A job's array may lie in any order. Its rows do not run along last axes that are short, or that come from the file a
/// few values at a time.
fn dense_axis(request: &PlanRequest, widest: &Dims) -> Option<usize> {
    let piece = request.chunk_shape.or(request.for_files.then_some(*widest))?;
    let axis = (0..piece.len()).rfind(|&axis| piece[axis] >= SHORTEST_ROW)?;
    (piece[axis] >= SHORTEST_ROW.pow(2) && widest[axis + 1..].iter().any(|&len| len > 1)).then_some(axis)
}

/// Grids are compared by this first, and then by time.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    NoExchange,
    Exchanging,
    OnOneRank,
}

/// Lower is better.
fn merit(program: &Program, request: &PlanRequest, schedule: &Schedule) -> (Class, f64) {
    let input = schedule.input();
    let holders = |split: &Split| input.shape[split.axis].div_ceil(input.shape[split.axis].div_ceil(split.parts));
    let holders: usize = input.splits.iter().map(holders).product();
    let class = match schedule.exchanges() {
        _ if holders == 1 => Class::OnOneRank,
        0 if 2 * holders >= request.machine.ranks && !scatters_files(program, request, schedule) => Class::NoExchange,
        _ => Class::Exchanging,
    };
    let seconds = if request.for_files { seconds_with_files(program, request, schedule) } else { schedule.seconds() };
    // Among near equals, the outermost axis keeps each rank's part in one piece.
    let depth = input.order.iter().position(|&axis| axis == input.splits[0].axis).unwrap_or(0);
    let is_dense = input.splits.iter().any(|split| split.axis == input.dense_axis());
    let handicap = 1.0 + 0.03 * depth as f64 + if is_dense { 0.3 } else { 0.0 };
    let handicap = handicap * if input.splits.len() > 1 { PENCIL_HANDICAP } else { 1.0 };
    let is_small = |bytes: usize| bytes < request.machine.smallest_message;
    let small: f64 =
        schedule.costs().filter(|cost| cost.message_bytes.is_some_and(is_small)).map(|cost| cost.sending).sum();
    (class, (seconds + SMALL_MESSAGE_HANDICAP * small) * handicap)
}

/// Whether a rank would read or write its files in very many pieces of a few values, as where it has a part of a short
/// last axis. An exchange is then likely to cost less.
fn scatters_files(program: &Program, request: &PlanRequest, schedule: &Schedule) -> bool {
    let short = if request.machine.ranks < FEWEST_REGROUPING { SHORT_RUN_BYTES } else { SHORT_REGROUPED_RUN_BYTES };
    let is_scattered = |state: &Distribution| {
        let (runs, bytes) = state.file_runs(program.precision);
        runs > MOST_SHORT_RUNS && bytes < short
    };
    let reads =
        request.chunk_shape.map_or_else(|| is_scattered(schedule.input()), |chunk| repeats(schedule, &chunk) >= 1.0);
    request.for_files && (reads || (!program.discards_result && is_scattered(schedule.output())))
}

/// How many more times than once the fullest rank's values are decoded, since it shares chunks with others.
fn repeats(schedule: &Schedule, chunk: &Dims) -> f64 {
    let (shape, held) = (schedule.input().shape, schedule.input().fullest());
    let touched = |axis: usize| {
        let overhang = if held[axis].is_multiple_of(chunk[axis]) { 0 } else { chunk[axis] - 1 };
        shape[axis].min(held[axis] + overhang) as f64 / held[axis] as f64
    };
    (0..shape.len()).map(touched).product::<f64>() - 1.0
}

fn seconds_with_files(program: &Program, request: &PlanRequest, schedule: &Schedule) -> f64 {
    let (machine, writes) = (&request.machine, !program.discards_result);
    let Some(chunk) = &request.chunk_shape else { return schedule.seconds_with_files(writes) };
    let bytes = schedule.input().local_reals() * program.precision.bytes();
    let reading = machine.read_seconds(1, bytes) + repeats(schedule, chunk) * machine.decode_seconds(bytes);
    let (runs, run_bytes) = schedule.output().file_runs(program.precision);
    let mut writing = machine.write_seconds(runs, run_bytes);
    if machine.ranks >= FEWEST_REGROUPING {
        // The ranks can regroup their values into long runs, for about the time of writing them once more.
        writing = writing.min(2.0 * machine.write_seconds(1, runs * run_bytes));
    }
    reading + schedule.seconds() + if writes { writing } else { 0.0 }
}

fn candidates(program: &Program, request: &PlanRequest, widest: &Dims) -> Result<Vec<Vec<Split>>> {
    let (ndim, ranks) = (widest.len(), request.machine.ranks);
    let may_split =
        |splits: &Vec<Split>| splits.iter().all(|split| split.parts == 1 || !request.whole.contains(&split.axis));
    let slabs = |parts: usize| (0..ndim).map(move |axis| vec![Split { axis, parts }]).filter(may_split);
    let pencils = |(p, q): (usize, usize)| {
        let pairs = (0..ndim).flat_map(move |first| (first + 1..ndim).map(move |second| (first, second)));
        pairs
            .map(move |(first, second)| vec![Split { axis: first, parts: p }, Split { axis: second, parts: q }])
            .filter(may_split)
    };
    if let Some(splits) = &request.splits {
        return Ok(vec![splits.clone()]);
    }
    if let Some(grid) = &request.grid {
        let name = grid.iter().map(usize::to_string).collect::<Vec<_>>().join("x");
        let needed = grid.iter().fold(1usize, |count, &parts| count.saturating_mul(parts));
        return match grid[..] {
            _ if needed == 0 || !(1..=2).contains(&grid.len()) => {
                Err(Error::invalid(format!("'{name}' is not a grid"))
                    .with_help("give one positive number for slabs, or two for pencils"))
            }
            _ if needed > ranks => {
                Err(Error::invalid(format!("grid {name} needs {needed} ranks, and there are {ranks}"))
                    .with_help("give a smaller grid, or none"))
            }
            [p, q] if ndim > 1 => Ok(pencils((p, q)).collect()),
            [p, q] if p.min(q) > 1 => {
                Err(Error::invalid(format!("grid {name} splits two axes, and the array has one"))
                    .with_help(format!("use the grid {needed}")))
            }
            _ => Ok(slabs(needed).collect()),
        };
    }
    if ranks == 1 {
        return Ok(slabs(1).take(1).collect());
    }
    // Every grid that no other contains: p rows with as many columns as fit, which may leave a few ranks idle.
    let mut grids = (2..=ranks.isqrt()).flat_map(|p| [(p, ranks / p), (ranks / p, p)]);
    let fullness = |splits: &Vec<Split>| -> f64 {
        let of = |shape: &Dims| {
            splits
                .iter()
                .map(|split| shape[split.axis].div_ceil(split.parts) as f64 / shape[split.axis] as f64)
                .product::<f64>()
        };
        of(&program.shape).max(of(widest))
    };
    let most_even = |grids: &mut dyn Iterator<Item = (usize, usize)>| {
        let mut ranked: Vec<_> = grids.flat_map(pencils).map(|splits| (fullness(&splits), splits)).collect();
        ranked.sort_by(|first, second| first.0.total_cmp(&second.0));
        ranked.into_iter().take(MOST_PENCILS).map(|pencil| pencil.1)
    };
    let mut found: Vec<_> = slabs(ranks).chain(most_even(&mut grids)).collect();
    let Nodes { count, group, grouped, .. } = request.machine.nodes;
    if count > 1 {
        // A row of the grid is a part of a node, with whole nodes down each column; or it is whole nodes.
        let in_node = (2..group).filter(|&q| group.is_multiple_of(q));
        let mut lined_up = in_node.chain((group.max(2)..=grouped / 2).step_by(group)).map(|q| (grouped / q, q));
        found.extend(slabs(grouped).take(if grouped < ranks { ndim } else { 0 }).chain(most_even(&mut lined_up)));
    }
    Ok(found)
}
