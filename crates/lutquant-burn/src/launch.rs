//! Puts a lutquant call into burn's queue of operations, and runs it on burn's buffers when its turn comes.

use std::fmt;

use burn::backend::Wgpu;
use burn::backend::fusion::custom::{CustomOpIr, HandleContainer, Operation, OperationIr, StreamId, TensorIr};
use burn::backend::fusion::{ExecutionError, FusionRuntime, FusionTensor};
use burn::backend::wgpu::{AutoCompiler, CubeBackend, CubeTensor, WgpuResource};
use burn::tensor::{DType, Shape, Tensor};
use burn_cubecl::cubecl::wgpu::WgpuServer;
use burn_cubecl::fusion::FusionCubeRuntime;
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::ops::numeric::empty_device_contiguous_dtype;
use lutquant::{Call, Context, View, wgpu};

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// The op that makes one row of output from each row of input, or from each id.
pub(crate) trait Rowwise: Clone + fmt::Debug + Send + Sync + 'static {
    fn bind_rows(&self, input: View<'_>, output: View<'_>, rows: usize) -> Result<Call, lutquant::Error>;
}

#[derive(Debug)]
struct Launch<Op> {
    gpu: Context,
    op: Op,
    tensors: CustomOpIr,
}

/// Queues `op` on `input`, and returns its result of `shape`, which is not empty.
pub(crate) fn enqueue<const D: usize>(
    gpu: &Context,
    op: &impl Rowwise,
    input: FusionTensor<FusionCubeRuntime>,
    shape: [usize; D],
    dtype: DType,
) -> Tensor<D> {
    // Kernels write whole words, so rows of f16 start an even number apart.
    let (length, mut padded) = (shape[D - 1], shape);
    padded[D - 1] = length.next_multiple_of(4 / dtype.size());
    let client = input.client.clone();
    let output = TensorIr::uninit(client.create_empty_handle(), Shape::from(padded), dtype);
    let tensors = CustomOpIr::new("lutquant", &[input.into_ir()], &[output]);
    let launch = Launch { gpu: gpu.clone(), op: op.clone(), tensors: tensors.clone() };
    let output = client.register(StreamId::current(), OperationIr::Custom(tensors), launch).remove(0);
    let output = Tensor::from_primitive::<Wgpu>(output);
    if padded == shape { output } else { output.narrow(D - 1, 0, length) }
}

impl<Op: Rowwise> Operation<FusionCubeRuntime> for Launch<Op> {
    fn execute(
        &self,
        handles: &mut HandleContainer<<FusionCubeRuntime as FusionRuntime>::FusionHandle>,
    ) -> Result<(), ExecutionError> {
        let ([input], [output]) = self.tensors.as_fixed();
        let input = into_contiguous(match input.dtype.is_float() {
            true => handles.get_float_tensor::<CubeBackend>(input),
            false => handles.get_int_tensor::<CubeBackend>(input),
        });
        let (client, device) = (input.client.clone(), input.device.clone());
        let result = empty_device_contiguous_dtype(client, device, output.shape.clone(), output.dtype);
        // One visit to burn's device thread, where each request to its client would otherwise be one.
        let ran = input.client.exclusive(|| self.run(&input, &result)).unwrap_or_else(|cause| Err(cause.into()));
        ran.map_err(|cause| ExecutionError::generic(format!("lutquant: {cause}")))?;
        handles.register_float_tensor::<CubeBackend>(&output.id, result);
        Ok(())
    }
}

impl<Op: Rowwise> Launch<Op> {
    fn run(&self, input: &CubeTensor, output: &CubeTensor) -> Result<(), Failure> {
        let (x, y, shape) = (Memory::of(input)?, Memory::of(output)?, output.meta.shape());
        let stride = shape[shape.num_dims() - 1];
        let call =
            self.op.bind_rows(x.slice().into(), View::strided(y.slice(), stride), shape.num_elements() / stride)?;
        // burn submits in batches. Those that write the input, or last used the output's memory, must come first.
        input.client.flush()?;
        for part in call.parts() {
            let mut encoder = self.gpu.device().create_command_encoder(&Default::default());
            part.record(&mut encoder.begin_compute_pass(&Default::default()));
            self.gpu.queue().submit([encoder.finish()]);
        }
        Ok(())
    }
}

/// Where a tensor lies. burn neither moves nor reuses that memory while this is held.
pub(crate) struct Memory {
    resource: WgpuResource,
    _binding: Box<dyn Send>,
}

impl Memory {
    pub fn of(tensor: &CubeTensor) -> Result<Self, Failure> {
        let binding = tensor.client.get_resource::<WgpuServer<AutoCompiler>>(tensor.handle.clone())?;
        Ok(Self { resource: binding.resource().clone(), _binding: Box::new(binding) })
    }

    pub fn slice(&self) -> wgpu::BufferSlice<'_> {
        let WgpuResource { buffer, offset, size, .. } = &self.resource;
        buffer.slice(*offset..offset + size.next_multiple_of(4))
    }
}
