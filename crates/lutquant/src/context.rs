use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use crate::call::Workspace;
use crate::device::{DeviceTraits, Loss, Pipelines, SubgroupOrder, join_in_slices, lock};
use crate::error::Result;
use crate::tune::Choices;
use crate::{Capabilities, Error, Format};

/// lutquant's state on one device: its pipelines, lookup tables and scratch memory.
///
/// It is cheap to clone, and natively it is `Send + Sync`, as is everything made from it. It never changes the
/// device's error handlers, and only uploads, joins and the calls that return host data submit to the queue. The
/// first upload also runs a small check of the device's subgroups. If an op on subgroups is prepared before any
/// upload, its `prepare` submits that check.
///
/// Natively it compiles, repacks and polls the device on threads of its own, which start and end with it. So wgpu may
/// run the app's own callbacks, such as that of `map_async`, on one of them.
#[derive(Clone)]
pub struct Context(pub(crate) Arc<State>);

pub(crate) struct State {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub loss: Loss,
    #[cfg(not(target_family = "wasm"))]
    pub background: crate::device::Background,
    pub pipelines: Pipelines,
    pub workspace: Workspace,
    pub tables: Mutex<HashMap<Format, wgpu::Buffer>>,
    pub choices: Mutex<Choices>,
    pub subgroup_order: SubgroupOrder,
    pub listed_traits: DeviceTraits,
    /// The self-test may take features away.
    pub traits: Mutex<DeviceTraits>,
}

impl Context {
    /// A context on the caller's device. [`device_descriptor`](crate::device_descriptor) says what is worth requesting.
    pub fn new(device: &wgpu::Device, queue: &wgpu::Queue, capabilities: Capabilities) -> Self {
        let listed_traits = DeviceTraits::of(device, capabilities);
        let context = Self(Arc::new(State {
            device: device.clone(),
            queue: queue.clone(),
            loss: Loss::watch(device),
            #[cfg(not(target_family = "wasm"))]
            background: crate::device::Background::start(device),
            pipelines: Pipelines::default(),
            workspace: Workspace::default(),
            tables: Mutex::default(),
            choices: Mutex::default(),
            subgroup_order: SubgroupOrder::default(),
            listed_traits,
            traits: Mutex::new(listed_traits.usable_on(device.adapter_info().backend)),
        }));
        // The check of subgroups reads its result back, in an app that may read nothing else.
        if context.traits().subgroups {
            context.prepare_to_download();
        }
        context
    }

    /// The device that the context works on.
    pub fn device(&self) -> &wgpu::Device {
        &self.0.device
    }

    /// The device's queue.
    pub fn queue(&self) -> &wgpu::Queue {
        &self.0.queue
    }

    /// The size of the scratch memory that all ops share. It grows, when an op is prepared, to what the largest op's
    /// activations need, and its slots' results if it sums them.
    pub fn workspace_bytes(&self) -> u64 {
        self.0.workspace.bytes()
    }

    /// How many pipelines the context has built for ops. Those with the same format, row length and kernel share one.
    pub fn pipeline_count(&self) -> usize {
        self.0.pipelines.count()
    }

    /// The size of the square cooperative matrices, of f16 with f32 sums, that kernels on this device may use, for an
    /// app's own shaders. There is none on Metal, or once the self-test has found them wrong.
    pub fn cooperative_matrix_size(&self) -> Option<u32> {
        self.traits().mma_dim
    }

    pub(crate) fn traits(&self) -> DeviceTraits {
        *lock(&self.0.traits)
    }

    pub(crate) fn ensure_owns(&self, what: &'static str, owner: &Self) -> Result<()> {
        if Arc::ptr_eq(&self.0, &owner.0) { Ok(()) } else { Err(Error::WrongContext { what }) }
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Context").field("traits", &self.traits()).finish_non_exhaustive()
    }
}

/// Awaits many `prepare` calls together, so that their pipelines compile in parallel. Any other way of joining the
/// futures does as well, but this one keeps each `poll` short however many they are. It takes uploads too.
pub async fn prepare_all<Op>(ops: impl IntoIterator<Item = impl Future<Output = Result<Op>>>) -> Result<Vec<Op>> {
    join_in_slices(ops).await.into_iter().collect()
}
