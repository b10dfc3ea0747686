//! Long runs under every screening method, compared with the plain exact loop.

use super::*;
use crate::data::OwnedRows;
use crate::runtime::CallState;
use crate::testing::{Random, create_tuning, generate_edge_cases};

const MAX_MISTAKES: u64 = 1500;

#[derive(PartialEq)]
struct Outcome {
    floats: Vec<f64>,
    integers: Option<Vec<i64>>,
    trace: Vec<usize>,
    passes: Option<u64>,
}

impl Outcome {
    fn new(weights: &Weights, trace: Vec<usize>, passes: Option<u64>) -> Self {
        let (floats, integers) = (weights.floats().to_vec(), weights.to_integers().unwrap());
        Self {
            floats,
            integers,
            trace,
            passes,
        }
    }
}

fn create_settings(order: Order, threshold: f64, slack: f64) -> Settings {
    let limits = Limits {
        max_mistakes: Some(MAX_MISTAKES),
        ..Limits::default()
    };
    Settings {
        order,
        threshold,
        slack,
        limits,
        ..Settings::default()
    }
}

fn run_with_method(rows: &Rows, mut settings: Settings, method: Option<Method>) -> Outcome {
    settings.tuning = create_tuning(method);
    let (call_state, mut trace) = (CallState::uninterruptible(1), Vec::new());
    let mut record_update = |row| {
        trace.push(row);
        Ok(())
    };
    let start = settings.create_zero_model(rows).unwrap();
    let (run, model) = train(
        rows,
        start,
        &settings,
        &mut record_update,
        &call_state.context(),
    )
    .unwrap();
    Outcome::new(model.as_flat(), trace, run.passes)
}

/// Also returns the number of committed speculative passes.
fn run_with_speculation(rows: &Rows, settings: &Settings, threads: usize) -> (Outcome, usize) {
    let (call_state, mut trace) = (CallState::uninterruptible(threads), Vec::new());
    let mut record_update = |row| {
        trace.push(row);
        Ok(())
    };
    let (start, context) = (
        Weights::zeros(rows.dim(), false).unwrap(),
        call_state.context(),
    );
    let mut learner =
        Speculation::new(BinaryLearner::new(*rows, start, settings, context).unwrap()).unwrap();
    let run = run_passes(&mut learner, rows, settings, &mut record_update, &context).unwrap();
    let committed_passes = learner.committed_passes;
    (
        Outcome::new(&learner.into_weights().unwrap(), trace, run.passes),
        committed_passes,
    )
}

/// The textbook's cyclic loop, with exact scores.
fn run_exact_loop(rows: &Rows, settings: &Settings) -> Outcome {
    let mut slack = Slack::new(settings.slack, rows.len()).unwrap();
    let mut weights = Weights::zeros(rows.dim(), rows.is_integer()).unwrap();
    let (mut trace, mut passes) = (Vec::new(), 0);
    'run: loop {
        let earlier_mistakes = trace.len();
        passes += 1;
        for row in 0..rows.len() {
            let mut score = weights.exact_score(rows, row);
            slack.add_exact_term(row, &mut score);
            if score.is_at_most(settings.threshold) {
                if trace.len() as u64 == MAX_MISTAKES {
                    break 'run;
                }
                weights
                    .add_row(rows, row, 1.0, |w| rows.add_row(row, 1.0, w))
                    .unwrap();
                slack.count_update(row);
                trace.push(row);
            }
        }
        if trace.len() == earlier_mistakes {
            break;
        }
    }
    Outcome::new(&weights, trace, Some(passes))
}

#[test]
fn screening_changes_no_run() {
    for seed in 0..240 {
        let random = &mut Random(seed);
        let n = 2 + random.draw_index(300);
        let (data, _, scale) = generate_edge_cases(random, n);
        let threshold = [0.0, 0.0, 2.0][random.draw_index(3)] * scale * scale;
        let slack = [0.0, 0.0, 0.01, 1.0][random.draw_index(4)] * scale * scale;
        let priority: Vec<f64> = (0..n)
            .map(|_| random.draw_normal() * scale * scale)
            .collect();
        let (greedy, first_pass) = (|gain, priority| Order::Greedy { gain, priority }, 0);
        let order = [
            Order::Cyclic,
            Order::Cyclic,
            Order::Shuffled { seed },
            Order::Reshuffled { seed, first_pass },
            Order::Uniform { seed },
            greedy(-1.0, None),
            greedy(1.0, None),
            greedy(1.0, Some(&priority)),
        ][seed as usize % 8];
        let (rows, settings) = (data.rows(), create_settings(order, threshold, slack));
        let expected = match order {
            Order::Cyclic => run_exact_loop(&rows, &settings),
            _ => run_with_method(&rows, settings, Some(Method::Plain)),
        };
        let methods = [
            Method::SafeRegion,
            Method::Gram,
            Method::Sparse,
            Method::Int16,
        ];
        for method in methods.map(Some).into_iter().chain([None]) {
            let actual = run_with_method(&rows, settings, method);
            assert!(actual == expected, "seed {seed} with {method:?}");
        }
    }
}

