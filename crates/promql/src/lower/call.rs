//! Function calls. The parser has checked the number of their arguments.

use std::f64::consts::{LOG10_E, PI};

use panewise_model::{Keys, Labels, SeriesFunction, Statistic};
use promql_parser::parser::{Call, Expr, Function, MatrixSelector};

use super::range::fixed_function;
use super::{Lowering, unwrapped};
use crate::tree::{
    DatePart, Estimate, Moment, Order, Pointwise, RangeFunction, Relabel, Scalar, Vector,
};
use crate::{Error, Failure, Invalid};

const COUNT_OVER_TIME: SeriesFunction = SeriesFunction::OverTime(Statistic::Count);

type Lowered = Result<Box<Vector>, Error>;

impl Lowering<'_> {
    pub(super) fn scalar_call(&mut self, Call { func, args }: &Call) -> Result<Scalar, Error> {
        match (func.name, args.args.as_slice()) {
            ("time", []) => Ok(Scalar::Time),
            ("pi", []) => Ok(Scalar::Constant(PI)),
            ("scalar", [input]) => Ok(Scalar::Only(self.vector(input)?)),
            _ => Err(unsupported(func)),
        }
    }

    pub(super) fn call(&mut self, call: &Call) -> Lowered {
        let Call { func, args } = call;
        let args: Vec<&Expr> = args.args.iter().map(Box::as_ref).collect();
        match (func.name, args.as_slice()) {
            (name, [range]) if let Some(function) = fixed_function(name) => {
                self.fixed_over_range(function, range)
            }
            (name, [input]) if let Some(function) = math(name) => {
                self.pointwise(Pointwise::Math(function), input)
            }
            (name, [input]) if let Some(moment) = moment(name) => {
                self.pointwise(Pointwise::OfHistogram(moment), input)
            }
            (name, input) if let Some(part) = date_part(name) => {
                self.date(part, input.first().copied())
            }
            ("quantile_over_time", [q, range]) => {
                self.quantile(q).and_then(|q| self.over_range(RangeFunction::Quantile(q), range))
            }
            ("predict_linear", [range, secs]) => {
                self.scalar(secs).and_then(|s| self.over_range(RangeFunction::Predict(s), range))
            }
            ("present_over_time", [range]) => {
                self.fixed_over_range(COUNT_OVER_TIME, range).map(|n| Box::new(Vector::Ones(n)))
            }
            ("absent", [input]) => self.absent(input),
            ("absent_over_time", [range]) => self.absent_over_time(range),
            ("timestamp", [input]) => self.pointwise(Pointwise::StepTime, input),
            ("round", [input, unit @ ..]) => self.round(input, unit.first().copied()),
            ("clamp", [input, min, max]) => self.clamp(input, Some(min), Some(max)),
            ("clamp_min", [input, min]) => self.clamp(input, Some(min), None),
            ("clamp_max", [input, max]) => self.clamp(input, None, Some(max)),
            ("histogram_quantile", [q, input]) => self.histogram(q, None, input),
            ("histogram_fraction", [lower, upper, input]) => {
                self.histogram(lower, Some(upper), input)
            }
            ("label_replace", [input, target, template, source, pattern]) => {
                self.label_replace(input, [target, template, source, pattern])
            }
            ("label_join", [input, target, separator, sources @ ..]) => {
                self.label_join(input, target, separator, sources)
            }
            ("sort", [input]) => self.sort(Order::Ascending, input, call),
            ("sort_desc", [input]) => self.sort(Order::Descending, input, call),
            ("vector", [scalar]) => self.scalar(scalar).map(|s| Box::new(Vector::FromScalar(s))),
            _ => Err(unsupported(func)),
        }
    }

    fn scalar_or(&mut self, given: Option<&Expr>, default: f64) -> Result<Scalar, Error> {
        given.map_or(Ok(Scalar::Constant(default)), |expr| self.scalar(expr))
    }

    fn date(&mut self, part: DatePart, input: Option<&Expr>) -> Lowered {
        let now = || Ok(Box::new(Vector::FromScalar(Scalar::Time)));
        let input = input.map_or_else(now, |input| self.vector(input))?;
        Ok(Box::new(Vector::Pointwise(Pointwise::Date(part), input)))
    }

    fn round(&mut self, input: &Expr, unit: Option<&Expr>) -> Lowered {
        let to_nearest = self.scalar_or(unit, 1.0)?;
        self.pointwise(Pointwise::Round { to_nearest }, input)
    }

    fn clamp(&mut self, input: &Expr, min: Option<&Expr>, max: Option<&Expr>) -> Lowered {
        let min = self.scalar_or(min, f64::NEG_INFINITY)?;
        let max = self.scalar_or(max, f64::INFINITY)?;
        self.pointwise(Pointwise::Clamp { min, max }, input)
    }

    fn histogram(&mut self, first: &Expr, upper: Option<&Expr>, input: &Expr) -> Lowered {
        let estimate = match upper {
            Some(upper) => {
                Estimate::Fraction { lower: self.scalar(first)?, upper: self.scalar(upper)? }
            }
            None => Estimate::Quantile(self.quantile(first)?),
        };
        Ok(Box::new(Vector::Histogram(estimate, self.vector(input)?, self.site(input))))
    }

    fn sort(&mut self, order: Order, input: &Expr, call: &Call) -> Lowered {
        Ok(Box::new(Vector::Sort(order, self.vector(input)?, self.sites.of(call))))
    }

    /// Of a selector, only the count is read, which any grouping of it can give.
    fn absent(&mut self, input: &Expr) -> Lowered {
        let labels = match unwrapped(input) {
            Expr::VectorSelector(selector) => self.implied_labels(selector)?,
            _ => Labels::default(),
        };
        Ok(Box::new(Vector::Absent(labels, self.fold(Statistic::Count, Keys::by([]), input)?)))
    }

    fn absent_over_time(&mut self, range: &Expr) -> Lowered {
        let mut labels = Labels::default();
        if let Expr::MatrixSelector(MatrixSelector { vs, range }) = unwrapped(range) {
            labels = self.implied_labels(vs)?;
            let leaf = self.leaf(vs, *range, COUNT_OVER_TIME)?;
            if leaf.has_one_metric() {
                let samples = self.grouped(leaf, Keys::by([]), Statistic::Sum);
                return Ok(Box::new(Vector::Absent(labels, samples)));
            }
        }
        Ok(Box::new(Vector::Absent(labels, self.fixed_over_range(SeriesFunction::Last, range)?)))
    }

    fn label_replace(&mut self, input: &Expr, texts: [&Expr; 4]) -> Lowered {
        let [target, template, source, pattern] = texts;
        let pattern = self.text(pattern)?;
        let relabel = Relabel::Replace {
            target: self.label_name(target, "label_replace")?,
            template: self.text(template)?,
            source: self.text(source)?,
            pattern: self.patterns.capturing(&pattern).map_err(Failure::Pattern)?,
        };
        Ok(Box::new(Vector::Relabel(relabel, self.vector(input)?)))
    }

    fn label_join(
        &mut self,
        input: &Expr,
        target: &Expr,
        separator: &Expr,
        sources: &[&Expr],
    ) -> Lowered {
        let sources = sources.iter().map(|source| self.label_name(source, "label_join"));
        let relabel = Relabel::Join {
            target: self.label_name(target, "label_join")?,
            separator: self.text(separator)?,
            sources: sources.collect::<Result<_, _>>()?,
        };
        Ok(Box::new(Vector::Relabel(relabel, self.vector(input)?)))
    }
}

