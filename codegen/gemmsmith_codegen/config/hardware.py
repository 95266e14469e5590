"""Hardware facts: the architecture files and the instruction catalogue."""

import functools
from typing import Any, Literal

from gemmsmith_codegen.config import yaml_file
from gemmsmith_codegen.config.names import Dtype
from gemmsmith_codegen.config.yaml_file import Strict
from gemmsmith_codegen.errors import ConfigError, unknown
from gemmsmith_codegen.paths import CONFIGS

SIMDS_PER_CU = 4
CHUNK_BYTES = 16
_OPERAND_BYTES = {"f16": 2, "bf16": 2, "short": 2, "int": 4, "float": 4, "long": 8, "double": 8}


class Registers(Strict, frozen=True):
    per_simd: int
    per_wave: int
    granule: int = 8
    agprs: Literal["none", "optional", "required"] = "none"


class Lds(Strict, frozen=True):
    per_block: int
    per_cu: int
    read_banks: int
    write_banks: int
    read_phase: tuple[int, ...]
    reserved_per_block: int = 0


class Model(Strict, frozen=True):
    compute_units: int
    dies: int
    gigahertz: float
    gigabytes_per_second: float
    flops_per_cycle: dict[str, int]
    costs: str


class Architecture(Strict, frozen=True):
    name: str
    target: str
    family: str
    vendor: Literal["amd", "nvidia"]
    wave_size: Literal[32, 64]
    features: tuple[str, ...]
    fp8: Literal["ocp", "fnuz"] | None
    registers: Registers
    waves_per_simd: int
    lds: Lds
    model: Model
    buffer_flags: int | None = None
    kind: Literal["dcgpu", "dgpu", "igpu"] | None = None
    generic: str | None = None


class LaneLayout(Strict, frozen=True):
    a: tuple[str, ...]
    b: tuple[str, ...]
    d_lane: tuple[str, ...]
    d_index: tuple[str, ...]

    def transposed(self) -> "LaneLayout":
        """The layout with A and B exchanged, which transposes D."""

        def flip(bits: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(bit.translate(str.maketrans("mn", "nm")) for bit in bits)

        return LaneLayout(
            a=flip(self.b), b=flip(self.a), d_lane=flip(self.d_lane), d_index=flip(self.d_index)
        )


class Instruction(Strict, frozen=True):
    kind: Literal["mfma", "wmma", "mma", "wgmma", "fma", "outer"]
    shape: tuple[int, int, int]
    dtypes: tuple[str, ...]
    feature: str
    layout: str
    opcode: str
    operand: tuple[Literal["f16", "bf16", "short", "int", "float", "long", "double"], int]
    arguments: str = ""
    padded_to: int | None = None
    lane_scales: int = 0

    @property
    def name(self) -> str:
        if self.kind in ("wgmma", "fma", "outer"):  # their shape follows the tile
            return self.kind
        return f"{self.kind}_{'x'.join(map(str, self.shape))}"

    @property
    def operand_bytes(self) -> int:
        return _OPERAND_BYTES[self.operand[0]] * self.operand[1]


class TransposingRead(Strict, frozen=True):
    feature: str
    element_bytes: int
    lane_bytes: int
    lanes: tuple[str, ...]


class Catalogue(Strict, frozen=True):
    layouts: dict[str, LaneLayout]
    transposing_reads: tuple[TransposingRead, ...]
    instructions: tuple[Instruction, ...]


class Costs(Strict, frozen=True):
    """The constants of a GPU's cost model; runtime/library/costs.hpp explains them."""

    source: str
    constants: dict[str, dict[str, float]]
    extends: str | None = None  # the file with the constants that this one leaves out


@functools.cache
def own_costs(name: str) -> Costs:
    return yaml_file.convert(yaml_file.read(CONFIGS / "costs" / f"{name}.yaml"), Costs)


@functools.cache
def costs(name: str) -> Costs:
    """With every constant."""
    own = own_costs(name)
    if own.extends is None:
        return own
    inherited = costs(own.extends).constants
    return Costs(own.source, {x: inherited[x] | own.constants.get(x, {}) for x in inherited})


def weights(bits: tuple[str, ...], axis: str) -> tuple[int, ...]:
    """The amount that each bit of a lane or register number adds to the `axis` coordinate."""
    return tuple(int(bit[1:]) if bit[0] == axis else 0 for bit in bits)


def coordinate(bits: tuple[str, ...], axis: str, index: int) -> int:
    return sum(weight for bit, weight in enumerate(weights(bits, axis)) if index >> bit & 1)


@functools.cache
def catalogue() -> Catalogue:
    path = CONFIGS / "instructions.yaml"
    content = yaml_file.read(path)
    try:
        loaded = yaml_file.convert(content, Catalogue)
        for instruction in loaded.instructions:
            if instruction.layout not in loaded.layouts:
                raise unknown("layout", instruction.layout, loaded.layouts)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    return loaded


def instructions_for(
    architecture: Architecture, dtype: Dtype, scales: str | None = None
) -> list[Instruction]:
    """The instructions that the architecture has for this type, best first."""
    is_mx = (scales or dtype.own_scales) == "mx"
    return [
        instruction
        for instruction in catalogue().instructions
        if instruction.feature in architecture.features
        and dtype.name in instruction.dtypes
        and bool(instruction.lane_scales) == is_mx
    ]


def transposing_read_for(architecture: Architecture, size: int) -> TransposingRead | None:
    reads = (read for read in catalogue().transposing_reads if read.element_bytes == size)
    return next((read for read in reads if read.feature in architecture.features), None)


@functools.cache
def architecture_names() -> tuple[str, ...]:
    names = (path.stem for path in (CONFIGS / "architectures").glob("*.yaml"))
    return tuple(sorted(names, key=lambda name: (name[0], len(name), name)))


def base_name(full_name: str) -> str:
    """Strips the target triple and feature flags that tools print around the name."""
    name = full_name.strip().lower().removeprefix("amdgcn-amd-amdhsa--").partition(":")[0]
    return "sm_90" if name == "sm_90a" else name


def no_architecture(name: str) -> ConfigError:
    """The error for a name that has no architecture file."""
    if name == "gfx1250-strict":
        return ConfigError(
            "there are no kernels for gfx1250-strict, which is not gfx1250 to the compiler or the "
            "loader. With HSA_DISABLE_GFX12_STRICT=1, ROCm treats such a GPU as gfx1250"
        )
    return unknown("architecture", name, architecture_names())


@functools.cache
def architecture(full_name: str) -> Architecture:
    """Takes a name as tools print it, such as `gfx942:sramecc+:xnack-`."""
    name = base_name(full_name)
    content = {"target": name, **_settings(name, ()), "name": name}
    try:
        return yaml_file.convert(content, Architecture)
    except ConfigError as error:
        raise ConfigError(f"{CONFIGS / 'architectures' / name}.yaml: {error}") from None


def _settings(name: str, descendants: tuple[str, ...]) -> dict[str, Any]:
    if name not in architecture_names():
        raise no_architecture(name)
    path = CONFIGS / "architectures" / f"{name}.yaml"
    own = yaml_file.read(path)
    if name in descendants or not isinstance(own, dict):
        raise ConfigError(f"{path}: must be a mapping that does not extend itself")
    parent = own.pop("extends", None)
    settings = _settings(parent, (*descendants, name)) if parent else {}
    for key, value in own.items():
        settings[key] = {**settings.get(key, {}), **value} if isinstance(value, dict) else value
    return settings
