//! `report.html`: one file that needs no network and no script. Maud escapes whatever comes from the data.

mod accuracy;
mod chart;
mod figures;
mod forecasts;
mod parameters;
mod training;

use adsl_engine::evaluate::ReportData;
use adsl_engine::fit::Fitted;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use self::figures::{count, number, percent};
use crate::manifest::Manifest;

pub(crate) const FILE: &str = "report.html";

pub(crate) struct Report<'a> {
    pub manifest: &'a Manifest,
    pub model_text: &'a str,
    pub fitted: &'a Fitted,
    pub data: &'a ReportData,
}

impl Report<'_> {
    pub fn render(&self) -> String {
        let manifest = self.manifest;
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    title { (manifest.name) " · run " (manifest.run) }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    (self.header())
                    (forecasts::section(self.data, &self.fitted.backtest))
                    @if let Some(metrics) = &manifest.metrics { (accuracy::section(metrics)) }
                    (forecasts::breakdowns(&self.data.breakdowns))
                    (training::section(manifest))
                    (parameters::section(self.fitted, manifest))
                    section #model { h2 { "Model" } pre { (self.model_text) } }
                }
            }
        };
        page.into_string()
    }

    fn header(&self) -> Markup {
        let manifest = self.manifest;
        let tile = |name: &str, value: String| html! { div { dt { (name) } dd { (value) } } };
        html! {
            header {
                h1 {
                    (manifest.name) " "
                    @if manifest.refused.is_empty() { span.badge { "passed the gates" } }
                    @else { span.badge.refused { "refused" } }
                }
                p.note {
                    "Run " (manifest.run) ", by Adsl " (manifest.version)
                    @if let Some(time) = &manifest.feed.last_time { ", on data up to " (time) }
                }
                @for reason in &manifest.refused { p.alert.refused { "Refused: " (with_code(reason)) "." } }
                @for warning in &manifest.warnings { p.alert { "Warning: " (with_code(warning)) "." } }
                dl.tiles {
                    @if let Some(metrics) = &manifest.metrics {
                        (tile("Held-out WAPE", percent(metrics.all.wape)))
                        @if let Some(naive) = metrics.all.naive_wape { (tile("Naive WAPE", percent(naive))) }
                        @if let Some(loss) = metrics.all.log_loss { (tile("Log loss", number(loss))) }
                        @if let Some(auc) = metrics.all.auc { (tile("AUC", number(auc))) }
                        (tile("Bias", percent(metrics.all.bias)))
                        @for (name, share) in &metrics.all.coverage { (tile(&format!("{name} covers"), percent(*share))) }
                    }
                    (tile("Observations", count(manifest.observations)))
                    (tile("Seconds", format!("{:.1}", manifest.seconds.total)))
                }
            }
        }
    }
}

/// A message, with what it has in backticks set as code.
fn with_code(message: &str) -> Markup {
    html! { @for (place, piece) in message.split('`').enumerate() { @if place % 2 == 1 { code { (piece) } } @else { (piece) } } }
}
