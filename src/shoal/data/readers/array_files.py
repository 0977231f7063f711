"""Files of named arrays. Nothing is unpickled, and .npy files and large arrays are mapped."""

import json
import math
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from shoal.data.dataset import check_size

SUFFIXES = (".npy", ".npz", ".safetensors", ".pt", ".pth", ".h5", ".hdf5")
MAPPED_FROM = 2**27  # bytes; a smaller array in a container is read, which leaves its file free
ZIP_HEADER = struct.Struct("<26xHH")  # ends in the lengths of the two fields that follow it
SAFETENSORS_FLOATS = {"F16": "<f2", "F32": "<f4", "F64": "<f8"}

Arrays = Mapping[str, Callable[[], np.ndarray]]  # by name, each read when it is called


@contextmanager
def open_arrays(path: Path) -> Iterator[Arrays]:
    """A file with one nameless array gives it its own name."""
    match path.suffix.lower():
        case ".npy":
            yield {path.stem: partial(_mapped, path)}
        case ".npz":
            try:
                with zipfile.ZipFile(path) as archive:
                    members = archive.namelist()
                    yield {n.removesuffix(".npy"): partial(_member, archive, n) for n in members}
            except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
                raise ValueError(f"{path} is cut short or is not an .npz file") from error
        case ".safetensors":
            yield _safetensors(path)
        case ".pt" | ".pth":
            yield _torch(path)
        case _:
            h5py = _needing("h5py", path)
            try:
                with h5py.File(path, "r") as file:
                    yield _hdf5(path, file, h5py)
            except OSError as error:
                raise ValueError(f"{path} is cut short or is not an HDF5 file") from error


def _needing(package: str, path: Path) -> Any:
    try:
        return import_module(package)
    except ImportError as error:
        raise ValueError(f"reading {path.name} needs: pip install {package}") from error


def _safetensors(path: Path) -> Arrays:
    from safetensors import SafetensorError, deserialize, safe_open

    def read(name: str) -> np.ndarray:
        with safe_open(path, framework="numpy") as file:
            kind = file.get_slice(name).get_dtype()
            if kind.startswith("F8"):
                raise ValueError(f"{name} in {path} has 8-bit floats; save it as float16")
            if kind in SAFETENSORS_FLOATS and (large := _mapped_tensor(path, name)) is not None:
                return large
            if kind != "BF16":
                return file.get_tensor(name)
        # NumPy has no bfloat16, which is the upper half of a float32.
        tensor = dict(deserialize(path.read_bytes()))[name]
        halves = np.frombuffer(tensor["data"], "<u2").reshape(tensor["shape"])
        return (halves.astype(np.uint32) << 16).view(np.float32)

    try:
        with safe_open(path, framework="numpy") as file:
            return {name: partial(read, name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise ValueError(f"{path} is cut short or is not a safetensors file") from error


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
    try:
        content = torch.load(path, map_location="cpu", weights_only=True, mmap=mapped)
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise ValueError(
            f"{path} is cut short, or holds more than tensors, lists and dicts, which is all that "
            "shoal loads; save it again with only those"
        ) from error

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

    return {name: partial(as_array, value) for name, value in named("", content)}


def _hdf5(path: Path, file: Any, h5py: Any) -> Arrays:
    found = {}

    def read(name: str, array: Any) -> np.ndarray:
        check_size(f"{name} in {path}", array.nbytes)
        if h5py.check_string_dtype(array.dtype):
            return np.array(array.asstr("utf-8")[()], str)
        return np.asarray(array[()])

    def visit(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            found[name] = partial(read, name, item)

    file.visititems(visit)
    return found


def _check_header(file: IO[bytes], name: object, available: int) -> tuple[Any, bool, np.dtype]:
    """Returns the shape, whether the order is Fortran's, and the type."""
    try:
        first = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
        shape, fortran, dtype = read_header(file)
    except (ValueError, TokenError) as error:
        raise ValueError(f"{name} is not a NumPy array") from error
    if dtype.hasobject:
        raise ValueError(
            f"{name} is an array of Python objects, which only pickle can read; "
            "save it as numbers or with .astype(str)"
        )
    if (size := math.prod(shape) * dtype.itemsize) > available:
        check_size(name, size)
        raise ValueError(f"{name} is cut short: its header promises {size:,} bytes")
    return shape, fortran, dtype


def _mapped(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        _check_header(file, path, path.stat().st_size)
    return np.load(path, mmap_mode="r")


def _member(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    where = f"{name.removesuffix('.npy')} in {archive.filename}"
    member = archive.getinfo(name)
    size = member.file_size
    mapped = member.compress_type == zipfile.ZIP_STORED and size >= MAPPED_FROM
    if not mapped:
        check_size(where, size)
    with archive.open(name) as file:
        shape, fortran, dtype = _check_header(file, where, size)
        if not mapped:
            file.seek(0)
            return npy.read_array(file)
        header = file.tell()
        while file.read(2**22):  # at its end, the checksum is compared
            pass
        if math.prod(shape) * dtype.itemsize > file.tell() - header:
            raise ValueError(f"{where} is cut short")
    with Path(str(archive.filename)).open("rb") as whole:
        whole.seek(member.header_offset)
        fields = sum(ZIP_HEADER.unpack(whole.read(ZIP_HEADER.size)))
        start = whole.tell() + fields + header
        return np.memmap(whole, dtype, "r", start, shape, "F" if fortran else "C")
