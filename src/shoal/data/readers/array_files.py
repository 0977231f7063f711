"""Files of named arrays. Nothing is unpickled, and .npy files and large arrays are mapped."""

import json
import math
import struct
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from shoal.data.dataset import check_size
from shoal.data.readers.errors import failing_as

SUFFIXES = (".npy", ".npz", ".safetensors", ".pt", ".pth", ".h5", ".hdf5")
MAPPED_FROM = 2**27  # bytes; a smaller array in a container is read, which leaves its file free
ZIP_HEADER = struct.Struct("<26xHH")  # ends in the lengths of the two fields that follow it
NPY_HEADERS = {  # by the format's version
    (1, 0): npy.read_array_header_1_0,
    (2, 0): npy.read_array_header_2_0,
    (3, 0): npy.read_array_header_2_0,
}
SAFETENSORS_FLOATS = {"F16": "<f2", "F32": "<f4", "F64": "<f8"}

Arrays = Mapping[str, Callable[[], np.ndarray]]  # by name, each read when it is called


@contextmanager
def open_arrays(path: Path) -> Iterator[Arrays]:
    """A file with one nameless array gives it its own name."""
    with ExitStack() as opened:
        arrays: Arrays
        match path.suffix.lower():
            case ".npy":
                arrays = {path.stem: partial(_mapped, path)}
            case ".npz":
                arrays = _npz(path, opened)
            case ".safetensors":
                arrays = _safetensors(path)
            case ".pt" | ".pth":
                arrays = _torch(path)
            case _:
                arrays = _hdf5(path, opened)
        yield {name: partial(_numbers_or_text, path, name, read) for name, read in arrays.items()}


def _numbers_or_text(path: Path, name: str, read: Callable[[], np.ndarray]) -> np.ndarray:
    """Dates may be labels too. Bytes become text."""
    array = read()
    if array.dtype.kind not in "biufSUmM":
        raise ValueError(
            f"{name} in {path} holds values of type {array.dtype.name}; save it as real numbers "
            "or as text"
        )
    if array.dtype.kind not in "SU":
        return array
    with failing_as(f"{name} in {path} is not UTF-8 text; save it with .astype(str)"):
        if array.dtype.kind == "S":
            return np.char.decode(array, "utf-8")
        array.tolist()  # fails on a number that is no character
    return array


def _needing(package: str, path: Path) -> Any:
    try:
        return import_module(package)
    except ImportError as error:
        raise ValueError(f"reading {path.name} needs: pip install {package}") from error


def _safetensors(path: Path) -> Arrays:
    from safetensors import deserialize, safe_open

    def read(name: str, kind: str) -> np.ndarray:
        if kind.startswith(("F4", "F6_", "F8")):
            raise ValueError(f"{name} in {path} has {kind[1]}-bit floats; save it as float16")
        with safe_open(path, framework="numpy") as file:
            if kind in SAFETENSORS_FLOATS and (large := _mapped_tensor(path, name)) is not None:
                return large
            if kind != "BF16":
                return file.get_tensor(name)
        # NumPy has no bfloat16, which is the upper half of a float32.
        tensor = dict(deserialize(path.read_bytes()))[name]
        halves = np.frombuffer(tensor["data"], "<u2").reshape(tensor["shape"])
        return (halves.astype(np.uint32) << 16).view(np.float32)

    damaged = f"{path} is cut short or is not a safetensors file"
    with failing_as(damaged), safe_open(path, framework="numpy") as file:
        kinds = {name: file.get_slice(name).get_dtype() for name in file.keys()}  # noqa: SIM118
    return {name: partial(read, name, kind) for name, kind in kinds.items()}


def _mapped_tensor(path: Path, name: str) -> np.ndarray | None:
    """None if it is small. The library has checked the header, but can only copy."""
    with path.open("rb") as file:
        tensor = json.loads(file.read(int.from_bytes(file.read(8), "little")))[name]
        start, stop = (file.tell() + offset for offset in tensor["data_offsets"])
    if stop - start < MAPPED_FROM:
        return None
    return np.memmap(path, SAFETENSORS_FLOATS[tensor["dtype"]], "r", start, tuple(tensor["shape"]))


