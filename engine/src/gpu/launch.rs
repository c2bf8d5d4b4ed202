//! Keeps shards on the device, and has one launch take a round of many.

use std::sync::{Arc, Mutex, PoisonError};

use adsl_core::kernel::Unsupported;
use adsl_core::train::{DeviceProgram, DeviceRound, ShardRound};
use adsl_planner::error::{Error, Result};
use adsl_planner::planning::PlannedFit;
use cudarc::driver::{CudaSlice, DevicePtr, DriverError, LaunchConfig, PinnedHostSlice, PushKernelArg};

use super::driver::{Gpu, Kernel};

/// The addresses of a block's words, its message and its scratch.
type Task = [u64; 3];

/// A fit's kernel.
pub(crate) struct GpuProgram {
    gpu: Arc<Gpu>,
    program: DeviceProgram,
    kernel: Kernel,
    /// Of earlier launches, as locking pages takes longer than a round.
    idle: Mutex<Vec<Buffers>>,
}

/// A shard's round, which stays on the device from one epoch to the next.
pub(crate) struct GpuRound {
    pub round: DeviceRound,
    words: CudaSlice<u32>,
}

/// Both begin with the messages and then the tasks. On the device, the scratch follows.
struct Buffers {
    host: PinnedHostSlice<u8>,
    device: CudaSlice<u8>,
}

/// Some rounds that run side by side, each in a block of threads.
pub(crate) struct Launch<'a> {
    program: &'a GpuProgram,
    rounds: Vec<&'a GpuRound>,
    buffers: Buffers,
}

impl GpuProgram {
    pub fn compile(gpu: &Arc<Gpu>, fit: &PlannedFit) -> Result<Self> {
        let program = DeviceProgram::new(&fit.objective, &fit.plan).map_err(refusal)?;
        Ok(Self { gpu: gpu.clone(), kernel: gpu.compile(&program.source)?, program, idle: Mutex::default() })
    }

    pub fn upload(&self, shard: &ShardRound, fit: &PlannedFit) -> Result<GpuRound> {
        let (round, words) = DeviceRound::new(&self.program, shard, &fit.objective, &fit.plan).map_err(refusal)?;
        let stream = self.gpu.context.per_thread_stream();
        let words = stream.clone_htod(&words).and_then(|words| stream.synchronize().map(|()| words));
        Ok(GpuRound { round, words: words.map_err(|cause| self.gpu.failure(cause))? })
    }

    /// There must be a round.
    pub fn prepare<'a>(&'a self, rounds: Vec<&'a GpuRound>) -> Result<Launch<'a>> {
        let host_bytes = sent_bytes(&rounds);
        let device_bytes = host_bytes + rounds.iter().map(|it| it.round.scratch_bytes()).sum::<usize>();
        let idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let buffers = match idle.filter(|it| it.host.len() >= host_bytes && it.device.len() >= device_bytes) {
            Some(buffers) => buffers,
            None => self.allocate(host_bytes, device_bytes).map_err(|cause| self.gpu.failure(cause))?,
        };
        Ok(Launch { program: self, rounds, buffers })
    }

    /// With some room, as other rounds are a little larger.
    fn allocate(&self, host_bytes: usize, device_bytes: usize) -> Result<Buffers, DriverError> {
        let (context, [host_bytes, device_bytes]) =
            (&self.gpu.context, [host_bytes, device_bytes].map(|it| it + it / 8));
        let stream = context.per_thread_stream();
        // SAFETY: the host's bytes are set at once. The kernel writes each place of its scratch before it reads it.
        unsafe {
            let mut host = context.alloc_pinned_with_flags::<u8>(host_bytes, 0)?;
            host.as_mut_ptr()?.write_bytes(0, host_bytes);
            let device = stream.alloc(device_bytes)?;
            stream.synchronize().map(|()| Buffers { host, device })
        }
    }

    /// For a round in which the CPU finds no fault, though the device could not take it.
    pub fn refusal() -> Error {
        let what = "a power or an `lgamma` of a number that is not positive, an angle beyond a million, or an infinite \
                    number in a matrix product";
        refusal(Unsupported(what.to_owned()))
    }
}

impl<'a> Launch<'a> {
    /// Each round with its message, which has its task before the launch runs, and its result after.
    pub fn messages(&mut self) -> Result<Vec<(&'a DeviceRound, &mut [u8])>> {
        let mut all = self.buffers.host.as_mut_slice().map_err(|cause| self.program.gpu.failure(cause))?;
        let rounds = self.rounds.iter().map(|it| &it.round);
        Ok(rounds.map(|round| (round, all.split_off_mut(..round.message_bytes()).unwrap_or_default())).collect())
    }

    pub fn run(&mut self) -> Result<()> {
        self.try_run().map_err(|cause| self.program.gpu.failure(cause))
    }

    fn try_run(&mut self) -> Result<(), DriverError> {
        let (GpuProgram { gpu, kernel, .. }, Buffers { host, device }) = (self.program, &mut self.buffers);
        let (stream, sent) = (gpu.context.per_thread_stream(), &mut host.as_mut_slice()?[..sent_bytes(&self.rounds)]);
        let first = device.device_ptr(&stream).0;
        let (mut message, mut scratch, mut tasks) = (0, sent.len(), Vec::<Task>::new());
        for GpuRound { round, words } in &self.rounds {
            tasks.push([words.device_ptr(&stream).0, first + message as u64, first + scratch as u64]);
            (message, scratch) = (message + round.message_bytes(), scratch + round.scratch_bytes());
        }
        sent[message..][..size_of_val(&tasks[..])].copy_from_slice(bytemuck::cast_slice(&tasks));
        let chip_bytes = self.rounds.iter().map(|it| it.round.chip_bytes(kernel.chip_bytes)).max().unwrap_or(0) as u32;
        let config = LaunchConfig {
            grid_dim: (tasks.len() as u32, 1, 1),
            block_dim: (kernel.threads, 1, 1),
            shared_mem_bytes: chip_bytes,
        };

        stream.memcpy_htod(sent, device)?;
        // SAFETY: these are the arguments of `take_round`, and each task's memory has the size that its round asks for.
        unsafe {
            stream.launch_builder(&kernel.function).arg(&(first + message as u64)).arg(&chip_bytes).launch(config)
        }?;
        stream.memcpy_dtoh(&device.slice(..message), &mut sent[..message])?;
        stream.synchronize()
    }

    /// Leaves its memory to a later one.
    pub fn end(self) {
        self.program.idle.lock().unwrap_or_else(PoisonError::into_inner).push(self.buffers);
    }
}

fn sent_bytes(rounds: &[&GpuRound]) -> usize {
    let bytes = rounds.iter().map(|it| it.round.message_bytes() + size_of::<Task>()).sum::<usize>();
    bytes.next_multiple_of(DeviceRound::ALIGNMENT)
}

fn refusal(Unsupported(what): Unsupported) -> Error {
    Error::Invalid(format!("--device cuda cannot train this model, as it has {what}; train it on the CPU"))
}
