//! Function calls, with their parameters, filters and windows.

use super::{Call, Cursor, Expr, Window};
use crate::Error;

impl Cursor<'_> {
    /// Reads on from the opening bracket.
    pub(super) fn call(&mut self, name: &str) -> Result<Expr, Error> {
        let mut name = if name == "trim" { "trimBoth" } else { name }.to_owned();
        let (mut parameters, mut arguments) = (Vec::new(), self.arguments(&mut name)?);
        if self.take("(") {
            parameters = std::mem::replace(&mut arguments, self.arguments(&mut name)?);
        }
        if self.take("FILTER ( WHERE") {
            name.push_str("If");
            arguments.push(self.expression()?);
            self.expect(")")?;
        }
        self.refuse(&["RESPECT NULLS", "IGNORE NULLS"])?;
        let over = if self.take("OVER") { Some(self.window()?) } else { None };
        Ok(Expr::Call(Box::new(Call { name, parameters, arguments, over })))
    }

    fn arguments(&mut self, name: &mut String) -> Result<Vec<Expr>, Error> {
        if name.eq_ignore_ascii_case("count") && self.take("* )") {
            return Ok(Vec::new());
        }
        if self.take("DISTINCT") {
            name.push_str("Distinct");
        }
        self.list_until(")", Self::expression)
    }

    fn window(&mut self) -> Result<Window, Error> {
        self.expect("(")?;
        let partition_by =
            if self.take("PARTITION BY") { self.list(Self::expression)? } else { Vec::new() };
        let order_by = self.order_by()?;
        let frame = match self.take_any(&["ROWS", "RANGE"]) {
            Some(unit) if self.take("BETWEEN") => {
                let start = self.frame_bound()?;
                self.expect("AND")?;
                Some(format!("{unit} BETWEEN {start} AND {}", self.frame_bound()?))
            }
            Some(unit) => Some(format!("{unit} BETWEEN {} AND CURRENT ROW", self.frame_bound()?)),
            None => None,
        };
        self.expect(")")?;
        Ok(Window { partition_by, order_by, frame })
    }

    fn frame_bound(&mut self) -> Result<String, Error> {
        let named = ["CURRENT ROW", "UNBOUNDED PRECEDING", "UNBOUNDED FOLLOWING"];
        if let Some(bound) = self.take_any(&named) {
            return Ok(bound.to_owned());
        }
        let rows = self.number().and_then(|rows| rows.parse::<u32>().ok());
        let bound = rows.zip(self.take_any(&["PRECEDING", "FOLLOWING"]));
        let (rows, side) = bound.ok_or_else(|| self.expected("a frame's bound"))?;
        Ok(format!("{rows} {side}"))
    }
}
