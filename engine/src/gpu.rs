//! Runs rounds on a CUDA device. Its driver and its compiler are loaded at run time, so one binary serves all machines.

#![allow(unsafe_code)]

use std::sync::{Arc, Mutex, PoisonError};

use adsl_core::kernel::{Real, Unsupported};
use adsl_core::train::{Delta, DeviceProgram, DeviceRound, Row, ShardRound, ShardTask};
use adsl_planner::error::{Error, Result};
use adsl_planner::planning::PlannedFit;
use cudarc::driver::sys::CUresult;
use cudarc::driver::{CudaContext, CudaFunction, CudaSlice, DriverError, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::{CompileError, CompileOptions, compile_ptx_with_opts};

/// Each takes one observation of a batch at a time.
const THREADS: u32 = 256;

/// What trains.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// This machine's cores.
    #[default]
    Cpu,
    /// The first NVIDIA GPU that `CUDA_VISIBLE_DEVICES` leaves, for the epochs.
    Cuda,
}

impl std::str::FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "cpu" => Ok(Self::Cpu),
            "cuda" => Ok(Self::Cuda),
            _ => Err(Error::Invalid(format!("a device is `cpu` or `cuda`, and not `{name}`"))),
        }
    }
}

pub(crate) struct Gpu {
    context: Arc<CudaContext>,
    pub name: String,
    /// The last source and its kernel, as a job's fits have one.
    compiled: Mutex<Option<(String, CudaFunction)>>,
}

/// A fit's kernel.
pub(crate) struct GpuProgram {
    gpu: Arc<Gpu>,
    program: DeviceProgram,
    function: CudaFunction,
}

/// A shard's round, which stays on the device from one epoch to the next.
pub(crate) struct GpuRound {
    program: Arc<GpuProgram>,
    round: DeviceRound,
    words: CudaSlice<u32>,
    columns: CudaSlice<u64>,
}

impl Gpu {
    pub fn open() -> Result<Self> {
        let lacks = |what: &str| Error::Invalid(format!("--device cuda needs {what}"));
        // SAFETY: these load NVIDIA's own libraries by name. Any other call would panic if they were not there.
        let [has_driver, has_compiler] =
            unsafe { [cudarc::driver::sys::is_culib_present(), cudarc::nvrtc::sys::is_culib_present()] };
        if !has_driver {
            return Err(lacks(
                "NVIDIA's driver, and libcuda is not on this machine; install it, or leave the flag out",
            ));
        }
        if !has_compiler {
            return Err(lacks(
                "NVIDIA's compiler, and libnvrtc is not found; install it, or add its folder to LD_LIBRARY_PATH",
            ));
        }
        let open = || CudaContext::new(0).and_then(|context| Ok((context.name()?, context)));
        let (name, context) = open().map_err(|cause| lacks(&format!("a GPU, and the driver answers {:?}", cause.0)))?;
        // SAFETY: each call below waits for its stream before it returns, and only what is never written again is shared.
        unsafe { context.disable_event_tracking() };
        Ok(Self { context, name, compiled: Mutex::default() })
    }

    pub fn compile(self: &Arc<Self>, fit: &PlannedFit) -> Result<GpuProgram> {
        let program = DeviceProgram::new(&fit.objective, &fit.plan).map_err(refusal)?;
        let mut compiled = self.compiled.lock().unwrap_or_else(PoisonError::into_inner);
        let function = match compiled.take().filter(|(source, _)| *source == program.source) {
            Some((_, function)) => function,
            None => self.load(&program.source)?,
        };
        *compiled = Some((program.source.clone(), function.clone()));
        Ok(GpuProgram { gpu: self.clone(), program, function })
    }

