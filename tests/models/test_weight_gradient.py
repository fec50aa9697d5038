import pytest
import torch
from torch.nn import functional as F

from handtraj_plugin.models.layers import convolve, weight_gradient


@pytest.mark.skipif(not weight_gradient._HAS_KERNEL, reason="needs x86")
@pytest.mark.parametrize("taps, has_bias, is_input", [(1, True, False), (3, False, True), (3, True, False)])
def test_a_wide_convolution_has_torchs_gradients(taps, has_bias, is_input):
    torch.manual_seed(0)
    x = torch.randn(3, 171, 260, requires_grad=not is_input)
    weight, bias = torch.randn(256, 260, taps, requires_grad=True), torch.randn(256, requires_grad=True)
    bias = bias if has_bias else None
    assert weight_gradient.pays(x, weight)
    leaves, upstream = (
        [one for one in (x, weight, bias) if one is not None and one.requires_grad],
        torch.randn(3, 171, 256),
    )
    found, expected = convolve(x, weight, bias).mul_(2), 2 * F.conv1d(x.mT, weight, bias, padding=taps // 2).mT
    found, expected = ((out, *torch.autograd.grad(out, leaves, upstream)) for out in (found, expected))
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-4)
