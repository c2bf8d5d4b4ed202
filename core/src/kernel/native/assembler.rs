//! Writes x86-64 instructions.

use iced_x86::Code::{self, *};
use iced_x86::{Encoder, IcedError, Instruction, MemoryOperand, OpKind, Register};

use super::block::Primitive;

pub(super) struct Assembler {
    encoder: Encoder,
    /// Where the next instruction will be.
    pub here: u64,
}

/// An operand that is a whole slice: two neighbouring registers, by the pair's number, or 64 bytes of memory.
pub(super) enum Wide {
    Pair(usize),
    Memory(MemoryOperand),
}

/// Appends an instruction with one operand or two.
macro_rules! emit {
    ($assembler:expr, $code:ident, $a:expr) => {
        $assembler.push(iced_x86::Instruction::with1(iced_x86::Code::$code, $a))
    };
    ($assembler:expr, $code:ident, $a:expr, $b:expr) => {{
        let instruction = iced_x86::Instruction::with2(iced_x86::Code::$code, $a, $b);
        $assembler.push(instruction)
    }};
}
pub(super) use emit;

impl Assembler {
    pub fn new() -> Self {
        Self { encoder: Encoder::new(64), here: 0 }
    }

    pub fn push(&mut self, instruction: Result<Instruction, IcedError>) {
        let length = instruction.and_then(|instruction| self.encoder.encode(&instruction, self.here));
        self.here += length.expect("the operands suit the instruction") as u64;
    }

    pub fn jump(&mut self, condition: Code, target: u64) {
        self.push(Instruction::with_branch(condition, target));
    }

    pub fn copy(&mut self, to: Wide, from: Wide) {
        let code = if matches!(to, Wide::Memory(_)) { VEX_Vmovaps_ymmm256_ymm } else { VEX_Vmovaps_ymm_ymmm256 };
        self.for_both_halves(code, &[to, from], None);
    }

    /// The first operand is the result.
    pub fn apply(&mut self, primitive: Primitive, is_single: bool, operands: &[Wide]) {
        let ([single, double], immediate) = encoding(primitive);
        self.for_both_halves(if is_single { single } else { double }, operands, immediate);
    }

    fn for_both_halves(&mut self, code: Code, operands: &[Wide], immediate: Option<u8>) {
        for half in 0..2_u32 {
            let mut instruction = Instruction::new();
            instruction.set_code(code);
            for (position, operand) in (0..).zip(operands) {
                match *operand {
                    Wide::Pair(pair) => instruction.set_op_register(position, Register::YMM0 + 2 * pair as u32 + half),
                    Wide::Memory(MemoryOperand { base, index, scale, displacement, .. }) => {
                        instruction.set_op_kind(position, OpKind::Memory);
                        instruction.set_memory_base(base);
                        instruction.set_memory_index(index);
                        instruction.set_memory_index_scale(scale);
                        instruction.set_memory_displacement64(displacement.cast_unsigned() + 32 * u64::from(half));
                        // The encoder widens it as needed.
                        instruction.set_memory_displ_size(1);
                    }
                }
            }
            if let Some(immediate) = immediate {
                instruction.set_op_kind(operands.len() as u32, OpKind::Immediate8);
                instruction.set_immediate8(immediate);
            }
            self.push(Ok(instruction));
        }
    }

    /// Ends the function.
    pub fn finish(mut self) -> Vec<u8> {
        [VEX_Vzeroupper, Retnq].into_iter().for_each(|code| self.push(Ok(Instruction::with(code))));
        self.encoder.take_buffer()
    }
}

/// The instructions for singles and for doubles, and their immediate operand.
fn encoding(primitive: Primitive) -> ([Code; 2], Option<u8>) {
    const COMPARE: [Code; 2] = [VEX_Vcmpps_ymm_ymm_ymmm256_imm8, VEX_Vcmppd_ymm_ymm_ymmm256_imm8];
    const DOWNWARDS_QUIETLY: u8 = 0b1001;
    match primitive {
        Primitive::Add => ([VEX_Vaddps_ymm_ymm_ymmm256, VEX_Vaddpd_ymm_ymm_ymmm256], None),
        Primitive::Sub => ([VEX_Vsubps_ymm_ymm_ymmm256, VEX_Vsubpd_ymm_ymm_ymmm256], None),
        Primitive::Mul => ([VEX_Vmulps_ymm_ymm_ymmm256, VEX_Vmulpd_ymm_ymm_ymmm256], None),
        Primitive::Div => ([VEX_Vdivps_ymm_ymm_ymmm256, VEX_Vdivpd_ymm_ymm_ymmm256], None),
        Primitive::Sqrt => ([VEX_Vsqrtps_ymm_ymmm256, VEX_Vsqrtpd_ymm_ymmm256], None),
        Primitive::Floor => ([VEX_Vroundps_ymm_ymmm256_imm8, VEX_Vroundpd_ymm_ymmm256_imm8], Some(DOWNWARDS_QUIETLY)),
        Primitive::And => ([VEX_Vandps_ymm_ymm_ymmm256; 2], None),
        Primitive::AndNot => ([VEX_Vandnps_ymm_ymm_ymmm256; 2], None),
        Primitive::Or => ([VEX_Vorps_ymm_ymm_ymmm256; 2], None),
        Primitive::Xor => ([VEX_Vxorps_ymm_ymm_ymmm256; 2], None),
        Primitive::Blend => ([VEX_Vblendvps_ymm_ymm_ymmm256_ymm; 2], None),
        Primitive::Equal => (COMPARE, Some(0)),
        Primitive::Less => (COMPARE, Some(1)),
        Primitive::LessEqual => (COMPARE, Some(2)),
        Primitive::NotEqual => (COMPARE, Some(4)),
    }
}
