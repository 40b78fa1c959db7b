// The CPU's blocked matrix product: splits the result into tasks, packs their operands, and calls the microkernel.
#include "primitiv/devices/eigen/product.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <utility>

#include "primitiv/base/rounding.h"
#include "primitiv/plan/transposed_step.h"

namespace primitiv::cpu {
namespace {

using Form = plan::Product::Form;

constexpr u32 SLAB_DEPTH = 288, STREAMED_SLAB_DEPTH = 64;
constexpr u32 TASK_ROWS = 1536, TASK_COLUMNS = 264;
constexpr u32 FEW_COLUMNS = 4 * PANEL_COLUMNS;
/// With so few columns, a narrow A is not worth widening into panels.
constexpr u32 MAX_VECTORS = 4, VECTOR_STRETCH = 64;
/// The rows that are handed to the loop together.
constexpr u32 BLOCK_ROWS = 128;
/// Pitches are odd multiples of a cache line, so that columns spread over the cache's sets.
constexpr u32 BLOCK_PITCH = BLOCK_ROWS + 16, SLAB_PITCH = SLAB_DEPTH + 16;
static_assert(SLAB_DEPTH <= PatchColumns::MOST && BLOCK_ROWS <= PatchColumns::MOST);

// The parts of a workspace that follow the loop's registers.
constexpr std::size_t PANEL_FLOATS = std::size_t{MAX_PANEL_PACKETS} * MAX_LANES * SLAB_DEPTH;
constexpr std::size_t PATCH_FLOATS = std::size_t{BLOCK_ROWS} * SLAB_PITCH;
constexpr std::size_t SLAB_FLOATS = std::size_t{TASK_COLUMNS} * SLAB_PITCH;
constexpr std::size_t SUM_FLOATS = std::size_t{TASK_ROWS} / BLOCK_ROWS * BLOCK_PITCH * TASK_COLUMNS;

inline void prefetch(const Grid &grid, u32 width, u32 height) {
  for (u32 i = 0; i < width; i += CACHE_LINE) {
    for (u32 line = 0; line < height; ++line) __builtin_prefetch(grid.data + line * grid.pitch + i, 0, 2);
  }
  asm volatile("");  // GCC drops calls of a function that only prefetches.
}

u32 start_of(const plan::Matrix &layout, u32 batch, u32 fast_batches) {
  return batch % fast_batches * layout.batch_strides[0] + batch / fast_batches * layout.batch_strides[1];
}

/// One matrix of a batch, with a line for each column.
Grid matrix(float *operand, const plan::Matrix &layout, u32 batch, u32 fast_batches) {
  if (operand == nullptr) return {};
  float *data = operand + start_of(layout, batch, fast_batches);
  return layout.transposed != 0 ? Grid{data, layout.leading, 1} : Grid{data, 1, layout.leading};
}

/// The elements from an operand's first to its last, given those of one product.
std::size_t span_of(const plan::Product &p, const plan::Matrix &layout, std::size_t each) {
  return each + std::size_t{p.batches[0] - 1} * layout.batch_strides[0] +
         std::size_t{p.batches[1] - 1} * layout.batch_strides[1];
}

/// Calls `visit(done, count)` for the stretches of `size` items from `first` on that lie between multiples of `period`.
template <typename Visit>
void for_each_stretch(u32 first, u32 size, u32 period, const Visit &visit) {
  for (u32 done = 0, count = 0; done < size; done += count) {
    count = std::min(size - done, period - (first + done) % period);
    visit(done, count);
  }
}

/// Whether packets had better run along B than down the few rows of A. That also spares widening all of a narrow B.
bool has_few_rows(const plan::ProductStep &step) {
  constexpr u32 SHORTEST_DOT = 64;  // A shorter column would not repay the sum across a packet's lanes.
  const plan::Product &p = step.product;
  const bool suits_dots = (p.m == 1 || is_narrow(step.b_type)) && p.k >= SHORTEST_DOT;
  return p.form == Form::MATRIX && p.m <= MAX_VECTORS && p.n > MAX_VECTORS && (p.b.transposed != 0 || suits_dots);
}

void describe_columns(const plan::Product &product, u32 first, u32 count, PatchColumns &columns) {
  const auto &[across, down, deep] = product.windows;
  const u32 taps = product.taps();
  const std::int64_t plane = product.input_pixels();
  columns.count = count;
  columns.taps = std::min(taps, count);
  columns.has_depth = product.has_depth();
  for (u32 i = 0; i < columns.taps; ++i) {
    const u32 line = (first + i) / across.taps;
    const std::int64_t dx = std::int64_t{(first + i) % across.taps} * across.step;
    const std::int64_t dy = std::int64_t{line % down.taps} * down.step;
    const std::int64_t dz = std::int64_t{line / down.taps % deep.taps} * deep.step;
    columns.dx[i] = static_cast<u32>(dx);
    columns.dy[i] = static_cast<u32>(dy);
    columns.dz[i] = static_cast<u32>(dz);
    columns.offsets[i] = dx + (dy + dz * down.input) * across.input + (first + i) / taps * plane;
  }
  const auto [lowest, highest] = std::minmax_element(columns.offsets, columns.offsets + columns.taps);
  columns.lowest = *lowest;
  columns.highest = *highest + (count - 1) / taps * plane;
  columns.image_floats = static_cast<std::int64_t>(product.a_extent());
}

}  // namespace

class CompiledProduct::Task {
 public:
  Task(const CompiledProduct &owner, const Context &context, u32 thread, u32 batch, Range rows, Range columns)
      : owner_(owner),
        kernels_(*owner.kernels_),
        product_(*owner.product_),
        context_(context),
        thread_(thread),
        batch_(batch),
        rows_(rows),
        columns_(columns),
        a_(matrix(owner.operand(context, 0), product_.a, batch, product_.batches[0])),
        b_(matrix(owner.operand(context, 1), product_.b, batch, product_.batches[0])),
        panel_(context.workspaces[thread].floats + owner.loop_.workspace_size().floats),
        patches_(panel_ + PANEL_FLOATS),
        slab_(patches_ + PATCH_FLOATS),
        sums_(slab_ + SLAB_FLOATS) {
    // Panels of B are as even as can be, since a narrow one would leave the multipliers idle.
    const u32 count = divide_up(columns.size, PANEL_COLUMNS);
    for (u32 i = 0, first = 0; i < count; first += b_panels_[i++].columns.size) {
      b_panels_[i].columns = {first, divide_up(columns.size - first, count - i)};
    }
    b_panel_count_ = count;
  }

