// Chooses the strips of a loop, lists its actions and gives them registers. interpreter.cc runs them.
#include "primitiv/devices/eigen/loop.h"

#include <algorithm>

namespace primitiv::cpu {

using plan::NONE;
using plan::Term;

namespace {

template <typename Visit>
void for_each_view(const plan::Loop &loop, const Visit &visit) {
  for (const Term &term : loop.terms) visit(term.view);
  for (const plan::Store &store : loop.stores) visit(store.view);
}

}  // namespace

CompiledLoop::CompiledLoop(const Kernels &kernels, const plan::Loop &loop, const plan::Product *product)
    : kernels_(&kernels), loop_(&loop) {
  if (product != nullptr) {
    shape_ = {0, 1, product->run(), 0, 0};
  } else if (loop_->rows) {
    choose_row_strips();
  } else {
    choose_map_strips();
  }
  std::vector<bool> evaluated(loop_->terms.size());
  for (const plan::Phase &phase : loop_->phases) {
    for (u32 term = 0; term < evaluated.size(); ++term) {
      if (!whole_rows_ && !loop_->terms[term].per_row) evaluated[term] = false;
    }
    Sweep &sweep = sweeps_.emplace_back();
    sweep.per_row = list_actions(phase.row_terms, phase.row_stores, {}, evaluated);
    sweep.per_position = list_actions(phase.terms, phase.stores, phase.reductions, evaluated);
    constexpr double CYCLES_PER_NUMBER = 0.4;
    cycles_ += CYCLES_PER_NUMBER * loop_->size * static_cast<double>(sweep.per_position.size());
    actions_ += static_cast<u32>(sweep.per_position.size());
  }
  assign_memory();
  if (product == nullptr) list_streams();
}

/// Lines end where the first axes of the views end, so that broadcasts and slices can be read in place. If a view is
/// transposed, which means that a slow axis has a stride within a cache line and a faster axis does not, strips extend
/// along both axes.
void CompiledLoop::choose_map_strips() {
  u32 line = loop_->size, transposed_line = 0;
  const auto consider = [&](const plan::View &view) {
    if (view.rank >= 2 && view.axes[0].size >= ViewWalk::SHORT_AXIS) line = std::min(line, view.axes[0].size);
    u32 before = 1, widest = 0;
    for (const auto [size, stride] : std::span(view.axes, view.rank)) {
      const u32 reach = std::min(stride, -stride);
      if (before >= ViewWalk::SHORT_AXIS && size >= 4 && reach > 0 && reach < std::min(widest, CACHE_LINE)) {
        transposed_line = before;
      }
      before *= size;
      widest = std::max(widest, reach);
    }
  };
  for_each_view(*loop_, consider);
  // Even short rows are faster to gather whole than element by element.
  constexpr u32 SHORTEST_GATHERED = 4;
  for (const Term &term : loop_->terms) {
    if (term.kind != Term::Kind::GATHER || term.view.rank < 2 || term.view.axes[0].stride != 1) continue;
    if (term.view.axes[0].size >= SHORTEST_GATHERED) line = std::min(line, term.view.axes[0].size);
  }

  constexpr u32 TRANSPOSED_WIDTH = 64;
  const u32 width = even_piece(line, transposed_line != 0 ? TRANSPOSED_WIDTH : STRIP_FLOATS, MAX_LANES);
  shape_ = {0, 1, transposed_line != 0 ? transposed_line : line, width, STRIP_FLOATS / width};

  // Strips also end where the next axes do, unless that would make them small.
  constexpr u32 SMALLEST_PLANE = 512;
  u32 plane = loop_->size;
  for_each_view(*loop_, [&](const plan::View &view) {
    u32 end = 1;
    for (u32 axis = 0; axis < view.rank && end <= shape_.pitch; ++axis) end *= view.axes[axis].size;
    if (end > shape_.pitch && end % shape_.pitch == 0 && end >= SMALLEST_PLANE) plane = std::min(plane, end);
  });
  plane_lines_ = plane / shape_.pitch;
  if (transposed_line == 0) shape_.height = even_piece(plane_lines_, shape_.height, 1);
}

/// Lanes lie across neighbouring rows if those are adjacent in memory or the rows are short, and else along each row.
void CompiledLoop::choose_row_strips() {
  const plan::Rows &rows = *loop_->rows;
  const RowAxis inner{rows.inner, 1, 1}, outer{rows.outer, rows.inner * rows.length, rows.inner * rows.parts};
  const u32 length = rows.part_length();
  constexpr u32 LONG_ROW = 32;
  // A scatter moves the neighbours that share an index together, even if they are few.
  const u32 wide_inner = loop_->scatters() ? 4 : 8;
  along_ = rows.inner < wide_inner && (length >= LONG_ROW || length >= rows.outer);
  const bool by_inner = along_ ? rows.inner > 1 : rows.inner >= wide_inner;
  // Threads that scatter into the same cache lines would take them from each other all the time.
  if (by_inner && loop_->scatters()) {
    const bool is_aligned = rows.inner % CACHE_LINE == 0;
    most_groups_ = std::max(rows.inner / (is_aligned ? 2 * CACHE_LINE : 8 * CACHE_LINE), 1U);
  }
  grouped_ = by_inner ? inner : outer;
  fixed_ = by_inner ? outer : inner;
  if (along_) {
    const u32 width = even_piece(length, STRIP_FLOATS / rows.inner / MAX_LANES * MAX_LANES, MAX_LANES);
    shape_ = {0, rows.inner, grouped_.position_stride, width, STRIP_FLOATS / width};
  } else {
    constexpr u32 LINES_OF_LONG_ROWS = 8;
    const u32 narrow_height = STRIP_FLOATS / round_up(std::min(grouped_.size, STRIP_FLOATS), MAX_LANES);
    const u32 height = length <= LONG_ROW ? length : std::max(LINES_OF_LONG_ROWS, narrow_height);
    shape_ = {0, grouped_.position_stride, rows.inner, STRIP_FLOATS / height / MAX_LANES * MAX_LANES, height};
  }
  whole_rows_ = length <= (along_ ? shape_.width : shape_.height);
}

std::vector<CompiledLoop::Action> CompiledLoop::list_actions(const std::vector<u32> &terms,
                                                             const std::vector<u32> &stores,
                                                             const std::vector<u32> &reductions,
                                                             std::vector<bool> &evaluated) {
  const auto add_access = [&](const plan::View &view, bool per_row) {
    accesses_.emplace_back(*kernels_, view, per_row ? grouped_.row_stride : shape_.step, shape_.pitch);
    return static_cast<u32>(accesses_.size() - 1);
  };
  std::vector<Action> actions;
  actions.reserve(terms.size() + reductions.size() + stores.size());
  for (const u32 id : terms) {
    const Term &term = loop_->terms[id];
    if (evaluated[id] || term.kind == Term::Kind::REDUCE) continue;
    evaluated[id] = true;
    const bool has_view =
        term.kind == Term::Kind::LOAD || term.kind == Term::Kind::GATHER || term.kind == Term::Kind::POSITION;
    const u32 access = has_view ? add_access(term.view, term.per_row) : NONE;
    actions.push_back({.kind = Action::Kind::EVALUATE, .copies = term.per_row, .term = id, .access = access});
  }
  for (const u32 id : reductions) actions.push_back({.kind = Action::Kind::REDUCE, .term = id});
  for (const u32 id : stores) {
    const plan::Store &store = loop_->stores[id];
    const u32 access = add_access(store.view, loop_->terms[store.term].per_row);
    actions.push_back({.kind = Action::Kind::STORE, .term = store.term, .store = id, .access = access});
  }
  return actions;
}

/// A loop with few actions has no arithmetic to overlap with its memory traffic, and a small one finds its arrays in
/// the cache.
void CompiledLoop::list_streams() {
  constexpr u32 SMALLEST_SIZE = 1 << 19, FEWEST_ACTIONS = 6;
  if (loop_->size < SMALLEST_SIZE || actions_ < FEWEST_ACTIONS) return;
  const auto add = [&](const auto &access) {
    const Stream stream{access.slot, access.view.offset, static_cast<u32>(bytes_of(access.type))};
    const bool is_new = std::ranges::count(streams_, stream) == 0;
    if (access.view.is_contiguous() && access.view.size() == loop_->size && is_new) streams_.push_back(stream);
  };
  for (const Term &term : loop_->terms) {
    if (term.kind == Term::Kind::LOAD) add(term);
  }
  for (const plan::Store &store : loop_->stores) {
    if (store.index == NONE) add(store);
  }
}

void CompiledLoop::assign_memory() {
  const std::vector<Term> &terms = loop_->terms;
  std::vector<Action *> actions;
  for (Sweep &sweep : sweeps_) {
    for (Action &action : sweep.per_row) actions.push_back(&action);
    for (Action &action : sweep.per_position) actions.push_back(&action);
  }

  // Which action made each number that is read, and which is the last to read it.
  std::vector<u32> maker(terms.size(), NONE), last_reader(actions.size(), 0), loads;
  for (u32 i = 0; i < actions.size(); ++i) {
    const Action &action = *actions[i];
    const auto read = [&](u32 term) {
      if (term != NONE) last_reader[maker[term]] = i;
    };
    if (action.kind == Action::Kind::STORE) {
      read(action.term);
      read(loop_->stores[action.store].index);
    } else {
      for (const u32 input : terms[action.term].inputs) read(input);
      maker[action.term] = i;
      if (terms[action.term].kind == Term::Kind::LOAD) loads.push_back(i);
    }
  }

  // A term is computed straight into the memory that it is stored to, unless what lies there is still to be read.
  std::vector<u32> spare;
  for (u32 i = 0; i < actions.size(); ++i) {
    Action &action = *actions[i];
    const Term &term = terms[action.term];
    if (action.kind == Action::Kind::STORE) {
      const plan::Store &store = loop_->stores[action.store];
      Action &source = *actions[maker[action.term]];
      bool direct = term.kind == Term::Kind::APPLY && store.index == NONE && !term.per_row && source.store == NONE &&
                    !is_narrow(store.type);
      for (const u32 load : loads) {
        const Term &loaded = terms[actions[load]->term];
        if (loaded.slot != store.slot || loaded.view != store.view) continue;
        direct = direct && last_reader[load] <= maker[action.term];
        if (last_reader[load] > i) actions[load]->copies = true;
      }
      if (direct) {
        source.store = action.store;
        source.access = action.access;
      }
    } else {
      maker[action.term] = i;
      // What is per row outlasts the sweeps over a row, which repeat, so it shares its register with nothing.
      if (term.per_row || spare.empty()) spare.push_back(registers_++);
      action.target = spare.back();
      spare.pop_back();
    }
    const auto release = [&](u32 id) {
      if (id == NONE || terms[id].per_row || last_reader[maker[id]] != i) return;
      const u32 target = actions[maker[id]]->target;
      if (std::find(spare.begin(), spare.end(), target) == spare.end()) spare.push_back(target);
    };
    if (action.kind != Action::Kind::STORE) std::for_each(term.inputs, term.inputs + 3, release);
  }
}

}  // namespace primitiv::cpu
