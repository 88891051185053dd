"""A small data set in which a red spot is bleeding and a white one is lymphangiectasia."""

import cv2
import numpy as np

from tests.support.images import create_texture, write_test_image

TINY_BACKBONE = "test_efficientnet"  # from timm; it trains in 60% of the time of YOLOv12's
LESION_COLOURS = {"bleeding": (200, 0, 0), "lymphangiectasia": (255, 255, 235)}


def write_dataset(directory, counts=(48, 12, 6)):
    """Write 64 px frames and their tables. `counts` is the size of train, val and test."""
    rng = np.random.default_rng(0)
    frame_rows, box_rows = ["image,group,split,lesions"], ["image,label,x1,y1,x2,y2"]
    for split, count in zip(("train", "val", "test"), counts, strict=True):
        for index in range(count):
            name, label = f"{split}{index}.png", [*LESION_COLOURS, ""][index % 3]
            image = create_texture(64, len(frame_rows)).copy()
            if label:
                x, y = rng.integers(20, 44, 2).tolist()
                cv2.circle(image, (x, y), 9, LESION_COLOURS[label], -1)
                if index % 2:
                    box_rows.append(f"{name},{label},{x - 9},{y - 9},{x + 10},{y + 10}")
            write_test_image(directory / name, image)
            frame_rows.append(f"{name},{split}{index % 4},{split},{label}")
    (directory / "frames.csv").write_text("\n".join(frame_rows))
    (directory / "boxes.csv").write_text("\n".join(box_rows))
    return directory
