"""Writes the GGUF file beside this script with ggml's own writer. Needs `pip install gguf==0.19.*`."""

from pathlib import Path

import gguf
import numpy as np

writer = gguf.GGUFWriter(Path(__file__).with_suffix(".gguf"), "test")
writer.add_uint8("u8", 200)
writer.add_int8("i8", -100)
writer.add_uint16("u16", 60_000)
writer.add_int16("i16", -30_000)
writer.add_uint32("u32", 4_000_000_000)
writer.add_int32("i32", -2_000_000_000)
writer.add_uint64("u64", 1 << 63)
writer.add_int64("i64", -1 << 62)
writer.add_float32("f32", 0.25)
writer.add_float64("f64", 0.1)
writer.add_bool("bool", True)
writer.add_array("strings", ["a", "Ġb"])
writer.add_array("numbers", [1, -2])
writer.add_array("nested", [[0.5], [True, False]])

for kind, (_, block_bytes) in gguf.GGML_QUANT_SIZES.items():
    # The package gives Q8_1 40 bytes a block, where ggml has 36.
    if kind.name != "Q8_1":
        writer.add_uint32(f"size.{kind.name}", 2 * block_bytes)
        writer.add_tensor(kind.name, np.full((2, block_bytes), kind.value, np.uint8), raw_dtype=kind)

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
