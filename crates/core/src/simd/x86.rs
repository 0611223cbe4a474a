//! AVX2 with FMA, and AVX-512F.

use std::arch::x86_64::*;

use super::{Vector, vector};

vector! {
    Avx2Single(__m256) = [f32; 8], "avx2,fma",
    splat: _mm256_set1_ps,
    reversed(x) = _mm256_permutevar8x32_ps(x, _mm256_setr_epi32(7, 6, 5, 4, 3, 2, 1, 0));
    placed(x) = _mm256_castpd_ps(_mm256_permute4x64_pd::<0b11_01_10_00>(_mm256_castps_pd(x)));,
    |a, b, c|
    add: _mm256_add_ps, sub: _mm256_sub_ps, mul: _mm256_mul_ps,
    add_product: _mm256_fmadd_ps(a, b, c), sub_product: _mm256_fnmadd_ps(a, b, c),
    zip: (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b)),
    unzip: (_mm256_shuffle_ps::<0b10_00_10_00>(a, b), _mm256_shuffle_ps::<0b11_01_11_01>(a, b)),
    {
        const SEGMENT: usize = 4;
        vector!(@unsafe load_halves(low: *const f32, high: *const f32) -> Self = Self(_mm256_loadu2_m128(high, low)));
    }
}

vector! {
    Avx2Double(__m256d) = [f64; 4], "avx2,fma",
    splat: _mm256_set1_pd,
    reversed(x) = _mm256_permute4x64_pd::<0b00_01_10_11>(x);
    placed(x) = _mm256_permute4x64_pd::<0b11_01_10_00>(x);,
    |a, b, c|
    add: _mm256_add_pd, sub: _mm256_sub_pd, mul: _mm256_mul_pd,
    add_product: _mm256_fmadd_pd(a, b, c), sub_product: _mm256_fnmadd_pd(a, b, c),
    zip: (_mm256_unpacklo_pd(a, b), _mm256_unpackhi_pd(a, b)),
    unzip: (_mm256_unpacklo_pd(a, b), _mm256_unpackhi_pd(a, b)),
    {
        const SEGMENT: usize = 2;
        vector!(@unsafe load_halves(low: *const f64, high: *const f64) -> Self = Self(_mm256_loadu2_m128d(high, low)));
    }
}

/// The lanes of `$x` at these indices.
macro_rules! pick {
    ($permute:ident, $x:ident, $lane:ty, $lanes:expr) => {
        $permute(std::mem::transmute::<[$lane; 64 / size_of::<$lane>()], __m512i>($lanes), $x)
    };
}

vector! {
    Avx512Single(__m512) = [f32; 16], "avx512f",
    splat: _mm512_set1_ps,
    reversed(x) = pick!(_mm512_permutexvar_ps, x, u32, [15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0]);
    placed(x) = pick!(_mm512_permutexvar_ps, x, u32, [0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15]);
    unplaced(x) = pick!(_mm512_permutexvar_ps, x, u32, [0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15]);,
    |a, b, c|
    add: _mm512_add_ps, sub: _mm512_sub_ps, mul: _mm512_mul_ps,
    add_product: _mm512_fmadd_ps(a, b, c), sub_product: _mm512_fnmadd_ps(a, b, c),
    zip: (_mm512_unpacklo_ps(a, b), _mm512_unpackhi_ps(a, b)),
    unzip: (_mm512_shuffle_ps::<0b10_00_10_00>(a, b), _mm512_shuffle_ps::<0b11_01_11_01>(a, b)),
    {
        const SEGMENT: usize = 4;
        vector!(@unsafe load_halves(low: *const f32, high: *const f32) -> Self =
            Self(_mm512_castpd_ps(Avx512Double::load_halves(low.cast(), high.cast()).0)));
        vector!(@safe unzip_segments(a, b) -> (Self, Self) =
            (Self(_mm512_shuffle_f32x4::<0b10_00_10_00>(a, b)), Self(_mm512_shuffle_f32x4::<0b11_01_11_01>(a, b))));
    }
}

vector! {
    Avx512Double(__m512d) = [f64; 8], "avx512f",
    splat: _mm512_set1_pd,
    reversed(x) = pick!(_mm512_permutexvar_pd, x, u64, [7, 6, 5, 4, 3, 2, 1, 0]);
    placed(x) = pick!(_mm512_permutexvar_pd, x, u64, [0, 4, 1, 5, 2, 6, 3, 7]);
    unplaced(x) = pick!(_mm512_permutexvar_pd, x, u64, [0, 2, 4, 6, 1, 3, 5, 7]);,
    |a, b, c|
    add: _mm512_add_pd, sub: _mm512_sub_pd, mul: _mm512_mul_pd,
    add_product: _mm512_fmadd_pd(a, b, c), sub_product: _mm512_fnmadd_pd(a, b, c),
    zip: (_mm512_unpacklo_pd(a, b), _mm512_unpackhi_pd(a, b)),
    unzip: (_mm512_unpacklo_pd(a, b), _mm512_unpackhi_pd(a, b)),
    {
        const SEGMENT: usize = 2;
        vector!(@unsafe load_halves(low: *const f64, high: *const f64) -> Self =
            Self(_mm512_insertf64x4::<1>(_mm512_castpd256_pd512(_mm256_loadu_pd(low)), _mm256_loadu_pd(high))));
        vector!(@safe unzip_segments(a, b) -> (Self, Self) =
            (Self(_mm512_shuffle_f64x2::<0b10_00_10_00>(a, b)), Self(_mm512_shuffle_f64x2::<0b11_01_11_01>(a, b))));
    }
}