/// The test tuning has a `cutoff_factor` of 1, so mistakes are often missed and passes rolled back.
#[test]
fn speculation_changes_no_run_on_one_thread_or_two() {
    let mut committed_passes = 0;
    for seed in 0..400 {
        let (call_state, random) = (CallState::uninterruptible(1), &mut Random(seed));
        let (n, d) = (
            60 + random.draw_index(110),
            [2, 3, 9, 17, 33, 70][random.draw_index(6)],
        );
        let values = Vec::from_iter((0..n * d).map(|_| random.draw_normal()));
        let noise = [0.0, 0.0, 0.02][random.draw_index(3)];
        let get_label =
            |x: &[f64]| 2 * i8::from((x[0] > 0.0) == (random.draw_uniform() > noise)) - 1;
        let labels = values.chunks(d).map(get_label).collect();
        let data = OwnedRows::new(values, labels, seed % 3 > 0, &call_state.context()).unwrap();
        let threshold = [0.0, 1.0, 10.0][random.draw_index(3)] * d as f64;
        let mut settings = create_settings(
            Order::Cyclic,
            threshold,
            [0.0, 0.0, 0.1][random.draw_index(3)],
        );
        let expected = run_with_method(&data.rows(), settings, Some(Method::Plain));
        settings.tuning = create_tuning(Some(Method::SafeRegion));
        for threads in [1, 2] {
            let (actual, passes) = run_with_speculation(&data.rows(), &settings, threads);
            assert!(actual == expected, "seed {seed} on {threads} threads");
            committed_passes += passes;
        }
    }
    assert!(committed_passes > 5000, "{committed_passes}");
}

/// In one or two dimensions, two classes often move in opposite directions along a row, where the
/// bound on their pair is an equality.
#[test]
fn screening_changes_no_multiclass_run() {
    for seed in 0..300 {
        let (call_state, random) = (CallState::uninterruptible(1), &mut Random(seed));
        let (n, class_count) = (20 + random.draw_index(200), 3 + random.draw_index(3));
        let d = [1, 1, 2, 2, 3, 37, 70][random.draw_index(7)];
        let normals = Vec::from_iter((0..class_count * d).map(|_| random.draw_normal()));
        let values = Vec::from_iter((0..n * d).map(|_| random.draw_normal()));
        let labels = Vec::from_iter(values.chunks(d).map(|x| {
            let score = |class: u32| -> f64 {
                let normal = &normals[class as usize * d..];
                x.iter().zip(normal).map(|(x, u)| x * u).sum::<f64>() - normal[0].powi(2) / 2.0
            };
            let best = (0..class_count as u32).max_by(|&a, &b| score(a).total_cmp(&score(b)));
            best.unwrap()
        }));
        let data = OwnedRows::new(values, vec![1; n], seed % 5 > 0, &call_state.context()).unwrap();
        let (first_pass, gain, priority) = (0, 1.0, None);
        let order = [
            Order::Cyclic,
            Order::Reshuffled { seed, first_pass },
            Order::Greedy { gain, priority },
            Order::Uniform { seed },
        ][seed as usize % 4];
        let threshold = [0.0, 2.0, 30.0][random.draw_index(3)];
        let mut settings = create_settings(order, threshold, [0.0, 0.0, 0.1][random.draw_index(3)]);
        settings.classes = Some((&labels, class_count));
        let expected = run_with_method(&data.rows(), settings, Some(Method::Plain));
        let actual = run_with_method(&data.rows(), settings, Some(Method::SafeRegion));
        assert!(actual == expected, "seed {seed}");
    }
}
