//! Facial reduction (Borwein and Wolkowicz, 1981) of the cone {w : z·w >= 0 for every row z}.
//!
//! Every w in the cone has z·w = 0 on the rows of a Farkas certificate. So each certificate
//! restricts w to the null space of its rows, of which this file keeps an exact basis. A row's
//! *coordinates* are its scores under those directions. The basis changes in two ways only: by an
//! invertible transformation, and by removing directions after a verified check.

use dashu_int::UBig;
use dashu_int::ops::{Gcd, UnsignedAbs};

use super::exact::score_rounded;
use super::sparse_vector::{
    SparseVector, count_bits, dot_exactly, estimate_product_work, find_top_bit, from_integer,
    read_exact_row, round_to_dense, sum_exactly,
};
use super::{Combination, Infeasibility, ProjectedRows};
use crate::data::Rows;
use crate::data::feature_transform::has_wide_integers;
use crate::numeric::{Dyadic, DyadicExt, to_dyadic};
use crate::runtime::allocation::{check_allocation, try_filled, try_reserve};
use crate::runtime::{Budgeted, Result, WorkBudget};

const ALLOCATION: &str = "the null-space basis";

pub type Direction = SparseVector;

/// An entry of the basis, indexed by column.
#[derive(Clone, Copy, Default)]
struct ColumnEntry {
    direction: u32,
    index: u32,
    /// NaN if float64 cannot represent the entry.
    value: f64,
}

pub struct NullSpace<'a> {
    pub rows: &'a Rows<'a>,
    pub budget: &'a WorkBudget<'a>,
    directions: Vec<Direction>,
    /// The basis in CSC form: column j is `entries[starts[j]..starts[j + 1]]`.
    entries: Vec<ColumnEntry>,
    starts: Vec<usize>,
    /// The certificate of the first reduction if that was by `reduce_face`, and a bound on the
    /// distance from its coefficients to exact ones.
    pub(super) certificate: Option<(Infeasibility, f64)>,
}

/// a·b + c, or NaN if it would be rounded.
fn mul_add_exactly(a: f64, b: f64, c: f64) -> f64 {
    let (product, sum) = (a * b, a * b + c);
    let is_exact_product = product.abs() > 1e-280 && a.mul_add(b, -product) == 0.0;
    let is_exact = is_exact_product && sum - product == c && sum - c == product;
    if is_exact { sum } else { f64::NAN }
}

impl<'a> NullSpace<'a> {
    /// The whole space, with the coordinate axes as its basis and the bias first.
    pub fn new(rows: &'a Rows<'a>, budget: &'a WorkBudget<'a>) -> Result<Self> {
        check_allocation::<[u8; 200]>(rows.dim(), ALLOCATION)?;
        let columns = (rows.feature_count()..rows.dim()).chain(0..rows.feature_count());
        let mut null_space = Self {
            rows,
            budget,
            directions: columns.map(|j| vec![(j, Dyadic::one())]).collect(),
            entries: Vec::new(),
            starts: Vec::new(),
            certificate: None,
        };
        null_space.index_columns()?;
        Ok(null_space)
    }

    pub fn directions(&self) -> &[Direction] {
        &self.directions
    }

    pub fn into_certificate(self) -> Option<Infeasibility> {
        self.certificate.map(|(certificate, _)| certificate)
    }

    fn index_columns(&mut self) -> Result<()> {
        let mut ends = try_filled(0, self.rows.dim() + 1, ALLOCATION)?;
        (self.directions.iter().flatten()).for_each(|entry| ends[entry.0] += 1);
        (1..ends.len()).for_each(|j| ends[j] += ends[j - 1]);
        self.entries = try_filled(ColumnEntry::default(), ends[self.rows.dim()], ALLOCATION)?;
        for (direction, entries) in (0..).zip(&self.directions) {
            for (index, (j, exact)) in (0..).zip(entries) {
                let value = exact.to_float();
                let is_exact = value.is_finite() && to_dyadic(value).cmp(exact).is_eq();
                ends[*j] -= 1;
                self.entries[ends[*j]] = ColumnEntry {
                    direction,
                    index,
                    value: if is_exact { value } else { f64::NAN },
                };
            }
        }
        self.starts = ends;
        Ok(())
    }

    fn column(&self, j: usize) -> &[ColumnEntry] {
        &self.entries[self.starts[j]..self.starts[j + 1]]
    }

    /// The exact nonzero coordinates of `row`.
    pub fn project_exactly(&self, row: u32) -> Budgeted<SparseVector> {
        let mut terms = Vec::new();
        for (j, z) in read_exact_row(self.rows, row) {
            for entry in self.column(j) {
                let value = &self.directions[entry.direction as usize][entry.index as usize].1;
                self.budget.consume(200 + count_bits(value) / 4)?;
                terms.push((entry.direction as usize, value * Dyadic::from(z)));
            }
        }
        Ok(merge_terms(terms))
    }

