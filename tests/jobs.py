"""Job files for tests."""

import json
from pathlib import Path


def write_job(path, source, output, *steps, **keys):
    """A step is its op, or a dict of its keys."""

    def lines(table):
        return [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in table.items()]

    text = lines({"input": str(source), "output": str(output), **keys})
    for step in steps:
        text += ["[[step]]", *lines({"op": step} if isinstance(step, str) else step)]
    Path(path).write_text("\n".join(text) + "\n", encoding="utf-8")
    return path
