"""Captures norm inputs, parameters and gradients from real models into tests/data.

Needs torch, transformers, diffusers and onnx, and downloads two small models from huggingface.co.
tests/data/README.md describes the format.

    python capture.py activations   # rewrites tests/data/activations/*.bin
    python capture.py conventions   # rewrites tests/data/conventions/*.bin
    python capture.py blocks        # rewrites tests/data/blocks/*.bin
"""

import argparse
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

TEXT = (
    "The lighthouse keeper climbed the stairs at dusk, trimmed the wick, and wrote in his log "
    "that the wind had turned to the north and that three ships had passed before the rain."
)
TOKENS = 24
DTYPE_CODES = {torch.float32: 0, torch.float64: 1, torch.bfloat16: 3}


def write(path: Path, tensors: dict[str, Tensor]) -> None:
    with path.open("wb") as file:
        for name, tensor in tensors.items():
            file.write(
                struct.pack("<16sii", name.encode(), DTYPE_CODES[tensor.dtype], tensor.dim())
            )
            file.write(struct.pack(f"<{tensor.dim()}q", *tensor.shape))
            file.write(tensor.detach().contiguous().flatten().view(torch.uint8).numpy().tobytes())


def exact(x: Tensor, dy: Tensor, module: Any, epsilon: float) -> dict[str, Tensor]:
    """The norm and its gradients, by PyTorch in float64."""
    stored = {"x": x, "weight": module.weight}
    if isinstance(module, nn.LayerNorm):
        stored["bias"] = module.bias
    wide = {name: value.detach().double().requires_grad_() for name, value in stored.items()}
    if "bias" in wide:
        y = nn.functional.layer_norm(wide["x"], x.shape[-1:], wide["weight"], wide["bias"], epsilon)
    else:
        y = nn.functional.rms_norm(wide["x"], list(x.shape[-1:]), wide["weight"], epsilon)
    gradients = torch.autograd.grad(y, list(wide.values()), dy.double())
    results = {f"d{name}": gradient for name, gradient in zip(wide, gradients, strict=True)}
    return {
        **stored,
        "dy": dy,
        "epsilon": torch.tensor([epsilon], dtype=torch.float64),
        "y": y,
        **results,
    }


def capture_layer(model_name: str, layer: str) -> dict[str, Tensor]:
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(model_name)
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(model_name, dtype=torch.float32)
    module = model.get_submodule(layer)
    seen: dict[str, Tensor] = {}

    def remember(_: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        output.retain_grad()
        seen.update(x=inputs[0], y=output)

    module.register_forward_hook(remember)
    tokens = tokenizer(TEXT, return_tensors="pt").input_ids
    model(tokens, labels=tokens).loss.backward()
    gradient = seen["y"].grad
    assert gradient is not None
    epsilon = module.eps if isinstance(module, nn.LayerNorm) else module.variance_epsilon
    print(f"{model_name} {layer}: largest feature {seen['x'].abs().max():.0f}")
    return exact(seen["x"][0, :TOKENS], gradient[0, :TOKENS], module, epsilon)


def onnx_operator(name: str, x: Tensor, parameters: list[Tensor]) -> Tensor:
    """One of ONNX's operators with axis=1 and its default epsilon, by ONNX's own evaluator."""
    import onnx
    from onnx.reference import ReferenceEvaluator

    names = ["x", "weight", "bias"][: 1 + len(parameters)]
    kind = onnx.TensorProto.FLOAT
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(name, names, ["y"], axis=1)],
        name,
        [onnx.helper.make_tensor_value_info(each, kind, None) for each in names],
        [onnx.helper.make_tensor_value_info("y", kind, None)],
    )
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 23)])
    feeds = {
        each: value.float().numpy() for each, value in zip(names, [x, *parameters], strict=True)
    }
    outputs: Any = ReferenceEvaluator(model).run(None, feeds)
    return torch.from_numpy(outputs[0]).bfloat16()


