//! The only intrinsics: the vector types that the fast paths are generic over, and hints to the caches.
//!
//! A value of a vector type proves that the processor has its instructions: making one is unsafe, and computing
//! with one is not. Code that handles vectors is `#[inline(always)]` down from a [`Vector::compiled`], and uses
//! plain loops, since a closure or an iterator adapter would be compiled without those instructions.

#![allow(clippy::needless_range_loop, clippy::manual_memcpy, reason = "an iterator would lose the instructions")]

mod cache;
mod isa;
#[cfg(target_arch = "aarch64")]
pub mod neon;
mod pair;
mod portable;
mod twice;
#[cfg(target_arch = "x86_64")]
pub mod x86;

pub use cache::{end_streaming, prefetch, stream};
pub use isa::{Isa, vectorised};
pub use pair::Pair;
pub use portable::Portable;
pub use twice::Twice;

use crate::geometry::Real;

/// The most lanes, and bytes, in any vector.
pub const MAX_LANES: usize = 16;
pub const MAX_BYTES: usize = 64;

pub trait Vector: Copy {
    type Scalar: Real;
    const LANES: usize;
    /// The lanes within which [`zip`](Self::zip) and [`unzip`](Self::unzip) work: all of them, or an equal part.
    const SEGMENT: usize = Self::LANES;
    /// The columns that [`load_columns`] gives at a time.
    const STRIP: usize = if Self::SEGMENT < Self::LANES { Self::LANES / 2 } else { Self::LANES };
    /// How many of them the processor's registers hold.
    const REGISTERS: usize = if size_of::<Self>() == MAX_BYTES || cfg!(target_arch = "aarch64") { 32 } else { 16 };

    /// Runs `work` as a function of its own that may use this type's instructions.
    ///
    /// # Safety
    /// Here and in the other unsafe methods: the processor has them, and pointers cover `LANES` reals.
    unsafe fn compiled(work: impl FnOnce());
    unsafe fn splat(value: Self::Scalar) -> Self;

    #[inline(always)]
    unsafe fn load(from: *const Self::Scalar) -> Self {
        // SAFETY: the caller's promise; a vector is its reals and nothing else.
        unsafe { from.cast::<Self>().read_unaligned() }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut Self::Scalar) {
        // SAFETY: as in `load`.
        unsafe { to.cast::<Self>().write_unaligned(self) }
    }

    #[inline(always)]
    unsafe fn constant(value: f64) -> Self {
        #[inline(always)]
        fn nearest<T: Real>(value: f64) -> T {
            T::nearest(value)
        }
        // SAFETY: the caller's promise.
        unsafe { Self::splat(nearest(value)) }
    }

    /// The first half from `low` and the second from `high`, in a vector of several segments.
    #[inline(always)]
    unsafe fn load_halves(_low: *const Self::Scalar, _high: *const Self::Scalar) -> Self {
        unreachable!("it has one segment")
    }

    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    /// self + a b
    fn add_product(self, a: Self, b: Self) -> Self;
    /// self − a b
    fn sub_product(self, a: Self, b: Self) -> Self;
    /// Lanes of the two in turn: those of their first halves, and those of their second halves.
    fn zip(self, other: Self) -> (Self, Self);
    /// Undoes [`zip`](Self::zip).
    fn unzip(self, other: Self) -> (Self, Self);
    fn reversed(self) -> Self;

    /// The even segments of the two, and the odd ones, in a vector of four segments.
    #[inline(always)]
    fn unzip_segments(self, _other: Self) -> (Self, Self) {
        unreachable!("it has fewer segments")
    }

    /// Gives each lane the value at its [`place`].
    #[inline(always)]
    fn placed(self) -> Self {
        self
    }

    /// Undoes [`placed`](Self::placed).
    #[inline(always)]
    fn unplaced(self) -> Self {
        self.placed()
    }

    #[inline(always)]
    fn filled(self, value: Self::Scalar) -> Self {
        // SAFETY: `self` exists.
        unsafe { Self::splat(value) }
    }
}

/// Which of `LANES` neighbouring complex values [`Pair::load`] puts in a lane.
///
/// Each segment takes half of its values from either half of them, which spares every load and store a shuffle across
/// segments.
#[inline(always)]
pub const fn place(lane: usize, lanes: usize, segment: usize) -> usize {
    if segment == lanes {
        return lane;
    }
    let (half, within) = (segment / 2, lane % segment);
    within / half * (lanes / 2) + lane / segment * half + within % half
}

