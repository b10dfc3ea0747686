//! Each method's inequality, tested where it is tightest: in few dimensions, where Cauchy-Schwarz is
//! often an equality, and on rows whose scores are near the threshold.

use super::int8_filter::Int8Filter;
use super::*;
use crate::data::{OwnedRows, RowSelection};
use crate::model::{PADDING, Weights};

use crate::runtime::CallState;
use crate::testing::{Random, create_problem, create_tuning, generate_edge_cases};
use crate::train::{BinaryLearner, Candidates, Learner, ScoredLearner, Settings};

/// `row_count` rows of `values`, all labelled +1, without a bias.
fn create_rows(values: Vec<f64>, row_count: usize) -> OwnedRows {
    let call_state = CallState::uninterruptible(1);
    OwnedRows::new(values, vec![1; row_count], false, &call_state.context()).unwrap()
}

fn create_learner<'a>(
    rows: Rows<'a>,
    start: &[f64],
    method: Method,
    call_state: &'a CallState,
) -> BinaryLearner<'a> {
    let settings = Settings {
        tuning: create_tuning(Some(method)),
        ..Settings::default()
    };
    let start = Weights::from_floats(start).unwrap();
    BinaryLearner::new(rows, start, &settings, call_state.context()).unwrap()
}

/// A filter that stores the first `stored_count` rows.
fn create_filter(problem: &TrainingProblem, stored_count: u32) -> Int8Filter {
    let (mut filter, rows) = (Int8Filter::new(problem), Vec::from_iter(0..stored_count));
    get_exclusive(&mut filter.rows)
        .insert_rows(problem, &rows)
        .unwrap();
    filter
}

/// Asserts that `find_mistake` finds exactly the mistakes, and returns them.
fn assert_finds_all_mistakes(learner: &mut BinaryLearner, seed: u64) -> Vec<usize> {
    let problem = learner.problem();
    let is_mistake = |&row: &usize| {
        let mut score = learner.weights.exact_score(&problem.rows, row);
        problem.slack.add_exact_term(row, &mut score);
        score.is_at_most(problem.threshold)
    };
    let expected = Vec::from_iter((0..learner.rows().len()).filter(is_mistake));
    let (mut actual, mut slots) = (Vec::new(), 0..learner.slots().len());
    while let Some(index) = learner
        .find_mistake(RowSelection::Range(slots.clone()))
        .unwrap()
    {
        actual.push(learner.slots().get(slots.start + index));
        slots.start += index + 1;
    }
    assert_eq!(actual, expected, "seed {seed}");
    actual
}

/// Updates by random rows, correct ones too, so that w oscillates and passes through zero, and checks
/// the mistakes after each update. Returns the fraction of the correct rows that were screened out.
fn check_random_updates(method: Method) -> f64 {
    let (mut screened_count, mut correct_count) = (0, 0);
    for seed in 0..400 {
        let (call_state, random) = (CallState::uninterruptible(1), &mut Random(seed));
        let (data, separator, scale) = generate_edge_cases(random, 200);
        let (rows, norm) = (
            data.rows(),
            scale * [3.0, 30.0, 1e3, 1e9][random.draw_index(4)],
        );
        let start =
            Weights::from_floats(&Vec::from_iter(separator.iter().map(|u| u * norm))).unwrap();
        let threshold = [0.0, 0.0, 1.0, 0.3 * norm / scale][random.draw_index(4)] * scale * scale;
        let sample_weights: Vec<f64> = (0..rows.len())
            .map(|_| 2.0 * random.draw_uniform())
            .collect();
        let sample_weights = (random.draw_index(3) == 0).then_some(&sample_weights[..]);
        let slack = [0.0, 0.0, 0.1, 0.3 * norm / scale][random.draw_index(4)] * scale * scale;
        let settings = Settings {
            threshold,
            slack: sample_weights.map_or(slack.min(1e300), |_| 0.0),
            sample_weights,
            tuning: create_tuning(Some(method)),
            ..Settings::default()
        };
        let mut learner = BinaryLearner::new(rows, start, &settings, call_state.context()).unwrap();
        for _ in 0..60 {
            learner.apply_update(random.draw_index(rows.len())).unwrap();
            let mistakes = assert_finds_all_mistakes(&mut learner, seed);
            let mut scored = Candidates::default();
            learner
                .score_candidates(0..rows.len(), &mut scored)
                .unwrap();
            let candidates =
                Vec::from_iter((0..scored.scores.len()).map(|index| scored.get_row(index)));
            assert!(
                mistakes.iter().all(|row| candidates.contains(row)),
                "seed {seed}"
            );
            screened_count += rows.len() - candidates.len();
            correct_count += rows.len() - mistakes.len();
        }
    }
    screened_count as f64 / correct_count as f64
}

