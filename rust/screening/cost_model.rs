//! Chooses the screening method from operation counts. Costs are estimates in CPU cycles.

use super::{Int16Copy, Method, SafeRegion, TrainingProblem, gram, sparse};
use crate::data::Layout;
use crate::model::fixed_point::FixedPointRows;

/// Operation counts since the last call of `charge_counters`.
#[derive(Default)]
pub struct Counters {
    pub scanned_slots: u64,
    /// Candidates that were scored from X.
    pub scored_rows: u64,
    pub updates: u64,
}

/// Totals over an interval of the run.
#[derive(Default, Clone, Copy)]
struct Totals {
    /// Includes the rows that were screened out.
    presented_rows: f64,
    screened_rows: f64,
    updates: f64,
    cost: f64,
    /// The part of `cost` that grows with the distance from the reference.
    scan_cost: f64,
    /// The cost of setting the reference and expanding the region. It is not part of `cost`.
    setup_cost: f64,
}

#[derive(Clone, Copy, Default)]
struct MethodCost {
    /// The cost of scanning one slot, and of one update.
    slot: f64,
    update: f64,
    /// The `total_cost` below which the method is not tried.
    delay: f64,
}

#[derive(Default)]
pub struct CostModel {
    pub counters: Counters,
    forced_method: Option<Method>,
    /// The number of slots between checks for cancellation.
    pub poll_interval: usize,
    /// The value of `scanned_slots + 16·updates` at which the method is reviewed.
    pub review_interval: u64,
    row_count: f64,
    vector_count: f64,
    /// Indexed by `Method`.
    methods: [MethodCost; 5],
    /// The cost of scoring one row by random access, and of setting a new reference.
    random_access_cost: f64,
    reference_cost: f64,
    /// The cost of sorting one slot into the order of a pass.
    sort_cost: f64,
    total_cost: f64,
    max_remaining_rows: f64,
    /// Totals since the last decision, and since the method or its reference was set up.
    window: Totals,
    lifetime: Totals,
    /// The reference is replaced once `scan_cost` exceeds this multiple of `setup_cost`.
    max_scan_ratio: f64,
    /// `scan_cost` per presented row when the previous reference was replaced.
    previous_scan_rate: f64,
}

impl CostModel {
    pub fn new(problem: &TrainingProblem) -> Self {
        let (rows, vector_count) = (&problem.rows, problem.vector_count());
        let (n, dim, is_binary) = (rows.len() as f64, rows.dim() as f64, vector_count == 1);
        let row_length = rows.row_length() as f64;
        let (bandwidth, latency) = estimate_memory_speed(rows.byte_count());
        let (arithmetic, random_access_factor) = match rows.layout() {
            Layout::RowMajor => (row_length / 4.0, 1.0),
            Layout::Strided => (row_length / 4.0, 6.0),
            Layout::Sparse => (1.5 * row_length + 10.0, 1.0),
        };
        let arithmetic = match is_binary {
            true => arithmetic,
            // Dense rows are scored in blocks.
            false if !rows.is_sparse() => 40.0 + arithmetic * (1.5 + vector_count as f64 / 4.0),
            false => 60.0 + arithmetic * (2.0 + vector_count as f64 / 2.0),
        };
        let row_cost = 3.0 + arithmetic.max(rows.byte_count() as f64 / n / bandwidth);
        // With many classes, a slot reads two deviations, and an update copies two strided vectors.
        let (vectors, copying) = if is_binary { (1.0, 0.0) } else { (2.0, 3.0) };
        let refresh_cost = n * row_cost / f64::from(gram::REFRESH_INTERVAL);
        let gram_update = n / if n < 400.0 { 8.0 } else { 4.0 } + refresh_cost;
        let reference_cost = n * (row_cost + 3.0) + 3.0 * dim + 500.0;
        // An early safe region keeps many rows, whose records cost most relative to short rows.
        let region_delay = match latency > 100.0 && is_binary {
            true if dim >= 64.0 => 1.5,
            true => 2.5,
            false => 10.0,
        };
        let random_access_cost = 40.0 + latency + random_access_factor * row_cost;
        let int16_bytes = FixedPointRows::estimate_bytes(rows.len(), rows.dim());
        // An infeasible method has an infinite cost.
        let create_cost = |is_feasible, slot, update, delay| MethodCost {
            slot: if is_feasible { slot } else { f64::MAX },
            update,
            delay: if is_feasible { delay } else { f64::INFINITY },
        };
        let plain_update = 30.0 + 2.0 * row_cost.min(arithmetic + 3.0);
        let plain = create_cost(true, row_cost, plain_update, 0.0);
        let region = create_cost(
            SafeRegion::is_feasible(problem),
            2.5 + vectors * dim / 24.0,
            80.0 + (0.6 * vectors + copying) * dim,
            region_delay * reference_cost + 1e5,
        );
        // About 2·dim distinct rows are updated, and each needs one row of the Gram matrix.
        let is_feasible = is_binary && rows.len() <= gram::MAX_ROWS;
        let gram_delay = n.min(2.0 * dim) * reference_cost;
        let gram = create_cost(is_feasible, 0.2, 10.0 + gram_update, gram_delay);
        let is_feasible = is_binary && rows.is_sparse() && rows.dim() <= sparse::MAX_DIM;
        let (slot, update) = (0.5 * row_length + 12.0, 60.0 + 4.0 * row_length);
        let sparse = create_cost(is_feasible, slot, update, 4.0 * reference_cost);
        let is_feasible = is_binary && problem.is_cyclic && Int16Copy::is_feasible(rows);
        let slot = 0.3 + (2.0 * dim + 6.0) / estimate_memory_speed(int16_bytes).0;
        // After an update, the rest of its panel is scored again from the L1 cache.
        let update = 70.0 + dim + random_access_cost;
        let int16 = create_cost(is_feasible, slot, update, 3.0 * reference_cost);
        Self {
            forced_method: problem.tuning.forced_method,
            poll_interval: ((1 << 20) / rows.row_length() / vector_count).max(16),
            review_interval: problem.tuning.forced_method.map_or(2048, |_| 0),
            row_count: n,
            vector_count: vector_count as f64,
            methods: [plain, region, gram, sparse, int16],
            random_access_cost,
            reference_cost,
            sort_cost: 20.0 * f64::from(problem.is_reshuffled),
            max_remaining_rows: problem.max_passes.unwrap_or(u64::MAX) as f64 * n,
            max_scan_ratio: 2.0,
            previous_scan_rate: f64::INFINITY,
            ..Self::default()
        }
    }

