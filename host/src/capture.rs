//! Retains the head and the tail of a stream of any length.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

/// Up to [`CapturedOutput::LIMIT`] bytes of a stream.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CapturedOutput {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
}

impl CapturedOutput {
    pub const LIMIT: usize = 1 << 20;
    const HALF: usize = Self::LIMIT / 2;

    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (head, rest) = bytes.split_at(bytes.len().min(Self::HALF - self.head.len()));
        self.head.extend_from_slice(head);
        let rest = &rest[rest.len().saturating_sub(Self::HALF)..];
        self.tail.drain(..(self.tail.len() + rest.len()).saturating_sub(Self::HALF));
        self.tail.extend(rest);
    }

    /// Discards the bytes that [`CapturedOutput::to_text`] omits at `limit`. Afterwards, nothing may
    /// be pushed, and no call may have a higher limit.
    pub fn shrink_to(&mut self, limit: usize) {
        if self.head.len() + self.tail.len() > limit {
            let retained = self.to_bytes();
            self.head = retained[..limit / 2].to_vec();
            self.tail = retained[retained.len() - limit / 2..].to_vec().into();
        }
    }

    /// The length of the whole stream.
    pub fn total_bytes(&self) -> u64 {
        self.total
    }

    /// Whether [`CapturedOutput::to_text`] omits bytes at `limit`.
    pub fn is_truncated(&self, limit: usize) -> bool {
        self.total > limit.min(Self::LIMIT) as u64
    }

    /// The retained bytes: the whole stream if that fits in [`CapturedOutput::LIMIT`].
    pub fn to_bytes(&self) -> Vec<u8> {
        let (first, second) = self.tail.as_slices();
        [&self.head, first, second].concat()
    }

    /// At most `limit` bytes of the stream as lossy UTF-8, with a line that marks any gap.
    pub fn to_text(&self, limit: usize) -> String {
        let retained = self.to_bytes();
        if !self.is_truncated(limit) {
            return String::from_utf8_lossy(&retained).into_owned();
        }
        const MAX_MARKER_BYTES: usize = 64;
        let half = limit.min(Self::LIMIT).saturating_sub(MAX_MARKER_BYTES) / 2;
        format!(
            "{}\n[... {} bytes left out ...]\n{}",
            String::from_utf8_lossy(&retained[..half]),
            self.total - 2 * half as u64,
            String::from_utf8_lossy(&retained[retained.len() - half..]),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn push_retains_head_and_tail_for_any_chunk_size() {
        let stream: Vec<u8> = (0..3_000_000u32).map(|index| (index % 251) as u8).collect();
        let expected =
            [&stream[..CapturedOutput::HALF], &stream[stream.len() - CapturedOutput::HALF..]]
                .concat();
        for size in [1000, CapturedOutput::HALF + 1, stream.len()] {
            let mut captured = CapturedOutput::default();
            stream.chunks(size).for_each(|chunk| captured.push(chunk));
            assert_eq!(captured.total_bytes(), 3_000_000);
            assert!(captured.to_bytes() == expected, "chunks of {size}");
        }
    }

    #[test]
    fn text_over_the_limit_marks_the_omitted_bytes() {
        let mut captured = CapturedOutput::default();
        captured.push(format!("start{}end", "-".repeat(992)).as_bytes());
        assert_eq!(captured.to_text(74), "start\n[... 990 bytes left out ...]\n--end");
        assert_eq!(captured.to_text(1000).len(), 1000);
    }
}
