//! Giving a formula the coordinates of an array, and its tables.

use std::collections::HashMap;
use std::path::Path;

use super::Formula;
use super::complex::Number;
use super::curve::Curve;
use super::evaluator::{AxisValues, Evaluator};
use super::graph::{Binary, Graph, Operation, Slot};
use super::mistake::marked;
use super::parser::{Builtin, ItemKind, Realm};
use crate::error::{Error, Result};
use crate::length::Unit;

/// What a formula may ask of its array.
pub trait Scope {
    /// The coordinates or the wave numbers of an axis. It fails if the axis is not in that realm.
    fn values(&self, realm: Realm, axis: usize, unit: Unit) -> Result<AxisValues>;

    /// The axes of `r` or `k`: at least one.
    fn norm_axes(&self, realm: Realm, unit: Unit) -> Result<Vec<usize>>;
}

struct Binding<'a> {
    scope: &'a dyn Scope,
    unit: Unit,
    graph: Graph,
    stack: Vec<Number>,
    axes: HashMap<usize, AxisValues>,
    files: Vec<&'a str>,
    curves: Vec<Curve>,
}

impl Formula {
    /// Reads its tables.
    pub fn bind(&self, scope: &dyn Scope) -> Result<Evaluator> {
        let mut binding = Binding {
            scope,
            unit: self.unit(),
            graph: Graph::default(),
            stack: Vec::new(),
            axes: HashMap::new(),
            files: Vec::new(),
            curves: Vec::new(),
        };
        for item in &self.items {
            let number = binding.number(&item.kind).map_err(|error| marked(error, &self.text, &item.span))?;
            binding.stack.push(number);
        }
        let [result] = binding.pop();
        let re = binding.graph.part(result.re);
        Ok(Evaluator::new(binding.graph, (re, result.im), binding.axes, binding.curves))
    }
}

impl<'a> Binding<'a> {
    fn pop<const N: usize>(&mut self) -> [Number; N] {
        let taken = self.stack.split_off(self.stack.len() - N);
        std::array::from_fn(|place| taken[place])
    }

    fn pop_real(&mut self) -> Result<Slot> {
        let [number] = self.pop();
        number.as_real().ok_or_else(|| Error::invalid("this takes real numbers, and is given a complex one"))
    }

    fn of_reals(&mut self, function: Binary) -> Result<Number> {
        let (y, x) = (self.pop_real()?, self.pop_real()?);
        Ok(Number::real(self.graph.binary(function, x, y)))
    }

    /// The item's value, from those of the items before it.
    fn number(&mut self, item: &'a ItemKind) -> Result<Number> {
        Ok(match *item {
            ItemKind::Real(number) => Number::real(self.graph.constant(number.value)),
            ItemKind::Imaginary(value) => Number { re: None, im: Some(self.graph.constant(value)) },
            ItemKind::Coordinate(realm, axis) => Number::real(self.coordinate(realm, axis)?),
            ItemKind::Norm(realm) => {
                let axes = self.scope.norm_axes(realm, self.unit)?;
                let coordinates: Result<Vec<_>> = axes.into_iter().map(|axis| self.coordinate(realm, axis)).collect();
                Number::real(self.graph.norm(&coordinates?))
            }
            ItemKind::Negation => {
                let [z] = self.pop();
                self.graph.negative(z)
            }
            ItemKind::Operator(sign) => self.operator(sign)?,
            ItemKind::Call(function) => self.call(function)?,
            ItemKind::Table(ref file) => {
                let (argument, curve) = (self.pop_real()?, self.curve(file)?);
                Number::real(self.graph.slot(Operation::Table { curve, argument }))
            }
        })
    }

    fn coordinate(&mut self, realm: Realm, axis: usize) -> Result<Slot> {
        self.axes.insert(axis, self.scope.values(realm, axis, self.unit)?);
        Ok(self.graph.slot(Operation::Coordinate { axis }))
    }

    fn curve(&mut self, file: &'a str) -> Result<usize> {
        if let Some(known) = self.files.iter().position(|&known| known == file) {
            return Ok(known);
        }
        self.curves.push(Curve::read(Path::new(file))?);
        self.files.push(file);
        Ok(self.curves.len() - 1)
    }

    fn operator(&mut self, sign: &str) -> Result<Number> {
        if sign.starts_with('>') {
            let top = self.stack.len() - 1;
            self.stack.swap(top - 1, top);
        }
        let arithmetic: fn(&mut Graph, Number, Number) -> Number = match sign {
            "<" | ">" => return self.of_reals(Binary::Less),
            "<=" | ">=" => return self.of_reals(Binary::AtMost),
            "+" => |graph, z, w| graph.sum(Binary::Add, z, w),
            "-" => |graph, z, w| graph.sum(Binary::Subtract, z, w),
            "*" => Graph::product,
            "/" => Graph::quotient,
            _ => Graph::power,
        };
        let [z, w] = self.pop();
        Ok(arithmetic(&mut self.graph, z, w))
    }

    fn call(&mut self, function: Builtin) -> Result<Number> {
        let of_one: fn(&mut Graph, Number) -> Number = match function {
            Builtin::Atan2 => return self.of_reals(Binary::Atan2),
            Builtin::Min => return self.of_reals(Binary::Min),
            Builtin::Max => return self.of_reals(Binary::Max),
            Builtin::Where => {
                let ([z, w], condition) = (self.pop(), self.pop_real()?);
                return Ok(self.graph.choice(condition, z, w));
            }
            Builtin::Exp => Graph::exp,
            Builtin::Log => Graph::log,
            Builtin::Sqrt => Graph::sqrt,
            Builtin::Cos => |graph, z| graph.waves(z).0,
            Builtin::Sin => |graph, z| graph.waves(z).1,
            Builtin::Tan => Graph::tan,
            Builtin::Sinc => Graph::sinc,
            Builtin::Tanh => Graph::tanh,
            Builtin::Abs => Graph::abs,
        };
        let [z] = self.pop();
        Ok(of_one(&mut self.graph, z))
    }
}
