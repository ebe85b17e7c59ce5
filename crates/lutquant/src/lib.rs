//! Lookup-table quantized LLM weights on any wgpu device.
