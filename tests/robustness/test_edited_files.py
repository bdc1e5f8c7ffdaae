"""Model files whose checksums are right and whose contents are not."""

import json
import random
import zipfile

import pytest
from support.models import MODELS

import hoerl

WRONG = [None, -1, 10**30, 0.5, "text", [], [[]], {}, {"array": 0}, {"array": 999}, {"dict": [1]}]


def places(node):
    """Yield every container in some JSON with each of its keys."""
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@pytest.mark.parametrize("name", ["cox-lasso", "kernel-hinge", "additive", "subset", "density"])
def test_an_edited_manifest_loads_or_is_refused_by_name(name, tmp_path):
    path, draw, messages = tmp_path / "model", random.Random(0), []
    hoerl.save(MODELS[name].fit(*MODELS[name].data()), path)
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    for _ in range(60):
        manifest = json.loads(members["model.json"])
        node, key = draw.choice(list(places(manifest)))
        node[key] = draw.choice(WRONG)
        with zipfile.ZipFile(path, "w") as archive:
            for member, content in (members | {"model.json": json.dumps(manifest)}).items():
                archive.writestr(member, content)
        try:
            hoerl.load(path)
        except ValueError as error:
            messages.append(str(error))
    assert messages
    assert all(message.startswith(str(path)) for message in messages)
