"""Pretrained vision-language models as driving teachers. `transformers` loads only when used."""

DEFAULT_VLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
DEFAULT_CLIP = "google/siglip-base-patch16-224"
