"""Download a small BERT model and write it as a GGUF file for llama.cpp.

A model with a classifier becomes a reranker, and any other gives embeddings.
Usage: convert_encoder.py MODEL DOWNLOAD_FOLDER OUTPUT_FILE
"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal
from huggingface_hub import snapshot_download

# The head of a cross-encoder, which llama.cpp's table of names lacks.
HEAD = {"pooler.dense": "cls", "classifier": "cls.output"}


def write_architecture(writer: gguf.GGUFWriter, config: dict[str, Any], ranks: bool) -> None:
    """Describe the network's dimensions."""
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.RANK if ranks else gguf.PoolingType.MEAN)
    for add, key in [
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_layer_norm_eps, "layer_norm_eps"),
        (writer.add_token_type_count, "type_vocab_size"),
    ]:
        add(config[key])


def write_tokenizer(writer: gguf.GGUFWriter, folder: Path) -> None:
    """Copy the word pieces. BERT marks those within a word, and llama.cpp those at its start."""
    pieces = (folder / "vocab.txt").read_text(encoding="utf-8").removesuffix("\n").split("\n")
    special = [piece.startswith("[") and piece.endswith("]") for piece in pieces]
    writer.add_tokenizer_model("bert")
    writer.add_token_list(
        [
            piece if is_special else piece[2:] if piece.startswith("##") else "\u2581" + piece
            for piece, is_special in zip(pieces, special, strict=True)
        ]
    )
    kinds = gguf.TokenType
    writer.add_token_types([kinds.CONTROL if it else kinds.NORMAL for it in special])


def write_weights(writer: gguf.GGUFWriter, folder: Path, blocks: int, ranks: bool) -> None:
    """Copy the weights, which are 32-bit."""
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.BERT, blocks)
    with SafetensorsLocal(folder / "model.safetensors") as tensors:
        for source, tensor in tensors.items():
            layer, kind = source.removeprefix("bert.").rsplit(".", 1)
            if kind == "position_ids" or (layer in HEAD and not ranks):
                continue
            values = tensor.mmap_bytes().view(np.float32).reshape(tensor.shape)
            writer.add_tensor(f"{HEAD.get(layer) or names[layer]}.{kind}", values)


def main(model: str, folder: Path, output: Path) -> None:
    """Download `model` into `folder` and convert it into `output`."""
    files = ["config.json", "vocab.txt", "model.safetensors"]
    snapshot_download(model, local_dir=folder, allow_patterns=files)
    config = json.loads((folder / "config.json").read_bytes())
    ranks = config["architectures"] == ["BertForSequenceClassification"]
    writer = gguf.GGUFWriter(output, "bert")
    write_architecture(writer, config, ranks)
    write_tokenizer(writer, folder)
    write_weights(writer, folder, config["num_hidden_layers"], ranks)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
