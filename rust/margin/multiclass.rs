//! Presolve for many classes: a separator from a few scans, or a Farkas certificate within a subset
//! of the classes. A certificate takes about d rows for each class that it involves.

use std::collections::BTreeMap;

use super::bounds::MarginBounds;
use super::presolve::decide_by_overlap;
use super::separability::decide_rows;
use crate::certify::{self, Infeasibility};
use crate::data::{LiftedRows, Rows, scan};
use crate::numeric::cholesky::Cholesky;
use crate::runtime::allocation::{check_allocation, try_filled};
use crate::runtime::{Result, WorkBudget, ok_within_budget};
use crate::solver::block_descent::find_separator;
use crate::solver::rival_set::RivalSet;

/// With fewer lifted coordinates, presolve is no faster than solving the whole problem.
const MIN_LIFTED_DIM: usize = 128;
/// With fewer classes, the hard-margin solver finds a separator as fast as block descent.
const MIN_DESCENT_CLASSES: usize = 16;
/// The numbers of classes that are tested together.
const CLUSTER_SIZES: [usize; 9] = [8, 12, 16, 24, 32, 48, 64, 96, 128];
/// The maximum number of entries that the test of a cluster copies, which take 48 MB.
const MAX_CLUSTER_ENTRIES: usize = 1 << 22;
/// The work limit of a cluster, in Newton steps. A nearly separable cluster takes hundreds, and a
/// larger one is then faster.
const CLUSTER_STEPS: usize = 60;

pub fn presolve_classes(lifted: LiftedRows, budget: &WorkBudget) -> Result<MarginBounds> {
    let (class_count, mut bounds) = (lifted.class_count(), MarginBounds::new(None));
    if lifted.classes.is_none() || class_count * lifted.rows.dim() < MIN_LIFTED_DIM {
        return Ok(bounds);
    }
    let Some(mut set) = ok_within_budget(RivalSet::new(lifted, 0.0, budget))? else {
        return Ok(bounds);
    };
    let subsets = ClassSubsets::new(lifted, budget)?;
    let (pairs, centroids) = (rank_confused_pairs(&set), set.weights.clone());
    let (likely, others) = pairs.split_at(pairs.len().min(2 + class_count / 8));
    let test_pairs = |pairs: &[[u32; 2]]| {
        let mut results = pairs.iter().map(|&pair| subsets.test_pair(pair));
        results.find_map(Result::transpose).transpose()
    };
    bounds = MarginBounds::new(test_pairs(likely)?);
    if !bounds.is_decided() && class_count >= MIN_DESCENT_CLASSES {
        ok_within_budget(find_separator(&mut set))?;
    }
    if set.count_mistakes() == 0 {
        let (w, context) = (set.weights, budget.context);
        let certify =
            |vectors: &Rows| certify::certify_lower_bound(vectors, w, false, &[], context);
        bounds.lower = lifted.with_rows(context, certify)?;
    }
    if !bounds.is_decided()
        && let Some(pair) = pairs.first()
    {
        bounds = MarginBounds::new(subsets.search_clusters(&centroids, pair[0])?);
    }
    if !bounds.is_decided() {
        bounds = MarginBounds::new(test_pairs(others)?);
    }
    Ok(bounds)
}

/// The pairs of classes between which `set` has mistakes, from the most to the fewest.
fn rank_confused_pairs(set: &RivalSet) -> Vec<[u32; 2]> {
    let mut counts = BTreeMap::<_, f64>::new();
    for c in set.constraints.iter().filter(|c| c.violation >= 1.0) {
        let class = set.lifted.class_of(c.row as usize) as u32;
        *counts
            .entry([class.min(c.rival), class.max(c.rival)])
            .or_default() -= 1.0;
    }
    let (pairs, counts): (Vec<_>, Vec<_>) = counts.into_iter().unzip();
    let mut ranks = Vec::from_iter(counts.into_iter().zip(0..));
    ranks.sort_unstable_by(scan::compare_scores);
    ranks.iter().map(|rank| pairs[rank.1 as usize]).collect()
}

struct ClassSubsets<'a> {
    lifted: LiftedRows<'a>,
    budget: &'a WorkBudget<'a>,
    /// The rows of each class.
    members: Vec<Vec<u32>>,
}

impl<'a> ClassSubsets<'a> {
    fn new(lifted: LiftedRows<'a>, budget: &'a WorkBudget) -> Result<Self> {
        let mut members = try_filled(Vec::new(), lifted.class_count(), "the classes")?;
        check_allocation::<[u32; 4]>(lifted.rows.len(), "the classes")?;
        (0..lifted.rows.len()).for_each(|row| members[lifted.class_of(row)].push(row as u32));
        Ok(Self {
            lifted,
            budget,
            members,
        })
    }

