#!/usr/bin/env python3
"""Times the tree workload in DyNet (`pip install dynet38`), with its automatic batching, on one CPU thread."""

import json
import random
import statistics
import time

import dynet_config

dynet_config.set(autobatch=1, mem=1024)
import dynet as dy  # noqa: E402  It reads its settings when it is imported.

WORDS, WIDTH, CLASSES, TREES, FEWEST_LEAVES, MOST_LEAVES = 10000, 150, 5, 25, 10, 30
WINDOWS, STEPS_IN_WINDOW = 5, 10


class TreeLstm:
    """The model of `Tree` in dynamic.cc."""

    def __init__(self) -> None:
        self.parameters = dy.ParameterCollection()
        self.words = self.parameters.add_lookup_parameters((WORDS, WIDTH))
        self.cell = self.linear(2 * WIDTH, 5 * WIDTH)
        self.out = self.linear(WIDTH, CLASSES)

    def linear(self, inputs: int, outputs: int) -> list[dy.Parameters]:
        return [self.parameters.add_parameters(outputs), self.parameters.add_parameters((outputs, inputs))]

    def grow(self, leaves: int, losses: list[dy.Expression]) -> tuple[dy.Expression, dy.Expression]:
        if leaves == 1:
            word = self.words[random.randrange(WORDS)]
            return dy.tanh(word), word
        on_left = random.randint(1, leaves - 1)
        left_h, left_c = self.grow(on_left, losses)
        right_h, right_c = self.grow(leaves - on_left, losses)
        joined = dy.affine_transform([*self.cell, dy.concatenate([left_h, right_h])])
        gates = [joined[start : start + WIDTH] for start in range(0, 5 * WIDTH, WIDTH)]
        kept = dy.cmult(dy.logistic(gates[2]), left_c) + dy.cmult(dy.logistic(gates[3]), right_c)
        c = dy.cmult(dy.logistic(gates[0]), dy.tanh(gates[1])) + kept
        h = dy.cmult(dy.logistic(gates[4]), dy.tanh(c))
        losses.append(dy.pickneglogsoftmax(dy.affine_transform([*self.out, h]), random.randrange(CLASSES)))
        return h, c


def main() -> None:
    model = TreeLstm()
    optimizer = dy.SimpleSGDTrainer(model.parameters, learning_rate=0.01)
    optimizer.set_clip_threshold(0)

    def window() -> float:
        start = time.perf_counter()
        for _ in range(STEPS_IN_WINDOW):
            dy.renew_cg()
            losses: list[dy.Expression] = []
            for _ in range(TREES):
                model.grow(random.randint(FEWEST_LEAVES, MOST_LEAVES), losses)
            dy.average(losses).backward()
            optimizer.update()
        return (time.perf_counter() - start) / STEPS_IN_WINDOW

    window()
    seconds = statistics.median(window() for _ in range(WINDOWS))
    print(json.dumps({"workload": "tree", "device": "cpu", "mode": "DyNet, batching", "us": round(1e6 * seconds, 1)}))


if __name__ == "__main__":
    main()
