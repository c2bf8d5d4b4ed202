//! Writes x86-64 instructions.

use iced_x86::Code::{self, *};
use iced_x86::{Encoder, IcedError, Instruction, MemoryOperand, OpKind, Register};

use super::target::{Extension, Target};
use crate::kernel::Format;
use crate::kernel::loops::Primitive;

pub(super) struct Assembler {
    encoder: Encoder,
    target: Target,
    /// Where the next instruction will be.
    pub here: u64,
}

/// A slice's element.
#[derive(Clone, Copy)]
pub(super) enum Wide {
    /// One of the [`Target::registers`].
    Register(usize),
    /// The lower halves of its parts, for what has yet to be widened to doubles.
    Half(usize),
    Memory(Address),
    /// AVX-512's registers from `k1` on, with a bit for each lane. Its masks are otherwise kept as vectors, as AVX2's are.
    Bits,
}

/// That of each part.
pub(super) type Address = [MemoryOperand; 2];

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
    pub fn new(target: Target) -> Self {
        Self { encoder: Encoder::new(64), target, here: 0 }
    }

    pub fn push(&mut self, instruction: Result<Instruction, IcedError>) {
        let length = instruction.and_then(|instruction| self.encoder.encode(&instruction, self.here));
        self.here += length.expect("the operands suit the instruction") as u64;
    }

    pub fn jump(&mut self, condition: Code, target: u64) {
        self.push(Instruction::with_branch(condition, target));
    }

    pub fn copy(&mut self, to: Wide, from: Wide) {
        let code = match (self.target.extension, to) {
            (Extension::Avx2, Wide::Memory(_)) => VEX_Vmovaps_ymmm256_ymm,
            (Extension::Avx2, _) => VEX_Vmovaps_ymm_ymmm256,
            (Extension::Avx512, Wide::Memory(_)) => EVEX_Vmovaps_zmmm512_k1z_zmm,
            (Extension::Avx512, _) => EVEX_Vmovaps_zmm_k1z_zmmm512,
        };
        self.vector(code, &[to, from], None);
    }

    /// Fills a register with numbers of a `format` that is no wider than the precision. They need not be aligned.
    pub fn load(&mut self, register: usize, address: Address, format: Format) {
        let (mut from, to) = (Wide::Memory(address), Wide::Register(register));
        let (extension, (extend, [avx2, avx512])) = (self.target.extension, widening(format, self.target.precision));
        if let Some([avx2, avx512]) = extend {
            let integers = if self.target.is_single() { to } else { Wide::Half(register) };
            self.vector(extension.choose(avx2, avx512), &[integers, from], None);
            from = integers;
        }
        self.vector(extension.choose(avx2, avx512), &[to, from], None);
    }

    /// The first operand is the result.
    pub fn apply(&mut self, primitive: Primitive, operands: &[Wide]) {
        let (codes, immediate) = (encoding(primitive, self.target.extension), immediate(primitive));
        let mut push = |[single, double]: [Code; 2], operands: &[Wide], immediate| {
            self.vector(if self.target.is_single() { single } else { double }, operands, immediate);
        };
        match (codes, operands) {
            (AVX512_COMPARE, &[to, a, b]) => {
                push(codes, &[Wide::Bits, a, b], immediate);
                push([EVEX_Vpmovm2d_zmm_kr, EVEX_Vpmovm2q_zmm_kr], &[to, Wide::Bits], None);
            }
            (AVX512_BLEND, &[to, a, b, mask]) => {
                push([EVEX_Vpmovd2m_kr_zmm, EVEX_Vpmovq2m_kr_zmm], &[Wide::Bits, mask], None);
                push(codes, &[to, a, b], None);
            }
            _ => push(codes, operands, immediate),
        }
    }

    /// For each part of a slice. A part has a register of its own beside the other's.
    fn vector(&mut self, code: Code, operands: &[Wide], immediate: Option<u8>) {
        let (whole, half) = match self.target.extension {
            Extension::Avx2 => (Register::YMM0, Register::XMM0),
            Extension::Avx512 => (Register::ZMM0, Register::YMM0),
        };
        for part in 0..self.target.parts() {
            let nth = |first: Register, number: usize| first + (self.target.parts() * number + part) as u32;
            let mut instruction = Instruction::new();
            instruction.set_code(code);
            if AVX512_BLEND.contains(&code) {
                instruction.set_op_mask(nth(Register::K1, 0));
            }
            for (position, &operand) in (0..).zip(operands) {
                match operand {
                    Wide::Register(number) => instruction.set_op_register(position, nth(whole, number)),
                    Wide::Half(number) => instruction.set_op_register(position, nth(half, number)),
                    Wide::Bits => instruction.set_op_register(position, nth(Register::K1, 0)),
                    Wide::Memory(address) => set_memory(&mut instruction, position, address[part]),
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

fn set_memory(instruction: &mut Instruction, position: u32, address: MemoryOperand) {
    instruction.set_op_kind(position, OpKind::Memory);
    instruction.set_memory_base(address.base);
    instruction.set_memory_index(address.index);
    instruction.set_memory_index_scale(address.scale);
    instruction.set_memory_displacement64(address.displacement.cast_unsigned());
    // The encoder widens it as needed.
    instruction.set_memory_displ_size(1);
}

/// What extends a `format` to 32-bit integers, and what gives the `precision`, each for AVX2 and for AVX-512.
fn widening(format: Format, precision: Format) -> (Option<[Code; 2]>, [Code; 2]) {
    use Format::*;
    let extend = match (format, precision) {
        (U8, F32) => Some([VEX_Vpmovzxbd_ymm_xmmm64, EVEX_Vpmovzxbd_zmm_k1z_xmmm128]),
        (U16, F32) => Some([VEX_Vpmovzxwd_ymm_xmmm128, EVEX_Vpmovzxwd_zmm_k1z_ymmm256]),
        (U8, _) => Some([VEX_Vpmovzxbd_xmm_xmmm32, EVEX_Vpmovzxbd_ymm_k1z_xmmm64]),
        (U16, _) => Some([VEX_Vpmovzxwd_xmm_xmmm64, EVEX_Vpmovzxwd_ymm_k1z_xmmm128]),
        _ => None,
    };
    let convert = match (format, precision) {
        (U8 | U16, F32) => [VEX_Vcvtdq2ps_ymm_ymmm256, EVEX_Vcvtdq2ps_zmm_k1z_zmmm512b32_er],
        (U8 | U16, F64) => [VEX_Vcvtdq2pd_ymm_xmmm128, EVEX_Vcvtdq2pd_zmm_k1z_ymmm256b32_er],
        (F32, F64) => [VEX_Vcvtps2pd_ymm_xmmm128, EVEX_Vcvtps2pd_zmm_k1z_ymmm256b32_sae],
        (F32, F32) | (F64, F64) => [VEX_Vmovups_ymm_ymmm256, EVEX_Vmovups_zmm_k1z_zmmm512],
        _ => unreachable!("{format:?} is not widened to {precision:?}"),
    };
    (extend, convert)
}

const AVX512_COMPARE: [Code; 2] =
    [EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae, EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae];
const AVX512_BLEND: [Code; 2] = [EVEX_Vblendmps_zmm_k1z_zmm_zmmm512b32, EVEX_Vblendmpd_zmm_k1z_zmm_zmmm512b64];

/// The instructions for singles and for doubles.
fn encoding(primitive: Primitive, extension: Extension) -> [Code; 2] {
    let (avx2, avx512) = match primitive {
        Primitive::Add => (
            [VEX_Vaddps_ymm_ymm_ymmm256, VEX_Vaddpd_ymm_ymm_ymmm256],
            [EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er, EVEX_Vaddpd_zmm_k1z_zmm_zmmm512b64_er],
        ),
        Primitive::Sub => (
            [VEX_Vsubps_ymm_ymm_ymmm256, VEX_Vsubpd_ymm_ymm_ymmm256],
            [EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er, EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er],
        ),
        Primitive::Mul => (
            [VEX_Vmulps_ymm_ymm_ymmm256, VEX_Vmulpd_ymm_ymm_ymmm256],
            [EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er, EVEX_Vmulpd_zmm_k1z_zmm_zmmm512b64_er],
        ),
        Primitive::Div => (
            [VEX_Vdivps_ymm_ymm_ymmm256, VEX_Vdivpd_ymm_ymm_ymmm256],
            [EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er, EVEX_Vdivpd_zmm_k1z_zmm_zmmm512b64_er],
        ),
        Primitive::Sqrt => (
            [VEX_Vsqrtps_ymm_ymmm256, VEX_Vsqrtpd_ymm_ymmm256],
            [EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er, EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er],
        ),
        Primitive::Floor => (
            [VEX_Vroundps_ymm_ymmm256_imm8, VEX_Vroundpd_ymm_ymmm256_imm8],
            [EVEX_Vrndscaleps_zmm_k1z_zmmm512b32_imm8_sae, EVEX_Vrndscalepd_zmm_k1z_zmmm512b64_imm8_sae],
        ),
        Primitive::And => ([VEX_Vandps_ymm_ymm_ymmm256; 2], [EVEX_Vandps_zmm_k1z_zmm_zmmm512b32; 2]),
        Primitive::AndNot => ([VEX_Vandnps_ymm_ymm_ymmm256; 2], [EVEX_Vandnps_zmm_k1z_zmm_zmmm512b32; 2]),
        Primitive::Or => ([VEX_Vorps_ymm_ymm_ymmm256; 2], [EVEX_Vorps_zmm_k1z_zmm_zmmm512b32; 2]),
        Primitive::Xor => ([VEX_Vxorps_ymm_ymm_ymmm256; 2], [EVEX_Vxorps_zmm_k1z_zmm_zmmm512b32; 2]),
        Primitive::Blend => ([VEX_Vblendvps_ymm_ymm_ymmm256_ymm; 2], AVX512_BLEND),
        Primitive::Equal | Primitive::Less | Primitive::LessEqual | Primitive::NotEqual => {
            ([VEX_Vcmpps_ymm_ymm_ymmm256_imm8, VEX_Vcmppd_ymm_ymm_ymmm256_imm8], AVX512_COMPARE)
        }
    };
    extension.choose(avx2, avx512)
}

fn immediate(primitive: Primitive) -> Option<u8> {
    const DOWNWARDS_QUIETLY: u8 = 0b1001;
    match primitive {
        Primitive::Floor => Some(DOWNWARDS_QUIETLY),
        Primitive::Equal => Some(0),
        Primitive::Less => Some(1),
        Primitive::LessEqual => Some(2),
        Primitive::NotEqual => Some(4),
        _ => None,
    }
}
