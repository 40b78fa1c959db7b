// The sizes that describe reductions and products, shared by instructions and by the steps made from them.
#pragma once

#include <optional>

#include "primitiv/base/precision.h"
#include "primitiv/plan/scalar_ops.h"

namespace primitiv::plan {

/// A loop's positions, seen as an [inner, length, outer] array that is reduced along `length`. A row is the `length`
/// positions that share an inner and an outer coordinate.
///
/// A split reduction cuts each row into `parts` of `part_length()` positions, and reduces each part separately. The
/// last part may be shorter, but is never empty. The results form an [inner, parts, outer] array.
struct Rows {
  u32 inner, length, outer, parts;

  u32 count() const { return inner * parts * outer; }
  /// A multiple of 4 when a row is cut, so that parts stay aligned.
  u32 part_length() const { return parts == 1 ? length : ((length - 1) / parts / 4 + 1) * 4; }
  /// Whether there is so much work that a GPU's work-item should take several neighbouring rows at once.
  bool go_in_vectors() const { return inner % 4 == 0 && std::uint64_t{inner} * length * outer >= 1 << 20; }
  bool operator==(const Rows &) const = default;
};

/// An argsort of `rows` runs of `length` floats. For each run, the result holds the index codes of the first `kept`
/// elements in sorted order. The sort is stable, NaN is the largest value, and the two zeros are equal.
struct Sorting {
  u32 length, rows, kept, descending;
};

/// How a gather or a scatter uses an index: it adds `index * stride` to the address. An index that is not below
/// `bound` reads as 0 and writes nothing.
struct Indexing {
  u32 stride, bound;
};

/// Element (i, j) of matrix (p, q) lies at `i + j * leading + p * batch_strides[0] + q * batch_strides[1]`, with i and
/// j exchanged if it is transposed.
struct Matrix {
  u32 transposed, leading, batch_strides[2];
};

/// One image axis of a convolution. Tap t of output o reads input `origin + o * stride + t * step`, or zero if that is
/// outside [0, input). `step` is negative for a flipped kernel.
struct Window {
  u32 input, output, taps;
  i32 origin, stride, step;

  bool is_pointwise() const { return taps == 1 && stride == 1 && origin == 0 && input == output; }
};

/// `batches[0] * batches[1]` products of an m x k matrix A and a k x n matrix B.
///
/// The convolutions are implicit GEMMs: one operand is the patch matrix (im2col) of some images, and is never stored.
///
/// For CONVOLUTION and KERNEL_GRADIENT, A's memory holds planar (NCHW) images [windows[0].input, windows[1].input,
/// channels, images], and only the batch strides of `a` apply. The patch matrix has a row for each (output 0, output 1,
/// image) and a column for each (tap 0, tap 1, channel). The first index named varies fastest.
///
/// For PATCHES_AS_A and PATCHES_AS_B, the named operand's memory holds channels-last (NHWC) images [channels,
/// windows[0].input, windows[1].input, images], whose channels fill whole vectors. The patch matrix has a row for each
/// (channel, tap 0, tap 1) and a column for each (output 0, output 1, image). The result is laid out as for MATRIX.
///
/// The depthwise forms multiply each channel's patch matrix, or its transpose, by one column. A holds the images. A, B
/// and the result are dense and channels-last, and the windows' steps are positive. The functions below that give
/// addresses, extents and positions do not apply to these forms.
struct Product {
  enum class Form : u32 {
    MATRIX,           ///< The result is [m, n, batches].
    CONVOLUTION,      ///< A is the patch matrix. The result is [pixels, n, images, batches].
    KERNEL_GRADIENT,  ///< A is the patch matrix transposed; B is dense [pixels, n, images]. The result is as MATRIX.
    PATCHES_AS_A,
    PATCHES_AS_B,
    DEPTHWISE,           ///< B is [channels, taps]. The result is [channels, pixels, images].
    DEPTHWISE_GRADIENT,  ///< B is [channels, pixels, images]. The result is [channels, taps, parts], yet to be summed.
  };

  Form form;
  u32 m, n, k, batches[2];
  Matrix a, b;
  Window windows[2];
  u32 channels;
  Precision precision;

  bool has_planar_images() const { return form == Form::CONVOLUTION || form == Form::KERNEL_GRADIENT; }
  bool is_depthwise() const { return form == Form::DEPTHWISE || form == Form::DEPTHWISE_GRADIENT; }
  /// The address of element (i, k) of A, or (k, j) of B, within its batch. It is empty for a zero in the padding of an
  /// image.
  std::optional<std::size_t> a_address(u32 i, u32 at_k) const;
  std::optional<std::size_t> b_address(u32 at_k, u32 j) const;
  /// How many elements one batch of an operand spans.
  std::size_t a_extent() const;
  std::size_t b_extent() const;
  u32 pixels() const { return windows[0].output * windows[1].output; }
  u32 batch_count() const { return batches[0] * batches[1]; }
  /// How many consecutive rows of one column are consecutive in the result.
  u32 run() const { return form == Form::CONVOLUTION ? pixels() : m; }
  /// The position in the result of element (i, j) of a product.
  u32 position(u32 i, u32 j, u32 batch) const { return i % run() + run() * (j + n * (i / run())) + m * n * batch; }
};

}  // namespace primitiv::plan
