"""Runs nets in real Caffe2: oracle.py QUESTIONS.npz ANSWERS.npz. Needs Caffe2's own Python.

A question has the keys NAME|init, NAME|net, NAME|wanted and NAME|in|BLOB. Its answer has
NAME|out|BLOB for each wanted blob, or NAME|error.
"""

import sys

import numpy as np
from caffe2.python import workspace


def answer(questions, name):
    workspace.ResetWorkspace()
    workspace.RunNetOnce(questions[f"{name}|init"].tobytes())
    for key in questions:
        if key.startswith(f"{name}|in|"):
            workspace.FeedBlob(key.split("|")[2], questions[key])
    workspace.RunNetOnce(questions[f"{name}|net"].tobytes())
    for blob in questions[f"{name}|wanted"]:
        value = workspace.FetchBlob(str(blob))
        yield f"{name}|out|{blob}", value.astype("S") if value.dtype == object else value


def main(source, target):
    workspace.GlobalInit(["caffe2", "--caffe2_log_level=3"])
    questions = dict(np.load(source))
    answers = {}
    for name in {key.split("|")[0] for key in questions}:
        try:
            answers.update(answer(questions, name))
        except RuntimeError as error:
            answers[f"{name}|error"] = np.array(str(error).partition("\nframe")[0])
    np.savez(target, **answers)


if __name__ == "__main__":
    main(*sys.argv[1:])
