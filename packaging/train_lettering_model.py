"""Train the small network that finds lettering over tissue, and export it as ONNX.

Usage: python packaging/train_lettering_model.py DATA_DIRECTORY

Samples are crops of the `train` frames in DATA_DIRECTORY/frames.csv and context.csv, with random
text drawn on half of them. Fonts are the bundled ones and those of Debian's fonts-dejavu,
fonts-noto-core and fonts-wqy-microhei.
"""

import csv
import string
import sys
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from torch import nn

from wcirs_core.pixels import RgbArray, read_image
from wcirs_resources import BOLD_FONT, LETTERING_MODEL, REGULAR_FONT

STEP_COUNT = 7000
BATCH_SIZE = 24
CROP_SIZE = 96
STRIDE = 8
FRAME_COUNT = 5000
SPRITE_COUNT = 4000
FONT_DIRECTORY = Path("/usr/share/fonts/truetype")
COMMON_INKS = [(255, 255, 255)] * 4 + [
    *((0, 0, 0), (0, 0, 0), (255, 255, 0), (0, 255, 0)),
    *((0, 255, 255), (255, 0, 0), (0, 0, 255), (200, 200, 200), (128, 128, 128)),
]


class Sprite(NamedTuple):
    """The opacity of a line of text and of its outline, from 0 to 1."""

    glyphs: np.ndarray
    outline: np.ndarray


def create_network() -> nn.Sequential:
    """Return a network that maps RGB in [0, 255] to one logit for each STRIDE x STRIDE cell."""
    layers: list[nn.Module] = [nn.BatchNorm2d(3, affine=False)]
    input_count = 3
    # Each is (channels, kernel size, stride, dilation). Even kernels keep the cells centred.
    for output_count, size, stride, dilation in (
        *((16, 4, 2, 1), (24, 4, 2, 1), (24, 3, 1, 1)),
        *((32, 4, 2, 1), (32, 3, 1, 1), (32, 3, 1, 2)),
    ):
        convolution = nn.Conv2d(
            input_count, output_count, size, stride, dilation, dilation, bias=False
        )
        layers += [convolution, nn.BatchNorm2d(output_count), nn.ReLU(inplace=True)]
        input_count = output_count
    return nn.Sequential(*layers, nn.Conv2d(input_count, 1, 1))


def load_frames(data_directory: Path, rng: Generator) -> list[RgbArray]:
    names = []
    for table_name in ("frames.csv", "context.csv"):
        with (data_directory / table_name).open(encoding="utf-8") as table:
            names += [row["image"] for row in csv.DictReader(table) if row["split"] == "train"]
    frames = [read_image(data_directory / name) for name in rng.choice(names, FRAME_COUNT, False)]
    # Some frames have unlabelled text in their corners.
    mask = cv2.circle(np.zeros((224, 224), np.uint8), (112, 112), 122, 255, -1)
    return [cv2.copyTo(frame, mask) for frame in frames]


def create_text(rng: Generator) -> str:
    def create_word(alphabet: str) -> str:
        return "".join(rng.choice(list(alphabet), rng.integers(2, 9)))

    alphabet = rng.choice(
        [
            string.ascii_lowercase + "aeioulnrst" * 2 + "éü",
            "абвгдежзиклмнопрстуя",
            "0123456789:/-.",
        ],
        p=[0.72, 0.06, 0.22],
    )
    text = rng.choice([" ", ", ", "^"]).join(
        create_word(alphabet) for _ in range(rng.integers(1, 3))
    )
    return text.upper() if rng.random() < 0.5 else text.title()


