//! Has the origin sketch a field's distinct values, since its own `cardinality` keeps its state to itself.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value as Json, json};

use crate::tables::{SLOT_BITS, State, distinct_precision};

/// A bucket keeps coupons while they are few, so that small counts stay exact, and then registers.
/// A coupon is a hash's rank above its slot.
const MAP: &str = "
    if (!doc.containsKey(params.field)) { return; }
    int slotBits = params.slot_bits, registers = params.registers;
    for (def value : doc[params.field]) {
      long hash = 0;
      if (value instanceof String) {
        String text = value;
        hash = -3750763034362895579L;
        for (int at = 0; at < text.length(); at++) { hash = (hash ^ text.charAt(at)) * 1099511628211L; }
      } else if (value instanceof Double) { hash = Double.doubleToLongBits(value); }
      else if (value instanceof Number) { hash = value.longValue(); }
      else if (value instanceof Boolean) { hash = value ? 1 : 0; }
      else { hash = value.toInstant().toEpochMilli(); }
      hash += -7046029254386353131L;
      hash = (hash ^ (hash >>> 30)) * -4658895280553007687L;
      hash = (hash ^ (hash >>> 27)) * -7723592293110705685L;
      hash ^= hash >>> 31;
      int rank = Long.numberOfLeadingZeros(hash | (1L << slotBits)) + 1;
      byte[] ranks = state.ranks;
      if (ranks != null) {
        int at = (int) hash & (registers - 1);
        if (ranks[at] < rank) { ranks[at] = (byte) rank; }
      } else if (state.few.add(((long) rank << slotBits) | (hash & ((1L << slotBits) - 1))) && state.few.size() > 1024) {
        ranks = new byte[registers];
        for (long coupon : state.few) {
          int at = (int) coupon & (registers - 1);
          ranks[at] = (byte) Math.max(ranks[at], coupon >> slotBits);
        }
        state.ranks = ranks;
        state.few = null;
      }
    }";
const COMBINE: &str = "state.ranks == null ? new ArrayList(state.few) : Base64.getEncoder().encodeToString(state.ranks)";

pub fn aggregation(field: &str) -> Json {
    json!({"scripted_metric": {
        "params": {"field": field, "slot_bits": SLOT_BITS, "registers": 1 << distinct_precision()},
        "init_script": "state.few = new HashSet()",
        "map_script": MAP,
        "combine_script": COMBINE,
        "reduce_script": "states",
    }})
}

/// Takes its value: what each shard has for one bucket.
pub fn read(shards: &Json) -> Option<State> {
    let mut ranks = Vec::new();
    for shard in shards.as_array()? {
        match shard {
            Json::Null => {}
            Json::String(registers) => {
                ranks.extend((0..).zip(BASE64_STANDARD.decode(registers).ok()?))
            }
            coupons => {
                for coupon in coupons.as_array()?.iter().map(Json::as_u64) {
                    ranks.push((coupon? as u32, (coupon? >> SLOT_BITS) as u8));
                }
            }
        }
    }
    Some(State::distinct(ranks))
}
