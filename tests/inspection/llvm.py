"""What LLVM's own tools say of a file, and where `pumice inspect` says something else."""

import re
from collections import Counter, defaultdict

from pumice.inspection.report import as_json
from pumice.inspection.survey import survey
from pumice.isa.targets import Generation, find_target
from tests import rocm

FIELDS = {
    "vgprs": "vgpr_count",
    "agprs": "agpr_count",
    "sgprs": "sgpr_count",
    "vgpr_spills": "vgpr_spill_count",
    "sgpr_spills": "sgpr_spill_count",
    "lds_size": "group_segment_fixed_size",
    "scratch_size": "private_segment_fixed_size",
    "kernarg_size": "kernarg_segment_size",
    "wave_size": "wavefront_size",
    "max_workgroup_size": "max_flat_workgroup_size",
}
INSTRUCTION = re.compile(r"^\t(\S.*?)\s*// ([0-9A-F]+):", re.MULTILINE)


def inspect(path, pattern="*", **options):
    return {each["target"]: each for each in as_json(survey(path, pattern, **options))["targets"]}


def inside(path):
    """A path as the tools see it."""
    return "/" / path.relative_to(rocm.ROOT) if path.is_relative_to(rocm.ROOT) else path


def bundle_entries(path):
    """Each target's code objects, as offsets and sizes."""
    listing = rocm.tool("llvm-readobj-22", "--offloading", inside(path))
    entries = defaultdict(list)
    for target, offset, size in re.findall(r"--(gfx\S+)\s.*offset=(\d+)&size=(\d+)", listing):
        entries[target].append((int(offset), int(size)))
    return entries


def extract(path, offset, size, to):
    with path.open("rb") as file:
        file.seek(offset)
        to.write_bytes(file.read(size))
    return to


def kernels(*code_objects):
    """From llvm-readelf's YAML, whose kernels are indented by two and their arguments by six."""
    found = []
    notes = rocm.tool("llvm-readelf-22", "--notes", *map(inside, code_objects))
    for text in re.split(r"^  - (?=\.)", notes, flags=re.MULTILINE)[1:]:
        values = dict(re.findall(r"^(?: {4})?\.(\w+): +(.*)", text, re.MULTILINE))
        columns = (
            re.findall(rf"^ {{6}}[- ] \.{key}: +(\w+)", text, re.MULTILINE)
            for key in ("value_kind", "offset", "size")
        )
        arguments = tuple(
            (kind, int(offset), int(size)) for kind, offset, size in zip(*columns, strict=True)
        )
        numbers = (int(values.get(key, 0)) for key in FIELDS.values())
        found.append((values["name"].strip("'"), arguments, *numbers))
    return Counter(found)


def our_kernels(target):
    return Counter(
        (
            each["symbol"],
            tuple((one["kind"], one["offset"], one["size"]) for one in each["arguments"]),
            *(each[key] for key in FIELDS),
        )
        for each in target["kernels"]
    )


def misnamed(target):
    """Demanglers differ in their spaces and brackets, and in how they write vectors and lambdas."""
    symbols = "\n".join(each["symbol"] for each in target["kernels"])
    names = rocm.tool("llvm-cxxfilt-22", input=symbols).splitlines()

    def plain(name):
        # LLVM gives the result type of the function around a lambda, and then takes that
        # function's template arguments for the kernel's.
        if "lambda" in name:
            name = name.partition("lambda")[0].replace("hipError_t ", "")
        return re.sub(r"[][ (){']", "", name).replace("__vector", "vector")

    pairs = zip((each["name"] for each in target["kernels"]), names, strict=True)
    return [(ours, theirs) for ours, theirs in pairs if plain(ours) != plain(theirs)]


def misprinted(code_object, pattern="*"):
    """How many instructions were compared, and those that differ."""
    ((name, target),) = inspect(code_object, pattern, disassemble=True).items()
    flags = ["--mattr=+real-true16"] * (find_target(name).generation >= Generation.GFX11)
    if pattern != "*":
        lines = [line["address"] for each in target["kernels"] for line in each["assembly"]]
        flags += [f"--start-address={min(lines)}", f"--stop-address={max(lines) + 4}"]
    listing = rocm.tool("llvm-objdump-22", "-d", "-z", *flags, inside(code_object))
    theirs = {int(address, 16): text for text, address in INSTRUCTION.findall(listing)}
    ours = [line for each in target["kernels"] + target["functions"] for line in each["assembly"]]
    pairs = ((line["text"], theirs.get(line["address"], "nothing")) for line in ours)
    # LLVM writes a branch's label where the code has kept one.
    labelled = re.compile(r"s_c?branch\w* [A-Za-z_.]")
    return len(ours), [each for each in pairs if each[0] != each[1] and not labelled.match(each[1])]
