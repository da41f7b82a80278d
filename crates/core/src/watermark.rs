//! How far a worker has got in one partition, which tells a new message from one that it has finished.

use crate::api::LogPlace;
use crate::shard::Moment;
use crate::time::Time;

/// A position holds the offset plus one in these low bits, and above them how often the log was replaced.
const OFFSET_BITS: u32 = 48;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Watermark {
    /// Of the last message; zero before the first.
    pub position: u64,
    /// The newest of any message so far.
    pub stamp: Time,
    /// How many offsets the worker's own output has taken in the same partition of the next topic.
    pub produced: i64,
}

impl Watermark {
    /// The offset after the last message.
    pub fn next_offset(&self) -> i64 {
        (self.position % (1 << OFFSET_BITS)) as i64
    }

    /// Whether the message at this place is finished.
    pub fn covers(&self, place: &LogPlace) -> bool {
        place.offset < self.next_offset() && place.stamp <= self.stamp
    }

    /// Moves on to a message, unless it is finished already. One that is newer than all before it, yet has a
    /// used offset, comes from a log that was replaced: positions then go on growing, and nothing is skipped.
    pub fn advance(&mut self, offset: i64, stamp: Time) -> Option<Moment> {
        let mut epoch = self.position >> OFFSET_BITS;
        if offset < self.next_offset() {
            if stamp <= self.stamp {
                return None;
            }
            (epoch, self.produced) = (epoch + 1, 0);
        }
        self.position = epoch << OFFSET_BITS | (offset + 1).unsigned_abs();
        self.stamp = self.stamp.max(stamp);
        Some(Moment { position: self.position, stamp })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(messages: &[(i64, i64)]) -> Watermark {
        let mut watermark = Watermark::default();
        for &(offset, stamp) in messages {
            assert!(watermark.advance(offset, Time(stamp)).is_some());
        }
        watermark
    }

    #[test]
    fn a_replay_is_skipped_even_where_collectors_clocks_disagree() {
        let messages = [(0, 100), (1, 300), (2, 200)];
        let mut watermark = after(&messages);
        for (offset, stamp) in messages {
            assert!(watermark.advance(offset, Time(stamp)).is_none());
        }
        assert_eq!(watermark, after(&messages));
    }

    #[test]
    fn a_replaced_log_is_read_from_its_start() {
        let old = after(&[(0, 100), (1, 200)]);
        let place = LogPlace { partition: 0, offset: 0, stamp: Time(900) };
        assert!(!old.covers(&place));
        let new = after(&[(0, 100), (1, 200), (0, 900)]);
        assert!(new.covers(&place) && new.position > old.position);
        assert_eq!(new.next_offset(), 1);
    }
}
