//! Small charts, as inline SVG. Their colours come from the classes in `style.css`.

use std::fmt::Write;

use chrono::{DateTime, Datelike, Utc};
use maud::{Markup, html};

use super::figures::number;

const HEIGHT: f64 = 210.0;
const MARGIN_LEFT: f64 = 56.0;
const MARGIN_RIGHT: f64 = 32.0;
const MARGIN_TOP: f64 = 8.0;
const MARGIN_BOTTOM: f64 = 22.0;

type Points = Vec<(f64, f64)>;

/// A shape, with its class. A point that is not finite leaves a gap.
pub(super) enum Mark {
    Line(&'static str, Points),
    Dots(&'static str, Points),
    Area(&'static str, Points),
    /// All that lies to the right of a place.
    Beyond(&'static str, f64),
}

pub(super) struct Chart<'a> {
    pub title: String,
    pub marks: Vec<Mark>,
    pub width: f64,
    pub from_zero: bool,
    /// Whether x counts days since 1970-01-01.
    pub has_dates: bool,
    pub label_x: &'a dyn Fn(f64) -> String,
    pub label_y: &'a dyn Fn(f64) -> String,
}

/// Maps values to pixels.
struct Scale {
    low: f64,
    high: f64,
    pixels: [f64; 2],
    is_whole: bool,
}

impl Scale {
    fn new(values: impl Iterator<Item = f64> + Clone, pixels: [f64; 2]) -> Self {
        let (low, high) = (values.clone().reduce(f64::min), values.clone().reduce(f64::max));
        let (low, high) = low.zip(high).unwrap_or((0.0, 1.0));
        let margin = if low == high { low.abs().max(1.0) / 100.0 } else { 0.0 };
        Self { low: low - margin, high: high + margin, pixels, is_whole: values.into_iter().all(|x| x.fract() == 0.0) }
    }

    fn at(&self, value: f64) -> f64 {
        let pixel = self.pixels[0] + (value - self.low) / (self.high - self.low) * (self.pixels[1] - self.pixels[0]);
        (pixel * 10.0).round() / 10.0
    }

    /// Round values, no closer than `spacing` pixels.
    fn ticks(&self, spacing: f64) -> impl Iterator<Item = f64> {
        let least = (self.high - self.low) * spacing / (self.pixels[1] - self.pixels[0]).abs();
        let power = 10_f64.powf(least.log10().floor());
        let step = [1.0, 2.0, 5.0].into_iter().map(|factor| factor * power).find(|&step| step >= least);
        let step = step.unwrap_or(10.0 * power).max(f64::from(self.is_whole));
        let first = (self.low / step).ceil();
        (0..20).map(move |tick| (first + f64::from(tick)) * step).take_while(move |&tick| tick <= self.high)
    }

    /// The first days of months, quarters or years, no closer than `spacing` pixels.
    fn month_ticks(&self, spacing: f64) -> Vec<f64> {
        let least = (self.high - self.low) * spacing / (self.pixels[1] - self.pixels[0]) / 30.0;
        let Some(step) = [1, 3, 6, 12, 24, 60].into_iter().find(|&step| f64::from(step) >= least) else {
            return Vec::new();
        };
        let date = |day: i32| DateTime::from_timestamp(i64::from(day) * 86_400, 0);
        let is_tick = |date: DateTime<Utc>| date.day() == 1 && (date.year() * 12 + date.month0() as i32) % step == 0;
        (self.low.ceil() as i32..=self.high as i32)
            .filter(|&day| date(day).is_some_and(is_tick))
            .map(f64::from)
            .collect()
    }
}

fn is_finite(point: &&(f64, f64)) -> bool {
    point.0.is_finite() && point.1.is_finite()
}

impl Chart<'_> {
    pub fn new(title: impl Into<String>, marks: Vec<Mark>) -> Self {
        Self {
            title: title.into(),
            marks,
            width: 380.0,
            from_zero: true,
            has_dates: false,
            label_x: &number,
            label_y: &number,
        }
    }

    pub fn render(&self) -> Markup {
        let points = self.marks.iter().flat_map(|mark| {
            let points = match mark {
                Mark::Line(_, points) | Mark::Dots(_, points) | Mark::Area(_, points) => &points[..],
                Mark::Beyond(..) => &[],
            };
            points.iter().filter(is_finite)
        });
        let x = Scale::new(points.clone().map(|point| point.0), [MARGIN_LEFT, self.width - MARGIN_RIGHT]);
        let heights = points.map(|point| point.1).chain(self.from_zero.then_some(0.0));
        let y = Scale::new(heights, [HEIGHT - MARGIN_BOTTOM, MARGIN_TOP]);
        let x_spacing = (8.0 * (self.label_x)(x.high).len() as f64).max(50.0);
        let months = if self.has_dates { x.month_ticks(x_spacing) } else { Vec::new() };
        let x_ticks = if months.len() > 1 { months } else { x.ticks(x_spacing).collect() };
        // Each run starts with a stroke of no length, so that a lone point shows as a dot.
        let path = |points: &Points| {
            let mut path = String::new();
            for run in points.split(|point| !is_finite(&point)) {
                for (place, point) in run.iter().enumerate() {
                    let (command, dot) = if place == 0 { ("M", "h0") } else { ("L", "") };
                    let _ = write!(path, "{command}{} {}{dot}", x.at(point.0), y.at(point.1));
                }
            }
            path
        };
        html! {
            figure {
                figcaption { (self.title) }
                svg viewBox={ "0 0 " (self.width) " " (HEIGHT) } role="img" aria-label=(self.title) {
                    @for tick in y.ticks(30.0) {
                        line.rule x1=(x.pixels[0]) x2=(x.pixels[1]) y1=(y.at(tick)) y2=(y.at(tick)) {}
                        text x=(MARGIN_LEFT - 6.0) y=(y.at(tick) + 4.0) text-anchor="end" { ((self.label_y)(tick)) }
                    }
                    @for tick in x_ticks {
                        text x=(x.at(tick)) y=(HEIGHT - 5.0) text-anchor="middle" { ((self.label_x)(tick)) }
                    }
                    @for mark in &self.marks {
                        @match mark {
                            Mark::Line(class, points) => path class={ "line " (class) } d=(path(points)) {},
                            Mark::Area(class, points) => path class={ "area " (class) } d=(path(points)) {},
                            Mark::Beyond(class, from) => rect class={ "area " (class) } x=(x.at(*from)) y=(MARGIN_TOP)
                                width=(x.pixels[1] - x.at(*from)) height=(y.pixels[0] - MARGIN_TOP) {},
                            Mark::Dots(class, points) => { @for point in points.iter().filter(is_finite) {
                                circle class=(class) cx=(x.at(point.0)) cy=(y.at(point.1)) r="2.2" {
                                    title { ((self.label_x)(point.0)) ": " ((self.label_y)(point.1)) }
                                }
                            } },
                        }
                    }
                }
            }
        }
    }
}

/// Says what each class stands for.
pub(super) fn legend<'a>(entries: impl IntoIterator<Item = (&'a str, &'a str)>) -> Markup {
    html! { p.legend { @for (class, meaning) in entries { span { i class=(class) {} (meaning) } } } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_whole_on_a_whole_axis() {
        let ticks = |values: [f64; 2]| Scale::new(values.into_iter(), [0.0, 300.0]).ticks(60.0).collect::<Vec<_>>();
        assert_eq!(ticks([3.0, 97.0]), [20.0, 40.0, 60.0, 80.0]);
        assert_eq!(ticks([1.0, 2.0]), [1.0, 2.0]);
        assert_eq!(ticks([5.0, 5.0]), [5.0]);
    }

    #[test]
    fn dates_tick_on_the_first_of_a_month() {
        assert_eq!(Scale::new([10.0, 300.0].into_iter(), [0.0, 300.0]).month_ticks(80.0), [90.0, 181.0, 273.0]);
    }
}
