"""The API's paths, parameters, keys and schema names, which renaming a Python class or field would silently change.

After an intended change, run this with DECIBAN_UPDATE_SNAPSHOT=1.
"""

import json
import os
from pathlib import Path

SNAPSHOT_PATH = Path(__file__).with_name("openapi.json")


def remove_prose(value):
    if isinstance(value, list):
        return list(map(remove_prose, value))
    if isinstance(value, dict):
        return {
            key: remove_prose(item)
            for key, item in value.items()
            if not (key in ("description", "summary", "version") and isinstance(item, str))
        }
    return value


def test_openapi_description_equals_its_snapshot(serve, index):
    description = remove_prose(serve(index, writable=True).get("/openapi.json").json())
    if os.environ.get("DECIBAN_UPDATE_SNAPSHOT"):
        SNAPSHOT_PATH.write_text(json.dumps(description, indent=1) + "\n")
    assert description == json.loads(SNAPSHOT_PATH.read_text())
