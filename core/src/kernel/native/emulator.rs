//! Decodes generated AVX-512 code and carries it out, so that a CPU which cannot run it can still test it.

use bytemuck::{Pod, cast_slice_mut};
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

use super::target::{Extension, Line, Target};
use super::{Codes, Frames};
use crate::kernel::loops::{Loops, Maps};
use crate::kernel::{Format, Kernel, Real, Tile};

/// What a call leaves in the registers that it need not save.
const CLOBBERED: u8 = 0xa5;

/// Those of AVX-512. The CPU must have AVX2, for the functions that the code calls.
pub(in crate::kernel) fn frames<T: Real>(kernel: &Kernel, lane_maps: &Maps) -> Option<Frames<T>> {
    let precision = Format::of::<T>();
    let target = Target { extension: Extension::Avx512, callees: Extension::Avx2, precision, is_paired: false };
    Some(Frames::new(&Codes::new(&Loops::new(&kernel.graph, &kernel.nodes, lane_maps)?, target).unwrap()))
}

/// Stands in for [`Frames::run`]. The code for tiles that are odd can take any.
pub(in crate::kernel) fn emulate<T: Real>(frames: &mut Frames<T>, tile: &impl Tile<T>, is_odd: bool) {
    let frame = frames.choose(if is_odd { 1 } else { tile.groups() });
    let (version, table, cells) = frame.load(tile);
    let mut machine = Machine {
        words: [7; 16],
        vectors: [Line([CLOBBERED; 64]); 32],
        bits: [0; 8],
        compared: [0; 2],
        stack: Vec::new(),
    };
    machine.words[Register::RDI.number()] = table.expose_provenance() as u64;
    machine.words[Register::RSI.number()] = cells.expose_provenance() as u64;
    machine.run(&Vec::from_iter(Decoder::new(64, &version.bytes, DecoderOptions::NONE)));
    let saved = [Register::RBX, Register::RBP, Register::R12, Register::R13, Register::R14, Register::R15];
    assert!(machine.stack.is_empty() && saved.iter().all(|register| machine.words[register.number()] == 7));
}

struct Machine {
    words: [u64; 16],
    vectors: [Line; 32],
    bits: [u16; 8],
    compared: [u64; 2],
    stack: Vec<u64>,
}

impl Machine {
    fn run(&mut self, code: &[Instruction]) {
        use Mnemonic::*;
        let mut next = 0;
        loop {
            let it = &code[next];
            next += 1;
            let (to, [left, right]) = (it.op0_register().number(), self.compared);
            match it.mnemonic() {
                Ret => return,
                Vzeroupper => {}
                Push => self.stack.push(self.words[to]),
                Pop => self.words[to] = self.stack.pop().unwrap(),
                Mov => self.words[to] = self.word(it),
                Lea => self.words[to] = self.address(it) as u64,
                Add => self.words[to] = self.words[to].wrapping_add(self.word(it)),
                Imul => self.words[to] = self.words[to].wrapping_mul(self.word(it)),
                And => self.words[to] &= self.word(it),
                Xor => self.words[to] ^= self.word(it),
                Shl => self.words[to] <<= self.word(it),
                Cmp => self.compared = [self.words[to], self.word(it)],
                Jb | Jbe if left < right || left == right && it.mnemonic() == Jbe => {
                    next = code.binary_search_by_key(&it.near_branch_target(), Instruction::ip).unwrap();
                }
                Jb | Jbe => {}
                Call => self.call(self.words[to]),
                Vmovaps if it.op0_kind() == OpKind::Memory => {
                    // SAFETY: the code vouches for its addresses, as when it is run.
                    unsafe { *self.aligned(it) = self.vector(it, 1) };
                }
                Vmovaps => self.vectors[to] = self.vector(it, 1),
                Vmovups => self.convert(it, |number: u32| number),
                Vpmovzxbd => self.convert(it, |number: u8| u32::from(number)),
                Vpmovzxwd => self.convert(it, |number: u16| u32::from(number)),
                Vcvtdq2ps => self.convert(it, |number: i32| number as f32),
                Vcvtdq2pd => self.convert(it, |number: i32| f64::from(number)),
                Vcvtps2pd => self.convert(it, |number: f32| f64::from(number)),
                Vaddps | Vsubps | Vmulps | Vdivps | Vsqrtps | Vrndscaleps | Vcmpps | Vblendmps => self.lanes::<f32>(it),
                Vandps | Vandnps | Vorps | Vxorps | Vpmovm2d | Vpmovd2m => self.lanes::<f32>(it),
                _ => self.lanes::<f64>(it),
            }
        }
    }

