"""Trains dfencoder's autoencoders on made-up events, exports them, and notes dfencoder's answers.

    autoencoder_maker.py FOLDER [all]

It runs in PyTorch's environment. To renew data/autoencoder, remove it and run in tests/e2e:
    export WHELK_PYTORCH_ENV=../../.deps/pytorch PYTHONPATH=../..:../../python
    ../../.deps/python/test/bin/python -m harness.autoencoders
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from dfencoder import AutoEncoder

from whelk.pipeline import PipelineError
from whelk.pipeline.export import ACTIVATIONS, export_dfencoder

SCALERS = {"bytes": "standard", "seconds": "gauss_rank", "load": "none", "at": "standard"}
SMALL = {"encoder_layers": [16, 8], "decoder_layers": [16], "scaler": SCALERS}


def events(count, seed):
    random = np.random.default_rng(seed)
    service = random.choice(4, count, p=[0.5, 0.3, 0.15, 0.05])
    hours = 9 + 2 * service + random.normal(0, 2, count) + 24 * random.integers(0, 90, count)
    frame = pd.DataFrame(
        {
            "at": pd.Timestamp("2024-01-01") + pd.to_timedelta((hours * 3600).round(), "s"),
            "bytes": (random.lognormal(7 + service / 2, 0.4)).astype(int),
            "seconds": random.exponential(1 + service).round(1),  # many ties
            "load": random.normal(service / 4, 0.2).round(4),
            "encrypted": (service % 2 == 0) ^ (random.random(count) < 0.05),
            "direction": np.where(random.random(count) < 0.7, "in", "out").astype(object),
            "service": np.array(["web", "mail; relay", "Zürich", 'say "hi"'], object)[service],
            "port": np.array([443, 25, 22, 53], object)[service],
            "num": random.choice(["x", "y", "z"], count).astype(object),  # an output's own name
        }
    )
    for name in ("seconds", "load", "direction", "service"):
        frame.loc[random.random(count) < 0.04, name] = None
    return frame


def odd_events(count):
    frame = events(count, seed=2)
    frame.loc[0, "bytes"], frame.loc[1, "seconds"], frame.loc[2, "seconds"] = 40_000, 500.0, -1.0
    frame.loc[3, "service"], frame.loc[4, "port"], frame.loc[5, "direction"] = "ftp", 8080, "up"
    frame.loc[6, "at"] = pd.NaT
    frame.loc[7, "encrypted"] = not frame.loc[7, "encrypted"]
    return frame


def top_features(model, frame):
    data = model.prepare_df(frame)
    num, binary, codes = model.compute_targets(data)
    with torch.no_grad():
        restored = model.forward(data)
    losses = [model.mse(restored[0], num), model.bce(restored[1], binary)]
    losses += [model.cce(logits, code)[:, None] for logits, code in zip(restored[2], codes)]
    names = [*model.num_names, *model.bin_names, *model.categorical_fts]
    return [names[index] for index in torch.cat(losses, dim=1).argmax(dim=1)]


def train(frame, epochs, **options):
    torch.manual_seed(0)
    np.random.seed(0)
    model = AutoEncoder(progress_bar=False, device="cpu", batch_size=100, **options)
    model.fit(frame, epochs=epochs)
    return model


def make(folder, name, tested, columns=slice(None), epochs=3, **options):
    training = events(600, seed=1).loc[:, columns]
    model = train(training, epochs, **options)
    export_dfencoder(model, folder / "models" / name, training, max_batch_size=64)
    usual, losses = model.get_anomaly_score(training), model.get_anomaly_score(tested)
    return {
        "reconstruct_loss": losses.tolist(),
        "zscore": (abs(losses - usual.mean()) / usual.std()).tolist(),
        "top_feature": top_features(model, tested),
    }


def refusal(folder, model):
    try:
        export_dfencoder(model, folder / "refused")
    except PipelineError as error:
        return str(error)


def main(folder, everything=False):
    torch.set_num_threads(1)
    tested = odd_events(1000 if everything else 150)
    answers = {"events": make(folder, "events", tested, epochs=30, **SMALL)}
    if everything:
        answers["defaults"] = make(folder, "defaults", tested, slice("bytes", None), epochs=10)
        answers["dropout"] = make(folder, "dropout", tested, encoder_dropout=0.2, **SMALL)
        answers["ranks"] = make(folder, "ranks", tested, ["bytes", "load"], scaler="gauss_rank")
        answers["flags"] = make(folder, "flags", tested, ["load", "encrypted", "direction"])
        answers["words"] = make(folder, "words", tested, ["service", "port"])
        for name in ACTIVATIONS:
            answers[name] = make(folder, name, tested, activation=name, **SMALL)
        constant = AutoEncoder()
        constant.build_model(tested[["bytes"]].assign(still=1.0))
        refusals = [refusal(folder, model) for model in (AutoEncoder(), constant)]
        (folder / "refusals.json").write_text(json.dumps(refusals))
    tested.to_csv(folder / "events.csv", index=False)
    (folder / "answers.json").write_text(json.dumps(answers) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), everything=len(sys.argv) > 2)
