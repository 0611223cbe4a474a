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
        vector!(@unsafe load_segments(low: *const f32, high: *const f32) -> Self = Self(_mm256_loadu2_m128(high, low)));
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
        vector!(@unsafe load_segments(low: *const f64, high: *const f64) -> Self = Self(_mm256_loadu2_m128d(high, low)));
    }
}

/// Lanes picked from two vectors, the second's counting on from the first's.
macro_rules! pick {
    ($permute:ident, $a:ident, $b:ident, $lane:ty, $lanes:expr) => {
        $permute($a, std::mem::transmute::<[$lane; 64 / size_of::<$lane>()], __m512i>($lanes), $b)
    };
}

vector! {
    Avx512Single(__m512) = [f32; 16], "avx512f",
    splat: _mm512_set1_ps,
    reversed(x) = pick!(_mm512_permutex2var_ps, x, x, u32, [15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0]);,
    |a, b, c|
    add: _mm512_add_ps, sub: _mm512_sub_ps, mul: _mm512_mul_ps,
    add_product: _mm512_fmadd_ps(a, b, c), sub_product: _mm512_fnmadd_ps(a, b, c),
    zip: (
        pick!(_mm512_permutex2var_ps, a, b, u32, [0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23]),
        pick!(_mm512_permutex2var_ps, a, b, u32, [8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31]),
    ),
    unzip: (
        pick!(_mm512_permutex2var_ps, a, b, u32, [0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30]),
        pick!(_mm512_permutex2var_ps, a, b, u32, [1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31]),
    ),
    {}
}

vector! {
    Avx512Double(__m512d) = [f64; 8], "avx512f",
    splat: _mm512_set1_pd,
    reversed(x) = pick!(_mm512_permutex2var_pd, x, x, u64, [7, 6, 5, 4, 3, 2, 1, 0]);,
    |a, b, c|
    add: _mm512_add_pd, sub: _mm512_sub_pd, mul: _mm512_mul_pd,
    add_product: _mm512_fmadd_pd(a, b, c), sub_product: _mm512_fnmadd_pd(a, b, c),
    zip: (
        pick!(_mm512_permutex2var_pd, a, b, u64, [0, 8, 1, 9, 2, 10, 3, 11]),
        pick!(_mm512_permutex2var_pd, a, b, u64, [4, 12, 5, 13, 6, 14, 7, 15]),
    ),
    unzip: (
        pick!(_mm512_permutex2var_pd, a, b, u64, [0, 2, 4, 6, 8, 10, 12, 14]),
        pick!(_mm512_permutex2var_pd, a, b, u64, [1, 3, 5, 7, 9, 11, 13, 15]),
    ),
    {}
}
