//! Takes the sweeps over one tile as far as its results need them.

use super::checkpoints::Checkpoints;
use super::{LongTile, Segments};
use crate::ir::{CutInput, sweep_direction};
use crate::kernel::loops::Maps;
use crate::kernel::tile::WithArguments;
use crate::kernel::{Backend, LANES, Lanes, Real, Segmented, Simd};

/// The slots of each state of a sweep, group by group.
type States<T> = Vec<Vec<Lanes<T>>>;

/// Runs a kernel on one tile.
pub struct SegmentedFrame<'k, T> {
    kernel: &'k Segmented,
    pub segments: Segments,
    groups: usize,
    /// For each sweep's checkpoints.
    bytes: usize,
    /// One for each stage.
    backends: Vec<Backend<'k, T>>,
    /// One for each sweep that has started.
    checkpoints: Vec<Option<Checkpoints<States<T>>>>,
}

impl<'k> SegmentedFrame<'k, f64> {
    /// For [`Self::evaluate`], on one observation.
    pub fn double(kernel: &'k Segmented, segments: Segments, bytes: usize) -> Self {
        Self::new(kernel, (segments, 1), bytes, Simd::chosen(), &[])
    }

    /// As `run`. Not being generic, it is compiled here once, and not again in each crate that calls it.
    pub fn evaluate(&mut self, tile: &dyn LongTile<f64>, segment: usize) {
        self.run(tile, segment);
    }
}

impl<'k, T: Real> SegmentedFrame<'k, T> {
    /// Checkpoints take about so many `bytes`, and beyond those one copy of the states for each halving.
    pub(crate) fn new(
        kernel: &'k Segmented,
        (segments, groups): (Segments, usize),
        bytes: usize,
        simd: Simd,
        lane_maps: &Maps,
    ) -> Self {
        let backends = kernel.stages.iter().map(|stage| Backend::new(&stage.kernel, simd, lane_maps)).collect();
        let (bytes, checkpoints) = (bytes / kernel.sweeps.len().max(1), kernel.sweeps.iter().map(|_| None).collect());
        Self { kernel, segments, groups, bytes, backends, checkpoints }
    }

    /// Computes the results: on the long axis those of one segment, and on the others all.
    pub(crate) fn run(&mut self, tile: &dyn LongTile<T>, segment: usize) {
        self.run_stage(Segmented::RESULTS, tile, segment);
    }

    /// A result of the last run.
    pub fn result(&self, index: usize) -> &[Lanes<T>] {
        self.backends[Segmented::RESULTS].result(index)
    }

    fn run_stage(&mut self, number: usize, tile: &dyn LongTile<T>, segment: usize) {
        let (kernel, steps) = (self.kernel, self.segments.count());
        let stage = &kernel.stages[number];
        stage.finished.iter().for_each(|&sweep| self.reach(sweep, steps, tile));
        stage.carried.iter().for_each(|&sweep| self.reach(sweep, sweep_direction(sweep).row(segment, steps), tile));
        let Self { segments, groups, ref checkpoints, ref mut backends, .. } = *self;
        if stage.has_maps {
            backends[number].forget_maps();
        }
        let surroundings = Surroundings { kernel, checkpoints, segments, segment, groups };
        let load = |argument: usize, into: &mut [Lanes<T>]| surroundings.load(argument, into);
        tile.with_segment(segments.rows_of(segment), &mut |outer| {
            backends[number].run(&WithArguments { outer, load });
        });
    }

    /// Leaves a checkpoint before the `wanted` step of a sweep.
    fn reach(&mut self, sweep: usize, wanted: usize, tile: &dyn LongTile<T>) {
        let (kernel, nearest) = (self.kernel, self.checkpoints[sweep].as_ref().and_then(|it| it.nearest(wanted)));
        let own = &kernel.sweeps[sweep];
        for step in nearest.map(|(step, _)| step).unwrap_or_else(|| self.start(sweep, tile))..wanted {
            let segment = sweep_direction(sweep).row(step, self.segments.count());
            self.run_stage(own.step, tile, segment);
            let mut states = states_before(&self.checkpoints, sweep, step).clone();
            for (place, (slots, &state)) in states.iter_mut().zip(&own.states).enumerate() {
                let (ends, count) = (self.backends[own.step].result(place), slots.len() / self.groups);
                let first = kernel.states[state].period.map_or(0, |_| self.segments.rows_of(segment).start);
                for (slots, ends) in slots.chunks_mut(count).zip(ends.chunks(ends.len() / self.groups)) {
                    (first..first + count).zip(ends).for_each(|(slot, end)| slots[slot % count] = *end);
                }
            }
            self.checkpoints[sweep].as_mut().expect("the sweep has started").keep(step + 1, states);
        }
    }

    /// Gives the step at which the sweep then stands.
    fn start(&mut self, sweep: usize, tile: &dyn LongTile<T>) -> usize {
        let (kernel, steps) = (self.kernel, self.segments.count());
        let own = &kernel.sweeps[sweep];
        self.run_stage(own.start, tile, 0);
        let slots = |(place, &state): (usize, &usize)| {
            self.backends[own.start].result(place).repeat(kernel.states[state].period.unwrap_or(1) as usize)
        };
        let states = Vec::from_iter(own.states.iter().enumerate().map(slots));
        let all_bytes = steps * states.iter().map(|slots| size_of_val(&slots[..])).sum::<usize>();
        let stride = all_bytes.div_ceil(self.bytes.max(1)).min(steps).next_power_of_two();
        self.checkpoints[sweep].insert(Checkpoints::new(steps, stride)).keep(0, states);
        0
    }
}

fn states_before<T>(checkpoints: &[Option<Checkpoints<States<T>>>], sweep: usize, step: usize) -> &States<T> {
    let nearest = checkpoints[sweep].as_ref().and_then(|checkpoints| checkpoints.nearest(step));
    nearest.filter(|(kept, _)| *kept == step).expect("the sweep was taken to this step").1
}

/// What a stage reads of all segments but its own.
struct Surroundings<'a, T> {
    kernel: &'a Segmented,
    checkpoints: &'a [Option<Checkpoints<States<T>>>],
    segments: Segments,
    segment: usize,
    groups: usize,
}

impl<T: Real> Surroundings<'_, T> {
    fn load(&self, argument: usize, into: &mut [Lanes<T>]) {
        let (rows, steps) = (self.segments.rows_of(self.segment), self.segments.count());
        let (state, step) = match CutInput::of_argument(argument) {
            CutInput::Position => {
                return into.iter_mut().zip(rows.cycle()).for_each(|(to, row)| *to = [T::of(row as f64); LANES]);
            }
            CutInput::Last(state) => (state, steps),
            CutInput::Carried(state) => {
                (state, sweep_direction(self.kernel.states[state].sweep).row(self.segment, steps))
            }
        };
        let (cut, groups) = (self.kernel.states[state], self.groups);
        let place = self.kernel.sweeps[cut.sweep].states.partition_point(|&other| other < state);
        let slots = &states_before(self.checkpoints, cut.sweep, step)[place];
        // A segment's first row takes a delay's first slot, so the slots are turned to match.
        let (count, first) = (slots.len() / groups, cut.period.map_or(0, |_| rows.start));
        for (into, slots) in into.chunks_mut(into.len() / groups).zip(slots.chunks(count)) {
            (first..first + count).zip(into).for_each(|(slot, to)| *to = slots[slot % count]);
        }
    }
}
