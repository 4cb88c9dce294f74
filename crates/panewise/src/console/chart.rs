//! Draws a chart of values over time as SVG.
//!
//! It takes and writes only numbers. Its colours are keys: series `i` has blue `i`, and the page
//! puts its theme's colours and its reader's number formats in their place.

use plotters::coord::combinators::BindKeyPoints;
use plotters::prelude::*;
use serde::Deserialize;

/// Coordinates are whole numbers, so they are made finer than the screen's pixels.
const FINENESS: u32 = 4;
const LONGEST_SIDE: u32 = 8_192;
const MOST_SERIES: usize = 64;
const MOST_TICKS: usize = 64;
const GRID: RGBColor = RGBColor(1, 0, 0);
const PLOT: RGBColor = RGBColor(2, 0, 0);
/// Past these the axis cannot be divided.
const SMALLEST_RANGE: f64 = 1e-12;
const LARGEST_VALUE: f64 = 1e300;

#[derive(Deserialize)]
pub struct Chart {
    width: u32,
    height: u32,
    /// In Unix milliseconds, as all times are.
    start: i64,
    end: i64,
    ticks: Vec<i64>,
    is_filled: bool,
    /// No value stands for a gap.
    series: Vec<Vec<(i64, Option<f64>)>>,
}

impl Chart {
    pub fn draw(&self) -> Result<String, String> {
        let is_sound =
            [self.width, self.height].iter().all(|side| (100..=LONGEST_SIDE).contains(side))
                && self.end.checked_sub(self.start).is_some_and(|length| length > 0)
                && self.series.len() <= MOST_SERIES
                && self.ticks.len() <= MOST_TICKS;
        if !is_sound {
            return Err(format!(
                "a chart has sides from 100 to {LONGEST_SIDE}, an end after its start, and at most \
                 {MOST_SERIES} series and {MOST_TICKS} ticks"
            ));
        }
        let mut svg = String::new();
        self.draw_into(&mut svg).map_err(|error| error.to_string())?;
        Ok(svg)
    }

    fn draw_into(&self, svg: &mut String) -> Result<(), DrawingAreaErrorKind<std::io::Error>> {
        let drawable = |(time, value): &(i64, Option<f64>)| {
            let is_inside = (self.start..=self.end).contains(time);
            value.filter(|value| is_inside && value.abs() < LARGEST_VALUE).map(|it| (*time, it))
        };
        let values = self.series.iter().flatten().filter_map(drawable).map(|(_, value)| value);
        let (low, high) = values.fold((0.0, 0.0), |(low, high), it| (it.min(low), it.max(high)));
        let high = if high - low < SMALLEST_RANGE { 1.0 } else { high };

        let size = (self.width * FINENESS, self.height * FINENESS);
        let area = SVGBackend::with_string(svg, size).into_drawing_area();
        let ticks =
            self.ticks.iter().copied().filter(|time| (self.start..=self.end).contains(time));
        let times = (self.start..self.end).with_key_points(ticks.collect());
        let mut chart = ChartBuilder::on(&area)
            .margin_top(8 * FINENESS)
            .margin_right(20 * FINENESS)
            .x_label_area_size(24 * FINENESS)
            .y_label_area_size(56 * FINENESS)
            .build_cartesian_2d(times, low * 1.1..high * 1.1)?;
        chart.plotting_area().fill(&PLOT)?;
        chart
            .configure_mesh()
            .disable_x_mesh()
            .max_light_lines(0)
            .light_line_style(TRANSPARENT)
            .bold_line_style(GRID)
            .axis_style(TRANSPARENT)
            .set_all_tick_mark_size(4 * FINENESS)
            .y_labels(6)
            .x_label_formatter(&|time| format!("t{time}"))
            .y_label_formatter(&|value| format!("v{value}"))
            .label_style(("sans-serif", 14 * FINENESS))
            .draw()?;
        for (key, points) in (0..).zip(&self.series) {
            let colour = RGBColor(0, 0, key);
            for run in points.split(|point| drawable(point).is_none()) {
                let points = run.iter().filter_map(drawable);
                match run.len() {
                    0 => continue,
                    1 => {
                        chart.draw_series(points.map(|at| Circle::new(at, 2 * FINENESS, colour)))?
                    }
                    _ if self.is_filled => chart
                        .draw_series(AreaSeries::new(points, 0.0, colour).border_style(colour))?,
                    _ => chart.draw_series(LineSeries::new(points, colour))?,
                };
            }
        }
        area.present()
    }
}
