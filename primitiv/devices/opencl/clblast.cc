// Translates a product into a call of CLBlast's GEMM.
#include "primitiv/devices/opencl/clblast.h"

#include <clblast.h>

namespace primitiv::devices::opencl {

void multiply_with_clblast(const plan::Product &p, u32 outer, gpu::Location a, gpu::Location b, gpu::Location c,
                           cl_command_queue queue, cl_event *event) {
  const auto flag = [](const plan::Matrix &x) {
    return x.transposed != 0 ? clblast::Transpose::kYes : clblast::Transpose::kNo;
  };
  const auto start = [&](gpu::Location x, u32 stride) { return x.byte / sizeof(float) + std::size_t{outer} * stride; };
  // A matrix of one column may have any leading dimension here, but not in CLBlast.
  const u32 lda = std::max(p.a.leading, p.a.transposed != 0 ? p.k : p.m),
            ldb = std::max(p.b.leading, p.b.transposed != 0 ? p.n : p.k);
  const std::size_t a_at = start(a, p.a.batch_strides[1]), b_at = start(b, p.b.batch_strides[1]),
                    c_at = start(c, p.batches[0] * p.m * p.n);
  auto *a_memory = static_cast<cl_mem>(a.buffer), *b_memory = static_cast<cl_mem>(b.buffer),
       *c_memory = static_cast<cl_mem>(c.buffer);
  constexpr auto LAYOUT = clblast::Layout::kColMajor;
  const clblast::StatusCode status =
      p.batches[0] == 1
          ? clblast::Gemm(LAYOUT, flag(p.a), flag(p.b), p.m, p.n, p.k, 1.0F, a_memory, a_at, lda, b_memory, b_at, ldb,
                          0.0F, c_memory, c_at, p.m, &queue, event)
          : clblast::GemmStridedBatched(LAYOUT, flag(p.a), flag(p.b), p.m, p.n, p.k, 1.0F, a_memory, a_at, lda,
                                        p.a.batch_strides[0], b_memory, b_at, ldb, p.b.batch_strides[0], 0.0F, c_memory,
                                        c_at, p.m, std::size_t{p.m} * p.n, p.batches[0], &queue, event);
  check(static_cast<cl_int>(status), "CLBlast's product");
}

}  // namespace primitiv::devices::opencl
