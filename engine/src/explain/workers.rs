//! Describes how a team divides a fit, by having it load the tables and take one step.

use std::sync::Arc;

use adsl_core::train::Step;
use adsl_planner::error::Result;

use super::grid::grid;
use crate::dispatch::Dispatcher;
use crate::protocol::{Operation, Position, Saved, Usage};

pub async fn workers(dispatcher: &Dispatcher, origin: Option<f64>) -> Result<String> {
    dispatcher.run(origin, Operation::Stage, &Arc::default()).await?;
    let loaded = dispatcher.usage().await?;
    if loaded.len() > 1 {
        let from = Position { fit: 0, steps: 0, saved: Saved::Start };
        dispatcher
            .run(origin, Operation::Train { from, step: Some(Step::Round(0)), snapshot: false }, &Arc::default())
            .await?;
    }
    let heading = ["worker", "bytes read", "rows held", "bytes exchanged to load", "in a round"].map(str::to_owned);
    let line = |(loaded, trained): (Usage, Usage)| {
        let figures = [
            loaded.bytes_read,
            loaded.rows_held as u64,
            loaded.bytes_exchanged,
            trained.bytes_exchanged - loaded.bytes_exchanged,
        ];
        let [read, held, loading, round] = figures.map(|figure| figure.to_string());
        [loaded.name, read, held, loading, round]
    };
    let lines = loaded.into_iter().zip(dispatcher.usage().await?).map(line);
    Ok(format!("Workers\n{}", grid([heading].into_iter().chain(lines))))
}