def create_sprites(rng: Generator) -> list[Sprite]:
    patterns = ("dejavu/DejaVuS*", "noto/NotoSans-*", "noto/NotoSerif-*")
    font_paths = sorted(path for pattern in patterns for path in FONT_DIRECTORY.glob(pattern))
    font_paths += [REGULAR_FONT, BOLD_FONT] * 5
    sprites = []
    for _ in range(SPRITE_COUNT):
        size, text = round(np.exp(rng.uniform(np.log(9), np.log(44)))), create_text(rng)
        if (font_choice := rng.random()) < 0.07:
            text = "".join(map(chr, rng.integers(0x4E00, 0x9FA0, rng.integers(2, 6))))
            font = ImageFont.truetype(FONT_DIRECTORY / "wqy/wqy-microhei.ttc", max(size, 12))
        elif font_choice < 0.17:
            font = ImageFont.load_default(size)
        else:
            font = ImageFont.truetype(font_paths[rng.integers(len(font_paths))], size)
        canvas = Image.new("L", (size * len(text) + 40, 2 * size + 16))
        draw = ImageDraw.Draw(canvas)
        draw.fontmode = "1" if rng.random() < 0.15 else "L"
        draw.text((8, 6), text, 255, font)
        left, top, right, bottom = canvas.getbbox()
        canvas = canvas.crop((left - 2, top - 2, right + 2, bottom + 2))
        if rng.random() < 0.06:
            canvas = canvas.transpose(Image.Transpose.ROTATE_90)
        layers = (canvas, canvas.filter(ImageFilter.MaxFilter(3)))
        sprites.append(Sprite(*(np.float32(layer) / 255 for layer in layers)))
    return sprites


def crop_background(frame: RgbArray, rng: Generator) -> RgbArray:
    """Return a random crop of `frame`, enlarged by up to 2.6, with random colour gains."""
    size = round(CROP_SIZE / max(rng.uniform(0.5, 2.6), 0.8))
    x, y = rng.integers(0, len(frame) - size + 1, 2)
    window = np.rot90(frame[y : y + size, x : x + size], rng.integers(4))
    crop = cv2.resize(window, (CROP_SIZE, CROP_SIZE), interpolation=cv2.INTER_CUBIC)
    if rng.random() < 0.3:
        crop = cv2.addWeighted(crop, 2.5, cv2.blur(crop, (3, 3)), -1.5, 0)
    return cv2.transform(crop, np.diag(rng.uniform(0.9, 1.1, 3) * rng.uniform(0.7, 1.3)))


def draw_distractors(crop: RgbArray, rng: Generator) -> None:
    """Draw sharp shapes that are not text: squares, rings or discs."""
    colour = (255, 255, 255) if rng.random() < 0.4 else rng.integers(0, 256, 3).tolist()
    shape_index = rng.integers(3)
    radius = int(rng.integers(2, 12))
    for x, y in rng.integers(0, CROP_SIZE, (rng.integers(1, 9), 2)).tolist():
        if shape_index == 0:
            cv2.rectangle(crop, (x, y), (x + 2 * radius, y + 2 * radius), colour, -1)
        else:
            cv2.circle(crop, (x, y), radius, colour, 1 if shape_index == 1 else -1, cv2.LINE_AA)


def draw_border(crop: RgbArray, target: np.ndarray, rng: Generator) -> None:
    """Cover `crop` outside a round field of view, which may cut through its text."""
    radius, angle = rng.integers(110, 280), rng.uniform(0, 2 * np.pi)
    x, y = rng.uniform(16, CROP_SIZE - 16, 2) + radius * np.array([np.cos(angle), np.sin(angle)])
    rows, columns = np.ogrid[:CROP_SIZE, :CROP_SIZE]
    is_outside = np.hypot(columns - x, rows - y) > radius
    crop[is_outside] = 0 if rng.random() < 0.8 else rng.integers(0, 256, 3)
    target[is_outside] = 0