  /// Sums over the `inner` range of k, which is all of it or the given `part`.
  void run(Range inner, u32 part) {
    inner_ = inner;
    if (owner_.multiplies_vectors_ || inner.size == 0) return multiply_vectors(inner, part);
    for_each_stretch(0, inner.size, owner_.slab_depth_, [&](u32 done, u32 count) {
      const Range slab{inner.first + done, count};
      prepare_b(slab);
      if (product_.form == Form::CONVOLUTION) describe_columns(product_, slab.first, slab.size, patch_columns_);
      for_each_stretch(0, rows_.size, BLOCK_ROWS, [&](u32 row, u32 height) {
        const Range block{rows_.first + row, height};
        if (owner_.parts_ > 1) {
          const Grid sums = subgrid(owner_.part_sums(context_, batch_, part), block.first, columns_.first);
          return multiply_block(block, slab, sums, done > 0);
        }
        run_block(block, slab);
      });
    });
  }

 private:
  struct PanelOfB {
    Range columns;
    Grid grid;
  };

  std::span<PanelOfB> b_panels() { return {b_panels_, b_panel_count_}; }

  /// A from an element on, in its own type.
  NarrowLines narrow_a(u32 row, u32 k) const {
    const plan::Matrix &a = product_.a;
    const std::size_t within = a.transposed != 0 ? k + std::size_t{row} * a.leading : row + std::size_t{k} * a.leading;
    const plan::ProductStep &step = *owner_.step_;
    return {step.a_type, context_.slots[step.a.slot], step.a.offset + start_of(a, batch_, product_.batches[0]) + within,
            a.leading};
  }

