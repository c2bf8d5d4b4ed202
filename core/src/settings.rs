//! The `[train]` and `[infer]` sections of a job, as the user wrote them.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How to train. A count that is left out is chosen from the model and the size of the data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Train {
    pub optimizer: Optimizer,
    pub estimator: Estimator,
    pub paths: Paths,
    /// The steps for which `spad` keeps a path.
    pub path_steps: NonZeroU32,
    /// The learning rate of every parameter that does not state its own.
    pub rate: f64,
    pub schedule: Schedule,
    pub seed: u64,
    /// With `false`, observations are visited in key order.
    pub shuffle: bool,
    /// By default `f64`, but `f32` if the job asks for `epochs`.
    pub precision: Option<Precision>,
    /// The time between checkpoints; 0 writes one after every round.
    pub checkpoint_seconds: f64,
    /// Passes of stochastic gradient descent over the observations.
    pub epochs: Option<u32>,
    /// Observations per step.
    pub batch: Option<NonZeroU32>,
    /// Fixed parts of the observations that train side by side.
    pub shards: Option<NonZeroU32>,
    /// Merges of the shards per epoch.
    pub rounds: Option<NonZeroU32>,
    /// The most passes of Newton's method to take after the epochs.
    pub finish: Option<u32>,
}

impl Default for Train {
    fn default() -> Self {
        Self {
            optimizer: Optimizer::Adam,
            estimator: Estimator::Gce,
            paths: Paths::All,
            path_steps: NonZeroU32::new(5).expect("five is not zero"),
            rate: 0.05,
            schedule: Schedule::Linear,
            seed: 0,
            shuffle: true,
            precision: None,
            checkpoint_seconds: 30.0,
            epochs: None,
            batch: None,
            shards: None,
            rounds: None,
            finish: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Optimizer {
    Sgd,
    Momentum,
    Adagrad,
    Adam,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Estimator {
    /// A row's gradient is averaged over the observations that reach it; other rows are left alone.
    Gce,
    /// Every row is updated, and gradients are averaged over the batch.
    Plain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Schedule {
    /// The rate falls in a straight line to zero.
    Linear,
    Constant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    F32,
    F64,
}

/// Which of the paths from a parameter to the loss a step's gradient follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Paths {
    /// The exact gradient.
    All,
    /// One random path, weighted so that the mean is the gradient.
    Rad,
    /// The strongest of a few random paths, kept for `path_steps` steps.
    Spad,
}

/// Which standard errors to give the parameters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Infer {
    pub errors: Errors,
    /// For `clustered`: the column that names an observation's cluster, such as `Sales.store`.
    pub cluster: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Errors {
    /// From the inverse of the objective's Hessian. The loss must be a negative log-likelihood.
    #[default]
    Model,
    /// The sandwich, over observations.
    Robust,
    /// The sandwich, over clusters of observations.
    Clustered,
}