    #[inline(always)]
    pub fn is_review_due(&self) -> bool {
        self.counters.scanned_slots + 16 * self.counters.updates >= self.review_interval
    }

    /// Adds the cost of the counters, which `method` accumulated over `slot_count` slots.
    pub fn charge_counters(&mut self, method: Method, slot_count: usize) {
        let counters = std::mem::take(&mut self.counters);
        let (scanned, updates) = (counters.scanned_slots as f64, counters.updates as f64);
        let (unit_cost, lookup) = (self.methods[method as usize], self.random_access_cost);
        let cost = unit_cost.slot * scanned + unit_cost.update * updates;
        let cost = cost + counters.scored_rows as f64 * lookup;
        let presented_rows = scanned * self.row_count / slot_count.max(1) as f64;
        self.total_cost += cost;
        self.max_remaining_rows -= presented_rows;
        for totals in [&mut self.window, &mut self.lifetime] {
            totals.presented_rows += presented_rows;
            totals.screened_rows += presented_rows - scanned;
            totals.updates += updates;
            totals.cost += cost;
            totals.scan_cost += (cost - updates * (unit_cost.update + lookup)).max(0.0);
        }
    }

    pub fn charge_expansion(&mut self, slot_count: usize) {
        self.lifetime.setup_cost += 0.3 * self.row_count + 10.0 * slot_count as f64 + 300.0;
    }

    pub fn charge_validation(&mut self, row_count: usize, passes: usize) {
        let slot_cost = self.methods[Method::SafeRegion as usize].slot;
        let cost = row_count as f64 * slot_cost * (0.6 + 0.5 * passes as f64);
        self.total_cost += cost;
        for totals in [&mut self.window, &mut self.lifetime] {
            totals.cost += cost;
            totals.scan_cost += cost;
        }
    }

    /// Exponential backoff: `method` is not tried again until the total cost has tripled.
    pub fn postpone_method(&mut self, method: Method) {
        self.methods[method as usize].delay = 3.0 * (self.total_cost + self.reference_cost);
    }

    pub fn reset_lifetime(&mut self, method: Method) {
        self.lifetime = Totals::default();
        if method == Method::SafeRegion {
            self.lifetime.setup_cost = self.reference_cost;
            self.total_cost += self.reference_cost;
        }
    }

    /// The method to start or restart, if any. `can_shift` means that a new reference need not read X.
    pub fn choose_method(&mut self, current: Method, can_shift: bool) -> Option<Method> {
        if let Some(forced) = self.forced_method {
            let is_stale = forced == Method::SafeRegion && self.lifetime.updates > 40.0;
            return (current != forced || is_stale).then_some(forced);
        }
        let min_cost = (0.25 * self.reference_cost).max(self.total_cost / 256.0);
        let min_cost = min_cost.max(2e4);
        let interval = min_cost / 2.0 / self.methods[current as usize].slot.max(4.0);
        self.review_interval = (interval as u64).min(self.poll_interval as u64);
        if self.window.cost < min_cost {
            return None;
        }
        let window = std::mem::take(&mut self.window);
        // The first passes have the most mistakes, and do not predict the later ones.
        let is_settled = self.lifetime.presented_rows > 8.0 * self.row_count;
        let is_slower = window.cost > self.estimate_cost(Method::Plain, window);
        let choice = match current {
            Method::Int16 if is_settled && is_slower => Some(Method::Plain),
            Method::Plain | Method::Sparse | Method::Int16 => self.find_faster(current, window),
            Method::SafeRegion if self.prefers_gram(window) => Some(Method::Gram),
            Method::SafeRegion | Method::Gram => self.review_lifetime(current, window, can_shift),
        };
        if choice == Some(Method::Plain) {
            self.postpone_method(current);
        }
        choice
    }