  /// Reads A as it lies, for each column in turn. With several, a stretch of it stays in the cache meanwhile.
  void multiply_vectors(Range inner, u32 part) {
    const Grid sums = owner_.parts_ > 1 ? subgrid(owner_.part_sums(context_, batch_, part), rows_.first, columns_.first)
                                        : Grid{sums_, 1, TASK_ROWS + MAX_LANES};
    for (u32 j = 0; j < columns_.size; ++j) std::fill_n(subgrid(sums, 0, j).data, rows_.size, 0.0f);
    const bool transposed = product_.a.transposed != 0;
    for_each_stretch(0, rows_.size, transposed ? VECTOR_STRETCH : rows_.size, [&](u32 row, u32 height) {
      for_each_stretch(0, inner.size, transposed ? SLAB_FLOATS : VECTOR_STRETCH, [&](u32 done, u32 depth) {
        for (u32 j = 0; j < columns_.size; ++j) {
          Grid vector = subgrid(b_, inner.first + done, columns_.first + j);
          if (vector.step != 1) kernels_.copy({slab_, 1, 0}, std::exchange(vector, {slab_, 1, 0}), depth, 1);
          kernels_.multiply_vector(subgrid(sums, row, j).data, narrow_a(rows_.first + row, inner.first + done),
                                   transposed, vector.data, height, depth);
        }
      });
    });
    if (owner_.parts_ == 1) owner_.finish(context_, thread_, batch_, rows_, columns_, sums);
  }

  /// Accumulates straight into the destination only if the epilogue is a plain store. Any other epilogue may still have
  /// to read what lies there.
  void run_block(Range block, Range slab) {
    const u32 run = product_.run();
    const Strip tile{product_.position(block.first, columns_.first, batch_), 1, run, block.size, columns_.size};
    const bool is_one_tile = block.first % run + block.size <= run, adds = slab.first > inner_.first;
    const bool is_last = slab.first + slab.size == inner_.first + inner_.size;
    if (is_one_tile && block.size % kernels_.lanes == 0) {
      const auto destination = owner_.loop_.plain_destination(context_, tile);
      if (destination) return multiply_block(block, slab, *destination, adds);
    }
    // With a single slab, all blocks take turns in one place.
    const std::size_t place = slab.size == inner_.size ? 0 : (block.first - rows_.first) / BLOCK_ROWS;
    const Grid sums{sums_ + place * BLOCK_PITCH * columns_.size, 1, BLOCK_PITCH};
    Grid room[3];
    multiply_block(block, slab, sums, adds,
                   is_last && is_one_tile ? owner_.loop_.streams(context_, tile, room) : std::span<Grid>());
    if (is_last) owner_.finish(context_, thread_, batch_, block, columns_, sums);
  }

  void prepare_b(Range slab) {
    const Grid packed{slab_, 1, SLAB_PITCH};
    Grid source = subgrid(b_, slab.first, columns_.first);
    if (product_.form == Form::KERNEL_GRADIENT) {
      const u32 pixels = product_.pixels();
      for_each_stretch(slab.first, slab.size, pixels, [&](u32 done, u32 count) {
        const u32 pixel = (slab.first + done) % pixels, image = (slab.first + done) / pixels;
        const Grid planes =
            subgrid({b_.data, 1, pixels}, pixel, image * product_.n * product_.groups() + columns_.first);
        kernels_.copy(subgrid(packed, done, 0), planes, count, columns_.size);
      });
      source = packed;
    } else if (source.step != 1 && is_b_reused()) {
      return interleave_b(source, slab.size);
    }
    for (PanelOfB &panel : b_panels()) panel.grid = subgrid(source, 0, panel.columns.first);
  }

  bool is_b_reused() const { return rows_.size > 2 * owner_.panel_rows_; }

  /// Packs a panel of B at its first use if its columns are whole pages apart, since those would crowd into a few sets
  /// of the cache.
  void spread_out(PanelOfB &panel, u32 depth) const {
    constexpr u32 CROWDING_PITCH = 256;
    if (panel.grid.step != 1 || panel.grid.pitch % CROWDING_PITCH != 0 || !is_b_reused()) return;
    const Grid packed = subgrid({slab_, 1, SLAB_PITCH}, 0, panel.columns.first);
    kernels_.copy(packed, std::exchange(panel.grid, packed), depth, panel.columns.size);
  }

