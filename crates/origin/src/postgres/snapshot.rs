//! Which transactions queries see.

/// By the lower halves of their ids, which are all that the log has.
pub struct Snapshot {
    next: u32,
    running: Vec<u32>,
}

impl Snapshot {
    /// As `pg_current_snapshot` prints it.
    pub fn parse(text: &str) -> Option<Self> {
        let ids = text.split([':', ',']).skip(1).filter(|id| !id.is_empty());
        let mut ids = ids.map(|id| id.parse::<u64>().ok().map(|id| id as u32));
        Some(Self { next: ids.next()??, running: ids.collect::<Option<_>>()? })
    }

    /// Ids wrap around.
    pub fn sees(&self, id: u32) -> bool {
        (id.wrapping_sub(self.next) as i32) < 0 && !self.running.contains(&id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_sees_what_has_ended_also_across_a_wraparound() {
        let snapshot = Snapshot::parse("4294967290:4294967301:4294967290,4294967299").unwrap();
        let ids = [4_294_967_289, 4_294_967_290, 4_294_967_295, 3, 4, 5, 6];
        assert_eq!(ids.map(|id| snapshot.sees(id)), [true, false, true, false, true, false, false]);
        assert!(Snapshot::parse("7:7:").unwrap().sees(6));
    }
}
