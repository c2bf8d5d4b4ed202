//! A table of parameters, with GCE and Adam.

const RATE: f32 = 0.05;

/// One key's `N` parameters.
#[derive(Clone)]
struct Row<const N: usize> {
    value: [f32; N],
    gradient: [f32; N],
    momentum: [f32; N],
    variance: [f32; N],
    /// 0.9 and 0.999, to the power of the steps taken.
    decays: [f32; 2],
    observations: u32,
}

pub struct Table<const N: usize> {
    rows: Vec<Row<N>>,
    /// The first `count` are the keys that the batch has reached.
    reached: Vec<u32>,
    count: usize,
    floor: f32,
}

impl<const N: usize> Table<N> {
    pub fn new(keys: &[u32], start: f32, floor: f32) -> Self {
        let (value, zeros) = ([start; N], [0.0; N]);
        let row = Row { value, gradient: zeros, momentum: zeros, variance: zeros, decays: [1.0; 2], observations: 0 };
        let len = 1 + *keys.iter().max().unwrap() as usize;
        Self { rows: vec![row; len], reached: vec![0; len + 1], count: 0, floor }
    }

    #[inline(always)]
    pub fn get(&self, key: u32) -> &[f32; N] {
        &self.rows[key as usize].value
    }

    /// Adds one observation's gradient.
    #[inline(always)]
    pub fn add(&mut self, key: u32, gradient: [f32; N]) {
        let row = &mut self.rows[key as usize];
        // Written without a branch, which would be a coin toss.
        self.reached[self.count] = key;
        self.count += usize::from(row.observations == 0);
        row.observations += 1;
        for (sum, term) in row.gradient.iter_mut().zip(&gradient) {
            *sum += term;
        }
    }

    #[inline(always)]
    pub fn step(&mut self) {
        for &key in &self.reached[..std::mem::take(&mut self.count)] {
            let Row { value, gradient, momentum, variance, decays, observations } = &mut self.rows[key as usize];
            *decays = [(0.9 * decays[0]).max(1e-20), (0.999 * decays[1]).max(1e-20)];
            let share = 1.0 / std::mem::take(observations) as f32;
            let (rate, correction) = (RATE / (1.0 - decays[0]), 1.0 / (1.0 - decays[1]));
            for at in 0..N {
                let slope = std::mem::take(&mut gradient[at]) * share;
                momentum[at] = 0.9 * momentum[at] + 0.1 * slope;
                variance[at] = 0.999 * variance[at] + 0.001 * slope * slope;
                let moved = value[at] - rate * momentum[at] / ((variance[at] * correction).sqrt() + 1e-8);
                value[at] = if moved < self.floor { self.floor } else { moved };
            }
        }
    }
}
