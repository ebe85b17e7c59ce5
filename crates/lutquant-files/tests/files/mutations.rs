//! Damaged files open or are refused, and never panic.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::choices::Choices;
use crate::exercise::exercise;
use crate::fixtures::*;
use crate::fp4_makers::{Fp4, MAKERS};
use crate::{generated_gguf, generated_safetensors};

fn seeded() -> ProptestConfig {
    ProptestConfig { cases: 4000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

/// Numbers at which sizes and counts tend to go wrong.
fn edge_number() -> impl Strategy<Value = u64> {
    prop_oneof![0..70u64, (0..64u32, -1..=1i64).prop_map(|(power, step)| (1u64 << power).wrapping_add_signed(step))]
}

fn overwrites() -> impl Strategy<Value = Vec<(Index, Vec<u8>)>> {
    let bytes = prop_oneof![
        any::<u8>().prop_map(|byte| vec![byte]),
        (b'0'..=b'9').prop_map(|digit| vec![digit]),
        edge_number().prop_map(|number| number.to_le_bytes().to_vec()),
        Just(vec![0xFF; 8]),
    ];
    prop::collection::vec((any::<Index>(), bytes), 1..4)
}

fn overwritten(mut file: Vec<u8>, overwrites: Vec<(Index, Vec<u8>)>) -> Vec<u8> {
    for (position, bytes) in overwrites {
        let position = position.index(file.len());
        file[position..].iter_mut().zip(bytes).for_each(|(old, new)| *old = new);
    }
    file
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn damaged_gguf(overwrites in overwrites()) {
        exercise(&overwritten(small_gguf(), overwrites));
    }

    #[test]
    fn gguf_with_any_companions_and_block_sizes(choices in prop::collection::vec(any::<u8>(), 64)) {
        exercise(&generated_gguf::file(Choices(&choices)));
    }

    #[test]
    fn damaged_safetensors(maker in select(&MAKERS), overwrites in overwrites()) {
        exercise(&overwritten(Fp4::new(maker, [1, 2, 64], noise(1)).file(), overwrites));
    }

    #[test]
    fn fp4_parts_of_any_name_type_and_shape(choices in prop::collection::vec(any::<u8>(), 96)) {
        generated_safetensors::exercise_layouts(Choices(&choices));
    }
}
