"""Tiny models with seeded weights, of each architecture and with each setting that changes what it computes, as
transformers and timm save them."""

from pathlib import Path
from typing import Any

import timm
import tokenizers
import torch
import transformers
from safetensors.torch import save_file

DECODER = {
    "vocab_size": 344,
    "max_position_embeddings": 128,
    "hidden_size": 8,
    "intermediate_size": 12,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 8,
    "bos_token_id": 0,
    "eos_token_id": 0,
}
GPT2 = {"vocab_size": 344, "n_positions": 128, "n_embd": 8, "n_head": 2, "n_layer": 2, "eos_token_id": 0}
STRETCHED = {"rope_theta": 100.0, "factor": 4.0, "original_max_position_embeddings": 32}
LLAMA3 = STRETCHED | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
GEMMA_ROPE = {
    "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1000.0},
    "sliding_attention": {"rope_type": "default", "rope_theta": 50.0},
}
GEMMA = DECODER | {"sliding_window": 3, "sliding_window_pattern": 2, "query_pre_attn_scalar": 5}
WINDOW = {"use_sliding_window": True, "sliding_window": 3, "max_window_layers": 1}
# Each is a model_type and its settings.
LANGUAGE_MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "llama3": ("llama", DECODER | {"rope_parameters": LLAMA3, "tie_word_embeddings": True}),
    "mistral": ("mistral", DECODER | {"sliding_window": 4, "tie_word_embeddings": True}),
    "qwen2": ("qwen2", DECODER | WINDOW | {"tie_word_embeddings": True}),
    "qwen3": ("qwen3", DECODER | {"rope_parameters": STRETCHED | {"rope_type": "yarn"}, "tie_word_embeddings": True}),
    "gemma3": ("gemma3_text", GEMMA | {"rope_parameters": GEMMA_ROPE, "final_logit_softcapping": 3.0}),
    "llama-biases": ("llama", DECODER | {"attention_bias": True, "mlp_bias": True, "hidden_act": "gelu"}),
    "llama-linear": ("llama", DECODER | {"rope_parameters": STRETCHED | {"rope_type": "linear"}}),
    "qwen3-window": ("qwen3", DECODER | WINDOW | {"attention_bias": True}),
    "gemma3-plain": ("gemma3_text", GEMMA | {"tie_word_embeddings": False, "attn_logit_softcapping": 1.0}),
    "gpt2-scaled": ("gpt2", GPT2 | {"scale_attn_by_inverse_layer_idx": True, "activation_function": "relu"}),
    "gpt2-unscaled": ("gpt2", GPT2 | {"scale_attn_weights": False, "n_inner": 12, "tie_word_embeddings": False}),
    "gemma3-images": (
        "gemma3",
        {
            "text_config": GEMMA,
            "vision_config": {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
            | {"num_attention_heads": 1, "image_size": 8, "patch_size": 4},
            "mm_tokens_per_image": 4,
        },
    ),
}

WORDS = "the a cat dog sat ran on in mat park good bad film very not ##s ##ed . , !".split()
CLASSES: dict[str, Any] = {"id2label": {0: "no", 1: "maybe", 2: "yes"}, "label2id": {"no": 0, "maybe": 1, "yes": 2}}
ENCODER = {"hidden_size": 8, "intermediate_size": 12, "num_hidden_layers": 2, "num_attention_heads": 2} | CLASSES
TEXT = {"vocab_size": len(WORDS) + 4, "max_position_embeddings": 24, "pad_token_id": 1}
TEXT_CLASSIFIERS: dict[str, tuple[str, dict[str, Any]]] = {
    "bert": ("bert", ENCODER | TEXT),
    "roberta": ("roberta", ENCODER | TEXT | {"type_vocab_size": 1}),
    "distilbert": ("distilbert", TEXT | CLASSES | {"dim": 8, "hidden_dim": 12, "n_layers": 2, "n_heads": 2}),
    "xlm-roberta": ("xlm-roberta", ENCODER | TEXT | {"hidden_act": "gelu_new", "layer_norm_eps": 0.1}),
    "camembert": ("camembert", ENCODER | TEXT | {"hidden_act": "relu"}),
}

