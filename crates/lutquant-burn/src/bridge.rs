use burn::backend::Wgpu;
use burn::backend::wgpu::CubeBackend;
use burn::tensor::wgpu::WgpuSetup;
use burn::tensor::{DType, Device, Int, Tensor};
use lutquant::{AsMatrix, Capabilities, Context, FloatType, Weights};

use crate::error::{Error, Result};
use crate::launch::Memory;

/// lutquant on the GPU of one burn device. Layers share their pipelines through it. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Bridge {
    device: Device,
    gpu: Context,
}

impl Bridge {
    /// `setup` is the one behind `device`: what `Device::wgpu_options().init_with_setup()` returns with it, or what you
    /// passed to `setup`.
    pub async fn new(device: &Device, setup: &WgpuSetup) -> Result<Self> {
        let gpu = Context::new(&setup.device, &setup.queue, Capabilities::of(&setup.instance, &setup.adapter));
        let bridge = Self { device: device.clone(), gpu };
        bridge.ensure_holds(device)?;
        bridge.ensure_same_gpu().await?;
        Ok(bridge)
    }

    /// For the self-test, the tuner and stored profiles. Use them before making layers.
    pub fn context(&self) -> &Context {
        &self.gpu
    }

    pub(crate) fn device(&self) -> &Device {
        &self.device
    }

    pub(crate) async fn upload(&self, weights: &impl AsMatrix) -> Result<Weights> {
        let matrix = weights.as_matrix()?;
        match matrix.descriptor().shape() {
            [_, _] => Ok(self.gpu.upload(&matrix).await?),
            shape => Err(Error::NotAMatrix { shape: shape.into() }),
        }
    }

    /// `dtype`, or else the device's default, as burn and as lutquant name it.
    pub(crate) fn float_type(&self, dtype: Option<DType>) -> Result<(DType, FloatType)> {
        match dtype.unwrap_or(self.device.settings().float_dtype.into()) {
            DType::F32 => Ok((DType::F32, FloatType::F32)),
            DType::F16 if self.device.supports_dtype(DType::F16) => Ok((DType::F16, FloatType::F16)),
            dtype => Err(Error::UnsupportedType { dtype }),
        }
    }

    pub(crate) fn ensure_holds(&self, device: &Device) -> Result<()> {
        if device.is_autodiff() {
            return Err(wrong_device("it records gradients, and quantized layers have none"));
        } else if *device != self.device {
            return Err(wrong_device(format!("the input is on {device:?}, and the layer on {:?}", self.device)));
        }
        Ok(())
    }

    /// A burn device does not tell which wgpu device it has, but only that one can read its tensors.
    async fn ensure_same_gpu(&self) -> Result<()> {
        let probe = Tensor::<1, Int>::zeros([1], (&self.device, DType::I32));
        let probe = probe.try_into_primitive::<Wgpu>().map_err(|_| wrong_device("it is not a wgpu device"))?;
        let memory = Memory::of(&probe.client.clone().resolve_tensor_int::<CubeBackend>(probe));
        let memory = memory.map_err(|_| wrong_device("it is not a wgpu device"))?;
        match self.gpu.read::<i32>(memory.slice()).await {
            Err(lutquant::Error::Device { .. }) => Err(wrong_device("the setup is that of another")),
            other => Ok(other.map(drop)?),
        }
    }
}

pub(crate) fn wrong_device(reason: impl Into<String>) -> Error {
    Error::WrongDevice { reason: reason.into() }
}