#[test]
fn plain_scoring_finds_every_mistake() {
    assert_eq!(check_random_updates(Method::Plain), 0.0);
}

#[test]
fn the_safe_region_screens_out_only_correct_rows() {
    assert!(check_random_updates(Method::SafeRegion) > 0.5);
}

#[test]
fn the_gram_cache_screens_out_only_correct_rows() {
    assert!(check_random_updates(Method::Gram) > 0.2);
}

#[test]
fn the_sparse_copy_screens_out_only_correct_rows() {
    assert!(check_random_updates(Method::Sparse) > 0.5);
}

#[test]
fn the_int16_copy_finds_every_mistake() {
    assert_eq!(check_random_updates(Method::Int16), 0.0);
}

/// With an exactly quantized row and a deviation of a few units, the only error is the rounding of
/// k, which can have the same sign for both classes.
#[test]
fn the_int8_filter_bounds_the_rounding_of_both_classes() {
    let (call_state, random, data) = (
        CallState::uninterruptible(1),
        &mut Random(0),
        create_rows(vec![1.0], 1),
    );
    let mut problem = create_problem(data.rows(), &call_state, None);
    problem.classes = Some((&[0], 2));
    let mut filter = create_filter(&problem, 1);
    for _ in 0..2000 {
        let (mut w, reference) = ([0.0; 2 * PADDING], [0.0; 2 * PADDING]);
        (w[0], w[PADDING]) = (3e-5 * random.draw_normal(), 3e-5 * random.draw_normal());
        for (score, is_candidate) in [(-1e-9, true), (1e-4, false)] {
            let margin = (score - (w[0] - w[PADDING])) as f32;
            filter.set_slots(&[0], [margin].into_iter(), [[0, 1]].into_iter());
            filter.set_radius(1.0);
            let norms = [0, 1].map(|class| filter.quantize_deviation(class, &w, 1.0, &reference).0);
            filter.set_deviation_norm(norms[0] + norms[1]);
            let found = filter.find_candidate::<true>(RowSelection::Range(0..1));
            assert_eq!(found.is_some(), is_candidate);
        }
    }
}

/// Rows are finely spaced across the boundary, and every update is by the same row, so the distance
/// and the rounding errors accumulate instead of cancelling.
#[test]
fn repeated_updates_find_each_row_as_it_crosses_the_boundary() {
    for seed in 0..60 {
        let (call_state, random) = (CallState::uninterruptible(1), &mut Random(seed));
        let (step, width) = (
            10f64.powf(-1.0 - 5.0 * random.draw_uniform()),
            600.0 * random.draw_uniform(),
        );
        let norm = if seed.is_multiple_of(2) { step } else { 1.0 };
        let mut values = vec![0.0, -step];
        for _ in 0..140 {
            let height = norm * (0.2 + 0.8 * random.draw_uniform());
            values.extend([height * step * width * random.draw_uniform(), height]);
        }
        let data = create_rows(values, 141);
        for method in [
            Method::SafeRegion,
            Method::Gram,
            Method::Sparse,
            Method::Int16,
        ] {
            let mut learner = create_learner(data.rows(), &[1.0, 0.0], method, &call_state);
            for _ in 0..600 {
                learner.apply_update(0).unwrap();
                assert_finds_all_mistakes(&mut learner, seed);
            }
        }
    }
}

/// The weights are so large that an update barely exceeds their rounding error, and the scores are
/// as small as their own rounding error.
#[test]
fn updates_as_small_as_rounding_errors_miss_no_mistake() {
    for seed in 0..280 {
        let (call_state, random) = (CallState::uninterruptible(1), &mut Random(seed));
        let (a, b) = (0.5 + random.draw_uniform(), 0.5 + random.draw_uniform());
        let noise = 10f64.powf(-16.0 + 5.0 * random.draw_uniform());
        let mut values = Vec::new();
        for _ in 0..100 {
            let (x, y) = (random.draw_normal(), random.draw_normal());
            values.extend([x, y, -(a * x + b * y) + noise * random.draw_normal()]);
        }
        let (data, start) = (
            create_rows(values, 100),
            [a / noise, b / noise, 1.0 / noise],
        );
        let method = [
            Method::SafeRegion,
            Method::Gram,
            Method::Plain,
            Method::Sparse,
        ][seed as usize % 4];
        let mut learner = create_learner(data.rows(), &start, method, &call_state);
        for _ in 0..50 {
            learner.apply_update(random.draw_index(100)).unwrap();
            assert_finds_all_mistakes(&mut learner, seed);
        }
    }
}

