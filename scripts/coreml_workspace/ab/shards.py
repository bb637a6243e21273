"""Merge the results of `test --shard I/N` into one. Pure."""

from coreml_workspace.ab import results
from coreml_workspace.ab.results import Results


def merge(shards: list[Results]) -> Results:
    first = shards[0]
    total = first["selection"]["shard"][1]
    numbers = [shard["selection"]["shard"][0] for shard in shards]
    invalid = []
    for number in range(1, total + 1):
        if numbers.count(number) != 1:
            fault = "given twice" if number in numbers else "missing"
            invalid.append(f"shard {number}/{total} is {fault}: give each shard once")
    for number, shard in zip(numbers, shards, strict=True):
        invalid += [f"shard {number}: {reason}" for reason in shard["invalid"]]
        invalid += [
            f"shards {numbers[0]} and {number} differ in their {what}: run them again, alike"
            for what, value in _identity(shard).items()
            if value != _identity(first)[what]
        ]
    cases = sorted((case for shard in shards for case in shard["tests"]), key=lambda c: c["id"])
    present = sum(case["patched"]["outcome"] != "absent" for case in cases)
    if not invalid and present != first["selection"]["size"]:
        invalid.append(f"the shards hold {present} of {first['selection']['size']} cases")
    trees = {
        name: tree | {"cached": all(shard["trees"][name]["cached"] for shard in shards)}
        for name, tree in first["trees"].items()
    }
    header = first | {
        "selection": first["selection"] | {"shard": None},
        "trees": trees,
        "seconds": round(sum(shard["seconds"] for shard in shards), 1),
    }
    problems = sorted({problem for shard in shards for problem in shard["problems"]})
    return results.conclude(header, cases, invalid, problems)


def _identity(shard: Results) -> dict[str, object]:
    selection = shard["selection"]
    return {
        "trees": {name: tree["id"] for name, tree in shard["trees"].items()},
        "selection": [selection["targets"], selection["keyword"], selection["shard"][1]],
        "environment": shard["environment"],
        "runtime": shard["runtime"],
    }
