"""A neck: each stream is added to the video through a linear layer."""

from torch import Tensor, nn

from handtraj_plugin.registry import MODELS


@MODELS.register_module()
class SumNeck(nn.Module):
    def __init__(self, width: int, streams: list[str]) -> None:
        super().__init__()
        self.layers = nn.ModuleDict({name: nn.Linear(width, width) for name in streams})

    def forward(
        self, video: Tensor, video_mask: Tensor, text: Tensor | None, text_mask: Tensor | None, streams: dict
    ) -> tuple[Tensor, dict]:
        for name, (features, mask) in streams.items():
            video = video + self.layers[name](features) * mask[..., None]
        return video, {}  # it has no gates to report