  /// Packs a transposed slab panel by panel, a few of its rows at a time.
  void interleave_b(const Grid &source, u32 depth) {
    constexpr u32 ROWS_AT_ONCE = 8, COPIED = 8;  // The excess of each copy is overwritten by the next.
    float *next = slab_;
    for (PanelOfB &panel : b_panels()) {
      panel.grid = {next, PANEL_COLUMNS, 1};
      next += std::size_t{depth} * PANEL_COLUMNS + COPIED;
    }
    for_each_stretch(0, depth, ROWS_AT_ONCE, [&](u32 row, u32 count) {
      for (const PanelOfB &panel : b_panels()) {
        const Grid from = subgrid(source, row, panel.columns.first);
        float *to = subgrid(panel.grid, row, 0).data;
        for (std::ptrdiff_t i = 0; i < count; ++i) {
          __builtin_prefetch(from.data + (i + ROWS_AT_ONCE) * from.step, 0, 2);
          std::memcpy(to + i * PANEL_COLUMNS, from.data + i * from.step, COPIED * sizeof(float));
        }
      }
    });
  }

  /// Multiplies one block, and meanwhile prefetches the same block of the epilogue's `streams`.
  void multiply_block(Range block, Range slab, const Grid &sums, bool adds, std::span<Grid> streams = {}) {
    Grid source = {};
    if (a_.data == nullptr && product_.a.transposed != 0) {
      kernels_.widen({patches_, 1, SLAB_PITCH}, narrow_a(block.first, slab.first), slab.size, block.size);
      source = {patches_, SLAB_PITCH, 1};
    } else if (a_.data == nullptr) {
      source = {patches_, 1, BLOCK_ROWS};
      kernels_.widen(source, narrow_a(block.first, slab.first), block.size, slab.size);
    } else if (!product_.has_images()) {
      source = subgrid(a_, block.first, slab.first);
    }
    if (product_.form == Form::KERNEL_GRADIENT) {
      describe_columns(product_, block.first, block.size, patch_columns_);
      kernels_.gather_patches({patches_, 1, SLAB_PITCH}, product_, a_.data, slab.first, slab.size, patch_columns_);
      source = {patches_, SLAB_PITCH, 1};
    }
    for (u32 row = 0; row < block.size; row += owner_.panel_rows_) {
      const Range rows{block.first + row, std::min(owner_.panel_rows_, block.size - row)};
      const u32 packets = divide_up(rows.size, kernels_.lanes);
      const Grid packed{panel_, 1, std::ptrdiff_t{packets} * kernels_.lanes}, unpacked = subgrid(source, row, 0);
      Panels panels{packed, {}, {}, slab.size, adds, nullptr, {}};
      if (product_.form == Form::CONVOLUTION) {
        kernels_.gather_patches(packed, product_, a_.data, rows.first, rows.size, patch_columns_);
      } else if (unpacked.step == 1) {
        panels.a = unpacked;
        if (!owner_.streams_a_) panels.packed_a = panel_;
      } else {
        // Lanes past the last row reach no result, but stale denormals there would slow the others.
        if (rows.size < packed.pitch) std::fill_n(panel_, packed.pitch * slab.size, 0.0f);
        kernels_.copy(packed, unpacked, rows.size, slab.size);
      }
      const bool is_b_new = rows.first == rows_.first && !owner_.streams_a_;
      for (u32 i = 0; i < b_panel_count_; ++i) {
        if (is_b_new) spread_out(b_panels_[i], slab.size);
        const auto &[columns, grid] = b_panels_[i];
        panels.b = grid;
        panels.sums = subgrid(sums, row, columns.first);
        panels.ahead = is_b_new && grid.step == 1 && i + 1 < b_panel_count_
                           ? Prefetch{{b_panels_[i + 1].grid.data, b_panels_[i + 1].grid.pitch, CACHE_LINE}, 1, 0}
                           : prefetch_of_a(unpacked, slab.size, i);
        for (const Grid &stream : streams) prefetch(subgrid(stream, row, columns.first), rows.size, columns.size);
        kernels_.multiply[packets - 1][columns.size - 1](panels);
        if (std::exchange(panels.packed_a, nullptr) != nullptr) panels.a = packed;
      }
    }
  }

