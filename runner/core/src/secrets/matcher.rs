//! Replaces a set of values in a byte stream.

/// The text that replaces a secret value.
pub const MASK: &str = "[masked]";

/// A longer value is matched in segments, which bounds the work for each input byte.
const MAX_SEGMENT_BYTES: usize = 256;
/// Bounds the buffer when escape sequences follow the prefix of a value.
const MAX_LOOKAHEAD_BYTES: usize = 4096;

#[derive(Default)]
pub(super) struct Matcher {
    /// Sorted, so that the segments with a common prefix are adjacent.
    segments: Vec<Vec<u8>>,
    /// Indexed by [`get_pair_index`]: whether a match can start with those two bytes.
    start_pairs: Vec<bool>,
}

#[derive(Default)]
pub(super) struct StreamState {
    /// Input that cannot be decided before the next chunk.
    pub pending: Vec<u8>,
    /// The length of the prefix of `pending` that the last mask covers.
    covered_length: usize,
    pub has_masked: bool,
}

impl Matcher {
    /// Each of `values` must have at least two bytes.
    pub fn new(values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut segments = Vec::new();
        for value in values {
            let value = value.as_ref();
            // Segments overlap, so that they merge into one mask and the last is not short.
            let last_start = value.len().saturating_sub(MAX_SEGMENT_BYTES);
            let starts = (0..last_start).step_by(MAX_SEGMENT_BYTES - 1).chain([last_start]);
            segments
                .extend(starts.map(|start| {
                    value[start..value.len().min(start + MAX_SEGMENT_BYTES)].to_vec()
                }));
        }
        segments.sort_unstable();
        segments.dedup();
        let mut start_pairs = vec![false; if segments.is_empty() { 0 } else { 1 << 16 }];
        for segment in &segments {
            start_pairs[get_pair_index(segment[0], segment[1])] = true;
            start_pairs[get_pair_index(segment[0], b'\x1b')] = true;
        }
        Self { segments, start_pairs }
    }

    pub fn is_empty(&self) -> bool {
        self.segments.is_empty()
    }

    /// Returns the output that `chunk` completes. Overlapping matches become one mask.
    pub fn mask_chunk(&self, state: &mut StreamState, chunk: &[u8], is_last: bool) -> Vec<u8> {
        state.pending.extend_from_slice(chunk);
        let input = &state.pending;
        let mut output = Vec::with_capacity(input.len());
        let mut index = 0;
        let mut consumed = state.covered_length;
        while index < input.len() {
            if index + 1 == input.len()
                || self.start_pairs[get_pair_index(input[index], input[index + 1])]
            {
                let (length, needs_input) = self.match_prefix(&input[index..]);
                if needs_input && !is_last {
                    break;
                }
                if length > 0 {
                    if index >= consumed {
                        output.extend_from_slice(&input[consumed..index]);
                        output.extend_from_slice(MASK.as_bytes());
                        state.has_masked = true;
                    }
                    consumed = consumed.max(index + length);
                }
            }
            index += 1;
        }
        output.extend_from_slice(&input[consumed.min(index)..index]);
        state.covered_length = consumed.saturating_sub(index);
        state.pending.drain(..index);
        output
    }

    /// Returns the length of the longest match at the start of `input`, or 0, and whether more
    /// input could extend it. Color codes inside a value, as from `grep --color`, are skipped:
    /// renderers remove them, which would reassemble the value.
    fn match_prefix(&self, input: &[u8]) -> (usize, bool) {
        let mut candidates = self.segments.as_slice();
        let mut depth = 0;
        let mut length = 0;
        let mut is_in_escape = false;
        for (index, &byte) in input.iter().take(MAX_LOOKAHEAD_BYTES).enumerate() {
            if is_in_escape || (byte == b'\x1b' && depth > 0) {
                is_in_escape = !byte.is_ascii_alphabetic();
                continue;
            }
            candidates = &candidates[candidates.partition_point(|value| value[depth] < byte)..];
            candidates = &candidates[..candidates.partition_point(|value| value[depth] == byte)];
            depth += 1;
            if candidates.first().is_some_and(|value| value.len() == depth) {
                length = index + 1;
                candidates = &candidates[1..];
            }
            if candidates.is_empty() {
                return (length, false);
            }
        }
        (length, input.len() < MAX_LOOKAHEAD_BYTES)
    }
}

fn get_pair_index(first: u8, second: u8) -> usize {
    usize::from(u16::from_be_bytes([first, second]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mask_chunk_gives_same_output_for_every_chunk_size() {
        let long_value: String = (0..300).map(|number| format!("{number},")).collect();
        let values = ["abcdef", "abcdefgh", "efgh12", "pässwort", &long_value].map(str::to_owned);
        let matcher = Matcher::new(&values);
        for (input, expected) in [
            ("x abcdef y abcde", "x [masked] y abcde"),
            ("abcdefg abcdefgh12!", "[masked]g [masked]!"),
            ("aabcdefabcdef", "a[masked][masked]"),
            ("a\x1b[01;31m\x1b[Kbc\x1b[mdef pässwort", "[masked] [masked]"),
            (&format!("<{long_value}>"), "<[masked]>"),
        ] {
            for chunk_size in 1..=input.len().min(40) {
                let mut state = StreamState::default();
                let mut output = Vec::new();
                for chunk in input.as_bytes().chunks(chunk_size) {
                    output.extend(matcher.mask_chunk(&mut state, chunk, false));
                }
                output.extend(matcher.mask_chunk(&mut state, &[], true));
                assert_eq!(String::from_utf8(output).unwrap(), expected, "{chunk_size}");
            }
        }
    }

    #[test]
    fn mask_chunk_buffers_only_possible_prefix() {
        let matcher = Matcher::new(["abcdef"]);
        assert_eq!(matcher.mask_chunk(&mut StreamState::default(), b"... abc", false), b"... ");
    }
}