    /// Writes the nonzero coordinates of `row` to `out`, unordered and each within one ulp.
    /// `scratch` holds a zero for each direction, before and after.
    pub(super) fn project_rounded(
        &self,
        row: u32,
        scratch: &mut [f64],
        out: &mut SparseVector<f64>,
    ) -> Budgeted<()> {
        let mut work = 4 * self.rows.row_length();
        out.clear();
        self.rows.for_each_entry(row as usize, |j, z| {
            for entry in if z == 0.0 { &[] } else { self.column(j) } {
                let sum = &mut scratch[entry.direction as usize];
                out.extend((*sum == 0.0).then_some((entry.direction as usize, 0.0)));
                *sum = mul_add_exactly(z, entry.value, *sum);
                work += 16;
            }
        });
        self.budget.consume(work)?;
        (out.iter_mut()).for_each(|(k, value)| *value = std::mem::take(&mut scratch[*k]));
        out.retain(|entry| entry.1 != 0.0);
        if has_wide_integers(self.rows) || out.iter().any(|entry| !entry.1.is_finite()) {
            let exact = self.project_exactly(row)?;
            *out = Vec::from_iter(exact.iter().map(|(k, value)| (*k, value.to_float())));
        }
        Ok(())
    }

    /// Σ coefficient·direction.
    pub fn combine_directions(&self, coefficients: &SparseVector) -> Budgeted<Direction> {
        let mut terms = Vec::new();
        for (k, coefficient) in coefficients {
            check_allocation::<[u8; 200]>(terms.len(), ALLOCATION)?;
            for (j, value) in &self.directions[*k] {
                (self.budget).consume(200 + estimate_product_work(value, coefficient))?;
                terms.push((*j, value * coefficient));
            }
        }
        Ok(merge_terms(terms))
    }

    /// For each of the `changes` in turn, replaces the first direction that it names by that
    /// combination. The first coefficient must be nonzero, so that the span is preserved.
    pub fn change_basis(&mut self, changes: &[SparseVector]) -> Budgeted<()> {
        let result = changes.iter().try_for_each(|change| {
            let (k, coefficient) = &change[0];
            assert!(!coefficient.is_zero() && change[1..].iter().all(|entry| entry.0 != *k));
            self.directions[*k] = normalize_direction(self.combine_directions(change)?);
            Ok(())
        });
        self.index_columns()?;
        result
    }

    pub fn sort_by_sparsity(&mut self) -> Result<()> {
        self.directions.sort_by_key(Vec::len);
        self.index_columns()
    }

    /// Removes and returns the directions that `coordinates` index.
    fn remove_directions<T>(&mut self, coordinates: &[(usize, T)]) -> Result<Vec<Direction>> {
        let take = |entry: &(usize, T)| std::mem::take(&mut self.directions[entry.0]);
        let removed = coordinates.iter().map(take).collect();
        self.directions.retain(|direction| !direction.is_empty());
        self.index_columns()?;
        Ok(removed)
    }

    /// Removes every direction on which a row of `combination` is nonzero, if those rows span them
    /// all and a Farkas certificate is verified near `combination`. Returns whether it did.
    pub fn reduce_face(&mut self, combination: Combination) -> Budgeted<bool> {
        let projected = ProjectedRows::new(self, &combination.rows)?;
        let distance = projected.bound_farkas_distance(&combination.coefficients, self.budget)?;
        if let Some(distance) = distance {
            if self.directions.len() == self.rows.dim() {
                self.certificate = Some((Infeasibility(combination), distance));
            }
            self.remove_directions(&projected.columns)?;
        }
        Ok(distance.is_some())
    }

    /// Removes every direction on which `row` is nonzero, if for each one some row of `others` is
    /// nonzero on it alone, with the opposite sign. Those rows form a Farkas certificate.
    pub fn reduce_face_exactly(&mut self, row: u32, others: &[u32]) -> Budgeted<bool> {
        let mut opposed = Vec::new();
        for &other in others {
            if let [(k, value)] = &self.project_exactly(other)?[..] {
                opposed.push((*k, -value.significand().signum()));
            }
        }
        let coordinates = self.project_exactly(row)?;
        let is_opposed =
            |(k, x): &(usize, Dyadic)| opposed.contains(&(*k, x.significand().signum()));
        let is_proved = coordinates.iter().all(is_opposed);
        if is_proved {
            self.remove_directions(&coordinates)?;
        }
        Ok(is_proved)
    }

