import json
from dataclasses import replace
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import torch

from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_hardware.robots import arm
from realward_hardware.sentences import MODEL, ONNX_EXPORTS, SentenceEncoder, open_encoder

PLAIN = Manifest("so101", "arm", 30.0, (arm.INSTRUCTION,), (arm.JOINT_TARGET,), 0)


@pytest.fixture(scope="module")
def encoder():
    return SentenceEncoder()


@pytest.fixture
def copy(encoder, tmp_path):
    model = Path(huggingface_hub.try_to_load_from_cache(ONNX_EXPORTS[arm.ENCODER], MODEL))
    (tmp_path / "model.onnx").symlink_to(model)
    (tmp_path / "tokenizer.json").write_bytes((model.parents[1] / "tokenizer.json").read_bytes())
    return tmp_path


def test_embeddings_equal_those_of_the_original_weights(encoder):
    from transformers import BertModel, BertTokenizer

    texts = ["Lift the RED cube.", "", "pousse la sphère 球 " + "very " * 150 + "far", "lift"]
    tokens = BertTokenizer.from_pretrained(arm.ENCODER)(texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        hidden = BertModel.from_pretrained(arm.ENCODER)(**tokens).last_hidden_state
    expected = torch.nn.functional.normalize((hidden * tokens.attention_mask[..., None]).sum(1))
    ours = encoder.encode(texts)
    assert ours.dtype == np.float32 and ours.shape == (4, *arm.INSTRUCTION.shape)
    np.testing.assert_allclose(ours, expected, atol=1e-5)
    assert np.array_equal(encoder.encode(texts[-1:]), ours[-1:])


@pytest.mark.parametrize(
    ("text", "cause"), [("a " * 300, "302 tokens"), ("a" * 5000, "5000"), ("\udcff", "Unicode")]
)
def test_text_that_cannot_be_encoded_whole_is_refused(encoder, text, cause):
    with pytest.raises(InputError, match=cause):
        encoder.encode([text])


def test_a_manifest_proves_its_encoder_and_only_then_mentions_one(encoder, copy):
    PLAIN.write(copy)
    assert "encoder" not in (copy / "manifest.json").read_text()
    with pytest.raises(InputError, match="names no sentence encoder"):
        open_encoder(Manifest.read(copy))
    replace(PLAIN, encoder=encoder.record()).write(copy)
    manifest = Manifest.read(copy)
    assert manifest.encoder == encoder.record()
    assert np.array_equal(open_encoder(manifest, copy).encode(["go"]), encoder.encode(["go"]))
    with pytest.raises(InputError, match="says to stop"):
        open_encoder(manifest, copy).encode(["go", "stop"])

    tokenizer = json.loads((copy / "tokenizer.json").read_bytes())
    tokenizer["normalizer"]["lowercase"] = False
    (copy / "tokenizer.json").write_text(json.dumps(tokenizer))
    with pytest.raises(InputError, match="not the one that the policy was trained with"):
        open_encoder(manifest, copy)


def test_a_cached_copy_needs_no_network_and_a_failed_download_says_what_to_do(encoder, monkeypatch):
    def unreachable(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", unreachable)
    assert SentenceEncoder().record() == encoder.record()
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    with pytest.raises(InputError, match=r"could not be downloaded.*--local-dir"):
        SentenceEncoder()


def test_a_damaged_or_absent_folder_is_refused(copy):
    (copy / "model.onnx").unlink()
    with pytest.raises(InputError, match="nor a folder with"):
        SentenceEncoder(copy)
    (copy / "model.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(InputError, match="cannot be used"):
        SentenceEncoder(copy)
