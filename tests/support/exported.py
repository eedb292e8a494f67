"""Calls an exported library from a C program that is written from its header, natively or under qemu-user."""

import re
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

TYPES = {"float": "f4", "double": "f8", "int64_t": "i8", "int32_t": "i4", "uint8_t": "u1", "bool": "?"}
# Each of Arm's targets runs on a processor that has nothing more, so that any other instruction stops the program.
ARM_PROCESSORS = {"aarch64": "cortex-a72", "aarch64-dot": "neoverse-n1", "aarch64-i8mm": "max,sve=off,pauth=off"}
COMPILERS = dict.fromkeys(ARM_PROCESSORS, "aarch64-linux-gnu-gcc")
EMULATORS = {
    name: ["qemu-aarch64", "-cpu", cpu, "-L", "/usr/aarch64-linux-gnu"] for name, cpu in ARM_PROCESSORS.items()
}

# A request is a function's number, a count of repeats, its sizes and its inputs. The answer is the status, the seconds
# that a call took on average, and all of its tensors. Those come whole, at the most elements that they can have, and
# after the sizes of the outputs if the function takes sizes. Each tensor is allocated apart, and aligned no better
# than it must be.
PROGRAM = """
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include "{header}"

static double now(void) {{
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}}

int main(void) {{
  {prefix}_state* state = {prefix}_create();
  int32_t request[2];
  while (fread(request, sizeof request, 1, stdin) == 1) {{
    if (request[0] < 0) {prefix}_reset(state);
    {cases}
    fflush(stdout);
  }}
  {prefix}_free(state);
  return 0;
}}
"""
CASE = """
    if (request[0] == {number}) {{
      int64_t sizes[{size_count} + 1];
      if (fread(sizes, sizeof *sizes, {size_count}, stdin) != {size_count}) return 1;
      {reads}
      double answer[2] = {{0, now()}};
      for (int i = 0; i < request[1]; ++i) answer[0] = {symbol}({arguments});
      answer[1] = (now() - answer[1]) / request[1];
      fwrite(answer, sizeof answer, 1, stdout);
      {writes}
    }}
"""


@dataclass
class Parameter:
    c_type: str
    name: str
    shape: list  # As the header words it: a number, the name of a size, or a question mark.
    count: int

    @property
    def is_input(self):
        return self.name.startswith("input")


@dataclass
class Function:
    sizes: list
    tensors: list


@dataclass
class Answer:
    status: int
    seconds: float
    inputs: list
    outputs: list


def functions_in(header):
    """Each method by its symbol."""
    functions = {}
    counts = dict(re.findall(r"#define (\w+)_COUNT (\d+)", header))
    for comments, symbol, rest in re.findall(r"((?://.*\n)+)int (\w+)\(\w+\* state(.*)\);", header):
        shapes = dict(re.findall(r"//   (\w+): \w+\(([\w?, ]*)\)", comments))
        tensors = [
            Parameter(c_type, name, re.findall(r"[\w?]+", shapes[name]), int(counts[f"{symbol}_{name}".upper()]))
            for c_type, name in re.findall(r"(\w+)\* (\w+)", rest)
        ]
        functions[symbol] = Function(re.findall(r"int64_t (size_\w+)", rest), tensors)
    return functions


def case_for(number, symbol, function):
    reads, writes = [], []
    sizes = [f"sizes[{index}]" for index in range(len(function.sizes))]
    if sizes:
        ranks = [len(each.shape) for each in function.tensors if not each.is_input and each.shape]
        arrays = [f"shapes + {sum(ranks[:index])}" for index in range(len(ranks))]
        writes.append(f"int64_t shapes[{sum(ranks)} + 1] = {{0}};")
        writes.append(f"if ({symbol}_sizes({', '.join(sizes + arrays)}) != 3 * (answer[0] == 3)) return 1;")
        writes.append(f"fwrite(shapes, sizeof *shapes, {sum(ranks)}, stdout);")
    for each in function.tensors:
        block = f"{each.name}, sizeof *{each.name}, {each.count}"
        reads.append(f"static {each.c_type}* {each.name};")
        reads.append(
            f"if (!{each.name}) {each.name} = ({each.c_type}*)calloc({each.count} + 1, sizeof *{each.name}) + 1;"
        )
        if each.is_input:
            reads.append(f"if (fread({block}, stdin) != {each.count}) return 1;")
        writes.append(f"fwrite({block}, stdout);")
    return CASE.format(
        number=number,
        symbol=symbol,
        size_count=len(sizes),
        arguments=", ".join(["state", *sizes, *(each.name for each in function.tensors)]),
        reads="\n".join(reads),
        writes="\n".join(writes),
    )


class Exported:
    """One state of the library that `relight compile -o STEM` wrote. Use it in a `with` statement."""

    def __init__(self, stem, target="host"):
        stem = Path(stem).resolve()
        header = stem.with_name(stem.name + ".h")
        (self.prefix,) = re.findall(r"typedef struct (\w+)_state", header.read_text())
        self.functions = functions_in(header.read_text())
        cases = [case_for(number, *function) for number, function in enumerate(self.functions.items())]
        source = PROGRAM.format(header=header.name, prefix=self.prefix, cases="".join(cases))
        program = stem.with_name(stem.name + "-caller")
        flags = ["-std=gnu99", "-O1", "-Wall", "-Wextra", "-Werror", "-Wl,-rpath,$ORIGIN", "-o", program]
        files = ["-I", stem.parent, "-x", "c", "-", "-L", stem.parent, f"-l{stem.name}"]
        subprocess.run([COMPILERS.get(target, "cc"), *flags, *files], input=source, text=True, check=True)
        command = [*EMULATORS.get(target, []), program]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.communicate()
        assert self.process.returncode == 0

    def reset(self):
        self.process.stdin.write(struct.pack("ii", -1, 0))

    def call(self, method, *inputs, repeats=1, **sizes):
        """The sizes that are not given are those of the inputs."""
        symbol = f"{self.prefix}_{method}"
        function = self.functions[symbol]
        given = list(zip([each for each in function.tensors if each.is_input], inputs, strict=True))
        shown = {word: size for each, array in given for word, size in zip(each.shape, array.shape, strict=True)}
        self.process.stdin.write(struct.pack("ii", list(self.functions).index(symbol), repeats))
        self.process.stdin.write(np.array([(shown | sizes)[name] for name in function.sizes], np.int64).tobytes())
        for parameter, array in given:
            assert array.dtype == TYPES[parameter.c_type]
            assert array.shape == tuple(int(word) if word.isdigit() else shown[word] for word in parameter.shape)
            self.process.stdin.write(array.tobytes().ljust(parameter.count * array.itemsize, b"\xff"))
        self.process.stdin.flush()
        status, seconds = struct.unpack("dd", self.process.stdout.read(16))
        shapes = [array.shape for array in inputs]
        for output in function.tensors[len(inputs) :]:
            shapes.append(self.read("i8", len(output.shape)) if function.sizes else list(map(int, output.shape)))
        arrays = [
            self.read(TYPES[each.c_type], each.count)[: int(np.prod(shape))].reshape(shape)
            for each, shape in zip(function.tensors, shapes, strict=True)
        ]
        return Answer(int(status), seconds, arrays[: len(inputs)], arrays[len(inputs) :])

    def read(self, dtype, count):
        return np.frombuffer(self.process.stdout.read(count * np.dtype(dtype).itemsize), dtype)

    def __call__(self, *inputs, method="forward"):
        """The outputs of a call that must succeed."""
        answer = self.call(method, *inputs)
        assert answer.status == 0
        return answer.outputs