    fn estimate_cost(&self, method: Method, totals: Totals) -> f64 {
        let MethodCost { slot, update, .. } = self.methods[method as usize];
        slot * totals.presented_rows + update * totals.updates
    }

    fn is_allowed(&self, method: Method) -> bool {
        self.total_cost >= self.methods[method as usize].delay
    }

    fn prefers_gram(&self, window: Totals) -> bool {
        // The Gram cache screens out no row, so a reshuffled pass would sort them all.
        let cost = self.estimate_cost(Method::Gram, window) + self.sort_cost * window.screened_rows;
        self.is_allowed(Method::Gram) && cost < 0.75 * window.cost
    }

    /// A method that would beat `current`, which scores every row, on `window`.
    fn find_faster(&self, current: Method, window: Totals) -> Option<Method> {
        // `cost` must be below `ratio` of the current cost, and save `setup` reference costs in all.
        let is_profitable = |method, cost: f64, ratio: f64, setup: f64| {
            let saving = (window.cost - cost) * self.max_remaining_rows / window.presented_rows;
            let is_faster = cost < ratio * window.cost && saving > setup * self.reference_cost;
            (is_faster && self.is_allowed(method)).then_some(method)
        };
        // The size of the screened set is unknown in advance: assume 60 slots per update or a third.
        let slots = match current {
            Method::Int16 => 60.0 * window.updates,
            _ => window.presented_rows * self.vector_count / 3.0,
        };
        let lookups = window.updates * self.random_access_cost;
        let region = self.methods[Method::SafeRegion as usize];
        let region_cost = region.slot * slots + region.update * window.updates + 1.5 * lookups;
        let sparse_cost = self.estimate_cost(Method::Sparse, window) + 0.5 * lookups;
        let sparse = is_profitable(Method::Sparse, sparse_cost, 0.9, 10.0);
        let int16_cost = self.estimate_cost(Method::Int16, window);
        is_profitable(Method::SafeRegion, region_cost, 0.7, 5.0)
            .or(self.prefers_gram(window).then_some(Method::Gram))
            .or(sparse.filter(|_| current == Method::Plain))
            .or(is_profitable(Method::Int16, int16_cost, 0.75, 4.0))
    }

    /// `Plain` if `current` has not amortized its setup, or `SafeRegion` for a new reference.
    fn review_lifetime(&mut self, current: Method, window: Totals, shifts: bool) -> Option<Method> {
        let lifetime = self.lifetime;
        let setup_cost = lifetime.setup_cost - f64::from(shifts) * 0.5 * self.reference_cost;
        // A reference is stale once the scan cost per row exceeds its lifetime average, setup
        // included. Later references also last longer, so `max_scan_ratio` forces a retry.
        let exceeds_average =
            |rate| rate * lifetime.presented_rows > lifetime.scan_cost + setup_cost;
        let scan_rate = window.scan_cost / window.presented_rows;
        let is_stale = current == Method::SafeRegion
            && (exceeds_average(scan_rate)
                || lifetime.scan_cost > self.max_scan_ratio * setup_cost);
        let int16_cost = 1.3 * self.estimate_cost(Method::Int16, lifetime);
        let baseline_cost = self.estimate_cost(Method::Plain, lifetime).min(int16_cost);
        if (is_stale || lifetime.cost > 2.0 * self.reference_cost)
            && lifetime.cost + setup_cost > baseline_cost
        {
            return Some(Method::Plain);
        }
        if is_stale {
            let was_amortized = exceeds_average(self.previous_scan_rate);
            let factor = if was_amortized { 0.8 } else { 1.6 };
            self.max_scan_ratio = (self.max_scan_ratio * factor).clamp(2.0, 32.0);
            self.previous_scan_rate = scan_rate;
        }
        is_stale.then_some(Method::SafeRegion)
    }
}

/// Bytes per cycle and latency in cycles, for a working set of this size.
fn estimate_memory_speed(bytes: usize) -> (f64, f64) {
    match bytes {
        ..0x8_0000 => (32.0, 0.0),
        0x8_0000..0x100_0000 => (20.0, 40.0),
        _ => (7.0, 250.0),
    }
}
