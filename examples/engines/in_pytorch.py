"""Runs SmolLM2 and trains distilgpt2, with eager norms and with normkit's: ./dev example pytorch"""

import copy
import sys
from statistics import median
from time import perf_counter
from typing import Any

import torch
from torch_norms import swap_norms
from transformers import AutoModelForCausalLM, AutoTokenizer

TEXT = (
    "A normalization layer rescales the activations of each token, so that their size stays the "
    "same from one block of the network to the next, however deep the network is."
)


def norms_of(model: Any) -> list[Any]:
    return [module for module in model.modules() if type(module).__name__.endswith("Norm")]


def widen_all_but_norms(model: Any) -> None:
    model.double()
    for norm in norms_of(model):
        norm.float()
        norm.register_forward_pre_hook(lambda _, inputs: inputs[0].float())
        norm.register_forward_hook(lambda _, inputs, y: y.double())


class Timed:
    """A model that records, for each step, its whole time and that of its norms' forward."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
        self.norms: list[float] = []
        self.whole: list[float] = []
        for norm in norms_of(model):
            norm.register_forward_pre_hook(lambda *_: self.count(-perf_counter()))
            norm.register_forward_hook(lambda *_: self.count(perf_counter()))

    def count(self, seconds: float) -> None:
        self.norms[-1] += seconds

    def step(self, tokens: Any, trains: bool) -> Any:
        self.norms.append(0)
        start = perf_counter()
        with torch.set_grad_enabled(trains):
            output = self.model(tokens, labels=tokens if trains else None)
        if trains:
            self.optimizer.zero_grad()
            output.loss.backward()
            self.optimizer.step()
        self.whole.append(perf_counter() - start)
        return output.loss.detach() if trains else output.logits[0]


def hold(what: str, differences: Any, bound: float) -> None:
    print(f"  {what} differ by at most {differences.max():.1e}")
    if not differences.max() <= bound:
        sys.exit(f"That is more than {bound:.0e}.")


def compare(name: str, trains: bool) -> None:
    model = AutoModelForCausalLM.from_pretrained(name).float().eval()  # eval: no dropout
    tokens = AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids
    swapped = copy.deepcopy(model)
    swap_norms(swapped)
    eager, ours = Timed(model), Timed(swapped)
    print(f"\n{name}, {'training' if trains else 'inference'} on {tokens.numel()} tokens")
    differences = []
    for _ in range(5):
        theirs, mine = eager.step(tokens, trains), ours.step(tokens, trains)
        differences.append((theirs - mine).abs())
        if trains:
            print(f"  loss: eager {theirs:.5f}, normkit {mine:.5f}")
    for what, times in ("the norms' forward", "norms"), ("a whole step", "whole"):
        a, b = (1e3 * median(getattr(timed, times)) for timed in (eager, ours))
        print(f"  ms in {what}: eager {a:.2f}, normkit {b:.2f}, lead {a / b:.2f}")
    each = torch.stack(differences)
    if trains:
        hold("the losses", each, 1e-4)
    else:
        hold("the logits after the first position", each[:, 1:], 1e-4)
        # Its activations are so large that eager's own logits are 3e-4 from those in float64.
        hold("those of the first position", each[:, 0], 3e-4)
        widen_all_but_norms(model)
        widen_all_but_norms(swapped)
        apart = eager.step(tokens, trains) - ours.step(tokens, trains)
        hold("with the rest of the model in float64, all logits", apart.abs(), 1e-4)


if __name__ == "__main__":
    compare("HuggingFaceTB/SmolLM2-135M", trains=False)
    compare("distilbert/distilgpt2", trains=True)