    fn load(&self, source: &str) -> Result<CudaFunction> {
        let (major, minor) = self.context.compute_capability().map_err(|cause| self.failure(cause))?;
        // Without these, the bits would not be the CPU's.
        let exact = ["--fmad=false", "--prec-div=true", "--prec-sqrt=true", "--ftz=false"].map(str::to_owned);
        let options =
            [&exact[..], &["--std=c++17".to_owned(), format!("--gpu-architecture=compute_{major}{minor}")]].concat();
        let ptx = compile_ptx_with_opts(source, CompileOptions { options, ..CompileOptions::default() }).map_err(
            |cause| {
                let cause = match cause {
                    CompileError::CompileError { log, .. } => log.to_string_lossy().into_owned(),
                    other => other.to_string(),
                };
                Error::Invalid(format!("--device cuda: libnvrtc cannot compile the model for {}: {cause}", self.name))
            },
        )?;
        let module = self.context.load_module(ptx).map_err(|cause| self.failure(cause))?;
        module.load_function(DeviceProgram::ENTRY).map_err(|cause| self.failure(cause))
    }

    fn failure(&self, DriverError(cause): DriverError) -> Error {
        let name = &self.name;
        match cause {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Error::Invalid(format!(
                "--device cuda: {name} has too little memory for this process's shards; divide the job among more workers, or train on the CPU"
            )),
            CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION => Error::Invalid(
                "--device cuda: libnvrtc is newer than the driver; install one of the driver's CUDA version".to_owned(),
            ),
            _ => Error::Fault(format!("--device cuda: {name} failed with {cause:?}")),
        }
    }
}

fn refusal(Unsupported(what): Unsupported) -> Error {
    Error::Invalid(format!("--device cuda cannot train this model, as it has {what}; train it on the CPU"))
}

impl GpuProgram {
    pub fn upload(self: &Arc<Self>, shard: &ShardRound, fit: &PlannedFit) -> Result<GpuRound> {
        let (round, words, columns) =
            DeviceRound::new(&self.program, shard, &fit.objective, &fit.plan).map_err(refusal)?;
        let stream = self.gpu.context.per_thread_stream();
        let upload = || {
            let (words, columns) = (stream.clone_htod(&words)?, stream.clone_htod(&columns)?);
            stream.synchronize().map(|()| GpuRound { program: self.clone(), round, words, columns })
        };
        upload().map_err(|cause| self.gpu.failure(cause))
    }
}

impl GpuRound {
    /// `None` if it met a number that is not finite, or that only the CPU can take.
    pub fn step<T: Real>(&self, task: &ShardTask, start: &[Vec<Row<T>>]) -> Result<Option<Delta<Row<T>>>> {
        let (GpuProgram { gpu, function, .. }, (order, schedule)) = (&*self.program, task.schedule());
        let (mut state, mut report) = (self.round.state(start), vec![0.0_f64; self.round.report_len()]);
        let stream = gpu.context.per_thread_stream();
        let mut run = || {
            let state = bytemuck::cast_slice_mut::<_, u8>(&mut state);
            let (batches, order) = (order.len() as u32, stream.clone_htod(&order)?);
            let (mut own_state, mut own_report) = (stream.clone_htod(state)?, stream.clone_htod(&report)?);
            // SAFETY: the kernel writes each place of its work space before it reads it.
            let mut work = unsafe { stream.alloc::<u8>(self.round.work * size_of::<T>()) }?;
            let mut launch = stream.launch_builder(function);
            launch
                .arg(&self.words)
                .arg(&self.columns)
                .arg(&order)
                .arg(&mut own_state)
                .arg(&mut work)
                .arg(&mut own_report);
            launch.arg(&batches).arg(&schedule[0]).arg(&schedule[1]).arg(&schedule[2]);
            // SAFETY: these are the arguments of `take_round`, in the sizes that the round's records were made for.
            unsafe {
                launch.launch(LaunchConfig { grid_dim: (1, 1, 1), block_dim: (THREADS, 1, 1), shared_mem_bytes: 0 })
            }?;
            stream.memcpy_dtoh(&own_state, state)?;
            stream.memcpy_dtoh(&own_report, &mut report)?;
            stream.synchronize()
        };
        run().map_err(|cause| gpu.failure(cause))?;
        Ok(self.round.delta(&order, &state, &report))
    }

    /// For a round in which the CPU finds no fault, though [`Self::step`] could not take it.
    pub fn refusal() -> Error {
        let what = "a power or an `lgamma` of a number that is not positive, an angle beyond a million, or an infinite \
                    number in a matrix product";
        refusal(Unsupported(what.to_owned()))
    }
}
