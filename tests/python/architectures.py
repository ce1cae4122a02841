"""Small, randomly initialised models of many architectures, each with a call to make."""

from functools import partial

import torch
from torch import nn


def image(size, batch=1):
    return torch.randn(batch, 3, size, size)


def tokens(batch, length):
    return torch.randint(3, 90, (batch, length))


def padded_text(batch=2, length=12):
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[1:, length * 2 // 3 :] = 0
    return {"input_ids": tokens(batch, length), "attention_mask": mask}


def from_timm(name, size=64, **options):
    import timm

    if options.pop("sized", False):
        options["img_size"] = size
    return timm.create_model(name, num_classes=10, **options), lambda n=1: ((image(size, n),), {})


def from_torchvision(name, shape=(3, 64, 64), **options):
    import torchvision

    model = torchvision.models.get_model(name, **options)
    return model, lambda n=1: ((torch.randn(n, *shape),), {})


def from_transformers(name, inputs=padded_text, **config):
    import transformers

    kind = getattr(transformers, name)
    return kind(kind.config_class(**config)), lambda n=1: ((), inputs())


def raft():
    import torchvision

    model = torchvision.models.optical_flow.raft_small()
    return model, lambda n=1: ((image(128, n), image(128, n)), {"num_flow_updates": 2})


ONE_EACH = (1, 1, 1, 1)
TIMM = {
    "resnet10t": {},
    "seresnext26d_32x4d": {"layers": ONE_EACH},
    "resnest14d": {},
    "res2net50_26w_4s": {"layers": ONE_EACH},
    "skresnet18": {"layers": ONE_EACH},
    "resnetblur18": {"layers": ONE_EACH},
    "test_efficientnet_gn": {},
    "test_efficientnet_evos": {},
    "test_nfnet": {"size": 32},
    "test_convnext": {},
    "convnextv2_atto": {"depths": ONE_EACH},
    "tf_efficientnet_lite0": {"size": 65},
    "mixnet_s": {},
    "ghostnet_050": {},
    "mobilenetv4_conv_small_050": {},
    "dla46_c": {},
    "test_vit": {"sized": True},
    "eva02_tiny_patch14_224": {"size": 56, "sized": True, "depth": 2},
    "beit_base_patch16_224": {"sized": True, "depth": 1, "embed_dim": 96},
    "cait_xxs24_224": {"sized": True, "depth": 2},
    "xcit_nano_12_p16_224": {"depth": 2},
    "swinv2_tiny_window8_256": {"sized": True, "depths": (2, 2), "num_heads": (3, 6)},
    "maxvit_pico_rw_256": {"sized": True},
    "pvt_v2_b0": {"depths": ONE_EACH},
    "coat_lite_tiny": {"sized": True, "serial_depths": ONE_EACH},
    "poolformer_s12": {},
    "gmlp_ti16_224": {"sized": True},
    "mobilevit_xxs": {},
    "efficientvit_b0": {},
    "edgenext_xx_small": {},
    "focalnet_tiny_srf": {},
    "halonet26t": {"size": 256},
    "sequencer2d_s": {"size": 56, "sized": True, "layers": ONE_EACH},
}

TORCHVISION = {
    "squeezenet1_1": {},
    "shufflenet_v2_x0_5": {},
    "googlenet": {"aux_logits": False, "init_weights": False},
    "densenet121": {},
    "regnet_y_400mf": {},
    "mnasnet0_5": {},
    "swin_t": {},
    "lraspp_mobilenet_v3_large": {"weights_backbone": None},
    "r2plus1d_18": {"shape": (3, 4, 32, 32)},
}

LAYERS = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}
ENCODER = {**LAYERS, "vocab_size": 99}
DECODER = {**ENCODER, "use_cache": False, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
GROUPED = {**DECODER, "num_key_value_heads": 2}
GPT = {"n_embd": 32, "n_layer": 2, "n_head": 4, "vocab_size": 99, "use_cache": False}
SEQUENCES = {
    "d_model": 32,
    "use_cache": False,
    **{f"{side}_layers": 1 for side in ("encoder", "decoder")},
    **{f"{side}_attention_heads": 4 for side in ("encoder", "decoder")},
    **{f"{side}_ffn_dim": 64 for side in ("encoder", "decoder")},
}
VISION = {**LAYERS, "image_size": 32, "patch_size": 8}


def text_pair():
    return {**padded_text(), "decoder_input_ids": tokens(2, 5)}


def pixels():
    return {"pixel_values": image(64)}


TRANSFORMERS = {
    "BertModel": ENCODER,
    "RobertaModel": ENCODER,
    "AlbertModel": {**ENCODER, "embedding_size": 16},
    "DebertaV2Model": {
        **ENCODER,
        "relative_attention": True,
        "pos_att_type": ["p2c", "c2p"],
        "position_buckets": 8,
    },
    "MPNetModel": ENCODER,
    "ModernBertModel": {**ENCODER, "pad_token_id": 0, "local_attention": 4},
    "ConvBertModel": {**ENCODER, "embedding_size": 32},
    "GPT2LMHeadModel": GPT,
    "GPTJForCausalLM": {**GPT, "rotary_dim": 4},
    "GPTNeoXForCausalLM": DECODER,
    "BloomForCausalLM": DECODER,
    "OPTForCausalLM": {**DECODER, "ffn_dim": 64, "word_embed_proj_dim": 16},
    "LlamaForCausalLM": GROUPED,
    "Qwen3ForCausalLM": {**GROUPED, "head_dim": 8},
    "Gemma2ForCausalLM": {**GROUPED, "head_dim": 8, "sliding_window": 4},
    "MixtralForCausalLM": {**GROUPED, "num_local_experts": 4},
    "MambaForCausalLM": {**DECODER, "state_size": 4},
    "T5ForConditionalGeneration": {
        **{"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 1, "num_heads": 4},
        **{"vocab_size": 99, "use_cache": False, "inputs": text_pair},
    },
    "BartModel": {**SEQUENCES, "vocab_size": 99, "inputs": text_pair},
    "WhisperModel": {
        **SEQUENCES,
        "max_source_positions": 20,
        "inputs": lambda: {
            "input_features": torch.randn(2, 80, 40),
            "decoder_input_ids": tokens(2, 5),
        },
    },
    "Wav2Vec2ForCTC": {
        **ENCODER,
        **{"conv_dim": (16,) * 7, "num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2},
        "inputs": lambda: {"input_values": torch.randn(1, 4000)},
    },
    "CLIPModel": {
        "text_config": {**ENCODER, "eos_token_id": 2},
        "vision_config": VISION,
        "inputs": lambda: {**padded_text(), "pixel_values": image(32, 2)},
    },
    "Dinov2Model": {**VISION, "inputs": pixels},
    "YolosForObjectDetection": {**VISION, "image_size": (32, 48), "inputs": pixels},
    "SegformerForSemanticSegmentation": {"depths": ONE_EACH, "inputs": pixels},
}

MODELS = {
    **{name: partial(from_timm, name, **options) for name, options in TIMM.items()},
    **{name: partial(from_torchvision, name, **options) for name, options in TORCHVISION.items()},
    **{name: partial(from_transformers, name, **config) for name, config in TRANSFORMERS.items()},
    "raft_small": raft,
}


@torch.no_grad()
def unsettle(model, make_call):
    """Moves parameters off the initial values behind which a dropped term would hide."""
    for name, parameter in model.named_parameters():
        is_uniform = parameter.min() == parameter.max()
        if is_uniform and name.endswith("bias"):
            parameter.normal_(0, 0.1)
        elif is_uniform and parameter.numel() == max(parameter.shape, default=1):
            parameter.uniform_(0.3, 0.9)
        elif parameter.dim() > 1 and parameter.numel() > 1:
            # Tiny weights would make attention uniform, or leave a head with only its bias.
            usual = parameter[0].numel() ** -0.5
            if parameter.std() < usual / 2:
                parameter.normal_(0, usual)

    # Fresh statistics would let activations vanish or explode with depth.
    norms = [m for m in model.eval().modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)]
    if norms:
        for norm in norms:
            norm.train().momentum = None
            norm.eps = max(norm.eps, 1e-2)
        args, kwargs = make_call(4)
        model(*args, **kwargs)
    return model.eval()


def build(name):
    """Gives the model, and a function that makes positional and keyword arguments for it."""
    model, make_call = MODELS[name]()
    return unsettle(model, make_call), make_call
