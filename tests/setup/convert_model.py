"""Download SmolLM2-135M-Instruct and write it as an 8-bit GGUF file for llama.cpp.

llama.cpp's own converter needs PyTorch, which is far larger than this model.
Usage: convert_model.py DOWNLOAD_FOLDER OUTPUT_FILE
"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal
from huggingface_hub import snapshot_download
from numpy.typing import NDArray

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
Q8 = gguf.GGMLQuantizationType.Q8_0


def write_architecture(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    """Describe the network's dimensions."""
    writer.add_name(MODEL)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    for add, key in [
        (writer.add_vocab_size, "vocab_size"),
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_rope_freq_base, "rope_theta"),
    ]:
        add(config[key])


def write_tokenizer(writer: gguf.GGUFWriter, folder: Path) -> None:
    """Copy the byte-pair vocabulary, its merges and the chat template."""
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    vocabulary: dict[str, int] = tokenizer["model"]["vocab"]
    kinds = [gguf.TokenType.NORMAL] * len(vocabulary)
    for added in tokenizer["added_tokens"]:
        if added["special"]:
            kinds[added["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.__getitem__))
    writer.add_token_types(kinds)
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def interleave_rotary(rows: NDArray[Any], head_size: int) -> NDArray[Any]:
    """Put rows i and i + head_size / 2 of each head side by side: llama.cpp rotates neighbours."""
    order = np.arange(len(rows)).reshape(-1, 2, head_size // 2).transpose(0, 2, 1)
    return rows[order.ravel()]


def write_weights(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    """Quantise the matrices; the norms' vectors stay 32-bit."""
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    with SafetensorsLocal(folder / "model.safetensors") as tensors:
        for source, tensor in tensors.items():
            stored = gguf.GGMLQuantizationType[tensor.dtype]
            values = gguf.dequantize(tensor.mmap_bytes(), stored).reshape(tensor.shape)
            name = names[source.removesuffix(".weight")] + ".weight"
            if ".attn_q." in name or ".attn_k." in name:
                values = interleave_rotary(values, head_size)
            if values.ndim == 1:
                writer.add_tensor(name, values)
            else:
                writer.add_tensor(name, gguf.quantize(values, Q8), raw_dtype=Q8)


def main(folder: Path, output: Path) -> None:
    """Download into `folder` and convert into `output`."""
    snapshot_download(MODEL, local_dir=folder, allow_patterns=["*.json", "model.safetensors"])
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(output, "llama")
    write_architecture(writer, config)
    write_tokenizer(writer, folder)
    write_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
