//! The loss, and how the fit converged.

use maud::{Markup, html};

use super::chart::{Chart, Mark};
use super::figures::{count, number};
use crate::manifest::Manifest;

pub(super) fn section(manifest: &Manifest) -> Markup {
    let numbered = |values: Vec<f64>| vec![Mark::Line("forecast", (1..).map(f64::from).zip(values).collect())];
    let loss =
        Chart { from_zero: false, ..Chart::new("Loss per observation, by epoch", numbered(manifest.loss.clone())) };
    let last = manifest.objective.unwrap_or_default();
    let excess = numbered(manifest.objectives.iter().map(|objective| (objective - last).log10()).collect());
    let power = |exponent: f64| number(10_f64.powf(exponent));
    let finish =
        Chart { from_zero: false, label_y: &power, ..Chart::new("Objective above its last value, by pass", excess) };
    let fact = |name: &str, value: String| html! { tr { td { (name) } td { (value) } } };
    let (plan, seconds) = (manifest.settings, manifest.seconds);
    html! {
        section #training {
            h2 { "Training" }
            div.grid {
                @if !manifest.loss.is_empty() { (loss.render()) }
                @if manifest.objectives.iter().any(|&objective| objective - last > 1e-9 * last.abs()) { (finish.render()) }
                table {
                    (fact("Start", if manifest.warm_start.is_some() { "warm" } else { "cold" }.to_owned()))
                    @if let Some(warm) = &manifest.warm_start {
                        @if !warm.new.is_empty() { (fact("New parameters", warm.new.join(", "))) }
                        @if !warm.dropped.is_empty() { (fact("Dropped parameters", warm.dropped.join(", "))) }
                    }
                    (fact("Epochs", count(manifest.loss.len())))
                    @if let Some(converged) = manifest.converged {
                        (fact("Passes of the finish", count(manifest.objectives.len())))
                        (fact("Objective", format!("{}, {}", number(last), if converged { "converged" } else { "not converged" })))
                    }
                    (fact("Optimiser", format!("{:?}, rate {}", plan.optimizer, plan.rate)))
                    (fact("Batch, shards, rounds", format!("{}, {}, {}", plan.batch, plan.shards, plan.rounds)))
                    (fact("Seconds to load, train, predict", format!("{:.1}, {:.1}, {:.1}", seconds.load, seconds.train, seconds.predict)))
                }
            }
        }
    }
}
