//! Complex arithmetic as real operations. A part that is known to be zero costs nothing, so exp(iφ) is only a cosine
//! and a sine. A function of a real number is real, as in NumPy: the root of a negative one is NaN.

use std::f64::consts::PI;

use super::graph::Binary::{self, Add, Divide, Hypot, Less, Multiply, Subtract};
use super::graph::{Graph, Operation, Slot, Unary};

/// Up to this size, a whole exponent is taken by multiplying.
const LARGEST_MULTIPLIED_POWER: f64 = 64.0;

/// A part that is none is zero. The number is complex if it has an imaginary part, whatever its values.
#[derive(Clone, Copy)]
pub struct Number {
    pub re: Option<Slot>,
    pub im: Option<Slot>,
}

impl Number {
    pub fn real(re: Slot) -> Self {
        Self { re: Some(re), im: None }
    }

    fn of(re: Slot, im: Slot) -> Self {
        Self { re: Some(re), im: Some(im) }
    }

    pub fn as_real(self) -> Option<Slot> {
        if self.im.is_none() { self.re } else { None }
    }
}

impl Graph {
    pub fn part(&mut self, part: Option<Slot>) -> Slot {
        part.unwrap_or_else(|| self.constant(0.0))
    }

    fn number(&mut self, value: f64) -> Number {
        Number::real(self.constant(value))
    }

    fn both_parts(&mut self, z: Number) -> (Slot, Slot) {
        (self.part(z.re), self.part(z.im))
    }

    /// The sum or the difference of two parts.
    fn combine(&mut self, sign: Binary, x: Option<Slot>, y: Option<Slot>) -> Option<Slot> {
        match (x, y) {
            (Some(x), Some(y)) => Some(self.binary(sign, x, y)),
            (None, Some(y)) if sign == Subtract => Some(self.unary(Unary::Negate, y)),
            _ => x.or(y),
        }
    }

    /// With `Add` or `Subtract`.
    pub fn sum(&mut self, sign: Binary, z: Number, w: Number) -> Number {
        Number { re: self.combine(sign, z.re, w.re), im: self.combine(sign, z.im, w.im) }
    }

    pub fn negative(&mut self, z: Number) -> Number {
        self.sum(Subtract, Number { re: None, im: None }, z)
    }

    pub fn product(&mut self, z: Number, w: Number) -> Number {
        let pairs = [(z.re, w.re), (z.im, w.im), (z.re, w.im), (z.im, w.re)];
        let [a, b, c, d] = pairs.map(|(x, y)| Some(self.binary(Multiply, x?, y?)));
        let (re, mut im) = (self.combine(Subtract, a, b), self.combine(Add, c, d));
        if z.im.or(w.im).is_some() {
            im = Some(self.part(im));
        }
        Number { re, im }
    }

    pub fn quotient(&mut self, z: Number, w: Number) -> Number {
        if let Some(divisor) = w.as_real() {
            let [re, im] = [z.re, z.im].map(|part| Some(self.binary(Divide, part?, divisor)));
            return Number { re, im };
        }
        // By way of w's direction, since its square may leave the range of doubles.
        let size = self.abs(w);
        let conjugate = Number { im: self.combine(Subtract, None, w.im), ..w };
        let direction = self.quotient(conjugate, size);
        let turned = self.product(z, direction);
        self.quotient(turned, size)
    }

    pub fn power(&mut self, z: Number, w: Number) -> Number {
        let exponent = w.as_real().and_then(|slot| self.value(slot));
        let is_constant = z.as_real().is_some_and(|slot| self.value(slot).is_some());
        match (exponent, z.as_real().zip(w.as_real())) {
            (Some(whole), _) if !is_constant && whole.fract() == 0.0 && whole.abs() <= LARGEST_MULTIPLIED_POWER => {
                let power = self.whole_power(z, whole.abs() as u32);
                let one = self.number(1.0);
                if whole < 0.0 { self.quotient(one, power) } else { power }
            }
            (Some(0.5), _) => self.sqrt(z),
            (_, Some((x, y))) if is_constant || exponent.is_none_or(|exponent| exponent.fract() == 0.0) => {
                Number::real(self.binary(Binary::Power, x, y))
            }
            _ => {
                let base = if w.im.is_some() { Number { im: Some(self.part(z.im)), ..z } } else { z };
                let logarithm = self.log(base);
                let exponent = self.product(w, logarithm);
                self.exp(exponent)
            }
        }
    }

    fn whole_power(&mut self, z: Number, exponent: u32) -> Number {
        match exponent {
            0 => Number { im: z.im.map(|_| self.constant(0.0)), ..self.number(1.0) },
            1 => z,
            _ => {
                let half = self.whole_power(z, exponent / 2);
                let square = self.product(half, half);
                if exponent % 2 == 1 { self.product(square, z) } else { square }
            }
        }
    }

