// Finds a tokenizer's added tokens in a text, in time that is linear in the text and in the tokens.
// It is an Aho-Corasick automaton of the reversed tokens. Run backwards, it gives the longest that starts at each byte.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

class TokenFinder {
 public:
  struct Match {
    std::size_t start = 0;
    std::uint32_t length = 0, id = 0;
  };

  // Takes each token's text and id.
  explicit TokenFinder(const std::map<std::string, std::uint32_t> &tokens = {}) {
    for (const auto &[text, id] : tokens) add(text, id);
    // Breadth first, since a state falls back to a shorter one.
    std::vector<std::uint32_t> queue = {ROOT};
    for (std::size_t i = 0; i < queue.size(); ++i) {
      const State &parent = states_[queue[i]];
      for (const auto &[byte, number] : parent.children) {
        State &child = states_[number];
        child.fallback = queue[i] == ROOT ? ROOT : advance(parent.fallback, byte);
        if (child.longest.length == 0) child.longest = states_[child.fallback].longest;
        queue.push_back(number);
      }
    }
  }

  // From left to right and without overlap. Of tokens that start at the same byte, the longest counts.
  std::vector<Match> find(std::string_view text) const {
    std::vector<Match> candidates, matches;
    std::uint32_t state = ROOT;
    for (std::size_t start = text.size(); start-- > 0;) {
      state = advance(state, text[start]);
      const Match &longest = states_[state].longest;
      if (longest.length > 0) candidates.push_back({start, longest.length, longest.id});
    }
    for (; !candidates.empty(); candidates.pop_back()) {
      if (matches.empty() || candidates.back().start >= matches.back().start + matches.back().length)
        matches.push_back(candidates.back());
    }
    return matches;
  }

 private:
  static constexpr std::uint32_t ROOT = 0;

  struct State {
    std::map<char, std::uint32_t> children;
    std::uint32_t fallback = ROOT;
    Match longest;
  };

  void add(const std::string &text, std::uint32_t id) {
    std::uint32_t state = ROOT;
    for (auto byte = text.rbegin(); byte != text.rend(); ++byte) {
      state = states_[state].children.try_emplace(*byte, states_.size()).first->second;
      if (state == states_.size()) states_.emplace_back();
    }
    states_[state].longest = {0, static_cast<std::uint32_t>(text.size()), id};
  }

  std::uint32_t advance(std::uint32_t state, char byte) const {
    for (;; state = states_[state].fallback) {
      const auto &children = states_[state].children;
      if (const auto child = children.find(byte); child != children.end()) return child->second;
      if (state == ROOT) return ROOT;
    }
  }

  std::vector<State> states_ = std::vector<State>(1);
};
