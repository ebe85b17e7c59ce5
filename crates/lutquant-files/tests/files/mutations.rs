//! Damaged files open or are refused, and never panic.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::choices::Choices;
use crate::exercise::exercise;
use crate::fixtures::*;
use crate::generated_gguf;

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
    fn damaged_safetensors(overwrites in overwrites()) {
        exercise(&overwritten(safetensors(&every_fp4_layout()), overwrites));
    }

    /// The container stays valid, so that these reach the recognition of layouts.
    #[test]
    fn fp4_parts_of_any_name_type_and_shape(
        changes in prop::collection::vec(
            (
                any::<Index>(),
                prop::option::of(select(vec!["a", "a.blocks", "c.weight", "e.weight_packed", "e.pre_quant_scale"])),
                select(vec!["U8", "F8_E4M3", "F8_E8M0", "I8", "NEW"]),
                prop::collection::vec(prop_oneof![3 => select(vec![0, 1, 2, 4, 16, 32]), 1 => edge_number()], 0..5),
                any::<u8>(),
            ),
            1..4,
        ),
    ) {
        let mut tensors = every_fp4_layout();
        for (which, name, dtype, mut shape, byte) in changes {
            let tensor = which.get_mut(&mut tensors);
            if shape.iter().fold(1u64, |product, &axis| product.saturating_mul(axis)) > 4096 {
                shape.insert(0, 0);
            }
            let size = shape.iter().fold(1u64, |product, &axis| product.saturating_mul(axis));
            *tensor = (name.unwrap_or(tensor.0), dtype, shape, vec![byte; size as usize]);
        }
        exercise(&safetensors(&tensors));
    }
}
