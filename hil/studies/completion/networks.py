"""The two completion networks. Both take and give folded cubes, [batch, x, y, z, channel]."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from hil.completion.diffusion import SIGNAL, STEPS, VISITED, add_noise
from hil.completion.frame import FIELDS, VIEW_NUMBERS

CONTEXT = 64
FILL_WEIGHT = 0.3


def convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv3d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False),
        nn.BatchNorm3d(outputs),
    )


def _context(inputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, CONTEXT), nn.SiLU())


class Block(nn.Module):
    """A residual block. The whole cube's mean and the context shift its features."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = convolution(width, width), convolution(width, width)
        self.shift = nn.Linear(width + CONTEXT, width)
        nn.init.constant_(self.second.get_parameter("1.weight"), 0.3)

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        shift = self.shift(torch.cat([x.mean((2, 3, 4)), context], 1))[:, :, None, None, None]
        return x + self.second(torch.relu(self.first(x) + shift))


class Encoder(nn.Module):
    """Features of the cube's cells, then of cells twice as wide after each of `depth` blocks."""

    def __init__(self, channels: int, cells: int, fine: int, coarse: int, depth: int) -> None:
        super().__init__()
        self.stem = nn.Linear(channels, fine)
        self.position = nn.Parameter(0.02 * torch.randn(cells**3, fine))
        self.block = Block(fine)
        self.down = convolution(fine, coarse, kernel=2, stride=2)
        self.middle = nn.ModuleList(Block(coarse) for _ in range(depth))

    def forward(self, cube: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        x = self.stem(cube)
        fine = self.block(
            (x + self.position.to(x.dtype).view(x.shape[1:])).permute(0, 4, 1, 2, 3), context
        )
        coarse = self.down(torch.relu(fine))
        for block in self.middle:
            coarse = block(coarse, context)
        return fine, coarse


class Decoder(nn.Module):
    def __init__(self, channels: int, fine: int, coarse: int) -> None:
        super().__init__()
        self.up = nn.ConvTranspose3d(coarse, fine, 2, 2)
        self.block = Block(fine)
        self.head = nn.Linear(fine, channels)
        nn.init.constant_(self.head.bias, -2.0)

    def forward(self, fine: Tensor, coarse: Tensor, context: Tensor) -> Tensor:
        x = self.block(fine + self.up(torch.relu(coarse)), context)
        return self.head(torch.relu(x).permute(0, 2, 3, 4, 1))


class OnePass(nn.Module):
    """For each point of a 20³ cube, the log odds that the caller's voxel there is occupied.

    As many channels again give the share of the point that is filled. They only steady training.
    """

    cells, fold = 10, 2

    def __init__(self, fine: int = 32, coarse: int = 80) -> None:
        super().__init__()
        self.context = _context(VIEW_NUMBERS)
        self.encoder = Encoder(FIELDS * self.fold**3, self.cells, fine, coarse, depth=4)
        self.decoder = Decoder(2 * self.fold**3, fine, coarse)

    def forward(self, fields: Tensor, view: Tensor) -> Tensor:
        context = self.context(view)
        return self.decoder(*self.encoder(fields, context), context)

    def loss(self, fields: Tensor, view: Tensor, target: Tensor) -> Tensor:
        """Cross-entropy, for each example."""
        return _cross_entropy(self(fields, view), target)


class Denoiser(nn.Module):
    """The paper's two branches: what `OnePass` gives, but told a noisy copy of the shape too.

    The control branch has the main encoder's structure and weights of its own. Its features are
    projected and added, voxel by voxel, to what the decoder receives.
    """

    cells, fold = 10, 2

    def __init__(self, fine: int = 32, coarse: int = 64) -> None:
        super().__init__()
        points = self.fold**3
        self.view_context, self.step_context = _context(VIEW_NUMBERS), _context(16)
        self.control = Encoder(FIELDS * points, self.cells, fine, coarse, depth=3)
        self.main = Encoder(points, self.cells, fine, coarse, depth=1)
        self.project_fine = nn.Conv3d(fine, fine, 1)
        self.project_coarse = nn.Conv3d(coarse, coarse, 1)
        self.fused = Block(coarse)
        self.decoder = Decoder(2 * points, fine, coarse)

    def forward(self, fields: Tensor, view: Tensor, noisy: Tensor, step: Tensor) -> Tensor:
        """One set of `fields` and `view` may serve a whole batch of noisy shapes."""
        seen = self.view_context(view)
        angles = step[:, None] * (math.pi / 2 / STEPS) * 2.0 ** torch.arange(8, device=step.device)
        context = seen + self.step_context(torch.cat([angles.sin(), angles.cos()], 1))
        control_fine, control_coarse = self.control(fields, seen)
        fine, coarse = self.main(noisy, context)
        coarse = self.fused(coarse + self.project_coarse(control_coarse), context)
        return self.decoder(fine + self.project_fine(control_fine), coarse, context)

    def loss(self, fields: Tensor, view: Tensor, target: Tensor) -> Tensor:
        """Cross-entropy for each example, after noise from a random step."""
        count, device = len(target), target.device
        # Most steps are drawn from the range that sampling visits; the rest teach little.
        first = (torch.rand(count, device=device) > 0.1) * (VISITED[-1] - 50)
        step = (
            (first + torch.rand(count, device=device) * (STEPS - first)).long().clip(max=STEPS - 1)
        )
        signal = torch.from_numpy(SIGNAL).to(device)[step].view(-1, 1, 1, 1, 1)
        voxels = target.chunk(2, dim=-1)[0]
        noisy = add_noise(voxels, torch.randn_like(voxels), signal)
        return _cross_entropy(self(fields, view, noisy, step), target)


def _cross_entropy(odds: Tensor, target: Tensor) -> Tensor:
    wrong = binary_cross_entropy_with_logits(odds.float(), target, reduction="none")
    voxels, fill = wrong.chunk(2, dim=-1)
    return (voxels + FILL_WEIGHT * fill).mean(dim=(1, 2, 3, 4))


NETWORKS: dict[str, type[OnePass | Denoiser]] = {"one-pass": OnePass, "diffusion": Denoiser}
