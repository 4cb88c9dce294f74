//! The hashes by which Elasticsearch deals terms out to an `include`'s partitions.

use crate::mapping::Kind;
use crate::value::Value;

const SEED: u32 = 31;

pub fn of_term(term: &Value, kind: Kind) -> i64 {
    match term {
        Value::Null => 0,
        Value::Text(text) => murmur3(text.as_bytes()),
        Value::Integer(rank) if kind == Kind::Ip => murmur3(&(rank ^ i128::MIN).to_be_bytes()),
        Value::Integer(integer) => mix(*integer as u64),
        // The bits, in a form that sorts as the doubles do.
        Value::Float(float) if float.is_sign_negative() => mix(float.to_bits() ^ u64::MAX >> 1),
        Value::Float(float) => mix(float.to_bits()),
    }
}

/// David Stafford's ninth variant of MurmurHash3's finaliser.
fn mix(bits: u64) -> i64 {
    let bits = (bits ^ bits >> 32).wrapping_mul(0x4cd6_944c_5cc2_0b6d);
    let bits = (bits ^ bits >> 29).wrapping_mul(0xfc12_c5b1_9d32_59e9);
    (bits ^ bits >> 32) as i64
}

/// The 32-bit form, read as signed.
fn murmur3(bytes: &[u8]) -> i64 {
    let scrambled = |bytes: &[u8]| {
        let word = bytes.iter().rev().fold(0, |word, byte| word << 8 | u32::from(*byte));
        word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593)
    };
    let (words, rest) = bytes.as_chunks::<4>();
    let hash = words.iter().fold(SEED, |hash, word| {
        (hash ^ scrambled(word)).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
    });
    let hash = hash ^ scrambled(rest) ^ bytes.len() as u32;
    let hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
    let hash = (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35);
    ((hash ^ hash >> 16) as i32).into()
}
