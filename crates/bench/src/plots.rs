//! Draws the tables of a Markdown page, so that its figures stand only there.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

const WIDTH: i32 = 860;
const ROW_HEIGHT: i32 = 22;
const LABEL_WIDTH: i32 = 300;
const MARGIN: i32 = 36;
/// Okabe and Ito's, which stay apart for colour-blind readers. Panewise always has the first.
const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(213, 94, 0),
    RGBColor(86, 180, 233),
];

#[derive(clap::Args)]
pub struct Args {
    /// Each table that an image follows is drawn into that image's file
    page: PathBuf,
    /// Write nothing, and fail unless every file is current
    #[arg(long)]
    check: bool,
}

struct Table {
    rows: Vec<String>,
    /// Those with plain numbers: a name, and a figure for each row.
    columns: Vec<(String, Vec<Option<f64>>)>,
}

pub fn run(Args { page, check }: &Args) -> Result<()> {
    let text = fs::read_to_string(page).with_context(|| page.display().to_string())?;
    for [before, image] in Vec::from_iter(text.split("\n\n")).array_windows() {
        let link = image.trim().strip_prefix("![").and_then(|rest| rest.split_once("]("));
        let Some((_, target)) = link.filter(|_| before.starts_with('|')) else { continue };
        let path = page.with_file_name(target.trim_end_matches(')'));
        let drawing = Table::read(before).draw().with_context(|| path.display().to_string())?;
        if *check {
            let is_current = fs::read_to_string(&path).is_ok_and(|stored| stored == drawing);
            ensure!(is_current, "{} is out of date: run this without --check", path.display());
        } else {
            fs::write(&path, drawing).with_context(|| path.display().to_string())?;
        }
    }
    Ok(())
}

impl Table {
    fn read(markdown: &str) -> Self {
        let cells = |line: &str| {
            Vec::from_iter(line.split('|').skip(1).map(|it| it.trim().replace('`', "")))
        };
        let lines = Vec::from_iter(markdown.lines().map(cells));
        let body = lines.get(2..).unwrap_or_default();
        let columns = lines[0].iter().enumerate().skip(1).map(|(position, name)| {
            let figure = |row: &Vec<String>| row.get(position)?.replace(',', "").parse().ok();
            let figures = body.iter().map(|row| figure(row).filter(|figure| *figure > 0.0));
            (name.clone(), Vec::from_iter(figures))
        });
        let mut columns =
            Vec::from_iter(columns.filter(|(_, all)| all.iter().any(Option::is_some)));
        columns.sort_by_key(|(name, _)| !name.ends_with("Panewise"));
        Self { rows: body.iter().map(|row| row[0].clone()).collect(), columns }
    }

    /// A line for each row, with a dot for each of its figures on a logarithmic scale.
    fn draw(&self) -> Result<String> {
        ensure!((1..=COLOURS.len()).contains(&self.columns.len()), "it needs one to six columns");
        let powers = self.columns.iter().flat_map(|(_, all)| all).flatten().map(|it| it.log10());
        let least = powers.clone().fold(f64::MAX, f64::min).floor();
        let most = powers.fold(least, f64::max).floor() + 1.0;
        let room = f64::from(WIDTH - LABEL_WIDTH - MARGIN);
        let x = |power: f64| LABEL_WIDTH + ((power - least) / (most - least) * room).round() as i32;
        let y = |row: usize| MARGIN + ROW_HEIGHT * row as i32 + ROW_HEIGHT / 2;
        let (bottom, mut svg) = (y(self.rows.len()) - ROW_HEIGHT / 2, String::new());
        let size = (WIDTH as u32, (bottom + MARGIN) as u32);
        let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        let write = |text: &str, at, side| {
            let style = TextStyle::from(("sans-serif", 15)).pos(Pos::new(side, VPos::Center));
            area.draw_text(text, &style, at)
        };
        let rule = |from, to| area.draw(&PathElement::new([from, to], RGBColor(225, 225, 225)));
        area.fill(&WHITE)?;
        for power in least as i32..=most as i32 {
            let at = x(power.into());
            rule((at, MARGIN), (at, bottom))?;
            let figure = format!("{:.*}", (-power).max(0) as usize, 10_f64.powi(power));
            write(&figure, (at, bottom + MARGIN / 2), HPos::Center)?;
        }
        for (row, name) in self.rows.iter().enumerate() {
            rule((x(least), y(row)), (x(most), y(row)))?;
            write(name, (LABEL_WIDTH - 12, y(row)), HPos::Right)?;
        }
        for (position, ((name, figures), colour)) in
            self.columns.iter().zip(COLOURS).enumerate().rev()
        {
            let key = MARGIN + position as i32 * (WIDTH - MARGIN) / self.columns.len() as i32;
            write(name, (key + 10, MARGIN / 2), HPos::Left)?;
            let dots = figures.iter().enumerate();
            let dots = dots.filter_map(|(row, figure)| Some((x(figure.as_ref()?.log10()), y(row))));
            for at in dots.chain([(key, MARGIN / 2)]) {
                area.draw(&Circle::new(at, 5, colour.filled()))?;
            }
        }
        area.present()?;
        drop(area);
        Ok(svg)
    }
}
