//! Computes a model's outputs on today's tables, with parameters that were fitted before.

use std::ops::Range;
use std::sync::Arc;

use adsl_core::settings::Optimizer;
use adsl_core::train::State;
use adsl_planner::bound::BoundModel;
use adsl_planner::dataset::Dataset;
use adsl_planner::error::{Error, Result};
use adsl_planner::planning::bind_for_prediction;
use arrow::array::RecordBatch;
use tracing::warn;

use crate::evaluate::{OutputTable, output_piece, output_tables, parameter_tables, start_table};
use crate::executor::map_in_parallel;
use crate::parameters::{Parameters, PreviousRun};

pub(crate) struct Predictor {
    bound: BoundModel,
    state: State,
    pub tables: Vec<OutputTable>,
    pub warnings: Vec<String>,
}

impl Predictor {
    pub fn new(dataset: Arc<Dataset>, parameters: &Parameters) -> Result<Self> {
        let (bound, mut state) = bind_for_prediction(dataset)?;
        let tables = output_tables(&bound, &state);
        if tables.is_empty() {
            return Err(Error::Invalid("the model has no `predict` or `output` to compute".to_owned()));
        }
        let previous = match_keys(&bound, &state, parameters)?;
        let warnings = previous.new_keys()?;
        warnings.iter().for_each(|warning| warn!("{warning}"));
        previous.overwrite(&mut state, Optimizer::Sgd);
        for rows in &mut state.parameters {
            // As in training, a start value that today's data cannot give is the mean of the others.
            let known = rows.value.iter().filter(|value| !value.is_nan());
            let mean = known.clone().sum::<f64>() / known.count() as f64;
            rows.value.iter_mut().filter(|value| value.is_nan()).for_each(|value| *value = mean);
        }
        Ok(Self { bound, state, tables, warnings })
    }

    pub fn outputs(&self, table: &OutputTable, pieces: Range<u32>) -> Result<Vec<RecordBatch>> {
        map_in_parallel(&Vec::from_iter(pieces), |&piece| output_piece(&self.bound, table.table, piece, &self.state))
    }
}

fn match_keys(bound: &BoundModel, start: &State, parameters: &Parameters) -> Result<PreviousRun> {
    let (tables, source) = (parameter_tables(bound), parameters.source());
    let keys = tables.iter().map(|table| Ok(table.keys(&start_table(bound, start, table)?)));
    let previous = PreviousRun::new(parameters, &tables, &keys.collect::<Result<Vec<_>>>()?)?;
    let (_, untrained) = previous.kept_and_new();
    if !untrained.is_empty() {
        return Err(Error::Invalid(format!(
            "{source} has no values for `{}`; train this model first{}",
            untrained.join("`, `"),
            if previous.run.is_some() { ", or name a run of it with --run" } else { "" }
        )));
    }
    Ok(previous)
}
