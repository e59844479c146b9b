"""Makes the repository that is served: a copy of models/, with the hub's two files added."""

from __future__ import annotations

import hashlib
import shutil
from pathlib import Path

from examples.quickstart import hub
from scripts.shell import DEPS, provide, say

HERE = Path(__file__).resolve().parent
MODELS = HERE / "models"
CACHE = DEPS / "embeddings"

MINILM = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
# Each file's place in the repository.
FILES = {
    "tokenizer/1/tokenizer.json": hub.File(
        "tokenizer.json", 711661, "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0"
    ),
    "minilm/1/model.onnx": hub.File(
        "onnx/model.onnx",
        90387606,
        "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
    ),
}


def _recipe() -> str:
    """Changes with every file of the repository, so that an old copy is not served."""
    lines = [
        f"{hashlib.sha256(file.read_bytes()).hexdigest()} {file.relative_to(MODELS)}"
        for file in sorted(MODELS.rglob("*"))
        if file.is_file()
    ]
    return "\n".join([*lines, *(f"{file.sha256} {place}" for place, file in FILES.items())])


def prepare(cache: Path = CACHE) -> Path:
    """Returns the repository, which needs nothing outside it. Raises hub.HubError."""
    repository = cache / "embedding_models"
    downloads = cache / "downloads" / REVISION

    def fill() -> None:
        shutil.copytree(MODELS, repository, dirs_exist_ok=True)
        for place, file in FILES.items():
            download = downloads / file.name
            if not download.is_file():
                say(f"Fetching {file.name} of {MINILM} from the Hugging Face hub")
                download.parent.mkdir(parents=True, exist_ok=True)
                hub.fetch(MINILM, REVISION, file, downloads)
            shutil.copyfile(download, repository / place)

    return provide(repository, _recipe(), fill)