def _torch(path: Path) -> Arrays:
    """A tensor, a pair (X, y), or dicts of those and of lists."""
    torch = _needing("torch", path)
    mapped = path.stat().st_size >= MAPPED_FROM and zipfile.is_zipfile(path)
    with failing_as(
        f"{path} is cut short, or holds more than tensors, lists and dicts, which is all that "
        "shoal loads; save it again with only those"
    ):
        content = torch.load(path, map_location="cpu", weights_only=True, mmap=mapped)

    def read(name: str, value: Any) -> np.ndarray:
        with failing_as(
            f"{name} in {path} is ragged, sparse, or of a type that NumPy lacks; save it as one "
            "dense tensor, such as torch.cat(batches).float()"
        ):
            return as_array(value)

    def as_array(value: Any) -> np.ndarray:
        if isinstance(value, list | tuple) and value and all(map(torch.is_tensor, value)):
            return np.array([as_array(item) for item in value])
        if not torch.is_tensor(value):
            return np.array(value)
        return (value.float() if value.dtype == torch.bfloat16 else value).detach().numpy()

    def named(prefix: str, value: Any) -> Iterator[tuple[str, Any]]:
        is_pair = isinstance(value, list | tuple) and len(value) == 2 and torch.is_tensor(value[0])
        if is_pair or isinstance(value, dict):
            for key, item in zip("Xy", value, strict=True) if is_pair else value.items():
                yield from named(f"{prefix}/{key}" if prefix else str(key), item)
        else:
            yield prefix or path.stem, value

    return {name: partial(read, name, value) for name, value in named("", content)}


def _hdf5(path: Path, opened: ExitStack) -> Arrays:
    h5py, found = _needing("h5py", path), {}

    def read(name: str, array: Any) -> np.ndarray:
        damaged = f"{name} in {path} is damaged, or has a compression that h5py lacks"
        with failing_as(damaged):
            size, is_text = array.nbytes, h5py.check_string_dtype(array.dtype)
        check_size(f"{name} in {path}", size)
        with failing_as(damaged):
            return np.asarray(array[()], bytes if is_text else None)

    def visit(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            found[str(name)] = partial(read, name, item)  # a name that is not UTF-8 comes as bytes

    with failing_as(f"{path} is cut short, is being written, or is not an HDF5 file"):
        opened.enter_context(h5py.File(path, "r")).visititems(visit)
    return found


def _npz(path: Path, opened: ExitStack) -> Arrays:
    with failing_as(f"{path} is cut short or is not an .npz file"):
        archive = opened.enter_context(zipfile.ZipFile(path))
    return {n.removesuffix(".npy"): partial(_member, archive, n) for n in archive.namelist()}


def _check_header(file: IO[bytes], name: object, available: int) -> tuple[Any, bool, np.dtype]:
    """Returns the shape, whether the order is Fortran's, and the type."""
    with failing_as(f"{name} is cut short or is not a NumPy array"):
        shape, fortran, dtype = NPY_HEADERS[npy.read_magic(file)](file)
    if dtype.hasobject:
        raise ValueError(
            f"{name} is an array of Python objects, which only pickle can read; "
            "save it as numbers or with .astype(str)"
        )
    if (size := math.prod(shape) * dtype.itemsize) > available - file.tell():
        check_size(name, size)
        raise ValueError(f"{name} is cut short: its header promises {size:,} bytes")
    return shape, fortran, dtype


def _mapped(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        _check_header(file, path, path.stat().st_size)
    with failing_as(f"{path} has a damaged header, or lies where it cannot be memory-mapped"):
        return np.load(path, mmap_mode="r")


def _member(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    where = f"{name.removesuffix('.npy')} in {archive.filename}"
    member = archive.getinfo(name)
    size = member.file_size
    mapped = member.compress_type == zipfile.ZIP_STORED and size >= MAPPED_FROM
    if not mapped:
        check_size(where, size)
    damaged = f"{where} is cut short or damaged"
    with failing_as(damaged):
        file = archive.open(name)
    with file:
        shape, fortran, dtype = _check_header(file, where, size)
        header = file.tell()
        with failing_as(damaged):
            if not mapped:
                file.seek(0)
                return npy.read_array(file)
            while file.read(2**22):  # at its end, the checksum is compared
                pass
        if math.prod(shape) * dtype.itemsize > file.tell() - header:
            raise ValueError(damaged)
    with Path(str(archive.filename)).open("rb") as whole:
        whole.seek(member.header_offset)
        fields = sum(ZIP_HEADER.unpack(whole.read(ZIP_HEADER.size)))
        start = whole.tell() + fields + header
        return np.memmap(whole, dtype, "r", start, shape, "F" if fortran else "C")
