// An H100 lowers its clock while a model loads, which would make the next prompt several times as slow.

const SPIN = `
  @group(0) @binding(0) var<storage, read_write> result: u32;

  @compute @workgroup_size(256)
  fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var hash = id.x;
    for (var round = 0u; round < 8192u; round++) {
      hash = (hash ^ (hash >> 15u)) * 0x2C1B3C6Du + round;
    }
    if hash == 0u {
      result = id.x;
    }
  }`;

export async function keepGpuBusy(milliseconds) {
  const device = await (await navigator.gpu.requestAdapter({ powerPreference: "high-performance" })).requestDevice();
  const module = device.createShaderModule({ code: SPIN });
  const pipeline = await device.createComputePipelineAsync({ layout: "auto", compute: { module } });
  const resource = { buffer: device.createBuffer({ size: 4, usage: GPUBufferUsage.STORAGE }) };
  const bindings = device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries: [{ binding: 0, resource }] });
  const end = performance.now() + milliseconds;
  while (performance.now() < end) {
    const encoder = device.createCommandEncoder();
    const pass = encoder.beginComputePass();
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, bindings);
    pass.dispatchWorkgroups(20000);
    pass.end();
    device.queue.submit([encoder.finish()]);
    await device.queue.onSubmittedWorkDone();
  }
  device.destroy();
}
