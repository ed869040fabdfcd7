"""Recomputing a rectangle, against the plain model."""

from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
import toys
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from xailab.models.incremental import kernels
from xailab.models.incremental.nodes import Rect
from xailab.models.incremental.tracing import Incremental


class Awkward(nn.Module):
    """Local layers, and the things that must not be taken for local ones."""

    def __init__(self, kernel, stride, padding, dilation, twist):
        super().__init__()
        self.first = nn.Conv2d(3, 4, kernel, stride, padding, dilation)
        self.norm, self.second = nn.BatchNorm2d(4), nn.Conv2d(4, 4, 3, padding=1, groups=2)
        nn.init.normal_(self.norm.running_mean), nn.init.normal_(self.norm.weight)
        self.twist = twist

    def forward(self, x):
        x = self.norm(self.first(x))
        y = self.second(TWISTS[self.twist](x))
        y += F.avg_pool2d(y, 3, 1, 1)
        return [x, F.max_pool2d(y.relu_(), 3, 2, 1), F.interpolate(y, scale_factor=2) * 2]


def written_through_a_view(x):
    x[:, 0].zero_()
    return x


TWISTS = {
    "none": lambda x: x,
    "in place": lambda x: F.silu(x, inplace=True),
    "squeeze and excite": lambda x: x * x.mean((2, 3), keepdim=True).sigmoid(),
    "global scale": lambda x: x / x.abs().amax((1, 2, 3), keepdim=True),
    "shift": lambda x: x.roll(3, 3),
    "view": written_through_a_view,
    "reversed": lambda x: 1 - x,
    "dropout": lambda x: F.dropout(x, training=False).relu(),
    "bilinear": lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"),
}
edges = st.lists(st.integers(0, 24), min_size=2, max_size=2, unique=True).map(sorted)


@pytest.mark.parametrize("twist", TWISTS)
@given(st.integers(1, 5), st.integers(1, 3), st.integers(0, 3), st.integers(1, 2), edges, edges)
def test_incremental_equals_the_plain_model(
    twist, kernel, stride, padding, dilation, rows, columns
):
    torch.manual_seed(0)
    model, base = Awkward(kernel, stride, padding, dilation, twist).eval(), toys.noise(1, 3, 24, 24)
    rect = Rect(*rows, *columns)
    with torch.no_grad():
        fast = Incremental(model, base, rect, torch.float32)
        for count in (1, 3, 1):
            inputs = base.repeat(count, 1, 1, 1)
            rect.of(inputs).normal_()
            torch.testing.assert_close(fast(rect.of(inputs)), model(inputs), atol=1e-4, rtol=1e-4)


def test_only_the_reachable_rectangle_is_convolved(monkeypatch):
    seen = []
    monkeypatch.setattr(kernels, "suits_onednn", lambda tensor: False)
    model = nn.Sequential(
        nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.Conv2d(4, 4, 3, 2, 1)
    )
    base = toys.noise(1, 3, 100, 100)
    with torch.no_grad():
        fast, plain = (
            Incremental(model.eval(), base, Rect(40, 50, 40, 50), torch.float32),
            model(base),
        )
        spy = SimpleNamespace(
            conv2d=lambda x, *rest: seen.append(x.shape[-1]) or F.conv2d(x, *rest)
        )
        monkeypatch.setattr(kernels, "F", spy)
        torch.testing.assert_close(fast(base[..., 40:50, 40:50]), plain)
    assert seen == [14, 15]
