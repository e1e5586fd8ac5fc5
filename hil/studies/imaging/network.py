"""A U-Net that learns an object's whole shape from the echo images of any number of views."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, grid_sample

from hil.completion.images import BENCH_NUMBERS, FLOOR_DB, SIDE
from hil.studies.completion.networks import CONTEXT, Block, convolution

CELLS, FOLD = SIDE // 2, 2
FEATURES = 5
FILL_WEIGHT, IOU_WEIGHT = 0.3, 0.5  # in the loss, beside the cross-entropy of occupancy


class ShapeNetwork(nn.Module):
    """Each view is turned into the object's frame and encoded; their mean and maximum go on."""

    def __init__(self, fine: int = 48, coarse: int = 96, depth: int = 3) -> None:
        super().__init__()
        self.stem = nn.Linear(FEATURES * FOLD**3, fine)
        self.of_view = nn.Sequential(nn.Linear(5, 32), nn.SiLU(), nn.Linear(32, 2 * fine))
        self.fuse = nn.Linear(2 * fine, fine)
        self.context = nn.Sequential(nn.Linear(BENCH_NUMBERS + 4, CONTEXT), nn.SiLU())
        self.position = nn.Parameter(0.02 * torch.randn(CELLS**3, fine))
        self.first, self.last = Block(fine), Block(fine)
        self.down = convolution(fine, coarse, kernel=2, stride=2)
        self.middle = nn.ModuleList(Block(coarse) for _ in range(depth))
        self.up = nn.ConvTranspose3d(coarse, fine, 2, 2)
        self.head = nn.Linear(fine, 2 * FOLD**3)
        nn.init.constant_(self.head.bias, -2.0)

    def encode(self, images_db: Tensor, views: Tensor, bench: Tensor) -> tuple[Tensor, Tensor]:
        """[object, view, 3, x, y, z] images; each view's angle (rad) and noise (log); the bench."""
        objects, count = images_db.shape[:2]
        angle, noise = views.flatten(0, 1).unbind(1)
        cos, sin, noise = angle.cos(), angle.sin(), noise / 2 + 1
        cells = self.stem(_folded(_turned(_features(images_db.flatten(0, 1)), cos, sin)))
        told = torch.stack([cos, sin, cos * cos - sin * sin, 2 * sin * cos, noise], 1)
        gain, shift = self.of_view(told)[:, None].chunk(2, dim=2)
        cells = torch.relu(torch.addcmul(shift, cells, 1 + gain))
        cells = cells.view(objects, count, CELLS**3, -1)
        spread = torch.stack([cos, sin, noise], 1).view(objects, count, 3)
        many = torch.ones_like(spread[..., :1]).sum(1).clamp(max=8).log()
        alone = self.training and count == 1  # an export must keep the general case
        pooled = torch.cat([cells[:, 0]] * 2 if alone else [cells.mean(1), cells.max(1).values], 2)
        return pooled, torch.cat([bench, spread.mean(1), many], 1)

    def decode(self, pooled: Tensor, numbers: Tensor) -> Tensor:
        """[object, 2, x, y, z] log odds: that a voxel is occupied, and its filled share."""
        context, x = self.context(numbers), self.fuse(pooled)
        x = (x + self.position.to(x.dtype)).view(-1, CELLS, CELLS, CELLS, x.shape[2])
        fine = self.first(x.permute(0, 4, 1, 2, 3), context)
        coarse = self.down(torch.relu(fine))
        for block in self.middle:
            coarse = block(coarse, context)
        x = self.last(fine + self.up(torch.relu(coarse)), context)
        odds = self.head(torch.relu(x).permute(0, 2, 3, 4, 1))
        odds = odds.view(-1, CELLS, CELLS, CELLS, 2, FOLD, FOLD, FOLD)
        return odds.permute(0, 4, 1, 5, 2, 6, 3, 7).reshape(-1, 2, SIDE, SIDE, SIDE)

    def forward(self, images_db: Tensor, views: Tensor, bench: Tensor) -> Tensor:
        """One object's log odds of being occupied."""
        return self.decode(*self.encode(images_db[None], views[None], bench[None]))[0, 0]

    def loss(self, groups: list[tuple[Tensor, Tensor, Tensor]], fill: Tensor) -> Tensor:
        """For each object. The objects of one group have equally many views."""
        encoded = zip(*(self.encode(*group) for group in groups), strict=True)
        odds = self.decode(*map(torch.cat, encoded)).float().flatten(2)
        fill = fill.flatten(1)
        occupied = ((fill - 0.25) / 0.16 + 0.5).clamp(0, 1)
        wrong = binary_cross_entropy_with_logits(
            odds, torch.stack([occupied, fill], 1), reduction="none"
        ).mean(2)
        chance = odds[:, 0].sigmoid()
        both = (chance * occupied).sum(1)
        iou = both / (chance.sum(1) + occupied.sum(1) - both + 1)
        # A slim object counts for more than its share of the voxels.
        weight = 1.3 / (occupied.mean(1) + 0.005).sqrt()
        return weight * (wrong[:, 0] + FILL_WEIGHT * wrong[:, 1]) + IOU_WEIGHT * (1 - iou)


def _features(images_db: Tensor) -> Tensor:
    """[view, x, y, z] each, of about unit size, and 0 outside the region."""
    sharp, grain, plain = images_db.unbind(1)
    inside = (plain > FLOOR_DB + 0.1).to(sharp.dtype)
    peak = sharp.flatten(1).max(1).values[:, None, None, None]
    amplitude = torch.exp((sharp - peak) * 0.115)
    features = [(sharp + 48) / 9, (sharp - grain - 2) / 3, (plain + 34) / 7, 4 * amplitude, inside]
    return torch.stack(features, 1) * inside[:, None]


def _turned(features: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """[view, feature, y, x, z]: each voxel takes what was seen where the turntable carried it."""
    along = (torch.arange(SIDE, device=cos.device) + 0.5) * 2 / SIDE - 1
    x, z, cos, sin = along[:, None], along[None], cos[:, None, None], sin[:, None, None]
    planes = features.transpose(2, 3).reshape(-1, FEATURES * SIDE, SIDE, SIDE)
    places = torch.stack([cos * z - sin * x, cos * x + sin * z], 3)
    return grid_sample(planes, places, align_corners=False)


def _folded(turned: Tensor) -> Tensor:
    blocks = turned.view(-1, FEATURES, CELLS, FOLD, CELLS, FOLD, CELLS, FOLD)
    return blocks.permute(0, 4, 2, 6, 1, 3, 5, 7).reshape(-1, CELLS**3, FEATURES * FOLD**3)