/// Room for [`Vector::STRIP`] vectors of any type.
pub type ColumnStrip<V> = [V; MAX_LANES / 2];

/// The first [`STRIP`](Vector::STRIP) columns of the `LANES` rows that start where `row` says.
///
/// # Safety
/// The processor has `V`, and each row has that many reals.
#[inline(always)]
pub unsafe fn load_columns<V: Vector>(row: impl Fn(usize) -> *const V::Scalar) -> ColumnStrip<V> {
    let size = V::SEGMENT;
    // SAFETY: the caller's promise.
    let mut columns = [unsafe { V::splat(Default::default()) }; MAX_LANES / 2];
    unrolled!(i in 0..V::STRIP, {
        let low = i / size * 2 * size + i % size;
        // SAFETY: the caller's promise.
        columns[i] = unsafe { if size == V::LANES { V::load(row(i)) } else { V::load_halves(row(low), row(low + size)) } };
    });
    // A perfect shuffle turns the bits of (row, column) by one place, so log2(size) of them transpose each square.
    for round in [2, 4] {
        if round <= size {
            let before = columns;
            for i in 0..V::STRIP / 2 {
                let first = 2 * i / size * size + i % (size / 2);
                (columns[2 * i], columns[2 * i + 1]) = before[first].zip(before[first + size / 2]);
            }
        }
    }
    if V::STRIP > size {
        for i in 0..size {
            (columns[i], columns[size + i]) = columns[i].unzip_segments(columns[size + i]);
        }
    }
    columns
}

/// A loop of at most eight turns, written out. The compiler leaves a long one rolled, and its arrays in memory.
macro_rules! unrolled {
    ($index:ident in 0..$count:expr, $body:block) => {
        unrolled!(@each $index, $count, $body, 0 1 2 3 4 5 6 7)
    };
    (@each $index:ident, $count:expr, $body:block, $($turn:literal)*) => {$(
        if const { ($count as usize).saturating_sub($turn) > 0 } {
            let $index: usize = std::convert::identity($turn);
            $body
        }
    )*};
}
pub(crate) use unrolled;

/// Defines a vector type by its intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! vector {
    (
        $name:ident($register:ty) = [$scalar:ty; $lanes:literal], $features:literal,
        splat: $splat:ident,
        $($unary:ident($x:ident) = $of_one:expr;)* ,
        |$a:ident, $b:ident, $c:ident|
        add: $add:ident, sub: $sub:ident, mul: $mul:ident, add_product: $plus:expr, sub_product: $minus:expr,
        zip: $zip:expr, unzip: $unzip:expr,
        { $($more:item)* }
    ) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub struct $name($register);

        impl Vector for $name {
            type Scalar = $scalar;
            const LANES: usize = $lanes;

            #[inline(never)]
            #[target_feature(enable = $features)]
            unsafe fn compiled(work: impl FnOnce()) {
                work()
            }

            vector!(@unsafe splat(value: $scalar) -> Self = Self($splat(value)));
            vector!(@safe add($a, $b) -> Self = Self($add($a, $b)));
            vector!(@safe sub($a, $b) -> Self = Self($sub($a, $b)));
            vector!(@safe mul($a, $b) -> Self = Self($mul($a, $b)));
            vector!(@safe add_product($c, $a, $b) -> Self = Self($plus));
            vector!(@safe sub_product($c, $a, $b) -> Self = Self($minus));
            vector!(@safe zip($a, $b) -> (Self, Self) = { let both = $zip; (Self(both.0), Self(both.1)) });
            vector!(@safe unzip($a, $b) -> (Self, Self) = { let both = $unzip; (Self(both.0), Self(both.1)) });
            $(vector!(@safe $unary($x) -> Self = Self($of_one));)*
            $($more)*
        }
    };
    (@unsafe $method:ident($($argument:ident: $type:ty),*) -> $result:ty = $body:expr) => {
        #[inline(always)]
        unsafe fn $method($($argument: $type),*) -> $result {
            // SAFETY: the caller's promise.
            unsafe { $body }
        }
    };
    (@safe $method:ident($first:ident $(, $other:ident)*) -> $result:ty = $body:expr) => {
        #[inline(always)]
        fn $method(self $(, $other: Self)*) -> $result {
            let $first = self.0;
            $(let $other = $other.0;)*
            // SAFETY: `self` exists, so the processor has these instructions.
            unsafe { $body }
        }
    };
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use vector;