def draw_sprite(crop: RgbArray, target: np.ndarray, sprite: Sprite, rng: Generator) -> None:
    """Draw `sprite` on `crop` in a legible colour, and set its bounding box in `target`."""
    height, width = np.minimum(sprite.glyphs.shape, CROP_SIZE)
    x, y = rng.integers(CROP_SIZE - width + 1), rng.integers(CROP_SIZE - height + 1)
    window = crop[y : y + height, x : x + width]
    opacity = min(rng.uniform(0.5, 2.5), 1)
    while True:
        is_common = rng.random() < 0.7
        ink = np.float32(rng.choice(COMMON_INKS) if is_common else rng.integers(0, 256, 3))
        difference = opacity * (ink - np.float32(cv2.mean(window)[:3]))
        if abs(difference @ (0.3, 0.59, 0.11)) > 25 or np.abs(difference).max() > 70:
            break
    layers = [(sprite.glyphs, ink)]
    if (style := rng.random()) < 0.2:
        background = sprite.outline if style < 0.14 else np.ones_like(sprite.outline)
        layers.insert(0, (background, np.float32(0 if ink.max() > 150 else 255)))
    for layer, colour in layers:
        window[:] = window + opacity * layer[:height, :width, None] * (colour - window)
    target[y : y + height, x : x + width] = 1


def create_sample(
    frame: RgbArray, sprites: list[Sprite], rng: Generator
) -> tuple[RgbArray, np.ndarray]:
    """Return a crop, and a target for each cell that is 1 if text covers at least half of it."""
    crop, target = crop_background(frame, rng), np.zeros((CROP_SIZE, CROP_SIZE), np.float32)
    if rng.random() < 0.15:
        draw_distractors(crop, rng)
    for _ in range(rng.choice([0, 0, 0, 1, 1, 2])):
        draw_sprite(crop, target, sprites[rng.integers(len(sprites))], rng)
    if rng.random() < 0.3:
        draw_border(crop, target, rng)
    if rng.random() < 0.2:
        crop = cv2.GaussianBlur(crop, (3, 3), rng.uniform(0.3, 0.9))
    if rng.random() < 0.7:
        options = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 96))]
        encoded = cv2.imencode(".jpg", cv2.cvtColor(crop, cv2.COLOR_RGB2BGR), options)[1]
        crop = cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB)
    coverage = cv2.resize(target, None, None, 1 / STRIDE, 1 / STRIDE, cv2.INTER_AREA)
    return crop, np.minimum(2 * coverage, 1)


def train_network(frames: list[RgbArray], sprites: list[Sprite], rng: Generator) -> nn.Module:
    network = create_network().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 8e-3, STEP_COUNT, pct_start=0.1)
    # A frame is sampled more often after a false positive, as on bubbles and highlights.
    frame_weights = np.ones(len(frames))
    for _ in range(STEP_COUNT):
        indices = rng.choice(len(frames), BATCH_SIZE, p=frame_weights / frame_weights.sum())
        samples = [create_sample(frames[index], sprites, rng) for index in indices]
        crops, targets = (torch.from_numpy(np.stack(part)) for part in zip(*samples, strict=True))
        logits = network(crops.permute(0, 3, 1, 2).float())[:, 0]
        loss = nn.functional.binary_cross_entropy_with_logits(logits, targets)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        is_false_positive = (logits.amax((1, 2)) > -1.5) & (targets.amax((1, 2)) == 0)
        frame_weights[indices] = np.clip(
            frame_weights[indices] * np.where(is_false_positive.numpy(), 3, 0.85), 0.5, 20
        )
    return network.eval()


def main() -> None:
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    network = train_network(load_frames(Path(sys.argv[1]), rng), create_sprites(rng), rng)
    torch.onnx.export(
        nn.Sequential(network, nn.Sigmoid()).eval(),
        (torch.zeros(1, 3, CROP_SIZE, CROP_SIZE),),
        LETTERING_MODEL,
        input_names=["image"],
        output_names=["probability"],
        dynamic_axes={
            name: {2: f"{name}_height", 3: f"{name}_width"} for name in ("image", "probability")
        },
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    main()