  /// Returns what to prefetch while `panel` of A is multiplied by panel `i` of B. The next panel of A is cut into
  /// shares, and each of the last panels of B prefetches some of them. If B has many columns, the first panels prefetch
  /// the shares too, though the cache may drop them again. If B has few, there is little time, so a narrow panel looks
  /// further ahead.
  Prefetch prefetch_of_a(const Grid &panel, u32 depth, u32 i) const {
    constexpr u32 THIN_LEAD = 32;
    const u32 shares = std::max(CACHE_LINE, owner_.panel_rows_) / 8;
    const u32 fetchers = std::clamp(std::bit_floor(b_panel_count_), 2U, shares);
    const bool is_early = b_panel_count_ > 2 * shares && 2 * i < b_panel_count_;
    const u32 share = is_early ? i - 1 : b_panel_count_ - 1 - i;
    if (product_.has_images() || share >= fetchers) return {};
    const u32 row = std::max(owner_.panel_rows_, columns_.size <= FEW_COLUMNS ? THIN_LEAD : 0);
    if (panel.step != 1) {
      return {{subgrid(panel, row + 8 * share, 0).data, panel.step, CACHE_LINE},
              shares / fetchers,
              8 * panel.step * fetchers};
    }
    const Grid half = subgrid(panel, row + share / 2 * CACHE_LINE + CACHE_LINE - 1, share % 2 * (depth / 2));
    return {{half.data, half.pitch, 8 * half.pitch}, shares / fetchers, std::ptrdiff_t{CACHE_LINE} * fetchers / 2};
  }

