"""The vendors' real compilers, neither of which needs a GPU."""

import subprocess

from cupy.cuda import nvrtc as api

# hiprtc includes clang's declarations of HIP's mathematics, and adds these.
HIP_HEADER = """
#include <__clang_hip_runtime_wrapper.h>
#define __launch_bounds__(threads) __attribute__((amdgpu_flat_work_group_size(1, threads)))
struct Index { unsigned x; };
#define threadIdx (Index{__builtin_amdgcn_workitem_id_x()})
#define blockIdx (Index{__builtin_amdgcn_workgroup_id_x()})
#define blockDim (Index{__builtin_amdgcn_workgroup_size_x()})
__device__ inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
__device__ inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
__device__ inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
__device__ inline void __syncthreads() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
"""


def nvrtc(source, architecture):
    """Machine code for an sm_ architecture, and PTX for a compute_ one. With CuPy's options."""
    program = api.createProgram(source, "kernel.cu", [], [])
    try:
        api.compileProgram(program, [f"-arch={architecture}", "--std=c++17", "-ftz=true"])
        return (api.getCUBIN if architecture.startswith("sm") else api.getPTX)(program)
    except api.NVRTCError as error:
        raise AssertionError(api.getProgramLog(program) + source) from error
    finally:
        api.destroyProgram(program)


def clang_for_amd(source):
    """Assembly for an MI200."""
    command = ["clang-15", "-x", "hip", "--cuda-device-only", "--offload-arch=gfx90a", "-S", "-O1"]
    command += ["-nogpulib", "-nogpuinc", "-std=c++17", "-D__HIPCC_RTC__", "-o", "-", "-"]
    done = subprocess.run(command, input=HIP_HEADER + source, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr[:5000]
    return done.stdout
