//! Walks a protobuf message in place. Generated decoders allocate for every label.

#[derive(Debug)]
pub struct Malformed(pub &'static str);

const TRUNCATED: Malformed = Malformed("a protobuf field is cut short");

pub enum Field<'a> {
    Varint(u64),
    Fixed64(u64),
    Bytes(&'a [u8]),
    Fixed32,
}

/// Takes the next field and its number off `message`, or `None` at its end.
#[inline(always)]
pub fn next_field<'a>(message: &mut &'a [u8]) -> Result<Option<(u64, Field<'a>)>, Malformed> {
    match *message {
        [] => return Ok(None),
        // Nearly every field is a short string or message.
        [key @ 0..0x80, length @ 0..0x80, rest @ ..] if key & 7 == 2 => {
            let (bytes, rest) = rest.split_at_checked(usize::from(*length)).ok_or(TRUNCATED)?;
            *message = rest;
            return Ok(Some((u64::from(key >> 3), Field::Bytes(bytes))));
        }
        _ => {}
    }
    let key = take_varint(message).ok_or(TRUNCATED)?;
    let field = match key & 7 {
        0 => Field::Varint(take_varint(message).ok_or(TRUNCATED)?),
        1 => {
            let (bytes, rest) = message.split_first_chunk().ok_or(TRUNCATED)?;
            *message = rest;
            Field::Fixed64(u64::from_le_bytes(*bytes))
        }
        2 => {
            let length = take_varint(message).ok_or(TRUNCATED)?;
            Field::Bytes(message.split_off(..length as usize).ok_or(TRUNCATED)?)
        }
        5 => message.split_off(..4).map(|_| Field::Fixed32).ok_or(TRUNCATED)?,
        _ => return Err(Malformed("a protobuf field has an unknown wire type")),
    };
    Ok(Some((key >> 3, field)))
}

#[inline(always)]
pub fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    if let [byte @ 0..0x80, rest @ ..] = *bytes {
        *bytes = rest;
        return Some(u64::from(*byte));
    }
    let mut value = 0;
    for (position, byte) in bytes.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * position);
        if *byte < 0x80 {
            *bytes = &bytes[position + 1..];
            return Some(value);
        }
    }
    None
}