    pub fn abs(&mut self, z: Number) -> Number {
        Number::real(match (z.re, z.im) {
            (Some(x), Some(y)) => self.binary(Hypot, x, y),
            (x, y) => {
                let only = self.part(x.or(y));
                self.unary(Unary::Abs, only)
            }
        })
    }

    pub fn exp(&mut self, z: Number) -> Number {
        let size = z.re.map(|x| Number::real(self.unary(Unary::Exp, x)));
        let direction = z.im.map(|y| self.cos_sin(y)).map(|(cosine, sine)| Number::of(cosine, sine));
        size.into_iter().chain(direction).reduce(|size, direction| self.product(size, direction)).expect("z has a part")
    }

    /// On the negative real axis, this and the root take the upper side, whatever the sign of the zero.
    pub fn log(&mut self, z: Number) -> Number {
        if let Some(x) = z.as_real() {
            return Number::real(self.unary(Unary::Log, x));
        }
        let ((x, y), zero, size) = (self.both_parts(z), self.constant(0.0), self.abs(z));
        let y = self.binary(Add, y, zero);
        Number { im: Some(self.binary(Binary::Atan2, y, x)), ..self.log(size) }
    }

    pub fn sqrt(&mut self, z: Number) -> Number {
        if let Some(x) = z.as_real() {
            return Number::real(self.unary(Unary::Sqrt, x));
        }
        // The larger part is √((|z| + |x|) / 2), and the smaller follows from it without cancelling.
        let ((x, y), zero, half) = (self.both_parts(z), self.constant(0.0), self.constant(0.5));
        let (size, width, height) = (self.binary(Hypot, x, y), self.unary(Unary::Abs, x), self.unary(Unary::Abs, y));
        let sum = self.binary(Add, size, width);
        let mean = self.binary(Multiply, sum, half);
        let larger = self.unary(Unary::Sqrt, mean);
        let ratio = self.binary(Divide, height, larger);
        let smaller = self.binary(Multiply, ratio, half);
        let smaller = self.slot(Operation::Where([larger, smaller, zero]));
        let (is_left, is_below) = (self.binary(Less, x, zero), self.binary(Less, y, zero));
        let upper = self.choice(is_left, Number::of(smaller, larger), Number::of(larger, smaller));
        let lower = Number { im: self.combine(Subtract, None, upper.im), ..upper };
        self.choice(is_below, lower, upper)
    }

    /// The cosine and the sine.
    pub fn waves(&mut self, z: Number) -> (Number, Number) {
        let x = self.part(z.re);
        let (cosine, sine) = self.cos_sin(x);
        let Some(y) = z.im else { return (Number::real(cosine), Number::real(sine)) };
        let (even, odd) = (self.unary(Unary::Cosh, y), self.unary(Unary::Sinh, y));
        let minus_sine = self.unary(Unary::Negate, sine);
        let mut wave = |re, im| Number::of(self.binary(Multiply, re, even), self.binary(Multiply, im, odd));
        (wave(cosine, minus_sine), wave(sine, cosine))
    }

    pub fn tan(&mut self, z: Number) -> Number {
        let x = self.part(z.re);
        let (cosine, sine) = self.cos_sin(x);
        let of_real = Number::real(self.binary(Divide, sine, cosine));
        let Some(y) = z.im else { return of_real };
        // By the addition theorem, in which nothing overflows.
        let (of_imaginary, one) = (Number { re: None, im: Some(self.unary(Unary::Tanh, y)) }, self.number(1.0));
        let (sum, product) = (self.sum(Add, of_real, of_imaginary), self.product(of_real, of_imaginary));
        let divisor = self.sum(Subtract, one, product);
        self.quotient(sum, divisor)
    }

    pub fn tanh(&mut self, z: Number) -> Number {
        if let Some(x) = z.as_real() {
            return Number::real(self.unary(Unary::Tanh, x));
        }
        let (x, y) = self.both_parts(z);
        let mirrored = self.tan(Number::of(y, x));
        Number { re: mirrored.im, im: mirrored.re }
    }

    /// sin(πz) / πz, and 1 at zero.
    pub fn sinc(&mut self, z: Number) -> Number {
        let (pi, one, size) = (self.number(PI), self.number(1.0), self.abs(z));
        let angle = self.product(pi, z);
        let (sine, is_off_zero) = (self.waves(angle).1, self.part(size.re));
        let ratio = self.quotient(sine, angle);
        self.choice(is_off_zero, ratio, one)
    }

    /// `z` where the condition is not zero, and else `w`.
    pub fn choice(&mut self, condition: Slot, z: Number, w: Number) -> Number {
        let [re, im] = [(z.re, w.re), (z.im, w.im)].map(|(first, second)| {
            first.or(second)?;
            let slots = [condition, self.part(first), self.part(second)];
            Some(self.slot(Operation::Where(slots)))
        });
        Number { re, im }
    }
}
