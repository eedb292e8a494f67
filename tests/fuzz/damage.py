"""Run archives with random damage to their source or pickles. Each must end in a result or a clear error.

    PYTHONPATH=build/dev:tests/support build/venv/bin/python tests/fuzz/damage.py [--count 1000] [--seed 0] [MODEL...]

Those that do not are kept in build/damaged. A MODEL gets its traced inputs, or else 2 x 4 floats.
"""

import argparse
import random
import re
import resource
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import relight
from archives import archive, members_of, zipped
from programs import PROGRAMS

MOST_SECONDS = 20
MOST_BYTES = 4 << 30
TOKEN = re.compile(rb"[A-Za-z_][\w.]*|\d+|\s+|.", re.DOTALL)
NUMBERS = [0, 1, -1, 2, 3, 7, 255, 65536, 2**31 - 1, 2**31, 2**62, 2**63 - 1, -(2**63), 0.5, "None", "[]"]


def damage_bytes(data, chance):
    at, length = chance.randrange(len(data)), chance.choice([1, 1, 1, 2, 4, 16])
    elsewhere = chance.randrange(len(data))
    new = chance.choice([b"", chance.randbytes(length), data[elsewhere:][:length], bytes([data[at] ^ 1]), b"\xff"])
    return data[:at] + new + data[at + chance.choice([0, len(new), len(new), length]) :]


def damage_source(text, chance):
    """Mostly in ways that leave it well-formed, so that they reach beyond the parser."""
    how = chance.choice(["number", "number", "name", "name", "line", "bytes"])
    if how == "bytes":
        return damage_bytes(text, chance)
    parts = text.splitlines(keepends=True) if how == "line" else TOKEN.findall(text)
    pattern = {"number": rb"\d+", "name": chance.choice([rb"torch\.\w+", rb"[a-z_]\w*"]), "line": rb"(?s).*"}[how]
    if places := [i for i, part in enumerate(parts) if re.fullmatch(pattern, part)]:
        other = str(chance.choice(NUMBERS)).encode() if how == "number" else parts[chance.choice(places)]
        parts[chance.choice(places)] = other
    return b"".join(parts)


def damaged(members, chance):
    ending = chance.choice([".py", ".py", ".pkl"])
    names = [name for name in members if name.endswith((ending, ".debug_pkl") if ending == ".pkl" else ending)]
    (name,) = chance.choices(names, [len(members[name]) for name in names])
    data = members[name]
    for _ in range(chance.choice([1, 1, 1, 2, 4])):
        data = (damage_source if ending == ".py" else damage_bytes)(data or b" ", chance)
    return zipped(members | {name: data})


def outcome(path, level, inputs):
    line = [Path(relight.__file__).with_name("relight"), "run", path, f"-O{level}", "--threads=1", *inputs]
    try:
        done = subprocess.run(
            line,
            capture_output=True,
            timeout=MOST_SECONDS,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES)),
        )
    except subprocess.TimeoutExpired:
        return "FAILED: no end"
    if done.returncode == 0:
        return "result"
    if 1 <= done.returncode <= 4 and b"error: " in done.stderr:
        return f"error with status {done.returncode}"
    return f"FAILED: status {done.returncode}: {done.stderr[:200].decode(errors='replace').strip()}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", type=Path, metavar="MODEL")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--timeout", default="10", help="the command's own, which ends a loop that damage made endless")
    options = parser.parse_args()
    originals = [members_of(archive(module)) for module in PROGRAMS.values()]
    originals += [members_of(path.read_bytes()) for path in options.models]

    Path("build/damaged").mkdir(parents=True, exist_ok=True)
    tally, longest = Counter(), 0
    for number in range(options.count):
        chance = random.Random(f"{options.seed} {number}")
        members, level = chance.choice(originals), chance.choice([0, 1, 2, 2])
        path = Path(f"build/damaged/{options.seed}-{number}-O{level}.pt")
        path.write_bytes(damaged(members, chance))
        inputs = [] if any(name.endswith("/traced_inputs.pkl") for name in members) else ["-i", "2x4"]
        start = time.monotonic()
        result = outcome(path, level, [*inputs, "--timeout", options.timeout])
        longest = max(longest, time.monotonic() - start)
        if result.startswith("FAILED"):
            print(path, result, flush=True)
        else:
            path.unlink()
        tally[result.split(":")[0]] += 1
    print(", ".join(f"{count} {result}" for result, count in sorted(tally.items())))
    print(f"at most {longest:.1f} s and {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10} MB")
    return "FAILED" in tally


if __name__ == "__main__":
    sys.exit(main())