  const CompiledProduct &owner_;
  const Kernels &kernels_;
  const plan::Product &product_;
  const Context &context_;
  u32 thread_, batch_;
  Range rows_, columns_, inner_ = {};
  Grid a_, b_;
  float *panel_, *patches_, *slab_, *sums_;
  PanelOfB b_panels_[TASK_COLUMNS / PANEL_COLUMNS];
  u32 b_panel_count_;
  PatchColumns patch_columns_;
};

CompiledProduct::CompiledProduct(const Kernels &kernels, const plan::ProductStep &step)
    : kernels_(&kernels),
      transposed_(has_few_rows(step) ? std::make_unique<plan::ProductStep>(plan::transposed(step)) : nullptr),
      step_(transposed_ ? transposed_.get() : &step),
      product_(&step_->product),
      loop_(kernels, step.epilogue, product_),
      panel_rows_(kernels.lanes * kernels.panel_packets) {
  const plan::Product &product = *product_;
  const bool is_matrix = !product.has_images();
  streams_a_ = is_matrix && product.a.transposed == 0 && product.n <= FEW_COLUMNS;
  multiplies_vectors_ = is_matrix && product.n <= (is_narrow(step_->a_type) ? MAX_VECTORS : 1);
  if (is_narrow(step_->a_type) && !is_matrix) widened_[0] = span_of(product, product.a, product.a_extent());
  if (is_narrow(step_->b_type)) widened_[1] = span_of(product, product.b, product.b_extent());

  constexpr u32 WANTED_TASKS = 32, SHALLOWEST_PART = 4 * SLAB_DEPTH;
  const u32 blocks = divide_up(product.m, BLOCK_ROWS) * divide_up(product.n, BLOCK_ROWS) * product.batch_count();
  const u32 parts =
      product.is_ragged() ? 1 : std::max(1U, std::min(WANTED_TASKS / blocks, product.k / SHALLOWEST_PART));
  part_depth_ = parts == 1 ? product.k : round_up(divide_up(product.k, parts), MAX_LANES);
  parts_ = divide_up(product.k, part_depth_);
  slab_depth_ = even_piece(part_depth_, streams_a_ ? STREAMED_SLAB_DEPTH : SLAB_DEPTH, MAX_LANES);
}

WorkspaceSize CompiledProduct::workspace_size() const {
  WorkspaceSize workspace_size = loop_.workspace_size();
  workspace_size.floats += PANEL_FLOATS + PATCH_FLOATS + SLAB_FLOATS + SUM_FLOATS;
  if (parts_ > 1) {
    workspace_size.shared_floats =
        std::size_t{round_up(product_->m, MAX_LANES)} * product_->n * product_->batch_count() * parts_;
  }
  workspace_size.shared_floats += widened_[0] + widened_[1];
  return workspace_size;
}

float *CompiledProduct::operand(const Context &context, u32 side) const {
  if (widened_[side] > 0) return context.shared + (side == 0 ? 0 : widened_[0]);
  const plan::Address address = side == 0 ? step_->a : step_->b;
  return side == 0 && is_narrow(step_->a_type) ? nullptr : context.slots[address.slot] + address.offset;
}

void CompiledProduct::widen_operand(const Context &context, u32 side) const {
  constexpr std::size_t PIECE = 1 << 14;
  const plan::Address address = side == 0 ? step_->a : step_->b;
  const std::size_t count = widened_[side];
  context.pool.for_each(static_cast<u32>(divide_up(count, PIECE)), 0.3 * static_cast<double>(count),
                        [&](u32, u32 item) {
                          const std::size_t first = item * PIECE;
                          const NarrowLines from{side == 0 ? step_->a_type : step_->b_type, context.slots[address.slot],
                                                 address.offset + first, 0};
                          kernels_->widen({operand(context, side) + first, 1, 0}, from,
                                          static_cast<u32>(std::min(PIECE, count - first)), 1);
                        });
}

Grid CompiledProduct::part_sums(const Context &context, u32 batch, u32 part) const {
  return subgrid({context.shared + widened_[0] + widened_[1], 1, round_up(product_->m, MAX_LANES)}, 0,
                 (batch * parts_ + part) * product_->n);
}

CompiledProduct::TaskSize CompiledProduct::choose_task_size(u32 threads) const {
  const plan::Product &product = *product_;
  // Packing a row of A or a column of B costs as much as multiplying it with this many of the other.
  const double row_cost = streams_a_ ? 4 : product.has_images() ? 16 : 8, column_cost = 8;
  const u32 fewest_down = divide_up(product.m, TASK_ROWS), fewest_across = divide_up(product.n, TASK_COLUMNS);
  TaskSize best;
  double least = std::numeric_limits<double>::infinity();
  for (u32 down = fewest_down; down < fewest_down + 4 * threads; down += divide_up(down, 32U)) {
    const u32 rows = round_up(divide_up(product.m, down), std::max(panel_rows_, MAX_LANES));
    for (u32 across = fewest_across; across < fewest_across + threads; across += divide_up(across, 8U)) {
      const u32 columns = std::min(product.n, round_up(divide_up(product.n, across), PANEL_COLUMNS));
      const u32 tasks = divide_up(product.m, rows) * divide_up(product.n, columns) * product.batch_count() * parts_;
      // Threads do not keep pace with each other, so the last task ends a fraction of a task late.
      const double rounds = divide_up(tasks, threads) + (threads > 1 ? 0.1 : 0.0);
      const double time = rounds * (rows + column_cost) * (columns + row_cost);
      if (time < least) least = time, best = {threads, rows, columns};
    }
    if (rows <= panel_rows_) break;
  }
  return best;
}

void CompiledProduct::run(const Context &context) {
  const plan::Product &product = *product_;
  const double multiplications = static_cast<double>(round_up(product.m, kernels_->lanes)) *
                                 (product.n + PANEL_COLUMNS) * product.k *
                                 (product.is_ragged() ? 1 : product.batch_count());
  const double cycles = multiplications / (2 * kernels_->lanes) + loop_.cycles();
  for (const u32 side : {0, 1}) {
    if (widened_[side] > 0) widen_operand(context, side);
  }
  const u32 threads = context.pool.threads_for(cycles);
  if (task_size_.threads != threads) task_size_ = choose_task_size(threads);
  if (product.is_ragged()) return run_ragged(context, cycles);
  const TaskSize size = task_size_;
  const u32 down = divide_up(product.m, size.rows), across = divide_up(product.n, size.columns);
  context.pool.for_each(across * down * parts_ * product.batch_count(), cycles, [&](u32 thread, u32 item) {
    const u32 column = item % across * size.columns, row = item / across % down * size.rows;
    const u32 part = item / across / down % parts_, batch = item / across / down / parts_;
    const Range rows{row, std::min(size.rows, product.m - row)};
    const Range columns{column, std::min(size.columns, product.n - column)};
    const Range inner{part * part_depth_, std::min(part_depth_, product.k - part * part_depth_)};
    Task(*this, context, thread, batch, rows, columns).run(inner, part);
  });
  if (parts_ > 1) join_parts(context);
}

void CompiledProduct::run_ragged(const Context &context, double cycles) {
  const plan::Product &product = *product_;
  const float *ends = context.slots[step_->offsets->slot] + step_->offsets->offset;
  ragged_columns_.clear();
  for (u32 group = 0, first = 0; group < product.batches[1]; ++group) {
    const Range own{first, plan::decode_index(ends[group]) - first};
    first += own.size;
    const bool cuts_k = product.form == Form::RAGGED_K;
    const Range columns = cuts_k ? Range{0, product.n} : own, inner = cuts_k ? own : Range{0, product.k};
    if (columns.size == 0) continue;
    for_each_stretch(0, columns.size, even_piece(columns.size, task_size_.columns, 1), [&](u32 done, u32 count) {
      ragged_columns_.push_back({group, {columns.first + done, count}, inner});
    });
  }
  const u32 height = task_size_.rows, down = divide_up(product.m, height);
  context.pool.for_each(down * static_cast<u32>(ragged_columns_.size()), cycles, [&](u32 thread, u32 item) {
    const auto &[group, columns, inner] = ragged_columns_[item / down];
    const Range rows{item % down * height, std::min(height, product.m - item % down * height)};
    Task(*this, context, thread, group, rows, columns).run(inner, 0);
  });
}

void CompiledProduct::join_parts(const Context &context) const {
  const plan::Product &product = *product_;
  constexpr u32 COLUMNS = 16;
  const u32 down = divide_up(product.m, BLOCK_ROWS), across = divide_up(product.n, COLUMNS);
  const double cycles = 0.5 * static_cast<double>(workspace_size().shared_floats) + loop_.cycles();
  context.pool.for_each(down * across * product.batch_count(), cycles, [&](u32 thread, u32 item) {
    const u32 row = item % down * BLOCK_ROWS, column = item / down % across * COLUMNS, batch = item / down / across;
    const Range rows{row, std::min(BLOCK_ROWS, product.m - row)},
        columns{column, std::min(COLUMNS, product.n - column)};
    const Grid total = subgrid(part_sums(context, batch, 0), row, column);
    for (u32 part = 1; part < parts_; ++part) {
      const Grid terms[] = {total, subgrid(part_sums(context, batch, part), row, column)};
      kernels_->apply[static_cast<u32>(plan::Op::ADD)](total, terms, rows.size, columns.size);
    }
    finish(context, thread, batch, rows, columns, total);
  });
}

// The few columns of some rows are consecutive in the result, so they go to the loop as one line.
void CompiledProduct::finish_transposed(const Context &context, u32 thread, u32 batch, Range rows,
                                        const Grid &sums) const {
  const u32 columns = product_->n;
  alignas(CACHE_LINE * sizeof(float)) float line[BLOCK_ROWS * MAX_VECTORS + MAX_LANES] = {};
  for_each_stretch(0, rows.size, BLOCK_ROWS, [&](u32 done, u32 count) {
    kernels_->copy({line, columns, 1}, subgrid(sums, done, 0), count, columns);
    const Strip strip{product_->position(rows.first + done, 0, batch), 1, product_->run(), count * columns, 1};
    loop_.finish_product(context, thread, strip, {line, 1, 0});
  });
}

void CompiledProduct::finish(const Context &context, u32 thread, u32 batch, Range rows, Range columns,
                             const Grid &sums) const {
  if (product_->form == Form::TRANSPOSED) return finish_transposed(context, thread, batch, rows, sums);
  const u32 run = product_->run();
  for_each_stretch(rows.first, rows.size, run, [&](u32 done, u32 count) {
    const Strip tile{product_->position(rows.first + done, columns.first, batch), 1, run, count, columns.size};
    loop_.finish_product(context, thread, tile, subgrid(sums, done, 0));
  });
}

}  // namespace primitiv::cpu
