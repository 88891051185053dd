"""The backbone and the optimiser settings of each size of teacher."""

from typing import NamedTuple

from wcirs_core.training.recipe import TeacherSize


class TeacherSettings(NamedTuple):
    backbone: str
    input_size: int
    batch_size: int
    learning_rate: float
    """The peak rate of the last block."""
    layer_decay: float
    """The ratio of each block's rate to that of the next block."""
    drop_path: float
    box_teacher: TeacherSize | None = None
    """A teacher that is trained first, to predict boxes for the frames that have only labels."""


TEACHER_SETTINGS = {
    TeacherSize.SMALL: TeacherSettings("vit_small_patch14_dinov2.lvd142m", 224, 16, 6e-5, 0.85, 0),
    TeacherSize.BASE: TeacherSettings("vit_base_patch14_dinov2.lvd142m", 224, 64, 8e-5, 0.85, 0.1),
    TeacherSize.LARGE: TeacherSettings(
        "vit_large_patch14_dinov2.lvd142m", 280, 64, 5e-5, 0.9, 0.1, TeacherSize.BASE
    ),
}