def library_modules() -> Iterator[tuple[str, Any, tuple[int, ...]]]:
    """Each model's own norm module, taken from a tiny model with its default configuration."""
    rows = (12, 256)
    small = {
        "hidden_size": 256,
        "num_hidden_layers": 1,
        "num_attention_heads": 4,
        "intermediate_size": 8,
    }
    decoder = {**small, "num_key_value_heads": 4, "head_dim": 64}
    models: list[tuple[str, dict[str, Any], str, tuple[int, ...]]] = [
        ("gpt2", {"n_embd": 256, "n_layer": 1, "n_head": 4}, "ln_f", rows),
        ("bert", small, "embeddings.LayerNorm", rows),
        ("t5", {"d_model": 256, "num_layers": 1}, "encoder.final_layer_norm", rows),
        ("llama", decoder, "norm", rows),
        ("qwen3", decoder, "layers.0.self_attn.q_norm", (12, 4, 64)),
        ("gemma", decoder, "norm", rows),
        ("cohere", decoder, "norm", rows),
        ("olmo2", decoder, "norm", rows),
        ("convnext", {"depths": [1, 1, 1, 1]}, "embeddings.layernorm", (4, 96, 3, 3)),
    ]
    for name, sizes, path, shape in models:
        auto_model: Any = transformers.AutoModel
        model = auto_model.from_config(transformers.AutoConfig.for_model(name, **sizes))
        yield name, model.get_submodule(path), shape
    yield "torch_layer", nn.LayerNorm(256), rows
    yield "torch_rms", nn.RMSNorm(256), rows


def random_like(shape: tuple[int, ...], mean: float, spread: float) -> Tensor:
    return (torch.randn(shape) * spread + mean).bfloat16()


def capture_conventions(folder: Path) -> None:
    torch.manual_seed(0)
    for name, module, shape in library_modules():
        module = module.bfloat16()
        for parameter in module.parameters():
            parameter.data += random_like(parameter.shape, 0, 0.3)
        # Rows from 1e-4 to 10 in size, so that a wrong epsilon shows.
        sizes = torch.logspace(-4, 1, shape[0]).reshape(-1, *[1] * (len(shape) - 1))
        x = (random_like(shape, 0.2, 1) * sizes).bfloat16()
        write(folder / f"{name}.bin", {"x": x, **dict(module.named_parameters()), "y": module(x)})
    x = (random_like((12, 4, 64), 0.2, 1) * torch.logspace(-4, 1, 12).reshape(-1, 1, 1)).bfloat16()
    weight, bias = random_like((4, 64), 1, 0.3), random_like((4, 64), 0, 0.3)
    y = onnx_operator("LayerNormalization", x, [weight, bias])
    write(folder / "onnx_layer.bin", {"x": x, "weight": weight, "bias": bias, "y": y})
    y = onnx_operator("RMSNormalization", x, [weight])
    write(folder / "onnx_rms.bin", {"x": x, "weight": weight, "y": y})


def capture_activations(folder: Path) -> None:
    write(folder / "distilgpt2.bin", capture_layer("distilbert/distilgpt2", "transformer.h.5.ln_1"))
    smollm = "HuggingFaceTB/SmolLM2-135M-Instruct"
    write(folder / "smollm2.bin", capture_layer(smollm, "model.layers.20.input_layernorm"))


def watch(block: Any, *paths: str) -> dict[str, Any]:
    """Records the arguments and the result of each submodule, as "PATH in" and "PATH out"."""
    seen: dict[str, Any] = {}
    for path in paths:

        def remember(_: nn.Module, inputs: Any, output: Any, path: str = path) -> None:
            seen.update({f"{path} in": inputs, f"{path} out": output})

        block.get_submodule(path).register_forward_hook(remember)
    return seen


def with_random_norms(block: Any) -> Any:
    for name, parameter in block.named_parameters():
        if "norm" in name and parameter.dim() == 1:
            parameter.data += random_like(parameter.shape, 0, 0.3)
    return block.eval()


def tiny_decoder(name: str, dtype: torch.dtype, **sizes: Any) -> Any:
    small = {"hidden_size": 128, "num_hidden_layers": 1, "intermediate_size": 8, "vocab_size": 64}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 4, "head_dim": 64}
    auto_model: Any = transformers.AutoModel
    config = transformers.AutoConfig.for_model(name, **small, **heads, **sizes)
    return with_random_norms(auto_model.from_config(config).to(dtype))


