"""How kernels are compiled and cached."""

import contextlib
import functools
import hashlib
import logging
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba.core import caching, cgutils, event
from numba.extending import intrinsic, overload

Function = TypeVar("Function", bound=Callable[..., Any])

# Without reference counting, passing arrays between functions costs nothing; such code cannot allocate.
HOT = {"_nrt": False, "error_model": "numpy"}

# Casts for kernels, where `int` and `float` in an annotation stand for any width.
f32: Any = np.float32
i32: Any = np.int32
i64: Any = np.int64
u32: Any = np.uint32
u64: Any = np.uint64  # an unsigned index spares the code for negative ones

_ROOT = Path(__file__).parent.parent
_IMPORT = re.compile(rb"^from (asr_fst[\w.]*) import", re.MULTILINE)


@functools.cache
def cache_dir() -> Path:
    """Where kernels and converted models are kept: $ASR_FST_CACHE, or asr-fst in the user's cache folder."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("ASR_FST_CACHE") or home / "asr-fst")
    if os.access(next(part for part in (folder, *folder.parents) if os.path.exists(part)), os.W_OK):
        return folder
    logging.getLogger(__name__).warning("%s is read-only, so nothing is cached; set ASR_FST_CACHE", folder)
    return Path(tempfile.mkdtemp(prefix="asr-fst-"))


@functools.cache
def _source(module: str) -> bytes:
    path = _ROOT.joinpath(*module.split("."))
    return (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes()


@functools.cache
def _digest(module: str) -> str:
    """A hash of a module and all that it imports, since Numba misses edits to a callee in another file."""
    source = _source(module)
    imported = "".join(_digest(name.decode()) for name in _IMPORT.findall(source))
    return hashlib.sha256(source + f"{imported}{numba.config.BOUNDSCHECK}".encode()).hexdigest()[:16]


class _Cache(caching.FunctionCache):
    """Numba's disk cache, in a given folder. Its own setting, `config.CACHE_DIR`, is shared by all threads."""

    def __init__(self, function: Any, folder: Path) -> None:
        class Locator(caching._SourceFileBackedLocatorMixin, caching._CacheLocator):
            def __init__(self, function: Any, file: str) -> None:
                self._py_file, self._lineno = file, function.__code__.co_firstlineno

            def get_cache_path(self) -> str:
                return str(folder / self.get_suitable_cache_subpath(self._py_file))

        class Storage(caching.CompileResultCacheImpl):
            _locator_classes = [Locator, *caching.CompileResultCacheImpl._locator_classes]

        self._impl_class = Storage
        super().__init__(function)


class _HotCache(_Cache):
    """Numba prepares its whole compiler before it loads a kernel, which a kernel that allocates nothing does not need.

    That is a third of a command's start-up.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(OSError):
            return self._load_overload(signature, context)
        return None


def _cached(function: Function, *modules: str, **options: Any) -> Function:
    digests = "-".join(_digest(module) for module in (function.__module__, *modules))
    dispatcher = numba.njit(nogil=True, **options)(function)
    dispatcher._cache = (_HotCache if "_nrt" in options else _Cache)(function, cache_dir() / "kernels" / digests)
    return dispatcher


def kernel(function: Function) -> Function:
    """A cached Numba function that releases the GIL. It checks no bounds, so its caller validates."""
    return _cached(function, error_model="numpy")


def hot_kernel(function: Function) -> Function:
    """A kernel that allocates nothing and returns no array."""
    return _cached(function, **HOT)


def inline(function: Function) -> Function:
    """A small helper of kernels that allocates nothing. Python cannot call it."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **HOT)(function)


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Inside a kernel, starts to fetch `array[index]` into the cache. The index may be out of bounds."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # to read, and to keep, data
        return context.get_dummy_value()

    return numba.void(array, numba.int64), build


@intrinsic
def load_eight(typing_context: Any, data: Any, byte: Any) -> Any:
    """Inside a kernel, the eight bytes from `data[byte]` on, as an int64."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = context.make_array(data)(context, builder, arguments[0]).data
        kind = context.get_value_type(numba.int64).as_pointer()
        return builder.load(builder.bitcast(builder.gep(first, [arguments[1]]), kind), align=1)

    return numba.int64(data, numba.int64), build


@functools.cache
def _bodies(method: Callable[..., Any]) -> dict[type, Callable[..., Any]]:
    bodies: dict[type, Callable[..., Any]] = {}

    @overload(method, jit_options={"forceinline": True, **HOT}, strict=False)
    def choose(*arguments: Any) -> Callable[..., Any] | None:
        return bodies.get(getattr(arguments[0], "instance_class", tuple), bodies.get(tuple))

    return bodies


def implements(method: Callable[..., Any], kind: type) -> Callable[[Function], Function]:
    """Makes a function the body of `method` for calls whose first argument is the named tuple `kind`.

    The body for `tuple` serves all other kinds. This is the only form of polymorphism that Numba's disk cache can
    hold. Bodies are inlined.
    """

    def register(body: Function) -> Function:
        _bodies(method)[kind] = body
        return body

    return register


def _modules(value: Any) -> set[str]:
    if not hasattr(value, "_fields"):
        return set()
    return {type(value).__module__}.union(*map(_modules, value))


@functools.cache
def _specialised(function: Any, modules: tuple[str, ...]) -> Any:
    return _cached(function, *modules, **HOT)


def kernel_over(function: Function, view: Any) -> Function:
    """`function` as a hot kernel whose cache also follows the source of the named tuples in `view`."""
    return _specialised(function, tuple(sorted(_modules(view))))


class _Announcer(event.Listener):
    """Says once that a wait is the compiler's."""

    announced = False

    def on_start(self, started: event.Event) -> None:
        if not self.announced and started.data["dispatcher"].py_func.__module__.startswith("asr_fst"):
            self.announced = True
            logging.getLogger(__name__).info("compiling kernels; this happens once, and takes under a minute")

    def on_end(self, ended: event.Event) -> None:
        """Nothing to say."""


event.register("numba:compile", _Announcer())
