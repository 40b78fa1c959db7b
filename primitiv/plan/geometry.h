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

  bool operator==(const Indexing &) const = default;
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
  bool operator==(const Window &) const = default;
};

/// The window of an axis that the images do not have.
inline constexpr Window UNIT_WINDOW{1, 1, 1, 0, 1, 1};

/// `batches[0] * batches[1]` products of an m x k matrix A and a k x n matrix B.
///
/// The convolutions are implicit GEMMs: one operand is the patch matrix (im2col) of some images, and is never stored.
/// Pixels and taps run over the three windows, and the first index named always varies fastest. `batches[1]` counts the
/// groups, each of which has `channels` input channels. If there are several groups, `batches[0]` is 1.
///
/// For CONVOLUTION and KERNEL_GRADIENT, A's memory holds planar (NCHW) images [pixels, channels, groups, images], and
/// only the batch strides of `a` apply. The patch matrix has a row for each (output pixel, image) and a column for each
/// (tap, channel).
///
/// For PATCHES_AS_A and PATCHES_AS_B, the named operand's memory holds channels-last (NHWC) images [channels, groups,
/// pixels, images]. The patch matrix has a row for each (channel, tap) and a column for each (output pixel, image).
///
/// The depthwise forms multiply each channel's patch matrix, or its transpose, by one column. A holds the images. A, B
/// and the result are dense and channels-last, and the windows' steps are positive. The functions below that give
/// addresses, extents and positions do not apply to these forms.
///
/// The ragged forms (grouped GEMMs) cut one side into `batches[1]` consecutive ranges, which may be empty. A third
/// operand holds the index code of the end of each range. The ends never fall, and the last one is the whole side.
struct Product {
  enum class Form : u32 {
    MATRIX,           ///< The result is [m, n, batches].
    CONVOLUTION,      ///< A is the patch matrix. The result is [pixels, n, groups, images, batches[0]].
    KERNEL_GRADIENT,  ///< A is the patch matrix transposed; B is [pixels, n, groups, images]. The result is as MATRIX.
    PATCHES_AS_A,     ///< The result is as MATRIX.
    PATCHES_AS_B,     ///< The result is [m, groups, n].
    DEPTHWISE,        ///< B is [channels, taps]. The result is [channels, pixels, images].
    DEPTHWISE_GRADIENT,  ///< B is [channels, pixels, images]. The result is [channels, taps, parts], yet to be summed.
    RAGGED_N,            ///< Each range of B's columns has its own A. B is not transposed. The result is [m, n].
    RAGGED_K,            ///< Each range of k gives a matrix of the result, which is as MATRIX. Only B is transposed.
    TRANSPOSED,          ///< The result is [n, m, batches]. No instruction has this form; see `transposed()`.
  };

  Form form;
  u32 m, n, k, batches[2];
  Matrix a, b;
  Window windows[3];
  u32 channels;
  Precision precision;

  bool has_images() const { return form >= Form::CONVOLUTION && form <= Form::DEPTHWISE_GRADIENT; }
  bool has_planar_images() const { return form == Form::CONVOLUTION || form == Form::KERNEL_GRADIENT; }
  bool has_depth() const { return has_images() && windows[2] != UNIT_WINDOW; }
  bool is_depthwise() const { return form == Form::DEPTHWISE || form == Form::DEPTHWISE_GRADIENT; }
  bool is_ragged() const { return form == Form::RAGGED_N || form == Form::RAGGED_K; }
  /// The address of element (i, k) of A, or (k, j) of B, within its batch. It is empty for a zero in the padding of an
  /// image.
  std::optional<std::size_t> a_address(u32 i, u32 at_k) const;
  std::optional<std::size_t> b_address(u32 at_k, u32 j) const;
  /// How many elements one batch of an operand spans.
  std::size_t a_extent() const;
  std::size_t b_extent() const;
  u32 pixels() const { return windows[0].output * windows[1].output * windows[2].output; }
  u32 input_pixels() const { return windows[0].input * windows[1].input * windows[2].input; }
  u32 taps() const { return windows[0].taps * windows[1].taps * windows[2].taps; }
  u32 groups() const { return has_images() ? batches[1] : 1; }
  /// How many matrices of m x n the result has.
  u32 batch_count() const { return form == Form::RAGGED_N ? 1 : batches[0] * batches[1]; }
  /// How many consecutive rows of one column are consecutive in the result.
  u32 run() const { return form == Form::CONVOLUTION ? pixels() : form == Form::TRANSPOSED ? 1 : m; }
  /// The distances in the result between neighbouring runs, columns and batches.
  u32 run_pitch() const { return run() * n * groups(); }
  u32 column_pitch() const { return form == Form::PATCHES_AS_B ? m * groups() : run(); }
  u32 batch_pitch() const;
  /// The position in the result of element (i, j) of a product.
  u32 position(u32 i, u32 j, u32 batch) const {
    return i % run() + i / run() * run_pitch() + j * column_pitch() + batch * batch_pitch();
  }
  /// The same result from a MATRIX product's operands in the other order, each of them transposed.
  Product transposed() const;
};

}  // namespace primitiv::plan