    fn lanes<T: Real>(&mut self, it: &Instruction) {
        use Mnemonic::*;
        let is_blend = matches!(it.mnemonic(), Vblendmps | Vblendmpd);
        assert!(
            !it.zeroing_masking() && !it.is_broadcast() && it.rounding_control() == iced_x86::RoundingControl::None
        );
        assert_eq!(it.op_mask() != Register::None, is_blend);
        let mask = self.bits[if it.op1_register().is_k() { it.op1_register() } else { it.op_mask() }.number()];
        let is_vector = |&at: &u32| it.op_kind(at) == OpKind::Memory || it.op_register(at).is_zmm();
        let mut operands = (1..it.op_count()).filter(is_vector).map(|at| self.vector(it, at));
        let [mut a, mut b] = [(); 2].map(|()| operands.next().unwrap_or(Line([0; 64])));
        let (mut result, mut bits) = (Line([0; 64]), 0);
        let bytewise = |a: T, b: T, combine: fn(u8, u8) -> u8| {
            let bytes = bytemuck::bytes_of(&a).iter().zip(bytemuck::bytes_of(&b));
            bytemuck::pod_read_unaligned::<T>(&Vec::from_iter(bytes.map(|(&a, &b)| combine(a, b))))
        };
        let lanes = cast_slice_mut::<_, T>(&mut a.0).iter().zip(&*cast_slice_mut::<_, T>(&mut b.0));
        for (lane, ((&a, &b), to)) in lanes.zip(cast_slice_mut::<_, T>(&mut result.0)).enumerate() {
            let is_set = mask >> lane & 1 == 1;
            match (it.mnemonic(), it.immediate8()) {
                (Vaddps | Vaddpd, _) => *to = a + b,
                (Vsubps | Vsubpd, _) => *to = a - b,
                (Vmulps | Vmulpd, _) => *to = a * b,
                (Vdivps | Vdivpd, _) => *to = a / b,
                (Vsqrtps | Vsqrtpd, _) => *to = a.sqrt(),
                (Vrndscaleps | Vrndscalepd, 0b1001) => *to = a.floor(),
                (Vandps, _) => *to = bytewise(a, b, |a, b| a & b),
                (Vandnps, _) => *to = bytewise(a, b, |a, b| !a & b),
                (Vorps, _) => *to = bytewise(a, b, |a, b| a | b),
                (Vxorps, _) => *to = bytewise(a, b, |a, b| a ^ b),
                (Vblendmps | Vblendmpd, _) => *to = if is_set { b } else { a },
                (Vpmovm2d | Vpmovm2q, _) => *to = if is_set { bytewise(a, a, |_, _| 0xff) } else { T::ZERO },
                (Vpmovd2m | Vpmovq2m, _) => bits |= u16::from(bytemuck::bytes_of(&a)[size_of::<T>() - 1] >> 7) << lane,
                (Vcmpps | Vcmppd, predicate @ (0 | 1 | 2 | 4)) => {
                    bits |= u16::from([a == b, a < b, a <= b, false, a != b][usize::from(predicate)]) << lane;
                }
                (other, _) => panic!("{other:?} is no instruction that the generator writes"),
            }
        }
        match it.op0_register() {
            to if to.is_k() => self.bits[to.number()] = bits,
            to if to.is_zmm() => self.vectors[to.number()] = result,
            to => panic!("{to:?} is no register of AVX-512"),
        }
    }

    /// Fills a register, or its lower half, from as many numbers of another type.
    fn convert<A: Pod, B: Pod>(&mut self, it: &Instruction, convert: fn(A) -> B) {
        assert!(!it.is_broadcast() && it.op_mask() == Register::None);
        let len = it.op0_register().size() / size_of::<B>() * size_of::<A>();
        let from = if it.op1_kind() == OpKind::Memory {
            assert_eq!(it.memory_size().size(), len);
            // SAFETY: the code vouches for its addresses, as when it is run.
            unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(self.address(it)), len) }
        } else {
            assert_eq!(it.op1_register().size(), len);
            &self.vectors[it.op1_register().number()].0[..len]
        };
        let mut result = Line([0; 64]);
        for (to, bytes) in cast_slice_mut(&mut result.0).iter_mut().zip(from.chunks(size_of::<A>())) {
            *to = convert(bytemuck::pod_read_unaligned(bytes));
        }
        self.vectors[it.op0_register().number()] = result;
    }

    fn call(&mut self, address: u64) {
        use Register::{R8, R9, R10, R11, RAX, RCX, RDI, RDX, RSI};
        // With the address to return to, that keeps the stack aligned to 16 bytes.
        assert!(self.stack.len() % 2 == 1);
        let [a, b, c, d, e, f] = [RDI, RSI, RDX, RCX, R8, R9].map(|register| self.words[register.number()]);
        type Function = unsafe extern "sysv64" fn(u64, u64, u64, u64, u64, u64);
        // SAFETY: the code calls only callees, which take up to six words, and were compiled for AVX2.
        unsafe {
            std::mem::transmute::<*const (), Function>(std::ptr::with_exposed_provenance(address as usize))(
                a, b, c, d, e, f,
            )
        };
        for register in [RAX, RCX, RDX, RSI, RDI, R8, R9, R10, R11] {
            self.words[register.number()] = u64::from_le_bytes([CLOBBERED; 8]);
        }
        (self.vectors, self.bits) = ([Line([CLOBBERED; 64]); 32], [CLOBBERED.into(); 8]);
    }

    /// The second operand.
    fn word(&self, it: &Instruction) -> u64 {
        match it.op1_kind() {
            OpKind::Register => self.words[it.op1_register().number()],
            // SAFETY: the code vouches for its addresses, as when it is run.
            OpKind::Memory => unsafe { *std::ptr::with_exposed_provenance(self.address(it)) },
            _ => it.immediate(1),
        }
    }

    fn vector(&self, it: &Instruction, operand: u32) -> Line {
        if it.op_kind(operand) == OpKind::Memory {
            // SAFETY: as above.
            return unsafe { *self.aligned(it) };
        }
        assert!(it.op_register(operand).is_zmm());
        self.vectors[it.op_register(operand).number()]
    }

    fn aligned(&self, it: &Instruction) -> *mut Line {
        let address = std::ptr::with_exposed_provenance_mut::<Line>(self.address(it));
        assert!(address.is_aligned());
        address
    }

    fn address(&self, it: &Instruction) -> usize {
        let value = |register: Register| if register == Register::None { 0 } else { self.words[register.number()] };
        let scaled = value(it.memory_index()).wrapping_mul(it.memory_index_scale().into());
        value(it.memory_base()).wrapping_add(scaled).wrapping_add(it.memory_displacement64()) as usize
    }
}
