"""Compiles calls that mix Nodes, Tensors and Parameters, each of which must give one error with advice."""

import os
import re
import subprocess
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COMPILERS = [os.environ[name] for name in ("CXX", "OTHER_CXX") if os.environ.get(name)]
OPENING = """#include <primitiv/primitiv.h>
using namespace primitiv;
namespace F = functions;
extern Node n;
extern Tensor t;
extern Parameter p, q;
extern nn::TransformerBlock block;
"""

PAIRS = ["n, t", "t, n", "p, n", "n, p", "t, p", "p, q"]
OF_TWO = """add subtract multiply divide pow maximum minimum equal not_equal less less_equal greater greater_equal
    matmul linear batched_matmul layer_norm rms_norm embedding mean_squared_error huber_loss sigmoid_cross_entropy
    conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d""".split()
MISTAKES = [
    *(pair.replace(",", f" {operator}") for operator in ["+", "-", "*", "/", "+=", "-=", "*=", "/="] for pair in PAIRS),
    *(f"F::{name}({pair})" for name in OF_TWO for pair in PAIRS),
    "F::tanh(F::matmul(p, n) + n).to_vector()",
    "F::linear(n, n, t)",
    "F::where(t, n, 0)",
    'F::einsum("ij,jk->ik", p, n)',
    "F::gather(n, t, 0)",
    "F::scatter_add(n, t, 0, 4)",
    "F::softmax_cross_entropy(n, t, 0)",
    "F::group_norm(n, 2, n, p)",
    "F::batch_norm(n, p, p, {n, n}, 0)",
    "F::conv2d(n, p, 0, 0, 1, 1, 1, 1)",
    "F::conv2d(n, p, {.stride = 2})",
    "F::cross_entropy(n, t, 0, {.label_smoothing = 0.1f})",
    "F::attention(n, n, n, {.heads = 2}, t)",
    "F::attention(n, n, n, {}, {}, t)",
    "F::concat({n, t}, 0)",
    "F::batch::concat({p, n})",
    "block(n, t)",
    "block(n, {}, t)",
    "block.self_attn.attend(n, t)",
]

CORRECT = """
template <typename A, typename B> concept Adds = requires(A &a, B &b) { a + b; };
template <typename A, typename B> concept Multiplies = requires(A &a, B &b) { F::matmul(a, b); };
template <typename A, typename B> concept Joins = requires(A &a, B &b) { F::concat({a, b}, 0); };
static_assert(Adds<Node, Node> && Adds<Tensor, int> && !Adds<Node, Tensor> && !Adds<Parameter, Node>);
static_assert(Multiplies<Tensor, Tensor> && !Multiplies<Node, Tensor> && !Multiplies<Parameter, Node>);
static_assert(Joins<Node, Node> && Joins<Tensor, Tensor> && !Joins<Node, Tensor>);
static_assert(std::is_invocable_v<std::minus<>, Node, Node> && !std::is_invocable_v<std::minus<>, Node, Tensor>);

// A function's name still stands for one function once its Var is given.
const auto product = F::matmul<Node>;
const std::function<Tensor(const Tensor &, const Tensor &)> loss = F::mean_squared_error<Tensor>;
Node (*const convolve)(const Node &, const Node &, const F::ConvolutionOptions &) = F::conv1d;

// A program's own overloads for mixed arguments are preferred.
namespace own {
using namespace F;
Node operator*(Parameter &weight, const Node &x);
Node operator+(Node x, Tensor offset);
template <typename Var> Var linear(const Var &x, const Parameter &weight);
Node operator*(const Parameter &weight, float k);
Node call() { return linear(p * n + t, p) + p * 0.5; }
}

Node correct() {
  t += t;
  n += F::concat({n, n}, 0) + F::concat({&n, &n}, 0) + F::greater(1, n) + F::layer_norm(n, n, {});
  return block(F::attention(n, n, n, {.heads = 2}, {}, n), {}, F::conv2d(n, n, {.stride = {2, 1}}));
}
"""


def compile_text(compiler, text):
    is_clang = "clang" in subprocess.check_output([compiler, "--version"], text=True)
    options = ["-std=c++20", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only", "-xc++"]
    options += ["-ferror-limit=0", "-Wno-unused-const-variable"] if is_clang else []
    command = [compiler, *options, f"-I{ROOT}", f"-I{os.environ['GENERATED']}", "-"]
    environment = os.environ | {"LC_ALL": "C"}
    return subprocess.run(command, input=OPENING + text, env=environment, capture_output=True, text=True, check=False)


class MixedArguments(unittest.TestCase):
    def test_each_mistake_gives_one_error_that_says_what_to_write(self):
        text = "#line 1\n" + "".join(f"void f{i}() {{ {call}; }}\n" for i, call in enumerate(MISTAKES))
        for compiler in COMPILERS:
            messages = compile_text(compiler, text).stderr
            errors = re.findall(r"^<stdin>:(\d+):\d+: error: (.*)", messages, re.MULTILINE)
            for number, call in enumerate(MISTAKES, 1):
                with self.subTest(compiler=compiler, call=call):
                    own = [error for line, error in errors if int(line) == number]
                    self.assertEqual(len(own), 1, own)
                    self.assertRegex(own[0], r"cannot be mixed.*F::parameter<Node>\(p\).*F::input<Node>\(t\)")
            self.assertEqual(messages.count(": error: "), len(MISTAKES))
            self.assertNotIn("candidate", messages)

    def test_correct_programs_and_their_constraints_are_unaffected(self):
        for compiler in COMPILERS:
            result = compile_text(compiler, CORRECT)
            self.assertEqual(result.returncode, 0, result.stderr)


if __name__ == "__main__":
    unittest.main()
