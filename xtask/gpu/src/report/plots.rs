//! The plots, as SVG.

use anyhow::Result;
use plotters::prelude::*;

use super::{Chain, column_counts, mean};
use crate::bench::results::{Limits, Results, Row};

const SIZE: (u32, u32) = (880, 400);
/// With room for every format's name.
const WIDE_SIZE: (u32, u32) = (1280, 440);
const FONT: (&str, u32) = ("sans-serif", 15);
const TITLE_FONT: (&str, u32) = ("sans-serif", 19);
const OURS: RGBColor = RGBColor(0x1F, 0x6F, 0xEB);
const PEER: RGBColor = RGBColor(0xE0, 0x7B, 0x39);
const OTHER: RGBColor = RGBColor(0xA0, 0xA8, 0xB0);

type Figure = fn(&Row) -> Option<f64>;

/// Each format's mat-vec against the peer and the floor.
pub fn formats(results: &Results) -> Result<String> {
    let rows: Vec<&Row> = Chain::of(1).rows(results).collect();
    let bars: [(&str, RGBColor, Figure); 3] = [
        ("ggml Vulkan", PEER, |row| row.peer_us),
        ("lutquant", OURS, |row| Some(row.us)),
        ("only reading the bytes", OTHER, |row| row.floor_us),
    ];
    let tallest = rows.iter().flat_map(|row| [row.us, row.peer_us.unwrap_or(0.0)]).fold(1.0, f64::max);
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, WIDE_SIZE).into_drawing_area();
        area.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&area)
            .caption(format!("Mat-vec, 14336 × 4096, on an {}", results.adapter), TITLE_FONT)
            .margin(12)
            .x_label_area_size(28)
            .y_label_area_size(52)
            .build_cartesian_2d(-0.5..rows.len() as f64 - 0.5, 0.0..1.1 * tallest)?;
        let format_at =
            |place: &f64| rows.get(place.round() as usize).map_or(String::new(), |row| row.format.to_uppercase());
        chart
            .configure_mesh()
            .disable_x_mesh()
            .max_light_lines(0)
            .x_labels(rows.len())
            .x_label_formatter(&format_at)
            .y_label_formatter(&|us| format!("{us:.0}"))
            .y_desc("µs (lower is better)")
            .label_style(FONT)
            .draw()?;
        for (slot, (label, colour, figure)) in bars.into_iter().enumerate() {
            let bar = |(place, row): (usize, &&Row)| {
                let left = place as f64 - 0.39 + 0.26 * slot as f64;
                Some(Rectangle::new([(left, 0.0), (left + 0.25, figure(row)?)], colour.filled()))
            };
            let series = chart.draw_series(rows.iter().enumerate().filter_map(bar))?;
            series.label(label).legend(move |(x, y)| Rectangle::new([(x, y - 6), (x + 14, y + 6)], colour.filled()));
        }
        let position = SeriesLabelPosition::UpperRight;
        chart.configure_series_labels().position(position).label_font(FONT).background_style(WHITE).draw()?;
    }
    Ok(svg)
}

/// The mean time against the number of columns.
pub fn columns(results: &Results) -> Result<String> {
    let lines: [(&str, RGBColor, Limits, Figure); 3] = [
        ("ggml Vulkan", PEER, Limits::Adapter, |row| row.peer_us),
        ("lutquant", OURS, Limits::Adapter, |row| Some(row.us)),
        ("lutquant at WebGPU's default limits", OTHER, Limits::Webgpu, |row| Some(row.us)),
    ];
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        area.fill(&WHITE)?;
        let counts = (0.9..600.0).log_scale().with_key_points((0..10).map(|power| f64::from(1 << power)).collect());
        let times = (8.0..1500.0).log_scale().with_key_points(vec![10.0, 20.0, 50.0, 100.0, 200.0, 500.0, 1000.0]);
        let mut chart = ChartBuilder::on(&area)
            .caption("14336 × 4096 times n columns, mean of the lookup-table formats", TITLE_FONT)
            .margin(12)
            .x_label_area_size(44)
            .y_label_area_size(62)
            .build_cartesian_2d(counts, times)?;
        let whole = |value: &f64| format!("{value:.0}");
        chart
            .configure_mesh()
            .max_light_lines(0)
            .x_label_formatter(&whole)
            .y_label_formatter(&whole)
            .x_desc("n")
            .y_desc("µs (lower is better)")
            .label_style(FONT)
            .draw()?;
        for (label, colour, limits, figure) in lines {
            let point = |n: usize| {
                Some((n as f64, mean(&Chain { limits, ..Chain::of(n) }.lookup_table_rows(results), figure)?))
            };
            let style = colour.filled().stroke_width(2);
            let points: Vec<_> = column_counts(results).into_iter().map(point).collect();
            // A line across counts that were not measured would suggest that they were.
            for measured in points.split(Option::is_none).filter(|measured| measured.len() > 1) {
                chart.draw_series(LineSeries::new(measured.iter().flatten().copied(), style))?;
            }
            let dots = points.into_iter().flatten().map(|point| Circle::new(point, 4, style));
            chart.draw_series(dots)?.label(label).legend(move |(x, y)| Circle::new((x + 9, y), 4, style));
        }
        let position = SeriesLabelPosition::UpperLeft;
        chart.configure_series_labels().position(position).label_font(FONT).background_style(WHITE).draw()?;
    }
    Ok(svg)
}
