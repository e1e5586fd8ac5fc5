"""Measured echoes: the Institut Fresnel's cylinders, and Chizh and others' scan of a letter."""

import numpy as np
import pytest

from hil.sensing.inputs import from_arrays
from hil.sensing.reconstruct import reconstruct
from hil.studies.imaging.outside import fresnel_case, planar_case


def test_two_rods_are_two_targets_as_far_apart_as_their_outline_says(data):
    path = data / "echoes" / "fresnel-2d" / "twodielTM_8f.npz"
    one, other = reconstruct(from_arrays(fresnel_case(path, 40))).summary["targets"]
    outline_m = np.load(path)["outline"]
    centres_m = [half.mean(axis=0) for half in np.split(outline_m, 2)]
    apart_m = np.linalg.norm(np.subtract(one["position_m"], other["position_m"]))
    assert apart_m == pytest.approx(np.linalg.norm(np.subtract(*centres_m)), abs=0.008)
    assert one["size_m"][::2] == pytest.approx([0.03, 0.03], abs=0.012)


def test_the_letter_shows_through_500_patterns(data):
    path = data / "echoes" / "planar-scans" / "letter_r.npz"
    strength = reconstruct(from_arrays(planar_case(path))).arrays["strength"]
    assert np.corrcoef(strength.ravel(), np.load(path)["reference_image"].ravel())[0, 1] > 0.6
