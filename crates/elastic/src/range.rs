//! The value of a field such as `date_range`: two ends, both included, which are stored as one text.

use crate::mapping::Kind;
use crate::value::Value;

/// An end as it was given, with whether it is included.
pub type Given = Option<(Value, bool)>;

pub struct Range(pub [Value; 2]);

impl Range {
    /// Takes the kind of its ends. `None` if it is empty.
    pub fn of(kind: Kind, [lower, upper]: [Given; 2]) -> Option<Self> {
        let included = |given: Given, inwards: i128| match (given, kind) {
            (Some((end, true)), _) => end,
            (Some((Value::Integer(end), _)), _) => Value::Integer(end + inwards),
            (Some((Value::Float(end), _)), Kind::Float) => {
                let end = end as f32;
                Value::Float(if inwards > 0 { end.next_up() } else { end.next_down() }.into())
            }
            (Some((Value::Float(end), _)), _) => {
                Value::Float(if inwards > 0 { end.next_up() } else { end.next_down() })
            }
            (_, Kind::Float | Kind::Double) => Value::Float(-inwards as f64 * f64::INFINITY),
            _ => {
                let unused = if let Kind::Integer(bits) = kind { 64 - bits } else { 0 };
                Value::Integer((if inwards > 0 { i64::MIN } else { i64::MAX } >> unused).into())
            }
        };
        let [lower, upper] = [included(lower, 1), included(upper, -1)];
        (lower <= upper).then_some(Self([lower, upper]))
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (lower, upper) = text.split_once(' ')?;
        Some(Self([crate::value::number(lower)?, crate::value::number(upper)?]))
    }

    pub fn text(&self) -> String {
        self.0.each_ref().map(crate::expr::literal).join(" ")
    }
}
