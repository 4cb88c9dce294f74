//! The first pass over a text file, after which the whole file decides how each value is read.

use super::ahead::each_record;
use super::evidence::{Evidence, is_null};
use super::fault::{Example, Fault};
use super::options::{DateOrder, DecimalMark, Options};
use super::record::{Record, Records};

const TOTALS: [&str; 6] = ["total", "totals", "grand total", "sum", "summe", "gesamt"];

pub struct Survey {
    pub headings: Vec<String>,
    pub columns: Vec<Evidence>,
    pub rows: usize,
    /// Where commas separate the values, the decimal mark is a point until shown otherwise.
    commas_separate: bool,
}

impl Survey {
    /// `delimiter` is `None` for JSON.
    pub fn take(
        records: &mut dyn Records,
        delimiter: Option<u8>,
        options: &Options,
    ) -> Result<Self, Fault> {
        let mut columns = Vec::<Evidence>::new();
        let (mut rows, mut totals) = (0, 0);
        let (mut wordy_first_line, mut closing_total) = (None, None);
        each_record(records, |record| {
            columns.resize_with(columns.len().max(record.extent()), Evidence::default);
            let mut has_typed_value = false;
            for (column, cell) in record.filled().filter(|(_, cell)| !is_null(*cell, options)) {
                has_typed_value |= columns[column].add(record.line, cell, options);
            }
            if rows == 0 && !has_typed_value {
                wordy_first_line = Some(record.line);
            }
            closing_total = total_label(record).filter(|_| has_typed_value);
            totals += usize::from(closing_total.is_some());
            rows += 1;
            Ok(())
        })?;
        let mut headings = records.headings().to_vec();
        headings.resize(headings.len().max(columns.len()), String::new());
        columns.resize_with(headings.len(), Evidence::default);

        if delimiter.is_some() {
            let units = columns
                .iter()
                .filter(|column| column.words.count == 1 && column.is_mostly_numbers());
            let mut units = units.filter_map(|column| column.words.first.as_ref());
            let unit = units.find(|word| Some(word.line) == wordy_first_line);
            if let (Some(unit), None) = (unit, options.header_rows) {
                return Err(unit.fault(
                    "stands above numbers, as in a row of units; --header-rows 2 leaves the row \
                     out, and --header-rows 1 loads it",
                ));
            }
            if let (Some(label), 1, 2.., None) = (closing_total, totals, rows, options.footer_rows)
            {
                return Err(label.fault(
                    "starts the last row, which would count everything twice; --footer-rows 1 \
                     leaves the row out, and --footer-rows 0 loads it",
                ));
            }
        }
        let commas_separate = delimiter.is_none_or(|delimiter| delimiter == b',');
        Ok(Self { headings, columns, rows, commas_separate })
    }

    /// The column's own numbers decide, or else those of the other columns.
    pub fn decimal_mark(&self, column: usize, options: &Options) -> Result<DecimalMark, Fault> {
        const FIX: &str = "say which with --decimal-mark point or --decimal-mark comma";
        if let Some(mark) = options.decimal_mark {
            return Ok(mark);
        }
        let [with_point, with_comma] = &self.columns[column].open_number;
        let open =
            match (&self.columns[column].against_mark, with_comma.as_ref().or(with_point.as_ref()))
            {
                ([Some(comma), Some(point)], _) => {
                    return Err(comma.fault(format!("and {point} have different decimal marks")));
                }
                ([Some(_), None], _) => return Ok(DecimalMark::Comma),
                ([None, Some(_)], _) | (_, None) => return Ok(DecimalMark::Point),
                ([None, None], Some(open)) => open,
            };
        let ruled_out = DecimalMark::ALL.map(|mark| {
            let mut numeric = self.columns.iter().filter(|other| other.holds_numbers());
            numeric.any(|other| other.against_mark[mark as usize].is_some())
        });
        match ruled_out {
            [false, true] => Ok(DecimalMark::Point),
            [true, false] if !self.commas_separate => Ok(DecimalMark::Comma),
            [false, false] if self.commas_separate && with_comma.is_none() => {
                Ok(DecimalMark::Point)
            }
            _ => Err(open.fault(format!("could hold a decimal mark or a thousands mark; {FIX}"))),
        }
    }

    /// The column's own dates decide, or else those of the other columns.
    pub fn date_order(&self, column: usize, options: &Options) -> Result<DateOrder, Fault> {
        if let Some(order) = options.date_order {
            return Ok(order);
        }
        let own = &self.columns[column];
        let allows =
            |column: &Evidence, order: DateOrder| column.against_order[order as usize].is_none();
        let orders: Vec<_> =
            DateOrder::ALL.into_iter().filter(|order| allows(own, *order)).collect();
        if let [Some(month_first), Some(day_first), Some(_)] = &own.against_order {
            return Err(day_first
                .fault(format!("and {month_first} have day and month in different orders")));
        }
        // A date that two of the remaining orders read differently.
        let open = DateOrder::ALL.into_iter().find_map(|third| {
            let both_remain = orders.iter().filter(|order| **order != third).count() == 2;
            own.open_date[third as usize].as_ref().filter(|_| both_remain)
        });
        let Some(open) = open else {
            return Ok(orders.first().copied().unwrap_or(DateOrder::DayFirst));
        };
        let dated = || self.columns.iter().filter(|other| other.holds_times());
        let mut shared =
            orders.into_iter().filter(|order| dated().all(|other| allows(other, *order)));
        match (shared.next(), shared.next()) {
            (Some(order), None) => Ok(order),
            _ => Err(open
                .fault("could be more than one date; say which with --date-order dmy, mdy or ymd")),
        }
    }
}

fn total_label(record: &Record) -> Option<Example> {
    let (_, first) = record.filled().next()?;
    let label = first.text.trim_end_matches(':');
    let is_total = TOTALS.iter().any(|total| label.eq_ignore_ascii_case(total));
    is_total.then(|| Example { line: record.line, value: first.text.to_owned() })
}
