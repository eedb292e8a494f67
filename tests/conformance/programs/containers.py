"""Tuples, named tuples, lists and dicts."""

from typing import NamedTuple

import torch
from support import Cases, registrar
from torch import Tensor, nn, randn

CASES: Cases = {}
case = registrar(CASES)


@case(lambda: [((randn(2), (n, 1.5), "a"),) for n in (3, -1, 0)])
class Tuples(nn.Module):
    """Nested and starred unpacking, slices, negative indices, and tuples of one and no element."""

    def forward(
        self, packed: tuple[Tensor, tuple[int, float], str]
    ) -> tuple[tuple[Tensor], tuple[int, int], tuple[tuple[int, float], str], str, int]:
        x, (count, scale), _ = packed
        first, *rest = (count, count + 1, count * 2)
        total = len(())
        for item in (first, 10, 100):
            total += item
        return (x * scale,), rest, packed[1:], packed[-1], total


class Box(NamedTuple):
    """A named tuple with fields of three types."""

    corners: Tensor
    score: float
    label: str | None


@case(lambda: [(randn(3, 4), 0.3), (randn(1, 4), 2.0), (randn(5, 4).double(), -1.0)])
class NamedTuples(nn.Module):
    """Named tuples built by keyword, kept in a list, read by name and returned."""

    def forward(self, x: Tensor, cut: float) -> tuple[Box, list[Box]]:
        boxes = [Box(x[i], i / 4, None) for i in range(x.size(0))]
        kept: list[Box] = []
        for box in boxes:
            if box.score > cut:
                kept.append(Box(label="kept", corners=box.corners * 2, score=box[1]))
        return boxes[-1], kept


@case(lambda: [([3, 1, 4, 1, 5], 1), ([7], 7), ([2, 2, 9, -6], 9)])
class ListMethods(nn.Module):
    """Every list method, with negative and out-of-range positions where Python allows them."""

    def forward(self, source: list[int], item: int) -> tuple[list[int], list[int], bool]:
        items = source.copy()
        facts = [items.count(item), items.index(item)]
        items.append(10)
        items.extend([11, 12])
        items.insert(-1, 20)
        items.insert(99, 21)
        items.insert(-99, 22)
        items.remove(item)
        facts += [items.pop(), items.pop(0), items.pop(-2)]
        items.reverse()
        del items[1]
        items[-1] = -items[-1]
        scratch = items.copy()
        scratch.clear()
        return items + scratch, facts, item in items


@case(lambda: [(list(range(8)), 1, 6), (list(range(8)), -3, 99), ([5], 4, -9), ([], 0, 0)])
class ListSlices(nn.Module):
    """Slices clamp their bounds; lists add, repeat and compare."""

    def forward(self, items: list[int], a: int, b: int) -> tuple[list[list[int]], bool, bool]:
        parts = [items[a:b], items[:a], items[b:], items[a:b:2], items[::-1], items[b:a:-2]]
        parts.append(items[:2] * 2 + [a] * len(items))
        return parts, items[:a] + items[a:] == items, items[a:] != items[b:]


@case(
    lambda: [
        ([3, -1, 2], [0.5, -2.5], ["b", "B", "ab"]),
        ([0], [1.0], []),
        ([5, 5, 4, 9], [9.5, 1e-3, 4.0], ["z", "", "zz"]),
    ]
)
class ListOrdering(nn.Module):
    """sort, sorted, min, max, sum, any and all."""

    def forward(
        self, ints: list[int], floats: list[float], words: list[str]
    ) -> tuple[list[int], list[float], list[str], list[int], float, list[bool]]:
        down = list(ints)
        down.sort(reverse=True)
        flags = [i > 0 for i in ints]
        ends = [min(ints), max(ints), sum(ints)]
        return down, sorted(floats), sorted(words), ends, max(floats), [any(flags), all(flags)]


@case(lambda: [(2,), (0,), (5,)])
class ListIdentity(nn.Module):
    """Lists are shared by reference, and a list literal is new each time it is evaluated."""

    def forward(self, n: int) -> tuple[list[list[int]], list[int], list[int]]:
        row = [1, 2]
        twin = [1, 2]
        grid = [row, row, row[:]]
        for i in range(n):
            fresh = [0]
            fresh.append(i)
            grid[0].append(len(fresh) + len(row))
            grid.append(fresh)
        return grid, row, twin


@case(lambda: [({"b": 2, "a": 1}, "a"), ({"z": 0}, "q"), ({"c": 3, "x": 8, "a": 5}, "x")])
class DictMethods(nn.Module):
    """Every dict method, and insertion order after overwriting, deleting and inserting again."""

    def forward(self, source: dict[str, int], key: str) -> tuple[dict[str, int], list[str], list[int], int | None]:
        table = source.copy()
        found = table.get(key)
        facts = [table.get("none", -1), table.setdefault("a", 50), table.pop(key, -2)]
        table.update({"m": 7, "a": 9})
        table[key] = len(table)
        del table["m"]
        table["m"] = int("b" in table)
        for name, value in table.items():
            facts.append(len(name) + value)
        return table, list(table.keys()), facts + list(table.values()), found


@case(lambda: [([3, -1, 3, 40],), ([],), (list(range(40, -40, -3)),)])
class DictKeyTypes(nn.Module):
    """Int, float and bool keys keep insertion order as the table grows."""

    def forward(self, items: list[int]) -> tuple[dict[int, list[int]], dict[float, int], int]:
        where: dict[int, list[int]] = {}
        halves: dict[float, int] = {}
        signs = {True: 0, False: 0}
        for i, item in enumerate(items):
            if item not in where:
                where[item] = torch.jit.annotate(list[int], [])
            where[item].append(i)
            halves[item / 2] = i
            signs[item > 0] += 1
        return where, halves, signs[True] - signs[False]


@case(
    lambda: [
        ({"low": [randn(2), randn(2)], "high": [randn(3)]},),
        ({"high": [randn(1, 2).double()]},),
        ({},),
    ]
)
class NestedContainers(nn.Module):
    """Dicts of lists of tensors go in, and dicts of tuples come out."""

    def forward(self, groups: dict[str, list[Tensor]]) -> dict[str, tuple[Tensor, list[int]]]:
        out: dict[str, tuple[Tensor, list[int]]] = {}
        for name in groups:
            joined = torch.stack(groups[name])
            out[name + "/sum"] = (joined.sum(0), list(joined.shape))
        return out


@case(lambda: [randn(2, 3), randn(1, 1), randn(3, 5)])
class TensorsToLists(nn.Module):
    """tolist, item and torch.tensor move values between tensors and lists."""

    def forward(self, x: Tensor) -> tuple[list[list[float]], list[bool], Tensor, Tensor]:
        rows: list[list[float]] = x.tolist()
        signs: list[bool] = (x[0] > 0).tolist()
        sizes = torch.tensor([x.size(0), x.numel(), x.dim()])
        return rows, signs, sizes, torch.tensor([rows[0], rows[-1]]) + x[0, 0].item()