/// In one dimension quantization is exact and Cauchy-Schwarz is an equality, so the only error is
/// the rounding of k. In two, some row's quantization error is parallel to the shift.
#[test]
fn shifted_margins_are_tight_lower_bounds() {
    for seed in 0..300 {
        let (call_state, random) = (CallState::uninterruptible(1), &mut Random(seed));
        let d = [1, 2, 2, 3][random.draw_index(4)];
        let data = create_rows((0..100 * d).map(|_| random.draw_normal()).collect(), 100);
        let rows = data.rows();
        let mut filter = create_filter(&create_problem(rows, &call_state, None), 99);
        let (scale, mut to) = (10f64.powf(-9.0 * random.draw_uniform()), [0.0; PADDING]);
        to[..d].fill_with(|| scale * random.draw_normal());
        let mut margins = [0.0; 100];
        filter.shift_margins([&[0.0; PADDING], &to], &mut margins);
        for (row, &margin) in margins[..99].iter().enumerate() {
            let gap = rows.score(row, &to[..d]) / rows.norm(row) - f64::from(margin);
            assert!((0.0..0.06 * scale).contains(&gap), "seed {seed}");
        }
        assert_eq!(margins[99], f32::NEG_INFINITY);
    }
}

/// A smaller |w| raises threshold/|w|, which invalidates the previous margins.
#[test]
fn margins_are_not_shifted_to_weights_of_smaller_norm() {
    let (call_state, random) = (CallState::uninterruptible(1), &mut Random(0));
    let data = create_rows((0..100).map(|_| 1.0 + random.draw_uniform()).collect(), 100);
    let (rows, mut problem) = (data.rows(), create_problem(data.rows(), &call_state, None));
    problem.threshold = 500.0;
    let mut region = SafeRegion::new(&problem).unwrap();
    region.filter = create_filter(&problem, 100);
    for norm in [1e3, 1001.0, 999.0] {
        let w = Weights::from_floats(&[norm]).unwrap();
        assert!(region.set_reference(&problem, w.padded()).unwrap());
        for row in 0..100 {
            let exact = (rows.score(row, &[1.0]) - 500.0 / norm) / rows.norm(row);
            assert!(f64::from(region.margins[row]) <= exact);
        }
    }
}

/// Logs `passes` passes that each update by row 0 alone.
fn log_passes(learner: &mut BinaryLearner, passes: usize) -> UpdateLog {
    let mut log = UpdateLog::default();
    for _ in 0..passes {
        log.push_segment(&learner.screener, 0).unwrap();
        learner.apply_update(0).unwrap();
        log.push_segment(&learner.screener, learner.rows().len())
            .unwrap();
    }
    log
}

/// Every row is excluded, and is quantized almost 1/2 too low along the update. The first row to
/// cross the boundary must invalidate exactly the pass in which it crosses.
#[test]
fn validation_stops_at_the_pass_in_which_a_row_crosses() {
    for seed in 0..300 {
        let (call_state, random) = (CallState::uninterruptible(1), &mut Random(seed));
        let (step, crossing) = (
            10f64.powf(-2.0 - 4.0 * random.draw_uniform()),
            2 + random.draw_index(38),
        );
        let (mut values, first) = (vec![0.0, -step, 0.0], random.draw_index(60));
        for row in 0..60 {
            let height = ((100 + random.draw_index(27)) as f64 + 0.499) / 127.0;
            let delay = 1.0 + 20.0 * random.draw_uniform();
            let steps = crossing as f64 + if row == first { -1e-6 } else { delay };
            values.extend([height * step * steps, height, (seed % 2) as f64]);
        }
        let (data, method) = (create_rows(values, 61), Method::SafeRegion);
        let mut learner = create_learner(data.rows(), &[1.0, 0.0, 0.0], method, &call_state);
        learner
            .screener
            .start_method(method, WeightsRef::Binary(&learner.weights))
            .unwrap();
        learner
            .screener
            .set_cutoff(Some(1e-9), &learner.weights)
            .unwrap();
        let log = log_passes(&mut learner, crossing);
        let validation = log
            .create_validation(&mut learner.screener, 1e-9)
            .unwrap()
            .unwrap();
        let reports = (0..validation.tile_count()).map(|tile| validation.validate_tile(tile));
        let report = reports.reduce(ValidationReport::merge).unwrap();
        assert_eq!(report.valid_passes, crossing - 1, "seed {seed}");
        assert_eq!(report.missed_row, Some(1 + first), "seed {seed}");
    }
}
