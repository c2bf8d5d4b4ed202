//! Puts a fit's CUDA source together.

use std::fmt::Write;

use crate::kernel::cuda::{CudaKernel, OuterSums, number, prelude};
use crate::kernel::{LANES, Unsupported};
use crate::settings::{Optimizer, Precision};
use crate::train::{Objective, Plan};

/// The same for all shards of a fit.
pub struct DeviceProgram {
    /// CUDA C++, which must be compiled with `--fmad=false`.
    pub source: String,
    pub(super) kernel: CudaKernel,
}

impl DeviceProgram {
    /// The name of its kernel, whose arguments `round.cu` describes.
    pub const ENTRY: &str = "take_round";

    pub fn new(objective: &Objective, plan: &Plan) -> Result<Self, Unsupported> {
        let is_single = plan.precision == Precision::F32;
        if objective.gated.is_some() {
            return Err(Unsupported("steps along only some `paths`".to_owned()));
        }
        if !is_single && objective.kernel().has_power() {
            return Err(Unsupported("a power with `precision = \"f64\"`".to_owned()));
        }
        let kernel = match (&objective.gradient.dense, &objective.inlined) {
            (Some(dense), _) => CudaKernel::of_dense(dense),
            (_, Some(inlined)) => CudaKernel::new(&inlined.gradient.exact),
            _ => CudaKernel::new(objective.kernel()),
        }?;

        let optimizer = match plan.optimizer {
            Optimizer::Sgd => "SGD",
            Optimizer::Momentum => "MOMENTUM",
            Optimizer::Adagrad => "ADAGRAD",
            Optimizer::Adam => "ADAM",
        };
        let mut settings = format!(
            "\ntypedef {} T;\nenum Optimizer {{ SGD, MOMENTUM, ADAGRAD, ADAM }};\nconstexpr Optimizer OPTIMIZER = {optimizer};\n\
             constexpr u32 LANES = {LANES}, PARAMETERS = {}, SHARED = {};\n",
            if is_single { "float" } else { "double" },
            objective.trained.len(),
            kernel.shared,
        );
        settings += "\n__device__ inline void settings_of(u32 parameter, double &rate, T &low, T &high) {\n";
        for (place, trained) in objective.trained.iter().enumerate() {
            let [rate, low, high] = [trained.rate, trained.low, trained.high].map(number);
            _ = writeln!(settings, "    if (parameter == {place}) rate = {rate}, low = T({low}), high = T({high});");
        }
        settings += "}\n\ntemplate <class Visit> __device__ inline void each_outer_product(Visit visit) {\n";
        for OuterSums { factors: [first, second], rows: [rows, columns], start } in &kernel.outer_products {
            _ = writeln!(settings, "    visit({first}, {second}, {rows}, {columns}, {start});");
        }
        settings += "}\n";
        let parts = [
            &prelude(),
            &settings,
            include_str!("records.cu"),
            &kernel.text,
            include_str!("optimizer.cu"),
            include_str!("round.cu"),
        ];
        Ok(Self { source: parts.concat(), kernel })
    }
}