SIDE = 32
RESNET = {"embedding_size": 4, "hidden_sizes": [8, 16], "depths": [1, 2]} | CLASSES
IMAGE_CLASSIFIERS: dict[str, tuple[str, dict[str, Any]]] = {
    "vit": ("vit", ENCODER | {"image_size": SIDE, "patch_size": 8}),
    "transformers-resnet": ("resnet", RESNET | {"hidden_act": "silu", "downsample_in_bottleneck": True}),
    "timm-vit": ("vit_tiny_patch16_224", {"img_size": SIDE, "patch_size": 8, "embed_dim": 6, "depth": 2}),
    "vit-without-biases": ("vit", ENCODER | {"image_size": SIDE, "patch_size": 16, "qkv_bias": False}),
    "basic-resnet": ("resnet", RESNET | {"layer_type": "basic", "downsample_in_first_stage": True}),
    "timm-resnet": ("resnet50", {"channels": [2, 2, 4, 4], "layers": [1, 2, 1, 1], "act_layer": "gelu"}),
}


def randomize(model: Any) -> Any:
    """Biases and gains too, and large enough for every part to show in the logits."""
    torch.manual_seed(1)
    for name, parameter in model.state_dict().items():
        if name.endswith("running_var"):
            torch.nn.init.uniform_(parameter, 0.5, 2)
        elif parameter.is_floating_point():
            deviation = 0.4 if parameter.dim() < 4 else parameter[0].numel() ** -0.5
            torch.nn.init.normal_(parameter, parameter.dim() == 1 and name.endswith("weight"), deviation)
    return model


def write_model(kind: Any, description: tuple[str, dict[str, Any]], folder: Path, dtype: torch.dtype) -> None:
    model_type, settings = description
    config = transformers.AutoConfig.for_model(model_type, **settings)
    randomize(kind.from_config(config)).to(dtype).save_pretrained(folder)


def write_language_model(name: str, folder: Path) -> None:
    """Without a tokenizer."""
    write_model(transformers.AutoModelForCausalLM, LANGUAGE_MODELS[name], folder, torch.bfloat16)


def write_text_classifier(name: str, folder: Path) -> None:
    write_model(transformers.AutoModelForSequenceClassification, TEXT_CLASSIFIERS[name], folder, torch.float16)
    specials = ["[CLS]", "[PAD]", "[SEP]", "[UNK]"]
    vocabulary = {word: i for i, word in enumerate(specials + WORDS)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.add_special_tokens(specials)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
    (folder / "tokenizer.json").write_text(tokenizer.to_str() + "\n")


def write_image_classifier(name: str, folder: Path) -> None:
    """It takes images of SIDE pixels as they are."""
    architecture, settings = IMAGE_CLASSIFIERS[name]
    if name.startswith("timm"):
        sizes = {"input_size": (3, SIDE, SIDE), "crop_pct": 1.0}
        model = randomize(timm.create_model(architecture, num_classes=3, pretrained_cfg_overlay=sizes, **settings))
        folder.mkdir(parents=True)
        save_file(model.half().state_dict(), folder / "model.safetensors")
        names = {"label_names": list(CLASSES["label2id"])}
        timm.models._hub.save_config_for_hf(model, folder / "config.json", model_config=names, model_args=settings)
        return
    write_model(transformers.AutoModelForImageClassification, (architecture, settings), folder, torch.float16)
    numbers = {"image_mean": [0.2, 0.4, 0.6], "image_std": [0.3, 0.4, 0.5]}
    if architecture == "vit":
        transformers.ViTImageProcessor(size={"height": SIDE, "width": SIDE}, **numbers).save_pretrained(folder)
    else:
        transformers.ConvNextImageProcessor(size={"shortest_edge": SIDE}, crop_pct=1, **numbers).save_pretrained(folder)
