"""to_gguf.py MODEL FILE: writes a model of the Llama family from Hugging Face as fp32 GGUF."""

import json
import sys
from pathlib import Path

import gguf
from transformers import AutoModelForCausalLM, AutoTokenizer


def main(name: str, path: Path) -> None:
    model = AutoModelForCausalLM.from_pretrained(name).float()
    config = model.config
    unfinished = path.with_suffix(".part")
    writer = gguf.GGUFWriter(unfinished, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])

    bpe = json.loads(AutoTokenizer.from_pretrained(name).backend_tokenizer.to_str())["model"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(bpe["vocab"], key=bpe["vocab"].get))
    writer.add_token_merges([" ".join(pair) for pair in bpe["merges"]])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for key, weight in model.named_parameters():
        values = weight.detach()
        if "q_proj" in key or "k_proj" in key:
            # llama.cpp rotates neighbours, where transformers rotates the halves of a head.
            values = (
                values.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
            )
        writer.add_tensor(names.get_name(key, try_suffixes=[".weight"]), values.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.rename(path)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
