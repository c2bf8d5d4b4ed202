//! Small charts, as inline SVG. Their colours come from the classes in `style.css`.

use std::fmt::Write;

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
}

pub(super) struct Chart<'a> {
    pub title: String,
    pub marks: Vec<Mark>,
    pub width: f64,
    pub from_zero: bool,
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
}

fn is_finite(point: &&(f64, f64)) -> bool {
    point.0.is_finite() && point.1.is_finite()
}

impl Chart<'_> {
    pub fn new(title: impl Into<String>, marks: Vec<Mark>) -> Self {
        Self { title: title.into(), marks, width: 380.0, from_zero: true, label_x: &number, label_y: &number }
    }

    pub fn render(&self) -> Markup {
        let points = self.marks.iter().flat_map(|mark| {
            let (Mark::Line(_, points) | Mark::Dots(_, points) | Mark::Area(_, points)) = mark;
            points.iter().filter(is_finite)
        });
        let x = Scale::new(points.clone().map(|point| point.0), [MARGIN_LEFT, self.width - MARGIN_RIGHT]);
        let heights = points.map(|point| point.1).chain(self.from_zero.then_some(0.0));
        let y = Scale::new(heights, [HEIGHT - MARGIN_BOTTOM, MARGIN_TOP]);
        let x_spacing = (8.0 * (self.label_x)(x.high).len() as f64).max(50.0);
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
                    @for tick in x.ticks(x_spacing) {
                        text x=(x.at(tick)) y=(HEIGHT - 5.0) text-anchor="middle" { ((self.label_x)(tick)) }
                    }
                    @for mark in &self.marks {
                        @match mark {
                            Mark::Line(class, points) => path class={ "line " (class) } d=(path(points)) {},
                            Mark::Area(class, points) => path class={ "area " (class) } d=(path(points)) {},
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
}
