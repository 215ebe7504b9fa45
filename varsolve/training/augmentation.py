"""Random shifts, flips and warps of a batch of images, on their device."""

import torch
from torch import Tensor, nn


def augment(x: Tensor, *, shift: int, flip: bool, warp: float) -> Tensor:
    """Resample each image under its own affine map, with zeros outside it.

    The map moves by up to `shift` whole pixels each way, mirrors half of the images if `flip` is set, and has each
    entry of its matrix changed by up to `warp`. A shift alone is the usual crop from a padded image.
    """
    if not (shift or flip or warp):
        return x
    count, _, height, width = x.shape
    matrix = torch.eye(2, device=x.device) + x.new_empty(count, 2, 2).uniform_(-warp, warp)
    if flip:
        matrix[:, 0] *= 1 - 2 * torch.randint(2, (count, 1), device=x.device)
    offset = x.new_empty(count, 2, 1).random_(-shift, shift + 1)
    offset[:, 0] *= 2 / width  # the grid runs from -1 to 1
    offset[:, 1] *= 2 / height
    grid = nn.functional.affine_grid(torch.cat([matrix, offset], 2), list(x.shape), align_corners=False)
    return nn.functional.grid_sample(x, grid, align_corners=False)
