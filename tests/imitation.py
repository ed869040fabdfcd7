"""An imitated GPU. It computes on the CPU, and is as strict as CUDA about where tensors lie."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
# These may be given tensors of both devices.
_MIXING = {"copy_", "_has_compatible_shallow_copy_type", "__set__"}


def _has_memory(value):
    return type(value) in (torch.Tensor, torch.nn.Parameter)


def is_on_gpu(tensor):
    with torch._C.DisableTorchFunction():
        return vars(tensor.untyped_storage() if _has_memory(tensor) else tensor).get("gpu", False)


def _placed(result, on_gpu):
    with torch._C.DisableTorchFunction():
        for one in tree_leaves(result):
            if isinstance(one, torch.Tensor) and not one.is_mkldnn:
                (one.untyped_storage() if _has_memory(one) else one).gpu = on_gpu
    return result


class ImitatedGpu(TorchFunctionMode):
    """`calls` counts the operations that ran on it."""

    calls = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), func.__name__
        if name == "__get__" and func.__self__.__name__ in ("device", "is_cuda"):
            device = GPU if is_on_gpu(args[0]) else CPU
            return device if func.__self__.__name__ == "device" else device == GPU
        if name in ("to", "cpu", "cuda"):
            return self._moved(name, *args, **kwargs)
        if kwargs.get("device") is not None:
            on_gpu = torch.device(kwargs.pop("device")).type == "cuda"
            if on_gpu and "generator" in kwargs:
                raise RuntimeError("Expected a 'cuda' device type for generator")
            made = func(*args, **kwargs)
            return _placed(made.clone() if _has_memory(made) else made, on_gpu)

        if func is torch.autograd.grad:
            pairs = zip(func(*args, **kwargs), args[1], strict=True)
            return tuple(_placed(gradient, is_on_gpu(source)) for gradient, source in pairs)

        tensors = [one for one in tree_leaves((args, kwargs)) if isinstance(one, torch.Tensor)]
        if name in ("__getitem__", "__setitem__") and is_on_gpu(args[0]):
            tensors = [args[0], *(one for one in args[2:] if isinstance(one, torch.Tensor))]
        if name in _MIXING or not any(map(is_on_gpu, tensors)):
            return func(*args, **kwargs)
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name.startswith("mkldnn") or any(one.ndim and not is_on_gpu(one) for one in tensors):
            raise RuntimeError(f"{name} found tensors on two devices, cuda:0 and cpu")
        self.calls += 1
        return _placed(func(*args, **kwargs), True)

    def _moved(self, name, tensor, *args, copy=False, **kwargs):
        if name != "to":
            args = (name,)
        elif args and isinstance(args[0], torch.Tensor):
            args = (GPU if is_on_gpu(args[0]) else CPU, args[0].dtype)
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        on_gpu = is_on_gpu(tensor) if device is None else device.type == "cuda"
        copy, layout = copy or on_gpu != is_on_gpu(tensor), layout or torch.preserve_format
        return _placed(tensor.to(dtype=dtype, copy=copy, memory_format=layout), on_gpu)
