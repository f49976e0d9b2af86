"""A kernel matrix's tiles on a device. Rows that do not fit there are sent as they are needed."""

from functools import cached_property
from typing import Any

import numpy as np

from mercer.arrays import Array, is_dense, spans
from mercer.engine.device import fused, on_host
from mercer.engine.device.array import DeviceArray
from mercer.engine.device.handle import Device
from mercer.engine.tiles import FUSED_VECTORS, FormulaTiles, ProfileTiles
from mercer.kernels import Kernel, Tile
from mercer.kernels.radial import NARROW

COMPILED_ENTRIES = 2 * 10**9  # compiling takes seconds
RESIDENT_SHARE = 8  # of the device's memory, for each side's rows


class DeviceTiles:
    """The same numbers, in the same precision, as the `host` tiles."""

    def __init__(self, host: FormulaTiles, device: Device) -> None:
        self.kernel: Any = host.kernel
        self.device, self.dtype, self.radial = (
            device,
            np.dtype(host.dtype),
            isinstance(host, ProfileTiles),
        )
        self.rows = (host.A, host.B) if isinstance(host, ProfileTiles) else (host.X, host.Z)
        self.side = device.tile_side(
            self.rows[0].shape[1], self.dtype.itemsize if self.radial else 8
        )
        self.large = host.X.shape[0] * host.Z.shape[0] >= COMPILED_ENTRIES

    @cached_property
    def _sides(self) -> list[Any]:
        def placed(rows: Any) -> Any:
            fits = is_dense(rows) and rows.nbytes <= self.device.memory / RESIDENT_SHARE
            return self.device.put(rows) if fits else rows

        first = placed(self.rows[0])
        return [first, first if self.rows[1] is self.rows[0] else placed(self.rows[1])]

    @cached_property
    def _shape(self) -> tuple[Any, ...]:
        return tuple(
            self.device.put(np.array(each, self.dtype)).tensor
            for each in self.kernel.shape().values()
        )

    def _pair(self, rows: Any, columns: Any) -> tuple[DeviceArray, DeviceArray]:
        return self.device.put(self._sides[0][rows]), self.device.put(self._sides[1][columns])

    def tile(self, rows: Any, columns: Any) -> DeviceArray:
        A, B = self._pair(rows, columns)
        if not self.radial:
            return self.device.put(
                self.kernel.tile(A.astype(float, False), B.astype(float, False)).value
            ).astype(self.dtype, False)
        K = self._run(fused.values, A, B)
        return DeviceArray(K.mul_(float(self.kernel.variance)))

    def _run(self, function: Any, A: DeviceArray, B: DeviceArray, *vectors: Any) -> Any:
        arguments = self.kernel.profile, A.tensor, B.tensor, self._shape, *vectors
        if self.large and min(len(A), len(B)) > 64:
            return fused.run_compiled(function, *arguments)
        return function(*arguments)

    def _strips(self, index: Any, side: int) -> list[tuple[slice, Any]]:
        """Parts of a slice or of an index array: their places in the result, and their rows."""
        if isinstance(index, slice):
            start, stop, _ = index.indices(self.rows[side].shape[0])
            return [
                (at, slice(start + at.start, start + at.stop))
                for at in spans(stop - start, self.side)
            ]
        return [(at, index[at]) for at in spans(len(index), self.side)]

    def block(self, rows: Any, columns: Any) -> Array:
        strips, panels = self._strips(rows, 0), self._strips(columns, 1)
        if len(strips) == len(panels) == 1:
            return self.tile(rows, columns).to_host()
        K = np.empty([parts[-1][0].stop if parts else 0 for parts in (strips, panels)], self.dtype)
        for here, strip in strips:
            for there, panel in panels:
                K[here, there] = self.tile(strip, panel).to_host()
        return K

    def multiply(self, rows: Any, columns: Any, V: Array, symmetric: bool = False) -> Array:
        """K[rows][:, columns] V. Tiles' products are summed in float64."""
        strips, panels = self._strips(rows, 0), self._strips(columns, 1)
        narrow = self.radial and self.rows[0].shape[1] <= NARROW
        whole = narrow and self.large and V.shape[1] <= FUSED_VECTORS
        out = np.zeros((strips[-1][0].stop if strips else 0, V.shape[1]))
        vectors: Any = V.astype(self.dtype, copy=False)
        if resident := V.nbytes + out.nbytes <= self.device.memory / RESIDENT_SHARE:
            out, vectors = self.device.put(out), self.device.put(vectors)  # type: ignore[assignment]
        for first, (here, strip) in enumerate(strips):
            for second, (there, panel) in enumerate(panels):
                if whole:
                    part = self.device.put(vectors[there]).tensor
                    found = self._run(fused.product, *self._pair(strip, panel), part)
                    out[here] += DeviceArray(found * float(self.kernel.variance))
                elif second <= first or not symmetric:
                    K = self.tile(strip, panel)
                    out[here] += K @ vectors[there]
                    if symmetric and second < first:
                        out[there] += K.T @ vectors[here]
        return on_host(out) if resident else out


def tile_with_adjoints(kernel: Kernel, X: Any, Z: Any, device: Device) -> Tile:
    """The kernel's own tile, computed on the device. Adjoints take and give the host's arrays."""
    device.require(8 * 12 * X.shape[0] * Z.shape[0], f"a gradient over {X.shape[0]:,} rows")
    tile: Any = kernel.tile(device.put(X).astype(float, False), device.put(Z).astype(float, False))
    return Tile(
        tile.value,
        lambda G: {name: on_host(each) for name, each in tile.parameters(device.put(G)).items()},
        lambda G: on_host(tile.inputs(device.put(G))),
    )