    /// Tests clusters that grow from the class `next` by the nearest of the `centroids`.
    fn search_clusters(&self, centroids: &[f64], mut next: u32) -> Result<Option<Infeasibility>> {
        let (rows, class_count) = (self.lifted.rows, self.members.len());
        let max_len = (class_count / 2).min(self.budget.support_limit / rows.dim());
        let get_centroid = |class: usize| &centroids[class * rows.dim()..][..rows.feature_count()];
        // Each class's sum of squared distances from the cluster.
        let (mut cluster, mut distances) = (Vec::new(), vec![0.0; class_count]);
        while cluster.len() < max_len.min(CLUSTER_SIZES[CLUSTER_SIZES.len() - 1]) {
            for (class, distance) in distances.iter_mut().enumerate() {
                let pairs = get_centroid(class).iter().zip(get_centroid(next as usize));
                *distance += pairs.map(|(a, b)| (a - b).powi(2)).sum::<f64>();
            }
            cluster.insert(cluster.partition_point(|&class| class < next), next);
            let others = (distances.iter().copied().zip(0..))
                .filter(|pair| cluster.binary_search(&pair.1).is_err());
            next = others.min_by(scan::compare_scores).map_or(0, |pair| pair.1);
            if CLUSTER_SIZES.contains(&cluster.len())
                && let Some(proof) = self.test_cluster(&cluster)?
            {
                return Ok(Some(proof));
            }
        }
        Ok(None)
    }

    fn gather_rows(&self, classes: &[u32]) -> Vec<u32> {
        let get_members = |&class: &u32| self.members[class as usize].clone();
        let mut rows = Vec::from_iter(classes.iter().flat_map(get_members));
        rows.sort_unstable();
        rows
    }

    /// Two classes are separable exactly if they are as a binary problem.
    fn test_pair(&self, pair: [u32; 2]) -> Result<Option<Infeasibility>> {
        let (lifted, selected) = (self.lifted, self.gather_rows(&pair));
        self.budget.context.check_cancelled()?;
        if pair.iter().any(|&i| self.members[i as usize].is_empty()) {
            return Ok(None);
        }
        let mut indices = selected.clone();
        let rows = lifted.rows.subset(&mut indices);
        let is_second = |i: usize| lifted.class_of(selected[i] as usize) == pair[1] as usize;
        let labels = rows.create_labels(is_second)?;
        let to_vector = |index: u32| {
            let rival = pair[usize::from(!is_second(index as usize))];
            lifted.index_vector(selected[index as usize], rival)
        };
        let certificate = decide_rows(&rows.with_labels(&labels), self.budget)?.infeasibility;
        Ok(certificate.map(|certificate| certificate.map_rows(to_vector)))
    }

    /// Tests the rows of the ascending `cluster` against the rivals in it.
    fn test_cluster(&self, cluster: &[u32]) -> Result<Option<Infeasibility>> {
        let (lifted, selected, budget) = (self.lifted, self.gather_rows(cluster), self.budget);
        let to_index = |class: &u32| cluster.binary_search(class).unwrap_or(0) as u32;
        let classes = lifted.classes.map_or(&[][..], |classes| classes.0);
        let classes = Vec::from_iter(classes.iter().map(to_index));
        let mut indices = selected.clone();
        let rows = lifted.rows.subset(&mut indices);
        let subset = LiftedRows::new(&rows, Some((&classes, cluster.len())));
        let to_vector = |vector: u32| {
            let (index, _, rival) = subset.locate_vector(vector as usize);
            lifted.index_vector(selected[index], cluster[rival.unwrap_or(0)])
        };
        let decide = |vectors: &Rows| {
            let count = MAX_CLUSTER_ENTRIES / vectors.row_length();
            let sample = scan::sample_stratified(vectors.len(), count);
            let step_work =
                Cholesky::estimate_work(vectors.dim()) + 8 * sample.len() * vectors.row_length();
            let decide = || decide_by_overlap(vectors, &sample, budget);
            ok_within_budget(budget.run_with_limit((CLUSTER_STEPS * step_work) as u64, decide))
        };
        let bounds = subset.with_rows(budget.context, decide)?;
        Ok(bounds.and_then(|bounds| Some(bounds.infeasibility?.map_rows(to_vector))))
    }
}
