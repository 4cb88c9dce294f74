//! Remote write 2.0. Its samples and histograms are encoded as in 1.0, and are copied unread.

use panewise_engine::protobuf::{Field, Malformed, next_field, take_varint};
use panewise_engine::{Engine, Refusals};
use panewise_model::METRIC_NAME;

use super::descriptions::Type;
use super::message::{HISTOGRAM, Message, SAMPLE, Series, integer, parts};
use super::{Descriptions, Error, Intake, TOO_LARGE, decompress};

const PROTOCOL: &str = "a remote write 2.0 request";
const NO_SYMBOL: Malformed = Malformed("a reference lies outside the symbols");

/// What became of a request. A standby replica's samples count as written.
#[derive(Default)]
pub struct Written {
    pub samples: usize,
    pub histograms: usize,
    pub refusals: Refusals,
}

pub fn write(intake: &Intake, engine: &Engine, body: &[u8]) -> Result<Written, Error> {
    let request = decompress(body, PROTOCOL)?;
    let [mut floats, histograms] = transcode(&request, &intake.descriptions)?;
    floats.message.append(&histograms.message);
    let refusals = intake.store(engine, &floats.message)?;
    let refused_histograms = match (refusals.count(), floats.count, histograms.count) {
        (0, _, _) | (_, _, 0) => 0,
        (refused, 0, _) => refused,
        // Refusals do not say their kind. Writing again changes nothing, and tells.
        (refused, _, _) => intake.store(engine, &histograms.message)?.count().min(refused),
    };
    Ok(Written {
        samples: floats.count.saturating_sub(refusals.count() - refused_histograms),
        histograms: histograms.count.saturating_sub(refused_histograms),
        refusals,
    })
}

#[derive(Default)]
struct Transcoded {
    message: Message,
    count: usize,
}

/// The floats, and the histograms.
fn transcode(request: &[u8], descriptions: &Descriptions) -> Result<[Transcoded; 2], Error> {
    let mut symbols = Vec::new();
    for part in parts(request) {
        match part? {
            (4, symbol) => symbols.push(symbol),
            // A 1.0 request would otherwise pass for an empty one.
            (1..=3, _) => return Err(Malformed("it has the fields of remote write 1.0").into()),
            _ => {}
        }
    }
    if symbols.first().is_some_and(|first| !first.is_empty()) {
        return Err(Malformed("its first symbol is not the empty string").into());
    }
    let symbol = |reference: u64| symbols.get(reference as usize).copied().ok_or(NO_SYMBOL);
    let mut described = vec![false; symbols.len()];
    let mut kinds = <[Transcoded; 2]>::default();
    let (mut read, mut series) = (Read::default(), Series::default());
    for part in parts(request) {
        let (5, encoded) = part? else { continue };
        read.fill(encoded)?;
        let (pairs, []) = read.references.as_chunks() else {
            return Err(Malformed("a label has a name and no value").into());
        };
        let (mut metric, mut label_bytes) = (None, 0);
        for &[name, value] in pairs {
            let name = symbol(name)?;
            label_bytes += name.len() + symbol(value)?.len();
            metric = metric.or((name == METRIC_NAME.as_bytes()).then_some(value));
        }
        if label_bytes > panewise_engine::MAX_BODY_BYTES {
            return Err(TOO_LARGE);
        }
        for ((kind, points), number) in kinds.iter_mut().zip(&read.points).zip([SAMPLE, HISTOGRAM])
        {
            if !points.is_empty() {
                for &[name, value] in pairs {
                    series.label(symbol(name)?, symbol(value)?);
                }
                points.iter().for_each(|point| series.copy(number, point));
                kind.count += points.len();
                kind.message.push(&mut series)?;
            }
        }
        if let Some(metric) = metric
            && !std::mem::replace(&mut described[metric as usize], true)
        {
            let text = |reference| symbol(reference).map(String::from_utf8_lossy);
            let field = |number| integer(read.metadata, number);
            let (kind, metric) = (Type::numbered(field(1)?), text(metric)?);
            descriptions.set(kind.family(&metric), kind, &text(field(3)?)?, &text(field(4)?)?);
        }
    }
    Ok(kinds)
}

/// The fields of one series. Exemplars and start times are passed over.
#[derive(Default)]
struct Read<'a> {
    references: Vec<u64>,
    /// Floats, and histograms.
    points: [Vec<&'a [u8]>; 2],
    metadata: &'a [u8],
}

impl<'a> Read<'a> {
    fn fill(&mut self, mut series: &'a [u8]) -> Result<(), Malformed> {
        self.references.clear();
        self.points.iter_mut().for_each(Vec::clear);
        self.metadata = &[];
        while let Some(field) = next_field(&mut series)? {
            match field {
                (1, Field::Varint(reference)) => self.references.push(reference),
                (1, Field::Bytes(mut packed)) => {
                    while !packed.is_empty() {
                        self.references.push(take_varint(&mut packed).ok_or(NO_SYMBOL)?);
                    }
                }
                (2, Field::Bytes(sample)) => self.points[0].push(sample),
                (3, Field::Bytes(histogram)) => self.points[1].push(histogram),
                (5, Field::Bytes(metadata)) => self.metadata = metadata,
                (1..=3, _) => return Err(Malformed("a protobuf field has the wrong type")),
                _ => {}
            }
        }
        Ok(())
    }
}
