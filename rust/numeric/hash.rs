//! The hash that defines the random orders and samples. Seeds depend on it, so it never changes.

use crate::runtime::{Context, Result};

/// Folds one more value into a hash: SplitMix64's output function of `state + (value + 1)·γ`.
/// For a given state no two values collide.
#[inline(always)]
pub fn extend(state: u64, value: u64) -> u64 {
    let mut x = state.wrapping_add(value.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

pub fn hash(values: &[u64]) -> u64 {
    values.iter().fold(0, |state, &value| extend(state, value))
}

/// Maps a hash to `0..count` by multiply-shift.
#[inline(always)]
pub fn below(hash: u64, count: usize) -> usize {
    ((u128::from(hash) * count as u128) >> 64) as usize
}

/// A radix sort of indices by their hashes, in linear time because hashes are uniform.
#[derive(Default)]
pub struct HashSort {
    pub sorted: Vec<u32>,
    /// The high 32 bits of a hash, followed by its index.
    keys: Vec<u64>,
    scratch: Vec<u64>,
    counts: Vec<u32>,
}

impl HashSort {
    /// Sorts the indices in `0..count` whose hash exceeds `floor`.
    pub fn sort(
        &mut self,
        count: usize,
        floor: Option<u64>,
        hash: impl Fn(usize) -> u64,
        context: &Context,
    ) -> Result<()> {
        const CACHED: usize = 1 << 14;
        let (keys, scratch, counts) = (&mut self.keys, &mut self.scratch, &mut self.counts);
        let key = |index| hash(index) >> 32 << 32 | index as u64;
        keys.clear();
        keys.reserve(count);
        context.for_each_chunk(count, |indices| match floor {
            None => keys.extend(indices.map(key)),
            Some(floor) => keys.extend(indices.filter(|&index| hash(index) > floor).map(key)),
        })?;
        // `vec!` zeroes pages lazily, while `resize` would write them with no cancellation check.
        if scratch.capacity() < keys.len() {
            *scratch = vec![0; keys.len()];
        }
        scratch.resize(keys.len(), 0);
        if count <= CACHED {
            sort_by_high_bits(keys, scratch, 0, counts, context)?;
        } else {
            let (coarse, mut ends, mut start) = ((count / CACHED).ilog2() + 3, Vec::new(), 0);
            counting_sort(keys, scratch, 0, coarse, &mut ends, context)?;
            std::mem::swap(keys, scratch);
            for end in ends.into_iter().map(|end| end as usize) {
                context.check_cancelled()?;
                let (keys, scratch) = (&mut keys[start..end], &mut scratch[..end - start]);
                sort_by_high_bits(keys, scratch, coarse, counts, context)?;
                start = end;
            }
        }
        let precedes = |a: u64, b: u64| match (a ^ b) >> 32 {
            0 => hash(a as u32 as usize) < hash(b as u32 as usize),
            _ => a < b,
        };
        let keys = &mut keys[..];
        context.for_each_chunk(keys.len(), |chunk| {
            for next in chunk {
                let (key, mut position) = (keys[next], next);
                while position > 0 && precedes(key, keys[position - 1]) {
                    keys[position] = keys[position - 1];
                    position -= 1;
                }
                keys[position] = key;
            }
        })?;
        self.sorted.clear();
        self.sorted.extend(self.keys.iter().map(|&key| key as u32));
        Ok(())
    }
}

/// Sorts on the bits after the first `skip`, using enough of them to leave few inversions.
fn sort_by_high_bits(
    keys: &mut [u64],
    scratch: &mut [u64],
    skip: u32,
    counts: &mut Vec<u32>,
    context: &Context,
) -> Result<()> {
    let bits = ((keys.len().max(1).ilog2() + 6) / 2).min((32 - skip) / 2);
    counting_sort(keys, scratch, skip + bits, bits, counts, context)?;
    counting_sort(scratch, keys, skip, bits, counts, context)
}

/// A stable counting sort on the `bits` bits after the first `skip`. `counts` gets the bucket ends.
fn counting_sort(
    from: &[u64],
    to: &mut [u64],
    skip: u32,
    bits: u32,
    ends: &mut Vec<u32>,
    context: &Context,
) -> Result<()> {
    let bucket = |key: u64| (key << skip >> (64 - bits)) as usize;
    ends.clear();
    ends.resize(1 << bits, 0);
    from.iter().for_each(|&key| ends[bucket(key)] += 1);
    let mut start = 0;
    for end in ends.iter_mut() {
        start += std::mem::replace(end, start);
    }
    context.for_each_chunk(from.len(), |chunk| {
        for &key in &from[chunk] {
            let end = &mut ends[bucket(key)];
            to[*end as usize] = key;
            *end += 1;
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::CallState;

    #[test]
    fn hash_matches_splitmix64() {
        assert_eq!(extend(0, 0), 0xe220_a839_7b1d_cdaf);
        assert_eq!(extend(0, 1), 0x6e78_9e6a_a1b9_65f4);
    }

    #[test]
    fn sort_matches_comparison_sort_when_high_bits_tie() {
        let call_state = CallState::uninterruptible(1);
        for (count, floor) in [(0, None), (1, None), (900, Some(1 << 63)), (300_000, None)] {
            let hash = |index: usize| extend(7, index as u64);
            let mut sort = HashSort::default();
            sort.sort(count, floor, hash, &call_state.context())
                .unwrap();
            let kept = (0..count as u32).filter(|&index| Some(hash(index as usize)) > floor);
            let mut expected: Vec<u32> = kept.collect();
            expected.sort_by_key(|&index| hash(index as usize));
            assert!(sort.sorted == expected);
        }
    }
}
