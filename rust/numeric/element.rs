//! The element types that are read in place.

use fearless_simd::{f64x4, i64x4, prelude::*, u64x4};

/// The exact value of a matrix element: ±magnitude · 2^exponent.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Term {
    pub negative: bool,
    pub magnitude: u64,
    pub exponent: i32,
}

impl Term {
    pub const ONE: Self = Self {
        negative: false,
        magnitude: 1,
        exponent: 0,
    };

    pub fn negated_if(self, flip: bool) -> Self {
        Self {
            negative: self.negative != flip,
            ..self
        }
    }

    /// The value of a term that came from an integer.
    pub fn to_integer(self) -> i128 {
        debug_assert_eq!(self.exponent, 0);
        i128::from(self.magnitude) * if self.negative { -1 } else { 1 }
    }
}

pub trait Element: Copy + Default + Send + Sync + 'static {
    const INTEGER: bool = true;
    /// Whether X seldom has this type, which then gets fewer SIMD loops, to shorten the build.
    const RARE: bool = false;

    /// The nearest float64. It is exact except for 64-bit integers above 2^53.
    fn to_f64(self) -> f64;

    /// The exact value of a finite element.
    fn to_term(self) -> Term;

    #[inline(always)]
    fn to_f64x4<S: Simd>(simd: S, values: &[Self; 4]) -> f64x4<S> {
        f64x4::from_fn(simd, |lane| values[lane].to_f64())
    }
}

macro_rules! integer {
    ($rare:literal: $($type:ty $(as $vector:ident)?),*) => {$(
        impl Element for $type {
            const RARE: bool = $rare;

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self as f64
            }

            fn to_term(self) -> Term {
                let value = i128::from(self);
                Term { negative: value < 0, magnitude: value.unsigned_abs() as u64, exponent: 0 }
            }

            $(
                #[inline(always)]
                fn to_f64x4<S: Simd>(simd: S, values: &[Self; 4]) -> f64x4<S> {
                    $vector::simd_from(simd, *values).to_float()
                }
            )?
        }
    )*};
}

integer!(false: i8, u8, i16, i64 as i64x4);
integer!(true: u16, i32, u32, u64 as u64x4);

/// A numpy bool: any nonzero byte is true.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct BoolByte(u8);

impl Element for BoolByte {
    const RARE: bool = true;

    #[inline(always)]
    fn to_f64(self) -> f64 {
        self.0.min(1).to_f64()
    }

    fn to_term(self) -> Term {
        self.0.min(1).to_term()
    }
}

impl Element for f64 {
    const INTEGER: bool = false;

    #[inline(always)]
    fn to_f64(self) -> f64 {
        self
    }

    fn to_term(self) -> Term {
        let biased = (self.to_bits() >> 52) as i32 & 0x7ff;
        let fraction = self.to_bits() & ((1 << 52) - 1);
        Term {
            negative: self < 0.0,
            magnitude: fraction | u64::from(biased > 0) << 52,
            exponent: biased.max(1) - 1075,
        }
    }
}

impl Element for f32 {
    const INTEGER: bool = false;

    #[inline(always)]
    fn to_f64(self) -> f64 {
        self.into()
    }

    fn to_term(self) -> Term {
        self.to_f64().to_term()
    }
}
