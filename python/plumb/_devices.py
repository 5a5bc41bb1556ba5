"""What plumb can run on."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from plumb import _core

DeviceKind: TypeAlias = Literal["cpu", "discrete-gpu", "integrated-gpu", "virtual-gpu", "software"]


@dataclass(frozen=True)
class Device:
    """The keyword `device` takes its `id`. `obstacle` is empty if plumb can use it."""

    id: str
    name: str
    kind: DeviceKind
    driver: str
    memory_bytes: int
    """This is 0 if it is not known."""
    obstacle: str


def devices() -> list[Device]:
    """Lists the CPU, and then every Vulkan device."""
    return [Device(*fields) for fields in _core.devices()]
