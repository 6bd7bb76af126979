"""Embeds instructions as vectors, with the same code in training and on the robot."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime

from realward_hardware.channels import Array
from realward_hardware.errors import InputError, missing_extra
from realward_hardware.instructions import Repertoire
from realward_hardware.manifest import EncoderRecord, Manifest
from realward_hardware.robots.arm import ENCODER
from realward_hardware.runtime import session_options
from realward_hardware.user_files import user_path

ONNX_EXPORTS = {ENCODER: "Xenova/all-MiniLM-L6-v2"}  # the same weights
MODEL, TOKENIZER = "onnx/model.onnx", "tokenizer.json"
MAX_TOKENS, MAX_CHARACTERS = 256, 4096
PROBE = "Pick up the RED cube, then push Zoë's 2 green balls into the bowl."
# Per element. Other processors differ by about 1e-6, and 8-bit weights by about 1e-2.
PROBE_TOLERANCE = 2e-4


class SentenceEncoder:
    """A Sentence-BERT model (Reimers and Gurevych, 2019): mean-pooled tokens, at unit length."""

    def __init__(self, name_or_folder: str | Path = ENCODER) -> None:
        try:
            from tokenizers import Tokenizer
        except ImportError as error:
            raise missing_extra("Encoding an instruction", "arm", error) from None
        self.name = str(name_or_folder)
        self.repertoire: Repertoire | None = None  # with one, other sentences are refused
        model, tokenizer = _files(self.name)
        try:
            self._tokenizer = Tokenizer.from_buffer(tokenizer.read_bytes())
            self._tokenizer.no_padding()
            self._tokenizer.no_truncation()
            self._session = onnxruntime.InferenceSession(
                str(model), session_options(), ["CPUExecutionProvider"]
            )
            self._inputs = [entry.name for entry in self._session.get_inputs()]
            self._probe = self._embed(PROBE)
        except Exception as error:  # neither library's errors have a narrower common base
            raise InputError(
                f"The sentence encoder in {tokenizer.parent} cannot be used: {error}"
            ) from None
        self.size = len(self._probe)

    def encode(self, texts: Sequence[str]) -> Array:
        """The (len(texts), size) float32 embeddings. Each text is encoded on its own."""
        if isinstance(texts, str):
            raise TypeError("encode takes a sequence of sentences, not one string")
        rows = {text: self._embed(text) for text in dict.fromkeys(texts)}
        if self.repertoire and (why := next(filter(None, map(self.repertoire.refusal, rows)), "")):
            raise InputError(why)
        return np.array([rows[text] for text in texts], np.float32).reshape(-1, self.size)

    def record(self) -> EncoderRecord:
        """The record that identifies this encoder in a manifest."""
        return EncoderRecord(self.name, PROBE, tuple(round(float(x), 6) for x in self._probe))

    def _embed(self, text: str) -> Array:
        if len(text) > MAX_CHARACTERS:
            raise InputError(
                f"An instruction has {len(text)} characters, over the limit of {MAX_CHARACTERS}."
            )
        try:
            text.encode()
        except UnicodeEncodeError:
            raise InputError(f"The instruction {text!r} is not valid Unicode.") from None
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        if ids.size > MAX_TOKENS:
            raise InputError(
                f"The instruction that starts {text[:40]!r} has {ids.size} tokens, "
                f"over the limit of {MAX_TOKENS}."
            )
        offered = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        tokens = self._session.run(None, {name: offered[name] for name in self._inputs})[0][0]
        mean = tokens.mean(axis=0)
        return mean / np.linalg.norm(mean)


def open_encoder(manifest: Manifest, name_or_folder: str | Path | None = None) -> SentenceEncoder:
    """Load a policy's sentence encoder, and verify that it is the one used in training.

    It defaults to the one that the manifest names. Its `encode` raises InputError for a sentence
    that the policy must not act on.
    """
    if (trained := manifest.encoder) is None:
        raise InputError("The policy's manifest names no sentence encoder.")
    encoder = SentenceEncoder(name_or_folder or trained.name)
    (probe,) = encoder.encode([trained.probe])
    same_size = len(probe) == len(trained.embedding)
    if not (same_size and np.abs(probe - trained.embedding).max() <= PROBE_TOLERANCE):
        raise InputError(
            f"The sentence encoder at {encoder.name} is not the one that the policy was trained "
            f"with ({trained.name}): it embeds a test sentence differently. "
            "Use the same weights, unquantised."
        )
    encoder.repertoire = Repertoire.of(manifest)
    return encoder


def _files(name: str) -> tuple[Path, Path]:
    """The paths of the network and tokenizer. A manifest can make it download only known names."""
    if name in ONNX_EXPORTS:
        return _download(ONNX_EXPORTS[name], MODEL), _download(ONNX_EXPORTS[name], TOKENIZER)
    folder = user_path(name)
    models = [path for path in (folder / MODEL, folder / "model.onnx") if path.is_file()]
    if not models or not (folder / TOKENIZER).is_file():
        raise InputError(
            f"The sentence encoder {name!r} is neither {' nor '.join(ONNX_EXPORTS)} "
            f"nor a folder with {MODEL} and {TOKENIZER}."
        )
    return models[0], folder / TOKENIZER


def _download(repository: str, file: str) -> Path:
    try:
        import huggingface_hub as hub
    except ImportError as error:
        raise missing_extra("Downloading the sentence encoder", "arm", error) from None
    if isinstance(cached := hub.try_to_load_from_cache(repository, file), str):
        return Path(cached)
    try:
        return Path(hub.hf_hub_download(repository, file))
    except Exception as error:  # the HTTP library, and so its errors, differ between releases
        raise InputError(
            f"The sentence encoder's {file} could not be downloaded from {repository} "
            f"({type(error).__name__}). Connect to the network once, or name a copy of the folder "
            f"that this makes elsewhere: hf download {repository} {MODEL} {TOKENIZER} "
            "--local-dir FOLDER"
        ) from None
