"""Which file a `local:` name stands for."""

import sys
from fnmatch import fnmatchcase

import pytest

from tasuki._utils.hub import hub_path
from tasuki.errors import MissingExtra, ModelError
from tasuki.models.local import files, gguf_path


@pytest.fixture
def listing(tmp_path, monkeypatch):
    """The files of a stand-in repository, which "downloads" to `tmp_path`."""
    names = []

    def download(repo, wanted, *, extra):
        patterns = [wanted] if isinstance(wanted, str) else wanted
        for name in names:
            if any(fnmatchcase(name, pattern) for pattern in patterns):
                (tmp_path / name).touch()
        return tmp_path / wanted if isinstance(wanted, str) else tmp_path

    monkeypatch.setattr(files, "hub_path", download)
    return names


@pytest.mark.parametrize(
    ("name", "offered", "chosen"),
    [
        ("owner/m-GGUF", ["m-F16.gguf", "m-Q8_0.gguf", "m-Q4_K_M.gguf"], "m-Q4_K_M.gguf"),
        ("owner/m-gguf", ["m-f16.gguf", "m-q8_0.gguf"], "m-q8_0.gguf"),
        ("owner/m/m-F16.gguf", ["m-F16.gguf", "m-Q4_K_M.gguf"], "m-F16.gguf"),
    ],
)
def test_one_file_of_a_gguf_repository_is_fetched(listing, tmp_path, name, offered, chosen):
    listing += offered
    assert [gguf_path(name)] == list(tmp_path.iterdir()) == [tmp_path / chosen]


def test_a_vision_projector_is_not_taken_for_the_model(listing):
    listing += ["mmproj-Q8_0.gguf", "vision-Q8_0.gguf"]
    assert gguf_path("owner/vision-GGUF").name == "vision-Q8_0.gguf"


def test_a_repository_with_no_usual_size_asks_for_a_file(listing):
    listing += ["m-IQ1_S.gguf"]
    with pytest.raises(ModelError, match=r"Name one: 'local:owner/m-GGUF/FILE\.gguf'"):
        gguf_path("owner/m-GGUF")


def test_another_architecture_is_refused_before_its_weights_are_fetched(monkeypatch):
    asked = []
    monkeypatch.setattr(
        files, "hub_path", lambda *args, extra: asked.extend(args[1]) or hub_path(*args, extra=extra)
    )
    with pytest.raises(ModelError, match="its architecture is 'gpt2'"):
        gguf_path("distilbert/distilgpt2")
    assert asked == ["config.json", "tokenizer.json"]


def test_a_folder_of_gguf_files_asks_for_one(tmp_path):
    (tmp_path / "m.gguf").touch()
    with pytest.raises(ModelError, match="name it"):
        gguf_path(str(tmp_path))


def test_a_missing_package_names_the_extra(tmp_path, monkeypatch):
    (tmp_path / "model.safetensors").touch()
    monkeypatch.delitem(sys.modules, "tasuki.models.local.convert", raising=False)
    monkeypatch.setitem(sys.modules, "gguf", None)
    with pytest.raises(MissingExtra, match="'local' extra"):
        gguf_path(str(tmp_path))
