//! A formula as real operations, each of which comes after its inputs. One that is needed twice is listed once, and
//! one of constants is done at once.

use std::collections::HashMap;
use std::iter::zip;

use super::elementary::{self, map, map_pairs};

/// An operation's place in the graph, which stands for its result.
pub type Slot = usize;

/// A bit for each axis along which a result varies.
pub type AxisSet = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    Negate,
    Abs,
    Sqrt,
    Exp,
    Log,
    Sinh,
    Cosh,
    Tanh,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
    Less,
    AtMost,
    Min,
    Max,
    Atan2,
    Hypot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    /// The bits of a double.
    Constant(u64),
    Coordinate {
        axis: usize,
    },
    Unary(Unary, Slot),
    Binary(Binary, Slot, Slot),
    /// It also fills the next slot, with the sine.
    Cosine(Slot),
    SineBeside(Slot),
    Where([Slot; 3]),
    Table {
        curve: usize,
        argument: Slot,
    },
}

impl Operation {
    pub fn inputs(self) -> Vec<Slot> {
        match self {
            Self::Constant(_) | Self::Coordinate { .. } => Vec::new(),
            Self::Unary(_, x) | Self::Cosine(x) | Self::SineBeside(x) | Self::Table { argument: x, .. } => vec![x],
            Self::Binary(_, x, y) => vec![x, y],
            Self::Where(slots) => slots.to_vec(),
        }
    }
}

impl Unary {
    pub fn apply(self, xs: &[f64], results: &mut [f64]) {
        match self {
            Self::Negate => map(xs, results, |x| -x),
            Self::Abs => map(xs, results, f64::abs),
            Self::Sqrt => map(xs, results, f64::sqrt),
            Self::Exp => elementary::exp(xs, results),
            Self::Log => elementary::log(xs, results),
            Self::Sinh => map(xs, results, f64::sinh),
            Self::Cosh => map(xs, results, f64::cosh),
            Self::Tanh => map(xs, results, f64::tanh),
        }
    }
}

impl Binary {
    pub fn apply(self, xs: &[f64], ys: &[f64], results: &mut [f64]) {
        match self {
            Self::Add => map_pairs(xs, ys, results, |x, y| x + y),
            Self::Subtract => map_pairs(xs, ys, results, |x, y| x - y),
            Self::Multiply => map_pairs(xs, ys, results, |x, y| x * y),
            Self::Divide => map_pairs(xs, ys, results, |x, y| x / y),
            Self::Power => map_pairs(xs, ys, results, f64::powf),
            Self::Less => map_pairs(xs, ys, results, |x, y| if x < y { 1.0 } else { 0.0 }),
            Self::AtMost => map_pairs(xs, ys, results, |x, y| if x <= y { 1.0 } else { 0.0 }),
            // As in NumPy, and unlike in Rust, a NaN is passed on.
            Self::Min => map_pairs(xs, ys, results, |x, y| if x < y || x.is_nan() { x } else { y }),
            Self::Max => map_pairs(xs, ys, results, |x, y| if x > y || x.is_nan() { x } else { y }),
            Self::Atan2 => map_pairs(xs, ys, results, f64::atan2),
            Self::Hypot => elementary::hypot(xs, ys, results),
        }
    }
}

/// Of the two choices, the first where the condition is not zero.
pub fn choose([conditions, firsts, seconds]: [&[f64]; 3], results: &mut [f64]) {
    for ((result, &condition), (&first, &second)) in zip(zip(results, conditions), zip(firsts, seconds)) {
        *result = if condition == 0.0 { second } else { first };
    }
}

#[derive(Default)]
pub struct Graph {
    pub operations: Vec<(Operation, AxisSet)>,
    slots: HashMap<Operation, Slot>,
    /// Of each norm, the sum of squares whose root it is.
    squares: HashMap<Slot, Slot>,
}

impl Graph {
    pub fn slot(&mut self, operation: Operation) -> Slot {
        *self.slots.entry(operation).or_insert_with(|| {
            let own = if let Operation::Coordinate { axis } = operation { 1 << axis } else { 0 };
            let axes = operation.inputs().iter().fold(own, |axes, &input| axes | self.operations[input].1);
            self.operations.push((operation, axes));
            self.operations.len() - 1
        })
    }

    pub fn constant(&mut self, value: f64) -> Slot {
        self.slot(Operation::Constant(value.to_bits()))
    }

    /// Its value, if it is a constant.
    pub fn value(&self, slot: Slot) -> Option<f64> {
        if let Operation::Constant(bits) = self.operations[slot].0 { Some(f64::from_bits(bits)) } else { None }
    }

    pub fn unary(&mut self, function: Unary, x: Slot) -> Slot {
        let Some(value) = self.value(x) else { return self.slot(Operation::Unary(function, x)) };
        let mut result = [0.0];
        function.apply(&[value], &mut result);
        self.constant(result[0])
    }

    pub fn binary(&mut self, function: Binary, x: Slot, y: Slot) -> Slot {
        if let (Some(&square), true) = (self.squares.get(&x), function == Binary::Multiply && x == y) {
            return square;
        }
        let Some((first, second)) = self.value(x).zip(self.value(y)) else {
            return self.slot(Operation::Binary(function, x, y));
        };
        let mut result = [0.0];
        function.apply(&[first], &[second], &mut result);
        self.constant(result[0])
    }

    pub fn cos_sin(&mut self, angle: Slot) -> (Slot, Slot) {
        if let Some(angle) = self.value(angle) {
            return (self.constant(angle.cos()), self.constant(angle.sin()));
        }
        let cosine = self.slot(Operation::Cosine(angle));
        (cosine, self.slot(Operation::SineBeside(cosine)))
    }

    /// The Euclidean norm of at least one coordinate.
    pub fn norm(&mut self, coordinates: &[Slot]) -> Slot {
        let squares: Vec<_> = coordinates.iter().map(|&x| self.binary(Binary::Multiply, x, x)).collect();
        let sum = squares.into_iter().reduce(|sum, square| self.binary(Binary::Add, sum, square));
        let sum = sum.expect("a norm has an axis");
        let root = self.unary(Unary::Sqrt, sum);
        self.squares.insert(root, sum);
        root
    }
}