def qwen3_rotation() -> dict[str, Tensor]:
    from transformers.models.qwen3.modeling_qwen3 import apply_rotary_pos_emb

    model = tiny_decoder("qwen3", torch.float32)
    path = "layers.0.self_attn.q_norm"
    seen = watch(model, path, "rotary_emb")
    model(torch.arange(12)[None], position_ids=torch.arange(12)[None] * 97)
    cos, sin = seen["rotary_emb out"]
    q = seen[f"{path} out"].transpose(1, 2)
    return {
        "q": seen[f"{path} in"][0][0],
        "weight": model.get_submodule(path).weight,
        "cos": cos[0, :, None, :32],
        "sin": sin[0, :, None, :32],
        "y": apply_rotary_pos_emb(q, q, cos, sin)[0].transpose(1, 2)[0],
    }


def gemma2_sandwich() -> dict[str, Tensor]:
    model = tiny_decoder("gemma2", torch.bfloat16)
    layer = model.layers[0]
    seen = watch(layer, "input_layernorm", "post_attention_layernorm", "pre_feedforward_layernorm")
    model(torch.arange(12)[None])
    return {
        "stream": seen["input_layernorm in"][0],
        "x": seen["post_attention_layernorm in"][0],
        "weight": layer.post_attention_layernorm.weight,
        "y": seen["pre_feedforward_layernorm in"][0],
    }


def qwen3_next_gate() -> dict[str, Tensor]:
    from transformers.models.qwen3_next.modeling_qwen3_next import Qwen3NextRMSNormGated

    norm: Any = Qwen3NextRMSNormGated(128).bfloat16()
    norm.weight.data += random_like((128,), 0, 0.3)
    x, z = random_like((24, 128), 0, 1), random_like((24, 128), 0, 3)
    return {"x": x, "z": z, "weight": norm.weight, "y": norm(x, z)}


def dit_block() -> dict[str, Tensor]:
    from diffusers.models.attention import BasicTransformerBlock

    block: Any = BasicTransformerBlock(
        96, 2, 48, num_embeds_ada_norm=10, norm_type="ada_norm_zero", norm_elementwise_affine=False
    ).eval()
    seen = watch(block, "norm1", "attn1", "norm3", "ff")
    stream = torch.randn(2, 8, 96)
    block(stream, timestep=torch.tensor([3, 7]), class_labels=torch.tensor([1, 5]))
    _, gate, shift, scale, _ = seen["norm1 out"]
    return {
        "stream": stream,
        "x": seen["attn1 out"],
        "gate": gate[:, None],
        "scale": scale[:, None],
        "shift": shift[:, None],
        "sum": seen["norm3 in"][0],
        "y": seen["ff in"][0],
    }


def unet_block() -> dict[str, Tensor]:
    from diffusers.models.resnet import ResnetBlock2D

    block = with_random_norms(ResnetBlock2D(in_channels=64, temb_channels=16))
    seen = watch(block, "conv1", "time_emb_proj", "conv2")
    block(torch.randn(2, 64, 4, 5), torch.randn(2, 16))
    return {
        "x": seen["conv1 out"],
        "time": seen["time_emb_proj out"][:, :, None, None],
        "weight": block.norm2.weight,
        "bias": block.norm2.bias,
        "y": seen["conv2 in"][0],
    }


def capture_blocks(folder: Path) -> None:
    torch.manual_seed(0)
    for capture in [qwen3_rotation, gemma2_sandwich, qwen3_next_gate, dit_block, unet_block]:
        write(folder / f"{capture.__name__}.bin", capture())


def main() -> None:
    jobs: dict[str, Callable[[Path], None]] = {
        "activations": capture_activations,
        "conventions": capture_conventions,
        "blocks": capture_blocks,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("job", choices=jobs)
    job = parser.parse_args().job
    folder = Path(__file__).parents[1] / "data" / job
    folder.mkdir(exist_ok=True)
    jobs[job](folder)


if __name__ == "__main__":
    main()
