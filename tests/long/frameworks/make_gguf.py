"""Downloads SmolLM2-135M-Instruct, and writes it in llama.cpp's format to the given path."""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401, for the weights' bfloat16
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file


def download(name):
    return Path(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", name))


config = json.loads(download("config.json").read_text())
writer = gguf.GGUFWriter(sys.argv[1], "llama")
writer.add_block_count(config["num_hidden_layers"])
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_head_count(config["num_attention_heads"])
writer.add_head_count_kv(config["num_key_value_heads"])
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
writer.add_rope_freq_base(config["rope_theta"])

tokenizer = json.loads(download("tokenizer.json").read_text())["model"]
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_token_list(sorted(tokenizer["vocab"], key=tokenizer["vocab"].get))
writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["merges"]])
writer.add_bos_token_id(config["bos_token_id"])
writer.add_eos_token_id(config["eos_token_id"])

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
half_a_head = config["hidden_size"] // config["num_attention_heads"] // 2
for name, weights in load_file(download("model.safetensors")).items():
    if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours, not a head's halves
        halves = weights.reshape(-1, 2, half_a_head, weights.shape[1])
        weights = halves.swapaxes(1, 2).reshape(weights.shape)
    values = weights.astype("f4" if weights.ndim == 1 else "f2")
    writer.add_tensor(names.get_name(name, [".weight"]), values)
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
