"""Compiles each .cu file of a folder with NVIDIA's own NVRTC and ptxas, and prints how many there were."""

import ctypes
import re
import subprocess
import sys
from pathlib import Path

import nvidia.cu13

TOOLKIT = Path(nvidia.cu13.__path__[0])
ctypes.CDLL(str(next(TOOLKIT.glob("lib/libnvrtc-builtins.so*"))))
nvrtc = ctypes.CDLL(str(TOOLKIT / "lib/libnvrtc.so.13"))


def text_of(program, what):
    size = ctypes.c_size_t()
    getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    getattr(nvrtc, f"nvrtcGet{what}")(program, text)
    return text.value.decode()


sources = sorted(Path(sys.argv[1]).glob("*.cu"))
for source in sources:
    program, options = ctypes.c_void_p(), source.with_suffix(".options").read_bytes().split()
    assert (
        nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.read_bytes(), source.name.encode(), 0, None, None) == 0
    )
    failure = nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options))
    assert not failure, text_of(program, "ProgramLog")
    ptx = text_of(program, "PTX")
    # ptxas may fuse a sum or a product that names no rounding.
    inexact = re.findall(r"\b(?:(?:fma|mad)\.\w+|add|sub|mul|\w+\.(?:approx|full)|[\w.]+\.ftz)\.f(?:32|64)\b", ptx)
    assert not inexact and ".entry take_round" in ptx, set(inexact)
    source.with_suffix(".ptx").write_text(ptx)
    words = [TOOLKIT / "bin/ptxas", "--gpu-name=sm_90", source.with_suffix(".ptx"), "-o", source.with_suffix(".cubin")]
    subprocess.run(words, check=True)
print(len(sources))
