"""Write the dashboards' JSON files. With --check, only fail if one is stale."""

import json
import sys
from pathlib import Path

import causes
import latency
import overview


def main(check: bool) -> None:
    for source in [overview, latency, causes]:
        path = Path(__file__).parent.with_name(f"{source.__name__}.json")
        text = json.dumps(source.dashboard(), indent=1) + "\n"
        if not check:
            path.write_text(text)
        elif path.read_text() != text:
            sys.exit(f"{path} is stale; run: python3 -B {__file__}")


if __name__ == "__main__":
    main("--check" in sys.argv[1:])
