//! Finds the first of several literals in one pass. Three probed bytes select the candidate offsets.

/// The probes lie within this many leading bytes of a literal.
const MAX_WINDOW_BYTES: usize = 16;

pub struct LiteralFinder {
    literals: Vec<String>,
    ignores_case: bool,
    probes: [Probe; 3],
}

/// A filter on the byte at `offset` of a match, as in the Teddy algorithm. Literal `i` has bit
/// `i % 8` in the entries of the nibbles that it can have there.
#[derive(Default)]
struct Probe {
    offset: usize,
    low_nibbles: [u8; 16],
    high_nibbles: [u8; 16],
}

impl Probe {
    fn new(offset: usize, literals: &[String], ignores_case: bool) -> Self {
        let mut probe = Self { offset, ..Self::default() };
        for (index, literal) in literals.iter().enumerate() {
            let mut accept_byte = |byte: u8| {
                probe.low_nibbles[usize::from(byte & 15)] |= 1 << (index % 8);
                probe.high_nibbles[usize::from(byte >> 4)] |= 1 << (index % 8);
            };
            match literal.as_bytes().get(offset) {
                Some(byte) if ignores_case => {
                    accept_byte(byte.to_ascii_lowercase());
                    accept_byte(byte.to_ascii_uppercase());
                }
                Some(byte) => accept_byte(*byte),
                None => (0..16).for_each(|nibble| accept_byte(nibble * 0x11)),
            }
        }
        probe
    }
}

impl LiteralFinder {
    /// `ignores_case` applies to ASCII letters only.
    pub fn new(literals: &[String], ignores_case: bool) -> Self {
        // A non-ASCII literal, such as a case variant of `s`, is selective even if it is short.
        let lengths = literals.iter().filter(|literal| literal.is_ascii()).map(String::len);
        let window = lengths.min().or(literals.first().map(String::len)).unwrap_or(1);
        let window = window.clamp(1, MAX_WINDOW_BYTES);
        let offsets = [0, window / 2, window - 1];
        let probes = offsets.map(|offset| Probe::new(offset, literals, ignores_case));
        Self { literals: literals.to_vec(), ignores_case, probes }
    }

    /// Returns the offset of the first match in `text`, and the lowest index of a literal there.
    pub fn find(&self, text: &[u8]) -> Option<(usize, usize)> {
        if let ([literal], false) = (&self.literals[..], self.ignores_case)
            && let [byte] = literal.as_bytes()
        {
            return memchr::memchr(*byte, text).map(|offset| (offset, 0));
        }
        let mut start = 0;
        while start < text.len() {
            let (skipped_bytes, mut candidates) = self.find_candidates(&text[start..]);
            start += skipped_bytes;
            while candidates != 0 {
                let offset = start + candidates.trailing_zeros() as usize;
                if let Some(index) = self.match_prefix(text.get(offset..)?) {
                    return Some((offset, index));
                }
                candidates &= candidates - 1;
            }
            start += u32::BITS as usize;
        }
        None
    }

    fn match_prefix(&self, text: &[u8]) -> Option<usize> {
        let is_equal =
            |(a, b): (&u8, &u8)| a == b || self.ignores_case && a.eq_ignore_ascii_case(b);
        self.literals.iter().position(|literal| {
            literal.len() <= text.len() && literal.as_bytes().iter().zip(text).all(is_equal)
        })
    }

    /// Returns the length of a prefix of `text` in which no match starts, and a bit for each of the
    /// next 32 offsets at which one may.
    #[cfg(target_feature = "simd128")]
    fn find_candidates(&self, text: &[u8]) -> (usize, u32) {
        use std::arch::wasm32::{u8x16_eq, u8x16_shr, u8x16_splat, u8x16_swizzle, v128_and};
        let offsets = self.probes.each_ref().map(|probe| probe.offset);
        if let ([literal], false) = (&self.literals[..], self.ignores_case)
            && !literal.is_empty()
        {
            let expected = offsets.map(|offset| u8x16_splat(literal.as_bytes()[offset]));
            return simd::scan(text, offsets, |index, bytes| u8x16_eq(bytes, expected[index]));
        }
        let low_tables = self.probes.each_ref().map(|probe| simd::load(&probe.low_nibbles));
        let high_tables = self.probes.each_ref().map(|probe| simd::load(&probe.high_nibbles));
        simd::scan(text, offsets, |index, bytes| {
            let low_bits = u8x16_swizzle(low_tables[index], v128_and(bytes, u8x16_splat(15)));
            v128_and(low_bits, u8x16_swizzle(high_tables[index], u8x16_shr(bytes, 4)))
        })
    }

    #[cfg(not(target_feature = "simd128"))]
    fn find_candidates(&self, text: &[u8]) -> (usize, u32) {
        let is_candidate = |start: usize| {
            let bits = self.probes.iter().filter_map(|probe| {
                let byte = usize::from(*text.get(start + probe.offset)?);
                Some(probe.low_nibbles[byte & 15] & probe.high_nibbles[byte >> 4])
            });
            bits.fold(u8::MAX, |all, bits| all & bits) != 0
        };
        ((0..text.len()).position(is_candidate).unwrap_or(text.len()), u32::MAX)
    }
}

#[cfg(target_feature = "simd128")]
mod simd {
    use std::arch::wasm32::{
        u8x16_bitmask, u8x16_ne, u8x16_splat, u64x2, v128, v128_and, v128_any_true, v128_or,
    };

    #[inline(always)]
    pub fn load(bytes: &[u8]) -> v128 {
        let words = bytes.as_chunks::<8>().0;
        u64x2(u64::from_le_bytes(words[0]), u64::from_le_bytes(words[1]))
    }

    /// An offset is a candidate if `apply_probe` gives it a common bit for all three probes.
    #[inline(always)]
    pub fn scan(
        text: &[u8],
        offsets: [usize; 3],
        apply_probe: impl Fn(usize, v128) -> v128,
    ) -> (usize, u32) {
        let [first, second, third] =
            offsets.map(|offset| text.get(offset..).unwrap_or_default().as_chunks::<32>().0);
        for (index, ((first, second), third)) in first.iter().zip(second).zip(third).enumerate() {
            let probe_half = |start: usize| {
                let bits = apply_probe(0, load(&first[start..]));
                let bits = v128_and(bits, apply_probe(1, load(&second[start..])));
                v128_and(bits, apply_probe(2, load(&third[start..])))
            };
            let (low, high) = (probe_half(0), probe_half(16));
            if v128_any_true(v128_or(low, high)) {
                let to_mask = |bits| u32::from(u8x16_bitmask(u8x16_ne(bits, u8x16_splat(0))));
                return (index * 32, to_mask(low) | to_mask(high) << 16);
            }
        }
        (third.len() * 32, u32::MAX)
    }
}