fn unsupported(function: &Function) -> Error {
    Error::Invalid(match function.name {
        name if function.experimental => Invalid::Experimental(format!("the function `{name}`")),
        name => Invalid::syntax(format!("unknown function with name {name:?}")),
    })
}

fn math(name: &str) -> Option<fn(f64) -> f64> {
    Some(match name {
        "abs" => f64::abs,
        "ceil" => f64::ceil,
        "floor" => f64::floor,
        "sgn" => |value| if value == 0.0 { value } else { value.signum() },
        "sqrt" => f64::sqrt,
        "exp" => f64::exp,
        "ln" => f64::ln,
        "log2" => f64::log2,
        // As Go computes it, so that `floor` of it agrees at powers of ten.
        "log10" => |value| value.ln() * LOG10_E,
        "sin" => f64::sin,
        "cos" => f64::cos,
        "tan" => f64::tan,
        "asin" => f64::asin,
        "acos" => f64::acos,
        "atan" => f64::atan,
        "sinh" => f64::sinh,
        "cosh" => f64::cosh,
        "tanh" => f64::tanh,
        "asinh" => f64::asinh,
        "acosh" => f64::acosh,
        "atanh" => f64::atanh,
        "deg" => |radians| radians * 180.0 / PI,
        "rad" => |degrees| degrees * PI / 180.0,
        _ => return None,
    })
}

fn moment(name: &str) -> Option<Moment> {
    Some(match name {
        "histogram_count" => Moment::Count,
        "histogram_sum" => Moment::Sum,
        "histogram_avg" => Moment::Average,
        "histogram_stdvar" => Moment::Variance,
        "histogram_stddev" => Moment::Deviation,
        _ => return None,
    })
}

fn date_part(name: &str) -> Option<DatePart> {
    Some(match name {
        "minute" => DatePart::Minute,
        "hour" => DatePart::Hour,
        "day_of_week" => DatePart::DayOfWeek,
        "day_of_month" => DatePart::DayOfMonth,
        "day_of_year" => DatePart::DayOfYear,
        "days_in_month" => DatePart::DaysInMonth,
        "month" => DatePart::Month,
        "year" => DatePart::Year,
        _ => return None,
    })
}
