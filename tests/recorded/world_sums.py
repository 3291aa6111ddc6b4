"""A checksum of what a world file means, whatever the order of its entries."""

import hashlib
import json
from pathlib import Path


def world_sum(file):
    data = json.loads(Path(file).read_bytes())
    objects = {
        name: [sorted(zip(o["indices"], o["types"], strict=True)), {k: sorted(v) for k, v in o["neighbors"].items()}]
        for name, o in data["objects"].items()
    }
    meaning = json.dumps([data["grid_width"], data["grid_height"], objects], sort_keys=True)
    return hashlib.sha256(meaning.encode()).hexdigest()[:16]
