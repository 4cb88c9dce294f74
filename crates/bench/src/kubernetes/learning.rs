//! How soon after their third load the pages come from views, with nothing declared.

use std::time::{Duration, Instant};

use anyhow::Result;
use panewise_model::Timestamp;

use super::page::Page;
use crate::client::Client;

const WATCHED: Duration = Duration::from_secs(40);
const BETWEEN_LOADS: Duration = Duration::from_secs(2);

pub fn watch(client: &mut Client, pages: &[Page], now: Timestamp) -> Result<()> {
    let queries = || pages.iter().flat_map(|page| &page.queries);
    let mut served = || -> Result<usize> {
        let loaded = pages.iter().map(|page| page.load(client, now)).collect::<Result<Vec<_>>>()?;
        let replies = queries().zip(loaded.iter().flatten());
        Ok(replies
            .filter(|(query, reply)| query.range.is_some() && reply.is_from_summaries)
            .count())
    };
    let mut most = (0..3).try_fold(0, |_, _| served())?;
    let (third, all) = (Instant::now(), queries().filter(|query| query.range.is_some()).count());
    println!("After the third load, {most} of {all} range queries come from summaries");
    while third.elapsed() < WATCHED && most < all {
        std::thread::sleep(BETWEEN_LOADS);
        let count = served()?;
        if count > most {
            println!("{:.1} s later, {count} do", third.elapsed().as_secs_f64());
            most = count;
        }
    }
    Ok(())
}