    /// Removes and returns the directions on which `rows` are nonzero, if they are verified to be
    /// linearly independent there.
    pub fn remove_independent(&mut self, rows: &[u32]) -> Budgeted<Option<Vec<Direction>>> {
        let projected = ProjectedRows::new(self, rows)?;
        if projected.columns.len() != 1 && projected.bound_singular_value(self.budget)?.is_none() {
            return Ok(None);
        }
        Ok(Some(self.remove_directions(&projected.columns)?))
    }

    /// The `rows` that have a nonzero coordinate.
    pub fn find_nonzero_rows(&self, rows: &[u32]) -> Budgeted<Vec<u32>> {
        let (count, mut nonzero, mut coordinates) = (self.directions.len(), Vec::new(), Vec::new());
        if count == 0 {
            return Ok(nonzero);
        }
        // A certain nonzero score under one pseudorandom direction saves the projection.
        let hash = |k: usize| from_integer((k as u32 + 1).wrapping_mul(0x9e37_79b9) >> 8);
        let probe = self.combine_directions(&(0..count).map(|k| (k, hash(k))).collect())?;
        let w = round_to_dense(&probe, self.rows.dim())?;
        let mut scratch = try_filled(0.0, count, ALLOCATION)?;
        try_reserve(&mut nonzero, rows.len(), "the row indices")?;
        for &row in rows {
            let is_certain = self.score_if_sign_certain(row, &w)?.is_some();
            if !is_certain {
                self.project_rounded(row, &mut scratch, &mut coordinates)?;
            }
            nonzero.extend((is_certain || !coordinates.is_empty()).then_some(row));
        }
        Ok(nonzero)
    }

    /// The directions on which some of the `rows` are nonzero.
    pub fn find_nonzero_directions(&self, rows: &[u32]) -> Budgeted<Vec<Direction>> {
        let mut scratch = try_filled(0.0, self.directions.len(), ALLOCATION)?;
        let mut is_seen = try_filled(false, scratch.len(), ALLOCATION)?;
        let (mut nonzero, mut coordinates) = (Vec::new(), Vec::new());
        for &row in rows {
            if nonzero.len() == scratch.len() {
                break;
            }
            self.project_rounded(row, &mut scratch, &mut coordinates)?;
            coordinates.retain(|entry| !std::mem::replace(&mut is_seen[entry.0], true));
            nonzero.extend(coordinates.iter().map(|(k, _)| self.directions[*k].clone()));
        }
        Ok(nonzero)
    }

    /// The `rows` whose exact score under `direction` is not positive.
    pub fn find_violated_rows(&self, direction: &Direction, rows: &[u32]) -> Budgeted<Vec<u32>> {
        let (w, mut violated) = (round_to_dense(direction, self.rows.dim())?, Vec::new());
        check_allocation::<[u32; 2]>(rows.len(), "the row indices")?;
        for &row in rows {
            let is_positive = match self.score_if_sign_certain(row, &w)? {
                Some(score) => score > 0.0,
                None => self.score_exactly(row, direction)? > Dyadic::zero(),
            };
            violated.extend((!is_positive).then_some(row));
        }
        Ok(violated)
    }

    pub fn score_exactly(&self, row: u32, direction: &Direction) -> Budgeted<Dyadic> {
        let z = read_exact_row(self.rows, row);
        let bit_count = direction.first().map_or(0, |entry| count_bits(&entry.1));
        (self.budget).consume(z.len() * (200 + bit_count / 4) + direction.len())?;
        Ok(dot_exactly(&z, direction))
    }

    /// The score under a rounded direction `w`, if it has the sign of the exact direction's score.
    fn score_if_sign_certain(&self, row: u32, w: &[f64]) -> Budgeted<Option<f64>> {
        self.budget.consume(2 * self.rows.row_length() + 20)?;
        let (score, error) = score_rounded(self.rows, row as usize, w, 0.0);
        Ok((score.abs() > error).then_some(score))
    }
}

/// Sums the `terms` that have the same index, and drops zeros.
fn merge_terms(mut terms: SparseVector) -> SparseVector {
    terms.sort_by_key(|term| term.0);
    let runs = terms.chunk_by(|a, b| a.0 == b.0);
    let sums = runs.map(|run| (run[0].0, sum_exactly(run.iter().map(|term| term.1.clone()))));
    sums.filter(|sum| !sum.1.is_zero()).collect()
}

/// A positive multiple of `direction` with coprime significands and a largest entry in [1, 2).
fn normalize_direction(mut direction: Direction) -> Direction {
    let magnitudes = (direction.iter()).map(|entry| entry.1.significand().unsigned_abs());
    let divisor = magnitudes.fold(UBig::ZERO, |divisor, magnitude| divisor.gcd(magnitude));
    for (_, value) in &mut direction {
        *value = Dyadic::new(value.significand() / &divisor, value.exponent());
    }
    let exponent = 1 - find_top_bit(&direction);
    (direction.iter_mut()).for_each(|(_, value)| *value = value.mul_pow2(exponent));
    direction
}
