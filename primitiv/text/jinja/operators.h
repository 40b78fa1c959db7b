// What Python's operators, subscripts and loops do with values.
#pragma once

#include "primitiv/text/common/value.h"

namespace primitiv::text::jinja {

bool is_true(const Value &value);
bool are_equal(const Value &a, const Value &b);
bool is_less(const Value &a, const Value &b);
/// `symbol` is an operator of arithmetic or comparison, `~`, `in` or `not in`.
Value apply_operator(std::string_view symbol, const Value &a, const Value &b);

/// A list of what a loop visits: a list's items, a dict's keys or a string's characters. What is undefined has none.
Value sequence_of(const Value &value);
std::size_t length_of(const Value &value);

/// `object.name` and `object[key]`. As in Jinja, each falls back on the other, and what is missing is undefined.
Value attribute_of(const Value &object, const std::string &name);
Value item_of(const Value &object, const Value &key);
Value slice_of(const Value &object, const Value &start, const Value &stop, const Value &step);

}  // namespace primitiv::text::jinja
