//! NVIDIA's driver and compiler. They are loaded at run time, so one binary serves all machines.

use std::sync::{Arc, Mutex, PoisonError};

use adsl_core::train::DeviceProgram;
use adsl_planner::error::{Error, Result};
use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN;
use cudarc::driver::sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
use cudarc::driver::sys::CUresult;
use cudarc::driver::{CudaContext, CudaFunction, DriverError};
use cudarc::nvrtc::{CompileError, CompileOptions, compile_ptx_with_opts};

pub(crate) struct Gpu {
    pub(super) context: Arc<CudaContext>,
    pub name: String,
    /// The last source and its kernel, as a job's fits have one.
    compiled: Mutex<Option<(String, Kernel)>>,
}

#[derive(Clone)]
pub(super) struct Kernel {
    pub function: CudaFunction,
    /// In a block.
    pub threads: u32,
    /// The most that a block may have of the chip's own memory.
    pub chip_bytes: usize,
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
        // SAFETY: each use of a stream waits for it before it returns, and whatever threads share is never written again.
        unsafe { context.disable_event_tracking() };
        Ok(Self { context, name, compiled: Mutex::default() })
    }

    pub(super) fn compile(&self, source: &str) -> Result<Kernel> {
        let mut compiled = self.compiled.lock().unwrap_or_else(PoisonError::into_inner);
        match &*compiled {
            Some((known, kernel)) if known == source => Ok(kernel.clone()),
            _ => Ok(compiled.insert((source.to_owned(), self.load(source)?)).1.clone()),
        }
    }

    fn load(&self, source: &str) -> Result<Kernel> {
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
        let load = || {
            let function = self.context.load_module(ptx)?.load_function(DeviceProgram::ENTRY)?;
            let chip_bytes = self.context.attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
            function.set_attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, chip_bytes)?;
            Ok(Kernel { threads: function.max_threads_per_block()? as u32, function, chip_bytes: chip_bytes as usize })
        };
        load().map_err(|cause| self.failure(cause))
    }

    pub(super) fn failure(&self, DriverError(cause): DriverError) -> Error {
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
